"""Writes a model as MindIR.

MindIR has only functions. A branch is `Switch` over two `Partial` nodes, and a loop is a tail call. A function
cannot see the values around it, so it takes them as further inputs.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.formats.errors import ExportError, FormatError
from graphmagic.formats.lowering import lower
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.program import read_program
from graphmagic.formats.mindir.reader import check
from graphmagic.formats.mindir.schema import (
    ARGUMENT_CODES,
    FROZEN,
    MINDIR_VERSION,
    OWN_VERSION,
    OWN_VERSION_KEY,
    REFERENCE,
    TENSOR_CODES,
    AttributeMessage,
    Kind,
    ModelMessage,
)
from graphmagic.formats.model import Input, Model, Weight
from graphmagic.formats.operations import ELEMENTWISE, REDUCTIONS
from graphmagic.formats.portable import INDEX, tensor, type_of
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value, free_values
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import BOOL, INT, ArrayType, ScalarType, TupleType, Type

# MindSpore's operators of the older kind, whose options are attributes where the others' are inputs.
_OLDER_OPERATORS = {"MakeTuple", "TupleGetItem", "Partial", "Switch", "Load", "UpdateState", "Depend", "TensorMove"}
_OLDER_OPERATORS |= {"TensorToScalar", "Mod", "Rint", "IsNan", "TensorScatterUpdate", "Sort"}
_OLDER_OPERATORS |= {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Invert", "FillV2", "sequence_len"}
_LONGEST_RANGE = 2**31 - 1


@dataclass(frozen=True)
class _Named:
    """A value in the file, and MindIR's description of its type."""

    name: str
    abstract: Any


@dataclass(frozen=True)
class _Sequence(Type):
    """A tuple of any length."""

    item: Type


def write_mindir(model: Model) -> bytes:
    """Raises `ExportError` with every line that MindIR cannot hold."""
    graph, problems = lower(model, "MindIR")
    if problems:
        raise ExportError("MindIR", problems)
    arrays = [role.data if isinstance(role, Weight) else role for role in model.roles if not isinstance(role, Input)]
    try:
        if excess := limits.excess_size(sum(array.nbytes for array in arrays)):
            raise FormatError(f"the file is too large: {excess}")
        content = _Writer().model(graph, model).SerializeToString()
        check(read_program(content))
    except FormatError as error:
        raise ExportError("MindIR", [(NOWHERE, f"the file would not load, because {error}")]) from error
    return content


def _abstract(type_: Type) -> Any:
    if isinstance(type_, _Sequence):
        item = _abstract(type_.item)
        return AttributeMessage(type=Kind.TUPLE, values=[item], seq_info={"is_dyn_len": True, "tuple_elem_item": item})
    if isinstance(type_, TupleType):
        return _tuple_abstract([_abstract(item) for item in type_.items])
    assert isinstance(type_, ArrayType | ScalarType)
    dims = [-1 if size is None else size for size in type_.shape] if isinstance(type_, ArrayType) else [0]
    kind = Kind.TENSORS if isinstance(type_, ArrayType) else Kind.SCALAR
    return AttributeMessage(type=kind, tensors=[{"dims": dims, "data_type": TENSOR_CODES[type_.dtype]}])


def _tuple_abstract(items: Sequence[Any]) -> Any:
    return AttributeMessage(type=Kind.TUPLE, values=items, seq_info={"is_dyn_len": False})


def _results_abstract(values: Sequence[Value]) -> Any:
    return _abstract(values[0].type if len(values) == 1 else TupleType(tuple(value.type for value in values)))


def _tensor(array: np.ndarray) -> dict[str, Any]:
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"dims": array.shape, "data_type": TENSOR_CODES[array.dtype], "raw_data": data}


def _literal(data: Any) -> dict[str, Any]:
    if isinstance(data, np.ndarray):
        return {"type": Kind.TENSORS, "tensors": [_tensor(data) | {"name": "value0"}]}
    if isinstance(data, Kind):
        return {"type": data}
    if isinstance(data, tuple):
        return {"type": Kind.TUPLE, "values": [{"type": TENSOR_CODES[INDEX], "ints": [item]} for item in data]}
    if isinstance(data, np.dtype):
        return _literal(ARGUMENT_CODES[data])
    return {"type": TENSOR_CODES[np.dtype(type(data))], "i": int(data)}


