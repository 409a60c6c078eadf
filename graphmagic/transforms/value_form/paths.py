"""What is known on one path through a function, and how two paths join."""

import enum
import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.types import INT, ArrayType, Type
from graphmagic.primitives.inference import constant
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.aliases import Buffer, Memory, Reference, Unusable
from graphmagic.transforms.value_form.control import common_type, convert, placeholder


class Status(enum.IntEnum):
    RUNNING = 0
    CONTINUING = 1
    BREAKING = 2
    RETURNING = 3
    BROKEN = 4  # The loop has ended by a `break`, so its `else` clause is skipped.
    ENDED = 5  # A test that was moved into the loop's body has failed.


@dataclass(frozen=True)
class Group:
    """A tuple, list, slice, range, `enumerate`, `zip`, `reversed` or `product`, whose items are followed one by one."""

    cls: type
    items: tuple[Any, ...]


Item = Value | Reference | Group | Unusable  # What is known of a value of the old graph.


@dataclass
class Path:
    """`slots` holds the variables: each is a Value, a Reference, a Group or Unusable.

    A path that has raised has no status.
    """

    memory: Memory
    slots: dict[Any, Any] = field(default_factory=dict)
    statuses: frozenset[Status] = frozenset({Status.RUNNING})
    status: Value = field(default_factory=lambda: constant(0))

    def copy(self) -> "Path":
        memory = Memory(self.memory.writer, dict(self.memory.contents))
        return Path(memory, dict(self.slots), self.statuses, self.status)

    def narrow(self, *statuses: Status) -> None:
        self.statuses = frozenset(statuses)
        if len(self.statuses) == 1:
            self.status = constant(int(statuses[0]))


def _same(a: object, b: object) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a.value is b.value or (a.type == b.type and not isinstance(a.type, ArrayType) and repr(a) == repr(b))
    if isinstance(a, Reference) and isinstance(b, Reference) and not a.base and not b.base:
        return a.buffer is b.buffer
    return a is b


def _describe(item: Any, path: Path) -> str:
    if isinstance(item, Group):
        return f"a {item.cls.__name__} of {len(item.items)}"
    held = path.memory.contents[item.buffer] if isinstance(item, Reference) else item
    return "a view" if getattr(item, "base", None) or isinstance(held, Unusable) else str(held.type)


