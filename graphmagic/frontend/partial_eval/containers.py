"""Tuples, lists, dicts and iterators, which are taken apart at compile time."""

import collections
import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.fallbacks import FallbackBuilder
from graphmagic.frontend.partial_eval.inputs import LONGEST_SEQUENCE
from graphmagic.frontend.partial_eval.virtual_objects import (
    Closure,
    Instance,
    Items,
    Made,
    MadeDict,
    MadeList,
    Method,
    Outside,
    Partial,
    Plan,
    Super,
    held,
    is_virtual,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import SequenceType, has_virtual
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import RANGE, UNKNOWN, ArrayType, ConstantType, RecordType, ScalarType, TupleType
from graphmagic.primitives.inference import constant, dtype_of, is_integer

_CLASSES: dict[type, type] = {
    MadeList: list,
    MadeDict: dict,
    Closure: types.FunctionType,
    Method: types.MethodType,
    Partial: functools.partial,
    Super: super,
    Items: types.GeneratorType,
}
_DICTS = (dict, collections.OrderedDict)


class ContainerBuilder(FallbackBuilder):
    def special(self, owner: Value, name: str, *arguments: Value) -> Value:
        """Call a special method that an object's class defines in Python."""
        raise NotImplementedError

    def class_of(self, value: Value) -> type:
        type_ = value.type
        thing = type_.value if isinstance(type_, ConstantType) else held(value)
        if isinstance(thing, Made):
            return thing.cls if isinstance(thing, Instance) else _CLASSES[type(thing)]
        if thing is not MISSING:
            return type(thing.value if isinstance(thing, Outside) else thing)
        if isinstance(type_, TupleType):
            return list if type_.is_list else tuple
        if isinstance(type_, ScalarType | RecordType | SequenceType):
            return type_.cls
        if isinstance(type_, ArrayType):
            return np.ndarray
        raise self.untyped() if type_ == UNKNOWN else Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(type_))

    def lift(self, result: Any) -> Value:
        """Return the value of what was computed at compile time."""
        if type(result) in (tuple, list) and len(result) <= LONGEST_SEQUENCE:
            return self.collect(type(result), [*map(self.lift, result)])
        if type(result) is np.ndarray and isinstance(constant(result).type, ArrayType):
            return self.apply("copy", constant(result))  # Each run needs one of its own.
        if type(result) in SCALAR_TYPES or type(result) in (slice, range):
            return constant(result)
        if self.is_unchanging(result) or self.is_compared(result) or isinstance(result, np.finfo | np.iinfo):
            return known(result)
        raise Unsupported(reasons.UNSUPPORTED_TYPE, type(result).__name__)

    def collect(self, cls: type, items: list[Value]) -> Value:
        if cls is tuple:
            return self.apply("tuple", *items)
        return self.real_list(items) if self.syntax in self.plan.real else self.make(MadeList(items))

    def collect_dict(self, entries: dict[Any, Value], origin: Any = None) -> Value:
        is_real = (origin or self.syntax) in self.plan.real
        return self.real_dict(entries) if is_real else self.make(MadeDict(entries), origin)

    def listed(self, value: Value) -> list[Value] | None:
        """Return the items of a tuple or a list whose length is known."""
        thing = held(value)
        if isinstance(thing, MadeList):
            return list(thing.items)
        if isinstance(thing, Outside) and type(thing.value) is list:
            return self.observe_items(thing.path)
        return self.fields(value) if isinstance(value.type, TupleType) else None

    def as_data(self, value: Value) -> Value:
        """Return a value as primitives take it."""
        if has_virtual(value.type) and (items := self.listed(value)) is not None:
            return self.apply(self.class_of(value).__name__, *map(self.as_data, items))
        return self.apply("tuple", *self.items(value)) if isinstance(value.type, SequenceType) else value

    def entries(self, value: Value) -> dict[Any, Value] | None:
        thing = held(value)
        if isinstance(thing, MadeDict):
            return dict(thing.entries)
        if not isinstance(thing, Outside) or type(thing.value) not in _DICTS:
            return None
        keys = self.observe(thing.path.then("applied", tuple))
        if not isinstance(keys, Constant) or is_virtual(keys.value):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, "dict")
        return {key: self.observe(thing.path.then("entry", key)) for key in keys.value}

    def key_of(self, value: Value) -> Any:
        if (pinned := self.pin(value)) is None or isinstance(pinned.type, RecordType):
            raise self.not_constant("The key of a dict")
        return pinned.value

    def static_items(self, items: list[Value]) -> Items:
        return Items(constant(len(items)), lambda index: items[held(index)], is_static=True)

    def iterator(self, value: Value) -> Items:
        thing = held(value)
        if isinstance(thing, Items):
            if thing.is_used:
                raise Plan.add(self.plan.real, thing.origin)
            self.change(thing)
            thing.is_used = True
            thing.check()
            return Items(thing.length, thing.at, thing.is_static, thing.checks)
        if isinstance(thing, MadeList):
            return self._following(thing, lambda: len(thing.items), lambda index: thing.items[index])
        if isinstance(thing, MadeDict):
            return self._dict_view(value, "keys")
        if (items := self.listed(value)) is not None:
            return self.static_items(items)
        if (entries := self.entries(value)) is not None or type(thing) is str:
            return self.static_items([*map(self.lift, thing if entries is None else entries)])
        if value.type == RANGE:
            return self._range_items(value)
        if is_virtual(thing):
            return self.iterator(self.special(value, "__iter__"))
        return Items(self.length(value), functools.partial(self.subscript, value), is_static=False)

    def _following(self, made: MadeList | MadeDict, outline: Callable[[], Any], item: Callable[[int], Value]) -> Items:
        """Iterate over a container whose items may be replaced meanwhile. If its `outline` changes, Python must."""
        first = outline()

        def check() -> None:
            if outline() != first:
                raise Plan.add(self.plan.real, made.origin)

        def at(index: Value) -> Value:
            check()
            return item(held(index))

        return Items(self.length(known(made)), at, True, (check,))

    def _dict_view(self, owner: Value, name: str) -> Items:
        thing = held(owner)
        entries = thing.entries if isinstance(thing, MadeDict) else self.entries(owner) or {}
        keys = list(entries)

        def item(index: int) -> Value:
            key, value = self.lift(keys[index]), entries[keys[index]]
            return self.apply("tuple", key, value) if name == "items" else key if name == "keys" else value

        if isinstance(thing, MadeDict):
            return self._following(thing, lambda: list(entries), item)
        return self.static_items([*map(item, range(len(keys)))])

    def _range_items(self, value: Value) -> Items:
        start: Value
        step: Value
        length: Value
        if isinstance(value, Constant):
            start, step, length = constant(value.value.start), constant(value.value.step), constant(len(value.value))
        elif value.node and value.node.operation.name == "range":
            start, stop, step = value.node.inputs
            steps = self.apply("op.neg", self.apply("op.floordiv", self.apply("op.sub", start, stop), step))
            length = self.apply("builtin.max", steps, constant(0))
        else:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, "range")
        return Items(length, lambda index: self.apply("op.add", start, self.apply("op.mul", index, step)), False)

    def items(self, value: Value) -> list[Value]:
        """Return all that iterating over a value gives."""
        iterator = self.iterator(value)
        if (length := self.pin(iterator.length)) is None:
            raise self.not_constant("The length of this sequence")
        if length.value > LONGEST_SEQUENCE:
            raise Unsupported(reasons.LIMIT, f"a sequence of {LONGEST_SEQUENCE} items")
        items = [iterator.at(constant(index)) for index in range(length.value)]
        iterator.check()
        return items

    def length(self, value: Value) -> Value:
        thing = held(value)
        if isinstance(thing, MadeList | MadeDict):
            return constant(len(thing.items if isinstance(thing, MadeList) else thing.entries))
        if isinstance(thing, Outside) and type(thing.value) in (list, tuple, *_DICTS):
            return self.observe(thing.path.then("applied", len))
        if is_virtual(thing):
            return self.special(value, "__len__")
        if isinstance(value.type, TupleType):
            return constant(len(value.type.items))
        if isinstance(value, Constant):
            return constant(self.fold(lambda: len(thing)))
        return self.by_member(self._length_of_data, value)

    def _length_of_data(self, value: Value) -> Value:
        return self.length(value) if isinstance(value.type, TupleType) else self.apply("len", self.data_of(value))

    def index(self, value: Value) -> Value:
        """Return a value as an index of a list or a bound of a range."""
        return value

    def subscript(self, container: Value, key: Value) -> Value:
        return self.by_member(self.item, container, key)

    def item(self, container: Value, key: Value) -> Value:
        thing = held(container)
        if isinstance(container.type, SequenceType) and is_integer((position := self.index(key)).type):
            return self.apply("item", self.apply("getitem", self.data_of(container), position))
        if isinstance(container.type, SequenceType):
            return self.retype_sequence(self.apply("getitem", self.data_of(container), self._slice(key)), container)
        if isinstance(thing, MadeDict) or (isinstance(thing, Outside) and type(thing.value) in _DICTS):
            if (found := self.entry(thing, self.key_of(key))) is None:
                raise Unsupported(reasons.WOULD_RAISE, "the key is missing")
            return found
        if isinstance(thing, Outside) and type(thing.value) is list and type(position := held(key)) is int:
            self.observe(thing.path.then("applied", len))
            self.require(thing.path.then("applied", len), "equals", len(thing.value))
            return self.observe(thing.path.then("item", self.fold(lambda: range(len(thing.value))[position])))
        if (items := self.listed(container)) is not None:
            return self._listed_item(container, items, self.index(key))
        if is_virtual(thing):
            return self.special(container, "__getitem__", key)
        if type(thing) in (str, range) and isinstance(key, Constant):
            return self.lift(self.fold(lambda: thing[key.value]))
        return self.apply("getitem", container, self.as_data(key))

    def _slice(self, key: Value) -> Value:
        if getattr(key.type, "cls", None) is not slice:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, key.type)
        return key

    def retype_sequence(self, data: Value, like: Value) -> Value:
        assert isinstance(like.type, SequenceType)
        return self.retype(data, SequenceType(ArrayType(dtype_of(data.type), (None,)), like.type.cls))

    def entry(self, thing: MadeDict | Outside, key: Any) -> Value | None:
        if isinstance(thing, MadeDict):
            return thing.entries.get(key)
        found = self.observe(thing.path.then("entry", key))
        return None if isinstance(found, Constant) and found.value is MISSING else found

    def _listed_item(self, container: Value, items: list[Value], key: Value) -> Value:
        is_numbers = bool(items) and all(isinstance(item.type, ScalarType) for item in items)
        if is_numbers and is_integer(key.type) and not isinstance(key, Constant):
            return self.apply("getitem", self.apply("tuple", *items), key)
        if (pinned := self.pin(key)) is not None:
            chosen = self.fold(lambda: items[pinned.value])
            return self.collect(self.class_of(container), chosen) if type(chosen) is list else chosen
        problem = self.not_constant("The index of a list of objects")
        if not is_integer(key.type) or not items or any(is_virtual(held(item)) for item in items):
            raise problem
        return self._switch(items, self.apply("getitem", constant(tuple(range(len(items)))), key), 0)

    def _switch(self, items: list[Value], position: Value, first: int) -> Value:
        if len(items) == 1:
            return items[0]
        half = len(items) // 2
        return self.either(
            self.apply("op.lt", position, constant(first + half)),
            lambda: self._switch(items[:half], position, first),
            lambda: self._switch(items[half:], position, first + half),
        )

    def set_item(self, container: Value, key: Value, value: Value) -> Value:
        thing = held(container)
        if isinstance(thing, MadeDict):
            self.change(thing)
            thing.entries[self.key_of(key)] = value
        elif isinstance(thing, MadeList):
            self.change(thing)
            if (position := self.pin(self.index(key))) is None or not is_integer(position.type):
                raise self.not_constant("The index of a list of objects")
            self.fold(lambda: operator.setitem(thing.items, position.value, value))
        elif is_virtual(thing):
            self.special(container, "__setitem__", key, value)
        else:
            self.apply("setitem", container, self.as_data(key), self.as_data(value))
        return constant(None)

    def container_method(self, owner: Value, name: str, arguments: Arguments) -> Value | None:
        """Return None if this is not a method of a list or a dict that has a compile-time form."""
        thing, given = held(owner), arguments.positional
        if arguments.named:
            return None
        if isinstance(thing, MadeList) and name in ("append", "extend", "insert", "pop", "reverse", "clear"):
            self.change(thing)
            counts = given if name == "pop" else given[:1] if name == "insert" else []
            rest = [self.items(each) if name == "extend" else each for each in given[len(counts) :]]
            positions = [*map(self.evaluate, counts)]
            return self.fold(lambda: getattr(thing.items, name)(*positions, *rest)) or constant(None)
        if self.class_of(owner) not in _DICTS:
            return None
        if name == "get" and len(given) in (1, 2):
            return self.entry(thing, self.key_of(given[0])) or (given[1] if given[1:] else constant(None))
        if name in ("keys", "values", "items") and not given and self.entries(owner) is not None:
            return self.make(self._dict_view(owner, name))
        return None
