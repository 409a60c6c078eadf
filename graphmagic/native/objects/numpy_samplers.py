"""How one number is drawn from each of NumPy's distributions. `RandomState` keeps older algorithms for some."""

from collections.abc import Callable
from typing import NamedTuple

from graphmagic.machine.function import Function, Module, Slot
from graphmagic.machine.registers import F64, I64, POINTER, Register, kind_of
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.host import generators
from graphmagic.native.objects.draw_operands import is_outside
from graphmagic.native.objects.draw_streams import LEGACY_NORMAL, next_double
from graphmagic.primitives import draws
from graphmagic.primitives.draws import Draw

Sampler = Callable[[], Register]  # It writes one draw. All that could fail has been checked.

_LARGEST_INVERTED_MEAN = 30.0


class Stream(NamedTuple):
    pointer: Register
    is_legacy: bool

    def call(self, name: str, *arguments: Register) -> Register:
        return self.pointer.function.call(generators.symbol_for(name), I64, self.pointer, *arguments)


def filler_for(stream: Stream, draw: Draw) -> str | None:
    """Name NumPy's function that fills a whole array, if it has one."""
    if draw.method == "random":
        return generators.symbol_for("standard_uniform_fill")
    has_one = draw.method in ("standard_normal", "standard_exponential") and not stream.is_legacy
    return generators.symbol_for(f"{draw.method}_fill") if has_one else None


def sampler_for(emitter: Emitter, stream: Stream, draw: Draw, parameters: list[Register]) -> Sampler:
    """Make the checks that involve several parameters."""
    name, function = draw.method, emitter.function
    if name == "random":
        return lambda: next_double(stream.pointer)
    if stream.is_legacy and name == "binomial":
        return _legacy_binomial(emitter, stream, *parameters)
    if stream.is_legacy and name in _LEGACY:
        return lambda: _LEGACY[name](stream.pointer, *parameters)
    symbol = generators.symbol_for(name)
    arguments = _ARGUMENTS[name](emitter, stream, *parameters) if name in _ARGUMENTS else parameters
    return lambda: function.call(symbol, kind_of(draw.result.dtype), stream.pointer, *arguments)


def _uniform(emitter: Emitter, stream: Stream, low: Register, high: Register) -> list[Register]:
    width = high - low
    emitter.leave_if(is_outside(width, draws.REAL if stream.is_legacy else draws.NOT_NEGATIVE))
    return [low, width]


def _triangular(emitter: Emitter, stream: Stream, left: Register, mode: Register, right: Register) -> list[Register]:
    emitter.leave_if((left > mode) | (mode > right) | left.equals(right))
    return [left, mode, right]


def _binomial(emitter: Emitter, stream: Stream, trials: Register, chance: Register) -> list[Register]:
    return [chance, trials, _binomial_cache(emitter.function)]


def _binomial_cache(function: Function) -> Register:
    """It holds only what follows from the parameters, so the generator's own can stay as it is."""
    cache = function.buffer(generators.BINOMIAL_CACHE_BYTES)
    with function.on_entry():
        cache.store(function.word(0))
    return cache


# For the C functions that do not just take the parameters.
_ARGUMENTS: dict[str, Callable[..., list[Register]]] = {
    "uniform": _uniform,
    "triangular": _triangular,
    "binomial": _binomial,
}


def _legacy_normal(stream: Register) -> Register:
    return stream.function.call(LEGACY_NORMAL, F64, stream)


def _legacy_exponential(stream: Register) -> Register:
    function = stream.function
    return -function.call("c.log", F64, function.constant(F64, 1.0) - next_double(stream))


_LEGACY: dict[str, Callable[..., Register]] = {
    "standard_normal": _legacy_normal,
    "normal": lambda stream, loc, scale: loc + scale * _legacy_normal(stream),
    "lognormal": lambda stream, mean, sigma: stream.function.call("c.exp", F64, mean + sigma * _legacy_normal(stream)),
    "standard_exponential": _legacy_exponential,
    "exponential": lambda stream, scale: scale * _legacy_exponential(stream),
}


def _legacy_binomial(emitter: Emitter, stream: Stream, trials: Register, chance: Register) -> Sampler:
    """It counts the rarer of the two outcomes."""
    function, one, count = emitter.function, chance.like(1.0), trials.to(F64)
    counts_failures = chance > 0.5
    rarer = counts_failures.select(one - chance, chance)
    mean, other = rarer * count, one - rarer
    is_large = mean > _LARGEST_INVERTED_MEAN
    if not generators.shares_large_binomials():
        emitter.leave_if(is_large)
    cache = _binomial_cache(function)
    chance_of_none = function.call("c.exp", F64, count * function.call("c.log", F64, other))
    bound = count.smaller(mean + (mean * other + 1.0).intrinsic("sqrt") * 10.0).to(I64)

    def sample() -> Register:
        rare, done = Slot(function, I64), function.label()
        with function.when(is_large):
            rare.set(stream.call("binomial_btpe", trials, rarer, cache))
            function.jump(done)
        rare.set(function.call(_inversion(function.module), I64, stream.pointer, trials, rarer, chance_of_none, bound))
        function.place(done)
        return counts_failures.select(trials - rare.get(), rare.get())

    return sample


def _inversion(module: Module) -> str:
    """Write the function that walks up the binomial distribution, and starts again if it passes the bound."""
    name = "binomial_inversion"
    if name not in module.functions:
        function = module.function(name, I64, [POINTER, I64, F64, F64, I64])
        stream, trials, chance, chance_of_none, bound = function.parameters
        other = chance.like(1.0) - chance
        with function.loop():
            rest, mass = Slot(function, F64, next_double(stream)), Slot(function, F64, chance_of_none)
            with function.count(0, bound + 1) as successes:
                with function.when(~(rest.get() > mass.get())):
                    function.finish(successes)
                rest.set(rest.get() - mass.get())
                mass.set((trials - successes).to(F64) * chance * mass.get() / ((successes + 1).to(F64) * other))
    return name
