"""Shapes, and the operators that only move elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.primitives.batches import along
from graphmagic.primitives.symbols import Array, Axes, Symbol, call
from graphmagic.tensors.dtypes import promote
from graphmagic.tensors.table import operator


def as_int(number: Any) -> object:
    """Return a Python int, or a Symbol for one, from an integer or an integer tensor of one element."""
    if type(number) is int:
        return number
    if getattr(number, "dtype", np.dtype(type(number))).kind not in "biu":
        raise TypeError(f"expected an integer, not {getattr(number, 'dtype', type(number).__name__)}")
    return call(int, number.reshape(())[()] if np.ndim(number) else number)


def as_shape(*sizes: Any) -> tuple[Any, ...]:
    """Take sizes one by one, in a sequence, or in a 1-D tensor."""
    if len(sizes) == 1 and (isinstance(sizes[0], tuple | list) or np.ndim(sizes[0])):
        sizes = tuple(sizes[0])
    return tuple(map(as_int, sizes))


def axis_of(rank: int, axis: int) -> int:
    return np.lib.array_utils.normalize_axis_index(axis, rank)


@operator("Shape", methods="")
def shape(input_x: Any) -> Any:
    return input_x.shape


@operator("TensorShape", functions="dyn_shape", methods="")
def _shape_as_tensor(input_x: Any) -> Any:
    return call(np.array, input_x.shape, dtype=np.dtype(np.int64))


@operator("Rank", functions="rank", methods="dim ndimension")
def rank(input_x: Array) -> Any:
    return input_x.ndim


@operator("Size", functions="size numel", methods="numel")
def size(input_x: Any) -> Any:
    return input_x.size


@operator("DType", functions="dtype", methods="")
def dtype(input_x: Any) -> Any:
    return input_x.dtype


@operator("Reshape", methods="reshape view")
def reshape(input: Any, *sizes: Any, shape: Any = None) -> Any:
    return np.reshape(input, as_shape(*sizes) if shape is None else as_shape(shape))


@operator("Flatten", methods="")
def flatten(input: Array, *, start_dim: int = 1, end_dim: int = -1) -> Array:
    if input.ndim < 2:
        return input.reshape(-1)
    first, last = axis_of(input.ndim, start_dim), axis_of(input.ndim, end_dim)
    if first > last:
        raise ValueError("flatten needs start_dim to come no later than end_dim")
    sizes = input.shape
    return input.reshape((*sizes[:first], math.prod(sizes[first : last + 1]), *sizes[last + 1 :]))


@operator(functions="ravel", methods="flatten ravel")
def _flatten_method(input: Array, *, start_dim: int = 0, end_dim: int = -1) -> Array:
    return flatten(input, start_dim=start_dim, end_dim=end_dim)


@operator("ExpandDims", functions="expand_dims unsqueeze")
def expand_dims(input_x: Any, axis: int) -> Any:
    return np.expand_dims(input_x, axis)


@operator("Squeeze", options="axis")
def squeeze(input: Array, axis: Axes = None) -> Array:
    if axis is None or axis == ():  # The rank of the result depends on the sizes.
        axis = tuple(index for index, size in enumerate(input.shape) if size.__index__() == 1)
    return np.squeeze(input, axis=axis)


@operator("Transpose", functions="transpose permute")
def transpose(input: Array, *axes: Any) -> Array:
    return np.transpose(input, as_shape(*axes) if axes and axes[0] is not None else None)


@operator()
def swapaxes(input: Array, axis0: int, axis1: int) -> object:
    return np.swapaxes(input, axis0, axis1)


@operator("BroadcastTo", options="shape")
def broadcast_to(input: Array, shape: Any) -> Array:
    """A size of -1 keeps the input's."""
    sizes = as_shape(shape)
    kept = [
        input.shape[axis - len(sizes)] if type(size) is int and size == -1 else size for axis, size in enumerate(sizes)
    ]
    return call(np.broadcast_to, input, tuple(kept)).copy()


@operator("Tile")
def tile(input: Array, dims: object) -> Array:
    return call(np.tile, input, as_shape(dims))


@operator(functions="repeat_interleave", methods="repeat_interleave repeat")
def repeat_interleave(input: Array, repeats: Any, axis: int | None = None) -> Array:
    return np.repeat(input, repeats, axis=axis)


@operator("Concat", functions="concat cat", methods="", options="axis")
def concat(tensors: Sequence[Array], axis: int = 0) -> Array:
    return np.concatenate(tuple(promote(*tensors)), axis=axis)


@operator("Stack", methods="", options="axis")
def stack(tensors: Sequence[Array], axis: int = 0) -> Array:
    return np.stack(tuple(promote(*tensors)), axis=axis)


def _along(input: Array, axis: int, key: Any) -> Array:
    return input[along(axis_of(input.ndim, axis), key)]


@operator("Unstack", functions="unstack unbind", options="axis")
def unstack(input_x: Array, axis: int = 0) -> object:
    return tuple(_along(input_x, axis, index) for index in range(input_x.shape[axis]))


@operator()
def split(tensor: Any, split_size_or_sections: Any, axis: int = 0) -> Any:
    """Cut into pieces of one size, of which the last may be shorter, or of the listed sizes."""
    length, sizes = tensor.shape[axis].__index__(), split_size_or_sections
    if not isinstance(sizes, tuple | list):
        sizes = [min(sizes, length - start) for start in range(0, length, sizes)]
    if sum(sizes) != length:
        raise ValueError(f"the sizes {sizes} do not add up to the axis's length, {length}")
    return tuple(
        _along(tensor, axis, slice(sum(sizes[:index]), sum(sizes[: index + 1]))) for index in range(len(sizes))
    )


@operator()
def chunk(input: Array, chunks: int, axis: int = 0) -> object:
    return split(input, -(-input.shape[axis].__index__() // chunks), axis)


@operator("Split", functions="", options="axis output_num")
def _split_evenly(input_x: Array, axis: int = 0, output_num: int = 1) -> object:
    return split(input_x, [input_x.shape[axis].__index__() // output_num] * output_num, axis)


@operator()
def flip(input: Array, dims: Any) -> Array:
    return np.flip(input, tuple(dims) if isinstance(dims, list) else dims)


@operator()
def roll(input: Array, shifts: Any, dims: Any = None) -> Array:
    return np.roll(input, shifts, axis=dims)


@operator()
def tril(input: Array, diagonal: int = 0) -> Array:
    return np.tril(input, diagonal)


@operator()
def triu(input: Array, diagonal: int = 0) -> Array:
    return np.triu(input, diagonal)


def like(*operands: object) -> object:
    """Return an operand that is a Symbol, if any is, for making a new array beside it."""
    return next((each for each in operands if isinstance(each, Symbol)), None)
