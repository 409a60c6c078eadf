"""Writes a planned kernel as a function over one block of rows, and launches it."""

import functools
import operator
from collections.abc import Callable, Iterable

from graphmagic.executor.native import launcher
from graphmagic.executor.native.blocks import BUFFER_PADDING, Block, KernelChecks
from graphmagic.executor.native.deferred import Accumulate, Lazy, Reduce
from graphmagic.executor.native.emitter import MASK, THREADS, Emitter
from graphmagic.executor.native.fusion import Plan
from graphmagic.executor.native.stages import write_stage
from graphmagic.executor.native.values import Memory
from graphmagic.machine.function import Function
from graphmagic.machine.registers import I64, POINTER, Register, load_number, store_number

NODES_PER_NUMPY_CALL = 20


class Kernel:
    """With `is_in_place`, the last node's output may be one of the arrays that the kernel reads."""

    def __init__(self, emitter: Emitter, plan: Plan, outputs: dict[Lazy, Memory], *, is_in_place: bool = False) -> None:
        self.emitter, self.nodes = emitter, plan.nodes
        self.block = Block(emitter.function.module, plan, outputs)
        for stage in plan.stages:
            write_stage(self.block, stage, is_in_place=is_in_place)
        self.block.checks.finish()
        self.result = emitter.function.buffer(8)  # Of a whole reduction.
        emitter.kernels += 1

    @property
    def can_fail(self) -> bool:
        return any(node.faults for node in self.nodes) or bool(self.block.buffers)  # They may not fit in memory.

    def launch(self) -> Register:
        """Run it on every row, and return the faults that the error state heeds."""
        emitter, caller, block, total = self.emitter, self.emitter.function, self.block, self.block.total

        def per_row(nodes: Iterable[Lazy], weight: Callable[[Lazy], int]) -> Register:
            sizes = (functools.reduce(operator.mul, shape(node), caller.word(weight(node))) for node in nodes)
            return functools.reduce(operator.add, sizes, caller.word(0))

        def shape(node: Lazy) -> list[Register]:
            return [] if block.is_flat else node.shape[1:]

        rows, nodes = block.axes(self.nodes[0])[0], [node for node in self.nodes if node is not total]
        scratch = per_row(block.buffers, lambda node: node.dtype.itemsize)
        stored = per_row(
            [node for node in block.outputs if node not in block.buffers], lambda node: node.dtype.itemsize
        )
        cost = per_row(nodes, lambda node: node.cost) + (scratch + stored >> 1) + 2 * bool(total)
        task = caller.address_of(caller.module.share(block.function))
        combine = _write_combine(caller, total) if total else caller.null
        captured = caller.pack([outer for outer, _ in block.captured.values()])
        sizes = rows, scratch, stored, cost, BUFFER_PADDING * len(block.buffers)
        tree_rows = (total and total.longest_tree) or I64.highest
        is_serial = any(isinstance(node, Accumulate) and node.total for node in nodes)
        settings = 1 if is_serial else emitter.setting(THREADS), emitter.setting(MASK)
        emitter.charge((cost * rows >> 1) + NODES_PER_NUMPY_CALL * len(self.nodes))
        return caller.call(launcher.LAUNCH, I64, task, combine, captured, self.result, *sizes, tree_rows, *settings)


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
