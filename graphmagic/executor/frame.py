"""One running cell or function, as its instrumented code sees it."""

import ast
import builtins
import functools
import math
import sys
from collections.abc import Callable, Hashable
from types import CellType, CodeType, FunctionType, MethodType, TracebackType
from typing import Any

from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.instrumenting.fragments import Jump
from graphmagic.executor.instrumenting.tracebacks import entries_of, hide_the_compiler
from graphmagic.executor.instrumenting.unbound import unbound_local
from graphmagic.executor.islands.versions import Version
from graphmagic.executor.observers import is_observed
from graphmagic.executor.options import Options
from graphmagic.executor.program import Program, program_of
from graphmagic.executor.sites.annotation_checks import check_claim
from graphmagic.executor.sites.loop_iterators import open_iterable
from graphmagic.executor.sites.loops import LoopRun
from graphmagic.executor.sites.statements import StatementSite
from graphmagic.executor.trace import Step, Trace, explain_refusal
from graphmagic.executor.tuning import costs, policy
from graphmagic.executor.tuning.policy import Account, Plan, Reading
from graphmagic.frontend.source.definitions import definition_of, is_known, is_user_function, prologue_of
from graphmagic.frontend.source.syntax import RESULT
from graphmagic.ir import reasons
from graphmagic.ir.activations import Definition, is_cursor
from graphmagic.ir.places import MISSING, cell_contents
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.calling.availability import known_problem

DEEPEST_TWIN, DEEPEST_RECURSIVE_TWIN = 12, 3  # Deeper calls run as they are, so that they have all of Python's stack.


