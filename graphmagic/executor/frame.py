"""One running cell or function: its variables, and the way to run its statements out of their place."""

import abc
import ast
import builtins
import sys
from collections.abc import Callable, Hashable
from types import CellType, CodeType, FunctionType, SimpleNamespace, TracebackType
from typing import Any, Protocol

from graphmagic.executor.execution import Execution
from graphmagic.executor.instrumenting import fragments
from graphmagic.executor.instrumenting.tracebacks import entries_of, hide_the_compiler
from graphmagic.executor.options import Options
from graphmagic.executor.program import Program
from graphmagic.executor.trace import Step
from graphmagic.executor.tuning.policy import Plan, Reading
from graphmagic.frontend.source.method_lookup import OWNER, has_fixed_method
from graphmagic.frontend.source.syntax import RESULT, Jump
from graphmagic.ir import reasons
from graphmagic.ir.activations import Definition, is_cursor
from graphmagic.ir.islands import Bounds
from graphmagic.ir.places import MISSING, cell_contents, unbound_local
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.calling.availability import known_problem
from graphmagic.native.host.observers import is_observed


class Running(Protocol):
    def finished(self, frame: "Frame") -> None: ...


class Frame(abc.ABC):
    def __init__(
        self,
        program: Program,
        options: Options,
        execution: Execution,
        globals_: dict[str, Any],
        cells: dict[str, CellType],
        caller: Step | None = None,
    ) -> None:
        self.program = program
        self.join(execution, options)
        self.globals, self.cells, self.caller = globals_, cells, caller
        self.temporaries: dict[str, Any] = {}
        self.take = self.temporaries.pop
        self.jumps: list[int] = []
        self.unused: object = None
        self.done: list[ast.stmt] = []  # The statements after the current one that native code has run with it.
        self.running: Running | None = None  # The statement that Python is running.
        self.before: Reading | None = None  # The ledger as that statement began.
        self.checked: set[Running] = set()  # Those that know the kinds of this frame's values.
        self.refused: ast.stmt | None = None  # The statement that native code has just handed back.
        self._escaped: TracebackType | None = None

    def join(self, execution: Execution, options: Options) -> None:
        self.execution, self.trace, self.ledger, self.options = execution, execution.trace, execution.ledger, options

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

    def write(self, name: str, value: object) -> None:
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
        if not self.options.is_eager or self.ledger.patience:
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

    @abc.abstractmethod
    def gave(self, bounds: Bounds, value: object) -> object:
        """Note the type of what an expression or an iterator has given, and pass it on."""

    def settle(self) -> None:
        """The statement that Python was running has finished."""
        if (site := self.running) is not None:
            self.running = None
            site.finished(self)

    @staticmethod
    @abc.abstractmethod
    def of_call(
        definition: Definition,
        function: FunctionType,
        values: dict[str, object],
        options: Options,
        execution: Execution,
        caller: Step | None,
    ) -> "Frame":
        """Make the frame of a call that native code has begun."""

    def child(self, definition: Definition, function: FunctionType, values: dict[str, object], caller: Step) -> "Frame":
        return self.of_call(definition, function, values, self.options, self.execution, caller)

    def run(
        self, key: tuple[Any, ...], statements: Callable[[], list[ast.stmt]] | None = None, *, is_watched: bool = True
    ) -> Jump:
        """Run statements of this frame's code out of their place. A returned value is left in `$result`.

        The key is the statements, unless a function is given that makes them.
        """

        def compiled(variant: Hashable, checked_names: tuple[str, ...] = ()) -> CodeType:
            if code := self.program.fragment(variant):
                return code
            with self.execution.compiling(is_study=True):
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

    def _execute(self, code: CodeType) -> object:
        definition, ledger = self.program.definition, self.ledger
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

    def defers_lookup(self, owner: object, name: str) -> bool:
        self.temporaries[OWNER] = owner
        return has_fixed_method(owner, name)

    @staticmethod
    def holder_of(found: object, name: str) -> SimpleNamespace:
        return SimpleNamespace(**{name: found})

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
        self.temporaries.clear()
        self.unused, self.cells = None, {}  # The compiler may still refer to the frame, but not keep its values.
        self._escaped = None  # It leads back here, and to every caller's locals.


class _Guard:
    """Trims the traceback of what escapes. Unlike a handler, `with` leaves the frame at the line that raised."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame

    def __enter__(self) -> None:
        pass

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.frame.trim(error)
