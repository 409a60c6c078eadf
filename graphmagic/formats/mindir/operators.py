"""What MindSpore's operators compute, in NumPy on Symbols.

A 0-d Tensor is a NumPy scalar, and MindSpore's scalar is a Python number. An option that MindSpore keeps as an
attribute goes to the parameter of that name.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.schema import ARGUMENT_DTYPES
from graphmagic.formats.operations import ELEMENTWISE, REDUCTIONS, Interchange
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.primitives.inference import broadcast, constant
from graphmagic.primitives.symbols import Symbol, call, to_symbol, to_value
from graphmagic.primitives.table import PRIMITIVES
from graphmagic.primitives.writer import GraphWriter

Operator = Callable[..., Any]
OPERATORS: dict[str, Operator] = {}
# The reader does these itself.
STRUCTURAL = {"UpdateState", "Depend", "Load", "Partial", "Switch", "MakeTuple", "RealMakeTuple", "make_list"}
_FLOAT32, _INDEX = np.dtype(np.float32), np.dtype(np.int64)


def _operator(names: str) -> Callable[[Operator], Operator]:
    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names.split(), function))
        return function

    return register


@functools.cache
def _parameters(function: Operator) -> list[str]:
    return list(inspect.signature(function).parameters)


def options_of(name: str) -> list[str]:
    return [each for each in _parameters(OPERATORS[name]) if each != "writer"] if name in OPERATORS else []


def apply_operator(writer: GraphWriter, name: str, operands: tuple[Any, ...], options: dict[str, Any]) -> Any:
    function = OPERATORS[name]
    if any(isinstance(option, np.ndarray) for option in options.values()):
        raise TypeError("an option is a Tensor")
    named = {option: options[option] for option in options_of(name)[len(operands) :] if option in options}
    if "writer" in _parameters(function):
        named["writer"] = writer
    result = function(*operands, **named)
    return tuple(map(plain, result)) if type(result) is tuple else plain(result)


# Conversions


def plain(x: Any) -> Any:
    """Make a 0-d array a scalar."""
    if type(x) not in (Symbol, bool, int, float, tuple):
        raise TypeError("it needs a Tensor")
    return x[()] if isinstance(x, Symbol) and isinstance(x.value.type, ArrayType) and not x.ndim else x


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Symbol) and not getattr(x.value.type, "is_python", False)


def _tensor(x: Any) -> Any:
    if not _is_tensor(x):
        raise TypeError("it needs a Tensor")
    return x


def as_tensor(writer: GraphWriter, x: Any, dtype: np.dtype) -> Any:
    if type(x) in (bool, int, float):
        return Symbol(writer, constant(np.array(x).astype(dtype)[()]))
    return x if _is_tensor(x) and x.dtype == dtype else plain(x).astype(dtype)


def as_number(x: Any) -> Any:
    if not _is_tensor(x):
        return plain(x) if type(x) is not tuple else _tensor(x)
    only = x.reshape((1,))[0] if x.ndim else x
    return call(f"to.{ScalarType(type(x.dtype.type().item()))}", only)


def truth(x: Any) -> Any:
    x = as_number(x)
    return call(bool, x)


def _integer(x: Any) -> Any:
    x = as_number(x)
    if type(x) is not int and not (isinstance(x, Symbol) and x.dtype == _INDEX):
        raise TypeError("it needs an integer")
    return x


def _integers(items: Any) -> tuple[Any, ...]:
    if isinstance(items, Symbol) and items.ndim == 1 and len(items) <= limits.HIGHEST_RANK:
        items = tuple(items)
    items = items if type(items) is tuple else (items,)
    if len(items) > limits.HIGHEST_RANK:
        raise ValueError(f"it has more than {limits.HIGHEST_RANK} axes")
    return tuple(map(_integer, items))


def _shape(sizes: Any) -> tuple[Any, ...]:
    known = [size for size in _integers(sizes) if type(size) is int]
    if min(known, default=0) < 0 or math.prod(max(size, 1) for size in known) > 2**48:
        raise ValueError("no Tensor can have that shape")
    return _integers(sizes)


def _axis(axis: Any, rank: int) -> int:
    return range(rank)[operator.index(_integer(axis))]


def _dtype(code: Any, default: np.dtype | None = None) -> np.dtype:
    if code is None and default is not None:
        return default
    if type(code) is not int or code not in ARGUMENT_DTYPES:
        raise ValueError("NumPy does not have that dtype")
    return ARGUMENT_DTYPES[code]


def _promoted(*operands: Any, inexact: bool = False) -> list[Any]:
    """MindSpore's promotion: the highest kind of dtype wins whatever its size, and float32 is the default float."""
    tensors = [each for each in operands if _is_tensor(each)] or [_tensor(None)]

    def rank(dtype: np.dtype) -> int:
        return "bifc".index(dtype.kind.replace("u", "i"))

    dtypes = [each.dtype if isinstance(each, Symbol) else np.dtype(type(as_number(each))) for each in operands]
    highest = max(2 if inexact else 0, *map(rank, dtypes))
    winners = [each.dtype for each in tensors if rank(each.dtype) == highest]
    dtype = np.result_type(*winners) if winners else np.dtype((bool, np.int64, np.float32, np.complex64)[highest])
    return [as_tensor(tensors[0].writer, each, dtype) for each in operands]


