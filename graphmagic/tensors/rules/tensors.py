"""What Tensors mean in a graph. Each becomes its array, and each operator is traced into primitives."""

import ast
import functools
import math
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.builder import FunctionBuilder
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.operators import SPECIAL_NAMES
from graphmagic.frontend.partial_eval.virtual_objects import Instance, Method, Outside, Plan, held, is_virtual, known
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, RecordType, ScalarType, is_numeric, shape_of
from graphmagic.primitives.inference import constant, is_display, items_of
from graphmagic.primitives.symbols import Symbol, call, parts, to_value
from graphmagic.primitives.table import primitive_for
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.detection import mentions_tensors
from graphmagic.tensors.dtypes import as_dtype, cast, kind_of
from graphmagic.tensors.jit import jit
from graphmagic.tensors.mutable import Mutable, holds_numbers, mutable
from graphmagic.tensors.operators.indexing import as_key
from graphmagic.tensors.parameter import IN_PLACE, Parameter, ParameterTuple, assign
from graphmagic.tensors.table import Primitive
from graphmagic.tensors.tensor import Tensor, default_dtype, new_data, tensor
from graphmagic.tensors.types import TensorType

# The modules whose functions are compiled from their source, as the user's are.
_INLINED = (
    "graphmagic.nn",
    "graphmagic.ops.updates",
    "graphmagic.tensors.transforming",
    "graphmagic.tensors.exporting",
    "graphmagic.tensors.loading",
)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    **{name: operator.attrgetter(name) for name in ("shape", "dtype", "ndim", "size")},
    "T": lambda x: x.T if x.ndim else x,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.size * x.dtype.itemsize,
}


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


