"""Library calls that change only their own object, so native code can make them without publishing its variables."""

import random
import sys
from collections.abc import Sequence

import numpy as np

from graphmagic.ir.types import FLOAT, INT, NONE, ArrayType, ListType, ScalarType, TupleType, Type

# The result of one draw, and how many scalar arguments give one draw. One more is `size`.
_PYTHON_DRAWS = {
    "random": (FLOAT, 0),
    "uniform": (FLOAT, 2),
    "gauss": (FLOAT, 2),
    "normalvariate": (FLOAT, 2),
    "expovariate": (FLOAT, 1),
    "randint": (INT, 2),
    "randrange": (INT, 3),
}
_SHARED_DRAWS = {
    "random": (FLOAT, 0),
    "uniform": (FLOAT, 2),
    "normal": (FLOAT, 2),
    "standard_normal": (FLOAT, 0),
    "exponential": (FLOAT, 1),
    "poisson": (INT, 1),
    "binomial": (INT, 2),
}
_LEGACY_DRAWS = _SHARED_DRAWS | {"rand": (FLOAT, 0), "randn": (FLOAT, 0), "randint": (INT, 2)}
METHOD_NAMES = frozenset({"append", "integers", *_PYTHON_DRAWS, *_LEGACY_DRAWS})


def result_of_method(owner: Type, name: str, arguments: Sequence[Type], keywords: Sequence[str]) -> Type | None:
    """Return the type that `owner.name(*arguments)` gives, if that is a direct call. The last have the `keywords`."""
    if isinstance(owner, ListType):
        return NONE if name == "append" and len(arguments) == 1 and not keywords else None
    cls = getattr(owner, "cls", None)
    result, most = _draws(cls).get(name, (None, 0))
    if cls is random.Random:  # These are written in Python, so NumPy scalars would show in the result.
        return result if len(arguments) <= most and not keywords and {*arguments} <= {INT, FLOAT} else None
    sizes: Sequence[Type] = ()
    if name in ("rand", "randn"):
        arguments, sizes = (arguments, ()) if keywords else ((), arguments)
    elif [*keywords] == ["size"] or (len(arguments) == most + 1 and not keywords):
        *arguments, size = arguments
        sizes = size.items if isinstance(size, TupleType) and size.items else [size]
    elif keywords:
        return None
    kinds = "iu" if name in ("randint", "integers") else "iuf"
    if len(arguments) > most or not _are_scalars(arguments, kinds) or not _are_scalars(sizes, "iu"):
        return None
    if not sizes or not isinstance(result, ScalarType):
        return result
    is_long = result == INT and cls is sys.modules["numpy.random"].RandomState  # C's long has 32 bits on Windows.
    return ArrayType(np.dtype("long") if is_long else result.dtype, (None,) * len(sizes))


def _are_scalars(types: Sequence[Type], kinds: str) -> bool:
    return all(isinstance(each, ScalarType) and each.dtype.kind in kinds for each in types)


def _draws(cls: type | None) -> dict[str, tuple[Type, int]]:
    numpy_random = sys.modules.get("numpy.random")
    if cls is random.Random:
        return dict(_PYTHON_DRAWS)
    if numpy_random and cls is numpy_random.RandomState:
        return dict(_LEGACY_DRAWS)
    if numpy_random and cls is numpy_random.Generator:
        return {**_SHARED_DRAWS, "integers": (ScalarType(np.int64), 2)}
    return {}


def generator_of(function: object) -> object:
    """Return the hidden generator of a function such as `random.random` or `np.random.rand`, or None."""
    for name in "random", "numpy.random":
        module = vars(sys.modules[name]) if name in sys.modules else {}
        if any(module.get(draw) is function for draw in METHOD_NAMES if draw in module):
            return getattr(function, "__self__", None)
    return None


def is_patched(generator: object) -> bool:
    return not METHOD_NAMES.isdisjoint(getattr(generator, "__dict__", ()))
