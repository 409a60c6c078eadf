"""The builder of islands: its table of syntax, and the ways to start it."""

import ast
import collections
import functools
import itertools
from collections.abc import Callable
from typing import ClassVar

from graphmagic.frontend.core import expressions as shared_expressions
from graphmagic.frontend.core import statements as shared_statements
from graphmagic.frontend.core.builder import ExpressionHandlers, StatementHandlers
from graphmagic.frontend.islands import assignments, call_outs, calls, expressions, loops, statements
from graphmagic.frontend.islands.lessons import Lessons
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import arithmetic, rows
from graphmagic.frontend.islands.variables import Context
from graphmagic.frontend.source.syntax import assigned_names, is_temporary
from graphmagic.ir import reasons
from graphmagic.ir.activations import Position, cursor_names
from graphmagic.ir.graph import Constant, Graph, Value, Variable
from graphmagic.ir.heap import Heap, keys_of
from graphmagic.ir.islands import Island, profile_of
from graphmagic.ir.nodes import Statement, Store, all_nodes
from graphmagic.ir.observed import Sizes, type_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    MOST_ITEMS,
    NONE,
    STR,
    UNKNOWN,
    ContainerType,
    Type,
    has_records,
    is_numeric,
    is_typed,
    leaves,
    weight,
)
from graphmagic.passes.decompositions import DECOMPOSITIONS
from graphmagic.primitives.table import Primitive
from graphmagic.tables import pandas_host

MOST_BUILDS = 4
_MAY_BE_ON_COLUMNS = frozenset({ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call})


