"""The report for a notebook.

An untrusted notebook keeps only inline styles, and the theme is unknown. So text has no colour of its own, tints are
translucent, and folding is `<details>`. Styles are kept short, because each is saved in the notebook once per use.
"""

import base64
import itertools
from collections.abc import Iterator
from dataclasses import replace
from html import escape

from graphmagic.report import wording
from graphmagic.report.contents import Contents
from graphmagic.report.findings import Finding
from graphmagic.report.highlighting import TAB_SIZE, Highlighter, Run, printable, prose
from graphmagic.report.listing import Line, Listing, indent_of

BAR_PIXELS = 32
CHARACTER_PIXELS = 7.25
SHORT_LINE, SHORT_HINT, DEEPEST_HANG = 20, 24, 18  # In characters.

_GREY, _RED = "128,128,128", "230,60,60"
_COLOURS = {"native": "30,170,100", "numpy": "60,140,240", "python": "240,150,20", "folded": "160,110,230"}
_FINDING_COLOURS = {
    "fallback": _COLOURS["python"],
    "output": _COLOURS["python"],
    "not fused": _COLOURS["numpy"],
    "recompiled": _COLOURS["folded"],
    "mismatch": _RED,
    "wrong annotation": _RED,
    "unused annotation": _COLOURS["folded"],
}
_MONOSPACE = "font-family:Menlo,Consolas,monospace;font-size:12px"
# Jupyter aligns cells right, pads them, and stripes the rows.
_CELL = "padding:2px 6px;text-align:left"
_TABLE = "width:100%;margin:0;overflow-wrap:break-word;table-layout:fixed;border-collapse:collapse"
_FAINT = "opacity:.65"
_TOKENS = {
    "keyword": "<b>{}</b>",
    "definition": "<b>{}</b>",
    "comment": f"<i style='{_FAINT}'>{{}}</i>",
    "string": f"<span style='background:rgba({_COLOURS['folded']},.16)'>{{}}</span>",
    "code": f"<samp style='background:rgba({_GREY},.18)'>{{}}</samp>",
}


def as_html(report: Contents) -> str:
    summary = _summary(report)
    if not report.has_details:
        content = f"<div>{summary}</div>"
    else:
        state = "" if report.is_folded else " open"
        body = "".join(_Body(report).parts())
        content = f"<details{state}><summary style='cursor:pointer'>{summary}</summary>{body}</details>"
    # The classes keep MathJax from typesetting what stands between two dollar signs.
    classes = "graphmagic-report tex2jax_ignore mathjax_ignore"
    return f"<div class='{classes}' style='font-size:13px;line-height:1.5;max-width:1100px'>{content}</div>"


def _text(text: str) -> str:
    return escape(printable(text), quote=False)


def _attribute(text: str) -> str:
    return escape(printable(text))


def _tag(text: str, colour: str) -> str:
    return f"<span style='background:rgba({colour},.24);border-radius:4px;padding:1px 6px'>{_text(text)}</span>"


def _bar(pixels: int, colour: str) -> str:
    return f"<span style='display:inline-block;height:9px;width:{pixels}px;background:rgba({colour},.85)'></span>"


def _summary(report: Contents) -> str:
    shares = wording.percentages(report.timing.shares)
    bar = "".join(_bar(round(0.7 * share), _COLOURS[place]) for place, share in shares.items())
    parts = []
    for topic, text in report.summary():
        if topic == "gain":
            part = f"<b>{text}</b>"
        elif topic == "time":
            part = f"· {text} {bar}"
        elif topic in ("compiling", "fallbacks"):
            part = f"· {text}"
        else:
            part = _tag(text, _COLOURS.get(topic) or (_RED if topic == "fault" else _GREY))
        parts.append(f"<span style='white-space:nowrap'>{part}</span>")
    level = f"level {report.trace.level}, up to {wording.count(report.trace.threads, 'thread')}"
    return f"<span title='{_attribute(level)}' style='{_FAINT}'>graphmagic</span> {' '.join(parts)}"


def _runs(runs: list[Run], underline: str = _COLOURS["python"]) -> str:
    parts, is_underlined = [], False
    for run in _with_blanks_kept(runs):
        if run.is_underlined != is_underlined:
            is_underlined = run.is_underlined
            parts.append(f"<span style='border-bottom:2px solid rgb({underline})'>" if is_underlined else "</span>")
        parts.append(_TOKENS.get(run.kind, "{}").format(escape(run.text, quote=False)))
    return "".join(parts) + "</span>" * is_underlined


