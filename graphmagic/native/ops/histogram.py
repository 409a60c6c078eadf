"""Lowers `np.histogram`. NumPy chooses the edges, and one pass then does what takes it a dozen."""

import numpy as np

from graphmagic.ir.graph import Node
from graphmagic.ir.types import TupleType
from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import F64, I32, I64, POINTER, Kind, Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import THREADS
from graphmagic.native.emitting.values import Array, Items, LoweredValue, Memory, Scalar, expect
from graphmagic.native.emitting.views import as_word
from graphmagic.native.linking.linker import Needs, support_library
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import no_kernel
from graphmagic.native.runtime import launcher
from graphmagic.primitives.histograms import is_doubles

BLOCK = 65536  # NumPy sums the weights of so many elements on their own, and then adds that to the totals.
COST = 20
# In narrower bins, NumPy's first guess at an element's bin may be wrong by more than the one step that it corrects.
NARROWEST_SHARE, NARROWEST_BIN = 1e-9, 1e-290
_VALUES, _WEIGHTS, _SIZE, _EDGES, _BINS, _PARTS = range(0, 48, 8)


def histogram(
    arithmetic: Arithmetic,
    node: Node,
    a: Array,
    bins: Scalar,
    limits: LoweredValue,
    _: LoweredValue,
    weights: LoweredValue,
) -> Items:
    emitter, function, result = arithmetic.emitter, arithmetic.function, node.output.type
    assert isinstance(result, TupleType)
    arithmetic.scheduler.all_stored([a, weights])
    a = arithmetic.scheduler.in_memory(a)
    weights = arithmetic.scheduler.stored(weights)
    weighing = weights if isinstance(weights, Memory) else None
    count = as_word(emitter, bins)
    emitter.leave_if((count > BLOCK) | function.flag(weighing is not None and len(weighing.shape) != len(a.shape)))
    for size, other in zip(a.shape, weighing.shape if weighing else (), strict=False):
        emitter.leave_if(size.differs(other))
    boxed = [boxing.box(emitter, each) for each in (a, bins, limits)]
    edges_object = boxing.call_boxed(emitter, emitter.helper(np.histogram_bin_edges), boxed)
    boxing.checked(emitter, result.items[1], edges_object)
    edges, dtype = (
        expect(Memory, boxing.unbox(emitter, result.items[1], edges_object)),
        np.dtype(float if weighing else np.intp),
    )
    totals, parts = emitter.allocate(dtype, [count]), emitter.allocate(dtype, [a.size / BLOCK + 1, count])
    job = function.pack([a.data, weighing.data if weighing else function.null, a.size, edges.data, count, parts.data])
    name = "histogram.weigh" if weighing else "histogram.count"
    emitter.leave_if(function.call(name, I64, job, totals.data, emitter.setting(THREADS)).differs(0))
    emitter.kernels += 1
    return Items(result, [totals, edges])


def count_between_edges(arithmetic: Arithmetic, node: Node, *operands: Array) -> Memory:
    if not all(is_doubles(value.type) for value in node.inputs):
        raise no_kernel(node)
    emitter, function = arithmetic.emitter, arithmetic.function
    values, edges = arithmetic.scheduler.all_in_memory(*operands)
    emitter.leave_if((bins := edges.size - 1) < 1)
    with function.count(0, bins) as index:
        emitter.leave_if(~((edges.data + index * 8).load(F64) <= (edges.data + index * 8 + 8).load(F64)))
    counts = emitter.allocate(np.dtype(np.intp), [bins])
    function.call("histogram.search", None, values.data, values.size, edges.data, bins, counts.data)
    emitter.kernels += 1
    return counts


