"""Subscripts, gathering and scattering, and the operators whose result's size depends on the data."""

from typing import Any

import numpy as np

from graphmagic.primitives.scattering import index_add, index_set
from graphmagic.primitives.symbols import Array, call
from graphmagic.tensors.dtypes import cast, promote
from graphmagic.tensors.operators.shapes import as_int, axis_of, like
from graphmagic.tensors.table import operator, unwrap
from graphmagic.tensors.tensor import Tensor


def as_key(key: object) -> Any:
    """A 0-d integer tensor indexes as an int does."""
    if type(key) is tuple:
        return tuple(map(as_key, key))
    if type(key) is slice:
        return slice(*(each if each is None else as_int(unwrap(each)) for each in (key.start, key.stop, key.step)))
    return key[()] if type(key) is np.ndarray and not key.ndim else key


@operator(functions="", methods="__getitem__")
def getitem(input: object, key: Any) -> Any:
    return call("getitem", input, as_key(key))


@operator(functions="", methods="__contains__")
def _contains(input: Array, item: object) -> Any:
    return call(bool, np.any(np.equal(*promote(input, item))))


def setitem(self: Tensor, key: object, value: Any) -> None:
    self._data[as_key(unwrap(key))] = unwrap(value)


Tensor.__setitem__ = setitem  # type: ignore[index]


def not_wrapped(indices: Array, length: object) -> Array:
    """Move negative indices out of range, where NumPy would count them from the end."""
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    indices = cast(indices, np.dtype(np.int64))
    return np.where(indices < 0, indices - length, indices)


@operator("Gather", methods="gather")
def gather(input_params: Any, input_indices: Any, axis: int = 0) -> object:
    before = [slice(None)] * axis_of(input_params.ndim, axis)
    return getitem(input_params, (*before, not_wrapped(input_indices, input_params.shape[axis])))


@operator()
def index_select(input: Array, axis: int, index: object) -> object:
    return gather(input, index, axis)


def _coordinates(input: Array, indices: Array) -> tuple[object, ...]:
    count = indices.shape[-1].__index__()
    if count > input.ndim:
        raise ValueError(f"indices with {count} coordinates do not fit a tensor of rank {input.ndim}")
    return tuple(not_wrapped(indices[..., axis], input.shape[axis]) for axis in range(count))


@operator("GatherNd")
def gather_nd(input_x: Array, indices: Array) -> object:
    """The last axis of `indices` holds coordinates along the first axes of `input_x`."""
    return getitem(input_x, _coordinates(input_x, indices))


def _element_key(input: Array, dim: int, index: Any) -> tuple[object, ...]:
    if index.ndim != input.ndim:
        raise ValueError(f"the index must have the input's rank, {input.ndim}, not {index.ndim}")
    key = [
        call(np.arange, size, like=like(input, index)).reshape(
            [-1 if each == axis else 1 for each in range(index.ndim)]
        )
        for axis, size in enumerate(index.shape)
    ]
    key[dim] = index
    return tuple(key)


@operator("GatherD", functions="gather_elements gather_d")
def gather_elements(input: Array, dim: int, index: object) -> Any:
    return getitem(input, _element_key(input, dim, index))


@operator()
def scatter(input: Array, axis: int, index: Any, src: object) -> Array:
    """The inverse of `gather_elements`, on a copy."""
    return call(index_set, input, _element_key(input, axis, index), cast(src, input.dtype))


@operator("TensorScatterUpdate", methods="")
def tensor_scatter_update(input_x: Array, indices: Array, updates: Array) -> Array:
    return call(index_set, input_x, _coordinates(input_x, indices), cast(updates, input_x.dtype))


@operator("TensorScatterAdd", methods="scatter_add")
def tensor_scatter_add(input_x: Array, indices: Array, updates: Array) -> Array:
    return call(index_add, input_x, _coordinates(input_x, indices), cast(updates, input_x.dtype))


@operator("ScatterNd", methods="")
def scatter_nd(indices: Array, updates: Array, shape: Any) -> Array:
    """Add updates into zeros."""
    return tensor_scatter_add(
        call(np.zeros, tuple(shape), dtype=updates.dtype, like=like(indices, updates)), indices, updates
    )


@operator("MaskedSelect")
def masked_select(input: Array, mask: Array) -> object:
    if mask.dtype.kind != "b":
        raise TypeError(f"a mask must be boolean, not {mask.dtype}")
    return getitem(input, call(np.broadcast_to, mask, input.shape))


@operator("NonZero")
def nonzero(input: Array) -> Array:
    """Return one row of coordinates for each element that is not zero."""
    found = np.argwhere(input)
    return found.reshape((found.shape[0], input.ndim))


@operator("Unique")
def unique(input: Array) -> object:
    """Return the distinct values in order of first occurrence, and each element's index among them."""
    flat = input.reshape(-1)
    order = np.argsort(flat, kind="stable")
    ordered = flat[order]
    starts = np.concatenate((np.ones_like(ordered[:1], dtype=bool), ordered[1:] != ordered[:-1]))
    firsts = order[starts]
    ranks = np.argsort(np.argsort(firsts))
    return flat[np.sort(firsts)], ranks[np.cumsum(starts) - 1][np.argsort(order)].reshape(input.shape)