def _float(x: Any) -> Any:
    return _promoted(x, inexact=True)[0]


def _typed(name: str, operands: Sequence[Any], dtype: np.dtype, shape: Sequence[Any], /, **options: Any) -> Any:
    """Write a primitive whose type is otherwise found by running it, on sizes that a file must not choose."""
    writer = next(each for operand in operands for each in _flat(operand) if isinstance(each, Symbol)).writer
    sizes = tuple(size if type(size) is int else None for size in shape)
    type_ = ArrayType(dtype, sizes, ANY_LAYOUT) if sizes else ScalarType(dtype.type)
    return Symbol(
        writer, writer.emit(PRIMITIVES[name], [to_value(writer, x) for x in operands], type_, **options).output
    )


def _flat(operand: Any) -> tuple[Any, ...]:
    return operand if type(operand) is tuple else (operand,)


def _known_shape(x: Any) -> tuple[int | None, ...]:
    return getattr(_tensor(x).value.type, "shape", ())


# Element by element


def _elementwise(row: Interchange) -> Operator:
    ufunc = getattr(np, row.name, None)
    takes_integers = any(loop[0] in "?lq" for loop in ufunc.types) if ufunc else row.name == "stop_gradient"
    is_inexact = not takes_integers or row.name in ("divide", "reciprocal")

    def compute(*operands: Any) -> Any:
        if len(operands) != (ufunc.nin if ufunc else 1):
            raise TypeError("that is the wrong number of operands")
        same = _promoted(*operands, inexact=is_inexact)
        # An operator on arrays would swap `x ** 2` for another ufunc.
        return row.read_as(*same) if row.read_as and not any(x.ndim for x in same) else call(row.name, *same)

    return compute


for _row in ELEMENTWISE.values():
    if _row.mindir:
        _operator(_row.mindir)(_elementwise(_row))

_add, _subtract, _multiply = OPERATORS["Add"], OPERATORS["Sub"], OPERATORS["Mul"]


def _scaled(other: Any, alpha: Any) -> Any:
    if type(alpha) in (int, float) and alpha == 1:
        return other
    return _multiply(other, alpha) if _is_tensor(other) else as_number(other) * as_number(alpha)


def _sigmoid(x: Any) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


