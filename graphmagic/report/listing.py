"""A trace's steps, laid out on the lines of their source."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from graphmagic.executor.instrumenting.fragments import is_docstring
from graphmagic.executor.trace import DECISIONS, Decision, NativeUnit, Step, Trace, TypeNote
from graphmagic.ir.locks import cached_property
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Source, Span
from graphmagic.report.timing import Timing, reached_from

LONGEST_IDLE_STRETCH = 5
LONGEST_LISTING = 100


@dataclass(eq=False)
class Line:
    number: int
    text: str
    steps: list[Step] = field(default_factory=list)  # Those that start here.
    continued: list[Step] = field(default_factory=list)  # Those that started on an earlier line.
    seconds: float = 0.0
    timed_with: "Line | None" = None
    functions: list["Listing"] = field(default_factory=list)  # Defined elsewhere, and first called here.
    listing: "Listing | None" = field(default=None, repr=False)

    @cached_property
    def decision(self) -> Decision | None:
        """None if nothing on the line ran."""
        decisions = {step.decision for step in self.steps + self.continued}
        return next((each for each in DECISIONS if each in decisions), None)

    @property
    def units(self) -> list[NativeUnit]:
        return list(dict.fromkeys(step.unit for step in self.steps + self.continued if step.unit))

    @property
    def types(self) -> dict[str, TypeNote]:
        return {name: note for step in self.steps for name, note in step.types.items()}

    @property
    def fallbacks(self) -> list[Fallback]:
        return [each for step in self.steps + self.continued for each in fallbacks_of(step)]

    @property
    def why(self) -> Fallback | None:
        """The main reason that the line, or a function that it calls, was not native."""
        steps = reached_from(self.steps + self.continued)
        fallbacks = [each for step in steps for each in step.fallbacks.values()]
        notes = [step.note for step in steps if step.note and (step.decision != "native" or step in self.steps)]
        return next(iter(sorted(fallbacks, key=lambda each: each.reason.allowed) + notes), None)


@dataclass(eq=False)
class Listing:
    """The lines of a cell, or of one function."""

    name: str | None
    source: Source
    lines: list[Line]
    callers: list[Line] = field(default_factory=list)

    def walk(self) -> Iterator["Listing"]:
        yield self
        for line in self.lines:
            for function in line.functions:
                yield from function.walk()

    @property
    def seconds(self) -> float:
        """Its time, with that of the functions that unfold in it."""
        shared = (each for line in self.lines for each in line.functions if len(each.callers) > 1)
        return sum(line.seconds for line in self.lines) + sum(each.seconds for each in shared)

    @property
    def decision(self) -> Decision:
        decisions = {line.decision for line in self.lines}
        return next((each for each in DECISIONS if each in decisions), "folded")

    @property
    def indent(self) -> int:
        return indent_of(self.lines[0].text) if self.name else 0

    def shown_lines(self, notable: "set[Line] | None") -> Iterator["Line | str"]:
        """Yield the lines, with a phrase in place of each stretch that is left out.

        That is the rest of a docstring, a long one on which nothing ran, or in a long listing one without `notable`
        lines. None keeps those.
        """
        last = self.lines[0].number + LONGEST_LISTING

        def state(line: Line) -> str:
            if notable is not None and line.number >= last and line not in notable:
                return "skipped"
            if any(step.statement and is_docstring(step.statement) for step in line.continued):
                return "docstring"
            return "ran" if line.decision or line.functions else "idle"

        for kind, group in itertools.groupby(self.lines, state):
            lines = list(group)
            if kind == "docstring":
                yield from [f"… {len(lines)} more lines of the docstring"] if len(lines) > 1 else lines
            elif kind == "ran" or len(lines) <= LONGEST_IDLE_STRETCH:
                yield from lines
            elif kind == "idle":
                yield from (lines[0], f"… {len(lines) - 1} more lines on which nothing ran")
            else:
                yield f"… {len(lines)} quick lines, which graphmagic.last_report() lists"

    def line_of(self, span: Span) -> Line | None:
        index = span.line - self.lines[0].number
        if not 0 <= index < len(self.lines) or span.source.filename != self.source.filename:
            return None
        # Cells under `%%time` all have one file name.
        return self.lines[index] if span.source.line(span.line).strip() == self.lines[index].text.strip() else None


class Layout:
    """The listing of a run, with the listings of the functions that it called hung on their callers' lines."""

    def __init__(self, trace: Trace, timing: Timing) -> None:
        first = next(iter(timing.steps), None)
        if first is None or first.function is None:
            self.root = _cell_listing(trace.source)
        else:
            self.root = _function_listing(first)
        self.lines: dict[Step, Line] = {}
        self._listings = [self.root]
        for step in timing.steps:
            self._place(step)
        self._note_callers()
        self._add_times(timing)

    def find(self, span: Span) -> Line | None:
        return next((line for listing in self._listings if (line := listing.line_of(span))), None)

    def _place(self, step: Step) -> None:
        line = self.find(step.span)
        if line is None:
            listing = _function_listing(step)
            self._listings.append(listing)
            caller = self.lines.get(step.caller) if step.caller else None
            (caller or self.root.lines[-1]).functions.append(listing)
            line = listing.lines[step.span.line - listing.lines[0].number]
        assert line.listing
        self.lines[step] = line
        line.steps.append(step)
        start = line.number - line.listing.lines[0].number
        for later in line.listing.lines[start + 1 : start + 1 + step.span.end_line - step.span.line]:
            later.continued.append(step)

    def _note_callers(self) -> None:
        for step, line in self.lines.items():
            for listing in {self.lines[callee].listing for callee in step.callees if callee in self.lines}:
                if listing and listing is not line.listing and line not in listing.callers:
                    listing.callers.append(line)

    def _add_times(self, timing: Timing) -> None:
        holders: dict[Line, set[Line]] = defaultdict(set)
        for step, line in self.lines.items():
            line.seconds += timing.seconds[step]
            holders[line].add(self.lines[timing.holder(step)])
        for line, others in holders.items():
            if line not in others:
                line.timed_with = min(others, key=lambda each: each.number)
        # A function's time is its caller's only if it has just one. Callees come later than their callers.
        for listing in reversed(self._listings):
            for line in listing.lines:
                line.seconds += sum(each.seconds for each in line.functions if len(each.callers) <= 1)


