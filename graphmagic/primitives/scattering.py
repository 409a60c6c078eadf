"""Assignment and accumulation that give a new array, and the rules that tie them to indexing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Effect, Value
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, Type, shape_of
from graphmagic.primitives.batches import (
    Batched,
    NoRule,
    as_array,
    first_batched,
    inverse,
    permuted,
    product,
    rank_of,
    repeated,
    shared,
    with_rank,
)
from graphmagic.primitives.broadcasting import unbroadcast
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, SAME_SHAPE, UNPACKABLE
from graphmagic.primitives.inference import dtype_of, require_array, require_numbers
from graphmagic.primitives.symbols import Array, Symbol, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def index_set(array: Array, key: Any, value: object) -> Array:
    """Return a copy of `array` after `array[key] = value`."""
    result = array.copy()
    result[key] = value
    return result


def index_add(array: Array, key: Any, value: Any) -> Array:
    """Return a copy of `array` with `value` added at `key`, once for each time that an element is named."""
    result = array.copy()
    if any(isinstance(item, np.ndarray | list | tuple) for item in _items(key)):
        np.add.at(result, key, value)
    else:
        result[key] += value
    return result


def _infer_scatter(array: Value, key: Value, value: Value) -> Type:
    assert GETITEM.infer
    GETITEM.infer(array, key)
    require_numbers(value)
    return replace(require_array(array), layout=C_CONTIGUOUS)


INDEX_SET, INDEX_ADD = (
    define(Primitive(each.__name__, evaluate=each, signature=Signature("array key value"), infer=_infer_scatter), each)
    for each in (index_set, index_add)
)


def _infer_add_at(array: Value, key: Value, value: Value) -> Type:
    _infer_scatter(array, key, value)
    if np.result_type(require_array(array).dtype, dtype_of(value.type)).kind != dtype_of(array.type).kind:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "np.add.at")
    return NONE


def _into(out: np.ndarray, *operands: object, ufunc: Elementwise) -> None:
    ufunc.evaluate(*operands, out=out)


def _infer_into(out: Value, *operands: Value, ufunc: Elementwise) -> Type:
    assert ufunc.infer
    target, result = require_array(out), ufunc.infer(*operands)
    if not np.can_cast(dtype_of(result), target.dtype, "same_kind") or len(shape_of(result)) > target.ndim:
        raise Unsupported(reasons.WOULD_RAISE, f"a result of type {result} does not fit in {target}")
    return NONE


_WRITES = Effect.READS | Effect.WRITES | Effect.RAISES
ADD_AT = define(Primitive("add_at", effects=_WRITES, evaluate=np.add.at, infer=_infer_add_at))
INTO = define(Primitive("into", effects=_WRITES, evaluate=_into, infer=_infer_into))  # A ufunc with `out`.


def _items(key: object) -> list[Any]:
    return list(key) if type(key) is tuple else [key]


def _is_mask(item: object) -> bool:
    return type(item) is bool or getattr(item, "dtype", None) == np.dtype(bool)


def _picks(item: object) -> bool:
    return item is not None and item is not ... and not isinstance(item, slice)


def _may_repeat(key: object) -> bool:
    return any(type(item) in (list, tuple) or (rank_of(item) and not _is_mask(item)) for item in _items(key))


def _assigned_gradient(g: Array, out: Array, array: Array, key: Any, value: Any) -> Array:
    taken = g[key]
    if _may_repeat(key):  # Of several assignments to one element, only the last counts.
        turns = call(np.arange, product(taken.shape), like=g).reshape(taken.shape)
        last = call(INDEX_SET, np.zeros_like(g, dtype=turns.dtype), key, turns)
        taken = np.where(last[key] == turns, taken, 0)
    return unbroadcast(taken, value)


@dataclass
class _BatchedKey:
    """A key for the whole batch. `order` puts the axes that it gives as an example's, after the batch axis."""

    key: tuple[Any, ...]
    order: list[int]


def _batched_key(rank: int, key: object, batched: Batched, whole_batch: bool) -> _BatchedKey:
    """Index each example's array with its own key. With `whole_batch`, the array has a batch axis of its own."""
    items = [_index_array(item, batched) for item in _items(key)]
    if any(isinstance(item, Batched) and _is_mask(item) for item in items):
        raise NoRule("indexing with a mask that differs between examples, as the result's size would; use np.where")
    widths = [rank_of(item) if _is_mask(item) else int(item is not None and item is not ...) for item in items]
    spare = rank - sum(widths)
    places = [place for place, item in enumerate(items) if _picks(item)]
    picked = max((1 if _is_mask(items[place]) else rank_of(items[place]) for place in places), default=0)
    kept = rank - sum(widths[place] for place in places) + sum(item is None for item in items)
    # NumPy puts the picked axes where the index arrays stood if they stood together, and else first.
    together = bool(places) and places[-1] - places[0] == len(places) - 1
    before = sum(spare if item is ... else 1 for item in items[: places[0]]) if together else 0
    own, others = [f"picked{axis}" for axis in range(picked)], [f"kept{axis}" for axis in range(kept)]
    wanted = ["batch", *others[:before], *own, *others[before:]]
    aligned = tuple(with_rank(item, picked) for item in items)
    if not first_batched(items):
        full, found = (slice(None), *aligned), wanted if together else [*own, "batch", *others]
    elif whole_batch:
        examples = with_rank(Batched(call(np.arange, batched.count, like=batched.array)), picked)
        full, found = (examples, *aligned), ["batch", *own, *others]
    else:
        full, found = aligned, [*others[:before], "batch", *own, *others[before:]]
    return _BatchedKey(full, [found.index(axis) for axis in wanted])


