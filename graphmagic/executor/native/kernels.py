"""Writes a planned kernel as a function over one block of rows, and launches it."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from graphmagic.executor.native import launcher
from graphmagic.executor.native.deferred import Accumulate, Call, Fold, Lazy, Map, Reduce, Rows
from graphmagic.executor.native.emitter import MASK, THREADS, Emitter, call_loop
from graphmagic.executor.native.float_errors import ALWAYS
from graphmagic.executor.native.fusion import Plan, Stage
from graphmagic.executor.native.values import Array, Memory, contiguous_strides
from graphmagic.executor.native.views import address_of
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import (
    FLAG,
    I64,
    POINTER,
    Number,
    Register,
    from_parts,
    integer_kind,
    kind_of,
    load_number,
    parts,
    store_number,
)

# Wider vectors gain little on memory-bound loops, and take a third longer to compile.
VECTOR_WIDTH = '"prefer-vector-width"="256"'
NODES_PER_NUMPY_CALL = 20
BUFFER_PADDING = 128  # Some NumPy loops take buffers that touch for overlapping ones, and then round differently.


class KernelChecks:
    """Implements `Checks` where no branch is wanted: faults are gathered, and the caller leaves afterwards."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.faults = Slot(function, I64, 0)
        self.failed = Slot(function, FLAG, 0)

    def leave_if(self, condition: Register) -> None:
        self.failed.set(self.failed.get() | condition)

    overflows_if = leave_if

    def watch(self, result: Register, *operands: Register, carried: Iterable[Register] = ()) -> Register:
        return result

    def read_flags(self) -> None:
        self.faults.set(self.faults.get() | launcher.read_flags(self.function))

    def finish(self) -> None:
        self.function.finish(self.faults.get() | self.failed.get().select(ALWAYS, 0))


def in_memory_order(node: Lazy, array: Memory) -> Memory:
    if not node.fortran:
        return array
    return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], layout=C_CONTIGUOUS)


