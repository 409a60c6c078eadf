"""Runs one cell. The caller compiles and executes `tree` in the namespace, as it would the user's own."""

import ast
import builtins
import collections
import itertools
import math
import pickle
import sys
from types import CodeType
from typing import Any

from graphmagic.executor.callbacks import CallbackFinder, Favourites
from graphmagic.executor.execution import Execution, active_execution, running_execution
from graphmagic.executor.failures import explain_failure, explain_refusal
from graphmagic.executor.islands.statement_analysis import build_run, context_of
from graphmagic.executor.options import Options
from graphmagic.executor.sampling import Sampler
from graphmagic.executor.sites.frames import InstrumentedFrame
from graphmagic.executor.sites.statements import fusible_run
from graphmagic.executor.sites.table import SitedProgram
from graphmagic.executor.trace import Samples, Step, Trace, latest
from graphmagic.frontend.islands.builder import built
from graphmagic.frontend.source.annotations import AnnotationError, malformed_annotation
from graphmagic.frontend.source.definitions import is_users, quietly_compile
from graphmagic.frontend.source.syntax import at, suspends, walk_scope
from graphmagic.ir.graph import Graph
from graphmagic.ir.locks import cached_property
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source
from graphmagic.ir.verifier import verify
from graphmagic.passes.cleanup import remove_dead_stores

MOST_CELLS_KEPT = 128
QUICK_RUN = 0.05

_cells: collections.OrderedDict[str, "_Cell"] = collections.OrderedDict()
_serial_numbers = itertools.count()


class _Cell(SitedProgram):
    def __init__(self, text: str, tree: ast.Module) -> None:
        # Instrumented code finds its frame among the builtins, which leaves the user's namespace untouched.
        super().__init__(Source("<cell>", text.split("\n")), f"__graphmagic_{next(_serial_numbers)}__")
        self.body = tree.body
        self.instrumented = list(tree.body)
        self.problem: Unsupported | None = None
        self.has_run_natively = False
        self.quick_samples: Samples | None = None  # Of the last run, if it was short and mostly native.
        self.ended = -math.inf
        self.favourites: Favourites = {}
        try:
            instrumented = self._instrument()
            quietly_compile(ast.Module(instrumented, []), "<cell>", "exec", 0)
        except Exception as error:
            if self._is_valid():
                self.problem = explain_refusal(error)
        else:  # Declarations are all that the instrumented code leaves out.
            if ("global" not in text and "nonlocal" not in text) or self._is_valid():
                self.instrumented = instrumented

    def _is_valid(self) -> bool:
        """If it is not, Python reports that, when and as it would have."""
        try:
            quietly_compile(ast.Module(self.body, []), "<cell>", "exec", 0)
        except SyntaxError:
            return False
        return True

    def is_made_from(self, tree: ast.Module) -> bool:
        """Another extension may have changed the tree of the same text."""
        try:
            return pickle.dumps(tree.body) == self._fingerprint
        except RecursionError:
            return False

    @cached_property
    def names_in_calls(self) -> list[set[str]]:
        """For each statement, those through which a call could get hold of one of the user's functions."""
        calls = ([node for node in walk_scope([statement]) if type(node) is ast.Call] for statement in self.body)
        return [{node.id for call in each for node in ast.walk(call) if type(node) is ast.Name} for each in calls]

    @cached_property
    def _fingerprint(self) -> bytes:
        return pickle.dumps(self.body)

    def _instrument(self) -> list[ast.stmt]:
        instrumenter, statements = self.instrumenter(), []
        if mistake := malformed_annotation(self.source):  # It is raised on the comment's own line.
            line = ast.Pass(lineno=mistake.lineno or 1, col_offset=0, end_lineno=mistake.lineno, end_col_offset=0)
            return [at(line, ast.Raise(instrumenter.ask("malformed_comment")))]
        # Native code may run a statement with those before it only if its own site then knows to skip it.
        unshown = self.body[:-1] if self.body and isinstance(self.body[-1], ast.Expr) else self.body
        for index, node in enumerate(self.body):
            is_docstring = not index and isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            if is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__"):
                statements.append(node)
                continue
            start = at(node, ast.Assign([instrumenter.frame("unused", ast.Store())], instrumenter.ask("start", index)))
            if isinstance(node, ast.Expr) and node is self.body[-1]:
                statements += [*instrumenter.guarded([start]), *instrumenter.last_expression(node)]
            else:
                statements += instrumenter.guarded([start, *instrumenter.statement(unshown, index)])
        return statements

    @cached_property
    def _kept(self) -> list[ast.stmt]:
        """The statements whose bytecode serves for reruns: all but a last expression, or none."""
        statements = self.instrumented[:-1] if isinstance(self.instrumented[-1], ast.Expr) else self.instrumented
        if suspends(statements) or not all(isinstance(each, ast.With | ast.Assign) for each in statements):
            return []
        try:
            self._compile_each(statements, on_warning="error")
        except SyntaxError:  # Python warns about this code each time that it compiles it.
            return []
        return statements

    @cached_property
    def shortened(self) -> list[ast.stmt]:
        """For reruns. IPython takes longer to compile the instrumented statements than native code may take to run."""
        if not self._kept:
            return self.instrumented
        instrumenter, shown = self.instrumenter(), self.instrumented[len(self._kept) :]
        return instrumenter.guarded([at(self.body[0], ast.Expr(instrumenter.ask("run_all")))]) + shown

    def _compile_each(self, statements: list[ast.stmt], on_warning: str = "ignore") -> None:
        for statement in statements:
            module = ast.Module([statement], [])
            self.fragments[statement] = quietly_compile(module, self.source.filename, "exec", self.flags, on_warning)

    def bytecode(self) -> list[CodeType]:
        if self._kept[0] not in self.fragments:
            self._compile_each(self._kept)
        return list(filter(None, map(self.fragment, self._kept)))


