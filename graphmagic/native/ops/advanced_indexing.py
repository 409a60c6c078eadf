"""Lowers indexing with masks and with index arrays."""

from collections.abc import Callable
from typing import Literal, TypeGuard

from graphmagic.fusion.nodes import Gather
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, Type
from graphmagic.machine import vectors
from graphmagic.machine.function import Module, Slot
from graphmagic.machine.registers import I64, POINTER, Number, Register, copy_bytes, has_kind, load_number, store_number
from graphmagic.native.codegen.deferred import user_shape
from graphmagic.native.emitting.copying import may_overlap
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.masks import count_true
from graphmagic.native.emitting.values import (
    Array,
    Items,
    LoweredValue,
    Memory,
    Scalar,
    contiguous_strides,
    expect,
    refine,
)
from graphmagic.native.emitting.views import checked_index
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.primitives.conversions import convert_element

_Way = Literal["pack", "unpack", "fill"]


def _is_leading_mask(array: Type, key: Type) -> bool:
    """Say whether a key is a mask of the array's first axes, and both can be walked as vectors."""
    assert isinstance(array, ArrayType)
    if not isinstance(key, ArrayType) or key.dtype.kind != "b" or not 0 < key.ndim <= array.ndim:
        return False
    return key.layout == C_CONTIGUOUS and (array.ndim == 1 or array.layout == C_CONTIGUOUS)


def _stored_pair(arithmetic: Arithmetic, array: Array, mask: Array) -> tuple[Memory, Memory]:
    for size, other in zip(user_shape(array), user_shape(mask), strict=False):
        arithmetic.emitter.leave_if(size.differs(other))
    first, second = arithmetic.scheduler.all_in_memory(array, mask)
    return first, second


def read(arithmetic: Arithmetic, node: Node, array: Array, key: LoweredValue) -> Array:
    result, key_type = node.output.type, node.inputs[1].type
    if isinstance(result, ArrayType) and has_kind(result.dtype) and result.layout == C_CONTIGUOUS:
        if _is_leading_mask(node.inputs[0].type, key_type):
            array, mask = _stored_pair(arithmetic, array, expect(Array, key))
            selected = arithmetic.emitter.allocate(
                array.dtype, [_count(arithmetic.emitter, mask), *array.shape[len(mask.shape) :]]
            )
            _move(arithmetic.emitter, array, mask, selected, "pack")
            return refine(selected, result)
        indices = (
            key.items if isinstance(key, Items) and key_type == TupleType(getattr(key_type, "items", ())) else [key]
        )
        types = getattr(key_type, "items", [key_type])
        are_arrays = all(isinstance(each, ArrayType) and each.ndim and each.layout.order == "C" for each in types)
        if are_arrays and len(indices) == len(array.shape) and all(_is_index(each) for each in indices):
            return _gather(arithmetic, arithmetic.scheduler.in_memory(array), [*filter(_is_index, indices)])
        if are_arrays and _is_index(key) and getattr(node.inputs[0].type, "layout", None) == C_CONTIGUOUS:
            return refine(_take_rows(arithmetic, array, key), result)
    raise Unsupported(reasons.NO_KERNEL, "this index")


def _take_rows(arithmetic: Arithmetic, array: Array, key: Array) -> Memory:
    emitter, shape = arithmetic.emitter, user_shape(key)
    source, rows = arithmetic.scheduler.all_in_memory(
        array, arithmetic.contiguous(arithmetic.operand(key, key.dtype, shape), shape)
    )
    taken, size = (
        emitter.allocate(array.dtype, [*shape, *source.shape[1:]]),
        contiguous_strides(source.shape, array.dtype.itemsize)[0],
    )
    with emitter.function.count(0, rows.size) as position:
        row = Scalar(ScalarType(rows.dtype.type), load_number(rows.data + position * rows.dtype.itemsize, rows.dtype))
        copy_bytes(
            taken.data + position * size, source.data + checked_index(emitter, row, source.shape[0]) * size, size
        )
    emitter.kernels += 1
    return taken


def _is_index(value: LoweredValue) -> TypeGuard[Array]:
    return isinstance(value, Array) and value.dtype.kind in "iu" and value.dtype.name != "uint64"


def _gather(arithmetic: Arithmetic, source: Memory, indices: list[Array]) -> Array:
    shape, scheduler = arithmetic.broadcast(indices), arithmetic.scheduler
    arithmetic.emitter.leave_if(source.size.equals(0))
    operands, view = [arithmetic.operand(each, each.dtype, shape) for each in indices], scheduler.bindings.view(source)
    return scheduler.defer(
        scheduler.lazy(Gather, source.dtype, shape, operands, source=view, faults=True, raises=True, cost=6)
    )


