"""What a report tells the user to look at, with the costliest first."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from graphmagic.executor.islands.continuation import side_exit
from graphmagic.executor.trace import Step
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span
from graphmagic.report import wording
from graphmagic.report.listing import Layout, Line, fallbacks_of
from graphmagic.report.timing import Timing

# A line matters if it takes this share of the run, and this long.
SHARE_THAT_MATTERS = 0.1
SECONDS_THAT_MATTER = 5e-3
LONGEST_EXCERPT = 4
TOLD_AT_LENGTH, TOLD_BRIEFLY = 4, 8  # These keep a report small, however many findings it has.
LONGEST_BRIEF_EXPRESSION = 32

Kind = Literal["mismatch", "wrong annotation", "fallback", "not fused", "output", "recompiled"]

_ALWAYS_TOLD = (reasons.SIDE_EXIT, reasons.MEASURED_SLOWER, reasons.TOO_MANY_VERSIONS, reasons.NATIVE_CODE_OFF)
_NUMBER = r"(?:bool_?|u?int\d*|float\d*|complex\d*)"
_ANNOTATIONS = (
    (re.compile(rf"({_NUMBER})"), "{}"),
    (re.compile(rf"({_NUMBER})\[[\d?, ]*\]"), "tensor_type[{}]"),
    (re.compile(rf"list\[({_NUMBER})\]"), "list_[{}]"),
    (re.compile(rf"tuple\[({_NUMBER})(?:, \1)*\]"), "tuple_[{}]"),
)


@dataclass
class Finding:
    """In `message` and `hint`, code stands between backticks."""

    kind: Kind
    line: Line
    message: str
    hint: str = ""
    span: Span | None = None  # What to underline.
    reason_id: str | None = None
    seconds: float | None = None
    shares_time: bool = False  # `seconds` was measured for more than this.
    annotation: str | None = None
    is_hint_repeated: bool = False  # An earlier finding gave the same hint.
    other_lines: list[Line] = field(default_factory=list)  # The same is true of them.

    @property
    def heading(self) -> str:
        """Say where it is, and what it cost."""
        places = [wording.place_of(self.line)]
        places += [wording.place_of(each, seen_from=self.line) for each in self.other_lines]
        parts = [", ".join(places).replace(", line ", ", ").replace("line ", "lines ", len(places) > 1)]
        if self.seconds is not None:
            parts.append(f"{'part of ' * self.shares_time}{wording.duration(self.seconds)}")
        return " · ".join(parts)

    @property
    def annotation_advice(self) -> str:
        return "The right comment is" if self.kind == "wrong annotation" else "To state its type, paste above the line:"

    @property
    def brief_expression(self) -> str:
        return wording.shortened(self.span.text, LONGEST_BRIEF_EXPRESSION) if self.span else ""

    def excerpt_lines(self) -> list[Line]:
        """Return the first few lines of the span."""
        if self.span is None or self.line.listing is None:
            return []
        last = min(self.span.end_line, self.span.line + LONGEST_EXCERPT - 1)
        return [line for line in self.line.listing.lines if self.span.line <= line.number <= last]


def find(timing: Timing, layout: Layout) -> list[Finding]:
    """Faults come first, then fallbacks and other slow lines by their cost, then recompilations."""
    threshold = max(SECONDS_THAT_MATTER, SHARE_THAT_MATTERS * timing.shares.total)
    fallbacks = [each for step in timing.steps for each in _fallbacks(step, timing, layout, threshold)]
    findings = [
        *_mismatches(timing, layout),
        *_wrong_annotations(layout),
        *sorted([*fallbacks, *_unfused(timing, layout, threshold)], key=lambda each: -(each.seconds or 0.0)),
        *_recompilations(timing, layout),
    ]
    hints: set[str] = set()
    for finding in findings:
        finding.is_hint_repeated = finding.hint in hints
        hints.add(finding.hint)
    return findings


@dataclass(frozen=True)
class Selection:
    groups: list[list[Finding]]  # Told at length. Those in a group have one heading.
    brief: list[Finding]
    left_out: int

    @property
    def remainder(self) -> str:
        return f"… and {self.left_out} more, which graphmagic.last_report() lists."


def select(findings: list[Finding], *, wants_all: bool) -> Selection:
    first, rest = findings[:TOLD_AT_LENGTH], findings[TOLD_AT_LENGTH:]
    brief = rest if wants_all else rest[:TOLD_BRIEFLY]
    groups = [list(group) for _, group in itertools.groupby(first, lambda each: (each.kind, each.line, each.heading))]
    return Selection(groups, brief, len(rest) - len(brief))


def annotation_for(type_text: str) -> str | None:
    """Return the comment that states a type, if its grammar has a form for it."""
    for pattern, form in _ANNOTATIONS:
        if match := pattern.fullmatch(type_text):
            name = "bool_" if match[1] == "bool" and form.startswith("tensor") else match[1]
            return f"# @jit.typing: () -> {form.format(name)}"
    return None


def _about(kind: Kind, fallback: Fallback, line: Line, seconds: float, *, shares_time: bool) -> Finding:
    span = fallback.span if fallback.span.text.strip() else None
    return Finding(kind, line, fallback.message, fallback.hint, span, fallback.reason.id, seconds, shares_time)


def _fallbacks(step: Step, timing: Timing, layout: Layout, threshold: float) -> Iterator[Finding]:
    holder = timing.holder(step)
    seconds, is_pooled = timing.seconds[holder], holder in timing.shared
    real = [each for each in fallbacks_of(step) if not each.reason.allowed]
    for fallback in real:
        line = layout.find(fallback.span) or layout.lines[step]
        before = _text_before(fallback.span, step.span)
        is_whole = before is not None and bool(re.fullmatch(r"([\w\s,]+=|return)?\s*", before))
        finding = _about("fallback", fallback, line, seconds, shares_time=is_pooled or len(real) > 1 or not is_whole)
        if len(step.types) == 1 and re.fullmatch(r"\w+\s*=\s*", before or ""):
            (note,) = step.types.values()
            finding.annotation = annotation_for(note.text) if note.origin == "seen" and not note.stated else None
        yield finding
    outputs = [each for each in step.fallbacks.values() if each.reason is reasons.OUTPUT]
    if outputs and not real and not is_pooled and seconds >= threshold:
        yield _about("output", outputs[-1], layout.lines[step], seconds, shares_time=False)


def _text_before(expression: Span, statement: Span) -> str | None:
    """Return what a statement has in front of an expression, if it has nothing after it."""
    ends_together = (expression.end_line, expression.end_column) == (statement.end_line, statement.end_column)
    if not ends_together or expression.line < statement.line:
        return None
    return Span(statement.source, statement.line, statement.column, expression.line, expression.column).text


def _unfused(timing: Timing, layout: Layout, threshold: float) -> list[Finding]:
    """Lines with the same reason make one finding."""
    groups: dict[str, list[tuple[Step, Fallback]]] = {}
    for step in timing.steps:
        if step.note and _matters(step, step.note, timing, threshold):
            groups.setdefault(step.note.message, []).append((step, step.note))
    explained = {step.unit for group in groups.values() for step, _ in group}
    for unit, entry in timing.entries.items():
        if unit.side_exits and unit not in explained and entry.unit is unit:
            note = side_exit().at(entry.span)
            groups.setdefault(note.message, []).append((entry, note))
    findings = []
    for group in groups.values():
        steps = [step for step, _ in group]
        costliest, note = max(group, key=lambda each: timing.seconds_around([each[0]]))
        is_pooled = any(step.unit for step in steps)
        line = layout.find(note.span) or layout.lines[costliest]
        finding = _about("not fused", note, line, timing.seconds_around(steps), shares_time=is_pooled)
        finding.other_lines = [each for each in dict.fromkeys(layout.lines[step] for step in steps) if each is not line]
        if note.span == costliest.span:  # There is no expression to point at.
            finding.span = None
            finding.line, *finding.other_lines = dict.fromkeys(layout.lines[step] for step in steps)
        findings.append(finding)
    return findings


def _matters(step: Step, note: Fallback, timing: Timing, threshold: float) -> bool:
    if note.reason in _ALWAYS_TOLD or (step.unit and step.unit.side_exits and "numpy" not in step.ran):
        return True
    if "numpy" not in step.ran or "python" in step.ran:
        return False
    if step.unit:
        return timing.seconds_around([step]) >= threshold
    # A loop's own note speaks for the statements in it that were not timed, and for those with nothing to fuse.
    if step in timing.timed_with or (note.reason is reasons.NOTHING_TO_FUSE and timing.is_in_loop(step)):
        return False
    return timing.seconds_outside_native_code(step) >= threshold


def _wrong_annotations(layout: Layout) -> Iterator[Finding]:
    for step, line in layout.lines.items():
        for name, note in step.types.items():
            if note.stated:
                value = "the returned value" if name == "return" else f"`{name}`"
                message = f"The comment states `{note.stated}`, but {value} is `{note.text}`."
                hint = "The real type was used, so the result is not affected."
                yield Finding("wrong annotation", line, message, hint, step.span, annotation=annotation_for(note.text))


def _recompilations(timing: Timing, layout: Layout) -> Iterator[Finding]:
    for unit, entry in timing.entries.items():
        if unit.recompiled_because:
            message = f"{wording.kernel_name(unit)} was compiled again, because {unit.recompiled_because}."
            hint = "Both versions are kept, so going back to the earlier types costs nothing."
            yield Finding("recompiled", layout.lines[entry], message, hint, seconds=unit.compile_seconds)


def _mismatches(timing: Timing, layout: Layout) -> Iterator[Finding]:
    for unit, entry in timing.entries.items():
        if unit.check and unit.check.differing:
            names = ", ".join(f"`{name}`" for name in unit.check.differing)
            message = f"{wording.kernel_name(unit)} and NumPy gave different bits for {names}."
            hint = "This is a bug in graphmagic. Please report it with this cell, and use `--level O0` meanwhile."
            yield Finding("mismatch", layout.lines[entry], message, hint)
