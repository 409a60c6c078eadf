"""Lowers indexing with masks and with index arrays."""

from collections.abc import Callable
from typing import Any

from graphmagic.executor.native.arithmetic import Arithmetic, user_shape
from graphmagic.executor.native.deferred import Map
from graphmagic.executor.native.emitter import Emitter
from graphmagic.executor.native.values import Array, Items, Memory, Scalar, refine
from graphmagic.executor.native.views import may_overlap
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, TupleType, Type
from graphmagic.machine.function import Module, Slot
from graphmagic.machine.registers import (
    FLAG,
    I64,
    POINTER,
    U64,
    Number,
    Register,
    choose,
    has_kind,
    load_number,
    store_number,
)
from graphmagic.primitives.conversions import convert_element
from graphmagic.primitives.table import Checks


def _is_whole_mask(array: Type, key: Type) -> bool:
    """Say whether a key is a mask of the array's own shape, and both can be walked as vectors."""
    assert isinstance(array, ArrayType)
    is_mask = isinstance(key, ArrayType) and key.dtype.kind == "b" and key.ndim == array.ndim > 0
    return is_mask and getattr(key, "layout") == C_CONTIGUOUS and (array.ndim == 1 or array.layout == C_CONTIGUOUS)  # noqa: B009


def _stored_pair(arithmetic: Arithmetic, array: Array, mask: Array) -> tuple[Memory, Memory]:
    for size, other in zip(user_shape(array), user_shape(mask), strict=True):
        arithmetic.emitter.leave_if(size.differs(other))
    first, second = arithmetic.scheduler.all_stored([array, mask])
    return first, second


def read(arithmetic: Arithmetic, node: Node, array: Array, key: Any) -> Array:
    result, key_type = node.output.type, node.inputs[1].type
    if isinstance(result, ArrayType) and has_kind(result.dtype) and result.layout == C_CONTIGUOUS:
        if _is_whole_mask(node.inputs[0].type, key_type):
            array, mask = _stored_pair(arithmetic, array, key)
            selected = arithmetic.emitter.allocate(array.dtype, [_count(arithmetic.emitter, mask)])
            _move(arithmetic.emitter, array, mask, selected, is_reading=True)
            return refine(selected, result)
        indices = (
            key.items if isinstance(key, Items) and key_type == TupleType(getattr(key_type, "items", ())) else [key]
        )
        types = getattr(key_type, "items", [key_type])
        are_arrays = all(isinstance(each, ArrayType) and each.ndim and each.layout.order == "C" for each in types)
        if are_arrays and len(indices) == len(array.shape) and all(_is_index(each) for each in indices):
            return _gather(arithmetic, arithmetic.scheduler.stored(array), indices)
    raise Unsupported(reasons.NO_KERNEL, "this index")


def _is_index(value: Any) -> bool:
    return isinstance(value, Array) and value.dtype.kind in "iu" and value.dtype.name != "uint64"


def _gather(arithmetic: Arithmetic, source: Memory, indices: list[Array]) -> Array:
    rank, shape = len(indices), arithmetic.broadcast(indices)
    arithmetic.emitter.leave_if(source.size.equals(0))

    def compute(checks: Checks, *numbers: Register) -> Number:
        address = numbers[-1]
        for index, length, stride in zip(numbers[:rank], numbers[rank:], numbers[2 * rank : -1], strict=False):
            position = index.to(I64)
            position = (position < 0).select(position + length, position)
            is_outside = position.to(U64) >= length.to(U64)
            checks.leave_if(is_outside)
            address += is_outside.select(0, position) * stride
        return load_number(address, source.dtype)

    operands = [arithmetic.operand(each, each.dtype, shape) for each in indices]
    operands += [*source.shape, *source.strides, source.data]
    return arithmetic.scheduler.defer(
        Map(source.dtype, shape, operands=operands, compute=compute, faults=True, raises=True, cost=6)
    )


def write(arithmetic: Arithmetic, node: Node, array: Array, key: Any, value: Any) -> Callable[[], object]:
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
    if not has_order or not _is_whole_mask(target_type, node.inputs[1].type) or (number is None and not is_vector):
        raise Unsupported(reasons.NO_KERNEL, "this index")
    target, mask = _stored_pair(arithmetic, array, key)
    emitter.leave_if(target.is_writable.equals(0) | may_overlap(target, mask))
    if number is not None:
        blend = Map(
            target.dtype, target.shape, operands=[mask, number, target], compute=lambda checks, *each: choose(*each)
        )
        return lambda: arithmetic.scheduler.write(blend, target)
    values = arithmetic.scheduler.stored(
        arithmetic.contiguous(arithmetic.operand(value, array.dtype, value.shape), value.shape)
    )
    emitter.leave_if(values.shape[0].differs(_count(emitter, mask)) | may_overlap(target, values))
    return lambda: _move(emitter, target, mask, values, is_reading=False)


def _count(emitter: Emitter, mask: Memory) -> Register:
    module = emitter.function.module
    if "count_true" not in module.functions:
        function = module.function("count_true", I64, [POINTER, I64], hints="noinline")
        data, size = function.parameters
        total, low_bits = Slot(function, I64, 0), 0x7F7F7F7F7F7F7F7F
        with function.count(0, size >> 3, independent=True) as index:  # Any byte but 0 is true.
            word = (data + index * 8).load(I64, aligned=False)
            total.set(total.get() + (((word & low_bits) + low_bits | word) & ~low_bits).intrinsic("ctpop"))
        with function.count(size & -8, size) as index:
            total.set(total.get() + (data + index).load(FLAG).to(I64))
        function.finish(total.get())
    return emitter.function.call("count_true", I64, mask.data, mask.size)


def _move(emitter: Emitter, array: Memory, mask: Memory, packed: Memory, *, is_reading: bool) -> None:
    mover = _mover(emitter.function.module, array, is_reading=is_reading)
    emitter.function.call(mover, None, array.data, array.strides[-1], mask.data, mask.size, packed.data, packed.size)
    emitter.charge(mask.size)
    emitter.kernels += 1


def _mover(module: Module, array: Memory, *, is_reading: bool) -> str:
    """Write the function that packs the selected elements, or unpacks them. It has no branch on a single element."""
    dtype = array.dtype
    name = f"{'pack' if is_reading else 'unpack'}_{dtype.name}"
    if name in module.functions:
        return name
    function = module.function(name, None, [POINTER, I64, POINTER, I64, POINTER, I64], hints="noinline")
    data, stride, mask, size, packed, count = function.parameters
    position, moved = Slot(function, I64, 0), Slot(function, I64, 0)

    def step(index: Register) -> None:
        is_selected, spread, dense = (
            (mask + index).load(FLAG),
            data + index * stride,
            packed + moved.get() * dtype.itemsize,
        )
        if is_reading:
            store_number(dense, load_number(spread, dtype))
        else:
            store_number(spread, choose(is_selected, load_number(dense, dtype), load_number(spread, dtype)))
        moved.set(moved.get() + is_selected.to(I64))

    with function.loop() as done:  # Eight at a time, for as long as the packed array has room for eight more.
        start = position.get()
        function.jump_if(moved.get() + 8 > count, done)
        with function.when((mask + start).load(I64, aligned=False).differs(0)):
            for offset in range(8):
                step(start + offset)
        position.set(start + 8)
    with function.count(position.get(), size) as index, function.when((mask + index).load(FLAG)):
        step(index)
    function.finish()
    return name
