"""What Tensors, Parameters and Cells mean in a graph. A Tensor becomes its array."""

import ast
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.operators import SPECIAL_NAMES
from graphmagic.frontend.partial_eval.attributes import no_attribute
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.inputs import add_input, alias_of, array_type, observe, observe_items
from graphmagic.frontend.partial_eval.virtual_objects import Instance, Lessons, Method, Outside, held, is_virtual, known
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, is_numeric, shape_of
from graphmagic.primitives.elementwise import STANDING_FOR
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Array, call, to_value
from graphmagic.primitives.table import primitive_for
from graphmagic.tensors.detection import mentions_tensors
from graphmagic.tensors.intrinsics import INTRINSICS, Intrinsic
from graphmagic.tensors.mutable import Mutable, holds_numbers
from graphmagic.tensors.operators.indexing import as_key
from graphmagic.tensors.parameter import IN_PLACE, Parameter
from graphmagic.tensors.rules.own_gradients import is_differentiated
from graphmagic.tensors.rules.subgraphs import is_data
from graphmagic.tensors.rules.tracing import as_operand, is_tensor, only_element, trace
from graphmagic.tensors.tensor import Tensor
from graphmagic.tensors.types import TensorType

# The modules whose functions are compiled from their source, as the user's are.
_INLINED = (
    "graphmagic.nn",
    "graphmagic.ops.updates",
    "graphmagic.ops.composite",
    "graphmagic.ops.stateful",
    "graphmagic.tensors.transforming",
    "graphmagic.tensors.exporting",
    "graphmagic.tensors.loading",
)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_PROPERTIES: dict[str, Callable[[Any], object]] = {
    **{name: operator.attrgetter(name) for name in ("shape", "dtype", "ndim", "size")},
    "T": lambda x: x.T if x.ndim else x,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
}


def inlines(builder: Evaluator, function: types.FunctionType) -> bool:
    if is_own_file(function.__code__.co_filename):
        return function.__module__.startswith(_INLINED) and function not in INTRINSICS
    # An installed package is compiled where it is written for tensors, or is what the user asked to compile.
    is_wanted = function in builder.wanted or mentions_tensors(function) or function.__name__ == "construct"
    return is_wanted and primitive_for(function) is None


def adopt(builder: Evaluator, path: Path, value: object) -> Value | None:
    if isinstance(value, Mutable):
        return _adopt_mutable(builder, path, value)
    if type(value) not in (Tensor, Parameter):
        return None
    is_parameter = type(value) is Parameter
    if is_parameter and (same := alias_of(builder, path, value)) is not None:
        return same
    builder.require(path, "class", type(value))
    data = path.then("field", "_data")
    array = array_type(builder, path, data)
    if array.ndim or is_parameter:
        return add_input(builder, TensorType(array, is_parameter), path, data)
    return add_input(builder, TensorType(ScalarType(array.dtype.type)), path, data.then("item", ()))


def _adopt_mutable(builder: Evaluator, path: Path, value: Any) -> Value:
    builder.require(path, "class", type(value))
    if value.plain in SCALAR_TYPES:
        return add_input(builder, SCALAR_TYPES[value.plain], path, path.then("applied", value.plain))
    if value.has_dynamic_length and holds_numbers(value):
        array = path.then("applied", _numbers)
        builder.require(array, "array", builder.read_path(array).dtype)
        return add_input(
            builder, SequenceType(ArrayType(builder.read_path(array).dtype, (None,)), value.plain), path, array
        )
    for index, item in enumerate(value):
        if type(item) in (int, float):
            builder.request.varying.setdefault(path.then("item", index), frozenset())
    return builder.apply(value.plain.__name__, *observe_items(builder, path))


def operate(builder: Evaluator, syntax: ast.AST, values: tuple[Value, ...]) -> Value | None:
    name = SPECIAL_NAMES[type(syntax)]
    if not any(map(is_tensor, values)):
        return None
    takes_sequences = name not in ("eq", "ne")
    if all(is_data(each.type) or (takes_sequences and builder.class_of(each) in (tuple, list)) for each in values):
        if not is_tensor(values[0]):
            name, values = _MIRRORED.get(name, f"r{name}"), values[::-1]
        if hasattr(Tensor, f"__{name}__"):
            builder.subject = name
            return trace(builder, getattr(Tensor, f"__{name}__").operator, Arguments(list(values)))
    if name in ("eq", "ne") and any(held(each) is None for each in values):
        return constant(name == "ne")
    if is_virtual(held(values[0])):
        return None
    raise Unsupported(reasons.UNSUPPORTED_TYPE, " and ".join(builder.describe(each.type) for each in values))


def equals(builder: Evaluator, a: Value, b: Value) -> Value | None:
    """In a graph, `x in (y, z)` asks whether a whole Tensor equals one of them."""
    if not (is_tensor(a) or is_tensor(b)):
        return None
    if not (is_data(a.type) and is_data(b.type)):
        return constant(False)
    same = np.array_equal if is_tensor(a) and is_tensor(b) else lambda x, y: np.all(x == y)
    return builder.apply("to.bool", builder.data_of(trace(builder, same, Arguments([a, b]))))


