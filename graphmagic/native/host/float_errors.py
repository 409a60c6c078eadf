"""The processor's floating-point flags, and which of them `np.errstate` cares about."""

import ctypes
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.ir.own_warnings import filters_in_force
from graphmagic.machine.function import Function
from graphmagic.machine.registers import I32, I64, Register
from graphmagic.native.host import numpy_internals, system

ALWAYS = 1 << 30  # A fault that no error state ignores, such as a cast that is out of range.
WARNINGS_RAISE = 1 << 29  # In a mask: NumPy's report of a fault may be an exception.


@functools.cache
def flag_bits() -> dict[str, int]:
    """Find C's FE_* constants, which differ between processors, by causing each error."""
    clear, test = (system.c_function(name, ctypes.c_int, ctypes.c_int) for name in ("feclearexcept", "fetestexcept"))
    log = system.c_function("log", ctypes.c_double, ctypes.c_double)
    huge, tiny, infinite = 1e308, 1e-308, math.inf
    causes = {
        "inexact": lambda: huge / 3,
        "over": lambda: huge * huge,
        "under": lambda: tiny * tiny,
        "invalid": lambda: infinite - infinite,
        "divide": lambda: log(0.0),
    }
    bits = {}
    for name, cause in causes.items():
        clear(test(0xFF))
        cause()
        bits[name] = test(0xFF)
    inexact = bits.pop("inexact")
    return {name: value & ~inexact for name, value in bits.items()}


def has_usable_flags() -> bool:
    bits = flag_bits().values()
    return len(set(bits)) == len(bits) and all(each.bit_count() == 1 for each in bits)


def all_flags() -> int:
    return sum(flag_bits().values())


def read_flags(function: Function) -> Register:
    """This waits for all arithmetic that is under way, which takes as long as a kernel of a hundred elements."""
    return function.call("c.fetestexcept", I32, function.constant(I32, all_flags())).to(I64)


def clear_flags(function: Function) -> None:
    """Reading the flags is much quicker than clearing them."""
    with function.when(read_flags(function).differs(0), rarely=True):
        function.call("c.feclearexcept", I32, function.constant(I32, all_flags()))


@dataclass(frozen=True)
class ErrorState:
    mask: int  # The faults after which NumPy has to run the statement, to warn or raise.
    raising: Any  # A state in which those same faults raise, for calls that native code makes to NumPy.
    is_supported: bool


def current_error_state() -> ErrorState:
    return _describe(numpy_internals.error_state().get())


@functools.lru_cache(maxsize=16)
def _describe(state: object) -> ErrorState:
    heeded = [name for name, action in np.geterr().items() if action != "ignore"]
    with np.errstate(**dict.fromkeys(heeded, "raise")):  # type: ignore[arg-type]
        raising = numpy_internals.error_state().get()
    # Scalar code finds faults from the values, where underflow leaves no trace.
    is_supported = "under" not in heeded and np.getbufsize() == numpy_internals.BUFFER_SIZE
    only_warns = set(np.geterr().values()) <= {"ignore", "warn"}
    return ErrorState(
        ALWAYS | sum(flag_bits()[name] for name in heeded) | WARNINGS_RAISE * (not only_warns), raising, is_supported
    )


def warnings_raise() -> bool:
    return any(
        action == "error" and issubclass(RuntimeWarning, category) for action, _, category, *_ in filters_in_force()
    )
