"""What the values of a graph are while it is being lowered, and how each flattens into machine words."""

import functools
import operator
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.layouts import Layout
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ObjectType,
    RecordType,
    ReferenceType,
    ScalarType,
    TupleType,
    Type,
    UnionType,
)
from graphmagic.machine.registers import I64, POINTER, Kind, Number, Register, from_parts, has_kind, kind_of, parts


@dataclass(eq=False)
class Scalar:
    type: ScalarType
    number: Number

    @property
    def register(self) -> Register:
        assert isinstance(self.number, Register)
        return self.number


@dataclass(eq=False)
class Known:
    value: object


@dataclass(eq=False)
class Reference:
    """A Python object that native code only points to."""

    type: ReferenceType
    pointer: Register


@dataclass(eq=False)
class Character(Reference):
    """A string of one character, whose code point is at hand."""

    code: Register


@dataclass(eq=False)
class Items:
    type: TupleType | RecordType
    items: list["LoweredValue"]

    @property
    def scalars(self) -> list[Scalar]:
        return [expect(Scalar, each) for each in self.items]

    @property
    def registers(self) -> list[Register]:
        return [each.register for each in self.scalars]


@dataclass(eq=False)
class Choice:
    """A union. `tag` is the index of the real one among the `members`."""

    tag: Register
    members: list[tuple[Type, "LoweredValue"]]

    def holds(self, index: int) -> Register:
        return self.tag.equals(index)


@dataclass(eq=False)
class Array:
    dtype: np.dtype
    shape: list[Register]

    @property
    def size(self) -> Register:
        return functools.reduce(operator.mul, self.shape)


@dataclass(eq=False)
class Memory(Array):
    """An array whose elements are in memory. It is the object `owner` if `number` is 0, and else a view of it.

    Views are numbered as they are made, so that two names for one view still get one object.
    """

    strides: list[Register]
    data: Register
    owner: Register
    number: Register
    is_writable: Register  # As a word.
    layout: Layout


LoweredValue = Scalar | Known | Reference | Items | Choice | Array


V = TypeVar("V", bound=LoweredValue)


def expect(cls: type[V], value: LoweredValue) -> V:
    """For a value whose type in the graph settles its class."""
    assert isinstance(value, cls), value
    return value


def items_or_itself(value: LoweredValue) -> list[LoweredValue]:
    return value.items if isinstance(value, Items) else [value]


def contiguous_strides(shape: Sequence[Register], itemsize: int, order: str | None = "C") -> list[Register]:
    if order == "F":
        return contiguous_strides(shape[::-1], itemsize)[::-1]
    strides = [size.function.word(itemsize) for size in shape[-1:]]
    for size in shape[:0:-1]:
        strides.insert(0, strides[0] * size)
    return strides


def require_native(type_: Type) -> None:
    if not isinstance(type_, ArrayType) and not (isinstance(type_, ScalarType) and type_.is_python):
        word_kinds(type_)


def storage_key(type_: Type) -> Hashable:
    """Types with the same key have the same words."""
    if isinstance(type_, ArrayType):
        return type_.dtype, type_.ndim
    if isinstance(type_, TupleType | RecordType):
        return getattr(type_, "cls", None), getattr(type_, "is_list", None), *map(storage_key, type_.items)
    if isinstance(type_, UnionType):
        return tuple(map(storage_key, type_.members))
    if isinstance(type_, ContainerType):
        return type_.cls
    if isinstance(type_, ObjectType):
        return type_ if type_.code else type_.cls
    return AnyType if isinstance(type_, AnyType) else type_


def word_kinds(type_: Type) -> list[Kind]:
    match type_:
        case ScalarType() if has_kind(type_.dtype):
            return [kind_of(type_.dtype)] * (2 if type_.dtype.kind == "c" else 1)
        case ArrayType():
            return [POINTER, POINTER, *[I64] * (2 + 2 * type_.ndim)]
        case TupleType() | RecordType():
            return [kind for item in type_.items for kind in word_kinds(item)]
        case UnionType():
            return [I64, *(kind for member in type_.members for kind in word_kinds(member))]
        case ObjectType() | ContainerType() | AnyType():
            return [POINTER]
        case ConstantType():
            return []
    raise Unsupported(reasons.NO_NATIVE_TYPE, type_)


def to_words(value: LoweredValue) -> list[Register]:
    match value:
        case Scalar():
            return list(parts(value.number))
        case Memory():
            return [value.owner, value.data, value.number, value.is_writable, *value.shape, *value.strides]
        case Items():
            return [word for item in value.items for word in to_words(item)]
        case Choice():
            return [value.tag, *(word for _, member in value.members for word in to_words(member))]
        case Reference():
            return [value.pointer]
    assert isinstance(value, Known), value
    return []


def from_words(type_: Type, words: Iterator[Register]) -> LoweredValue:
    """What the type says about an array's shape and strides replaces the words, so that it folds."""
    match type_:
        case ScalarType():
            return Scalar(type_, from_parts([next(words) for _ in word_kinds(type_)]))
        case ArrayType():
            owner, data, number, is_writable = (next(words) for _ in range(4))
            shape, strides = ([next(words) for _ in type_.shape] for _ in range(2))
            return refine(Memory(type_.dtype, shape, strides, data, owner, number, is_writable, type_.layout), type_)
        case TupleType() | RecordType():
            return Items(type_, [from_words(item, words) for item in type_.items])
        case UnionType():
            tag = next(words)
            return Choice(tag, [(member, from_words(member, words)) for member in type_.members])
        case ObjectType() | ContainerType() | AnyType():
            return Reference(type_, next(words))
    assert isinstance(type_, ConstantType), type_
    return Known(type_.value)


def refine(array: Memory, type_: ArrayType) -> Memory:
    array.shape = [
        real if size is None else real.like(size) for real, size in zip(array.shape, type_.shape, strict=True)
    ]
    array.layout = layout = type_.layout
    if layout.contiguous:
        array.strides = contiguous_strides(array.shape, array.dtype.itemsize, layout.order)
    elif layout.step is not None and array.strides:
        array.strides[-1 if layout.order == "C" else 0] = array.number.like(layout.step * array.dtype.itemsize)
    return array


def owners(value: LoweredValue) -> list[Register]:
    """Return the objects that must stay alive while a value is in use. Those that a union does not hold are null."""
    match value:
        case Memory():
            return [value.owner]
        case Reference():
            return [value.pointer]
        case Items():
            return [owner for item in value.items for owner in owners(item)]
        case Choice():
            return [
                value.holds(index).select(owner, owner.function.null)
                for index, (_, member) in enumerate(value.members)
                for owner in owners(member)
            ]
    return []


def has_references(value: LoweredValue) -> bool:
    inner = [member for _, member in value.members] if isinstance(value, Choice) else getattr(value, "items", ())
    return isinstance(value, Reference) or any(map(has_references, inner))


def arrays_in(value: LoweredValue | None) -> list[Array]:
    if isinstance(value, Items):
        return [array for item in value.items if not isinstance(item, (Scalar, Known)) for array in arrays_in(item)]
    return [value] if isinstance(value, Array) else []
