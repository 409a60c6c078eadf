"""The report of one call of a function."""

import inspect
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from graphmagic.executor.execution import Execution, active_execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.functions import call_once, is_explained
from graphmagic.executor.islands.statement_analysis import context_of
from graphmagic.executor.options import Options
from graphmagic.executor.sites.frames import InstrumentedFrame
from graphmagic.executor.trace import latest
from graphmagic.frontend.islands.builder import built
from graphmagic.frontend.source.definitions import definition_of
from graphmagic.ir.graph import Graph
from graphmagic.ir.observed import Sizes
from graphmagic.passes.cleanup import remove_dead_stores
from graphmagic.report.record import Report


def explain(fn: Callable[..., object], /, *arguments: object, **keywords: object) -> Report:
    """Call a function, a jit function or a Cell once, and return the report. Its `result` is what the call returned.

    A plain function is compiled at level O2, so that the report shows what can be native however small the input is.
    """
    __tracebackhide__ = True
    if isinstance(fn, MethodType):
        return explain(fn.__func__, fn.__self__, *arguments, **keywords)
    run_explained = getattr(type(fn), "_run_explained", None)
    if run_explained is None and not isinstance(fn, FunctionType):
        raise TypeError(f"explain takes a Python function, a jit function or a Cell, not {type(fn).__name__}")
    function: Any = getattr(fn, "function", None) if run_explained else fn
    before = latest.trace
    token = active_execution.set(None)  # In a compiled cell, the call would otherwise become part of the cell's report.
    explaining = is_explained.set(True)
    try:
        if run_explained:
            result = run_explained(fn, *arguments, **keywords)
        else:
            result = call_once(function, Options("O2"), *arguments, **keywords)
    finally:
        is_explained.reset(explaining)
        active_execution.reset(token)
    trace = latest.trace
    if trace is None or trace is before:
        raise RuntimeError(f"there is nothing to explain, because {fn!r} did not run through the compiler")
    if trace.graph is None and type(function) is FunctionType:
        trace.graph = _graph_of(function, arguments, keywords)
    report = Report(trace, full=True)
    report.result = result
    return report


def _graph_of(function: FunctionType, arguments: tuple[object, ...], keywords: dict[str, object]) -> Graph | None:
    """Build the whole body for these arguments. The call has shown what its fallbacks give."""
    try:
        definition = definition_of(function.__code__)
        bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        bound.apply_defaults()
        execution = Execution(definition.source, "O0")
        frame = InstrumentedFrame.of_call(definition, function, bound.arguments, Options("O0"), execution, None)
        builder = built(context_of(frame), definition.body, Sizes.ALL, lambda each: each.block(each.code))
        graph = builder.finish().graph
        remove_dead_stores(graph)
    except Exception as error:
        explain_failure(error)
        return None
    graph.name = function.__name__
    return graph
