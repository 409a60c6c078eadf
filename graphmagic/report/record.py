"""The report of one run."""

import itertools
from typing import TYPE_CHECKING, Any

from graphmagic.executor.trace import NativeUnit, Trace, latest
from graphmagic.ir import reasons
from graphmagic.ir.locks import cached_property
from graphmagic.report import wording
from graphmagic.report.findings import Finding, Selection, find, select
from graphmagic.report.listing import Layout, Line
from graphmagic.report.timing import Timing

if TYPE_CHECKING:
    from rich.console import RenderableType

    from graphmagic.report.diagram import Diagram

MOST_KERNELS_DESCRIBED = 6
NOTABLE_SHARE = 0.01


class Report:
    """What happened to each line of a cell or a function. It displays itself in a notebook and in a terminal.

    `ir` and `graph` add the printed graph and its picture, if the run kept one. `folded` shows the summary line, which
    unfolds. `full` shows the source even where there is nothing to say about it.
    """

    def __init__(
        self, trace: Trace, *, ir: bool = False, graph: bool = False, folded: bool = False, full: bool = False
    ) -> None:
        self.trace = trace
        self.shows_ir, self.shows_graph, self.is_folded, self.is_full = ir, graph, folded, full
        self.result: Any = None  # What the call returned, for `explain`.

    def with_graph(self) -> "Report":
        """Return the report with the picture of the graph."""
        return Report(self.trace, ir=self.shows_ir, graph=True, full=True)

    def with_ir(self) -> "Report":
        """Return the report with the printed graph."""
        return Report(self.trace, ir=True, graph=self.shows_graph, full=True)

    @cached_property
    def timing(self) -> Timing:
        self.trace.complete()
        return Timing(self.trace)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.trace, self.timing)

    @cached_property
    def findings(self) -> list[Finding]:
        return find(self.timing, self.layout)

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
        told = itertools.chain(*self.selection.groups, self.selection.brief)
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
        return self.trace.native_runs > 0 or any(
            any(note.stated for note in step.types.values())
            or any(each.reason is reasons.COMPILER_BUG for each in step.fallbacks.values())
            for step in self.trace.steps.values()
        )

    @property
    def has_details(self) -> bool:
        """Say whether there is more to tell than the summary."""
        return self.is_full or self.shows_ir or self.shows_graph or bool(self.units or self.findings)

    @property
    def was_checked(self) -> bool:
        return any(unit.check for unit in self.units)

    def summary(self) -> list[tuple[str, str]]:
        """Return the parts of the summary line, each with its topic."""
        shares = wording.percentages(self.timing.shares)
        parts = [("time", wording.duration(self.seconds))]
        parts += [(place, f"{share}% {wording.PLACES[place]}") for place, share in shares.items()]
        if self.trace.compile_seconds:
            parts.append(("compiling", f"+{wording.duration(self.trace.compile_seconds)} compiling"))
        kinds = [finding.kind for finding in self.findings]
        fallbacks = kinds.count("fallback")
        parts.append(("fallbacks", wording.count(fallbacks, "fallback") if fallbacks else "no fallbacks"))
        if wrong := kinds.count("wrong annotation"):
            parts.append(("fault", wording.count(wrong, "wrong annotation")))
        if "mismatch" in kinds:
            parts.append(("fault", "✗ bits differ"))
        elif self.was_checked:
            agreeing = sum(bool(unit.check and not unit.check.skipped_because) for unit in self.units)
            extent = "" if agreeing == len(self.units) else f" in {agreeing} of {len(self.units)}"
            parts.append(("check", f"✓ same bits{extent}" if agreeing else "not checked"))
        return parts

    def to_dict(self) -> dict[str, Any]:
        """Return the report as data that `json.dumps` takes."""
        root, *functions = self.layout.root.walk()
        shares = self.timing.shares
        return {
            "level": self.trace.level,
            "seconds": self.seconds,
            "native_seconds": shares.native,
            "numpy_seconds": shares.numpy,
            "python_seconds": shares.python,
            "compile_seconds": self.trace.compile_seconds,
            "lines": _lines(root.lines),
            "functions": [
                {"name": each.name, "file": each.source.filename, "lines": _lines(each.lines)} for each in functions
            ],
            "kernels": [_kernel(unit) for unit in self.units],
            "findings": [_finding(each) for each in self.findings],
        }

    def to_text(self, width: int = 100, *, colour: bool = False) -> str:
        if not colour and (self.is_folded or not self.has_details):  # Importing rich would slow a quick cell down.
            return wording.summary_line([text for _, text in self.summary()], width)
        from graphmagic.report.text import as_text

        return as_text(self, width, colour=colour)

    def to_html(self) -> str:
        from graphmagic.report.html import as_html

        return as_html(self)

    def __rich__(self) -> "RenderableType":
        from graphmagic.report.text import TextReport

        return TextReport(self)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        forms = {"text/plain": self.to_text, "text/html": self.to_html}
        wanted = [kind for kind in forms if (not include or kind in include) and kind not in (exclude or ())]
        return {kind: forms[kind]() for kind in wanted}  # type: ignore[operator]


def last_report() -> Report | None:
    """Return the report of the last cell or function that ran through graphmagic, or None if there was none."""
    return None if latest.trace is None else Report(latest.trace, full=True)


def _lines(lines: list[Line]) -> list[dict[str, Any]]:
    return [_line(line) for line in lines if line.decision]


def _line(line: Line) -> dict[str, Any]:
    why = line.why
    return {
        "line": line.number,
        "source": line.text,
        "decision": line.decision,
        "types": {name: note.text for name, note in line.types.items()},
        "seconds": line.seconds,
        "reason": why and why.message,
        "hint": why and why.hint,
        "reason_id": why and why.reason.id,
        "type_origins": {name: note.origin for name, note in line.types.items()},
        "kernel": line.units[0].number if line.units else None,
        "timed_with": line.timed_with and line.timed_with.number,
    }


def _kernel(unit: NativeUnit) -> dict[str, Any]:
    check = unit.check
    return {
        "kernel": unit.number,
        "is_loop": unit.is_loop,
        "seconds": unit.seconds,
        "runs": unit.runs,
        "side_exits": unit.side_exits,
        "compile_seconds": unit.compile_seconds,
        "recompiled_because": unit.recompiled_because,
        "check": check
        and {
            "differing": list(check.differing),
            "plain_seconds": check.plain_seconds,
            "native_seconds": check.native_seconds,
            "skipped_because": check.skipped_because,
        },
    }


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "function": finding.line.listing and finding.line.listing.name,
        "line": finding.line.number,
        "expression": finding.span and finding.span.text,
        "seconds": finding.seconds,
        "reason": finding.message,
        "hint": finding.hint,
        "reason_id": finding.reason_id,
        "annotation": finding.annotation,
    }
