"""A kernel's function while it is being written: one block of rows of each array, and what it takes from its caller."""

import functools
import operator
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, Number, Register, from_parts, parts
from graphmagic.native.codegen.deferred import Lazy, Reduce, Slice
from graphmagic.native.codegen.fusion import Plan, shorter_windows
from graphmagic.native.emitting.values import Array, Memory, contiguous_strides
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


@dataclass(eq=False)
class Discardable(Memory):
    """An output that the kernel throws away if its `data` is null. Its strides must then be contiguous ones."""


def in_memory_order(node: Lazy, array: Memory) -> Memory:
    if not node.fortran:
        return array
    return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], layout=C_CONTIGUOUS)


class Block:
    """`outputs` are the nodes that are stored whole, and where, in their own order of axes.

    The launcher counts the rows of the shortest node. Each block of a longer one has all its extra rows as well.
    """

    def __init__(self, module: Module, plan: Plan, outputs: dict[Lazy, Memory]) -> None:
        self.plan, self.outputs = plan, outputs
        self.total = next((node for node in plan.nodes if isinstance(node, Reduce) and node.whole), None)
        self.is_flat = all(node.is_flat for node in plan.nodes) and all(
            array.layout == C_CONTIGUOUS for array in outputs.values()
        )
        self.shorter_windows = shorter_windows(plan.nodes)
        lengths = (self.axes(node)[0] for node in (plan.nodes[0], *self.shorter_windows))
        self.all_rows = functools.reduce(Register.smaller, lengths)  # In the caller.
        self.function = module.function(f"kernel{len(module.functions)}", I64, [POINTER, I64, I64, POINTER, POINTER])
        self._captures, self.first, self.rows, scratch, self.partial = self.function.parameters
        self.checks = KernelChecks(self.function)
        self.captured: dict[str, tuple[Register, Register]] = {}
        self.buffers: dict[Lazy, Memory] = {}
        self._parts: dict[tuple[Array, int], Memory] = {}
        roots = [root for stage in plan.stages for root in stage.roots if root is not self.total]
        between_stages = [root for root in roots if root not in outputs and not getattr(root, "total", None)]
        with self.function.on_entry():
            for node in between_stages + [node for node in outputs if isinstance(outputs[node], Discardable)]:
                shape = self.sizes(self.axes(node))
                self.buffers[node] = self._memory(node, shape, contiguous_strides(shape, node.dtype.itemsize), scratch)
                scratch += self.buffers[node].size * node.dtype.itemsize + BUFFER_PADDING & -64

    def axes(self, array: Array) -> list[Register]:
        """Return the caller's registers for the axes that the kernel loops over."""
        return [array.size] if self.is_flat else array.shape

    def rank(self, array: Array) -> int:
        return 1 if self.is_flat else len(array.shape)

    def take(self, register: Register) -> Register:
        """Bring a value of the caller into the kernel. Float constants come through memory too: if LLVM knew them,
        it could fold away an operation, and its flags with it."""
        if register.known is not None:
            return self.function.constant(register.kind, register.known)
        key = register.kind.family + register.typed
        if key not in self.captured:
            with self.function.on_entry():
                self.captured[key] = register, self._captures.field(len(self.captured)).load(register.kind)
        return self.captured[key][1]

    def take_number(self, number: Number) -> Number:
        return from_parts([self.take(part) for part in parts(number)])

    def product(self, sizes: Sequence[Register]) -> Register:
        return functools.reduce(operator.mul, map(self.take, sizes), self.function.word(1))

    def sizes(self, axes: Sequence[Register]) -> list[Register]:
        """Return the lengths that these leading axes have in this block."""
        extra = self.take(axes[0]) - self.take(self.all_rows) if self.shorter_windows else 0
        return [self.rows + extra, *map(self.take, axes[1:])]

    def count(self, axes: Sequence[Register]) -> Register:
        return functools.reduce(operator.mul, self.sizes(axes))

    def is_stored(self, node: Lazy) -> bool:
        return node in self.outputs or node in self.buffers

    def part_of(self, array: Array, rank: int) -> Memory:
        """Return this block's rows of an operand or an output, for a user that has `rank` axes."""
        if isinstance(array, Lazy) and array in self.buffers and array not in self.outputs:
            return self.buffers[array]
        if (part := self._parts.get((array, rank))) is None:
            with self.function.on_entry():
                part = self._parts[array, rank] = self._rows_of(array, rank)
        return part

    def _rows_of(self, array: Array, rank: int) -> Memory:
        if isinstance(array, Slice):
            data = self.part_of(array.base, len(array.base.shape)).data + self.take(array.offset)
            return self._memory(array, self.sizes(array.shape), [*map(self.take, array.strides)], data)
        whole = array
        if isinstance(array, Lazy):
            whole = self.outputs.get(array) or in_memory_order(array, array.memory)  # type: ignore[arg-type]
        assert isinstance(whole, Memory)
        if self.is_flat:
            shape, strides = [self.rows], [self.function.word(whole.dtype.itemsize)]
        else:
            shape, strides = [self.take(size) for size in whole.shape], [self.take(each) for each in whole.strides]
        start = data = self.take(whole.data)
        if len(shape) == rank and shape[0].known != 1:
            shape, data = [self.rows, *shape[1:]], start + self.first * strides[0]
        if isinstance(array, Lazy) and isinstance(whole, Discardable):
            data = start.equals(self.function.null).select(self.buffers[array].data, data)
        return self._memory(array, shape, strides, data)

    def _memory(self, array: Array, shape: list[Register], strides: list[Register], data: Register) -> Memory:
        null, zero = self.function.null, self.function.word(0)
        return Memory(array.dtype, shape, strides, data, null, zero, zero, C_CONTIGUOUS)
