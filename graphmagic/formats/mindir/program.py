"""Reads a MindIR file into plain data, and checks everything that can be checked without types."""

import math
import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphmagic.formats.errors import FormatError, quoted
from graphmagic.formats.mindir import limits
from graphmagic.formats.mindir.operators import ASSIGNMENTS, OPERATORS, STRUCTURAL
from graphmagic.formats.mindir.operators.table import options_of
from graphmagic.formats.mindir.schema import (
    FROZEN,
    MINDIR_VERSION,
    OWN_VERSION,
    OWN_VERSION_KEY,
    REFERENCE,
    TENSOR_DTYPES,
    Kind,
    ModelMessage,
)
from graphmagic.formats.model import Weight
from graphmagic.ir.types import Shape

_START = re.compile(rb"\n[\x01-\x10][0-9]")  # Field 1, a version such as "1.1".
_OTHER_FORMATS = {
    b"\x08": "an ONNX model, which graphmagic writes but does not load",
    b"\x80": "a pickle, which is never loaded",
    b"PK": "a zip archive",
    b"\x93NUMPY": "a NumPy array",
    b"version https://git-lfs": "a Git LFS pointer, whose content has not been fetched",
}
ORDER = Kind.MEMORY_ORDER  # Stands for MindIR's monads, which only order effects. The nodes' own order does that too.


@dataclass(frozen=True)
class Declared:
    """The type of an input: a Tensor, a Python number, a tuple of `items`, or a sequence of any number of one item."""

    kind: str
    dtype: np.dtype = np.dtype(bool)  # noqa: RUF009
    shape: Shape | None = ()  # None is any rank.
    items: tuple["Declared", ...] = ()


@dataclass(eq=False)
class Step:
    """Applies an `operator` of MindSpore's, or else calls the value named `callee`."""

    output: str
    inputs: list[str]
    operator: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    callee: str = ""


@dataclass(eq=False)
class Function:
    inputs: list[str]
    steps: list[Step]
    output: str
    constants: dict[str, Any]
    # If the function ends by calling one of some known functions: that call, which is not in `steps`, and those.
    tail: Step | None = None
    successors: list["Function"] = field(default_factory=list)


@dataclass(eq=False)
class Program:
    main: Function
    inputs: list[Declared]
    weights: list[Weight]
    names: dict[str, Any]  # The functions, weights and constants, which any function may use.
    assigns: bool
    size: int


def read_program(content: bytes) -> Program:
    message = _parse(content)
    if excess := limits.excess(message):
        raise FormatError(f"the file is too large: {excess}")
    if message.graph.map_parameter:
        raise FormatError("it holds a MapParameter, which graphmagic does not have")
    sources = [message.graph, *message.functions]
    operators = _operators(message.primitives)
    functions = {source.name: _function(source, operators) for source in sources}
    if len(functions) < len(sources):
        raise FormatError("the file is damaged: two functions have one name")
    weights = {stored.name: _weight(stored) for stored in message.graph.parameter}
    if len({weight.name for weight in weights.values()}) < len(message.graph.parameter):
        raise FormatError("the file is damaged: two parameters have one name")
    steps = [step for function in functions.values() for step in function.steps]
    if unknown := sorted({step.operator for step in steps} - {""} - OPERATORS.keys() - STRUCTURAL - ASSIGNMENTS.keys()):
        raise FormatError(f"it uses operators that graphmagic does not have: {', '.join(map(quoted, unknown[:20]))}")
    for function in functions.values():
        _find_tail(function, functions)
    constants = {name: value for function in functions.values() for name, value in function.constants.items()}
    return Program(
        functions[message.graph.name],
        [_declared(info.tensor[0] if info.tensor else None, info.attr_info) for info in message.graph.input],
        list(weights.values()),
        constants | weights | functions,
        any(step.operator in ASSIGNMENTS for step in steps),
        sum(1 + len(step.inputs) for step in steps) + len(weights) * len(functions),
    )


