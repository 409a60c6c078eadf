"""Writes a model as ONNX."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.formats.errors import ExportError, Missing, Problem
from graphmagic.formats.lowering import lower
from graphmagic.formats.model import Input, Model, Weight
from graphmagic.formats.onnx_arithmetic import Arithmetic
from graphmagic.formats.portable import INDEX, TRUTH, array_type
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.nodes import Call
from graphmagic.ir.spans import NOWHERE

try:
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("exporting to ONNX needs the onnx package. Install it with: pip install onnx") from error

OPSET = 18
IR_VERSION = 8
LARGEST_FILE = 2**31 - 2**20  # Protobuf's limit, less room for the rest of the model.
FRAMING = 8  # Bytes around a message.
DEEPEST_NESTING = 30  # Each branch or loop takes three of protobuf's 100 levels.
_TOO_LARGE = "the arrays take more than 2 GiB, the most that one ONNX file holds"


def write_onnx(model: Model) -> bytes:
    """Raises `ExportError` with every line that ONNX cannot hold."""
    arrays = (role.data if isinstance(role, Weight) else role for role in model.roles if not isinstance(role, Input))
    if sum(array.nbytes for array in arrays) > LARGEST_FILE:
        raise ExportError("ONNX", [(NOWHERE, _TOO_LARGE)])
    graph, problems = lower(model, "ONNX")
    for weight, value in zip(model.updated, model.graph.body.nodes[-1].inputs[1:], strict=True):
        problems.append((value.node.span if value.node else NOWHERE, f"ONNX cannot change the Parameter {weight.name}"))
    writer = _Writer(problems)
    roles = [role for role in model.roles if not isinstance(role, np.ndarray)]
    main = writer.main(graph, roles)
    if problems:
        raise ExportError("ONNX", problems)
    message = helper.make_model(
        main,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="graphmagic",
    )
    return message.SerializeToString()


def _code(dtype: np.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


def _leaves(value: Value) -> list[Value]:
    """Only a `tuple` groups values here: the portable form's `slice` is an array."""
    if value.node and value.node.operation.name == "tuple":
        return [leaf for item in value.node.inputs for leaf in _leaves(item)]
    return [value]


