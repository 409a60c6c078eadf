"""The compiled versions of one island, one for each set of types that has arrived at it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphmagic.executor.checking import run_checked
from graphmagic.executor.costs import Plan
from graphmagic.executor.native import numpy_internals
from graphmagic.executor.native.compiled import CompiledIsland, Outcome
from graphmagic.executor.native.exits import Cause, Exit
from graphmagic.executor.native.lowering import Lowered
from graphmagic.executor.parallel_loops import WORTH_SHARING, ParallelRun
from graphmagic.executor.recording import Recorder
from graphmagic.executor.tiers import Tiers
from graphmagic.executor.trace import NativeUnit, Step, explain_failure
from graphmagic.frontend.islands import Island
from graphmagic.frontend.syntax import is_temporary
from graphmagic.ir import reasons
from graphmagic.ir.observed import Sizes, describe, is_instance
from graphmagic.ir.places import Place, Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ConstantType, Type
from graphmagic.ir.verifier import verify
from graphmagic.passes.cleanup import remove_dead_stores

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame

MOST_VERSIONS = 8
VERSIONS_WITH_SMALL_SIZES = 3


class Assumptions:
    """The types on entry for which something was concluded."""

    def __init__(self, island: Island | None) -> None:
        types = island.entry_types.items() if island else ()
        self.types: list[tuple[Place, Type]] = [
            (variable.place, type_)
            for variable, type_ in types
            if variable.place and not (isinstance(type_, ConstantType) and type(type_.value) is str)
        ]

    def hold(self, scope: Scope) -> bool:
        # A place comes after the one that it is read from, so a changed owner is found before it is read through.
        return all(is_instance(place.read(scope), type_) for place, type_ in self.types)


@dataclass(eq=False)
class Version:
    tiers: Tiers
    recorder: Recorder
    compile_seconds: float = 0.0
    because: str | None = None
    abandoned: Unsupported | None = None
    faults: int = 0
    barriers: int = 0
    work: int = 0
    quick_steps: set[Step] = field(default_factory=set)
    native_seconds: float = 0.0
    handed_back_seconds: float = 0.0
    runs: int = 0
    is_from_earlier_run: bool = False

    @property
    def compiled(self) -> CompiledIsland:
        return self.tiers.compiled

    def unit_in(self, frame: "Frame", *, is_loop: bool) -> NativeUnit:
        trace = frame.trace
        if self not in trace.units:
            number, kernels = len(trace.units) + 1, self.compiled.lowered.kernels
            trace.units[self] = NativeUnit(
                number, is_loop, kernels, entry=trace.current, compile_seconds=self.compile_seconds
            )
            trace.units[self].recompiled_because, self.because, self.compile_seconds = self.because, None, 0.0
        return trace.units[self]

    def run(self, frame: "Frame", unit: NativeUnit, inputs: list[Any], entry: int = 0) -> Outcome:
        if frame.options.checks and unit.check is None:
            outcome, unit.check = run_checked(
                frame, self.compiled, inputs, lambda: self._run(frame, unit, inputs, entry)
            )
            return outcome
        return self._run(frame, unit, inputs, entry)

    def _run(self, frame: "Frame", unit: NativeUnit, inputs: list[Any], entry: int) -> Outcome:
        trace = frame.trace
        threads = 1 if frame.options.level == "O1" else trace.threads
        trace.switch_to(trace.current)
        is_draft = not self.compiled.is_optimised
        if is_draft:
            threads = self.tiers.enter(threads)
        try:
            axes, is_long = self.compiled.lowered.independent_axes, self.native_seconds >= self.runs * WORTH_SHARING
            if threads > 1 and axes and is_long and not self.faults:
                ParallelRun(frame, self.compiled, axes, threads).advance(self.tiers.poll if is_draft else bool)
                inputs[:] = self.compiled.arguments(frame) or ()
                if not inputs:  # Another thread has rebound one of them.
                    return Outcome(Exit(Cause.INTERRUPT, self.compiled.island.statements[0], at_head=True), {}, 0)
            outcome = self.compiled.run(
                frame, inputs, threads, entry, is_outdated=self.tiers.poll if is_draft else bool
            )
            self.work += outcome.work
            return outcome
        finally:
            inputs.clear()
            if is_draft:
                self.tiers.is_outdated()
            elapsed = trace.lap()
            unit.runs, self.runs, trace.native_runs = unit.runs + 1, self.runs + 1, trace.native_runs + 1
            unit.seconds += elapsed
            self.native_seconds += elapsed
            trace.native_seconds += elapsed


Found = tuple[Version, list[Any]] | Unsupported | None


class Versions:
    def __init__(self) -> None:
        self.versions: list[Version] = []
        self.refusals: list[tuple[Assumptions, Unsupported]] = []
        self._epoch: object = None
        self._builds = 0

    def find(self, frame: "Frame") -> Found:
        """Return a version and its arguments, or why there is none, or None if it has not been tried."""
        if self._epoch is not frame.trace.epoch:  # With new data, each deserves another chance.
            self._epoch, self._builds = frame.trace.epoch, 0
            self.versions = [
                Version(each.tiers, each.recorder, each.compile_seconds, is_from_earlier_run=True)
                for each in self.versions
            ]
        for version in self.versions:
            if (inputs := version.compiled.arguments(frame)) is None:
                continue
            if not version.compiled.suits_error_state():
                return Unsupported(reasons.NOT_EXACT, "this error state")
            if not version.compiled.is_optimised and not version.abandoned:
                self._improve(frame, version)
            return version.abandoned or (version, inputs)
        return next((problem for assumptions, problem in self.refusals if assumptions.hold(frame)), None)

    def _improve(self, frame: "Frame", version: Version) -> None:
        is_rerun, version.is_from_earlier_run = version.is_from_earlier_run, False
        if (is_due := frame.eager_plan is Plan.OPTIMISE) or is_rerun:
            with frame.trace.compiling():
                (version.tiers.optimise if is_due else version.tiers.on_rerun)()

    def compile(
        self,
        frame: "Frame",
        build: Callable[[Sizes], Island],
        consider: Callable[[Island], Plan | None],
        lower: Callable[[Island], Lowered],
    ) -> Found:
        trace = frame.trace
        if self._builds >= MOST_VERSIONS:
            return Unsupported(reasons.TOO_MANY_VERSIONS, MOST_VERSIONS)
        island, before = None, trace.compile_seconds
        with trace.compiling(), frame.program.lock:
            try:
                numpy_internals.require_known_platform()
                island = build(Sizes.SMALL if self._builds < VERSIONS_WITH_SMALL_SIZES else Sizes.ONES)
                if (plan := consider(island)) is None:
                    return None
                self._builds += 1
                remove_dead_stores(island.graph)
                verify(island.graph)
                compiled = CompiledIsland(island, lower(island))
                recorder = Recorder(compiled.lowered.findings, island.statements)
                version = Version(Tiers(compiled), recorder, because=self._what_changed(frame))
                if (place := version.compiled.first_mismatch(frame)) is not None:
                    return Unsupported(reasons.NO_NATIVE_TYPE, f"int above 64 bits, as in `{place}`")
                version.tiers.start(plan)
            except Exception as error:
                self.refusals = [*self.refusals[1 - MOST_VERSIONS :], (Assumptions(island), explain_failure(error))]
                return self.refusals[-1][1]
        version.compile_seconds = trace.compile_seconds - before
        self.versions = [version, *self.versions[: MOST_VERSIONS - 1]]
        return self.find(frame)

    def _what_changed(self, frame: "Frame") -> str | None:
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
