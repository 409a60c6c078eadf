"""Lowers `np.add.at`, which adds to an element once for each time that it is named."""

from collections.abc import Callable

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.reasons import Unsupported
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I64, U64, Number, Register, kind_of, parts
from graphmagic.native.emitting import copying
from graphmagic.native.emitting.emitter import MASK
from graphmagic.native.emitting.values import Array, Memory, Scalar, expect
from graphmagic.native.emitting.views import address_of
from graphmagic.native.host.float_errors import clear_flags, read_flags
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.primitives.conversions import cast


def add_at(arithmetic: Arithmetic, node: Node, array: Array, key: Array, value: Scalar | Array) -> Callable[[], None]:
    """It notes each element that it changes, and puts them back if it meets a fault or an index out of bounds."""
    emitter, function, scheduler = arithmetic.emitter, arithmetic.function, arithmetic.scheduler
    if not emitter.is_last_effect:
        raise Unsupported(reasons.SEVERAL_EFFECTS)
    dtype, kind, (count,) = array.dtype, kind_of(array.dtype), key.shape
    if isinstance(value, Array):
        emitter.leave_if(value.shape[0].differs(count))
    scheduler.all_stored([array, key, value])
    target, indices, addends = scheduler.in_memory(array), scheduler.in_memory(key), scheduler.stored(value)
    scheduler.finish_all_but(None)
    emitter.leave_if(target.is_writable.equals(0))
    for each in indices, addends:
        if isinstance(each, Memory):
            emitter.leave_if(copying.may_overlap(each, target))
    earlier, (length,), done = emitter.allocate_briefly(dtype, [count]), target.shape, Slot(function, I64, 0)

    def position_at(step: Register) -> Register:
        position = address_of(indices, [step]).load(kind_of(indices.dtype)).to(I64)
        return (position < 0).select(position + length, position)

    clear_flags(function)
    with function.loop() as end:
        function.jump_if((step := done.get()) >= count, end)
        function.jump_if((position := position_at(step)).to(U64) >= length.to(U64), end, rarely=True)
        element = address_of(target, [position])
        address_of(earlier, [step]).store(old := element.load(kind))
        if isinstance(addends, Memory):
            addend: Number = address_of(addends, [step]).load(kind_of(addends.dtype))
        else:
            addend = expect(Scalar, addends).number
        element.store(old + parts(cast(emitter, addend, dtype))[0])
        done.set(step + 1)
    has_fault = (read_flags(function) & emitter.setting(MASK)).differs(0)
    with function.when(has_fault | (done.get() < count), rarely=True):
        with function.count(0, done.get()) as undone:
            step = done.get() - 1 - undone
            address_of(target, [position_at(step)]).store(address_of(earlier, [step]).load(kind))
        emitter.leave_if(function.flag(True))
    emitter.kernels += 1
    return lambda: None
