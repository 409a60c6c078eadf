"""The report for a terminal. Everything that colour shows is also there in words."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from graphmagic.report import wording
from graphmagic.report.contents import Contents
from graphmagic.report.findings import Finding
from graphmagic.report.highlighting import Highlighter, Run, printable, prose
from graphmagic.report.listing import Line, Listing

BAR_WIDTH = 8
NARROWEST_SOURCE = 20
NARROWEST_WITH_TYPES_COLUMN = 96

_STYLES = {
    "native": "green",
    "numpy": "blue",
    "python": "yellow",
    "folded": "magenta",
    "gain": "bold",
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
    "unused annotation": "magenta",
}


def as_text(report: Contents, width: int, *, colour: bool) -> str:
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

    def __init__(self, report: Contents) -> None:
        self.report, self.highlighter = report, Highlighter()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[RenderableType]:
        report = self.report
        parts = [Text(text, _STYLES.get(topic, "")) for topic, text in report.summary()]
        summary, name = Text(" · ").join(parts), Text(wording.PRODUCT, "dim")
        yield Text.assemble(name, summary) if name.cell_len + summary.cell_len <= options.max_width else summary
        if report.is_folded or not report.has_details:
            return
        if report.cause:
            yield _prose(report.cause)
        yield Text()
        yield self._source(console, options.max_width)
        yield from self._footnotes()
        selection = report.selection
        for finding in selection.at_length:
            yield from (Text(), _heading(finding))
            yield from (Padding(x, (0, 0, 0, 2), expand=False) for x in self._finding(finding, options.max_width - 4))
        brief = [each for each in selection.brief if report.is_full or not each.is_minor]
        if selection.brief:
            yield Text()
            yield from (piece for finding in brief for piece in _brief(finding))
        if left_out := len(selection.brief) - len(brief) + selection.left_out:
            rest = f"… and {left_out} more" if brief else selection.label
            yield Text(f"{rest}: see %graphjit report.", "dim")
        if report.shows_graph or report.shows_ir:
            yield Text()
            yield from self._graph()

    def _source(self, console: Console, width: int) -> Table:
        rows = list(self._rows(self.report.layout.root, ""))
        has_types_column = width >= NARROWEST_WITH_TYPES_COLUMN
        cells = [[*row.before, Text("\n").join(row.types if has_types_column else []), *row.after] for row in rows]
        widths = [max(cell_len(part) for row in cells for part in row[index].plain.split("\n")) for index in range(6)]
        widths[3] = min(widths[3], width // 3)
        room = max(NARROWEST_SOURCE, width - sum(size + 1 for size in widths if size) - 1)
        for row, each in zip(rows, cells, strict=True):
            each.insert(3, row.wrapped(console, room, with_types=not has_types_column))
        widths.insert(3, 1 + max(cell_len(part) for row in cells for part in row[3].plain.split("\n")))
        table = Table.grid(padding=(0, 1, 0, 0))
        kept = [index for index, size in enumerate(widths) if size]
        for index in kept:
            table.add_column(width=widths[index], overflow="fold", justify="right" if index in (0, 5) else "left")
        for each in cells:
            table.add_row(*(each[index] for index in kept))
        return table

    def _rows(self, listing: Listing, margin: str) -> Iterator["_Row"]:
        for line in listing.shown_lines(self.report.notable_lines):
            if isinstance(line, str):
                yield _Row(margin, Text(line, "dim"))
                continue
            spans = [each.span for each in line.fallbacks if not each.reason.allowed]
            before = (
                Text(str(line.number), "dim"),
                Text(line.decision or "", _STYLES.get(line.decision or "", "")),
                Text(wording.kernel_names(line.units), "green"),
            )
            source = _code(self.highlighter.runs(line, spans, dedent=listing.indent))
            yield _Row(margin, source, before, _types(line), self._time(line))
            for function in line.functions:
                name = (printable(str(function.name)), "bold")
                yield _Row(f"{margin}╭ ", Text.assemble(name, (f" {wording.describe_function(function)}", "dim")))
                yield from self._rows(function, f"{margin}│ ")

    def _time(self, line: Line) -> tuple[Text, Text]:
        if line.timed_with and not line.seconds:
            return Text("┆", "dim"), Text(wording.shared_time(line), "dim")
        if not line.seconds:
            return Text(), Text()
        whole, eighths = divmod(round(8 * BAR_WIDTH * min(1.0, line.seconds / (self.report.seconds or 1.0))), 8)
        bar = "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()
        return Text(wording.duration(line.seconds)), Text(bar, _STYLES[line.decision or "folded"])

    def _footnotes(self) -> Iterator[RenderableType]:
        report = self.report
        legend = wording.legend(report.layout.root)
        if report.units or legend:
            yield Text()
        described, others = report.described_units()
        for unit, description in described:
            yield Text.assemble((wording.kernel_name(unit), "green"), (f" {description}", "dim"))
            if report.was_checked:
                style = "bold red" if unit.check and unit.check.differing else ""
                yield Padding(Text(printable(wording.describe_check(unit.check)), style), (0, 0, 0, 3), expand=False)
        yield from (Text(note, "dim") for note in (others, legend) if note)

    def _finding(self, finding: Finding, width: int) -> Iterator[Text]:
        for line in finding.excerpt_lines():
            assert finding.span
            for piece in _cut(self.highlighter.excerpt(line, finding.span), max(width, 8)):
                yield Text.assemble("  ", _code(piece))
                marks = "".join(("^" if run.is_underlined else " ") * cell_len(run.text) for run in piece).rstrip()
                if marks:
                    yield Text(f"  {marks}", _STYLES[finding.kind])
        yield _prose(finding.message).append(f" [{finding.reason_id}]" if finding.reason_id else "", "dim")
        if not finding.is_hint_repeated:
            yield _prose(finding.hint)
        if finding.annotation:
            yield Text.assemble("The right comment is ", (finding.annotation, "cyan"))

    def _graph(self) -> Iterator[RenderableType]:
        from graphmagic.report.outline import outline

        report, graph = self.report, self.report.trace.graph
        if graph is None:
            yield Text(wording.NO_GRAPH, "dim")
            return
        if report.shows_graph and report.diagram:
            yield outline(report.diagram, _STYLES)
        if report.shows_ir:
            for line in report.ir_lines():
                yield Text(printable(line), "dim" if line.lstrip().startswith("#") else "")


@dataclass
class _Row:
    margin: str
    source: Text
    before: tuple[Text, Text, Text] = (Text(), Text(), Text())  # Number, decision and kernel.
    types: list[Text] = field(default_factory=list)
    after: tuple[Text, Text] = (Text(), Text())  # Time and bar.

    def wrapped(self, console: Console, width: int, *, with_types: bool) -> Text:
        """Return the source, with the rest of a long line indented further than its start."""
        blanks = len(self.source) - len(self.source.plain.lstrip())
        start = Text(self.margin + " " * min(blanks, width // 3), "dim")
        room = max(width - len(start), NARROWEST_SOURCE // 2)
        pieces = [self.source[blanks:]]
        if pieces[0].cell_len > room:
            first, *rest = pieces[0].wrap(console, room - 2, overflow="fold")
            pieces = [first, *(Text.assemble("  ", each) for each in rest)]
        for each in self.types if with_types else ():
            pieces += [Text.assemble(("  ↳ ", "dim"), part) for part in each.wrap(console, room - 4, overflow="fold")]
        for piece in pieces:
            piece.rstrip()
        return Text("\n").join(Text.assemble(start, piece) for piece in pieces)


def _heading(finding: Finding) -> Text:
    return Text.assemble(
        (finding.kind.capitalize(), f"bold {_STYLES[finding.kind]}"), " · ", printable(finding.heading)
    )


def _brief(finding: Finding) -> Iterator[RenderableType]:
    expression = Text.assemble(" · ", (printable(finding.brief_expression), "underline")) if finding.span else ""
    yield Text.assemble(_heading(finding), expression)
    text = _prose(finding.message if finding.is_hint_repeated else f"{finding.message} {finding.hint}")
    yield Padding(
        text.append(f" {finding.annotation}" if finding.annotation else "", "cyan"), (0, 0, 0, 2), expand=False
    )


def _code(runs: list[Run]) -> Text:
    return Text.assemble(
        *((run.text, f"{_STYLES.get(run.kind, '')}{' underline' * run.is_underlined}") for run in runs)
    )


def _prose(message: str) -> Text:
    return Text.assemble(*((f"`{run.text}`", "cyan") if run.kind else run.text for run in prose(message)))


def _types(line: Line) -> list[Text]:
    types = []
    for name, note in wording.grouped_types(line):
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
