"""Slices, gathering and scattering."""

from typing import Any

from graphmagic.formats.mindir.operators.operands import (
    as_axis,
    as_integers,
    as_tensor,
    known_shape,
    require_tensor,
    write_typed,
)
from graphmagic.formats.mindir.operators.table import OPERATORS, Operator, reads
from graphmagic.primitives.batches import along
from graphmagic.primitives.inference import broadcast
from graphmagic.primitives.symbols import Array, Axes


@reads("StridedSlice")
def _strided_slice(
    x: Array,
    begin: object,
    end: object,
    strides: Any,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Array:
    key: list[object] = []
    for place, (start, stop, step) in enumerate(zip(*map(as_integers, (begin, end, strides)), strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit or new_axis_mask & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step))
    return require_tensor(x)[tuple(key)]


def _indices(x: Array) -> Array:
    if type(x) is not int and require_tensor(x).dtype.kind not in "iu":
        raise TypeError("indices must be integers")
    return x


@reads("Gather")
def _gather(x: Array, indices: Array, axis: Axes, batch_dims: int = 0) -> object:
    if batch_dims:
        raise ValueError("it has batch dimensions")
    axis, shape = as_axis(axis, require_tensor(x).ndim), known_shape(x)
    taken = (*shape[:axis], *(() if type(indices) is int else known_shape(indices)), *shape[axis + 1 :])
    return write_typed("getitem", [x, along(axis, _indices(indices))], x.dtype, taken)


def _key(x: Array, indices: Any) -> tuple[tuple[object, ...], tuple[int | None, ...]]:
    """Return the NumPy key for indices along a last axis, and the shape of what it picks."""
    *shape, depth = known_shape(_indices(indices))
    if depth is None or not 0 < depth <= require_tensor(x).ndim:
        raise ValueError("the indices do not fit the Tensor's rank")
    key = tuple(indices[along(len(shape), axis)] for axis in range(depth))
    return key, (*shape, *known_shape(x)[depth:])


@reads("GatherNd")
def _gather_nd(x: Array, indices: Array) -> Array:
    key, shape = _key(x, indices)
    return write_typed("getitem", [x, key], x.dtype, shape)


def _scatter(name: str) -> Operator:
    def compute(x: Any, indices: Array, updates: Array) -> object:
        key, shape = _key(x, indices)
        broadcast([shape, known_shape(updates)])
        return write_typed(name, [x, key, as_tensor(x.writer, updates, x.dtype)], x.dtype, known_shape(x))

    return compute


OPERATORS.update({"TensorScatterUpdate": _scatter("index_set"), "TensorScatterAdd": _scatter("index_add")})
reads("IndexSelect")(lambda x, axis, indices: _gather(x, indices, axis))
