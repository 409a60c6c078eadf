"""The report of one call of a function."""

from collections.abc import Callable
from typing import Any

from graphmagic.executor.functions import CompiledFunction
from graphmagic.executor.options import Options
from graphmagic.report.record import Report, last_report


def explain(fn: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Report | None:
    if hasattr(type(fn), "_run_explained"):
        fn._run_explained(*arguments, **keywords)  # type: ignore[attr-defined]
    else:
        CompiledFunction(fn, Options("O2"))(*arguments, **keywords)
    return last_report()
