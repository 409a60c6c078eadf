"""How long NumPy's inner loops take here. That differs a hundredfold between functions and between processors."""

import contextlib
import ctypes
import functools
import timeit

import numpy as np

from graphmagic.ir.reasons import Unsupported
from graphmagic.native.host.numpy_internals import symbol_for_address
from graphmagic.primitives.inference import attempt

LEAST_COST, MOST_COST = 12, 1000  # For one element, in the launcher's tenths of a nanosecond.
SAMPLE_SIZE, SECONDS_PER_CALL = 512, 1e-6

_words: list[ctypes.c_int64] = []


@functools.cache
def symbol_for_cost(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> str:
    """Name a word that holds it. As a constant in the code, it would keep the cache from finding that code again."""
    samples = [np.linspace(1.1, 2.9, SAMPLE_SIZE).astype(dtype) for dtype in dtypes[:-1]]
    cost = 0
    with contextlib.suppress(Unsupported):
        seconds = min(attempt(timeit.repeat, functools.partial(ufunc, *samples), repeat=3, number=1))
        cost = int((seconds - SECONDS_PER_CALL) / SAMPLE_SIZE * 1e10)
    _words.append(word := ctypes.c_int64(min(max(cost, LEAST_COST), MOST_COST)))
    return symbol_for_address(f"cost.{ufunc.__name__}.{''.join(each.char for each in dtypes)}", ctypes.addressof(word))