class Frame:
    def __init__(
        self,
        program: Program,
        options: Options,
        trace: Trace,
        globals_: dict[str, Any],
        cells: dict[str, CellType],
        caller: Step | None = None,
    ) -> None:
        self.program, self.options, self.trace = program, options, trace
        self.globals, self.cells, self.caller = globals_, cells, caller
        self.temporaries: dict[str, Any] = {}
        self.take = self.temporaries.pop
        self.loops: dict[int, LoopRun] = {}
        self.jumps: list[int] = []
        self.unused: Any = None
        self.done: list[ast.stmt] = []  # The statements after the current one that native code has run with it.
        self.running: StatementSite | None = None  # The statement that Python is running.
        self.before: Reading | None = None  # The ledger as that statement began.
        self.checked: set[StatementSite] = set()  # Those that know the kinds of this frame's values.
        self.refused: ast.stmt | None = None  # The statement that native code has just handed back.
        self._escaped: TracebackType | None = None

    def read(self, name: str) -> Any:
        if name in self.cells:
            return cell_contents(self.cells[name])
        if name[0] == "$":
            return self.temporaries.get(name, MISSING)
        value = self.globals.get(name, MISSING)
        if value is not MISSING:
            return value
        found = self.globals.get("__builtins__", builtins)
        return (found if type(found) is dict else vars(found)).get(name, MISSING)

    def write(self, name: str, value: Any) -> None:
        if name in self.cells:
            self.cells[name].cell_contents = value
        else:
            (self.temporaries if name[0] == "$" else self.globals)[name] = value

    def unbind(self, name: str) -> None:
        if name in self.cells:
            del self.cells[name].cell_contents
        else:
            (self.temporaries if name[0] == "$" else self.globals).pop(name, None)

    @property
    def eager_plan(self) -> Plan | None:
        """How to compile at once, without weighing the cost, if the level says so."""
        if not self.options.is_eager or self.trace.ledger.patience:
            return None
        return Plan.DRAFT if self.options.drafts else Plan.OPTIMISE

    def why_in_python(self, *, can_gain: bool) -> Unsupported:
        if self.options.level == "O0":
            return Unsupported(reasons.LEVEL_O0)
        if can_gain and (problem := known_problem()):
            return problem
        if is_observed():
            return Unsupported(reasons.OBSERVED)
        return Unsupported(reasons.NOT_WORTH_COMPILING if can_gain else reasons.NOTHING_TO_FUSE)

    def step_of(self, statement: ast.stmt) -> Step:
        return self.trace.step(self.program.source, statement, self.program.function_name, self.caller)

    def settle(self) -> None:
        """The statement that Python was running has finished."""
        if (site := self.running) is not None:
            self.running = None
            site.finished(self)

    def enter(self, number: int) -> bool:
        """Return whether Python must run a statement."""
        site: Any = self.program.sites[number]
        if self.done:
            if self.done[-1] is site.statement:
                self.done.pop()
                return False
            self.done.clear()
        ledger = self.trace.ledger
        ledger.pause()
        try:
            self.settle()
            return site.enter(self)
        finally:
            ledger.resume()

    def verify(self, number: int, value: Any) -> Any:
        with self.trace.ledger:
            self.settle()
            check_claim(self, self.program.sites[number].statement, value)
        return value

    def announce(self, number: int) -> int:
        with self.trace.ledger:
            self.settle()
            self.program.sites[number].announce(self)  # type: ignore[union-attr]
        return number

    def loop(self, number: int, iterable: Any = MISSING) -> LoopRun:
        with self.trace.ledger:
            return LoopRun(self.program.sites[number], self, iterable)  # type: ignore[arg-type]

    iterable = staticmethod(open_iterable)

    def callee(self, function: Any) -> Any:
        """Return what to call in place of one of the user's functions: its native entry, its twin, or itself."""
        cls = type(function)
        if cls is MethodType:
            twin = self.callee(function.__func__)
            return function if twin is function.__func__ else MethodType(twin, function.__self__)
        if cls is not FunctionType or not is_user_function(function) or prologue_of(function.__code__):
            return function
        with self.trace.ledger:
            return _route(function, self.options, self.trace)

    @staticmethod
    def of_call(
        program: Program,
        function: FunctionType,
        values: dict[str, Any],
        options: Options,
        trace: Trace,
        caller: Step | None,
    ) -> "Frame":
        """Make the frame of a call that native code has begun."""
        cells = {name: CellType() for name in program.variable_names}
        cells.update(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        frame = Frame(program, options, trace, function.__globals__, cells, caller)
        for name, value in values.items():
            frame.write(name, value)
        return frame

    def child(self, definition: Definition, function: FunctionType, values: dict[str, Any], caller: Step) -> "Frame":
        return self.of_call(program_of(definition), function, values, self.options, self.trace, caller)

    def run(
        self, key: tuple[Any, ...], statements: Callable[[], list[ast.stmt]] | None = None, *, is_watched: bool = True
    ) -> Jump:
        """Run statements of this frame's code out of their place. A returned value is left in `$result`.

        The key is the statements, unless a function is given that makes them.
        """

        def compiled(variant: Hashable, checked_names: tuple[str, ...] = ()) -> CodeType:
            if code := self.program.fragment(variant):
                return code
            with self.trace.compiling(is_study=True):
                body = statements() if statements else list(key)
                return self.program.compile_fragment(variant, body, is_watched, checked_names)

        code = compiled(key)
        if names := self.program.names_under_handlers.get(key):
            at_risk = tuple(name for name, is_deleted in names.items() if is_deleted or self.read(name) is MISSING)
            code = compiled((key, at_risk), at_risk) if at_risk else code
        self.jumps.append(Jump.BREAK)
        try:
            result = self._execute(code)
        finally:
            jump = Jump(self.jumps.pop())
        self.settle()
        if result is self:
            return jump
        self.temporaries[RESULT] = result
        return Jump.RETURN

    def _execute(self, code: CodeType) -> Any:
        definition, ledger = self.program.definition, self.trace.ledger
        ledger.resume()
        try:
            if definition is None:
                title = self.program.code_name
                exec(code if code.co_name == title else code.replace(co_name=title), self.globals)
                return self
            return fragments.call_fragment(code, self.globals, self.cells, self)()
        except BaseException as error:
            self._escaped, name = error.__traceback__ and error.__traceback__.tb_next, getattr(error, "name", None)
            is_from_here = type(error) is NameError and self._escaped and not self._escaped.tb_next
            if not (is_from_here and definition and name in definition.local_names):
                raise
        finally:
            ledger.pause()
        raise unbound_local(name)  # type: ignore[arg-type]

    def require(self, name: str) -> bool:
        if self.read(name) is MISSING:
            raise unbound_local(name)
        return True

    @property
    def guard(self) -> "_Guard":
        return _Guard(self)

    def forget_progress(self) -> None:
        self.running, self.refused = None, None
        self.done.clear()

    def trim(self, error: BaseException | None = None) -> None:
        """Make the traceback of the exception being handled the one that plain Python would have."""
        error = error or sys.exception()
        assert error
        self.forget_progress()
        for name in [name for name in self.temporaries if not is_cursor(name)]:
            del self.temporaries[name]
        escaped, self._escaped = self._escaped, None
        if escaped and (escaped in entries_of(error) or type(error) is UnboundLocalError):
            error.__traceback__ = escaped  # The fragment stands for this frame.
        else:
            hide_the_compiler(error)

    def close(self) -> None:
        self.settle()
        self.loops.clear()
        self.temporaries.clear()
        self.unused, self.cells = None, {}  # The compiler may still refer to the frame, but not keep its values.


class _Guard:
    """Trims the traceback of what escapes. Unlike a handler, `with` leaves the frame at the line that raised."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.frame.trim(error)


class _Call(Frame):
    """The frame of a twin, as the context manager that its body runs in. With no account, nothing is decided on it."""

    account: Account | None = None
    routing = 0.0  # What its caller would pay for each call of a native entry.
    _rival: Version | None = None
    _ran_whole = False

    def __enter__(self) -> Frame:
        trace, ledger = self.trace, self.trace.ledger
        trace.twins.append(self.program)
        self._outer = ledger.outlook
        with ledger:
            self._opening = ledger.read()
        return self

    def run_whole(self) -> bool:
        """Return whether native code has made the call. Its value is then in `$result`."""
        site, account, ledger = self.program.calls, self.account, self.trace.ledger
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
        trace, ledger = self.trace, self.trace.ledger
        with ledger:
            trace.twins.pop()
            ledger.outlook = self._outer
            if error is not None:
                self.trim(error)
            self.close()
            if self.caller:
                trace.switch_to(self.caller)
            if self.account and not self._ran_whole:
                self._count(self.account)
            elif self.account:
                self.account.attention.note(ledger.read().since(self._opening), ledger.now)

    def _count(self, account: Account) -> None:
        ledger, site, attention = self.trace.ledger, self.program.calls, account.attention
        sample = ledger.read().since(self._opening)
        calls, interval = self._outer.weight * (1 + attention.unseen), ledger.now - attention.last_look
        account.note_watched(ledger, sample)
        saving = site.saving(account, self.routing)
        if self._rival:
            self._rival.note_python(self.trace, calls, calls * sample.without_waste)
            site.wants_look = self._rival.race.is_trial or self._rival.race.native_leads
        elif saving:  # Watching makes a short call seem longer, but not all of them longer than the time that passed.
            account.prospect.add(ledger, min(saving, interval / calls), calls)
        attention.is_promising = saving > 0 or sample.missed > policy.SMALLEST_SHARE * sample.user
        site.idle_looks = 0 if attention.is_promising or sample.native else site.idle_looks + 1


def _open(
    program: Program,
    options: Options,
    trace: Trace,
    caller: Step | None,
    account: Account | None,
    routing: float,
    variables: FunctionType,
) -> Frame:
    cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
    call = _Call(program, options, trace, variables.__globals__, cells, caller)
    call.account, call.routing = account, routing
    return call


def _route(function: FunctionType, options: Options, trace: Trace) -> Callable[..., Any]:
    """Each place that calls a function has an account of its own with it."""
    ledger, caller = trace.ledger, trace.current
    if is_observed() or (not options.explains_all and not ledger.can_look() and function.__code__ not in trace.visits):
        return function
    trace.visits[function.__code__] = 1
    if (program := _program_of(function, trace, caller)) is None:
        return function
    site, callee = program.calls, function
    account = site.account(caller.span, ledger)
    account.renew(ledger)
    is_due = account.attention.is_due(ledger, options.free_looks, policy.SITE_ALLOWANCE) or site.wants_look
    is_due = is_due or (account.is_unexamined and ledger.can_study())
    if options.strict or (is_due and (site.idle_looks < options.free_looks or ledger.can_watch())):
        callee = twin_of(function, options, trace, caller, account, costs.ROUTING_A_CALL)
    else:
        account.attention.unseen += 1
    is_positional = len(program.calls.definition.parameters) == function.__code__.co_argcount
    return site.through_entries(function, callee, options) if is_positional and site.entries else callee


def _program_of(function: FunctionType, trace: Trace, caller: Step | None) -> Program | None:
    try:
        program = program_of(definition_of(function.__code__)) if is_known(function.__code__) else None
        if program is None or "twin" not in vars(program):
            with trace.compiling(is_study=True):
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
    trace: Trace,
    caller: Step | None,
    account: Account | None = None,
    routing: float = 0.0,
) -> FunctionType:
    """Return a function that does the same through the executor, or the function itself if that cannot be."""
    if len(trace.twins) > DEEPEST_TWIN or (program := _program_of(function, trace, caller)) is None:
        return function
    if trace.twins.count(program) >= DEEPEST_RECURSIVE_TWIN:
        return function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[fragments.OPENER] = CellType(functools.partial(_open, program, options, trace, caller, account, routing))
    closure = tuple(map(cells.__getitem__, program.twin.co_freevars))
    twin = FunctionType(program.twin, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin
