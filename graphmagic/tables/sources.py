"""The rows that `iterrows`, `itertuples`, `apply` and plain iteration give, from any position."""

import collections
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphmagic.ir.locks import cached_property
from graphmagic.ir.moments import Moment, moment_class
from graphmagic.ir.sequences import Table
from graphmagic.ir.unmade import Field, Form, RowSource, Schema
from graphmagic.tables import pandas_host as host
from graphmagic.tables.columns import PYTHON_CLASSES, Cells, Dates, cells_of
from graphmagic.tables.places import is_known_extension, is_native

MOST_COLUMNS, TUPLES_REMEMBERED = 100, 64


class _Tuples(RowSource):
    """With no `make`, an item is the value of the only column."""

    def __init__(self, columns: list[Cells], make: Callable[..., object] | None, written: Callable[[], object]) -> None:
        self.columns, self.make, self.length, self._written = columns, make, len(columns[0].array), written
        self._made: dict[int, object] = {}

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        pairs = zip(self.columns, self.schema.fields, strict=True)
        return tuple(column.numbers for column, field in pairs if field.is_numeric)

    def rows_from(self, position: int) -> Iterator[object]:
        vars(self).pop("_written", None)  # pandas' iterator holds only arrays. Their owner would make a write copy.
        rests = [column.rest(position) for column in self.columns]
        if self.make is None:
            return rests[0]
        return zip(*rests, strict=True) if self.make is tuple else map(self.make, zip(*rests, strict=True))

    def row(self, position: int, numbers: tuple[Any, ...]) -> object:
        """Two variables may hold the same tuple."""
        if position not in self._made:
            self._made = {} if len(self._made) >= TUPLES_REMEMBERED else self._made
            self._made[position] = self._row(position, numbers)
        return self._made[position]

    def _row(self, position: int, numbers: tuple[Any, ...]) -> object:
        taken, pairs = iter(numbers), zip(self.columns, self.schema.fields, strict=True)
        values = [_made(field.cls, next(taken)) if field.is_numeric else column.at(position) for column, field in pairs]
        return self.make(values) if self.make else values[0]

    def value(self, field: int, position: int) -> object:
        return self.columns[field].at(position)

    def as_written(self) -> Any:
        return self._written()


def _made(cls: type, number: Any) -> object:
    return cls(number) if issubclass(cls, Moment) else number.item()


def values_of(values: Any) -> Table | None:
    """For a Series or an index."""
    if not len(values) or (cells := cells_of(values)) is None:
        return None
    field = cells.field(None)
    is_label = isinstance(cells, Dates) and not host.is_series(values) and not field.is_numeric
    schema = Schema(Form.LABEL if is_label else Form.VALUE, (field,))
    return Table(_Tuples.with_schema(schema)([cells], None, lambda: values))


def _has_plain_columns(frame: Any) -> bool:
    columns = frame.columns
    fits = len(frame) and 0 < len(columns) <= MOST_COLUMNS and host.is_class(type(columns), "Index", "RangeIndex")
    return bool(fits) and set(map(type, columns)) in ({str}, {int}) and columns.is_unique


def tuples_of(frame: Any, index: object = True, name: object = "Pandas") -> Table | None:
    if type(index) is not bool or not (name is None or (type(name) is str and name.isidentifier())):
        return None
    if not _has_plain_columns(frame):
        return None
    parts = [frame.index] * index + [frame.iloc[:, number] for number in range(len(frame.columns))]
    columns = list(filter(None, map(cells_of, parts)))
    if len(columns) < len(parts):
        return None
    names: Sequence[str] = ["Index"] * index + list(frame.columns)
    make: Callable[..., object] = tuple
    if isinstance(name, str):
        cls: Any = collections.namedtuple(name, names, rename=True, module=frame.itertuples.__module__)  # type: ignore[misc]
        names, make = cls._fields, cls._make
    fields = tuple(column.field(each) for column, each in zip(columns, names, strict=True))
    schema = Schema(Form.NAMED_TUPLE if name else Form.TUPLE, fields)
    return Table(_Tuples.with_schema(schema)(columns, make, functools.partial(frame.itertuples, index, name)))


