"""Support code that reads, writes and releases Python objects."""

import functools
import operator
import sys
import types

from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import F64, FLAG, I32, I64, POINTER, U8, U64, Register
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.runtime.support import SupportLibrary, add_reference, class_of, is_null, lasting

LIBRARY = SupportLibrary("objects")
NOT_AN_INT = I64.lowest
SURPRISE = 4  # Among the outputs of an island.
DEEPEST_CHECK = 24
LARGEST_SHARED_INT = 256
_GI_FRAME = int.from_bytes(b"gi_frame", sys.byteorder)


def has_class(function: Function, pointer: Register, cls: type) -> Register:
    return class_of(pointer).equals(lasting(function, cls))


def is_one_of(function: Function, pointer: Register, *classes: type) -> Register:
    return functools.reduce(operator.or_, [has_class(function, pointer, cls) for cls in classes])


def _has_one_digit(pointer: Register) -> Register:
    size = (pointer + layouts.INT_SIZE).load(I64)
    return size.to(U64) < 16 if layouts.HAS_TAGGED_INTS else (size + 1).to(U64) < 3


@LIBRARY.define(I64, POINTER)
def long_integer(function: Function, pointer: Register) -> Register:
    overflow = function.buffer(4)
    value = function.call("py.PyLong_AsLongLongAndOverflow", I64, pointer, overflow)
    return overflow.load(I32).equals(0).select(value, NOT_AN_INT)


@LIBRARY.define(I64, POINTER, is_short=True)
def integer(function: Function, pointer: Register) -> Register:
    """Return the value of an exact int that fits in a word."""
    with function.when(~has_class(function, pointer, int), rarely=True):
        function.finish(NOT_AN_INT)
    with function.when(~_has_one_digit(pointer), rarely=True):
        function.finish(long_integer(function, pointer))
    size = (pointer + layouts.INT_SIZE).load(I64)
    sign = function.word(1) - (size & 3) if layouts.HAS_TAGGED_INTS else size
    return sign * (pointer + layouts.FIRST_DIGIT).load(I32).to(I64)


@LIBRARY.define(I32, POINTER, POINTER)
def runs_code_when_freed(function: Function, pointer: Register, depth: Register) -> Register:
    """For an object that is about to lose a reference. It is its own visitor, so its `depth` is a pointer."""
    with function.when(pointer.load(I64).differs(1)):
        function.finish(0)
    cls = class_of(pointer)
    offset, traverse = (cls + layouts.WEAK_LIST_OFFSET).load(I64), (cls + layouts.TRAVERSE).load(POINTER)
    with function.when(has_class(function, pointer, types.GeneratorType)):  # One that has ended has no frame.
        frame = function.call("py.PyObject_GetAttrString", POINTER, pointer, function.pack([_GI_FRAME, 0]))
        function.call("py.Py_DecRef", None, frame)
        function.finish((frame.differs(lasting(function, None)) | (pointer + offset).load(I64).differs(0)).to(I32))
    with function.when(~is_null((cls + layouts.FINALISE).load(POINTER)) | is_null(depth)):
        function.finish(1)
    with function.when(offset.differs(0)), function.when((pointer + offset).load(I64).differs(0)):
        function.finish(1)
    with function.when(is_null(traverse) | cls.equals(lasting(function, type))):
        function.finish(0)
    deeper = (depth.to(I64) - 1).to(POINTER)
    return function.call(traverse, I32, pointer, function.address_of(function.name), deeper)


@LIBRARY.define(None, POINTER, POINTER)
def free(function: Function, graveyard: Register, pointer: Register) -> None:
    """An object whose end runs code waits in a list at `graveyard`, until the variables have been published."""
    with function.when(runs_code_when_freed(function, pointer, function.word(DEEPEST_CHECK).to(POINTER)).differs(0)):
        with function.when(is_null(graveyard.load(POINTER))):
            graveyard.store(function.call("py.PyList_New", POINTER, 0))
        function.call("py.PyList_Append", I32, graveyard.load(POINTER), pointer)
    function.call("py.Py_DecRef", None, pointer)


@LIBRARY.define(None, POINTER, POINTER, POINTER, is_short=True)
def put(function: Function, graveyard: Register, slot: Register, new: Register) -> None:
    """Store a new reference, and give up the one that was there, if any."""
    old = slot.load(POINTER)
    slot.store(new)
    with function.when(~is_null(old)):
        count = old.load(I32)
        with function.when(count.equals(1)):
            free(function, graveyard, old)
            function.finish()
        old.store(count - (count > 0).to(I32))


