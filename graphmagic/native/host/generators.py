"""What native code knows about the inside of random generators. Each layout is tested on a generator of our own."""

import _random
import ctypes
import functools
import importlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.native.host import numpy_internals

TWISTER_INDEX, TWISTER_WORDS, TWISTER_LENGTH = 16, 20, 624  # Two byte offsets in a `random.Random`, and a count.
STREAM_STATE, NEXT_DOUBLE, _STREAM_WORDS = 0, 24, 5  # A stream is NumPy's `bitgen_t`.
HAS_SPARE, SPARE = 48, 56  # From the stream of a `RandomState` to the normal draw that it has kept.
BINOMIAL_CACHE_BYTES = 256  # More than NumPy's `binomial_t` takes. It is empty if its first word is 0.
_SEED = 2024


@dataclass(frozen=True)
class NumpyLayout:
    """Byte offsets in a `Generator` or a `RandomState`."""

    stream: int
    lock: int
    lock_class: type
    lock_word: int  # In the lock: it is 0 unless that is held.
    is_legacy: bool


def _unknown(what: str) -> Unsupported:
    """Not `NO_KERNEL`, which would have native code call a NumPy function."""
    return Unsupported(reasons.NEEDS_PYTHON, f"random draws with this build of {what}")


def require_twister() -> None:
    if not _knows_twister():
        raise _unknown("Python")


@functools.cache
def _knows_twister() -> bool:
    generator = _random.Random(_SEED)
    if type(generator).__basicsize__ < TWISTER_WORDS + 4 * TWISTER_LENGTH:
        return False
    drawn = generator.getrandbits(32)
    words = (ctypes.c_uint32 * TWISTER_LENGTH).from_address(id(generator) + TWISTER_WORDS)
    index = ctypes.c_int.from_address(id(generator) + TWISTER_INDEX).value
    return (*words, index) == generator.getstate() and temper(words[0]) == drawn


def temper(word: Any) -> Any:
    """Turn a word of the Mersenne Twister's state into a draw. It is an int or a register."""
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@functools.cache
def _library() -> ctypes.PyDLL:
    return ctypes.PyDLL(importlib.import_module("numpy.random._generator").__file__)


def _address_of(name: str) -> int:
    try:
        return ctypes.cast(_library()[f"random_{name}"], ctypes.c_void_p).value or 0
    except (AttributeError, OSError):
        raise _unknown("NumPy") from None


def symbol_for(name: str) -> str:
    """Name one of the C functions behind `Generator`. Each takes a stream first."""
    return numpy_internals.symbol_for_address(f"distribution.{name}", _address_of(name))


def numpy_layout(cls: type) -> NumpyLayout:
    if (layout := _find_layout(cls)) is None:
        raise _unknown("NumPy")
    return layout


def _words(address: int, count: int) -> list[int]:
    return list((ctypes.c_size_t * count).from_address(address))


def _fields(instance: object) -> list[int]:
    return _words(id(instance), type(instance).__basicsize__ // 8)


@functools.cache
def _find_layout(cls: type) -> NumpyLayout | None:
    """A pointer is followed only after the fields have matched."""
    new_bits = importlib.import_module("numpy.random._pcg64").PCG64
    bits = new_bits(_SEED)
    generator, twin = cls(bits), cls(new_bits(_SEED))
    fields, stream = _fields(generator), _words(bits.ctypes.bit_generator.value, _STREAM_WORDS)
    start = next((at for at in range(len(fields)) if fields[at : at + _STREAM_WORDS] == stream), None)
    public = [bits.ctypes.state_address, ctypes.cast(bits.ctypes.next_double, ctypes.c_void_p).value]
    if (
        start is None
        or [stream[STREAM_STATE // 8], stream[NEXT_DOUBLE // 8]] != public
        or id(bits.lock) not in fields
        or (lock_word := _find_lock_word(bits.lock)) is None
    ):
        return None
    is_legacy = cls.__name__ == "RandomState"
    address = id(generator) + 8 * start
    draw = ctypes.PYFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(_address_of("standard_uniform"))
    if [draw(address), generator.random()] != twin.random(2).tolist():
        return None
    if is_legacy and not (8 * (len(fields) - start) > SPARE and _knows_legacy_draws(generator, twin, address)):
        return None
    return NumpyLayout(8 * start, 8 * fields.index(id(bits.lock)), type(bits.lock), lock_word, is_legacy)


def _find_lock_word(lock: Any) -> int | None:
    before = _fields(lock)
    with lock:
        held = _fields(lock)
    changes = enumerate(zip(before, held, _fields(lock), strict=True))
    return next((8 * at for at, (free, taken, freed) in changes if taken and not free and not freed), None)


def _knows_legacy_draws(generator: Any, twin: Any, stream: int) -> bool:
    """This also fails where NumPy's compiler has fused a multiplication with an addition, or C's long is short."""
    has_spare, spare = ctypes.c_int.from_address(stream + HAS_SPARE), ctypes.c_double.from_address(stream + SPARE)
    for x, y in (2.0 * twin.random((32, 2)) - 1.0).tolist():
        if (square := x * x + y * y) < 1.0:
            factor = math.sqrt(-2.0 * math.log(square) / square)
            seen = generator.normal(0.1, 0.7), has_spare.value, spare.value, generator.randn(), has_spare.value
            if seen != (0.1 + 0.7 * (factor * y), 1, factor * x, factor * x, 0):
                return False
    return np.dtype("long") == np.int64


def shares_large_binomials() -> bool:
    """Say whether `RandomState` is known to have `Generator`'s algorithm for a mean above 30.

    A correction to that shows in too few draws for a test to find it.
    """
    return np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"