class _CellFrame(InstrumentedFrame):
    program: _Cell
    finder: CallbackFinder | None = None
    sampler: Sampler | None = None
    _outlined = 0

    def step_of(self, statement: ast.stmt) -> Step:
        return self.trace.step(self.program.source, statement, "%time" if self.caller else None, self.caller)

    def start(self, index: int) -> None:
        """One of the cell's own statements is next."""
        self.program.relocate(code := sys._getframe(1).f_code)
        self.execution.note_code(code)
        if self.finder:
            may_call_back = any(map(is_users, map(self.read, self.program.names_in_calls[index])))
            self.finder.begin(index, may_call_back=may_call_back)
            if may_call_back and self.sampler:
                self.sampler.wait_for_the_start()
        if self.trace.graph is not None and index >= self._outlined:
            with self.execution.ledger, self.execution.compiling():
                self._extend(self.trace.graph, index)

    def malformed_comment(self) -> AnnotationError | None:
        self.program.relocate(sys._getframe(1).f_code)
        return malformed_annotation(self.program.source)

    def run_all(self) -> None:
        self.program.relocate(sys._getframe(1).f_code)
        with self.execution.ledger:
            for code in self.program.bytecode():
                self._execute(code)

    def _extend(self, graph: Graph, index: int) -> None:
        """Add a statement to the cell's graph, with those that native code may run before they start."""
        try:
            run = fusible_run(self.program.body, index)
            count = max(1, len(build_run(self, Sizes.ALL, run).region.nodes))
            self._outlined = index + count
            builder = built(context_of(self), run[:count], Sizes.ALL, lambda each: each.block(each.code))
            remove_dead_stores(builder.finish().graph)
            verify(builder.graph)
            graph.body.nodes += builder.graph.body.nodes
        except Exception as error:
            explain_failure(error)


class CellRun:
    """`text` is the source that `tree` was parsed from. Call `finish` when the cell has ended, however it did."""

    def __init__(
        self,
        text: str,
        tree: ast.Module,
        namespace: dict[str, object],
        options: Options,
        within: Execution | None = None,
    ) -> None:
        self.execution = execution = within or Execution(
            Source("<cell>", text.split("\n")), options.level, epoch=object()
        )
        self.trace = execution.trace
        execution.ledger.pause()
        with execution.compiling():
            cell = self._cell = _cell_for(text, tree)
        if not within:
            execution.ledger.pause_before = execution.ledger.started - cell.ended
            execution.trace.source, execution.trace.graph = cell.source, Graph("cell") if options.keeps_graph else None
        self.tree = ast.Module(list(cell.shortened if cell.has_run_natively else cell.instrumented), [])
        self._frame = _CellFrame(cell, options, execution, namespace, {}, within.current if within else None)
        if not within and options.level != "O0" and options.is_measured:
            self._frame.finder = CallbackFinder(execution, options, cell.favourites)
        if cell.problem:
            for statement in cell.body:
                self._frame.step_of(statement).fall_back(cell.problem)
        if not within:
            self._start_sampling(options)
        self._outer = active_execution.get()
        active_execution.set(execution)
        setattr(builtins, cell.frame_name, self._frame)
        execution.ledger.resume()

    def _start_sampling(self, options: Options) -> None:
        """Sampling would take a few percent of a quick rerun, whose lines share their time as they did just before."""
        self.trace.wants_checks, finder = options.checks, self._frame.finder
        if self._cell.quick_samples and self.execution.ledger.is_hurried:
            self.trace.samples = self._cell.quick_samples
        else:
            reads_the_interval = any("switchinterval" in line for line in self._cell.source.lines)
            observer = finder.observe if finder else None
            self._frame.sampler = Sampler(self.execution, observer, may_hurry=not reads_the_interval)

    def nested(self, text: str, tree: ast.Module) -> "CellRun | None":
        """Start the code of a `%time` line in this cell. The report lists it under that line."""
        if running_execution() is not self.execution:
            return None
        return CellRun(text, tree, self._frame.globals, self._frame.options, self.execution)

    def finish(self) -> Trace:
        frame, execution = self._frame, self.execution
        vars(builtins).pop(self._cell.frame_name, None)
        active_execution.set(self._outer)
        if frame.finder:
            frame.finder.end()
        with execution.ledger:
            frame.close()
            self._cell.has_run_natively = bool(execution.trace.units) and not self._cell.problem
            if frame.caller:
                execution.switch_to(frame.caller)
            else:
                trace = latest.trace = execution.finish()
                self._cell.ended = execution.ledger.clock()
                is_quick = trace.seconds < min(QUICK_RUN, 2 * trace.native_seconds)
                self._cell.quick_samples = Samples(trace.samples.marks) if is_quick else None
                if any(unit.side_exits for unit in trace.units.values()):
                    trace.warned_lines = _warned_lines(frame.globals)
        return execution.trace


def _warned_lines(namespace: dict[str, Any]) -> set[int]:
    """Python notes there each warning that it has shown."""
    shown = [key for key in namespace.get("__warningregistry__", ()) if type(key) is tuple and len(key) == 3]
    return {line for text, category, line in shown if category is RuntimeWarning and " encountered in " in text}


def _cell_for(text: str, tree: ast.Module) -> _Cell:
    cell = _cells.get(text)
    is_running = cell and hasattr(builtins, cell.frame_name)  # In another thread.
    if cell is None or is_running or not cell.is_made_from(tree):
        cell = _cells[text] = _Cell(text, tree)
    _cells.move_to_end(text)
    while len(_cells) > MOST_CELLS_KEPT:
        _cells.popitem(last=False)
    return cell


def forget_cells() -> None:
    _cells.clear()
