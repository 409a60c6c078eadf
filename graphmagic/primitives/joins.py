"""Joining arrays end to end, or along a new axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, TupleType, Type
from graphmagic.primitives.batches import Operand, along, arrays_in, repeated, shifted
from graphmagic.primitives.shapes import at_least
from graphmagic.primitives.symbols import Array
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def _joined_type(arrays: Value, axis: int | None = 0) -> Type | None:
    items = arrays.type.items if isinstance(arrays.type, TupleType) else ()
    types = [item for item in items if isinstance(item, ArrayType)]
    ranks = {each.ndim for each in types}
    if axis is None or len(types) < len(items) or len(ranks) != 1 or not -types[0].ndim <= axis < types[0].ndim:
        return None
    shape: list[int | None] = []
    for position, sizes in enumerate(zip(*(each.shape for each in types), strict=True)):
        known = [size for size in sizes if size is not None]
        if position == axis % types[0].ndim:
            shape.append(sum(known) if len(known) == len(sizes) else None)
        elif len(set(known)) > 1:
            raise Unsupported(reasons.WOULD_RAISE, f"arrays of lengths {known} along axis {position} cannot be joined")
        else:
            shape.append(known[0] if known else None)
    layout = C_CONTIGUOUS if all(each.layout.order == "C" for each in types) else ANY_LAYOUT
    return ArrayType(np.result_type(*(each.dtype for each in types)), tuple(shape), layout)


CONCATENATE = define(
    Primitive("concatenate", evaluate=np.concatenate, signature=Signature("x0", "axis"), infer_sizes=_joined_type),
    np.concatenate,
)
STACK = define(Primitive("stack", evaluate=np.stack, signature=Signature("arrays", "axis")), np.stack)
VSTACK, HSTACK, DSTACK, COLUMN_STACK = (
    define(Primitive(join.__name__, evaluate=join, signature=Signature("tup")), join)
    for join in (np.vstack, np.hstack, np.dstack, np.column_stack)
)


def _concatenate_gradient(g: Any, out: Operand, arrays: object, axis: int | None = 0) -> object:
    start, pieces = 0, []
    for array in arrays_in(arrays, g):
        stop = start + (array.size if axis is None else array.shape[axis])
        pieces.append(
            g[start:stop].reshape(array.shape) if axis is None else g[along(axis % g.ndim, slice(start, stop))]
        )
        start = stop
    return pieces if type(arrays) in (tuple, list) else np.stack(pieces)


def _batch_concatenate(arrays: Sequence[Operand], axis: int | None = 0) -> Array:
    whole = [repeated(array, arrays) for array in arrays_in(arrays)]
    if axis is None:
        return np.concatenate([array.reshape((array.shape[0], -1)) for array in whole], axis=1)
    return np.concatenate(whole, axis=shifted(axis, whole[0].ndim - 1)[0])


def _hstack(arrays: Sequence[Array]) -> Array:
    items = [at_least(1, array) for array in arrays_in(arrays)]
    return np.concatenate(items, axis=min(items[0].ndim - 1, 1))


def _dstack(arrays: Sequence[Array]) -> Array:
    items = [at_least(2, array) for array in arrays_in(arrays)]
    return np.concatenate([item[..., None] if item.ndim == 2 else item for item in items], axis=2)


def _column_stack(arrays: Sequence[Array]) -> Array:
    return np.concatenate([at_least(2, array).T if array.ndim < 2 else array for array in arrays_in(arrays)], axis=1)


def _stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    return np.concatenate([np.expand_dims(array, axis) for array in arrays_in(arrays)], axis=axis)


add_rules(CONCATENATE, _concatenate_gradient, batch=_batch_concatenate)
add_rules(STACK, composite=_stack)
add_rules("vstack", composite=lambda arrays: np.concatenate([at_least(2, array) for array in arrays_in(arrays)]))
add_rules("hstack", composite=_hstack)
add_rules("dstack", composite=_dstack)
add_rules("column_stack", composite=_column_stack)