def _gelu(x: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


_operator("AddExt AddScalar")(lambda x, other, alpha: _add(x, _scaled(other, alpha)))
_operator("SubExt SubScalar")(lambda x, other, alpha: _subtract(x, _scaled(other, alpha)))
_operator("AddN")(lambda tensors: functools.reduce(_add, _tensors(tensors)))
_operator("Identity")(lambda x, stops_gradient=False: call("stop_gradient", x) if stops_gradient else _tensor(x))
_operator("Clone Contiguous TensorMove")(lambda x: _tensor(x))
_operator("Detach")(lambda x, sync=False: call("stop_gradient", _tensor(x)))
_operator("Cast")(lambda x, dtype, *, writer: as_tensor(writer, x, _dtype(dtype)))
_operator("Rsqrt")(lambda x: 1 / np.sqrt(_float(x)))
_operator("Exp2")(lambda x: np.exp2(_float(x)))
_operator("Log2")(lambda x: np.log2(_float(x)))
_operator("Log10")(lambda x: np.log10(_float(x)))
_operator("ReLU")(lambda x: np.where(_tensor(x) <= 0, 0, x))
_operator("ReLU6")(lambda x: np.minimum(np.maximum(_tensor(x), 0), 6))
_operator("LeakyReLUExt")(lambda x, slope: np.where(_tensor(x) > 0, x, _multiply(x, slope)))
_operator("Elu EluExt")(lambda x, alpha: np.where(_tensor(x) > 0, x, _multiply(np.expm1(np.minimum(x, 0)), alpha)))
_operator("Sigmoid")(lambda x: _sigmoid(_float(x)))
_operator("SiLU")(lambda x: x * _sigmoid(_float(x)))
_operator("GeLU")(lambda x: _gelu(_float(x)))
_operator("Softplus")(lambda x: np.logaddexp(_float(x), 0))
_operator("Select SelectV2")(lambda condition, x, y: np.where(_tensor(condition), *_promoted(x, y)))
_operator("MaskedFill MaskedFillScalar")(
    lambda x, mask, value: np.where(_tensor(mask), as_tensor(x.writer, value, x.dtype), x)
)


@_operator("RealDiv")
def _real_divide(x: Any, y: Any) -> Any:
    x, y = _promoted(x, y)
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, y)) // y


@_operator("Round")
def _round(x: Any, decimals: int = 0) -> Any:
    if _tensor(x).dtype.kind != "f":
        return x
    scale = 10.0 ** operator.index(decimals)
    return np.rint(x * scale) / scale if decimals else np.rint(x)


@_operator("ClampScalar ClampTensor Hardtanh")
def _clamp(x: Any, low: Any, high: Any) -> Any:
    x = _tensor(x) if low is None else np.maximum(*_promoted(x, low))
    return x if high is None else np.minimum(*_promoted(x, high))


# Each gives what is to be added to, or put in place of, its first operand.
ASSIGNMENTS: dict[str, Operator] = {
    "Assign": lambda x, value: value,
    "AssignAdd": _add,
    "AssignSub": _subtract,
    **dict.fromkeys(("InplaceAddExt", "InplaceAddsExt"), OPERATORS["AddExt"]),
    **dict.fromkeys(("InplaceSubExt", "InplaceSubScalar"), OPERATORS["SubExt"]),
    **dict.fromkeys(("InplaceMul", "InplaceMuls"), _multiply),
    **dict.fromkeys(("InplaceDiv", "InplaceDivs"), OPERATORS["Div"]),
    **dict.fromkeys(("InplaceFloorDivide", "InplaceFloorDivides"), OPERATORS["FloorDiv"]),
    **dict.fromkeys(("InplaceRemainderTensorTensor", "InplaceRemainderTensorScalar"), OPERATORS["FloorMod"]),
}


def assigned(name: str, target: Any, operands: Sequence[Any]) -> Any:
    value = as_tensor(_tensor(target).writer, ASSIGNMENTS[name](target, *operands), target.dtype)
    if _known_shape(value) == _known_shape(target):
        return value
    return np.broadcast_to(value, target.shape) if target.ndim else value.reshape(())[()]


