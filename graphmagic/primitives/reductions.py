"""Reductions over all axes or some."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, Type
from graphmagic.primitives.batches import Batched, along, along_axis, axes_of, inverse, permuted, product, shifted
from graphmagic.primitives.inference import array_or_scalar, attempt
from graphmagic.primitives.symbols import Array, Axes, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define
from graphmagic.primitives.writer import GraphWriter


def reduced_axes(rank: int, axis: Any) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    return tuple(sorted(attempt(np.lib.array_utils.normalize_axis_tuple, axis, rank)))


@dataclass(eq=False, repr=False, kw_only=True)
class Reduction(Primitive):
    passes_saved: int = 1

    def __post_init__(self) -> None:
        self.infer = self._infer
        self.expand = self._expand
        self.batch = self._batch

    def _batch(self, a: Batched, axis: Axes = None, **options: object) -> Array:
        return call(self, a.array, axis=shifted(axis, a.ndim), **options)

    def _expand(self, writer: GraphWriter, a: Value, **options: object) -> Value | None:
        return writer.apply(self, writer.apply("array", a), **options) if isinstance(a.type, TupleType) else None

    def _infer(self, a: Value, **options: Any) -> Type:
        if not isinstance(a.type, ArrayType | ScalarType) or getattr(a.type, "is_python", False):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, a.type)
        array = a.type if isinstance(a.type, ArrayType) else ArrayType(a.type.dtype, ())
        if options.get("ddof", 0) not in (0, 1) or (options.get("dtype") and array.dtype.kind == "c"):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, self.name)
        axes = reduced_axes(array.ndim, options.get("axis"))
        example = _example(self, array.dtype, array.ndim, **options)
        if options.get("keepdims"):
            shape = tuple(1 if axis in axes else size for axis, size in enumerate(array.shape))
        else:
            shape = tuple(size for axis, size in enumerate(array.shape) if axis not in axes)
        is_plain = array.layout.order == "C" or sum(size != 1 for size in shape) < 2
        if type(example) is int:
            return ScalarType(int)
        return array_or_scalar(example.dtype, shape, C_CONTIGUOUS if is_plain else ANY_LAYOUT)


@functools.lru_cache(maxsize=1024, typed=True)
def _example(reduction: Reduction, element: np.dtype, rank: int, /, **options: object) -> Any:
    quiet = {name: value for name, value in options.items() if name != "ddof"}
    return attempt(reduction.evaluate, np.ones((1,) * rank, element), **quiet)


def _reduction(function: Any, options: str, keywords: str, *aliases: object, **details: Any) -> Reduction:
    name = function.__name__
    primitive = Reduction(name, evaluate=function, signature=Signature("a", options, keywords), **details)
    is_method = callable(getattr(np.ndarray, name, None))  # NumPy 2.0 keeps `ptp` as an attribute that raises.
    return define(primitive, function, *aliases, method=name if is_method else "")


SUM = _reduction(np.sum, "axis dtype", "keepdims")
PROD = _reduction(np.prod, "axis dtype", "keepdims")
MEAN = _reduction(np.mean, "axis dtype", "keepdims", warns_below=1)
VAR = _reduction(np.var, "axis dtype", "keepdims ddof", warns_below=1)
STD = _reduction(np.std, "axis dtype", "keepdims ddof", warns_below=1)
MAX = _reduction(np.max, "axis", "keepdims", np.amax)
MIN = _reduction(np.min, "axis", "keepdims", np.amin)
ANY = _reduction(np.any, "axis", "keepdims")
ALL = _reduction(np.all, "axis", "keepdims")
ARGMAX = _reduction(np.argmax, "axis", "keepdims")
ARGMIN = _reduction(np.argmin, "axis", "keepdims")
COUNT_NONZERO = _reduction(np.count_nonzero, "axis", "keepdims")
_reduction(np.nansum, "axis dtype", "keepdims")
_reduction(np.ptp, "axis", "keepdims")
_reduction(np.median, "axis", "keepdims", warns_below=1)

CUMSUM = define(
    Primitive("cumsum", evaluate=np.cumsum, signature=Signature("a", "axis dtype")), np.cumsum, method="cumsum"
)
define(Primitive("cumprod", evaluate=np.cumprod, signature=Signature("a", "axis dtype")), np.cumprod, method="cumprod")


def _restored(reduced: Any, a: Array, axis: Axes, keepdims: bool) -> Array:
    """Give a reduction's result axes of length 1, so that it broadcasts against the operand."""
    return reduced if keepdims or not reduced.ndim else np.expand_dims(reduced, axes_of(axis, a.ndim))


def _count(a: Array, axis: Axes) -> Any:
    return product([a.shape[each] for each in axes_of(axis, a.ndim)])


