"""Indexing, slicing and reshaping as arithmetic on addresses, with NumPy's bounds checks."""

import functools
import operator
from collections.abc import Sequence

from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import TupleType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I64, U64, Register
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Items, Known, LoweredValue, Memory, Scalar, contiguous_strides, expect
from graphmagic.primitives.conversions import require_fit
from graphmagic.primitives.indexing import Step

UNSEEN = -1  # The number of every view that the user's code cannot get hold of.


def as_word(emitter: Emitter, integer: Scalar) -> Register:
    if (register := integer.register).kind is not I64:
        require_fit(emitter, register, I64)
    return register.to(I64)


def checked_index(emitter: Emitter, index: Scalar, length: Register) -> Register:
    """Wrap a negative index once, and leave if it is then out of bounds."""
    position = as_word(emitter, index)
    if position.known is not None:
        position += length if position.known < 0 else 0
        emitter.leave_if(position.to(U64) >= length.to(U64))
        return position
    wrapped = Slot(emitter.function, I64, position)
    with emitter.function.when(position.to(U64) >= length.to(U64), rarely=True):  # The usual index takes one test.
        emitter.leave_if((position >= 0) | (position + length < 0))
        wrapped.set(position + length)
    return wrapped.get()


def range_length(start: Register, stop: Register, step: Register) -> Register:
    """The step is not 0. Differences are unsigned, so that they cannot overflow."""
    is_rising = step > 0
    low, high = is_rising.select(start, stop), is_rising.select(stop, start)
    if step.known in (1, -1):
        return (high > low).select(high - low, 0)
    return (high > low).select(((high - low - 1).to(U64) / abs(step).to(U64)).to(I64) + 1, 0)


def slice_of(emitter: Emitter, bounds: Items, length: Register) -> tuple[Register, Register, Register]:
    """Return the start, the count and the step."""
    start, stop, step = (
        None if isinstance(each, Known) else as_word(emitter, expect(Scalar, each)) for each in bounds.items
    )
    step = length.like(1) if step is None else step
    if step.known == 1 and (margins := _margins(start, stop)):
        # Slices that drop as many elements get the same register for their length, and so need no comparing.
        count = (length - sum(margins)).larger(0) if any(margins) else length
        return count.equals(0).select(0, margins[0]) if margins[0] else length.like(0), count, step
    emitter.leave_if(step.equals(0) | step.equals(I64.lowest))
    is_rising = step > 0
    low, high = is_rising.select(0, -1), is_rising.select(length, length - 1)

    def clamp(bound: Register | None, default: Register) -> Register:
        if bound is None:
            return default
        if bound.known is not None:
            return (bound + length).larger(low) if bound.known < 0 else bound.smaller(high)
        return (bound < 0).select((bound + length).larger(low), bound.smaller(high))

    first, end = clamp(start, is_rising.select(low, high)), clamp(stop, is_rising.select(high, low))
    count = range_length(first, end, step)
    return count.equals(0).select(0, first), count, step


def _margins(start: Register | None, stop: Register | None) -> tuple[int, int] | None:
    """Return how many elements a slice such as `1:-1` drops at each end."""
    before, after = 0 if start is None else start.known, 0 if stop is None else stop.known
    if before is None or after is None or (stop is not None and after >= 0):
        return None
    return (before, -after) if 0 <= before <= I64.highest + after else None


def view(
    emitter: Emitter,
    array: Memory,
    shape: list[Register],
    strides: list[Register],
    offset: Register | int = 0,
    *,
    is_seen: bool = True,
) -> Memory:
    """A view needs a number of its own only if it `is_seen`: if it may become an object that the user's code gets."""
    number = emitter.new_view_number() if is_seen else emitter.function.word(UNSEEN)
    return Memory(array.dtype, shape, strides, array.data + offset, array.owner, number, array.is_writable, ANY_LAYOUT)


def index_view(
    emitter: Emitter, array: Memory, steps: Sequence[Step], key: LoweredValue, *, is_seen: bool = True
) -> Memory:
    """Apply a basic index. One that picks an element gives a view of rank 0."""
    items = key.items if isinstance(key, Items) and isinstance(key.type, TupleType) else [key]
    word = emitter.function.word
    offset, shape, strides = word(0), [], []
    for step in steps:
        if step.kind == "new":
            shape.append(word(1))
            strides.append(word(0))
            continue
        length, stride = array.shape[step.axis], array.strides[step.axis]
        if step.position is not None and step.kind == "integer":
            offset += checked_index(emitter, expect(Scalar, items[step.position]), length) * stride
            continue
        if step.position is not None:
            first, length, skip = slice_of(emitter, expect(Items, items[step.position]), length)
            offset, stride = offset + first * stride, stride * skip
        shape.append(length)
        strides.append(stride)
    return view(emitter, array, shape, strides, offset, is_seen=is_seen)


def permuted(emitter: Emitter, array: Memory, order: Sequence[int]) -> Memory:
    return view(emitter, array, [array.shape[axis] for axis in order], [array.strides[axis] for axis in order])


def reshaped(emitter: Emitter, array: Memory, sizes: list[Register]) -> Memory:
    """The array is C-contiguous. Only a constant may be the -1 that stands for the rest."""
    given = [size for size in sizes if size.known != -1]
    emitter.leave_if(emitter.function.flag(len(sizes) - len(given) > 1))
    product, size = emitter.function.word(1), array.size
    for each in given:
        product, overflowed = product.checked("mul", each)
        emitter.leave_if((each <= 0) | overflowed)
    shape = [size / product if each.known == -1 else each for each in sizes]
    emitter.leave_if(functools.reduce(operator.mul, shape).differs(size))
    return view(emitter, array, shape, contiguous_strides(shape, array.dtype.itemsize))


def address_of(array: Memory, index: Sequence[Register]) -> Register:
    """Return the address of an element. The array broadcasts to the rank of the index."""
    positions = zip(reversed(index), reversed(array.shape), reversed(array.strides), strict=False)
    offsets = [position * stride for position, size, stride in positions if size.known != 1]
    return functools.reduce(operator.add, reversed(offsets), array.data)
