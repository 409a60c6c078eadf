"""The dtypes, which are NumPy's own, and the rules by which tensors of different dtypes combine."""

import functools
from typing import Any

import numpy as np

from graphmagic.ir.observed import plain_dtype
from graphmagic.primitives.symbols import Symbol, call, parts

bool_ = np.dtype(bool)
int8, int16, int32, int64 = map(np.dtype, ("int8", "int16", "int32", "int64"))
uint8, uint16, uint32, uint64 = map(np.dtype, ("uint8", "uint16", "uint32", "uint64"))
float16, float32, float64 = map(np.dtype, ("float16", "float32", "float64"))
complex64, complex128 = map(np.dtype, ("complex64", "complex128"))

_DEFAULTS = {bool: bool_, int: int64, float: float32, complex: complex64}
_CATEGORIES = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def as_dtype(requested: Any) -> np.dtype:
    dtype = plain_dtype(np.dtype(requested).newbyteorder("="))
    if dtype is None:
        raise TypeError(f"a Tensor holds booleans or numbers, not {np.dtype(requested)}")
    return np.dtype(dtype.name)


def kind_of(operand: Any) -> Any:
    """Return an operand's dtype, or the class of a Python number, which takes on the dtype of the other operands."""
    cls = type(operand)
    if cls is Symbol:
        type_ = operand.value.type
        return type_.cls if getattr(type_, "is_python", False) else type_.dtype
    if cls in _DEFAULTS:
        return cls
    if not isinstance(operand, np.ndarray | np.generic):
        raise TypeError(f"expected a Tensor or a number, not {cls.__name__}")
    return operand.dtype


def dtype_of(operand: object) -> np.dtype:
    kind = kind_of(operand)
    return _DEFAULTS[kind] if type(kind) is type else kind


@functools.lru_cache(maxsize=None, typed=True)
def _common(*kinds: Any) -> np.dtype:
    """The highest category wins, and its widest tensor. With no tensor in that category, it is the default dtype."""
    dtypes = [_DEFAULTS[kind] if type(kind) is type else kind for kind in kinds]
    top = max(_CATEGORIES[dtype.kind] for dtype in dtypes)
    strong = [kind for kind in kinds if type(kind) is not type and _CATEGORIES[kind.kind] >= min(top, 2)]
    if top == 3 or not strong:
        strong.append(next(each for each in _DEFAULTS.values() if _CATEGORIES[each.kind] == top))
    return np.result_type(*strong)


def cast(operand: Any, dtype: np.dtype) -> Any:
    if type(operand) in _DEFAULTS:
        return np.array(operand, dtype)[()]
    kind = kind_of(operand)
    return operand if type(kind) is not type and kind == dtype else operand.astype(dtype)


def _as_one(operand: object) -> Any:
    """A tuple or a list counts as the Tensor that it would make."""
    if type(operand) not in (tuple, list):
        return operand
    items = parts(operand)
    return call(np.array, operand, dtype=_common(*map(kind_of, items)) if items else float32)


def promote(*operands: object, floating: bool = False) -> list[Any]:
    """Cast operands to one dtype, which `floating` makes a float at least."""
    operands = tuple(map(_as_one, operands))
    kinds = [*map(kind_of, operands)]
    dtype = _common(*kinds, float) if floating else _common(*kinds)
    has_tensor = any(type(kind) is not type for kind in kinds)
    return [
        operand if kind is dtype or (has_tensor and type(kind) is type) else cast(operand, dtype)
        for operand, kind in zip(operands, kinds, strict=True)
    ]


def as_float(operand: object) -> Any:
    return promote(operand, floating=True)[0]
