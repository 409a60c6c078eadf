"""Makes the Series that pandas would have made of an array which a kernel has computed from columns."""

import functools
from typing import Any

import numpy as np

from graphmagic.tables import pandas_host as host


def _are_aligned(first: Any, other: Any) -> bool:
    are_ranges = host.is_class(type(first), "RangeIndex") and type(other) is type(first)
    return first.is_(other) or (are_ranges and first.equals(other))


def require_plain(has_power: bool, *owners: Any) -> None:
    """Raise LookupError unless pandas would do no more than compute on the arrays of these frames and Series."""
    first = owners[0].index
    for owner in owners:
        is_marked = owner.attrs or not owner.flags.allows_duplicate_labels
        name = owner.name if owner.ndim == 1 else None
        if is_marked or not _are_aligned(first, owner.index) or not (name is None or type(name) is str):
            raise LookupError
    if (has_power and host.uses_numexpr(len(first))) or not _makes_the_same_series():
        raise LookupError


@functools.cache
def _shares_its_index(rank: int) -> bool:
    frame = host.pandas().DataFrame({"x": [0.5]})
    owner = frame if rank == 2 else frame["x"]
    return ((owner["x"] if rank == 2 else owner) + 1).index is owner.index


def series_of(values: np.ndarray, first: Any, *named: Any) -> Any:
    """`named` has the label of each operand that is a column, and each that is a Series."""
    names = {each if type(each) is str else each.name for each in named}
    index = first.index if _shares_its_index(first.ndim) else first.index.view()
    return host.pandas().Series(values, index=index, name=names.pop() if len(names) == 1 else None, copy=False)


@host.self_test
def _makes_the_same_series() -> bool:
    frame = host.pandas().DataFrame({"x": [0.5, 2.0], "n": [1, 3]}, index=[5, 2])
    x, n = frame["x"], frame["n"]
    pairs = [
        (series_of(np.array([0.5, 6.0]), frame, "x", "n"), x * n),
        (series_of(np.array([np.nan, 2.0]), n, n), n.diff()),
        (series_of(np.array([np.nan, 1.0]), x, x), x.clip(lower=1).shift(1)),
    ]
    return all(ours.equals(theirs) and ours.name == theirs.name for ours, theirs in pairs)
