"""Reading what lies outside the call. Arrays become inputs of the graph, and all else a guarded constant."""

import contextlib
import functools
import itertools
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphmagic.frontend.islands.statements import StatementBuilder
from graphmagic.frontend.partial_eval.guards import Guard, Path, Test
from graphmagic.frontend.partial_eval.journal import Journal, Line
from graphmagic.frontend.partial_eval.virtual_objects import (
    Extent,
    Made,
    MadeList,
    Method,
    Outside,
    Plan,
    held,
    is_virtual,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import RETYPE, Wrapper, has_virtual
from graphmagic.frontend.source.definitions import is_user_function
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Value, Variable
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.observed import SCALAR_TYPES, Sizes, is_unbound, plain_dtype
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import NONE, UNKNOWN, ArrayType, ConstantType, TupleType, Type, leaves
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import TUPLE, unpack
from graphmagic.primitives.table import Primitive

LONGEST_SEQUENCE = 1000
LARGEST_EVALUATED = 10_000  # Elements.
_UNCHANGING = (type, types.ModuleType, np.ufunc, type(np.sum), types.NoneType, types.EllipsisType)
_COMPARED = (str, bytes, range, np.dtype)
_COSTS_NOTHING = frozenset({"load", "store", "retype", "tuple", "list", "field", "slice", "inline", "box"})

# It is set in the state once a fallback may have changed what the graph read at its entry.
STALE = Variable("$stale", private=True)


@dataclass
class Request:
    """What to build a graph for. `resume` makes what compiles the code after a fallback, when that is reached."""

    roots: tuple[Any, ...]
    start: Path = field(default_factory=Path)
    varying: dict[Path, frozenset[int]] = field(default_factory=dict)  # Numbers, and arrays with their axes.
    may_pin: bool = True  # Whether the graph may be specialised on what was said to vary.
    is_strict: Callable[[], bool] = bool
    resume: Callable[[Any], Callable[..., Any]] | None = None


@dataclass(eq=False)
class Input:
    source: Path  # The object, such as a Tensor.
    data: Path


class OutsideBuilder(StatementBuilder):
    def __init__(self, request: Request, plan: Plan, journal: Journal) -> None:
        super().__init__(Graph("graph"), NOWHERE.source, None, Sizes.ALL, {})
        self.request, self.plan, self.journal = request, plan, journal
        self.resume = request.resume
        self.guards: dict[tuple[Path, Test], Guard] = {}
        self.inputs: dict[Value, Input] = {}
        self.observed: dict[Path, Value] = {}
        self.homes: dict[int, Path] = {}
        self.distinct: set[Path] = set()
        self.finished: set[Graph] = set()
        self.extents: list[Extent] = []
        self.clock = itertools.count(1)
        self.line: Line | None = None
        self.syntax: Any = None  # The expression or statement being built.
        self.has_written = False
        self.stalings = 0  # How many fallbacks that may change outside objects have been written.

    def append(self, node: Node) -> None:
        operation = node.operation
        if self.line:
            self.journal.owners.setdefault(self.span, self.line)
            self.line.computes |= operation.name not in _COSTS_NOTHING and operation not in operations.TERMINATORS
        self.has_written |= Effect.WRITES in operation.effects and operation is not operations.STORE
        super().append(node)

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: Any) -> Value:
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
        raise NotImplementedError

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

    def make(self, made: Made, origin: Any = None) -> Constant:
        made.origin, made.born = origin or self.syntax, next(self.clock)
        if made.origin in self.plan.real and not isinstance(made, Method):
            raise Unsupported(reasons.PYTHON_OBJECT, self.class_of(known(made)).__name__)
        return known(made)

    def change(self, made: Made) -> None:
        """Call this before changing an object, which is only possible in code that runs once after it was made."""
        later = [extent for extent in self.extents if extent.born > made.born]
        if blocking := [extent for extent in later if extent.conditional]:
            if all(extent.can_unroll for extent in blocking):
                raise Plan.add(self.plan.unrolled, blocking[-1].syntax)
            raise Plan.add(self.plan.real, made.origin)
        for extent in later:
            extent.changed.append(made)

    def not_constant(self, subject: str) -> Unsupported:
        """Unrolling a loop may give the constant that is needed."""
        for extent in reversed(self.extents):
            if extent.can_unroll:
                raise Plan.add(self.plan.unrolled, extent.syntax)
        return Unsupported(reasons.NOT_CONSTANT, subject)

    def require(self, path: Path, test: Test, expected: Any) -> None:
        self.guards.setdefault((path, test), Guard(path, test, expected))

    def read_path(self, path: Path) -> Any:
        return path.read(self.request.roots)

    def fixed(self, value: Any) -> Path:
        return self.request.start.then("held", value)

    def is_unchanging(self, value: Any) -> bool:
        """Say whether an object can stand for itself in a graph."""
        if type(value) is types.FunctionType:
            return not is_user_function(value)
        if type(value) is types.BuiltinFunctionType:
            return is_unbound(value)
        return issubclass(type(value), _UNCHANGING) or value is MISSING

    def is_compared(self, value: Any) -> bool:
        """Say whether an object can stand for all that equal it."""
        if type(value) is slice:
            return all(type(each) in (int, types.NoneType) for each in (value.start, value.stop, value.step))
        return type(value) in _COMPARED or isinstance(value, np.dtype)

    def observe(self, path: Path) -> Value:
        value = self.read_path(path)
        is_code = self.is_unchanging(value) or type(value) is types.FunctionType
        if self.is_stale and not (is_code and value is not None and value is not MISSING):
            raise self.untyped()
        if path in self.observed:
            return self.observed[path]
        if self.is_tuple(value) and len(value) <= LONGEST_SEQUENCE:
            self.require(path, "class", type(value))
            return self.apply("tuple", *self.observe_items(path))
        self.observed[path] = self.adopt(path, value)
        return self.observed[path]

    def is_tuple(self, value: Any) -> bool:
        return type(value) is tuple

    def observe_items(self, path: Path) -> list[Value]:
        length = len(self.read_path(path))
        if self.is_stale:
            raise self.untyped()
        if length > LONGEST_SEQUENCE:
            raise Unsupported(reasons.LIMIT, f"a sequence of {LONGEST_SEQUENCE} items")
        self.require(path.then("applied", len), "equals", length)
        return [self.observe(path.then("item", index)) for index in range(length)]

    def adopt(self, path: Path, value: Any) -> Value:
        cls = type(value)
        if type(cls) is type and cls in SCALAR_TYPES:
            if path in self.request.varying or isinstance(value, np.generic):
                self.require(path, "class", cls)
                return self.add_input(SCALAR_TYPES[cls], path, path)
            self.require(path, "same_number", value)
            return constant(value)
        if cls is np.ndarray and plain_dtype(value.dtype) is not None:
            self.require(path, "class", cls)
            return self.add_input(self.array_type(path, path), path, path)
        if self.is_unchanging(value) or self.is_compared(value):
            self.require(path, "is" if self.is_unchanging(value) else "equals", value)
            return constant(value) if cls in (slice, range) else known(value)
        if (same := self.alias_of(path, value)) is not None:
            return same
        self.require(path, "class", cls)
        if cls is types.MethodType:
            owner, function = (self.observe(path.then("field", name)) for name in ("__self__", "__func__"))
            method = Method(owner, getattr(value, "__name__", ""), function)
            method.origin = self.syntax
            return known(method)
        if cls is types.FunctionType:
            self.require(path.then("field", "__code__"), "is", value.__code__)
        return known(Outside(path, value))

    def alias_of(self, path: Path, value: Any) -> Value | None:
        """Return the value of an object that was already found elsewhere."""
        home = self.homes.setdefault(id(value), path)
        if home is path or home not in self.observed:
            return None
        self.require(path, "alias", home)
        return self.observed[home]

    def array_type(self, source: Path, data: Path) -> ArrayType:
        array, axes = self.read_path(data), self.request.varying.get(source, frozenset())
        self.require(data, "array", array.dtype)
        if not axes:
            self.require(data, "sizes", array.shape)
        else:
            self.require(data.then("field", "ndim"), "equals", array.ndim)
            for axis in set(range(array.ndim)) - axes:
                self.require(data.then("field", "shape").then("item", axis), "equals", array.shape[axis])
        shape = tuple(None if axis in axes else size for axis, size in enumerate(array.shape))
        return ArrayType(np.dtype(array.dtype.type), shape, ANY_LAYOUT)

    def add_input(self, type_: Type, source: Path, data: Path) -> Value:
        value = Value(type_)
        self.inputs[value] = Input(source, data)
        self.graph.body.parameters.append(value)
        return value

    def real_object(self, path: Path) -> Value:
        """Return the object at a path as it is, for Python's use."""
        key = path.then("applied", _itself)
        if key not in self.observed:
            self.observed[key] = self.add_input(UNKNOWN, path, path)
        return self.observed[key]

    def pin(self, value: Value) -> Constant | None:
        try:
            result = self.evaluate(value)
        except Unsupported:
            return None
        return None if isinstance(result, np.ndarray) else constant(tuple(result) if type(result) is list else result)

    def evaluate(self, value: Value) -> Any:
        """Compute a value now. The graph is specialised on the numbers and sizes from outside that this takes."""
        if isinstance(made := held(value), MadeList):
            return [*map(self.evaluate, made.items)]
        if isinstance(value, Constant) and not is_virtual(value.value):
            return value.value
        if value in self.inputs and value.type in SCALAR_TYPES.values():
            return self._pinned(self.inputs[value].data, "same_number")
        node = value.node
        if node and isinstance(node.operation, Primitive) and Effect.WRITES not in node.operation.effects:
            whole = node.inputs[0] if node.inputs else value
            whole = whole.node.inputs[0] if whole.node and whole.node.operation is RETYPE else whole
            if node.operation.name == "dimension" and whole in self.inputs:
                shape = self.inputs[whole].data.then("field", "shape")
                return self._pinned(shape.then("item", node.attributes["axis"]), "equals")
            if not isinstance(value.type, ArrayType) or self._is_as_made(value.type, node):
                return self._computed(node)
        raise Unsupported(reasons.NOT_CONSTANT, "This value")

    def _is_as_made(self, array: ArrayType, node: Node) -> bool:
        is_repeated = any(extent.conditional and extent.syntax for extent in self.extents)
        is_small = (array.size or 0) <= LARGEST_EVALUATED
        return is_small and not self.has_written and not is_repeated and "empty" not in node.operation.name

    def _computed(self, node: Node) -> Any:
        assert isinstance(node.operation, Primitive)
        compute = functools.partial(node.operation.evaluate, *map(self.evaluate, node.inputs), **node.attributes)
        return self.fold(compute)

    def fold(self, compute: Callable[[], Any]) -> Any:
        try:
            with np.errstate(all="raise"):
                return compute()
        except Exception as error:
            raise Unsupported(reasons.WOULD_RAISE, error) from None

    def _pinned(self, path: Path, test: Test) -> Any:
        if not self.request.may_pin:
            raise Unsupported(reasons.NOT_CONSTANT, "A size or a number that was declared to vary")
        self.require(path, test, self.read_path(path))
        return self.read_path(path)


def _itself(value: Any) -> Any:
    return value
