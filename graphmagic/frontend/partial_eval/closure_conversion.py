"""Finishes the graphs that the builder wrote: wrappers are erased, and outer values become parameters."""

from graphmagic.frontend.partial_eval.virtual_objects import is_virtual
from graphmagic.frontend.partial_eval.wrapping import RETYPE, erase
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value, free_values
from graphmagic.ir.nodes import Call, all_nodes, graphs_of
from graphmagic.ir.types import NONE
from graphmagic.passes.cleanup import remove_dead_stores


def finish_graph(graph: Graph, finished: set[Graph]) -> list[Value]:
    """Finish a graph and those that it calls. Return the outer values that its new last parameters stand for."""
    remove_dead_stores(graph)
    graphs = [each for each in graphs_of(graph) if each not in finished]
    used = {value for node in all_nodes(graph) for value in node.inputs}
    for each in graphs:
        _remove_unused(each.body, used)
    captured = _capture(graphs)
    for each in graphs:
        renamed = {value: Value(value.type) for value in captured[each]}
        each.body.parameters += renamed.values()
        _erase(each.body, renamed)
    finished.update(graphs)
    return captured[graph]


def _remove_unused(region: Region, used: set[Value]) -> None:
    """Drop the tuples that were only ever taken apart again, so that they hold on to nothing."""

    def is_unused(node: Node) -> bool:
        is_silent = node.operation.effects is Effect.NONE and not node.regions
        return is_silent and bool(node.outputs) and used.isdisjoint(node.outputs)

    region.nodes = [node for node in region.nodes if not is_unused(node)]
    for node in region.nodes:
        for inner in node.regions:
            _remove_unused(inner, used)


def _capture(graphs: list[Graph]) -> dict[Graph, list[Value]]:
    captured: dict[Graph, list[Value]] = {graph: [] for graph in graphs}
    calls = [node for graph in graphs for node in graph.body.walk() if isinstance(node, Call)]
    is_growing = True
    while is_growing:
        is_growing = False
        for graph in graphs:
            new = [value for value in free_values(graph.body) if value not in captured[graph]]
            captured[graph] += new
            for call in calls:
                if new and call.graph is graph:
                    call.inputs, is_growing = call.inputs + new, True
    return captured


def _erase(region: Region, renamed: dict[Value, Value]) -> None:
    def plain(value: Value) -> Value:
        if isinstance(value, Constant):
            return Constant(NONE, None, None) if is_virtual(value.value) else value
        return renamed.get(value, value)

    for value in region.parameters:
        value.type = erase(value.type)
    for node in region.nodes:
        node.inputs = [plain(value) for value in node.inputs]
        if node.operation is RETYPE:
            renamed[node.output] = node.inputs[0]
        for value in node.outputs:
            value.type = erase(value.type)
        for inner in node.regions:
            _erase(inner, renamed)
    region.nodes = [node for node in region.nodes if node.operation is not RETYPE]
