"""Initial weights."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.operators.shapes import as_shape
from graphmagic.tensors.sampling import generator, uniform
from graphmagic.tensors.tensor import Tensor

Shape = tuple[int, ...]


def _fans(shape: Shape) -> dict[str, int]:
    fan_in = max(1, math.prod(shape[1:]) if shape[1:] else math.prod(shape))
    return {"fan_in": fan_in, "fan_out": max(1, math.prod(shape[:1] + shape[2:]))}


class Initializer:
    """A scheme of one's own defines `_initialize`, which fills an array."""

    def __init__(self, **settings: object) -> None:
        pass

    def values(self, shape: Shape) -> np.ndarray:
        self._initialize(array := np.zeros(shape))
        return array

    def _initialize(self, arr: np.ndarray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define `_initialize`")


@dataclass
class Constant(Initializer):
    value: float

    def values(self, shape: Shape) -> np.ndarray:
        return np.full(shape, self.value)


class Zero(Constant):
    def __init__(self) -> None:
        self.value = 0


class One(Constant):
    def __init__(self) -> None:
        self.value = 1


@dataclass
class Uniform(Initializer):
    scale: float = 0.07

    def values(self, shape: Shape) -> np.ndarray:
        return uniform(self.scale, shape)


@dataclass
class Normal(Initializer):
    sigma: float = 0.01
    mean: float = 0.0

    def values(self, shape: Shape) -> np.ndarray:
        return generator.normal(self.mean, self.sigma, shape)


@dataclass
class TruncatedNormal(Normal):
    """`a` and `b` are the bounds, in standard deviations."""

    a: float = -2.0
    b: float = 2.0

    def values(self, shape: Shape) -> np.ndarray:
        normal = statistics.NormalDist()
        shares = generator.uniform(normal.cdf(self.a), normal.cdf(self.b), shape)
        return self.mean + self.sigma * np.vectorize(normal.inv_cdf, [float])(shares)


@dataclass
class XavierNormal(Initializer):
    gain: float = 1.0

    def variance(self, shape: Shape) -> float:
        return 2 * self.gain**2 / sum(_fans(shape).values())

    def values(self, shape: Shape) -> np.ndarray:
        return generator.normal(0, math.sqrt(self.variance(shape)), shape)


class XavierUniform(XavierNormal):
    def values(self, shape: Shape) -> np.ndarray:
        return uniform(math.sqrt(3 * self.variance(shape)), shape)


@dataclass
class HeNormal(Initializer):
    negative_slope: float = 0.0
    mode: str = "fan_in"
    nonlinearity: str = "leaky_relu"

    def variance(self, shape: Shape) -> float:
        squared_gains = {"leaky_relu": 2 / (1 + self.negative_slope**2), "relu": 2, "tanh": 25 / 9}
        squared_gains |= dict.fromkeys(("linear", "sigmoid", "conv1d", "conv2d", "conv3d"), 1)
        if self.mode not in _fans(shape) or self.nonlinearity not in squared_gains:
            raise ValueError(f"mode is fan_in or fan_out, and nonlinearity is one of {', '.join(squared_gains)}")
        return squared_gains[self.nonlinearity] / _fans(shape)[self.mode]

    def values(self, shape: Shape) -> np.ndarray:
        return generator.normal(0, math.sqrt(self.variance(shape)), shape)


class HeUniform(HeNormal):
    def values(self, shape: Shape) -> np.ndarray:
        return uniform(math.sqrt(3 * self.variance(shape)), shape)


_NAMED: dict[str, type[Initializer]] = {
    **{"zeros": Zero, "zero": Zero, "ones": One, "one": One, "normal": Normal, "uniform": Uniform},
    **{"truncated_normal": TruncatedNormal, "he_normal": HeNormal, "he_uniform": HeUniform},
    **{"xavier_normal": XavierNormal, "xavier_uniform": XavierUniform},
}
__all__ = ["Constant", "HeNormal", "HeUniform", "Initializer", "Normal", "One", "TruncatedNormal", "Uniform"]
__all__ += ["XavierNormal", "XavierUniform", "Zero", "initializer"]


def initializer(init: Any, shape: int | Sequence[int] | None = None, dtype: object = float32) -> Tensor:
    """Return initial weights, from a number, a Tensor, an `Initializer`, or the name of one such as "he_uniform"."""
    if shape is None and isinstance(init, str | Initializer):
        raise ValueError("initial weights need a shape")
    sizes = np.shape(init) if shape is None else as_shape(shape)
    if isinstance(init, str):
        found = [cls for name, cls in _NAMED.items() if name.replace("_", "") == init.lower().replace("_", "")]
        if not found:
            raise ValueError(f"there is no initializer {init!r}; the names are {', '.join(_NAMED)}")
        init = found[0]()
    if isinstance(init, Initializer):
        return Tensor(init.values(sizes), dtype)
    if np.ndim(init) and np.shape(init) != sizes:
        raise ValueError(f"the initial value has shape {np.shape(init)}, but must have shape {sizes}")
    return Tensor(np.broadcast_to(np.asarray(init), sizes), dtype)
