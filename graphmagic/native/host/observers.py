"""Tracers and profilers must see the user's own code, so nothing is compiled while one is on."""

import functools
import sys
from collections.abc import Callable

_MONITORING = getattr(sys, "monitoring", None)
_TOOLS = ("DEBUGGER_ID", "COVERAGE_ID", "PROFILER_ID") if _MONITORING else ()

# Each gives None unless something is observing. They are all written in C, so that native code can ask them quickly.
QUESTIONS: tuple[Callable[[], object], ...] = (
    sys.gettrace,
    sys.getprofile,
    *(functools.partial(_MONITORING.get_tool, getattr(_MONITORING, tool)) for tool in _TOOLS),  # type: ignore[union-attr]
)


_idle: list[object] = []


def is_observed() -> bool:
    for question in QUESTIONS:  # noqa: SIM110, as `any` takes three times as long.
        if (answer := question()) is not None and answer not in _idle:
            return True
    return False


def note_debugger(*, is_attached: bool) -> None:
    """A kernel's debugger leaves its tracer in place when it is switched off."""
    answers = [] if is_attached else [question() for question in QUESTIONS]
    _idle[:] = [each for each in answers if "pydevd" in (each if type(each) is str else type(each).__module__)]
