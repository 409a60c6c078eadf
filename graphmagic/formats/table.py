"""The one table of the operations that have a name of their own in MindIR or ONNX.

Where a format lacks a name, the `formula` is written instead. Both writers and the MindIR reader go by this table.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.primitives.reductions import in_rows
from graphmagic.primitives.symbols import Array, Axes, call


@dataclass(frozen=True)
class Interchange:
    """`name` is the primitive's. `mindir` is written as its first word, and read from any of them."""

    name: str
    mindir: str = ""
    onnx: str = ""
    formula: Callable[..., object] | None = None
    on_bools: Callable[..., object] | None = None  # Neither format does arithmetic on bools.
    on_doubles: Callable[..., object] | None = None  # For ONNX, where onnxruntime has no kernel for float64.
    on_integers: Callable[..., object] | None = None  # For ONNX, where onnxruntime computes in doubles.
    read_as: Callable[..., object] | None = None  # An operator, which is quicker on scalars than the ufunc.

    def name_in(self, file_format: str) -> str:
        return self.onnx if file_format == "ONNX" else self.mindir.partition(" ")[0]


def _log1p(x: Array) -> Array:
    """The quotient cancels the error of rounding `1 + x`."""
    u = 1 + x
    return np.where(u == 1, x, np.where(u - 1 == x, np.log(u), np.log(u) * (x / (u - 1))))


def _expm1(x: Array) -> Array:
    u = np.exp(x)
    return np.where(u == 1, x, np.where(np.abs(x) > 0.5, u - 1, (u - 1) * (x / np.log(u))))


def _is_negative(x: Array) -> Any:
    return (x < 0) | (1 / x < 0)


def _arctan2(y: Array, x: Any) -> Array:
    slope = np.where(y == 0, 0, np.where(np.abs(y) == np.abs(x), 1, np.abs(y) / np.abs(x)))
    angle = np.arctan(np.where(np.isnan(x), x, slope))
    return np.copysign(np.where(_is_negative(x), math.pi - angle, angle), y)


def _hypot(x: Array, y: Array) -> Array:
    large, small = np.maximum(np.abs(x), np.abs(y)), np.minimum(np.abs(x), np.abs(y))
    length = large * np.sqrt(1 + np.square(np.where(small == large, 1, small / large)))
    return np.where(np.isinf(x) | np.isinf(y), math.inf, length)


def _logaddexp(x: Array, y: Array) -> Array:
    return np.maximum(x, y) + np.log1p(np.exp(-np.abs(np.where(x == y, 0, x - y))))


def _arctan(x: Array) -> Array:
    """One step of refinement triples the digits of float32's answer."""
    near = np.minimum(np.maximum(x, -1e30), 1e30)
    guess = np.arctan(near.astype(np.float32)).astype(float)
    sine, cosine = np.sin(guess), np.cos(guess)
    return guess + (near * cosine - sine) / (cosine + near * sine)


def _other_side(x: Array) -> Array:
    return np.sqrt((1 - x) * (1 + x))


def _sinh(x: Array) -> Array:
    return (np.expm1(x) - np.expm1(-x)) / 2


def _arcsinh(x: Array) -> Array:
    size = np.abs(x)
    small = np.log1p(size + size * size / (1 + np.sqrt(1 + size * size)))
    return np.sign(x) * np.where(size > 1e9, np.log(size) + math.log(2), small)


def _arccosh(x: Array) -> Array:
    return np.where(x > 1e9, np.log(x) + math.log(2), np.log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1)))


def _erf(x: Array) -> Array:
    """A series with no terms that cancel. Past 6, the function rounds to 1."""
    near = np.minimum(np.maximum(x, -6), 6)
    square, total = near * near, 1.0
    for n in range(110, 0, -1):
        total = 1 + total * square * (2 / (2 * n + 1))
    return 2 / math.sqrt(math.pi) * near * np.exp(-square) * total


def _erfc(x: Array) -> Array:
    """From 2 on, `1 - erf(x)` has lost too much, and a continued fraction is quick."""
    far = np.maximum(x, 2)
    fraction = functools.reduce(lambda rest, n: far + n / 2 / rest, range(60, 0, -1), far)
    return np.where(x > 2, np.exp(-far * far) / math.sqrt(math.pi) / fraction, 1 - call("erf", x))


def _in_rows_after(first: int, x: Array, axis: Axes) -> Array:
    rows = in_rows(x, axis)[0]
    return np.concatenate((call(np.full, (*rows.shape[:-1], 1), first, dtype=x.dtype, like=x), rows), axis=-1)


def _integer_sum(x: Array, axis: Axes) -> Array:
    return np.cumsum(_in_rows_after(0, x, axis), axis=-1, dtype=x.dtype)[..., -1]


