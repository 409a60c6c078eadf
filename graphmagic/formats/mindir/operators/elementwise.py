"""Arithmetic, comparisons and activations."""

import functools
import math
import operator
from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.operands import (
    as_dtype,
    as_float,
    as_number,
    as_tensor,
    is_tensor,
    promoted,
    promoted_tuple,
    require_tensor,
)
from graphmagic.formats.mindir.operators.table import OPERATORS, Operator, reads
from graphmagic.formats.table import ELEMENTWISE, Interchange
from graphmagic.primitives.symbols import Array, call


def _elementwise(row: Interchange) -> Operator:
    ufunc = getattr(np, row.name, None)
    takes_integers = any(loop[0] in "?lq" for loop in ufunc.types) if ufunc else row.name == "stop_gradient"
    is_inexact = not takes_integers or row.name in ("divide", "reciprocal")

    def compute(*operands: object) -> Any:
        if len(operands) != (ufunc.nin if ufunc else 1):
            raise TypeError("that is the wrong number of operands")
        same = promoted(*operands, inexact=is_inexact)
        # An operator on arrays would swap `x ** 2` for another ufunc.
        return row.read_as(*same) if row.read_as and not any(x.ndim for x in same) else call(row.name, *same)

    return compute


for _row in ELEMENTWISE.values():
    if _row.mindir:
        reads(_row.mindir)(_elementwise(_row))

add, subtract, multiply = OPERATORS["Add"], OPERATORS["Sub"], OPERATORS["Mul"]


def _scaled(other: Array, alpha: Any) -> Array:
    if type(alpha) in (int, float) and alpha == 1:
        return other
    return multiply(other, alpha) if is_tensor(other) else as_number(other) * as_number(alpha)


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


def _gelu(x: Array) -> Array:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


reads("AddExt AddScalar")(lambda x, other, alpha: add(x, _scaled(other, alpha)))
reads("SubExt SubScalar")(lambda x, other, alpha: subtract(x, _scaled(other, alpha)))
reads("AddN")(lambda tensors: functools.reduce(add, promoted_tuple(tensors)))
reads("Identity")(lambda x, stops_gradient=False: call("stop_gradient", x) if stops_gradient else require_tensor(x))
reads("Clone Contiguous TensorMove")(lambda x: require_tensor(x))
reads("Detach")(lambda x, sync=False: call("stop_gradient", require_tensor(x)))
reads("Cast")(lambda x, dtype, *, writer: as_tensor(writer, x, as_dtype(dtype)))
reads("Rsqrt")(lambda x: 1 / np.sqrt(as_float(x)))
reads("Exp2")(lambda x: np.exp2(as_float(x)))
reads("Log2")(lambda x: np.log2(as_float(x)))
reads("Log10")(lambda x: np.log10(as_float(x)))
reads("ReLU")(lambda x: np.where(require_tensor(x) <= 0, 0, x))
reads("ReLU6")(lambda x: np.minimum(np.maximum(require_tensor(x), 0), 6))
reads("LeakyReLUExt")(lambda x, slope: np.where(require_tensor(x) > 0, x, multiply(x, slope)))
reads("Elu EluExt")(lambda x, alpha: np.where(require_tensor(x) > 0, x, multiply(np.expm1(np.minimum(x, 0)), alpha)))
reads("Sigmoid")(lambda x: _sigmoid(as_float(x)))
reads("SiLU")(lambda x: x * _sigmoid(as_float(x)))
reads("GeLU")(lambda x: _gelu(as_float(x)))
reads("Softplus")(lambda x: np.logaddexp(as_float(x), 0))
reads("Select SelectV2")(lambda condition, x, y: np.where(require_tensor(condition), *promoted(x, y)))
reads("MaskedFill MaskedFillScalar")(
    lambda x, mask, value: np.where(require_tensor(mask), as_tensor(x.writer, value, x.dtype), x)
)


@reads("RealDiv")
def _real_divide(x: Array, y: object) -> Array:
    x, y = promoted(x, y)
    return x / y if x.dtype.kind in "fc" else (x - np.fmod(x, y)) // y


@reads("Round")
def _round(x: Array, decimals: int = 0) -> Array:
    if require_tensor(x).dtype.kind != "f":
        return x
    scale = 10.0 ** operator.index(decimals)
    return np.rint(x * scale) / scale if decimals else np.rint(x)


@reads("ClampScalar ClampTensor Hardtanh")
def _clamp(x: Array, low: Any, high: object) -> object:
    x = require_tensor(x) if low is None else np.maximum(*promoted(x, low))
    return x if high is None else np.minimum(*promoted(x, high))
