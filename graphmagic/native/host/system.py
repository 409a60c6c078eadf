"""What native code needs of the operating system and its C library, which differs between them."""

import ctypes
import functools
import sys
import time
from typing import Any

from graphmagic.machine.function import Function
from graphmagic.machine.registers import F64, I32, I64, POINTER, Register

IS_WINDOWS = sys.platform == "win32"
_WINDOWS_NAMES = {"hypotf": "_hypotf", "sched_yield": "SwitchToThread"}
_LINUX_COARSE_CLOCK, _SET_TIMER_SLACK = 6, 29


@functools.cache
def _c_libraries() -> list[Any]:
    return [ctypes.CDLL(name) for name in ("ucrtbase", "kernel32")] if IS_WINDOWS else [ctypes.CDLL(None)]


def c_address(name: str) -> int:
    name = _WINDOWS_NAMES.get(name, name) if IS_WINDOWS else name
    *others, last = _c_libraries()
    library = next((each for each in others if hasattr(each, name)), last)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def c_function(name: str, result: Any, *parameters: Any) -> Any:
    """It keeps the interpreter's lock."""
    return ctypes.PYFUNCTYPE(result, *parameters)(c_address(name))


def allocate_aligned(size: Register, alignment: int) -> Register:
    if IS_WINDOWS:
        return size.function.call("c._aligned_malloc", POINTER, size, alignment)
    return size.function.call("c.aligned_alloc", POINTER, alignment, size)


def free_aligned(pointer: Register) -> None:
    pointer.function.call("c._aligned_free" if IS_WINDOWS else "c.free", None, pointer)


def nanoseconds(function: Function) -> Register:
    if not IS_WINDOWS:
        return _read_clock(function, time.CLOCK_MONOTONIC)
    ticks, resolution = function.buffer(8), time.get_clock_info("perf_counter").resolution
    function.call("c.QueryPerformanceCounter", I32, ticks)
    return (ticks.load(I64).to(F64) * (resolution * 1e9)).to(I64)


def coarse_nanoseconds(function: Function) -> Register:
    """It moves in steps of up to 16 ms, and reading it is several times quicker."""
    if IS_WINDOWS:
        return function.call("c.GetTickCount64", I64) * 10**6
    return _read_clock(function, _LINUX_COARSE_CLOCK if sys.platform == "linux" else time.CLOCK_MONOTONIC)


def sleep(nanoseconds: Register) -> None:
    """For less than a second."""
    function = nanoseconds.function
    if IS_WINDOWS:
        function.call("c.Sleep", None, (nanoseconds / 10**6 + 1).to(I32))
    else:
        function.call("c.nanosleep", I32, function.pack([0, nanoseconds]), function.null)


def wake_this_thread_on_time() -> None:
    """Linux otherwise lets each timed wait run over by 50 µs."""
    if sys.platform == "linux":
        c_function("prctl", ctypes.c_int, ctypes.c_int, ctypes.c_ulong)(_SET_TIMER_SLACK, 1)


def try_to_read(target: Register, address: Register, size: int) -> Register:
    """Copy memory that may have been unmapped. The system does it, and so it fails where a load would crash."""
    function = target.function
    if IS_WINDOWS:
        return function.call("c.ReadProcessMemory", I32, -1, address, target, size, 0).differs(0)
    if sys.platform == "darwin":
        task, copied = function.call("c.mach_task_self", I32), function.buffer(8)
        return function.call("c.mach_vm_read_overwrite", I32, task, address, size, target, copied).equals(0)
    if sys.platform != "linux":
        return function.flag(False)
    local, remote = function.pack([target, size]), function.pack([address, size])
    return function.call("c.process_vm_readv", I64, function.call("c.getpid", I32), local, 1, remote, 1, 0).equals(size)


def _read_clock(function: Function, clock: int) -> Register:
    moment = function.buffer(16)
    function.call("c.clock_gettime", I32, function.constant(I32, clock), moment)
    return moment.load(I64) * 10**9 + (moment + 8).load(I64)


def stack_of_this_thread() -> range:
    """Return its addresses, or none if the system does not tell."""
    word, pointer = ctypes.c_size_t, ctypes.c_void_p
    first, second = word(), word()
    both = ctypes.byref(first), ctypes.byref(second)
    if IS_WINDOWS:
        c_function("GetCurrentThreadStackLimits", None, pointer, pointer)(*both)
        return range(first.value, second.value)
    thread = c_function("pthread_self", word)()
    if sys.platform == "darwin":
        top, size = (c_function(f"pthread_get_stack{each}_np", word, word)(thread) for each in ("addr", "size"))
        return range(top - size, top)
    attributes = (word * 32)()
    if sys.platform == "linux" and not c_function("pthread_getattr_np", ctypes.c_int, word, pointer)(
        thread, attributes
    ):
        c_function("pthread_attr_getstack", ctypes.c_int, pointer, pointer, pointer)(attributes, *both)
        c_function("pthread_attr_destroy", ctypes.c_int, pointer)(attributes)
    return range(first.value, first.value + second.value)
