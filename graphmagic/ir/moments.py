"""Dates and durations, which an island keeps as their number of ticks."""

import functools
import sys
from typing import Any, ClassVar

import numpy as np

from graphmagic.ir.unmade import Unmade

NAT = -(2**63)
_STEPS = {"ns": 1, "us": 1000, "ms": 1000, "s": 1000, "m": 60, "h": 60, "D": 24, "W": 7}
_IN_PANDAS = {"M": "Timestamp", "m": "Timedelta"}


class Moment(Unmade):
    """There is a subclass for each dtype, and another for pandas' class with that unit, which is never NaT."""

    dtype: ClassVar[np.dtype]
    nanoseconds: ClassVar[int]  # In a tick.
    in_pandas: ClassVar[Any]

    def __new__(cls, ticks: int) -> Any:
        made = np.int64(ticks).view(cls.dtype)
        return cls.in_pandas(made) if cls.in_pandas else made


def moment_class(dtype: object, *, in_pandas: bool = False) -> type[Moment] | None:
    """Months and years have no fixed length, and so no class. Neither has a dtype with a time zone."""
    if not isinstance(dtype, np.dtype) or dtype.kind not in "mM" or not dtype.isnative or dtype.metadata is not None:
        return None
    return _moment_class(dtype.str, getattr(sys.modules["pandas"], _IN_PANDAS[dtype.kind]) if in_pandas else None)


@functools.cache
def _moment_class(spelling: str, in_pandas: type | None) -> type[Moment] | None:
    dtype, nanoseconds = np.dtype(spelling), 1
    for unit, step in _STEPS.items():
        nanoseconds *= step
        if np.datetime_data(dtype) == (unit, 1):
            details = {"dtype": dtype, "nanoseconds": nanoseconds, "in_pandas": in_pandas}
            return type(in_pandas.__name__ if in_pandas else str(dtype), (Moment,), details)
    return None


def as_moment(value: Any) -> tuple[type[Moment], int] | None:
    """Return the class that stands for a date or a duration, and its ticks."""
    cls = type(value)
    if cls is not np.datetime64 and cls is not np.timedelta64:
        names = vars(sys.modules.get("pandas", sys))
        is_naive = cls is names.get("Timestamp") and value.tzinfo is None and not value.fold
        if not is_naive and cls is not names.get("Timedelta"):
            return None
        value = value.asm8
    found = moment_class(value.dtype, in_pandas=type(value) is not cls)
    return (found, int(value.view(np.int64))) if found else None
