"""Writes an operator of the tensor API as primitives, by calling its NumPy function on Symbols."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.containers import all_items, lift, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.virtual_objects import is_virtual
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, RecordType, ScalarType, is_numeric, shape_of
from graphmagic.primitives import symbols
from graphmagic.primitives.inference import constant, is_display, items_of
from graphmagic.primitives.symbols import Symbol, to_value
from graphmagic.tensors.types import TensorType


def is_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType)


def as_tensor(builder: Evaluator, data: Value) -> Value:
    if isinstance(data.type, ArrayType) and not data.type.ndim:
        data = builder.apply("getitem", data, constant(()))
    assert isinstance(data.type, ArrayType | ScalarType)
    return builder.retype(data, TensorType(data.type))


def as_operand(builder: Evaluator, value: Value, *, pinning: bool = False, as_number: bool = True) -> Any:
    """Return a value as an operator takes it, as `table.unwrap` does."""
    type_ = value.type
    if isinstance(type_, TensorType):
        data = builder.data_of(value)
        is_array = isinstance(data.type, ArrayType)
        return Symbol(
            builder, builder.apply("getitem", data, constant(())) if is_array and not shape_of(data.type) else data
        )
    if isinstance(type_, ScalarType):
        value = builder.apply("item", value) if as_number and not type_.is_python else value
        value = (pinning and builder.pin(value)) or value
    items = all_items(builder, value) if isinstance(type_, SequenceType) else listed(builder, value)
    if items is not None:
        return builder.class_of(value)(
            as_operand(builder, item, pinning=pinning, as_number=as_number) for item in items
        )
    if isinstance(value, Constant) and not is_virtual(value.value):
        return value.value
    if isinstance(type_, RecordType) and type_.cls is slice and is_display(value):
        return slice(*(as_operand(builder, each, pinning=pinning) for each in items_of(value)))
    if is_numeric(type_):
        return Symbol(builder, value)
    raise builder.untyped() if type_ == UNKNOWN else Unsupported(reasons.UNSUPPORTED_TYPE, builder.describe(type_))


def as_result(builder: Evaluator, found: Any) -> Value:
    """Return the value of what an operator gave, as `table.wrap` does."""
    if isinstance(found, tuple | list):
        return builder.apply("tuple", *map(functools.partial(as_result, builder), found))
    value = found.value if isinstance(found, Symbol) else lift(builder, found)
    is_data = is_numeric(value.type) and not getattr(value.type, "is_python", False)
    return as_tensor(builder, value) if is_data else value


def trace(builder: Evaluator, compute: Callable[..., Any], arguments: Arguments, as_number: bool = True) -> Value:
    names = list(arguments.named)
    values = [*arguments.positional, *arguments.named.values()]

    def write(pinning: bool, *members: Value) -> Value:
        operands = [as_operand(builder, each, pinning=pinning, as_number=as_number) for each in members]
        if pinning:
            operands = [_with_known_sizes(builder, each) for each in operands]
        count = len(arguments.positional)
        try:
            with np.errstate(all="raise", under="ignore"):
                found = compute(*operands[:count], **dict(zip(names, operands[count:], strict=True)))
        except (TypeError, ValueError, IndexError, ArithmeticError, AttributeError, NotImplementedError) as error:
            raise Unsupported(reasons.WOULD_RAISE, error) from None
        return as_result(builder, found)

    written = len(builder.region.nodes)
    try:
        return builder.by_member(functools.partial(write, False), *values)
    except Unsupported as problem:
        if problem.reason is not reasons.UNSUPPORTED_SYNTAX:
            raise
        del builder.region.nodes[written:]
    try:  # An option or a size must be known.
        return builder.by_member(functools.partial(write, True), *values)
    except Unsupported as problem:
        if problem.reason is reasons.UNSUPPORTED_SYNTAX:
            raise builder.not_constant(f"An option or a size of `{builder.subject}`") from None
        raise


def _with_known_sizes(builder: Evaluator, operand: Any) -> object:
    if not isinstance(operand, Symbol) or None not in shape_of(operand.value.type):
        return operand
    sizes = [builder.pin(to_value(builder, size)) for size in operand.shape]
    return operand.reshape(tuple(size.value for size in sizes if size)) if all(sizes) else operand


def only_element(builder: Evaluator, value: Value) -> Value:
    data = builder.data_of(value)
    if not isinstance(data.type, ArrayType):
        return data
    if data.type.size not in (1, None):
        raise Unsupported(reasons.WOULD_RAISE, f"a Tensor of type {data.type} is not one number")
    if data.type.size is None:
        size = Symbol(builder, data).size
        symbols.call(
            "require", size == 1, size, error="ValueError", message="a Tensor of {} elements is not one number"
        )
    return builder.apply("getitem", data, constant((0,) * data.type.ndim))