# Python numbers and tuples


def _on_numbers(function: Callable[..., Any]) -> Operator:
    def compute(*operands: Any, writer: GraphWriter) -> Any:
        first, *others = map(as_number, operands)
        return function(Symbol(writer, to_value(writer, first)), *others)

    return compute


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "Usub": operator.neg,
    "Uadd": operator.pos,
    "Eq": operator.eq,
    "Lt": operator.lt,
    "Le": operator.le,
    "Gt": operator.gt,
    "Ge": operator.ge,
    "Max": lambda x, y: call(max, x, y),
    "Min": lambda x, y: call(min, x, y),
    "Bool": truth,
}
OPERATORS |= {f"Scalar{name}": _on_numbers(function) for name, function in _ON_NUMBERS.items()}

_operator("BoolNot")(lambda x: call(operator.not_, truth(x)))
_operator("TensorToScalar")(as_number)
_operator("ScalarToTensor")(lambda x, dtype, *, writer: as_tensor(writer, x, _dtype(dtype)))
_operator("ScalarCast")(lambda x, dtype, *, writer: as_number(as_tensor(writer, x, _dtype(dtype))))
_operator("Shape")(lambda x: _tensor(x).shape)
_operator("Rank")(lambda x: _tensor(x).ndim)
_operator("Size")(lambda x: _tensor(x).size)
_operator("TensorShape")(lambda x: _tuple_to_tensor(_tensor(x).shape, None, writer=x.writer))
_operator("TensorToTuple")(lambda x: _integers(_tensor(x)))
_operator("sequence_len")(lambda items: len(items) if type(items) is tuple else _tensor(items).shape[0])


@_operator("TupleGetItem RealTupleGetItem ListGetItem list_getitem")
def _item(items: Any, place: Any) -> Any:
    """A tuple of any length is an array already."""
    if type(items) is not tuple:
        return _tensor(items)[_integer(place)]
    if all(map(_is_tensor, items)):
        return _stack(items)[_integer(place)]
    return as_number(_tuple_to_tensor(items, None, writer=_integer(place).writer)[_integer(place)])


@_operator("TupleToTensor ListToTensor")
def _tuple_to_tensor(items: Any, dtype: Any, *, writer: GraphWriter) -> Any:
    if type(items) is tuple:
        items = to_symbol(writer, writer.apply("array", to_value(writer, tuple(map(as_number, items)))))
    return as_tensor(writer, items, _dtype(dtype, _tensor(items).dtype))


# Reductions


def _axes(x: Any, axis: Any) -> tuple[int, ...] | None:
    """No axes means all of them."""
    if axis is None or (type(axis) is tuple and not axis) or not _tensor(x).ndim:
        return None
    return tuple(_axis(each, x.ndim) for each in _integers(axis))


def _reduction(name: str) -> Operator:
    def compute(x: Any, axis: Any = None, keep_dims: bool = False, skip_mode: bool = False) -> Any:
        if skip_mode and axis == ():
            return x
        options = {"dtype": x.dtype} if name in ("sum", "prod", "mean") and x.dtype.kind in "iu" else {}
        return call(name, _tensor(x), axis=_axes(x, axis), keepdims=bool(keep_dims), **options)

    return compute


def _widening(name: str) -> Operator:
    def compute(x: Any, axis: Any, keep_dims: bool, dtype: Any) -> Any:
        wide = _dtype(dtype, _INDEX if _tensor(x).dtype.kind in "biu" else x.dtype)
        return _reduction(name)(as_tensor(x.writer, x, wide), axis, keep_dims)

    return compute


for _row in REDUCTIONS.values():
    OPERATORS[_row.mindir] = _reduction(_row.name)
