"""Checks that a graph is well formed. A failure is a bug in the compiler."""

from collections.abc import Iterator, Sequence

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Operation, Region, Value
from graphmagic.ir.nodes import Box, Call, Python
from graphmagic.ir.types import BOOL, ArrayType, ScalarType, Type

_REGION_COUNTS = {
    operations.IF: 2,
    operations.WHILE: 3,
    operations.FOR: 2,
    operations.LOOP: 2,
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
    if operation is operations.LOOP:
        _verify_flow(node)
    for index, region in enumerate(node.regions):
        is_body = _LOOP_BODIES.get(operation) == index
        _verify_region(region, visible, is_body or (in_loop and operation is not operations.INLINE))


def verify_value_form(graph: Graph) -> None:
    """Check a graph, and those that it calls, for what `to_value_form` promises."""
    graphs = [graph]
    for each in graphs:
        verify(each)
        last = each.body.nodes[-1]
        if last.operation is not operations.RETURN:
            raise MalformedGraph(last, "ends a graph, and is not a `return`")
        for node in each.body.walk():
            if node.operation in (operations.IF, operations.LOOP):
                _verify_flow(node)
            elif isinstance(node, Call):
                callee = node.graph
                graphs += [] if callee in graphs else [callee]
                _verify_passing(node, node.inputs, callee.body.parameters)
                _verify_passing(node, callee.body.nodes[-1].inputs, node.outputs)
            elif isinstance(node, Box) or (isinstance(node, Python) and node.fallback.reason.allowed):
                continue  # `grad` keeps what prints and raises.
            elif node is not last and node.operation is not operations.YIELD:
                is_structural = type(node.operation) is Operation
                if is_structural or Effect.WRITES in node.operation.effects or len(node.output.type.members) > 1:
                    raise MalformedGraph(node, "has no place in the value form")


def _yielded(node: Node, region: Region) -> list[Value]:
    if not region.nodes or region.nodes[-1].operation is not operations.YIELD:
        raise MalformedGraph(node, "has a region that does not end in a `yield`")
    return region.nodes[-1].inputs


def _verify_flow(node: Node) -> None:
    first, second = node.regions
    _verify_passing(node, _yielded(node, second), node.outputs)
    if node.operation is operations.IF:
        _verify_passing(node, _yielded(node, first), node.outputs)
        return
    for state in node.inputs, first.parameters, second.parameters:
        _verify_passing(node, state, node.outputs)
    if [value.type for value in _yielded(node, first)] != [BOOL]:
        raise MalformedGraph(node, "tests a value that is not a bool")


def _verify_passing(node: Node, given: Sequence[Value], taken: Sequence[Value]) -> None:
    if len(given) != len(taken):
        raise MalformedGraph(node, f"passes {len(given)} values where {len(taken)} are taken")
    for source, target in zip(given, taken, strict=True):
        if not _can_be(source.type, target.type):
            raise MalformedGraph(node, f"passes {source.type} where {target.type} is taken")


def _can_be(a: Type, b: Type) -> bool:
    if isinstance(a, ArrayType) and isinstance(b, ArrayType) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
        return all(m == n or None in (m, n) for m, n in zip(a.shape, b.shape, strict=True))
    return isinstance(a, ScalarType) and a == b