def as_index(builder: Evaluator, value: Value) -> Value | None:
    if not isinstance(value.type, TensorType):
        return None
    if value.type.data.dtype.kind not in "biu":
        raise Unsupported(reasons.WOULD_RAISE, "only an integer Tensor can be an index")
    return builder.apply("to.int", only_element(builder, value))


def item(builder: Evaluator, container: Value, key: Value) -> Value | None:
    if is_tensor(container):
        builder.subject = "[]"
        return trace(builder, vars(Tensor)["__getitem__"].operator, Arguments([container, key]))
    return None


def set_item(builder: Evaluator, container: Value, key: Value, value: Value) -> Value | None:
    if not isinstance(container.type, TensorType):
        return None
    if isinstance(container.type.data, ScalarType):  # The graph holds a copy, which other names would not share.
        raise Lessons.add(builder.lessons.opaque, builder.activation.outermost.syntax)
    written = to_value(builder, as_operand(builder, value))
    builder.apply("setitem", builder.data_of(container), to_value(builder, as_key(as_operand(builder, key))), written)
    return constant(None)


def update(builder: Evaluator, node: ast.AugAssign, current: Value, operand: Value) -> Value | None:
    if not isinstance(current.type, TensorType) or SPECIAL_NAMES[type(node.op)] not in IN_PLACE:
        return None
    if current.type.is_parameter is None:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, "Parameter | Tensor")
    result = builder.operate(node.op, current, operand)
    if not current.type.is_parameter:
        return result
    if isinstance(node.target, ast.Name):  # The name now stands for the result, so the gradient flows through it.
        set_item(builder, current, constant(...), result)
    else:
        assign_parameter(builder, current, result)
    return current


def _fitted(old: Array, new: Any) -> Array:
    new = call(np.asarray, new, like=old).astype(old.dtype, copy=False)
    return np.broadcast_to(new, old.shape) if old.ndim else new.reshape(())[()]


def assign_parameter(builder: Evaluator, variable: Value, value: Value) -> Value:
    """As in MindSpore, what reads the Parameter later counts for it, and only the returned value for the new one."""
    if not is_tensor(variable):
        raise Unsupported(reasons.WOULD_RAISE, "only a Parameter can be assigned")
    if not (getattr(variable.type, "is_parameter", False) and is_differentiated(builder)):
        set_item(builder, variable, constant(...), value)
        return variable
    new = trace(builder, _fitted, Arguments([variable, value]))
    returned = trace(builder, lambda array: array.copy(), Arguments([new]))
    stored = trace(builder, lambda *both: call(STANDING_FOR, *both), Arguments([new, variable]))
    set_item(builder, variable, constant(...), stored)
    return returned


def set_data(builder: Evaluator, parameter: Value, data: Value) -> Value:
    if shape_of(builder.data_of(data).type) not in ((), shape_of(builder.data_of(parameter).type)):
        raise Unsupported(reasons.UNKNOWN_CALL, "set_data")
    return assign_parameter(builder, parameter, data)


def attribute(builder: Evaluator, owner: Value, name: str) -> Value | None:
    if not isinstance(owner.type, TensorType):
        return None
    if name in _PROPERTIES:
        return trace(builder, _PROPERTIES[name], Arguments([owner]))
    if owner.type.is_parameter and name == "data":
        return owner
    if owner.type.is_parameter and owner in builder.inputs and name in ("name", "requires_grad"):
        return observe(builder, builder.inputs[owner].source.attribute(name))
    found = class_attribute(builder.class_of(owner), name)
    if type(found) is types.FunctionType:
        return builder.make(Method(owner, name, known(found)))
    if found is MISSING and owner.type.is_parameter is False:
        raise no_attribute(builder, owner, name)
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def call_method(builder: Evaluator, owner: Value, name: str, arguments: Arguments) -> Value | None:
    if is_tensor(owner):
        return builder.invoke(builder.attribute(owner, name), arguments)
    return None


def set_attribute(builder: Evaluator, owner: Value, name: str, value: Value) -> Value | None:
    thing = held(owner)
    is_cell = is_virtual(thing) and _assigns_as_a_cell(builder.class_of(owner))
    if is_cell and (is_numeric(value.type) or getattr(value.type, "is_parameter", None) is False):
        if isinstance(thing, Outside) and type(vars(thing.value).get(name)) is Parameter:
            return set_data(builder, builder.attribute(owner, name), value)
        current = thing.attributes.get(name) if isinstance(thing, Instance) else None
        if current and getattr(current.type, "is_parameter", False):
            return set_data(builder, current, value)
    return None


def as_bool(builder: Evaluator, value: Value) -> Value | None:
    return builder.apply("to.bool", only_element(builder, value)) if is_tensor(value) else None


def instantiates(cls: type) -> bool | None:
    return class_attribute(cls, "__new__") is vars(object)["__new__"] if _assigns_as_a_cell(cls) else None


def _assigns_as_a_cell(cls: type) -> bool:
    return INTRINSICS.get(class_attribute(cls, "__setattr__")) is Intrinsic.ASSIGN_IN_CELL


def _numbers(sequence: object) -> np.ndarray:
    return np.array(sequence, None if sequence else np.int64)
