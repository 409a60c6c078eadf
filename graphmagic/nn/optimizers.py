"""Optimizers. Calling one with gradients, in the order of its `parameters`, updates those in place."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from graphmagic import ops
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.parameter import Parameter, ParameterTuple
from graphmagic.tensors.tensor import Tensor

Rate = float | Iterable[float] | Tensor


class Optimizer(Cell):
    """`learning_rate` is a Parameter, so assigning it between steps compiles nothing again.

    It may be given as a list with a rate for each step, of which the last holds for any further steps.
    """

    schedule: Any = None

    def __init__(self, learning_rate: Rate, parameters: Iterable[Parameter], weight_decay: float = 0.0) -> None:
        self.parameters = ParameterTuple(parameters)
        if not self.parameters:
            raise ValueError("an optimizer needs at least one Parameter")
        rates = np.array(list(learning_rate) if isinstance(learning_rate, Iterator) else learning_rate, np.float32)
        if rates.ndim > 1 or not rates.size:
            raise ValueError("the learning rate must be a number, or a list with at least one")
        if rates.min() < 0 or weight_decay < 0:
            raise ValueError("the learning rate and the weight decay cannot be negative")
        self.learning_rate = Parameter(rates.flat[0], requires_grad=False)
        if rates.ndim:
            self.schedule, self.global_step = Tensor(rates), Parameter(0, requires_grad=False)
        self.weight_decay = weight_decay

    def get_lr(self) -> Any:
        """Return the rate of the step that begins now."""
        if self.schedule is not None:
            ops.assign(self.learning_rate, self.schedule[ops.minimum(self.global_step, len(self.schedule) - 1)])
            ops.assign_add(self.global_step, 1)
        return self.learning_rate

    def zeros(self, prefix: str) -> ParameterTuple:
        """Return state with the shapes of the parameters."""
        return ParameterTuple(
            Parameter(np.zeros(each.shape, each.dtype), f"{prefix}.{each.name}", requires_grad=False)
            for each in self.parameters
        )

    def decay_weight(self, gradients: Any) -> list[Any]:
        if len(gradients) != len(self.parameters):
            raise ValueError(f"expected {len(self.parameters)} gradients, one for each Parameter, not {len(gradients)}")
        pairs = zip(self.parameters, gradients, strict=True)
        return [gradient + self.weight_decay * each if self.weight_decay else gradient for each, gradient in pairs]


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: Rate = 0.1,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        if momentum < 0:
            raise ValueError("the momentum cannot be negative")
        self.momentum, self.nesterov = momentum, nesterov
        self.velocities = self.zeros("velocity") if momentum else ()

    def construct(self, gradients: Any) -> None:
        steps, rate = self.decay_weight(gradients), self.get_lr()
        for index, step in enumerate(steps):
            if self.momentum:
                velocity = ops.assign(self.velocities[index], self.momentum * self.velocities[index] + step)
                step = step + self.momentum * velocity if self.nesterov else velocity
            ops.assign_sub(self.parameters[index], rate * step)


class Momentum(SGD):
    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: Rate,
        momentum: float,
        weight_decay: float = 0.0,
        *,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(params, learning_rate, momentum, weight_decay=weight_decay, nesterov=use_nesterov)


class Adam(Optimizer):
    def __init__(
        self,
        params: Iterable[Parameter],
        learning_rate: Rate = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        *,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        if not (0 <= beta1 < 1 and 0 <= beta2 < 1 and eps > 0):
            raise ValueError("Adam needs each beta from 0 up to 1, and a positive eps")
        self.beta1, self.beta2, self.eps = beta1, beta2, eps
        self.beta1_power, self.beta2_power = Parameter(1.0, requires_grad=False), Parameter(1.0, requires_grad=False)
        self.moment1, self.moment2 = self.zeros("moment1"), self.zeros("moment2")

    def construct(self, gradients: Any) -> None:
        gradients = self.decay_weight(gradients)
        first = ops.assign(self.beta1_power, self.beta1_power * self.beta1)
        second = ops.assign(self.beta2_power, self.beta2_power * self.beta2)
        rate = self.get_lr() * ops.sqrt(1 - second) / (1 - first)
        for parameter, gradient, mean, square in zip(
            self.parameters, gradients, self.moment1, self.moment2, strict=True
        ):
            ops.assign(mean, self.beta1 * mean + (1 - self.beta1) * gradient)
            ops.assign(square, self.beta2 * square + (1 - self.beta2) * (gradient * gradient))
            ops.assign_sub(parameter, rate * mean / (ops.sqrt(square) + self.eps))
