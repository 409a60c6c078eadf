"""What can go wrong on the way to a file and back."""

from collections.abc import Iterable

from graphmagic.ir.spans import Span

Problem = tuple[Span, str]


class FormatError(ValueError):
    """A file cannot be loaded."""


class ExportError(RuntimeError):
    """A graph cannot be written in a format. `problems` holds each place in the source, with a sentence."""

    def __init__(self, file_format: str, problems: Iterable[Problem]) -> None:
        distinct = {(span.source.filename, span.line, sentence): (span, sentence) for span, sentence in problems}
        self.file_format = file_format
        self.problems = [distinct[key] for key in sorted(distinct)]
        lines = [f"cannot export to {file_format}, so nothing was written:"]
        for span, sentence in self.problems:
            lines.append(f"  {span.source.filename}, line {span.line}: {sentence}" if span.line else f"  {sentence}")
            if code := span.source.line(span.line).strip():
                lines.append(f"    {code}")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type, tuple[str, list[Problem]]]:
        return type(self), (self.file_format, self.problems)


class Missing(Exception):
    """Raised inside a writer, with the thing that the format has no form for."""


def quoted(name: str | bytes) -> str:
    """Show a name from a file in a message: short, and with no control characters."""
    return repr(name if len(name) <= 60 else name[-60:])
