"""`enumerate`, `zip`, `reversed`, `itertools.product` and tables, as values from which a loop can resume anywhere."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from graphmagic.ir.unmade import RowSource

MOST_GRID_AXES = 16
LONGEST_GRID_AXIS = 1 << 24  # `product` makes a tuple of each range, and may run out of memory.
LARGEST_GRID = (1 << 63) - 1  # Native code counts the steps in one word.


class _Record:
    def __iter__(self) -> Iterator[object]:
        return iterate_from(self, 0)


@dataclass(frozen=True, eq=False)
class Enumerated(_Record):
    stands_for: ClassVar[type] = enumerate
    fields: tuple[Any, ...]  # The sequence and the first number.


@dataclass(frozen=True, eq=False)
class Zipped(_Record):
    stands_for: ClassVar[type] = zip
    fields: tuple[Any, ...]
    as_written: Callable[[], object] | None = None  # If the user's own expression is no `zip`.


@dataclass(frozen=True, eq=False)
class Grid(_Record):
    stands_for: ClassVar[type] = itertools.product
    fields: tuple[range, ...]


@dataclass(frozen=True, eq=False)
class Reversed(_Record):
    """It is no view, which would dangle if its array were resized. It ends early if its next item has gone."""

    stands_for: ClassVar[type] = reversed
    fields: tuple[Any, ...]  # The sequence and its length at the start.


@dataclass(frozen=True, eq=False)
class Table(_Record):
    """The rows of a DataFrame, or other items that are made from arrays."""

    source: RowSource

    @property
    def fields(self) -> tuple[Any, ...]:
        return self.source, self.source.length, *self.source.arrays


RECORDS: dict[type, Any] = {each.stands_for: each for each in (Enumerated, Zipped, Grid, Reversed)} | {Table: Table}


@dataclass(frozen=True, eq=False)
class Resumed:
    """What is left of a sequence when a loop has taken some of its items."""

    sequence: Any
    taken: int

    def __iter__(self) -> Iterator[object]:
        return iterate_from(self.sequence, self.taken)


def iterate_from(sequence: Any, position: int) -> Iterator[object]:
    """Return the iterator that Python would hold after `position` steps."""
    if type(sequence) is Enumerated:
        inner, start = sequence.fields
        return enumerate(iterate_from(inner, position), start + position)
    if type(sequence) is Zipped:
        return zip(*(iterate_from(part, position) for part in sequence.fields), strict=False)
    if type(sequence) is Grid:
        return _rest_of_grid(sequence.fields, position) if position < length(sequence) else iter(())
    if type(sequence) is Reversed:
        return _rest_backwards(sequence.fields[0], sequence.fields[1] - 1 - position)
    if type(sequence) is Table:
        return sequence.source.rows_from(position)
    if type(sequence) is range:
        return iter(sequence[position:])
    iterator = iter(sequence)
    if position and iterator is not sequence:
        iterator.__setstate__(position)
    return iterator


def _rest_backwards(sequence: Any, index: int) -> Iterator[object]:
    if not 0 <= index < len(sequence):
        return iter(())
    iterator: Any = reversed(sequence)
    iterator.__setstate__(index)
    return iterator


def may_end_early(sequence: Any) -> bool:
    """Say whether its iterator could end before `length` says so."""
    is_nested = type(sequence) is Enumerated or type(sequence) is Zipped
    return type(sequence) is Reversed or (is_nested and any(map(may_end_early, sequence.fields)))


def has_table(sequence: Any) -> bool:
    is_nested = type(sequence) is Enumerated or type(sequence) is Zipped
    return type(sequence) is Table or (is_nested and any(map(has_table, sequence.fields)))


def _rest_of_grid(axes: tuple[range, ...], position: int) -> Iterator[object]:
    """The rest of the current row, then the rest of the current plane, and so on."""
    rests: list[range] = []
    for axis in reversed(axes):
        position, index = divmod(position, len(axis))
        rests.insert(0, axis[index:])
    current, last = [rest[:1] for rest in rests], len(axes) - 1
    pieces = [(*current[:at], rests[at][at < last :], *axes[at + 1 :]) for at in range(last, -1, -1)]
    return itertools.chain.from_iterable(itertools.starmap(itertools.product, pieces))


def length(sequence: Any) -> int:
    if type(sequence) is Enumerated:
        return length(sequence.fields[0])
    if type(sequence) is Zipped:
        return min(map(length, sequence.fields))
    if type(sequence) is Grid:
        return math.prod(map(length, sequence.fields))
    if type(sequence) is Reversed:
        return sequence.fields[1]
    if type(sequence) is Table:
        return sequence.source.length
    if type(sequence) is range:  # len() refuses a range of more than 2**63 items.
        return max(0, -((sequence.start - sequence.stop) // sequence.step))
    return len(sequence)
