"""The route from a function's graph to a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from graphmagic.formats.errors import ExportError
from graphmagic.formats.files import write_atomically
from graphmagic.formats.lowering import lacking
from graphmagic.formats.model import Input, Model, Weight
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.ir import operations
from graphmagic.ir.graph import Effect, Graph, Node, Region, Value
from graphmagic.ir.nodes import all_nodes
from graphmagic.ir.types import UNKNOWN
from graphmagic.primitives.shapes import COPY
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.functionalize import to_value_form

FORMATS = {"MINDIR": "MindIR", "ONNX": "ONNX"}


def export_graph(graph: Graph, roles: list[Input | Weight | np.ndarray], path: Path, file_format: str) -> None:
    """Write a graph that returns one value. Raises `ExportError`, before anything is written, if it has no form."""
    title, write = FORMATS[file_format], _writer_for(file_format)
    try:
        model = _model(graph, roles)
    except TransformError as error:
        # A line of graphmagic's own only falls back after one of the user's has.
        users = [problem for problem in error.problems if not is_own_file(problem[0].source.filename)]
        raise ExportError(title, [*(users or error.problems), *lacking(graph, title)]) from None
    write_atomically(path, write(model))


def _writer_for(file_format: str) -> Callable[[Model], bytes]:
    if file_format == "ONNX":
        from graphmagic.formats.onnx_writer import write_onnx

        return write_onnx
    from graphmagic.formats.mindir.writer import write_mindir

    return write_mindir


def _model(graph: Graph, roles: list[Input | Weight | np.ndarray]) -> Model:
    nodes = [node for node in all_nodes(graph) if isinstance(node.operation, Primitive)]
    writes = any(Effect.WRITES in node.operation.effects for node in nodes)
    weights = {place: role for place, role in enumerate(roles) if writes and isinstance(role, Weight)}
    values = to_value_form(_returning_parameters(graph, list(weights)) if weights else graph)
    end = values.body.nodes[-1]
    if not end.inputs:
        raise TransformError((end.span, "The function has no result to export."))
    result, *finals = end.inputs
    updated = {
        weight: final
        for (place, weight), final in zip(weights.items(), finals, strict=True)
        if not (final.node and final.node.operation is COPY and final.node.inputs[0] is values.body.parameters[place])
    }
    end.inputs = [result, *updated.values()]
    return Model(remove_dead_code(values), roles, list(updated))


def _returning_parameters(graph: Graph, places: list[int]) -> Graph:
    """Wrap a graph so that it works on copies of some parameters, and returns those too."""
    old = graph.body.parameters
    wrapper = Graph(graph.name, Region([Value(x.type) if place in places else x for place, x in enumerate(old)]))
    writer = GraphWriter(wrapper)
    writer.span = graph.body.nodes[-1].span
    wrapper.body.nodes += [Node(COPY, [wrapper.body.parameters[place]], outputs=[old[place]]) for place in places]
    result = writer.emit(operations.INLINE, [], UNKNOWN, [Region([], graph.body.nodes)]).output
    writer.emit(operations.RETURN, [result, *(old[place] for place in places)])
    return wrapper
