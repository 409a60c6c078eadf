"""Builds the graph of a call without running it, for export."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.builder import specialise
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.specialisation import Request
from graphmagic.frontend.source.definitions import is_jitted
from graphmagic.ir.graph import Graph
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.compiling import varying_paths
from graphmagic.tensors.rules.extension import TENSORS
from graphmagic.tensors.rules.subgraphs import Rejected
from graphmagic.tensors.signatures import check_inputs, dynamic_axes
from graphmagic.tensors.tensor import DYNAMIC_RANK, DYNAMIC_SIZE, Placeholder, from_data
from graphmagic.transforms.value_form.errors import TransformError


@dataclass(frozen=True)
class GraphInput:
    """`argument` is the position of the argument that holds this, and None for what the function captures."""

    name: str
    argument: int | None
    source: Any
    data: Any


@dataclass(frozen=True)
class BuiltGraph:
    graph: Graph
    inputs: list[GraphInput]


def build_graph(callee: Any, /, *arguments: object, **keywords: object) -> BuiltGraph:
    """Return the whole graph of a call, with Tensors erased to arrays and any fallback as a `python` node."""
    declared = _declared_inputs(callee)
    if declared and not any(isinstance(each, Placeholder) for each in arguments):
        check_inputs(declared, arguments)
    axes = dynamic_axes(
        [
            each if isinstance(each, Placeholder) or not declared else declared[index]
            for index, each in enumerate(arguments)
        ]
    )
    roots, start = (callee, *map(_with_data, arguments), *keywords.values()), Path()
    request = Request(roots, start, varying_paths(start, axes), may_pin=False)
    try:
        built = specialise(request, TENSORS, lambda builder: builder.build_call(tuple(keywords)))
    except Rejected as rejected:
        raise rejected.error from None
    except Unsupported as problem:
        raise TransformError((NOWHERE, f"The function has no graph. {problem}")) from None
    inputs = []
    for index, each in enumerate(built.inputs):
        first, source = each.source.lineage()[0], each.source.read(roots)
        argument = first.key - 1 if first.step == "item" and 0 < first.key <= len(arguments) else None
        inputs.append(GraphInput(getattr(source, "name", f"input{index}"), argument, source, each.data.read(roots)))
    return BuiltGraph(built.graph, inputs)


def _declared_inputs(callee: object) -> tuple[Any, ...] | None:
    if isinstance(callee, Cell):
        return callee.get_inputs()
    return vars(callee).get("_signature") if is_jitted(callee) else None


def _with_data(argument: object) -> Any:
    if not isinstance(argument, Placeholder):
        return argument
    if argument.shape == DYNAMIC_RANK:
        raise ValueError("a graph has a fixed rank: give a shape such as [None, None]")
    data = np.zeros([2 if size == DYNAMIC_SIZE else size for size in argument.shape], argument.dtype)
    return data if argument.is_array else from_data(data)
