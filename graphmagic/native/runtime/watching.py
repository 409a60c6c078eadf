"""Support code around a call to Python: it publishes variables before it, and finds what has changed after it."""

import numpy as np

from graphmagic.ir.heap import ADAPTERS, SIMPLE_ITERATORS
from graphmagic.ir.observed import LONGEST_TUPLE
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import FLAG, I32, I64, POINTER, Register
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.runtime.objects import has_class, is_one_of
from graphmagic.native.runtime.support import SupportLibrary, class_of, is_null, lasting

LIBRARY = SupportLibrary("watching")
DEEPEST_TUPLE = 3
_MIXER = 0x9E3779B97F4A7C15


@LIBRARY.define(None, POINTER, POINTER, POINTER)
def publish(function: Function, pair: Register, name: Register, new: Register) -> None:
    """`pair` has the variable's dict or cell, and then its latest value, which takes over the reference."""
    home, old = pair.load(POINTER), (pair + 8).load(POINTER)
    (pair + 8).store(new)
    with function.when(has_class(function, home, dict)):
        function.call("py.PyDict_SetItem", I32, home, name, new)
    with function.when(~has_class(function, home, dict)):
        function.call("py.PyCell_Set", I32, home, new)
    function.call("py.Py_DecRef", None, old)


@LIBRARY.define(POINTER, POINTER, POINTER)
def converted(function: Function, convert: Register, value: Register) -> Register:
    result = function.call("py.PyObject_CallOneArg", POINTER, convert, value)
    function.call("py.Py_DecRef", None, value)
    return result


@LIBRARY.define(I32, POINTER, POINTER)
def may_run_code(function: Function, held: Register, depth: Register) -> Register:
    """For an iterator, or something that one holds. It is its own visitor, so its `depth` is a pointer."""
    with function.when(is_one_of(function, held, *dict.fromkeys(SIMPLE_ITERATORS))):
        function.finish(0)
    with function.when(~is_one_of(function, held, tuple, *ADAPTERS) | is_null(depth)):
        function.finish((is_null(depth) | ~is_null((class_of(held) + layouts.NEXT).load(POINTER))).to(I32))
    traverse, deeper = (class_of(held) + layouts.TRAVERSE).load(POINTER), (depth.to(I64) - 1).to(POINTER)
    return function.call(traverse, I32, held, function.address_of(function.name), deeper)


@LIBRARY.define(I64, POINTER, I64, I64)
def fingerprint(function: Function, table: Register, count: Register, depth: Register) -> Register:
    """Mix what native code takes to be constant about some objects: their classes, and the layouts of arrays."""
    total = Slot(function, I64, 0)

    def mix(word: Register) -> None:
        total.set((total.get() + word) * _MIXER)

    with function.count(0, count) as index, function.when(~is_null(held := (table + index * 8).load(POINTER))):
        total.set(total.get() + class_of(held).to(I64))
        with function.when(has_class(function, held, np.ndarray)):
            mix((held + inside.DATA).load(I64) + (held + inside.FLAGS).load(I32).to(I64))
            mix((held + inside.DESCRIPTOR).load(I64))
            with function.count(0, (held + inside.RANK).load(I32).to(I64)) as axis:
                for offset in inside.SHAPE, inside.STRIDES:
                    mix(((held + offset).load(POINTER) + axis * 8).load(I64))
        with function.when(has_class(function, held, tuple)):
            items, length = held + layouts.TUPLE_ITEMS, (held + inside.LENGTH).load(I64)
            with function.when((length <= LONGEST_TUPLE) & (depth > 0)):
                mix(function.call(function.name, I64, items, length, depth - 1))
    return total.get()


@LIBRARY.define(FLAG, POINTER, POINTER, POINTER)
def swap_state(function: Function, variable: Register, expected: Register, wanted: Register) -> Register:
    """Give a context variable the `wanted` value if it has the `expected` one, and say whether it had."""
    found = function.pack([0])
    function.call("py.PyContextVar_Get", I32, variable, function.null, found)
    function.call("py.Py_DecRef", None, found.load(POINTER))
    is_expected = found.load(POINTER).equals(expected)
    with function.when(is_expected & expected.differs(wanted)):
        function.call("py.Py_DecRef", None, function.call("py.PyContextVar_Set", POINTER, variable, wanted))
    return is_expected


@LIBRARY.define(I64, POINTER)
def is_unchanged(function: Function, pair: Register) -> Register:
    """`pair` has bytes with pairs of addresses whose words must be equal, and a function to ask if some are not.

    They are compared in order, so one pair can prove that the address in the next is still in use.
    """
    watched = pair.load(POINTER)
    with function.count(0, (watched + inside.LENGTH).load(I64) >> 4) as index:
        real, expected = ((watched + (layouts.BYTES_DATA + at) + index * 16).load(POINTER) for at in (0, 8))
        with function.when(real.load(I64).differs(expected.load(I64)), rarely=True):
            answer = function.call("py.PyObject_CallNoArgs", POINTER, (pair + 8).load(POINTER))
            function.call("py.Py_DecRef", None, answer)
            function.finish(answer.equals(lasting(function, True)).to(I64))
    return function.word(1)
