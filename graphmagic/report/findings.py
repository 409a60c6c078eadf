"""What a report tells the user to look at, and how much room each gets."""

from dataclasses import dataclass, field
from typing import Literal

from graphmagic.ir.spans import Span
from graphmagic.report import wording
from graphmagic.report.listing import Line

MOST_OTHER_LINES = 5
LONGEST_EXCERPT = 4
TOLD_AT_LENGTH, TOLD_BRIEFLY = 4, 8  # These keep a report small, however many findings it has.
LONGEST_BRIEF_EXPRESSION = 32

Kind = Literal["mismatch", "wrong annotation", "unused annotation", "fallback", "not fused", "output", "recompiled"]


@dataclass(eq=False)
class Finding:
    """In `message` and `hint`, code stands between backticks."""

    kind: Kind
    line: Line
    message: str
    hint: str = ""
    span: Span | None = None  # What to underline.
    reason_id: str | None = None
    seconds: float | None = None
    shares_time: bool = False  # `seconds` was measured for more than this line.
    library: str | None = None  # In which most of it was spent.
    annotation: str | None = None
    is_minor: bool = False
    is_hint_repeated: bool = False  # An earlier finding gave the same hint.
    other_lines: list[Line] = field(default_factory=list)  # The same is true of them.
    other_seconds: float = 0.0

    @property
    def heading(self) -> str:
        """Say where it is, and what it cost."""
        parts = [wording.place_of(self.line)]
        if self.seconds is not None:
            library = f" in {self.library}" if self.library else ""
            parts.append(f"{'part of ' * self.shares_time}{wording.duration(self.seconds)}{library}")
        if self.other_lines:
            places = [wording.place_of(each, seen_from=self.line) for each in self.other_lines[:MOST_OTHER_LINES]]
            listed = (
                ", ".join(dict.fromkeys(places)).replace(", line ", ", ").replace("line ", "lines ", len(places) > 1)
            )
            more = ", …" * (len(self.other_lines) > MOST_OTHER_LINES)
            cost = f" ({wording.duration(self.other_seconds)})" if self.other_seconds else ""
            parts.append(f"also {listed}{more}{cost}")
        return " · ".join(parts)

    @property
    def brief_expression(self) -> str:
        return wording.shortened(self.span.text, LONGEST_BRIEF_EXPRESSION) if self.span else ""

    def excerpt_lines(self) -> list[Line]:
        """Return the first few lines of the span."""
        if self.span is None or self.line.listing is None:
            return []
        last = min(self.span.end_line, self.span.line + LONGEST_EXCERPT - 1)
        return [line for line in self.line.listing.lines if self.span.line <= line.number <= last]


@dataclass(frozen=True)
class Selection:
    at_length: list[Finding]
    brief: list[Finding]
    left_out: int

    @property
    def label(self) -> str:
        """For those that are not told at length."""
        count = len(self.brief) + self.left_out
        are_minor = all(each.is_minor for each in self.brief)
        return f"{wording.count(count, 'finding')} that cost next to nothing" if are_minor else f"{count} more"

    @property
    def remainder(self) -> str:
        return f"… and {self.left_out} more, which %graphjit report lists."


def select(findings: list[Finding], *, wants_all: bool) -> Selection:
    first = [each for each in findings if not each.is_minor][:TOLD_AT_LENGTH]
    rest = sorted((each for each in findings if each not in first), key=lambda each: each.is_minor)
    brief = rest if wants_all else rest[:TOLD_BRIEFLY]
    return Selection(first, brief, len(rest) - len(brief))
