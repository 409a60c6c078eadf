"""Keeps from the user the warnings that the compiler causes when it tries out their code."""

import threading
import warnings
from typing import Any


def filters_in_force() -> list[Any]:
    """From Python 3.14, a context can have filters of its own."""
    return warnings._get_filters() if hasattr(warnings, "_get_filters") else warnings.filters  # type: ignore[return-value]


class OwnWarnings:
    """Inside it, this thread's warnings meet `action`, which is "ignore" or "error".

    `catch_warnings` would make Python forget which warnings it has shown, and would silence other threads.
    """

    def __init__(self, action: str) -> None:
        self._filter = action, self, Warning, None, 0

    def __enter__(self) -> None:
        self._thread: int | None = threading.get_ident()
        self._filters = filters_in_force()
        self._filters.insert(0, self._filter)

    def __exit__(self, *_: object) -> None:
        self._thread = None  # Another thread may have copied the filters.
        if self._filter in self._filters:
            self._filters.remove(self._filter)

    def match(self, message: str) -> bool:
        """Stand in for the filter's regular expression."""
        return threading.get_ident() == self._thread
