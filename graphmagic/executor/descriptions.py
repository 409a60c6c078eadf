"""What the graph of a statement that Python is about to run says about it, for the report and for `--strict`."""

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from graphmagic.executor import costs
from graphmagic.executor.native.control import needs_python
from graphmagic.executor.options import FallbackError
from graphmagic.executor.trace import Decision, Step, explain_failure
from graphmagic.executor.versions import Assumptions
from graphmagic.frontend.islands import IslandBuilder
from graphmagic.frontend.syntax import SIMPLE_STATEMENTS
from graphmagic.frontend.variables import is_typed
from graphmagic.ir import operations
from graphmagic.ir.graph import Node
from graphmagic.ir.observed import Sizes
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span
from graphmagic.passes.decisions import (
    decision_without_native_code,
    fallbacks_of,
    is_array_arithmetic,
    own_nodes,
    repeats,
)

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame


@dataclass
class Description:
    assumptions: Assumptions
    decision: Decision
    fallbacks: list[Fallback]
    is_barrier: bool = True  # Native code would have to hand it to Python.
    can_gain: bool = False
    has_loops: bool = False
    inferred: set[str] = field(default_factory=set)
    # Estimates for the whole run of statements that would be compiled with it.
    numpy_seconds: float = 0.0
    compile_seconds: float = 0.0

    def record(self, step: Step) -> None:
        if self.decision != "numpy" or "native" not in step.ran:
            step.ran.add(self.decision)
        step.fallbacks.update((fallback.span, fallback) for fallback in self.fallbacks)

    def refuse_fallbacks(self) -> None:
        for fallback in self.fallbacks:
            if not fallback.reason.allowed:
                raise FallbackError(fallback)


def builder_for(frame: "Frame", sizes: Sizes, code: list[ast.stmt]) -> IslandBuilder:
    return IslandBuilder(frame.program.source, frame, sizes, frame.program.profile, code)


def build_run(builder: IslandBuilder, *, allow_direct: bool) -> list[Node]:
    """Build statements for as long as native code could run them one after another."""
    nodes: list[Node] = []
    for index, statement in enumerate(builder.code):
        node = builder.add_statement(index)
        if not isinstance(statement, SIMPLE_STATEMENTS) or needs_python(node, allow_direct=allow_direct):
            builder.region.nodes.pop()
            break
        nodes.append(node)
        if builder.flow is None:
            break
    return nodes


def can_gain(statement: Node) -> bool:
    return any(is_array_arithmetic(node) or repeats(node) for node in statement.walk())


def describe_statement(frame: "Frame", run: list[ast.stmt], sizes: Sizes) -> Description:
    try:
        builder = builder_for(frame, sizes, run[:1])
        node = builder.add_header() if isinstance(run[0], ast.For) else builder.add_statement(0)
        description = Description(Assumptions(builder.finish()), decision_without_native_code(node), fallbacks_of(node))
        stores = [each for each in own_nodes(node.regions[0]) if each.operation is operations.STORE]
        description.inferred = {each.attributes["variable"].name for each in stores if is_typed(each.inputs[0].type)}
        description.is_barrier = needs_python(node, allow_direct=True)
        description.can_gain = not description.is_barrier and isinstance(run[0], SIMPLE_STATEMENTS) and can_gain(node)
        description.has_loops = any(map(repeats, node.walk()))
        nodes = list(node.walk())
        if description.can_gain and len(run) > 1 and costs.numpy_seconds(nodes) > costs.ENTERING_NATIVE_CODE:
            nodes = [
                each for later in build_run(builder_for(frame, sizes, run), allow_direct=True) for each in later.walk()
            ]
        description.numpy_seconds, description.compile_seconds = (
            costs.numpy_seconds(nodes),
            costs.compile_seconds(nodes),
        )
    except Exception as error:
        return Description(
            Assumptions(None), "python", [explain_failure(error).at(Span.of(frame.program.source, run[0]))]
        )
    return description
