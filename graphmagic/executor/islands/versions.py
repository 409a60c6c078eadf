"""The compiled versions of one island, one for each set of types that has arrived at it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from graphmagic.executor.execution import Execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.checking import run_checked
from graphmagic.executor.islands.continuation import side_exit
from graphmagic.executor.islands.parallel_loops import WORTH_SHARING, ParallelRun
from graphmagic.executor.islands.recording import Recorder
from graphmagic.executor.islands.tiers import Tiers
from graphmagic.executor.trace import NativeUnit, Step
from graphmagic.executor.tuning import costs
from graphmagic.executor.tuning.plain_time import PlainTime
from graphmagic.executor.tuning.policy import UNLIMITED, Plan, Race
from graphmagic.frontend.source.syntax import is_temporary
from graphmagic.ir import reasons
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import COMPILING
from graphmagic.ir.observed import Sizes, describe, is_instance
from graphmagic.ir.places import Place, Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type
from graphmagic.ir.verifier import verify
from graphmagic.native.calling.availability import require_native_code, require_objects
from graphmagic.native.calling.compiled import CompiledIsland, Outcome
from graphmagic.native.host.observers import is_observed
from graphmagic.native.lowering.exits import Cause, Exit
from graphmagic.native.lowering.lowered import Lowered
from graphmagic.passes.cleanup import remove_dead_stores

MOST_VERSIONS, MOST_REFUSALS = 8, 32
VERSIONS_WITH_SMALL_SIZES = 3
FAULTS_BEFORE_A_REBUILD, FAULTS_BEFORE_AN_EAGER_REBUILD = 30, 2


class Assumptions:
    """The types on entry for which something was concluded."""

    def __init__(self, island: Island | None) -> None:
        types = island.entry_types.items() if island else ()
        self.types: list[tuple[Place, Type]] = [(variable.place, type_) for variable, type_ in types if variable.place]

    def hold(self, scope: Scope) -> bool:
        # A place comes after the one that it is read from, so a changed owner is found before it is read through.
        return all(is_instance(place.read(scope), type_) for place, type_ in self.types)


@dataclass(eq=False)
class Version:
    tiers: Tiers
    recorder: Recorder
    compile_seconds: float = 0.0
    because: str | None = None
    race: Race = field(default_factory=Race)
    plain: PlainTime = field(default_factory=PlainTime)
    stake: float = 0.0  # The time of compiling it, until that is written off.
    faults: int = 0
    barriers: int = 0
    quick_steps: set[Step] = field(default_factory=set)
    native_seconds: float = 0.0
    runs: int = 0
    is_from_earlier_run: bool = False
    has_learnt: bool = False  # A side exit has shown what a new version would not leave for.

    @property
    def compiled(self) -> CompiledIsland:
        return self.tiers.compiled

    def for_next_run(self) -> "Version":
        """With new data, one that lost deserves another chance."""
        race = self.race if self.race.native_leads else Race(self.race.python_pace)
        return Version(
            self.tiers,
            self.recorder,
            self.compile_seconds,
            race=race,
            plain=self.plain,
            is_from_earlier_run=True,
            has_learnt=self.has_learnt,
        )

    def is_superseded(self, frame: Frame) -> bool:
        enough = FAULTS_BEFORE_AN_EAGER_REBUILD if frame.options.is_eager else FAULTS_BEFORE_A_REBUILD
        return self.has_learnt and (self.faults >= enough or not self.race.native_leads)

    def unit_in(self, frame: Frame, *, is_loop: bool) -> NativeUnit:
        execution = frame.execution
        if self not in execution.trace.units:
            number, lowered = len(execution.trace.units) + 1, self.compiled.lowered
            execution.trace.units[self] = NativeUnit(
                number,
                is_loop,
                lowered.kernels,
                lowered.kernel_ir,
                entry=execution.current,
                key=lowered.key,
                started=execution.ledger.read().elapsed,
                compile_seconds=self.compile_seconds,
            )
            execution.trace.units[self].recompiled_because, self.because, self.compile_seconds = self.because, None, 0.0
        return execution.trace.units[self]

    def note_native(
        self, execution: Execution, steps: int, seconds: float, work: int = 0, *, is_raced: bool = True
    ) -> None:
        """`seconds` is all that these steps took, with the way in, the way out and what was handed to Python."""
        floor = work * costs.PYTHON_PER_NODE * self.compiled.lowered.is_scalar
        execution.ledger.saved += self.race.python_seconds(steps, seconds, floor) - seconds
        self.plain.note(execution.ledger, steps, seconds, is_slower=not self.race.native_leads)
        if self.plain.pace is None and (unit := execution.trace.units.get(self)):
            unit.unmeasured_seconds += seconds
        if is_raced and self.race.is_natives_turn:
            self.race.has_crossings = self.barriers > steps
            self.race.note(steps, seconds, floor)

    def note_python(self, execution: Execution, steps: float, seconds: float) -> None:
        if self.race.is_natives_turn:
            return
        self.race.note(steps, seconds)
        if not self.race.native_leads:
            execution.ledger.wasted += self.stake
            self.stake = 0.0
            if not (self.faults or self.compiled.island.uses_objects):  # Optimising could turn the tables.
                self.tiers.note_draft(seconds)
            self._report_loss(execution)

    @property
    def loss(self) -> Unsupported:
        if self.faults:
            return side_exit()
        return Unsupported(reasons.MEASURED_SLOWER, "Python, with its fallbacks" if self.barriers else "Python")

    def _report_loss(self, execution: Execution) -> None:
        unit = execution.trace.units.get(self)
        if unit and not unit.was_dropped:
            unit.was_dropped = True
            for step in (each for each in execution.trace.steps.values() if each.unit is unit):
                step.ran.add("numpy")
                step.note = self.loss.at(step.span)

    def record(self, frame: Frame, unit: NativeUnit, count: int) -> None:
        """Note its statements in the trace: at its first run there, and when it has won its place back."""
        if count > unit.recorded or (unit.was_dropped and self.race.native_leads):
            unit.recorded, unit.was_dropped = count, False
            self.recorder.record(frame, unit, count)

    def run(
        self, frame: Frame, unit: NativeUnit, inputs: list[object], entry: int = 0, most_steps: int = UNLIMITED
    ) -> Outcome:
        if frame.options.checks and unit.check is None:
            outcome, unit.check = run_checked(
                frame, self.compiled, inputs, lambda: self._run(frame, unit, inputs, entry, most_steps)
            )
            return outcome
        return self._run(frame, unit, inputs, entry, most_steps)

    def _run(self, frame: Frame, unit: NativeUnit, inputs: list[Any], entry: int, most_steps: int) -> Outcome:
        execution, threads = frame.execution, frame.execution.threads_at(frame.options.level)
        execution.switch_to(execution.current)
        is_draft = not self.compiled.is_optimised
        if is_draft:
            threads = self.tiers.enter(threads)
        try:
            axes, is_long = self.compiled.lowered.independent_axes, self.native_seconds >= self.runs * WORTH_SHARING
            if threads > 1 and axes and is_long and not self.faults and not self.plain.is_gauging:
                (shared := ParallelRun(frame, self.compiled, axes, threads)).advance(
                    self.tiers.poll if is_draft else bool
                )
                self.plain.laps += sum(shared.laps)
                inputs[:] = self.compiled.arguments(frame) or ()
                if not inputs:  # Another thread has rebound one of them.
                    return Outcome(Exit(Cause.INTERRUPT, self.compiled.island.statements[0], at_head=True), {}, 0)
            is_outdated = self.tiers.poll if is_draft else bool
            return self.compiled.run(
                frame,
                inputs,
                threads,
                entry,
                is_outdated=is_outdated,
                most_steps=most_steps,
                is_sampled=execution.is_sampled,
            )
        finally:
            inputs.clear()
            if is_draft:
                self.tiers.is_outdated()
            elapsed = execution.lap()
            unit.runs, self.runs, execution.trace.native_runs = (
                unit.runs + 1,
                self.runs + 1,
                execution.trace.native_runs + 1,
            )
            unit.seconds += elapsed
            self.native_seconds += elapsed
            execution.trace.native_seconds += elapsed
            execution.ledger.native += elapsed


Found = tuple[Version, list[Any]] | Unsupported | None


class Versions:
    """`kinds` gives the kinds of the values that the code reads, to which a refusal is tied even without a graph."""

    def __init__(self, kinds: Callable[[Frame], Hashable]) -> None:
        self.kinds = kinds
        self.versions: list[Version] = []
        self.refusals: list[tuple[Hashable, Assumptions, Unsupported]] = []
        self._epoch: object = None
        self._builds = self._refused = 0

    @property
    def has_verdicts(self) -> bool:
        return bool(self.versions or self.refusals)

    @property
    def is_pending(self) -> bool:
        """Another thread is compiling one of them."""
        return any(not each.compiled.address and not each.tiers.failure for each in self.versions)

    def find(self, frame: Frame, *, waits: bool = True) -> Found:
        """Return a version and its arguments, or why there is none, or None if there is none yet."""
        self._renew(frame.ledger.epoch)
        if self.versions and is_observed():
            return Unsupported(reasons.OBSERVED)
        for version in self.versions:
            if version.has_learnt and version.is_superseded(frame):
                self.discard(version)
                continue
            if (inputs := version.compiled.arguments(frame)) is None:
                continue
            if obstacle := version.compiled.obstacle(inputs):
                return obstacle
            if not version.tiers.is_ready(waits=waits):
                frame.ledger.generation += not version.tiers.failure
                return version.tiers.failure
            if not version.compiled.is_optimised:
                self._improve(frame, version)
            return version, inputs
        kinds = self.kinds(frame) if self.refusals else None
        return next((why for seen, assumed, why in self.refusals if seen == kinds and assumed.hold(frame)), None)

    def _renew(self, epoch: object) -> None:
        if self._epoch is not epoch:
            self._epoch, self._builds, self._refused = epoch, 0, 0
            self.versions = [each.for_next_run() for each in self.versions]

    def _improve(self, frame: Frame, version: Version) -> None:
        is_rerun, version.is_from_earlier_run = version.is_from_earlier_run, False
        if frame.eager_plan is Plan.OPTIMISE:
            with frame.execution.compiling():
                version.tiers.optimise()
        elif is_rerun:
            with frame.execution.compiling():
                version.tiers.on_rerun(is_hurried=frame.ledger.is_hurried)

    def compile(
        self,
        frame: Frame,
        build: Callable[[Sizes], Island],
        consider: Callable[[Island], Plan | None],
        lower: Callable[[Island], Lowered],
        python_pace: float | None = None,
        *,
        may_go_on: bool = False,
    ) -> Found:
        execution = frame.execution
        self._renew(execution.ledger.epoch)
        if self.is_pending:
            return None
        if self._builds >= MOST_VERSIONS or self._refused >= MOST_REFUSALS:
            return Unsupported(reasons.TOO_MANY_VERSIONS, MOST_VERSIONS)
        before = execution.trace.compile_seconds
        with execution.compiling(), COMPILING:
            try:
                require_native_code()
            except Unsupported as problem:
                return explain_failure(problem)
            made = self._make(frame, build, consider, lower, may_go_on)
        if not isinstance(made, Version):
            execution.ledger.wasted += (execution.trace.compile_seconds - before) * (made is not None)
            return made
        made.compile_seconds = made.stake = execution.trace.compile_seconds - before
        made.race.python_pace = python_pace
        execution.ledger.generation += 1
        self.versions = [made, *self.versions[: MOST_VERSIONS - 1]]
        return self.find(frame, waits=not may_go_on)

    def _make(
        self,
        frame: Frame,
        build: Callable[[Sizes], Island],
        consider: Callable[[Island], Plan | None],
        lower: Callable[[Island], Lowered],
        may_go_on: bool,
    ) -> Version | Unsupported | None:
        island = None
        try:
            island = build(Sizes.SMALL if self._builds < VERSIONS_WITH_SMALL_SIZES else Sizes.ONES)
            if (plan := consider(island)) is None:
                return None
            if island.uses_objects:
                require_objects()
            remove_dead_stores(island.graph)
            verify(island.graph)
            compiled = CompiledIsland(island, lower(island))
            self._builds += 1
            recorder = Recorder(compiled.lowered.findings, island.statements)
            version = Version(Tiers(compiled), recorder, because=self._what_changed(frame))
            if (place := version.compiled.first_mismatch(frame)) is not None:
                return Unsupported(reasons.NO_NATIVE_TYPE, f"int above 64 bits, as in `{place}`")
            version.tiers.start(plan, may_go_on=may_go_on)
            return version
        except Exception as error:
            refusal = self.kinds(frame), Assumptions(island), explain_failure(error)
            self.refusals, self._refused = [*self.refusals[1 - MOST_VERSIONS :], refusal], self._refused + 1
            return refusal[-1]

    def _what_changed(self, frame: Frame) -> str | None:
        earlier = self.versions[0].compiled if self.versions else None
        place = earlier.first_mismatch(frame) if earlier else None
        if earlier is None or place is None:
            return None
        types = earlier.island.entry_types
        was = next((str(types[variable]) for variable in types if variable.place == place), "different")
        now = describe(place.read(frame))
        name = "an intermediate value" if is_temporary(str(place)) else f"`{place}`"
        return f"{name} changed" if was == now else f"{name} was {was} and is now {now}"

    def discard(self, version: Version) -> None:
        self.versions = [each for each in self.versions if each is not version]
