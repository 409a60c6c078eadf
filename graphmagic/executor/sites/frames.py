"""A frame as instrumented code sees it, and the twins through which the user's functions get one."""

import functools
import math
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

from graphmagic.executor.execution import Execution
from graphmagic.executor.failures import explain_failure, explain_refusal
from graphmagic.executor.frame import Frame
from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.islands.profiling import learn_result
from graphmagic.executor.islands.versions import Version
from graphmagic.executor.options import Options
from graphmagic.executor.sites.annotation_checks import check_claim
from graphmagic.executor.sites.comprehensions import ComprehensionSite
from graphmagic.executor.sites.loop_iterators import as_in_python, cursor_over, is_sequence, open_iterable
from graphmagic.executor.sites.loops import LoopRun, LoopSite
from graphmagic.executor.sites.mappings import as_mapping
from graphmagic.executor.sites.statements import StatementSite
from graphmagic.executor.sites.table import SitedProgram, program_of
from graphmagic.executor.trace import Step
from graphmagic.executor.tuning import costs, policy
from graphmagic.executor.tuning.policy import Account
from graphmagic.frontend.islands.formulas import calls_itself
from graphmagic.frontend.source import comprehensions
from graphmagic.frontend.source.definitions import definition_of, is_known, is_user_function, prologue_of
from graphmagic.frontend.source.memoising import WRAPPER, part_of
from graphmagic.ir.activations import Definition
from graphmagic.ir.islands import Bounds, result_key
from graphmagic.ir.places import MISSING
from graphmagic.native.host.observers import is_observed
from graphmagic.tables.opening import as_table

DEEPEST_TWIN, DEEPEST_RECURSIVE_TWIN = 12, 3  # Deeper calls run as they are, so that they have all of Python's stack.


