"""Runs a graph: through the executor, or as plain NumPy calls while that is quicker."""

from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

import numpy as np

from graphmagic.executor.execution import Execution, active_execution, running_execution
from graphmagic.executor.options import LEVELS, Options
from graphmagic.executor.python_backend.fast_calls import LOOPS, OneUnit, Unrecorded, as_one_loop, can_be_one_unit
from graphmagic.executor.python_backend.generate import generate
from graphmagic.executor.python_backend.recording import record
from graphmagic.executor.sites.frames import twin_of
from graphmagic.executor.trace import Trace, latest
from graphmagic.frontend.partial_eval.journal import Journal
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node
from graphmagic.ir.nodes import Call, all_nodes, graphs_of
from graphmagic.ir.places import unbound_local
from graphmagic.ir.types import ArrayType
from graphmagic.primitives.table import Primitive

WATCHED_CALLS = 4  # The first calls, and the first under each outer run, are always recorded.
MOST_SKIPPED_CALLS = 4096
WORTH_SKIPPING = 0.8  # Plain NumPy calls must take at most this share of the executor's time.
LARGEST_EAGER_LOOP = 48  # Primitives, inside the loops and outside them.
WORTH_COMPILING = 1.0  # Seconds spent in a graph with loops without native code, watched or not.
QUICK_CALL = 5e-3  # Seconds. For a shorter call, recording it would be much of the cost.
LARGEST_NOTICED_BLOCK = 31 * 2**20  # By glibc, in bytes.
_OPTIONS = {level: Options(level) for level in LEVELS}


