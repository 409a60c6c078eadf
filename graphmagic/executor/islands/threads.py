"""Starts the executor's own Python threads. Where none can start, as when Python is exiting, the caller works alone."""

import _thread
import contextlib
import contextvars
import functools
import operator
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import chain, compress, starmap

from graphmagic.ir.locks import COMPILING
from graphmagic.native.runtime.stack import OWN_STACK_BYTES

TURN_SECONDS = 200e-6


@contextlib.contextmanager
def _starting() -> Iterator[None]:
    """A thread that starts inside gets a stack of our size. If it cannot start, the rest of the block is skipped."""
    with COMPILING:
        users_size = threading.stack_size(OWN_STACK_BYTES)
        try:
            with contextlib.suppress(RuntimeError):
                yield
        finally:
            threading.stack_size(users_size)


def start(target: Callable[[], object], name: str, *, is_daemon: bool = False) -> threading.Thread | None:
    thread = threading.Thread(target=target, name=name, daemon=is_daemon)
    with _starting():
        thread.start()
        return thread
    return None


def start_unseen(*targets: Callable[[], object]) -> None:
    """They are not listed among the process's threads, and nothing waits for them to start, which would take 0.3 ms."""
    with _starting():
        for target in targets:
            _thread.start_new_thread(target, ())


class _BriefTurns:
    """While any of our threads is inside, it need not wait Python's usual 5 ms for the interpreter's lock."""

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0
        self._usual = self._brief = 0.0

    def forget(self) -> None:
        """A forked child has none of the threads."""
        self._lock = threading.Lock()
        if self._inside:
            self._inside, self._brief = 1, sys.getswitchinterval()
            self.__exit__()

    def __enter__(self) -> None:
        with self._lock:
            self._inside += 1
            if self._inside == 1:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, TURN_SECONDS) + 1e-7)  # It is rounded down to microseconds.
                self._brief = sys.getswitchinterval()

    def __exit__(self, *details: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside and sys.getswitchinterval() == self._brief:
                sys.setswitchinterval(self._usual + 1e-7)


brief_turns = _BriefTurns()


def at_once_after(waiting: Iterator[None]) -> Iterator[None]:
    """Inside `brief_turns`, wrap C code that waits, so that it gets the interpreter's lock back the moment it wakes.

    Otherwise it would get it where the other thread next lets go by itself, as NumPy does many times in a turn.
    If that thread is in a call that keeps the lock, this one takes up a whole core until the call has ended.
    """
    once, usual = [()], sys.getswitchinterval() + 1e-7
    is_unchanged = map(functools.partial(operator.gt, 2e-6), starmap(sys.getswitchinterval, once))
    return chain(
        map(sys.setswitchinterval, [1.1e-6]), waiting, map(sys.setswitchinterval, compress([usual], is_unchanged))
    )


class _Helpers:
    """They are kept, since starting a thread takes as long as a short loop."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.jobs: queue.SimpleQueue[tuple[threading.Lock, list[Callable[[], object]]]] = queue.SimpleQueue()
        self.count = 0

    def grow_to(self, count: int) -> int:
        while self.count < count and start(self._serve, "graphmagic helper", is_daemon=True):
            self.count += 1
        return min(count, self.count)

    def _serve(self) -> None:
        while True:
            claim, work = self.jobs.get()
            with claim:
                if work:
                    work.pop()()


_helpers = _Helpers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.forget)
    os.register_at_fork(after_in_child=brief_turns.forget)


@contextlib.contextmanager
def helped(work: Callable[[], object], count: int) -> Iterator[None]:
    """Offer `work`, which must not raise, to other threads. At the end, wait for those that have begun it."""
    offers = [(threading.Lock(), [_in_this_context(work)]) for _ in range(_helpers.grow_to(count))]
    try:
        for offer in offers:
            _helpers.jobs.put(offer)
        yield
    finally:
        for claim, unbegun in offers:
            with claim:
                unbegun.clear()


def _in_this_context(work: Callable[[], object]) -> Callable[[], object]:
    context = contextvars.copy_context()
    return lambda: context.run(work)