def _integer_product(x: Array, axis: Axes) -> Array:
    """Each round multiplies neighbours, and so halves the length."""
    rows = _in_rows_after(1, x, axis)
    for _ in range(rows.shape[-1].bit_length() if type(rows.shape[-1]) is int else 32):
        rows = np.concatenate((rows, np.ones_like(rows[..., :1])), axis=-1)
        rows = rows[..., :-1:2] * rows[..., 1::2]
    return rows[..., 0]


def integer_power(x: Array, exponent: Array, bits: int) -> Array:
    """By squaring, for each bit of the exponent. onnxruntime's own goes through a double."""
    result = np.ones_like(x * exponent)
    for _ in range(bits):
        result, x, exponent = result * ((x - 1) * (exponent & 1) + 1), x * x, exponent // 2
    return result


def _power_of_two(count: Array, limit: int) -> tuple[Array, Array]:
    """Return whether each count is below the limit, and if so its power of two."""
    fits = (count >= 0) & (count < limit)
    powers = np.left_shift(1, np.arange(limit, dtype=count.dtype))
    return fits, call("getitem", powers, np.where(fits, count, 0).astype(np.int64))


def _left_shift(x: Array, count: Array) -> Array:
    fits, power = _power_of_two(count, 8 * x.dtype.itemsize)
    return np.where(fits, x * power, 0)