class GraphRunner:
    """A `part` of a larger run leaves `latest.trace` alone."""

    def __init__(
        self, graph: Graph, options: Options | None = None, journal: Journal | None = None, *, is_part: bool = False
    ) -> None:
        self.graph, self.options, self.journal, self.is_part = (
            graph,
            options or Options(),
            journal or Journal(),
            is_part,
        )
        nodes = list(all_nodes(graph))
        looped = {each for node in nodes if node.operation in LOOPS for each in node.walk()}
        self.repeats = bool(looped) or any(map(_is_recursive, graphs_of(graph)))
        # Whoever asks for a graph expects its loops to be compiled, so a small one does not wait to prove its worth.
        is_small = max(_weight(looped), _weight(nodes) - _weight(looped)) <= LARGEST_EAGER_LOOP
        self.is_eager = bool(looped) and is_small and not any(node.operation is operations.PYTHON for node in looped)
        self.has_python = any(node.operation in (operations.PYTHON, operations.BOX) for node in nodes)
        self.is_one_unit = self.is_eager and not self.has_python and can_be_one_unit(graph)
        written = as_one_loop(graph) if self.is_one_unit else graph
        self.generated = generate(written, journal.source, journal.locate) if journal else generate(written)
        self.function: Callable[..., Any] = self.generated.function  # What a call that is not recorded runs.
        self.plain_seconds = 0.0
        self.compile_seconds = 0.0  # Not yet reported.
        self.trace: Trace | None = None
        self.level: str | None = None
        self.calls = self.skips = self.patience = 0
        self._watched_seconds = 0.0  # Of the last call through the executor, while a plain call is yet to be timed.

    def __call__(self, *inputs: object) -> object:
        return self.run(inputs, self.options.level)

    def run(self, inputs: tuple[object, ...], level: str) -> Any:
        __tracebackhide__ = True
        outer = active_execution.get() and running_execution()
        try:
            if level != self.level or (outer and outer.visits.get(self, 0) < WATCHED_CALLS):
                return self._run_watched(inputs, level, outer)
            if self.skips <= 0:
                return (
                    self._run_timed(inputs, outer) if self._watched_seconds else self._run_watched(inputs, level, outer)
                )
            self.skips -= 1
            try:
                return self.function(*inputs)
            finally:
                if outer is None and not self.is_part:
                    latest.trace = self.trace
        except UnboundLocalError as error:
            name = str(error).partition("'")[2].partition("'")[0]
            if name in self.generated.variables:
                error.args = unbound_local(self.generated.variables[name]).args
            raise

    def watch_next_call(self) -> None:
        self.skips, self._watched_seconds = 0, 0.0

    def _run_timed(self, inputs: tuple[object, ...], outer: Execution | None) -> object:
        __tracebackhide__ = True
        watched, self._watched_seconds, started = self._watched_seconds, 0.0, perf_counter()
        try:
            return self.function(*inputs)
        finally:
            seconds = perf_counter() - started
            is_quicker = self.level == "O0" or seconds < WORTH_SKIPPING * watched
            self.skips = min(self.calls**2, MOST_SKIPPED_CALLS) if is_quicker else 0
            self.patience = 0 if is_quicker else self.calls
            if outer is None and not self.is_part:
                latest.trace = self.trace

    def _run_watched(self, inputs: tuple[object, ...], level: str, outer: Execution | None) -> object:
        __tracebackhide__ = True
        if level != self.level:
            self.level, self.calls, self.skips, self.patience = level, 0, 0, 0
            self.function = self.generated.function
        if not self.calls:
            _keep_memory_between_calls(self.graph, inputs)
        options = _OPTIONS["O2" if level == "auto" and self.is_eager else level]
        execution = outer or Execution(self.journal.source, level)
        execution.visits[self] = execution.visits.get(self, 0) + 1
        execution.switch_to(caller := execution.current)
        own, has_finished = Execution(self.generated.definitions[0].source, options.level), False
        token = active_execution.set(execution)
        try:
            result = twin_of(self.generated.function, options, own, None)(*inputs)
            has_finished = True
            return result
        finally:
            active_execution.reset(token)
            record(own.finish(), self.generated, self.journal, execution.trace, caller if outer else None, has_finished)
            execution.lap()
            execution.trace.compile_seconds += self.compile_seconds
            if outer is None:
                execution.trace.graph, self.trace = self.graph, execution.finish()
                execution.trace.seconds += self.compile_seconds
                if not self.is_part:
                    latest.trace = self.trace
            self.compile_seconds = 0.0
            self.calls, self.patience = self.calls + 1, self.patience - 1
            if self.calls >= WATCHED_CALLS or (self.is_one_unit and own.trace.native_runs):
                self._plan_next_calls(own.trace, options)

    def _plan_next_calls(self, own: Trace, options: Options) -> None:
        seconds = own.seconds - own.compile_seconds
        if self.repeats and not own.native_runs:
            self._note_python_time(seconds)
        if self.repeats and own.native_runs:
            if seconds < QUICK_CALL and not self.has_python:
                self.skips = MOST_SKIPPED_CALLS if self.is_one_unit else min(self.calls**3, MOST_SKIPPED_CALLS)
                if not isinstance(self.function, OneUnit | Unrecorded):
                    self.function = (OneUnit if self.is_one_unit else Unrecorded)(self.generated, options)
        elif self.patience < 0 and options.level in ("auto", "O0"):
            self._watched_seconds = seconds
            if self.repeats and options.level == "auto":
                self.function = self._run_plain_loops

    def _run_plain_loops(self, *inputs: object) -> object:
        """Short loops are quickest as they are, but the executor must get its turn if they grow or keep running."""
        __tracebackhide__ = True
        started = perf_counter()
        result = self.generated.function(*inputs)
        seconds = perf_counter() - started
        self._note_python_time(seconds)
        if seconds > QUICK_CALL or self.is_eager:
            self.skips = 0
        return result

    def _note_python_time(self, seconds: float) -> None:
        self.plain_seconds += seconds
        if not self.has_python and self.plain_seconds > WORTH_COMPILING:
            self.is_eager = True


def _keep_memory_between_calls(graph: Graph, inputs: tuple[object, ...]) -> None:
    """A call's temporaries are freed together, and taking their pages from the system again can triple its time.

    glibc keeps twice as much free memory as the largest block that it has seen freed. This one is never touched.
    """
    largest = max((each.nbytes for each in inputs if type(each) is np.ndarray), default=0)
    arrays = (value.type for node in all_nodes(graph) for value in node.outputs if isinstance(value.type, ArrayType))
    total = sum(largest if each.size is None else each.size * each.dtype.itemsize for each in arrays)
    np.empty(min(total, LARGEST_NOTICED_BLOCK), np.uint8)


def _weight(nodes: Iterable[Node]) -> int:
    return sum(isinstance(node.operation, Primitive) for node in nodes)


def _is_recursive(graph: Graph) -> bool:
    return any(isinstance(node, Call) and node.graph is graph for node in all_nodes(graph))
