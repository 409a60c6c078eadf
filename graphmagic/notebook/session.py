"""Follows the cells that a shell runs, and hands the chosen ones to the executor."""

import ast
import importlib
import logging
import re
import sys
import threading
import traceback
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from graphmagic.native.host.observers import note_debugger
from graphmagic.notebook import header, selection
from graphmagic.notebook.flags import Flags, parse_flags
from graphmagic.notebook.interactivity import with_shown_values
from graphmagic.notebook.showing import Outcome, show, show_again
from graphmagic.requirements import unmet_requirement

if TYPE_CHECKING:
    from graphmagic.executor.cells import CellRun
    from graphmagic.executor.screening import PlainRun

logger = logging.getLogger("graphmagic")


@dataclass
class _RunningCell:
    info: ExecutionInfo
    has_tree: bool = False  # Any later tree comes from a magic in the cell, such as `%timeit`.
    is_wrapped: bool = False  # Another magic runs its code, perhaps many times: only the last run is shown.
    run: "CellRun | PlainRun | None" = None
    outcome: Outcome | None = None


class _Placed(ast.Module):
    """A tree whose nodes all have positions. It shows no fields, so IPython does not walk it to fill those in."""

    _fields = ()

    def __init__(self, body: list[ast.stmt]) -> None:
        self.body = body


@dataclass
class _ThreadState(threading.local):
    """Each subshell of a kernel is a thread."""

    text: str = ""  # The last input that was turned into Python.
    cells: list[_RunningCell] = field(default_factory=list)


