"""Gets the main thread to give the others a turn with the interpreter's lock.

Python only enforces a turn on a thread that has kept the lock for a whole switch interval. One that lets go for a
moment more often than that, as NumPy does, has it back before a waiting thread wakes, and can keep it out for seconds.
"""

import ctypes

from graphmagic.machine.function import Function, Module
from graphmagic.machine.registers import I32, I64, POINTER
from graphmagic.native.host import numpy_internals, system

LONGEST_WAIT, TURN = 6_000_000, 50_000  # Nanoseconds. The first is just above the usual switch interval.

_is_asked = ctypes.c_int64()  # Python's queue of such calls is short, and other libraries use it too.


def ask(function: Function) -> None:
    """This needs no lock. The module must have been given to `write`."""
    is_asked = function.address_of(numpy_internals.symbol_for_address("turn", ctypes.addressof(_is_asked)))
    with function.when(is_asked.atomic("xchg", function.word(1)).equals(0)):
        refusal = function.call("py.Py_AddPendingCall", I32, function.address_of("turns.give"), is_asked)
        with function.when(refusal.differs(0)):
            is_asked.atomic("xchg", function.word(0))


def write(module: Module) -> None:
    function = module.function("turns.give", I32, [POINTER])
    thread = function.call("py.PyEval_SaveThread", POINTER)
    system.sleep(function.constant(I64, TURN))
    function.call("py.PyEval_RestoreThread", None, thread)
    function.parameters[0].atomic("xchg", function.word(0))
    function.finish(function.constant(I32, 0))
