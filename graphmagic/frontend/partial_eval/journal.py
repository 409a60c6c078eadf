"""What the builder decided about each of the user's statements, for the report."""

import ast
from dataclasses import dataclass, field
from typing import Literal

from graphmagic.frontend.source.syntax import extent
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import NOWHERE, Source, Span

# A variable's type, where that came from, and what a wrong annotation stated.
Note = tuple[str, Literal["inferred", "annotated", "seen"], str | None]


@dataclass(eq=False)
class Line:
    source: Source
    statement: ast.stmt
    function: str
    caller: "Line | None"
    computes: bool = False
    types: dict[str, Note] = field(default_factory=dict)
    fallbacks: dict[Span, Fallback] = field(default_factory=dict)
    callees: dict["Line", None] = field(default_factory=dict)


@dataclass
class Journal:
    lines: dict[object, Line] = field(default_factory=dict)  # In the order in which they were first reached.
    owners: dict[Span, Line] = field(default_factory=dict)

    @property
    def source(self) -> Source:
        return next((line.source for line in self.lines.values()), NOWHERE.source)

    def line(self, source: Source, statement: ast.stmt, function: str, caller: Line | None) -> Line:
        line = self.lines.setdefault((source, extent(statement)), Line(source, statement, function, caller))
        if caller:
            caller.callees[line] = None
        return line

    def locate(self, span: Span) -> tuple[object, Span]:
        """Return a span's line, and the span itself or else the call that led to it from the first source."""
        owner = line = self.owners.get(span)
        source = self.source
        while line and line.caller and span.source is not source:
            line = line.caller
            span = Span.of(line.source, line.statement)
        return owner, span
