"""What the graph of a statement that Python is about to run says about it, for the report and for `--strict`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from graphmagic.executor.failures import explain_failure
from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.versions import Assumptions
from graphmagic.executor.options import FallbackError
from graphmagic.executor.trace import Decision, Step, TypeNote
from graphmagic.executor.tuning import costs
from graphmagic.executor.tuning.kinds import reads_of
from graphmagic.frontend.islands.builder import IslandBuilder, built
from graphmagic.frontend.islands.splitting import Marks
from graphmagic.frontend.islands.variables import Context
from graphmagic.frontend.source.syntax import SIMPLE_STATEMENTS, assigned_names
from graphmagic.ir.graph import Node
from graphmagic.ir.nodes import Inline, Python
from graphmagic.ir.observed import Sizes, describe
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span
from graphmagic.ir.types import ArrayType, is_typed
from graphmagic.passes.decisions import (
    decision_without_native_code,
    fallbacks_of,
    has_library_work,
    is_array_arithmetic,
    needs_python,
    repeats,
)


@dataclass
class Description:
    assumptions: Assumptions
    decision: Decision
    fallbacks: list[Fallback]
    is_barrier: bool = True  # Native code would have to hand it to Python.
    calls_out: bool = False  # But a native loop could call Python in place.
    can_gain: bool = False
    has_loops: bool = False
    marks: Marks = field(default_factory=Marks)  # Splitting it there may let some of it be compiled.
    calls_library: bool = False
    calls_procedure: bool = False
    reads_tables: bool = False
    uses_arrays: bool = False
    uses_objects: bool = False
    inferred: set[str] = field(default_factory=set)
    avoidable: Callable[[float], float] = float  # From its time in Python to what a native loop would save.
    own_compile_seconds: float = 0.0
    # Estimates for the whole run of statements that would be compiled with it.
    numpy_seconds: float = 0.0
    compile_seconds: float = 0.0

    def record(self, step: Step) -> None:
        if self.decision != "numpy" or "native" not in step.ran:
            step.ran.add(self.decision)
        step.uses_arrays |= self.uses_arrays
        step.may_gain_little |= self.uses_objects or self.calls_library
        step.fallbacks.update((fallback.span, fallback) for fallback in self.fallbacks)

    def refuse_fallbacks(self, step: Step) -> None:
        for fallback in self.fallbacks:
            if not fallback.reason.allowed:
                self.record(step)
                raise FallbackError(fallback)


def context_of(frame: Frame, *, calls_out: bool = False) -> Context:
    return Context(frame.program.source, frame, frame.program.definition, calls_out)


def build_run(frame: Frame, sizes: Sizes, run: list[ast.stmt]) -> IslandBuilder:
    """Build statements for as long as native code could run them one after another."""

    def write(builder: IslandBuilder) -> None:
        builder.inlines_procedures = False
        for index, statement in enumerate(run):
            node = builder.add_statement(index)
            if (
                not isinstance(statement, SIMPLE_STATEMENTS)
                or builder.has_marks
                or needs_python(node)
                or _has_calls(node)
            ):
                builder.region.nodes.pop()
                break
            if builder.flow is None:
                break

    return built(context_of(frame), run, sizes, write)


def _add_first(builder: IslandBuilder) -> None:
    builder.inlines_procedures = False
    builder.add_header() if isinstance(builder.code[0], ast.For) else builder.add_statement(0)


def _may_stay_native(fallback: Python) -> bool:
    """One that only follows from the unknown result of another may be no fallback at all in a loop."""
    return fallback.may_stay_native or not all(is_typed(each.type) for each in fallback.inputs)


def _has_calls(statement: Node) -> bool:
    """Outside a loop, a comprehension or a function that is more than a formula is best run by its twin."""
    return any(node.activation.resumable for node in statement.walk() if isinstance(node, Inline))


def can_gain(statement: Node) -> bool:
    return any(is_array_arithmetic(node) or repeats(node) for node in statement.walk())


def _estimates(nodes: list[Node]) -> tuple[float, float]:
    return costs.numpy_seconds(nodes), costs.compile_seconds(nodes)


def sketch_stencil(statement: ast.stmt) -> Description:
    """Describe from its syntax alone what `Reads.is_long_stencil` has accepted."""
    reads = reads_of(statement)
    own_seconds = costs.compile_seconds_of_stencil(reads.operators, reads.subscripts)
    return Description(
        Assumptions(None),
        "numpy",
        [],
        is_barrier=False,
        can_gain=True,
        uses_arrays=True,
        inferred=set(assigned_names([statement])),
        avoidable=costs.avoidable_in_stencil(reads.operators + reads.subscripts),
        own_compile_seconds=own_seconds,
        compile_seconds=costs.COMPILING_ANYTHING + own_seconds,
    )


def record_late(frame: Frame, step: Step, statement: ast.stmt) -> None:
    """Fill in the step of a statement that ran without being described, for a report that is asked for after all."""
    with np.errstate(all="ignore"):
        description = describe_statement(frame, [statement], Sizes.ALL)
    why = frame.why_in_python(can_gain=description.can_gain)
    step.note = why.at(step.span) if description.decision == "numpy" else None
    step.ran.discard("numpy")
    description.record(step)
    for name in assigned_names([statement]):
        if name not in step.types and (value := frame.read(name)) is not MISSING:
            step.note_type(name, TypeNote(describe(value), "inferred" if name in description.inferred else "seen"))


def describe_statement(frame: Frame, run: list[ast.stmt], sizes: Sizes) -> Description:
    try:
        builder = built(context_of(frame), run[:1], sizes, _add_first)
        (node,) = (island := builder.finish()).statements
        description = Description(Assumptions(island), decision_without_native_code(node), fallbacks_of(node))
        description.inferred = {name for name, type_ in node.assigned.items() if is_typed(type_)}
        description.calls_procedure = builder.has_skipped_a_call
        # Apart from its consumer, a generator expression would only be a generator.
        description.marks = {key: kind for key, kind in builder.lessons.marks.items() if ast.GeneratorExp not in key}
        description.is_barrier = bool(description.fallbacks) if builder.has_skipped_a_call else needs_python(node)
        is_whole = isinstance(run[0], SIMPLE_STATEMENTS) and not (
            description.is_barrier or description.marks or _has_calls(node)
        )
        fallbacks = [each for each in node.walk() if isinstance(each, Python)]
        description.calls_out = bool(fallbacks) and all(map(_may_stay_native, fallbacks))
        description.can_gain = is_whole and can_gain(node)
        nodes = list(node.walk())
        description.uses_arrays = any(isinstance(value.type, ArrayType) for each in nodes for value in each.inputs)
        description.uses_objects = island.uses_objects
        description.has_loops = any(map(repeats, nodes))
        description.calls_library = has_library_work(nodes) or costs.only_updates(nodes)
        description.reads_tables = any(map(costs.replaces_indexing, nodes))
        description.avoidable = costs.avoidable(nodes)
        description.numpy_seconds, description.compile_seconds = _estimates(nodes)
        description.own_compile_seconds = description.compile_seconds - costs.COMPILING_ANYTHING
        if description.can_gain and len(run) > 1 and description.numpy_seconds > costs.WORTH_LOOKING_AHEAD:
            nodes = list(build_run(frame, sizes, run).graph.body.walk())
            description.numpy_seconds, description.compile_seconds = _estimates(nodes)
    except Exception as error:
        return Description(
            Assumptions(None), "python", [explain_failure(error).at(Span.of(frame.program.source, run[0]))]
        )
    return description
