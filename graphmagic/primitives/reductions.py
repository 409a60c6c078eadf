"""Reductions over all axes or some."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, Type
from graphmagic.primitives.inference import array_or_scalar, attempt
from graphmagic.primitives.table import Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter


def reduced_axes(rank: int, axis: Any) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    return tuple(sorted(attempt(np.lib.array_utils.normalize_axis_tuple, axis, rank)))


@dataclass(eq=False, repr=False, kw_only=True)
class Reduction(Primitive):
    warns_if_short: bool = False  # It warns when it has no more than `ddof` elements.

    def __post_init__(self) -> None:
        self.infer = self._infer
        self.expand = self._expand

    def _expand(self, writer: GraphWriter, a: Value, **options: Any) -> Value | None:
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
def _example(reduction: Reduction, element: np.dtype, rank: int, /, **options: Any) -> Any:
    quiet = {name: value for name, value in options.items() if name != "ddof"}
    return attempt(reduction.evaluate, np.ones((1,) * rank, element), **quiet)


def _reduction(function: Any, options: str, keywords: str, *aliases: Any, **details: Any) -> Reduction:
    name = function.__name__
    primitive = Reduction(name, evaluate=function, signature=Signature("a", options, keywords), **details)
    return define(primitive, function, *aliases, method=name if hasattr(np.ndarray, name) else "")


SUM = _reduction(np.sum, "axis dtype", "keepdims")
PROD = _reduction(np.prod, "axis dtype", "keepdims")
MEAN = _reduction(np.mean, "axis dtype", "keepdims", warns_if_short=True)
VAR = _reduction(np.var, "axis dtype", "keepdims ddof", warns_if_short=True)
STD = _reduction(np.std, "axis dtype", "keepdims ddof", warns_if_short=True)
MAX = _reduction(np.max, "axis", "keepdims", np.amax)
MIN = _reduction(np.min, "axis", "keepdims", np.amin)
ANY = _reduction(np.any, "axis", "keepdims")
ALL = _reduction(np.all, "axis", "keepdims")
ARGMAX = _reduction(np.argmax, "axis", "keepdims")
ARGMIN = _reduction(np.argmin, "axis", "keepdims")
COUNT_NONZERO = _reduction(np.count_nonzero, "axis", "keepdims")
_reduction(np.nansum, "axis dtype", "keepdims")
_reduction(np.ptp, "axis", "keepdims")
_reduction(np.median, "axis", "keepdims", warns_if_short=True)

CUMSUM = define(
    Primitive("cumsum", evaluate=np.cumsum, signature=Signature("a", "axis dtype")), np.cumsum, method="cumsum"
)
define(Primitive("cumprod", evaluate=np.cumprod, signature=Signature("a", "axis dtype")), np.cumprod, method="cumprod")
