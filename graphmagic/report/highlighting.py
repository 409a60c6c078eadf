"""Source lines as runs of text, each with its kind of token and whether it is underlined."""

import functools
import itertools
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from graphmagic.ir.spans import Span
from graphmagic.report.listing import Line, Listing, indent_of

LONGEST_LINE = 240
TAB_SIZE = 4

_KINDS = {
    "Token.Keyword": "keyword",
    "Token.Operator.Word": "keyword",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
    "Token.Comment": "comment",
    "Token.Name.Function": "definition",
    "Token.Name.Class": "definition",
}


@dataclass(frozen=True)
class Run:
    text: str
    kind: str = ""
    is_underlined: bool = False


class Highlighter:
    def __init__(self) -> None:
        self._kinds: dict[Line, list[str]] = {}

    def runs(self, line: Line, underlined: Iterable[Span] = (), *, dedent: int = 0) -> list[Run]:
        """`dedent` characters are left out at the start of the line, as far as they are blank."""
        if line not in self._kinds:
            assert line.listing
            self._lex(line.listing)
        ranges = [_columns(line, span) for span in underlined if span.line <= line.number <= span.end_line]
        start, end = min(dedent, indent_of(line.text)), len(line.text.rstrip())
        if (
            end - start > LONGEST_LINE
            and ranges
            and ranges[0].start > LONGEST_LINE // 2
            and dedent > indent_of(line.text)
        ):
            start = ranges[0].start - LONGEST_LINE // 4
        cells = [
            (line.text[index], self._kinds[line][index], any(index in each for each in ranges))
            for index in range(start, min(end, start + LONGEST_LINE))
        ]
        runs = [
            Run(printable("".join(cell[0] for cell in group)), *style)
            for style, group in itertools.groupby(cells, lambda cell: cell[1:])
        ]
        cut = [Run("…")]
        return cut * (start > indent_of(line.text)) + runs + cut * (end > start + LONGEST_LINE)

    def excerpt(self, line: Line, span: Span) -> list[Run]:
        """Return a line without its indentation, and with the span in sight."""
        return self.runs(line, [span], dedent=len(line.text))

    def _lex(self, listing: Listing) -> None:
        from pygments.lexers.python import PythonLexer  # Not needed for a summary alone.

        kinds: list[str] = []
        for _, token, text in PythonLexer().get_tokens_unprocessed("".join(f"{line.text}\n" for line in listing.lines)):
            kinds += [_kind_of(token)] * len(text)
        start = 0
        for line in listing.lines:
            self._kinds[line] = kinds[start : start + len(line.text)]
            start += len(line.text) + 1


@functools.cache
def _kind_of(token: object) -> str:
    return next((kind for parent, kind in _KINDS.items() if str(token).startswith(parent)), "")


def printable(text: str) -> str:
    """Replace what would move a terminal's cursor or turn the text around."""
    if text.isprintable():
        return text
    return "".join(
        "\N{REPLACEMENT CHARACTER}" if unicodedata.category(each) in ("Cc", "Cf", "Cs", "Zl", "Zp") else each
        for each in text.replace("\t", " " * TAB_SIZE).replace("\n", " ")
    )


def prose(text: str) -> list[Run]:
    """Split a message at its backticks."""
    parts = printable(text).split("`")
    if len(parts) % 2 == 0:
        return [Run(printable(text))]
    return [Run(part, "code" if index % 2 else "") for index, part in enumerate(parts) if part]


def _columns(line: Line, span: Span) -> range:
    """A span counts UTF-8 bytes, and a line is indexed by characters."""
    data = line.text.encode()
    start = len(data[: span.column].decode(errors="ignore")) if span.line == line.number else indent_of(line.text)
    end = len(data[: span.end_column].decode(errors="ignore")) if span.end_line == line.number else len(line.text)
    return range(start, end)