def _with_blanks_kept(runs: list[Run]) -> Iterator[Run]:
    """nbconvert shrinks spaces that stand alone between two tags to one, which would lose a line's indentation."""
    blanks = ""
    for run, following in itertools.zip_longest(runs, runs[1:]):
        if run.text.strip(" ") or len(run.text) < 2:
            yield replace(run, text=blanks + run.text)
            blanks = ""
        elif following and following.kind in ("keyword", "comment") and following.is_underlined == run.is_underlined:
            blanks = run.text
        else:
            yield replace(run, text="\N{NO-BREAK SPACE}" * len(run.text))


class _Body:
    def __init__(self, report: Contents) -> None:
        self.report, self.highlighter = report, Highlighter()
        self.told = {finding.line for finding in report.findings}
        lines = [line for listing in report.layout.root.walk() for line in listing.lines]
        # Every table has the same fixed columns, so that those of an unfolded function line up with its caller's.
        number = _pixels(len(str(max(line.number for line in lines))))
        decision = _pixels(max(len(_decision(line)) for line in lines))
        widths = [number, decision, _pixels(7) + BAR_PIXELS, None]  # The time is in view however narrow the page is.
        self.columns = "".join(f"<col style='width:{width}px'>" if width else "<col>" for width in widths)

    def parts(self) -> Iterator[str]:
        report = self.report
        if report.cause:
            yield f"<div style='margin-top:4px'>{_runs(prose(report.cause))}</div>"
        rule = f"1px solid rgba({_GREY},.3)"
        yield f"<div style='overflow-x:auto;margin:6px 0;border-top:{rule};border-bottom:{rule}'>"
        yield self._table(report.layout.root)
        yield "</div>"
        yield self._footnotes()
        selection = report.selection
        yield from map(self._finding, selection.at_length)
        if selection.brief:
            lines = [*map(_brief, selection.brief), *[selection.remainder] * bool(selection.left_out)]
            yield _fold(selection.label, "<br>".join(lines), is_open=False)
        if report.shows_graph or report.shows_ir:
            yield from self._graph()

    def _table(self, listing: Listing) -> str:
        rows = "".join(self._rows(listing))
        return f"<table style='{_MONOSPACE};{_TABLE}'><colgroup>{self.columns}</colgroup>{rows}</table>"

    def _rows(self, listing: Listing) -> Iterator[str]:
        for line in listing.shown_lines(self.report.notable_lines):
            if isinstance(line, str):
                note = f"<td style='{_CELL};{_FAINT}'>{line}</td>"
                yield f"<tr style='background:none'><td colspan='3'></td>{note}</tr>"
                continue
            yield self._row(line, listing)
            yield from map(self._function, line.functions)

    def _row(self, line: Line, listing: Listing) -> str:
        spans = [each.span for each in line.fallbacks if not each.reason.allowed]
        source = _runs(self.highlighter.runs(line, spans, dedent=listing.indent))
        colour = _COLOURS.get(line.decision or "")
        background = f"rgba({colour},.07)" if colour else "none"
        tint = f";background:rgba({colour},.2)" if colour else ""
        # The rest of a long line is indented further than its start.
        indent = len(line.text[: indent_of(line.text)].expandtabs(TAB_SIZE)) - listing.indent
        hang = round(CHARACTER_PIXELS * (2 + min(max(indent, 0), DEEPEST_HANG)))
        hanging = f";padding-left:{6 + hang}px;text-indent:-{hang}px" if len(line.text) > SHORT_LINE else ""
        title = f" title='{_attribute(line.why.message)}'" if line.why and line not in self.told else ""
        cell, types = f"{_CELL};vertical-align:top", _types(line)
        beside = f"<span style='float:right;text-indent:0;margin-left:12px;opacity:.8'>{types}</span>" if types else ""
        return (
            f"<tr style='background:{background}'>"
            f"<td style='{cell.replace('left', 'right')};opacity:.55'>{line.number}</td>"
            f"<td{title} style='{cell}{tint}'>{_decision(line)}</td>"
            f"<td style='{cell}'>{self._time(line)}</td>"
            f"<td style='{cell};white-space:pre-wrap{hanging}'>{source}{beside}</td></tr>"
        )

    def _time(self, line: Line) -> str:
        if line.timed_with and not line.seconds:
            return f"<span style='opacity:.55'>┆ {wording.shared_time(line)}</span>"
        if not line.seconds:
            return ""
        pixels = round(BAR_PIXELS * min(1.0, line.seconds / (self.report.seconds or 1.0)))
        bar = _bar(pixels, _COLOURS[line.decision or "folded"]) if pixels else ""
        return f"{wording.duration(line.seconds).rjust(6, chr(0xA0))} {bar}"

    def _function(self, function: Listing) -> str:
        label = (
            f"<b>{_text(str(function.name))}</b> <span style='{_FAINT}'>{wording.describe_function(function)}</span>"
        )
        within = set(function.walk())
        is_open = self.report.is_full or any(line.listing in within for line in self.told)
        edge = f"solid rgba({_GREY},.55)"
        style = f"padding:0;text-align:left;border-left:4px {edge};border-top:1px {edge};border-bottom:1px {edge}"
        return (
            f"<tr style='background:rgba({_GREY},.1)'><td colspan='4' style='{style}'>"
            f"<details{' open' * is_open}><summary style='cursor:pointer;padding:2px 32px'>{label}</summary>"
            f"{self._table(function)}</details></td></tr>"
        )

    def _footnotes(self) -> str:
        report, notes = self.report, []
        described, others = report.described_units()
        for unit, description in described:
            note = f"<b>{wording.kernel_name(unit)}</b> <span style='{_FAINT}'>{_text(description)}</span>"
            if report.was_checked:
                check = unit.check
                colour = (
                    _GREY if not check or check.skipped_because else _RED if check.differing else _COLOURS["native"]
                )
                note += f" {_tag(wording.describe_check(check), colour)}"
            notes.append(note)
        notes += [
            f"<span style='{_FAINT}'>{note}</span>" for note in (others, wording.legend(report.layout.root)) if note
        ]
        return f"<div style='font-size:12px'>{'<br>'.join(notes)}</div>"

    def _finding(self, finding: Finding) -> str:
        colour = _FINDING_COLOURS[finding.kind]
        style = f"margin-top:6px;padding:4px 10px;border-left:3px solid rgb({colour});background:rgba({colour},.07)"
        heading = f"<b>{finding.kind.capitalize()}</b> · {_text(finding.heading)}"
        excerpt = ""
        if finding.span:
            lines = [_runs(self.highlighter.excerpt(line, finding.span), colour) for line in finding.excerpt_lines()]
            excerpt = f"<div style='{_MONOSPACE};white-space:pre-wrap;padding:6px 0 3px'>{'<br>'.join(lines)}</div>"
        text = _runs(prose(finding.message))
        if finding.reason_id:
            text += f" <span style='{_FAINT};white-space:nowrap'>[{finding.reason_id}]</span>"
        if not finding.is_hint_repeated:
            text += f"{'<br>' if len(finding.hint) > SHORT_HINT else ' '}{_runs(prose(finding.hint))}"
        if finding.annotation:
            text += f"<br>The right comment is {_runs([Run(finding.annotation, 'code')])}"
        return f"<div style='{style}'>{heading}{excerpt}<div>{text}</div></div>"

    def _graph(self) -> Iterator[str]:
        from graphmagic.report.picture import picture

        report, graph = self.report, self.report.trace.graph
        if graph is None:
            yield f"<div style='margin-top:6px;{_FAINT}'>{wording.NO_GRAPH}</div>"
            return
        if report.shows_graph and report.diagram:
            data = base64.b64encode(picture(report.diagram).encode()).decode()
            image = f"<img alt='The graph of this code' style='max-width:none' src='data:image/svg+xml;base64,{data}'>"
            yield _fold("Graph", f"<div style='overflow-x:auto'>{image}</div>", is_open=True)
        if report.shows_ir:
            lines = [
                f"<i style='{_FAINT}'>{_text(line)}</i>" if line.lstrip().startswith("#") else _text(line)
                for line in report.ir_lines()
            ]
            style = f"{_MONOSPACE};white-space:pre;overflow:auto;max-height:480px;padding:6px 10px"
            listing = f"<div style='{style};background:rgba({_GREY},.08)'>{chr(10).join(lines)}</div>"
            yield _fold("IR", listing, is_open=True)


