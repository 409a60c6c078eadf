"""`np.histogram` with given edges, or on contiguous doubles with bins of equal width. Python runs other forms."""

from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import FLOAT, INT, NONE, ArrayType, ScalarType, TupleType, Type, shape_of
from graphmagic.primitives.inference import constant, is_integer
from graphmagic.primitives.symbols import Array
from graphmagic.primitives.table import Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter

_LIMITS = (INT, FLOAT, ScalarType(np.float64))


def _histogram(a: Array, bins: int, limits: Any, density: Any, weights: Array | None) -> object:
    return np.histogram(a, bins, limits, density, weights)


def is_doubles(type_: Type) -> bool:
    return isinstance(type_, ArrayType) and type_.ndim > 0 and (type_.dtype, type_.layout) == (np.float64, C_CONTIGUOUS)


def _is_range(type_: Type) -> bool:
    return isinstance(type_, TupleType) and len(type_.items) == 2 and all(each in _LIMITS for each in type_.items)


def _infer(a: Value, bins: Value, limits: Value, density: Value, weights: Value) -> Type:
    is_counted, has_limits = weights.type == NONE, limits.type != NONE
    fits = is_doubles(a.type) and is_integer(bins.type) and density.type == NONE
    if not fits or (has_limits and not _is_range(limits.type)) or not (is_counted or is_doubles(weights.type)):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "histogram")
    dtypes = np.intp if is_counted else np.float64, np.float64
    return TupleType(tuple(ArrayType(np.dtype(each), (None,), C_CONTIGUOUS) for each in dtypes))


COUNTS = define(Primitive("histogram.counts", evaluate=lambda a, edges: np.histogram(a, edges)[0], passes_saved=3))


def _with_edges(writer: GraphWriter, a: Value, bins: Value, *others: Value) -> Value | None:
    """NumPy gives back the very array of edges that it got."""
    are_arrays = all(isinstance(each.type, ArrayType) and each.type.dtype.kind in "iuf" for each in (a, bins))
    if not are_arrays or len(shape_of(bins.type)) != 1 or any(each.type != NONE for each in others):
        return None
    return writer.apply("tuple", writer.apply(COUNTS, a, bins), bins)


_DEFAULTS = {"bins": constant(10)} | dict.fromkeys(["range", "density", "weights"], constant(None))
_SIGNATURE = Signature("a bins range density weights", defaults=_DEFAULTS)
HISTOGRAM = define(
    Primitive(
        "histogram",
        evaluate=_histogram,
        signature=_SIGNATURE,
        infer=_infer,
        expand=_with_edges,
        passes_saved=6,
        is_folded_first=True,
    ),
    np.histogram,
)
