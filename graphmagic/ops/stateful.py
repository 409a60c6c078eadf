"""The operators that keep state in Parameters. A graph compiles these from their source."""

from typing import Any

from graphmagic.ops.updates import assign_add
from graphmagic.tensors.operators.neural import dropped
from graphmagic.tensors.parameter import assign
from graphmagic.tensors.sampling import dropout_key
from graphmagic.tensors.table import FUNCTIONS

_mean, _rsqrt = FUNCTIONS["mean"], FUNCTIONS["rsqrt"]


def dropout(input: Any, p: float = 0.5, training: bool = True) -> Any:
    """Set each element to zero with probability `p`, and scale the others to keep the mean."""
    if not 0 <= p < 1:
        raise ValueError(f"the probability of dropping must be from 0 up to 1, not {p}")
    if not training or p == 0:
        return input
    return dropped(input, assign_add(dropout_key, 1), p)


def batch_norm(
    input_x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any,
    bias: Any,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Normalise each channel along axis 1. Training uses the batch's statistics, and moves the running ones."""
    axes, shape = (0, *range(2, input_x.ndim)), (-1, *[1] * (input_x.ndim - 2))
    if not training:
        centred, variance = input_x - running_mean.reshape(shape), running_var
    else:
        mean = _mean(input_x, axes)
        centred = input_x - mean.reshape(shape)
        variance, count = _mean(centred * centred, axes), input_x.size // input_x.shape[1]
        assign(running_mean, (1 - momentum) * running_mean + momentum * mean)
        assign(running_var, (1 - momentum) * running_var + momentum * count / max(count - 1, 1) * variance)
    return centred * (weight * _rsqrt(variance + eps)).reshape(shape) + bias.reshape(shape)
