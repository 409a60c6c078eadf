"""Lowers the methods of `random.Random`. Each does the arithmetic of `random.py`, in the same order."""

import math
import random
from collections.abc import Callable

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ScalarType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import F64, I32, I64, POINTER, Register, parts
from graphmagic.native.emitting import views
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Items, Known, LoweredValue, Reference, Scalar
from graphmagic.native.host import generators
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.objects import draw_operands, iteration
from graphmagic.native.objects.draw_operands import checked_parameters, draw_of, is_outside, registers
from graphmagic.native.objects.draw_streams import BELOW, BITS, RANDOM
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules
from graphmagic.primitives import draws

_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)
_MOST_DEVIATIONS = 13.0  # With 53 bits, `normalvariate` cannot get further from its mean.
_LARGEST_EXPONENT = 709.0

RULES = Rules()


def _begin(emitter: Emitter, generator: LoweredValue) -> Register:
    generators.require_twister()
    return draw_operands.begin(emitter, generator)


def _random(generator: Register) -> Register:
    return generator.function.call(RANDOM, F64, generator)


def _one_minus_random(generator: Register) -> Register:
    return generator.function.constant(F64, 1.0) - _random(generator)


def _below(generator: Register, limit: Register) -> Register:
    return generator.function.call(BELOW, I64, generator, limit)


def _math(name: str, number: Register) -> Register:
    return number.function.call(f"c.{name}", F64, number)


def _has_plain_spare() -> bool:
    return vars(random.Random).keys().isdisjoint(("gauss_next", "__getattribute__", "__setattr__"))


def _gauss(emitter: Emitter, generator: Register, mu: Register, sigma: Register) -> Register:
    """Box and Muller's method, whose second draw waits in an attribute."""
    if not _has_plain_spare():
        raise Unsupported(reasons.ATTRIBUTE, ".gauss_next")
    emitter.conditions.add(_has_plain_spare)
    function, name, none = emitter.function, emitter.helper("gauss_next"), emitter.lasting(None)
    attributes = function.call("py.PyObject_GenericGetDict", POINTER, generator, function.null)
    emitter.leave_if(attributes.equals(function.null))
    function.call("py.Py_DecRef", None, attributes)
    spare = function.call("py.PyDict_GetItem", POINTER, attributes, name)
    emitter.leave_if(spare.equals(function.null))
    normal, done = Slot(function, F64), function.label()
    with function.when(spare.differs(none)):
        emitter.leave_if((spare + inside.CLASS).load(POINTER).differs(emitter.lasting(float)))
        normal.set((spare + inside.SCALAR_VALUE).load(F64))
        emitter.leave_if(is_outside(normal.get(), draws.MODERATE))
        function.call("py.PyDict_SetItem", I32, attributes, name, none)
        function.jump(done)
    angle = _random(generator) * math.tau
    radius = (_math("log", _one_minus_random(generator)) * -2.0).intrinsic("sqrt")
    normal.set(_math("cos", angle) * radius)
    second = function.call("py.PyFloat_FromDouble", POINTER, _math("sin", angle) * radius)
    function.call("py.PyDict_SetItem", I32, attributes, name, second)
    function.call("py.Py_DecRef", None, second)
    function.place(done)
    return mu + normal.get() * sigma


def _normalvariate(emitter: Emitter, generator: Register, mu: Register, sigma: Register) -> Register:
    """Kinderman and Monahan's ratio of uniform draws."""
    function, normal = emitter.function, Slot(emitter.function, F64)
    with function.loop() as accepted:
        first, second = _random(generator), _one_minus_random(generator)
        normal.set(ratio := (first - 0.5) * _RATIO_BOUND / second)
        function.jump_if(ratio * ratio / 4.0 <= -_math("log", second), accepted)
    return mu + normal.get() * sigma


def _lognormvariate(emitter: Emitter, generator: Register, mu: Register, sigma: Register) -> Register:
    emitter.leave_if(mu + abs(sigma) * _MOST_DEVIATIONS > _LARGEST_EXPONENT)  # `exp` might raise after the draw.
    return _math("exp", _normalvariate(emitter, generator, mu, sigma))


_DISTRIBUTIONS: dict[str, Callable[..., Register]] = {
    "random": lambda _, generator: _random(generator),
    "uniform": lambda _, generator, low, width: low + width * _random(generator),
    "expovariate": lambda _, generator, rate: -_math("log", _one_minus_random(generator)) / rate,
    "gauss": _gauss,
    "normalvariate": _normalvariate,
    "lognormvariate": _lognormvariate,
}


@RULES.lowers(*draws.PYTHON_DISTRIBUTIONS.values())
def _distribution(arithmetic: Arithmetic, node: Node, generator: LoweredValue, *operands: LoweredValue) -> Scalar:
    emitter, draw, result = arithmetic.emitter, draw_of(node), node.output.type
    assert isinstance(result, ScalarType)
    pointer = _begin(emitter, generator)
    return Scalar(result, _DISTRIBUTIONS[draw.method](emitter, pointer, *checked_parameters(emitter, draw, operands)))


@RULES.lowers(draws.RANDRANGE)
def _randrange(arithmetic: Arithmetic, node: Node, generator: LoweredValue, *bounds: LoweredValue) -> Scalar:
    emitter, (start, stop, step) = arithmetic.emitter, registers(bounds)
    pointer = _begin(emitter, generator)
    emitter.leave_if(step.equals(0))
    length = views.range_length(start, stop, step).to(I64)
    emitter.leave_if(length <= 0)
    return emitter.integer(start + step * _below(pointer, length))


@RULES.lowers(draws.GETRANDBITS)
def _getrandbits(arithmetic: Arithmetic, node: Node, generator: LoweredValue, count: Scalar) -> Scalar:
    emitter = arithmetic.emitter
    pointer = _begin(emitter, generator)
    emitter.leave_if((count.register < 1) | (count.register > 63))
    return emitter.integer(emitter.function.call(BITS, I64, pointer, count.register))


def _leave_if_any_nan(emitter: Emitter, value: LoweredValue) -> None:
    """Python would return the very object, and `is` can tell one NaN from another."""
    for item in value.items if isinstance(value, Items) else ():
        _leave_if_any_nan(emitter, item)
    if isinstance(value, Scalar) and value.type.dtype.kind in "fc":
        for part in parts(value.number):
            emitter.leave_if(part.is_nan())


@RULES.lowers(draws.PYTHON_CHOICE)
def _choice(arithmetic: Arithmetic, node: Node, generator: LoweredValue, sequence: LoweredValue) -> LoweredValue:
    emitter, sequence = arithmetic.emitter, arithmetic.scheduler.stored(sequence)
    pointer = _begin(emitter, generator)
    if isinstance(sequence, Reference):
        items = draw_operands.vector_of(arithmetic, sequence)
        emitter.leave_if(items.length.equals(0))
        item = items.address(_below(pointer, items.length)).load(POINTER)
        return Reference(node.output.type, emitter.hold(emitter.retain(item)))  # type: ignore[arg-type]
    _leave_if_any_nan(emitter, sequence)
    length = iteration.length(emitter, sequence).to(I64)
    emitter.leave_if(length <= 0)
    return iteration.item(emitter, sequence, _below(pointer, length), node.output.type)


@RULES.lowers(draws.PYTHON_SHUFFLE)
def _shuffle(arithmetic: Arithmetic, node: Node, generator: LoweredValue, sequence: LoweredValue) -> Known:
    pointer = _begin(arithmetic.emitter, generator)
    return draw_operands.shuffle(arithmetic, sequence, lambda last: _below(pointer, last + 1))
