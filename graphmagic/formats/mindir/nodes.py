"""Writes the portable form's nodes as MindSpore's operators.

MindIR has only functions. A branch is `Switch` over two `Partial` nodes, and a loop is a tail call. A function
cannot see the values around it, so it takes them as further inputs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.formats.mindir.messages import MessageWriter, Named, abstract_of, literal_fields
from graphmagic.formats.portable import INDEX, array_type
from graphmagic.formats.table import ELEMENTWISE, REDUCTIONS
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value, free_values
from graphmagic.ir.nodes import Call
from graphmagic.ir.types import INT, ArrayType, TupleType

_LONGEST_RANGE = 2**31 - 1


def _results_abstract(values: Sequence[Value]) -> object:
    return abstract_of(values[0].type if len(values) == 1 else TupleType(tuple(value.type for value in values)))


class NodeWriter(MessageWriter):
    """Has a method `write_<name>` for each portable operation. It takes the node and its inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.functions: dict[Graph, str] = {}

    def run(self, region: Region) -> list[Named]:
        """Write a region's nodes, and return what it ends with."""
        for node in region.nodes[:-1]:
            result = getattr(self, f"write_{node.operation.name}")(node, *node.inputs, **node.attributes)
            if len(node.outputs) == 1:
                self.values[node.output] = result
            else:
                for place, output in enumerate(node.outputs):
                    self.values[output] = self.operator("TupleGetItem", output.type, result, place)
        return [self.use(value) for value in region.nodes[-1].inputs]

    def write_if(self, node: Node, condition: Value) -> Named:
        branches = [(self.name_for("branch"), free_values(region)) for region in node.regions]
        for region, (name, bound) in zip(node.regions, branches, strict=True):
            with self.defining(name, bound):
                self.finish(self.run(region))
        return self.switch(condition, _results_abstract(node.outputs), *branches)

    def write_loop(self, node: Node, *first: Value) -> Named:
        test, body = node.regions
        outer, result = free_values(test, body), _results_abstract(node.outputs)
        header, step, after = self.name_for("test"), self.name_for("body"), self.name_for("after")
        with self.defining(header, [*test.parameters, *outer]):
            self.function.attribute.add(name="is_while_header", **literal_fields(True))
            (goes_on,) = self.run(test)
            self.finish([self.switch(goes_on, result, (step, [*test.parameters, *outer]), (after, test.parameters))])
        with self.defining(step, [*body.parameters, *outer]):
            self.finish([self.call(header, result, [*self.run(body), *outer])])
        with self.defining(after, test.parameters):
            self.finish(test.parameters)
        return self.call(header, result, [*first, *outer])

    def write_call(self, node: Call, *arguments: Value) -> Named:
        graph = node.graph
        if graph not in self.functions:
            self.functions[graph] = self.name_for("function")
            with self.defining(self.functions[graph], graph.body.parameters):
                self.finish(self.run(graph.body))
        return self.call(self.functions[graph], _results_abstract(node.outputs), arguments)

    def write_tuple(self, node: Node, *items: Value) -> Named:
        return self.tuple_of(items)

    def write_elementwise(self, node: Node, *operands: Value, function: str) -> Named:
        if function == "stop_gradient":  # MindSpore has no kernel for `StopGradient`, and ignores this attribute.
            return self.operator("Identity", node.output.type, *operands, stops_gradient=True)
        return self.operator(ELEMENTWISE[function].name_in("MindIR"), node.output.type, *operands)

    def write_cast(self, node: Node, x: Value) -> Named:
        return self.operator("Cast", node.output.type, x, array_type(node.output).dtype)

    def write_where(self, node: Node, *operands: Value) -> Named:
        return self.operator("Select", node.output.type, *operands)

    def number(self, size: Value | int) -> Any:
        if isinstance(size, Constant):
            return int(size.value)
        return size if isinstance(size, int) else self.operator("TensorToScalar", INT, size)

    def numbers_of(self, sizes: Sequence[Value | int]) -> object:
        items = tuple(map(self.number, sizes))
        return items if all(isinstance(item, int) for item in items) else self.tuple_of(items)

    def write_dimension(self, node: Node, x: Value, axis: int) -> Named:
        shape = self.operator("Shape", TupleType((INT,) * array_type(x).ndim), x)
        return self.operator("ScalarToTensor", node.output.type, self.operator("TupleGetItem", INT, shape, axis), INDEX)

    def write_reshape(self, node: Node, x: Value, *sizes: Value) -> Named:
        return self.operator("Reshape", node.output.type, x, self.numbers_of(sizes))

    def write_broadcast(self, node: Node, x: Value, *sizes: Value) -> Named:
        if not array_type(x).ndim:  # `BroadcastTo` fails in MindSpore if the result is empty.
            return self.operator("FillV2", node.output.type, self.numbers_of(sizes), x)
        return self.operator("BroadcastTo", node.output.type, x, self.numbers_of(sizes))

    def write_expand(self, node: Node, x: Value, axis: int) -> Named:
        return self.operator("ExpandDims", node.output.type, x, axis)

    def write_squeeze(self, node: Node, x: Value, axis: int) -> Named:
        return self.operator("Squeeze", node.output.type, x, (axis,))

    def write_transpose(self, node: Node, x: Value, order: tuple[int, ...]) -> Named:
        return self.operator("Transpose", node.output.type, x, order)

    def write_concatenate(self, node: Node, *parts: Value, axis: int) -> Named:
        return self.operator("Concat", node.output.type, self.tuple_of(parts), axis)

    def write_arange(self, node: Node, *bounds: Value) -> Named:
        return self.operator("Range", node.output.type, *map(self.number, bounds), _LONGEST_RANGE)

    def write_slice(self, node: Node, x: Value, start: Value, stop: Value, axis: int, stride: int) -> Named:
        bounds = [self.numbers_of([*[0] * axis, bound]) for bound in (start, stop)]
        whole = 2**axis - 1  # A bit for each earlier axis, whose bounds are to be ignored.
        return self.operator("StridedSlice", node.output.type, x, *bounds, (*[1] * axis, stride), whole, whole, 0, 0, 0)

    def write_take(self, node: Node, x: Value, indices: Value, axis: int) -> Named:
        return self.operator("Gather", node.output.type, x, indices, axis, 0)

    def write_gather(self, node: Node, x: Value, indices: Value) -> Named:
        return self.operator("GatherNd", node.output.type, x, indices)

    def write_scatter(self, node: Node, *operands: Value, adds: bool) -> Named:
        return self.operator("TensorScatterAdd" if adds else "TensorScatterUpdate", node.output.type, *operands)

    def write_argwhere(self, node: Node, mask: Value) -> Named:
        return self.operator("NonZero", node.output.type, mask)

    def write_reduce(self, node: Node, x: Value, function: str, axes: tuple[int, ...], keeps: bool) -> Named:
        skips = [False] if function == "sum" else []
        return self.operator(REDUCTIONS[function].name_in("MindIR"), node.output.type, x, axes, keeps, *skips)

    def write_position(self, node: Node, x: Value, axis: int, largest: bool) -> Named:
        return self.operator("Argmax" if largest else "Argmin", node.output.type, x, axis, INDEX)

    def write_cumsum(self, node: Node, x: Value, axis: int) -> Named:
        return self.operator("CumSum", node.output.type, x, axis, False, False)

    def write_cumprod(self, node: Node, x: Value, axis: int) -> Named:
        return self.operator("CumProd", node.output.type, x, axis, False, False)

    def write_sort(self, node: Node, x: Value, axis: int, positions: bool) -> Named:
        parts = (x.type, ArrayType(np.dtype(np.int32), array_type(x).shape))
        both = self.operator("Sort", TupleType(parts), x, axis=axis, descending=False)
        part = self.operator("TupleGetItem", parts[positions], both, int(positions))
        return self.operator("Cast", node.output.type, part, INDEX) if positions else part

    def write_matmul(self, node: Node, a: Value, b: Value) -> Named:
        if array_type(a).ndim == array_type(b).ndim == 2:
            return self.operator("MatMul", node.output.type, a, b, False, False)
        return self.operator("MatMulExt", node.output.type, a, b)
