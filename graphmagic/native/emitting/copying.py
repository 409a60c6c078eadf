"""Support code that copies, fills and compares views of any rank, so that a plain assignment needs no kernel."""

import enum
from collections.abc import Sequence

from graphmagic.machine import vectors
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import I64, POINTER, Kind, Number, Register, store_number
from graphmagic.native.emitting.emitter import THREADS, Emitter
from graphmagic.native.emitting.values import Memory
from graphmagic.native.linking.linker import Needs, support_library
from graphmagic.native.runtime import launcher

# The words that describe a view. Each axis then has a size and a stride.
_RANK, _ITEMSIZE, _DATA, _AXES = range(0, 32, 8)
_STRIDE, _AXIS_BYTES = 8, 16
_ITEMSIZES = (8, 4, 1, 16, 2)


class Overlap(enum.IntEnum):
    NONE = 0
    SAME = 1  # The two views have the same elements in the same places.
    MAYBE = 2


def overlap(a: Memory, b: Memory) -> Register:
    described = [_described(each.data, each.dtype.itemsize, each.shape, each.strides) for each in (a, b)]
    return a.data.function.call("copying.overlap", I64, *described)


def may_overlap(a: Memory, b: Memory) -> Register:
    return overlap(a, b).differs(Overlap.NONE.value)


def are_neighbours(a: Memory, b: Memory) -> Register:
    """Say whether two views differ, and the stretches of memory that they span meet or come within a step."""

    def bounds(view: Memory) -> tuple[Register, Register]:
        low = high = view.data.to(I64)
        for size, stride in zip(view.shape, view.strides, strict=True):
            low, high = low + (size * stride).smaller(0), high + (size * stride).larger(0)
        return low, high

    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return (a_low <= b_high) & (b_low <= a_high) & overlap(a, b).differs(Overlap.SAME.value)


def copy(emitter: Emitter, target: Memory, source: Memory | Number) -> None:
    """The source has the target's dtype, broadcasts to it, and does not overlap it."""
    function, itemsize, zero = emitter.function, target.dtype.itemsize, emitter.function.word(0)
    if isinstance(source, Memory):
        data = source.data
        strides = [zero if size.known == 1 else each for size, each in zip(source.shape, source.strides, strict=True)]
    else:
        data, strides = function.buffer(16), []
        store_number(data, source)
    strides = [zero] * (len(target.shape) - len(strides)) + strides
    order = slice(None, None, -1 if target.layout.order == "F" else 1)
    into = _described(target.data, itemsize, target.shape[order], target.strides[order])
    origin = _described(data, itemsize, target.shape[order], strides[order])
    function.call("copying.copy", None, into, origin, emitter.setting(THREADS))


def _described(data: Register, itemsize: int, shape: Sequence[Register], strides: Sequence[Register]) -> Register:
    axes = [word for axis in zip(shape, strides, strict=True) for word in axis]
    return data.function.pack([len(shape), itemsize, data, *axes])


@support_library("copying", {"copying.copy": launcher.LAUNCHING, "copying.overlap": Needs.NOTHING})
def _write(module: Module) -> None:
    _write_copy_axis(module)
    _write_copy(module)
    _write_reach(module)
    _write_overlap(module)


def _word(view: Register, offset: int | Register) -> Register:
    return (view + offset).load(I64)