class Session(ast.NodeTransformer):
    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.automatic: Flags | None = None  # For cells without the magic.
        self.folds_reports = True  # Those of cells without the magic.
        self._state = _ThreadState()
        self._last: Outcome | None = None
        self._is_warm = False

    def attach(self) -> None:
        for hooks, hook in self._hooks():
            hooks.append(hook)
        self.shell.events.callbacks["post_execute"].insert(0, self._stop_clock)  # Before plots are drawn.
        self._warm_up()

    def _warm_up(self) -> None:
        """Start the compiler, so that the first compiled cell need not.

        It waits for the user to import NumPy, which reads its environment variables only then.
        """
        if not self._is_warm and "numpy" in sys.modules:
            self._is_warm = True
            if problem := unmet_requirement():
                print(f"graphjit: Every cell runs as plain Python, because {problem}.", file=sys.stderr)
                return
            try:
                if why_not := importlib.import_module("graphmagic.executor.warming").warm_up():
                    print(f"graphjit: {why_not}", file=sys.stderr)
            except Exception as error:  # The first cell that needs the compiler will report it.
                logger.debug("compiler bug", exc_info=error)

    def detach(self) -> None:
        for hooks, hook in [*self._hooks(), (self.shell.events.callbacks["post_execute"], self._stop_clock)]:
            if hook in hooks:
                hooks.remove(hook)
        # The cell that unloads the extension may itself be compiled, and must be able to finish.
        if any(cell.run for cell in self._state.cells):
            self.shell.events.register("post_run_cell", self._end_last_cells)

    def _hooks(self) -> list[tuple[list[Any], object]]:
        shell = self.shell
        return [
            (shell.input_transformers_cleanup, header.mark),
            (shell.input_transformers_post, self._remember_text),
            (shell.ast_transformers, self),
            (shell.events.callbacks["pre_run_cell"], self._begin_cell),
            (shell.events.callbacks["post_run_cell"], self._end_cell),
        ]

    def _remember_text(self, lines: list[str]) -> list[str]:
        self._state.text = "".join(lines)
        return lines

    def _begin_cell(self, info: ExecutionInfo) -> None:
        cells, transformers = self._state.cells, self.shell.ast_transformers
        if cells and self._has_ended(cells[-1]):  # `run_cell_async` leaves the closing events to its caller.
            self._finish(cells.pop())
        cells.append(_RunningCell(info))
        if self in transformers[:-1]:  # Other extensions must see the user's syntax, not the instrumented one.
            transformers.remove(self)
            transformers.append(self)

    def _has_ended(self, cell: _RunningCell) -> bool:
        return getattr(self.shell.last_execution_result, "info", None) is cell.info

    def _stop_clock(self) -> None:
        cells = self._state.cells
        if cells and self._has_ended(cells[-1]):
            self._finish(cells[-1])

    def _finish(self, cell: _RunningCell) -> None:
        run, cell.run = cell.run, None
        if run:
            run.finish()

    def _end_cell(self, result: ExecutionResult | None) -> None:
        info: Any = result and result.info
        if info and not (info.raw_cell or "").strip():
            return  # A blank cell never began.
        if self._state.cells:
            cell = self._state.cells.pop()
            self._finish(cell)
            if cell.outcome and result is not None and result.success:
                show(cell.outcome, may_fold=self.folds_reports)
        if not self._state.cells:
            self._warm_up()

    def show_last(self) -> None:
        show_again(self._last)

    def _end_last_cells(self, result: ExecutionResult | None) -> None:
        self._end_cell(result)
        if not self._state.cells:
            self.shell.events.unregister("post_run_cell", self._end_last_cells)

    def visit_Module(self, tree: ast.Module) -> ast.Module:
        """IPython's AST hook. It would be unregistered if it raised."""
        cell = self._state.cells[-1] if self._state.cells else None
        line, text = header.marked_flags(tree), self._state.text
        if cell is None or cell.has_tree:
            return self._visit_inner(tree, text, line, cell)
        cell.has_tree = True
        if line is None:
            if self.automatic is None or not selection.has_work(tree, text):
                return tree
            flags = self.automatic
        else:
            try:
                flags = parse_flags(expanded := self.shell.var_expand(line) if {"$", "{"} & {*line} else line)
            except UsageError:
                return _magic_call(expanded, text)  # Which raises it where IPython expects it.
            tree, text = ast.Module(tree.body[1:], []), _under_comment(line, text.partition("\n")[2])
        if len(self.shell.ast_transformers) > 1 and selection.has_generated_syntax(ast.fix_missing_locations(tree)):
            if line is not None:
                _explain_plain_run("another extension has rewritten it", flags)
            return tree
        tree = with_shown_values(tree, self.shell.ast_node_interactivity)
        cell.run = self._start(text, tree, flags, is_automatic=line is None)
        if cell.run is None:
            return tree
        cell.outcome = self._last = Outcome(cell.run.trace, flags, is_automatic=line is None)
        return _Placed(cell.run.tree.body)

    def _visit_inner(self, tree: ast.Module, text: str, line: str | None, cell: _RunningCell | None) -> ast.Module:
        """Another magic will run this tree, in a scope and under a file name of its own. So ours runs it instead."""
        is_compiled = cell is not None and (cell.run is not None or self.automatic is not None)
        if line is not None:
            call = _magic_call(line, text.partition("\n")[2])
        elif is_compiled and self._is_timed_at_top_level() and selection.has_work(tree, text):
            call = ast.parse(f"get_ipython().magics_manager.registry['GraphMagics'].session.run_timed({text!r})")
        else:
            return tree
        if cell:
            cell.is_wrapped = True
        return call

    def _is_timed_at_top_level(self) -> bool:
        """Say whether the tree that IPython is transforming is that of a `%time` outside any function."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        magic = next((each.f_back for each in frames if each.f_code.co_name == "transform_ast"), None)
        if magic is None or magic.f_code.co_qualname != "ExecutionMagics.time":
            return False
        return magic.f_locals.get("local_ns") is self.shell.user_ns

    def run_timed(self, text: str) -> object:
        __tracebackhide__ = True
        cells = self._state.cells
        if not cells or (outer := cells[-1].run) is None:
            return self._run(text, self.automatic or Flags(), is_automatic=True)
        tree, filename = self._parse(text)
        return self._execute(tree, filename, None if self._obstacle(tree, text) else outer.nested(text, tree))

    def run_magic(self, line: str, body: str) -> object:
        """Run a cell for `run_cell_magic`, and return the value of its last expression."""
        __tracebackhide__ = True
        flags = parse_flags(line)
        if body.lstrip().startswith("%%"):
            name = body.split()[0]
            raise UsageError(f"%%graphjit compiles Python, and cannot be put above {name}")
        blank_lines = "\n" * body[: len(body) - len(body.lstrip())].count("\n")
        text = _under_comment(line, blank_lines + self.shell.transform_cell(body))
        return self._run(text, flags, is_automatic=False)

    def _run(self, text: str, flags: Flags, *, is_automatic: bool) -> object:
        __tracebackhide__ = True
        tree, filename = self._parse(text)
        run = self._start(text, tree, flags, is_automatic=is_automatic)
        value = self._execute(tree, filename, run)
        if run:
            outcome = self._last = Outcome(run.trace, flags, is_automatic)
            cells = self._state.cells
            if cells and cells[-1].is_wrapped:
                cells[-1].outcome = outcome
            else:
                show(outcome, may_fold=self.folds_reports)
        return value

    def _parse(self, text: str) -> tuple[ast.Module, str]:
        shell = self.shell
        number = getattr(shell.displayhook.exec_result, "execution_count", None) or shell.execution_count
        filename = shell.compile.cache(text, number)
        return shell.compile.ast_parse(text, filename), filename

    def _execute(self, tree: ast.Module, filename: str, run: "CellRun | PlainRun | None") -> object:
        __tracebackhide__ = True
        shell, statements, value = self.shell, (run.tree if run else tree).body, None
        try:
            for statement in statements:
                if statement is statements[-1] and isinstance(statement, ast.Expr):
                    code = shell.compile(ast.Expression(statement.value), filename, "eval")
                else:
                    code = shell.compile(ast.Module([statement], []), filename, "exec")
                value = eval(code, shell.user_global_ns, shell.user_ns)
        finally:
            if run:
                run.finish()
        return value

    def _start(self, text: str, tree: ast.Module, flags: Flags, *, is_automatic: bool) -> "CellRun | PlainRun | None":
        began, was_warm = perf_counter(), self._is_warm
        if obstacle := self._obstacle(tree, text):
            if not is_automatic:
                _explain_plain_run(obstacle, flags)
            return None
        text = re.sub(r"\r\n?", "\n", text)
        numpy_loaded = perf_counter()
        try:
            self._warm_up()
            from graphmagic.executor.cells import CellRun
            from graphmagic.executor.options import Options
            from graphmagic.executor.screening import PlainRun, may_gain

            started = perf_counter()
            if is_automatic and (mistake := selection.malformed_annotation(text)):
                _explain_plain_run(f"of line {mistake.lineno}. {mistake.msg}", flags)
                return None
            options = Options(flags.level, flags.strict, flags.graph or flags.ir, flags.check, is_automatic)
            is_watched = options.explains_all or "@jit.typing" in text or may_gain(tree, self.shell.user_ns)
            run = (CellRun if is_watched else PlainRun)(text, tree, self.shell.user_ns, options)
            if not was_warm:
                run.trace.starting_seconds, run.trace.importing_seconds = started - began, numpy_loaded - began
            return run
        except KeyboardInterrupt as interrupt:  # IPython fails on a frame that Python 3.11 stopped between two lines.
            raise interrupt.with_traceback(None) from None
        except Exception as error:
            logger.debug("compiler bug", exc_info=error)
            _explain_plain_run(f"the compiler failed with {type(error).__name__}: {error}", flags)
            return None

    def _obstacle(self, tree: ast.Module, text: str) -> str | None:
        debugger = getattr(getattr(self.shell, "kernel", None), "debugger", None)
        is_debugged = getattr(debugger, "is_started", False)
        if debugger is not None:
            note_debugger(is_attached=is_debugged)
        if is_debugged or selection.starts_debugger(tree, text):
            return "a debugger cannot stop in native code"
        if self.shell.user_ns is not self.shell.user_global_ns:
            return "this shell is embedded in a function"
        return unmet_requirement()


def _explain_plain_run(obstacle: str, flags: Flags) -> None:
    if not flags.quiet:
        print(f"graphjit: this cell runs as plain Python, because {obstacle}", file=sys.stderr)


def _under_comment(line: str, body: str) -> str:
    """The magic's line stays as a comment, so that the others keep their numbers."""
    return f"# %%graphjit {line}".rstrip() + f"\n{body}"


def _magic_call(line: str, body: str) -> ast.Module:
    return ast.parse(f"get_ipython().run_cell_magic('graphjit', {line!r}, {body!r})")
