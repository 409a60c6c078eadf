"""The site of one statement: runs it natively with those after it, or in parts, or lets Python run it."""

import ast
import functools
import itertools
from time import perf_counter
from typing import TYPE_CHECKING, Any

from graphmagic.executor import costs
from graphmagic.executor.continuation import side_exit
from graphmagic.executor.costs import Plan
from graphmagic.executor.descriptions import Description, build_run, builder_for, can_gain, describe_statement
from graphmagic.executor.native.exits import Cause
from graphmagic.executor.native.lowering import Lowered, lower
from graphmagic.executor.profiling import learn_types
from graphmagic.executor.trace import Step, TypeNote
from graphmagic.executor.versions import Version, Versions
from graphmagic.frontend.islands import Island
from graphmagic.frontend.splitting import is_kept, split
from graphmagic.frontend.syntax import SIMPLE_STATEMENTS, assigned_names, is_temporary, suspends, walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.observed import Sizes, describe
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame
    from graphmagic.executor.program import Program

LONGEST_RUN = 12
VISITS_WITH_TYPES = 3
MOST_EXACT_DESCRIPTIONS = 16
WORTH_SPLITTING = 200e-6
FAULTS_TO_ABANDON = 3


def fusible_run(block: list[ast.stmt], index: int) -> list[ast.stmt]:
    """Return a statement and those after it that could share its native code."""
    candidates = block[index : index + LONGEST_RUN]
    run = itertools.takewhile(lambda each: isinstance(each, SIMPLE_STATEMENTS), candidates)
    return list(run) or candidates[:1]