def _write_copy_axis(module: Module) -> None:
    function = module.function("copy_axis", None, [POINTER, POINTER, I64, I64, POINTER, POINTER], hints="noinline")
    into, origin, axis, count, target, source = function.parameters
    at, itemsize = axis * _AXIS_BYTES + _AXES, _word(into, _ITEMSIZE)
    target_step, source_step = (_word(view, at + _STRIDE) for view in (into, origin))
    with function.when(axis + 1 < _word(into, _RANK)):
        with function.count(0, count) as row:
            inner = axis + 1, _word(into, at + _AXIS_BYTES), target + row * target_step, source + row * source_step
            function.call("copy_axis", None, into, origin, *inner)
        function.finish()
    with function.when(target_step.equals(itemsize) & source_step.equals(itemsize)):
        function.call("c.memcpy", POINTER, target, source, count * itemsize)
        function.finish()
    with function.when(target_step.equals(itemsize) & source_step.equals(0)):
        _fill(function, target, source, itemsize, count * itemsize)
    for size in _ITEMSIZES:
        with function.when(itemsize.equals(size)):
            kind, lanes = Kind(f"i{8 * min(size, 8)}", "u", 8 * min(size, 8)), max(size // 8, 1)
            with function.count(0, count) as index:
                (target + index * target_step).store((source + index * source_step).load(kind, lanes))
            function.finish()


def _fill(function: Function, target: Register, source: Register, itemsize: Register, size: Register) -> None:
    """Return from the function, unless the row is too short for a vector."""
    width = vectors.VECTOR_BYTES
    with function.when(size >= width):
        word = Slot(function, I64, 0)
        with function.when(itemsize < 16):
            for each in 1, 2, 4, 8:
                with function.when(itemsize.equals(each)):
                    repeats = sum(1 << bit for bit in range(0, 64, 8 * each))
                    word.set(source.load(Kind(f"i{8 * each}", "u", 8 * each)).to(I64) * repeats)
            pattern, last = word.get().spread(width // 8), size - width
            with function.count(0, size, width) as offset:
                (target + offset.smaller(last)).store(pattern)
            function.finish()


def _write_copy(module: Module) -> None:
    task = module.function("copy_rows", I64, [POINTER, I64, I64, POINTER, POINTER])
    views, first, rows, _, _ = task.parameters
    pair = [(views + offset).load(POINTER) for offset in (0, 8)]
    starts = [(view + _DATA).load(POINTER) + first * _word(view, _AXES + _STRIDE) for view in pair]
    task.call("copy_axis", None, *pair, 0, rows, *starts)
    task.finish(0)

    function = module.function("copying.copy", None, [POINTER, POINTER, I64], exported=True)
    into, origin, threads = function.parameters
    row_bytes, rows = Slot(function, I64, _word(into, _ITEMSIZE)), _word(into, _AXES)
    with function.count(1, _word(into, _RANK)) as axis:
        row_bytes.set(row_bytes.get() * _word(into, axis * _AXIS_BYTES + _AXES))
    views, cost = function.pack([into, origin]), (row_bytes.get() + 3) >> 2
    with function.when(rows * cost < launcher.PARALLEL_WORK):
        function.call("copy_rows", I64, views, 0, rows, function.null, function.null)
        function.finish()
    launcher.run_plainly(function, "copy_rows", views, rows, row_bytes.get(), cost, threads)
    function.finish()


def _write_reach(module: Module) -> None:
    """Store the first address of a view's elements and the one past them, leaving out axes that step whole periods."""
    function = module.function("reach", None, [POINTER, I64, POINTER], hints="noinline")
    view, period, bounds = function.parameters
    start = _word(view, _DATA)
    low, high = Slot(function, I64, start), Slot(function, I64, start + _word(view, _ITEMSIZE))
    with function.count(0, _word(view, _RANK)) as axis:
        at, skipped = axis * _AXIS_BYTES + _AXES, function.label()
        stride = _word(view, at + _STRIDE)
        with function.when(abs(stride) >= period):
            function.jump_if(stride.equals(period), skipped)
            function.jump_if((stride % period).equals(0), skipped)
        reach = (_word(view, at) - 1) * stride
        low.set(low.get() + reach.smaller(0))
        high.set(high.get() + reach.larger(0))
        function.place(skipped)
    bounds.store(low.get())
    (bounds + 8).store(high.get())
    function.finish()


def _write_overlap(module: Module) -> None:
    function = module.function("copying.overlap", I64, [POINTER, POINTER], exported=True)
    a, b = function.parameters

    def reach(view: Register, period: Register | int) -> tuple[Register, Register]:
        function.call("reach", None, view, period, bounds := function.buffer(16))
        return _word(bounds, 0), _word(bounds, 8)

    (a_low, a_high), (b_low, b_high) = reach(a, I64.highest), reach(b, I64.highest)
    with function.when((a_low >= b_high) | (b_low >= a_high)):
        function.finish(Overlap.NONE.value)
    differs = function.label()
    with function.count(0, _word(a, _RANK) * _AXIS_BYTES + _AXES, 8) as offset:
        function.jump_if(_word(a, offset).differs(_word(b, offset)), differs)
    function.finish(Overlap.SAME.value)
    function.place(differs)
    # Two sets of columns or planes interleave. They are apart if they are within the period of some axis.
    with function.count(0, _word(a, _RANK)) as axis:
        period = abs(_word(a, axis * _AXIS_BYTES + _AXES + _STRIDE))
        with function.when(period > 0):
            (a_low, a_high), (b_low, b_high) = reach(a, period), reach(b, period)
            gap = (b_low - a_low) % period
            gap = (gap < 0).select(gap + period, gap)
            with function.when((gap >= a_high - a_low) & (gap + b_high - b_low <= period)):
                function.finish(Overlap.NONE.value)
    function.finish(Overlap.MAYBE.value)
