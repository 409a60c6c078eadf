"""The compiler's locks. A fork waits for them all, so that its child inherits no work that is half done."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

LENDING = threading.RLock()  # Around the prologues that callbacks borrow. Its holder may wait for the others.
COMPILING = threading.RLock()  # Around syntax trees and graphs.
LINKING = threading.RLock()  # Around LLVM. Its holder never waits for another.

if hasattr(os, "register_at_fork"):
    for _lock in LINKING, COMPILING, LENDING:  # The last to be registered is taken first.
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class cached_property(Generic[T]):
    """In Python 3.11, that of `functools` has a lock, which a forked child may inherit from a thread that it lacks."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.compute.__name__, self.compute(instance))
