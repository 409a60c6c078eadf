"""Where in the user's source a node came from."""

import ast
import itertools
from dataclasses import dataclass, field


@dataclass(eq=False)
class Source:
    """The text of one cell or file."""

    filename: str
    lines: list[str]
    serial_number: int = field(default_factory=itertools.count().__next__, repr=False)

    def line(self, number: int) -> str:
        return self.lines[number - 1].rstrip("\r\n") if 0 < number <= len(self.lines) else ""


@dataclass(unsafe_hash=True, slots=True)  # Never changed, but a frozen one takes five times as long to make.
class Span:
    """A stretch of source. As in `ast`, lines count from 1 and columns are UTF-8 byte offsets."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    @staticmethod
    def of(source: Source, node: ast.stmt | ast.expr) -> "Span":
        end_line, end_column = node.end_lineno or node.lineno, node.end_col_offset or node.col_offset
        return Span(source, node.lineno, node.col_offset, end_line, end_column)

    @property
    def text(self) -> str:
        lines = [self.source.line(number).encode() for number in range(self.line, self.end_line + 1)]
        lines[-1] = lines[-1][: self.end_column]
        lines[0] = lines[0][self.column :]
        return b"\n".join(lines).decode(errors="replace")


NOWHERE = Span(Source("<graph>", []), 0, 0, 0, 0)
