"""Random tensors and initial weights. Python draws them, so in a graph each draw is a fallback."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.operators.shapes import as_shape
from graphmagic.tensors.tensor import Tensor

_generator = np.random.default_rng()


def set_seed(seed: int) -> None:
    """Make the initial weights and random tensors that follow repeatable."""
    _generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def rand(*size: object, dtype: object = None) -> Tensor:
    return Tensor(_generator.random(as_shape(*size), float32), dtype)


def randn(*size: object, dtype: object = None) -> Tensor:
    return Tensor(_generator.standard_normal(as_shape(*size)), float32 if dtype is None else dtype)


def standard_normal(shape: Sequence[int]) -> Tensor:
    return randn(shape)


def uniform(bound: float, shape: Sequence[int]) -> np.ndarray:
    return _generator.uniform(-bound, bound, shape)


def initializer(init: Any, shape: int | Sequence[int], dtype: object = float32) -> Tensor:
    """Return initial weights, from a number, a Tensor, or the name of a scheme such as "normal" or "he_uniform"."""
    shape = as_shape(shape)
    if not isinstance(init, str):
        if np.ndim(init) and np.shape(init) != shape:
            raise ValueError(f"the initial value has shape {np.shape(init)}, but must have shape {shape}")
        return Tensor(np.broadcast_to(np.asarray(init), shape), dtype)
    fan_in = max(1, math.prod(shape[1:]) if shape[1:] else math.prod(shape))
    fans = fan_in + math.prod(shape[:1] + shape[2:])
    schemes = {
        "zeros": lambda: np.zeros(shape),
        "ones": lambda: np.ones(shape),
        "normal": lambda: _generator.normal(0, 0.01, shape),
        "uniform": lambda: uniform(0.07, shape),
        "he_normal": lambda: _generator.normal(0, math.sqrt(2 / fan_in), shape),
        "he_uniform": lambda: uniform(math.sqrt(6 / fan_in), shape),
        "xavier_normal": lambda: _generator.normal(0, math.sqrt(2 / fans), shape),
        "xavier_uniform": lambda: uniform(math.sqrt(6 / fans), shape),
    }
    for name, make in schemes.items():
        if init.lower().replace("_", "") == name.replace("_", ""):
            return Tensor(make(), dtype)
    raise ValueError(f"there is no initializer {init!r}; the names are {', '.join(schemes)}")
