"""NumPy functions that are themselves written in simpler ones, spelt out the same way, so that their steps fuse.

Each makes the very calls that NumPy makes, and so gives its bits. It returns None where it does not apply.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, ScalarType, is_numeric, shape_of
from graphmagic.passes.unit_slices import unit_axes
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.inference import constant, dtype_of, is_integer, require_array, require_numbers
from graphmagic.primitives.reductions import reduced_axes
from graphmagic.primitives.symbols import Axes
from graphmagic.primitives.writer import GraphWriter

_WHOLE, _REVERSED = slice(None), slice(None, None, -1)


def _array(value: Value, kinds: str = "biufc") -> ArrayType | None:
    type_ = value.type
    is_plain = isinstance(type_, ArrayType) and type_.ndim and type_.layout.order == "C" and type_.dtype != np.float16
    return type_ if isinstance(type_, ArrayType) and is_plain and type_.dtype.kind in kinds else None


def _along(writer: GraphWriter, array: Value, rank: int, axes: tuple[int, ...], index: slice) -> Value:
    return writer.apply("getitem", array, constant(tuple(index if axis in axes else _WHOLE for axis in range(rank))))


def _outer(writer: GraphWriter, a: Value, b: Value) -> Value | None:
    if not all((array := _array(each, "biuf")) and array.ndim == 1 for each in (a, b)):
        return None
    return writer.apply("multiply", writer.apply("getitem", a, constant((_WHOLE, None))), b)


def _flip(writer: GraphWriter, m: Value, axis: Axes = None) -> Value | None:
    array = _array(m)
    return _along(writer, m, array.ndim, reduced_axes(array.ndim, axis), _REVERSED) if array else None


def _diff(writer: GraphWriter, a: Value, n: object = 1, axis: Axes = -1) -> Value | None:
    if not (array := _array(a, "iufc")) or n != 1 or type(axis) is not int:
        return None
    axes = reduced_axes(array.ndim, axis)
    later, earlier = (_along(writer, a, array.ndim, axes, index) for index in (slice(1, None), slice(None, -1)))
    return writer.apply("subtract", later, earlier)


def _norm(writer: GraphWriter, x: Value, ord: object = None, axis: Axes = None, keepdims: bool = False) -> Value | None:
    if not (array := _array(x, "f")) or ord is not None:
        return None
    if type(axis) is int:
        return writer.apply("sqrt", writer.apply("sum", writer.apply("multiply", x, x), axis=axis, keepdims=keepdims))
    if axis is not None or keepdims or not array.layout.contiguous:
        return None
    flat = writer.apply("ravel", x)
    return writer.apply("sqrt", writer.apply("dot", flat, flat))


def _var(writer: GraphWriter, a: Value, axis: Axes = None, keepdims: bool = False, **others: object) -> Value | None:
    if others or not (array := _array(a, "f")) or (keepdims and axis is None):
        return None
    options = {} if axis is None or array.ndim == 1 else {"axis": axis, "keepdims": True}
    centred = writer.apply("subtract", a, writer.apply("mean", a, **options))
    return writer.apply("mean", writer.apply("multiply", centred, centred), axis=axis, keepdims=keepdims)


def _std(writer: GraphWriter, a: Value, **options: Any) -> Value | None:
    variance = _var(writer, a, **options)
    return variance and writer.apply("sqrt", variance)


def _setitem(writer: GraphWriter, container: Value, key: Value, value: Value) -> Value | None:
    """Settle the type of a key or a scalar before the write, since native code cannot write from inside a branch."""
    if len(key.type.members) > 1 and all(map(is_integer, key.type.members)):
        return writer.apply("setitem", container, writer.apply("to.int", key), value)
    members = value.type.members
    if len(members) == 1 or not all(isinstance(each, ScalarType) and each.dtype.kind != "c" for each in members):
        return None
    if isinstance(container.type, ArrayType):
        return writer.apply("setitem", container, key, writer.apply("as_element", value, dtype=container.type.dtype))
    return None


def _getitem(writer: GraphWriter, array: Value, key: Value, **given: object) -> Value | None:
    axes = () if given else unit_axes(array, key)
    return writer.apply("getitem", array, key, unit_axes=axes) if axes else None


def _cov(writer: GraphWriter, *vectors: Value, **options: object) -> Value | None:
    arrays = [_array(each, "f") for each in vectors]
    if options or len(arrays) != 2 or not all(each and (each.ndim, each.dtype) == (1, np.float64) for each in arrays):
        return None
    rows = writer.apply("stack", writer.apply("tuple", *vectors))
    centred = writer.apply("subtract", rows, writer.apply("mean", rows, axis=1, keepdims=True))
    freedom = writer.apply("op.sub", writer.apply("dimension", rows, axis=1), constant(1))
    products = writer.apply("dot", centred, writer.apply("transpose", centred))
    return writer.apply("multiply", products, writer.apply("op.truediv", constant(1), freedom))


def _corrcoef(writer: GraphWriter, *vectors: Value, **options: object) -> Value | None:
    if (result := _cov(writer, *vectors, **options)) is None:
        return None
    variances = writer.apply("getitem", writer.apply("ravel", result), constant(slice(None, None, 3)))
    spreads = writer.apply("sqrt", variances)
    for key in (_WHOLE, None), (None, _WHOLE):
        result = writer.apply("divide", result, writer.apply("getitem", spreads, constant(key)))
    return writer.apply("clip", result, constant(-1), constant(1))


def _into(writer: GraphWriter, out: Value, *inputs: Value, ufunc: Elementwise) -> Value:
    """`np.add(a, b, out)` is `a + b`, written to `out` as `+=` would. Native code takes no other kind."""
    target = out.type
    is_plain = isinstance(target, ArrayType) and target.layout == C_CONTIGUOUS and target.ndim
    if is_plain and all(is_numeric(each.type) for each in inputs):
        result = writer.apply(ufunc, *inputs)
        if is_numeric(result.type) and (dtype_of(result.type), len(shape_of(result.type))) == (
            dtype_of(target),
            len(shape_of(target)),
        ):
            return writer.apply("update", out, result)
    raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, f"np.{ufunc.evaluate.__name__}")


def _add_at(writer: GraphWriter, array: Value, key: Value, value: Value) -> None:
    """Only refuses what native code could not undo after a fault."""
    if UNKNOWN in (array.type, key.type, value.type):
        return
    target, indices = require_array(array), require_array(key)
    require_numbers(value)
    is_plain = target.ndim == indices.ndim == 1 and target.layout.order and shape_of(value.type) != (1,)
    is_vector_or_scalar = isinstance(value.type, ScalarType) or len(shape_of(value.type)) == 1
    has_plain_dtypes = (
        target.dtype.kind in "iuf"
        and np.float16 not in (target.dtype, dtype_of(value.type))
        and np.result_type(target.dtype, dtype_of(value.type)) == target.dtype
        and indices.dtype.kind in "iu"
        and np.can_cast(indices.dtype, np.intp)
    )
    if not (is_plain and is_vector_or_scalar and has_plain_dtypes):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "np.add.at")


DECOMPOSITIONS: dict[str, Callable[..., Value | None]] = {
    "into": _into,
    "add_at": _add_at,
    "setitem": _setitem,
    "getitem": _getitem,
    "cov": _cov,
    "corrcoef": _corrcoef,
    "outer": _outer,
    "flip": _flip,
    "diff": _diff,
    "norm": _norm,
    "var": _var,
    "std": _std,
}