class _SeriesRows(RowSource):
    def __init__(self, frame: Any, values: np.ndarray, labels: Cells) -> None:
        self.frame, self.values, self.labels, self.length = frame, values, labels, len(values)
        self.names = frame.columns
        self._made: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # pandas' generator holds its latest row, which makes a write to such a frame copy it first.
        self._latest = frame.copy(deep=False) if host.is_one_block(frame) and host.copies_on_write() else None

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        numeric = [(number, field.cls) for number, field in enumerate(self.schema.fields) if field.is_numeric]
        return tuple(self.values[:, number].astype(cls, copy=False) for number, cls in numeric)

    def _make(self, values: np.ndarray, label: object) -> Any:
        row = self._latest = host.pandas().Series(values, index=self.names, name=label).__finalize__(self.frame)
        host.tie(row, self.frame)
        return row

    def rows_from(self, position: int) -> Iterator[object]:
        return map(self._make, self.values[position:], self.labels.rest(position))

    def row(self, position: int, numbers: tuple[Any, ...]) -> object:
        """Two variables may hold the same row."""
        if (row := self._made.get(position)) is None:
            is_live = self.schema.is_view or self.values.dtype == object
            values = self.values[position] if is_live else np.array(numbers, self.values.dtype)
            row = self._made[position] = self._make(values, self.labels.at(position))
        return row

    def value(self, field: int, position: int) -> object:
        return self.values[position, field] if field < len(self.names) else self.labels.at(position)

    def as_written(self) -> Any:
        return self.frame.iterrows()


class _ReusedRows(_SeriesRows):
    """For a function that only reads its row."""

    def __init__(self, frame: Any, values: np.ndarray, labels: Cells) -> None:
        super().__init__(frame, values, labels)
        self._latest = frame.iloc[0]

    def _make(self, values: np.ndarray, label: object) -> Any:
        return host.refill(self._latest, values, label)

    def row(self, position: int, numbers: tuple[Any, ...]) -> object:
        return self._make(self.values[position], self.labels.at(position))


def rows_of(frame: Any, *, is_reused: bool = False) -> Table | None:
    if not _has_plain_columns(frame) or (labels := cells_of(frame.index)) is None:
        return None
    columns = [host.storage(frame, number) for number in range(len(frame.columns))]
    if not all(type(each) is np.ndarray or is_known_extension(each) for each in columns):
        return None
    if not (numeric := [each for each in columns if is_native(each.dtype)]):
        return None
    values = frame.values
    if values.dtype == object:
        # pandas makes dates or text of a row that has no number in it.
        if not is_reused and functools.reduce(np.logical_and, (each != each for each in numeric)).any():
            return None
        fields = [
            Field(name, PYTHON_CLASSES[each.dtype.kind], True)
            if is_native(each.dtype)
            else Field(name, type(first), False)
            for name, each, first in zip(frame.columns, columns, values[0], strict=True)
        ]
    elif is_native(values.dtype):
        fields = [Field(name, values.dtype.type, True) for name in frame.columns]
    else:
        return None
    is_view = host.is_one_block(frame) and (is_reused or not host.copies_on_write())
    schema = Schema(Form.SERIES, (*fields, Field(None, type(labels.at(0)), False)), is_view, is_reused)
    return Table((_ReusedRows if is_reused else _SeriesRows).with_schema(schema)(frame, values, labels))


class _Elements(RowSource):
    """Those of a structured array, or of an array of dates or durations."""

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.length = array, len(array)

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:  # type: ignore[override]
        numeric = [field.name for field in self.schema.fields if field.is_numeric]
        parts = [self.array if name is None else self.array[str(name)] for name in numeric]
        return tuple(each.view(np.int64) if each.dtype.kind in "mM" else each for each in parts)

    def rows_from(self, position: int) -> Iterator[object]:
        return map(self.array.__getitem__, range(position, self.length))

    def row(self, position: int, numbers: tuple[Any, ...]) -> object:
        return self.array[position]

    def value(self, field: int, position: int) -> object:
        return self.array[position][field]

    def as_written(self) -> Any:
        return self.array


def _field_of(name: str | None, part: np.ndarray) -> Field:
    cls = moment_class(part.dtype) or (part.dtype.type if is_native(part.dtype) else None)
    return (
        Field(name, cls, True) if cls and part.ndim == 1 and part.flags.aligned else Field(name, type(part[0]), False)
    )


def elements_of(array: np.ndarray) -> Table | None:
    names = array.dtype.names
    if array.ndim != 1 or not len(array):
        return None
    if names and len(names) <= MOST_COLUMNS and array.dtype.type is np.void:
        schema = Schema(Form.RECORD, tuple(_field_of(name, array[name]) for name in names), is_view=True)
    elif moment_class(array.dtype) and array.flags.aligned:
        schema = Schema(Form.VALUE, (_field_of(None, array),))
    else:
        return None
    return Table(_Elements.with_schema(schema)(array))
