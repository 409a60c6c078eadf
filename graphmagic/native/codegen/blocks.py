"""A kernel's function while it is being written: one block of rows of each array, and what it takes from its caller."""

import functools
import operator
from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext

from graphmagic.fusion.nodes import Argument, Array, Node, Size, Slice, View
from graphmagic.fusion.planner import Kernel
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, Number, Register, from_parts, parts
from graphmagic.native.codegen.bindings import Bindings
from graphmagic.native.emitting.values import Memory, contiguous_strides
from graphmagic.native.host.float_errors import ALWAYS, read_flags

BUFFER_PADDING = 128  # Some NumPy loops take buffers that touch for overlapping ones, and then round differently.


class KernelChecks:
    """Implements `Checks` where no branch is wanted: faults are gathered, and the caller leaves afterwards."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.faults = Slot(function, I64, 0)
        self.failed = Slot(function, FLAG, 0)

    def leave_if(self, condition: Register) -> None:
        self.failed.set(self.failed.get() | condition.in_any_lane())

    overflows_if = leave_if

    def watch(self, result: Register, *operands: Register, carried: Iterable[Register] = ()) -> Register:
        return result

    def read_flags(self, unless_finite: Register | None = None) -> None:
        with nullcontext() if unless_finite is None else self.function.when(~unless_finite.is_finite(), rarely=True):
            self.faults.set(self.faults.get() | read_flags(self.function))

    def finish(self) -> None:
        self.function.finish(self.faults.get() | self.failed.get().select(ALWAYS, 0))


class Block:
    def __init__(self, module: Module, bindings: Bindings, kernel: Kernel) -> None:
        self.kernel, self.bindings, self.is_flat = kernel, bindings, kernel.is_flat
        lengths = (self.axes(node)[0] for node in (kernel.nodes[0], *kernel.shorter_windows))
        self.all_rows = functools.reduce(Register.smaller, lengths)  # In the caller.
        self.function = module.function(f"kernel{len(module.functions)}", I64, [POINTER, I64, I64, POINTER, POINTER])
        self._captures, self.first, self.rows, scratch, self.partial = self.function.parameters
        self.checks = KernelChecks(self.function)
        self.captured: dict[Hashable, tuple[Register, Register]] = {}
        self.buffers: dict[Node, Memory] = {}
        self._parts: dict[tuple[Array, int], Memory] = {}
        with self.function.on_entry():
            for node in kernel.buffered:
                shape = self.sizes(self.axes(node))
                self.buffers[node] = self._memory(node, shape, contiguous_strides(shape, node.dtype.itemsize), scratch)
                scratch += self.buffers[node].size * node.dtype.itemsize + BUFFER_PADDING & -64

    def shape(self, array: Array) -> list[Register]:
        """Return the caller's registers for an array's axes."""
        return self.bindings.registers(array.shape)

    def axes(self, array: Array) -> list[Register]:
        """As `shape`, for the axes that the kernel loops over."""
        return [functools.reduce(operator.mul, self.shape(array))] if self.is_flat else self.shape(array)

    def rank(self, array: Array) -> int:
        return 1 if self.is_flat else len(array.shape)

    def take(self, register: Register) -> Register:
        """Bring a value of the caller into the kernel. Float constants come through memory too: if LLVM knew them,
        it could fold away an operation, and its flags with it."""
        if register.known is not None:
            return self.function.constant(register.kind, register.known)
        key = register.identity
        if key not in self.captured:
            with self.function.on_entry():
                self.captured[key] = register, self._captures.field(len(self.captured)).load(register.kind)
        return self.captured[key][1]

    def take_number(self, argument: Argument) -> Number:
        return from_parts([self.take(part) for part in parts(self.bindings.numbers[argument])])

    def take_size(self, size: Size) -> Register:
        return self.take(self.bindings.register(size))

    def product(self, sizes: Sequence[Register]) -> Register:
        return functools.reduce(operator.mul, map(self.take, sizes), self.function.word(1))

    def sizes(self, axes: Sequence[Register]) -> list[Register]:
        """Return the lengths that these leading axes have in this block."""
        extra = self.take(axes[0]) - self.take(self.all_rows) if self.kernel.shorter_windows else 0
        return [self.rows + extra, *map(self.take, axes[1:])]

    def count(self, axes: Sequence[Register]) -> Register:
        return functools.reduce(operator.mul, self.sizes(axes))

    def is_stored(self, node: Node) -> bool:
        return node in self.kernel.outputs or node in self.buffers

    def part_of(self, array: Array, rank: int) -> Memory:
        """Return this block's rows of an operand or an output, for a user that has `rank` axes."""
        if isinstance(array, Node) and array in self.buffers and array not in self.kernel.outputs:
            return self.buffers[array]
        if (part := self._parts.get((array, rank))) is None:
            with self.function.on_entry():
                part = self._parts[array, rank] = self._rows_of(array, rank)
        return part

    def _rows_of(self, array: Array, rank: int) -> Memory:
        if isinstance(array, Slice):
            data = self.part_of(array.base, len(array.base.shape)).data + self.take_size(array.offset)
            return self._memory(array, self.sizes(self.shape(array)), [*map(self.take_size, array.strides)], data)
        whole = (self.kernel.outputs.get(array) or array.stored) if isinstance(array, Node) else array
        assert isinstance(whole, View)
        if self.is_flat:
            shape, strides = [self.rows], [self.function.word(whole.dtype.itemsize)]
        else:
            shape, strides = [*map(self.take_size, whole.shape)], [*map(self.take_size, whole.strides)]
        start = data = self.take_size(whole.start)
        if len(shape) == rank and shape[0].known != 1:
            shape, data = [self.rows, *shape[1:]], start + self.first * strides[0]
        if isinstance(array, Node) and array in self.kernel.optional:
            data = start.equals(self.function.null).select(self.buffers[array].data, data)
        return self._memory(array, shape, strides, data)

    def _memory(self, array: Array, shape: list[Register], strides: list[Register], data: Register) -> Memory:
        null, zero = self.function.null, self.function.word(0)
        return Memory(array.dtype, shape, strides, data, null, zero, zero, C_CONTIGUOUS)
