"""What a `for` loop runs over, in native code: each sequence has a length, and an item at each position."""

import functools
import itertools
import operator

from graphmagic.ir.sequences import Table
from graphmagic.ir.types import INT, RANGE, ArrayType, RecordType, ScalarType, TupleType, Type
from graphmagic.machine.registers import I64, U64, Register, load_number
from graphmagic.native.emitting import views
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import chosen_item
from graphmagic.native.emitting.values import Items, Known, LoweredValue, Memory, Reference, Scalar, expect, refine
from graphmagic.native.objects.sequences import item_at, size_of


def length(emitter: Emitter, sequence: LoweredValue) -> Register:
    """The result is unsigned."""
    if isinstance(sequence, Memory):
        return sequence.shape[0]
    if isinstance(sequence, Reference | Known):
        return size_of(emitter, sequence)
    assert isinstance(sequence, Items)
    if sequence.type == RANGE:
        return views.range_length(*sequence.registers)
    if isinstance(sequence.type, TupleType):
        return emitter.function.word(len(sequence.items))
    if sequence.type.cls is itertools.product:
        return functools.reduce(operator.mul, [length(emitter, axis) for axis in sequence.items])
    if sequence.type.cls is reversed or sequence.type.cls is Table:
        return expect(Scalar, sequence.items[1]).register
    parts = sequence.items[:1] if sequence.type.cls is enumerate else sequence.items
    return functools.reduce(Register.smaller, [length(emitter, part) for part in parts])


def item(emitter: Emitter, sequence: LoweredValue, position: Register, type_: Type) -> LoweredValue:
    if isinstance(sequence, Reference | Known):
        return item_at(emitter, sequence, position, type_)
    if isinstance(sequence, Memory):
        offset = position * sequence.strides[0]
        if isinstance(type_, ScalarType):
            return Scalar(type_, load_number(sequence.data + offset, type_.dtype))
        assert isinstance(type_, ArrayType)
        return refine(views.view(emitter, sequence, sequence.shape[1:], sequence.strides[1:], offset), type_)
    assert isinstance(sequence, Items)
    if sequence.type == RANGE:
        start, _, step = sequence.registers
        return emitter.integer(start + position * step)
    if isinstance(sequence.type, TupleType):
        return chosen_item(emitter, sequence, position, type_)
    if sequence.type.cls is reversed:
        inner, backwards = sequence.items[0], expect(Scalar, sequence.items[1]).register - 1 - position
        emitter.leave_if(backwards >= length(emitter, inner))
        return item(emitter, inner, backwards, type_)
    if isinstance(type_, RecordType):
        source, _, *arrays = sequence.items
        pairs = zip(arrays, type_.items[2:], strict=True)
        parts = [
            array if isinstance(each, ArrayType) else item(emitter, array, position, each) for array, each in pairs
        ]
        return Items(type_, [source, emitter.integer(position), *parts])
    assert isinstance(type_, TupleType)
    if sequence.type.cls is enumerate:
        count, overflowed = expect(Scalar, sequence.items[1]).register.checked("add", position)
        emitter.leave_if(overflowed)
        return Items(type_, [emitter.integer(count), item(emitter, sequence.items[0], position, type_.items[1])])
    if sequence.type.cls is itertools.product:
        indices, rest = [], position.to(U64)
        for axis in sequence.items[:0:-1]:
            size = length(emitter, axis).to(U64)
            indices.append(item(emitter, axis, (rest % size).to(I64), INT))
            rest /= size
        return Items(type_, [item(emitter, sequence.items[0], rest.to(I64), INT), *indices[::-1]])
    return Items(
        type_, [item(emitter, part, position, each) for part, each in zip(sequence.items, type_.items, strict=True)]
    )
