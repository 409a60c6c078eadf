"""Advice that only helps in some places, each with the test for those."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from graphmagic.executor.trace import Step, Trace
from graphmagic.frontend.source.syntax import assigned_names
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback, Reason
from graphmagic.report.timing import Timing


class Case(NamedTuple):
    fallback: Fallback
    step: Step
    timing: Timing
    trace: Trace

    @property
    def loop(self) -> ast.stmt | None:
        """The innermost one around it in the same function."""
        loops = (each for each in self.timing.loops_around(self.step) if each.function == self.step.function)
        return next((each.statement for each in loops), None)


@dataclass(frozen=True)
class Hint:
    text: str
    condition: str  # For the manual.
    applies: Callable[[Case], object]


def _evaluates_a_distribution(case: Case) -> bool:
    is_scalar = [note.text for note in case.step.types.values()] in ([], ["float64"], ["float"])
    return bool(case.loop and is_scalar and re.search(r"\.((log)?(pdf|cdf|pmf|sf)|ppf|isf)$", case.fallback.subject))


def _has_a_steady_owner(case: Case) -> bool:
    owner, is_dotted = re.match(r"\w*", text := case.fallback.span.text), re.fullmatch(r"[\w.]+", text)
    is_assigned = case.step.span.text.startswith(text)
    return bool(case.loop and owner and is_dotted and not is_assigned and owner[0] not in assigned_names([case.loop]))


def _mixes_in_a_steady_list(case: Case) -> bool:
    text = case.fallback.span.text
    is_arithmetic = re.fullmatch(r"\w+ *[-+*/@] *\w+|np\.(dot|where|interp|add|multiply)\(.*", text)
    nodes = ast.walk(case.loop) if case.loop else ()
    may_change = any(isinstance(each, ast.Attribute) and each.attr in dir(list) for each in nodes)
    return bool(case.fallback.subject == "list" and case.step.uses_arrays and is_arithmetic and not may_change)


def _is_numeric(case: Case) -> bool:
    steps = [case.step, *case.timing.body_of(case.step)]
    return not any(each.may_gain_little or each.fallbacks or "python" in each.ran for each in steps)


HINTS: dict[Reason, Hint] = {
    reasons.UNKNOWN_CALL: Hint(
        "It also takes whole arrays, so one call outside the loop can do the work of all these.",
        "a distribution's `pdf`, `cdf` or the like is called on one number in a loop",
        _evaluates_a_distribution,
    ),
    reasons.UNSUPPORTED_TYPE: Hint(
        "Make an array of it beforehand, with `np.asarray`.",
        "a list that does not change meets an array",
        _mixes_in_a_steady_list,
    ),
    reasons.ATTRIBUTE: Hint(
        "If its value is the same in every step, read it into a variable before the loop.",
        "it is read in a loop that does not assign its owner",
        _has_a_steady_owner,
    ),
    reasons.NO_SOURCE: Hint(
        "Define it again in a cell, or reload its module.",
        "it is not a method that a dataclass has generated",
        lambda case: not case.fallback.subject.startswith("__"),
    ),
    reasons.NO_NATIVE_TYPE: Hint(
        "It does hold float32, which rounds less.",
        "the type is float16",
        lambda case: "float16" in case.fallback.subject,
    ),
    reasons.NOT_WORTH_COMPILING: Hint(
        "`--level O2` compiles it anyway, which pays if the cell is run many times.",
        "the code is only arithmetic on numbers and arrays",
        _is_numeric,
    ),
    reasons.SIDE_EXIT: Hint(
        "If NumPy's warning is expected, `np.errstate` silences it and keeps the code native.",
        "NumPy has warned at that line",
        lambda case: case.step.was_handed_back and case.step.span.line in case.trace.warned_lines,
    ),
}


def hint_for(case: Case) -> str:
    hint = HINTS.get(case.fallback.reason)
    return hint.text if hint and hint.applies(case) else case.fallback.hint
