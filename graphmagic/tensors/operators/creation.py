"""New tensors."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.primitives.symbols import Array, call
from graphmagic.tensors.dtypes import as_dtype, cast, dtype_of, float32, int64
from graphmagic.tensors.operators.shapes import as_shape, like
from graphmagic.tensors.table import operator


def _dtype_or(dtype: DTypeLike, default: np.dtype) -> np.dtype:
    return default if dtype is None else as_dtype(dtype)


@operator(methods="")
def full(size: object, fill_value: Any, *, dtype: Any = None) -> object:
    if np.ndim(fill_value):
        raise ValueError("the fill value must be a number or a 0-d Tensor")
    return call(np.full, as_shape(size), cast(fill_value, _dtype_or(dtype, dtype_of(fill_value))))


@operator("FillV2", functions="")
def _fill_v2(shape: object, value: object) -> object:
    return full(shape, value)


@operator("Fill", methods="")
def fill(type: object, shape: object, value: Any) -> object:
    return full(shape, value, dtype=type)


@operator("Zeros", methods="")
def zeros(size: object, dtype: Any = None) -> object:
    return call(np.zeros, as_shape(size), dtype=_dtype_or(dtype, float32))


@operator("Ones", methods="")
def ones(shape: object, dtype: Any = None) -> object:
    return call(np.ones, as_shape(shape), dtype=_dtype_or(dtype, float32))


@operator("ZerosLike", methods="")
def zeros_like(input: Array, *, dtype: Any = None) -> Array:
    return call(np.zeros, input.shape, dtype=_dtype_or(dtype, input.dtype), like=like(input))


@operator("OnesLike", methods="")
def ones_like(input: Array, *, dtype: Any = None) -> Array:
    return call(np.ones, input.shape, dtype=_dtype_or(dtype, input.dtype), like=like(input))


@operator(methods="")
def full_like(input: Array, fill_value: object, *, dtype: Any = None) -> object:
    return full(input.shape, fill_value, dtype=_dtype_or(dtype, input.dtype))


@operator("Range", functions="arange range", methods="")
def arange(start: object, end: Any = None, step: object = 1, *, dtype: Any = None) -> Any:
    bounds = (0, start, step) if end is None else (start, end, step)
    is_whole = all(dtype_of(each).kind in "iu" for each in bounds)
    wide = [cast(each, int64 if is_whole else np.dtype(float)) for each in bounds]
    return cast(call(np.arange, *wide), _dtype_or(dtype, int64 if is_whole else float32))


@operator("LinSpace", methods="")
def linspace(start: object, end: object, steps: int) -> object:
    return cast(call(np.linspace, start, end, steps), float32)


@operator("Eye", methods="")
def eye(n: object, m: object = None, dtype: Any = None) -> Array:
    return call(np.eye, n, n if m is None else m, dtype=_dtype_or(dtype, float32))


@operator("OneHot", methods="", options="axis")
def one_hot(indices: Array, depth: object, on_value: object = 1, off_value: object = 0, axis: int = -1) -> Array:
    chosen = np.expand_dims(indices, -1) == call(np.arange, depth, like=like(indices))
    dtype = dtype_of(on_value)
    return np.moveaxis(np.where(chosen, cast(on_value, dtype), cast(off_value, dtype)), -1, axis)
