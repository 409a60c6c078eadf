"""Joining arrays end to end, or along a new axis."""

from typing import Any

import numpy as np

from graphmagic.primitives.batches import along, arrays_in, repeated, shifted
from graphmagic.primitives.shapes import at_least
from graphmagic.primitives.table import Primitive, Signature, add_rules, define

CONCATENATE = define(
    Primitive("concatenate", evaluate=np.concatenate, signature=Signature("x0", "axis")), np.concatenate
)
STACK = define(Primitive("stack", evaluate=np.stack, signature=Signature("arrays", "axis")), np.stack)
for _join in np.vstack, np.hstack, np.dstack, np.column_stack:
    define(Primitive(_join.__name__, evaluate=_join, signature=Signature("tup")), _join)


def _concatenate_gradient(g: Any, out: Any, arrays: Any, axis: int | None = 0) -> Any:
    start, pieces = 0, []
    for array in arrays_in(arrays, g):
        stop = start + (array.size if axis is None else array.shape[axis])
        pieces.append(
            g[start:stop].reshape(array.shape) if axis is None else g[along(axis % g.ndim, slice(start, stop))]
        )
        start = stop
    return pieces if type(arrays) in (tuple, list) else np.stack(pieces)


def _batch_concatenate(arrays: Any, axis: int | None = 0) -> Any:
    whole = [repeated(array, arrays) for array in arrays_in(arrays)]
    if axis is None:
        return np.concatenate([array.reshape((array.shape[0], -1)) for array in whole], axis=1)
    return np.concatenate(whole, axis=shifted(axis, whole[0].ndim - 1)[0])


def _hstack(arrays: Any) -> Any:
    items = [at_least(1, array) for array in arrays_in(arrays)]
    return np.concatenate(items, axis=min(items[0].ndim - 1, 1))


def _dstack(arrays: Any) -> Any:
    items = [at_least(2, array) for array in arrays_in(arrays)]
    return np.concatenate([item[..., None] if item.ndim == 2 else item for item in items], axis=2)


def _column_stack(arrays: Any) -> Any:
    return np.concatenate([at_least(2, array).T if array.ndim < 2 else array for array in arrays_in(arrays)], axis=1)


def _stack(arrays: Any, axis: int = 0) -> Any:
    return np.concatenate([np.expand_dims(array, axis) for array in arrays_in(arrays)], axis=axis)


add_rules(CONCATENATE, _concatenate_gradient, batch=_batch_concatenate)
add_rules(STACK, composite=_stack)
add_rules("vstack", composite=lambda arrays: np.concatenate([at_least(2, array) for array in arrays_in(arrays)]))
add_rules("hstack", composite=_hstack)
add_rules("dstack", composite=_dstack)
add_rules("column_stack", composite=_column_stack)
