"""Builds MindIR's protobuf messages: functions, their nodes and constants, and the types of those."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.formats.mindir.schema import (
    ARGUMENT_CODES,
    MINDIR_VERSION,
    OWN_VERSION,
    OWN_VERSION_KEY,
    REFERENCE,
    TENSOR_CODES,
    AttributeMessage,
    Kind,
    ModelMessage,
)
from graphmagic.formats.portable import INDEX
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.types import INT, ArrayType, ScalarType, TupleType, Type

# MindSpore's operators of the older kind, whose options are attributes where the others' are inputs.
_OLDER_OPERATORS = {"MakeTuple", "TupleGetItem", "Partial", "Switch", "Load", "UpdateState", "Depend", "TensorMove"}
_OLDER_OPERATORS |= {"TensorToScalar", "Mod", "Rint", "IsNan", "TensorScatterUpdate", "Sort"}
_OLDER_OPERATORS |= {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Invert", "FillV2", "sequence_len"}


@dataclass(frozen=True)
class Named:
    """A value in the file, and MindIR's description of its type."""

    name: str
    abstract: Any


@dataclass(frozen=True)
class AnyLength(Type):
    """A tuple of any length."""

    item: Type


def abstract_of(type_: Type) -> Any:
    if isinstance(type_, AnyLength):
        item = abstract_of(type_.item)
        return AttributeMessage(type=Kind.TUPLE, values=[item], seq_info={"is_dyn_len": True, "tuple_elem_item": item})
    if isinstance(type_, TupleType):
        return tuple_abstract([abstract_of(item) for item in type_.items])
    assert isinstance(type_, ArrayType | ScalarType)
    dims = [-1 if size is None else size for size in type_.shape] if isinstance(type_, ArrayType) else [0]
    kind = Kind.TENSORS if isinstance(type_, ArrayType) else Kind.SCALAR
    return AttributeMessage(type=kind, tensors=[{"dims": dims, "data_type": TENSOR_CODES[type_.dtype]}])


def tuple_abstract(items: Sequence[Any]) -> object:
    return AttributeMessage(type=Kind.TUPLE, values=items, seq_info={"is_dyn_len": False})


def tensor_fields(array: np.ndarray) -> dict[str, object]:
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return {"dims": array.shape, "data_type": TENSOR_CODES[array.dtype], "raw_data": data}


def literal_fields(data: Any) -> dict[str, object]:
    if isinstance(data, np.ndarray):
        return {"type": Kind.TENSORS, "tensors": [tensor_fields(data) | {"name": "value0"}]}
    if isinstance(data, Kind):
        return {"type": data}
    if isinstance(data, tuple):
        return {"type": Kind.TUPLE, "values": [{"type": TENSOR_CODES[INDEX], "ints": [item]} for item in data]}
    if isinstance(data, np.dtype):
        return literal_fields(ARGUMENT_CODES[data])
    return {"type": TENSOR_CODES[np.dtype(type(data))], "i": int(data)}


def _describe(info: Any, value: Named) -> None:
    info.name = value.name
    if value.abstract.type == Kind.TENSORS:
        info.tensor.extend(value.abstract.tensors)
    else:
        info.attr_info.CopyFrom(value.abstract)
        if value.abstract.type == Kind.TUPLE:
            info.denotation = "Tuple"


class MessageWriter:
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
        self.values: dict[Value, Named] = {}
        self.primitives: dict[tuple[Any, ...], str] = {}
        self.numbers = itertools.count()

    def fresh(self, hint: str) -> str:
        return f"{self.function.name}:{hint}:{next(self.numbers)}"

    def input(self, abstract: Any, hint: str = "input") -> Named:
        value = Named(self.fresh(hint), abstract)
        _describe(self.function.input.add(), value)
        return value

    def literal(self, data: Any, abstract: object = None) -> Named:
        name = self.fresh("constant")
        attribute = literal_fields(data) | {"name": "value"}
        self.function.node.add(name=name, output=[name], op_type="Constant", attribute=[attribute])
        return Named(name, abstract)

    def use(self, operand: object) -> Named:
        if isinstance(operand, Constant):
            if isinstance(operand.value, tuple):
                return self.tuple_of([Constant(ArrayType(x.dtype, x.shape), None, x) for x in operand.value])
            return self.literal(operand.value, abstract_of(operand.type))
        if isinstance(operand, Value):
            return self.values[operand]
        return operand if isinstance(operand, Named) else self.literal(operand, abstract_of(INT))

    def call(self, callee: str, result: Any, operands: Sequence[Any]) -> Named:
        inputs = [self.use(operand).name for operand in operands]
        value = Named(self.fresh("node"), abstract_of(result) if isinstance(result, Type) else result)
        node = self.function.node.add(
            input=inputs, output=[value.name], name=value.name, op_type=REFERENCE + callee, attribute=[value.abstract]
        )
        node.attribute[0].name = "shape"
        node.domain = f"Default/{callee.partition(':')[0]}-op{next(self.numbers)}"
        return value

    def operator(self, name: str, result: Any, /, *operands: Any, **attributes: Any) -> Named:
        key = (name, *attributes.items())
        if key not in self.primitives:
            self.primitives[key] = f"{name}:{next(self.numbers)}"
            self.message.primitives.add(
                name=self.primitives[key],
                op_type=name,
                attribute=[literal_fields(data) | {"name": option} for option, data in attributes.items()],
                prim_type=1 if name in _OLDER_OPERATORS else 2,
            )
        return self.call(self.primitives[key], result, operands)

    def tuple_of(self, items: Sequence[object]) -> Named:
        named = [self.use(item) for item in items]
        return self.operator("MakeTuple", tuple_abstract([item.abstract for item in named]), *named)

    def finish(self, results: Sequence[object]) -> None:
        _describe(self.function.output.add(), self.use(results[0]) if len(results) == 1 else self.tuple_of(results))

    def name_for(self, purpose: str) -> str:
        return f"{purpose}_{next(self.numbers)}"

    @contextmanager
    def defining(self, name: str, parameters: Sequence[Value]) -> Iterator[None]:
        outer = self.function, self.values
        self.function = self.message.functions.add(name=name)
        self.values = {value: self.input(abstract_of(value.type)) for value in parameters}
        yield
        self.function, self.values = outer

    def switch(self, condition: Any, result: object, *branches: tuple[str, Sequence[Value]]) -> Named:
        closures = []
        for name, bound in branches:
            closure = Named(name, None)
            if bound:
                closure = self.operator("Partial", AttributeMessage(type=Kind.PARTIAL), closure, *bound)
                self.function.node[-1].attribute[0].s = closure.name.encode()
            closures.append(closure)
        either = [{"type": Kind.FUNCTION, "s": name.encode()} for name, _ in branches]
        chosen = self.operator("Switch", AttributeMessage(type=Kind.CHOICE, values=either), condition, *closures)
        return self.call(chosen.name, result, [])
