"""Support code that runs a kernel over cache-sized blocks of rows, on one thread or on all.

Blocks come from halving the rows as NumPy's pairwise sum does, so partial sums combine in NumPy's own order,
whatever the number of threads. The caller never waits for a worker that has not started on the job.

Every atomic is sequentially consistent, and three orders make the plain fields safe on weakly ordered processors too:

- The caller fills the job in before it stores CURRENT, and a worker reads the job only after it has loaded CURRENT.
- A worker stores its results before it lowers ACTIVE, and the caller reads them only after it has seen ACTIVE at 0.
- A worker raises ACTIVE before it loads CURRENT, and the caller clears CURRENT before it loads ACTIVE. So either the
  worker finds no job or the caller waits for it, and no job is read after its frame has gone.
"""

import ctypes
import os
import platform

from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import I32, I64, POINTER, Operand, Register
from graphmagic.native.host import numpy_internals, system
from graphmagic.native.host.cores import MOST_THREADS
from graphmagic.native.host.float_errors import clear_flags
from graphmagic.native.linking import linker
from graphmagic.native.linking.linker import Needs
from graphmagic.native.runtime import interpreter_lock, stack

# The words of a job. A task is `faults = task(captured, first_row, rows, scratch, partial)`, and partial results
# meet in `faults = combine(left, right)`, which may be null.
# More than TREE_ROWS rows are cut into trees of that many, which are combined in turn.
TASK, COMBINE, CAPTURED, ROWS, BLOCK_ROWS, TREE_ROWS, SCRATCH_BYTES, THREADS = range(0, 64, 8)
LEVELS, NEXT, FAULTS, PARTIALS, HEAP, JOB_BYTES = range(64, 112, 8)
LAUNCH = "launcher.launch"
LAUNCHING = Needs.OWN_ARRAYS | Needs.KERNEL_STACK  # In a share of a loop, a job stays on its thread.
NO_MEMORY = 1 << 28  # The only fault with which a job does not run on every row. It then runs on none.
STACK_SCRATCH = 1 << 16
BLOCK_BYTES = 48 * 1024
PAIRWISE_BLOCK = 128
FEWEST_SUMMED_ROWS = 4 * PAIRWISE_BLOCK  # Then every block is a whole subtree of NumPy's sum.
WORK_PER_SHARE = 24_000  # In units of about a tenth of a nanosecond.
PARALLEL_WORK = 4 * WORK_PER_SHARE
MOST_LEVELS = 8
CACHE_LINE = 64
SPINS_BEFORE_YIELDING = 32
SPINS_BEFORE_SLEEP = 32_000  # For all the workers together.
STACK_BYTES = 2 * STACK_SCRATCH + (32 << 10)

# The words of the shared pool, on cache lines of their own, then a lock and a sleeping flag for each worker.
_BUSY, _CURRENT, _GENERATION, _ACTIVE, _WORKERS, _SEATS = range(0, 384, 64)
_pool = (ctypes.c_int64 * (_SEATS // 8 + 2 * MOST_THREADS))()
if hasattr(os, "register_at_fork"):  # A child has none of the workers.
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_pool, 0, ctypes.sizeof(_pool)))


def run_plainly(function: Function, task: str, captured: Register, *sizes: Operand) -> None:
    """Launch a task that has no buffers, result or faults. `sizes` are its rows, their bytes and cost, and threads."""
    rows, stored, cost, threads = sizes
    job = function.address_of(task), function.null, captured, function.buffer(8), rows, 0, stored, cost
    function.call(LAUNCH, I64, *job, 0, 1, I64.highest, 1, threads, 0)


def _field(job: Register, offset: int) -> Register:
    return (job + offset).load(I64)


def _pool_address(function: Function) -> Register:
    return function.address_of(numpy_internals.symbol_for_address("pool", ctypes.addressof(_pool)))


def _left_half(rows: Register) -> Register:
    half = rows >> 1
    return (rows > PAIRWISE_BLOCK).select(half & -8, half)


def _wait_a_moment(function: Function, spins: Slot) -> None:
    """The system may have put a worker on the caller's own core. Then plain spinning keeps the other from running."""
    if platform.machine() in ("x86_64", "AMD64"):
        function.call("llvm.x86.sse2.pause", None)
    spins.set(spins.get() + 1)
    with function.when((spins.get() & SPINS_BEFORE_YIELDING - 1).equals(0)):
        function.call("c.sched_yield", I32)


@linker.support_library("launcher", {LAUNCH: LAUNCHING})
def _write(module: Module) -> None:
    _write_descend(module)
    _write_take_shares(module)
    _write_worker(module)
    _write_run_with_workers(module)
    _write_launch(module)


