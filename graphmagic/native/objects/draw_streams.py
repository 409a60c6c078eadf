"""The support code under the most common draws: Python's Mersenne Twister, and the normal draws of `RandomState`."""

from graphmagic.machine.function import Module
from graphmagic.machine.registers import F64, I32, I64, POINTER, Register, integer_kind
from graphmagic.native.host import generators as inside
from graphmagic.native.linking.linker import Needs, support_library

# Each takes a `random.Random`. BITS also takes a count from 1 to 63, and BELOW a positive int.
RANDOM, BITS, BELOW = "streams.random", "streams.bits", "streams.below"
LEGACY_NORMAL = "streams.legacy_normal"  # It takes the stream of a `RandomState`.

_U32 = integer_kind("u", 32)
_FAR = 397  # How far ahead the word is that a new word is mixed with.
# Start, stop and lanes. Within each stretch, neither the next word nor the far one wraps around.
_STRETCHES = (0, 224, 8), (224, 227, 1), (227, 623, 4), (623, 624, 1)


@support_library("streams", dict.fromkeys((RANDOM, BITS, BELOW, LEGACY_NORMAL), Needs.LOCK))
def _write(module: Module) -> None:
    _write_twist(module)
    _write_random(module)
    _write_bits(module)
    _write_below(module)
    _write_legacy_normal(module)


def _write_twist(module: Module) -> None:
    function = module.function("twist", None, [POINTER], hints="noinline")
    words = function.parameters[0] + inside.TWISTER_WORDS
    for start, stop, lanes in _STRETCHES:
        with function.count(start, stop, lanes) as index:
            address = words + index * 4
            this, following, far = (
                (address + 4 * ((start + ahead) % inside.TWISTER_LENGTH - start)).load(_U32, lanes)
                for ahead in (0, 1, _FAR)
            )
            mixed = (this & 0x80000000) | (following & 0x7FFFFFFF)
            address.store(far ^ (mixed >> 1) ^ ((mixed & 1) * 0x9908B0DF))
    function.finish()


def _next_word(generator: Register) -> Register:
    function, counter = generator.function, generator + inside.TWISTER_INDEX
    with function.when(counter.load(I32) >= inside.TWISTER_LENGTH, rarely=True):
        function.call("twist", None, generator)
        counter.store(function.constant(I32, 0))
    index = counter.load(I32)
    counter.store(index + 1)
    return inside.temper((generator + inside.TWISTER_WORDS + index.to(I64) * 4).load(_U32)).to(I64)


def _write_random(module: Module) -> None:
    function = module.function(RANDOM, F64, [POINTER], exported=True)
    (generator,) = function.parameters
    high = _next_word(generator) >> 5
    function.finish((high << 26 | _next_word(generator) >> 6).to(F64) * 2.0**-53)


def _write_bits(module: Module) -> None:
    function = module.function(BITS, I64, [POINTER, I64], exported=True, hints="noinline")
    generator, count = function.parameters
    low = _next_word(generator)
    with function.when(count <= 32):
        function.finish(low >> (count.like(32) - count))
    function.finish(low | _next_word(generator) >> (count.like(64) - count) << 32)


def _write_below(module: Module) -> None:
    function = module.function(BELOW, I64, [POINTER, I64], exported=True)
    generator, limit = function.parameters
    bit_length = limit.like(64) - limit.intrinsic("ctlz", function.flag(True))
    with function.loop():
        drawn = function.call(BITS, I64, generator, bit_length)
        with function.when(drawn < limit):
            function.finish(drawn)


def next_double(stream: Register) -> Register:
    callee, state = ((stream + offset).load(POINTER) for offset in (inside.NEXT_DOUBLE, inside.STREAM_STATE))
    return stream.function.call(callee, F64, state)


def _write_legacy_normal(module: Module) -> None:
    """Marsaglia's polar method, which gives two draws at once."""
    function = module.function(LEGACY_NORMAL, F64, [POINTER], exported=True)
    (stream,) = function.parameters
    has_spare, spare = stream + inside.HAS_SPARE, stream + inside.SPARE
    with function.when(has_spare.load(I32).differs(0)):
        kept = spare.load(F64)
        has_spare.store(function.constant(I32, 0))
        spare.store(kept.like(0.0))
        function.finish(kept)
    with function.loop():
        x, y = (next_double(stream) * 2.0 - 1.0 for _ in range(2))
        square = x * x + y * y
        with function.when((square < 1.0) & square.differs(0.0)):
            factor = (function.call("c.log", F64, square) * -2.0 / square).intrinsic("sqrt")
            has_spare.store(function.constant(I32, 1))
            spare.store(factor * x)
            function.finish(factor * y)
