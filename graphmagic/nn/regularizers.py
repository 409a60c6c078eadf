"""Layers that act differently after `set_train`."""

from typing import Any

from graphmagic import ops
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.initializers import initializer
from graphmagic.tensors.parameter import Parameter


class Dropout(Cell):
    """Drops elements with probability `p`. The first argument is the probability of keeping one, as in MindSpore."""

    def __init__(self, keep_prob: float = 0.5, p: float | None = None) -> None:
        self.p = 1 - keep_prob if p is None else p
        if not 0 <= self.p < 1:
            raise ValueError(f"the probability of dropping must be from 0 up to 1, not {self.p}")

    def construct(self, x: object) -> Any:
        return ops.dropout(x, self.p, self.training)


class BatchNorm1d(Cell):
    """`momentum` is the share of the running statistics that each step of training keeps."""

    ranks: tuple[int, ...] = (2, 3)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: object = "ones",
        beta_init: object = "zeros",
        moving_mean_init: object = "zeros",
        moving_var_init: object = "ones",
        use_batch_statistics: bool | None = None,
        *,
        dtype: Any = float32,
    ) -> None:
        if num_features < 1 or not 0 <= momentum <= 1:
            raise ValueError("batch normalisation needs at least one feature, and a momentum from 0 to 1")
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.use_batch_statistics = use_batch_statistics
        self.moving_mean = Parameter(initializer(moving_mean_init, num_features, dtype), requires_grad=False)
        self.moving_variance = Parameter(initializer(moving_var_init, num_features, dtype), requires_grad=False)
        self.gamma = Parameter(initializer(gamma_init, num_features, dtype), requires_grad=affine)
        self.beta = Parameter(initializer(beta_init, num_features, dtype), requires_grad=affine)

    def construct(self, x: Any) -> Any:
        if x.ndim not in self.ranks or x.shape[1] != self.num_features:
            raise ValueError(f"this layer takes {self.ranks[0]} axes with {self.num_features} channels, not {x.shape}")
        training = self.training if self.use_batch_statistics is None else self.use_batch_statistics
        statistics = self.moving_mean, self.moving_variance
        return ops.batch_norm(x, *statistics, self.gamma, self.beta, training, 1 - self.momentum, self.eps)

    def _summary(self) -> str:
        return str(self.num_features)


class BatchNorm2d(BatchNorm1d):
    ranks = (4,)
