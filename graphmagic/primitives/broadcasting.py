"""Undoing a broadcast, also when only the run tells which axes were stretched."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import INT, ArrayType, Type, shape_of
from graphmagic.primitives.batches import Batched, Operand, repeated, sizes_of, with_rank
from graphmagic.primitives.inference import require_array
from graphmagic.primitives.shapes import BROADCAST_TO, requested_shape
from graphmagic.primitives.symbols import Array, Symbol, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def sum_to(array: Array, shape: tuple[int, ...]) -> Array:
    """Sum over the axes for which `shape`, of the same rank, has length 1."""
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1 and array.shape[axis] != 1)
    return array.sum(axes, array.dtype, keepdims=True) if axes else array


def _infer_sum_to(array: Value, shape: Value) -> Type:
    return ArrayType(require_array(array).dtype, requested_shape(shape), ANY_LAYOUT)


SUM_TO = define(
    Primitive("sum_to", evaluate=sum_to, signature=Signature("array shape"), infer=_infer_sum_to, makes_view=True),
    sum_to,
)


def _known_shape(operand: Any) -> tuple[int | None, ...]:
    return shape_of(operand.value.type) if isinstance(operand, Symbol) else np.shape(operand)


def unbroadcast(g: Any, operand: Any, others: Sequence[object] | None = None, whole_axes: int = 0) -> Array:
    """Sum a cotangent down to the shape of `operand`, which may have been stretched to fit `others`, or anything.

    The last `whole_axes` axes are never stretched.
    """
    shape, full = _known_shape(operand), _known_shape(g)
    if len(full) > len(shape):
        g = np.sum(g, axis=tuple(range(len(full) - len(shape))))
    elif len(full) < len(shape):
        g = np.expand_dims(g, tuple(range(len(shape) - len(full))))
    rivals = [full] if others is None else [_known_shape(other) for other in others]
    stretched = [
        axis
        for axis in range(-len(shape), -whole_axes)
        if any(len(each) >= -axis and each[axis] != 1 for each in rivals)
    ]
    if any(shape[axis] is None for axis in stretched):
        return call(SUM_TO, g, operand.shape)
    axes = tuple(axis + len(shape) for axis in stretched if shape[axis] == 1)
    return np.sum(g, axis=axes, keepdims=True) if axes else g


def _batch_broadcast_to(array: object, shape: Any) -> Array:
    batched, sizes = Batched(repeated(array, shape)), sizes_of(shape)
    return np.broadcast_to(with_rank(batched, len(sizes)), (batched.count, *sizes))


def _batch_sum_to(array: Operand, shape: object) -> Array:
    batched = Batched(repeated(array, shape))
    return call(SUM_TO, batched.array, (batched.count, *sizes_of(shape)))


add_rules(SUM_TO, lambda g, out, array, shape: np.broadcast_to(g, array.shape), None, batch=_batch_sum_to)
add_rules(BROADCAST_TO, lambda g, out, array, shape: unbroadcast(g, array), None, batch=_batch_broadcast_to)


def capacity(count: int) -> int:
    """Return how many rows to allocate for `count`. Under `vmap`, that is enough for every example."""
    return count


CAPACITY = define(
    Primitive("capacity", evaluate=capacity, signature=Signature("count"), infer=lambda n: INT, same_for_batch=True),
    capacity,
)
add_rules(CAPACITY, batch=lambda count: call(CAPACITY, call(int, np.max(count.array))))


def examples_where(tests: Any) -> object:
    """Return the indices of the examples of a batch that pass a test."""
    return np.flatnonzero(tests)


EXAMPLES_WHERE = define(
    Primitive("examples_where", evaluate=examples_where, signature=Signature("tests"), composite=np.flatnonzero),
    examples_where,
)
