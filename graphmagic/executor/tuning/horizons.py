"""Foresees how many steps a `while` loop has left, from how the two sides of its test approach each other."""

import ast
import math

import numpy as np

from graphmagic.executor.tuning.policy import HORIZON_BEFORE_A_BREAK
from graphmagic.ir.places import Scope

FARTHEST_CONVERGENCE = 50  # In steps so far. An error may stall for a while, and then fall at once.
_NUMBERS = (int, float, np.float64, np.int64, np.float32)
_Sample = tuple[int, float, float]  # The steps taken, the side that is to stay larger, and the other.


class Horizon:
    def __init__(self, test: ast.expr) -> None:
        parts = test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]
        self._sides = list(map(_sides, parts))
        self._samples: list[list[_Sample]] = [[] for _ in parts]
        self._end = 0.0

    def observe(self, scope: Scope, taken: int) -> None:
        known = []
        for sides, samples in zip(self._sides, self._samples, strict=True):
            if sides and not (samples and samples[-1][0] == taken):
                samples[:] = *samples[-2:], (taken, _number(sides[0], scope), _number(sides[1], scope))
            if len(samples) == 3 and (left := _steps_left(samples)) >= 0:
                known.append(left)
        if known and len(known) < len(self._sides):  # Another part may end it at any step.
            known.append(HORIZON_BEFORE_A_BREAK * taken)
        self._end = taken + min(known, default=0.0)

    def steps_left(self, taken: int) -> float:
        return max(0.0, self._end - taken)


def _sides(test: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    match test:
        case ast.Compare(left, [ast.Gt() | ast.GtE()], [right]):
            return left, right
        case ast.Compare(left, [ast.Lt() | ast.LtE()], [right]):
            return right, left
    return None


def _number(node: ast.expr, scope: Scope) -> float:
    """Return NaN for what cannot be read without running code."""
    value = (
        scope.read(node.id) if isinstance(node, ast.Name) else node.value if isinstance(node, ast.Constant) else None
    )
    is_number = any(type(value) is cls for cls in _NUMBERS) and not (type(value) is int and value.bit_length() > 64)
    return float(value) if is_number else math.nan  # type: ignore[arg-type]


def _steps_left(samples: list[_Sample]) -> float:
    """A clock or a counter closes the gap evenly. An error shrinks by a factor at each step, or at each doubling."""
    (first, a, b), (second, c, d), (third, upper, lower) = samples
    earlier, later = ((a - b) - (c - d)) / (second - first), ((c - d) - (upper - lower)) / (third - second)
    if not (0 < earlier < math.inf and 0 < later < math.inf):
        return math.nan
    if math.isclose(earlier, later, rel_tol=0.05):
        return (upper - lower) / later
    if not (0 < lower == d == b and lower < upper < c < a < math.inf and first):
        return math.nan
    before, since, to_go = math.log(a) - math.log(c), math.log(c) - math.log(upper), math.log(upper) - math.log(lower)
    if not (before and since):
        return math.nan
    slowing = before / since
    by_steps, by_doublings = (second - first) / (third - second), math.log(second / first) / math.log(third / second)
    if abs(math.log(slowing / by_steps)) <= abs(math.log(slowing / by_doublings)):
        return min(to_go / since * (third - second), FARTHEST_CONVERGENCE * third)
    return third * math.expm1(min(to_go / since * math.log(third / second), math.log1p(FARTHEST_CONVERGENCE)))
