"""What a report has to say, whichever form it takes."""

from typing import TYPE_CHECKING

from graphmagic.executor.trace import NativeUnit, Trace
from graphmagic.frontend.source.annotations import annotated_lines
from graphmagic.fusion.printer import format_kernels
from graphmagic.ir import reasons
from graphmagic.ir.locks import cached_property
from graphmagic.ir.printer import format_graph
from graphmagic.report import gain, remarks, wording
from graphmagic.report.findings import Finding, Selection, select
from graphmagic.report.gain import Gain
from graphmagic.report.listing import Layout, Line
from graphmagic.report.slow_lines import slow_lines
from graphmagic.report.timing import Timing

if TYPE_CHECKING:
    from graphmagic.report.diagram import Diagram

MOST_KERNELS_DESCRIBED = 6
NOTABLE_SHARE = 0.01


class Contents:
    def __init__(
        self, trace: Trace, *, ir: bool = False, graph: bool = False, folded: bool = False, full: bool = False
    ) -> None:
        self.trace = trace
        self.shows_ir, self.shows_graph, self.is_folded, self.is_full = ir, graph, folded, full

    @cached_property
    def timing(self) -> Timing:
        self.trace.complete()
        return Timing(self.trace)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.trace, self.timing)

    @cached_property
    def findings(self) -> list[Finding]:
        """Faults come first, then the slow lines by their cost, then recompilations."""
        timing, layout = self.timing, self.layout
        findings = [
            *remarks.mismatches(timing, layout),
            *remarks.wrong_annotations(layout),
            *remarks.unused_annotations(layout),
            *slow_lines(self.trace, timing, layout),
            *remarks.recompilations(timing, layout),
        ]
        hints = {""}
        for finding in findings:
            finding.is_hint_repeated = finding.hint in hints
            hints.add(finding.hint)
        return findings

    @cached_property
    def gain(self) -> Gain:
        return Gain.of(self.trace)

    @cached_property
    def cause(self) -> str | None:
        """Why the run shows no gain."""
        return gain.cause(self.gain, self.trace, self.timing, self.findings)

    @cached_property
    def diagram(self) -> "Diagram | None":
        from graphmagic.report.diagram import Diagram

        return Diagram(self.trace.graph, self.layout) if self.trace.graph else None

    @property
    def units(self) -> list[NativeUnit]:
        return [unit for unit in self.trace.units.values() if unit.runs]

    @cached_property
    def selection(self) -> Selection:
        return select(self.findings, wants_all=self.is_full)

    @cached_property
    def notable_lines(self) -> set[Line] | None:
        """The lines that even a long listing shows, or None for all."""
        if self.is_full:
            return None
        lines = {line for line in self.layout.lines.values() if line.seconds >= NOTABLE_SHARE * self.seconds}
        told = self.selection.at_length + self.selection.brief
        return lines | {finding.line for finding in told}

    def described_units(self) -> tuple[list[tuple[NativeUnit, str]], str]:
        """Return the kernels that took longest with a description of each, and a phrase for the others."""
        longest = sorted(self.units, key=lambda unit: -unit.seconds)[: None if self.is_full else MOST_KERNELS_DESCRIBED]
        marked = {step.unit for step in self.timing.steps}
        described = []
        for unit in (each for each in self.units if each in longest):
            # No line is marked with a version that another one replaced during the run.
            entry = None if unit in marked else self.timing.entries.get(unit)
            place = f" at {wording.place_of(self.layout.lines[entry])}" if entry else ""
            described.append((unit, wording.describe_kernel(unit, place)))
        others = len(self.units) - len(longest)
        return described, f"… and {wording.count(others, 'quicker kernel')}" if others else ""

    @property
    def seconds(self) -> float:
        """The time of the run, without compiling and checking."""
        trace = self.trace
        return max(trace.seconds - trace.compile_seconds - trace.check_seconds, sum(self.timing.seconds.values()))

    @property
    def changed_anything(self) -> bool:
        """Say whether native code ran, or something is wrong that plain Python would not have shown."""
        sources = {self.trace.source, *(step.span.source for step in self.trace.steps.values())}
        if any(map(annotated_lines, sources)) and any(remarks.unused_annotations(self.layout)):
            return True
        return self.trace.native_runs > 0 or any(
            any(note.stated for note in step.types.values())
            or any(each.reason is reasons.COMPILER_BUG for each in step.fallbacks.values())
            for step in self.trace.steps.values()
        )

    @property
    def has_details(self) -> bool:
        """Say whether there is more to tell than the summary."""
        return self.is_full or self.shows_ir or self.shows_graph or bool(self.units or self.findings or self.cause)

    @property
    def was_checked(self) -> bool:
        return any(unit.check for unit in self.units)

    def summary(self) -> list[tuple[str, str]]:
        """Return the parts of the summary line, each with its topic."""
        shares = wording.percentages(self.timing.shares)
        parts = [("gain", str(self.gain)), ("time", wording.duration(self.seconds))]
        parts += [(place, f"{share}% {wording.PLACES[place]}") for place, share in shares.items()]
        if self.trace.compile_seconds:
            parts.append(("compiling", f"+{wording.duration(self.trace.compile_seconds)} compiling"))
        if self.trace.starting_seconds:
            parts.append(("compiling", f"+{wording.duration(self.trace.starting_seconds)} starting"))
        kinds = [finding.kind for finding in self.findings]
        are_minor = [each.is_minor for each in self.findings if each.kind == "fallback"]
        costly, minor = are_minor.count(False), are_minor.count(True)
        counted = wording.count(costly, "fallback") if costly else wording.count(minor, "minor fallback")
        parts.append(("fallbacks", counted if are_minor else "no fallbacks"))
        if wrong := kinds.count("wrong annotation"):
            parts.append(("fault", wording.count(wrong, "wrong annotation")))
        if "mismatch" in kinds:
            parts.append(("fault", "✗ bits differ"))
        elif self.was_checked:
            agreeing = sum(bool(unit.check and not unit.check.skipped_because) for unit in self.units)
            extent = "" if agreeing == len(self.units) else f" in {agreeing} of {len(self.units)}"
            parts.append(("check", f"✓ same bits{extent}" if agreeing else "not checked"))
        elif self.trace.wants_checks:
            parts.append(("check", "nothing to check, since no native code ran"))
        return parts

    def ir_lines(self) -> list[str]:
        """Return the printed graph, and then the kernels that were planned for each piece of native code."""
        graph = [format_graph(self.trace.graph)] if self.trace.graph else []
        kernels = [format_kernels(unit.kernel_ir, f"kernel {wording.kernel_name(unit)}") for unit in self.units]
        return "\n\n".join(filter(None, graph + kernels)).splitlines()
