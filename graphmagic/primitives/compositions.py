"""The `grad` and `vmap` rules of the functions in `library`. Most are written as indexing and arithmetic."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.types import ArrayType, Type
from graphmagic.primitives import library  # noqa: F401  (It defines the primitives that get rules here.)
from graphmagic.primitives.batches import (
    Batched,
    NoRule,
    Operand,
    along,
    along_axis,
    arrays_in,
    as_array,
    axes_of,
    elementwise,
    listed,
    take_along,
    with_rank,
)
from graphmagic.primitives.inference import by_example, constant
from graphmagic.primitives.reductions import root
from graphmagic.primitives.shapes import at_least
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import PRIMITIVES, add_rules

LONGEST_UNROLLED = 64


def _steps(count: object, like: object) -> Any:
    return call(np.arange, count, like=like)


def _with_axis(a: Operand, axis: int | None, like: object = None) -> tuple[Any, int]:
    a = as_array(a, a if like is None else like)
    return (np.ravel(a), 0) if axis is None else (a, axis % a.ndim)


def _sort(a: Operand, axis: int | None = -1, kind: object = None) -> object:
    a, axis = _with_axis(a, axis)
    return take_along(a, np.argsort(a, axis=axis, kind="stable"), axis)


def _batch_searchsorted(a: Operand, v: object, side: Any = "left") -> Array:
    if not isinstance(a, Batched):
        return np.searchsorted(as_array(a, v), as_array(v, v).array, side=side)
    v = as_array(v, a)
    return count_before(with_rank(a, v.ndim + 1), with_rank(v, v.ndim), side)


def count_before(edges: Array, points: Array, side: str) -> Array:
    """`np.searchsorted` along the last axis of `edges`. NaN comes after everything."""
    points = points[..., None]
    if side == "left":
        return np.sum((edges < points) | ((points != points) & (edges == edges)), axis=-1)
    return np.sum((edges <= points) | (points != points), axis=-1)


def _batch_digitize(x: object, bins: Any, right: bool = False) -> Array:
    if not isinstance(x, Batched) or isinstance(as_array(bins, x), Batched):
        raise NoRule("`digitize` with bins that differ between examples")
    return np.digitize(x.array, bins, right)


def _bincount(x: Operand, weights: Operand | None = None, minlength: Any = 0) -> object:
    x = as_array(x, [x, weights])
    length = call("builtin.max", call(int, np.max(x)) + 1, minlength)
    counts = call(np.zeros, length, dtype=np.dtype(np.intp if weights is None else float), like=x)
    return call("index_add", counts, x, 1 if weights is None else as_array(weights, x))


def _diff(a: Operand, n: int = 1, axis: int = -1) -> Array:
    a, axis = _with_axis(a, axis)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def _take(a: Operand, indices: Operand, axis: int | None = None) -> object:
    a, axis = _with_axis(a, axis, [a, indices])
    return a[along(axis, as_array(indices, a))]


def _repeat(a: Operand, repeats: Any, axis: int | None = None) -> object:
    a, axis = _with_axis(a, axis, [a, repeats])
    size = a.shape[axis]
    if type(repeats) not in (tuple, list) and not np.ndim(repeats):
        return a[along(axis, _steps(size * repeats, a) // call("builtin.max", repeats, 1))]
    ends = np.cumsum(np.broadcast_to(as_array(repeats, a), (size,)))
    return a[along(axis, np.searchsorted(ends, _steps(ends[-1], a), side="right"))]


def _tile(a: Operand, reps: Any) -> object:
    counts = listed(reps)
    a = at_least(len(counts), as_array(a, [a, reps]))
    pairs = list(zip([1] * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    copies = np.broadcast_to(a[(None, slice(None)) * a.ndim], tuple(size for pair in pairs for size in pair))
    return copies.reshape(tuple(count * size for count, size in pairs))


def _widths(given: object, rank: int) -> list[tuple[Any, Any]]:
    """Return `np.pad`'s pair for each axis, from any of its short forms."""
    items = [each if type(each) in (tuple, list) or not np.ndim(each) else list(each) for each in listed(given)]
    pairs = items if type(items[0]) in (tuple, list) else [items]
    return [(pair[0], pair[-1]) for pair in (pairs * rank if len(pairs) == 1 else pairs)]


