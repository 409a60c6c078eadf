"""A cell or a call while it runs: the clock that fills its trace, and what the policy knows of it."""

import contextvars
import ctypes
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from types import CodeType

import numpy as np

from graphmagic.executor.trace import NativeUnit, Step, Trace
from graphmagic.executor.tuning.policy import Ledger
from graphmagic.ir.spans import NOWHERE, Source

SeenCode = dict[int, tuple[CodeType, object]]  # By id, with the name of its module.


class Execution:
    def __init__(self, source: Source, level: str, epoch: object = None) -> None:
        self.trace = Trace(source, level)
        self.ledger = Ledger(epoch=epoch)
        self.thread = threading.get_ident()
        self.visits: dict[object, int] = {}
        self.twins: list[object] = []  # The programs of those that are running.
        self.gate_depth = 0
        self.meters: list[Callable[[], None]] = []  # Each collects the time of calls that took a native entry.
        self.on_finish: list[Callable[[], None]] = []
        self.current, self.current_id = Step(NOWHERE), ctypes.c_int64()  # The sampler reads that without the lock.
        self.seen_code: SeenCode = {}  # For the sampler.
        self.is_finished = self.is_sampled = False
        self._started = self._last = perf_counter()

    def lap(self) -> float:
        """Return the time since the last lap, which the caller accounts for."""
        for collect in self.meters:
            collect()
        now = perf_counter()
        elapsed, self._last = now - self._last, now
        return max(elapsed, 0.0)

    def count_native(self, unit: NativeUnit, seconds: float) -> None:
        """Take native code's time out of the current lap, in which it was called as any function is."""
        unit.seconds += seconds
        self._last += seconds
        self.trace.native_seconds += seconds
        self.ledger.native += seconds
        self.ledger.user -= seconds

    def threads_at(self, level: str) -> int:
        return 1 if level == "O1" else self.trace.threads

    def switch_to(self, step: Step) -> float:
        elapsed = self.lap()
        self.current.seconds += elapsed
        self.make_current(step)
        return elapsed

    def make_current(self, step: Step) -> None:
        """The lap under way will count for it."""
        self.current, self.current_id.value = step, id(step)

    def note_code(self, code: CodeType) -> None:
        """It is the user's, and may end before the sampler has met it."""
        self.seen_code[id(code)] = code, None

    @contextmanager
    def compiling(self, *, is_study: bool = False) -> Iterator[None]:
        self.switch_to(self.current)
        was_collecting, self.current_id.value = gc.isenabled(), 0
        gc.disable()  # The compiler's many small objects would soon make a full collection due.
        try:
            with np.errstate(all="ignore"):  # The compiler's own sums on the user's numbers must not warn.
                yield
        finally:
            if was_collecting:
                gc.enable()
            elapsed, ledger, self.current_id.value = self.lap(), self.ledger, id(self.current)
            self.trace.compile_seconds += elapsed
            ledger.compiling += elapsed
            ledger.studying += elapsed * is_study

    def finish(self) -> Trace:
        self.switch_to(Step(NOWHERE))
        while self.on_finish:
            self.on_finish.pop()()
        self.trace.seconds = self._last - self._started
        self.trace.plain_seconds = self.ledger.user + self.ledger.replaced
        self.trace.unmeasured_seconds += self.ledger.unmeasured
        self.is_finished = True
        self.visits.clear()
        self.meters.clear()
        self.trace.units = dict(enumerate(self.trace.units.values()))  # The keys were compiled code.
        return self.trace


active_execution: contextvars.ContextVar[Execution | None] = contextvars.ContextVar("active_execution", default=None)


def running_execution() -> Execution | None:
    """Return that of the cell or the call that this thread is in."""
    execution = active_execution.get()
    is_here = execution is not None and execution.thread == threading.get_ident() and not execution.is_finished
    return execution if is_here else None
