"""Reading and writing with integers, slices, masks and index arrays, and updating an array in place."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Effect, Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS, LARGEST_KNOWN_STEP, Layout
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    INT,
    NONE,
    RANGE,
    ArrayType,
    ConstantType,
    ListType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    leaves,
    shape_of,
)
from graphmagic.primitives.inference import (
    by_example,
    dtype_of,
    is_integer,
    items_of,
    known_integer,
    require_array,
    require_numbers,
)
from graphmagic.primitives.structures import item_type, unpack
from graphmagic.primitives.symbols import Array
from graphmagic.primitives.table import Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter

_WRITES = Effect.READS | Effect.WRITES | Effect.RAISES
_Kind = Literal["integer", "slice", "whole", "new"]


@dataclass(frozen=True)
class Step:
    """What a basic index does to one axis. `position` is that of its item in the key, if it has one."""

    kind: _Kind
    position: int | None = None
    axis: int = -1


def key_items(key: Value) -> list[Value]:
    return items_of(key) if isinstance(key.type, TupleType) and not key.type.is_list else [key]


def basic_steps(rank: int, key: Type) -> Sequence[Step] | None:
    """Return the steps of an index made of integers, slices, None and `...`, or None for any other index."""
    items = key.items if isinstance(key, TupleType) and not key.is_list else (key,)
    kinds = tuple(map(_item_kind, items))
    return None if None in kinds else _steps(rank, kinds)


@functools.lru_cache(maxsize=256)
def _steps(rank: int, kinds: tuple[_Kind | None, ...]) -> Sequence[Step]:
    spare = rank - kinds.count("integer") - kinds.count("slice")
    if spare < 0 or kinds.count("whole") > 1:
        raise Unsupported(reasons.WOULD_RAISE, "too many indices for the array")
    steps: list[Step] = []
    axes = iter(range(rank))
    for position, kind in enumerate(kinds if "whole" in kinds else [*kinds, "whole"]):
        if kind == "whole":
            steps += [Step("whole", None, next(axes)) for _ in range(spare)]
        elif kind is not None:
            steps.append(Step(kind, position, -1 if kind == "new" else next(axes)))
    return tuple(steps)


def _item_kind(item: Type) -> _Kind | None:
    if isinstance(item, RecordType) and item.cls is slice:
        for bound in item.items:
            if bound is not INT and bound is not NONE and bound != NONE and not is_integer(bound):
                return None
        return "slice"
    if is_integer(item):
        return "integer"
    return "new" if item == NONE else "whole" if item == ConstantType(...) else None


def _slice_step(item: Value) -> int | None:
    step = items_of(item)[2]
    return 1 if step.type == NONE else known_integer(step)


def _is_whole(item: Value) -> bool:
    return all(bound.type == NONE for bound in items_of(item))


def _sliced_length(length: int | None, item: Value) -> int | None:
    if _is_whole(item):
        return length
    bounds = [bound.value for bound in items_of(item) if isinstance(bound, Constant)]
    if length is None or len(bounds) < 3 or bounds[2] == 0:
        return None
    return len(range(length)[slice(*bounds)]) or None


def _view_layout(array: ArrayType, steps: Sequence[Step], items: list[Value]) -> Layout:
    source = array.layout
    if source.order is None:
        axes = [step.axis for step in steps if step.kind != "integer"]
        return ANY_LAYOUT if any(step.kind == "new" for step in steps) else source.taking(axes, array.ndim)
    inward = steps if source.order == "C" else steps[::-1]
    kept = [step for step in inward if step.kind in ("slice", "whole")]
    if not kept:
        return C_CONTIGUOUS
    slices = {step: items[step.position] for step in kept if step.position is not None}
    strides = [_slice_step(slices[step]) if step in slices else 1 for step in kept]
    real = [step for step in inward if step.kind != "new"]
    inner_steps = real[real.index(kept[0]) + 1 :]
    order = source.order if len(kept) > 1 or len(steps) > len(real) else "C"
    is_whole = [step.kind == "whole" or (step in slices and _is_whole(slices[step])) for step in inner_steps]
    if source.contiguous and strides[0] == 1 and all(is_whole):
        return Layout(order, True, 1)
    dropped = [array.shape[step.axis] for step in real[real.index(kept[-1]) + 1 :]]
    factors = [source.step, strides[-1], *(dropped if source.contiguous or not dropped else [None])]
    element_step = math.prod(factor or 0 for factor in factors)
    if not 0 < element_step <= LARGEST_KNOWN_STEP:
        return Layout(order)
    return Layout(order, len(kept) == 1 and element_step == 1, element_step)


def _infer_getitem(container: Value, key: Value, unit_axes: tuple[int, ...] = ()) -> Type:
    """Whoever gives `unit_axes` checks at run time that those have one element."""
    if container.type == RANGE and isinstance(key, Constant) and key.value == slice(None, None, -1):
        return RANGE
    if isinstance(container.type, TupleType | ListType) and is_integer(key.type):
        return item_type(container.type)
    array = require_array(container)
    if basic_steps(array.ndim, key.type) is None:
        return _infer_advanced(container, key)
    result = (_infer_literal if isinstance(key, Constant) else _infer_basic)(array, key)
    if unit_axes and isinstance(result, ArrayType):
        return replace(result, shape=tuple(1 if axis in unit_axes else size for axis, size in enumerate(result.shape)))
    return result


def _infer_basic(array: ArrayType, key: Value) -> Type:
    steps, items = basic_steps(array.ndim, key.type) or (), key_items(key)
    shape = tuple(
        1
        if step.kind == "new"
        else array.shape[step.axis]
        if step.position is None
        else _sliced_length(array.shape[step.axis], items[step.position])
        for step in steps
        if step.kind != "integer"
    )
    if not shape and all(is_integer(item.type) for item in items):
        return ScalarType(array.dtype.type)
    return ArrayType(array.dtype, shape, _view_layout(array, steps, items))


_infer_literal = functools.lru_cache(maxsize=1024)(_infer_basic)


def _infer_advanced(container: Value, key: Value) -> Type:
    array = require_array(container)
    if isinstance(key.type, ArrayType) and key.type.ndim and key.type.dtype.kind in "biu":
        used, gained = (key.type.ndim, (None,)) if key.type.dtype.kind == "b" else (1, key.type.shape)
        if used > array.ndim:
            raise Unsupported(reasons.WOULD_RAISE, "too many indices for the array")
        shape = (*gained, *array.shape[used:])
        is_plain = len(shape) == 1 or (array.layout.order == "C" and key.type.layout.order == "C")
        return ArrayType(array.dtype, shape, C_CONTIGUOUS if is_plain else ANY_LAYOUT)
    return by_example(_index_example, [container, key], {})


def _index_example(array: np.ndarray, key: object) -> Array:
    """Index with zeros, since the example may be too short for the user's own integers."""

    def zeroed(item: Any) -> Any:
        if isinstance(item, tuple | list):
            return type(item)(map(zeroed, item))
        if isinstance(item, slice):
            return slice(None)
        is_position = isinstance(item, int | np.generic | np.ndarray) and np.asarray(item).dtype != bool
        return item * 0 if is_position else item

    def one_true(item: Any) -> Any:
        """A mask beside index arrays must pick as many elements as they have, or one."""
        if not isinstance(item, np.ndarray) or item.dtype != bool:
            return item
        return np.arange(item.size).reshape(item.shape) == 0

    return array[tuple(map(one_true, zeroed(key))) if type(key) is tuple else zeroed(key)]


