"""Checks that a graph is well formed. A failure is a bug in the compiler."""

from collections.abc import Iterator

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.types import BOOL, Type

_REGION_COUNTS = {
    operations.IF: 2,
    operations.WHILE: 3,
    operations.FOR: 2,
    operations.INLINE: 1,
}
_LOOP_BODIES = {operations.WHILE: 1, operations.FOR: 0}


class MalformedGraph(Exception):
    def __init__(self, node: Node, problem: str) -> None:
        super().__init__(f"`{node.operation.name}` on line {node.span.line} {problem}")


def verify(graph: Graph) -> None:
    _verify_region(graph.body, set(), in_loop=False)


def _without_statements(region: Region) -> Iterator[Node]:
    """A statement only groups nodes: what it defines is visible after it."""
    for node in region.nodes:
        if node.operation is operations.STATEMENT:
            yield from _without_statements(node.regions[0])
        else:
            yield node


def _verify_region(region: Region, visible: set[Value], in_loop: bool) -> None:
    defined = list(region.parameters)
    visible.update(defined)
    nodes = list(_without_statements(region))
    for node in nodes:
        _verify_node(node, visible, in_loop)
        if node.operation in operations.TERMINATORS and node is not nodes[-1]:
            raise MalformedGraph(node, "does not end its region")
        for output in node.outputs:
            if output in visible or output.node is not node or not isinstance(output.type, Type):
                raise MalformedGraph(node, "has an output that is not its own typed value")
        defined += node.outputs
        visible.update(node.outputs)
    visible.difference_update(defined)


def _verify_node(node: Node, visible: set[Value], in_loop: bool) -> None:
    operation = node.operation
    if any(value not in visible and not isinstance(value, Constant) for value in node.inputs):
        raise MalformedGraph(node, "uses a value that is not defined there")
    if len(node.regions) != _REGION_COUNTS.get(operation, len(node.regions)):
        raise MalformedGraph(node, "has the wrong number of regions")
    if operation is operations.IF and node.inputs[0].type != BOOL:
        raise MalformedGraph(node, "tests a value that is not a bool")
    if operation in (operations.BREAK, operations.CONTINUE) and not in_loop:
        raise MalformedGraph(node, "is outside a loop")
    for index, region in enumerate(node.regions):
        is_body = _LOOP_BODIES.get(operation) == index
        _verify_region(region, visible, is_body or (in_loop and operation is not operations.INLINE))
