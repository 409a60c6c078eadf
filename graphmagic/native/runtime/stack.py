"""How much of a thread's C stack is left. Python's own calls take none of it, so its recursion limit says nothing."""

import ctypes
import functools
from collections.abc import Callable

from graphmagic.machine.function import Module
from graphmagic.machine.registers import I64, POINTER
from graphmagic.native.host import numpy_internals, system
from graphmagic.native.linking import linker
from graphmagic.native.linking.linker import Needs

ROOM = "stack.room"  # It gives the bytes that are left, or -1 in a thread that has not yet called `room`.
OWN_STACK_BYTES = 16 << 20  # For the threads that graphmagic starts, whatever `threading.stack_size` says.
FOR_CALLS = 96 << 10  # For what native code calls in turn: NumPy, BLAS, and Python's signal handlers.
FOR_THE_COMPILER = 512 << 10


def _api(name: str, result: type | None, *parameters: type) -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


@functools.cache
def _key() -> int:
    """Under it, each thread keeps the lowest address of its stack."""
    key = _api("PyThread_tss_alloc", ctypes.c_void_p)()
    _api("PyThread_tss_create", ctypes.c_int, ctypes.c_void_p)(key)
    return key


@linker.support_library("stack", {ROOM: Needs.NOTHING})
def _write(module: Module) -> None:
    function = module.function(ROOM, I64, [], exported=True)
    key = function.address_of(numpy_internals.symbol_for_address("stack_key", _key()))
    floor = function.call("py.PyThread_tss_get", POINTER, key).to(I64)
    function.finish(floor.equals(0).select(-1, (function.buffer(8).to(I64) - floor).larger(0)))


@functools.cache
def _native_room() -> Callable[[], int]:
    return ctypes.PYFUNCTYPE(ctypes.c_int64)(linker.address_of(ROOM))


def room() -> int:
    if (left := _native_room()()) >= 0:
        return left
    floor = system.stack_of_this_thread().start or I64.highest
    _api("PyThread_tss_set", ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t)(_key(), floor)
    return max(_native_room()(), 0)


def can_compile() -> bool:
    """Until LLVM has been started, only the whole size of the stack is known."""
    is_measurable = _native_room.cache_info().currsize
    return (room() if is_measurable else len(system.stack_of_this_thread())) >= FOR_THE_COMPILER
