"""The places inside a DataFrame, a Series or an unusual array, and the lookups that native code calls Python for."""

from typing import Any

import numpy as np

from graphmagic.ir.moments import moment_class
from graphmagic.ir.observed import plain_dtype
from graphmagic.ir.places import MISSING, View, class_attribute
from graphmagic.tables import pandas_host as host
from graphmagic.tables.pandas_host import is_class, is_frame, is_series

# How a column is named: by "label", "attribute" or "position". A Series is its own column, with no key.
ColumnKey = tuple[str, str | int] | None
_SAFE_ARRAYS = ("DatetimeArray", "TimedeltaArray", "StringArray", "ArrowStringArray")


def is_native(dtype: object) -> bool:
    """Say whether its values are numbers of which native code can make Python's own."""
    is_plain = isinstance(dtype, np.dtype) and plain_dtype(dtype) is not None
    return is_plain and isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype not in (np.uint64, np.float16)


def is_known_extension(array: object) -> bool:
    return type(array).__name__ in _SAFE_ARRAYS and type(array).__module__.startswith("pandas.")


def takes_labels(index: Any, cls: type) -> bool:
    """Say whether a label of this class can only mean one position, and looking for it runs no code of the user's."""
    if not is_class(type(index), "Index", "RangeIndex", "DatetimeIndex"):
        return False
    if cls is str:
        fits = index.inferred_type == "string"
    elif cls is int or issubclass(cls, np.signedinteger):
        fits = cls is not np.timedelta64 and is_native(index.dtype) and index.dtype.kind == "i"
    else:
        fits = is_class(cls, "Timestamp") and is_class(type(index), "DatetimeIndex")
    return fits and index.is_unique


def may_be_label(cls: type, attribute: str) -> bool:
    """Say whether one of pandas' classes leaves an attribute's name to its labels."""
    return not attribute.startswith("_") and class_attribute(cls, attribute) is MISSING


def is_column_attribute(owner: Any, name: str) -> bool:
    """Say whether `owner.name` would look among its labels."""
    return may_be_label(type(owner), name) and name not in vars(owner)


def column_number(owner: Any, key: ColumnKey) -> int | None:
    if key is None:
        return 0 if is_series(owner) else None
    how, name = key
    if (
        not is_frame(owner)
        or host.has_altered_columns(owner)
        or (how == "attribute" and not is_column_attribute(owner, str(name)))
    ):
        return None
    columns = owner.columns
    if how == "position":
        return name % len(columns) if type(name) is int and -len(columns) <= name < len(columns) else None
    return columns.get_loc(name) if takes_labels(columns, type(name)) and name in columns else None


def _numbers(owner: Any, key: ColumnKey) -> Any:
    column = column_number(owner, key)
    array = None if column is None else host.storage(owner, column)
    if column is None or type(array) is not np.ndarray or not is_native(array.dtype):
        return MISSING
    view = array.view()
    if not host.writes_in_place(owner, column):
        view.flags.writeable = False
    return view


@host.self_test
def has_plain_elements() -> bool:
    frame = host.pandas().DataFrame({"x": [1.5, 2.5], "n": [7, 8]}, index=[4, 3])
    x, n = _numbers(frame, ("label", "x")), _numbers(frame, ("position", 1))
    x[1] = 3.5
    frame.loc[4, "n"] = 9
    column = frame["x"]
    given = frame.loc[3, "x"], frame.at[4, "n"], frame.iloc[1, 0], frame.iat[0, 1], column.iloc[1], column[3]
    expected = x[1], n[0], x[1], n[0], x[1], _numbers(column, None)[1]
    is_protected = not _numbers(frame, ("label", "x")).flags.writeable
    frame.at[3, "x"] = 4.5
    is_copied = column.iloc[1] == 3.5
    return repr(given) == repr(expected) == repr((np.float64(3.5), np.int64(9)) * 2 + (np.float64(3.5),) * 2) and (
        is_protected or not is_copied
    )


class Column(View):
    """The numbers of a column. They are read-only where pandas would do more than write to them."""

    def step(self, parent: Any) -> Any:
        return _numbers(parent, self.key) if has_plain_elements() else MISSING


class FirstLabel(View):
    """That of an index which counts up in ones."""

    def step(self, parent: Any) -> Any:
        index = parent.index
        if not len(index) or not takes_labels(index, int) or not index.is_monotonic_increasing:
            return MISSING
        first = int(index[0])
        return first if int(index[-1]) - first == len(index) - 1 else MISSING


class SortedLabels(View):
    """Those of an index as ascending integers, while it has ints or the dates of the class in the key."""

    def step(self, parent: Any) -> Any:
        index, cls = parent.index, self.key
        fits = moment_class(index.dtype, in_pandas=True) is cls if cls else index.dtype == np.int64
        is_stored = not is_class(type(index), "RangeIndex") and takes_labels(index, cls.in_pandas if cls else int)
        return np.asarray(index).view(np.int64) if fits and is_stored and index.is_monotonic_increasing else MISSING


class Length(View):
    def step(self, parent: Any) -> Any:
        return len(parent) if getattr(parent, "ndim", 0) else MISSING


class ClassInRow(View):
    """The class that a column's numbers have in `frame.iloc[i]`, where all the columns share one dtype."""

    def step(self, parent: Any) -> Any:
        is_safe = len(parent) and all(isinstance(each, np.dtype) or each == "str" for each in parent.dtypes)
        return type(parent.iloc[0].iloc[column_number(parent, self.key)]) if is_safe else MISSING


class Ticks(View):
    """An array of dates or durations as integers, while it has the dtype in the key."""

    def step(self, parent: Any) -> Any:
        return parent.view(np.int64) if moment_class(parent.dtype) is self.key else MISSING


class Unmapped(View):
    """A memory map as a plain array."""

    def step(self, parent: Any) -> Any:
        return parent.view(np.ndarray)


# Where pandas would do anything else, these raise LookupError, and Python then runs the statement.


def position_of(owner: Any, label: object) -> int:
    if not takes_labels(index := owner.index, type(label)):
        raise LookupError
    return int(index.get_loc(label))


def label_at(owner: Any, position: int) -> object:
    if not is_class(type(index := owner.index), "Index", "RangeIndex", "DatetimeIndex"):
        raise LookupError
    return index[position]


def element(owner: Any, how: str | None, name: Any, position: int) -> object:
    column = column_number(owner, (how, name) if how else None)
    if column is None or not has_plain_elements():
        raise LookupError
    array = host.storage(owner, column)
    if type(array) is not np.ndarray and not is_known_extension(array):
        raise LookupError
    return array[position]


def under_label(series: Any, label: str) -> object:
    return element(series, None, None, position_of(series, label))


def under_attribute(series: Any, name: str) -> object:
    if name == "name":
        return series.name
    if not is_column_attribute(series, name):
        raise LookupError
    return under_label(series, name)
