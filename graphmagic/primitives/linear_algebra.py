"""Solving, inverting and factorising matrices. They stay in LAPACK."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.types import ArrayType, Type, shape_of
from graphmagic.primitives.batches import Batched, arrays_in, as_array, elementwise, with_rank
from graphmagic.primitives.broadcasting import unbroadcast
from graphmagic.primitives.inference import broadcast, by_example
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def _on_a_matrix(function: Any, operands: str) -> Primitive:
    def on_identity(a: np.ndarray, *others: object) -> Array:
        """The usual example, a matrix of ones, is singular."""
        return function(a * np.eye(np.shape(a)[-1], dtype=np.result_type(a)), *others)

    def infer(*inputs: Value) -> Type:
        found = by_example(on_identity, inputs, {})
        is_one_matrix = all(len(shape_of(each.type)) <= 2 for each in inputs)
        return replace(found, layout=C_CONTIGUOUS) if is_one_matrix and isinstance(found, ArrayType) else found

    def infer_sizes(a: Value, *others: Value) -> Type | None:
        found, shape = infer(a, *others), shape_of(a.type)
        if not isinstance(found, ArrayType) or not all(isinstance(each.type, ArrayType) for each in (a, *others)):
            return None
        if others:
            right = shape_of(others[0].type)
            shape = (*broadcast([shape[:-2], right[:-2]]), *right[-2:])
        return replace(found, shape=shape[: found.ndim])

    details: dict[str, Any] = {"signature": Signature(operands), "infer": infer, "infer_sizes": infer_sizes}
    return define(Primitive(function.__name__, evaluate=function, **details), function)


def determinant_sign(a: Array) -> Array:
    return np.linalg.slogdet(a)[0]


def log_determinant(a: Array) -> Array:
    return np.linalg.slogdet(a)[1]


SOLVE = _on_a_matrix(np.linalg.solve, "a b")
INV, DET, CHOLESKY, DETERMINANT_SIGN, LOG_DETERMINANT = (
    _on_a_matrix(function, "a")
    for function in (np.linalg.inv, np.linalg.det, np.linalg.cholesky, determinant_sign, log_determinant)
)


def _t(matrices: Array) -> Array:
    return np.swapaxes(matrices, -1, -2)


def _as_columns(array: Array, b: Array) -> Array:
    return array[..., None] if b.ndim == 1 else array


def _solve_for_a(g: Array, out: Array, a: Array, b: Array) -> Array:
    b = as_array(b, a)
    pulled = np.linalg.solve(_t(a), _as_columns(g, b))
    return unbroadcast(-pulled @ _t(_as_columns(out, b)), a, whole_axes=2)


def _solve_for_b(g: Array, out: Array, a: Array, b: Array) -> Array:
    b = as_array(b, a)
    pulled = unbroadcast(np.linalg.solve(_t(a), _as_columns(g, b)), _as_columns(b, b), whole_axes=2)
    return pulled[..., 0] if b.ndim == 1 else pulled


def _batch_solve(*operands: Any) -> Array:
    a, b = arrays_in(operands)
    columns = b if b.ndim > 1 else Batched(b.array[..., None]) if isinstance(b, Batched) else b[:, None]
    rank = max(a.ndim, columns.ndim)
    result = np.linalg.solve(with_rank(a, rank), with_rank(columns, rank))
    return result[..., 0] if b.ndim == 1 else result


def _log_determinant_gradient(g: Array, out: Array, a: Array) -> Array:
    return np.expand_dims(g, (-2, -1)) * _t(np.linalg.inv(a))


def _cholesky_gradient(g: Array, out: Array, a: Array) -> Array:
    """NumPy reads only the lower triangle, so that gets all of it."""

    def lower_half(matrices: Array) -> Array:
        return (np.tril(matrices) + np.tril(matrices, -1)) / 2

    inner = np.linalg.solve(_t(out), _t(np.linalg.solve(_t(out), lower_half(_t(out) @ g))))
    return lower_half(inner + _t(inner))


add_rules(SOLVE, _solve_for_a, _solve_for_b, batch=_batch_solve)
add_rules(INV, lambda g, out, a: -_t(out) @ g @ _t(out))
add_rules(DET, lambda g, out, a: _log_determinant_gradient(g * out, out, a))
add_rules(LOG_DETERMINANT, _log_determinant_gradient)
add_rules(DETERMINANT_SIGN, None)
add_rules(CHOLESKY, _cholesky_gradient)
for _primitive in INV, DET, CHOLESKY, DETERMINANT_SIGN, LOG_DETERMINANT:
    add_rules(_primitive, batch=elementwise(functools.partial(call, _primitive)))
CHOLESKY.is_folded_first = True
