"""Reductions, running sums and sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.primitives.symbols import call
from graphmagic.tensors.dtypes import as_dtype, as_float, cast, int64
from graphmagic.tensors.table import operator


def axes(axis: Any) -> Any:
    """No axes at all means every axis."""
    return (tuple(axis) or None) if isinstance(axis, tuple | list) else axis


def _total_dtype(input: Any, dtype: Any = None) -> np.dtype:
    return as_dtype(dtype) if dtype is not None else int64 if input.dtype.kind == "b" else input.dtype


def _accumulated(reduce: Callable[..., Any], input: Any, dtype: Any, **options: Any) -> Any:
    """NumPy widens small integers, and a tensor keeps its dtype."""
    wanted = _total_dtype(input, dtype)
    return cast(reduce(cast(input, wanted), **options), wanted)


@operator()
def sum_(
    input: Any, axis: Any = None, keepdims: bool = False, *, dtype: Any = None, dim: Any = None, keepdim: bool = False
) -> Any:
    return _accumulated(np.sum, input, dtype, axis=axes(axis if dim is None else dim), keepdims=keepdims or keepdim)


@operator("ReduceSum", functions="reduce_sum", methods="", options="keep_dims")
def _reduce_sum(x: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return sum_(x, axis, keep_dims)


@operator("ReduceProd", options="keep_dims")
def prod(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return _accumulated(np.prod, input, None, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceMean", functions="mean reduce_mean", methods="mean", options="keep_dims")
def mean(x: Any, axis: Any = None, keep_dims: bool = False, *, keepdims: bool = False) -> Any:
    return np.mean(as_float(x), axis=axes(axis), keepdims=keep_dims or keepdims)


@operator()
def var(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.var(as_float(input), axis=axes(axis), ddof=int(ddof), keepdims=keepdims)


@operator()
def std(input: Any, axis: Any = None, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.std(as_float(input), axis=axes(axis), ddof=int(ddof), keepdims=keepdims)


@operator("ReduceAny", options="keep_dims")
def any_(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return np.any(input, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceAll", options="keep_dims")
def all_(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    return np.all(input, axis=axes(axis), keepdims=keep_dims)


@operator("ReduceMax", functions="amax reduce_max", methods="amax max", options="keep_dims")
def amax(input: Any, axis: Any = None, keepdims: bool = False, *, keep_dims: bool = False) -> Any:
    return np.max(input, axis=axes(axis), keepdims=keepdims or keep_dims)


@operator("ReduceMin", functions="amin reduce_min", methods="amin min", options="keep_dims")
def amin(input: Any, axis: Any = None, keepdims: bool = False, *, keep_dims: bool = False) -> Any:
    return np.min(input, axis=axes(axis), keepdims=keepdims or keep_dims)


@operator()
def argmax(input: Any, axis: Any = None, keepdims: bool = False, *, dim: Any = None, keepdim: bool = False) -> Any:
    return np.argmax(input, axis=axis if dim is None else dim, keepdims=keepdims or keepdim)


@operator()
def argmin(input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return np.argmin(input, axis=axis, keepdims=keepdims)


@operator("Argmax", functions="", options="axis output_type")
def _argmax_class(input: Any, axis: int = -1, output_type: Any = "int32") -> Any:
    return cast(argmax(input, axis), as_dtype(output_type))


@operator("Argmin", functions="", options="axis output_type")
def _argmin_class(input: Any, axis: int = -1, output_type: Any = "int32") -> Any:
    return cast(argmin(input, axis), as_dtype(output_type))


@operator(methods="")
def max_(input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Return the largest values and their indices."""
    return amax(input, axis, keepdims), argmax(input, axis, keepdims)


@operator(methods="")
def min_(input: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Return the smallest values and their indices."""
    return amin(input, axis, keepdims), argmin(input, axis, keepdims)


@operator("CumSum")
def cumsum(x: Any, axis: Any = None, dtype: Any = None) -> Any:
    return _accumulated(np.cumsum, x, dtype, axis=axis)


@operator()
def logsumexp(input: Any, axis: Any = None, keep_dims: bool = False) -> Any:
    input, axis = as_float(input), axes(axis)
    top = call("stop_gradient", np.max(input, axis=axis, keepdims=True))
    top = np.where(np.isfinite(top), top, 0)
    result = np.log(np.sum(np.exp(input - top), axis=axis, keepdims=True)) + top
    return result if keep_dims else np.sum(result, axis=axis)


@operator()
def norm(A: Any, ord: Any = None, dim: Any = None, keepdim: bool = False) -> Any:
    return np.linalg.norm(as_float(A), ord=ord, axis=axes(dim), keepdims=keepdim)


@operator()
def argsort(input: Any, axis: int = -1, descending: bool = False) -> Any:
    """Equal elements keep their order."""
    if not descending:
        return np.argsort(input, axis=axis, kind="stable")
    backwards = np.argsort(np.flip(input, axis), axis=axis, kind="stable")
    return input.shape[axis] - 1 - np.flip(backwards, axis)


@operator("Sort", options="axis descending")
def sort(input_x: Any, axis: int = -1, descending: bool = False) -> Any:
    """Return the sorted values and their indices."""
    values = np.sort(input_x, axis=axis)
    return np.flip(values, axis) if descending else values, argsort(input_x, axis, descending)