OPERATORS |= {"SumExt": _widening("sum"), "ProdExt": _widening("prod"), "MeanExt": _widening("mean")}
OPERATORS |= {"Max": _reduction("max"), "Min": _reduction("min")}


def _register_extreme(name: str) -> None:
    def position(x: Any, axis: Any, keep_dims: bool = False) -> Any:
        along = None if axis is None or not _tensor(x).ndim else _axis(axis, x.ndim)
        return call(f"arg{name.lower()}", _tensor(x), axis=along, keepdims=bool(keep_dims))

    def with_value(x: Any, axis: Any, keep_dims: bool) -> tuple[Any, Any]:
        return position(x, axis, keep_dims), OPERATORS[name](x, axis, keep_dims)

    OPERATORS[f"Arg{name}Ext"], OPERATORS[f"Arg{name}WithValue"] = position, with_value
    OPERATORS[f"{name}Dim"] = lambda x, axis, keep_dims: with_value(x, axis, keep_dims)[::-1]
    OPERATORS[f"Arg{name.lower()}"] = lambda x, axis, dtype: as_tensor(x.writer, position(x, axis), _dtype(dtype))


_register_extreme("Max")
_register_extreme("Min")


def _cumulative(name: str) -> Operator:
    def compute(x: Any, axis: Any, exclusive: bool, reverse: bool) -> Any:
        if exclusive or reverse:
            raise ValueError("it is exclusive or reversed")
        return _typed(name, [x], x.dtype, _known_shape(x), axis=_axis(axis, x.ndim), dtype=x.dtype)

    return compute


OPERATORS |= {"CumSum": _cumulative("cumsum"), "CumProd": _cumulative("cumprod")}


@_operator("Sort")
def _sort(x: Any, axis: int, descending: bool) -> tuple[Any, Any]:
    if descending:
        raise ValueError("it is descending")
    shape, options = _known_shape(x), {"axis": _axis(axis, x.ndim), "kind": "stable"}
    return _typed("sort", [x], x.dtype, shape, **options), _typed("argsort", [x], _INDEX, shape, **options).astype("i4")


@_operator("Softmax")
def _softmax(x: Any, axis: Any) -> Any:
    weights = np.exp(_float(x) - np.max(x, axis=_axes(x, axis), keepdims=True))
    return weights / np.sum(weights, axis=_axes(x, axis), keepdims=True)


@_operator("LogSoftmax")
def _log_softmax(x: Any, axis: Any) -> Any:
    shifted = _float(x) - np.max(x, axis=_axes(x, axis), keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=_axes(x, axis), keepdims=True))


# Shapes


def _tensors(items: Any) -> list[Any]:
    if type(items) is not tuple or not items:
        raise TypeError("it needs a tuple of Tensors")
    return _promoted(*map(_tensor, items))


def joined(parts: Sequence[Any], axis: int) -> Any:
    columns: list[Any] = list(zip(*map(_known_shape, parts), strict=True))
    if any(len(set(column) - {None}) > 1 for place, column in enumerate(columns) if place != axis):
        raise ValueError("the Tensors' shapes differ")
    shape = [next((size for size in column if size is not None), None) for column in columns]
    shape[axis] = None if None in columns[axis] else sum(columns[axis])
    return _typed("concatenate", [tuple(parts)], parts[0].dtype, shape, axis=axis)


def _along(x: Any, axis: int, item: Any) -> Any:
    return x[(*[slice(None)] * axis, item)]


