"""NumPy functions that change nothing and only ever warn through `np.errstate`.

Native code calls them as they are, without leaving its loop. One line adds another.
"""

from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.inference import constant, require_array
from graphmagic.primitives.table import Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter


def _pure(
    function: Any, operands: str, options: str = "", keywords: str = "", method: str = "", **details: Any
) -> Primitive:
    signature = Signature(operands, options, keywords)
    return define(
        Primitive(function.__name__, evaluate=function, signature=signature, **details), function, method=method
    )


_pure(np.nonzero, "a", method="nonzero")
_pure(np.flatnonzero, "a")
_pure(np.argwhere, "a")
_pure(np.sort, "a", "axis kind")
_pure(np.argsort, "a", "axis kind", method="argsort")
_pure(np.searchsorted, "a v", "side", method="searchsorted")
_pure(np.digitize, "x bins", "right")
_pure(np.bincount, "x0 / weights minlength")
_pure(np.diff, "a", "n axis")
_pure(np.round, "a", "decimals", method="round")
_pure(np.take, "a indices", "axis", method="take")
REPEAT = _pure(np.repeat, "a repeats", "axis", method="repeat", passes_saved=1)
_pure(np.tile, "A reps")
_pure(np.append, "arr values", "axis")
_pure(np.pad, "array pad_width", "mode", "constant_values")
_pure(np.triu, "m / k")
_pure(np.tril, "m / k")
_pure(np.diag, "v / k", makes_view=True)
_pure(np.trace, "a", "offset axis1 axis2", method="trace")
_pure(np.unique, "ar", "return_index return_inverse return_counts", is_folded_first=True)
_pure(np.meshgrid, "*", keywords="indexing sparse", is_folded_first=True)
_pure(np.cov, "m / y", "rowvar", warns_below=2, is_folded_first=True)
_pure(np.corrcoef, "x / y", "rowvar", warns_below=2, is_folded_first=True)
_pure(np.interp, "x xp fp")
_pure(np.convolve, "a v", "mode")
_pure(np.correlate, "a v", "mode")
_pure(np.polyval, "p x")
_pure(np.angle, "z", "deg")
_pure(np.sinc, "x")
_pure(np.array_equal, "a1 a2")
_pure(np.ascontiguousarray, "a", makes_view=True)
_pure(np.linalg.norm, "x", "ord axis keepdims")
for _transform in np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft:
    _pure(_transform, "a", keywords="axis norm")
for _in_two_dimensions in np.fft.fft2, np.fft.ifft2:
    _pure(_in_two_dimensions, "a", keywords="norm")


def ufunc_outer(writer: GraphWriter, ufunc: Elementwise, a: Value, b: Value) -> Value:
    """`np.add.outer(a, b)` and its kin give `a` a new axis for each of those of `b`."""
    if ufunc.ufunc is None or ufunc.ufunc.nin != 2 or not require_array(a).ndim:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "outer")
    return writer.apply(ufunc, writer.apply("getitem", a, constant((..., *[None] * require_array(b).ndim))), b)