def _expand_getitem(writer: GraphWriter, container: Value, key: Value, **_: object) -> Value | None:
    if isinstance(container.type, TupleType) and isinstance(key, Constant):
        is_slice = isinstance(key.type, RecordType) and _item_kind(key.type) == "slice" and key.value.step != 0
        count = len(container.type.items)
        if is_slice:
            return writer.apply("list" if container.type.is_list else "tuple", *unpack(writer, container)[key.value])
        if is_integer(key.type) and -count <= key.value < count:
            return unpack(writer, container)[key.value]
    if isinstance(key.type, TupleType) and any(len(item.members) > 1 for item in key.type.items):
        return _split_key(writer, key, lambda whole: writer.apply(GETITEM, container, whole))
    return None


def _split_key(writer: GraphWriter, key: Value, use: Any) -> Value:
    """Write an access once for each type of an item that is a union, such as `int | int64`."""
    items = unpack(writer, key)
    index = next(index for index, item in enumerate(items) if len(item.type.members) > 1)
    if all(is_integer(member) for member in items[index].type.members):
        return use(writer.apply("tuple", *items[:index], writer.apply("to.int", items[index]), *items[index + 1 :]))
    raise Unsupported(reasons.UNSUPPORTED_TYPE, items[index].type)


GETITEM: Primitive = define(
    Primitive("getitem", evaluate=operator.getitem, infer=_infer_getitem, expand=_expand_getitem, makes_view=True)
)


