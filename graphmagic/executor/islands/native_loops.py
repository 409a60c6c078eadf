"""Builds the island of a running loop, runs it, and deals with each of its exits."""

import ast
import enum
from typing import Any

from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.continuation import resume
from graphmagic.executor.islands.profiling import learn_from_exit, learn_types
from graphmagic.executor.islands.statement_analysis import context_of
from graphmagic.executor.islands.versions import Version, Versions
from graphmagic.executor.tuning.policy import UNLIMITED
from graphmagic.frontend.islands.builder import IslandBuilder, built
from graphmagic.frontend.source.derived import origin_of
from graphmagic.frontend.source.syntax import Jump, assigned_names, extent, suspends
from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.islands import Bounds, Island
from graphmagic.ir.nodes import Call, Inline, Statement
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.calling.compiled import Outcome
from graphmagic.native.lowering.exits import Cause
from graphmagic.native.lowering.islands import lower
from graphmagic.native.lowering.lowered import Lowered
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of, needs_python, own_nodes

BARRIERS_WATCHED, BARRIERS_TO_JUDGE, BARRIERS_BETWEEN_LOOKS = 50, 200, 1009
QUICK_STATEMENT = 200e-6
LARGEST_LOOP = 8000  # Syntax nodes: about 400 lines.


class Ending(enum.Enum):
    EXHAUSTED = enum.auto()
    BROKE = enum.auto()
    RETURNED = enum.auto()
    STEP_DONE = enum.auto()  # Python finished a step, and the loop goes on.
    STUCK = enum.auto()  # Native code cannot begin the next step.


_ENDINGS = {Cause.FINISHED: Ending.EXHAUSTED, Cause.BROKE: Ending.BROKE, Cause.RETURNED: Ending.RETURNED}


def build(frame: Frame, loop: ast.For | ast.While, sizes: Sizes, *, calls_out: bool = False) -> Island:
    if suspends([loop]):
        raise Unsupported(reasons.NEEDS_PYTHON, "a loop that awaits")
    if sum(1 for _ in ast.walk(loop)) > LARGEST_LOOP:
        raise Unsupported(reasons.LIMIT, f"a loop of {LARGEST_LOOP} syntax nodes")
    return built(context_of(frame, calls_out=calls_out), [loop], sizes, IslandBuilder.add_running_loop).finish()


def body_of(island: Island) -> list[Statement]:
    """Return the statements that every step of its loop begins."""
    loop = island.statements[0].regions[0].nodes[-1]
    nodes = loop.regions[loop.operation is operations.WHILE].nodes if loop.regions else []
    return [node for node in nodes if isinstance(node, Statement)]


def crossings_in_every_step(island: Island) -> int:
    return sum(needs_python(node) for node in body_of(island))


def always_leaves(island: Island) -> bool:
    """Say whether every step comes to a value of which nothing is known."""
    unseen = list[Node](body_of(island))
    for node in unseen:
        if node.operation is objects.LEAVE and node.inputs:
            return True
        if node.operation in (operations.STATEMENT, operations.INLINE):
            unseen += node.regions[0].nodes
    return False


def calls_handed_over(island: Island) -> set[Bounds]:
    """Return the statements of the loop itself that go to Python because of something in a function that they call."""
    nodes = (node for node in island.graph.body.walk() if isinstance(node, Statement))
    own = (node for node in nodes if node.position.activation is island.root and needs_python(node))
    return {
        extent(origin_of(node.syntax))
        for node in own
        if any(isinstance(each, Inline | Call) for each in own_nodes(node.body))
    }


def lower_loop(island: Island, dead_after_return: frozenset[str] = frozenset()) -> Lowered:
    lowered = lower(island, dead_after_return)
    (loop,), in_python = island.statements, lowered.findings.in_python
    if loop in in_python:
        fallback = in_python[loop] or next(iter(fallbacks_of(loop)), None)
        raise Unsupported(fallback.reason, fallback.subject) if fallback else Unsupported(reasons.NO_NATIVE_TYPE, "any")
    inner = [node for node in loop.regions[0].walk() if isinstance(node, Statement)]
    if (in_python or island.calls_out) and not any(
        node not in in_python and decision_without_native_code(node) == "numpy" for node in inner
    ):
        limit = next((each for each in in_python.values() if each and each.reason is reasons.LIMIT), None)
        raise Unsupported(limit.reason, limit.subject) if limit else Unsupported(reasons.NOTHING_TO_FUSE)
    return lowered


