"""Support code for `heapq` and `bisect`. It makes the same comparisons as they do, all before any change."""

from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, Register
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.runtime import objects
from graphmagic.native.runtime.comparing import LIBRARY, UNSURE, items_of, order_of


def _is_less(function: Function, a: Register, b: Register, unsure: Register | int) -> Register:
    order = order_of(function, a, b, is_ordering=True)
    with function.when(order.equals(UNSURE), rarely=True):
        function.finish(unsure)
    return order < 0


def _items(heap: Register) -> Register:
    return (heap + inside.LIST_ITEMS).load(POINTER)


def _at(items: Register, index: Register) -> Register:
    return (items + index * 8).load(POINTER)


def _parent(index: Register) -> Register:
    return (index - 1) >> 1


@LIBRARY.define(I64, POINTER, POINTER)
def place_in_heap(function: Function, heap: Register, new: Register) -> Register:
    """Return where a new item belongs, or -1."""
    place = Slot(function, I64, (heap + inside.LENGTH).load(I64))
    with function.loop() as found:
        function.jump_if(place.get().equals(0), found)
        function.jump_if(~_is_less(function, new, _at(_items(heap), _parent(place.get())), -1), found)
        place.set(_parent(place.get()))
    return place.get()


@LIBRARY.define(FLAG, POINTER, POINTER, I64)
def push(function: Function, heap: Register, new: Register, place: Register) -> Register:
    """It takes over the reference. Say whether there was memory for it."""
    hole = Slot(function, I64, (heap + inside.LENGTH).load(I64))
    with function.when(~objects.append(function, heap, new), rarely=True):
        function.finish(0)
    with function.loop() as done:
        function.jump_if(hole.get().equals(place), done)
        (_items(heap) + hole.get() * 8).store(_at(_items(heap), _parent(hole.get())))
        hole.set(_parent(hole.get()))
    (_items(heap) + place * 8).store(new)
    return function.flag(True)


@LIBRARY.define(POINTER, POINTER)
def pop(function: Function, heap: Register) -> Register:
    """Return the reference that the heap had to its smallest item, or null. The heap is not empty."""
    items, size = _items(heap), (heap + inside.LENGTH).load(I64) - 1
    moving, place = Slot(function, POINTER, _at(items, size)), Slot(function, I64, 0)
    with function.loop() as at_leaf:
        left = place.get() * 2 + 1
        function.jump_if(left >= size, at_leaf)
        place.set(left)
        with function.when(left + 1 < size):
            place.set(left + (~_is_less(function, _at(items, left), _at(items, left + 1), function.null)).to(I64))
    with function.loop() as found:  # Each item on that path will have moved up by one.
        function.jump_if(place.get().equals(0), found)
        function.jump_if(~_is_less(function, moving.get(), _at(items, place.get()), function.null), found)
        place.set(_parent(place.get()))
    with function.loop() as done:
        index, displaced = place.get(), _at(items, place.get())
        (items + index * 8).store(moving.get())
        moving.set(displaced)
        function.jump_if(index.equals(0), done)
        place.set(_parent(index))
    (heap + inside.LENGTH).store(size)
    return moving.get()


@LIBRARY.define(I64, POINTER, POINTER, FLAG)
def bisect(function: Function, sequence: Register, wanted: Register, is_left: Register) -> Register:
    """Return -1 if it is unsure."""
    low, high = Slot(function, I64, 0), Slot(function, I64, (sequence + inside.LENGTH).load(I64))
    items = items_of(function, sequence)
    with function.loop() as found:
        function.jump_if(low.get() >= high.get(), found)
        middle = (low.get() + high.get()) >> 1
        item = _at(items, middle)
        is_after = _is_less(function, is_left.select(item, wanted), is_left.select(wanted, item), -1).equals(is_left)
        low.set(is_after.select(middle + 1, low.get()))
        high.set(is_after.select(high.get(), middle))
    return low.get()
