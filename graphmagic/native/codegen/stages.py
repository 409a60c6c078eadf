"""Writes each kind of stage of a kernel, for one block of rows."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace

from graphmagic.fusion.faults import may_set_flags, total_shows_every_fault
from graphmagic.fusion.nodes import Accumulate, Array, LoopCall, Reduce, Roll, only_array
from graphmagic.fusion.planner import Stage
from graphmagic.machine import vectors
from graphmagic.machine.function import Function
from graphmagic.machine.registers import POINTER, U8, Kind, Register, kind_of, store_number
from graphmagic.native.codegen.blocks import BUFFER_PADDING, Block
from graphmagic.native.codegen.reduction_rules import combine_all, neutral, reduce_row
from graphmagic.native.codegen.slice_loop import SliceLoop
from graphmagic.native.codegen.vector_loop import ElementLoop
from graphmagic.native.emitting.inner_loops import call_loop
from graphmagic.native.emitting.views import address_of
from graphmagic.native.host.float_errors import clear_flags
from graphmagic.native.host.numpy_internals import symbol_for_loop

SLICES_AT_ONCE = 16  # A total stays in its register for this many. More would be too many streams for the cache.


def write_stages(block: Block) -> None:
    """Reading the flags is slow, so it waits until a stage could clear them, or set them for no fault."""
    kernel, has_unread_flags = block.kernel, False
    can_fault = any(node.faults for node in kernel.nodes)
    for stage in kernel.stages:
        node, members = stage.roots[0], kernel.nodes_of(stage)
        faults = block.function.compares_quietly = any(each.faults for each in members)
        is_noisy = can_fault and not faults and any(map(may_set_flags, members))
        may_clear = isinstance(node, LoopCall) or (isinstance(node, Reduce) and not node.propagates)
        if has_unread_flags and (is_noisy or may_clear):
            block.checks.read_flags()
            has_unread_flags = False
        _write_stage(block, stage)
        has_unread_flags |= faults
        if is_noisy:
            clear_flags(block.function)
    if has_unread_flags:
        total = kernel.total if total_shows_every_fault(kernel) else None
        block.checks.read_flags(block.partial.load(kind_of(total.dtype)) if total else None)


def _write_stage(block: Block, stage: Stage) -> None:
    node = stage.roots[0]
    if isinstance(node, LoopCall):
        _write_call(block, node)
    elif isinstance(node, Reduce):
        _write_reduce(block, node)
    elif isinstance(node, Accumulate) and len(block.kernel.nodes_of(stage)) > 1:
        SliceLoop(block, stage, node).write()
    elif isinstance(node, Accumulate):
        _write_accumulate(block, node)
    elif isinstance(node, Roll):
        _write_roll(block, node)
    else:
        ElementLoop(block, stage).write()


def _write_call(block: Block, node: LoopCall) -> None:
    operands: list[tuple[Register, int]] = []
    for operand in [*node.operands, node]:
        if isinstance(operand, Array):
            operands.append((block.part_of(operand, block.rank(node)).data, operand.dtype.itemsize))
        else:
            operands.append((block.function.buffer(16), 0))
            store_number(operands[-1][0], block.take_number(operand))
    loop = symbol_for_loop(node.ufunc, node.dtypes)
    call_loop(block.function, loop, block.count(block.axes(node)), *operands)
    if node.dtypes[0].kind == "c":
        with block.function.when(block.product(block.shape(node)).equals(1), rarely=True):
            _compare_without_strides(block, node, loop, [address for address, _ in operands])


def _compare_without_strides(block: Block, node: LoopCall, loop: str, addresses: list[Register]) -> None:
    """For one element NumPy may pass strides of 0, with which its complex loops may round otherwise."""
    *inputs, result = addresses
    other = block.function.buffer(16 + 2 * BUFFER_PADDING) + BUFFER_PADDING
    call_loop(block.function, loop, block.function.word(1), *((each, 0) for each in (*inputs, other)))
    block.checks.leave_if(result.load(U8, node.dtype.itemsize).differs(other.load(U8, node.dtype.itemsize)))


def _write_reduce(block: Block, node: Reduce) -> None:
    operand = only_array(node)
    reduce = functools.partial(reduce_row, block.checks, node.operation, operand.dtype)
    source = block.part_of(operand, block.rank(operand)).data
    if node.whole:
        reduce(source, block.rows, block.partial)
        return
    length, target = block.product(block.shape(operand)[-node.axes :]), block.part_of(node, len(node.shape)).data
    with block.function.count(0, block.count(block.shape(operand)[: -node.axes])) as row:
        start = source + row * length * operand.dtype.itemsize
        reduce(start, length, target + row * node.dtype.itemsize)


def _write_accumulate(block: Block, node: Accumulate) -> None:
    function, operand, size, is_sum = block.function, only_array(node), node.dtype.itemsize, node.operation == "add"
    kind = U8 if node.dtype.kind == "b" else kind_of(node.dtype)  # A vector of flags is packed at every step.
    axes, source = block.shape(operand), block.part_of(operand, len(operand.shape)).data
    width, initial = (
        block.product(axes[node.axes.stop :]),
        block.take(neutral(function, node.operation, node.dtype)).to(kind),
    )
    if node.total:
        count, length, target = function.word(1), block.count(axes[: node.axes.stop]), block.take_size(node.total.start)
    else:
        count, length = block.count(axes[: node.axes.start]), block.product(axes[node.axes.start : node.axes.stop])
        target = block.part_of(node, len(node.shape)).data
    lanes, is_first_block = vectors.lanes_for([node.dtype]), block.first.equals(0) | function.flag(not node.total)
    with function.count(0, count) as outer, function.count(0, length.larger(1), SLICES_AT_ONCE) as start:
        sums, slices = target + outer * width * size, source + outer * length * width * size
        stop, is_first = (start + SLICES_AT_ONCE).smaller(length), is_first_block & start.equals(0)
        for column, taken in vectors.strips(function, width, lanes, may_repeat=not is_sum):
            address = sums + column * size
            elements = functools.partial(
                _column, function, slices + column * size, width * size, start, stop, kind, taken
            )
            so_far = is_first.select(initial, address.load(kind, taken))
            total = combine_all(block.checks, node.operation, so_far, elements)
            address.store(total.smaller(1) if node.dtype.kind == "b" else total)


def _column(
    function: Function, top: Register, step: Register, start: Register, stop: Register, kind: Kind, lanes: int
) -> Iterator[Register]:
    with function.count(start, stop) as row:
        yield (top + row * step).load(kind, lanes)


def _write_roll(block: Block, node: Roll) -> None:
    function, source, size = block.function, only_array(node), node.dtype.itemsize
    counts, lengths = block.sizes(block.axes(node)), [block.take(each) for each in block.axes(node)]
    target, zero = block.part_of(node, len(lengths)), function.word(0)
    shifts = [zero] if block.is_flat else [block.take_size(shift) for shift in node.shifts]
    part, done = block.part_of(source, len(lengths)), function.label()

    def rolled(axis: int, position: Register) -> Register:
        """Return a position in the source. That on the first axis counts from the block's first row."""
        moved = position - shifts[axis]
        wraps = moved + (zero if axis else block.first) < 0
        return moved if shifts[axis].known == 0 else wraps.select(moved + lengths[axis], moved)

    if node in block.buffers and node.only_moves_rows:
        with function.on_entry():
            start = rolled(0, zero)
            is_one_piece = block.first + start + block.sizes(block.shape(node)[:1])[0] <= lengths[0]
            data = is_one_piece.select(part.data + start * part.strides[0], target.data)
        block.buffers[node] = replace(target, data=data)
        function.jump_if(is_one_piece, done)
    with ExitStack() as loops:
        outer = [loops.enter_context(function.count(0, count)) for count in counts[:-1]]
        row = address_of(part, [*(rolled(axis, position) for axis, position in enumerate(outer)), zero])
        into, start = address_of(target, [*outer, zero]), rolled(len(lengths) - 1, zero)
        head = counts[-1].smaller(lengths[-1] - start - (zero if outer else block.first))
        function.call("c.memcpy", POINTER, into, row + start * size, head * size)
        if shifts[-1].known != 0:
            function.call(
                "c.memcpy",
                POINTER,
                into + head * size,
                row + (start + head - lengths[-1]) * size,
                (counts[-1] - head) * size,
            )
    function.place(done)
