"""Runs a loop in Python a chunk of steps at a time, and decides between two chunks whether native code takes over."""

import ast
import functools
import itertools
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from graphmagic.executor import costs, native_loops
from graphmagic.executor.costs import Plan
from graphmagic.executor.cursors import cursor_over
from graphmagic.executor.descriptions import Description, describe_statement
from graphmagic.executor.native_loops import Ending
from graphmagic.executor.trace import Trace
from graphmagic.executor.versions import Versions
from graphmagic.frontend.activations import cursor_names
from graphmagic.frontend.islands import Island
from graphmagic.frontend.syntax import RESULT
from graphmagic.ir import reasons
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Unsupported

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

QUICK_STEP, SLOW_STEP = 50e-6, 10e-3
FIRST_CHUNK, LONGEST_CHUNK = 200e-6, 50e-3
STEPS_WATCHED_WHEN_EAGER = 16  # However quick they are, so that O1 and O2 find the code on each of their branches.
STEPS_TO_SETTLE = 3  # As in `total = 0`, followed by `total += a[i]`.


class LoopSite:
    def __init__(self, loop: ast.For | ast.While) -> None:
        self.statement = loop
        self.versions = Versions()
        self.header: Description | None = None
        self.missed = costs.Missed()
        self.compile_seconds = 0.0  # An estimate: from its first step, and then from its graph.
        self.has_hope = True

    def announce(self, frame: "Frame") -> None:
        trace, step = frame.trace, frame.step_of(self.statement)
        trace.switch_to(step)
        is_new = self not in trace.visits
        trace.visits[self] = 1
        has_header = isinstance(self.statement, ast.For) and not hasattr(self.statement, "is_resumed")
        if has_header and (is_new or frame.options.strict):
            if self.header is None or not self.header.assumptions.hold(frame):
                with trace.compiling():
                    self.header = describe_statement(frame, [self.statement], Sizes.ONES)
            if frame.options.strict:
                self.header.refuse_fallbacks()
            self.header.record(step)
        if is_new and "native" not in step.ran:
            step.ran.add("numpy")


class _Marks(NamedTuple):
    """The trace's counters at the start of a chunk."""

    clock: float
    statement_runs: int
    barrier_runs: int
    barrier_seconds: float
    unavoidable_seconds: float
    native_runs: int
    compiling_in_sight: float

    @staticmethod
    def of(trace: Trace) -> "_Marks":
        return _Marks(
            trace.python_clock(),
            trace.statement_runs,
            trace.barrier_runs,
            trace.barrier_seconds,
            trace.unavoidable_seconds,
            trace.native_runs,
            trace.compiling_in_sight,
        )


