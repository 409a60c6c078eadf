"""Where a running loop is in what it runs over, in a form that both Python and native code can go on from."""

import collections
import functools
import itertools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphmagic.executor.tuning.policy import UNLIMITED
from graphmagic.ir import heap, sequences
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.sequences import (
    LARGEST_GRID,
    LONGEST_GRID_AXIS,
    MOST_GRID_AXES,
    Enumerated,
    Grid,
    Resumed,
    Reversed,
    Table,
    Zipped,
)
from graphmagic.tables.opening import as_table, open_method

BAR_UPDATE_SECONDS = 0.05
_RECORDS = tuple(sequences.RECORDS.values())
_SEQUENCES = (range, list, tuple, str, bytes, *_RECORDS)


def is_sequence(value: Any) -> bool:
    cls = type(value)
    return cls in _SEQUENCES or (cls is np.ndarray and value.ndim > 0)


def _is_range_or_array(value: object) -> bool:
    return is_sequence(value) and type(value) in (range, np.ndarray)


def open_iterable(function: Any, /, *arguments: Any, **keywords: object) -> object:
    """Call one of the usual iterators for a `for` statement, and give a sequence where that is the same."""
    if rows := open_method(function, arguments, keywords):
        return rows
    if function is enumerate and len(arguments) + len(keywords) <= 2 and keywords.keys() <= {"start"} and arguments:
        start = arguments[1] if len(arguments) > 1 else keywords.get("start", 0)
        if is_sequence(sequence := as_table(arguments[0])) and type(start) is int:
            return Enumerated((sequence, start))
        if is_progress_bar(arguments[0]) and type(start) is int:
            return _EnumeratedBarCursor(arguments[0], start)
    if (
        function is zip
        and arguments
        and not keywords
        and all(map(is_sequence, parts := tuple(map(as_table, arguments))))
    ):
        return Zipped(parts)
    if function is reversed and len(arguments) == 1 and not keywords:
        (sequence,) = arguments
        if type(sequence) is range:
            return sequence[::-1]
        if _is_range_or_array(sequence) or type(sequence) in (list, tuple, str):
            return Reversed((sequence, len(sequence)))
    if grid := _grid(function, arguments, keywords):
        return grid
    return function(*map(as_in_python, arguments), **keywords)


def as_in_python(opened: object) -> object:
    if type(opened) is _EnumeratedBarCursor:
        return opened.items
    if type(opened) is Table:
        return opened.source.as_written()
    if type(opened) is Zipped and opened.as_written:
        return opened.as_written()
    return sequences.iterate_from(opened, 0) if type(opened) in _RECORDS else opened


def _grid(function: object, axes: tuple[Any, ...], keywords: dict[str, object]) -> Grid | None:
    if function is np.ndindex and not keywords:
        sizes = axes[0] if len(axes) == 1 and type(axes[0]) is tuple else axes
        axes = tuple(range(size) if type(size) is int and size >= 0 else None for size in sizes)
    elif function is itertools.product and keywords.keys() <= {"repeat"}:
        axes *= repeat if type(repeat := keywords.get("repeat", 1)) is int and repeat <= MOST_GRID_AXES else 0
    else:
        return None
    are_short = all(type(axis) is range and sequences.length(axis) <= LONGEST_GRID_AXIS for axis in axes)
    fits = are_short and 0 < len(axes) <= MOST_GRID_AXES and sequences.length(Grid(axes)) <= LARGEST_GRID
    return Grid(axes) if fits else None


class Cursor:
    """That of a `while` loop, which has no end of its own. Python takes its steps from `items`."""

    is_foreign = False  # Taking an item may run any code.
    is_slow = False  # And it probably does.
    has_table = False  # Native code would not make its items.
    stretch = UNLIMITED  # The most steps that native code may take before it must catch up.

    def __init__(self) -> None:
        self.items: Iterator[Any] = itertools.repeat(None)
        self.taken = 0

    @property
    def is_at_end(self) -> bool:
        return False

    @property
    def remaining(self) -> int:
        """How many steps are known to be left."""
        return 0

    def for_native_code(self) -> tuple[object, ...]:
        """Return the values of the loop's cursor variables."""
        return ()

    def catch_up(self, taken: int, seconds: float) -> None:
        """Native code has gone on to this many items."""

    @property
    def ends_with_native_code(self) -> bool:
        return True

    def close(self) -> None:
        """Drop the iterator now, as Python's loop would, although a traceback may keep the cursor."""
        vars(self).clear()


