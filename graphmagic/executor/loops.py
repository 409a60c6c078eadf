"""The site of a loop: runs it in Python a chunk of steps at a time, and enters native code between two chunks."""

import ast
import itertools
from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from graphmagic.executor import costs
from graphmagic.executor.continuation import resume, side_exit
from graphmagic.executor.descriptions import Description, builder_for, describe_statement
from graphmagic.executor.fragments import Jump
from graphmagic.executor.native.compiled import Outcome
from graphmagic.executor.native.exits import Cause
from graphmagic.executor.native.float_errors import current_error_state
from graphmagic.executor.native.lowering import Lowered, lower
from graphmagic.executor.profiling import learn_types
from graphmagic.executor.trace import NativeUnit, Step
from graphmagic.executor.versions import Version, Versions, record_native
from graphmagic.frontend.activations import cursor_names
from graphmagic.frontend.islands import Island
from graphmagic.frontend.syntax import RESULT, assigned_names, suspends
from graphmagic.ir import operations, reasons, sequences
from graphmagic.ir.observed import Sizes
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import Enumerated, Resumed, Zipped
from graphmagic.passes.cleanup import remove_dead_stores
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame
    from graphmagic.executor.program import Program

QUICK_STEP = 100e-6
FIRST_CHUNK, LONGEST_CHUNK = 200e-6, 50e-3
FAULTS_TO_ABANDON = 12
BARRIERS_TO_JUDGE = 200
LARGEST_LOOP = 4000  # Syntax nodes.


def is_sequence(value: Any) -> bool:
    cls = type(value)
    return cls in (range, list, tuple, Enumerated, Zipped) or (cls is np.ndarray and value.ndim > 0)


