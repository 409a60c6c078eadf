"""Where native code says what it is doing, and the code with which another thread keeps looking there.

There are two words: the island's key, which is 0 outside native code, and its mark. They are only ever numbers, so
a look at the wrong moment can only spoil a sample.
"""

import ctypes
import enum
import functools
from collections.abc import Callable, Iterator

from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import I64, POINTER, Register
from graphmagic.native.host import numpy_internals, system
from graphmagic.native.linking import linker

SAMPLED = 1 << 27  # In a mask. The other threads of a loop keep their marks to themselves, or all would slow down.
ISLAND, MARK = 0, 8
MOST_LOOKS = 64
_COUNT, _IS_STOPPED, _FIRST_LOOK = range(3)

_words = (ctypes.c_int64 * 2)()


class Work(enum.IntEnum):
    """A mark is this plus `len(Work)` times the number of a statement."""

    NATIVE = 0
    NUMPY = 1
    PYTHON = 2


def address(function: Function) -> Register:
    return function.address_of(numpy_internals.symbol_for_address("marks", ctypes.addressof(_words)))


def reading() -> Iterator[tuple[int, ...]]:
    """It gives the two words as they are when it is asked, and runs no bytecode for that."""
    return map(tuple, [_words])


def clear() -> None:
    """Islands on two threads may have ended in another order than they began."""
    _words[0] = 0


class Looks:
    """One stretch of looks at the marks. It needs no lock of the interpreter's, which native code may be holding."""

    def __init__(self, interval: float) -> None:
        self.interval, self._memory = interval, (ctypes.c_int64 * (_FIRST_LOOK + 2 * MOST_LOOKS))()

    def take(self, count: int) -> None:
        """Take that many, and go on for as long as they show no Python code at work."""
        _looker()(self._memory, int(self.interval * 1e9), count)

    def stop(self) -> None:
        self._memory[_IS_STOPPED] = 1

    def seen(self) -> list[tuple[int, int]]:
        words = self._memory[_FIRST_LOOK : _FIRST_LOOK + 2 * self._memory[_COUNT]]
        return [look for look in zip(words[::2], words[1::2], strict=True) if look[0]]


@functools.cache
def _looker() -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)(linker.address_of("looks.take"))


@linker.support_library("looks", {"looks.take": linker.Needs.NOTHING})
def _write(module: Module) -> None:
    function = module.function("looks.take", None, [POINTER, I64, I64], exported=True)
    memory, nanoseconds, fewest = function.parameters
    taken = Slot(function, I64, 0)
    with function.loop() as done:
        system.sleep(nanoseconds)
        function.jump_if(memory.field(_IS_STOPPED).atomic_load(I64).differs(0), done)
        island, mark = ((address(function) + each).atomic_load(I64) for each in (ISLAND, MARK))
        look, count = memory.field(_FIRST_LOOK) + taken.get() * 16, taken.get() + 1
        look.store(island)
        look.field(1).store(mark)
        memory.field(_COUNT).atomic("xchg", count)
        taken.set(count)
        is_in_python = island.equals(0) | (mark % len(Work)).equals(Work.PYTHON.value)
        function.jump_if(count.equals(MOST_LOOKS) | ((count >= fewest) & is_in_python), done)
    function.finish()
