"""The machine code with which one thread keeps looking at another: at its marks, and at its place in Python's code.

It runs without the interpreter's lock. So it does not hold the other thread up, and sees it at any instruction, not
only where that lets go of the lock. Python's frames are read through the system, which cannot crash, and only as
numbers: a look at the wrong moment can only spoil a sample.
"""

import ctypes
import functools
import mmap
import sys
from collections.abc import Callable, Iterator
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

import numpy as np

from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import I64, POINTER, Register
from graphmagic.native.host import system
from graphmagic.native.linking import linker
from graphmagic.native.runtime import marks, turns

# The interval grows with the run, so that this many looks last for more than a day.
MOST_LOOKS, SHORTEST_INTERVAL, INTERVAL_SHARE = 1600, 7e-4, 0.01
DEEPEST_LOOK = 64
LONGEST_SLEEP = 50_000_000  # Nanoseconds.

_COUNT, _IS_STOPPED, _PATIENCE = range(3)
_ISLAND, _MARK, _LABEL, _STACK = range(4)
_WIDTH = _STACK + DEEPEST_LOOK

# The offsets that lead from a thread's state to its innermost frame, and those of a frame's caller and instruction.
_TO_INNERMOST = (56, 8) if sys.version_info < (3, 12) else (56, 0) if sys.version_info < (3, 13) else (72,)
_CALLER, _INSTRUCTION, _FRAME_BYTES = 48 if sys.version_info < (3, 12) else 8, 56, 64

this_thread: Callable[[], int] = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))


class Look(NamedTuple):
    nanoseconds: int  # That it stands for.
    island: int
    mark: int
    label: int


def address_of_bytecode(code: CodeType) -> int:
    return id(code) + CodeType.__basicsize__


class Looks:
    """`thread` is from `this_thread`. Each look also notes the number that is in `label` then."""

    def __init__(self, thread: int, label: ctypes.c_int64) -> None:
        self.sees_stacks = _can_see_stacks()
        self._thread, self._label, self._state = thread * self.sees_stacks, label, (ctypes.c_int64 * 3)()
        # Only the pages that get looks take up memory.
        self._rows = np.frombuffer(mmap.mmap(-1, 8 * _WIDTH * MOST_LOOKS), np.int64).reshape(MOST_LOOKS, _WIDTH)
        self._take, self._intervals = _native("looks.take", 5), _intervals()
        self.expect_a_turn(0.0)

    def expect_a_turn(self, seconds: float) -> None:
        """Another thread will want the interpreter's lock then. Until this is called again, it is waiting."""
        self._state[_PATIENCE] = int(seconds * 1e9) + turns.LONGEST_WAIT

    def take(self) -> None:
        """Go on until `stop` is called."""
        state, label = ctypes.addressof(self._state), ctypes.addressof(self._label)
        self._take(state, self._rows.ctypes.data, self._intervals.ctypes.data, self._thread, label)

    def stop(self) -> None:
        self._state[_IS_STOPPED] = 1

    def seen(self) -> list[Look]:
        count = self._state[_COUNT]
        return list(map(Look, self._intervals[:count].tolist(), *self._rows[:count, :_STACK].T.tolist()))

    def find_it_standing(self) -> bool:
        """Say whether the last two were at the same instruction, as in a long call or in native code."""
        count = self._state[_COUNT]
        return self.sees_stacks and count > 1 and list(self.stack(count - 1)) == list(self.stack(count - 2))

    def stack(self, index: int) -> Iterator[int]:
        """Return the address of each frame's instruction in one look, from the innermost."""
        return takewhile(bool, self._rows[index, _STACK:].data)


@functools.cache
def _intervals() -> np.ndarray:
    """They are scattered, or the looks could keep finding a loop at the same line."""
    growing = np.arange(MOST_LOOKS) - 1 / INTERVAL_SHARE
    scatter = 0.5 + np.arange(MOST_LOOKS) * (5**0.5 - 1) / 2 % 1
    return (1e9 * SHORTEST_INTERVAL * (1 + INTERVAL_SHARE) ** growing.clip(0) * scatter).astype(np.int64)


@functools.cache
def _native(symbol: str, parameters: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * parameters)(linker.address_of(symbol))


@functools.cache
def _can_see_stacks() -> bool:
    """The frames' layout is private, and a sandbox may forbid the reading."""
    seen, walk, caller = (ctypes.c_int64 * DEEPEST_LOOK)(), _native("looks.walk", 2), sys._getframe(1)
    walk(this_thread(), seen)
    own = sys._getframe().f_code
    is_own_first = 0 <= seen[0] - address_of_bytecode(own) < len(own.co_code)
    return is_own_first and address_of_bytecode(caller.f_code) + caller.f_lasti in seen[1:3]


@linker.support_library("looks", {"looks.walk": linker.Needs.NOTHING, "looks.take": linker.Needs.NOTHING})
def _write(module: Module) -> None:
    walker = module.function("looks.walk", None, [I64, POINTER], exported=True)
    _walk(walker, *walker.parameters)
    walker.finish()
    turns.write(module)
    function = module.function("looks.take", None, [POINTER, POINTER, POINTER, I64, POINTER], exported=True)
    (state, rows, intervals, thread, label), stopped = function.parameters, function.label()
    with function.count(0, MOST_LOOKS) as index:
        left = Slot(function, I64, (intervals + index * 8).load(I64))
        with function.loop() as slept:
            system.sleep(left.get().smaller(LONGEST_SLEEP))
            function.jump_if(state.field(_IS_STOPPED).atomic_load(I64).differs(0), stopped)
            left.set(left.get() - LONGEST_SLEEP)
            function.jump_if(left.get() <= 0, slept)
        row = rows + index * (8 * _WIDTH)
        island, mark = ((marks.address(function) + each).atomic_load(I64) for each in (marks.ISLAND, marks.MARK))
        for field, value in {_ISLAND: island, _MARK: mark, _LABEL: label.atomic_load(I64)}.items():
            row.field(field).store(value)
        is_in_python = island.equals(0) | (mark % len(marks.Work)).equals(marks.Work.PYTHON.value)
        with function.when(is_in_python & thread.differs(0)):
            _walk(function, thread, row + 8 * _STACK)
        state.field(_COUNT).atomic("xchg", index + 1)
        patience, interval = state.field(_PATIENCE), (intervals + index * 8).load(I64)
        with function.when(patience.atomic("add", function.word(0) - interval) < interval):
            patience.atomic("xchg", function.word(turns.LONGEST_WAIT))
            turns.ask(function)
    function.place(stopped)
    function.finish()


def _walk(function: Function, thread: Register, instructions: Register) -> None:
    copy, address, ended = function.buffer(_FRAME_BYTES), Slot(function, I64, thread), function.label()
    for offset in _TO_INNERMOST:
        function.jump_if(~system.try_to_read(copy, address.get() + offset, 8), ended)
        address.set(copy.load(I64))
    with function.count(0, DEEPEST_LOOK) as depth:
        function.jump_if(~system.try_to_read(copy, address.get(), _FRAME_BYTES), ended)
        (instructions + depth * 8).store((copy + _INSTRUCTION).load(I64))
        address.set((copy + _CALLER).load(I64))
    function.place(ended)