def _write_descend(module: Module) -> None:
    function = module.function("descend", I64, [POINTER, I64, I64, POINTER, POINTER], hints="noinline")
    job, first, rows, scratch, partial = function.parameters
    with function.when(rows <= _field(job, BLOCK_ROWS)):
        task, captured = (job + TASK).load(POINTER), (job + CAPTURED).load(POINTER)
        function.finish(function.call(task, I64, captured, first, rows, scratch, partial))
    right, combine, tree = function.buffer(8), (job + COMBINE).load(POINTER), _field(job, TREE_ROWS)
    half = (rows > tree).select(tree, _left_half(rows))
    faults, done = (
        Slot(function, I64, function.call("descend", I64, job, first, half, scratch, partial)),
        Slot(function, I64, half),
    )
    with function.loop() as end:
        function.jump_if(done.get() >= rows, end)
        count = (rows - done.get()).smaller(tree)
        faults.set(faults.get() | function.call("descend", I64, job, first + done.get(), count, scratch, right))
        done.set(done.get() + count)
        with function.when(combine.differs(function.null)):
            faults.set(faults.get() | function.call(combine, I64, partial, right))
    function.finish(faults.get())


def _write_take_shares(module: Module) -> None:
    """Run subtrees of the job until none is left.

    Each thread starts on a stretch of its own, and so finds in its own cache what it wrote in the last kernel.
    """
    function = module.function("take_shares", None, [POINTER, I64], hints="noinline")
    job, own = function.parameters
    levels, threads, heap = _field(job, LEVELS), _field(job, THREADS), (job + HEAP).load(POINTER)
    with function.when(own >= threads):
        function.finish()
    on_stack = function.buffer(STACK_SCRATCH, 64)
    scratch = heap.equals(function.null).select(on_stack, heap + own * _field(job, SCRATCH_BYTES))
    clear_flags(function)
    with function.count(own, own + threads) as turn, function.loop() as done:
        stretch = turn % threads
        start, end = ((each << levels) / threads for each in (stretch, stretch + 1))
        share = start + ((job + NEXT).load(POINTER) + stretch * CACHE_LINE).atomic("add", function.word(1))
        function.jump_if(share >= end, done)
        first, rows = Slot(function, I64, 0), Slot(function, I64, _field(job, ROWS))
        with function.count(0, levels) as level:
            half, is_right = _left_half(rows.get()), (share >> levels - level - 1 & 1).differs(0)
            first.set(first.get() + is_right.select(half, 0))
            rows.set(is_right.select(rows.get() - half, half))
        partial = (job + PARTIALS).load(POINTER) + share * 8
        faults = function.call("descend", I64, job, first.get(), rows.get(), scratch, partial)
        with function.when(faults.differs(0)):
            (job + FAULTS).atomic("or", faults)
    function.finish()


def _write_worker(module: Module) -> None:
    function = module.function("worker", None, [POINTER])
    (seat,) = function.parameters
    pool, seen, spins = _pool_address(function), Slot(function, I64, -1), Slot(function, I64, 0)
    with function.loop():
        generation, idle = (pool + _GENERATION).atomic_load(I64), function.label()
        function.jump_if(generation.equals(seen.get()), idle)
        seen.set(generation)
        spins.set(0)
        (pool + _ACTIVE).atomic("add", function.word(1))
        job = (pool + _CURRENT).atomic_load(I64)
        with function.when(job.differs(0)):
            function.call("take_shares", None, job.to(POINTER), (seat.to(I64) - (pool + _SEATS).to(I64) >> 4) + 1)
        (pool + _ACTIVE).atomic("add", function.word(-1))
        function.place(idle)
        _wait_a_moment(function, spins)
        with function.when(spins.get() * (pool + _WORKERS).atomic_load(I64) > SPINS_BEFORE_SLEEP):
            # A job posted just now may find the worker awake and leave it be. That job only loses a helper.
            (seat + 8).atomic("xchg", function.word(1))
            function.call("py.PyThread_acquire_lock", I32, seat.load(POINTER), function.constant(I32, 1))
            spins.set(0)


def _start_workers(function: Function, count: Register) -> None:
    """The interpreter's lock is held, so no other thread sees the size of stack that is set for them."""
    pool = _pool_address(function)
    with function.count((pool + _WORKERS).atomic_load(I64), count) as index:
        seat, lock = pool + _SEATS + index * 16, function.call("py.PyThread_allocate_lock", POINTER)
        function.call("py.PyThread_acquire_lock", I32, lock, function.constant(I32, 1))
        seat.store(lock)
        (pool + _WORKERS).atomic("add", function.word(1))
        users_size = function.call("py.PyThread_get_stacksize", I64)
        function.call("py.PyThread_set_stacksize", I32, stack.OWN_STACK_BYTES)
        function.call("py.PyThread_start_new_thread", I64, function.address_of("worker"), seat)
        function.call("py.PyThread_set_stacksize", I32, users_size)