def _pixels(characters: int) -> int:
    """Return the width of a column that holds this much text."""
    return 14 + round(CHARACTER_PIXELS * characters)


def _decision(line: Line) -> str:
    return f"{line.decision or ''} {wording.kernel_names(line.units)}".strip()


def _types(line: Line) -> str:
    parts = []
    for name, note in wording.grouped_types(line):
        parts.append(_text(f"{name}: {note.text}"))
        if mark := wording.origin_mark(note):
            parts[-1] += f"<br>{_tag(mark, _RED)}" if note.stated else f" <i>({mark})</i>"
    return "<br>".join(parts)


def _brief(finding: Finding) -> str:
    parts = [f"<b>{finding.kind.capitalize()}</b> · {_text(finding.heading)}:"]
    if finding.span:
        parts.append(f"<samp><u>{_text(finding.brief_expression)}</u></samp>")
    text = finding.message if finding.is_hint_repeated else f"{finding.message} {finding.hint}"
    parts.append(_text("".join(run.text for run in prose(text))))
    if finding.annotation:
        parts.append(f"<samp>{_text(finding.annotation)}</samp>")
    return " ".join(parts)


def _fold(label: str, content: str, *, is_open: bool) -> str:
    summary = f"<summary style='cursor:pointer'><b>{label}</b></summary>"
    return f"<details{' open' * is_open} style='margin-top:6px'>{summary}{content}</details>"
