"""Random tensors. Python draws them, so in a graph each draw is a fallback."""

from collections.abc import Sequence

import numpy as np

from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.operators.shapes import as_shape
from graphmagic.tensors.parameter import Parameter
from graphmagic.tensors.tensor import Tensor

generator = np.random.default_rng()
_MOST_KEYS = 2**62
# Each use of dropout moves it on, as a graph can.
dropout_key = Parameter(generator.integers(_MOST_KEYS), "dropout_key", requires_grad=False)


def set_seed(seed: int) -> None:
    """Make the initial weights and random tensors that follow repeatable."""
    generator.bit_generator.state = np.random.default_rng(seed).bit_generator.state
    dropout_key.set_data(np.random.default_rng([seed, 1]).integers(_MOST_KEYS))


def rand(*size: object, dtype: object = None) -> Tensor:
    return Tensor(generator.random(as_shape(*size), float32), dtype)


def randn(*size: object, dtype: object = None) -> Tensor:
    return Tensor(generator.standard_normal(as_shape(*size)), float32 if dtype is None else dtype)


def standard_normal(shape: Sequence[int]) -> Tensor:
    return randn(shape)


def uniform(bound: float, shape: Sequence[int]) -> np.ndarray:
    return generator.uniform(-bound, bound, shape)
