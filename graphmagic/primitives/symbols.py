"""Stand-ins for arrays, so that one function in ordinary NumPy both computes on arrays and writes graph nodes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, INT, ArrayType, ConstantType, RecordType, ScalarType, TupleType, shape_of
from graphmagic.primitives.inference import constant, dtype_of, is_display, is_integer, items_of
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.table import ATTRIBUTES, METHODS, PRIMITIVES, Primitive, primitive_for
from graphmagic.primitives.writer import GraphWriter

# What a rule computes on. A Symbol stands in for an array, so it is checked as one, and a number counts as 0-d.
Array: TypeAlias = np.ndarray
Axes: TypeAlias = int | tuple[int, ...] | None
_SIZED_BY_DATA = frozenset({"examples_where", "bincount", "arange"})
_LARGEST_TRIAL = 2**22


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Symbol", *others: object) -> object:
        if any(getattr(other, "__array_ufunc__", True) is None for other in others):
            return NotImplemented
        return call(name, *others, self) if reflected else call(name, self, *others)

    return method


def _both_ways(name: str) -> tuple[Callable[..., object], Callable[..., object]]:
    return _operator(name), _operator(name, reflected=True)


class Symbol:
    """A number or an array of a graph that is being written. What has no graph form raises `Unsupported`."""

    __slots__ = ("value", "writer")

    def __init__(self, writer: GraphWriter, value: Value) -> None:
        self.writer, self.value = writer, value

    def __repr__(self) -> str:
        return f"Symbol({self.value.type})"

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.value.type)

    @property
    def ndim(self) -> int:
        return len(shape_of(self.value.type))

    @property
    def shape(self) -> tuple[Any, ...]:
        """An int for each axis whose length is known, and a Symbol for any other."""
        return tuple(call("dimension", self, axis=axis) for axis in range(self.ndim))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def astype(self, dtype: Any, copy: bool = True) -> object:
        if isinstance(self.value.type, ScalarType):
            return call(f"to.{ScalarType(np.dtype(dtype).type)}", self)
        return self if not copy and self.dtype == dtype else call("astype", self, dtype=np.dtype(dtype))

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES:
            return call(ATTRIBUTES[name], self)
        if name in METHODS:
            return lambda *arguments, **keywords: call(METHODS[name], self, *arguments, **keywords)
        raise AttributeError(f"an array in a graph has no attribute {name!r}")

    def __getitem__(self, key: Any) -> object:
        return call("getitem", self, key)

    def __setitem__(self, key: object, value: Any) -> None:
        """Make this Symbol stand for a changed copy. Unlike NumPy's, earlier views of it do not change."""
        self.value = call("index_set", self, key, value).value

    def _known(self, what: str) -> Any:
        if not isinstance(self.value, Constant):
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, f"{what} of a value that is only known at run time")
        return self.value.value

    def __bool__(self) -> bool:
        return bool(self._known("the truth"))

    def __index__(self) -> int:
        return self._known("the use as a count").__index__()

    def __float__(self) -> float:
        return float(self._known("`float`"))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._known("`np.asarray`"), dtype, copy=copy)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return self.shape[0].__index__()

    def __iter__(self) -> Iterator[object]:
        return iter([self[index] for index in range(len(self))])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **keywords: object) -> object:
        if method != "__call__":
            raise Unsupported(reasons.UNKNOWN_CALL, f"np.{ufunc.__name__}.{method}")
        return call(ufunc, *operands, **keywords)

    def __array_function__(self, function: Any, types: object, arguments: Any, keywords: dict[str, object]) -> object:
        if function in (np.shape, np.ndim, np.size) and len(arguments) == 1 and not keywords:
            return getattr(self, function.__name__)
        if function is np.result_type:
            return function(*(_promoted_as(each) if isinstance(each, Symbol) else each for each in arguments))
        return call(function, *arguments, like=self, **keywords)

    __add__, __radd__ = _both_ways("op.add")
    __sub__, __rsub__ = _both_ways("op.sub")
    __mul__, __rmul__ = _both_ways("op.mul")
    __truediv__, __rtruediv__ = _both_ways("op.truediv")
    __floordiv__, __rfloordiv__ = _both_ways("op.floordiv")
    __mod__, __rmod__ = _both_ways("op.mod")
    __pow__, __rpow__ = _both_ways("op.pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("op.and")
    __or__, __ror__ = _both_ways("op.or")
    __xor__, __rxor__ = _both_ways("op.xor")
    __lshift__, __rlshift__ = _both_ways("op.lshift")
    __rshift__, __rrshift__ = _both_ways("op.rshift")
    __neg__, __pos__, __invert__, __abs__ = map(_operator, ("op.neg", "op.pos", "op.invert", "op.abs"))
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("op.lt", "op.le", "op.gt", "op.ge"))
    __eq__, __ne__ = _operator("op.eq"), _operator("op.ne")
    __hash__ = object.__hash__


def _promoted_as(symbol: Symbol) -> Any:
    type_ = symbol.value.type
    return type_.cls() if isinstance(type_, ScalarType) and type_.is_python else symbol.dtype


def parts(tree: Any) -> list[object]:
    """Return what nested tuples, lists and slices hold, in order."""
    if isinstance(tree, slice):
        return [tree.start, tree.stop, tree.step]
    return [part for item in tree for part in parts(item)] if type(tree) in (tuple, list) else [tree]


def map_parts(function: Callable[[object], object], tree: Any) -> object:
    if isinstance(tree, slice):
        return slice(*map(function, parts(tree)))
    return type(tree)(map_parts(function, item) for item in tree) if type(tree) in (tuple, list) else function(tree)