class InstrumentedFrame(Frame):
    program: SitedProgram

    def __init__(
        self,
        program: SitedProgram,
        options: Options,
        execution: Execution,
        globals_: dict[str, object],
        cells: dict[str, CellType],
        caller: Step | None = None,
    ) -> None:
        Frame.__init__(self, program, options, execution, globals_, cells, caller)
        self.loops: dict[int, LoopRun] = {}
        self._offered: list[object] = []
        self.handed = self._offered.pop

    def close(self) -> None:
        super().close()
        self.loops.clear()

    def enter(self, number: int) -> bool:
        """Return whether Python must run a statement."""
        site = self.program.sites[number]
        assert isinstance(site, StatementSite)
        if self.done:
            if self.done[-1] is site.statement:
                self.done.pop()
                return False
            self.done.clear()
        ledger = self.ledger
        ledger.pause()
        try:
            self.settle()
            return site.enter(self)
        finally:
            ledger.resume()

    def verify(self, number: int, value: object) -> object:
        with self.ledger:
            self.settle()
            check_claim(self, self.program.sites[number].statement, value)
        return value

    def announce(self, number: int) -> int:
        with self.ledger:
            self.settle()
            self._loop_site(number).announce(self)
        return number

    def loop(self, number: int, iterable: object = MISSING) -> LoopRun:
        cursor = cursor_over(iterable)  # That may run the user's `__iter__`.
        with self.ledger:
            return LoopRun(self._loop_site(number), self, cursor)

    def _loop_site(self, number: int) -> LoopSite:
        site = self.program.sites[number]
        assert isinstance(site, LoopSite)
        return site

    def gave(self, bounds: Bounds, value: object) -> object:
        visits, key = self.execution.visits, result_key(self.program.source, bounds)
        if self.ledger.outlook.is_repeated and (count := visits.get(key, 0)) < self.options.free_looks:
            with self.ledger:
                visits[key] = count + 1
                learn_result(self, key, as_in_python(value) if is_sequence(value) else value)
        return value

    def offer(self, number: int, *operands: object) -> bool:
        """Take a comprehension's iterable, after any consumer. Say whether `handed` gives a function that does it all.

        Otherwise it gives them back.
        """
        site, (consumer, iterable) = self.program.sites[number], (None, *operands)[-2:]
        assert isinstance(site, ComprehensionSite)
        with self.ledger:
            iterable = as_table(iterable)
            function = site.loop_function(self, consumer, iterable)
            twin = function and _route(function, self.options, self.execution)
        if function is None or twin is None or twin is function:
            self._offered += [as_in_python(iterable), *operands[:-1]]
            return False
        self._offered.append(functools.partial(site.run, function, twin, [consumer, iterable]))
        return True

    iterable = staticmethod(open_iterable)

    def mapping(self, method: Any, /, *arguments: object, **keywords: object) -> Callable[[], object]:
        """Return what makes a call that is spelt like pandas' `apply`. If pandas makes it, no frame is in between."""
        with self.ledger:
            try:
                run = (
                    None if self.options.level == "O0" or is_observed() else self._loop_for(method, arguments, keywords)
                )
            except Exception as error:
                explain_failure(error)
                run = None
        return run or functools.partial(method, *arguments, **keywords)

    def _loop_for(
        self, method: object, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> Callable[[], object] | None:
        statement = self.execution.current.statement
        mapping = as_mapping(method, arguments, keywords, is_eager=self.options.is_eager) if statement else None
        if mapping is None or statement is None:
            return None
        with self.execution.compiling(is_study=True):
            definition = comprehensions.mapping_loop(self.program.source, statement)
        function = comprehensions.as_function(definition, self.globals, {})
        twin = _route(function, self.options, self.execution)
        return None if twin is function else functools.partial(mapping.run, twin)

    def callee(self, function: Any) -> Any:
        """Return what to call in place of one of the user's functions: its native entry, its twin, or itself."""
        cls = type(function)
        if cls is MethodType:
            twin = self.callee(function.__func__)
            return function if twin is function.__func__ else MethodType(twin, function.__self__)
        inner = part_of(function, "function") if cls is WRAPPER else function
        if type(inner) is not FunctionType or not is_user_function(inner) or prologue_of(inner.__code__):
            return function
        with self.ledger:
            callee = function if cls is WRAPPER else _route(function, self.options, self.execution)
            may_take_over = self.options.level != "O0" and self.options.is_measured and calls_itself(inner)
            program = _program_of(inner, self.execution, None) if may_take_over and not is_observed() else None
            return program.recursion.watching(inner, callee, self) if program else callee

    @staticmethod
    def of_call(
        definition: Definition,
        function: FunctionType,
        values: dict[str, object],
        options: Options,
        execution: Execution,
        caller: Step | None,
    ) -> Frame:
        program = program_of(definition)
        cells = {name: CellType() for name in program.variable_names}
        cells.update(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        frame = InstrumentedFrame(program, options, execution, function.__globals__, cells, caller)
        for name, value in values.items():
            frame.write(name, value)
        return frame


class _Call(InstrumentedFrame):
    """The frame of a twin, as the context manager that its body runs in. With no account, nothing is decided on it."""

    account: Account | None = None
    routing = 0.0  # What its caller would pay for each call of a native entry.
    _rival: Version | None = None
    _ran_whole = False

    def __enter__(self) -> Frame:
        execution, ledger = self.execution, self.ledger
        execution.twins.append(self.program)
        self._outer = ledger.outlook
        with ledger:
            self._opening = ledger.read()
        return self

    def run_whole(self) -> bool:
        """Return whether native code has made the call. Its value is then in `$result`."""
        site, account, ledger = self.program.calls, self.account, self.ledger
        if account is None:
            return False
        with ledger:
            account.visit(ledger)
            version, inputs = site.find(self, account, self._outer) or (None, [])
            if version and version.race.is_natives_turn:
                self._ran_whole = True
                site.run(self, version, inputs, self._opening)
                return True
            self._rival = version
            if account.attention.looks:
                # A short call cannot repay its twin through a compiled part, so its parts wait for its entry.
                is_candidate = version is None and site.saving(account, self.routing) > 0
                inside = account.outlook_inside(
                    self._outer, costs.in_all(account.compile_cost), None, is_candidate=False
                )
                ledger.outlook = inside._replace(rival=math.inf if is_candidate else self._outer.rival)
        return False

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        execution, ledger = self.execution, self.ledger
        with ledger:
            execution.twins.pop()
            ledger.outlook = self._outer
            if error is not None:
                self.trim(error)
            self.close()
            if self.caller:
                execution.switch_to(self.caller)
            if self.account and not self._ran_whole:
                self._count(self.account)
            elif self.account:
                self.account.attention.note(ledger.read().since(self._opening), ledger.now)

    def _count(self, account: Account) -> None:
        ledger, site, attention = self.ledger, self.program.calls, account.attention
        sample = ledger.read().since(self._opening)
        calls, interval = self._outer.weight * (1 + attention.unseen), ledger.now - attention.last_look
        account.note_watched(ledger, sample)
        if attention.looks > 1:
            account.bound_pace(interval / calls + sample.replaced)
        saving = site.saving(account, self.routing)
        if self._rival:
            self._rival.note_python(self.execution, calls, calls * sample.without_waste)
            site.wants_look = self._rival.race.is_trial or self._rival.race.native_leads
        elif saving:  # Watching makes a short call seem longer, but not all of them longer than the time that passed.
            account.prospect.add(ledger, min(saving, interval / calls), calls)
        attention.is_promising = saving > 0 or sample.missed > policy.SMALLEST_SHARE * sample.user
        site.idle_looks = 0 if attention.is_promising or sample.native else site.idle_looks + 1


def _open(
    program: SitedProgram,
    options: Options,
    execution: Execution,
    caller: Step | None,
    account: Account | None,
    routing: float,
    variables: FunctionType,
) -> Frame:
    cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
    call = _Call(program, options, execution, variables.__globals__, cells, caller)
    call.account, call.routing = account, routing
    return call


def _route(function: FunctionType, options: Options, execution: Execution) -> Callable[..., object]:
    """Each place that calls a function has an account of its own with it."""
    ledger, caller = execution.ledger, execution.current
    if is_observed() or (
        not (options.explains_all or ledger.probing or ledger.can_look()) and function.__code__ not in execution.visits
    ):
        return function
    execution.visits[function.__code__] = 1
    if (program := _program_of(function, execution, caller)) is None:
        return function
    site, callee = program.calls, function
    account = site.account(caller.span, ledger)
    account.renew(ledger)
    is_due = account.attention.is_due(ledger, options.free_looks, policy.SITE_ALLOWANCE) or site.wants_look
    is_due = is_due or (account.is_unexamined and ledger.can_study())
    if options.strict or ledger.probing or (is_due and (site.idle_looks < options.free_looks or ledger.can_watch())):
        callee = twin_of(function, options, execution, caller, account, costs.ROUTING_A_CALL)
    else:
        account.attention.unseen += 1
    is_positional = len(program.calls.definition.parameters) == function.__code__.co_argcount
    return site.through_entries(function, callee, options) if is_positional and site.entries else callee


def _program_of(function: FunctionType, execution: Execution, caller: Step | None) -> SitedProgram | None:
    try:
        program = program_of(definition_of(function.__code__)) if is_known(function.__code__) else None
        if program is None or "twin" not in vars(program):
            with execution.compiling(is_study=True):
                program = program_of(definition_of(function.__code__))
                program.twin  # noqa: B018
    except Exception as error:
        problem = explain_refusal(error)
        if caller and not caller.fallbacks:
            caller.fall_back(problem)
        return None
    return program


def twin_of(
    function: FunctionType,
    options: Options,
    execution: Execution,
    caller: Step | None,
    account: Account | None = None,
    routing: float = 0.0,
) -> FunctionType:
    """Return a function that does the same through the executor, or the function itself if that cannot be."""
    if len(execution.twins) > DEEPEST_TWIN or (program := _program_of(function, execution, caller)) is None:
        return function
    if execution.twins.count(program) >= DEEPEST_RECURSIVE_TWIN:
        return function
    execution.note_code(program.twin)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[fragments.OPENER] = CellType(functools.partial(_open, program, options, execution, caller, account, routing))
    closure = tuple(map(cells.__getitem__, program.twin.co_freevars))
    twin = FunctionType(program.twin, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin
