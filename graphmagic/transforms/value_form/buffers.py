"""The last pass before code is generated: a scatter into an array that nothing else needs is done in place.

So a loop that fills an array, such as a gradient's tape, takes constant time for each element.
"""

from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node, Region, Value
from graphmagic.ir.nodes import all_nodes, graphs_of
from graphmagic.ir.types import ArrayType, ScalarType, shape_of
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, basic_steps
from graphmagic.primitives.inference import is_display
from graphmagic.primitives.scattering import INDEX_ADD, INDEX_SET
from graphmagic.primitives.shapes import DIMENSION
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.replay import STRUCTURES, captured_values, decompose, leaf_values, results_of

_ALLOCATORS = frozenset(
    {"zeros", "ones", "empty", "full", "zeros_like", "ones_like", "empty_like", "full_like", "array", "arange"}
    | {"copy", "concatenate", "stack", "matmul", "index_set", "index_add"}
)


def reuse_buffers(graph: Graph) -> Graph:
    """Return the equal of a value-form graph that may have `setitem` nodes, and so must be run in order."""
    if not any(map(_can_be_in_place, all_nodes(graph))):
        return graph
    graph = decompose(graph, lambda node: False)
    for each in graphs_of(graph):
        _Reuse(each).region(each.body, set(), [])
    return graph


def _scattered_into(graph: Graph) -> set[Value]:
    """Return the values whose memory a scatter could take over, directly or after a branch or a loop."""
    nodes = list(graph.body.walk())
    wanted = {node.inputs[0] for node in nodes if _can_be_in_place(node)}
    count = None
    while count != len(wanted):
        count = len(wanted)
        for node in reversed(nodes):
            for index, output in enumerate(node.outputs if node.regions else ()):
                first, second = node.regions
                if node.operation is operations.IF and output in wanted:
                    wanted.update((results_of(first)[index], results_of(second)[index]))
                elif node.operation is operations.LOOP and second.parameters[index] in wanted:
                    wanted.update((node.inputs[index], results_of(second)[index]))
    return wanted


def _can_be_in_place(node: Node) -> bool:
    if node.operation is INDEX_ADD:
        return basic_steps(len(shape_of(node.output.type)), node.inputs[1].type) is not None
    return node.operation is INDEX_SET


def _used_by(node: Node) -> list[Value]:
    if node.operation is DIMENSION or (node.operation in STRUCTURES and node.operation.name != "field"):
        return []
    return [leaf for value in node.inputs for leaf in leaf_values(value)] + captured_values(*node.regions)


class _Reuse:
    """A region owns an array if it may overwrite it once its own nodes have no more use for it or for a view of it."""

    def __init__(self, graph: Graph) -> None:
        self.writer, self.wanted = GraphWriter(graph), _scattered_into(graph)
        self.sources: dict[Value, set[Value]] = {}  # The values that one may be a view of.
        self.renamed: dict[Value, Value] = {}

    def memory_of(self, values: list[Value]) -> list[Value]:
        return [each for value in values for each in (value, *self.sources.get(value, ()))]

    def region(self, region: Region, owned: set[Value], given_away: list[int]) -> None:
        """Rewrite a region. What it yields at the positions `given_away` is memory that nothing else has."""
        nodes, region.nodes = region.nodes, []
        uses = [_used_by(node) for node in nodes]
        last_use = {value: index for index, used in enumerate(uses) for value in used}
        with self.writer.inside(region):
            for index, node in enumerate(nodes):
                self.writer.span = node.span
                free = {value for value in uses[index] if value in owned and last_use[value] == index}
                if free & self.wanted or node.operation is operations.YIELD:
                    views = [value for value in self.sources if last_use.get(value, -1) >= index]
                    free -= {source for view in views for source in self.sources[view]}
                is_in_the_way = self._is_row_in_the_way(node, last_use)
                self.node(node, uses[index], free, given_away, owned)
                if is_in_the_way:
                    self.renamed[node.output] = self.writer.apply("copy", node.output)
                    del self.sources[node.output]

    def _is_row_in_the_way(self, node: Node, last_use: dict[Value, int]) -> bool:
        """Copying a row that is still needed costs less than copying the array that is about to be overwritten."""
        if node.operation is not GETITEM or (base := node.inputs[0]) not in self.wanted:
            return False
        is_lower = 0 < len(shape_of(node.output.type)) < len(shape_of(base.type))
        return is_lower and last_use.get(node.output, -1) >= last_use[base]

    def take(self, value: Value, is_free: bool) -> Value:
        current = self.renamed.get(value, value)
        return current if is_free or not isinstance(value.type, ArrayType) else self.writer.apply("copy", current)

    def node(self, node: Node, used: list[Value], free: set[Value], given_away: list[int], owned: set[Value]) -> None:
        operation, old = node.operation, node.inputs
        node.inputs = [self.renamed.get(value, value) for value in old]
        taken: list[int] = []
        if operation is operations.LOOP:
            test, body = node.regions
            taken = [index for index, parameter in enumerate(body.parameters) if parameter in self.wanted]
            self.region(test, set(), [])
            self.region(body, {body.parameters[index] for index in taken}, taken)
        elif operation is operations.IF:
            taken = [index for index, output in enumerate(node.outputs) if output in self.wanted]
            for branch in node.regions:
                self.region(branch, free & self.wanted, taken)
        self.writer.span = node.span
        for index in given_away if operation is operations.YIELD else taken if operation is operations.LOOP else ():
            node.inputs[index] = self.take(old[index], old[index] in free and used.count(old[index]) == 1)
        if _can_be_in_place(node):
            self._scatter(node, self.take(old[0], old[0] in free))
        else:
            self.writer.region.nodes.append(node)
        is_new = isinstance(operation, Elementwise) or operation.name in _ALLOCATORS
        for index, output in enumerate(node.outputs):
            if is_new or index in taken:
                owned.add(output)
            elif not isinstance(output.type, ScalarType) and not is_display(output):
                self.sources[output] = set(self.memory_of(used))

    def _scatter(self, node: Node, target: Value) -> None:
        _, key, value = node.inputs
        if node.operation is INDEX_ADD:
            value = self.writer.apply("op.add", self.writer.apply("getitem", target, key), value)
        self.writer.apply("setitem", target, key, value)
        self.renamed[node.output] = target
