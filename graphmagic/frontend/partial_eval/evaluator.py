"""The state of the builder of whole calls, and the few steps that all of its parts take."""

import abc
import ast
import collections
import contextlib
import enum
import functools
import itertools
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import Builder, Mark
from graphmagic.frontend.core.flow import State
from graphmagic.frontend.partial_eval.extension import Extension
from graphmagic.frontend.partial_eval.guards import Guard, Path, Test
from graphmagic.frontend.partial_eval.journal import Journal, Line
from graphmagic.frontend.partial_eval.specialisation import Input, Piece, Request, Specialisation
from graphmagic.frontend.partial_eval.virtual_objects import (
    Closure,
    Extent,
    Instance,
    Invocation,
    Lessons,
    Made,
    MadeDict,
    MadeIterator,
    MadeList,
    Method,
    Outside,
    Partial,
    Super,
    held,
    is_virtual,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import RETYPE, Wrapper, has_virtual, unite
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value, Variable
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE, Span
from graphmagic.ir.types import NONE, UNKNOWN, ArrayType, ConstantType, RecordType, ScalarType, TupleType, Type, leaves
from graphmagic.primitives.structures import TUPLE, unpack
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import require_few_combinations

_CLASSES: dict[type, type] = {
    MadeList: list,
    MadeDict: dict,
    Closure: types.FunctionType,
    Method: types.MethodType,
    Partial: functools.partial,
    Super: super,
    MadeIterator: types.GeneratorType,
}
_COSTS_NOTHING = frozenset({"load", "store", "retype", "tuple", "list", "field", "slice", "inline", "box"})

# It is set in the state once a fallback may have changed what the graph read at its entry.
STALE = Variable("$stale", private=True)


class Transform(enum.Flag):
    DIFFERENTIATES = enum.auto()
    REPEATS = enum.auto()  # The code stands for more than one run.


@dataclass
class Recursion:
    graph: Graph
    result: Type | None = None
    stales: bool = False


class Returned(NamedTuple):
    """What a `return` gives if it is one of several, and the state at it."""

    frozen: Value
    state: State | None


class Evaluator(Builder):
    activation: Invocation

    def __init__(self, request: Request, extension: "Extension[Evaluator]", lessons: Lessons) -> None:
        caller = Invocation(NOWHERE.source, syntax=None, real=known(None), names=frozenset(), born=0)
        super().__init__(Graph("graph"), caller)
        self.request, self.extension, self.lessons, self.journal = request, extension, lessons, Journal()
        self.resume = request.resume
        self.wanted = [request.roots[0]]  # What the user has asked to have compiled or transformed.
        self.transforms: tuple[Transform, ...] = ()  # Those that will rewrite the code being built, from the outermost.
        self.may_hoist = False
        self.hoisted: collections.Counter[Hashable] = collections.Counter()

        # Where the builder is.
        self.line: Line | None = None
        self.syntax: ast.AST = ast.Pass()  # The expression or statement being built. This one is the outermost call.
        self.subject = ""  # What the user wrote for the function being called.
        self.extents: list[Extent] = []
        self.clock = itertools.count(1)
        self.piece: Piece | None = None
        self.piece_call: Invocation | None = None
        # What it has read from outside.
        self.guards: dict[tuple[Path, Test], Guard] = {}
        self.inputs: dict[Value, Input] = {}
        self.observed: dict[Path, Value] = {}
        self.homes: dict[int, Path] = {}
        self.distinct: set[Path] = set()
        self.has_written = False
        self.stalings = 0  # How many fallbacks that may change outside objects have been written.
        # Variables.
        self.owners: dict[Variable, Invocation] = {}
        self.shadows: dict[Variable, Variable] = {}
        self.maybe_unbound: set[Value] = set()
        # Calls.
        self.callers: dict[int, Line | None] = {}  # The line that made each call, by the time of the call.
        self.returns: dict[Node, Returned] = {}
        self.recursive: dict[tuple[ast.AST, Type, Hashable], Recursion] = {}
        self.unrolled_recursions = 0
        self.finished: set[Graph] = set()
        self.shared: dict[Hashable, list[tuple[Specialisation, Request]]] = {}

    @abc.abstractmethod
    def invoke(self, callee: Value, arguments: Arguments) -> Value: ...

    @abc.abstractmethod
    def special(self, owner: Value, name: str, *arguments: Value) -> Value:
        """Call a special method that an object's class defines in Python."""

    @abc.abstractmethod
    def function_body(self, body: list[ast.stmt]) -> None: ...

    def append(self, node: Node) -> None:
        operation = node.operation
        if self.line:
            self.journal.owners.setdefault(self.span, self.line)
            self.line.computes |= operation.name not in _COSTS_NOTHING and operation not in operations.TERMINATORS
        self.has_written |= Effect.WRITES in operation.effects and operation is not operations.STORE
        super().append(node)

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: object) -> Value:
        if primitive == "tuple" or primitive is TUPLE:
            if all(isinstance(each, Constant) and not is_virtual(each.value) for each in inputs):
                return Constant(TupleType(tuple(each.type for each in inputs)), None, tuple(map(held, inputs)))
            return self.emit(TUPLE, inputs, TupleType(tuple(each.type for each in inputs))).output
        for value in inputs if primitive != "list" else ():
            for leaf in (leaf for member in value.type.members for leaf in leaves(member)):
                if UNKNOWN in leaf.members:
                    raise self.untyped()
                if any(isinstance(each, Wrapper) or has_virtual(each) for each in leaf.members):
                    raise Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(leaf))
        return super().apply(primitive, *inputs, **attributes)

    def expression(self, node: ast.expr) -> Value:
        outer, self.syntax = self.syntax, node
        try:
            return super().expression(node)
        finally:
            self.syntax = outer

    def span_of(self, node: ast.stmt | ast.expr) -> Span:
        return self.activation.site or Span.of(self.activation.source, node)

    def variable_named(self, name: str) -> Variable:
        return (self.activation.owner_of(name) or self.activation).variable(name)

    def mark(self) -> Mark:
        return len(self.region.nodes), self.state.copy()

    def conditionally(self) -> contextlib.AbstractContextManager[object]:
        return self.within(Extent(next(self.clock), conditional=True))

    def alternatives(self, builds: Sequence[Callable[[], object]], regions: list[Region]) -> list[State | None]:
        states = super().alternatives(builds, regions)
        for variable, type_ in self.flow.types.items() if self.flow else ():
            if len(type_.members) > 1:
                self.state.types[variable] = unite([type_])
        return states

    def after_branches(self, regions: list[Region], states: list[State | None]) -> None:
        """If only one branch goes on, it is moved after the `if`, where its values stay in reach."""
        if states.count(None) == 1:
            survivor = int(states[0] is None)
            self.region.nodes += regions[survivor].nodes
            regions[survivor].nodes, self.flow = [], states[survivor]

    def result_of(self, node: Node, result: Type | None) -> Value:
        output = super().result_of(node, result)
        return known(result.value) if isinstance(result, ConstantType) else output

    def dispatch(self, union: Value, write: Callable[[Value], Value]) -> Value:
        def as_member(value: Value) -> Value:
            return write(known(value.type.value) if isinstance(value.type, ConstantType) else value)

        regions = [Region([Value(member)]) for member in union.type.members]
        return self.choose(operations.DISPATCH, union, [as_member] * len(regions), regions)

    def by_member(self, write: Callable[..., Value], *values: Value) -> Value:
        """Call `write` with values of which none is a union."""
        for index, value in enumerate(values):
            if value.type == UNKNOWN:
                raise self.untyped()
            if len(value.type.members) > 1:
                require_few_combinations(values)
                before, after = values[:index], values[index + 1 :]
                return self.dispatch(value, lambda one: self.by_member(write, *before, one, *after))  # noqa: B023
        return write(*values)

    def untyped(self) -> Unsupported:
        return Unsupported(reasons.AFTER_FALLBACK, " ".join(self.span.text.split()))

    def describe(self, type_: Type) -> str:
        """Name a type as the user knows it."""
        if isinstance(type_, TupleType):
            return f"{'list' if type_.is_list else 'tuple'}[{', '.join(map(self.describe, type_.items))}]"
        if isinstance(type_, ConstantType) and is_virtual(type_.value):
            return self.class_of(known(type_.value)).__name__
        return " | ".join(map(self.describe, type_.members)) if len(type_.members) > 1 else str(type_)

    def class_of(self, value: Value) -> type:
        type_ = value.type
        thing = type_.value if isinstance(type_, ConstantType) else held(value)
        if isinstance(thing, Made):
            return thing.cls if isinstance(thing, Instance) else _CLASSES[type(thing)]
        if thing is not MISSING:
            return type(thing.value if isinstance(thing, Outside) else thing)
        if isinstance(type_, TupleType):
            return list if type_.is_list else tuple
        if isinstance(type_, ScalarType | RecordType):
            return type_.cls
        if isinstance(type_, Wrapper):
            return type_.python_class
        if isinstance(type_, ArrayType):
            return np.ndarray
        raise self.untyped() if type_ == UNKNOWN else Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(type_))

    def fields(self, items: Value) -> list[Value]:
        """Return the items of a value whose type is a TupleType."""
        assert isinstance(items.type, TupleType)
        pairs = zip(unpack(self, items), items.type.items, strict=True)
        return [Constant(type_, None, item.value) if isinstance(item, Constant) else item for item, type_ in pairs]

    def retype(self, value: Value, type_: Type) -> Value:
        if value.node and value.node.operation is RETYPE and value.node.inputs[0].type == type_:
            return value.node.inputs[0]
        return value if value.type == type_ else self.emit(RETYPE, [value], type_).output

    def data_of(self, value: Value) -> Value:
        return self.retype(value, value.type.data) if isinstance(value.type, Wrapper) else value

    @property
    def is_stale(self) -> bool:
        return STALE in self.state.types

    def make_stale(self) -> None:
        self.state.types[STALE] = NONE
        self.stalings += 1

    @contextlib.contextmanager
    def within(self, extent: Extent) -> Iterator[Extent]:
        self.extents.append(extent)
        try:
            yield extent
        finally:
            self.extents.pop()

    def make(self, made: Made, origin: ast.AST | None = None) -> Constant:
        made.origin, made.born = origin or self.syntax, next(self.clock)
        if made.origin in self.lessons.real and not isinstance(made, Method):
            raise Unsupported(reasons.PYTHON_OBJECT, self.class_of(known(made)).__name__)
        return known(made)

    def change(self, made: Made) -> None:
        """Call this before changing an object, which is only possible in code that runs once after it was made."""
        later = [extent for extent in self.extents if extent.born > made.born]
        if blocking := [extent for extent in later if extent.conditional]:
            if all(extent.can_unroll for extent in blocking):
                raise Lessons.add(self.lessons.unrolled, blocking[-1].syntax)
            raise Lessons.add(self.lessons.real, made.origin)
        for extent in later:
            extent.changed.append(made)

    def not_constant(self, subject: str) -> Unsupported:
        """Unrolling a loop may give the constant that is needed."""
        for extent in reversed(self.extents):
            if extent.can_unroll:
                raise Lessons.add(self.lessons.unrolled, extent.syntax)
        return Unsupported(reasons.NOT_CONSTANT, subject)

    def require(self, path: Path, test: Test, expected: object) -> None:
        self.guards.setdefault((path, test), Guard(path, test, expected))

    def read_path(self, path: Path) -> Any:
        return path.read(self.request.roots)

    def fixed(self, value: object) -> Path:
        return self.request.start.then("held", value)
