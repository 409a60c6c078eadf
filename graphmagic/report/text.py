"""The report for a terminal. Everything that colour shows is also there in words."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from graphmagic.ir.printer import format_graph
from graphmagic.report import wording
from graphmagic.report.findings import Finding
from graphmagic.report.highlighting import Highlighter, Run, printable, prose
from graphmagic.report.listing import Line, Listing

if TYPE_CHECKING:
    from graphmagic.report.record import Report

BAR_WIDTH = 8
NARROWEST_WITH_TYPES_COLUMN = 96

_STYLES = {
    "native": "green",
    "numpy": "blue",
    "python": "yellow",
    "folded": "magenta",
    "time": "bold",
    "fault": "bold red",
    "check": "green",
    "compiling": "dim",
    "keyword": "bold magenta",
    "definition": "bold",
    "string": "green",
    "number": "cyan",
    "comment": "dim italic",
    "fallback": "yellow",
    "output": "yellow",
    "not fused": "blue",
    "recompiled": "magenta",
    "mismatch": "red",
    "wrong annotation": "red",
}


def as_text(report: "Report", width: int, *, colour: bool) -> str:
    file = io.StringIO()
    console = Console(
        file=file,
        width=width,
        height=25,  # Without it, a dumb terminal's width is 80.
        force_terminal=colour,
        force_jupyter=False,
        color_system="standard" if colour else None,
        legacy_windows=False,
    )
    console.print(TextReport(report))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines())


class TextReport:
    """Every piece is a `Text`, so that rich never reads the user's source as markup."""

    def __init__(self, report: "Report") -> None:
        self.report, self.highlighter = report, Highlighter()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        report = self.report
        parts = [Text(text, _STYLES.get(topic, "")) for topic, text in report.summary()]
        yield Text.assemble(("graphmagic", "bold"), "  ", Text(" · ").join(parts))
        if report.is_folded or not report.has_details:
            return
        yield Text()
        yield self._source(options.max_width)
        yield from self._footnotes()
        for finding in report.findings:
            yield Text()
            yield from self._finding(finding, options.max_width)
        if report.shows_graph or report.shows_ir:
            yield Text()
            yield from self._graph()

    def _source(self, width: int) -> Table:
        is_wide = width >= NARROWEST_WITH_TYPES_COLUMN
        rows = list(self._rows(self.report.layout.root, "", is_wide=is_wide))
        table = Table.grid(padding=(0, 1, 0, 0))
        widths = [max(row[index].cell_len for row in rows) for index in range(len(rows[0]))]
        widths[4] = min(max(cell_len(part) for row in rows for part in row[4].plain.split("\n")), width // 3)
        widths[3] = max(cell_len(part) for row in rows for part in row[3].plain.split("\n"))
        kept = [index for index, size in enumerate(widths) if size]
        widths[3] = max(10, min(widths[3] + 1, width - sum(widths[index] + 1 for index in kept if index != 3)))
        for index in kept:
            table.add_column(width=widths[index], overflow="fold", justify="right" if index in (0, 5) else "left")
        for row in rows:
            table.add_row(*(row[index] for index in kept))
        return table

    def _rows(self, listing: Listing, margin: str, *, is_wide: bool) -> Iterator[list[Text]]:
        """The columns are number, decision, kernel, source, types, time and bar."""
        for line in listing.shown_lines():
            if isinstance(line, int):
                yield _aside(Text(f"{margin}… {line} more lines on which nothing ran", "dim"))
                continue
            spans = [each.span for each in line.fallbacks if not each.reason.allowed]
            source = Text.assemble((margin, "dim"), _code(self.highlighter.runs(line, spans, dedent=listing.indent)))
            types = _types(line)
            if types and not is_wide:
                indent = " " * (len(line.text.expandtabs(4)) - len(line.text.lstrip()) - listing.indent)
                for each in types:
                    source += Text.assemble("\n", (f"{margin}{indent}  ↳ ", "dim"), each)
            yield [
                Text(str(line.number), "dim"),
                Text(line.decision or "", _STYLES.get(line.decision or "", "")),
                Text(wording.kernel_names(line.units), "green"),
                source,
                Text("\n").join(types if is_wide else []),
                *self._time(line),
            ]
            for function in line.functions:
                name = Text(printable(f"{function.name}"), "bold")
                yield _aside(
                    Text.assemble((f"{margin}╭ ", "dim"), name, (f" {wording.describe_function(function)}", "dim"))
                )
                yield from self._rows(function, f"{margin}│ ", is_wide=is_wide)

    def _time(self, line: Line) -> tuple[Text, Text]:
        if line.timed_with and not line.seconds:
            return Text("┆", "dim"), Text(wording.shared_time(line), "dim")
        if not line.steps:
            return Text(), Text()
        whole, eighths = divmod(round(8 * BAR_WIDTH * min(1.0, line.seconds / (self.report.seconds or 1.0))), 8)
        bar = "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
        return Text(wording.duration(line.seconds)), Text(bar, _STYLES[line.decision or "folded"])

    def _footnotes(self) -> Iterator[RenderableType]:
        report = self.report
        legend = wording.legend(report.layout.root)
        if report.units or legend:
            yield Text()
        for unit in report.units:
            yield Text.assemble((wording.kernel_name(unit), "green"), (f" {wording.describe_kernel(unit)}", "dim"))
            if report.was_checked:
                style = "bold red" if unit.check and unit.check.differing else ""
                yield Padding(Text(printable(wording.describe_check(unit.check)), style), (0, 0, 0, 3), expand=False)
        if legend:
            yield Text(legend, "dim")

    def _finding(self, finding: Finding, width: int) -> Iterator[RenderableType]:
        style = _STYLES[finding.kind]
        heading = Text.assemble((finding.kind.capitalize(), f"bold {style}"), " · ", printable(finding.heading))
        yield heading.append(f" [{finding.reason_id}]", "dim") if finding.reason_id else heading
        body = []
        for line in finding.excerpt_lines():
            assert finding.span
            for piece in _cut(self.highlighter.excerpt(line, finding.span), max(width - 4, 8)):
                marks = "".join(("^" if run.is_underlined else " ") * cell_len(run.text) for run in piece).rstrip()
                body.append(Text.assemble("  ", _code(piece)))
                body += [Text(f"  {marks}", style)] if marks else []
        body += [_prose(finding.message), _prose(finding.hint)]
        if finding.annotation:
            body.append(Text.assemble(finding.annotation_advice, " ", (finding.annotation, "cyan")))
        yield from (Padding(each, (0, 0, 0, 2), expand=False) for each in body)

    def _graph(self) -> Iterator[RenderableType]:
        from graphmagic.report.outline import outline

        report, graph = self.report, self.report.trace.graph
        if graph is None:
            yield Text(wording.NO_GRAPH, "dim")
            return
        if report.shows_graph:
            yield outline(report, graph)
        if report.shows_ir:
            for line in format_graph(graph).splitlines():
                yield Text(printable(line), "dim" if line.lstrip().startswith("#") else "")


def _aside(text: Text) -> list[Text]:
    return [Text(), Text(), Text(), text, Text(), Text(), Text()]


def _code(runs: list[Run]) -> Text:
    return Text.assemble(
        *((run.text, f"{_STYLES.get(run.kind, '')}{' underline' * run.is_underlined}") for run in runs)
    )


def _prose(message: str) -> Text:
    return Text.assemble(*((f"`{run.text}`", "cyan") if run.kind else run.text for run in prose(message)))


def _types(line: Line) -> list[Text]:
    types = []
    for name, note in line.types.items():
        types.append(Text.assemble((f"{name}: ", "dim"), printable(note.text)))
        if mark := wording.origin_mark(note):
            types[-1].append(f" ({printable(mark)})", "bold red" if note.stated else "dim italic")
    return types


def _cut(runs: list[Run], width: int) -> list[list[Run]]:
    """Break a line at the terminal's edge, so that the marks stay under what they mark."""
    pieces: list[list[Run]] = [[]]
    used = 0
    for run in runs:
        for character in run.text:
            if used + cell_len(character) > width:
                pieces.append([])
                used = 0
            pieces[-1].append(Run(character, run.kind, run.is_underlined))
            used += cell_len(character)
    return pieces
