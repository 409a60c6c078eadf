"""`enumerate` and `zip` over ranges and arrays, as values from which a loop can resume at any position."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, eq=False)
class Enumerated:
    stands_for: ClassVar[type] = enumerate
    fields: tuple[Any, ...]  # The sequence and the first number.


@dataclass(frozen=True, eq=False)
class Zipped:
    stands_for: ClassVar[type] = zip
    fields: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Resumed:
    """What is left of a sequence when a loop has taken some of its items."""

    sequence: Any
    taken: int

    def __iter__(self) -> Iterator[Any]:
        return iterate_from(self.sequence, self.taken)


def iterate_from(sequence: Any, position: int) -> Iterator[Any]:
    """Return the iterator that Python would hold after `position` steps."""
    if type(sequence) is Enumerated:
        inner, start = sequence.fields
        return enumerate(iterate_from(inner, position), start + position)
    if type(sequence) is Zipped:
        return zip(*(iterate_from(part, position) for part in sequence.fields), strict=False)
    if type(sequence) is range:
        return iter(sequence[position:])
    iterator = iter(sequence)
    if position:
        iterator.__setstate__(position)
    return iterator


def length(sequence: Any) -> int:
    if type(sequence) is Enumerated:
        return length(sequence.fields[0])
    if type(sequence) is Zipped:
        return min(map(length, sequence.fields))
    if type(sequence) is range:  # len() refuses a range of more than 2**63 items.
        return max(0, -((sequence.start - sequence.stop) // sequence.step))
    return len(sequence)
