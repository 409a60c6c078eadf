"""The gate of a `jit` function on plain arrays: for each call, native code, the twin, or the user's own bytecode."""

import contextvars
import functools
import inspect
import linecache
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from graphmagic.executor.execution import Execution, active_execution, running_execution
from graphmagic.executor.failures import explain_failure
from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.instrumenting.tracebacks import hide_the_prologue
from graphmagic.executor.options import FallbackError, Options
from graphmagic.executor.sampling import Sampler
from graphmagic.executor.sites.frames import twin_of
from graphmagic.executor.sites.table import SitedProgram, program_of
from graphmagic.executor.trace import Step, Trace, latest
from graphmagic.executor.tuning import policy
from graphmagic.executor.tuning.kinds import magnitude, size_of, sized_kind_of
from graphmagic.executor.tuning.policy import Account, Ledger
from graphmagic.frontend.source.annotations import check_annotations
from graphmagic.frontend.source.definitions import Prologue, definition_of
from graphmagic.ir.activations import parameters_of
from graphmagic.ir.spans import Source, Span
from graphmagic.native.host.observers import is_observed

LONGEST_SLEEP, SHORTEST_SLEEP = 20e-3, 1e-3
DEEPEST_UNPAID_CALL = 3  # Each adds a few frames to Python's stack.

is_explained = contextvars.ContextVar("is_explained", default=False)  # Other calls are not worth sampling.


