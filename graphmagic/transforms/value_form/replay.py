"""Writes a value-form graph again, node by node. Every transform is a variation on this."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value, free_values
from graphmagic.ir.nodes import Call
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import is_numeric, shape_of
from graphmagic.primitives.batches import NoRule
from graphmagic.primitives.inference import is_display
from graphmagic.primitives.structures import FIELD, LIST, SLICE, TUPLE
from graphmagic.primitives.symbols import to_symbol, to_value, trace, write
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.control import (
    add_again,
    add_with_outputs,
    convert,
    keep_sizes,
    write_if,
    write_loop,
)
from graphmagic.transforms.value_form.dead_code import has_effects, is_effect, remove_dead_code
from graphmagic.transforms.value_form.errors import TransformError

STRUCTURES = (TUPLE, LIST, SLICE, FIELD)


def results_of(region: Region) -> list[Value]:
    return region.nodes[-1].inputs


def leaf_values(value: Value) -> list[Value]:
    """Look through the nodes that only group values."""
    return (
        [leaf for item in value.node.inputs for leaf in leaf_values(item)]
        if value.node and is_display(value)
        else [value]
    )


def captured_values(*regions: Region) -> list[Value]:
    """Return the numbers and arrays from outside that these regions use, also as items of a tuple."""
    leaves = (leaf for value in free_values(*regions) for leaf in leaf_values(value))
    return [leaf for leaf in dict.fromkeys(leaves) if not isinstance(leaf, Constant)]


def expansion(node: Node) -> Region:
    """Return a region that uses a node's inputs and yields its result, by its primitive's `composite` rule."""
    assert isinstance(node.operation, Primitive) and node.operation.composite
    writer = GraphWriter(Graph(node.operation.name))
    writer.span = node.span
    result = trace(writer, node.operation.composite, *node.inputs, **node.attributes)
    if is_numeric(node.output.type):
        keep_sizes(writer, result, shape_of(node.output.type))
        result = convert(writer, result, node.output.type)
    writer.emit(operations.YIELD, [result])
    return writer.region


@contextmanager
def blaming(node: Node, action: str) -> Iterator[None]:
    """Turn a rule's refusal into an error that names the user's line."""
    try:
        yield
    except NoRule as problem:
        raise TransformError((node.span, f"Cannot {action} {problem}.")) from None
    except Unsupported as problem:
        raise TransformError((node.span, f"Cannot {action} `{node.operation.name}`. {problem}")) from None


class _Unmoved(dict[Value, object]):
    def __init__(self, writer: GraphWriter) -> None:
        self.writer = writer

    def __missing__(self, value: Value) -> object:
        return to_symbol(self.writer, value)


class Replay:
    """`known` maps values of the old graph to Symbols of the new one. Without `effects`, nothing prints or raises."""

    def __init__(self, writer: GraphWriter, effects: bool = True) -> None:
        self.writer, self.effects = writer, effects
        self.known: dict[Value, object] = {}
        self.copies: dict[object, Graph] = {}

    @classmethod
    def aside(cls, node: Node) -> Self:
        """Return one that writes a new region of the old graph, to stand in for the node as an expansion does."""
        replay = cls(GraphWriter(Graph(node.operation.name)), effects=False)
        replay.writer.span, replay.known = node.span, _Unmoved(replay.writer)
        return replay

    def yielded(self, results: Sequence[Any]) -> Region:
        self.writer.emit(operations.YIELD, self.values(results))
        return self.writer.region

    def for_graph(self, graph: Graph) -> Self:
        other = copy.copy(self)
        other.writer, other.known = GraphWriter(graph), {}
        return other

    def read(self, value: Value) -> Any:
        if isinstance(value, Constant):
            return to_symbol(self.writer, value)
        if value.node and is_display(value):
            items = [self.read(item) for item in value.node.inputs]
            return (
                slice(*items) if value.node.operation is SLICE else items if value.node.operation is LIST else (*items,)
            )
        return self.known[value]

    def read_all(self, values: Sequence[Value]) -> list[Any]:
        return [self.read(value) for value in values]

    def run(self, region: Region, *arguments: Any) -> list[Any]:
        self.known.update(zip(region.parameters, arguments, strict=True))
        for node in region.nodes[:-1]:
            if node.operation is FIELD:
                self.known[node.output] = self.read(node.inputs[0])[node.attributes["index"]]
            elif node.operation not in STRUCTURES and (self.effects or not is_effect(node)):
                self.writer.span = node.span
                handle = (
                    self.on_primitive
                    if isinstance(node.operation, Primitive)
                    else getattr(self, f"on_{node.operation}")
                )
                self.known.update(zip(node.outputs, handle(node, *self.read_all(node.inputs)), strict=True))
        self.writer.span = region.nodes[-1].span
        return self.read_all(results_of(region))

    def values(self, symbols: Sequence[Any]) -> list[Value]:
        return [to_value(self.writer, each) for each in symbols]

    def symbols(self, values: Sequence[Value]) -> list[Any]:
        return [to_symbol(self.writer, each) for each in values]

    def on_primitive(self, node: Node, *operands: Any) -> list[object]:
        assert isinstance(node.operation, Primitive)
        with blaming(node, "transform"):
            result = write(self.writer, node.operation, self.values(operands), node.attributes)
        keep_sizes(self.writer, result, shape_of(node.output.type))
        return self.symbols([result])

    def on_python(self, node: Node, *operands: object) -> list[Any]:
        return add_again(self.writer, node, self.values(operands))

    on_box = on_python

    def on_if(self, node: Node, test: object) -> list[object]:
        then, otherwise = node.regions
        return write_if(self.writer, test, lambda: self.run(then), lambda: self.run(otherwise))

    def on_loop(self, node: Node, *state: object) -> list[object]:
        test, body = node.regions
        ask, step = lambda *now: self.run(test, *now)[0], lambda *now: self.run(body, *now)
        return write_loop(self.writer, state, ask, step, [output.type for output in node.outputs])

    def on_call(self, node: Call, *arguments: Any) -> list[object]:
        return self.call(self.callee(node.graph), arguments, [output.type for output in node.outputs])

    def call(self, graph: Graph, arguments: Sequence[Any], types: Sequence[Any]) -> list[Any]:
        pairs = zip(self.values(arguments), graph.body.parameters, strict=True)
        inputs = [convert(self.writer, value, parameter.type) for value, parameter in pairs]
        return self.symbols(add_with_outputs(self.writer, Call(inputs, graph=graph), types))

    def give(self, results: Sequence[Any], types: Sequence[Any]) -> None:
        """End a graph that is called."""
        pairs = zip(self.values(results), types, strict=True)
        self.writer.emit(operations.RETURN, [convert(self.writer, *pair) for pair in pairs])

    def callee(self, graph: Graph) -> Graph:
        return graph if self.effects or not has_effects(graph) else self.copy_of(graph)

    def copy_of(self, graph: Graph) -> Graph:
        if graph not in self.copies:
            self.copies[graph] = new = blank_copy(graph)
            new.backward = graph.backward
            inner = self.for_graph(new)
            inner.writer.emit(
                operations.RETURN, inner.values(inner.run(graph.body, *inner.symbols(new.body.parameters)))
            )
        return self.copies[graph]


def blank_copy(graph: Graph) -> Graph:
    return Graph(graph.name, Region([Value(parameter.type) for parameter in graph.body.parameters]))


class _Decomposition(Replay):
    wanted: Callable[[Node], bool]

    def callee(self, graph: Graph) -> Graph:
        return self.copy_of(graph)

    def on_primitive(self, node: Node, *operands: Any) -> list[object]:
        if getattr(node.operation, "composite", None) is None or not self.wanted(node):
            return super().on_primitive(node, *operands)
        with blaming(node, "rewrite"):
            return self.run(expansion(node))


def decompose(graph: Graph, wanted: Callable[[Node], bool]) -> Graph:
    """Return a copy in which each wanted node that has a `composite` rule is written in simpler primitives."""
    replay = _Decomposition(GraphWriter(graph))
    replay.wanted = wanted
    return remove_dead_code(replay.copy_of(graph))
