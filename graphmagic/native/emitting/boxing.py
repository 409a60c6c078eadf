"""Between native values and Python objects, and calls from native code to Python."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.observed import build_record, fields_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ObjectType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    has_records,
)
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, I32, I64, POINTER, Register, load_number, parts, store_number
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import (
    Choice,
    Items,
    Known,
    LoweredValue,
    Memory,
    Reference,
    Scalar,
    refine,
    require_native,
    to_words,
)
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts
from graphmagic.native.runtime.marks import Work
from graphmagic.native.runtime.support import add_reference


def box(emitter: Emitter, value: LoweredValue, views: Register | None = None) -> Register:
    """Return a new reference to the Python object for a value. `views` is the dict that `memory.view` takes."""
    function = emitter.function
    match value:
        case Scalar():
            return _box_scalar(emitter, value)
        case Memory() if value.number.known == 0:
            return emitter.retain(value.owner)
        case Memory():
            fields = function.pack(to_words(value))
            made = function.null if views is None else views
            return function.call("memory.view", POINTER, made, emitter.lasting(value.dtype), len(value.shape), fields)
        case Reference():
            return add_reference(value.pointer)
        case Known():
            return add_reference(emitter.pointer_to(value.value))
        case Choice():
            result = Slot(function, POINTER)
            for index, (_, member) in enumerate(value.members):
                with function.when(value.holds(index)):
                    result.set(box(emitter, member, views))
            return result.get()
    assert isinstance(value, Items), value
    return box_items(emitter, list if getattr(value.type, "is_list", False) else tuple, value.items, views)


def box_items(emitter: Emitter, cls: type, values: Sequence[LoweredValue], views: Register | None) -> Register:
    new = emitter.function.call("py.PyList_New" if cls is list else "py.PyTuple_New", POINTER, len(values))
    items = (new + inside.LIST_ITEMS).load(POINTER) if cls is list else new + object_layouts.TUPLE_ITEMS
    for index, value in enumerate(values):
        items.field(index).store(box(emitter, value, views))
    return new


def _box_scalar(emitter: Emitter, scalar: Scalar) -> Register:
    function = emitter.function
    makers = {INT: "PyLong_FromLongLong", FLOAT: "PyFloat_FromDouble", COMPLEX: "PyComplex_FromDoubles"}
    if scalar.type in makers:
        return function.call(f"py.{makers[scalar.type]}", POINTER, *parts(scalar.number))
    if scalar.type == BOOL:
        return add_reference(scalar.register.select(emitter.lasting(True), emitter.lasting(False)))
    data = function.buffer(16)
    store_number(data, scalar.number)
    return function.call("numpy.PyArray_Scalar", POINTER, data, emitter.lasting(scalar.type.dtype), function.null)


def as_tuples(value: object) -> object:
    """Native code passes a range, a slice and their kin as the tuple of their fields."""
    if type(value) is range:
        return value.start, value.stop, value.step
    fields = value if type(value) is tuple else fields_of(value)
    return value if fields is None else tuple(map(as_tuples, fields))


def from_tuples(type_: Type, value: Any) -> object:
    """Undo `as_tuples`."""
    if isinstance(type_, TupleType | RecordType):
        items = tuple(map(from_tuples, type_.items, value))
        return build_record(type_.cls, items) if isinstance(type_, RecordType) else type(value)(items)
    if has_records(type_):
        raise Unsupported(reasons.NO_NATIVE_TYPE, type_)
    return value


def converter_for(type_: Type) -> Callable[[object], object]:
    return functools.partial(from_tuples, type_)


def unbox(emitter: Emitter, type_: Type, pointer: Register) -> LoweredValue:
    """Read an object that is known to have a type, and that something else keeps alive."""
    function = emitter.function
    require_native(type_)
    match type_:
        case ScalarType() if type_ == INT:
            return Scalar(type_, function.call("py.PyLong_AsLongLong", I64, pointer))
        case ScalarType() if type_ == BOOL:
            return Scalar(type_, pointer.equals(emitter.lasting(True)))
        case ScalarType():
            return Scalar(type_, load_number(pointer + inside.SCALAR_VALUE, type_.dtype))
        case ArrayType():
            shape, strides = (
                words_at((pointer + at).load(POINTER), type_.ndim) for at in (inside.SHAPE, inside.STRIDES)
            )
            flags = (pointer + inside.FLAGS).load(I32) & (inside.WRITEABLE | inside.WARNS_ON_WRITE)
            data, is_writable = (pointer + inside.DATA).load(POINTER), flags.equals(inside.WRITEABLE).to(I64)
            array = Memory(type_.dtype, shape, strides, data, pointer, function.word(0), is_writable, type_.layout)
            return refine(array, type_)
        case TupleType() | RecordType():
            item = functools.partial(function.call, "py.PyTuple_GetItem", POINTER, pointer)
            return Items(type_, [unbox(emitter, each, item(index)) for index, each in enumerate(type_.items)])
        case ObjectType() | ContainerType() | AnyType():
            return Reference(type_, pointer)
        case ConstantType():
            return Known(type_.value)
    raise Unsupported(reasons.NO_NATIVE_TYPE, type_)


def has_type(emitter: Emitter, type_: Type, pointer: Register) -> Register:
    """Test a new object against the type of a constant, a scalar or a contiguous array of any size."""
    function = emitter.function
    if isinstance(type_, ConstantType):
        return pointer.equals(emitter.helper(type_.value))
    assert isinstance(type_, ScalarType | ArrayType)
    cls = type_.cls if isinstance(type_, ScalarType) else np.ndarray
    fits = Slot(function, FLAG, (pointer + inside.CLASS).load(POINTER).equals(emitter.lasting(cls)))
    if type_ == INT or isinstance(type_, ArrayType):
        with function.when(fits.get()):
            fits.set(is_plain_array(emitter, type_, pointer) if isinstance(type_, ArrayType) else fits_a_word(pointer))
    return fits.get()


def plainly_has_type(emitter: Emitter, type_: Type, pointer: Register) -> Register:
    """A quick test that passes the usual scalars and arrays. An object that fails it may still have the type."""
    function = emitter.function
    if isinstance(type_, ScalarType):
        return has_type(emitter, type_, pointer)
    if not isinstance(type_, ArrayType) or type_.layout not in (C_CONTIGUOUS, ANY_LAYOUT):
        return function.flag(False)
    fits = Slot(function, FLAG, has_type(emitter, type_, pointer))
    with function.when(fits.get()):
        for size, known in zip(words_at((pointer + inside.SHAPE).load(POINTER), type_.ndim), type_.shape, strict=True):
            # An axis of length 1 may have an unusual stride.
            fits.set(fits.get() & size.differs(1) & (size.equals(known) if known is not None else True))
    return fits.get()


def checked(emitter: Emitter, type_: Type, pointer: Register) -> Register:
    """Leave unless the result of a call that changed nothing has its type."""
    emitter.leave_if(~has_type(emitter, type_, pointer))
    return pointer


def fits_a_word(integer: Register) -> Register:
    overflow = integer.function.buffer(4)
    integer.function.call("py.PyLong_AsLongLongAndOverflow", I64, integer, overflow)
    return overflow.load(I32).equals(0)


def is_plain_array(emitter: Emitter, type_: ArrayType, array: Register) -> Register:
    flags = inside.C_CONTIGUOUS | inside.ALIGNED
    return (
        (array + inside.DESCRIPTOR).load(POINTER).equals(emitter.lasting(type_.dtype))
        & (array + inside.RANK).load(I32).equals(type_.ndim)
        & ((array + inside.FLAGS).load(I32) & flags).equals(flags)
    )


def words_at(address: Register, count: int) -> list[Register]:
    return [(address + 8 * index).load(I64) for index in range(count)]


def call_python(
    emitter: Emitter, callee: Register, operands: Sequence[LoweredValue], *, can_fail: bool = True
) -> Register:
    """For a rare path. Return a borrowed reference to the result. If the call raises, leave with the exception set."""
    with emitter.outside_shares():
        return call_boxed(emitter, callee, [box(emitter, each) for each in operands], can_fail=can_fail)


def call_boxed(emitter: Emitter, callee: Register, boxed: list[Register], *, can_fail: bool = True) -> Register:
    """As `call_python`, and it gives up the references."""
    function = emitter.function
    emitter.calls_python = True
    emitter.charge()
    emitter.own_what_is_borrowed()
    arguments = function.pack(boxed), len(boxed), function.null
    with emitter.marked(Work.NUMPY):
        result = function.call("py.PyObject_Vectorcall", POINTER, callee, *arguments)
    for pointer in boxed:
        function.call("py.Py_DecRef", None, pointer)
    if can_fail:
        emitter.leave_if(result.equals(function.null))
    return emitter.hold(result)
