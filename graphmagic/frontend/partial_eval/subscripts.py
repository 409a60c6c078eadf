"""Reads and changes the items of containers."""

import functools
import operator
from typing import Any

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import (
    DICTS,
    all_items,
    as_data,
    as_index,
    collect,
    dict_view,
    entries_of,
    key_of,
    lift,
    listed,
)
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import fold
from graphmagic.frontend.partial_eval.inputs import observe
from graphmagic.frontend.partial_eval.virtual_objects import MadeDict, MadeList, Outside, held, is_virtual
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.primitives.inference import constant, dtype_of, is_integer


def subscript(builder: Evaluator, container: Value, key: Value) -> Value:
    return builder.by_member(functools.partial(_item, builder), container, key)


def _item(builder: Evaluator, container: Value, key: Value) -> Value:
    if extended := builder.extension.item(builder, container, key):
        return extended
    thing = held(container)
    if isinstance(container.type, SequenceType) and is_integer((position := as_index(builder, key)).type):
        return builder.apply("item", builder.apply("getitem", builder.data_of(container), position))
    if isinstance(container.type, SequenceType):
        return retype_sequence(
            builder, builder.apply("getitem", builder.data_of(container), _slice(builder, key)), container
        )
    if isinstance(thing, MadeDict) or (isinstance(thing, Outside) and type(thing.value) in DICTS):
        if (found := entry(builder, thing, key_of(builder, key))) is None:
            raise Unsupported(reasons.WOULD_RAISE, "the key is missing")
        return found
    if isinstance(thing, Outside) and type(thing.value) is list and type(position := held(key)) is int:
        observe(builder, thing.path.then("applied", len))
        builder.require(thing.path.then("applied", len), "equals", len(thing.value))
        return observe(builder, thing.path.then("item", fold(lambda: range(len(thing.value))[position])))
    if (items := listed(builder, container)) is not None:
        return _listed_item(builder, container, items, as_index(builder, key))
    if is_virtual(thing):
        return builder.special(container, "__getitem__", key)
    if type(thing) in (str, range) and isinstance(key, Constant):
        return lift(builder, fold(lambda: thing[key.value]))
    return builder.apply("getitem", container, as_data(builder, key))


def _slice(builder: Evaluator, key: Value) -> Value:
    if getattr(key.type, "cls", None) is not slice:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, key.type)
    return key


def retype_sequence(builder: Evaluator, data: Value, like: Value) -> Value:
    assert isinstance(like.type, SequenceType)
    return builder.retype(data, SequenceType(ArrayType(dtype_of(data.type), (None,)), like.type.cls))


def entry(builder: Evaluator, thing: MadeDict | Outside, key: Any) -> Value | None:
    if isinstance(thing, MadeDict):
        return thing.entries.get(key)
    found = observe(builder, thing.path.then("entry", key))
    return None if isinstance(found, Constant) and found.value is MISSING else found


def _listed_item(builder: Evaluator, container: Value, items: list[Value], key: Value) -> Value:
    is_numbers = bool(items) and all(isinstance(item.type, ScalarType) for item in items)
    if is_numbers and is_integer(key.type) and not isinstance(key, Constant):
        return builder.apply("getitem", builder.apply("tuple", *items), key)
    if (pinned := builder.pin(key)) is not None:
        chosen = fold(lambda: items[pinned.value])
        return collect(builder, builder.class_of(container), chosen) if type(chosen) is list else chosen
    problem = builder.not_constant("The index of a list of objects")
    if not is_integer(key.type) or not items or any(is_virtual(held(item)) for item in items):
        raise problem.anew()
    return _switch(builder, items, builder.apply("getitem", constant(tuple(range(len(items)))), key), 0)


def _switch(builder: Evaluator, items: list[Value], position: Value, first: int) -> Value:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return builder.either(
        builder.apply("op.lt", position, constant(first + half)),
        lambda: _switch(builder, items[:half], position, first),
        lambda: _switch(builder, items[half:], position, first + half),
    )


def set_item(builder: Evaluator, container: Value, key: Value, value: Value) -> Value:
    if extended := builder.extension.set_item(builder, container, key, value):
        return extended
    thing = held(container)
    if isinstance(thing, MadeDict):
        builder.change(thing)
        thing.entries[key_of(builder, key)] = value
    elif isinstance(thing, MadeList):
        builder.change(thing)
        if (position := builder.pin(as_index(builder, key))) is None or not is_integer(position.type):
            raise builder.not_constant("The index of a list of objects")
        fold(lambda: operator.setitem(thing.items, position.value, value))
    elif is_virtual(thing):
        builder.special(container, "__setitem__", key, value)
    else:
        builder.apply("setitem", container, as_data(builder, key), as_data(builder, value))
    return constant(None)


def container_method(builder: Evaluator, owner: Value, name: str, arguments: Arguments) -> Value | None:
    """Return None if this is not a method of a list or a dict that has a compile-time form."""
    thing, given = held(owner), arguments.positional
    if arguments.named:
        return None
    if isinstance(thing, MadeList) and name in ("append", "extend", "insert", "pop", "reverse", "clear"):
        builder.change(thing)
        counts = given if name == "pop" else given[:1] if name == "insert" else []
        rest = [all_items(builder, each) if name == "extend" else each for each in given[len(counts) :]]
        positions = [*map(functools.partial(evaluate, builder), counts)]
        return fold(lambda: getattr(thing.items, name)(*positions, *rest)) or constant(None)
    if builder.class_of(owner) not in DICTS:
        return None
    if name == "get" and len(given) in (1, 2):
        return entry(builder, thing, key_of(builder, given[0])) or (given[1] if given[1:] else constant(None))
    if name in ("keys", "values", "items") and not given and entries_of(builder, owner) is not None:
        return builder.make(dict_view(builder, owner, name))
    return None
