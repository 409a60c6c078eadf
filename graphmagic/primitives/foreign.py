"""The ufuncs of `scipy.special` that are known to be plain C functions of floats, so their loops can join a kernel."""

import functools
import sys
from typing import Any

import numpy as np

from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.table import Primitive, Signature, primitive_for

SPECIAL_FUNCTIONS = frozenset(
    {
        *("erf", "erfc", "erfcx", "erfinv", "erfcinv", "dawsn", "ndtr", "ndtri", "log_ndtr"),
        *("expit", "logit", "log_expit", "exprel", "xlogy", "xlog1py", "entr", "rel_entr"),
        *("gamma", "gammaln", "rgamma", "psi", "beta", "betaln", "gammainc", "gammaincc"),
        *("j0", "j1", "y0", "y1", "i0", "i1", "i0e", "i1e", "k0", "k1", "k0e", "k1e"),
    }
)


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
    return Elementwise(f"special.{ufunc.__name__}", evaluate=ufunc, ufunc=ufunc, signature=signature)


def special_functions_are_silent() -> bool:
    """`scipy.special.errstate` can make their loops warn or raise, which they must not do from a kernel."""
    return all(action == "ignore" for name, action in sys.modules["scipy.special"].geterr().items() if name != "memory")
