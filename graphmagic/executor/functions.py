"""Runs a function on plain NumPy arrays through the executor, as `graphmagic.jit` does."""

import functools
import linecache
import threading
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from graphmagic.executor.frame import twin_of
from graphmagic.executor.options import FallbackError, Options
from graphmagic.executor.program import Program, program_of
from graphmagic.executor.trace import Step, Trace, active_trace, explain_failure, latest
from graphmagic.frontend.annotations import check_annotations
from graphmagic.frontend.definitions import Transparent, definition_of
from graphmagic.ir.spans import Source, Span


class CompiledFunction(Transparent):
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"only a Python function can be compiled, not {type(function).__name__}")
        functools.update_wrapper(self, function)
        self.function, self.options = function, options
        self._program: Program | None = None

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True  # IPython and pytest then show the user's frames alone.
        function, program = self.function, self._program
        if (
            program is not None
            and program.calls_to_skip > 0
            and self.options.level == "auto"
            and not self.options.strict
        ):
            program.calls_to_skip -= 1
            return function(*arguments, **keywords)
        outer = active_trace.get()
        if outer is not None and outer.thread == threading.get_ident() and not outer.seconds:
            return twin_of(function, self.options, outer, outer.current)(*arguments, **keywords)
        trace = self._start()
        token = active_trace.set(trace)
        try:
            return (twin_of(function, self.options, trace, None) if self._program else function)(*arguments, **keywords)
        finally:
            active_trace.reset(token)
            latest.trace = trace.finish()

    def _start(self) -> Trace:
        code = self.function.__code__
        try:
            definition = definition_of(code)
        except Exception as error:
            self._program, source = None, Source(code.co_filename, linecache.getlines(code.co_filename))
            span = Span(source, code.co_firstlineno, 0, code.co_firstlineno, 0)
            fallback = explain_failure(error).at(span)
            if self.options.strict:
                raise FallbackError(fallback) from None
            trace = Trace(source, self.options.level)
            trace.current = trace.steps[span] = Step(span, code.co_name, ran={"python"}, fallbacks={span: fallback})
            return trace
        if self._program is None or self._program.definition is not definition:
            check_annotations(definition.source, definition.syntax.lineno, definition.syntax.end_lineno)
            self._program = program_of(definition)
        return Trace(self._program.source, self.options.level)