class TensorBuilder(FunctionBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.wanted = [self.request.roots[0]]

    def is_tuple(self, value: Any) -> bool:
        return type(value) in (tuple, ParameterTuple)

    def is_compared(self, value: Any) -> bool:
        return isinstance(value, Primitive) or super().is_compared(value)

    def is_inlined(self, function: types.FunctionType) -> bool:
        if is_own_file(function.__code__.co_filename):
            return function.__module__.startswith(_INLINED)
        # An installed package is compiled where it is written for tensors, or is what the user asked to compile.
        is_wanted = function in self.wanted or mentions_tensors(function) or function.__name__ == "construct"
        return is_wanted and primitive_for(function) is None

    def adopt(self, path: Path, value: Any) -> Value:
        if isinstance(value, Mutable):
            return self._adopt_mutable(path, value)
        if type(value) not in (Tensor, Parameter):
            return super().adopt(path, value)
        is_parameter = type(value) is Parameter
        if is_parameter and (same := self.alias_of(path, value)) is not None:
            return same
        self.require(path, "class", type(value))
        data = path.then("field", "_data")
        array = self.array_type(path, data)
        if array.ndim or is_parameter:
            return self.add_input(TensorType(array, is_parameter), path, data)
        return self.add_input(TensorType(ScalarType(array.dtype.type)), path, data.then("item", ()))

    def _adopt_mutable(self, path: Path, value: Any) -> Value:
        self.require(path, "class", type(value))
        if value.plain in SCALAR_TYPES:
            return self.add_input(SCALAR_TYPES[value.plain], path, path.then("applied", value.plain))
        if value.has_dynamic_length and holds_numbers(value):
            array = path.then("applied", _numbers)
            self.require(array, "array", self.read_path(array).dtype)
            return self.add_input(
                SequenceType(ArrayType(self.read_path(array).dtype, (None,)), value.plain), path, array
            )
        for index, item in enumerate(value):
            if type(item) in (int, float):
                self.request.varying.setdefault(path.then("item", index), frozenset())
        return self.apply(value.plain.__name__, *self.observe_items(path))

    def observe(self, path: Path) -> Value:
        value = super().observe(path)
        if value.node:  # It is only in reach where it was written.
            self.observed.pop(path, None)
        return value

    def class_of(self, value: Value) -> type:
        if not isinstance(value.type, TensorType):
            return super().class_of(value)
        return Parameter if value.type.is_parameter else Tensor

    def as_tensor(self, data: Value) -> Value:
        if isinstance(data.type, ArrayType) and not data.type.ndim:
            data = self.apply("getitem", data, constant(()))
        assert isinstance(data.type, ArrayType | ScalarType)
        return self.retype(data, TensorType(data.type))

    def operand(self, value: Value, *, pinning: bool = False, as_number: bool = True) -> Any:
        """Return a value as an operator takes it, as `table.unwrap` does."""
        type_ = value.type
        if isinstance(type_, TensorType):
            data = self.data_of(value)
            is_array = isinstance(data.type, ArrayType)
            return Symbol(
                self, self.apply("getitem", data, constant(())) if is_array and not shape_of(data.type) else data
            )
        if isinstance(type_, ScalarType):
            value = self.apply("item", value) if as_number and not type_.is_python else value
            value = (pinning and self.pin(value)) or value
        items = self.items(value) if isinstance(type_, SequenceType) else self.listed(value)
        if items is not None:
            return self.class_of(value)(self.operand(item, pinning=pinning, as_number=as_number) for item in items)
        if isinstance(value, Constant) and not is_virtual(value.value):
            return value.value
        if isinstance(type_, RecordType) and type_.cls is slice and is_display(value):
            return slice(*(self.operand(each, pinning=pinning) for each in items_of(value)))
        if is_numeric(type_):
            return Symbol(self, value)
        raise self.untyped() if type_ == UNKNOWN else Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(type_))

    def result(self, found: Any) -> Value:
        """Return the value of what an operator gave, as `table.wrap` does."""
        if isinstance(found, tuple | list):
            return self.apply("tuple", *map(self.result, found))
        value = found.value if isinstance(found, Symbol) else self.lift(found)
        is_data = is_numeric(value.type) and not getattr(value.type, "is_python", False)
        return self.as_tensor(value) if is_data else value

    def trace(self, compute: Callable[..., Any], arguments: Arguments, as_number: bool = True) -> Value:
        names = list(arguments.named)
        values = [*arguments.positional, *arguments.named.values()]

        def write(pinning: bool, *members: Value) -> Value:
            operands = [self.operand(each, pinning=pinning, as_number=as_number) for each in members]
            if pinning:
                operands = [self._with_known_sizes(each) for each in operands]
            count = len(arguments.positional)
            try:
                with np.errstate(all="raise", under="ignore"):
                    found = compute(*operands[:count], **dict(zip(names, operands[count:], strict=True)))
            except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError, NotImplementedError) as error:
                raise Unsupported(reasons.WOULD_RAISE, error) from None
            return self.result(found)

        written = len(self.region.nodes)
        try:
            return self.by_member(functools.partial(write, False), *values)
        except Unsupported as problem:
            if problem.reason is not reasons.UNSUPPORTED_SYNTAX:
                raise
            del self.region.nodes[written:]
        try:  # An option or a size must be known.
            return self.by_member(functools.partial(write, True), *values)
        except Unsupported as problem:
            if problem.reason is reasons.UNSUPPORTED_SYNTAX:
                raise self.not_constant(f"An option or a size of `{self.subject}`") from None
            raise

    def _with_known_sizes(self, operand: Any) -> Any:
        if not isinstance(operand, Symbol) or None not in shape_of(operand.value.type):
            return operand
        sizes = [self.pin(to_value(self, size)) for size in operand.shape]
        return operand.reshape(tuple(size.value for size in sizes if size)) if all(sizes) else operand

    def operate_on_objects(self, syntax: ast.AST, *values: Value) -> Value:
        name = SPECIAL_NAMES[type(syntax)]
        if not any(map(is_tensor, values)):
            return super().operate_on_objects(syntax, *values)
        if all(is_tensor(each) or is_numeric(each.type) for each in values):
            if not is_tensor(values[0]):
                name, values = _MIRRORED.get(name, f"r{name}"), values[::-1]
            if hasattr(Tensor, f"__{name}__"):
                self.subject = name
                return self.trace(getattr(Tensor, f"__{name}__").operator, Arguments(list(values)))
        if name in ("eq", "ne") and any(held(each) is None for each in values):
            return constant(name == "ne")
        if is_virtual(held(values[0])):
            return super().operate_on_objects(syntax, *values)
        raise Unsupported(reasons.UNSUPPORTED_TYPE, " and ".join(self.describe(each.type) for each in values))

    def _only_element(self, value: Value) -> Value:
        data = self.data_of(value)
        if not isinstance(data.type, ArrayType):
            return data
        if data.type.size not in (1, None):
            raise Unsupported(reasons.WOULD_RAISE, f"a Tensor of type {data.type} is not one number")
        if data.type.size is None:
            size = Symbol(self, data).size
            call("require", size == 1, size, error="ValueError", message="a Tensor of {} elements is not one number")
        return self.apply("getitem", data, constant((0,) * data.type.ndim))

    def as_bool(self, value: Value) -> Value:
        if any(isinstance(member, TensorType) for member in value.type.members):
            return self.by_member(self._tensor_as_bool, value)
        return super().as_bool(value)

    def _tensor_as_bool(self, value: Value) -> Value:
        return self.apply("to.bool", self._only_element(value)) if is_tensor(value) else super().as_bool(value)

    def index(self, value: Value) -> Value:
        if not isinstance(value.type, TensorType):
            return value
        if value.type.data.dtype.kind not in "biu":
            raise Unsupported(reasons.WOULD_RAISE, "only an integer Tensor can be an index")
        return self.apply("to.int", self._only_element(value))

    def item(self, container: Value, key: Value) -> Value:
        if is_tensor(container):
            self.subject = "[]"
            return self.trace(vars(Tensor)["__getitem__"].operator, Arguments([container, key]))
        return super().item(container, key)

    def set_item(self, container: Value, key: Value, value: Value) -> Value:
        if not isinstance(container.type, TensorType):
            return super().set_item(container, key, value)
        if isinstance(container.type.data, ScalarType):  # The graph holds a copy, which other names would not share.
            raise Plan.add(self.plan.opaque, self.activation.outermost.syntax)
        written = to_value(self, self.operand(value))
        self.apply("setitem", self.data_of(container), to_value(self, as_key(self.operand(key))), written)
        return constant(None)

    def update(self, operator: ast.operator, current: Value, operand: Value) -> Value:
        if not isinstance(current.type, TensorType) or SPECIAL_NAMES[type(operator)] not in IN_PLACE:
            return super().update(operator, current, operand)
        if current.type.is_parameter is None:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, "Parameter | Tensor")
        result = self.operate(operator, current, operand)
        return self._assign(current, result) if current.type.is_parameter else result

    def _assign(self, variable: Value, value: Value) -> Value:
        if not is_tensor(variable):
            raise Unsupported(reasons.WOULD_RAISE, "only a Parameter can be assigned")
        self.set_item(variable, constant(...), value)
        return variable

    def _set_data(self, parameter: Value, data: Value) -> Value:
        if shape_of(self.data_of(data).type) not in ((), shape_of(self.data_of(parameter).type)):
            raise Unsupported(reasons.UNKNOWN_CALL, "set_data")
        return self._assign(parameter, data)

    def attribute(self, owner: Value, name: str) -> Value:
        if not isinstance(owner.type, TensorType):
            return super().attribute(owner, name)
        if name in _PROPERTIES:
            return self.trace(_PROPERTIES[name], Arguments([owner]))
        if owner.type.is_parameter and name == "data":
            return owner
        if owner.type.is_parameter and owner in self.inputs and name in ("name", "requires_grad"):
            return self.observe(self.inputs[owner].source.attribute(name))
        found = class_attribute(self.class_of(owner), name)
        if type(found) is types.FunctionType:
            return self.make(Method(owner, name, known(found)))
        if found is MISSING and owner.type.is_parameter is False:
            raise self.no_attribute(owner, name)
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def builtin_method(self, owner: Value, name: str, arguments: Arguments) -> Value:
        if is_tensor(owner):
            return self.invoke(self.attribute(owner, name), arguments)
        return super().builtin_method(owner, name, arguments)

    def builtin_isinstance(self, value: Value, classes: Value, /) -> Value:
        is_either = any(getattr(member, "is_parameter", False) is None for member in value.type.members)
        if is_either and Parameter in parts(self.evaluate(classes)):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, "Parameter | Tensor")
        return super().builtin_isinstance(value, classes)

    def can_instantiate(self, cls: type) -> bool:
        if not issubclass(cls, Cell):
            return super().can_instantiate(cls)
        return all(class_attribute(cls, name) is class_attribute(Cell, name) for name in ("__new__", "__setattr__"))

    def set_attribute(self, owner: Value, name: str, value: Value) -> Value:
        thing = held(owner)
        is_cell = is_virtual(thing) and class_attribute(self.class_of(owner), "__setattr__") is Cell.__setattr__
        if is_cell and (is_numeric(value.type) or getattr(value.type, "is_parameter", None) is False):
            if isinstance(thing, Outside) and type(vars(thing.value).get(name)) is Parameter:
                return self._set_data(self.attribute(owner, name), value)
            current = thing.attributes.get(name) if isinstance(thing, Instance) else None
            if current and getattr(current.type, "is_parameter", False):
                return self._set_data(current, value)
        return super().set_attribute(owner, name, value)

    def rules(self) -> dict[Any, Callable[..., Value]]:
        """How the functions of the tensor API that are not operators are compiled."""
        return {
            Tensor: self._new_tensor,
            tensor: self._new_tensor,
            Tensor.from_numpy: self._from_numpy,
            Tensor.item: lambda value: self.apply("item", self._only_element(value)),
            Parameter.set_data: self._set_data,
            ParameterTuple: self.builtin_tuple,
            assign: lambda variable, value: self.by_member(self._assign, variable, value),
            mutable: lambda input_data, dynamic_len=None: input_data,
            jit: lambda fn, *settings, **named: fn,
            Cell.__init__: lambda cell, *settings, **named: constant(None),
        }

    def call_library(self, function: Any, arguments: Arguments) -> Value:
        if isinstance(function, Primitive):
            return self.trace(functools.partial(type(function).compute, **function.options), arguments)
        if isinstance(function, type) and issubclass(function, Primitive):
            return self.call_now(function, arguments)
        if type(function) is types.FunctionType and hasattr(function, "operator"):
            return self.trace(function.operator, arguments)
        if function is Tensor.asnumpy or function is Tensor.tolist:
            raise Unsupported(reasons.LEAVES_THE_GRAPH, self.subject)
        if getattr(function, "is_output", False) is True:
            raise Unsupported(reasons.OUTPUT)
        if type(function) in (type, types.FunctionType) and (rule := self.rules().get(function)):
            if not self.fits(rule, arguments):
                raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, self.subject)
            return rule(*arguments.positional, **arguments.named)
        if (
            len(arguments.positional) == 1
            and not arguments.named
            and any(isinstance(member, TensorType) for member in arguments.positional[0].type.members)
        ):
            return self.by_member(functools.partial(self._call_on_tensor, function), *arguments.positional)
        return super().call_library(function, arguments)

    def _call_on_tensor(self, function: Any, value: Value) -> Value:
        if is_tensor(value) and function is abs:
            return self.trace(vars(Tensor)["__abs__"].operator, Arguments([value]))
        takes_number = function in (int, float, complex) or getattr(function, "__self__", None) is math
        if is_tensor(value) and takes_number:
            value = self.apply("item", self._only_element(value))
        return super().call_library(function, Arguments([value]))

    def _from_numpy(self, array: Value) -> Value:
        if not isinstance(array.type, ArrayType) or not array.type.ndim:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(array.type))
        return self.as_tensor(array)

    def _new_tensor(self, input_data: Value, dtype: Value | None = None) -> Value:
        wanted = self.evaluate(dtype) if dtype else None
        if isinstance(input_data.type, SequenceType):
            data = Symbol(self, self.data_of(input_data))
            return self.result(data.astype(default_dtype(data.dtype, None) if wanted is None else wanted))
        if isinstance(type_ := input_data.type, TensorType) and (wanted is None or type_.data.dtype == wanted):
            return self.as_tensor(self.data_of(input_data))
        return self.trace(functools.partial(_traced_data, dtype=wanted), Arguments([input_data]), as_number=False)


def _numbers(sequence: Any) -> np.ndarray:
    return np.array(sequence, None if sequence else np.int64)


def _traced_data(data: Any, dtype: Any) -> Any:
    items = parts(data)
    if not any(isinstance(item, Symbol) for item in items):
        return new_data(data, dtype)[()] if not np.ndim(data) else new_data(data, dtype)
    if isinstance(data, tuple | list):
        data = np.stack(data) if all(isinstance(item, Symbol) and item.ndim for item in data) else call(np.array, data)
    is_python = type(kind_of(items[0])) is type
    wanted = default_dtype(data.dtype, None if is_python else data) if dtype is None else as_dtype(dtype)
    return data.astype(wanted) if data.ndim else cast(data, wanted)