def fallbacks_of(step: Step) -> list[Fallback]:
    """The fallback of a compound statement such as `with` is about its header, and not the block inside."""
    header = step.span
    return [
        replace(each, span=header)
        if (each.span.line, each.span.column) == (header.line, header.column) and each.span.end_line > header.end_line
        else each
        for each in step.fallbacks.values()
    ]


def _cell_listing(source: Source) -> Listing:
    first, last = 1, len(source.lines)
    while last > first and not source.line(last).strip():
        last -= 1
    while first < last and source.line(first).strip().removeprefix("# ").partition(" ")[0] in ("", "%%graphjit"):
        first += 1
    return _listing(None, source, first, last)


def _function_listing(step: Step) -> Listing:
    """List the function around a step. Its file may not parse, so this goes by indentation."""
    source, span, name = step.span.source, step.span, step.function or "<module>"
    header = re.compile(rf"\s*(async\s+)?def\s+{re.escape(name.rpartition('.')[2])}\b")
    first = next((number for number in range(span.line, 0, -1) if header.match(source.line(number))), None)
    last = span.end_line
    if first is not None:
        indent = indent_of(source.line(first))
        for number in range(span.end_line + 1, len(source.lines) + 1):
            text = source.line(number)
            if text.strip() and not text.lstrip().startswith("#"):
                if indent_of(text) <= indent:
                    break
                last = number
    return _listing(name, source, first or span.line, last)


def _listing(name: str | None, source: Source, first: int, last: int) -> Listing:
    listing = Listing(name, source, [])
    listing.lines = [
        Line(number, source.line(number), listing=listing) for number in range(first, max(first, last) + 1)
    ]
    return listing


def indent_of(text: str) -> int:
    return len(text) - len(text.lstrip())
