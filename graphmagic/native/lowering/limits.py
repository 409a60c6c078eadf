"""Bounds on the work of lowering one island. One node may take hundreds of instructions."""

from collections.abc import Iterable

from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.machine.function import Function

MOST_INSTRUCTIONS = 200_000
MOST_VALUES_LOWERED = 100_000


def require_room(function: Function) -> None:
    if function.size + function.module.shared_size > MOST_INSTRUCTIONS:
        raise Unsupported(reasons.LIMIT, _too_long())


def require_progress(failures: Iterable[Fallback | None], values: int) -> None:
    """Lowering starts again after each statement that turns out to have no native form. Stop if that is hopeless."""
    subjects = [each.subject for each in failures if each]
    if _too_long() in subjects:
        raise Unsupported(reasons.LIMIT, _too_long())
    if len(subjects) * values > MOST_VALUES_LOWERED:
        raise Unsupported(reasons.LIMIT, "this many statements with no native form in so long a loop")


def _too_long() -> str:
    return f"{MOST_INSTRUCTIONS} machine instructions"
