"""Counts and searches booleans that are in memory."""

from contextlib import ExitStack

import numpy as np

from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine import vectors
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, Register, store_number
from graphmagic.native.emitting.inner_loops import call_loop
from graphmagic.native.emitting.values import Memory
from graphmagic.native.emitting.views import address_of
from graphmagic.native.host.numpy_internals import symbol_for_loop


def count_true(caller: Function, data: Register, size: Register) -> Register:
    if "count_true" not in caller.module.functions:
        function = caller.module.function("count_true", I64, [POINTER, I64], hints="noinline")
        start, length = function.parameters
        total = Slot(function, I64, 0)
        for index, lanes in vectors.strips(function, length, vectors.VECTOR_BYTES, may_repeat=False):
            total.set(total.get() + (start + index).load(FLAG, lanes).as_bits().intrinsic("ctpop").to(I64))
        function.finish(total.get())
    return caller.call("count_true", I64, data, size)


def any_or_all(function: Function, ufunc: np.ufunc, mask: Memory) -> Register:
    """Reduce by `logical_or` or `logical_and`, and stop at the first element that settles it, as NumPy does."""
    sizes, step = ([mask.size], 1) if mask.layout == C_CONTIGUOUS else (mask.shape, mask.strides[-1])
    result, undecided, done = function.buffer(8), function.flag(bool(ufunc.identity)), function.label()
    store_number(result, undecided)
    with ExitStack() as loops:
        outer = [loops.enter_context(function.count(0, size)) for size in sizes[:-1]]
        row = address_of(mask, [*outer, function.word(0)]) if outer else mask.data
        call_loop(function, symbol_for_loop(ufunc, [mask.dtype] * 3), sizes[-1], (result, 0), (row, step), (result, 0))
        function.jump_if(result.load(FLAG).differs(undecided), done)
    function.place(done)
    return result.load(FLAG)
