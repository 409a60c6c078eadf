"""NumPy's functions on Tensors, as in `mindspore.numpy`. New numbers are float32 or int32 unless a dtype is given."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from graphmagic.primitives.symbols import Symbol, call, map_parts, parts
from graphmagic.tensors.dtypes import as_dtype
from graphmagic.tensors.table import eager

_NEW = "arange array asarray empty eye full identity linspace ones zeros"
_OTHERS = """all amax amin any append argmax argmin argsort around atleast_1d atleast_2d broadcast_to clip column_stack
    concatenate convolve copy correlate count_nonzero cumprod cumsum diag diagonal diff dot dstack einsum empty_like
    expand_dims flip fliplr flipud full_like hstack inner interp kron max mean median min moveaxis nansum ndim ones_like
    outer pad polyval prod ptp ravel repeat reshape roll round searchsorted shape size sort squeeze stack std sum
    swapaxes take tensordot tile trace transpose tril triu var vstack where zeros_like
    allclose array_equal array_split cross isclose meshgrid split take_along_axis unique"""
_UFUNCS = """abs absolute add arccos arccosh arcsin arcsinh arctan arctan2 arctanh bitwise_and bitwise_or bitwise_xor
    cbrt
    ceil copysign cos cosh deg2rad divide equal exp exp2 expm1 fabs floor floor_divide fmod greater greater_equal hypot
    invert isfinite isinf isnan less less_equal log log10 log1p log2 logaddexp logical_and logical_not logical_or
    logical_xor matmul maximum minimum mod multiply negative not_equal positive power rad2deg reciprocal remainder rint
    sign sin sinh sqrt square subtract tan tanh true_divide trunc"""
_DTYPES = "bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_CONSTANTS = "e inf nan newaxis pi"


def _on_tensors(name: str) -> Callable[..., Any]:
    function = getattr(np, name)
    narrower = {"float64": "float32", "complex128": "complex64"} | ({"int64": "int32"} if name in _NEW.split() else {})

    def compute(*arguments: Any, **keywords: Any) -> object:
        given = parts([arguments, [*keywords.values()]])
        dtypes = {_dtype_of(each) for each in given}
        is_stated = any(isinstance(each, np.dtype | type) for each in given) or keywords.get("dtype")

        def narrowed(result: Any) -> object:
            found = _dtype_of(result)
            return result if is_stated or found in dtypes or found not in narrower else result.astype(narrower[found])

        return map_parts(narrowed, call(function, *arguments, **keywords))

    compute.__name__ = compute.__qualname__ = name
    compute.__doc__ = f"`np.{name}` on Tensors."
    return eager(compute)


def _dtype_of(operand: object) -> str:
    """Return nothing for what is no Tensor."""
    is_tensor = isinstance(operand, Symbol) and not getattr(operand.value.type, "is_python", False)
    return cast(np.ndarray, operand).dtype.name if is_tensor or isinstance(operand, np.ndarray | np.generic) else ""


_NAMES: dict[str, object] = {name: _on_tensors(name) for name in f"{_NEW} {_OTHERS} {_UFUNCS}".split()}
_NAMES |= {name: as_dtype(getattr(np, name)) for name in _DTYPES.split()}
_NAMES |= {name: getattr(np, name) for name in _CONSTANTS.split()}
__all__ = sorted(_NAMES)


def __getattr__(name: str) -> Any:
    """They are no globals, since many would hide Python's own."""
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _NAMES[name]


def __dir__() -> list[str]:
    return __all__
