"""Between native values and Python objects, and calls from native code to Python."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.observed import build_record, fields_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    ArrayType,
    ConstantType,
    ListType,
    ObjectType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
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
            return emitter.retain(value.pointer)
        case Known():
            return emitter.retain(emitter.helper(value.value))
        case Choice():
            result = Slot(function, POINTER)
            for index, (_, member) in enumerate(value.members):
                with function.when(value.holds(index)):
                    result.set(box(emitter, member, views))
            return result.get()
    assert isinstance(value, Items), value
    container = "PyList" if getattr(value.type, "is_list", False) else "PyTuple"
    items = function.call(f"py.{container}_New", POINTER, len(value.items))
    for index, item in enumerate(value.items):
        function.call(f"py.{container}_SetItem", I32, items, index, box(emitter, item, views))
    return items


def _box_scalar(emitter: Emitter, scalar: Scalar) -> Register:
    function = emitter.function
    makers = {INT: "PyLong_FromLongLong", FLOAT: "PyFloat_FromDouble", COMPLEX: "PyComplex_FromDoubles"}
    if scalar.type in makers:
        return function.call(f"py.{makers[scalar.type]}", POINTER, *parts(scalar.number))
    if scalar.type == BOOL:
        return function.call("py.PyBool_FromLong", POINTER, scalar.register.to(I64))
    data = function.buffer(16)
    store_number(data, scalar.number)
    return function.call("numpy.PyArray_Scalar", POINTER, data, emitter.lasting(scalar.type.dtype), function.null)


def has_records(type_: Type) -> bool:
    """Native code passes a range, a slice and their kin as the tuple of their fields."""
    inner = type_.items if isinstance(type_, TupleType) else [each for each in type_.members if each is not type_]
    return isinstance(type_, RecordType) or any(map(has_records, inner))


def as_tuples(value: object) -> object:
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
            shape, strides = (_words((pointer + at).load(POINTER), type_.ndim) for at in (inside.SHAPE, inside.STRIDES))
            flags = (pointer + inside.FLAGS).load(I32) & (inside.WRITEABLE | inside.WARNS_ON_WRITE)
            data, is_writable = (pointer + inside.DATA).load(POINTER), flags.equals(inside.WRITEABLE).to(I64)
            array = Memory(type_.dtype, shape, strides, data, pointer, function.word(0), is_writable, type_.layout)
            return refine(array, type_)
        case TupleType() | RecordType():
            item = functools.partial(function.call, "py.PyTuple_GetItem", POINTER, pointer)
            return Items(type_, [unbox(emitter, each, item(index)) for index, each in enumerate(type_.items)])
        case ObjectType() | ListType():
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
            fits.set(_is_plain_array(emitter, type_, pointer) if isinstance(type_, ArrayType) else fits_a_word(pointer))
    return fits.get()


def checked(emitter: Emitter, type_: Type, pointer: Register) -> Register:
    """Leave unless the result of a call that changed nothing has its type."""
    emitter.leave_if(~has_type(emitter, type_, pointer))
    return pointer


def fits_a_word(integer: Register) -> Register:
    overflow = integer.function.buffer(4)
    integer.function.call("py.PyLong_AsLongLongAndOverflow", I64, integer, overflow)
    return overflow.load(I32).equals(0)


def _is_plain_array(emitter: Emitter, type_: ArrayType, array: Register) -> Register:
    flags = inside.C_CONTIGUOUS | inside.ALIGNED
    return (
        (array + inside.DESCRIPTOR).load(POINTER).equals(emitter.lasting(type_.dtype))
        & (array + inside.RANK).load(I32).equals(type_.ndim)
        & ((array + inside.FLAGS).load(I32) & flags).equals(flags)
    )


def _words(address: Register, count: int) -> list[Register]:
    return [(address + 8 * index).load(I64) for index in range(count)]


def call_python(
    emitter: Emitter, callee: Register, operands: Sequence[LoweredValue], *, can_fail: bool = True
) -> Register:
    """For a rare path. Return a borrowed reference to the result. If the call raises, leave with the exception set."""
    with emitter.outside_shares():
        return call_boxed(emitter, callee, [box(emitter, each) for each in operands], can_fail=can_fail)


def call_boxed(
    emitter: Emitter,
    callee: Register,
    boxed: list[Register],
    *,
    is_method: bool = False,
    can_fail: bool = True,
    keywords: tuple[str, ...] = (),
) -> Register:
    """As `call_python`, and it gives up the references. The last are passed by the names in `keywords`."""
    function = emitter.function
    emitter.calls_python = True
    emitter.charge()
    entry = "py.PyObject_VectorcallMethod" if is_method else "py.PyObject_Vectorcall"
    names = emitter.helper(keywords) if keywords else function.null
    result = function.call(entry, POINTER, callee, function.pack(boxed), len(boxed) - len(keywords), names)
    for pointer in boxed:
        function.call("py.Py_DecRef", None, pointer)
    if can_fail:
        emitter.leave_if(result.equals(function.null))
    return emitter.hold(result)
