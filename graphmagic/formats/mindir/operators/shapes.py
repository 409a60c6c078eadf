"""New Tensors, and the operators that only move elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.operands import (
    as_axes,
    as_axis,
    as_dtype,
    as_integer,
    as_integers,
    as_number,
    as_shape,
    as_tensor,
    known_shape,
    promoted_tuple,
    require_tensor,
    write_typed,
)
from graphmagic.formats.mindir.operators.table import reads
from graphmagic.formats.portable import INDEX, concatenated_shape
from graphmagic.ir.types import ScalarType
from graphmagic.primitives.batches import along
from graphmagic.primitives.inference import broadcast
from graphmagic.primitives.symbols import Array, Axes, Symbol, call, to_value
from graphmagic.primitives.writer import GraphWriter

_FLOAT32 = np.dtype(np.float32)


def joined(parts: Sequence[Any], axis: int) -> Any:
    shapes = [known_shape(part) for part in parts]
    if any(len(set(column) - {None}) > 1 for place, column in enumerate(zip(*shapes, strict=True)) if place != axis):
        raise ValueError("the Tensors' shapes differ")
    return write_typed("concatenate", [tuple(parts)], parts[0].dtype, concatenated_shape(shapes, axis), axis=axis)


reads("Concat")(lambda tensors, axis: joined(promoted_tuple(tensors), as_axis(axis, tensors[0].ndim)))
reads("ExpandDims ExpandDimsView")(lambda x, axis: np.expand_dims(require_tensor(x), as_axis(axis, x.ndim + 1)))
reads("Transpose TransposeView")(lambda x, order: np.transpose(require_tensor(x), as_integers(order)))
reads("Flatten")(lambda x: require_tensor(x).reshape((x.shape[0], math.prod(x.shape[1:]))))
reads("ZerosLike")(lambda x: filled(require_tensor(x).shape, 0, x.dtype, x.writer))
reads("OnesLike")(lambda x: filled(require_tensor(x).shape, 1, x.dtype, x.writer))
reads("ZerosLikeExt")(lambda x, dtype: filled(require_tensor(x).shape, 0, as_dtype(dtype, x.dtype), x.writer))
reads("OnesLikeExt")(lambda x, dtype: filled(require_tensor(x).shape, 1, as_dtype(dtype, x.dtype), x.writer))
reads("Zeros")(lambda shape, dtype, *, writer: filled(shape, 0, as_dtype(dtype, _FLOAT32), writer))
reads("Ones")(lambda shape, dtype, *, writer: filled(shape, 1, as_dtype(dtype, _FLOAT32), writer))
reads("FillV2")(lambda shape, value: filled(shape, value, require_tensor(value).dtype, value.writer))
reads("NonZero")(lambda x: write_typed("argwhere", [require_tensor(x)], INDEX, (None, x.ndim)))


def filled(shape: object, value: Any, dtype: np.dtype, writer: GraphWriter) -> object:
    return call(np.full, as_shape(shape), as_tensor(writer, value, dtype), dtype=dtype)


@reads("Reshape View")
def _reshape(x: Array, shape: Any) -> object:
    sizes = as_integers(shape)
    as_shape(tuple(size for size in sizes if type(size) is not int or size != -1))
    count = math.prod(known_shape(x)) if None not in known_shape(x) else None  # type: ignore[arg-type]
    if count is not None and all(type(size) is int for size in sizes):
        np.broadcast_to(False, count).reshape(sizes)
    return x.reshape(sizes)


@reads("BroadcastTo BroadcastToView")
def _broadcast_to(x: Any, shape: Any) -> object:
    sizes = list(as_integers(shape))
    for axis in range(-require_tensor(x).ndim, 0):
        if type(sizes[axis]) is int and sizes[axis] == -1:
            sizes[axis] = x.shape[axis]
    broadcast([known_shape(x), tuple(size if type(size) is int else None for size in sizes)])
    # A broadcast view cannot be written to, and a Tensor can.
    return np.broadcast_to(x, as_shape(tuple(sizes))).copy() if x.ndim else filled(tuple(sizes), x, x.dtype, x.writer)


@reads("Squeeze")
def _squeeze(x: Array, axis: Axes) -> Array:
    axes, shape = as_axes(x, axis), known_shape(x)
    if axes is None and None in shape:
        raise ValueError("which axes have length 1 is not known")
    dropped = [each for each, size in enumerate(shape) if (size == 1 if axes is None else each in axes)]
    return _reshape(x, tuple(size for each, size in enumerate(x.shape) if each not in dropped))


@reads("Stack StackExt SequenceStack")
def stacked(tensors: object, axis: int = 0) -> Any:
    if isinstance(tensors, Symbol) and axis == 0:
        return require_tensor(tensors)
    axis = as_axis(axis, promoted_tuple(tensors)[0].ndim + 1)
    return joined([np.expand_dims(each, axis) for each in promoted_tuple(tensors)], axis)


@reads("Unstack")
def _unstack(x: Array, axis: int) -> tuple[Any, ...]:
    axis = as_axis(axis, require_tensor(x).ndim)
    return tuple(x[along(axis, place)] for place in range(x.shape[axis]))


@reads("Split")
def _split(x: Any, axis: int, output_num: int) -> tuple[object, ...]:
    axis = as_axis(axis, require_tensor(x).ndim)
    size = x.shape[axis] // as_integer(output_num)
    return tuple(x[along(axis, slice(place * size, (place + 1) * size))] for place in range(output_num))


@reads("Tile")
def _tile(x: Array, counts: Any) -> Array:
    counts = (1,) * (require_tensor(x).ndim - len(as_shape(counts))) + as_shape(counts)
    sizes = (1,) * (len(counts) - x.ndim) + x.shape
    spread = x.reshape(tuple(each for size in sizes for each in (1, size)))
    copies = np.broadcast_to(spread, as_shape(tuple(each for pair in zip(counts, sizes, strict=True) for each in pair)))
    return copies.copy().reshape(tuple(map(operator.mul, counts, sizes)))


@reads("Range")
def _range(start: Any, stop: Any, step: Any, longest: int = 0, *, writer: GraphWriter) -> object:
    bounds = [to_value(writer, as_number(bound)) for bound in (start, stop, step)]
    dtype = INDEX if all(bound.type == ScalarType(int) for bound in bounds) else _FLOAT32
    length = len(range(start, stop, step)) if type(start) is type(stop) is type(step) is int else None
    return write_typed("arange", [Symbol(writer, bound) for bound in bounds], dtype, (length,), dtype=dtype)
