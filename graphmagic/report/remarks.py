"""The findings that are not about time: comments that are wrong or unused, differing bits, and recompilations."""

import re
from collections.abc import Iterator

from graphmagic.executor.instrumenting.claims import claim_of
from graphmagic.executor.trace import Step
from graphmagic.frontend.source.annotations import annotated_lines, malformed_annotation
from graphmagic.report import wording
from graphmagic.report.findings import Finding
from graphmagic.report.listing import Layout, Line, Listing
from graphmagic.report.timing import Timing

_MISPLACED = "It must stand on its statement's line, or on the line just above."
_NUMBER = r"(?:bool_?|u?int\d*|float\d*|complex\d*)"
_ANNOTATIONS = (
    (re.compile(rf"({_NUMBER})"), "{}"),
    (re.compile(rf"({_NUMBER})\[[\d?, ]*\]"), "tensor_type[{}]"),
    (re.compile(rf"list\[({_NUMBER})\]"), "list_[{}]"),
    (re.compile(rf"tuple\[({_NUMBER})(?:, \1)*\]"), "tuple_[{}]"),
)


def annotation_for(type_text: str) -> str | None:
    """Return the comment that states a type, if its grammar has a form for it."""
    for pattern, form in _ANNOTATIONS:
        if match := pattern.fullmatch(type_text):
            name = "bool_" if match[1] == "bool" and form.startswith("tensor") else match[1]
            return f"# @jit.typing: () -> {form.format(name)}"
    return None


def wrong_annotations(layout: Layout) -> Iterator[Finding]:
    for step, line in layout.lines.items():
        for name, note in step.types.items():
            if note.stated:
                value = "the returned value" if name == "return" else f"`{name}`"
                message = f"The comment states `{note.stated}`, but {value} is `{note.text}`. The real type was used."
                yield Finding("wrong annotation", line, message, span=step.span, annotation=annotation_for(note.text))


def unused_annotations(layout: Layout) -> Iterator[Finding]:
    for listing in layout.root.walk():
        lines = {line.number: line for line in listing.lines}
        for number in filter(lines.__contains__, annotated_lines(listing.source)):
            if why := _why_unused(listing, lines[number]):
                yield Finding("unused annotation", lines[number], f"This `@jit.typing` comment is not used. {why}")


def _why_unused(listing: Listing, comment: Line) -> str | None:
    """Nothing is said of one whose statement did not run."""
    if mistake := malformed_annotation(listing.source, comment.number, comment.number):
        return mistake.problem.replace("This @jit.typing comment", "It")
    later = (line for line in listing.lines if line.number >= comment.number)
    if (line := next((each for each in later if each.text.strip()[:1] not in ("", "#")), None)) is None:
        return _MISPLACED
    steps = [step for step in line.steps + line.continued if step.statement]
    if problem := next(filter(None, (step.unchecked_claim for step in steps)), None):
        return problem.replace(" in this @jit.typing comment", "")
    if not steps or any(_uses(step, comment.number) for step in steps):
        return None
    if line.number > comment.number + 1:
        return _MISPLACED
    return "Only a value that is assigned to one name, or returned, is checked, and by one comment."


def _uses(step: Step, number: int) -> bool:
    if step.statement and (claim := claim_of(step.span.source, step.statement)):
        return claim.line == number
    return any(note.origin == "annotated" for note in step.types.values())  # A whole graph checks more statements.


def recompilations(timing: Timing, layout: Layout) -> Iterator[Finding]:
    for unit, entry in timing.entries.items():
        if unit.recompiled_because:
            message = f"{wording.kernel_name(unit)} was compiled again, because {unit.recompiled_because}."
            yield Finding("recompiled", layout.lines[entry], message, seconds=unit.compile_seconds)


def mismatches(timing: Timing, layout: Layout) -> Iterator[Finding]:
    for unit, entry in timing.entries.items():
        if unit.check and unit.check.differing:
            names = ", ".join(f"`{name}`" for name in unit.check.differing)
            message = f"{wording.kernel_name(unit)} and NumPy gave different bits for {names}."
            hint = "This is a bug in graphmagic. Please report it with this cell, and use `--level O0` meanwhile."
            yield Finding("mismatch", layout.lines[entry], message, hint)
