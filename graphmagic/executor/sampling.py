"""Looks at a running cell from another thread, to find the time of lines that nothing times one by one."""

import contextlib
import dis
import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, compress, count, islice, repeat, starmap, takewhile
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
from graphmagic.native.host import system
from graphmagic.native.linking import linker
from graphmagic.native.runtime import marks

# Between two looks at Python's stack, each of which holds the cell up for about 0.1 ms. It grows with the run.
FIRST_PAUSE, LONGEST_PAUSE, PAUSE_SHARE = 0.003, 0.05, 0.04
LOOKS_AT_MARKS, SHORTEST_INTERVAL = 6, 3e-4  # In each pause, and between two of them.
# Before a look, or it would only ever get the interpreter's lock where the cell lets go of that by itself.
LONGEST_BRIEF_TURNS = 0.004
DEEPEST_LOOK = 200

_SCATTERED = count(0.0, (5**0.5 - 1) / 2)

Call = tuple[CodeType, dict[str, Any], int]  # With its globals and the offset of its instruction.


class Sampler:
    """`observer` also gets each stack."""

    def __init__(self, execution: Execution, observer: Callable[[list[Call]], object] | None = None) -> None:
        self.execution, self.observer = execution, observer
        self._samples, self._looks = Samples(), list[marks.Looks]()
        self._ended, self._started = threading.Event(), perf_counter()
        self._running = threading.Lock()
        self._running.acquire()
        self._has_rivals = False  # The cell waits for threads of its own, which the shortest turns would slow down.
        execution.is_sampled = True
        execution.on_finish.append(self._finish)
        if not running_execution():
            marks.clear()
        threads.start_unseen(self._watch)

    def _finish(self) -> None:
        self._ended.set()
        self._running.release()
        self._count_looks()
        samples, self._samples = self._samples, Samples()  # The thread may be in the middle of a last look.
        self.execution.trace.samples = samples

    def _watch(self) -> None:
        try:
            system.wake_this_thread_on_time()
            while not self._ended.is_set():
                pause = min(max(FIRST_PAUSE, PAUSE_SHARE * (perf_counter() - self._started)), LONGEST_PAUSE)
                # At a fixed time after it had the lock, it would keep finding a loop at the same line.
                brief = next(_SCATTERED) % 1 * min(pause, LONGEST_BRIEF_TURNS)
                self._wait(pause - brief, pause / LOOKS_AT_MARKS)
                if not self._ended.is_set():
                    self._look_at_stack(brief, pause)
        except Exception as error:
            explain_failure(error)

    def _wait(self, seconds: float, interval: float) -> None:
        if not linker.is_started() or self.execution.trace.level == "O0":
            self._ended.wait(seconds)
            return
        many = int(seconds / interval) + 1
        self._looks.append(looks := marks.Looks(max(seconds / many, SHORTEST_INTERVAL)))
        if not self._ended.is_set():
            looks.take(many)
        self._count_looks()

    def _count_looks(self) -> None:
        with contextlib.suppress(IndexError):  # Only one of the two threads gets them.
            looks = self._looks.pop()
            looks.stop()
            for key, mark in looks.seen():
                self._samples.marks[key][mark] += round(1e6 * looks.interval)

    def _look_at_stack(self, delay: float, pause: float) -> None:
        """No bytecode runs between waking and looking, so the cell's thread cannot move on."""
        seen: list[Any] = []
        waiting: Iterator[None] = map(seen.append, starmap(self._running.acquire, [(True, delay)]))
        reading = map(seen.append, chain(map(attrgetter("current"), [self.execution]), marks.reading()))
        with threads.brief_turns:
            waiting = waiting if self._has_rivals else threads.at_once_after(waiting)
            calls = calls_on_the_stack(self.execution.thread, chain(waiting, reading))
        has_ended, step, marked = seen
        if has_ended:
            return
        self._has_rivals = bool(calls) and calls[0][1].get("__name__") == "threading"
        if place := _place_in(calls):
            self._samples.places[marked if marked[0] else step].append((place, pause))
        if self.observer:
            self.observer(calls)


def _place_in(calls: list[Call]) -> Place | None:
    """There is none in the compiler's own code, nor in IPython's between two statements, whatever script started it."""
    library = None
    for code, globals_, offset in calls:
        if is_own_file(code.co_filename) or code.co_qualname == "InteractiveShell.run_cell_async":
            return None
        if is_user_code(code):
            if line := line_at(code, offset):
                return Place(code.co_filename, line, code.co_qualname, library)
            continue
        if type(name := globals_.get("__name__")) is str and code.co_filename != "<string>":
            library = name.partition(".")[0]
    return None


def line_at(code: CodeType, offset: int) -> int | None:
    """Python lets go of its lock as a function starts. The time before that was its caller's, so there is no line.

    It also does at the jump back of a loop, which may have no line of its own, and then stands for the loop's.
    """

    def own_line(at: int) -> int | None:
        return next((line for start, end, line in code.co_lines() if start <= at < end), None)

    line, bytecode = own_line(offset), code.co_code
    if line is None and offset > 0 and bytecode[offset] == dis.opmap["JUMP_BACKWARD"]:  # `dis` would take milliseconds.
        high = bytecode[offset - 1] if bytecode[offset - 2] == dis.EXTENDED_ARG else 0
        line = own_line(offset + 2 - 2 * (high << 8 | bytecode[offset + 1]))
    return None if line == code.co_firstlineno and code.co_name.isidentifier() else line


def calls_on_the_stack(thread: int, first: Iterable[None] = ()) -> list[Call]:
    """Return them from the innermost, by one call of C code, during which that thread cannot run.

    That call begins by running through `first`.
    A frame that we still held when it returned would put off the end of the objects in its variables. The collector
    is paused in that call: Python 3.11 could start it while it makes a frame's object, and then crash.
    """
    once, was_collecting = [()], list[bool]()
    pausing = chain(map(was_collecting.append, starmap(gc.isenabled, once)), starmap(gc.disable, once))
    innermost: Iterator[Any] = map(methodcaller("get", thread), starmap(sys._current_frames, once))
    frames = islice(takewhile(bool, accumulate(chain(innermost, repeat("f_back")), getattr)), DEEPEST_LOOK)
    resuming = starmap(gc.enable, compress(once, was_collecting))
    steps = filter(None, chain(first, pausing, map(attrgetter("f_code", "f_globals", "f_lasti"), frames), resuming))
    del innermost, frames
    return list(steps)
