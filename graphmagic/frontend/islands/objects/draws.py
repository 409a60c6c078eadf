"""Calls to the methods of `random.Random`, `np.random.RandomState` and `np.random.Generator`."""

import functools
import random
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import Builder
from graphmagic.frontend.core.call_table import Rule
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    BOOL,
    FLOAT,
    INT,
    NONE,
    RANGE,
    ArrayType,
    ConstantType,
    ScalarType,
    TupleType,
    Type,
    is_typed,
    join,
    leaves,
)
from graphmagic.primitives import creation, draws
from graphmagic.primitives.draws import Draw
from graphmagic.primitives.inference import constant
from graphmagic.primitives.shapes import requested_shape

_Methods = dict[str, Callable[["_Call"], Value]]

_FLOAT64, _INT64 = ScalarType(np.float64), ScalarType(np.int64)
_REQUIRED: Any = object()
_BELOW = ("_randbelow", "getrandbits")
_CALLED_IN_TURN = {
    **dict.fromkeys(("uniform", "gauss", "normalvariate", "expovariate"), ("random",)),
    **dict.fromkeys(("randrange", "choice", "shuffle"), _BELOW),
    "lognormvariate": ("normalvariate", "random"),
    "randint": ("randrange", *_BELOW),
}


def rule_for(cls: type, name: str) -> Rule | None:
    """The rule takes the generator as its first argument."""
    write = _methods_of(cls).get(name)
    return (lambda builder, arguments, subject: write(_Call(builder, arguments, subject))) if write else None


def relies_on(cls: type, name: str) -> tuple[str, ...]:
    """Name the other methods that this one calls. Those of NumPy's two classes cannot be replaced."""
    return _CALLED_IN_TURN.get(name, ()) if cls is random.Random else ()


def _methods_of(cls: type) -> _Methods:
    if cls is getattr(sys.modules.get("numpy.random._generator"), "Generator", None):
        return _GENERATOR
    if cls is getattr(sys.modules.get("numpy.random.mtrand"), "RandomState", None):
        return _RANDOM_STATE
    return _PYTHON if cls is random.Random else {}


class _Call:
    def __init__(self, builder: Builder, arguments: Arguments, subject: str) -> None:
        self.builder, self.subject, self.named = builder, subject, arguments.named
        self.generator, *self.positional = arguments.positional

    def require(self, condition: object) -> None:
        if not condition:
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, self.subject)

    def bind(self, **defaults: object) -> list[Value]:
        given = dict(zip(defaults, self.positional, strict=False))
        self.require(len(given) == len(self.positional) and self.named.keys() <= defaults.keys() - given.keys())
        given |= self.named
        self.require(all(name in given for name, default in defaults.items() if default is _REQUIRED))
        return [given.get(name) or constant(default) for name, default in defaults.items()]

    def bind_parameters(self, draw: Draw, **others: object) -> list[Value]:
        defaults = {each.name: _REQUIRED if each.default is None else each.default for each in draw.parameters}
        return self.bind(**defaults, **others)

    def real(self, value: Value) -> Value:
        self.require(all(isinstance(each, ScalarType) and each.dtype.kind in "biuf" for each in value.type.members))
        return value if value.type == FLOAT else self.builder.apply("to.float", value)

    def integer(self, value: Value) -> Value:
        self.require(all(map(_is_integer, value.type.members)))
        return value if value.type == INT else self.builder.apply("to.int", value)

    def option(self, value: Value) -> bool:
        pinned = self.builder.pin(value)
        self.require(pinned and pinned.type == BOOL)
        return cast(Constant, pinned).value

    def vector(self, value: Value) -> tuple[Value, ArrayType]:
        if isinstance(value.type, TupleType) or value.type == RANGE:
            value = self.builder.apply(creation.ARRAY, value)
        self.require(_is_vector(value.type))
        return value, cast(ArrayType, value.type)

    def sizes(self, size: Value) -> list[Value]:
        if not isinstance(size.type, TupleType):
            return [] if size.type == NONE else [size]
        self.require(size.type.items)
        if size.node and size.node.operation.name in ("tuple", "list"):  # Its constants then stay known.
            return size.node.inputs
        return [self.builder.apply("getitem", size, constant(axis)) for axis in range(len(size.type.items))]

    def draw(
        self, draw: Draw, inputs: list[Value], result: Type, sizes: Sequence[Value] = (), **options: bool
    ) -> Value:
        if sizes := [*map(self.integer, sizes)]:
            shape = tuple(length for size in sizes for length in requested_shape(size))
            result = ArrayType(cast(ScalarType, result).dtype, shape)
        return self.builder.emit(draw, [self.generator, *inputs, *sizes], result, **options).output


def _is_integer(type_: Type) -> bool:
    return isinstance(type_, ScalarType) and type_.dtype.kind in "iu" and np.can_cast(type_.dtype, np.int64)


def _is_vector(type_: Type) -> bool:
    return isinstance(type_, ArrayType) and type_.ndim == 1


def _is_list(type_: Type) -> bool:
    return getattr(type_, "cls", None) is list


def _python_distribution(draw: Draw, call: _Call) -> Value:
    """These are written in Python, so a NumPy scalar among the parameters shows in the result."""
    values = call.bind_parameters(draw)
    members = [set(value.type.members) for value in values]
    call.require(all(each <= {BOOL, INT, FLOAT, _INT64, _FLOAT64} for each in members))
    is_python = draw.method == "lognormvariate" or all(each <= {BOOL, INT, FLOAT} for each in members)
    call.require(is_python or any(each <= {_INT64, _FLOAT64} for each in members))
    if draw.method == "uniform":  # Two ints are subtracted before they are rounded.
        values[1] = call.builder.apply("op.sub", values[1], values[0])
    return call.draw(draw, [*map(call.real, values)], FLOAT if is_python else _FLOAT64)


