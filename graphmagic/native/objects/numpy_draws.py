"""Lowers the methods of `np.random.Generator` and `np.random.RandomState`, for one draw or a new array of them."""

from collections.abc import Callable, Sequence

import numpy as np

from graphmagic.ir.graph import Node
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import F64, I64, POINTER, Number, Register, copy_bytes, load_number
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Known, LoweredValue, Memory, Reference, Scalar, refine
from graphmagic.native.host import generators
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.objects import draw_operands
from graphmagic.native.objects.draw_operands import Vector, checked_parameters, draw_of, is_outside, registers
from graphmagic.native.objects.draw_streams import next_double
from graphmagic.native.objects.numpy_samplers import Sampler, Stream, filler_for, sampler_for
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, array_type
from graphmagic.native.runtime.marks import Work
from graphmagic.primitives import draws

MOST_DRAWS = 1 << 40
# NumPy lets its compensated sum of the probabilities miss 1 by 1.49e-8. Within these limits, a plain sum is as good.
_TOLERANCE, _MOST_PROBABILITIES = 1e-8, 10**7

RULES = Rules()


def _stream_of(emitter: Emitter, generator: Reference) -> Stream:
    """No thread can take the generator's lock while this one has the interpreter's, so it only has to be free."""
    layout = generators.numpy_layout(generator.type.cls)  # type: ignore[union-attr]
    pointer = draw_operands.begin(emitter, generator)
    lock = (pointer + layout.lock).load(POINTER)
    emitter.leave_if((lock + inside.CLASS).load(POINTER).differs(emitter.lasting(layout.lock_class)))
    emitter.leave_if((lock + layout.lock_word).load(I64).differs(0))
    return Stream(pointer + layout.stream, layout.is_legacy)


def _new_array(emitter: Emitter, node: Node, sizes: Sequence[LoweredValue]) -> Memory:
    shape, count = registers(sizes), emitter.function.constant(F64, 1.0)
    for size in shape:
        emitter.leave_if(size < 0)
        count *= size.larger(1).to(F64)
    emitter.leave_if(count > float(MOST_DRAWS))
    array = refine(emitter.allocate(array_type(node).dtype, shape), array_type(node))
    emitter.charge(array.size * draw_operands.WORK_PER_DRAW)
    return array


def _scalar(node: Node, number: Number) -> Scalar:
    assert isinstance(node.output.type, ScalarType)
    return Scalar(node.output.type, number)


def _fill(emitter: Emitter, array: Memory, write: Callable[[Register, Register], None]) -> Memory:
    """`write` takes the index of an element and its address."""
    with emitter.marked(Work.NUMPY), emitter.function.count(0, array.size) as index:
        write(index, array.data + index * array.dtype.itemsize)
    return array


@RULES.lowers(*draws.NUMPY_DISTRIBUTIONS.values())
def _distribution(arithmetic: Arithmetic, node: Node, generator: Reference, *operands: LoweredValue) -> LoweredValue:
    emitter, draw = arithmetic.emitter, draw_of(node)
    stream = _stream_of(emitter, generator)
    sample = sampler_for(emitter, stream, draw, checked_parameters(emitter, draw, operands))
    if not (sizes := operands[len(draw.parameters) :]):
        return _scalar(node, sample())
    array = _new_array(emitter, node, sizes)
    if filler := filler_for(stream, draw):
        emitter.function.call(filler, None, stream.pointer, array.size, array.data)
        return array
    return _fill(emitter, array, lambda _, address: address.store(sample()))


def _fill_with_integers(stream: Stream, first: Register, last: Register, count: Register, data: Register) -> None:
    symbol, uses_a_mask = generators.symbol_for("bounded_uint64_fill"), int(stream.is_legacy)
    data.function.call(symbol, None, stream.pointer, first, last - first, count, uses_a_mask, data)


def _integer(stream: Stream, first: Register, last: Register) -> Register:
    result = first.function.buffer(8)
    _fill_with_integers(stream, first, last, first.like(1), result)
    return result.load(I64)