def run(
    frame: Frame, versions: Versions, version: Version, inputs: list[object], stretch: int
) -> tuple[Ending, Outcome]:
    """Run natively until the loop ends, Python has had to finish a step of it, or its race is due for a verdict.

    The outcome counts the steps and the work of the whole stretch.
    """
    unit, lowered = version.unit_in(frame, is_loop=True), version.compiled.lowered
    is_safe = (lowered.is_scalar or version.race.is_settled) and not lowered.entry_after
    most_steps = UNLIMITED if is_safe or not frame.options.is_measured else version.race.steps_to_next_verdict()
    most_steps, entry, steps, work = min(most_steps, stretch), 0, 0, 0
    while True:
        try:
            outcome = version.run(frame, unit, inputs, entry, most_steps - steps)
        finally:
            version.record(frame, unit, 1)
        version.plain.laps += outcome.laps
        outcome.steps, outcome.work = steps, work = steps + outcome.steps, work + outcome.work
        if outcome.exit.cause in _ENDINGS:
            return _ENDINGS[outcome.exit.cause], outcome
        if outcome.exit.cause is not Cause.PYTHON or outcome.exit.position.is_under_handlers:
            return after_side_exit(frame, version, outcome), outcome
        statement, version.barriers = outcome.exit.position.statement, version.barriers + 1
        jump, entry = _hand_over(frame, version, outcome), lowered.entry_after.get(outcome.exit.statement, 0)
        goes_on = jump is Jump.NEXT and entry and not _must_leave(frame, versions, version)
        found = _way_back(frame, versions, version, statement, entry) if goes_on else None
        if found is None:
            return _ending(resume(frame, outcome, jump)), outcome
        inputs = found


def _hand_over(frame: Frame, version: Version, outcome: Outcome) -> Jump:
    """Have Python run one statement. If it proves quick and has nothing to gain, it mostly runs unwatched."""
    execution, statement = frame.execution, outcome.exit.position.statement
    step = frame.step_of(statement)
    if step in version.quick_steps and version.barriers % BARRIERS_BETWEEN_LOOKS and not frame.options.strict:
        execution.make_current(step)
        execution.ledger.crossings += 1
        return frame.run((statement, "plain"), lambda: [statement], is_watched=False)
    step.note = version.compiled.lowered.findings.in_python.get(outcome.exit.statement) or step.note
    before = execution.ledger.read()
    jump = frame.run((statement,))
    sample = execution.ledger.read().since(before)
    is_quick = sample.user < QUICK_STATEMENT and sample.saved < sample.watching
    (version.quick_steps.add if is_quick and version.barriers > BARRIERS_WATCHED else version.quick_steps.discard)(step)
    return jump


def _ending(jump: Jump) -> Ending:
    return {Jump.BREAK: Ending.BROKE, Jump.RETURN: Ending.RETURNED}.get(jump, Ending.STEP_DONE)


def _must_leave(frame: Frame, versions: Versions, version: Version) -> bool:
    """Now and then Python finishes the step, so that one with an inner loop of fallbacks cannot outlast its race."""
    if version.barriers % BARRIERS_TO_JUDGE:
        return False
    if version.compiled.island.unprofiled & frame.program.profile.assigned.keys():
        versions.discard(version)
        return True
    return frame.options.is_measured and not version.race.is_settled


def _way_back(frame: Frame, versions: Versions, version: Version, statement: ast.stmt, entry: int) -> list[Any] | None:
    """Return the arguments with which native code goes on after a statement that Python ran."""
    inputs = version.compiled.arguments(frame, entry)
    if inputs is not None and version.compiled.obstacle(inputs):
        return None
    if inputs is None and learn_types(frame, statement, assigned_names([statement])):
        versions.discard(version)
    return inputs


def after_side_exit(frame: Frame, version: Version, outcome: Outcome) -> Ending:
    version.has_learnt |= learn_from_exit(frame, outcome)
    is_fault, unit = outcome.innermost.exit.cause in (Cause.FAULT, Cause.PYTHON), version.unit_in(frame, is_loop=True)
    unit.side_exits, version.faults = unit.side_exits + is_fault, version.faults + is_fault
    statement = outcome.innermost.exit.statement
    if (
        is_fault
        and statement
        and (step := unit.steps.get(version.compiled.lowered.findings.numbers.get(statement, -1)))
    ):
        step.was_handed_back = True
    if outcome.exit.position.parent is None:
        return Ending.STUCK if is_fault or outcome.error else Ending.STEP_DONE
    return _ending(resume(frame, outcome))
