"""Looks at a running cell from another thread, to find the time of lines that nothing times one by one."""

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, compress, islice, repeat, starmap, takewhile
from operator import attrgetter, methodcaller
from time import perf_counter
from types import CodeType
from typing import Any

from graphmagic.executor.execution import Execution, running_execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.islands import threads
from graphmagic.executor.trace import Place, Samples
from graphmagic.frontend.source.definitions import is_user_code
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.native.linking import linker
from graphmagic.native.runtime import marks

# Between two looks at Python's stack, each of which holds the cell up for about 0.1 ms. It grows with the run.
FIRST_PAUSE, LONGEST_PAUSE, PAUSE_SHARE = 0.003, 0.05, 0.04
LOOKS_AT_MARKS = 6  # In each pause.
DEEPEST_LOOK = 200

Call = tuple[CodeType, dict[str, Any], int | None]  # With its globals and its line.


class Sampler:
    """`observer` also gets each stack."""

    def __init__(self, execution: Execution, observer: Callable[[list[Call]], object] | None = None) -> None:
        self.execution, self.observer = execution, observer
        self._samples, self._looks = Samples(), list[marks.Looks]()
        self._ended, self._started = threading.Event(), perf_counter()
        execution.is_sampled = True
        execution.on_finish.append(self._finish)
        if not running_execution():
            marks.clear()
        threads.start_unseen(self._watch)

    def _finish(self) -> None:
        self._ended.set()
        self._count_looks()
        samples, self._samples = self._samples, Samples()  # The thread may be in the middle of a last look.
        self.execution.trace.samples = samples

    def _watch(self) -> None:
        try:
            while not self._ended.is_set():
                pause = min(max(FIRST_PAUSE, PAUSE_SHARE * (perf_counter() - self._started)), LONGEST_PAUSE)
                self._wait(pause)
                if not self._ended.is_set():
                    self._look_at_stack(pause)
        except Exception as error:
            explain_failure(error)

    def _wait(self, pause: float) -> None:
        if not linker.is_started() or self.execution.trace.level == "O0":
            self._ended.wait(pause)
            return
        self._looks.append(looks := marks.Looks(pause / LOOKS_AT_MARKS))
        if not self._ended.is_set():
            looks.take(LOOKS_AT_MARKS)
        self._count_looks()

    def _count_looks(self) -> None:
        with contextlib.suppress(IndexError):  # Only one of the two threads gets them.
            looks = self._looks.pop()
            looks.stop()
            for key, mark in looks.seen():
                self._samples.marks[key][mark] += round(1e6 * looks.interval)

    def _look_at_stack(self, pause: float) -> None:
        with threads.brief_turns:  # Or it would only ever look where the cell lets go of the lock by itself.
            self._ended.wait(min(pause, FIRST_PAUSE) / 10)
            step, (key, mark), calls = (
                self.execution.current,
                marks.current(),
                calls_on_the_stack(self.execution.thread),
            )
        if place := _place_in(calls):
            self._samples.places[(key, mark) if key else step].append((place, pause))
        if self.observer:
            self.observer(calls)


def _place_in(calls: list[Call]) -> Place | None:
    """There is none while the compiler's own code is running."""
    library = None
    for code, globals_, line in calls:
        if is_own_file(code.co_filename):
            return None
        if is_user_code(code) and line == code.co_firstlineno and code.co_name.isidentifier():
            continue  # Python lets go of its lock as a function starts, but the time before that was its caller's.
        if is_user_code(code):
            return Place(code.co_filename, line, code.co_qualname, library) if line else None
        if type(name := globals_.get("__name__")) is str and code.co_filename != "<string>":
            library = name.partition(".")[0]
    return None


def calls_on_the_stack(thread: int) -> list[Call]:
    """Return them from the innermost, by one call of C code, during which that thread cannot run.

    A frame that we still held when it returned would put off the end of the objects in its variables. The collector
    is paused in that call: Python 3.11 could start it while it makes a frame's object, and then crash.
    """
    once, was_collecting = [()], list[bool]()
    pausing = chain(map(was_collecting.append, starmap(gc.isenabled, once)), starmap(gc.disable, once))
    innermost: Iterator[Any] = map(methodcaller("get", thread), starmap(sys._current_frames, once))
    frames = islice(takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr)), DEEPEST_LOOK)
    resuming = starmap(gc.enable, compress(once, was_collecting))
    steps = filter(None, chain(pausing, map(attrgetter("f_code", "f_globals", "f_lineno"), frames), resuming))
    del innermost, frames
    return list(steps)
