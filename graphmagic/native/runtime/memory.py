"""Support code for arrays: allocating them, reusing them, and turning views into objects.

Each native call has a pool of the arrays that it no longer needs, so a loop's temporaries cost no page faults.
Without the interpreter's lock, it may only count references to arrays that no other thread knows.
"""

import itertools

import numpy as np

from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import FLAG, I32, I64, POINTER, Register
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.linking.linker import Needs, support_library
from graphmagic.native.runtime import interpreter_lock, objects

# Arrays below each number of elements share that many slots.
_CLASSES = ((4096, 8), (1 << 18, 12), (1 << 63, 3))
POOL_SLOTS = sum(slots for _, slots in _CLASSES)
# _WANTED has the bit of the last slot of each class from which the call has asked for an array.
THREAD_STATE, _LOCKED_ALLOCATIONS, GRAVEYARD, _WANTED, POOL_BYTES = range(8 * POOL_SLOTS, 8 * POOL_SLOTS + 40, 8)
MOST_LOCKED_ALLOCATIONS = 100  # Threads that often wait for the lock are slower than one.
_REUSABLE = inside.C_CONTIGUOUS | inside.OWNS_DATA | inside.ALIGNED | inside.WRITEABLE


@support_library(
    "memory",
    {
        **dict.fromkeys(("memory.allocate", "memory.overlap", "memory.release", "memory.replace"), Needs.OWN_ARRAYS),
        **dict.fromkeys(("memory.drain", "memory.view"), Needs.LOCK),
    },
)
def _write(module: Module) -> None:
    _write_element_count(module)
    _write_replace(module)
    _write_release(module)
    _write_drain(module)
    _write_make(module)
    _write_allocate(module)
    _write_view(module)
    _write_overlap(module)


def _write_element_count(module: Module) -> None:
    function = module.function("element_count", I64, [I64, POINTER])
    rank, shape = function.parameters
    size = Slot(function, I64, 1)
    with function.count(0, rank) as axis:
        size.set(size.get() * (shape + axis * 8).load(I64))
    function.finish(size.get())


def _size_of(array: Register) -> Register:
    rank, shape = (array + inside.RANK).load(I32).to(I64), (array + inside.SHAPE).load(POINTER)
    return array.function.call("element_count", I64, rank, shape)


def _slot_range(size: Register) -> tuple[Register, Register]:
    first, end = size.like(0), size.like(_CLASSES[0][1])
    for (limit, _), (_, slots) in itertools.pairwise(_CLASSES):
        first, end = (size >= limit).select(end, first), (size >= limit).select(end + slots, end)
    return first, end


def is_unshared(array: Register) -> Register:
    """Say whether an ndarray is contiguous, owns its memory, and has one reference and no weak one."""
    is_linked = ((array + inside.BASE).load(I64) | (array + inside.WEAK_REFERENCES).load(I64)).differs(0)
    is_plain = ((array + inside.FLAGS).load(I32) & _REUSABLE).equals(_REUSABLE)
    return (array + inside.REFERENCE_COUNT).load(I64).equals(1) & is_plain & ~is_linked


def _write_replace(module: Module) -> None:
    function = module.function("memory.replace", None, [POINTER, POINTER, POINTER], exported=True)
    pool, owner, new = function.parameters
    owned, drop = owner.load(POINTER), function.label()
    with function.when(owned.equals(function.null)):
        owner.store(new)
        function.finish()
    with function.when(~objects.has_class(function, owned, np.ndarray)):
        with interpreter_lock.held(pool + THREAD_STATE):
            objects.put(function, pool + GRAVEYARD, owner, new)
        function.finish()
    owner.store(new)
    with function.when((owned + inside.REFERENCE_COUNT).load(I64) > 1):
        function.call("py.Py_DecRef", None, owned)
        function.finish()
    function.jump_if(~is_unshared(owned), drop)
    first, end = _slot_range(_size_of(owned))
    function.jump_if(((pool + _WANTED).load(I64) >> end - 1 & 1).equals(0), drop)  # NumPy's own would only pile up.
    with function.count(first, end) as index, function.when((pool + index * 8).load(I64).equals(0)):
        (pool + index * 8).store(owned)
        function.finish()
    function.place(drop)
    with interpreter_lock.held(pool + THREAD_STATE):
        function.call("py.Py_DecRef", None, owned)
    function.finish()


def _write_release(module: Module) -> None:
    function = module.function("memory.release", None, [POINTER, POINTER, I64], exported=True)
    pool, table, count = function.parameters
    with function.count(0, count) as index:
        function.call("memory.replace", None, pool, table + index * 8, function.null)
    function.finish()


def _write_drain(module: Module) -> None:
    function = module.function("memory.drain", None, [POINTER, I64, I64], exported=True)
    pool, first, end = function.parameters
    with function.count(first, end) as index:
        function.call("py.Py_DecRef", None, (pool + index * 8).load(POINTER))
        (pool + index * 8).store(function.null)
    function.finish()


def _new_array(function: Function, dtype: Register, rank: Register, *layout: Register) -> Register:
    shape, strides, data, flags = layout
    function.call("py.Py_IncRef", None, dtype)
    cls = function.address_of(inside.symbol_for(np.ndarray))
    arguments = cls, dtype, rank.to(I32), shape, strides, data, flags.to(I32), function.null
    return function.call("numpy.PyArray_NewFromDescr", POINTER, *arguments)


