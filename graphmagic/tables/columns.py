"""The values of one column or index as pandas iterates over them, but from any position."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from graphmagic.ir.locks import cached_property
from graphmagic.ir.moments import moment_class
from graphmagic.ir.unmade import Field
from graphmagic.tables import pandas_host as host
from graphmagic.tables.places import is_known_extension, is_native

DATES_AT_ONCE, FIRST_PIECE = 10_000, 16
PYTHON_CLASSES = {"b": bool, "i": int, "u": int, "f": float}


class Cells:
    """Those of a NumPy array, which pandas reads as it goes."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def field(self, name: Hashable) -> Field:
        return Field(name, type(self.at(0)), is_native(self.array.dtype))

    @property
    def numbers(self) -> Any:
        return self.array

    def at(self, position: int) -> object:
        return self.array.item(position)

    def rest(self, position: int) -> Iterator[object]:
        return map(self.array.item, range(position, len(self.array)))


class _Sliced(Cells):
    """Those of a sequence that gives Python's own objects, such as an array of text."""

    def at(self, position: int) -> object:
        return self.array[position]

    def rest(self, position: int) -> Iterator[object]:
        return iter(self.array[position:])


class Counted(_Sliced):
    """Those of a range."""

    def field(self, name: Hashable) -> Field:
        return Field(name, int, True)

    @cached_property
    def numbers(self) -> Any:
        return self.array.start + self.array.step * np.arange(len(self.array), dtype=np.int64)


class Dates(Cells):
    """pandas converts them a chunk at a time, and so misses what is written to the current chunk."""

    def __init__(self, array: Any, *, can_change: bool) -> None:
        super().__init__(array)
        self._chunks: dict[int, Any] = {}
        self._can_change, self._for_native_code = can_change, None

    def field(self, name: Hashable) -> Field:
        cls = moment_class(self.array.dtype, in_pandas=True)
        return Field(name, cls or type(self.array[0]), cls is not None)

    @property
    def numbers(self) -> Any:
        """There are none once the dates have been written to, so Python takes the other steps."""
        if not self._can_change:
            return _ticks(self.array)
        if self._for_native_code is None:
            self._for_native_code = self.array.copy()
            for number, chunk in self._chunks.items():
                self._for_native_code[number * DATES_AT_ONCE : (number + 1) * DATES_AT_ONCE] = chunk
        ticks = _ticks(self._for_native_code)
        return ticks if np.array_equal(ticks, _ticks(self.array)) else None

    def _chunk(self, position: int) -> Any:
        """If its start has been passed, that was in native code, and before any write."""
        number, offset = divmod(position, DATES_AT_ONCE)
        if number not in self._chunks:
            whole = self._for_native_code if offset and self._for_native_code is not None else self.array
            self._chunks[number] = whole[position - offset : position - offset + DATES_AT_ONCE].copy()
        return self._chunks[number]

    def at(self, position: int) -> object:
        return self._chunk(position)[position % DATES_AT_ONCE]

    def _pieces(self, position: int) -> Iterator[Any]:
        """They grow, since native code may take over at any step, and each date takes microseconds to make."""
        size = FIRST_PIECE
        while position < len(self.array):
            yield (piece := self._chunk(position)[position % DATES_AT_ONCE :][:size])
            position, size = position + len(piece), min(2 * size, DATES_AT_ONCE)

    def rest(self, position: int) -> Iterator[object]:
        return itertools.chain.from_iterable(self._pieces(position))


def _ticks(dates: Any) -> np.ndarray:
    return np.asarray(dates).view(np.int64)


@host.self_test
def _converts_dates_in_chunks() -> bool:
    """NaT is the quickest to convert."""
    dates = host.pandas().array(np.full(DATES_AT_ONCE + 1, "NaT", "M8[ns]"))
    taken = iter(dates)
    first = next(taken)
    dates[-2:] = np.datetime64(1, "D")
    stale, fresh = itertools.islice(taken, DATES_AT_ONCE - 2, None)
    return stale is first is not fresh


def cells_of(values: Any) -> Cells | None:
    """For a Series or an index that is not empty."""
    if host.is_class(type(values), "RangeIndex"):
        bounds = values.start, values.stop, values.step
        return Counted(range(*bounds)) if max(map(abs, bounds)) < 2**61 else None
    is_index = host.is_class(type(values), "Index", "DatetimeIndex", "TimedeltaIndex")
    if not is_index and not host.is_series(values):
        return None
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufcO":
        return Cells(values.to_numpy())
    if not is_known_extension(array := values.array):
        return None
    if array.dtype.kind not in "mM":
        return _Sliced(array[:])
    return Dates(array, can_change=not is_index) if is_index or _converts_dates_in_chunks() else None
