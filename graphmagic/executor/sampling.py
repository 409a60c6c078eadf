"""Looks at a running cell from two other threads, to find the time of lines that nothing times one by one.

One looks often, from machine code, and gets only addresses. The other looks now and then with the interpreter's lock,
and so learns which code those are in. It can only find Python at a call or at the end of a loop's step, so its own
looks only count where the first has none.
"""

import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, compress, count, islice, repeat, starmap, takewhile
from operator import attrgetter, methodcaller
from time import perf_counter, sleep
from typing import Any

from graphmagic.executor.execution import Execution, SeenCode, running_execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.islands import threads
from graphmagic.executor.places import Addresses, Call, place_in
from graphmagic.executor.trace import Samples, Step
from graphmagic.native.host import system
from graphmagic.native.linking import linker
from graphmagic.native.runtime import marks
from graphmagic.native.runtime.looks import Look, Looks, this_thread

# Between two looks with the lock, each of which holds the cell up for about 0.1 ms. It grows with the run.
FIRST_PAUSE, LONGEST_PAUSE, PAUSE_SHARE = 0.003, 0.05, 0.04
# Before a look, or it would only ever get the interpreter's lock where the cell lets go of that by itself.
LONGEST_BRIEF_TURNS = 0.001
# Asking for the lock at once takes a core from the cell's own threads, such as BLAS's, for as long as it is refused.
SLOW_ANSWER, ASKING_SHARE = 500e-6, 0.03
DEEPEST_LOOK = 200

_SCATTERED = count(0.0, (5**0.5 - 1) / 2)


class Sampler:
    """`observer` also gets each stack that was seen with the lock. `may_hurry` lets it shorten the switch interval."""

    def __init__(
        self, execution: Execution, observer: Callable[[list[Call]], object] | None = None, *, may_hurry: bool = True
    ) -> None:
        self.execution, self.observer, self.may_hurry = execution, observer, may_hurry
        self._samples, self._started, self._has_ended = Samples(), perf_counter(), False
        self._alarm = threading.Lock()  # Released at the end. Unlike for an Event, C code can wait for it.
        self._alarm.acquire()
        self._has_rivals = False  # The cell waits for threads of its own, which the shortest turns would slow down.
        self._patient_until = 0.0
        self._starting = threading.Lock()  # Released once the first thread no longer needs the interpreter's lock.
        self._starting.acquire()
        self._was_waited_for = False
        self._looks: Looks | None = None
        execution.is_sampled = True
        execution.on_finish.append(self._finish)
        if not running_execution():
            marks.clear()
        threads.start_unseen(functools.partial(self._look_often, this_thread()), self._look_now_and_then)

    def wait_for_the_start(self) -> None:
        """That takes about 0.2 ms. A cell that keeps others from the lock could end before the threads begin."""
        if not self._was_waited_for and linker.is_started():
            self._was_waited_for = True
            self._starting.acquire(timeout=FIRST_PAUSE)

    def _finish(self) -> None:
        self._has_ended = True
        self._alarm.release()
        trace, looks = self.execution.trace, self._looks
        trace.samples, self._samples = self._samples, Samples()  # A thread may be in the middle of a last look.
        if looks:
            looks.stop()
            for look in (seen := looks.seen()):
                if look.island:
                    trace.samples.marks[look.island][look.mark] += look.nanoseconds
            known = trace.steps.values(), self.execution.seen_code.copy()
            trace.postponed.append(functools.partial(_add_places, trace.samples, looks, seen, *known))

    def _look_often(self, thread: int) -> None:
        try:
            while not (linker.is_started() or self._has_ended):  # Starting it would take longer than most cells.
                sleep(FIRST_PAUSE)
            if not self._has_ended:
                system.wake_this_thread_on_time()
                self._looks = looks = Looks(thread, self.execution.current_id)
                self._starting.release()
                if not self._has_ended:
                    looks.take()
        except Exception as error:
            explain_failure(error)

    def _look_now_and_then(self) -> None:
        try:
            system.wake_this_thread_on_time()
            while not self._has_ended:
                pause = min(max(FIRST_PAUSE, PAUSE_SHARE * (perf_counter() - self._started)), LONGEST_PAUSE)
                if self._looks:
                    self._looks.expect_a_turn(pause)
                if not self._alarm.acquire(timeout=pause):
                    calls = self._hurried_stack() if self._can_hurry() else calls_on_the_stack(self.execution.thread)
                    self._note(calls, pause)
        except Exception as error:
            explain_failure(error)

    def _can_hurry(self) -> bool:
        is_in_the_way = self._has_rivals or (self._looks is not None and self._looks.find_it_standing())
        return self.may_hurry and not is_in_the_way and perf_counter() > self._patient_until

    def _hurried_stack(self) -> list[Call]:
        """No bytecode runs between waking and looking, so the cell's thread cannot move on."""
        # At a fixed time after it had the lock, it would keep finding a loop at the same line.
        delay = next(_SCATTERED) % 1 * LONGEST_BRIEF_TURNS
        waiting: Iterator[None] = map(list[bool]().append, starmap(self._alarm.acquire, [(True, delay)]))
        with threads.brief_turns:
            due = perf_counter() + delay
            calls = calls_on_the_stack(self.execution.thread, threads.at_once_after(waiting))
        if (asking := perf_counter() - due) > SLOW_ANSWER:
            self._patient_until = due + asking / ASKING_SHARE
        return calls

    def _note(self, calls: list[Call], pause: float) -> None:
        execution, step, marked = self.execution, self.execution.current, marks.read()
        if self._has_ended:
            return
        self._has_rivals = bool(calls) and calls[0][1].get("__name__") == "threading"
        execution.seen_code.update({id(code): (code, globals_.get("__name__")) for code, globals_, _ in calls})
        if not (self._looks and self._looks.sees_stacks) and (place := place_in(calls)):
            self._samples.places[marked if marked[0] else step].append((place, pause))
        if self.observer:
            self.observer(calls)


def _add_places(samples: Samples, looks: Looks, seen: list[Look], steps: Iterable[Step], seen_code: SeenCode) -> None:
    addresses, by_id = Addresses(seen_code), {id(step): step for step in steps}
    for index, look in enumerate(seen):
        timed = (look.island, look.mark) if look.island else by_id.get(look.label)
        if timed and (place := addresses.place_of(looks.stack(index))):
            samples.places[timed].append((place, look.nanoseconds * 1e-9))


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
