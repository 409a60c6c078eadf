"""Removes what the front end wrote in case it would be needed."""

from collections.abc import Iterator

from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node, Region


def graphs_of(graph: Graph) -> list[Graph]:
    """Return a graph and all those that it calls."""
    graphs = [graph]
    for each in graphs:
        called = {node.attributes["graph"]: None for node in each.body.walk() if node.operation is operations.CALL}
        graphs.extend(callee for callee in called if callee not in graphs)
    return graphs


def all_nodes(graph: Graph) -> Iterator[Node]:
    return (node for each in graphs_of(graph) for node in each.body.walk())


def remove_dead_stores(graph: Graph) -> None:
    """Drop the stores to private variables whose every use was forwarded, so their arrays need never exist."""
    loaded = {node.attributes["variable"] for node in all_nodes(graph) if node.operation is operations.LOAD}

    def is_dead(node: Node) -> bool:
        return (
            node.operation is operations.STORE
            and (stored := node.attributes["variable"]).private
            and stored not in loaded
        )

    def sweep(region: Region) -> None:
        region.nodes = [node for node in region.nodes if not is_dead(node)]
        for node in region.nodes:
            for inner in node.regions:
                sweep(inner)

    for each in graphs_of(graph):
        sweep(each.body)