def _is_unshared(function: Function, pointer: Register, cls: type) -> Register:
    return has_class(function, pointer, cls) & pointer.load(I64).equals(1)


@LIBRARY.define(None, POINTER, POINTER, F64, is_short=True)
def put_float(function: Function, graveyard: Register, slot: Register, value: Register) -> None:
    """A number that nothing else holds is reused."""
    old = slot.load(POINTER)
    with function.when(~_is_unshared(function, old, float), rarely=True):
        put(function, graveyard, slot, function.call("py.PyFloat_FromDouble", POINTER, value))
        function.finish()
    (old + inside.SCALAR_VALUE).store(value)


@LIBRARY.define(None, POINTER, POINTER, I64)
def put_integer(function: Function, graveyard: Register, slot: Register, value: Register) -> None:
    old, size = slot.load(POINTER), abs(value)
    is_reusable = _is_unshared(function, old, int) & (size > LARGEST_SHARED_INT) & (size < layouts.DIGIT_LIMIT)
    with function.when(is_reusable), function.when(_has_one_digit(old)):
        (old + layouts.INT_SIZE).store((value < 0).select(*((10, 8) if layouts.HAS_TAGGED_INTS else (-1, 1))))
        (old + layouts.FIRST_DIGIT).store(size.to(I32))
        function.finish()
    put(function, graveyard, slot, function.call("py.PyLong_FromLongLong", POINTER, value))


@LIBRARY.define(FLAG, POINTER, POINTER)
def append(function: Function, items: Register, new: Register) -> Register:
    """It takes over the reference. Say whether there was memory for it."""
    length = (items + inside.LENGTH).load(I64)
    with function.when(is_null(new), rarely=True):
        function.finish(0)
    with function.when(length >= (items + layouts.LIST_ROOM).load(I64), rarely=True):
        status = function.call("py.PyList_Append", I32, items, new)
        function.call("py.Py_DecRef", None, new)
        function.finish(status.equals(0))
    ((items + inside.LIST_ITEMS).load(POINTER) + length * 8).store(new)
    (items + inside.LENGTH).store(length + 1)
    return function.flag(True)


@LIBRARY.define(None, POINTER, POINTER, POINTER)
def insert(function: Function, table: Register, key: Register, value: Register) -> None:
    """It takes over both references."""
    function.call("py.PyDict_SetItem", I32, table, key, value)
    for each in key, value:
        function.call("py.Py_DecRef", None, each)


@LIBRARY.define(None, POINTER, POINTER, POINTER)
def note_surprise(function: Function, outputs: Register, keys: Register, value: Register) -> None:
    pair = function.call("py.PyTuple_New", POINTER, 2)
    for index, each in enumerate((keys, value)):
        function.call("py.PyTuple_SetItem", I32, pair, index, add_reference(each))
    function.call("py.PyList_SetItem", I32, outputs, SURPRISE, pair)


@LIBRARY.define(None, POINTER, I64, POINTER)
def note_output(function: Function, notes: Register, slot: Register, new: Register) -> None:
    """Append a slot's number and its value to the list at an address, which is made at the first."""
    with function.when(~has_class(function, notes.load(POINTER), list)):
        function.call("py.Py_DecRef", None, notes.load(POINTER))
        notes.store(function.call("py.PyList_New", POINTER, 0))
    for each in function.call("py.PyLong_FromLongLong", POINTER, slot), new:
        append(function, notes.load(POINTER), each)


def is_ascii(text: Register) -> Register:
    return ((text + layouts.TEXT_STATE).load(U8) & layouts.IS_COMPACT_ASCII).equals(layouts.IS_COMPACT_ASCII)


@LIBRARY.define(I64, POINTER, I64, is_short=True)
def code_point(function: Function, text: Register, position: Register) -> Register:
    with function.when(~is_ascii(text), rarely=True):
        function.finish(function.call("py.PyUnicode_ReadChar", I32, text, position).to(I64))
    return (text + layouts.ASCII_DATA + position).load(U8).to(I64)


