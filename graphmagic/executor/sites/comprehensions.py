"""The site of a comprehension: whether it runs as the user wrote it, or as a loop that native code can take over."""

import ast
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

from graphmagic.executor.failures import explain_failure
from graphmagic.executor.frame import Frame
from graphmagic.executor.sites.loop_iterators import is_sequence
from graphmagic.executor.tuning.kinds import names_read
from graphmagic.frontend.source import comprehensions
from graphmagic.frontend.source.comprehensions import Comprehension
from graphmagic.frontend.source.definitions import definition_of, is_users
from graphmagic.frontend.source.derived import origin_of
from graphmagic.ir import heap, sequences
from graphmagic.ir.locks import cached_property
from graphmagic.ir.places import MISSING
from graphmagic.native.host.observers import is_observed

LONG, LONG_IF_NESTED = 30_000, 30  # In items. Its twin takes a few milliseconds to make.


def _is_built_in(iterable: object) -> bool:
    cls = type(iterable)
    return is_sequence(iterable) or heap.is_own_iterator(cls) or (type(cls) is type and cls in heap.ITERATOR_CLASSES)


class ComprehensionSite:
    def __init__(self, statement: ast.stmt, node: Comprehension) -> None:
        self.statement, self.node = statement, node

    @cached_property
    def _names(self) -> list[str]:
        first, *others = self.node.generators
        parts = [getattr(self.node, name) for name in ("elt", "key", "value") if hasattr(self.node, name)]
        return names_read([*parts, *first.ifs, *others])

    @cached_property
    def _is_nested(self) -> bool:
        return comprehensions.is_nested(self.node)

    def _may_be_slow(self, frame: Frame, iterable: Any) -> bool:
        count = sequences.length(iterable) if is_sequence(iterable) else operator.length_hint(iterable, LONG)
        first = iterable[:1] if type(iterable) is list else ()
        if count >= (LONG_IF_NESTED if self._is_nested else LONG):
            return True
        return any(map(is_users, (*map(frame.read, self._names), *first)))

    def loop_function(self, frame: Frame, consumer: object, iterable: object) -> FunctionType | None:
        """Return the function that does its work and its consumer's, if that is worth watching."""
        options, program, recipe = frame.options, frame.program, comprehensions.recipe_for(self.node, consumer)
        if recipe is None or not _is_built_in(iterable) or is_observed():
            return None
        if not (options.is_eager or options.strict or (options.level != "O0" and self._may_be_slow(frame, iterable))):
            return None
        with frame.execution.compiling(is_study=True):
            try:
                origin = origin_of(self.statement)
                definition = comprehensions.loop_function(self.node, recipe, program.source, origin, program.definition)
            except Exception as error:
                explain_failure(error)
                return None
        if definition is None or any(frame.read(name) is MISSING for name in definition.code.co_freevars):
            return None
        return comprehensions.as_function(definition, frame.globals, frame.cells)

    def run(
        self, function: FunctionType, twin: Callable[..., object], given: list[Any], /, **keywords: object
    ) -> object:
        """`given` has the consumer and the iterable."""
        consumer = given[0]
        recipe = comprehensions.recipe_for(self.node, consumer)
        definition, helper = definition_of(function.__code__), comprehensions.HELPERS.get(recipe)
        result = comprehensions.call_as_written(
            definition, lambda: twin((given.pop(), helper) if helper else given.pop())
        )
        return result if consumer is None or consumer is recipe else consumer(result, **keywords)