def open_iterable(function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call `enumerate`, `zip` or `reversed` for a `for` statement, and give a sequence where that is the same."""
    if function is enumerate and len(arguments) + len(keywords) <= 2 and keywords.keys() <= {"start"} and arguments:
        start = arguments[1] if len(arguments) > 1 else keywords.get("start", 0)
        if is_sequence(arguments[0]) and type(start) is int:
            return Enumerated((arguments[0], start))
    if function is zip and arguments and not keywords and all(map(is_sequence, arguments)):
        return Zipped(arguments)
    if function is reversed and len(arguments) == 1 and not keywords and type(arguments[0]) in (range, np.ndarray):
        if is_sequence(arguments[0]):
            return arguments[0][::-1]
    opened = (sequences.iterate_from(each, 0) if type(each) in (Enumerated, Zipped) else each for each in arguments)
    return function(*opened, **keywords)


class LoopSite:
    def __init__(self, program: "Program", loop: ast.For | ast.While) -> None:
        self.program, self.statement = program, loop
        self.versions = Versions()
        self.header: Description | None = None
        self.avoidable_seconds = 0.0  # What native code would have saved so far.
        self.has_hope = True

    def announce(self, frame: "Frame") -> None:
        trace, step = frame.trace, frame.step_of(self.statement)
        trace.switch_to(step)
        is_new = self not in trace.visits
        trace.visits[self] = 1
        if (
            isinstance(self.statement, ast.For)
            and (is_new or frame.options.strict)
            and not hasattr(self.statement, "is_resumed")
        ):
            if self.header is None or not self.header.assumptions.hold(frame):
                with trace.compiling():
                    self.header = describe_statement(frame, [self.statement], Sizes.ONES)
            if frame.options.strict:
                self.header.refuse_fallbacks()
            self.header.record(step)
        if is_new and "native" not in step.ran:
            step.ran.add("numpy")


class LoopRun:
    """Instrumented code calls `advance`, and while that is true, runs the items of `chunk`."""

    def __init__(self, site: LoopSite, frame: "Frame", iterable: Any) -> None:
        self.site, self.frame, self.trace = site, frame, frame.trace
        self.step: Step = frame.step_of(site.statement)
        self.sequence, self.taken = iterable if type(iterable) is Resumed else (iterable, 0)
        self.items: Iterator[Any]
        if iterable is MISSING:
            self.items = itertools.repeat(None)
        elif is_sequence(self.sequence):
            self.items = sequences.iterate_from(self.sequence, self.taken)
        else:
            self.items, self.sequence = itertools.chain(iter(iterable), iter(self._note_end, None)), None
        self.chunk: Iterator[Any] = self.items
        self.is_watched = self.is_exhausted = self.has_returned = self.has_broken = False
        self.chunk_steps = 0
        self.chunk_seconds = FIRST_CHUNK
        self.step_seconds = self.avoidable_share = 0.0
        self.has_probed = self.is_probing = False
        self.may_compile = frame.options.level != "O0" and self.sequence is not None
        self.must_step = frame.refused is site.statement or type(iterable) is Resumed
        self.marks = (0.0, 0, 0.0, 0)
        frame.refused = None

    def _note_end(self) -> None:
        self.is_exhausted = True

    def __enter__(self) -> "LoopRun":
        return self

    def __exit__(self, *details: object) -> None:
        if details[0] is None:
            self.frame.settle()
        self._end_chunk()
        if self.step.note is None and "native" not in self.step.ran:
            reason = reasons.LEVEL_O0 if self.frame.options.level == "O0" else reasons.NOT_WORTH_COMPILING
            self.step.note = Unsupported(reason).at(self.step.span)
        del self.items, self.chunk, self.sequence

    def advance(self) -> bool:
        self.frame.settle()
        was_watched, ran_natively = self.is_watched, self.trace.native_runs > self.marks[3]
        self._end_chunk()
        while self._has_steps() and self.may_compile and not self.must_step and self._enter_native_code():
            pass
        if not self._has_steps():
            return False
        self.must_step = False
        is_quick = was_watched and not ran_natively and self.step_seconds < QUICK_STEP and not self.is_probing
        self.is_watched = not is_quick or self.frame.options.strict
        self.chunk_steps = 1 if self.is_watched else int(self.chunk_seconds / max(self.step_seconds, 1e-8)) + 1
        self.chunk = itertools.islice(self.items, self.chunk_steps)
        trace = self.trace
        self.marks = self._python_clock(), trace.barrier_runs, trace.barrier_seconds, trace.native_runs
        return True

    def _has_steps(self) -> bool:
        if self.has_broken or self.has_returned:
            return False
        if self.sequence is not None and self.sequence is not MISSING and not self.is_exhausted:
            self.is_exhausted = self.taken >= sequences.length(self.sequence)
        return not self.is_exhausted

    def _python_clock(self) -> float:
        return perf_counter() - self.trace.compile_seconds - self.trace.native_seconds

    def _end_chunk(self) -> None:
        trace = self.trace
        if self.is_probing:
            self.is_probing, trace.probing, trace.patience = False, trace.probing - 1, trace.patience - 1
        if not self.chunk_steps:
            return
        elapsed = self._python_clock() - self.marks[0]
        if self.is_watched:
            trace.switch_to(self.step)
            handovers = (trace.barrier_runs - self.marks[1]) * costs.ENTERING_NATIVE_CODE
            self.avoidable_share = max(
                0.0, 1 - (trace.barrier_seconds - self.marks[2] + handovers) / max(elapsed, 1e-9)
            )
            # Watching slows a quick step down, so the time of the last untouched chunk says more about those.
            self.step_seconds = min(elapsed, self.step_seconds or elapsed) if elapsed < QUICK_STEP else elapsed
        else:
            self.step.shared_seconds += trace.lap()
            self.step_seconds = elapsed / self.chunk_steps
            self.chunk_seconds = min(2 * self.chunk_seconds, LONGEST_CHUNK)
        self.site.avoidable_seconds += elapsed * self.avoidable_share
        self.taken, self.chunk_steps = self.taken + self.chunk_steps, 0

    def _expected_saving(self) -> float:
        """A `while` loop is expected to go on for as long as it has run."""
        is_measured = self.chunk_seconds > FIRST_CHUNK or self.step_seconds > 10 * QUICK_STEP
        remaining = sequences.length(self.sequence) - self.taken if self.sequence is not MISSING and is_measured else 0
        ahead = min(remaining, 10**12) * self.step_seconds * self.avoidable_share
        return costs.SHARE_SAVED * (self.site.avoidable_seconds + ahead)

    def _enter_native_code(self) -> bool:
        """Return whether native code ran, and may be entered again."""
        frame, site = self.frame, self.site
        is_due = frame.is_eager or (not self.trace.probing and self._expected_saving() > costs.least_compile_seconds())
        if not is_due and not site.versions.versions:
            return False
        names = cursor_names(site.statement) if self.sequence is not MISSING else ()
        known = set(frame.temporaries)
        frame.temporaries.update(zip(names, (self.sequence, self.taken), strict=False))
        try:
            found = site.versions.find(frame)
            if found is None and is_due:
                found = site.versions.compile(frame, self._build, self._lower)
            if isinstance(found, tuple):
                self._run(*found)
            elif found is not None:
                self._note_refusal(found)
            if names and isinstance(found, tuple):
                self.taken = frame.temporaries[names[1]]
                self.items = sequences.iterate_from(self.sequence, self.taken)
        finally:
            for name in frame.temporaries.keys() - known - {RESULT}:
                del frame.temporaries[name]
        return isinstance(found, tuple)

    def _note_refusal(self, problem: Unsupported) -> None:
        self.site.has_hope = False
        if problem.reason.decision == "numpy":
            self.step.note = problem.at(self.step.span)
        elif not self.step.fallbacks:
            self.step.ran.add("python")
            self.step.fallbacks[self.step.span] = problem.at(self.step.span)
        self.may_compile = self.chunk_seconds == FIRST_CHUNK and self.taken < 3  # Its types may still settle.

    def _build(self, sizes: Sizes) -> Island | None:
        loop, frame = self.site.statement, self.frame
        if suspends([loop]):
            raise Unsupported(reasons.NEEDS_PYTHON, "a loop that awaits")
        if sum(1 for _ in ast.walk(loop)) > LARGEST_LOOP:
            raise Unsupported(reasons.LIMIT, f"a loop of {LARGEST_LOOP} syntax nodes")
        builder = builder_for(frame, sizes, [loop])
        nodes = list(builder.add_running_loop().walk())
        if not frame.is_eager and self._expected_saving() < costs.compile_seconds(nodes):
            self.site.avoidable_seconds -= costs.least_compile_seconds()  # So that it is not built at every step.
            self.avoidable_share /= 2
            return None
        if builder.awaits_profile and not self.has_probed:
            self.has_probed = self.is_probing = True
            self.trace.probing, self.trace.patience = self.trace.probing + 1, self.trace.patience + 1
            return None
        return builder.finish()

    def _lower(self, island: Island) -> Lowered:
        remove_dead_stores(island.graph)
        lowered = lower(island, allow_direct=not self.frame.options.strict)
        (loop,), in_python = island.statements, lowered.findings.in_python
        if loop in in_python:
            fallback = in_python[loop] or next(iter(fallbacks_of(loop)), None)
            raise (
                Unsupported(fallback.reason, fallback.subject)
                if fallback
                else Unsupported(reasons.NO_NATIVE_TYPE, "any")
            )
        inner = [node for node in loop.regions[0].walk() if node.operation is operations.STATEMENT]
        if in_python and not any(
            node not in in_python and decision_without_native_code(node) == "numpy" for node in inner
        ):
            raise Unsupported(reasons.NOTHING_TO_FUSE)
        return lowered

    def _run(self, version: Version, inputs: list[Any]) -> None:
        """Run natively until the loop ends, or until Python has had to finish a step of it."""
        frame, entry = self.frame, 0
        (loop,) = version.compiled.island.statements
        unit = version.unit_in(frame, is_loop=True)
        while True:
            try:
                outcome = version.run(frame, unit, inputs, entry)
            finally:
                if unit.runs == 1:
                    record_native(frame, version, unit, [loop])
            if outcome.exit.cause is not Cause.PYTHON:
                self._leave(version, outcome, unit)
                return
            statement = outcome.exit.position.statement
            jump = frame.run((statement,))
            entry = version.compiled.lowered.entry_after.get(outcome.exit.statement, 0)  # type: ignore[arg-type]
            found = self._way_back(version, statement, entry) if jump is Jump.NEXT and entry else None
            if found is None:
                self._take(resume(frame, outcome, loop.attributes["position"], jump=jump))
                return
            inputs = found

    def _way_back(self, version: Version, statement: ast.stmt, entry: int) -> list[Any] | None:
        """Return the arguments with which native code goes on after a statement that Python ran."""
        frame = self.frame
        version.barriers += 1
        if version.barriers == BARRIERS_TO_JUDGE:
            if (
                frame.options.level == "auto"
                and version.native_seconds < 2 * BARRIERS_TO_JUDGE * costs.ENTERING_NATIVE_CODE
            ):
                self._abandon(version, Unsupported(reasons.SIDE_EXIT, "its fallbacks cost more than it saved"))
                return None
            if version.compiled.island.awaits_profile:
                self.site.versions.discard(version)
                return None
        inputs = version.compiled.arguments(frame, entry) if current_error_state().is_supported else None
        if inputs is None and learn_types(frame, statement, assigned_names([statement])):
            self.site.versions.discard(version)
        return inputs

    def _leave(self, version: Version, outcome: Outcome, unit: NativeUnit) -> None:
        cause, frame = outcome.exit.cause, self.frame
        self.is_exhausted, self.has_broken = cause is Cause.FINISHED, cause is Cause.BROKE
        self.has_returned = cause is Cause.RETURNED
        if cause not in (Cause.FAULT, Cause.INTERRUPT):
            return
        position, started = outcome.exit.position, perf_counter() - self.trace.compile_seconds
        if position.parent is None:
            self.must_step = cause is Cause.FAULT
        else:
            self._take(resume(frame, outcome, version.compiled.island.statements[0].attributes["position"]))
        if cause is Cause.FAULT:
            unit.side_exits += 1
            version.faults += 1
            version.handed_back_seconds += perf_counter() - self.trace.compile_seconds - started
            is_losing = version.handed_back_seconds > version.native_seconds / 2 or position.parent is None
            if version.faults >= FAULTS_TO_ABANDON and is_losing:
                self._abandon(version, side_exit())

    def _abandon(self, version: Version, problem: Unsupported) -> None:
        version.abandoned = problem
        for step in self.trace.steps.values():
            if step.unit is self.trace.units[version]:
                step.ran.add("numpy")
                step.note = problem.at(step.span)

    def _take(self, jump: Jump) -> None:
        self.has_broken, self.has_returned = jump is Jump.BREAK, jump is Jump.RETURN