@LIBRARY.define(POINTER, I64, is_short=True)
def character(function: Function, code: Register) -> Register:
    """Return a string of one character, which is kept for good."""
    slot = function.address_of(layouts.symbol_for_characters()) + code * 8
    with function.when(is_null(slot.load(POINTER)), rarely=True):
        slot.store(function.call("py.PyUnicode_FromOrdinal", POINTER, code.to(I32)))
    return slot.load(POINTER)


@LIBRARY.define(FLAG, POINTER, POINTER, is_short=True)
def is_same_text(function: Function, a: Register, b: Register) -> Register:
    length = (a + inside.LENGTH).load(I64)
    with function.when(a.equals(b) | length.differs((b + inside.LENGTH).load(I64))):
        function.finish(a.equals(b))
    with function.when(~(is_ascii(a) & is_ascii(b)), rarely=True):
        function.finish(function.call("py.PyUnicode_Compare", I32, a, b).equals(0))
    first, second = a + layouts.ASCII_DATA, b + layouts.ASCII_DATA
    with function.when(first.load(U8).differs(second.load(U8))):
        function.finish(0)
    return function.call("c.memcmp", I32, first, second, length).equals(0)


@LIBRARY.define(POINTER, POINTER, POINTER)
def append_text(function: Function, text: Register, more: Register) -> Register:
    """It takes over the first reference. Without memory it gives the second string, and MemoryError stays set."""
    result = function.pack([text])
    function.call("py.PyUnicode_Append", None, result, more)
    with function.when(is_null(result.load(POINTER)), rarely=True):
        function.finish(add_reference(more))
    return result.load(POINTER)


@LIBRARY.define(FLAG, POINTER, POINTER)
def has_text(function: Function, text: Register, part: Register) -> Register:
    length = (text + inside.LENGTH).load(I64)
    with function.when(
        (part + inside.LENGTH).load(I64).differs(1) | (length > 32) | ~(is_ascii(text) & is_ascii(part))
    ):
        function.finish(function.call("py.PyUnicode_Contains", I32, text, part).equals(1))
    is_found, wanted = Slot(function, FLAG, 0), (part + layouts.ASCII_DATA).load(U8)
    with function.count(0, length) as position:  # A search that cannot end early has no branch to mispredict.
        is_found.set(is_found.get() | (text + layouts.ASCII_DATA + position).load(U8).equals(wanted))
    return is_found.get()


@LIBRARY.define(POINTER, POINTER, is_short=True)
def values_of(function: Function, instance: Register) -> Register:
    """Return the array of the values of an instance with shared keys, or null once they have moved to a dict."""
    if sys.version_info >= (3, 13):
        is_valid = (instance + layouts.VALUES_ARE_VALID).load(U8).differs(0)
        return is_valid.select(instance + layouts.INLINE_VALUES, function.null)
    if sys.version_info >= (3, 12):
        tagged = (instance + layouts.TAGGED_VALUES_POINTER).load(I64)
        return (tagged & 1).differs(0).select(tagged + 1, 0).to(POINTER)
    return (instance + layouts.VALUES_POINTER).load(POINTER)


@LIBRARY.define(POINTER, POINTER, POINTER)
def look_up_attribute(function: Function, instance: Register, name: Register) -> Register:
    """Return a borrowed reference to what an instance stores under a name, or null."""
    value = function.call("py.PyObject_GenericGetAttr", POINTER, instance, name)
    with function.when(is_null(value)):
        function.call("py.PyErr_Clear", None)
        function.finish(value)
    is_stored = value.load(I64).differs(1)  # A bound method is made anew.
    function.call("py.Py_DecRef", None, value)
    return is_stored.select(value, function.null)


@LIBRARY.define(POINTER, POINTER, I64, POINTER, is_short=True)
def attribute(function: Function, instance: Register, index: Register, name: Register) -> Register:
    values = values_of(function, instance)
    with function.when(is_null(values), rarely=True):
        function.finish(look_up_attribute(function, instance, name))
    return (values + index * 8).load(POINTER)


@LIBRARY.define(None, POINTER, POINTER, POINTER, POINTER)
def set_attribute(function: Function, graveyard: Register, instance: Register, name: Register, new: Register) -> None:
    """It takes over the reference."""
    old = function.pack([look_up_attribute(function, instance, name)])
    with function.when(~is_null(old.load(POINTER))):
        add_reference(old.load(POINTER))
    function.call("py.PyObject_GenericSetAttr", I32, instance, name, new)
    function.call("py.Py_DecRef", None, new)
    put(function, graveyard, old, function.null)