_operator("Concat")(lambda tensors, axis: joined(_tensors(tensors), _axis(axis, tensors[0].ndim)))
_operator("ExpandDims ExpandDimsView")(lambda x, axis: np.expand_dims(_tensor(x), _axis(axis, x.ndim + 1)))
_operator("Transpose TransposeView")(lambda x, order: np.transpose(_tensor(x), _integers(order)))
_operator("Flatten")(lambda x: _tensor(x).reshape((x.shape[0], math.prod(x.shape[1:]))))
_operator("ZerosLike")(lambda x: _fill(_tensor(x).shape, 0, x.dtype, x.writer))
_operator("OnesLike")(lambda x: _fill(_tensor(x).shape, 1, x.dtype, x.writer))
_operator("ZerosLikeExt")(lambda x, dtype: _fill(_tensor(x).shape, 0, _dtype(dtype, x.dtype), x.writer))
_operator("OnesLikeExt")(lambda x, dtype: _fill(_tensor(x).shape, 1, _dtype(dtype, x.dtype), x.writer))
_operator("Zeros")(lambda shape, dtype, *, writer: _fill(shape, 0, _dtype(dtype, _FLOAT32), writer))
_operator("Ones")(lambda shape, dtype, *, writer: _fill(shape, 1, _dtype(dtype, _FLOAT32), writer))
_operator("FillV2")(lambda shape, value: _fill(shape, value, _tensor(value).dtype, value.writer))
_operator("NonZero")(lambda x: _typed("argwhere", [_tensor(x)], _INDEX, (None, x.ndim)))


def _fill(shape: Any, value: Any, dtype: np.dtype, writer: GraphWriter) -> Any:
    return call(np.full, _shape(shape), as_tensor(writer, value, dtype), dtype=dtype)


@_operator("Reshape View")
def _reshape(x: Any, shape: Any) -> Any:
    sizes = _integers(shape)
    _shape(tuple(size for size in sizes if type(size) is not int or size != -1))
    count = math.prod(_known_shape(x)) if None not in _known_shape(x) else None  # type: ignore[arg-type]
    if count is not None and all(type(size) is int for size in sizes):
        np.broadcast_to(False, count).reshape(sizes)
    return x.reshape(sizes)


@_operator("BroadcastTo BroadcastToView")
def _broadcast_to(x: Any, shape: Any) -> Any:
    sizes = list(_integers(shape))
    for axis in range(-_tensor(x).ndim, 0):
        if type(sizes[axis]) is int and sizes[axis] == -1:
            sizes[axis] = x.shape[axis]
    broadcast([_known_shape(x), tuple(size if type(size) is int else None for size in sizes)])
    # A broadcast view cannot be written to, and a Tensor can.
    return np.broadcast_to(x, _shape(tuple(sizes))).copy() if x.ndim else _fill(tuple(sizes), x, x.dtype, x.writer)


@_operator("Squeeze")
def _squeeze(x: Any, axis: Any) -> Any:
    axes, shape = _axes(x, axis), _known_shape(x)
    if axes is None and None in shape:
        raise ValueError("which axes have length 1 is not known")
    dropped = [each for each, size in enumerate(shape) if (size == 1 if axes is None else each in axes)]
    return _reshape(x, tuple(size for each, size in enumerate(x.shape) if each not in dropped))


@_operator("Stack StackExt SequenceStack")
def _stack(tensors: Any, axis: int = 0) -> Any:
    if isinstance(tensors, Symbol) and axis == 0:
        return _tensor(tensors)
    along = _axis(axis, _tensors(tensors)[0].ndim + 1)
    return joined([np.expand_dims(each, along) for each in _tensors(tensors)], along)


@_operator("Unstack")
def _unstack(x: Any, axis: int) -> tuple[Any, ...]:
    along = _axis(axis, _tensor(x).ndim)
    return tuple(_along(x, along, place) for place in range(x.shape[along]))


@_operator("Split")
def _split(x: Any, axis: int, output_num: int) -> tuple[Any, ...]:
    along = _axis(axis, _tensor(x).ndim)
    size = x.shape[along] // _integer(output_num)
    return tuple(_along(x, along, slice(place * size, (place + 1) * size)) for place in range(output_num))