def _describe(info: Any, value: _Named) -> None:
    info.name = value.name
    if value.abstract.type == Kind.TENSORS:
        info.tensor.extend(value.abstract.tensors)
    else:
        info.attr_info.CopyFrom(value.abstract)
        if value.abstract.type == Kind.TUPLE:
            info.denotation = "Tuple"


class _Writer:
    """Has a method `write_<name>` for each portable operation. It takes the node and its inputs."""

    def __init__(self) -> None:
        self.message = ModelMessage(
            ir_version="1.1",
            producer_name="graphmagic",
            model_version="2.10.0",  # Of MindSpore, whose operators these are.
            little_endian=True,
            mind_ir_version=MINDIR_VERSION,
            user_info=[{"key": OWN_VERSION_KEY, "value": str(OWN_VERSION)}],
        )
        self.function = self.message.graph
        self.function.name = "main"
        self.values: dict[Value, _Named] = {}
        self.primitives: dict[tuple[Any, ...], str] = {}
        self.functions: dict[Graph, str] = {}
        self.numbers = itertools.count()

    def model(self, graph: Graph, model: Model) -> Any:
        roles = [role for role in model.roles if not isinstance(role, np.ndarray)]
        bound = list(zip(graph.body.parameters, roles, strict=True))
        inputs = [(value, role) for value, role in bound if isinstance(role, Input)]
        is_number = {
            role: isinstance(value.type, ScalarType) and value.type.is_python
            for value, role in zip(model.graph.body.parameters, model.roles, strict=True)
            if isinstance(role, Input)
        }
        for _, group in itertools.groupby(inputs, lambda pair: pair[1].argument):
            self.argument([(value, role, is_number[role]) for value, role in group])
        order = self.literal(Kind.MEMORY_ORDER, AttributeMessage(type=Kind.MEMORY_ORDER))
        weights = {role: self.weight(value, role) for value, role in bound if isinstance(role, Weight)}
        loads = []
        for value, role in bound:
            if isinstance(role, Weight):
                load = self.operator("Load", value.type, weights[role], order)
                # What `Load` gives would change with the parameter.
                self.values[value] = self.operator("TensorMove", value.type, load) if role in model.updated else load
                loads.append(self.values[value])
        result, *updates = self.run(graph.body)
        if loads:
            order = self.operator("UpdateState", order.abstract, order, self.tuple_of([*loads, *updates]))
            for role, update in zip(model.updated, updates, strict=True):
                done = self.operator("Assign", update.abstract, weights[role], update, order, side_effect_mem=True)
                order = self.operator("UpdateState", order.abstract, order, done)
            result = self.operator("Depend", result.abstract, result, order)
        self.finish([result])
        return self.message

    def argument(self, items: list[tuple[Value, Input, bool]]) -> None:
        value, role, _ = items[0]
        dtype, shape = type_of(value).dtype, type_of(value).shape
        if role.sequence_of == "number":
            whole = self.input(_abstract(_Sequence(ScalarType(dtype.type))), role.name)
            self.values[value] = self.operator("TupleToTensor", value.type, whole, dtype)
            return
        if role.sequence_of == "tensor":
            kind = _Sequence(ArrayType(dtype, shape[1:]))
            self.values[value] = self.stacked(self.input(_abstract(kind), role.name), kind, type_of(value))
            return
        abstracts = [_abstract(ScalarType(type_of(x).dtype.type) if is_number else x.type) for x, _, is_number in items]
        whole = self.input(_tuple_abstract(abstracts) if role.is_item else abstracts[0], role.name)
        for place, (value, _, is_number) in enumerate(items):
            part = self.operator("TupleGetItem", abstracts[place], whole, place) if role.is_item else whole
            self.values[value] = (
                self.operator("ScalarToTensor", value.type, part, type_of(value).dtype) if is_number else part
            )

    def stacked(self, whole: _Named, kind: _Sequence, result: ArrayType) -> _Named:
        """Copy the items one by one, since MindSpore gives its `SequenceStack` the shape of one item."""
        items, index, rows = state = [Value(kind), Value(INT), Value(result)]
        header, step, after = self.name_for("test"), self.name_for("body"), self.name_for("after")
        with self.defining(header, state):
            goes_on = self.operator("ScalarLt", BOOL, index, self.operator("sequence_len", INT, items))
            self.finish([self.switch(goes_on, result, (step, state), (after, [rows]))])
        with self.defining(step, state):
            item = self.operator("TupleGetItem", kind.item, items, index)
            row = self.operator("ExpandDims", ArrayType(result.dtype, (1, *result.shape[1:])), item, 0)
            number = self.operator("ScalarToTensor", ArrayType(INDEX, ()), index, INDEX)
            place = self.operator("Reshape", ArrayType(INDEX, (1, 1)), number, (1, 1))
            filled = self.operator("TensorScatterUpdate", result, rows, place, row)
            self.finish([self.call(header, result, [items, self.operator("ScalarAdd", INT, index, 1), filled])])
        with self.defining(after, [rows]):
            self.finish([rows])
        shape = self.tuple_of([self.operator("sequence_len", INT, whole), *result.shape[1:]])
        return self.call(header, result, [whole, 0, self.operator("FillV2", result, shape, tensor(0, result.dtype))])

    def weight(self, value: Value, role: Weight) -> _Named:
        name = f"{self.function.name}:{role.name}"
        stored = self.function.parameter.add(name=name, ref_key=role.name, **_tensor(role.data))
        if not role.is_trainable:
            stored.doc_string = FROZEN
        return _Named(name, _abstract(value.type))

    def fresh(self, hint: str) -> str:
        return f"{self.function.name}:{hint}:{next(self.numbers)}"

    def input(self, abstract: Any, hint: str = "input") -> _Named:
        value = _Named(self.fresh(hint), abstract)
        _describe(self.function.input.add(), value)
        return value

    def literal(self, data: Any, abstract: Any = None) -> _Named:
        name = self.fresh("constant")
        attribute = _literal(data) | {"name": "value"}
        self.function.node.add(name=name, output=[name], op_type="Constant", attribute=[attribute])
        return _Named(name, abstract)

    def use(self, operand: Any) -> _Named:
        if isinstance(operand, Constant):
            if isinstance(operand.value, tuple):
                return self.tuple_of([Constant(ArrayType(x.dtype, x.shape), None, x) for x in operand.value])
            return self.literal(operand.value, _abstract(operand.type))
        if isinstance(operand, Value):
            return self.values[operand]
        return operand if isinstance(operand, _Named) else self.literal(operand, _abstract(INT))

    def call(self, callee: str, result: Any, operands: Sequence[Any]) -> _Named:
        inputs = [self.use(operand).name for operand in operands]
        value = _Named(self.fresh("node"), _abstract(result) if isinstance(result, Type) else result)
        node = self.function.node.add(
            input=inputs, output=[value.name], name=value.name, op_type=REFERENCE + callee, attribute=[value.abstract]
        )
        node.attribute[0].name = "shape"
        node.domain = f"Default/{callee.partition(':')[0]}-op{next(self.numbers)}"
        return value

    def operator(self, name: str, result: Any, /, *operands: Any, **attributes: Any) -> _Named:
        key = (name, *attributes.items())
        if key not in self.primitives:
            self.primitives[key] = f"{name}:{next(self.numbers)}"
            self.message.primitives.add(
                name=self.primitives[key],
                op_type=name,
                attribute=[_literal(data) | {"name": option} for option, data in attributes.items()],
                prim_type=1 if name in _OLDER_OPERATORS else 2,
            )
        return self.call(self.primitives[key], result, operands)

    def tuple_of(self, items: Sequence[Any]) -> _Named:
        named = [self.use(item) for item in items]
        return self.operator("MakeTuple", _tuple_abstract([item.abstract for item in named]), *named)

    def run(self, region: Region) -> list[_Named]:
        """Write a region's nodes, and return what it ends with."""
        for node in region.nodes[:-1]:
            result = getattr(self, f"write_{node.operation.name}")(node, *node.inputs, **node.attributes)
            if len(node.outputs) == 1:
                self.values[node.output] = result
            else:
                for place, output in enumerate(node.outputs):
                    self.values[output] = self.operator("TupleGetItem", output.type, result, place)
        return [self.use(value) for value in region.nodes[-1].inputs]

    def finish(self, results: Sequence[Any]) -> None:
        _describe(self.function.output.add(), self.use(results[0]) if len(results) == 1 else self.tuple_of(results))

    def name_for(self, purpose: str) -> str:
        return f"{purpose}_{next(self.numbers)}"

    @contextmanager
    def defining(self, name: str, parameters: Sequence[Value]) -> Iterator[None]:
        outer = self.function, self.values
        self.function = self.message.functions.add(name=name)
        self.values = {value: self.input(_abstract(value.type)) for value in parameters}
        yield
        self.function, self.values = outer

    def switch(self, condition: Any, result: Any, *branches: tuple[str, Sequence[Value]]) -> _Named:
        closures = []
        for name, bound in branches:
            closure = _Named(name, None)
            if bound:
                closure = self.operator("Partial", AttributeMessage(type=Kind.PARTIAL), closure, *bound)
                self.function.node[-1].attribute[0].s = closure.name.encode()
            closures.append(closure)
        either = [{"type": Kind.FUNCTION, "s": name.encode()} for name, _ in branches]
        chosen = self.operator("Switch", AttributeMessage(type=Kind.CHOICE, values=either), condition, *closures)
        return self.call(chosen.name, result, [])

    def write_if(self, node: Node, condition: Value) -> _Named:
        branches = [(self.name_for("branch"), free_values(region)) for region in node.regions]
        for region, (name, bound) in zip(node.regions, branches, strict=True):
            with self.defining(name, bound):
                self.finish(self.run(region))
        return self.switch(condition, _results_abstract(node.outputs), *branches)

    def write_loop(self, node: Node, *first: Value) -> _Named:
        test, body = node.regions
        outer, result = free_values(test, body), _results_abstract(node.outputs)
        header, step, after = self.name_for("test"), self.name_for("body"), self.name_for("after")
        with self.defining(header, [*test.parameters, *outer]):
            self.function.attribute.add(name="is_while_header", **_literal(True))
            (goes_on,) = self.run(test)
            self.finish([self.switch(goes_on, result, (step, [*test.parameters, *outer]), (after, test.parameters))])
        with self.defining(step, [*body.parameters, *outer]):
            self.finish([self.call(header, result, [*self.run(body), *outer])])
        with self.defining(after, test.parameters):
            self.finish(test.parameters)
        return self.call(header, result, [*first, *outer])

    def write_call(self, node: Node, *arguments: Value, graph: Graph) -> _Named:
        if graph not in self.functions:
            self.functions[graph] = self.name_for("function")
            with self.defining(self.functions[graph], graph.body.parameters):
                self.finish(self.run(graph.body))
        return self.call(self.functions[graph], _results_abstract(node.outputs), arguments)

    def write_tuple(self, node: Node, *items: Value) -> _Named:
        return self.tuple_of(items)

    def write_elementwise(self, node: Node, *operands: Value, function: str) -> _Named:
        if function == "stop_gradient":  # MindSpore has no kernel for `StopGradient`, and ignores this attribute.
            return self.operator("Identity", node.output.type, *operands, stops_gradient=True)
        return self.operator(ELEMENTWISE[function].name_in("MindIR"), node.output.type, *operands)

    def write_cast(self, node: Node, x: Value) -> _Named:
        return self.operator("Cast", node.output.type, x, type_of(node.output).dtype)

    def write_where(self, node: Node, *operands: Value) -> _Named:
        return self.operator("Select", node.output.type, *operands)

    def number(self, size: Value | int) -> Any:
        if isinstance(size, Constant):
            return int(size.value)
        return size if isinstance(size, int) else self.operator("TensorToScalar", INT, size)

    def numbers_of(self, sizes: Sequence[Value | int]) -> Any:
        items = tuple(map(self.number, sizes))
        return items if all(isinstance(item, int) for item in items) else self.tuple_of(items)

    def write_dimension(self, node: Node, x: Value, axis: int) -> _Named:
        shape = self.operator("Shape", TupleType((INT,) * type_of(x).ndim), x)
        return self.operator("ScalarToTensor", node.output.type, self.operator("TupleGetItem", INT, shape, axis), INDEX)

    def write_reshape(self, node: Node, x: Value, *sizes: Value) -> _Named:
        return self.operator("Reshape", node.output.type, x, self.numbers_of(sizes))

    def write_broadcast(self, node: Node, x: Value, *sizes: Value) -> _Named:
        if not type_of(x).ndim:  # `BroadcastTo` fails in MindSpore if the result is empty.
            return self.operator("FillV2", node.output.type, self.numbers_of(sizes), x)
        return self.operator("BroadcastTo", node.output.type, x, self.numbers_of(sizes))

    def write_expand(self, node: Node, x: Value, axis: int) -> _Named:
        return self.operator("ExpandDims", node.output.type, x, axis)

    def write_squeeze(self, node: Node, x: Value, axis: int) -> _Named:
        return self.operator("Squeeze", node.output.type, x, (axis,))

    def write_transpose(self, node: Node, x: Value, order: tuple[int, ...]) -> _Named:
        return self.operator("Transpose", node.output.type, x, order)

    def write_concatenate(self, node: Node, *parts: Value, axis: int) -> _Named:
        return self.operator("Concat", node.output.type, self.tuple_of(parts), axis)

    def write_arange(self, node: Node, *bounds: Value) -> _Named:
        return self.operator("Range", node.output.type, *map(self.number, bounds), _LONGEST_RANGE)

    def write_slice(self, node: Node, x: Value, start: Value, stop: Value, axis: int, stride: int) -> _Named:
        bounds = [self.numbers_of([*[0] * axis, bound]) for bound in (start, stop)]
        whole = 2**axis - 1  # A bit for each earlier axis, whose bounds are to be ignored.
        return self.operator("StridedSlice", node.output.type, x, *bounds, (*[1] * axis, stride), whole, whole, 0, 0, 0)

    def write_take(self, node: Node, x: Value, indices: Value, axis: int) -> _Named:
        return self.operator("Gather", node.output.type, x, indices, axis, 0)

    def write_gather(self, node: Node, x: Value, indices: Value) -> _Named:
        return self.operator("GatherNd", node.output.type, x, indices)

    def write_scatter(self, node: Node, *operands: Value, adds: bool) -> _Named:
        return self.operator("TensorScatterAdd" if adds else "TensorScatterUpdate", node.output.type, *operands)

    def write_argwhere(self, node: Node, mask: Value) -> _Named:
        return self.operator("NonZero", node.output.type, mask)

    def write_reduce(self, node: Node, x: Value, function: str, axes: tuple[int, ...], keeps: bool) -> _Named:
        skips = [False] if function == "sum" else []
        return self.operator(REDUCTIONS[function].name_in("MindIR"), node.output.type, x, axes, keeps, *skips)

    def write_position(self, node: Node, x: Value, axis: int, largest: bool) -> _Named:
        return self.operator("Argmax" if largest else "Argmin", node.output.type, x, axis, INDEX)

    def write_cumsum(self, node: Node, x: Value, axis: int) -> _Named:
        return self.operator("CumSum", node.output.type, x, axis, False, False)

    def write_cumprod(self, node: Node, x: Value, axis: int) -> _Named:
        return self.operator("CumProd", node.output.type, x, axis, False, False)

    def write_sort(self, node: Node, x: Value, axis: int, positions: bool) -> _Named:
        parts = (x.type, ArrayType(np.dtype(np.int32), type_of(x).shape))
        both = self.operator("Sort", TupleType(parts), x, axis=axis, descending=False)
        part = self.operator("TupleGetItem", parts[positions], both, int(positions))
        return self.operator("Cast", node.output.type, part, INDEX) if positions else part

    def write_matmul(self, node: Node, a: Value, b: Value) -> _Named:
        if type_of(a).ndim == type_of(b).ndim == 2:
            return self.operator("MatMul", node.output.type, a, b, False, False)
        return self.operator("MatMulExt", node.output.type, a, b)
