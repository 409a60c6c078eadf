"""Tests in machine code that an object has a type, and reads it."""

import numpy as np

from graphmagic.ir.types import (
    INT,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ObjectType,
    ScalarType,
    TupleType,
    Type,
    UnionType,
)
from graphmagic.machine.registers import I32, I64, POINTER, Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import Storage
from graphmagic.native.emitting.values import Items, LoweredValue, Scalar, contiguous_strides
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.runtime import objects
from graphmagic.native.runtime.support import class_of, is_null


def narrow(emitter: Emitter, type_: Type, pointer: Register, otherwise: str) -> LoweredValue:
    """Jump to `otherwise` unless the object has the type. An array must be C-contiguous."""
    function = emitter.function

    def require(condition: Register) -> None:
        function.jump_if(~condition, otherwise, rarely=True)

    match type_:
        case UnionType():
            return _narrow_to_a_member(emitter, type_, pointer, otherwise)
        case ScalarType() if type_ == INT:
            require((number := objects.integer(function, pointer)).differs(objects.NOT_AN_INT))
            return Scalar(INT, number)
        case ConstantType():
            require(pointer.equals(emitter.pointer_to(type_.value)))
        case ScalarType() | ObjectType() | ContainerType():
            require(class_of(pointer).equals(emitter.pointer_to(type_.cls)))
        case TupleType():
            require(class_of(pointer).equals(emitter.lasting(tuple)))
            require((pointer + inside.LENGTH).load(I64).equals(len(type_.items)))
            items = (
                ((pointer + (layouts.TUPLE_ITEMS + 8 * at)).load(POINTER), each) for at, each in enumerate(type_.items)
            )
            return Items(type_, [narrow(emitter, each, item, otherwise) for item, each in items])
        case ArrayType():
            require(class_of(pointer).equals(emitter.lasting(np.ndarray)))
            require(boxing.is_plain_array(emitter, type_, pointer))
            _require_usual_array(emitter, type_, pointer, otherwise)
        case _:
            assert isinstance(type_, AnyType), type_
    return boxing.unbox(emitter, type_, pointer)


def _narrow_to_a_member(emitter: Emitter, union: UnionType, pointer: Register, otherwise: str) -> LoweredValue:
    function, result, done = emitter.function, Storage(emitter), emitter.function.label()
    for member in union.members:
        other = function.label()
        result.write(member, narrow(emitter, member, pointer, other))
        function.jump(done)
        function.place(other)
    function.jump(otherwise)
    function.place(done)
    return result.read(union)


def _require_usual_array(emitter: Emitter, type_: ArrayType, array: Register, otherwise: str) -> None:
    """An axis of one may have any stride, and memory that no array owns may be a file that is mapped twice."""
    function = emitter.function
    shape, strides = (boxing.words_at((array + at).load(POINTER), type_.ndim) for at in (inside.SHAPE, inside.STRIDES))
    is_odd = function.flag(False)
    usual = contiguous_strides(shape, type_.dtype.itemsize)
    for size, known, stride, wanted in zip(shape, type_.shape, strides, usual, strict=True):
        is_odd |= stride.differs(wanted) if known is None else stride.differs(wanted) | size.differs(known)
    function.jump_if(is_odd, otherwise, rarely=True)
    base = (array + inside.BASE).load(POINTER)
    with function.when(~is_null(base)):
        function.jump_if(class_of(base).differs(emitter.lasting(np.ndarray)), otherwise, rarely=True)
        function.jump_if(((base + inside.FLAGS).load(I32) & inside.OWNS_DATA).equals(0), otherwise, rarely=True)
