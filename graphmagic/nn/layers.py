"""Layers and activations."""

import math
from collections.abc import Sequence
from typing import Any

from graphmagic import ops
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.initializers import initializer
from graphmagic.tensors.parameter import Parameter
from graphmagic.tensors.sampling import uniform


class Identity(Cell):
    def construct(self, x: object) -> Any:
        return x


class ReLU(Cell):
    def construct(self, x: object) -> Any:
        return ops.relu(x)


class ReLU6(Cell):
    def construct(self, x: object) -> Any:
        return ops.relu6(x)


class Sigmoid(Cell):
    def construct(self, x: object) -> Any:
        return ops.sigmoid(x)


class Tanh(Cell):
    def construct(self, x: object) -> Any:
        return ops.tanh(x)


class GELU(Cell):
    def construct(self, x: object) -> Any:
        return ops.gelu(x)


class SiLU(Cell):
    def construct(self, x: object) -> Any:
        return ops.silu(x)


class LeakyReLU(Cell):
    def __init__(self, alpha: float = 0.2) -> None:
        self.alpha = alpha

    def construct(self, x: object) -> Any:
        return ops.leaky_relu(x, self.alpha)


class ELU(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def construct(self, x: object) -> Any:
        return ops.elu(x, self.alpha)


class Softmax(Cell):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def construct(self, x: object) -> Any:
        return ops.softmax(x, self.axis)


class LogSoftmax(Softmax):
    def construct(self, x: object) -> Any:
        return ops.log_softmax(x, self.axis)


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: object) -> Any:
        return ops.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


_ACTIVATIONS = {
    cls.__name__.lower(): cls for cls in (ReLU, ReLU6, Sigmoid, Tanh, GELU, SiLU, LeakyReLU, ELU, Softmax, LogSoftmax)
}


class Dense(Cell):
    """`activation(x @ weight.T + bias)`. By default the weights start uniform within `1 / sqrt(in_channels)`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: object = None,
        bias_init: object = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = float32,
    ) -> None:
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"Dense needs at least one channel each way, not {in_channels} and {out_channels}")
        if isinstance(activation, str) and activation.lower() not in _ACTIVATIONS:
            raise ValueError(f"there is no activation {activation!r}; the names are {', '.join(_ACTIVATIONS)}")

        def weights(init: object, *shape: int) -> Parameter:
            return Parameter(
                initializer(uniform(1 / math.sqrt(in_channels), shape) if init is None else init, shape, dtype)
            )

        self.in_channels, self.out_channels, self.has_bias = in_channels, out_channels, has_bias
        self.weight = weights(weight_init, out_channels, in_channels)
        self.bias = weights(bias_init, out_channels) if has_bias else None
        self.activation = _ACTIVATIONS[activation.lower()]() if isinstance(activation, str) else activation

    def construct(self, x: object) -> Any:
        x = ops.dense(x, self.weight, self.bias)
        return x if self.activation is None else self.activation(x)

    def _summary(self) -> str:
        return f"{self.in_channels}, {self.out_channels}"


class Embedding(Cell):
    def __init__(
        self, vocab_size: int, embedding_size: int, *, embedding_table: object = "normal", dtype: Any = float32
    ) -> None:
        self.embedding_table = Parameter(initializer(embedding_table, (vocab_size, embedding_size), dtype))

    def construct(self, ids: Any) -> Any:
        return ops.gather(self.embedding_table, ids, 0)


class LayerNorm(Cell):
    """Normalises over the last axes, whose sizes are `normalized_shape`."""

    def __init__(self, normalized_shape: Sequence[int], *, epsilon: float = 1e-7, dtype: Any = float32) -> None:
        self.gamma = Parameter(initializer("ones", normalized_shape, dtype))
        self.beta = Parameter(initializer("zeros", normalized_shape, dtype))
        self.axes, self.epsilon = tuple(range(-self.gamma.ndim, 0)), epsilon

    def construct(self, x: object) -> Any:
        centred = x - ops.mean(x, self.axes, True)
        return centred * ops.rsqrt(ops.mean(centred * centred, self.axes, True) + self.epsilon) * self.gamma + self.beta