def _infer_setitem(container: Value, key: Value, value: Value) -> Type:
    element = _infer_getitem(container, key)
    if isinstance(container.type, ListType) and isinstance(element, ScalarType) and isinstance(value.type, ScalarType):
        return NONE
    array = require_array(container)
    require_numbers(value)
    if dtype_of(value.type).kind == "c" and array.dtype.kind != "c":
        raise Unsupported(reasons.WOULD_RAISE, "the assignment discards imaginary parts")
    return NONE


def _expand_setitem(writer: GraphWriter, container: Value, key: Value, value: Value) -> Value | None:
    if isinstance(key.type, TupleType) and any(len(item.members) > 1 for item in key.type.items):
        return _split_key(writer, key, lambda whole: writer.apply(SETITEM, container, whole, value))
    if isinstance(value.type, TupleType) and all(isinstance(leaf, ScalarType) for leaf in leaves(value.type)):
        target = _infer_getitem(container, key)
        converted = writer.apply("array", value, dtype=require_array(container).dtype)
        if len(shape_of(converted.type)) <= len(shape_of(target)):
            return writer.apply(SETITEM, container, key, converted)
    return None


SETITEM: Primitive = define(
    Primitive("setitem", effects=_WRITES, evaluate=operator.setitem, infer=_infer_setitem, expand=_expand_setitem)
)


def _update(target: np.ndarray, result: Any) -> None:
    if np.shape(result) != target.shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {target.shape} doesn't match the broadcast shape"
            f" {np.shape(result)}"
        )
    np.copyto(target, result)


def _infer_update(target: Value, result: Value) -> Type:
    array = require_array(target)
    if not np.can_cast(dtype_of(result.type), array.dtype, "same_kind") or len(shape_of(result.type)) != array.ndim:
        raise Unsupported(reasons.WOULD_RAISE, f"a result of type {result.type} does not fit in {array}")
    return NONE


# The second half of `target += x`: the result, which has the target's shape, is cast and written back.
UPDATE = define(Primitive("update", effects=_WRITES, evaluate=_update, infer=_infer_update))


def _unpackable(array: np.ndarray, count: int) -> np.ndarray:
    if len(array) > count:
        raise ValueError(f"too many values to unpack (expected {count})")
    if len(array) < count:
        raise ValueError(f"not enough values to unpack (expected {count}, got {len(array)})")
    return array


def _same_shape(result: np.ndarray, target: np.ndarray) -> np.ndarray:
    _update(np.empty_like(target), result)
    return result


# Each gives its first operand, once that has passed a check of its shape.
UNPACKABLE = define(
    Primitive(
        "unpackable",
        evaluate=_unpackable,
        signature=Signature("array", "count"),
        infer=lambda array, count: array.type,
        makes_view=True,
    ),
    _unpackable,
)
SAME_SHAPE = define(
    Primitive("same_shape", evaluate=_same_shape, infer=lambda result, target: result.type, makes_view=True),
    _same_shape,
)
