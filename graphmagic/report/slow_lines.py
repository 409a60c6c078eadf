"""Finds the lines that spend time outside native code, each with the one reason that best explains it."""

from collections.abc import Iterator

from graphmagic.executor.islands.continuation import side_exit
from graphmagic.executor.trace import Step, Trace
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.report import wording
from graphmagic.report.findings import Finding, Kind
from graphmagic.report.hints import Case, hint_for
from graphmagic.report.listing import Layout, fallbacks_of
from graphmagic.report.timing import Timing

# A line matters if it takes this share of the run. If it has no fallback, it must also take this long.
SHARE_THAT_MATTERS, SECONDS_THAT_MATTER = 0.05, 5e-3
LONGEST_SLIGHT = 0.02
LATE_ENOUGH = 0.05  # Compiling at once would take about this long.

_ALWAYS_TOLD = (reasons.SIDE_EXIT, reasons.MEASURED_SLOWER, reasons.TOO_MANY_VERSIONS, reasons.NATIVE_CODE_OFF)
_NEVER_MINOR = (reasons.COMPILER_BUG, reasons.NATIVE_CODE_OFF)
_SAY_LITTLE = (reasons.NOTHING_TO_FUSE, reasons.NOT_WORTH_COMPILING, reasons.NOT_EXAMINED)


def slow_lines(trace: Trace, timing: Timing, layout: Layout) -> list[Finding]:
    """The costliest comes first, and speaks for the other lines that have the same message."""
    merged: dict[tuple[str, str | None], Finding] = {}
    notable = _least_notable(trace, timing)
    for finding in sorted(_findings(trace, timing, layout, notable), key=lambda each: -(each.seconds or 0.0)):
        first = merged.setdefault((finding.message, finding.library), finding)
        first.hint = first.hint or finding.hint
        if finding.line is not first.line and finding.line not in first.other_lines:
            first.other_lines.append(finding.line)
            first.other_seconds += 0.0 if finding.shares_time else finding.seconds or 0.0
    for each in merged.values():
        each.other_lines.sort(key=lambda line: line.number)
        each.is_minor &= (each.seconds or 0.0) + each.other_seconds < notable
    return list(merged.values())


def _least_notable(trace: Trace, timing: Timing) -> float:
    """A few milliseconds are not worth a look in a cell that has been spared far more."""
    spared = min(SHARE_THAT_MATTERS * trace.plain_seconds, LONGEST_SLIGHT)
    return max(SHARE_THAT_MATTERS * timing.shares.total, spared)


def _findings(trace: Trace, timing: Timing, layout: Layout, notable: float) -> Iterator[Finding]:
    threshold = max(SECONDS_THAT_MATTER, notable)
    for step in timing.steps:
        holder = timing.holder(step)
        seconds, (kind, cause, owner) = timing.outside_native_code(holder), _cause(step, timing)
        is_told = kind == "fallback" or (cause.reason in _ALWAYS_TOLD and owner is step)
        if cause.reason is reasons.COMPILED_LATE and (seconds < LATE_ENOUGH or trace.level != "auto"):
            continue
        if cause.reason is reasons.NOTHING_TO_FUSE and layout.lines[step].decision == "native":
            continue  # What it calls ran natively, and the rest is the cost of getting there.
        if not (is_told or (seconds >= threshold and holder is step)):
            continue
        is_pointed = owner is step and cause.span.text.strip() and (kind != "not fused" or cause.span != step.span)
        yield Finding(
            kind,
            (layout.find(cause.span) if is_pointed else None) or layout.lines[step],
            cause.message + _why_unwatched(step, timing, layout),
            hint_for(Case(cause, owner, timing, trace)),
            cause.span if is_pointed else None,
            cause.reason.id,
            seconds,
            shares_time=holder in timing.shared,
            library=timing.library_of(step),
            is_minor=cause.reason not in _NEVER_MINOR,
        )


def _cause(step: Step, timing: Timing) -> tuple[Kind, Fallback, Step]:
    """Return it with the step that it belongs to, which may be a loop around this one."""
    fallbacks = fallbacks_of(step)
    if real := [each for each in fallbacks if not each.reason.allowed]:
        return "fallback", min(real, key=_rank), step
    if outputs := [each for each in fallbacks if each.reason is reasons.OUTPUT]:
        return "output", outputs[-1], step
    if step.was_handed_back:
        return "not fused", side_exit().at(step.span), step
    if step.note and step.note.reason not in _SAY_LITTLE:
        return "not fused", step.note, step
    if "native" in step.ran:
        is_called = 2 * timing.called[step] > timing.outside_native_code(step)
        is_early = step.unit and timing.in_python(step) <= step.unit.started
        if step.unit and step.unit.side_exits and not (is_called or is_early):
            return "not fused", side_exit().at(step.span), timing.entries.get(step.unit, step)
        reason = reasons.LIBRARY_WORK if is_called else reasons.COMPILED_LATE if is_early else reasons.PARTLY_NATIVE
        return "not fused", Fallback(reason, step.span), step
    for loop in timing.loops_around(step):
        if "native" not in loop.ran and (own := next(iter(fallbacks_of(loop)), loop.note)):
            return "not fused", own, loop
    return "not fused", step.note or next(iter(fallbacks), Fallback(reasons.NOTHING_TO_FUSE, step.span)), step


def _rank(fallback: Fallback) -> tuple[bool, bool, bool, int]:
    """A fallback on a value of unknown type only follows from another. Of the rest, a call most likely has the time."""
    follows = fallback.reason is reasons.AFTER_FALLBACK or fallback.subject in ("any", "?")
    reason = fallback.reason
    return follows, reason is not reasons.LEAVES_THE_GRAPH, reason is not reasons.UNKNOWN_CALL, -len(fallback.span.text)


def _why_unwatched(step: Step, timing: Timing, layout: Layout) -> str:
    if not (step.note and step.note.reason is reasons.UNWATCHED and step.caller):
        return ""
    callers = [step.caller, *timing.body_of(step.caller)]
    causes = [(each, _cause(each, timing)[1]) for each in callers if step.note.subject in each.span.text]
    caller, cause = next(iter(causes), (step.caller, _cause(step.caller, timing)[1]))
    return (
        f" It is reached from {wording.place_of(layout.lines[caller], seen_from=layout.lines[step])}: {cause.message}"
    )
