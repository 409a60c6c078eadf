"""The derivatives of the analytic functions, whose values come from NumPy's own loops, and the error function."""

import functools
import math
from collections.abc import Callable

import numpy as np

from graphmagic.ir.graph import Value
from graphmagic.ir.types import Type, shape_of
from graphmagic.primitives import elementwise as _ufuncs  # noqa: F401  (It defines the primitives that get rules here.)
from graphmagic.primitives.batches import elementwise
from graphmagic.primitives.inference import array_or_scalar, dtype_of, require_numbers
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define

_LN2, _LN10 = math.log(2), math.log(10)


def _share_of_sum(exp: np.ufunc, add: np.ufunc, position: int, g: Array, out: Array, *operands: Array) -> Array:
    """It goes by the difference, which the rounded result has lost if both are large. Equal infinities tie."""
    own, other = operands[position], operands[1 - position]
    is_tied = (own == other) & np.isinf(own)
    own, other = (np.where(is_tied, g.dtype.type(0), each) for each in (own, other))
    return g * exp(-add(0, other - own))


def over_length(side: Array, length: Array) -> Array:
    """Return a cosine. That of a zero vector is 0."""
    is_endless = np.isinf(side)
    return np.where(is_endless, np.sign(side), side) / np.where(is_endless | (length == 0), 1, length)


def _turn(g: Array, across: Array, along: Array) -> Array:
    length = np.hypot(across, along)
    return g * over_length(across, length) / length


def _tanh_gradient(g: Array, out: Array, x: Array) -> Array:
    """`1 - out * out` is 0 long before the derivative is."""
    limit = math.log(np.finfo(out.dtype).max)
    return g * np.square(1 / np.cosh(np.minimum(np.maximum(x, -limit), limit)))


for _exp, _add in (np.exp, np.logaddexp), (np.exp2, np.logaddexp2):
    add_rules(_add.__name__, *(functools.partial(_share_of_sum, _exp, _add, position) for position in (0, 1)))
add_rules("exp", lambda g, out, x: g * out)
add_rules("exp2", lambda g, out, x: g * out * _LN2)
add_rules("expm1", lambda g, out, x: g * np.exp(x))
add_rules("log", lambda g, out, x: g / x)
add_rules("log2", lambda g, out, x: g / (x * _LN2))
add_rules("log10", lambda g, out, x: g / (x * _LN10))
add_rules("log1p", lambda g, out, x: g / (1 + x))
add_rules("cbrt", lambda g, out, x: g / (3 * out * out))
add_rules("sin", lambda g, out, x: g * np.cos(x))
add_rules("cos", lambda g, out, x: -g * np.sin(x))
add_rules("tan", lambda g, out, x: g * (1 + out * out))
add_rules("arcsin", lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
add_rules("arccos", lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
add_rules("arctan", lambda g, out, x: g * np.square(1 / np.hypot(x, 1)))
add_rules("arctan2", lambda g, out, y, x: _turn(g, x, y), lambda g, out, y, x: _turn(-g, y, x))
add_rules("hypot", lambda g, out, x, y: g * over_length(x, out), lambda g, out, x, y: g * over_length(y, out))
add_rules("sinh", lambda g, out, x: g * np.cosh(x))
add_rules("cosh", lambda g, out, x: g * np.sinh(x))
add_rules("tanh", _tanh_gradient)
add_rules("arcsinh", lambda g, out, x: g / np.hypot(x, 1))
add_rules("arccosh", lambda g, out, x: g / np.sqrt(x - 1) / np.sqrt(x + 1))
add_rules("arctanh", lambda g, out, x: g / ((1 - x) * (1 + x)))
for _name in "deg2rad", "radians":
    add_rules(_name, lambda g, *_: g * (math.pi / 180))
for _name in "rad2deg", "degrees":
    add_rules(_name, lambda g, *_: g * (180 / math.pi))


def _each(function: Callable[[float], float], x: Array) -> Array:
    array = np.asarray(x)
    values = np.fromiter(map(function, array.flat), np.result_type(array.dtype, np.float16), array.size)
    return values.reshape(array.shape)[()]


def erf(x: Array) -> Array:
    """`math.erf` of each element, which NumPy lacks."""
    return _each(math.erf, x)


def erfc(x: Array) -> Array:
    """`math.erfc` of each element."""
    return _each(math.erfc, x)


def _infer_float(x: Value) -> Type:
    require_numbers(x)
    return array_or_scalar(np.result_type(dtype_of(x.type), np.float16), shape_of(x.type))


def _bell(height: float, g: Array, out: Array, x: Array) -> Array:
    return g * height * np.exp(-x * x)


for _function, _height in (erf, 2 / math.sqrt(math.pi)), (erfc, -2 / math.sqrt(math.pi)):
    _primitive = Primitive(_function.__name__, evaluate=_function, signature=Signature("x"), infer=_infer_float)
    add_rules(
        define(_primitive, _function),
        functools.partial(_bell, _height),
        batch=elementwise(functools.partial(call, _function)),
    )