class _Writer(Arithmetic):
    """Has a method `write_<name>` for each portable operation. It takes the node and its inputs' names."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = problems
        self.names: dict[Value, str] = {}
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []
        self.constants: dict[tuple[Any, ...], str] = {}
        self.taken: set[str] = set()
        self.used: set[str] = set()
        self.numbers = itertools.count()
        self.inlining: list[Graph] = []
        self.depth = 0

    def main(self, graph: Graph, roles: Sequence[Input | Weight]) -> Any:
        inputs = []
        for value, role in zip(graph.body.parameters, roles, strict=True):
            name = self.names[value] = self.unique(role.name)
            if isinstance(role, Weight):
                self.initializers.append(numpy_helper.from_array(role.data, name))
            else:
                sizes = [
                    f"{name}_{axis}" if size is None else size for axis, size in enumerate(array_type(value).shape)
                ]
                inputs.append(helper.make_tensor_value_info(name, _code(array_type(value).dtype), sizes))
        self.inlining.append(graph)
        self.run(graph.body)
        results = _leaves(graph.body.nodes[-1].inputs[0])
        names = [self.unique(f"output_{place}") for place in range(len(results))]
        for result, name in zip(results, names, strict=True):
            self.one("Identity", self.use(result))
            self.nodes[-1].output[0] = name
        stored = [each for each in self.initializers if each.name in self.used]
        if sum(each.ByteSize() + FRAMING for each in (*stored, *self.nodes, *inputs)) > LARGEST_FILE:
            self.problems.append((NOWHERE, _TOO_LARGE))
            return None
        outputs = list(map(self.describe, names, results))
        return helper.make_graph(self.nodes, graph.name or "graph", inputs, outputs, stored)

    def unique(self, wanted: str = "") -> str:
        name = wanted
        while not name or name in self.taken:
            name = f"{wanted}/{next(self.numbers)}"
        self.taken.add(name)
        return name

    def describe(self, name: str, value: Value) -> Any:
        return helper.make_tensor_value_info(name, _code(array_type(value).dtype), array_type(value).shape)

    def constant(self, data: Any, dtype: np.dtype = INDEX) -> str:
        array = np.asarray(data, dtype)
        key = (dtype, array.shape, array.tobytes())
        if key not in self.constants:
            self.constants[key] = self.unique()
            self.initializers.append(numpy_helper.from_array(array, self.constants[key]))
        return self.constants[key]

    def use(self, value: Value) -> str:
        # A value with no name stands for the result of a line that was refused.
        return (
            self.constant(value.value, value.value.dtype) if isinstance(value, Constant) else self.names.get(value, "")
        )

    def several(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.unique() for _ in range(count)]
        self.used.update(inputs)
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def cast(self, x: str, source: np.dtype, target: np.dtype) -> str:
        if "c" in (source.kind, target.kind):
            raise Missing("Cast of complex numbers")
        return x if source == target else self.one("Cast", x, to=_code(target))

    def run(self, region: Region) -> list[str]:
        """Write a region's nodes, and return the names of what it ends with."""
        for node in region.nodes[:-1]:
            if node.operation.name == "tuple":
                continue
            try:
                write = getattr(self, f"write_{node.operation.name}")
                results = write(node, *map(self.use, node.inputs), **node.attributes)
                self.names.update(zip(node.outputs, [results] if isinstance(results, str) else results, strict=True))
            except Missing as missing:
                self.problems.append((node.span, f"ONNX has no {missing}"))
        return list(map(self.use, region.nodes[-1].inputs))

    def inline(self, region: Region, arguments: Sequence[str]) -> list[str]:
        self.names.update(zip(region.parameters, arguments, strict=True))
        return self.run(region)

    def subgraph(self, outer: list[Any], inputs: list[Any], results: list[str], like: Sequence[Value]) -> object:
        """End a subgraph that was begun by setting `outer` aside."""
        outputs = [self.describe(self.one("Identity", name), value) for name, value in zip(results, like, strict=True)]
        nodes, self.nodes, self.depth = self.nodes, outer, self.depth - 1
        return helper.make_graph(nodes, self.unique(), inputs, outputs)

    def begin_subgraph(self) -> list[Any]:
        if self.depth == DEEPEST_NESTING:
            raise Missing(f"room for more than {DEEPEST_NESTING} nested branches and loops, and each `elif` is one")
        outer, self.nodes, self.depth = self.nodes, [], self.depth + 1
        return outer

    def write_if(self, node: Node, condition: str) -> list[str]:
        branches = []
        for region in node.regions:
            outer = self.begin_subgraph()
            branches.append(self.subgraph(outer, [], self.run(region), node.outputs))
        if not node.outputs:
            return []
        return self.several(len(node.outputs), "If", condition, then_branch=branches[0], else_branch=branches[1])

    def write_loop(self, node: Node, *first: str) -> list[str]:
        """ONNX tests after the body, so the test is written once before the loop and once inside it."""
        test, body = node.regions
        (starts,) = self.inline(test, first)
        outer = self.begin_subgraph()
        counter, flag, state = self.unique(), self.unique(), [self.unique() for _ in first]
        inputs = [
            helper.make_tensor_value_info(name, _code(kind), []) for name, kind in ((counter, INDEX), (flag, TRUTH))
        ]
        inputs += map(self.describe, state, node.outputs)
        following = self.inline(body, state)
        results = [*self.inline(test, following), *following]
        graph = self.subgraph(outer, inputs, results, [*test.nodes[-1].inputs, *node.outputs])
        return self.several(len(first), "Loop", "", starts, *first, body=graph) if first else []

    def write_call(self, node: Call, *arguments: str) -> list[str]:
        graph = node.graph
        if graph in self.inlining:
            self.problems.append((node.span, "ONNX has no recursion. Write it as a loop, or export to MINDIR"))
            return [""] * len(node.outputs)
        self.inlining.append(graph)
        results = self.inline(graph.body, arguments)
        self.inlining.pop()
        return results

    def write_cast(self, node: Node, x: str) -> str:
        return self.cast(x, array_type(node.inputs[0]).dtype, array_type(node.output).dtype)

    def vector(self, sizes: Sequence[Value]) -> str:
        if all(isinstance(size, Constant) for size in sizes):
            return self.constant([size.value for size in sizes if isinstance(size, Constant)])
        return self.one(
            "Concat", *(self.one("Unsqueeze", self.use(size), self.constant([0])) for size in sizes), axis=0
        )

    def write_dimension(self, node: Node, x: str, axis: int) -> str:
        return self.one("Gather", self.one("Shape", x), self.constant(axis))

    def write_reshape(self, node: Node, x: str, *sizes: str) -> str:
        return self.one("Reshape", x, self.vector(node.inputs[1:]), allowzero=1)

    def write_broadcast(self, node: Node, x: str, *sizes: str) -> str:
        return self.one("Expand", x, self.vector(node.inputs[1:]))

    def write_expand(self, node: Node, x: str, axis: int) -> str:
        return self.one("Unsqueeze", x, self.constant([axis]))

    def write_squeeze(self, node: Node, x: str, axis: int) -> str:
        return self.one("Squeeze", x, self.constant([axis]))

    def write_transpose(self, node: Node, x: str, order: tuple[int, ...]) -> str:
        return self.one("Transpose", x, perm=order)

    def write_concatenate(self, node: Node, *parts: str, axis: int) -> str:
        return self.one("Concat", *parts, axis=axis)

    def write_arange(self, node: Node, *bounds: str) -> str:
        return self.one("Range", *bounds)

    def write_slice(self, node: Node, x: str, *bounds: str, axis: int, stride: int) -> str:
        start, stop = (self.vector([bound]) for bound in node.inputs[1:])
        return self.one("Slice", x, start, stop, self.constant([axis]), self.constant([stride]))

    def write_take(self, node: Node, x: str, indices: str, axis: int) -> str:
        return self.one("Gather", x, indices, axis=axis)

    def write_gather(self, node: Node, x: str, indices: str) -> str:
        return self.one("GatherND", x, indices)

    def write_argwhere(self, node: Node, mask: str) -> str:
        return self.one("Transpose", self.one("NonZero", mask), perm=[1, 0])
