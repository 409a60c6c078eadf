"""The values of one column or index as pandas iterates over them, but from any position."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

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

    def numbers(self) -> np.ndarray:
        return self.array

    def at(self, position: int) -> object:
        return self.array.item(position)

    def rest(self, position: int) -> Iterator[object]:
        return map(self.array.item, range(position, len(self.array)))


class Counted(Cells):
    """Those of a range."""

    def field(self, name: Hashable) -> Field:
        return Field(name, int, True)

    def numbers(self) -> np.ndarray:
        return self.array.start + self.array.step * np.arange(len(self.array), dtype=np.int64)

    def at(self, position: int) -> object:
        return self.array[position]

    def rest(self, position: int) -> Iterator[object]:
        return iter(self.array[position:])


class _Texts(Cells):
    def at(self, position: int) -> object:
        return self.array[position]

    def rest(self, position: int) -> Iterator[object]:
        return iter(self.array[position:])


class Dates(Cells):
    """pandas converts them a chunk at a time, and so misses what is written to the current chunk."""

    def __init__(self, array: Any) -> None:
        super().__init__(array)
        self._chunks: dict[int, Any] = {}

    def field(self, name: Hashable) -> Field:
        return Field(name, type(self.array[0]), False)

    def _chunk(self, number: int) -> Any:
        if number not in self._chunks:
            self._chunks[number] = self.array[number * DATES_AT_ONCE : (number + 1) * DATES_AT_ONCE].copy()
        return self._chunks[number]

    def at(self, position: int) -> object:
        return self._chunk(position // DATES_AT_ONCE)[position % DATES_AT_ONCE]

    def _pieces(self, position: int) -> Iterator[Any]:
        """They grow, since native code may take over at any step, and each date takes microseconds to make."""
        size = FIRST_PIECE
        while position < len(self.array):
            number, offset = divmod(position, DATES_AT_ONCE)
            yield (piece := self._chunk(number)[offset : offset + size])
            position, size = position + len(piece), min(2 * size, DATES_AT_ONCE)

    def rest(self, position: int) -> Iterator[object]:
        return itertools.chain.from_iterable(self._pieces(position))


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
        return _Texts(array[:])
    return Dates(array) if is_index or _converts_dates_in_chunks() else None