def to_value(writer: GraphWriter, tree: Any) -> Value:
    """Return the graph value of a Symbol, of a constant, or of tuples, lists and slices of them."""
    if isinstance(tree, Symbol | Value):
        return tree.value if isinstance(tree, Symbol) else tree
    if type(tree) in (tuple, list, slice):
        items = parts(tree) if isinstance(tree, slice) else tree
        return writer.apply(type(tree).__name__, *(to_value(writer, item) for item in items))
    return constant(tree)


def to_symbol(writer: GraphWriter, value: Value) -> object:
    """The inverse of `to_value`. Known ints and bools, and constants that are not numbers, come back as themselves."""
    type_ = value.type
    if isinstance(type_, TupleType):
        return (list if type_.is_list else tuple)(to_symbol(writer, item) for item in unpack(writer, value))
    if isinstance(type_, RecordType) and type_.cls is slice and (isinstance(value, Constant) or is_display(value)):
        return slice(*(to_symbol(writer, item) for item in items_of(value)))
    if isinstance(type_, ConstantType):
        return type_.value
    if isinstance(value, Constant) and (type_ in (INT, BOOL) or not isinstance(type_, ScalarType | ArrayType)):
        return value.value
    return Symbol(writer, value)


def trace(writer: GraphWriter, function: Callable[..., object], /, *inputs: Value, **options: Any) -> Value:
    """Write what a NumPy function does to these values, and return its result."""
    return to_value(writer, function(*(to_symbol(writer, value) for value in inputs), **options))


def call(function: Any, /, *arguments: Any, like: Any = None, **keywords: Any) -> Any:
    """Call a function that has a primitive, or a primitive by name: in the graph if `like` or an argument is a Symbol.

    This reaches what NumPy does not hand to `Symbol`, such as `np.zeros`, `np.arange`, `np.asarray` and `int`.
    """
    primitive = PRIMITIVES[function] if isinstance(function, str) else function
    is_named = isinstance(primitive, Primitive)
    writer = next(
        (each.writer for each in parts([like, arguments, [*keywords.values()]]) if type(each) is Symbol), None
    )
    if writer is None:
        return (primitive.evaluate if is_named else function)(*arguments, **keywords)
    if not is_named and (primitive := primitive_for(function)) is None:
        raise Unsupported(reasons.UNKNOWN_CALL, function.__name__)
    operands, options = list(arguments), keywords
    if primitive.signature.operands != "*" or not is_named:
        operands, options = primitive.signature.bind(operands, keywords, primitive.name)
    attributes = {name: _option(option, primitive) for name, option in options.items()}
    return to_symbol(writer, write(writer, primitive, [to_value(writer, each) for each in operands], attributes))


def _option(option: Any, primitive: Primitive) -> object:
    if type(option) in (tuple, list):
        return tuple(_option(item, primitive) for item in option)
    return option._known(f"`{primitive.name}` with an option made") if isinstance(option, Symbol) else option


def write(writer: GraphWriter, primitive: Primitive, inputs: Sequence[Value], attributes: dict[str, object]) -> Value:
    """Like `writer.apply`, but a number may stand for a 0-d array, and the result keeps every size that is known."""
    if primitive.infer_sizes and (exact := primitive.infer_sizes(*inputs, **attributes)):
        return writer.emit(primitive, inputs, exact, **attributes).output
    try:
        result = writer.apply(primitive, *inputs, **attributes)
    except Unsupported as problem:
        if problem.reason is not reasons.UNSUPPORTED_TYPE or not inputs or not isinstance(inputs[0].type, ScalarType):
            raise
        result = writer.apply(primitive, writer.apply("array", inputs[0]), *inputs[1:], **attributes)
    if result.node and writer.region.nodes and result.node is writer.region.nodes[-1]:
        _find_sizes(result)
    return result


def _find_sizes(result: Value) -> None:
    """Try the operation on zeros, where the operands' shapes settle the result's."""
    node, type_ = result.node, result.type
    if not node or not isinstance(node.operation, Primitive) or not isinstance(type_, ArrayType):
        return
    is_constant = all(isinstance(value, Constant) for value in node.inputs)
    # What can be batched has the same shape for all data.
    is_regular = (node.operation.batch or node.operation.composite) and node.operation.name not in _SIZED_BY_DATA
    if None not in type_.shape or not (is_regular or is_constant):
        return
    try:
        operands = [_trial(value, node.operation.name, place > 0) for place, value in enumerate(node.inputs)]
        with np.errstate(all="ignore"):
            shape = np.shape(node.operation.evaluate(*operands, **node.attributes))
    except (LookupError, ValueError, ArithmeticError, MemoryError):
        return
    result.type = replace(type_, shape=shape)


def _trial(value: Value, name: str, follows_data: bool) -> object:
    type_ = value.type
    if isinstance(value, Constant):
        return value.value
    if isinstance(type_, TupleType):
        return (list if type_.is_list else tuple)(_trial(item, name, follows_data) for item in items_of(value))
    if isinstance(type_, ScalarType | ArrayType):
        is_index = name in ("getitem", "take", "searchsorted") and type_.dtype.kind != "b"
        is_count = type_.dtype.kind in "biu" and follows_data and name != "einsum" and not is_index
        is_size = is_integer(type_) and name in ("zeros", "ones", "empty", "full", "eye", "identity")
        size = type_.size if isinstance(type_, ArrayType) else 1
        if size is not None and size <= _LARGEST_TRIAL and not is_count and not is_size:
            zero = type_.dtype.type(0)
            return np.broadcast_to(zero, type_.shape) if isinstance(type_, ArrayType) else zero  # type: ignore[arg-type]
    raise LookupError("the result's shape depends on more than is known")