def _write_run_with_workers(module: Module) -> None:
    function = module.function("run_with_workers", None, [POINTER], hints="noinline")
    (job,) = function.parameters
    pool, helpers = _pool_address(function), _field(job, THREADS) - 1
    alone, shared = function.label(), function.label()
    function.jump_if(_field(job, LEVELS).equals(0), alone)
    function.branch((pool + _BUSY).atomic("xchg", function.word(1)).differs(0), alone, shared)  # By another thread.
    function.place(alone)
    function.call("take_shares", None, job, 0)
    function.finish()
    function.place(shared)
    (pool + _CURRENT).atomic("xchg", job.to(I64))
    (pool + _GENERATION).atomic("add", function.word(1))
    with function.count(0, helpers) as index:
        seat = pool + _SEATS + index * 16
        with function.when((seat + 8).atomic("xchg", function.word(0)).differs(0)):
            function.call("py.PyThread_release_lock", None, seat.load(POINTER))
    function.call("take_shares", None, job, 0)
    (pool + _CURRENT).atomic("xchg", function.word(0))
    spins = Slot(function, I64, 0)
    with function.loop() as done:
        function.jump_if((pool + _ACTIVE).atomic_load(I64).equals(0), done)
        _wait_a_moment(function, spins)
    (pool + _BUSY).atomic("xchg", function.word(0))
    function.finish()


def _write_launch(module: Module) -> None:
    """Run a job, put its combined result in `result`, and return the faults that the mask lets through.

    A row takes `scratch` bytes of buffers, stores `stored` bytes, and is `cost` units of work. A block may have
    `fewest` rows, however long they are. A small job that `may_repeat` is first tried without clearing the flags,
    which are seldom left set.
    """
    function = module.function(LAUNCH, I64, [*[POINTER] * 4, *[I64] * 10], exported=True)
    task, combine, captured, result, rows, scratch, stored, cost, padding, *settings = function.parameters
    fewest, tree_rows, may_repeat, threads, mask = settings
    has_lock, threads, state = threads > 0, threads.larger(1), function.pack([0])
    job, work, is_total = function.buffer(JOB_BYTES), rows * cost, combine.differs(function.null)
    row_bytes, on_stack = (scratch + stored).larger(is_total.select(8, 1)), function.buffer(STACK_SCRATCH, 64)
    is_small = (rows * row_bytes <= BLOCK_BYTES) & (work < PARALLEL_WORK) & (padding <= STACK_SCRATCH - BLOCK_BYTES)
    whole = task, I64, captured, 0, rows, on_stack, result
    with function.when(is_small & may_repeat.differs(0)), function.when((function.call(*whole) & mask).equals(0)):
        function.finish(0)
    clear_flags(function)
    with function.when(is_small):
        function.finish(function.call(*whole) & mask)
    block_rows = (function.word(BLOCK_BYTES) / row_bytes).larger(fewest).smaller(tree_rows)
    fields = {TASK: task, COMBINE: combine, CAPTURED: captured, ROWS: rows, TREE_ROWS: tree_rows, THREADS: threads}
    scratch_bytes = scratch * block_rows.smaller(rows) + padding + 63 & -64
    fields |= {BLOCK_ROWS: block_rows, SCRATCH_BYTES: scratch_bytes, HEAP: function.null}
    for offset, value in fields.items():
        (job + offset).store(value)
    with function.when((work < PARALLEL_WORK) & (scratch_bytes <= STACK_SCRATCH)):
        function.finish(function.call("descend", I64, job, 0, rows, on_stack, result) & mask)
    with function.when(scratch_bytes > STACK_SCRATCH):
        (job + HEAP).store(heap := system.allocate_aligned(scratch_bytes * threads, 64))
        with function.when(heap.equals(function.null)):
            function.finish(NO_MEMORY)
    levels, is_parallel = Slot(function, I64, 0), (_field(job, THREADS) > 1) & (rows <= _field(job, TREE_ROWS))
    with function.loop() as done:
        level = levels.get()
        is_fine_enough = (rows >> level <= fewest) | (work >> level < 2 * WORK_PER_SHARE)
        function.jump_if(~is_parallel | is_fine_enough | level.equals(MOST_LEVELS), done)
        levels.set(level + 1)
    partials, counters = function.buffer(8 << MOST_LEVELS), function.buffer(CACHE_LINE * MOST_THREADS, CACHE_LINE)
    with function.count(0, threads) as index:
        (counters + index * CACHE_LINE).store(function.word(0))
    busy_threads = threads.smaller(function.word(1) << levels.get())
    _start_workers(function, busy_threads - 1)
    for offset, value in (
        (THREADS, busy_threads),
        (LEVELS, levels.get()),
        (NEXT, counters),
        (FAULTS, function.word(0)),
        (PARTIALS, partials),
    ):
        (job + offset).store(value)
    interpreter_lock.let_go_if(has_lock, state)
    function.call("run_with_workers", None, job)
    interpreter_lock.take_back(state)
    system.free_aligned((job + HEAP).load(POINTER))
    faults = Slot(function, I64, _field(job, FAULTS))
    with (
        function.when(is_total),
        function.count(0, levels.get()) as level,
        function.count(0, function.word(1) << levels.get() - level - 1) as pair,
    ):
        left = partials + (pair << level + 4)
        faults.set(faults.get() | function.call(combine, I64, left, left + (function.word(8) << level)))
    result.store(partials.load(I64))
    function.finish(faults.get() & mask)