class Kernel:
    """`outputs` are the nodes that are stored whole, and where, in their own order of axes."""

    def __init__(self, emitter: Emitter, plan: Plan, outputs: dict[Lazy, Memory]) -> None:
        self.emitter, self.plan, self.outputs = emitter, plan, outputs
        self.total = next((node for node in plan.nodes if isinstance(node, Reduce) and node.whole), None)
        self.is_flat = all(node.is_flat for node in plan.nodes) and all(
            array.layout == C_CONTIGUOUS for array in outputs.values()
        )
        module = emitter.function.module
        self.function = module.function(
            f"kernel{len(module.functions)}", I64, [POINTER, I64, I64, POINTER, POINTER], hints=VECTOR_WIDTH
        )
        self.captures, self.first, self.rows, self.scratch, self.partial = self.function.parameters
        self.checks = KernelChecks(self.function)
        self.captured: dict[str, tuple[Register, Register]] = {}
        self.blocks: dict[Array, Memory] = {}
        self.is_serial = any(isinstance(node, Accumulate) and node.total for node in plan.nodes)
        roots = [root for stage in plan.stages for root in stage.roots if root is not self.total]
        self.buffered = [root for root in roots if root not in outputs and not getattr(root, "total", None)]
        self._elements: dict[Any, Number] = {}
        self._kept: dict[int, Slot] = {}

    def run(self) -> Register:
        """Write the kernel and its launch. Return the address of the result of a whole reduction."""
        rows = self.axes(self.plan.nodes[0])[0]
        offset = self.function.word(0)
        for node in self.buffered:
            shape = [self.rows, *map(self.take, self.axes(node)[1:])]
            self.blocks[node] = self._block(
                node, shape, contiguous_strides(shape, node.dtype.itemsize), self.scratch + offset
            )
            offset += self.blocks[node].size * node.dtype.itemsize + BUFFER_PADDING & -64
        for stage in self.plan.stages:
            self.write_stage(stage)
        self.checks.finish()
        return self._launch(rows)

    def axes(self, array: Array) -> list[Register]:
        return [array.size] if self.is_flat else array.shape

    def take(self, register: Register) -> Register:
        """Bring a value of the caller into the kernel. Float constants come through memory too: if LLVM knew them,
        it could fold away an operation, and its flags with it."""
        if register.known is not None:
            return self.function.constant(register.kind, register.known)
        key = f"{register.kind.family}{register.typed}"
        if key not in self.captured:
            with self.function.on_entry():
                self.captured[key] = register, (self.captures + 8 * len(self.captured)).load(register.kind)
        return self.captured[key][1]

    def _block(self, array: Array, shape: list[Register], strides: list[Register], data: Register) -> Memory:
        null, zero = self.function.null, self.function.word(0)
        return Memory(array.dtype, shape, strides, data, null, zero, zero, C_CONTIGUOUS)

    def block_of(self, array: Array, rank: int) -> Memory:
        """Return this block's rows of an operand or an output, for a user that has `rank` axes."""
        if array in self.blocks:
            return self.blocks[array]
        whole = array
        if isinstance(array, Lazy):
            whole = self.outputs.get(array) or in_memory_order(array, array.memory)  # type: ignore[arg-type]
        assert isinstance(whole, Memory)
        with self.function.on_entry():
            if self.is_flat:
                shape, strides = [self.rows], [self.function.word(whole.dtype.itemsize)]
            else:
                shape, strides = [self.take(size) for size in whole.shape], [self.take(each) for each in whole.strides]
            data = self.take(whole.data)
            if len(shape) == rank and shape[0].known != 1:
                shape, data = [self.rows, *shape[1:]], data + self.first * strides[0]
        return self._block(array, shape, strides, data)

    def write_stage(self, stage: Stage) -> None:
        node = stage.roots[0]
        faults = self.function.compares_quietly = any(
            each.faults for each in self.plan.nodes if self.plan.stage_of[each] is stage
        )
        if isinstance(node, Call):
            self._write_call(node)
        elif isinstance(node, Reduce):
            self._write_reduce(node)
        elif isinstance(node, Accumulate):
            self._write_accumulate(node)
        elif isinstance(node, Rows):
            self._write_rows(node)
        else:
            self._write_loop(stage)
        if faults:
            self.checks.read_flags()  # At once, because some of NumPy's loops clear the flags.
        elif any(each.faults for each in self.plan.nodes):
            launcher.clear_flags(self.function)

    def _write_call(self, node: Call) -> None:
        rank = len(self.axes(node))
        operands: list[tuple[Register, int]] = []
        for operand in [*node.operands, node]:
            if isinstance(operand, Array):
                operands.append((self.block_of(operand, rank).data, operand.dtype.itemsize))
            else:
                operands.append((self.function.buffer(16), 0))
                store_number(operands[-1][0], self._take_number(operand))
        call_loop(self.function, node.loop, self._count(self.axes(node)), *operands)

    def _count(self, axes: Sequence[Register]) -> Register:
        """Return how many elements these leading axes have in this block."""
        return self.rows * self._product(axes[1:])

    def _product(self, sizes: Sequence[Register]) -> Register:
        return functools.reduce(operator.mul, map(self.take, sizes), self.function.word(1))

    def _write_reduce(self, node: Reduce) -> None:
        (operand,) = node.operands
        axes = self.axes(operand)
        source = self.block_of(operand, len(axes)).data
        if node.whole:
            node.reduce(self.checks, source, self.rows, self.partial)
            return
        length, target = self._product(axes[-node.axes :]), self.block_of(node, len(node.shape)).data
        with self.function.count(0, self._count(axes[: -node.axes])) as row:
            start = source + row * length * operand.dtype.itemsize
            node.reduce(self.checks, start, length, target + row * node.dtype.itemsize)

    def _write_accumulate(self, node: Accumulate) -> None:
        function, (operand,), kind, size = self.function, node.operands, kind_of(node.dtype), node.dtype.itemsize
        axes, source = operand.shape, self.block_of(operand, len(operand.shape)).data
        width = self._product(axes[node.axes.stop :])
        if node.total:
            count, length, target = function.word(1), self._count(axes[: node.axes.stop]), self.take(node.total.data)
        else:
            count, length = self._count(axes[: node.axes.start]), self._product(axes[node.axes.start : node.axes.stop])
            target = self.block_of(node, len(node.shape)).data
            with function.count(0, count * width, independent=True) as index:
                (target + index * size).store(self.take(node.initial))
        with function.count(0, count) as outer:
            sums, slices = target + outer * width * size, source + outer * length * width * size
            if node.loop:
                with function.count(0, length) as row:
                    call_loop(
                        function, node.loop, width, (sums, size), (slices + row * width * size, size), (sums, size)
                    )
                return
            if width.known is None or width.known > SMALL_AXIS:
                with function.count(0, length) as row, function.count(0, width, independent=True) as column:
                    total = sums + column * size
                    total.store(total.load(kind) + (slices + (row * width + column) * size).load(kind))
                return
            slots = [Slot(function, kind, (sums + column * size).load(kind)) for column in range(width.known)]
            with function.count(0, length) as row:
                for position, slot in enumerate(slots):
                    slot.set(slot.get() + (slices + (row * width + position) * size).load(kind))
            for position, slot in enumerate(slots):
                (sums + position * size).store(slot.get())

    def _write_rows(self, node: Rows) -> None:
        function, (source,), size = self.function, node.operands, node.dtype.itemsize
        lengths = [self.take(each) for each in self.axes(node)]
        target, zero = self.block_of(node, len(lengths)), function.word(0)
        shifts = [zero] if self.is_flat else [self.take(shift) for shift in node.shifts]
        firsts, counts = [self.first] + [zero] * (len(lengths) - 1), [self.rows, *lengths[1:]]

        def rolled(axis: int, position: Register) -> Register:
            moved = firsts[axis] + position - shifts[axis]
            return moved if shifts[axis].known == 0 else (moved < 0).select(moved + lengths[axis], moved)

        with ExitStack() as loops:
            outer = [loops.enter_context(function.count(0, count)) for count in counts[:-1]]
            offsets = [rolled(axis, position) * self.take(source.strides[axis]) for axis, position in enumerate(outer)]
            row, into = (
                functools.reduce(operator.add, offsets, self.take(source.data)),
                address_of(target, [*outer, zero]),
            )
            start = rolled(len(lengths) - 1, zero)
            head = counts[-1].smaller(lengths[-1] - start)
            function.call("c.memcpy", POINTER, into, row + start * size, head * size)
            if shifts[-1].known != 0:
                function.call("c.memcpy", POINTER, into + head * size, row, (counts[-1] - head) * size)

    def _write_loop(self, stage: Stage) -> None:
        """Loop over the long axes, and unroll a short last one, so that the axis before it is the vector one."""
        sizes = [self.rows, *map(self.take, self.axes(stage.roots[0])[1:])]
        looped, copies = len(sizes), 1
        while (size := sizes[looped - 1].known) and copies * size <= SMALL_AXIS:
            looped, copies = looped - 1, copies * size
        with ExitStack() as loops:
            outer = [
                loops.enter_context(self.function.count(0, size, independent=axis == looped - 1))
                for axis, size in enumerate(sizes[:looped])
            ]
            self._elements = {}
            for inner in itertools.product(*(range(size.known or 0) for size in sizes[looped:])):
                for root in stage.roots:
                    self.element(root, [*outer, *map(self.function.word, inner)], stage)
        for slot in self._kept.values():
            self.function.escape(slot.get())
        self._kept = {}

    def _take_number(self, number: Number) -> Number:
        return from_parts([self.take(part) for part in parts(number)])

    def element(self, operand: Any, index: list[Register], stage: Stage) -> Number:
        if not isinstance(operand, Array):
            return self._take_number(operand)
        key = operand, *(position.text for position in index)
        if key not in self._elements:
            if isinstance(operand, Map) and self.plan.stage_of.get(operand) is stage:
                self._elements[key] = self._compute(operand, index, stage)
            else:
                self._elements[key] = load_number(address_of(self.block_of(operand, len(index)), index), operand.dtype)
        return self._elements[key]

    def _compute(self, node: Map, index: list[Register], stage: Stage) -> Number:
        if isinstance(node, Fold):
            (source,) = node.operands
            row = index[: len(source.shape) - 1]
            numbers = [
                self.element(source, [*row, self.function.word(at)], stage) for at in range(source.shape[-1].known)
            ]
        else:
            numbers = [self.element(operand, index, stage) for operand in node.operands]
        for operand, number in zip(itertools.cycle(node.operands), numbers):
            is_in_register = isinstance(operand, Map) and self.plan.stage_of.get(operand) is stage
            if is_in_register and not node.carries and _depends_on_fault(operand):
                self._keep(number)
        result = node.compute(self.checks, *numbers)
        if node in self.outputs or node in self.blocks:
            store_number(address_of(self.block_of(node, len(index)), index), result)
        return result

    def _keep(self, number: Number) -> None:
        """Use a value for certain. In `where(c, 1 / x, 0)` LLVM would otherwise skip the division, and its flag."""
        for part in parts(number):
            if part.kind.family == "f":
                kind = integer_kind("u", part.kind.bits)
                if kind.bits not in self._kept:
                    with self.function.on_entry():
                        self._kept[kind.bits] = Slot(self.function, kind, 0)
                self._kept[kind.bits].set(self._kept[kind.bits].get() | part.reinterpret(kind))

    def _launch(self, rows: Register) -> Register:
        emitter, caller = self.emitter, self.emitter.function

        def per_row(nodes: Iterable[Lazy], weight: Callable[[Lazy], int]) -> Register:
            sizes = (functools.reduce(operator.mul, self.axes(node)[1:], caller.word(weight(node))) for node in nodes)
            return functools.reduce(operator.add, sizes, caller.word(0))

        nodes = [node for node in self.plan.nodes if node is not self.total]
        scratch = per_row(self.buffered, lambda node: node.dtype.itemsize)
        stored = per_row(self.outputs, lambda node: node.dtype.itemsize)
        cost = per_row(nodes, lambda node: node.cost) + (scratch + stored >> 1) + 2 * bool(self.total)
        task, result = caller.address_of(caller.module.share(self.function)), caller.buffer(8)
        combine = _write_combine(caller, self.total) if self.total else caller.null
        captured = caller.pack([outer for outer, _ in self.captured.values()])
        sizes = rows, scratch, stored, cost, BUFFER_PADDING * len(self.buffered)
        tree_rows = (self.total and self.total.longest_tree) or I64.highest
        settings = 1 if self.is_serial else emitter.setting(THREADS), emitter.setting(MASK)
        faults = caller.call("launcher.launch", I64, task, combine, captured, result, *sizes, tree_rows, *settings)
        if any(node.faults for node in self.plan.nodes) or self.buffered:  # Buffers may not fit in memory.
            emitter.leave_if(faults.differs(0))
        emitter.charge((cost * rows >> 1) + NODES_PER_NUMPY_CALL * len(self.plan.nodes))
        emitter.kernels += 1
        return result


def _depends_on_fault(node: Map) -> bool:
    return node.faults or (
        node.carries and any(isinstance(each, Map) and _depends_on_fault(each) for each in node.operands)
    )


def _write_combine(caller: Function, total: Reduce) -> Register:
    """Two partial results are reduced as a row of two."""
    function = caller.module.function(f"combine{len(caller.module.functions)}", I64, [POINTER, POINTER])
    left, right = function.parameters
    checks, pair = KernelChecks(function), function.buffer(16)
    store_number(pair, load_number(left, total.dtype))
    store_number(pair + total.dtype.itemsize, load_number(right, total.dtype))
    total.reduce(checks, pair, function.word(2), left)
    if total.faults:
        checks.read_flags()
    checks.finish()
    return caller.address_of(caller.module.share(function))
