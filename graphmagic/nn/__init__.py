"""Cells from which networks are built and trained."""

import importlib
from typing import Any

from graphmagic.nn.containers import CellList, SequentialCell
from graphmagic.nn.derivatives import Jvp, Vjp
from graphmagic.nn.images import AvgPool2d, Conv2d, MaxPool2d
from graphmagic.nn.layers import (
    ELU,
    GELU,
    Dense,
    Embedding,
    Flatten,
    Identity,
    LayerNorm,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from graphmagic.nn.losses import CrossEntropyLoss, L1Loss, MSELoss, SoftmaxCrossEntropyWithLogits
from graphmagic.nn.optimizers import SGD, Adam, Momentum, Optimizer
from graphmagic.nn.regularizers import BatchNorm1d, BatchNorm2d, Dropout
from graphmagic.nn.schedules import cosine_decay_lr, exponential_decay_lr, piecewise_constant_lr
from graphmagic.nn.training import TrainOneStepCell, WithLossCell
from graphmagic.tensors.cell import Cell

__all__ = [
    "ELU",
    "GELU",
    "SGD",
    "Adam",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellList",
    "Conv2d",
    "CrossEntropyLoss",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GraphCell",
    "Identity",
    "Jvp",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Momentum",
    "Optimizer",
    "ReLU",
    "ReLU6",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Tanh",
    "TrainOneStepCell",
    "Vjp",
    "WithLossCell",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "piecewise_constant_lr",
]


def __getattr__(name: str) -> Any:
    if name == "GraphCell":  # It needs the readers of files, which most programs do not.
        return importlib.import_module("graphmagic.tensors.loading").GraphCell
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
