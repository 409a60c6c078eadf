"""The lengths and the elements of what a `for` loop runs over."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from graphmagic.ir.graph import Node
from graphmagic.primitives.failures import REQUIRE
from graphmagic.primitives.indexing import GETITEM
from graphmagic.primitives.inference import known_integer
from graphmagic.primitives.symbols import Symbol, call, to_value
from graphmagic.transforms.value_form.aliases import Reference
from graphmagic.transforms.value_form.items import Items
from graphmagic.transforms.value_form.paths import Group, Item


def _offset(number: Item, amount: Any) -> object:
    return number if type(amount) is int and amount == 0 else number + amount


def _is_one(step: Item) -> bool:
    return type(step) is int and step == 1


class Iteration(Items):
    def has_tuple(self, sequence: object) -> bool:
        return isinstance(sequence, Group) and (
            sequence.cls in (tuple, list) or any(map(self.has_tuple, sequence.items))
        )

    def length(self, sequence: Any) -> Any:
        if isinstance(self.usable(sequence), Reference):
            return self.symbol(sequence).shape[0]
        if not isinstance(sequence, Group):
            raise self.refuse(f"A {sequence.type} cannot be looped over here. Use a tuple or an array.")
        if sequence.cls is range:
            start, stop, step = map(self.symbol, sequence.items)
            return _offset(stop, -start) if _is_one(step) else -((start - stop) // step)
        if sequence.cls is zip:
            return functools.reduce(functools.partial(call, "builtin.min"), map(self.length, sequence.items))
        if sequence.cls is itertools.product:
            return math.prod(call("builtin.max", self.length(axis), 0) for axis in sequence.items)
        return self.length(sequence.items[0]) if sequence.cls in (enumerate, reversed) else len(sequence.items)

    def element(self, sequence: Any, index: Any) -> object:
        if isinstance(sequence, Reference):
            node = Node(GETITEM, [self.value(sequence)], span=self.writer.span)
            return self.apply(node, sequence, to_value(self.writer, index))
        if sequence.cls is range:
            start, _, step = map(self.symbol, sequence.items)
            return to_value(self.writer, _offset(index if _is_one(step) else index * step, start))
        if sequence.cls is zip:
            return Group(tuple, tuple(self.element(each, index) for each in sequence.items))
        if sequence.cls is itertools.product:
            indices = []
            for axis in sequence.items[::-1]:
                size = call("builtin.max", self.length(axis), 1)
                indices.append(self.element(axis, index % size))
                index = index // size
            return Group(tuple, tuple(indices[::-1]))
        if sequence.cls is reversed:
            return self.element(sequence.items[0], self.length(sequence) - 1 - index)
        if sequence.cls is enumerate:
            number = to_value(self.writer, _offset(index, self.symbol(sequence.items[1])))
            return Group(tuple, (number, self.element(sequence.items[0], index)))
        if not isinstance(index, Symbol):
            return sequence.items[index]
        count = len(sequence.items)
        call(REQUIRE, (index >= -count) & (index < count), error="IndexError", message="tuple index out of range")
        position = call(int, index) % count

        def pick(items: Sequence[object], first: int) -> object:
            if len(items) == 1:
                return items[0]
            half = len(items) // 2
            test = to_value(self.writer, position < first + half)
            return self.either(test, lambda: pick(items[:half], first), lambda: pick(items[half:], first + half))

        return pick(sequence.items, 0)

    def on_getitem(self, node: Node, container: Any, key: object) -> list[object]:
        if not isinstance(container, Group):
            return [self.apply(node, container, key)]
        if container.cls is not range:
            index = self.value(key)
            known = known_integer(index)
            in_range = known is not None and -len(container.items) <= known < len(container.items)
            return [self.element(container, known if in_range else Symbol(self.writer, index))]
        start, _, step = map(self.symbol, container.items)  # The only index that a range takes is `[::-1]`.
        bounds = start + (self.length(container) - 1) * step, start - step, -step
        return [Group(range, tuple(to_value(self.writer, bound) for bound in bounds))]