def write(
    arithmetic: Arithmetic, node: Node, array: Array, key: LoweredValue, value: LoweredValue
) -> Callable[[], object]:
    emitter = arithmetic.emitter
    if not has_kind(array.dtype) or (
        isinstance(value, Array) and not arithmetic.casts_quietly(value.dtype, array.dtype)
    ):
        raise Unsupported(reasons.NOT_EXACT, "a narrowing assignment through an index array")
    # Converting first also shows that NumPy's own conversion will not warn.
    number = convert_element(emitter, value.number, value.type, array.dtype) if isinstance(value, Scalar) else None
    is_vector = isinstance(value, Array) and len(value.shape) == 1 and value.shape[0].known != 1
    target_type = node.inputs[0].type
    has_order = isinstance(target_type, ArrayType) and target_type.layout.order is not None
    is_whole_mask = _is_leading_mask(target_type, node.inputs[1].type) and len(expect(Array, key).shape) == len(
        array.shape
    )
    if not has_order or not is_whole_mask or (number is None and not is_vector):
        raise Unsupported(reasons.NO_KERNEL, "this index")
    target, mask = _stored_pair(arithmetic, array, expect(Array, key))
    emitter.leave_if(target.is_writable.equals(0) | may_overlap(target, mask))
    if number is not None:
        return lambda: _fill(emitter, target, mask, number)
    assert isinstance(value, Array)
    values = arithmetic.scheduler.in_memory(
        arithmetic.contiguous(arithmetic.operand(value, array.dtype, value.shape), value.shape)
    )
    emitter.leave_if(values.shape[0].differs(_count(emitter, mask)) | may_overlap(target, values))
    return lambda: _move(emitter, target, mask, values, "unpack")


def _count(emitter: Emitter, mask: Memory) -> Register:
    return count_true(emitter.function, mask.data, mask.size)


def _move(emitter: Emitter, array: Memory, mask: Memory, packed: Memory, way: _Way) -> None:
    """Pack the selected elements or rows, or unpack them. A selected row is contiguous."""
    rank = len(mask.shape)
    size = contiguous_strides([mask.size, *array.shape[rank:]], array.dtype.itemsize)[0]
    mover = _mover(emitter.function.module, size.known, way)
    emitter.function.call(mover, None, array.data, array.strides[rank - 1], mask.data, mask.size, packed.data, size)
    emitter.kernels += 1


def _fill(emitter: Emitter, array: Memory, mask: Memory, number: Number) -> None:
    """Storing the other elements back would be simpler, and would erase what another thread writes to them."""
    function, size = emitter.function, array.dtype.itemsize
    store_number(source := function.buffer(16), number)
    mover = _mover(function.module, size, "fill")
    function.call(mover, None, array.data, array.strides[-1], mask.data, mask.size, source, size)
    emitter.kernels += 1


def _mover(module: Module, known_size: int | None, way: _Way) -> str:
    name = f"{way}{known_size or ''}"
    if name in module.functions:
        return name
    function = module.function(name, None, [POINTER, I64, POINTER, I64, POINTER, I64], hints="noinline")
    data, stride, mask, length, packed, size = function.parameters
    size, following = function.word(known_size or size), Slot(function, POINTER, packed)
    if way == "fill":
        repeated = function.buffer(vectors.VECTOR_BYTES * (known_size or 0), 64)
        with function.count(0, vectors.VECTOR_BYTES) as index:
            copy_bytes(repeated + index * size, packed, size)

    def move(position: Register, count: int) -> None:
        spread, dense = data + position * stride, following.get()
        if way == "fill":
            copy_bytes(spread, packed if count == 1 else repeated, size * count)
            return
        copy_bytes(*((dense, spread) if way == "pack" else (spread, dense)), size * count)
        following.set(dense + size * count)

    with function.count(0, length, vectors.VECTOR_BYTES) as start:
        bits = Slot(function, I64, vectors.mask_word(function, mask + start, length - start))
        with function.when(bits.get().equals(-1) & stride.equals(size)):
            move(start, vectors.VECTOR_BYTES)
            bits.set(0)
        with function.loop() as done:  # It branches once for each true element, and not on each element.
            left = bits.get()
            function.jump_if(left.equals(0), done)
            bits.set(left & left - 1)
            move(start + left.trailing_zeros(), 1)
    function.finish()
    return name
