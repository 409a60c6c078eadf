"""One running cell or function, as its instrumented code sees it."""

import ast
import builtins
import functools
import sys
from collections.abc import Callable, Hashable
from time import perf_counter
from types import CellType, CodeType, FunctionType, MethodType, TracebackType
from typing import Any

from graphmagic.executor import fragments
from graphmagic.executor.claims import check_claim
from graphmagic.executor.costs import Plan
from graphmagic.executor.cursors import open_iterable
from graphmagic.executor.fragments import Jump
from graphmagic.executor.loops import LoopRun
from graphmagic.executor.options import Options
from graphmagic.executor.program import Program, program_of
from graphmagic.executor.statements import StatementSite
from graphmagic.executor.trace import Step, Trace, explain_failure
from graphmagic.executor.tracebacks import entries_of, hide_the_compiler
from graphmagic.executor.unbound import unbound_local
from graphmagic.frontend.activations import is_cursor
from graphmagic.frontend.definitions import Definition, definition_of, is_user_function
from graphmagic.frontend.syntax import RESULT
from graphmagic.ir import reasons
from graphmagic.ir.places import MISSING, cell_contents
from graphmagic.ir.reasons import Unsupported

DEEPEST_TWIN = 12  # Deeper recursion runs as it is, so that it has all of Python's stack.
RECURSIVE_CALLS_WATCHED = 8
QUICK_CALL = 100e-6
MOST_SKIPPED_CALLS = 4096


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
        if self.options.level not in ("O1", "O2") or self.trace.patience:
            return None
        return Plan.DRAFT if self.options.drafts else Plan.OPTIMISE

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
        self.settle()
        return site.enter(self)

    def verify(self, number: int, value: Any) -> Any:
        self.settle()
        check_claim(self, self.program.sites[number].statement, value)
        return value

    def announce(self, number: int) -> int:
        self.settle()
        self.program.sites[number].announce(self)  # type: ignore[union-attr]
        return number

    def loop(self, number: int, iterable: Any = MISSING) -> LoopRun:
        return LoopRun(self.program.sites[number], self, iterable)  # type: ignore[arg-type]

    iterable = staticmethod(open_iterable)

    def callee(self, function: Any) -> Any:
        """Return what to call in place of a function: its instrumented twin, if it is one of the user's."""
        cls = type(function)
        if cls is MethodType:
            twin = self.callee(function.__func__)
            return function if twin is function.__func__ else MethodType(twin, function.__self__)
        if cls is not FunctionType or not is_user_function(function):
            return function
        return twin_of(function, self.options, self.trace, self.trace.current)

    def child(self, definition: Definition, function: FunctionType, values: dict[str, Any], caller: Step) -> "Frame":
        """Make the frame of a call that native code had begun."""
        program = program_of(definition)
        cells = {name: CellType() for name in program.variable_names}
        cells.update(zip(definition.code.co_freevars, function.__closure__ or (), strict=True))
        frame = Frame(program, self.options, self.trace, function.__globals__, cells, caller)
        for name, value in values.items():
            frame.write(name, value)
        return frame

    def run(
        self, key: tuple[Any, ...], statements: Callable[[], list[ast.stmt]] | None = None, *, is_watched: bool = True
    ) -> Jump:
        """Run statements of this frame's code out of their place. A returned value is left in `$result`.

        The key is the statements, unless a function is given that makes them.
        """

        def compiled(variant: Hashable, checked_names: tuple[str, ...] = ()) -> CodeType:
            if code := self.program.fragment(variant):
                return code
            with self.trace.compiling():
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
        definition = self.program.definition
        try:
            if definition is None:
                exec(code, self.globals)
                return self
            closure = tuple(self.cells[name] for name in code.co_freevars)
            return FunctionType(code, self.globals, closure=closure)(self)
        except BaseException as error:
            self._escaped, name = error.__traceback__ and error.__traceback__.tb_next, getattr(error, "name", None)
            is_from_here = type(error) is NameError and self._escaped and not self._escaped.tb_next
            if not (is_from_here and definition and name in definition.local_names):
                raise
        raise unbound_local(name)  # type: ignore[arg-type]

    def require(self, name: str) -> bool:
        if self.read(name) is MISSING:
            raise unbound_local(name)
        return True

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


class _Call(Frame):
    """The frame of a twin, as the context manager that its body runs in."""

    def __enter__(self) -> Frame:
        self.trace.call_depth += 1
        self.program.running_calls += 1
        self._started = perf_counter() - self.trace.compile_seconds
        return self

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        program, trace = self.program, self.trace
        trace.call_depth, program.running_calls = trace.call_depth - 1, program.running_calls - 1
        if error:
            self.trim(error)
        self.close()
        if self.caller:
            trace.switch_to(self.caller)
        is_quick = perf_counter() - trace.compile_seconds - self._started < QUICK_CALL
        program.quick_calls = program.quick_calls + 1 if is_quick and not program.has_hope else 0
        if program.quick_calls > 2:
            program.calls_to_skip = min(program.quick_calls**3, MOST_SKIPPED_CALLS)


def _open(program: Program, options: Options, trace: Trace, caller: Step | None, variables: FunctionType) -> Frame:
    cells = dict(zip(variables.__code__.co_freevars, variables.__closure__ or (), strict=True))
    return _Call(program, options, trace, variables.__globals__, cells, caller)


def _recurses_in_vain(program: Program, trace: Trace) -> bool:
    if not program.running_calls or program.has_hope:
        return False
    calls = trace.visits[program, trace.native_runs] = trace.visits.get((program, trace.native_runs), 0) + 1
    return calls > RECURSIVE_CALLS_WATCHED


def twin_of(function: FunctionType, options: Options, trace: Trace, caller: Step | None) -> FunctionType:
    """Return a function that does the same through the executor, or the function itself if that would not help."""
    try:
        program = program_of(definition_of(function.__code__))
        is_skipped = program.calls_to_skip > 0 and not options.strict and caller is not None and bool(caller.callees)
        if is_skipped or trace.call_depth > DEEPEST_TWIN or _recurses_in_vain(program, trace):
            program.calls_to_skip -= is_skipped
            return function
        if "twin" not in vars(program):
            with trace.compiling():
                program.twin  # noqa: B018
    except Exception as error:
        problem = (
            explain_failure(error) if not isinstance(error, SyntaxError) else Unsupported(reasons.LIMIT, error.msg)
        )
        if caller and not caller.fallbacks:
            caller.fall_back(problem)
        return function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells[fragments.OPENER] = CellType(functools.partial(_open, program, options, trace, caller))
    closure = tuple(map(cells.__getitem__, program.twin.co_freevars))
    twin = FunctionType(program.twin, function.__globals__, function.__name__, function.__defaults__, closure)
    twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
    return twin
