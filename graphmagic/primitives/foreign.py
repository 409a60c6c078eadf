"""The ufuncs of `scipy.special` that are known to be plain C functions of floats, so their loops can join a kernel."""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir.types import shape_of
from graphmagic.primitives import scalar_functions  # noqa: F401  (Two of its primitives get rules here.)
from graphmagic.primitives.batches import NoRule
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.inference import array_or_scalar, dtype_of
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, primitive_for


class _Special:
    """`_S.psi(x)` is `scipy.special.psi(x)` in a rule."""

    def __getattr__(self, name: str) -> Callable[..., Array]:
        try:
            ufunc = getattr(importlib.import_module("scipy.special"), name)
        except ImportError:
            raise NoRule(f"through `{name}` without SciPy") from None
        return functools.partial(call, _special_primitive(ufunc))


_S = _Special()
_TWO_OVER_ROOT_PI, _ROOT_TWO_PI = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi)


def _with_limit(is_singular: Array, limit: Array | float, regular: Callable[[Array], Array], x: Array) -> Array:
    return np.where(is_singular, limit, regular(np.where(is_singular, 1, x)))


def _exprel(y: Array, x: Array) -> Array:
    near = np.where(np.abs(x) < 0.1, x, 0)
    series = functools.reduce(lambda total, n: total * near + n / math.factorial(n + 1), range(10, 0, -1), 0 * near)
    return _with_limit(np.abs(x) < 0.1, series, lambda far: (np.exp(far) - _S.exprel(far)) / far, x)


def _erfcx(y: Array, x: Array) -> Array:
    """For a large argument the two terms cancel, and the asymptotic series stands in."""
    u = 1 / np.square(np.maximum(x, 50))
    series = -_TWO_OVER_ROOT_PI / 2 * u * (1 - u * (1.5 - u * (3.75 - u * 13.125)))
    return np.where(x > 50, series, 2 * np.minimum(x, 50) * y - _TWO_OVER_ROOT_PI)


def _dawsn(y: Array, x: Array) -> Array:
    u = np.square(1 / np.maximum(np.abs(x), 50))
    series = -u / 2 * (1 + u * (1.5 + u * (3.75 + u * 13.125)))
    return np.where(np.abs(x) > 50, series, 1 - 2 * np.clip(x, -50, 50) * y)


def _psi_below(x: Array, step: Array) -> Array:
    """`psi(x) - psi(x + step)`, which cancels if the step is small."""
    is_small = np.abs(step) < np.cbrt(np.finfo(x.dtype).eps) * np.where(x > 0, x, 0)
    by_slope = -step * call(_POLYGAMMA, np.where(is_small, x + step / 2, 1), order=1)
    return np.where(is_small, by_slope, _S.psi(x) - _S.psi(x + step))


def _rgamma(y: Array, x: Array) -> Array:
    """By reflection, since `psi` has poles where this has zeros."""
    high, low = np.where(x > 0, x, 1), np.where(x > 0, 0, x)
    reflected = _S.gamma(1 - low) * (np.cos(np.pi * low) - np.sin(np.pi * low) * _S.psi(1 - low) / np.pi)
    return np.where(x > 0, -y * _S.psi(high), reflected)


def _gamma_density(y: Array, a: Array, x: Array) -> Array:
    return np.exp(_S.xlogy(a - 1, x) - x - _S.gammaln(a))


def _for_the_shape(y: Array, a: Array, x: Array) -> Array:
    raise NoRule("an incomplete gamma function with respect to its first argument")


def _over(numerator: Array, x: Array) -> Array:
    """0 / 0 is 0, since the function is 0 wherever its first operand is."""
    return numerator / np.where((numerator == 0) & (x == 0), 1, x)


def _first_over_x(y: Array, x: Array) -> Array:
    return _with_limit(x == 0, 0.5, lambda safe: y / safe, x)


