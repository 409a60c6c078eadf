"""Removes what the front end wrote in case it would be needed."""

from graphmagic.ir.graph import Graph, Node, Region
from graphmagic.ir.nodes import Load, Store, all_nodes, graphs_of


def remove_dead_stores(graph: Graph) -> None:
    """Drop the stores to private variables whose every use was forwarded, so their arrays need never exist."""
    loaded = {node.variable for node in all_nodes(graph) if isinstance(node, Load)}

    def is_dead(node: Node) -> bool:
        return isinstance(node, Store) and node.variable.private and node.variable not in loaded

    def sweep(region: Region) -> None:
        region.nodes = [node for node in region.nodes if not is_dead(node)]
        for node in region.nodes:
            for inner in node.regions:
                sweep(inner)

    for each in graphs_of(graph):
        sweep(each.body)