def _write_allocate(module: Module) -> None:
    """Return a new reference, or null. `last_size` is a word that belongs to the call's site.

    With null, MemoryError is set, unless the call is without the lock and has needed it too often.
    """
    parameters = [POINTER, POINTER, I64, POINTER, I64, POINTER]
    function = module.function("memory.allocate", POINTER, parameters, exported=True)
    pool, dtype, rank, shape, is_fortran, last_size = function.parameters
    size, earlier = function.call("element_count", I64, rank, shape), last_size.load(I64)
    last_size.store(size)
    first, end = _slot_range(size)
    with function.count(first, is_fortran.differs(0).select(first, end)) as index:
        spare, unfit = (pool + index * 8).load(POINTER), function.label()
        function.jump_if(spare.equals(function.null), unfit)
        function.jump_if((spare + inside.DESCRIPTOR).load(POINTER).differs(dtype), unfit)
        function.jump_if((spare + inside.RANK).load(I32).to(I64).differs(rank), unfit)
        with function.count(0, rank) as axis:
            length = ((spare + inside.SHAPE).load(POINTER) + axis * 8).load(I64)
            function.jump_if(length.differs((shape + axis * 8).load(I64)), unfit)
        (pool + index * 8).store(function.null)
        function.finish(spare)
        function.place(unfit)
    with function.when(interpreter_lock.is_let_go(pool + THREAD_STATE)):
        (pool + _LOCKED_ALLOCATIONS).store(count := (pool + _LOCKED_ALLOCATIONS).load(I64) + 1)
        with function.when(count > MOST_LOCKED_ALLOCATIONS):
            function.finish(function.null)
    with interpreter_lock.held(pool + THREAD_STATE):
        array = function.call("make", POINTER, pool, dtype, rank, shape, is_fortran, earlier)
    function.finish(array)


def _write_make(module: Module) -> None:
    function = module.function("make", POINTER, [POINTER, POINTER, I64, POINTER, I64, I64])
    pool, dtype, rank, shape, is_fortran, earlier = function.parameters
    first, end = _slot_range(size := function.call("element_count", I64, rank, shape))
    (pool + _WANTED).store((pool + _WANTED).load(I64) | function.word(1) << end - 1)
    with function.when(earlier.differs(0) & earlier.differs(size) & (first > 0) & is_fortran.equals(0)):
        _resize_spare(function, first, end, size)
    # Spare large arrays would add to the peak. Others only go once they fill their slots.
    with function.when(end.equals(POOL_SLOTS) | (pool + (end - 1) * 8).load(I64).differs(0)):
        function.call("memory.drain", None, pool, first, end)
    function.finish(_new_array(function, dtype, rank, shape, function.null, function.null, is_fortran))


def _resize_spare(function: Function, first: Register, end: Register, size: Register) -> None:
    """Where sizes change from step to step, return a spare of about the right one, whose pages are already there."""
    pool, dtype, rank, shape, _, _ = function.parameters
    with function.count(first, end) as index:
        spare, unfit = (pool + index * 8).load(POINTER), function.label()
        function.jump_if(spare.equals(function.null), unfit)
        function.jump_if((spare + inside.DESCRIPTOR).load(POINTER).differs(dtype), unfit)
        function.jump_if(abs(_size_of(spare) - size) > size >> 2, unfit)
        (pool + index * 8).store(function.null)
        unchecked = function.constant(I32, 0)
        result = function.call("numpy.PyArray_Resize", POINTER, spare, function.pack([shape, rank]), *[unchecked] * 2)
        has_failed = result.equals(function.null)
        function.call("py.Py_DecRef", None, has_failed.select(spare, result))
        function.finish(has_failed.select(function.null, spare))
        function.place(unfit)


def _write_view(module: Module) -> None:
    """Return a new reference to the array that has these fields. View number 0 is the owner itself.

    A view that has already been made under the same number is found again in the dict `made`, unless that is null.
    """
    function = module.function("memory.view", POINTER, [POINTER, POINTER, I64, POINTER], exported=True)
    made, dtype, rank, fields = function.parameters
    owner, data = fields.load(POINTER), (fields + 8).load(POINTER)
    number, is_writable = (fields + 16).load(I64), (fields + 24).load(I64)
    function.call("py.Py_IncRef", None, owner)
    with function.when(number.equals(0)):
        function.finish(owner)
    shape = fields + 32
    view = _new_array(function, dtype, rank, shape, shape + rank * 8, data, is_writable * inside.WRITEABLE)
    function.call("numpy.PyArray_SetBaseObject", I32, view, owner)
    with function.when(made.equals(function.null)):
        function.finish(view)
    key = function.call("py.PyLong_FromLongLong", POINTER, number)
    first = function.call("py.PyDict_SetDefault", POINTER, made, key, view)
    function.call("py.Py_IncRef", None, first)
    function.call("py.Py_DecRef", None, key)
    function.call("py.Py_DecRef", None, view)
    function.finish(first)


def _write_overlap(module: Module) -> None:
    """Say whether two array objects may share memory. Unlike `copying.overlap`, it needs no views written out."""
    function = module.function("memory.overlap", FLAG, [POINTER, POINTER], exported=True)
    bounds = []
    for array in function.parameters:
        start = (array + inside.DATA).load(I64)
        low, high = Slot(function, I64, start), Slot(function, I64, start + 16)  # No element is longer.
        shape, strides = (array + inside.SHAPE).load(POINTER), (array + inside.STRIDES).load(POINTER)
        with function.count(0, (array + inside.RANK).load(I32).to(I64)) as axis:
            reach = ((shape + axis * 8).load(I64) - 1) * (strides + axis * 8).load(I64)
            low.set(low.get() + reach.smaller(0))
            high.set(high.get() + reach.larger(0))
        bounds.append((low.get(), high.get()))
    (a_low, a_high), (b_low, b_high) = bounds
    function.finish((a_low < b_high) & (b_low < a_high))