class LoopRun:
    """Instrumented code calls `advance`, and while that is true, runs the items of `chunk`.

    A watched chunk is one step through the instrumented body. Quick steps mostly run through the plain one.
    """

    def __init__(self, site: LoopSite, frame: "Frame", iterable: Any) -> None:
        self.site, self.frame, self.trace = site, frame, frame.trace
        self.step, self.cursor = frame.step_of(site.statement), cursor_over(iterable)
        self.chunk: Iterator[Any] = self.cursor.items
        self.is_watched = self.is_exhausted = self.has_returned = self.has_broken = False
        self.may_compile = frame.options.level != "O0" and self.cursor.can_be_native
        self.must_step = frame.refused is site.statement or hasattr(site.statement, "is_resumed")
        frame.refused = None
        self._chunk_steps, self._chunk_seconds = 0, FIRST_CHUNK
        self._step_seconds = self._plain_seconds = self._avoidable_seconds = 0.0
        self._handing_over = self._native_share = self._kept_share = 0.0  # In the last watched step.
        self._has_probed = self._is_probing = self._is_quick = self._is_timed_well = False
        self._is_in_hopeful_loop = self.trace.in_hopeful_loop
        self._marks = _Marks.of(self.trace)
        site.missed.begin(self.trace.epoch)

    def __enter__(self) -> "LoopRun":
        return self

    def __exit__(self, *details: object) -> None:
        if details[0] is None:
            self.frame.settle()
        self._end_chunk()
        if self.step.note is None and "native" not in self.step.ran:
            reason = reasons.LEVEL_O0 if self.frame.options.level == "O0" else reasons.NOT_WORTH_COMPILING
            self.step.note = Unsupported(reason).at(self.step.span)
        self.site.has_hope &= self.cursor.can_be_native
        del self.cursor, self.chunk

    def advance(self) -> bool:
        trace = self.trace
        self.frame.settle()
        self._end_chunk()
        while self._has_steps() and self.may_compile and not self.must_step and self._enter_native_code():
            pass
        if not self._has_steps():
            return False
        self.must_step = False
        is_early = self.frame.eager_plan is not None and self.cursor.taken < STEPS_WATCHED_WHEN_EAGER
        must_watch = self._is_probing or self.frame.options.strict or is_early
        self.is_watched = must_watch or not (self.is_watched and self._is_quick)
        self._chunk_steps = 1 if self.is_watched else int(self._chunk_seconds / max(self._step_seconds, 1e-8)) + 1
        self.chunk = itertools.islice(self.cursor.items, self._chunk_steps)
        trace.in_hopeful_loop = self.may_compile and (self._is_mostly_native or not self._step_seconds)
        self._marks = _Marks.of(trace)
        return True

    def _has_steps(self) -> bool:
        if self.has_broken or self.has_returned:
            return False
        self.is_exhausted = self.is_exhausted or self.cursor.is_at_end
        return not self.is_exhausted

    def _end_chunk(self) -> None:
        trace = self.trace
        if self._is_probing:
            self._is_probing, trace.probing, trace.patience = False, trace.probing - 1, trace.patience - 1
        if not self._chunk_steps:
            return
        trace.in_hopeful_loop = self._is_in_hopeful_loop
        elapsed = trace.python_clock() - self._marks.clock
        if self.is_watched:
            trace.switch_to(self.step)
            self._judge_watched_step(elapsed)
        else:
            self.step.shared_seconds += trace.lap()
            self._step_seconds = self._plain_seconds = elapsed / self._chunk_steps
            self._is_timed_well = elapsed > FIRST_CHUNK / 2  # A shorter chunk is mostly the cost of starting it.
            self._chunk_seconds = min(2 * self._chunk_seconds, LONGEST_CHUNK)
        self._avoidable_seconds += elapsed * self._avoidable_share
        self.site.missed.now += elapsed * self._avoidable_share
        self.cursor.taken, self._chunk_steps = self.cursor.taken + self._chunk_steps, 0

    def _judge_watched_step(self, elapsed: float) -> None:
        before, after = self._marks, _Marks.of(self.trace)
        if not self.site.compile_seconds:
            self.site.compile_seconds = costs.COMPILING_ANYTHING + after.compiling_in_sight - before.compiling_in_sight
        self._handing_over = (after.barrier_runs - before.barrier_runs) * costs.HANDING_OVER
        watching = (after.statement_runs - before.statement_runs) * costs.WATCHING_A_STATEMENT
        self._native_share = 1 - (after.barrier_seconds - before.barrier_seconds) / max(elapsed, 1e-9)
        # Watching slows a step down. It is only needed where code inside the loop may be compiled on its own.
        is_all_or_nothing = self.may_compile and self._seldom_needs_python(elapsed)
        longest = SLOW_STEP if is_all_or_nothing else QUICK_STEP + watching
        self._is_quick = elapsed < longest and after.native_runs == before.native_runs
        if self._is_quick:
            self._step_seconds = min(elapsed, self._plain_seconds or elapsed)
        else:  # Early steps also pay for fresh memory, so a slower step only counts by half.
            unwatched, earlier = elapsed - watching / 3, self._step_seconds or elapsed
            self._step_seconds = min(unwatched, (unwatched + earlier) / 2)
        kept_share = (after.unavoidable_seconds - before.unavoidable_seconds) / max(elapsed - watching / 3, 1e-6)
        self._kept_share = min(kept_share, 1)

    def _seldom_needs_python(self, step_seconds: float) -> bool:
        return self._native_share > 0.5 and self._handing_over < step_seconds / 4

    @property
    def _avoidable_share(self) -> float:
        share = self._native_share - self._kept_share - self._handing_over / max(self._step_seconds, 1e-9)
        return share if share > costs.SMALLEST_SHARE else 0.0

    @property
    def _is_mostly_native(self) -> bool:
        return self._seldom_needs_python(self._step_seconds) and self._kept_share < 0.8

    def _expected_saving(self) -> float:
        """The first step is often slow, so it only counts if it is long."""
        is_measured = (
            self._is_timed_well
            if self._is_quick
            else self.cursor.taken >= STEPS_TO_SETTLE or self._step_seconds > SLOW_STEP
        )
        ahead = min(self.cursor.remaining, 10**12) * self._step_seconds * self._avoidable_share * is_measured
        behind = self._avoidable_seconds if self._is_in_hopeful_loop else self.site.missed.now
        return costs.saving_in_sight(ahead, behind)

    def _plan(self, share_left: float = 1.0) -> Plan | None:
        if self.frame.eager_plan or self.trace.probing:
            return self.frame.eager_plan
        if self.site.versions.versions and self.cursor.taken < STEPS_TO_SETTLE and self._step_seconds < SLOW_STEP:
            return None  # Its types may yet become those that it was compiled for.
        is_settled = self.cursor.taken and not self._is_in_hopeful_loop
        earlier = costs.SHARE_SAVED * self.site.missed.earlier if is_settled else 0.0
        return costs.plan(self._expected_saving(), earlier, share_left * self.site.compile_seconds)

    def _enter_native_code(self) -> bool:
        """Return whether native code ran, and may be entered again."""
        frame, site, cursor = self.frame, self.site, self.cursor
        is_due = self._plan() is not None
        if not (is_due or site.versions.versions) or (not cursor.ends_with_native_code and not cursor.remaining):
            return False
        known, names = set(frame.temporaries), cursor_names(site.statement)
        frame.temporaries.update(zip(names, cursor.for_native_code(), strict=False))
        try:
            found = site.versions.find(frame)
            if found is None and is_due:
                build = functools.partial(native_loops.build, frame, site.statement)
                found = site.versions.compile(
                    frame, build, self._consider, functools.partial(native_loops.lower_loop, frame)
                )
            if not isinstance(found, tuple):
                self._note_refusal(found)
                return False
            site.missed.now, site.missed.earlier, started = 0.0, 0.0, perf_counter()
            ending = native_loops.run(frame, site.versions, *found)
            cursor.catch_up(frame.temporaries.get(names[1], 0), perf_counter() - started)
        finally:
            for name in frame.temporaries.keys() - known - {RESULT}:
                del frame.temporaries[name]
        self.is_exhausted = ending is Ending.EXHAUSTED and cursor.ends_with_native_code
        self.has_broken, self.has_returned = ending is Ending.BROKE, ending is Ending.RETURNED
        self.must_step = ending is Ending.STUCK
        return True

    def _consider(self, island: Island) -> Plan | None:
        """Decide again, now that the loop's graph says what it would cost."""
        self.site.compile_seconds = costs.compile_seconds(list(island.graph.body.walk()))
        plan = self._plan(costs.SHARE_AFTER_BUILDING)
        if plan and island.unprofiled and not self._has_probed:
            self._has_probed = self._is_probing = True
            self.trace.probing, self.trace.patience = self.trace.probing + 1, self.trace.patience + 1
            return None
        return plan

    def _note_refusal(self, problem: Unsupported | None) -> None:
        if problem is not None:
            self.site.has_hope, self.may_compile = False, self.cursor.taken < STEPS_TO_SETTLE
            if problem.reason.decision == "numpy":
                self.step.note = problem.at(self.step.span)
            elif not self.step.fallbacks:
                self.step.fall_back(problem)
