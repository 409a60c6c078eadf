"""Calls NumPy's own inner loops, and finds the floating-point faults that they raise."""

from collections.abc import Sequence

from graphmagic.machine.function import Function, Module
from graphmagic.machine.registers import FLAG, I64, POINTER, Register
from graphmagic.native.emitting.emitter import MASK, Emitter
from graphmagic.native.host.float_errors import clear_flags, read_flags
from graphmagic.native.linking.linker import Needs, support_library

Words = Sequence[Register | int]
QUICK_TO_REPEAT = 4096  # In elements.


def call_loop(function: Function, loop: str, count: Register, *operands: tuple[Register, Register | int]) -> None:
    """`operands` has an address and a stride for each input and output."""
    addresses, strides = zip(*operands, strict=True)
    _call(function.address_of(loop), *map(function.pack, (addresses, [count], strides)))


def call_or_leave(
    emitter: Emitter,
    loop: str,
    addresses: Words,
    sizes: Words,
    strides: Words,
    work: Register,
    heeded: int | None = None,
) -> None:
    """Leave if the loop sets a flag that is `heeded`, by default by the error state. Its output is not an input."""
    function = emitter.function
    arguments = function.address_of(loop), *map(function.pack, (addresses, sizes, strides))
    emitter.leave_if(function.call("inner_loops.faults", FLAG, *arguments, work, heeded or emitter.setting(MASK)))


def _call(loop: Register, *arrays: Register) -> None:
    entry, context, data = ((loop + offset).load(POINTER) for offset in (0, 8, 16))
    loop.function.call(entry, None, context, *arrays, data)


@support_library("inner_loops", {"inner_loops.faults": Needs.NOTHING})
def _write(module: Module) -> None:
    function = module.function("inner_loops.faults", FLAG, [*[POINTER] * 4, I64, I64], exported=True)
    *arguments, work, mask = function.parameters
    with function.when(work <= QUICK_TO_REPEAT):  # The flags are seldom left set, so first try without clearing them.
        _call(*arguments)
        with function.when((read_flags(function) & mask).equals(0)):
            function.finish(0)
    clear_flags(function)
    _call(*arguments)
    function.finish((read_flags(function) & mask).differs(0))
