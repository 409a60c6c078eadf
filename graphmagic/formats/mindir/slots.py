"""Carries a file's values through the value form's `if` and `loop`, which only take numbers and arrays.

Values travel as slots: a dict from a path to a leaf. A leaf that is not a number must be the same on every route.
A path that one route lacks is not needed after that route, so any value of the right type will do there.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphmagic.formats.errors import FormatError
from graphmagic.formats.mindir import limits
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node, Region, Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import ArrayType, ScalarType, Type, merge
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Symbol, to_symbol, to_value
from graphmagic.primitives.writer import GraphWriter

Path = tuple[int | str, ...]
Slots = dict[Path, Any]


@dataclass(frozen=True)
class _Items:
    count: int


def is_number(leaf: object) -> bool:
    return type(leaf) in (Symbol, bool, int, float)


def _join(a: object, b: object) -> object:
    """Each is a type, or a leaf that is not a number."""
    if isinstance(a, ScalarType) and isinstance(b, ScalarType) and a != b:
        common = np.result_type(*(each.cls() if each.is_python else each.dtype for each in (a, b)))
        return ScalarType(type(common.type().item()) if a.is_python and b.is_python else common.type)
    joined = merge(a, b) if isinstance(a, Type) and isinstance(b, Type) else a if a == b else None
    if joined is None and (a is not None or b is not None):
        both = (
            f"{a} on one route and {b} on another"
            if isinstance(a, Type) and isinstance(b, Type)
            else "different things"
        )
        raise FormatError(f"it has a branch or a loop that gives {both}, and graphmagic needs one type")
    return joined


def join(a: Slots, b: Slots) -> Slots:
    return a | {path: _join(a[path], kind) if path in a else kind for path, kind in b.items()}


class SlotWriter(GraphWriter):
    """Also stops a small file from making a great deal of work."""

    def __init__(self, size: int) -> None:
        super().__init__(Graph("loaded"))
        self.budget = min(limits.VISITS_PER_NODE * size + limits.SPARE_VISITS, limits.MOST_VISITS)
        self.depth = 0

    def spend(self, visits: int = 1) -> None:
        self.budget -= visits
        if self.budget < 0:
            raise FormatError("the graph is too large: its calls and loops unfold into too many nodes")

    def append(self, node: Node) -> None:
        self.spend()
        super().append(node)

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        if self.depth >= limits.DEEPEST_NESTING:
            raise FormatError(f"its branches, loops and recursive calls nest more than {limits.DEEPEST_NESTING} deep")
        self.depth += 1
        try:
            with super().inside(region):
                yield region
        finally:
            self.depth -= 1

    def pack(self, path: Path, tree: object) -> Slots:
        self.spend()
        if type(tree) is not tuple:
            return {path: tree}
        slots: Slots = {path: _Items(len(tree))}
        for place, item in enumerate(tree):
            slots |= self.pack((*path, place), item)
        return slots

    def unpack(self, path: Path, slots: Slots) -> Any:
        leaf = slots[path]
        return (
            tuple(self.unpack((*path, place), slots) for place in range(leaf.count)) if type(leaf) is _Items else leaf
        )

    def kinds(self, slots: Slots) -> Slots:
        """Put each number's type in its place."""
        self.spend(len(slots) // 8)
        types = {path: to_value(self, leaf).type for path, leaf in slots.items() if is_number(leaf)}
        return slots | {
            path: replace(each, layout=ANY_LAYOUT) if isinstance(each, ArrayType) else each
            for path, each in types.items()
        }

    def passed(self, slots: Slots, kinds: Slots) -> list[Value]:
        """Return a value for each type in `kinds`."""
        return [self._as(slots.get(path), kind) for path, kind in kinds.items() if isinstance(kind, Type)]

    def _as(self, leaf: Any, type_: Type) -> Value:
        if isinstance(type_, ArrayType):
            shape = constant(tuple(size or 0 for size in type_.shape))
            return self.apply("zeros", shape, dtype=type_.dtype) if leaf is None else leaf.value
        return self.apply(f"to.{type_}", constant(0) if leaf is None else to_value(self, leaf))

    def received(self, kinds: Slots, make: Callable[[Type], Value]) -> Slots:
        return {path: Symbol(self, make(kind)) if isinstance(kind, Type) else kind for path, kind in kinds.items()}

    def parameters(self, kinds: Slots) -> tuple[Region, Slots]:
        slots = self.received(kinds, Value)
        return Region([leaf.value for leaf in slots.values() if isinstance(leaf, Symbol)]), slots

    def branch(self, condition: Any, *routes: Callable[[], Slots]) -> Slots:
        if isinstance(condition, bool):
            return routes[not condition]()
        regions, ends = [Region(), Region()], []
        for region, route in zip(regions, routes, strict=True):
            with self.inside(region):
                ends.append(route())
        kinds = join(*map(self.kinds, ends))
        inner = {value for region in regions for node in region.nodes for value in node.outputs}
        unchanged = {}
        for path in kinds:
            first, second = (end.get(path, ends[1 - place].get(path)) for place, end in enumerate(ends))
            if _is_same(first, second) and getattr(first, "value", None) not in inner:
                unchanged[path] = first
        kinds = {path: kind for path, kind in kinds.items() if path not in unchanged}
        for region, end in zip(regions, ends, strict=True):
            with self.inside(region):
                self.emit(operations.YIELD, self.passed(end, kinds))
        return unchanged | self.received(kinds, self.emit(operations.IF, [condition.value], None, regions).add_output)

    def loop(self, first: Slots, test: Callable[[Slots], object], step: Callable[[Slots], Slots]) -> Slots:
        """The body is written again until the types of its state hold for every round."""
        kinds = self.kinds(first)
        while True:
            body, state = self.parameters(kinds)
            with self.inside(body):
                following = state | step(state)
                wider = join(kinds, self.kinds(following))
                if wider == kinds:
                    self.emit(operations.YIELD, self.passed(following, kinds))
                    break
            kinds = wider
        head, state = self.parameters(kinds)
        with self.inside(head):
            self.emit(operations.YIELD, [to_value(self, test(state))])
        node = self.emit(operations.LOOP, self.passed(first, kinds), None, [head, body])
        last = self.received(kinds, node.add_output)
        outside = _hoist(node)
        self.spend(sum(1 for _ in node.walk()) // 8)
        return last | {
            path: to_symbol(self, outside[leaf.value])
            for path, leaf in last.items()
            if isinstance(leaf, Symbol) and leaf.value in outside
        }


def _is_same(a: object, b: object) -> bool:
    return a.value is b.value if type(a) is type(b) is Symbol else a is b or (type(a) is type(b) is int and a == b)


def _hoist(loop: Node) -> dict[Value, Value]:
    """Take what the body never changes out of a loop's state. Return what stands in for each value that went."""
    test, body = loop.regions
    columns = [loop.inputs, test.parameters, body.parameters, body.nodes[-1].inputs, loop.outputs]
    rows = list(zip(*columns, strict=True))
    outside = {value: row[0] for row in rows if row[2] is row[3] for value in row[1:]}
    for place, column in enumerate(columns):
        column[:] = [row[place] for row in rows if row[2] is not row[3]]
    for node in loop.walk():
        node.inputs = [outside.get(value, value) for value in node.inputs]
    return outside
