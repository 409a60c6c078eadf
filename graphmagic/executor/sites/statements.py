"""The site of one statement: runs it natively with those after it, or in parts, or lets Python run it."""

import ast
import functools
import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field

from graphmagic.executor.frame import Frame
from graphmagic.executor.islands import tiers
from graphmagic.executor.islands.continuation import side_exit
from graphmagic.executor.islands.profiling import learn_from_exit, learn_result, learn_types
from graphmagic.executor.islands.statement_analysis import (
    Description,
    build_run,
    can_gain,
    describe_statement,
    record_late,
    sketch_stencil,
)
from graphmagic.executor.islands.versions import Version, Versions
from graphmagic.executor.program import Program
from graphmagic.executor.trace import NativeUnit, Step, TypeNote
from graphmagic.executor.tuning import costs, policy
from graphmagic.executor.tuning.kinds import Reads, array_kind_of, reads_of
from graphmagic.executor.tuning.policy import Attention, Ledger, Plan, Prospect, Reading
from graphmagic.frontend.islands.splitting import is_kept, split
from graphmagic.frontend.islands.state import unshared_locals
from graphmagic.frontend.source.derived import is_part, is_resumed, origin_of
from graphmagic.frontend.source.syntax import (
    SIMPLE_STATEMENTS,
    assigned_names,
    extent,
    is_temporary,
    opens_rows,
    top_expression,
    walk_scope,
)
from graphmagic.ir import reasons
from graphmagic.ir.islands import Island, result_key
from graphmagic.ir.locks import cached_property
from graphmagic.ir.observed import Sizes, describe
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.native.host.observers import is_observed
from graphmagic.native.lowering.exits import Cause
from graphmagic.native.lowering.islands import lower
from graphmagic.native.lowering.lowered import Lowered

LONGEST_RUN = 12
VISITS_WITH_TYPES = 3
MOST_EXACT_DESCRIPTIONS = MOST_CASES = 16
WORTH_SPLITTING, SLOW_ENOUGH_TO_SPLIT = 200e-6, 20e-3
FAULTS_TO_ABANDON = 3
COMPILES_BEFORE_COLUMNS = 3  # A kernel saves less of pandas' time than of NumPy's, and its parts are slow to describe.


def fusible_run(block: list[ast.stmt], index: int) -> list[ast.stmt]:
    """Return a statement and those after it that could share its native code."""
    candidates = block[index : index + LONGEST_RUN]
    run = itertools.takewhile(lambda each: isinstance(each, SIMPLE_STATEMENTS), candidates)
    return list(run) or candidates[:1]


@dataclass(eq=False)
class _Case:
    """What is known of a statement for one set of kinds of the values that it reads."""

    description: Description | None = None
    seconds: float = 0.0  # In Python, over `runs`.
    runs: int = 0
    share: float = 0.0  # What a native loop would save of a call that it makes, as last seen from inside.
    is_blocked: bool = False  # That call has fallbacks.
    crossings: float = 0.0  # For those that a native loop would make in place.
    prospect: Prospect = field(default_factory=Prospect)
    parts: list[ast.stmt] | None = None
    splitting: Attention | None = None

    @property
    def pace(self) -> float:
        return self.seconds / max(self.runs, 1)


