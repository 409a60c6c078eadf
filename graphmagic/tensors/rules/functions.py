"""Calls of the functions of the tensor API, and of Python's own on a Tensor."""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import all_items, collect, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.library_calls import call_library, call_now, fits
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType
from graphmagic.primitives import symbols
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Symbol, parts
from graphmagic.tensors.dtypes import as_dtype, cast, kind_of
from graphmagic.tensors.intrinsics import INTRINSICS, Intrinsic
from graphmagic.tensors.mutable import mutable
from graphmagic.tensors.parameter import Parameter, ParameterTuple, assign
from graphmagic.tensors.rules.cells import call_cell, call_custom, call_graph
from graphmagic.tensors.rules.objects import assign_parameter, set_data
from graphmagic.tensors.rules.tracing import as_result, as_tensor, is_tensor, only_element, trace
from graphmagic.tensors.table import Primitive
from graphmagic.tensors.tensor import Tensor, default_dtype, new_data, tensor
from graphmagic.tensors.types import TensorType


def call(builder: Evaluator, function: Any, arguments: Arguments) -> Value | None:
    if isinstance(function, Primitive):
        return trace(builder, functools.partial(type(function).compute, **function.options), arguments)
    if isinstance(function, type) and issubclass(function, Primitive):
        return call_now(builder, function, arguments)
    if type(function) is types.FunctionType and hasattr(function, "operator"):
        return trace(builder, function.operator, arguments)
    if function is Tensor.asnumpy or function is Tensor.tolist:
        raise Unsupported(reasons.LEAVES_THE_GRAPH, builder.subject)
    if getattr(function, "is_output", False) is True:
        raise Unsupported(reasons.OUTPUT)
    if type(function) in (type, types.FunctionType) and (rule := _RULES.get(INTRINSICS.get(function, function))):
        if not fits(rule, arguments):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, builder.subject)
        return rule(builder, *arguments.positional, **arguments.named)
    if builder.resume is None and _is_from_numpy(function) and (arrays := _as_arrays(builder, arguments)):
        return call_library(builder, function, arrays)
    if (
        len(arguments.positional) == 1
        and not arguments.named
        and any(isinstance(member, TensorType) for member in arguments.positional[0].type.members)
    ):
        return builder.by_member(functools.partial(_call_on_tensor, builder, function), *arguments.positional)
    if function is isinstance and len(arguments.positional) == 2:
        _require_known_kind(builder, *arguments.positional)
    return None


def _is_from_numpy(function: object) -> bool:
    module = getattr(function, "__module__", None)
    return isinstance(function, np.ufunc) or (type(module) is str and module.startswith(("numpy", "scipy.special")))


def _as_arrays(builder: Evaluator, arguments: Arguments) -> Arguments | None:
    """NumPy computes on a Tensor's array, and a transform follows that. Return None if there is no Tensor."""
    found: list[Value] = []

    def unwrapped(value: Value) -> Value:
        if is_tensor(value):
            found.append(value)
            return builder.data_of(value)
        items = listed(builder, value)
        return value if items is None else builder.apply(builder.class_of(value).__name__, *map(unwrapped, items))

    written = len(builder.region.nodes)
    arrays = Arguments([*map(unwrapped, arguments.positional)], {k: unwrapped(v) for k, v in arguments.named.items()})
    if found:
        return arrays
    del builder.region.nodes[written:]
    return None


def _require_known_kind(builder: Evaluator, value: Value, classes: Value) -> None:
    is_either = any(isinstance(each, TensorType) and each.is_parameter is None for each in value.type.members)
    if is_either and Parameter in parts(evaluate(builder, classes)):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, "Parameter | Tensor")


def _call_on_tensor(builder: Evaluator, function: object, value: Value) -> Value:
    if is_tensor(value) and function is abs:
        return trace(builder, vars(Tensor)["__abs__"].operator, Arguments([value]))
    takes_number = function in (int, float, complex) or getattr(function, "__self__", None) is math
    if is_tensor(value) and takes_number:
        value = builder.apply("item", only_element(builder, value))
    return call_library(builder, function, Arguments([value]))


def _from_numpy(builder: Evaluator, array: Value) -> Value:
    if not isinstance(array.type, ArrayType) or not array.type.ndim:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, builder.describe(array.type))
    return as_tensor(builder, array)


def _new_tensor(
    builder: Evaluator, input_data: Value, dtype: Value | None = None, *, const_arg: object = None
) -> Value:
    wanted = evaluate(builder, dtype) if dtype else None
    if isinstance(input_data.type, SequenceType):
        data = Symbol(builder, builder.data_of(input_data))
        return as_result(builder, data.astype(default_dtype(data.dtype, None) if wanted is None else wanted))
    if isinstance(type_ := input_data.type, TensorType) and (wanted is None or type_.data.dtype == wanted):
        return as_tensor(builder, builder.data_of(input_data))
    return trace(builder, functools.partial(_traced_data, dtype=wanted), Arguments([input_data]), as_number=False)


def _new_parameter(
    builder: Evaluator, default_input: Value, name: object = None, requires_grad: object = None
) -> Value:
    """Outside a transform, Python makes it, since it may outlive the call."""
    if not builder.transforms:
        raise Unsupported(reasons.UNKNOWN_CALL, builder.subject)
    data = builder.apply("array", builder.data_of(_new_tensor(builder, default_input)))
    assert isinstance(data.type, ArrayType)
    return builder.retype(data, TensorType(data.type, is_parameter=True))


def _traced_data(data: Any, dtype: Any) -> object:
    items = parts(data)
    if not any(isinstance(item, Symbol) for item in items):
        return new_data(data, dtype)[()] if not np.ndim(data) else new_data(data, dtype)
    if isinstance(data, tuple | list):
        data = (
            np.stack(data)
            if all(isinstance(item, Symbol) and item.ndim for item in data)
            else symbols.call(np.array, data)
        )
    is_python = type(kind_of(items[0])) is type
    wanted = default_dtype(data.dtype, None if is_python else data) if dtype is None else as_dtype(dtype)
    return data.astype(wanted) if data.ndim else cast(data, wanted)


# The functions that are not operators. Each rule takes the builder, and then the arguments of the call.
_RULES: dict[object, Callable[..., Value]] = {
    Tensor: _new_tensor,
    tensor: _new_tensor,
    Parameter: _new_parameter,
    Tensor.from_numpy: _from_numpy,
    Tensor.item: lambda builder, value: builder.apply("item", only_element(builder, value)),
    Parameter.set_data: set_data,
    ParameterTuple: lambda builder, iterable=None, /: collect(
        builder, tuple, all_items(builder, iterable) if iterable else []
    ),
    assign: lambda builder, variable, value: builder.by_member(
        functools.partial(assign_parameter, builder), variable, value
    ),
    mutable: lambda builder, input_data, dynamic_len=None: input_data,
    Intrinsic.JIT: lambda builder, fn, *settings, **named: fn,
    Intrinsic.MAKE_CELL: lambda builder, cell, *settings, **named: constant(None),
    Intrinsic.CALL_CELL: call_cell,
    Intrinsic.CALL_GRAPH: call_graph,
    Intrinsic.CALL_CUSTOM: call_custom,
}