def _right_shift(x: Array, count: Array) -> Array:
    fits, power = _power_of_two(count, 8 * x.dtype.itemsize - (x.dtype.kind == "i"))
    return np.where(fits, x // power, -(x < 0).astype(x.dtype))


def _same(x: Array) -> Array:
    return x


def _on_bytes(function: np.ufunc) -> Callable[..., object]:
    return lambda *operands: function(*(operand.astype(np.int32) for operand in operands))


def _by_name(*rows: Interchange) -> dict[str, Interchange]:
    return {row.name: row for row in rows}


ELEMENTWISE = _by_name(
    Interchange("add", "Add", "Add", on_bools=np.logical_or, read_as=operator.add),
    Interchange("subtract", "Sub", "Sub", read_as=operator.sub),
    Interchange("multiply", "Mul Muls", "Mul", on_bools=np.logical_and, read_as=operator.mul),
    Interchange("divide", "Div Divs", "Div", read_as=operator.truediv),
    Interchange("floor_divide", "FloorDiv FloorDivScalar", "Div", read_as=operator.floordiv),
    Interchange(
        "remainder",
        "FloorMod RemainderTensorTensor RemainderTensorScalar RemainderScalarTensor",
        "Mod",
        read_as=operator.mod,
    ),
    Interchange("fmod", "Mod FmodTensor FmodScalar", "Mod"),
    Interchange("power", "Pow PowTensorScalar PowScalarTensor", "Pow", read_as=operator.pow),
    Interchange("negative", "Neg", "Neg", read_as=operator.neg),
    Interchange("positive", formula=_same),
    Interchange("absolute", "Abs", "Abs", on_bools=_same, read_as=abs),
    Interchange("fabs", formula=np.absolute),
    Interchange("sign", "Sign", "Sign", on_integers=lambda x: (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
    Interchange("copysign", formula=lambda x, y: np.where(_is_negative(y), -np.abs(x), np.abs(x))),
    Interchange("signbit", formula=_is_negative),
    Interchange("heaviside", formula=lambda x, at_zero: np.where(x == 0, at_zero, np.maximum(np.sign(x), 0))),
    Interchange("float_power", formula=np.power),
    Interchange("square", "Square", formula=lambda x: x * x),
    Interchange("sqrt", "Sqrt", "Sqrt"),
    Interchange("cbrt", formula=lambda x: np.copysign(np.power(np.abs(x), 1 / 3), x)),
    Interchange("reciprocal", "Reciprocal", "Reciprocal"),
    Interchange("hypot", formula=_hypot),
    Interchange("exp", "Exp", "Exp"),
    Interchange("exp2", formula=lambda x: np.power(2, x)),
    Interchange("expm1", "Expm1", formula=_expm1),
    Interchange("log", "Log", "Log"),
    Interchange("log2", formula=lambda x: np.log(x) / math.log(2)),
    Interchange("log10", formula=lambda x: np.log(x) / math.log(10)),
    Interchange("log1p", "Log1p", formula=_log1p),
    Interchange("logaddexp", formula=_logaddexp),
    Interchange("logaddexp2", formula=lambda x, y: np.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2)),
    Interchange("erf", "Erf", "Erf", on_doubles=_erf),
    Interchange("erfc", "Erfc", formula=_erfc),
    Interchange("sin", "Sin", "Sin"),
    Interchange("cos", "Cos", "Cos"),
    Interchange("tan", "Tan", "Tan", on_doubles=lambda x: np.sin(x) / np.cos(x)),
    Interchange("arcsin", "Asin AsinExt", "Asin", on_doubles=lambda x: np.arctan(x / _other_side(x))),
    Interchange("arccos", "ACos AcosExt", "Acos", on_doubles=lambda x: np.arctan2(_other_side(x), x)),
    Interchange("arctan", "Atan AtanExt", "Atan", on_doubles=_arctan),
    Interchange("arctan2", "Atan2 Atan2Ext", formula=_arctan2),
    Interchange("sinh", "Sinh", "Sinh", on_doubles=_sinh),
    Interchange("cosh", "Cosh", "Cosh", on_doubles=lambda x: (np.exp(x) + np.exp(-x)) / 2),
    Interchange("tanh", "Tanh", "Tanh"),
    Interchange("arcsinh", "Asinh AsinhExt", "Asinh", on_doubles=_arcsinh),
    Interchange("arccosh", "Acosh AcoshExt", "Acosh", on_doubles=_arccosh),
    Interchange("arctanh", "Atanh", "Atanh", on_doubles=lambda x: (np.log1p(x) - np.log1p(-x)) / 2),
    Interchange("deg2rad", formula=lambda x: x * (math.pi / 180)),
    Interchange("radians", formula=np.deg2rad),
    Interchange("rad2deg", formula=lambda x: x * (180 / math.pi)),
    Interchange("degrees", formula=np.rad2deg),
    Interchange("floor", "Floor", "Floor"),
    Interchange("ceil", "Ceil", "Ceil"),
    Interchange("trunc", "Trunc", formula=lambda x: np.where(x < 0, np.ceil(x), np.floor(x))),
    Interchange("rint", "Rint", "Round"),
    Interchange("maximum", "Maximum", "Max", on_bools=np.logical_or),
    Interchange("minimum", "Minimum", "Min", on_bools=np.logical_and),
    Interchange("fmax", formula=lambda x, y: np.where((x >= y) | (y != y), x, y)),
    Interchange("fmin", formula=lambda x, y: np.where((x <= y) | (y != y), x, y)),
    Interchange("clip", formula=lambda x, low, high: np.minimum(np.maximum(x, low), high)),
    Interchange("equal", "Equal EqScalar", "Equal", read_as=operator.eq),
    Interchange("not_equal", "NotEqual", formula=lambda x, y: np.logical_not(x == y), read_as=operator.ne),
    Interchange("less", "Less LessScalar", "Less", on_bools=_on_bytes(np.less), read_as=operator.lt),
    Interchange("less_equal", "LessEqual", "LessOrEqual", on_bools=_on_bytes(np.less_equal), read_as=operator.le),
    Interchange("greater", "Greater", "Greater", on_bools=_on_bytes(np.greater), read_as=operator.gt),
    Interchange(
        "greater_equal",
        "GreaterEqual GreaterEqualScalar",
        "GreaterOrEqual",
        on_bools=_on_bytes(np.greater_equal),
        read_as=operator.ge,
    ),
    Interchange("isnan", "IsNan", "IsNaN"),
    Interchange("isinf", "IsInf", formula=lambda x: np.abs(x) == math.inf),
    Interchange("isfinite", "IsFinite", formula=lambda x: np.abs(x) < math.inf),
    Interchange("logical_and", "LogicalAnd", "And"),
    Interchange("logical_or", "LogicalOr", "Or"),
    Interchange("logical_xor", "LogicalXor", "Xor"),
    Interchange("logical_not", "LogicalNot", "Not"),
    Interchange("bitwise_and", "BitwiseAnd BitwiseAndTensor BitwiseAndScalar", "BitwiseAnd", on_bools=np.logical_and),
    Interchange("bitwise_or", "BitwiseOr BitwiseOrTensor BitwiseOrScalar", "BitwiseOr", on_bools=np.logical_or),
    Interchange("bitwise_xor", "BitwiseXor BitwiseXorTensor BitwiseXorScalar", "BitwiseXor", on_bools=np.logical_xor),
    Interchange("invert", "Invert BitwiseNot", "BitwiseNot", on_bools=np.logical_not),
    Interchange("left_shift", "LeftShift", formula=_left_shift),
    Interchange("right_shift", "RightShift", formula=_right_shift),
    Interchange("stop_gradient", "StopGradient", "Identity"),
)

REDUCTIONS = _by_name(
    Interchange("sum", "ReduceSum", "ReduceSum", on_integers=_integer_sum),
    Interchange("prod", "ReduceProd", "ReduceProd", on_integers=_integer_product),
    Interchange("mean", "ReduceMean", "ReduceMean"),
    Interchange("max", "ReduceMax", "ReduceMax"),
    Interchange("min", "ReduceMin", "ReduceMin"),
    Interchange("any", "ReduceAny", formula=lambda x, **axes: np.sum(x, **axes) > 0),
    Interchange("all", "ReduceAll", formula=lambda x, **axes: np.sum(np.logical_not(x), **axes) == 0),
)
