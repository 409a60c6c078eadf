"""Removes from a value-form graph what no result needs: nodes, outputs of branches, and state of loops."""

from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node, Region, Value
from graphmagic.ir.nodes import Call, all_nodes, graphs_of
from graphmagic.primitives.failures import REQUIRE


def is_effect(node: Node) -> bool:
    """Say whether a node of the value form matters even if nothing uses its result."""
    return node.operation is REQUIRE or node.operation.name in ("python", "box", "setitem")


def has_effects(graph: Graph) -> bool:
    return any(map(is_effect, all_nodes(graph)))


def remove_dead_code(graph: Graph) -> Graph:
    for each in graphs_of(graph):
        _Liveness(each).sweep(each.body)
    return graph


def _columns(node: Node) -> list[list[Value]]:
    """Return the lists of a branch or a loop that have one entry for each of its outputs."""
    first, second = node.regions
    if node.operation is operations.IF:
        return [node.outputs, first.nodes[-1].inputs, second.nodes[-1].inputs]
    return [node.outputs, first.parameters, second.parameters, node.inputs, second.nodes[-1].inputs]


class _Liveness:
    def __init__(self, graph: Graph) -> None:
        nodes = list(graph.body.walk())
        owners = {inner: node for node in nodes for region in node.regions for inner in region.nodes}
        sources: dict[Value, list[Node | Value]] = {value: [node] for node in nodes for value in node.outputs}
        for node in nodes:
            for row in zip(*_columns(node), strict=True) if node.regions else ():
                for defined in row[: 1 if node.operation is operations.IF else 3]:
                    sources[defined] = [node, *row]
        self.live: set[Node | Value] = set()
        pending: list[Node | Value] = [node for node in nodes if self._is_root(node)]
        while pending:
            if (item := pending.pop()) in self.live:
                continue
            self.live.add(item)
            if isinstance(item, Value):
                pending += sources.get(item, ())
                continue
            pending += item.regions[0].nodes[-1].inputs if item.operation is operations.LOOP else item.inputs
            pending += [owners[item]] if item in owners else []

    @staticmethod
    def _is_root(node: Node) -> bool:
        if isinstance(node, Call):
            return has_effects(node.graph)
        return node.operation is operations.RETURN or is_effect(node)

    def sweep(self, region: Region) -> None:
        region.nodes = [node for node in region.nodes if node in self.live or node.operation is operations.YIELD]
        for node in region.nodes:
            if node.regions:
                kept = [output in self.live for output in node.outputs]
                for column in _columns(node):
                    column[:] = [value for value, is_kept in zip(column, kept, strict=True) if is_kept]
            for inner in node.regions:
                self.sweep(inner)