def _pad(a: Operand, widths: Any, mode: str = "constant", constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NoRule(f"`pad` with mode {mode!r}")
    a = as_array(a, [a, widths])
    for axis, (width, fills) in enumerate(zip(_widths(widths, a.ndim), _widths(constant_values, a.ndim), strict=True)):
        if mode == "constant":
            shapes = [(*a.shape[:axis], size, *a.shape[axis + 1 :]) for size in width]
            before, after = (call(np.full, *pair, dtype=a.dtype, like=a) for pair in zip(shapes, fills, strict=True))
            a = np.concatenate((before, a, after), axis=axis)
        else:
            positions = _steps(a.shape[axis] + width[0] + width[1], a) - width[0]
            a = a[along(axis, _padded_indices(positions, a.shape[axis], mode))]
    return a


def _padded_type(a: Value, widths: Value, **options: object) -> Type | None:
    if not isinstance(a.type, ArrayType) or not isinstance(widths, Constant) or not np.size(widths.value):
        return None
    pairs = zip(a.type.shape, _widths(widths.value, a.type.ndim), strict=False)
    shape = tuple(None if size is None else size + int(sum(pair)) for size, pair in pairs)
    found = by_example(np.pad, [a, constant(1)], options)
    return replace(found, shape=shape) if isinstance(found, ArrayType) and len(shape) == found.ndim else None


def _padded_indices(positions: Any, size: Any, mode: str) -> object:
    if mode == "edge":
        return np.minimum(np.maximum(positions, 0), size - 1)
    if mode == "wrap":
        return positions % size
    period = 2 * size if mode == "symmetric" else call("builtin.max", 2 * size - 2, 1)
    return np.minimum(positions % period, period - (mode == "symmetric") - positions % period)


def _triangle(keeps: np.ufunc, m: Operand, k: object = 0) -> object:
    m = as_array(m, [m, k])
    rows, columns = (m.shape * 2)[-2:]
    return np.where(keeps(_steps(columns, m) - _steps(rows, m)[:, None], k), m, m.dtype.type(0))


def _diag(v: Operand, k: Any = 0) -> object:
    v = as_array(v, [v, k])
    row, column = call("builtin.max", -k, 0), call("builtin.max", k, 0)
    if v.ndim == 2:
        return np.diagonal(v[row:, column:])
    steps, size = _steps(v.shape[0], v), v.shape[0] + row + column
    return call("index_set", call(np.zeros, (size, size), dtype=v.dtype, like=v), (steps + row, steps + column), v)


def _interp(*operands: object) -> object:
    x, xp, fp = (each.astype(np.result_type(each.dtype, float), copy=False) for each in arrays_in(operands))
    last = xp.shape[0] - 1
    left = np.minimum(np.maximum(np.searchsorted(xp, x, side="right") - 1, 0), last)
    right, is_outside = np.minimum(left + 1, last), (x < xp[0]) | (x >= xp[-1]) | (last == 0)
    slope = np.where(is_outside, 0, fp[right] - fp[left]) / np.where(is_outside, 1, xp[right] - xp[left])
    near, far = (slope * np.where(is_outside, 0, x - xp[each]) + fp[each] for each in (left, right))
    # Beside an infinite knot or value, NumPy tries these in turn.
    is_level = np.isnan(far) & (fp[left] == fp[right]) & (x == x)
    other = np.where(is_outside | (x == xp[left]) | is_level, fp[left], far)
    return np.where(np.isnan(near), other, near)


def _convolve(a: Array, v: Array, mode: str = "full", late: Any = False) -> Array:
    """The sliding windows of `a`, times `v`. The padding takes no part, since 0 times an infinity is NaN."""
    a, v = arrays_in((a, v))
    n, m = a.shape[0], v.shape[0]
    short, long = call("builtin.min", n, m), call("builtin.max", n, m)
    windows = {"full": (0, n + m - 1), "same": ((short - 1 + late) // 2, long), "valid": (short - 1, long - short + 1)}
    start, count = windows[mode]
    places = _steps(count, a)[:, None] + (start + _steps(m, a))
    weights = np.where((places >= m - 1) & (places < n + m - 1), v[::-1], v.dtype.type(0))
    return np.sum(_pad(a, m - 1)[places] * weights, axis=-1)


def _correlate(a: Array, v: Array, mode: str = "valid") -> object:
    a, v = arrays_in((a, v))
    return _convolve(a, (np.conjugate(v) if v.dtype.kind == "c" else v)[::-1], mode, late=v.shape[0] > a.shape[0])


def _polyval(*operands: object) -> object:
    p, x = arrays_in(operands)
    if type(p.shape[0]) is not int or p.shape[0] > LONGEST_UNROLLED:
        dtype, total = np.result_type(p.dtype, x.dtype), np.zeros_like(x) * x
        return total + np.expand_dims(x, -1).astype(dtype) ** _steps(p.shape[0], p)[::-1].astype(dtype) @ p
    return functools.reduce(lambda so_far, coefficient: so_far * x + coefficient, p, np.zeros_like(x))


def _sinc(x: Operand) -> Array:
    """Near zero the quotient cancels, so the first terms of the series stand in."""
    y = np.pi * as_array(x, x)
    is_small, square = np.abs(y) < 1e-2, y * y
    return np.where(
        is_small, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), np.sin(y) / np.where(is_small, 1, y)
    )


def _array_equal(*operands: object) -> object:
    a, b = arrays_in(operands)
    if a.ndim != b.ndim:
        return False
    same_shape = functools.reduce(np.logical_and, [m == n for m, n in zip(a.shape, b.shape, strict=True)], np.True_)
    common = tuple(slice(call("builtin.min", m, n)) for m, n in zip(a.shape, b.shape, strict=True))
    return np.all(a[common] == b[common]) & same_shape


def _norm(x: Operand, ord: Any = None, axis: object = None, keepdims: bool = False) -> object:
    x = as_array(x, x)
    sizes, axes = np.abs(x if x.dtype.kind in "fc" else x.astype(float)), axes_of(axis, x.ndim)
    extreme = np.min if not isinstance(ord, str | None) and ord < 0 else np.max
    if ord in (None, "fro") or (ord == 2 and len(axes) == 1):
        return root(np.sum(np.square(sizes if x.dtype.kind != "f" else x), axis=axes, keepdims=keepdims), 2)
    if len(axes) == 2:
        if ord not in (1, -1, np.inf, -np.inf):
            raise NoRule(f"the matrix norm of order {ord!r}, which needs singular values")
        return extreme(np.sum(sizes, axis=axes[abs(ord) != 1], keepdims=True), axis=axes, keepdims=keepdims)
    if abs(ord) == np.inf:
        return extreme(sizes, axis=axes, keepdims=keepdims)
    if ord in (0, 1):
        return np.sum(sizes if ord else sizes != 0, axis=axes, keepdims=keepdims)
    return root(np.sum(sizes**ord, axis=axes, keepdims=keepdims), ord)


add_rules("sort", batch=along_axis(np.sort, -1), composite=_sort)
add_rules("argsort", batch=along_axis(np.argsort, -1))
add_rules("searchsorted", batch=_batch_searchsorted)
add_rules("digitize", batch=_batch_digitize)
add_rules("bincount", composite=_bincount)
add_rules("diff", composite=_diff)
add_rules("round", None, batch=elementwise(np.round))
add_rules("take", composite=_take)
add_rules("repeat", composite=_repeat)
add_rules("tile", composite=_tile)
add_rules("append", composite=lambda *arrays, axis=None: np.concatenate(arrays_in(arrays), axis=axis))
add_rules("pad", composite=_pad)
PRIMITIVES["pad"].infer_sizes = _padded_type
add_rules("triu", composite=functools.partial(_triangle, np.greater_equal))
add_rules("tril", composite=functools.partial(_triangle, np.less_equal))
add_rules("diag", composite=_diag)
add_rules("trace", composite=lambda a, **options: np.sum(np.diagonal(a, **options), axis=-1))
add_rules("interp", composite=_interp)
add_rules("convolve", composite=_convolve)
add_rules("correlate", composite=_correlate)
add_rules("polyval", composite=_polyval)
add_rules("angle", batch=elementwise(np.angle))
add_rules("sinc", batch=elementwise(np.sinc), composite=_sinc)
add_rules("array_equal", composite=_array_equal)
add_rules("ascontiguousarray", composite=functools.partial(at_least, 1))
add_rules("norm", composite=_norm)