@_operator("Tile")
def _tile(x: Any, counts: Any) -> Any:
    counts = (1,) * (_tensor(x).ndim - len(_shape(counts))) + _shape(counts)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    spread = x.reshape(tuple(each for size in sizes for each in (1, size)))
    copies = np.broadcast_to(spread, _shape(tuple(each for pair in zip(counts, sizes, strict=True) for each in pair)))
    return copies.copy().reshape(tuple(map(operator.mul, counts, sizes)))


@_operator("Range")
def _range(start: Any, stop: Any, step: Any, longest: int = 0, *, writer: GraphWriter) -> Any:
    bounds = [to_value(writer, as_number(bound)) for bound in (start, stop, step)]
    dtype = _INDEX if all(bound.type == ScalarType(int) for bound in bounds) else _FLOAT32
    length = len(range(start, stop, step)) if type(start) is type(stop) is type(step) is int else None
    return _typed("arange", [Symbol(writer, bound) for bound in bounds], dtype, (length,), dtype=dtype)


# Indexing


@_operator("StridedSlice")
def _strided_slice(
    x: Any,
    begin: Any,
    end: Any,
    strides: Any,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Any:
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(*map(_integers, (begin, end, strides)), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit or new_axis_mask & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return _tensor(x)[tuple(key)]


def _indices(x: Any) -> Any:
    if type(x) is not int and _tensor(x).dtype.kind not in "iu":
        raise TypeError("indices must be integers")
    return x


@_operator("Gather")
def _gather(x: Any, indices: Any, axis: Any, batch_dims: int = 0) -> Any:
    if batch_dims:
        raise ValueError("it has batch dimensions")
    along, shape = _axis(axis, _tensor(x).ndim), _known_shape(x)
    taken = (*shape[:along], *(() if type(indices) is int else _known_shape(indices)), *shape[along + 1 :])
    return _typed("getitem", [x, (*[slice(None)] * along, _indices(indices))], x.dtype, taken)


def _key(x: Any, indices: Any) -> tuple[tuple[Any, ...], tuple[int | None, ...]]:
    """Return the NumPy key for indices along a last axis, and the shape of what it picks."""
    *shape, depth = _known_shape(_indices(indices))
    if depth is None or not 0 < depth <= _tensor(x).ndim:
        raise ValueError("the indices do not fit the Tensor's rank")
    return tuple(indices[(*[slice(None)] * len(shape), axis)] for axis in range(depth)), (
        *shape,
        *_known_shape(x)[depth:],
    )


@_operator("GatherNd")
def _gather_nd(x: Any, indices: Any) -> Any:
    key, shape = _key(x, indices)
    return _typed("getitem", [x, key], x.dtype, shape)


def _scatter(name: str) -> Operator:
    def compute(x: Any, indices: Any, updates: Any) -> Any:
        key, shape = _key(x, indices)
        broadcast([shape, _known_shape(updates)])
        return _typed(name, [x, key, as_tensor(x.writer, updates, x.dtype)], x.dtype, _known_shape(x))

    return compute


OPERATORS |= {"TensorScatterUpdate": _scatter("index_set"), "TensorScatterAdd": _scatter("index_add")}
_operator("IndexSelect")(lambda x, axis, indices: _gather(x, indices, axis))


# Layers


@_operator("MatMul BatchMatMul MatMulExt BatchMatMulExt Mm Mv Dot")
def _matmul(a: Any, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Any:
    a, b = _promoted(_tensor(a), _tensor(b))
    return (np.swapaxes(a, -1, -2) if transpose_a else a) @ (np.swapaxes(b, -1, -2) if transpose_b else b)


@_operator("Dense")
def _dense(x: Any, weight: Any, bias: Any) -> Any:
    product = _matmul(x, weight, transpose_b=_tensor(weight).ndim > 1)
    return product if bias is None else _add(product, bias)


def _by_channel(values: Any, x: Any, layout: Any) -> Any:
    if layout not in (0, "NCHW") and _tensor(x).ndim > 2:
        raise ValueError("its channels are not on axis 1")
    return _tensor(values)[(slice(None), *[None] * (x.ndim - 2))] if x.ndim > 2 else _tensor(values)


_operator("BiasAdd")(lambda x, bias, layout=0: _add(x, _by_channel(bias, x, layout)))


@_operator("LayerNorm")
def _layer_norm(x: Any, gamma: Any, beta: Any, first_axis: int, _: int, epsilon: float) -> tuple[Any, ...]:
    axes = tuple(range(_axis(first_axis, _tensor(x).ndim), x.ndim))
    mean = np.mean(x, axis=axes, keepdims=True)
    variance = np.mean(np.square(x - mean), axis=axes, keepdims=True)
    return _add(_multiply((x - mean) / np.sqrt(_add(variance, epsilon)), gamma), beta), mean, variance


@_operator("BatchNorm")
def _batch_norm(
    x: Any, scale: Any, bias: Any, mean: Any, variance: Any, is_training: bool, epsilon: float, _: float, layout: int
) -> tuple[Any, ...]:
    if is_training:
        raise ValueError("it was exported in training mode")
    factor = _by_channel(_tensor(scale) / np.sqrt(_add(variance, epsilon)), x, layout)
    return (x - _by_channel(mean, x, layout)) * factor + _by_channel(bias, x, layout), scale, bias, mean, variance


def _windows(x: Any, kernel: Any, stride: Any, dilation: Any, pad_mode: str, pads: Any, fill: float) -> Any:
    """Yield, for each place in a kernel, that place and the pixels that it meets."""
    if _tensor(x).ndim != 4 or min(*kernel, *stride, *dilation) < 1:
        raise ValueError("it needs a batch of images, and positive sizes")
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    margins = [pads[:2], pads[2:]] if pad_mode.lower() == "pad" else [(0, 0), (0, 0)]
    if pad_mode.lower() == "same":
        needed = [
            (-(-size // step) - 1) * step + span - size
            for size, step, span in zip(x.shape[2:], stride, reach, strict=True)
        ]
        margins = [(total // 2, total - total // 2) for total in (call(max, each, 0) for each in needed)]
    for axis, margin in enumerate(margins, 2):
        before, after = (
            _fill((*x.shape[:axis], size, *x.shape[axis + 1 :]), fill, x.dtype, x.writer) for size in margin
        )
        x = joined([before, x, after], axis) if pad_mode.lower() != "valid" else x
    for row in range(kernel[0]):
        for column in range(kernel[1]):
            starts = row * dilation[0], column * dilation[1]
            spans = zip(starts, x.shape[2:], reach, stride, strict=True)
            yield (row, column), x[(..., *(slice(at, at + size - span + 1, step) for at, size, span, step in spans))]


@_operator("Conv2D")
def _convolution(
    x: Any, weight: Any, stride: Any, dilation: Any, pad_mode: str, pad: Any, group: int, format: str
) -> Any:
    if group != 1 or format != "NCHW":
        raise ValueError("it has groups, or its channels are not on axis 1")
    kernel, stride, dilation = (_integers(each)[-2:] for each in (_known_shape(weight), stride, dilation))
    windows = _windows(x, kernel, stride, dilation, pad_mode, _integers(pad), 0)
    terms = (_matmul(np.transpose(pixels, (0, 2, 3, 1)), weight[(..., *place)].T) for place, pixels in windows)
    return np.transpose(functools.reduce(operator.add, terms), (0, 3, 1, 2))


@_operator("MaxPool")
def _max_pool(x: Any, kernel_size: Any, strides: Any, pad_mode: str, format: str) -> Any:
    if format != "NCHW":
        raise ValueError("its channels are not on axis 1")
    windows = _windows(x, _integers(kernel_size)[-2:], _integers(strides)[-2:], (1, 1), pad_mode, (), -math.inf)
    return functools.reduce(np.maximum, (pixels for _, pixels in windows))
