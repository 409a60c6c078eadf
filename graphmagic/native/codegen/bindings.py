"""The registers and arrays that the symbols of the kernel IR stand for, in one function."""

import functools
from collections.abc import Iterable

import numpy as np

from graphmagic.fusion.nodes import Argument, Buffer, Operand, Size, View
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.registers import Complex, Kind, Number, Register
from graphmagic.native.codegen.deferred import Lazy
from graphmagic.native.emitting.values import Array, Memory
from graphmagic.native.emitting.views import UNSEEN


class Bindings:
    """A function does not compute one value twice, so sizes that are known to be equal come in one register."""

    def __init__(self) -> None:
        self.numbers: dict[Argument, Number] = {}
        self.owners: dict[Buffer, Register] = {}
        self.arrays: dict[View, Memory] = {}
        self._arguments: dict[object, Argument] = {}
        self._buffers: dict[object, Buffer] = {}
        self._views: dict[Memory, View] = {}

    def argument(self, number: Number) -> Argument:
        if (argument := self._arguments.get(identity := number.identity)) is None:
            if isinstance(number, Complex):
                argument = Argument(np.dtype(f"c{number.real.kind.bits // 4}"))
            else:
                argument = Argument(_dtype_of(number.kind), number.known)
            self._arguments[identity], self.numbers[argument] = argument, number
        return argument

    def sizes(self, registers: Iterable[Register]) -> list[Size]:
        return [*map(self.argument, registers)]

    def buffer(self, owner: Register) -> Buffer:
        if (buffer := self._buffers.get(owner.identity)) is None:
            buffer = self._buffers[owner.identity] = Buffer()
            self.owners[buffer] = owner
        return buffer

    def view(self, array: Memory) -> View:
        if (view := self._views.get(array)) is None:
            place = self.buffer(array.owner), self.argument(array.data), self.sizes(array.strides)
            is_dense, is_anonymous = array.layout == C_CONTIGUOUS, array.number.known == UNSEEN
            view = self._views[array] = View(array.dtype, self.sizes(array.shape), *place, is_dense, is_anonymous)
            self.arrays[view] = array
        return view

    def operand(self, value: Array | Number) -> Operand:
        if isinstance(value, Lazy):
            return value.node
        if isinstance(value, Memory):
            return self.view(value)
        assert not isinstance(value, Array), value
        return self.argument(value)

    def register(self, size: Size) -> Register:
        register = self.numbers[size]
        assert isinstance(register, Register)
        return register

    def registers(self, sizes: Iterable[Size]) -> list[Register]:
        return [*map(self.register, sizes)]


@functools.cache
def _dtype_of(kind: Kind) -> np.dtype:
    return np.dtype({"b": "?", "p": "u8"}.get(kind.family, f"{kind.family}{kind.bits // 8}"))
