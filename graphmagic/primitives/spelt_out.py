"""Library functions that have no primitive, written in those that do. Only transforms and export use these.

They give the library's values, but not its last bit.
"""

import sys
from collections.abc import Callable

import numpy as np

from graphmagic.ir.places import MISSING
from graphmagic.primitives.batches import as_array
from graphmagic.primitives.elementwise import STOP_GRADIENT
from graphmagic.primitives.linear_algebra import DETERMINANT_SIGN, LOG_DETERMINANT
from graphmagic.primitives.symbols import Array, Axes, call


def _shifted(a: Array, axis: Axes) -> tuple[Array, Array]:
    a = as_array(a, a)
    a = a.astype(a.dtype if a.dtype.kind in "fc" else float, copy=False)
    top = call(STOP_GRADIENT, np.max(a, axis=axis, keepdims=True))
    top = np.where(np.isfinite(top), top, 0)
    return a - top, top


def _logsumexp(a: Array, axis: Axes = None, b: Array | None = None, keepdims: bool = False) -> Array:
    shifted, top = _shifted(a, axis)
    terms = np.exp(shifted) if b is None else np.exp(shifted) * as_array(b, a)
    result = np.log(np.sum(terms, axis=axis, keepdims=True)) + top
    return result if keepdims else np.sum(result, axis=axis)


def _log_softmax(x: Array, axis: Axes = None) -> Array:
    shifted = _shifted(x, axis)[0]
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def _softmax(x: Array, axis: Axes = None) -> Array:
    powers = np.exp(_shifted(x, axis)[0])
    return powers / np.sum(powers, axis=axis, keepdims=True)


def _slogdet(a: Array) -> tuple[Array, Array]:
    return call(DETERMINANT_SIGN, a), call(LOG_DETERMINANT, a)


_RULES: dict[str, Callable[..., object]] = {
    "numpy.linalg.slogdet": _slogdet,
    "scipy.special.logsumexp": _logsumexp,
    "scipy.special.softmax": _softmax,
    "scipy.special.log_softmax": _log_softmax,
}


def spelt_out(function: object) -> Callable[..., object] | None:
    for path, rule in _RULES.items():
        module, _, name = path.rpartition(".")
        if getattr(sys.modules.get(module), name, MISSING) is function:
            return rule
    return None
