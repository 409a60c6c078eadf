"""The report of one run."""

from typing import TYPE_CHECKING, Any

from graphmagic.executor.trace import NativeUnit, latest
from graphmagic.report import wording
from graphmagic.report.contents import Contents
from graphmagic.report.findings import Finding
from graphmagic.report.hints import Case, hint_for
from graphmagic.report.listing import Line

if TYPE_CHECKING:
    from rich.console import RenderableType


class Report(Contents):
    """What happened to each line of a cell or a function. It displays itself in a notebook and in a terminal.

    `ir` and `graph` add the printed graph and its picture, if the run kept one. `folded` shows the summary line, which
    unfolds. `full` shows the source even where there is nothing to say about it.
    """

    result: Any = None  # What the call returned, for `explain`.

    def with_graph(self) -> "Report":
        """Return the report with the picture of the graph."""
        return Report(self.trace, ir=self.shows_ir, graph=True, full=True)

    def with_ir(self) -> "Report":
        """Return the report with the printed graph."""
        return Report(self.trace, ir=True, graph=self.shows_graph, full=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as data that `json.dumps` takes."""
        root, *functions = self.layout.root.walk()
        shares = self.timing.shares
        return {
            "level": self.trace.level,
            "gain": self.gain.factor,
            "cause": self.cause,
            "seconds": self.seconds,
            "native_seconds": shares.native,
            "numpy_seconds": shares.numpy,
            "python_seconds": shares.python,
            "compile_seconds": self.trace.compile_seconds,
            "starting_seconds": self.trace.starting_seconds,
            "lines": self._lines(root.lines),
            "functions": [
                {"name": each.name, "file": each.source.filename, "lines": self._lines(each.lines)}
                for each in functions
            ],
            "kernels": [_kernel(unit) for unit in self.units],
            "findings": [_finding(each) for each in self.findings],
        }

    def _lines(self, lines: list[Line]) -> list[dict[str, Any]]:
        return [_line(line, self._hint_at(line)) for line in lines if line.decision]

    def _hint_at(self, line: Line) -> str | None:
        why, steps = line.why, line.steps + line.continued
        return hint_for(Case(why, steps[0], self.timing, self.trace)) if why else None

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


def _line(line: Line, hint: str | None) -> dict[str, Any]:
    why = line.why
    return {
        "line": line.number,
        "source": line.text,
        "decision": line.decision,
        "types": {name: note.text for name, note in line.types.items()},
        "seconds": line.seconds,
        "reason": why and why.message,
        "hint": hint,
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
        "library": finding.library,
        "is_minor": finding.is_minor,
        "other_lines": [line.number for line in finding.other_lines],
    }
