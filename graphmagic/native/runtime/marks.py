"""Where native code says what it is doing, for another thread to look at.

There are two words: the island's key, which is 0 outside native code, and its mark. They are only ever numbers, so
a look at the wrong moment can only spoil a sample.
"""

import ctypes
import enum

from graphmagic.machine.function import Function
from graphmagic.machine.registers import Register
from graphmagic.native.host import numpy_internals

SAMPLED = 1 << 27  # In a mask. The other threads of a loop keep their marks to themselves, or all would slow down.
ISLAND, MARK = 0, 8

_words = (ctypes.c_int64 * 2)()


class Work(enum.IntEnum):
    """A mark is this plus `len(Work)` times the number of a statement."""

    NATIVE = 0
    NUMPY = 1
    PYTHON = 2


def address(function: Function) -> Register:
    return function.address_of(numpy_internals.symbol_for_address("marks", ctypes.addressof(_words)))


def read() -> tuple[int, int]:
    return _words[0], _words[1]


def clear() -> None:
    """Islands on two threads may have ended in another order than they began."""
    _words[0] = 0
