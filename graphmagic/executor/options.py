"""How a cell or a function is to be run."""

from dataclasses import dataclass

from graphmagic.executor.tuning import policy
from graphmagic.ir.reasons import Fallback

LEVELS = ("auto", "O0", "O1", "O2")


@dataclass(frozen=True)
class Options:
    level: str = "auto"
    strict: bool = False
    keeps_graph: bool = False
    checks: bool = False  # Also run native code's work on NumPy, on copies, and compare.
    is_automatic: bool = False  # Nobody asked for a report, so only what may pay is looked at.
    drafts: bool = False  # O1 and O2 begin with the unoptimised code that `auto` does, so that tests can reach it.

    @property
    def is_eager(self) -> bool:
        return self.level in ("O1", "O2")

    @property
    def free_looks(self) -> int:
        return policy.FREE_LOOKS_WHEN_EAGER if self.is_eager else policy.FREE_LOOKS

    @property
    def explains_all(self) -> bool:
        return not self.is_automatic or self.is_eager or self.strict or self.keeps_graph or self.checks

    @property
    def is_measured(self) -> bool:
        """Native code is only raced against Python where nothing else was asked of it."""
        return not (self.strict or self.checks)

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise ValueError(f"the level must be one of {', '.join(LEVELS)}, not {self.level!r}")


class FallbackError(RuntimeError):
    """Raised in strict mode, before a statement that would fall back to Python."""

    def __init__(self, fallback: Fallback) -> None:
        code = " ".join(fallback.span.text.split())
        super().__init__(
            f"line {fallback.span.line}: `{code}` falls back to Python [{fallback.reason.id}]."
            f" {fallback.message} {fallback.hint}".rstrip()
        )
        self.fallback = fallback

    def __reduce__(self) -> tuple[type, tuple[Fallback]]:
        return type(self), (self.fallback,)
