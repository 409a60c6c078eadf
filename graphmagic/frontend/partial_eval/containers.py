"""Tuples, lists, dicts and iterators, which are taken apart at compile time."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.boxing import real_dict, real_list
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import fold
from graphmagic.frontend.partial_eval.inputs import LONGEST_SEQUENCE, is_compared, is_unchanging, observe, observe_items
from graphmagic.frontend.partial_eval.virtual_objects import (
    Lessons,
    MadeDict,
    MadeIterator,
    MadeList,
    Outside,
    held,
    is_virtual,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import SequenceType, has_virtual
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import RANGE, ArrayType, RecordType, TupleType
from graphmagic.primitives.inference import constant

DICTS = (dict, collections.OrderedDict)


def lift(builder: Evaluator, result: Any) -> Value:
    """Return the value of what was computed at compile time."""
    if type(result) in (tuple, list) and len(result) <= LONGEST_SEQUENCE:
        return collect(builder, type(result), [*map(functools.partial(lift, builder), result)])
    if type(result) is np.ndarray and isinstance(constant(result).type, ArrayType):
        return builder.apply("copy", constant(result))  # Each run needs one of its own.
    if type(result) in SCALAR_TYPES or type(result) in (slice, range):
        return constant(result)
    if is_unchanging(result) or is_compared(builder, result) or isinstance(result, np.finfo | np.iinfo):
        return known(result)
    raise Unsupported(reasons.UNSUPPORTED_TYPE, type(result).__name__)


def collect(builder: Evaluator, cls: type, items: list[Value]) -> Value:
    if cls is tuple:
        return builder.apply("tuple", *items)
    return real_list(builder, items) if builder.syntax in builder.lessons.real else builder.make(MadeList(items))


def collect_dict(builder: Evaluator, entries: dict[Any, Value], origin: Any = None) -> Value:
    is_real = (origin or builder.syntax) in builder.lessons.real
    return real_dict(builder, entries) if is_real else builder.make(MadeDict(entries), origin)


def listed(builder: Evaluator, value: Value) -> list[Value] | None:
    """Return the items of a tuple or a list whose length is known."""
    thing = held(value)
    if isinstance(thing, MadeList):
        return list(thing.items)
    if isinstance(thing, Outside) and type(thing.value) is list:
        return observe_items(builder, thing.path)
    return builder.fields(value) if isinstance(value.type, TupleType) else None


def as_data(builder: Evaluator, value: Value) -> Value:
    """Return a value as primitives take it."""
    if has_virtual(value.type) and (items := listed(builder, value)) is not None:
        return builder.apply(builder.class_of(value).__name__, *map(functools.partial(as_data, builder), items))
    return builder.apply("tuple", *all_items(builder, value)) if isinstance(value.type, SequenceType) else value


def entries_of(builder: Evaluator, value: Value) -> dict[object, Value] | None:
    thing = held(value)
    if isinstance(thing, MadeDict):
        return dict(thing.entries)
    if not isinstance(thing, Outside) or type(thing.value) not in DICTS:
        return None
    keys = observe(builder, thing.path.then("applied", tuple))
    if not isinstance(keys, Constant) or is_virtual(keys.value):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, "dict")
    return {key: observe(builder, thing.path.then("entry", key)) for key in keys.value}


def key_of(builder: Evaluator, value: Value) -> Any:
    if (pinned := builder.pin(value)) is None or isinstance(pinned.type, RecordType):
        raise builder.not_constant("The key of a dict")
    return pinned.value


def static_items(builder: Evaluator, items: list[Value]) -> MadeIterator:
    return MadeIterator(constant(len(items)), lambda index: items[held(index)], is_static=True)


def iterator_over(builder: Evaluator, value: Value) -> MadeIterator:
    thing = held(value)
    if isinstance(thing, MadeIterator):
        if thing.is_used:
            raise Lessons.add(builder.lessons.real, thing.origin)
        builder.change(thing)
        thing.is_used = True
        thing.check()
        return MadeIterator(thing.length, thing.at, thing.is_static, thing.checks)
    if isinstance(thing, MadeList):
        return _following(builder, thing, lambda: len(thing.items), lambda index: thing.items[index])
    if isinstance(thing, MadeDict):
        return dict_view(builder, value, "keys")
    if (items := listed(builder, value)) is not None:
        return static_items(builder, items)
    if (entries := entries_of(builder, value)) is not None or type(thing) is str:
        return static_items(builder, [*map(functools.partial(lift, builder), thing if entries is None else entries)])
    if value.type == RANGE:
        return _range_items(builder, value)
    if is_virtual(thing):
        return iterator_over(builder, builder.special(value, "__iter__"))
    return MadeIterator(length_of(builder, value), functools.partial(builder.subscript, value), is_static=False)


def _following(
    builder: Evaluator, made: MadeList | MadeDict, outline: Callable[[], Any], item: Callable[[int], Value]
) -> MadeIterator:
    """Iterate over a container whose items may be replaced meanwhile. If its `outline` changes, Python must."""
    first = outline()

    def check() -> None:
        if outline() != first:
            raise Lessons.add(builder.lessons.real, made.origin)

    def at(index: Value) -> Value:
        check()
        return item(held(index))

    return MadeIterator(length_of(builder, known(made)), at, True, (check,))


def dict_view(builder: Evaluator, owner: Value, name: str) -> MadeIterator:
    thing = held(owner)
    entries = thing.entries if isinstance(thing, MadeDict) else entries_of(builder, owner) or {}
    keys = list(entries)

    def item(index: int) -> Value:
        key, value = lift(builder, keys[index]), entries[keys[index]]
        return builder.apply("tuple", key, value) if name == "items" else key if name == "keys" else value

    if isinstance(thing, MadeDict):
        return _following(builder, thing, lambda: list(entries), item)
    return static_items(builder, [*map(item, range(len(keys)))])


def _range_items(builder: Evaluator, value: Value) -> MadeIterator:
    start: Value
    step: Value
    length: Value
    if isinstance(value, Constant):
        start, step, length = constant(value.value.start), constant(value.value.step), constant(len(value.value))
    elif value.node and value.node.operation.name == "range":
        start, stop, step = value.node.inputs
        steps = builder.apply("op.neg", builder.apply("op.floordiv", builder.apply("op.sub", start, stop), step))
        length = builder.apply("builtin.max", steps, constant(0))
    else:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, "range")
    return MadeIterator(
        length, lambda index: builder.apply("op.add", start, builder.apply("op.mul", index, step)), False
    )


def all_items(builder: Evaluator, value: Value) -> list[Value]:
    """Return all that iterating over a value gives."""
    iterator = iterator_over(builder, value)
    if (length := builder.pin(iterator.length)) is None:
        raise builder.not_constant("The length of this sequence")
    if length.value > LONGEST_SEQUENCE:
        raise Unsupported(reasons.LIMIT, f"a sequence of {LONGEST_SEQUENCE} items")
    items = [iterator.at(constant(index)) for index in range(length.value)]
    iterator.check()
    return items


def length_of(builder: Evaluator, value: Value) -> Value:
    thing = held(value)
    if isinstance(thing, MadeList | MadeDict):
        return constant(len(thing.items if isinstance(thing, MadeList) else thing.entries))
    if isinstance(thing, Outside) and type(thing.value) in (list, tuple, *DICTS):
        return observe(builder, thing.path.then("applied", len))
    if is_virtual(thing):
        return builder.special(value, "__len__")
    if isinstance(value.type, TupleType):
        return constant(len(value.type.items))
    if isinstance(value, Constant):
        return constant(fold(lambda: len(thing)))
    return builder.by_member(functools.partial(_length_of_data, builder), value)


def _length_of_data(builder: Evaluator, value: Value) -> Value:
    return (
        length_of(builder, value) if isinstance(value.type, TupleType) else builder.apply("len", builder.data_of(value))
    )


def as_index(builder: Evaluator, value: Value) -> Value:
    """Return a value as an index of a list or a bound of a range."""
    return builder.extension.as_index(builder, value) or value