class StatementSite:
    def __init__(self, program: Program, run: list[ast.stmt], *, is_top: bool) -> None:
        self.program, self.run, self.statement, self.is_top = program, run, run[0], is_top
        self.longest_run = len(run)  # For new versions. Those that are there may be longer.
        self.is_resumed = is_resumed(self.statement)
        self.versions = Versions(self.kinds)
        self.cases: dict[Hashable, _Case] = {}
        self.case = _Case()
        self.descriptions_made = 0

    @cached_property
    def _reads(self) -> Reads:
        return reads_of(self.statement)

    def kinds(self, frame: Frame) -> Hashable:
        return tuple(map(array_kind_of, map(frame.read, self._reads.names)))

    def enter(self, frame: Frame) -> bool:
        execution, options = frame.execution, frame.options
        if self.is_resumed:
            return True
        step = frame.step_of(self.statement)
        execution.switch_to(step)
        visits = execution.visits[self] = execution.visits.get(self, 0) + 1
        may_compile = options.level != "O0" and frame.refused is not self.statement
        frame.refused = None
        before = execution.ledger.read()
        found = self.versions.find(frame) if may_compile and self.versions.has_verdicts else None
        if isinstance(found, tuple) and not options.strict:
            return self._run_version(frame, step, *found, before)
        earlier = self.case.description
        if (description := self._look(frame, visits)) is None:
            self._leave_unexamined(frame, step, is_first=visits == 1)
            return True
        if options.strict:
            description.refuse_fallbacks(step)
        if may_compile and found is None and description.can_gain and (plan := self._plan(frame, description)):
            build, lower_run = functools.partial(self._build, frame), functools.partial(self._lower, frame, description)
            found = self.versions.compile(frame, build, lambda island: plan, lower_run)
        if isinstance(found, tuple):
            return self._run_version(frame, step, *found, execution.ledger.read())
        if may_compile and description.marks and self._should_split(frame, description):
            self._run_parts(frame)
            return False
        self._leave_to_python(frame, step, description, found, is_first=visits == 1 or description is not earlier)
        return True

    def _look(self, frame: Frame, visits: int) -> Description | None:
        """Return the description that fits the values, unless making one would not be worth its time."""
        if self not in frame.checked or not visits & (visits - 1):
            frame.checked.add(self)
            if (key := self.kinds(frame)) in self.cases or len(self.cases) < MOST_CASES:
                self.case = self.cases.setdefault(key, _Case())
        description, ledger = self.case.description, frame.ledger
        if description and not ((visits == 1 or frame.options.strict) and not description.assumptions.hold(frame)):
            return description
        may_sketch = ledger.outlook.is_repeated and not (frame.options.strict or frame.eager_plan)
        if may_sketch and self._reads.is_long_stencil(frame):
            self.case.description = sketch_stencil(self.statement)
            return self.case.description
        is_repeated = ledger.outlook.is_repeated or visits > 1 or self.case.seconds > policy.WORTH_STUDYING
        is_wanted = frame.options.explains_all and (visits == 1 or frame.options.is_eager or ledger.can_look())
        if is_wanted or ledger.probing or (is_repeated and ledger.can_study()) or self._reads.may_be_large(frame):
            return self._describe(frame)
        self.case.description = None
        return None

    def _describe(self, frame: Frame) -> Description:
        self.descriptions_made += 1
        is_exact = frame.ledger.epoch or self.descriptions_made < MOST_EXACT_DESCRIPTIONS
        with frame.execution.compiling(is_study=True):
            description = describe_statement(frame, self.run[: self.longest_run], Sizes.ALL if is_exact else Sizes.ONES)
        self.case.description, self.case.parts = description, None
        return description

    def _leave_unexamined(self, frame: Frame, step: Step, *, is_first: bool) -> None:
        if is_first and not step.ran:
            step.ran.add("numpy")
            step.note = Fallback(reasons.NOT_EXAMINED, step.span)
            if self.program.definition is None:
                frame.trace.postponed.append(functools.partial(self._examine_late, frame, step, self.kinds(frame)))
        frame.ledger.unexamined += 1
        frame.running, frame.before = self, frame.ledger.read()

    def _examine_late(self, frame: Frame, step: Step, kinds: Hashable) -> None:
        """A cell's variables may still be of the same kinds."""
        if step.note and step.note.reason is reasons.NOT_EXAMINED and kinds == self.kinds(frame):
            record_late(frame, step, self.statement)

    def _record(self, frame: Frame, step: Step, description: Description, problem: Unsupported | None) -> None:
        if step.note and step.note.reason is reasons.NOT_EXAMINED:
            step.note = None
            step.ran.discard("numpy")
        description.record(step)
        if problem and problem.reason.decision == "python":
            step.fall_back(problem)
        elif problem and problem.reason is reasons.TOO_MANY_VERSIONS:
            step.ran.add("numpy")
            step.note = problem.at(step.span)
        elif "native" not in step.ran and description.decision == "numpy" and (problem or not step.note):
            step.note = (problem or frame.why_in_python(can_gain=description.can_gain)).at(step.span)

    def _leave_to_python(
        self, frame: Frame, step: Step, description: Description, problem: Unsupported | None, *, is_first: bool
    ) -> None:
        ledger = frame.ledger
        if is_first or problem:
            self._record(frame, step, description, problem)
        if is_first:
            ledger.compile_cost += description.own_compile_seconds
        frame.running, frame.before = self, ledger.read()

    def finished(self, frame: Frame) -> None:
        execution, description = frame.execution, self.case.description
        assert frame.before
        self._count(execution.ledger, frame.before, description)
        if self.names and (execution.visits.get(self, 0) <= VISITS_WITH_TYPES or execution.ledger.probing):
            step = frame.step_of(self.statement)
            learn_types(frame, self.statement, self.names)
            whole = top_expression(self.statement)
            if description and description.calls_out and whole and not isinstance(whole, ast.Call):  # See `gave`.
                learn_result(frame, result_key(self.program.source, extent(whole)), frame.read(self.names[0]))
            for name in self.names:
                if not is_temporary(name) and (value := frame.read(name)) is not MISSING:
                    is_inferred = description is not None and name in description.inferred
                    text = describe(value, has_steady_size=not execution.ledger.outlook.is_repeated)
                    step.note_type(name, TypeNote(text, "inferred" if is_inferred else "seen"))

    def _count(self, ledger: Ledger, before: Reading, description: Description | None) -> None:
        """Note what a native loop would make of the statement, in place of what the functions that it called noted."""
        case, seconds = self.case, max(ledger.user - before.user, 0.0)
        case.seconds, case.runs = case.seconds + seconds, case.runs + 1
        inside, ledger.timed = ledger.read().since(before), before.timed + seconds
        if description is None:
            return
        is_call = description.calls_procedure and not description.is_barrier
        if is_call and (inside.avoidable or inside.crossings):
            case.share, case.is_blocked, case.crossings = inside.share, inside.crossings >= 1, inside.crossings
        is_barrier = description.is_barrier or (is_call and case.is_blocked)
        is_barrier = is_barrier or extent(origin_of(self.statement)) in self.program.profile.handed_over
        crossings = policy.SHARE_OF_A_CROSSING if description.calls_out else is_barrier or case.crossings
        avoidable = 0.0 if is_barrier else seconds * case.share if is_call else description.avoidable(seconds)
        ledger.avoidable, ledger.crossings = before.avoidable + avoidable, before.crossings + crossings

    @cached_property
    def names(self) -> list[str]:
        return assigned_names([self.statement]) if isinstance(self.statement, SIMPLE_STATEMENTS) else []

    def _plan(self, frame: Frame, description: Description) -> Plan | None:
        ledger, case = frame.ledger, self.case
        if frame.eager_plan:
            return None if is_observed() else frame.eager_plan
        measured = case.pace
        if description.calls_library and not description.has_loops:  # Its time may be in what stays as it is.
            measured = min(measured, 4 * description.numpy_seconds)
            if description.numpy_seconds < policy.SMALLEST_SHARE * case.pace:
                return None
        saving = max(description.numpy_seconds, measured)
        saving = saving * (1 if description.has_loops else 1 - costs.KEPT_WHEN_FUSED / 2) - costs.ENTERING_A_KERNEL
        if saving < costs.ENTERING_A_KERNEL or ledger.probing:
            return None
        case.prospect.visit(ledger)
        plan = case.prospect.plan(ledger, ledger.outlook, costs.in_all(description.compile_seconds), saving)
        case.prospect.add(ledger, saving, ledger.outlook.weight)
        return plan if plan and not tiers.is_compiling() and not is_observed() else None

    def _build(self, frame: Frame, sizes: Sizes) -> Island:
        builder = build_run(frame, sizes, self.run[: self.longest_run])
        statements = builder.region.nodes
        while statements and not can_gain(statements[-1]) and not isinstance(self.run[len(statements) - 1], ast.Return):
            statements.pop()
        return builder.finish()

    def _lower(self, frame: Frame, description: Description, island: Island) -> Lowered:
        if not island.statements:
            raise Unsupported(reasons.NOTHING_TO_FUSE)
        dead = self.program.dead_after_return if self.is_top and not frame.options.checks else frozenset()
        lowered = lower(island, dead)
        first, findings = island.statements[0], lowered.findings
        fallback = findings.in_python.get(first)
        if not lowered.kernels and not description.has_loops:
            fallback = fallback or findings.in_numpy.get(first)
        if fallback:
            raise Unsupported(fallback.reason, fallback.subject)
        if not description.has_loops:
            lowered.skip_optimising()
        return lowered

    def _run_version(self, frame: Frame, step: Step, version: Version, inputs: list[object], before: Reading) -> bool:
        """Return whether Python must still run the statement."""
        execution, statements = frame.execution, version.compiled.island.statements
        if frame.options.is_measured and not version.race.is_natives_turn:
            inputs.clear()
            return self._run_against(frame, version)
        unit = version.unit_in(frame, is_loop=False)
        outcome = version.run(frame, unit, inputs)
        stopped = outcome.exit
        count = len(statements) if stopped.statement is None else stopped.position.index
        if count and step.unit is not unit:
            unit.recorded = 0
        if count:
            version.record(frame, unit, count)
        _drop_temporaries(frame, self.run[:count])
        frame.done = self.run[1:count][::-1]
        sample = execution.ledger.read().since(before)
        is_raced = frame.options.is_measured
        if version.plain.pace is None and len(statements) == 1 and self.case.runs:
            version.plain.pace = self.case.pace
        version.note_native(execution, bool(count), sample.elapsed - sample.compiling, outcome.work, is_raced=is_raced)
        if stopped.cause is Cause.FAULT:
            version.has_learnt |= learn_from_exit(frame, outcome)
            self._note_fault(frame, version, unit, count)
        if not count:
            description = self.case.description or self._describe(frame)
            self._leave_to_python(frame, step, description, side_exit(), is_first=True)
        return not count

    def _note_fault(self, frame: Frame, version: Version, unit: NativeUnit, count: int) -> None:
        unit.side_exits, version.faults = unit.side_exits + 1, version.faults + 1
        frame.refused = self.run[count] if count else None
        handed_back = frame.step_of(self.run[count])
        handed_back.was_handed_back, handed_back.note = True, side_exit().at(handed_back.span)
        if version.faults >= FAULTS_TO_ABANDON and 2 * version.faults > version.runs:
            version.race.concede()
            if len(version.compiled.island.statements) > 1:  # The fault may be in a later statement.
                self.longest_run = 1
                self.versions.discard(version)

    def _run_against(self, frame: Frame, version: Version) -> bool:
        """It is Python's turn in the race. It runs the same statements, untouched and timed as one."""
        execution, ledger = frame.execution, frame.ledger
        run = self.run[: len(version.compiled.island.statements)]
        before = ledger.user
        frame.run((*run, "plain"), lambda: run, is_watched=False)
        version.plain.pace = ledger.user - before
        version.note_python(execution, 1, version.plain.pace)
        for each in (each for each in map(frame.step_of, run) if not each.ran):
            each.ran.add("numpy")
            each.note = version.loss.at(each.span)
        frame.done = run[1:][::-1]
        return False

    def _should_split(self, frame: Frame, description: Description) -> bool:
        case, ledger = self.case, frame.ledger
        if not isinstance(self.statement, SIMPLE_STATEMENTS):
            return False
        if not (frame.eager_plan or ledger.probing):
            is_large = description.numpy_seconds > WORTH_SPLITTING or self._reads.has_large_array(frame)
            if not (case.pace > SLOW_ENOUGH_TO_SPLIT or (is_large and (not case.runs or case.pace > WORTH_SPLITTING))):
                return False
            at_stake = max(case.seconds, description.numpy_seconds)
            is_early = description.reads_tables and at_stake < COMPILES_BEFORE_COLUMNS * description.compile_seconds
            if not self._reads.operators or is_early:
                return False
        if case.splitting is None or frame.execution.visits[self] == 1:
            case.splitting = Attention(ledger.now)
        if not (ledger.probing or case.splitting.is_due(ledger, frame.options.free_looks, 0.0)):
            return False
        if case.parts is None and opens_rows(self.statement):  # A part of its own would give pandas' iterator.
            case.parts = [self.statement]
        elif case.parts is None:
            case.parts = split(
                self.statement,
                self.program.source,
                description.marks,
                unshared_locals(self.program.definition).__contains__,
            )
        return case.parts[0] is not self.statement

    def _run_parts(self, frame: Frame) -> None:
        case, ledger = self.case, frame.ledger
        parts, before = case.parts or [], ledger.read()
        frame.run(tuple(parts))
        sample = ledger.read().since(before)
        case.seconds, case.runs = case.seconds + sample.user + sample.native, case.runs + 1
        assert case.splitting
        case.splitting.note(sample, ledger.now)
        for name in assigned_names(parts):
            if is_kept(name):
                frame.temporaries.pop(name, None)


def _drop_temporaries(frame: Frame, statements: list[ast.stmt]) -> None:
    """Native code reads a temporary without taking it."""
    for node in walk_scope(each for each in statements if is_part(each)):
        if (
            isinstance(node, ast.Name)
            and isinstance(node.ctx, ast.Load)
            and is_temporary(node.id)
            and not is_kept(node.id)
        ):
            frame.temporaries.pop(node.id, None)
