"""The user's pandas, which is never imported here, and every use of its private parts.

What relies on them is compared with pandas' public behaviour when it is first used. A mismatch only costs speed.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir.own_warnings import OwnWarnings

_OPTIONS = ("future.python_scalars", "future.infer_string", "mode.copy_on_write")


def pandas() -> Any:
    return sys.modules.get("pandas")


def is_class(cls: object, *names: str) -> bool:
    """A subclass does not count."""
    module = pandas()
    return module is not None and any(cls is vars(module).get(name) for name in names)


def is_frame(value: object) -> bool:
    return is_class(type(value), "DataFrame")


def is_series(value: object) -> bool:
    return is_class(type(value), "Series")


@functools.cache
def _live_options() -> list[str]:
    """One that has no effect any more warns when it is read."""
    return [name for name in _OPTIONS if _succeeds(functools.partial(_can_read, name))]


def _can_read(option: str) -> bool:
    pandas().get_option(option)
    return True


def _succeeds(test: Callable[[], bool]) -> bool:
    try:
        with OwnWarnings("error"), np.errstate(all="ignore"):
            return bool(test())
    except Exception:
        return False


def self_test(test: Callable[[], bool]) -> Callable[[], bool]:
    """The test runs once for each setting of the options that change what pandas gives."""
    verdict = functools.cache(lambda options: "warn" not in options and _succeeds(test))
    return functools.wraps(test)(lambda: verdict(tuple(map(pandas().get_option, _live_options()))))


def copies_on_write() -> bool:
    return "mode.copy_on_write" not in _live_options() or pandas().get_option("mode.copy_on_write") is True


def storage(owner: Any, column: int) -> Any:
    """Return the array or extension array behind a column of a frame, or behind a Series."""
    return owner._get_column_array(column) if owner.ndim == 2 else owner._values


def writes_in_place(owner: Any, column: int) -> bool:
    """Say whether assigning one element would only change that memory, with no copy and no warning."""
    if copies_on_write():
        return owner._mgr._has_no_reference(column)
    cache = owner._item_cache  # A write would make those that are in use let go of their frame.
    is_in_use = any(sys.getrefcount(cache[label]) > 2 for label in cache)
    return owner._is_copy is None and not hasattr(owner, "_cacher") and not is_in_use


def has_altered_columns(owner: Any) -> bool:
    """Before copy-on-write, a frame keeps the Series of its columns, and they may have been changed on their own."""
    cached = vars(owner).get("_item_cache", {}).items()
    return any(each.name != label or each.index is not owner.index or each.attrs for label, each in cached)


def is_one_block(frame: Any) -> bool:
    """Then `values` is a view."""
    return frame._mgr.is_single_block


def tie(row: Any, frame: Any) -> None:
    """While a row of `iterrows` lives, a write to its frame makes a copy."""
    if is_one_block(frame) and copies_on_write():
        row._mgr.add_references(frame._mgr)


def refill(row: Any, values: np.ndarray, label: object) -> Any:
    """`apply` passes one Series again and again."""
    row._mgr.set_values(values)
    object.__setattr__(row, "_name", label)
    return row


def uses_numexpr(size: int) -> bool:
    """Its powers are not NumPy's."""
    expressions = sys.modules.get("pandas.core.computation.expressions")
    return getattr(expressions, "USE_NUMEXPR", True) and size > getattr(expressions, "_MIN_ELEMENTS", -1)