class Join:
    """Joins two paths that parted at `before`. Each is given with the region that it ends.

    A value that differs between them goes through a channel: an output of an `if`, or a loop's state.
    """

    def __init__(self, writer: GraphWriter, before: Path, *ends: tuple[Path, Region]) -> None:
        self.writer, self.before = writer, before
        self.regions = [region for _, region in ends]
        self.paths = {side: path for side, (path, _) in enumerate(ends) if path.statuses}
        self.channels: dict[Hashable, tuple[Value, dict[int, Value]]] = {}
        self.outline: dict[
            object, object
        ] = {}  # Equal for two joins that differ only in the identity of their channels.
        self.new_buffers: dict[Hashable, tuple[Buffer, dict[int, Buffer]]] = {}
        self.joined = Path(Memory(writer, {}))
        self._join_status()
        for buffer, held in before.memory.contents.items():
            found = {side: path.memory.contents[buffer] for side, path in self.paths.items()}
            unchanged = all(each is held for each in found.values())
            self.joined.memory.contents[buffer] = held if unchanged else self._channel(buffer, found)
        for key in dict.fromkeys(key for path in self.paths.values() for key in path.slots):
            found = {side: path.slots[key] for side, path in self.paths.items() if key in path.slots}
            self.joined.slots[key] = self._item((key,), found, before.slots.get(key))
        self._relate_buffers()

    def _join_status(self) -> None:
        self.joined.narrow(*{status for path in self.paths.values() for status in path.statuses})
        self.outline[Status] = self.joined.statuses
        if len(self.joined.statuses) > 1:
            self.joined.status = Value(INT)
            self.channels[Status] = self.joined.status, {side: path.status for side, path in self.paths.items()}

    def _channel(self, key: object, found: dict[int, Any]) -> Value | Unusable:
        unusable = next((each for each in found.values() if isinstance(each, Unusable)), None)
        common = None if unusable else common_type(*(value.type for value in found.values()))
        self.outline[key] = common
        if common is None:
            return (
                Unusable(unusable.sentence) if unusable else self._conflict([str(each.type) for each in found.values()])
            )
        self.channels[key] = Value(common), found
        return self.channels[key][0]

    def _conflict(self, kinds: list[str]) -> Unusable:
        where = f"after line {self.writer.span.line}"
        return Unusable(
            f"This uses a value that is {' or '.join(kinds)} {where}. Give it one type and rank on every path."
        )

    def _item(self, key: tuple[object, ...], found: dict[int, Any], earlier: object) -> object:
        first, *others = items = list(found.values())
        if all(
            isinstance(item, Group) and (item.cls, len(item.items)) == (first.cls, len(first.items)) for item in items
        ):
            olds = earlier.items if isinstance(earlier, Group) else ()
            columns = itertools.zip_longest(range(len(first.items)), olds[: len(first.items)])
            self.outline[key] = first.cls, len(first.items)
            parts = [
                self._item((*key, at), {side: found[side].items[at] for side in found}, old) for at, old in columns
            ]
            return Group(first.cls, tuple(parts))
        is_whole = isinstance(first, Reference) and not first.base and first.buffer in self.before.memory.contents
        is_fixed = isinstance(first, Constant) and (others or common_type(first.type) is None)
        if all(_same(first, other) for other in others) and (others or is_whole or is_fixed or _same(first, earlier)):
            self.outline[key] = first.buffer if is_whole else "unchanged"
            return first
        if any(isinstance(item, Group) for item in items) and not any(isinstance(item, Unusable) for item in items):
            self.outline[key] = None
            return self._conflict([_describe(found[side], self.paths[side]) for side in found])
        values = {side: self._read(side, item) for side, item in found.items()}
        joined = self._channel(key, values)
        if not isinstance(joined, Value) or not isinstance(joined.type, ArrayType):
            return joined
        sources = {side: item.buffer for side, item in found.items() if isinstance(item, Reference)}
        reference = self.joined.memory.allocate(joined, any(buffer.external for buffer in sources.values()))
        self.new_buffers[key] = reference.buffer, sources
        return reference

    def _read(self, side: int, item: object) -> object:
        with self.writer.inside(self.regions[side]):
            return self.paths[side].memory.read(item) if isinstance(item, Reference) else item

    def _relate_buffers(self) -> None:
        """Two arrays may share memory after the join if they may on one of the paths."""
        for key, (buffer, sources) in self.new_buffers.items():
            reached = {each for source in sources.values() for each in (source, *source.overlaps)}
            related: dict[Hashable, Buffer] = {old: old for old in reached & self.before.memory.contents.keys()}
            for other_key, (other, others) in self.new_buffers.items():
                if other is not buffer and any(
                    side in others and sources[side].may_be(others[side]) for side in sources
                ):
                    related[other_key] = other
            self.outline[key, Buffer] = buffer.external, set(related)
            for other in related.values():
                buffer.overlap(other)

    def passed(self, side: int, keys: list[object]) -> list[Value]:
        """Write, in one side's region, the values that it gives to these channels."""
        with self.writer.inside(self.regions[side]):
            return [
                convert(self.writer, found[side], joined.type)
                if side in found
                else placeholder(self.writer, joined.type)
                for joined, found in map(self.channels.__getitem__, keys)
            ]

    @property
    def values(self) -> list[Value]:
        return [joined for joined, _ in self.channels.values()]

    @property
    def types(self) -> list[Type]:
        return [value.type for value in self.values]