@RULES.lowers(draws.INTEGERS)
def _integers(arithmetic: Arithmetic, node: Node, generator: Reference, *operands: LoweredValue) -> LoweredValue:
    emitter, (low, high), sizes = arithmetic.emitter, registers(operands[:2]), operands[2:]
    stream = _stream_of(emitter, generator)
    emitter.leave_if(low > high if node.attributes["endpoint"] else low >= high)
    last = high if node.attributes["endpoint"] else high - 1
    if not sizes:
        return _scalar(node, _integer(stream, low, last))
    array = _new_array(emitter, node, sizes)
    _fill_with_integers(stream, low, last, array.size, array.data)
    return array


def _weighted_sampler(emitter: Emitter, stream: Stream, weights: Vector) -> Sampler:
    """A draw is the first index whose share of the running sum is above a uniform draw."""
    function, total = emitter.function, Slot(emitter.function, F64, 0.0)
    emitter.leave_if(weights.length > _MOST_PROBABILITIES)
    sums = emitter.allocate_briefly(np.dtype(np.float64), [weights.length]).data
    with function.count(0, weights.length) as index:
        weight = weights.address(index).load(F64)
        emitter.leave_if(is_outside(weight, draws.NOT_NEGATIVE))
        total.set(total.get() + weight)
        (sums + index * 8).store(total.get())
    emitter.leave_if(abs(total.get() - 1.0) > _TOLERANCE)
    with function.count(0, weights.length) as index:
        (sums + index * 8).store((sums + index * 8).load(F64) / total.get())
    emitter.charge(weights.length)

    def sample() -> Register:
        drawn, first, count = next_double(stream.pointer), Slot(function, I64, 0), Slot(function, I64, weights.length)
        with function.loop() as found:
            function.jump_if(count.get() <= 1, found)
            half = count.get() >> 1
            is_later = (sums + (first.get() + half - 1) * 8).load(F64) <= drawn
            first.set(first.get() + half * is_later.to(I64))
            count.set(count.get() - half)
        return first.get()

    return sample


@RULES.lowers(draws.NUMPY_CHOICE)
def _choice(
    arithmetic: Arithmetic,
    node: Node,
    generator: Reference,
    population: LoweredValue,
    probabilities: LoweredValue,
    *sizes: LoweredValue,
) -> LoweredValue:
    emitter, zero, result = arithmetic.emitter, arithmetic.function.word(0), node.output.type
    assert isinstance(result, ScalarType | ArrayType)
    items = None if isinstance(population, Scalar) else draw_operands.vector_of(arithmetic, population)
    weights = None if isinstance(probabilities, Known) else draw_operands.vector_of(arithmetic, probabilities)
    length = items.length if items else registers([population])[0]
    stream = _stream_of(emitter, generator)
    emitter.leave_if(length <= 0)
    if weights:
        emitter.leave_if(weights.length.differs(length))
    sample = _weighted_sampler(emitter, stream, weights) if weights else None
    if not sizes:
        index = sample() if sample else _integer(stream, zero, length - 1)
        return _scalar(node, load_number(items.address(index), result.dtype) if items else index)
    array = _new_array(emitter, node, sizes)
    if not sample:  # All indices at once are quicker, and the array itself has room for them if its elements are words.
        is_of_words = result.dtype.itemsize == 8
        indices = array if is_of_words else emitter.allocate_briefly(np.dtype(np.int64), [array.size])
        _fill_with_integers(stream, zero, length - 1, array.size, indices.data)

    def write(position: Register, address: Register) -> None:
        index = sample() if sample else (indices.data + position * 8).load(I64)
        if items:
            copy_bytes(address, items.address(index), index.like(items.itemsize))
        else:
            address.store(index)

    return _fill(emitter, array, write) if items or sample else array


@RULES.lowers(draws.NUMPY_SHUFFLE)
def _shuffle(arithmetic: Arithmetic, node: Node, generator: Reference, sequence: LoweredValue) -> Known:
    stream = _stream_of(arithmetic.emitter, generator)
    return draw_operands.shuffle(arithmetic, sequence, lambda last: stream.call("interval", last))
