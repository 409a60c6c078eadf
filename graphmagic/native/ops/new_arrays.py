"""Lowers `np.array` of a few numbers, `np.empty`, `np.zeros` and `np.eye`."""

import numpy as np

from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, leaves
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I32, POINTER, Register, has_kind, store_number
from graphmagic.native.codegen.deferred import Small, indices_of, is_small, user_shape
from graphmagic.native.emitting import boxing, views
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import (
    Array,
    Items,
    Known,
    LoweredValue,
    Memory,
    Scalar,
    expect,
    items_or_itself,
    refine,
)
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, array_type, no_kernel
from graphmagic.primitives import creation
from graphmagic.primitives.conversions import convert_element
from graphmagic.primitives.inference import is_integer

MOST_ELEMENTS_LISTED = 64
LONGEST_NEW_AXIS = 1 << 40
MOST_ZEROS_WRITTEN = 1 << 18

RULES = Rules()


@RULES.lowers(creation.ARRAY)
def _array(arithmetic: Arithmetic, node: Node, data: LoweredValue) -> Small:
    result = array_type(node)
    has_only_scalars = all(isinstance(leaf, ScalarType) for leaf in leaves(node.inputs[0].type))
    if (
        not result.ndim
        or not has_only_scalars
        or not has_kind(result.dtype)
        or not 0 < (result.size or 0) <= MOST_ELEMENTS_LISTED
    ):
        raise no_kernel(node)

    def scalars(value: LoweredValue) -> list[Scalar]:
        return (
            [each for item in value.items for each in scalars(item)]
            if isinstance(value, Items)
            else [expect(Scalar, value)]
        )

    elements = [convert_element(arithmetic.emitter, each.number, each.type, result.dtype) for each in scalars(data)]
    return Small(result.dtype, [arithmetic.function.word(size or 0) for size in result.shape], elements=elements)


@RULES.lowers(creation.EMPTY, creation.EMPTY_LIKE, creation.ZEROS, creation.ZEROS_LIKE)
def _new_array(arithmetic: Arithmetic, node: Node, model: LoweredValue) -> Array:
    result, emitter = array_type(node), arithmetic.emitter
    sizes = [] if isinstance(model, Array) else items_or_itself(model)
    if (
        not result.ndim
        or result.layout != C_CONTIGUOUS
        or not has_kind(result.dtype)
        or not all(isinstance(each, Scalar) for each in sizes)
    ):
        raise no_kernel(node)
    shape = (
        user_shape(model)
        if isinstance(model, Array)
        else [views.as_word(emitter, expect(Scalar, size)) for size in sizes]
    )
    is_zeros = node.operation in (creation.ZEROS, creation.ZEROS_LIKE)
    if is_zeros and is_small(shape):
        zero = emitter.scalar(ScalarType(result.dtype.type), 0).number
        return Small(result.dtype, shape, elements=arithmetic.elements(zero, shape, result.dtype))
    _require_sizes(emitter, shape)
    return _zeros(emitter, result, shape) if is_zeros else refine(emitter.allocate(result.dtype, shape), result)


@RULES.lowers(creation.EYE, creation.IDENTITY)
def _identity(arithmetic: Arithmetic, node: Node, size: LoweredValue, *others: LoweredValue) -> Array:
    result, emitter = array_type(node), arithmetic.emitter
    if others or not isinstance(size, Scalar) or not is_integer(size.type) or not has_kind(result.dtype):
        raise no_kernel(node)
    shape = [views.as_word(emitter, size)] * 2
    zero, one = (emitter.scalar(ScalarType(result.dtype.type), each).number for each in (0, 1))
    if is_small(shape):
        return Small(result.dtype, shape, elements=[one if i == j else zero for i, j in indices_of(shape)])
    _require_sizes(emitter, shape)
    array = _zeros(emitter, result, shape)
    with emitter.function.count(0, shape[0]) as index:
        store_number(views.address_of(array, [index, index]), one)
    return array


def _require_sizes(emitter: Emitter, shape: list[Register]) -> None:
    for size in shape:
        emitter.leave_if((size < 0) | (size > LONGEST_NEW_AXIS))


def _zeros(emitter: Emitter, result: ArrayType, shape: list[Register]) -> Memory:
    """Large ones are left to NumPy, which gets them from the system for nothing."""
    function = emitter.function
    owner, done = Slot(function, POINTER), function.label()
    with function.when(Array(result.dtype, shape).size > MOST_ZEROS_WRITTEN):
        arguments: list[LoweredValue] = [
            Items(TupleType(()), [emitter.integer(size) for size in shape]),
            Known(result.dtype),
        ]
        owner.set(boxing.checked(emitter, result, boxing.call_python(emitter, emitter.helper(np.zeros), arguments)))
        function.jump(done)
    array = emitter.allocate(result.dtype, shape)
    function.call("c.memset", POINTER, array.data, function.constant(I32, 0), array.size * result.dtype.itemsize)
    owner.set(array.owner)
    function.place(done)
    return expect(Memory, boxing.unbox(emitter, result, owner.get()))
