"""Finds the user's functions that a library keeps calling, as `solve_ivp` or `groupby().apply` does.

No site sees such a call. So a function that the sampler keeps finding on the cell's stack gets the prologue of a `jit`
function, until the cell's current statement has ended.
"""

import gc
import inspect
import signal
import weakref
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any

from graphmagic.executor.execution import Execution
from graphmagic.executor.functions import Gate
from graphmagic.executor.islands import tiers
from graphmagic.executor.options import Options
from graphmagic.executor.places import Call
from graphmagic.frontend.source.definitions import is_user_code, prologue_of
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.frontend.source.syntax import HIDDEN, LOOPS
from graphmagic.ir.locks import LENDING

PATIENCE = 0.15  # A prologue slows each call a little, so it goes again if no native code comes of it.
PATIENCE_WITH_PROMISE = 1.0  # The policy waits until enough could have been saved.
BEFORE_A_SEARCH = 0.1  # For a function that no name leads to, through all of the process's objects.
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Closed:
    """What a borrowed prologue asks in another process, if its function was pickled meanwhile."""

    def enter(self, *values: object) -> object:
        return self


class _CallbackGate(Gate):
    is_called = False

    def dispatch(self, *values: object) -> object:
        __tracebackhide__ = True
        self.is_called = True
        return super().dispatch(*values)

    @property
    def patience(self) -> float:
        accounts = list(self._program.calls.accounts.values()) if self._program else []
        return PATIENCE_WITH_PROMISE if any(each.attention.is_promising for each in accounts) else PATIENCE

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Closed, ()


@dataclass
class _Loan:
    gate: _CallbackGate
    code: CodeType  # With the prologue.
    since: float = 0.0
    native_seconds: float = 0.0  # Of the cell, by then.


_loans: weakref.WeakKeyDictionary[FunctionType, _Loan] = weakref.WeakKeyDictionary()
_Callee = tuple[CodeType, dict[str, Any]]  # With its globals.
Favourites = dict[int, list[weakref.ref[FunctionType]]]  # By statement, those that gained in a cell's last run.


class CallbackFinder:
    def __init__(self, execution: Execution, options: Options, favourites: Favourites) -> None:
        self.execution, self.options, self.favourites = execution, options, favourites
        self._statement, self._may_call_back = -1, False
        self._first_seen: dict[CodeType, float] = {}
        self._passed_over: set[CodeType] = set()
        self._lent: dict[FunctionType, _Loan] = {}

    def begin(self, statement: int, *, may_call_back: bool) -> None:
        """One of the cell's own statements is next."""
        with LENDING:
            self._take_all_back()
            self._statement, self._may_call_back = statement, may_call_back
            for function in filter(None, (each() for each in self.favourites.pop(statement, ()))):
                self._lend(function)

    def end(self) -> None:
        with LENDING:
            self._may_call_back = False
            self._take_all_back()

    def observe(self, calls: list[Call]) -> None:
        """The sampler's thread calls this."""
        with LENDING:
            if self._may_call_back:
                self._look(self._unwatched_call(calls))

    def _look(self, found: _Callee | None) -> None:
        now, native = perf_counter(), self.execution.ledger.native
        for lent, loan in list(self._lent.items()):
            if tiers.is_compiling() or not loan.gate.is_called:
                loan.since = now
            elif now > loan.since + loan.gate.patience and native == loan.native_seconds:
                self._take_back(lent)
        if any(each.gate.is_called for each in self._lent.values()):
            return
        if found is None or (seen := self._first_seen.setdefault(found[0], now)) == now:
            return
        function = _by_name(*found) or (_by_search(found[0]) if now > seen + BEFORE_A_SEARCH else None)
        if function or now > seen + BEFORE_A_SEARCH:
            self._passed_over.add(found[0])
        if function and not any(signal.getsignal(each) is function for each in signal.valid_signals()):
            self._lend(function)

    def _unwatched_call(self, calls: list[Call]) -> _Callee | None:
        """Return the outermost call below the innermost instrumented frame that a library makes to the user's code.

        What a loop or one of the user's functions calls by itself, the policy has seen and passed over. What a
        generator calls is mostly so short that a prologue would cost more than it.
        """
        execution = self.execution
        is_in_loop = isinstance(execution.current.statement, LOOPS) or execution.ledger.outlook.is_repeated
        is_called_back = not is_in_loop  # A library that is written in C has no frame.
        for code, globals_, _ in reversed(list(takewhile(lambda call: not _is_instrumented(call[0]), calls))):
            if not is_user_code(code):
                is_called_back |= not is_own_file(code.co_filename)
            elif code.co_flags & _SUSPENDS:
                is_called_back = False
            elif code.co_name.isidentifier():
                if is_called_back and code not in self._passed_over and not prologue_of(code):
                    return code, globals_
                is_called_back = False
        return None

    def _lend(self, function: FunctionType) -> None:
        loan = _loans.get(function)
        if loan is None or loan.gate.code is not function.__code__ or loan.gate.options != self.options:
            gate = _CallbackGate(function, self.options)
            if prologue_of(function.__code__) or (gated := gate.gated()) is None:
                return
            loan = _loans[function] = _Loan(gate, gated.__code__)
        loan.since, loan.native_seconds, loan.gate.is_called = perf_counter(), self.execution.ledger.native, False
        loan.gate.enter = loan.gate.dispatch
        self._lent[function], function.__code__ = loan, loan.code

    def _take_back(self, function: FunctionType) -> None:
        loan = self._lent.pop(function)
        if function.__code__ is loan.code:
            function.__code__ = loan.gate.code
        if loan.gate.is_called and self.execution.ledger.native > loan.native_seconds:
            self.favourites.setdefault(self._statement, []).append(weakref.ref(function))

    def _take_all_back(self) -> None:
        for function in list(self._lent):
            self._take_back(function)
        self._first_seen.clear()
        self._passed_over.clear()


def _is_instrumented(code: CodeType) -> bool:
    """A cell finds its frame among the builtins, and a twin has it in a variable."""
    names = code.co_names + code.co_varnames + code.co_cellvars + code.co_freevars
    return any(name.startswith(HIDDEN) for name in names) and not prologue_of(code)


def _by_name(code: CodeType, globals_: dict[str, Any]) -> FunctionType | None:
    first, *rest = code.co_qualname.split(".")
    found = globals_.get(first)
    for name in rest:
        found = vars(found).get(name) if issubclass(type(found), type) else None
    return found if type(found) is FunctionType and found.__code__ is code else None


def _by_search(code: CodeType) -> FunctionType | None:
    referrers = chain.from_iterable(map(gc.get_referrers, [code]))  # Frames among them are dropped in C too.
    functions = list(filter(partial(type.__instancecheck__, FunctionType), referrers))
    return functions[0] if len(functions) == 1 else None
