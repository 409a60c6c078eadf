"""Cells that join a network, a loss and an optimizer."""

from typing import Any

from graphmagic.nn.optimizers import Optimizer
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.transforming import value_and_grad


class WithLossCell(Cell):
    def __init__(self, backbone: Cell, loss_fn: Any) -> None:
        self.backbone_network, self.loss_fn = backbone, loss_fn

    def construct(self, data: Any, label: Any) -> Any:
        return self.loss_fn(self.backbone_network(data), label)


class TrainOneStepCell(Cell):
    """Takes the inputs of a network that gives a loss, updates the weights, and returns the loss from before."""

    def __init__(self, network: Cell, optimizer: Optimizer) -> None:
        self.network, self.optimizer = network, optimizer

    def construct(self, *inputs: Any) -> Any:
        loss, gradients = value_and_grad(self.network, None, self.optimizer.parameters)(*inputs)
        self.optimizer(gradients)
        return loss
