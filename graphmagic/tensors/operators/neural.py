"""Activations and losses."""

import math
from typing import Any

import numpy as np

from graphmagic.ir.types import ArrayType
from graphmagic.primitives import table
from graphmagic.primitives.shapes import requested_shape
from graphmagic.primitives.symbols import Array, call
from graphmagic.tensors.dtypes import as_float, promote
from graphmagic.tensors.operators.indexing import gather_elements, not_wrapped
from graphmagic.tensors.table import eager, operator

REDUCTIONS = ("mean", "sum", "none")


@operator("ReLU")
def relu(input: Array) -> Array:
    return np.where(input <= 0, 0, input)


@operator("ReLU6", methods="")
def relu6(x: Array) -> Array:
    return np.where(x >= 6, 6, relu(x))


@operator(methods="")
def leaky_relu(input: Array, alpha: float = 0.2) -> Array:
    input = as_float(input)
    return np.where(input <= 0, input * alpha, input)


@operator("Elu", methods="", options="alpha")
def elu(input_x: Array, alpha: float = 1.0) -> Array:
    x = as_float(input_x)
    is_positive = x > 0
    return np.where(is_positive, x, np.expm1(np.where(is_positive, 0, x)) * alpha)


@operator("Softplus", methods="")
def softplus(input: Array) -> Array:
    return np.logaddexp(as_float(input), 0)


@operator("Sigmoid")
def sigmoid(input: Array) -> Array:
    return np.exp(-softplus(-as_float(input)))


@operator("SiLU", methods="")
def silu(x: Array) -> Array:
    return as_float(x) * sigmoid(x)


@operator("GeLU", methods="")
def gelu(input: Array, approximate: str = "tanh") -> Array:
    """The form with tanh."""
    if approximate != "tanh":
        raise NotImplementedError("gelu only has its tanh form: pass approximate='tanh'")
    x = as_float(input)
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


def _shifted(logits: Array, axis: int) -> Array:
    logits = as_float(logits)
    return logits - call("stop_gradient", np.max(logits, axis=axis, keepdims=True))


@operator("Softmax", options="axis")
def softmax(input: Array, axis: int = -1) -> Array:
    powers = np.exp(_shifted(input, axis))
    return powers / np.sum(powers, axis=axis, keepdims=True)


@operator("LogSoftmax", options="axis")
def log_softmax(logits: Array, axis: int = -1) -> Array:
    shifted = _shifted(logits, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


@operator("BiasAdd", methods="")
def bias_add(input_x: Array, bias: Array) -> Array:
    """Add a bias along axis 1."""
    return np.add(*promote(input_x, bias.reshape((-1, *[1] * (input_x.ndim - 2)))))


@operator("Dense", methods="")
def dense(input: Array, weight: Array, bias: Array | None = None) -> Array:
    """`input @ weight.T + bias`."""
    input, weight = promote(input, weight)
    product = np.matmul(input, weight.T)
    return product if bias is None else np.add(*promote(product, bias))


def check_reduction(reduction: str) -> None:
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction must be one of {', '.join(REDUCTIONS)}, not {reduction!r}")


def _reduced(losses: Any, reduction: str) -> object:
    check_reduction(reduction)
    return losses if reduction == "none" else np.mean(losses) if reduction == "mean" else np.sum(losses)


@operator(methods="")
def mse_loss(input: Array, target: Array, reduction: str = "mean") -> object:
    return _reduced(np.square(np.subtract(*promote(input, target, floating=True))), reduction)


@operator(methods="")
def l1_loss(input: Array, target: Array, reduction: str = "mean") -> object:
    return _reduced(np.absolute(np.subtract(*promote(input, target, floating=True))), reduction)


@operator(methods="")
def cross_entropy(input: Array, target: Array, *, reduction: str = "mean") -> Any:
    """Classes lie along axis 1, or axis 0 of a single example. `target` holds class indices or probabilities."""
    axis = min(1, input.ndim - 1)
    scores = log_softmax(input, axis)
    if target.dtype.kind == "f":
        return _reduced(-np.sum(np.multiply(*promote(scores, target)), axis=axis), reduction)
    expected = (*input.shape[:axis], *input.shape[axis + 1 :])
    if target.ndim != len(expected):
        raise ValueError(f"class indices need rank {len(expected)} for these logits, not {target.ndim}")
    for wanted, size in zip(expected, target.shape, strict=True):
        call(
            "require",
            wanted == size,
            wanted,
            size,
            error="ValueError",
            message="there are {} rows of logits but {} labels",
        )
    labels = np.expand_dims(not_wrapped(target, input.shape[axis]), axis)
    return _reduced(-np.squeeze(gather_elements(scores, axis, labels), axis=axis), reduction)


def _uniform_for(key: np.integer, shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(int(key)).random(shape, np.float32)


# The key alone decides the draws, so the backward pass can compute them again.
_UNIFORM = table.Primitive(
    "dropout",
    evaluate=_uniform_for,
    infer=lambda key, shape: ArrayType(np.dtype(np.float32), requested_shape(shape)),
    gradient=(None,),
)


@eager
def dropped(input: Array, key: Array, p: float) -> Array:
    """Set each element to zero with probability `p`, and scale the others to keep the mean."""
    x = as_float(input)
    return x * (call(_UNIFORM, key, x.shape) >= p) * (1 / (1 - p))
