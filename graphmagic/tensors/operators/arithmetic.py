"""Element-wise arithmetic, comparisons and matrix products."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.primitives import elementwise
from graphmagic.primitives.symbols import Array, call
from graphmagic.tensors.dtypes import as_dtype, as_float, cast, dtype_of, promote
from graphmagic.tensors.table import operator


def _from_ufunc(ufunc: np.ufunc, functions: str, classes: str, special: str = "", floating: bool = False) -> None:
    kinds = "f" if floating else "fiu"

    def unary(input: Array) -> Array:
        return ufunc(*promote(input, floating=floating))

    def binary(input: Array, other: Array) -> Array:
        if type(input) is np.ndarray and (kind := input.dtype.kind) in kinds:
            cls = type(other)
            if cls is int or (cls is float and kind == "f") or (cls is np.ndarray and other.dtype is input.dtype):
                return ufunc(input, other)  # The usual case of an eager call has nothing to promote.
        return ufunc(*promote(input, other, floating=floating))

    compute: Any = unary if ufunc.nin == 1 else binary
    compute.__name__ = compute.__qualname__ = functions.split()[0]
    compute.__doc__ = f"`np.{ufunc.__name__}` on tensors."
    operator(classes, functions=functions, special=special)(compute)


_from_ufunc(np.add, "add", "Add", "add")
_from_ufunc(np.subtract, "sub subtract", "Sub", "sub")
_from_ufunc(np.multiply, "mul multiply", "Mul", "mul")
_from_ufunc(np.divide, "div divide true_divide", "Div RealDiv", "truediv", floating=True)
_from_ufunc(np.floor_divide, "floor_div floor_divide", "FloorDiv", "floordiv")
_from_ufunc(np.remainder, "remainder floor_mod", "FloorMod", "mod")
_from_ufunc(np.fmod, "fmod", "Mod")
_from_ufunc(np.power, "pow", "Pow", "pow")
_from_ufunc(np.maximum, "maximum", "Maximum")
_from_ufunc(np.minimum, "minimum", "Minimum")
_from_ufunc(np.arctan2, "atan2", "Atan2", floating=True)
_from_ufunc(np.logaddexp, "logaddexp", "", floating=True)
_from_ufunc(np.equal, "equal eq", "Equal", "eq")
_from_ufunc(np.not_equal, "not_equal ne", "NotEqual", "ne")
_from_ufunc(np.less, "less lt", "Less", "lt")
_from_ufunc(np.less_equal, "less_equal le", "LessEqual", "le")
_from_ufunc(np.greater, "greater gt", "Greater", "gt")
_from_ufunc(np.greater_equal, "greater_equal ge", "GreaterEqual", "ge")
_from_ufunc(np.bitwise_and, "bitwise_and", "BitwiseAnd", "and")
_from_ufunc(np.bitwise_or, "bitwise_or", "BitwiseOr", "or")
_from_ufunc(np.bitwise_xor, "bitwise_xor", "BitwiseXor", "xor")
_from_ufunc(np.invert, "invert", "Invert", "invert")
_from_ufunc(np.logical_and, "logical_and", "LogicalAnd")
_from_ufunc(np.logical_or, "logical_or", "LogicalOr")
_from_ufunc(np.logical_xor, "logical_xor", "LogicalXor")
_from_ufunc(np.logical_not, "logical_not", "LogicalNot")
_from_ufunc(np.negative, "neg negative", "Neg", "neg")
_from_ufunc(np.positive, "positive", "", "pos")
_from_ufunc(np.absolute, "abs absolute", "Abs", "abs")
_from_ufunc(np.square, "square", "Square")
_from_ufunc(np.sign, "sign", "Sign")
_from_ufunc(np.isnan, "isnan", "IsNan")
_from_ufunc(np.isinf, "isinf", "IsInf")
_from_ufunc(np.isfinite, "isfinite", "IsFinite")
_FLOATING = "sqrt reciprocal exp expm1 log log1p log2 log10 sin cos tan sinh cosh tanh"
for _name in _FLOATING.split():
    _from_ufunc(getattr(np, _name), _name, _name.capitalize(), floating=True)
for _name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]:
    _from_ufunc(
        getattr(np, f"arc{_name}"), f"a{_name} arc{_name}", "ACos" if _name == "cos" else f"A{_name}", floating=True
    )


def _rounded(ufunc: np.ufunc, input: Array) -> Array:
    return ufunc(as_float(input)) if dtype_of(input).kind == "f" else astype(input, dtype_of(input))


@operator("Floor")
def floor(input: Array) -> Array:
    return _rounded(np.floor, input)


@operator("Ceil")
def ceil(input: Array) -> Array:
    return _rounded(np.ceil, input)


@operator("Round", special="round")
def round_(input: Array) -> Array:
    return _rounded(np.rint, input)


@operator("Rsqrt")
def rsqrt(input: Array) -> Array:
    return np.reciprocal(np.sqrt(as_float(input)))


@operator("Cast", functions="cast", methods="astype to")
def astype(input: Array, dtype: DTypeLike) -> Array:
    return input.astype(as_dtype(dtype)) if hasattr(input, "astype") else cast(input, as_dtype(dtype))


for _method, _dtype in {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "bool": "bool",
}.items():
    operator(functions="", methods=_method)(functools.wraps(astype)(functools.partial(astype, dtype=_dtype)))


@operator("Identity", functions="identity", methods="copy clone value")
def copy(input: Array) -> Any:
    return astype(input, dtype_of(input))


@operator("StopGradient", methods="")
def stop_gradient(value: object) -> object:
    """Return the same values, through which no gradient flows."""
    return tuple(map(stop_gradient, value)) if type(value) is tuple else call(elementwise.stop_gradient, value)


@operator("AddN", methods="")
def addn(x: Sequence[Array]) -> Array:
    return functools.reduce(np.add, promote(*x)) if len(x) > 1 else copy(x[0])


@operator("Select", functions="where select", methods="")
def where(condition: Array, input: Any, other: object) -> Array:
    return np.where(condition, *promote(input, other))


@operator("MaskedFill")
def masked_fill(input_x: Array, mask: Array, value: object) -> Array:
    return np.where(mask, cast(value, input_x.dtype), input_x)


@operator(functions="clamp clip clip_by_value", methods="clamp clip")
def clamp(input: Array, min: object = None, max: object = None) -> Array:
    if min is None and max is None:
        raise ValueError("clamp needs a min or a max")
    input = input if min is None else np.maximum(*promote(input, min))
    return input if max is None else np.minimum(*promote(input, max))


@operator(functions="matmul mm bmm", special="matmul")
def matmul(input: Array, other: Array) -> Array:
    return np.matmul(*promote(input, other))


@operator("MatMul BatchMatMul", functions="", options="transpose_a transpose_b")
def _transposed_product(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return matmul(np.swapaxes(a, -1, -2) if transpose_a else a, np.swapaxes(b, -1, -2) if transpose_b else b)


@operator()
def dot(input: Array, other: Array) -> Array:
    return np.dot(*promote(input, other))


@operator()
def outer(input: Array, vec2: object) -> Array:
    return np.outer(*promote(input, vec2))


@operator(methods="")
def einsum(equation: str, *operands: object) -> object:
    return np.einsum(equation, *promote(*operands))