class Gate(Prologue):
    """`enter` takes the value of each parameter. It returns the call's result, or the gate to leave it to Python.

    A code object holds it, which the garbage collector cannot see through. So it must not keep its function alive.
    """

    def __init__(self, function: FunctionType, options: Options) -> None:
        self.code, self.options, self.function = function.__code__, options, weakref.ref(function)
        self.enter: Callable[..., Any] = self.dispatch
        self._program: SitedProgram | None = None
        self._ledger = Ledger()  # Its clock and epoch stand for those of a call outside a cell.
        self._report: Trace | None = None

    def gated(self) -> FunctionType | None:
        """Return the function with a prologue that asks this gate first, or None if its source cannot be compiled."""
        function = self.function()
        assert function
        try:
            code = fragments.with_prologue(definition_of(self.code), self)
        except Exception as error:
            if not isinstance(error, SyntaxError):
                explain_failure(error)
            return None
        gated = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
        gated.__kwdefaults__ = function.__kwdefaults__
        return functools.update_wrapper(gated, function)  # type: ignore[return-value]

    def trim(self) -> None:
        error = sys.exception()
        assert error
        hide_the_prologue(error)

    def values_of(self, function: FunctionType, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
        """Bind a call as a prologue would. Return None if Python refuses it."""
        binder = FunctionType(fragments.binder_for(self.code), {}, None, function.__defaults__)
        binder.__kwdefaults__ = function.__kwdefaults__
        try:
            return binder(*arguments, **keywords)
        except TypeError:
            return None

    def call_of(self, values: tuple[Any, ...]) -> tuple[tuple[object, ...], dict[str, object]]:
        """The inverse of `values_of`."""
        code = self.code
        if len(values) == code.co_argcount:
            return values, {}
        named = code.co_argcount + code.co_kwonlyargcount
        keywords = dict(zip(code.co_varnames[code.co_argcount : named], values[code.co_argcount :], strict=False))
        rest = values[named] if code.co_flags & inspect.CO_VARARGS else ()
        more = values[-1] if code.co_flags & inspect.CO_VARKEYWORDS else {}
        return values[: code.co_argcount] + rest, keywords | more

    def dispatch(self, *values: object) -> object:
        __tracebackhide__ = True
        function, outer = self.function(), running_execution()
        if function is None or is_observed():
            return self
        if (program := self._program or self._start(outer)) is None:
            return self
        ledger, site, options = outer.ledger if outer else self._ledger, program.calls, self.options
        account, now = site.account(tuple(map(sized_kind_of, values)), ledger), ledger.clock()
        ledger.now = now
        account.renew(ledger)
        is_due = account.attention.is_due(ledger, options.free_looks, policy.SITE_ALLOWANCE) or site.wants_look
        is_too_deep = outer is not None and outer.gate_depth >= DEEPEST_UNPAID_CALL and ledger.saved <= 0
        if is_too_deep or not (is_due or options.strict):
            seconds = min(max(account.attention.next_look - now, SHORTEST_SLEEP), LONGEST_SLEEP)
            self._sleep(values, account, now + seconds, outer)
            return self
        execution = outer or Execution(program.source, options.level)
        if outer is None and is_explained.get():
            Sampler(execution)
        token, (arguments, keywords) = active_execution.set(execution), self.call_of(values)
        execution.gate_depth += 1
        try:
            execution.ledger.pause()
            twin = twin_of(function, options, execution, outer.current if outer else None, account)
            execution.ledger.resume()
            return twin(*arguments, **keywords)
        finally:
            execution.gate_depth -= 1
            active_execution.reset(token)
            if outer is None:
                latest.trace = self._report = execution.finish()
            self.enter = site.through_entries(self.function, self.dispatch, options)

    def _start(self, outer: Execution | None) -> SitedProgram | None:
        try:
            definition = definition_of(self.code)
        except Exception as error:
            self._report_no_definition(error, outer)
            return None
        check_annotations(definition.source, definition.syntax.lineno, definition.syntax.end_lineno)
        self._program = program_of(definition)
        return self._program

    def _report_no_definition(self, error: Exception, outer: Execution | None) -> None:
        code = self.code
        source = Source(code.co_filename, linecache.getlines(code.co_filename))
        span = Span(source, code.co_firstlineno, 0, code.co_firstlineno, 0)
        problem = explain_failure(error)
        if self.options.strict:
            raise FallbackError(problem.at(span)) from None
        if outer is None:
            execution = Execution(source, self.options.level)
            execution.trace.steps[span] = Step(span, code.co_name, ran={"python"}, fallbacks={span: problem.at(span)})
            latest.trace = self._report = execution.finish()
        elif not outer.current.fallbacks:
            outer.current.fall_back(problem)
        self._sleep(None, Account(self._ledger), self._ledger.clock() + LONGEST_SLEEP, outer)

    def _sleep(
        self, values: tuple[object, ...] | None, account: Account, until: float, outer: Execution | None
    ) -> None:
        """Until then, calls with values of these kinds and no larger go straight on."""
        tests = [_test_for(value) for value in values or ()]
        make = _sleeper(len(parameters_of(self.code)), tuple(test for test, _ in tests), outer is None)
        bounds = [each for _, pair in tests for each in pair]
        report = self._report or latest.trace
        sleep = make(self, self._ledger.clock, until, account.attention, active_execution.get(), report, *bounds)
        account.attention.unseen += 1
        program = self._program
        self.enter = program.calls.through_entries(self.function, sleep, self.options) if program else sleep


def _test_for(value: Any) -> tuple[str, tuple[object, ...]]:
    """Return a test of `{value}`, and the `{cls}`, `{dtype}` and `{limit}` that it refers to."""
    cls, limit = type(value), 8 ** (magnitude(size_of(value)) + 1) // 2
    test = "type({value}) is {cls}"
    if cls is np.ndarray:
        return test + " and {value}.dtype == {dtype} and {value}.size < {limit}", (cls, value.dtype, limit)
    if cls is int:
        test += " and {value} < {limit}"
    elif cls is range:
        test += " and {value}.stop - {value}.start < {limit}"
    elif any(cls is each for each in (list, tuple, str, dict)):
        test += " and len({value}) < {limit}"
    return test, (cls, None, limit)


@functools.lru_cache(maxsize=256)
def _sleeper(count: int, tests: tuple[str, ...], is_alone: bool) -> Callable[..., Callable[..., object]]:
    """Written out for each list of tests, a call that goes straight on costs a tenth of a loop over its values."""
    values = "".join(f"value{index}, " for index in range(count))
    names = [{name: f"{name}{index}" for name in ("value", "cls", "dtype", "limit")} for index in range(len(tests))]
    bounds = "".join(f"{each['cls']}, {each['dtype']}, {each['limit']}, " for each in names)
    conditions = "".join(test.format(**each) + " and " for test, each in zip(tests, names, strict=True))
    text = f"""
def make(gate, clock, until, attention, execution, report, {bounds}):
    def sleep({values}):
        if {conditions}clock() < until and current() is execution:
            attention.unseen += 1
            {"latest.trace = report" * is_alone}
            return gate
        __tracebackhide__ = True
        return gate.dispatch({values})
    return sleep"""
    namespace: dict[str, Any] = {"current": active_execution.get, "latest": latest}
    code: CodeType = compile(text, __file__, "exec")
    exec(code, namespace)
    return namespace["make"]


def call_once(function: FunctionType, options: Options, /, *arguments: object, **keywords: object) -> Any:
    """Make one call through a gate of its own, which is sure to watch it."""
    __tracebackhide__ = True
    gate = Gate(function, options)
    if (program := gate._start(running_execution())) is not None:
        program.calls.wants_look = True
    values = gate.values_of(function, arguments, keywords)
    result = gate if values is None or program is None else gate.dispatch(*values)
    return function(*arguments, **keywords) if result is gate else result
