"""Turns what a loop runs over into a table, where that gives the same items as pandas or NumPy would."""

import contextlib
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from graphmagic.ir.places import MISSING, View
from graphmagic.ir.sequences import Table, Zipped
from graphmagic.tables import pandas_host as host
from graphmagic.tables import sources


def _samples() -> list[Any]:
    make = host.pandas().DataFrame
    return [make({"x": [0.5, 1.5], "n": [1, 2]}, index=[7, 3]), make({"x": [0.5, 1.5], "s": ["a", "b"]})]


def _seen(row: Any) -> str:
    return repr((row.name, row.dtype, [*row.index], row["x"], row.iloc[-1]))


@host.self_test
def _gives_the_same_rows() -> bool:
    def after_a_write(open_rows: Callable[[Any], Any]) -> list[float]:
        frame = host.pandas().DataFrame({"x": [0.5, 1.5]})
        rows = iter(open_rows(frame))
        first = next(rows)
        frame.iloc[:, 0] = 9.0
        return [first[1]["x"], next(rows)[1]["x"]]

    def seen(pairs: Any) -> list[object]:
        return [(repr(label), _seen(row)) for label, row in pairs]

    are_alike = all(seen(_pairs_of(frame)) == seen(frame.iterrows()) for frame in _samples())
    return are_alike and after_a_write(_pairs_of) == after_a_write(host.pandas().DataFrame.iterrows)


@host.self_test
def _gives_the_same_tuples() -> bool:
    def seen(open_rows: Callable[[Any], Any]) -> str:
        frame = _samples()[1]
        rows = iter(open_rows(frame))
        first = next(rows)
        frame.iat[1, 0] = 9.0
        return repr((first, next(rows), type(first)))

    return seen(sources.tuples_of) == seen(host.pandas().DataFrame.itertuples)


@host.self_test
def _gives_the_same_values() -> bool:
    series = host.pandas().Series([0.5, 1.5], index=[7, 3])
    return all(repr([*(sources.values_of(each) or ())]) == repr([*each]) for each in (series, series.index))


@host.self_test
def _applies_alike() -> bool:
    def seen(frame: Any) -> list[str]:
        return list(map(_seen, sources.rows_of(frame, is_reused=True) or ()))

    return all(seen(frame) == frame.apply(_seen, axis=1).tolist() for frame in _samples())


def _pairs_of(frame: Any) -> Zipped | None:
    if (rows := sources.rows_of(frame)) is None:
        return None
    return Zipped((_values_of(frame.index), rows), as_written=frame.iterrows)


def _values_of(values: Any) -> object:
    if host.is_class(type(values), "RangeIndex"):
        return range(values.start, values.stop, values.step)
    return sources.values_of(values)


def as_table(iterable: Any) -> Any:
    """Return a sequence with the same items as a Series, an index or an unusual array, or else the iterable itself."""
    cls = type(iterable)
    if cls is np.ndarray:
        return (iterable.dtype.kind in "VmM" and sources.elements_of(iterable)) or iterable
    if host.is_class(cls, "Series", "Index", "RangeIndex", "DatetimeIndex") and _gives_the_same_values():
        return sources.values_of(iterable) or iterable
    return iterable


def pandas_method(function: object, cls: str, *names: str) -> tuple[Any, str] | None:
    """Return the owner and the name of one of these methods, if it is pandas' own."""
    if type(function) is not MethodType or not host.is_class(type(function.__self__), cls):
        return None
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", "")
    return (function.__self__, name) if name in names and str(module).startswith("pandas.") else None


def open_method(function: object, arguments: tuple[object, ...], keywords: dict[str, object]) -> Table | Zipped | None:
    """For a call of `iterrows` or `itertuples`."""
    frame, name = pandas_method(function, "DataFrame", "iterrows", "itertuples") or (None, None)
    if name == "iterrows" and not arguments and not keywords and _gives_the_same_rows():
        return _pairs_of(frame)
    if name == "itertuples" and _gives_the_same_tuples():
        with contextlib.suppress(TypeError, ValueError):  # pandas will say what is wrong with the arguments.
            return sources.tuples_of(frame, *arguments, **keywords)
    return None


def rows_to_apply(frame: Any) -> Table | None:
    return sources.rows_of(frame, is_reused=True) if _applies_alike() else None


class Records(View):
    """A structured array, as a table."""

    def step(self, parent: Any) -> Any:
        return (parent.dtype.names and sources.elements_of(parent)) or MISSING