def in_rows(a: Array, axis: Axes) -> tuple[Any, list[int]]:
    """Return `a` with the reduced axes as one last axis, and the order that the axes were first put in."""
    axes = axes_of(axis, a.ndim)
    others = [each for each in range(a.ndim) if each not in axes]
    order = [*others, *axes]
    return permuted(a, order).reshape((*(a.shape[each] for each in others), _count(a, axis))), order


def _sum_gradient(
    g: Array, out: Array, a: Array, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    return np.broadcast_to(_restored(g, a, axis, keepdims), a.shape)


def _extreme_gradient(g: Array, out: Array, a: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    """Elements that tie share it equally."""
    wins = (a == _restored(out, a, axis, keepdims)).astype(g.dtype)
    return wins * (_restored(g, a, axis, keepdims) / np.sum(wins, axis=axis, keepdims=True))


def _prod_gradient(
    g: Array, out: Array, a: Any, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Array:
    """The product of the other elements, without dividing, since one may be zero."""

    def of_earlier(rows: Any) -> Any:
        return np.cumprod(np.concatenate((np.ones_like(rows[..., :1]), rows[..., :-1]), axis=-1), axis=-1)

    rows, order = in_rows(a, axis)
    others = (of_earlier(rows) * of_earlier(rows[..., ::-1])[..., ::-1]).reshape(tuple(a.shape[each] for each in order))
    return _restored(g, a, axis, keepdims) * permuted(others, inverse(order))


def _for_averaging(a: Array, dtype: DTypeLike | None = None) -> Array:
    """NumPy adds up integers as doubles, and halves as singles."""
    wide = {"e": np.float32}.get(a.dtype.char, a.dtype) if a.dtype.kind in "fc" else float
    return a.astype(wide if dtype is None else dtype, copy=False)


def _mean(a: Array, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False) -> Array:
    return np.sum(_for_averaging(a, dtype), axis=axis, keepdims=keepdims) / _count(a, axis)


def _variance(a: Array, axis: Axes = None, ddof: int = 0, **options: Any) -> Array:
    deviations = a - np.mean(a, axis=axis, keepdims=True)
    squares = np.square(np.abs(deviations) if a.dtype.kind == "c" else deviations)
    return np.sum(squares, axis=axis, **options) / (_count(a, axis) - ddof)


def root(total: Any, order: Any = 2) -> Array:
    """The length of a zero vector gets a gradient of zero."""
    safe = np.where(total == 0, 1, total)
    return np.where(total == 0, 0, np.sqrt(safe) if order == 2 else safe ** (1 / order))


def _median(a: Array, axis: Axes = None, keepdims: bool = False) -> object:
    rows, count = np.sort(in_rows(a, axis)[0]), _count(a, axis)
    middle = np.mean(rows[..., (count - 1) // 2 : count // 2 + 1], axis=-1)
    if a.dtype.kind in "fc":
        middle = np.where(np.isnan(rows[..., -1]), rows[..., -1], middle)
    return np.expand_dims(middle, axes_of(axis, a.ndim)) if keepdims else middle


def _batch_position(function: Any, a: Batched, axis: int | None = None, keepdims: bool = False) -> object:
    found = along_axis(function, None)(a, axis)
    return np.expand_dims(found, shifted(axis, a.ndim)) if keepdims else found


def sums_from_the_end(a: Any, axis: int) -> Any:
    backwards = along(axis % a.ndim, slice(None, None, -1))
    return np.cumsum(a[backwards], axis=axis)[backwards]


def _cumsum_gradient(g: Array, out: Array, a: Array, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    return sums_from_the_end(g, 0).reshape(a.shape) if axis is None else sums_from_the_end(g, axis)


add_rules(SUM, _sum_gradient)
add_rules(PROD, _prod_gradient)
add_rules(MAX, _extreme_gradient)
add_rules(MIN, _extreme_gradient)
add_rules(MEAN, composite=_mean)
add_rules(VAR, composite=_variance)
add_rules(STD, composite=lambda a, **options: root(np.var(a, **options)))
add_rules(ARGMAX, batch=functools.partial(_batch_position, np.argmax))
add_rules(ARGMIN, batch=functools.partial(_batch_position, np.argmin))
add_rules("nansum", composite=lambda a, **options: np.sum(np.where(np.isnan(a), 0, a), **options))
add_rules("ptp", composite=lambda a, **options: np.max(a, **options) - np.min(a, **options))
add_rules("median", composite=_median)
add_rules(CUMSUM, _cumsum_gradient, batch=along_axis(np.cumsum, None))
add_rules("cumprod", batch=along_axis(np.cumprod, None))  # Its gradient is in `transforms/running_products.py`.
