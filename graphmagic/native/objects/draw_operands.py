"""What the draws of Python and of NumPy do alike with their operands."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.reasons import Unsupported
from graphmagic.machine.registers import I64, POINTER, U64, Register, copy_bytes, store_number
from graphmagic.native.codegen.deferred import Small
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Array, Known, LoweredValue, Memory, Reference, Scalar, expect
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.primitives.draws import Domain, Draw

WORK_PER_DRAW = 4  # As `polling` counts.


class Vector(NamedTuple):
    """The elements of an array with one axis, or the pointers in a list."""

    data: Register
    length: Register
    stride: Register
    itemsize: int

    def address(self, index: Register) -> Register:
        return self.data + index * self.stride


def begin(emitter: Emitter, generator: LoweredValue) -> Register:
    """Return the generator's address. The order of its draws matters, so a loop stays on one thread."""
    emitter.settle()
    emitter.counts_common_objects = True
    return expect(Reference, generator).pointer


def registers(values: Sequence[LoweredValue]) -> list[Register]:
    return [expect(Scalar, each).register for each in values]


def draw_of(node: Node) -> Draw:
    assert isinstance(node.operation, Draw)
    return node.operation


def is_outside(number: Register, domain: Domain) -> Register:
    """The bits of floats that are not negative are in the order of their values, and below those of all others."""
    least, most = struct.unpack("2Q", struct.pack("2d", domain.least, domain.most))
    bits = number.reinterpret(U64)
    return (bits & I64.highest if domain.is_signed else bits) - least > most - least


def checked_parameters(emitter: Emitter, draw: Draw, operands: Sequence[LoweredValue]) -> list[Register]:
    numbers = registers(operands[: len(draw.parameters)])
    for parameter, number in zip(draw.parameters, numbers, strict=True):
        emitter.leave_if(is_outside(number, parameter.domain) if parameter.domain else number < 0)
    return numbers


def vector_of(arithmetic: Arithmetic, sequence: LoweredValue) -> Vector:
    function = arithmetic.function
    if isinstance(sequence, Reference):
        data, length = (
            (sequence.pointer + inside.LIST_ITEMS).load(POINTER),
            (sequence.pointer + inside.LENGTH).load(I64),
        )
        return Vector(data, length, function.word(8), 8)
    assert isinstance(sequence, Array)
    itemsize = sequence.dtype.itemsize
    if isinstance(sequence, Small):  # A display of numbers needs no array object.
        data = function.buffer(itemsize * len(sequence.elements))
        for index, element in enumerate(sequence.elements):
            store_number(data + index * itemsize, element)
        return Vector(data, sequence.shape[0], function.word(itemsize), itemsize)
    array = arithmetic.scheduler.in_memory(sequence)
    return Vector(array.data, array.shape[0], array.strides[0], itemsize)


def shuffle(arithmetic: Arithmetic, sequence: LoweredValue, draw_up_to: Callable[[Register], Register]) -> Known:
    """Fisher and Yates's method, from the last item down."""
    emitter, function = arithmetic.emitter, arithmetic.function
    if isinstance(sequence, Memory):
        emitter.leave_if(sequence.is_writable.equals(0))
    elif not isinstance(sequence, Reference):
        raise Unsupported(reasons.SEVERAL_EFFECTS)
    vector = vector_of(arithmetic, sequence)
    kept, itemsize = function.buffer(vector.itemsize), function.word(vector.itemsize)
    with function.count(1, vector.length) as step:
        last = vector.length - step
        here, there = vector.address(last), vector.address(draw_up_to(last))
        for target, source in (kept, here), (here, there), (there, kept):
            copy_bytes(target, source, itemsize)
    emitter.charge(vector.length * WORK_PER_DRAW)
    return Known(None)
