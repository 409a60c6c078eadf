"""Lowers what asks for an array's shape, or gives its elements in another arrangement."""

from dataclasses import replace
from typing import Any

from graphmagic.fusion.nodes import Roll
from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.registers import Complex, Register, has_kind
from graphmagic.native.codegen.deferred import Small, is_small, is_waiting, user_shape
from graphmagic.native.emitting import views
from graphmagic.native.emitting.values import (
    Array,
    Items,
    LoweredValue,
    Memory,
    Scalar,
    contiguous_strides,
    expect,
    items_or_itself,
    refine,
)
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, array_type, no_kernel
from graphmagic.primitives import library, shapes
from graphmagic.primitives.elementwise import Elementwise, floor_remainder
from graphmagic.primitives.inference import is_integer, require_array

MOST_REPEATED = 1 << 30  # Elements, and copies of each. Their product must not overflow.

RULES = Rules()


@RULES.lowers(shapes.DIMENSION)
def _dimension(arithmetic: Arithmetic, node: Node, array: Array) -> Scalar:
    return arithmetic.emitter.integer(user_shape(array)[node.attributes["axis"]])


@RULES.lowers(shapes.TRANSPOSE)
def _transpose(arithmetic: Arithmetic, node: Node, array: Array) -> Memory:
    order = shapes.permutation(len(array.shape), node.attributes.get("axes"))
    return refine(views.permuted(arithmetic.emitter, arithmetic.scheduler.in_memory(array), order), array_type(node))


@RULES.lowers(shapes.RESHAPE, shapes.RAVEL)
def _reshape(arithmetic: Arithmetic, node: Node, array: Array, shape: LoweredValue | None = None) -> Memory:
    emitter = arithmetic.emitter
    sizes = [] if shape is None else items_or_itself(shape)
    is_plain = all(isinstance(size, Scalar) for size in sizes) and array.shape and array_type(node).ndim
    if getattr(node.inputs[0].type, "layout", None) != C_CONTIGUOUS or not is_plain:
        raise no_kernel(node)
    words = [views.as_word(emitter, expect(Scalar, size)) for size in sizes] or [emitter.function.word(-1)]
    return refine(views.reshaped(emitter, arithmetic.scheduler.in_memory(array), words), array_type(node))


@RULES.lowers(shapes.COPY)
def _copy(arithmetic: Arithmetic, node: Node, array: Array) -> Array:
    shape = user_shape(array)
    has_any_bytes = array.dtype.kind == "b" and isinstance(array, Memory)  # A kernel would make each 0 or 1.
    if not shape or not has_kind(array.dtype) or has_any_bytes:
        raise no_kernel(node)
    if is_small(shape):
        return Small(array.dtype, shape, elements=arithmetic.elements(array, shape, array.dtype))
    return arithmetic.copy(arithmetic.operand(array, array.dtype, shape), shape)


@RULES.lowers(library.REPEAT)
def _repeat(arithmetic: Arithmetic, node: Node, array: LoweredValue, times: LoweredValue) -> Memory:
    """It is a copy that is broadcast along a new axis."""
    emitter, source, axis = arithmetic.emitter, node.inputs[0].type, node.attributes.get("axis")
    if not (isinstance(source, ArrayType) and isinstance(times, Scalar) and is_integer(times.type)):
        raise no_kernel(node)
    if not source.ndim or source.layout.order != "C" or not has_kind(source.dtype) or source.dtype.kind == "b":
        raise no_kernel(node)
    stored, count = arithmetic.scheduler.in_memory(expect(Array, array)), views.as_word(emitter, times)
    emitter.leave_if((count < 0) | (count > MOST_REPEATED) | (stored.size > MOST_REPEATED))
    after, one = (-1 if axis is None else axis) % source.ndim + 1, emitter.function.word(1)

    def with_axis(sizes: list[Register], new: Register) -> list[Register]:
        return [*sizes[:after], new, *sizes[after:]]

    wide = with_axis(stored.shape, count)
    merged = [*wide[: after - 1], wide[after - 1] * count, *wide[after + 1 :]]
    result = emitter.allocate(source.dtype, [stored.size * count] if axis is None else merged)
    narrow = views.view(emitter, stored, with_axis(stored.shape, one), with_axis(stored.strides, one), is_seen=False)
    into = replace(result, shape=wide, strides=contiguous_strides(wide, source.dtype.itemsize))
    arithmetic.scheduler.write(arithmetic.copy(narrow, wide), into)
    return refine(result, array_type(node))


@RULES.lowers(shapes.REAL, shapes.IMAG)
def _complex_part(arithmetic: Arithmetic, node: Node, z: LoweredValue) -> LoweredValue:
    is_imaginary, result = node.operation is shapes.IMAG, node.output.type
    if isinstance(z, Scalar) and isinstance(z.number, Complex) and isinstance(result, ScalarType):
        return Scalar(result, z.number.imag if is_imaginary else z.number.real)
    if not isinstance(result, ArrayType):
        raise no_kernel(node)
    array = arithmetic.scheduler.in_memory(expect(Array, z))
    part = views.view(arithmetic.emitter, array, array.shape, list(array.strides), is_imaginary * result.dtype.itemsize)
    part.dtype = result.dtype
    return refine(part, result)


@RULES.lowers(shapes.ROLL)
def _roll(arithmetic: Arithmetic, node: Node, array: Array, shift: LoweredValue) -> Array:
    rank, axis, layout = len(array.shape), node.attributes.get("axis"), getattr(node.inputs[0].type, "layout", None)
    axes: list[Any] = [0] if axis is None and rank == 1 else list(axis) if isinstance(axis, tuple) else [axis]
    amounts = shift.items if isinstance(shift, Items) else [shift] * len(axes)
    is_plain = all(isinstance(each, Scalar) and is_integer(each.type) for each in amounts) and len(amounts) == len(axes)
    if (
        None in axes
        or not is_plain
        or layout is None
        or (layout.order, layout.step) != ("C", 1)
        or not has_kind(array.dtype)
    ):
        raise no_kernel(node)
    can_stay_lazy = is_waiting(array) and not array.fortran and all(each % rank for each in axes)
    source = array if can_stay_lazy else arithmetic.scheduler.in_memory(array)
    shifts = [arithmetic.function.word(0)] * rank
    arithmetic.emitter.leave_if(source.size.equals(0))
    for each, amount in zip(axes, amounts, strict=True):
        length = source.shape[each]
        shifts[each] = floor_remainder(
            shifts[each] + floor_remainder(views.as_word(arithmetic.emitter, expect(Scalar, amount)), length), length
        )
    scheduler = arithmetic.scheduler
    rolled = scheduler.defer(
        scheduler.lazy(Roll, source.dtype, source.shape, [source], shifts=scheduler.bindings.sizes(shifts))
    )
    if axis is not None or all(isinstance(user.operation, Elementwise) for user in arithmetic.users[node.output]):
        return rolled
    memory = scheduler.in_memory(rolled)  # With no axis, NumPy gives a view of its result.
    return refine(
        views.view(arithmetic.emitter, memory, memory.shape, list(memory.strides)), require_array(node.output)
    )
