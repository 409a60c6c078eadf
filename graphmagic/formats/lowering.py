"""Rewrites a graph in value form into the portable form, and finds every line that has none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphmagic.formats.errors import Missing, Problem
from graphmagic.formats.model import Model
from graphmagic.formats.portable import PortableWriter, array_type, tensor
from graphmagic.formats.rules import Rewriter, as_tensor, rule_for
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.nodes import Call, Python, all_nodes
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, Type, shape_of
from graphmagic.primitives.batches import NoRule
from graphmagic.primitives.inference import dtype_of
from graphmagic.primitives.symbols import map_parts, trace
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.dead_code import remove_dead_code

_CONTROL = frozenset({operations.IF, operations.LOOP, operations.CALL})
_GONE_FROM_VALUE_FORM = frozenset(
    {"setitem", "update", "into", "add_at", "range", "enumerate", "zip", "reversed", "product", "len"}
)


def lower(model: Model, file_format: str) -> tuple[Graph, list[Problem]]:
    """Constants stop being parameters. The first result may be a `tuple` node, and nothing else is."""
    lowering = _Lowering(file_format)
    for parameter, role in zip(model.graph.body.parameters, model.roles, strict=True):
        if isinstance(role, np.ndarray):
            lowering.values[parameter] = tensor(role)
    graph = lowering.graph_for(model.graph)
    return (graph if lowering.problems else remove_dead_code(graph)), lowering.problems


def lacking(graph: Graph, file_format: str) -> list[Problem]:
    """Find what no rule covers in a graph that has no value form, so that one refusal lists every line."""
    problems = []
    for node in all_nodes(graph):
        primitive = node.operation
        if isinstance(node, Python) and node.fallback.reason is reasons.RAISE:
            problems.append((node.span, f"{file_format} has no way to raise an exception"))
        elif isinstance(primitive, Primitive) and not (
            rule_for(primitive) or primitive.composite or primitive.name in _GONE_FROM_VALUE_FORM
        ):
            problems.append((node.span, f"{file_format} has no {_subject(primitive)}"))
    return problems


def _subject(primitive: Primitive) -> str:
    return f"operation for `{primitive.name.removeprefix('builtin.')}`"


def _tensor_type(type_: Type) -> ArrayType:
    return ArrayType(np.result_type(*map(dtype_of, type_.members)), shape_of(type_.members[0]))


class _Lowering(Rewriter):
    def __init__(self, file_format: str) -> None:
        self.file_format = file_format
        self.writer = PortableWriter(Graph(""))
        self.problems: list[Problem] = []
        self.values: dict[Value, Any] = {}
        self.graphs: dict[Graph, Graph] = {}

    def graph_for(self, graph: Graph) -> Graph:
        if graph not in self.graphs:
            self.graphs[graph] = Graph(graph.name)
            self.graphs[graph].body = self.region(graph.body)
        return self.graphs[graph]

    def region(self, region: Region, results: Sequence[Value] = ()) -> Region:
        """`results` are the values that what it yields will become."""
        lowered = Region()
        for parameter in region.parameters:
            if not isinstance(self.values.get(parameter), Constant):
                self.values[parameter] = Value(_tensor_type(parameter.type))
                lowered.parameters.append(self.values[parameter])
        span = self.writer.span
        with self.writer.inside(lowered):
            *nodes, last = region.nodes
            for node in nodes:
                self.node(node)
            self.writer.span = last.span
            self.writer.emit(last.operation, self.crossing(last.inputs, results))
        self.writer.span = span
        return lowered

    def crossing(self, values: Sequence[Value], receivers: Sequence[Value] = ()) -> list[Value]:
        lowered = [self.packed(self.use(value)) for value in values]
        for place, receiver in enumerate(receivers):
            lowered[place] = self.writer.cast(lowered[place], _tensor_type(receiver.type).dtype)
        return lowered

    def packed(self, result: Any) -> Value:
        if type(result) in (tuple, list):
            items = [self.packed(item) for item in result]
            return self.writer.apply("tuple", *items) if items else self.packed(None)
        if not isinstance(result, Value):
            self.problems.append((self.writer.span, "a result must be an array, a number or a tuple of them"))
            return tensor(0)
        return result

    def use(self, value: Value) -> object:
        if not isinstance(value, Constant):
            return self.values[value]
        return map_parts(lambda part: as_tensor(part) if _is_number(part) else part, value.value)

    def node(self, node: Node) -> None:
        self.writer.span = node.span
        if not isinstance(node.operation, Primitive):
            self.control(node)
            return
        try:
            self.primitive(node)
        except Missing as missing:
            self.problems.append((node.span, f"{self.file_format} has no {missing}"))
            self.values[node.output] = _stand_in(node.output.type)

    def control(self, node: Node) -> None:
        inputs = self.crossing(node.inputs, node.outputs if node.operation is operations.LOOP else ())
        graph = self.graph_for(node.graph) if isinstance(node, Call) else None
        tests = node.regions[:1] if node.operation is operations.LOOP else []
        regions = [self.region(region, () if region in tests else node.outputs) for region in node.regions]
        lowered = self.writer.add(Call(inputs, graph=graph) if graph else Node(node.operation, inputs, regions=regions))
        for output in node.outputs:
            self.values[output] = lowered.add_output(_tensor_type(output.type))

    def primitive(self, node: Node) -> None:
        primitive = node.operation
        assert isinstance(primitive, Primitive)
        try:
            if rule := rule_for(primitive):
                result = rule(self, node, *map(self.use, node.inputs), **node.attributes)
            elif primitive.composite:
                result = self.follow(primitive.composite, node.inputs, node.attributes)
            else:
                raise Missing(_subject(primitive))
        except (Unsupported, NoRule):
            raise Missing(f"{_subject(primitive)} with these arguments") from None
        if isinstance(result, Value) and isinstance(node.output.type, ArrayType | ScalarType):
            result = self.writer.cast(result, node.output.type.dtype)
            if result.node and result.node.operation not in _CONTROL:
                sizes = zip(array_type(result).shape, shape_of(node.output.type), strict=True)
                result.type = replace(array_type(result), shape=tuple(m if m is not None else n for m, n in sizes))
        self.values[node.output] = result

    def follow(self, function: Callable[..., object], inputs: Sequence[Value], options: dict[str, object]) -> Any:
        """Lower what a NumPy function does to values of the graph."""
        scratch = GraphWriter(Graph(""))
        result = trace(scratch, function, *inputs, **options)
        for node in scratch.region.nodes:
            self.primitive(node)
        return self.use(result)

    def formula(self, function: Callable[..., object], /, *operands: Value, **options: object) -> Value:
        stand_ins = [Value(operand.type) for operand in operands]
        self.values.update(zip(stand_ins, operands, strict=True))
        return self.follow(function, stand_ins, options)


def _is_number(part: object) -> bool:
    return isinstance(part, int | float | complex | np.generic | np.ndarray)


def _stand_in(type_: Type) -> object:
    """Make something to go on with after a problem, so that the later lines are checked too."""
    if isinstance(type_, TupleType):
        return tuple(map(_stand_in, type_.items))
    return Value(_tensor_type(type_)) if isinstance(type_.members[0], ArrayType | ScalarType) else None
