"""Checks and converts an operator's operands, which come from a file and may be anything."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.schema import ARGUMENT_DTYPES
from graphmagic.formats.portable import INDEX
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Array, Axes, Symbol, call, to_value
from graphmagic.primitives.table import PRIMITIVES
from graphmagic.primitives.writer import GraphWriter


def without_0d(x: object) -> Any:
    """Make a 0-d array a scalar."""
    if type(x) not in (Symbol, bool, int, float, tuple):
        raise TypeError("it needs a Tensor")
    return x[()] if isinstance(x, Symbol) and isinstance(x.value.type, ArrayType) and not x.ndim else x


def is_tensor(x: object) -> bool:
    return isinstance(x, Symbol) and not getattr(x.value.type, "is_python", False)


def require_tensor(x: Any) -> Any:
    if not is_tensor(x):
        raise TypeError("it needs a Tensor")
    return x


def as_tensor(writer: GraphWriter, x: Any, dtype: np.dtype) -> Any:
    if type(x) in (bool, int, float):
        return Symbol(writer, constant(np.array(x).astype(dtype)[()]))
    return x if is_tensor(x) and x.dtype == dtype else without_0d(x).astype(dtype)


def as_number(x: Any) -> Any:
    if not is_tensor(x):
        return without_0d(x) if type(x) is not tuple else require_tensor(x)
    only = x.reshape((1,))[0] if x.ndim else x
    return call(f"to.{ScalarType(type(x.dtype.type().item()))}", only)


def truth(x: Any) -> object:
    x = as_number(x)
    return call(bool, x)


def as_integer(x: Any) -> Any:
    x = as_number(x)
    if type(x) is not int and not (isinstance(x, Symbol) and x.dtype == INDEX):
        raise TypeError("it needs an integer")
    return x


def as_integers(items: object) -> tuple[Any, ...]:
    if isinstance(items, Symbol) and items.ndim == 1 and len(items) <= limits.HIGHEST_RANK:
        items = tuple(items)
    items = items if type(items) is tuple else (items,)
    if len(items) > limits.HIGHEST_RANK:
        raise ValueError(f"it has more than {limits.HIGHEST_RANK} axes")
    return tuple(map(as_integer, items))


def as_shape(sizes: object) -> tuple[Any, ...]:
    known = [size for size in as_integers(sizes) if type(size) is int]
    if min(known, default=0) < 0 or math.prod(max(size, 1) for size in known) > 2**48:
        raise ValueError("no Tensor can have that shape")
    return as_integers(sizes)


def as_axis(axis: Any, rank: int) -> int:
    return range(rank)[operator.index(as_integer(axis))]


def as_axes(x: Array, axis: Axes) -> tuple[int, ...] | None:
    """No axes means all of them."""
    if axis is None or (type(axis) is tuple and not axis) or not require_tensor(x).ndim:
        return None
    return tuple(as_axis(each, x.ndim) for each in as_integers(axis))


def as_dtype(code: object, default: np.dtype | None = None) -> np.dtype:
    if code is None and default is not None:
        return default
    if type(code) is not int or code not in ARGUMENT_DTYPES:
        raise ValueError("NumPy does not have that dtype")
    return ARGUMENT_DTYPES[code]


def promoted(*operands: Any, inexact: bool = False) -> list[Any]:
    """MindSpore's promotion: the highest kind of dtype wins whatever its size, and float32 is the default float."""
    tensors = [each for each in operands if is_tensor(each)] or [require_tensor(None)]

    def rank(dtype: np.dtype) -> int:
        return "bifc".index(dtype.kind.replace("u", "i"))

    dtypes = [each.dtype if isinstance(each, Symbol) else np.dtype(type(as_number(each))) for each in operands]
    highest = max(2 if inexact else 0, *map(rank, dtypes))
    winners = [each.dtype for each in tensors if rank(each.dtype) == highest]
    dtype = np.result_type(*winners) if winners else np.dtype((bool, np.int64, np.float32, np.complex64)[highest])
    return [as_tensor(tensors[0].writer, each, dtype) for each in operands]


def promoted_tuple(items: object) -> list[Any]:
    if type(items) is not tuple or not items:
        raise TypeError("it needs a tuple of Tensors")
    return promoted(*map(require_tensor, items))


def as_float(x: Array) -> Any:
    return promoted(x, inexact=True)[0]


def write_typed(
    name: str, operands: Sequence[object], dtype: np.dtype, shape: Sequence[object], /, **options: object
) -> Any:
    """Write a primitive whose type is otherwise found by running it, on sizes that a file must not choose."""
    writer = next(each for operand in operands for each in _flat(operand) if isinstance(each, Symbol)).writer
    sizes = tuple(size if type(size) is int else None for size in shape)
    type_ = ArrayType(dtype, sizes, ANY_LAYOUT) if sizes else ScalarType(dtype.type)
    return Symbol(
        writer, writer.emit(PRIMITIVES[name], [to_value(writer, x) for x in operands], type_, **options).output
    )


def _flat(operand: object) -> tuple[object, ...]:
    return operand if type(operand) is tuple else (operand,)


def known_shape(x: Array) -> tuple[int | None, ...]:
    return getattr(require_tensor(x).value.type, "shape", ())