# The derivative for each operand, from the result and the operands.
_SLOPES: dict[str, list[Callable[..., Any]]] = {
    "erf": [lambda y, x: _TWO_OVER_ROOT_PI * np.exp(-x * x)],
    "erfc": [lambda y, x: -_TWO_OVER_ROOT_PI * np.exp(-x * x)],
    "erfcx": [_erfcx],
    "erfinv": [lambda y, x: np.exp(y * y) / _TWO_OVER_ROOT_PI],
    "erfcinv": [lambda y, x: -np.exp(y * y) / _TWO_OVER_ROOT_PI],
    "dawsn": [_dawsn],
    "ndtr": [lambda y, x: np.exp(-x * x / 2) / _ROOT_TWO_PI],
    "ndtri": [lambda y, x: np.exp(y * y / 2) * _ROOT_TWO_PI],
    "log_ndtr": [lambda y, x: 2 / _ROOT_TWO_PI / _S.erfcx(-x / math.sqrt(2))],
    "expit": [lambda y, x: y * _S.expit(-x)],
    "logit": [lambda y, x: 1 / (x * (1 - x))],
    "log_expit": [lambda y, x: _S.expit(-x)],
    "exprel": [_exprel],
    "xlogy": [lambda y, a, b: np.log(b), lambda y, a, b: _over(a, b)],
    "xlog1py": [lambda y, a, b: np.log1p(b), lambda y, a, b: _over(a, 1 + b)],
    "entr": [lambda y, x: -1 - np.log(x)],
    "rel_entr": [lambda y, a, b: 1 + np.log(a) - np.log(b), lambda y, a, b: -_over(a, b)],
    "gamma": [lambda y, x: y * _S.psi(x)],
    "gammaln": [lambda y, x: _S.psi(x)],
    "rgamma": [_rgamma],
    "psi": [lambda y, x: call(_POLYGAMMA, x, order=1)],
    "beta": [lambda y, a, b: y * _psi_below(a, b), lambda y, a, b: y * _psi_below(b, a)],
    "betaln": [lambda y, a, b: _psi_below(a, b), lambda y, a, b: _psi_below(b, a)],
    "gammainc": [_for_the_shape, _gamma_density],
    "gammaincc": [_for_the_shape, lambda y, a, x: -_gamma_density(y, a, x)],
    "j0": [lambda y, x: -_S.j1(x)],
    "j1": [lambda y, x: _S.j0(x) - _first_over_x(y, x)],
    "y0": [lambda y, x: -_S.y1(x)],
    "y1": [lambda y, x: _S.y0(x) - y / x],
    "i0": [lambda y, x: _S.i1(x)],
    "i1": [lambda y, x: _S.i0(x) - _first_over_x(y, x)],
    "i0e": [lambda y, x: _S.i1e(x) - np.sign(x) * y],
    "i1e": [lambda y, x: _S.i0e(x) - _first_over_x(y, x) - np.sign(x) * y],
    "k0": [lambda y, x: -_S.k1(x)],
    "k1": [lambda y, x: -_S.k0(x) - y / x],
    "k0e": [lambda y, x: y - _S.k1e(x)],
    "k1e": [lambda y, x: y - _S.k0e(x) - y / x],
}
SPECIAL_FUNCTIONS = frozenset(_SLOPES)


def _polygamma(x: Array, order: int) -> Array:
    x = np.asarray(x)
    return np.asarray(sys.modules["scipy.special"].polygamma(order, x), np.result_type(x, np.float32))[()]


_POLYGAMMA: Primitive = Primitive(
    "special.polygamma",
    evaluate=_polygamma,
    infer=lambda x, order: array_or_scalar(np.result_type(dtype_of(x.type), np.float32), shape_of(x.type)),
    gradient=(lambda g, out, x, order: g * call(_POLYGAMMA, x, order=order + 1),),
    batch=lambda x, order: call(_POLYGAMMA, x.array, order=order),
)


def _chained(slope: Callable[..., Array], g: Array, out: Array, *operands: Any) -> Array:
    return g * slope(out, *(call(np.asarray, each, dtype=out.dtype, like=out)[()] for each in operands))


for _name, _twin in ("math.gamma", "gamma"), ("math.lgamma", "gammaln"):
    add_rules(_name, functools.partial(_chained, _SLOPES[_twin][0]))


def find_primitive(function: Any) -> Primitive | None:
    """As `primitive_for`, and also for those ufuncs."""
    is_special = (
        type(function) is np.ufunc and function.__name__ in SPECIAL_FUNCTIONS and "scipy.special" in sys.modules
    )
    if is_special and getattr(sys.modules["scipy.special"], function.__name__, None) is function:
        return _special_primitive(function)
    return primitive_for(function)


@functools.cache
def _special_primitive(ufunc: np.ufunc) -> Elementwise:
    signature = Signature(" ".join(f"x{index}" for index in range(ufunc.nin)))
    gradient = tuple(functools.partial(_chained, slope) for slope in _SLOPES[ufunc.__name__])
    return Elementwise(f"special.{ufunc.__name__}", evaluate=ufunc, ufunc=ufunc, signature=signature, gradient=gradient)


def special_functions_are_silent() -> bool:
    """`scipy.special.errstate` can make their loops warn or raise, which they must not do from a kernel."""
    return all(action == "ignore" for name, action in sys.modules["scipy.special"].geterr().items() if name != "memory")
