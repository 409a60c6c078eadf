"""Reductions, running sums and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.primitives.symbols import Array, Axes, call
from graphmagic.tensors.dtypes import as_dtype, as_float, cast, int64
from graphmagic.tensors.table import operator


def axes(axis: Any) -> Any:
    """No axes at all means every axis."""
    return (tuple(axis) or None) if isinstance(axis, tuple | list) else axis


def _total_dtype(input: Array, dtype: DTypeLike | None = None) -> np.dtype:
    return as_dtype(dtype) if dtype is not None else int64 if input.dtype.kind == "b" else input.dtype


def _accumulated(reduce: Callable[..., object], input: Array, dtype: Any, **options: object) -> Array:
    """NumPy widens small integers, and a tensor keeps its dtype."""
    wanted = _total_dtype(input, dtype)
    return cast(reduce(cast(input, wanted), **options), wanted)


@operator()
def sum_(
    input: Array,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    dtype: object = None,
    dim: object = None,
    keepdim: bool = False,
) -> Array:
    return _accumulated(np.sum, input, dtype, axis=axes(axis if dim is None else dim), keepdims=keepdims or keepdim)


@operator("ReduceSum", functions="reduce_sum", methods="", options="keep_dims")
def _reduce_sum(x: Array, axis: Axes = None, keep_dims: bool = False) -> Array:
    return sum_(x, axis, keep_dims)


@operator("ReduceProd", options="keep_dims")
def prod(input: Array, axis: object = None, keep_dims: bool = False) -> object:
    return _accumulated(np.prod, input, None, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceMean", functions="mean reduce_mean", methods="mean", options="keep_dims")
def mean(x: Array, axis: object = None, keep_dims: bool = False, *, keepdims: bool = False) -> Array:
    return np.mean(as_float(x), axis=axes(axis), keepdims=keep_dims or keepdims)


@operator()
def var(input: Array, axis: object = None, ddof: int = 0, keepdims: bool = False) -> Array:
    return np.var(as_float(input), axis=axes(axis), ddof=int(ddof), keepdims=keepdims)


@operator()
def std(input: Array, axis: object = None, ddof: int = 0, keepdims: bool = False) -> Array:
    return np.std(as_float(input), axis=axes(axis), ddof=int(ddof), keepdims=keepdims)


@operator("ReduceAny", options="keep_dims")
def any_(input: Array, axis: object = None, keep_dims: bool = False) -> Array:
    return np.any(input, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceAll", options="keep_dims")
def all_(input: Array, axis: object = None, keep_dims: bool = False) -> Array:
    return np.all(input, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceMax", functions="amax reduce_max", methods="amax max", options="keep_dims")
def amax(input: Array, axis: object = None, keepdims: bool = False, *, keep_dims: bool = False) -> Array:
    return np.max(input, axis=axes(axis), keepdims=keepdims or keep_dims)


@operator("ReduceMin", functions="amin reduce_min", methods="amin min", options="keep_dims")
def amin(input: Array, axis: object = None, keepdims: bool = False, *, keep_dims: bool = False) -> Array:
    return np.min(input, axis=axes(axis), keepdims=keepdims or keep_dims)


@operator()
def argmax(input: Array, axis: Any = None, keepdims: bool = False, *, dim: Any = None, keepdim: bool = False) -> Array:
    return np.argmax(input, axis=axis if dim is None else dim, keepdims=keepdims or keepdim)


@operator()
def argmin(input: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return np.argmin(input, axis=axis, keepdims=keepdims)


@operator("Argmax", functions="", options="axis output_type")
def _argmax_class(input: Array, axis: int = -1, output_type: DTypeLike = "int32") -> Array:
    return cast(argmax(input, axis), as_dtype(output_type))


@operator("Argmin", functions="", options="axis output_type")
def _argmin_class(input: Array, axis: int = -1, output_type: DTypeLike = "int32") -> Array:
    return cast(argmin(input, axis), as_dtype(output_type))


@operator(methods="")
def max_(input: Array, axis: Axes = None, keepdims: bool = False) -> object:
    """Return the largest values and their indices."""
    return amax(input, axis, keepdims), argmax(input, axis, keepdims)


@operator(methods="")
def min_(input: Array, axis: Axes = None, keepdims: bool = False) -> object:
    """Return the smallest values and their indices."""
    return amin(input, axis, keepdims), argmin(input, axis, keepdims)


@operator("CumSum")
def cumsum(x: Array, axis: object = None, dtype: object = None) -> Array:
    return _accumulated(np.cumsum, x, dtype, axis=axis)


@operator()
def logsumexp(input: Array, axis: object = None, keep_dims: bool = False) -> Array:
    input, axis = as_float(input), axes(axis)
    top = call("stop_gradient", np.max(input, axis=axis, keepdims=True))
    top = np.where(np.isfinite(top), top, 0)
    result = np.log(np.sum(np.exp(input - top), axis=axis, keepdims=True)) + top
    return result if keep_dims else np.sum(result, axis=axis)


@operator()
def norm(A: Array, ord: Any = None, dim: object = None, keepdim: bool = False) -> Array:
    return np.linalg.norm(as_float(A), ord=ord, axis=axes(dim), keepdims=keepdim)


@operator()
def argsort(input: Array, axis: int = -1, descending: bool = False) -> Array:
    """Equal elements keep their order."""
    if not descending:
        return np.argsort(input, axis=axis, kind="stable")
    backwards = np.argsort(np.flip(input, axis), axis=axis, kind="stable")
    return input.shape[axis] - 1 - np.flip(backwards, axis)


@operator("Sort", options="axis descending")
def sort(input_x: Array, axis: int = -1, descending: bool = False) -> object:
    """Return the sorted values and their indices."""
    values = np.sort(input_x, axis=axis)
    return np.flip(values, axis) if descending else values, argsort(input_x, axis, descending)