class IslandBuilder(IslandState):
    expression_handlers: ClassVar[ExpressionHandlers] = {
        **shared_expressions.EXPRESSIONS,
        **expressions.EXPRESSIONS,
        **calls.EXPRESSIONS,
        **call_outs.EXPRESSIONS,
    }
    statement_handlers: ClassVar[StatementHandlers] = {
        **shared_statements.STATEMENTS,
        **statements.STATEMENTS,
        **assignments.STATEMENTS,
        **loops.STATEMENTS,
    }

    truth = expressions.truth
    operate = expressions.operate
    compare = expressions.compare
    subscript = expressions.subscript
    attribute = expressions.attribute
    assign = assignments.assign
    call_out = call_outs.call_out
    as_loaded = rows.loaded
    widen = loops.widen
    block = statements.block
    leave_to_python = statements.leave_to_python

    def __init__(self, context: Context, code: list[ast.stmt], lessons: Lessons) -> None:
        super().__init__(Graph(f"line_{code[0].lineno}"), context, lessons)
        self.code = code
        self._head_types: dict[Variable, Type] = {}
        for name in (*assigned_names(code), *lessons.declared):
            self.declare(name)
        self._declared = len(lessons.declared)

    def expression(self, node: ast.expr) -> Value:
        if type(node) not in _MAY_BE_ON_COLUMNS or not pandas_host.pandas():
            return super().expression(node)
        outer, self.span = self.span, self.span_of(node)
        try:
            return arithmetic.formula(self, node) or super().expression(node)
        finally:
            self.span = outer

    def as_stored(self, value: Value) -> Value:
        if isinstance(value, Constant) and type(value.value) is str:
            return Constant(STR, None, value.value)
        return access.with_real_lists(self, value)

    @property
    def is_wrong(self) -> bool:
        """It has taken something for an input that it assigns."""
        has_changed = any(map(self.lessons.may_change, self.unchanging)) or not self.defaults.isdisjoint(
            self.lessons.written_keys
        )
        return len(self.lessons.declared) > self._declared or has_changed

    @property
    def is_stale(self) -> bool:
        """It has read from the heap before it saw all that is put there."""
        return any(self.heap.expected(key[-1]) != type_ for key, type_ in self.expectations.items())

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: object) -> Value:
        name = primitive if isinstance(primitive, str) else primitive.name
        if name in ("tuple", "list") and sum(weight(value.type) for value in inputs) > MOST_ITEMS:
            raise Unsupported(reasons.LIMIT, f"{MOST_ITEMS} items in a tuple or a list")
        for union in (each.type for each in inputs if name == "tuple" and len(each.type.members) > 1):
            if has_records(union):  # Python could not tell from the fields which member it got.
                raise Unsupported(reasons.UNSUPPORTED_TYPE, union)
        if name in ("len", "to.bool") and len(inputs) == 1 and (measured := expressions.measure(self, name, inputs[0])):
            return measured
        decompose = DECOMPOSITIONS.get(name)
        return (decompose and decompose(self, *inputs, **attributes)) or super().apply(primitive, *inputs, **attributes)

    def add_statement(self, index: int) -> Statement:
        """Build one of the statements as it stands, without splitting it."""
        return statements.statement(self, Position(self.code, index, self.root, None))

    def add_header(self) -> Statement:
        """Build only what a `for` loop runs over."""
        loop, position = self.code[0], Position(self.code, 0, self.root, None)
        assert isinstance(loop, ast.For)
        return statements.statement(
            self, position, lambda: loops.item_of(self, loop, loops.sequence_of(self, loop.iter))
        )

    def add_running_loop(self) -> None:
        """Build a loop that is entered at its head, with a `for` loop's cursor in temporaries, up to its `else`."""
        (loop,) = self.code
        if isinstance(loop, ast.For):
            sequence, taken = map(self.declare, cursor_names(loop))
            position = Position(self.code, 0, self.root, None)
            header = loop
            statements.statement(
                self, position, lambda: loops.for_loop(self, header, self.load(sequence), self.load(taken), [])
            )
        else:
            statements.in_parts(self, loop, self._add_while)
            loop = self.lessons.splits[loop][0]
        head = self.heads.get((self.root, loop))
        for variable, type_ in head.types.items() if head else ():
            if variable in self.entry_types and is_typed(resolved := self.resolve(variable, type_)):
                self._head_types[variable] = resolved

    def _add_while(self, parts: list[ast.stmt]) -> None:
        (loop,) = parts
        assert isinstance(loop, ast.While)
        write = functools.partial(loops.while_loop, self, loop, with_else=False)
        statements.statement(self, Position(parts, 0, self.root, None), write)

    def _is_exposed(self, variable: Variable, stored: dict[Variable, set[Type]]) -> bool:
        """Other code cannot see a function's own variable, but it can tell when an object that this held is freed."""
        if is_temporary(variable.name):
            return False
        if self.definition is None or variable.name not in self.definition.local_names:
            return True
        types = [self.entry_types.get(variable) or type_of(self.scope.read(variable.name)), *stored.get(variable, ())]
        members = (each for type_ in types for leaf in leaves(type_) for each in leaf.members)
        is_plain = all(is_numeric(each) or each in (UNKNOWN, STR, NONE) for each in members)
        return variable.name in self.definition.code.co_cellvars or not is_plain

    def spell_out_types(self) -> None:
        """This is the last use of the values that were kept as examples."""
        for node in all_nodes(self.graph):
            if isinstance(node, Statement):
                node.assigned = {name: self.heap.spelt_out(type_) for name, type_ in node.assigned.items()}
                for variable, type_ in node.after.items() if node.after else ():
                    node.after[variable] = UNKNOWN if type_ is UNKNOWN else self.resolve(variable, type_)  # type: ignore[index]
        read = {key for *_, keys in self.expectations for key in keys}
        for variable, type_ in self.entry_types.items():
            if isinstance(type_, ContainerType) and keys_of(type_) & read:
                self.entry_types[variable] = self.heap.spelt_out(type_)

    def finish(self) -> Island:
        if self.heap.finalised and self.inlines_procedures:
            raise Unsupported(
                reasons.NEEDS_PYTHON, f"a loop among `{self.heap.finalised.__name__}` objects, which have a `__del__`"
            )
        stored: dict[Variable, set[Type]] = collections.defaultdict(set)
        for node in all_nodes(self.graph):
            if isinstance(node, Store):
                stored[node.variable].add(node.inputs[0].type)
        outermost = [node for node in self.graph.body.nodes if isinstance(node, Statement)]
        types = self.entry_types, self._head_types
        exposed = [each for each in self.root.variables.values() if self._is_exposed(each, stored)]
        return Island(self.graph, self.root, self.outside, *types, self.pinned, self.unprofiled, outermost, exposed)


def built(
    context: Context, code: list[ast.stmt], sizes: Sizes, write: Callable[[IslandBuilder], object]
) -> IslandBuilder:
    """Build until the graph agrees with what building it has shown."""
    lessons = Lessons(Heap(profile_of(context.source).contents, sizes))
    try:
        for attempt in itertools.count(1):
            write(builder := IslandBuilder(context, code, lessons))
            if not builder.is_wrong and (attempt >= MOST_BUILDS or not builder.is_stale):
                break
        builder.spell_out_types()
    finally:
        lessons.heap.examples.clear()  # A builder waits for the cycle collector, and the user's objects must not.
    return builder