@support_library(
    "histogram",
    {"histogram.count": launcher.LAUNCHING, "histogram.weigh": launcher.LAUNCHING, "histogram.search": Needs.NOTHING},
    is_common=False,
)
def _write(module: Module) -> None:
    for name, kind in ("count", I64), ("weigh", F64):
        _write_blocks(module.function(f"{name}_blocks", I64, [POINTER, I64, I64, POINTER, POINTER]), kind)
        _write_all(module.function(f"histogram.{name}", I64, [POINTER, POINTER, I64], exported=True), name, kind)
    _write_search(module.function("histogram.search", None, [POINTER, I64, POINTER, I64, POINTER], exported=True))


def _write_search(function: Function) -> None:
    """An element belongs to the last bin that does not start after it."""
    values, size, edges, bins, counts = function.parameters
    low, high = edges.load(F64), (edges + bins * 8).load(F64)
    function.call("c.memset", POINTER, counts, function.constant(I32, 0), bins * 8)
    with function.count(0, size) as index:
        x, first, left = (values + index * 8).load(F64), Slot(function, I64, 0), Slot(function, I64, bins)
        with function.loop() as found:
            function.jump_if(left.get() <= 1, found)
            half = left.get() >> 1
            first.set(first.get() + half * ((edges + (first.get() + half) * 8).load(F64) <= x).to(I64))
            left.set(left.get() - half)
        count = counts + first.get() * 8
        count.store(count.load(I64) + ((x >= low) & (x <= high)).to(I64))
    function.finish()


def _limits(job: Register) -> tuple[Register, Register, Register]:
    edges, bins = (job + _EDGES).load(POINTER), (job + _BINS).load(I64)
    return edges.load(F64), (edges + bins * 8).load(F64), bins


def _write_blocks(function: Function, kind: Kind) -> None:
    job, first, blocks, _, _ = function.parameters
    values, weights, edges, parts = ((job + each).load(POINTER) for each in (_VALUES, _WEIGHTS, _EDGES, _PARTS))
    (low, high, bins), size = _limits(job), (job + _SIZE).load(I64)
    scale, last = bins.to(F64) / (high - low), bins - 1
    with function.count(first, first + blocks) as block:
        part = parts + block * bins * 8
        function.call("c.memset", POINTER, part, function.constant(I32, 0), bins * 8)
        with function.count(block * BLOCK, (block * BLOCK + BLOCK).smaller(size)) as index:
            x = (values + index * 8).load(F64)
            with function.when((x >= low) & (x <= high)):
                guess = ((x - low) * scale).to(I64).smaller(last)
                position, edge = Slot(function, I64, guess), edges + guess * 8
                with function.when(x < edge.load(F64), rarely=True):
                    position.set(guess - 1)
                with function.when(x >= (edge + 8).load(F64), rarely=True):
                    position.set((guess + 1).smaller(last))
                total = part + position.get() * 8
                total.store(total.load(kind) + ((weights + index * 8).load(F64) if kind is F64 else 1))
    function.finish(0)


def _write_all(function: Function, name: str, kind: Kind) -> None:
    """Return 1 if NumPy must do it: for narrow bins, and for a total that it may warn about."""
    job, totals, threads = function.parameters
    (low, high, bins), blocks = _limits(job), (job + _SIZE).load(I64) / BLOCK + 1
    width = (high - low) / bins.to(F64)
    with function.when(~(width.is_finite() & (width > abs(low).larger(abs(high)) * NARROWEST_SHARE + NARROWEST_BIN))):
        function.finish(1)
    launcher.run_plainly(function, f"{name}_blocks", job, blocks, BLOCK * 8, BLOCK * COST, threads)
    function.call("c.memset", POINTER, totals, function.constant(I32, 0), bins * 8)
    with function.count(0, blocks) as block, function.count(0, bins) as position:
        part, address = (job + _PARTS).load(POINTER) + (block * bins + position) * 8, totals + position * 8
        address.store(total := address.load(kind) + part.load(kind))
        if kind is F64:
            with function.when(~total.is_finite()):
                function.finish(1)
    function.finish(0)