def _randrange(call: _Call) -> Value:
    start, stop, step = call.bind(start=_REQUIRED, stop=None, step=1)
    if stop.type == NONE:
        call.require(len(call.positional) < 3 and "step" not in call.named)
        start, stop = constant(0), start
    return call.draw(draws.RANDRANGE, [*map(call.integer, (start, stop, step))], INT)


def _python_randint(call: _Call) -> Value:
    first, last = call.bind(a=_REQUIRED, b=_REQUIRED)
    call.require(all(map(_is_integer, last.type.members)))
    stop = call.builder.apply("op.add", last, constant(1))
    return call.draw(draws.RANDRANGE, [call.integer(first), call.integer(stop), constant(1)], INT)


def _getrandbits(call: _Call) -> Value:
    call.require(not call.named)
    return call.draw(draws.GETRANDBITS, [*map(call.integer, call.bind(k=_REQUIRED))], INT)


def _python_choice(call: _Call) -> Value:
    (sequence,) = call.bind(seq=_REQUIRED)
    held = sequence.type
    item: Type = INT
    if _is_list(held):
        item = call.builder.unchecked_item(held)  # type: ignore[attr-defined]
    elif isinstance(held, TupleType):
        call.require(held.items and all(isinstance(leaf, ScalarType | ConstantType) for leaf in leaves(held)))
        call.require(is_typed(item := functools.reduce(join, held.items)))
    elif isinstance(held, ArrayType):
        call.require(held.ndim == 1 and sys.version_info >= (3, 11, 2))  # Before, it asked for the array's truth.
        item = ScalarType(held.dtype.type)
    else:
        call.require(held == RANGE)
    return call.draw(draws.PYTHON_CHOICE, [sequence], item)


def _shuffle(draw: Draw, call: _Call) -> Value:
    (sequence,) = call.bind(x=_REQUIRED)
    call.require(_is_list(sequence.type) or _is_vector(sequence.type))
    return call.draw(draw, [sequence], NONE)


def _numpy_distribution(draw: Draw, call: _Call) -> Value:
    *values, size = call.bind_parameters(draw, size=None)
    pairs = zip(draw.parameters, values, strict=True)
    inputs = [call.real(value) if parameter.domain else call.integer(value) for parameter, value in pairs]
    return call.draw(draw, inputs, draw.result, call.sizes(size))


def _with_sizes_as_arguments(draw: Draw, call: _Call) -> Value:
    call.require(not call.named)
    return call.draw(draw, [], FLOAT, call.positional)


def _between(call: _Call, result: Type, low: Value, high: Value, size: Value, endpoint: bool = False) -> Value:
    bounds = (constant(0), low) if high.type == NONE else (low, high)
    return call.draw(draws.INTEGERS, [*map(call.integer, bounds)], result, call.sizes(size), endpoint=endpoint)


def _integers(call: _Call) -> Value:
    low, high, size, dtype, endpoint = call.bind(low=_REQUIRED, high=None, size=None, dtype=np.int64, endpoint=False)
    call.require(dtype.type == ConstantType(np.int64))
    return _between(call, _INT64, low, high, size, call.option(endpoint))


def _legacy_randint(call: _Call) -> Value:
    low, high, size, dtype = call.bind(low=_REQUIRED, high=None, size=None, dtype=int)
    call.require(dtype.type == ConstantType(int))
    return _between(call, INT, low, high, size)


def _numpy_choice(call: _Call) -> Value:
    population, size, replace, weights = call.bind(a=_REQUIRED, size=None, replace=True, p=None)
    call.require(call.option(replace))
    if all(map(_is_integer, population.type.members)):
        population, item = call.integer(population), INT
    else:
        population, held = call.vector(population)
        item = ScalarType(held.dtype.type)
    if weights.type != NONE:
        weights, held = call.vector(weights)
        call.require(held.dtype == np.float64)
    return call.draw(draws.NUMPY_CHOICE, [population, weights], item, call.sizes(size))


def _each(write: Callable[[Draw, _Call], Value], table: Mapping[str, Draw]) -> _Methods:
    return {name: functools.partial(write, draw) for name, draw in table.items()}


_PYTHON: _Methods = {
    **_each(_python_distribution, draws.PYTHON_DISTRIBUTIONS),
    "randrange": _randrange,
    "randint": _python_randint,
    "getrandbits": _getrandbits,
    "choice": _python_choice,
    "shuffle": functools.partial(_shuffle, draws.PYTHON_SHUFFLE),
}
_NUMPY = {"choice": _numpy_choice, **_each(_shuffle, {"shuffle": draws.NUMPY_SHUFFLE})}
_GENERATOR = {**_NUMPY, **_each(_numpy_distribution, draws.NUMPY_DISTRIBUTIONS), "integers": _integers}
_UNIT, _NORMAL = draws.LEGACY_DISTRIBUTIONS["random"], draws.LEGACY_DISTRIBUTIONS["standard_normal"]
_RANDOM_STATE = {
    **_NUMPY,
    **_each(_numpy_distribution, draws.LEGACY_DISTRIBUTIONS | {"random_sample": _UNIT}),
    **_each(_with_sizes_as_arguments, {"rand": _UNIT, "randn": _NORMAL}),
    "randint": _legacy_randint,
}
METHOD_NAMES = frozenset({*_PYTHON, *_GENERATOR, *_RANDOM_STATE})
