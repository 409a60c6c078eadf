"""Takes over a recursion that is already running in Python, once it has proved long.

There is no loop between whose steps native code could come in. So the function gets a prologue for the rest of the
outermost call, and each of its later calls runs natively with all those below it.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType

from graphmagic.executor.execution import running_execution
from graphmagic.executor.failures import explain_refusal
from graphmagic.executor.frame import Frame
from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.instrumenting.tracebacks import hide_the_prologue
from graphmagic.executor.islands import native_loops, threads
from graphmagic.executor.islands.versions import Version
from graphmagic.executor.sites.calls import CallSite
from graphmagic.executor.tuning import costs
from graphmagic.executor.tuning.policy import Plan
from graphmagic.frontend.source.definitions import Prologue
from graphmagic.frontend.source.syntax import RESULT
from graphmagic.ir import reasons
from graphmagic.ir.islands import Island
from graphmagic.ir.locks import cached_property
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.host.observers import is_observed
from graphmagic.native.lowering.lowered import Lowered

LONG_ENOUGH = 0.025  # About what compiling it takes.
CALLS_BEFORE_AN_ENTRY = 100
ALLOWANCE = 0.03  # For entering and leaving native code, beyond the time that it runs.


class RecursionSite(Prologue):
    def __init__(self, calls: CallSite) -> None:
        self.calls, self.code = calls, calls.definition.code
        self.versions = calls.versions
        self.enter: Callable[..., object] = self._dispatch
        self.lock = threading.Lock()
        self.is_refused = self._has_run = False
        self._running: tuple[FunctionType, Frame] | None = None  # With the frame of its caller.
        self._balance, self._calls = 0.0, 0

    @cached_property
    def _gated_code(self) -> CodeType | None:
        try:
            return fragments.with_prologue(self.calls.definition, self)
        except Exception as error:
            explain_refusal(error)
            return None

    def watching(self, function: FunctionType, callee: Callable[..., object], caller: Frame) -> Callable[..., object]:
        """`callee` makes the outermost call."""
        if self._running or self.is_refused:
            return callee

        def call(*arguments: object, **keywords: object) -> object:
            with self._watched(function, caller):
                return callee(*arguments, **keywords)

        return call

    @contextlib.contextmanager
    def _watched(self, function: FunctionType, caller: Frame) -> Iterator[None]:
        with self.lock:
            is_outermost = self._running is None
            if is_outermost:
                self._running, self._balance, self._calls = (function, caller), ALLOWANCE, 0
        if not is_outermost:
            yield
            return
        ended, code = threading.Event(), function.__code__
        try:
            if caller.eager_plan or self._has_run:
                self._add_prologue(ended, 0.0)
            else:
                wait = costs.in_all(LONG_ENOUGH)
                threads.start(functools.partial(self._add_prologue, ended, wait), "graphmagic timer")
            yield
        finally:
            with self.lock:
                ended.set()
                self._remove_prologue(code)
                self._running, self.enter = None, self._dispatch

    def _add_prologue(self, ended: threading.Event, seconds: float) -> None:
        if not ended.wait(seconds) and (gated := self._gated_code):
            with self.lock:
                if not ended.is_set() and self._running and self._running[0].__code__ == self.code:
                    self._running[0].__code__ = gated

    def _remove_prologue(self, code: CodeType) -> None:
        if self._running and self._running[0].__code__ is vars(self).get("_gated_code"):
            self._running[0].__code__ = code

    def trim(self) -> None:
        error = sys.exception()
        assert error
        hide_the_prologue(error)

    def _dispatch(self, *values: object) -> object:
        """Return the call's result, or this site to leave the call to Python."""
        __tracebackhide__ = True
        if self._running is None or (caller := self._running[1]).execution is not running_execution():
            return self
        definition, ledger, step = self.calls.definition, caller.ledger, caller.execution.current
        with ledger:
            before = ledger.read()
            frame = caller.child(
                definition, self._running[0], dict(zip(definition.parameters, values, strict=True)), step
            )
            try:
                if self._balance < 0 or is_observed() or not isinstance(found := self._find(frame), tuple):
                    self._remove_prologue(self.code)
                    return self
                self._calls, self._has_run = self._calls + 1, True
                self.calls.run(frame, *found, before, arms=self._calls > CALLS_BEFORE_AN_ENTRY)
                if len(definition.parameters) == self.code.co_argcount and self._running:
                    self.enter = self.calls.through_entries(self._running[0], self._dispatch, frame.options)
                return frame.take(RESULT)
            except BaseException:
                frame.trim()
                raise
            finally:
                frame.close()
                caller.execution.switch_to(step)
                sample = ledger.read().since(before)
                self._balance += sample.native - sample.watching * (not caller.eager_plan)

    def _find(self, frame: Frame) -> tuple[Version, list[object]] | Unsupported | None:
        if (found := self.versions.find(frame)) is None:
            build = functools.partial(native_loops.build, frame, self.calls.statement)
            found = self.versions.compile(frame, build, lambda island: frame.eager_plan or Plan.DRAFT, self._lower)
        if isinstance(found, tuple):
            found[0].race.stop()
        self.is_refused = isinstance(found, Unsupported) and not self.versions.versions
        return found

    def _lower(self, island: Island) -> Lowered:
        lowered = self.calls.lower(island)
        if not lowered.function_names:
            raise Unsupported(reasons.NEEDS_PYTHON, "its calls to itself")
        return lowered
