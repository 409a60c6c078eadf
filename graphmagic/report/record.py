"""The report of one run."""

from typing import Any

from graphmagic.executor.trace import Trace, latest
from graphmagic.report.listing import Layout, Line
from graphmagic.report.timing import Timing


class Report:
    def __init__(self, trace: Trace, *, ir: bool = False, graph: bool = False, folded: bool = False) -> None:
        self.trace, self.shows_ir, self.shows_graph, self.is_folded = trace, ir, graph, folded
        self.timing = Timing(trace)
        self.layout = Layout(trace, self.timing)

    @property
    def changed_anything(self) -> bool:
        return self.trace.native_runs > 0

    def to_dict(self) -> dict[str, Any]:
        root, *functions = self.layout.root.walk()
        return {
            "lines": [_line(line) for line in root.lines if line.decision],
            "functions": [
                {"name": each.name, "lines": [_line(line) for line in each.lines if line.decision]}
                for each in functions
            ],
        }

    def to_text(self, width: int = 100, *, colour: bool = False) -> str:
        return "\n".join(f"{each['line']:3} {each['decision']:7} {each['source']}" for each in self.to_dict()["lines"])

    def to_html(self) -> str:
        import html

        return f"<pre>{html.escape(self.to_text())}</pre>"

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return {"text/plain": self.to_text(), "text/html": self.to_html()}


def _line(line: Line) -> dict[str, Any]:
    notes = [step.note for step in line.steps + line.continued if step.note]
    why = next(iter(line.fallbacks + notes), None)
    return {
        "line": line.number,
        "source": line.text,
        "decision": line.decision,
        "types": {name: note.text for name, note in line.types.items()},
        "seconds": line.seconds,
        "reason": why and why.message,
        "hint": why and why.hint,
        "reason_id": why and why.reason.id,
        "kernel": line.units[0].number if line.units else None,
    }


def last_report() -> Report | None:
    """Return the report of the last cell or function that was compiled, or None if there was none."""
    return None if latest.trace is None else Report(latest.trace)
