"""The error for code that cannot be differentiated, vectorised or exported."""

from graphmagic.ir.spans import Span


class TransformError(Exception):
    """`problems` holds a place in the source and a sentence for each thing that is in the way."""

    def __init__(self, *problems: tuple[Span, str]) -> None:
        super().__init__(*problems)
        self.problems = list(dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(
            f"line {span.line}: {sentence}\n    {span.source.line(span.line).strip()}".rstrip()
            if span.line
            else sentence
            for span, sentence in self.problems
        )
