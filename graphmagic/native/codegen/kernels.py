"""Writes a planned kernel as a function over one block of rows, and launches it."""

import functools
import operator
from collections.abc import Callable, Iterable

from graphmagic.fusion.nodes import LoopCall, Node, Reduce
from graphmagic.fusion.planner import Kernel
from graphmagic.machine.function import Function
from graphmagic.machine.registers import I64, POINTER, Register, kind_of, load_number, store_number
from graphmagic.native.codegen.bindings import Bindings
from graphmagic.native.codegen.blocks import BUFFER_PADDING, Block, KernelChecks
from graphmagic.native.codegen.reduction_rules import joining, reduce_row
from graphmagic.native.codegen.stages import write_stages
from graphmagic.native.emitting.emitter import MASK, THREADS, Emitter
from graphmagic.native.host.loop_costs import symbol_for_cost
from graphmagic.native.runtime import launcher

ROWS_PER_REPEATED_ROW = 4
MOST_WORK_IN_A_SHARE = 8 * launcher.PARALLEL_WORK  # A larger kernel makes better use of the threads by itself.


class KernelCode:
    def __init__(self, emitter: Emitter, bindings: Bindings, kernel: Kernel) -> None:
        self.emitter, self.kernel = emitter, kernel
        self.block = Block(emitter.function.module, bindings, kernel)
        write_stages(self.block)
        self.block.checks.finish()
        self.result = emitter.function.buffer(8)  # Of a whole reduction.
        emitter.kernels += 1
        emitter.kernel_ir.append(kernel)

    def launch(self, *, may_repeat: bool = True) -> Register:
        """Run it on every row, and return the faults that the error state heeds."""
        emitter, caller, block, kernel = self.emitter, self.emitter.function, self.block, self.kernel
        rows, zero, total = block.all_rows, caller.word(0), kernel.total
        scratch = self._per_row(block.buffers, _bytes)
        stored = self._per_row([node for node in kernel.outputs if node not in block.buffers], _bytes)
        cost = self._per_row([node for node in kernel.nodes if node is not total], self._cost)
        cost += (scratch + stored >> 1) + 2 * bool(total)
        extras = (block.shape(window.base)[0] - rows for window in kernel.shorter_windows)
        extra_rows = functools.reduce(Register.larger, extras, zero)
        padding = scratch * extra_rows + BUFFER_PADDING * len(block.buffers)
        fewest_rows = launcher.FEWEST_SUMMED_ROWS if total else extra_rows * ROWS_PER_REPEATED_ROW + 1
        task = caller.address_of(caller.module.share(block.function))
        combine = _write_combine(caller, total) if total else caller.null
        captured = caller.pack([outer for outer, _ in block.captured.values()])
        sizes = rows, scratch, stored, cost, padding, fewest_rows, (total and total.longest_tree) or I64.highest
        emitter.stay_on_one_thread_if(cost * rows > MOST_WORK_IN_A_SHARE)
        threads = emitter.setting(THREADS)
        settings = int(may_repeat), threads.smaller(1) if kernel.is_serial else threads, emitter.setting(MASK)
        return caller.call(launcher.LAUNCH, I64, task, combine, captured, self.result, *sizes, *settings)

    def _cost(self, node: Node) -> Register | int:
        if isinstance(node, LoopCall):
            return self.emitter.function.address_of(symbol_for_cost(node.ufunc, tuple(node.dtypes))).load(I64)
        return node.cost

    def _per_row(self, nodes: Iterable[Node], weight: Callable[[Node], Register | int]) -> Register:
        word = self.emitter.function.word
        sizes = (functools.reduce(operator.mul, self.block.axes(node)[1:], word(weight(node))) for node in nodes)
        return functools.reduce(operator.add, sizes, word(0))


def _bytes(node: Node) -> int:
    return node.dtype.itemsize


def _write_combine(caller: Function, total: Reduce) -> Register:
    """Two partial results are reduced as a row of two."""
    function = caller.module.function(f"combine{len(caller.module.functions)}", I64, [POINTER, POINTER])
    left, right = function.parameters
    checks, pair = KernelChecks(function), function.buffer(16)
    store_number(pair, load_number(left, total.dtype))
    store_number(pair + total.dtype.itemsize, load_number(right, total.dtype))
    reduce_row(checks, joining(total.operation), total.dtype, pair, function.word(2), left)
    if total.faults:
        checks.read_flags(unless_finite=left.load(kind_of(total.dtype)))
    checks.finish()
    return caller.address_of(caller.module.share(function))
