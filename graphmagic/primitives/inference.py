"""Type rules that several families share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS, F_CONTIGUOUS, Layout
from graphmagic.ir.nodes import Load
from graphmagic.ir.observed import SMALL_AXIS, Sizes, build_record, plain_dtype, type_of
from graphmagic.ir.own_warnings import OwnWarnings
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    ArrayType,
    ConstantType,
    RecordType,
    ScalarType,
    Shape,
    TupleType,
    Type,
    is_numeric,
    leaves,
)

LARGEST_EXAMPLE = 2**24  # Elements.


def constant(value: Any) -> Constant:
    return Constant(type_of(value, Sizes.ALL), None, value)


def known_integer(value: Value) -> int | None:
    return int(value.value) if isinstance(value, Constant) and is_integer(value.type) else None


def is_integer(type_: Type) -> bool:
    return isinstance(type_, ScalarType) and type_.dtype.kind in "iu"


def items_of(value: Value) -> list[Value]:
    """Return the items of a tuple or a record, as constants where they are. The others may only give a type."""
    assert isinstance(value.type, TupleType | RecordType)
    if isinstance(value, Constant):
        whole = value.value
        return [constant(item) for item in (whole if type(whole) is tuple else (whole.start, whole.stop, whole.step))]
    if is_display(value):
        assert value.node
        return value.node.inputs
    return [constant(item.value) if isinstance(item, ConstantType) else Value(item) for item in value.type.items]


def is_display(value: Value) -> bool:
    """Say whether a value's items are the inputs of the node that made it."""
    return value.node is not None and value.node.operation.name in ("tuple", "list", "slice")


def require_numbers(*values: Value) -> None:
    for value in values:
        if not is_numeric(value.type):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)


def require_array(value: Value) -> ArrayType:
    if not isinstance(value.type, ArrayType):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)
    return value.type


def dtype_of(type_: Type) -> np.dtype:
    assert isinstance(type_, (ScalarType, ArrayType))
    return type_.dtype


def requested_dtype(requested: object) -> np.dtype:
    dtype = attempt(np.dtype, requested)
    if (plain := plain_dtype(dtype)) is None:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, dtype)
    return plain


def array_or_scalar(dtype: np.dtype, shape: Shape, layout: Layout = C_CONTIGUOUS) -> Type:
    dtype = requested_dtype(dtype)
    return ArrayType(dtype, shape, layout) if shape else ScalarType(dtype.type)


def attempt(function: Callable[..., object], /, *arguments: object, **keywords: object) -> Any:
    """Ask NumPy something at compile time. An error or a warning is left for when the user's code reaches it."""
    try:
        with np.errstate(all="ignore"), OwnWarnings("error"):
            return function(*arguments, **keywords)
    except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, NotImplementedError, Warning) as error:
        raise Unsupported(reasons.WOULD_RAISE, error) from None


def broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes), default=0)
    result: list[int | None] = []
    for axis in range(-rank, 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        known = sizes - {None}
        if len(known) > 1:
            raise Unsupported(reasons.WOULD_RAISE, "the shapes do not broadcast")
        result.append(known.pop() if known else None if sizes else 1)
    return tuple(result)


def result_layout(operands: Sequence[Value], rank: int) -> Layout:
    """Return the layout in which NumPy allocates an element-wise result."""
    arrays = [(value, value.type) for value in operands if isinstance(value.type, ArrayType)]
    voters = [(value, each.layout.order) for value, each in arrays if sum(size != 1 for size in each.shape) > 1]
    orders = {order for _, order in voters}
    if orders <= {"C"}:
        return C_CONTIGUOUS
    if None in orders or rank != 2:
        return ANY_LAYOUT
    if orders == {"F"}:
        return F_CONTIGUOUS
    # NumPy may compute into a large unnamed operand, and the result then keeps that operand's order.
    return ANY_LAYOUT if any(order == "F" and may_be_temporary(value) for value, order in voters) else C_CONTIGUOUS


def may_be_temporary(value: Value) -> bool:
    if value.node is None:
        return not isinstance(value, Constant)
    if isinstance(value.node, Load):
        variable = value.node.variable
        return variable.private or variable.name.startswith("$")
    return value.node.operation.name != "transpose"


def _sample_shape(array: ArrayType, size: int) -> list[int]:
    return [size if length is None or length > SMALL_AXIS else length for length in array.shape]


def sample(value: Value, size: int) -> Any:
    """Make a small value of the same type, with `size` for each axis of unknown or large length."""
    type_ = value.type
    if isinstance(type_, ArrayType):
        return np.ones(_sample_shape(type_, size), type_.dtype, order="F" if type_.layout.order == "F" else "C")
    if isinstance(type_, ScalarType):
        is_small = isinstance(value, Constant) and abs(value.value.real) <= SMALL_AXIS
        return value.value if isinstance(value, Constant) and is_small else type_.cls(1)
    if isinstance(type_, ConstantType):
        return type_.value
    if isinstance(type_, TupleType):
        items = [sample(item, size) for item in items_of(value)]
        return items if type_.is_list else tuple(items)
    if isinstance(type_, RecordType) and type_.cls is slice:
        return build_record(slice, tuple(sample(item, size) for item in items_of(value)))
    raise Unsupported(reasons.UNSUPPORTED_TYPE, type_)


def evaluate_example(evaluate: Callable[..., object], inputs: Sequence[Value], attributes: dict[str, object]) -> object:
    arrays = [leaf for value in inputs for leaf in leaves(value.type) if isinstance(leaf, ArrayType)]
    if "dtype" in attributes and any(array.dtype.kind == "c" for array in arrays):
        raise Unsupported(reasons.WOULD_RAISE, "a cast may discard imaginary parts")

    def with_axes_of(size: int) -> object:
        # A product can pair every element of one array with every element of another.
        if math.prod(sorted(math.prod(_sample_shape(array, size)) for array in arrays)[-2:]) > LARGEST_EXAMPLE:
            raise Unsupported(reasons.LIMIT, "arrays with this many axes")
        return attempt(evaluate, *(sample(value, size) for value in inputs), **attributes)

    # An axis of unknown length often has to match one whose length is known.
    known = sorted({size for array in arrays for size in array.shape if size and 1 < size <= SMALL_AXIS})
    for size in known:
        try:
            return with_axes_of(size)
        except Unsupported:
            continue
    return with_axes_of(3)


def by_example(evaluate: Callable[..., object], inputs: Sequence[Value], attributes: dict[str, object]) -> Type:
    """Find the dtype and rank of a result by trying the operation. Native code checks the real result against it."""
    operands = [leaf for value in inputs for leaf in leaves(value.type) if isinstance(leaf, ArrayType)]
    return _generalise(type_of(evaluate_example(evaluate, inputs, attributes)), operands)


def _generalise(type_: Type, operands: list[ArrayType]) -> Type:
    if isinstance(type_, TupleType):
        return TupleType(tuple(_generalise(item, operands) for item in type_.items))
    if isinstance(type_, ArrayType):
        is_typical = type_.ndim < 2 or all(operand.layout.order == "C" for operand in operands)
        layout = type_.layout if type_.layout.contiguous else Layout(type_.layout.order)
        return ArrayType(type_.dtype, (None,) * type_.ndim, layout if is_typical else ANY_LAYOUT)
    if not isinstance(type_, ScalarType):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, type_)
    return type_
