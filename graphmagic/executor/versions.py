"""The compiled versions of one island, one for each set of types that has arrived at it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from graphmagic.executor.native import numpy_internals
from graphmagic.executor.native.compiled import CompiledIsland, Outcome
from graphmagic.executor.native.float_errors import current_error_state
from graphmagic.executor.native.lowering import Lowered
from graphmagic.executor.trace import NativeUnit, Step, TypeNote, explain_failure
from graphmagic.frontend.islands import Island
from graphmagic.frontend.syntax import is_temporary
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Node, Region
from graphmagic.ir.observed import Sizes, describe, is_instance
from graphmagic.ir.places import Place, Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ConstantType, Type
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of, own_nodes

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
    compiled: CompiledIsland
    compile_seconds: float = 0.0
    because: str | None = None
    abandoned: Unsupported | None = None
    faults: int = 0
    barriers: int = 0
    native_seconds: float = 0.0
    handed_back_seconds: float = 0.0
    runs: int = 0

    def unit_in(self, frame: "Frame", *, is_loop: bool) -> NativeUnit:
        trace = frame.trace
        if self not in trace.units:
            number, kernels = len(trace.units) + 1, self.compiled.lowered.kernels
            trace.units[self] = NativeUnit(number, is_loop, kernels, compile_seconds=self.compile_seconds)
            trace.units[self].recompiled_because, self.because, self.compile_seconds = self.because, None, 0.0
        return trace.units[self]

    def run(self, frame: "Frame", unit: NativeUnit, inputs: list[Any], entry: int = 0) -> Outcome:
        trace = frame.trace
        threads = 1 if frame.options.level == "O1" else trace.threads
        trace.switch_to(trace.current)
        try:
            return self.compiled.run(frame, inputs, threads, entry)
        finally:
            inputs.clear()
            elapsed = trace.lap()
            unit.runs, self.runs, trace.native_runs = unit.runs + 1, self.runs + 1, trace.native_runs + 1
            unit.seconds += elapsed
            self.native_seconds += elapsed
            trace.native_seconds += elapsed


class Versions:
    def __init__(self) -> None:
        self.versions: list[Version] = []
        self.refusals: list[tuple[Assumptions, Unsupported]] = []
        self._epoch: object = None
        self._builds = 0

    def find(self, frame: "Frame") -> tuple[Version, list[Any]] | Unsupported | None:
        """Return a version and its arguments, or why there will be none, or None if it has not been tried."""
        for version in self.versions:
            if (inputs := version.compiled.arguments(frame)) is not None:
                if not current_error_state().is_supported:
                    return Unsupported(reasons.NOT_EXACT, "an error state that reports underflow")
                return version.abandoned or (version, inputs)
        return next((problem for assumptions, problem in self.refusals if assumptions.hold(frame)), None)

    def compile(
        self, frame: "Frame", build: Callable[[Sizes], Island | None], lower: Callable[[Island], Lowered]
    ) -> tuple[Version, list[Any]] | Unsupported | None:
        """`build` may return None to put it off."""
        trace = frame.trace
        if self._epoch is not trace.epoch:
            self._epoch, self._builds = trace.epoch, 0
        if self._builds >= MOST_VERSIONS:
            return Unsupported(reasons.TOO_MANY_VERSIONS, MOST_VERSIONS)
        island, before = None, trace.compile_seconds
        with trace.compiling(), frame.program.lock:
            try:
                numpy_internals.require_known_platform()
                island = build(Sizes.SMALL if self._builds < VERSIONS_WITH_SMALL_SIZES else Sizes.ONES)
                if island is None:
                    return None
                self._builds += 1
                compiled = CompiledIsland(island, lower(island))
                if (place := compiled.first_mismatch(frame)) is not None:
                    return Unsupported(reasons.NO_NATIVE_TYPE, f"int above 64 bits, as in `{place}`")
                compiled.link()
            except Exception as error:
                self.refusals = [*self.refusals[1 - MOST_VERSIONS :], (Assumptions(island), explain_failure(error))]
                return self.refusals[-1][1]
        version = Version(compiled, trace.compile_seconds - before, self._what_changed(frame))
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


def record_native(frame: "Frame", version: Version, unit: NativeUnit, statements: list[Node]) -> None:
    """Note in the trace that these statements, and those inside them, ran natively."""
    findings, trace = version.compiled.lowered.findings, frame.trace
    marked: list[tuple[Step, Node]] = []

    def visit(region: Region, caller: Step | None, enclosing: Step | None) -> None:
        for node in region.nodes:
            step = enclosing
            if node.operation is operations.STATEMENT:
                activation, syntax = node.attributes["position"].activation, node.attributes["syntax"]
                if activation.caller is None:
                    step = frame.step_of(syntax)
                else:
                    step = trace.step(activation.source, syntax, activation.name, caller)
                marked.append((step, node))
                if node in findings.in_python:
                    continue
            for inner in node.regions:
                visit(inner, step if node.operation is operations.INLINE else caller, step)

    visit(Region([], statements), None, None)
    for step, node in marked:
        if node not in findings.in_python:
            step.ran.discard("numpy")
            step.note = None
    for step, node in marked:
        _record_statement(frame, step, node, unit, version)


def _record_statement(frame: "Frame", step: Step, node: Node, unit: NativeUnit, version: Version) -> None:
    findings = version.compiled.lowered.findings
    if node in findings.in_python:
        step.note = findings.in_python[node] or step.note  # Its own site records the rest, if it is reached.
        return
    decision = decision_without_native_code(node)
    step.unit = unit
    step.ran.add("folded" if decision == "folded" and not unit.is_loop else "native")
    if node in findings.in_numpy:
        step.ran.add("numpy")
        step.note = findings.in_numpy[node]
    for fallback in fallbacks_of(node):
        if fallback.reason is not reasons.RAISE:
            step.ran.add("python")
            step.fallbacks[fallback.span] = fallback
    is_own = node.attributes["position"].activation.caller is None
    for store in own_nodes(node.regions[0]):
        if store.operation is operations.STORE and not is_temporary(name := store.attributes["variable"].name):
            if store.attributes["variable"] in node.attributes["position"].activation.variables.values():
                type_, value = store.inputs[0].type, frame.read(name) if is_own else None
                step.types[name] = TypeNote(
                    describe(value) if is_own and is_instance(value, type_) else str(type_), "inferred"
                )