class _SequenceCursor(Cursor):
    def __init__(self, sequence: object, taken: int) -> None:
        self.sequence, self.has_table = sequence, sequences.has_table(sequence)
        self.ended: list[None] = []
        self.catch_up(taken, 0.0)

    @property
    def is_at_end(self) -> bool:
        return self.remaining <= 0

    @property
    def remaining(self) -> int:
        return 0 if self.ended else sequences.length(self.sequence) - self.taken

    def for_native_code(self) -> tuple[object, ...]:
        return self.sequence, self.taken

    def catch_up(self, taken: int, seconds: float) -> None:
        self.taken, self.items = taken, sequences.iterate_from(self.sequence, taken)
        if sequences.may_end_early(self.sequence):
            self.items = _noting_the_end(self.items, self.ended)


def _noting_the_end(iterable: Any, ended: list[None]) -> Iterator[object]:
    """No reference leads back to the cursor, so a generator is closed as soon as the loop drops it."""
    return itertools.chain(iterable, iter(functools.partial(ended.append, None), None))


class _IteratorCursor(Cursor):
    """Native code takes its items from the very same iterator."""

    def __init__(self, iterator: Iterator[object]) -> None:
        self.ended: list[None] = []
        self.iterator, self.is_foreign = (
            iterator,
            type(type(iterator)) is not type or type(iterator) not in heap.ITERATORS,
        )
        self.is_slow = not any(type(iterator) is each for each in (*heap.SIMPLE_ITERATORS, *heap.ADAPTERS))
        items = iterator if heap.is_own_iterator(type(iterator)) else map(next, itertools.repeat(iterator))
        self.items, self.taken = _noting_the_end(items, self.ended), 0

    @property
    def is_at_end(self) -> bool:
        return bool(self.ended)

    @property
    def remaining(self) -> int:
        return 0 if self.is_foreign else operator.length_hint(self.iterator)

    def for_native_code(self) -> tuple[object, ...]:
        return self.iterator, self.taken

    def catch_up(self, taken: int, seconds: float) -> None:
        self.taken = taken


class _ProgressBarCursor(_IteratorCursor):
    """Native code runs over the sequence inside a tqdm bar, a stretch at a time, and then the bar is moved along."""

    def __init__(self, bar: Any) -> None:
        super().__init__(iter(bar))
        self.sequence, self.stretch, self.is_foreign, self.is_slow = bar.iterable, 1, False, False

    @property
    def remaining(self) -> int:
        return sequences.length(self.sequence) - self.taken

    @property
    def ends_with_native_code(self) -> bool:
        return False

    def for_native_code(self) -> tuple[object, ...]:
        """Threads would take all of a range at once. A view of an array would dangle if that were resized."""
        is_range = type(self.sequence) is range
        return self.sequence[: self.taken + self.stretch] if is_range else self.sequence, self.taken

    def catch_up(self, taken: int, seconds: float) -> None:
        collections.deque(itertools.islice(self.items, taken - self.taken), maxlen=0)
        self.taken, self.stretch = taken, self.stretch * (4 if seconds < BAR_UPDATE_SECONDS / 4 else 1)


class _EnumeratedBarCursor(_ProgressBarCursor):
    def __init__(self, bar: object, start: int) -> None:
        super().__init__(bar)
        self.items, self.start = enumerate(self.items, start), start

    def for_native_code(self) -> tuple[object, ...]:
        stretch, taken = super().for_native_code()
        return Enumerated((stretch, self.start)), taken


def is_progress_bar(value: object) -> bool:
    module = getattr(class_attribute(type(value), "__iter__"), "__module__", None)
    return module in ("tqdm.std", "tqdm.notebook") and _is_range_or_array(vars(value).get("iterable"))


def cursor_over(iterable: Any) -> Cursor:
    if iterable is MISSING:
        return Cursor()
    if type(iterable) is _EnumeratedBarCursor:
        return iterable
    if type(iterable) is Resumed:
        is_indexed = is_sequence(iterable.sequence)
        return _SequenceCursor(iterable.sequence, iterable.taken) if is_indexed else _IteratorCursor(iterable.sequence)
    if is_sequence(sequence := as_table(iterable)):
        return _SequenceCursor(sequence, 0)
    return _ProgressBarCursor(iterable) if is_progress_bar(iterable) else _IteratorCursor(iter(iterable))