class StatementSite:
    def __init__(self, program: "Program", run: list[ast.stmt], *, is_top: bool) -> None:
        self.program, self.run, self.statement, self.is_top = program, run, run[0], is_top
        self.longest_run = len(run)  # For new versions. Those that are there may be longer.
        self.is_resumed = hasattr(self.statement, "is_resumed")
        self.versions = Versions()
        self.description: Description | None = None
        self.descriptions_made = 0
        self.parts: list[ast.stmt] | None = None
        self.names: list[str] | None = None
        self.seconds = 0.0  # In Python, over `runs`.
        self.runs = 0
        self.missed = costs.Missed()
        self.has_hope = False
        self._started = 0.0

    def enter(self, frame: "Frame") -> bool:
        trace, options = frame.trace, frame.options
        if self.is_resumed:
            return True
        step = frame.step_of(self.statement)
        trace.switch_to(step)
        visits = trace.visits[self] = trace.visits.get(self, 0) + 1
        may_compile = options.level != "O0" and frame.refused is not self.statement
        frame.refused = None
        found = self.versions.find(frame) if may_compile else None
        if isinstance(found, tuple) and not options.strict:
            return self._run_natively(frame, step, *found)
        description = self.description
        if description is None or ((visits == 1 or options.strict) and not description.assumptions.hold(frame)):
            description = self._describe(frame)
        if options.strict:
            description.refuse_fallbacks()
        if may_compile and found is None and description.can_gain and (plan := self._plan(frame, description)):
            build, lower_run = functools.partial(self._build, frame), functools.partial(self._lower, frame, description)
            found = self.versions.compile(frame, build, lambda island: plan, lower_run)
        if isinstance(found, tuple):
            return self._run_natively(frame, step, *found)
        if may_compile and self._should_split(frame, description):
            self._run_parts(frame)
            return False
        self._leave_to_python(frame, step, description, found, is_first=visits == 1)
        return True

    def _describe(self, frame: "Frame") -> Description:
        self.descriptions_made += 1
        sizes = Sizes.ALL if frame.trace.epoch or self.descriptions_made < MOST_EXACT_DESCRIPTIONS else Sizes.ONES
        with frame.trace.compiling():
            self.description = describe_statement(frame, self.run[: self.longest_run], sizes)
        self.parts = None
        return self.description

    def _leave_to_python(
        self, frame: "Frame", step: Step, description: Description, problem: Unsupported | None, *, is_first: bool
    ) -> None:
        trace = frame.trace
        if is_first or problem:
            description.record(step)
            if problem and problem.reason.decision == "python":
                step.fall_back(problem)
            elif problem and problem.reason is reasons.TOO_MANY_VERSIONS:
                step.ran.add("numpy")
                step.note = problem.at(step.span)
            elif "native" not in step.ran and description.decision == "numpy" and (problem or not step.note):
                step.note = (problem or self._why_not_native(frame, description)).at(step.span)
        if is_first:
            trace.compiling_in_sight += description.own_compile_seconds
        trace.statement_runs, trace.barrier_runs = trace.statement_runs + 1, trace.barrier_runs + description.is_barrier
        self._started = trace.python_clock()
        frame.running = self

    def _why_not_native(self, frame: "Frame", description: Description) -> Unsupported:
        if frame.options.level == "O0":
            return Unsupported(reasons.LEVEL_O0)
        return Unsupported(reasons.NOT_WORTH_COMPILING if description.can_gain else reasons.NOTHING_TO_FUSE)

    def finished(self, frame: "Frame") -> None:
        trace, description = frame.trace, self.description
        elapsed = trace.python_clock() - self._started
        self.seconds, self.runs = self.seconds + elapsed, self.runs + 1
        if description and description.is_barrier:
            trace.barrier_seconds += elapsed
        elif description and not description.has_parts:
            trace.unavoidable_seconds += description.unavoidable(elapsed)
        if trace.visits.get(self, 0) <= VISITS_WITH_TYPES or trace.probing:
            step = frame.step_of(self.statement)
            learn_types(frame, self.statement, self._names())
            for name in self._names():
                if not is_temporary(name) and (value := frame.read(name)) is not MISSING:
                    is_inferred = description is not None and name in description.inferred
                    step.note_type(name, TypeNote(describe(value), "inferred" if is_inferred else "seen"))

    def _names(self) -> list[str]:
        if self.names is None:
            self.names = assigned_names([self.statement]) if isinstance(self.statement, SIMPLE_STATEMENTS) else []
        return self.names

    def _plan(self, frame: "Frame", description: Description) -> Plan | None:
        if frame.eager_plan:
            return frame.eager_plan
        measured = self.seconds / max(self.runs, 1)
        if description.calls_library and not description.has_loops:  # Its time may be in what stays as it is.
            measured = min(measured, 4 * description.numpy_seconds)
            if description.numpy_seconds < costs.SMALLEST_SHARE * self.seconds / max(self.runs, 1):
                return None
        each_time = max(description.numpy_seconds, measured)
        self.has_hope = description.has_loops or each_time > 3 * costs.ENTERING_NATIVE_CODE
        each_time *= 1 if description.has_loops else 1 - costs.KEPT_WHEN_FUSED / 2
        if not self.has_hope or frame.trace.probing:
            return None
        self.missed.begin(frame.trace.epoch)
        behind, earlier = (0.0, 0.0) if frame.trace.in_hopeful_loop else (self.missed.now, self.missed.earlier)
        self.missed.now += each_time
        saving = costs.saving_in_sight(each_time, behind)
        return costs.plan(saving, costs.SHARE_SAVED * earlier, description.compile_seconds)

    def _build(self, frame: "Frame", sizes: Sizes) -> Island:
        builder = builder_for(frame, sizes, self.run[: self.longest_run])
        statements = build_run(builder, allow_direct=not frame.options.strict)
        while statements and not can_gain(statements[-1]) and not isinstance(self.run[len(statements) - 1], ast.Return):
            builder.region.nodes.remove(statements.pop())
        return builder.finish()

    def _lower(self, frame: "Frame", description: Description, island: Island) -> Lowered:
        if not island.statements:
            raise Unsupported(reasons.NOTHING_TO_FUSE)
        dead = self.program.dead_after_return if self.is_top and not frame.options.checks else frozenset()
        lowered = lower(island, allow_direct=not frame.options.strict, dead_after_return=dead)
        first, findings = island.statements[0], lowered.findings
        fallback = findings.in_python.get(first)
        if not lowered.kernels and not description.has_loops:
            fallback = fallback or findings.in_numpy.get(first)
        if fallback:
            raise Unsupported(fallback.reason, fallback.subject)
        if not description.has_loops:
            lowered.skip_optimising()
        return lowered

    def _run_natively(self, frame: "Frame", step: Step, version: Version, inputs: list[Any]) -> bool:
        self.has_hope = True
        unit, statements = version.unit_in(frame, is_loop=False), version.compiled.island.statements
        stopped = version.run(frame, unit, inputs).exit
        count = len(statements) if stopped.statement is None else stopped.position.index
        if count and step.unit is not unit:
            version.recorder.record(frame, unit, count)
        _drop_temporaries(frame, self.run[:count])
        frame.done = self.run[1:count][::-1]
        if stopped.cause is Cause.FAULT:
            unit.side_exits, version.faults = unit.side_exits + 1, version.faults + 1
            frame.refused = self.run[count] if count else None
            handed_back = frame.step_of(self.run[count])
            handed_back.note = side_exit().at(handed_back.span)
            if version.faults >= FAULTS_TO_ABANDON and 2 * version.faults > version.runs:
                version.abandoned = side_exit()
                if len(statements) > 1:  # The fault may be in a later statement.
                    self.longest_run = 1
                    self.versions.discard(version)
        if not count:
            self._leave_to_python(frame, step, self.description or self._describe(frame), side_exit(), is_first=True)
        return not count

    def _should_split(self, frame: "Frame", description: Description) -> bool:
        if not isinstance(self.statement, SIMPLE_STATEMENTS) or not description.has_parts:
            return False
        is_quick = self.runs and self.seconds / self.runs < WORTH_SPLITTING
        if is_quick and not (frame.eager_plan or frame.trace.probing):
            return False
        if self.parts is None:
            self.parts = [self.statement] if suspends([self.statement]) else split(self.statement, frame)
        return self.parts[0] is not self.statement

    def _run_parts(self, frame: "Frame") -> None:
        trace, parts = frame.trace, self.parts or []
        started = perf_counter() - trace.compile_seconds
        frame.run(tuple(parts))
        self.seconds, self.runs = self.seconds + perf_counter() - trace.compile_seconds - started, self.runs + 1
        for name in assigned_names(parts):
            if is_kept(name):
                frame.temporaries.pop(name, None)


def _drop_temporaries(frame: "Frame", statements: list[ast.stmt]) -> None:
    """Native code reads a temporary without taking it."""
    for node in walk_scope(each for each in statements if hasattr(each, "origin")):
        if (
            isinstance(node, ast.Name)
            and isinstance(node.ctx, ast.Load)
            and is_temporary(node.id)
            and not is_kept(node.id)
        ):
            frame.temporaries.pop(node.id, None)