def read_file(path: str) -> bytes:
    """Refuses a foreign or oversized file without reading it."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise FormatError("it is not a regular file")
    with open(path, "rb") as file:
        if excess := limits.excess_size(os.fstat(file.fileno()).st_size):
            raise FormatError(f"the file is too large: {excess}")
        start = file.read(32)
        if not start:
            raise FormatError("the file is empty")
        if not _START.match(start):
            other = next((name for magic, name in _OTHER_FORMATS.items() if start.startswith(magic)), None)
            raise FormatError(
                f"it is not MindIR. It looks like {other}" if other else "it is not MindIR, or is encrypted"
            )
        file.seek(0)
        return file.read()


def _parse(content: bytes) -> Any:
    if excess := limits.excess_size(len(content)) or limits.excess_fields(content):
        raise FormatError(f"the file is too large: {excess}")
    try:
        message = ModelMessage.FromString(content)
    except DecodeError:
        raise FormatError("the file is truncated or damaged") from None
    if not message.HasField("mind_ir_version") or not message.HasField("graph"):
        raise FormatError("the file is truncated: it ends before its version")
    if message.mind_ir_version > MINDIR_VERSION:
        raise FormatError(
            f"the file is too new: it is MindIR version {message.mind_ir_version}, and this graphmagic reads up to"
            f" {MINDIR_VERSION}. Upgrade graphmagic"
        )
    own = next((entry.value for entry in message.user_info if entry.key == OWN_VERSION_KEY), "1")
    if own not in map(str, range(1, OWN_VERSION + 1)):
        raise FormatError(
            f"the file is too new: it is in graphmagic's format {quoted(own)}, and this release reads up to"
            f" {OWN_VERSION}. Upgrade graphmagic"
        )
    if not message.little_endian:
        raise FormatError("it was written on a big-endian machine")
    return message


def _text(value: str | bytes) -> str:
    if isinstance(value, bytes):  # This is how protobuf hands over what is not UTF-8.
        raise FormatError(f"the file is damaged: the name {quoted(value)} is not text")
    return value


def _operators(primitives: Any) -> dict[str, tuple[str, dict[str, object]]]:
    return {each.name: _operator(_text(each.op_type), each.attribute) for each in primitives}


def _operator(name: str, attributes: Any) -> tuple[str, dict[str, object]]:
    if not name:
        raise FormatError("the file is damaged: an operator has no name")
    wanted = options_of(name)
    return name, {each.name: _literal(each) for each in attributes if each.name in wanted}


def _function(source: Any, operators: dict[str, tuple[str, dict[str, object]]]) -> Function:
    if len(source.output) != 1:
        raise FormatError(f"the file is damaged: the function {quoted(source.name)} does not have one output")
    function = Function([info.name for info in source.input], [], source.output[0].name, {})
    for node in source.node:
        kind = _text(node.op_type)
        if len(node.output) != 1 or (kind == "Constant" and not node.attribute):
            raise FormatError(f"the file is damaged: the node {quoted(node.name)} has no value")
        step, reference = Step(node.output[0], list(node.input)), kind.removeprefix(REFERENCE)
        if kind == "Constant":
            function.constants[step.output] = _literal(node.attribute[0])
            continue
        if reference == kind:
            step.operator, step.options = _operator(kind, node.attribute)
        elif reference in operators:
            step.operator, step.options = operators[reference]
        else:
            step.callee = reference
        function.steps.append(step)
    return function


def _find_tail(function: Function, functions: dict[str, Function]) -> None:
    steps = {step.output: step for step in function.steps}
    result = function.output
    for step in reversed(function.steps):
        if step.output == result and step.operator == "Depend" and step.inputs:
            result = step.inputs[0]
        elif step.output == result or not step.operator or step.operator in ASSIGNMENTS:
            break
    else:
        return
    if step.output != result or step.operator:
        return

    def operands(name: str, operator: str) -> list[str]:
        return steps[name].inputs if name in steps and steps[name].operator == operator else []

    choices = operands(step.callee, "Switch")[1:] or [step.callee]
    targets = [(operands(choice, "Partial") or [choice])[0] for choice in choices]
    if all(target in functions for target in targets):
        function.tail, function.successors = step, [functions[target] for target in targets]
        del function.steps[function.steps.index(step) :]


def _dtype(code: int) -> np.dtype:
    if code not in TENSOR_DTYPES:
        raise FormatError(f"it uses a dtype that NumPy does not have: {'bfloat16' if code == 16 else f'number {code}'}")
    return TENSOR_DTYPES[code]


def _dims(tensor: Any) -> tuple[int, ...]:
    if len(tensor.dims) > limits.HIGHEST_RANK:
        raise FormatError(f"a tensor has {len(tensor.dims)} axes, and the limit is {limits.HIGHEST_RANK}")
    if math.prod(max(size, 1) for size in tensor.dims) > 2**48:
        raise FormatError(f"the file is damaged: no tensor can have the shape {tuple(tensor.dims)}")
    return tuple(tensor.dims)


def _array(tensor: Any) -> np.ndarray:
    if tensor.HasField("external_data"):
        raise FormatError("its parameters are in other files, as MindSpore writes a model of more than 1 GiB")
    if tensor.compression_type:
        raise FormatError("its parameters are compressed")
    dtype, shape, data = _dtype(tensor.data_type), _dims(tensor), tensor.raw_data
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(data):
        raise FormatError(f"the file is damaged: a {dtype} tensor of shape {shape} has {len(data):,} bytes")
    stored = np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(data, stored).astype(dtype).reshape(shape)


def _weight(stored: Any) -> Weight:
    name = _text(stored.ref_key) or _text(stored.name).partition(":")[2]
    return Weight(name, _array(stored), stored.doc_string != FROZEN)


def _literal(attribute: Any) -> object:
    kind = attribute.type
    if kind in (Kind.TUPLE, Kind.LIST):
        return tuple(map(_literal, attribute.values))
    if kind in (Kind.TENSOR, Kind.TENSORS):
        return _array(attribute.tensors[0] if attribute.tensors else attribute.t)
    if kind in (Kind.MEMORY_ORDER, Kind.OUTPUT_ORDER):
        return ORDER
    if kind == Kind.NONE:
        return None
    if kind == Kind.STRING:
        return (attribute.strings[0] if attribute.strings else attribute.s).decode(errors="replace")
    if kind not in TENSOR_DTYPES or TENSOR_DTYPES[kind].kind == "c":
        raise FormatError(f"it holds a constant of a kind that graphmagic does not have: number {kind}")
    if TENSOR_DTYPES[kind].kind == "f":
        return [*attribute.floats[:1], *attribute.doubles[:1], attribute.d or attribute.f][0]
    number = attribute.ints[0] if attribute.ints else attribute.i
    return bool(number) if TENSOR_DTYPES[kind].kind == "b" else number


def _declared(tensor: Any, attribute: Any) -> Declared:
    if tensor is None and attribute.type in (Kind.TUPLE, Kind.LIST):
        if attribute.seq_info.is_dyn_len:
            return Declared("sequence", items=(_declared(None, attribute.seq_info.tuple_elem_item),))
        return Declared("tuple", items=tuple(_declared(None, item) for item in attribute.values))
    if tensor is None:
        if attribute.type not in (Kind.TENSORS, Kind.SCALAR) or not attribute.tensors:
            raise FormatError("it has an input that is not a Tensor, a number or a tuple of them")
        if attribute.type == Kind.SCALAR:
            return Declared("number", _dtype(attribute.tensors[0].data_type))
        tensor = attribute.tensors[0]
    shape = None if -2 in _dims(tensor) else tuple(None if size < 0 else size for size in tensor.dims)
    return Declared("tensor", _dtype(tensor.data_type), shape)