def _index_array(item: object, batched: Batched) -> object:
    if type(item) in (list, tuple):
        return as_array(item, batched)
    return shared(item) if isinstance(item, slice) else item


def _windows(shape: tuple[Any, ...], key: Any) -> Any:
    """Turn a slice that starts elsewhere for each example, as in `x[i : i + 3]`, into an array of indices."""
    items = _items(key)
    moving = [place for place, item in enumerate(items) if isinstance(item, slice) and first_batched(item.start)]
    if len(moving) != 1 or not all(isinstance(item, slice) for item in items) or items[moving[0]].step is not None:
        return key
    place = moving[0]
    window, length = items[place], shape[place]
    bounds = [window.start.array, repeated(length if window.stop is None else window.stop, window)]
    start, stop = (np.minimum(np.maximum(np.where(each < 0, each + length, each), 0), length) for each in bounds)
    steps = call(np.arange, shared(Batched(np.maximum(stop - start, 0))))
    return (*items[:place], Batched(start[:, None] + steps), *items[place + 1 :])


def _batch_getitem(array: Any, key: object) -> object:
    batched = first_batched([array, key])
    assert batched
    key = _windows(array.shape, key)
    if not first_batched([_index_array(item, batched) for item in _items(key)]):
        array = Batched(repeated(array, batched))
    found = _batched_key(array.ndim, key, batched, isinstance(array, Batched))
    return permuted((array.array if isinstance(array, Batched) else array)[found.key], found.order)


def _batch_scatter(primitive: Primitive, array: Any, key: object, value: Any) -> Array:
    batched = first_batched([array, key, value])
    assert batched
    target, (mask, *others) = repeated(array, batched), _items(key) or [...]
    rank = target.ndim - 1
    if isinstance(mask, Batched) and _is_mask(mask) and not others and rank_of(value) <= rank - mask.ndim:
        chosen = mask.array[(..., *[None] * (rank - mask.ndim))]
        new = with_rank(value, rank) if primitive is INDEX_SET else target + with_rank(value, rank)
        return np.where(chosen, call(np.asarray, new, dtype=target.dtype, like=target), target)
    found = _batched_key(rank, _windows(target.shape[1:], key), batched, whole_batch=True)
    if isinstance(value, Batched | Symbol) and (value.ndim or isinstance(value, Batched)):
        values = Batched(value.array if isinstance(value, Batched) else value[None])
        extra = values.ndim + 1 - len(found.order)  # Assignment drops leading axes of length 1.
        values = Batched(values.array[(slice(None), *[0] * extra)]) if extra > 0 else values
        value = permuted(with_rank(values, len(found.order) - 1), inverse(found.order))
    return call(primitive, target, found.key, value)


add_rules(
    GETITEM,
    lambda g, out, array, key: call(INDEX_ADD, call(np.zeros, array.shape, dtype=g.dtype, like=g), key, g),
    None,
    batch=_batch_getitem,
)
add_rules(
    INDEX_SET,
    lambda g, out, array, key, value: call(INDEX_SET, g, key, 0),
    None,
    _assigned_gradient,
    batch=lambda *operands: _batch_scatter(INDEX_SET, *operands),
)
add_rules(
    INDEX_ADD,
    lambda g, *_: g,
    None,
    lambda g, out, array, key, value: unbroadcast(g[key], value),
    batch=lambda *operands: _batch_scatter(INDEX_ADD, *operands),
)


def _batch_unpackable(array: Batched, count: int) -> object:
    message = f"cannot unpack {{}} values into {count} names"
    call("require", array.shape[0] == count, array.shape[0], error="ValueError", message=message, like=array.array)
    return array.array


add_rules(UNPACKABLE, lambda g, *_, count: g, batch=_batch_unpackable)
add_rules(
    SAME_SHAPE,
    lambda g, *_: g,
    None,
    batch=lambda *operands: call(SAME_SHAPE, *(repeated(each, operands) for each in operands)),
)
