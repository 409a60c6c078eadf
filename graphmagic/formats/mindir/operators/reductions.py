"""Reductions, running sums, sorting and softmax."""

from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.operands import (
    as_axes,
    as_axis,
    as_dtype,
    as_float,
    as_tensor,
    known_shape,
    require_tensor,
    write_typed,
)
from graphmagic.formats.mindir.operators.table import OPERATORS, Operator, reads
from graphmagic.formats.portable import INDEX
from graphmagic.formats.table import REDUCTIONS
from graphmagic.primitives.symbols import Array, Axes, call


def _reduction(name: str) -> Operator:
    def compute(x: Array, axis: Axes = None, keep_dims: bool = False, skip_mode: bool = False) -> Array:
        if skip_mode and axis == ():
            return x
        options = {"dtype": x.dtype} if name in ("sum", "prod", "mean") and x.dtype.kind in "iu" else {}
        return call(name, require_tensor(x), axis=as_axes(x, axis), keepdims=bool(keep_dims), **options)

    return compute


def _widening(name: str) -> Operator:
    def compute(x: Any, axis: Axes, keep_dims: bool, dtype: object) -> object:
        wide = as_dtype(dtype, INDEX if require_tensor(x).dtype.kind in "biu" else x.dtype)
        return _reduction(name)(as_tensor(x.writer, x, wide), axis, keep_dims)

    return compute


for _row in REDUCTIONS.values():
    OPERATORS[_row.mindir] = _reduction(_row.name)
OPERATORS.update({"SumExt": _widening("sum"), "ProdExt": _widening("prod"), "MeanExt": _widening("mean")})
OPERATORS.update({"Max": _reduction("max"), "Min": _reduction("min")})


def _register_extreme(name: str) -> None:
    def position(x: Any, axis: object, keep_dims: bool = False) -> Array:
        axis = None if axis is None or not require_tensor(x).ndim else as_axis(axis, x.ndim)
        return call(f"arg{name.lower()}", require_tensor(x), axis=axis, keepdims=bool(keep_dims))

    def with_value(x: Any, axis: Any, keep_dims: bool) -> tuple[Array, Array]:
        return position(x, axis, keep_dims), OPERATORS[name](x, axis, keep_dims)

    OPERATORS[f"Arg{name}Ext"], OPERATORS[f"Arg{name}WithValue"] = position, with_value
    OPERATORS[f"{name}Dim"] = lambda x, axis, keep_dims: with_value(x, axis, keep_dims)[::-1]
    OPERATORS[f"Arg{name.lower()}"] = lambda x, axis, dtype: as_tensor(x.writer, position(x, axis), as_dtype(dtype))


_register_extreme("Max")
_register_extreme("Min")


def _cumulative(name: str) -> Operator:
    def compute(x: Array, axis: Axes, exclusive: bool, reverse: bool) -> Array:
        if exclusive or reverse:
            raise ValueError("it is exclusive or reversed")
        return write_typed(name, [x], x.dtype, known_shape(x), axis=as_axis(axis, x.ndim), dtype=x.dtype)

    return compute


OPERATORS.update({"CumSum": _cumulative("cumsum"), "CumProd": _cumulative("cumprod")})


@reads("Sort")
def _sort(x: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    if descending:
        raise ValueError("it is descending")
    shape, options = known_shape(x), {"axis": as_axis(axis, x.ndim), "kind": "stable"}
    return write_typed("sort", [x], x.dtype, shape, **options), write_typed(
        "argsort", [x], INDEX, shape, **options
    ).astype("i4")


@reads("Softmax")
def _softmax(x: Array, axis: Axes) -> Array:
    weights = np.exp(as_float(x) - np.max(x, axis=as_axes(x, axis), keepdims=True))
    return weights / np.sum(weights, axis=as_axes(x, axis), keepdims=True)


@reads("LogSoftmax")
def _log_softmax(x: Array, axis: Axes) -> Array:
    shifted = as_float(x) - np.max(x, axis=as_axes(x, axis), keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis=as_axes(x, axis), keepdims=True))
