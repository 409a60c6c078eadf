"""Builds the island of a running loop, runs it, and deals with each of its exits."""

import ast
import enum
from time import perf_counter
from typing import TYPE_CHECKING, Any

from graphmagic.executor import costs
from graphmagic.executor.continuation import resume, side_exit
from graphmagic.executor.descriptions import builder_for
from graphmagic.executor.fragments import Jump
from graphmagic.executor.native.compiled import Outcome
from graphmagic.executor.native.exits import Cause
from graphmagic.executor.native.lowering import Lowered, lower
from graphmagic.executor.profiling import learn_types
from graphmagic.executor.trace import NativeUnit
from graphmagic.executor.versions import Version, Versions
from graphmagic.frontend.islands import Island
from graphmagic.frontend.syntax import assigned_names, suspends
from graphmagic.ir import operations, reasons
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Unsupported
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

FAULTS_TO_ABANDON = 12
BARRIERS_WATCHED, BARRIERS_TO_JUDGE, BARRIERS_BETWEEN_LOOKS = 50, 200, 1009
MOST_SECONDS_LOST = 2.0  # To handing over, at a level that compiles whether or not it pays.
QUICK_STATEMENT = 200e-6
LARGEST_LOOP = 8000  # Syntax nodes: about 400 lines.


class Ending(enum.Enum):
    EXHAUSTED = enum.auto()
    BROKE = enum.auto()
    RETURNED = enum.auto()
    STEP_DONE = enum.auto()  # Python finished a step, and the loop goes on.
    STUCK = enum.auto()  # Native code cannot begin the next step.


_ENDINGS = {Cause.FINISHED: Ending.EXHAUSTED, Cause.BROKE: Ending.BROKE, Cause.RETURNED: Ending.RETURNED}


def build(frame: "Frame", loop: ast.For | ast.While, sizes: Sizes) -> Island:
    if suspends([loop]):
        raise Unsupported(reasons.NEEDS_PYTHON, "a loop that awaits")
    if sum(1 for _ in ast.walk(loop)) > LARGEST_LOOP:
        raise Unsupported(reasons.LIMIT, f"a loop of {LARGEST_LOOP} syntax nodes")
    builder = builder_for(frame, sizes, [loop])
    builder.add_running_loop()
    return builder.finish()


def lower_loop(frame: "Frame", island: Island) -> Lowered:
    lowered = lower(island, allow_direct=not frame.options.strict)
    (loop,), in_python = island.statements, lowered.findings.in_python
    if loop in in_python:
        fallback = in_python[loop] or next(iter(fallbacks_of(loop)), None)
        raise Unsupported(fallback.reason, fallback.subject) if fallback else Unsupported(reasons.NO_NATIVE_TYPE, "any")
    inner = [node for node in loop.regions[0].walk() if node.operation is operations.STATEMENT]
    if in_python and not any(node not in in_python and decision_without_native_code(node) == "numpy" for node in inner):
        limit = next((each for each in in_python.values() if each and each.reason is reasons.LIMIT), None)
        raise Unsupported(limit.reason, limit.subject) if limit else Unsupported(reasons.NOTHING_TO_FUSE)
    return lowered


def run(frame: "Frame", versions: Versions, version: Version, inputs: list[Any]) -> Ending:
    """Run natively until the loop ends, or until Python has had to finish a step of it."""
    unit, entry = version.unit_in(frame, is_loop=True), 0
    while True:
        try:
            outcome = version.run(frame, unit, inputs, entry)
        finally:
            if unit.runs == 1:
                version.recorder.record(frame, unit, 1)
        if outcome.exit.cause in _ENDINGS:
            return _ENDINGS[outcome.exit.cause]
        if outcome.exit.cause is not Cause.PYTHON:
            return _after_side_exit(frame, version, unit, outcome)
        statement, lowered = outcome.exit.position.statement, version.compiled.lowered
        jump, entry = _hand_over(frame, version, outcome), lowered.entry_after.get(outcome.exit.statement, 0)
        goes_on = _is_still_worth_it(frame, versions, version) and jump is Jump.NEXT and entry
        found = _way_back(frame, versions, version, statement, entry) if goes_on else None
        if found is None:
            return _ending(resume(frame, outcome, jump))
        inputs = found


def _hand_over(frame: "Frame", version: Version, outcome: Outcome) -> Jump:
    """Have Python run one statement. If it proves quick and has nothing to gain, it mostly runs unwatched."""
    trace, statement = frame.trace, outcome.exit.position.statement
    step = frame.step_of(statement)
    if step in version.quick_steps and version.barriers % BARRIERS_BETWEEN_LOOKS and not frame.options.strict:
        trace.current = step
        return frame.run((statement, "plain"), lambda: [statement], is_watched=False)
    step.note = version.compiled.lowered.findings.in_python.get(outcome.exit.statement) or step.note
    started, native_runs = trace.python_clock(), trace.native_runs
    jump = frame.run((statement,))
    is_quick = trace.python_clock() - started < QUICK_STATEMENT and trace.native_runs == native_runs
    (version.quick_steps.add if is_quick and version.barriers > BARRIERS_WATCHED else version.quick_steps.discard)(step)
    return jump


def _ending(jump: Jump) -> Ending:
    return {Jump.BREAK: Ending.BROKE, Jump.RETURN: Ending.RETURNED}.get(jump, Ending.STEP_DONE)


def _is_still_worth_it(frame: "Frame", versions: Versions, version: Version) -> bool:
    version.barriers += 1
    if version.barriers % BARRIERS_TO_JUDGE:
        return True
    lost = version.barriers * costs.HANDING_OVER - version.work * costs.PYTHON_PER_NODE
    if lost > (0 if frame.options.level == "auto" else MOST_SECONDS_LOST):
        _abandon(frame, version, Unsupported(reasons.SIDE_EXIT, "its fallbacks cost more than it saved"))
        return False
    if version.compiled.island.unprofiled & frame.program.profile.keys():
        versions.discard(version)
        return False
    return True


def _way_back(
    frame: "Frame", versions: Versions, version: Version, statement: ast.stmt, entry: int
) -> list[Any] | None:
    """Return the arguments with which native code goes on after a statement that Python ran."""
    inputs = version.compiled.arguments(frame, entry) if version.compiled.suits_error_state() else None
    if inputs is None and learn_types(frame, statement, assigned_names([statement])):
        versions.discard(version)
    return inputs


def _after_side_exit(frame: "Frame", version: Version, unit: NativeUnit, outcome: Outcome) -> Ending:
    is_fault, is_at_head = outcome.exit.cause is Cause.FAULT, outcome.exit.position.parent is None
    unit.side_exits, version.faults = unit.side_exits + is_fault, version.faults + is_fault
    started = perf_counter() - frame.trace.compile_seconds
    ending = (Ending.STUCK if is_fault else Ending.STEP_DONE) if is_at_head else _ending(resume(frame, outcome))
    if is_fault:
        version.handed_back_seconds += perf_counter() - frame.trace.compile_seconds - started
        saved, lost = version.work * costs.PYTHON_PER_NODE, version.faults * costs.LEAVING_ON_A_FAULT
        if version.faults >= FAULTS_TO_ABANDON and (saved < lost or version.handed_back_seconds > 4 * saved):
            _abandon(frame, version, side_exit())
    return ending


def _abandon(frame: "Frame", version: Version, problem: Unsupported) -> None:
    version.abandoned = problem
    for step in frame.trace.steps.values():
        if step.unit is frame.trace.units[version]:
            step.ran.add("numpy")
            step.note = problem.at(step.span)
