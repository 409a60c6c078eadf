"""Losses. `reduction` is "mean", "sum" or "none"."""

from typing import Any

from graphmagic import ops
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.operators.neural import check_reduction
from graphmagic.tensors.tensor import Tensor


class _Loss(Cell):
    def __init__(self, reduction: str = "mean") -> None:
        check_reduction(reduction)
        self.reduction = reduction


class MSELoss(_Loss):
    def construct(self, logits: object, labels: object) -> Tensor:
        return ops.mse_loss(logits, labels, self.reduction)


class L1Loss(_Loss):
    def construct(self, logits: object, labels: object) -> Tensor:
        return ops.l1_loss(logits, labels, self.reduction)


class CrossEntropyLoss(_Loss):
    """Takes logits, and class indices or probabilities."""

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction)

    def construct(self, logits: object, labels: object) -> Tensor:
        return ops.cross_entropy(logits, labels, reduction=self.reduction)


class SoftmaxCrossEntropyWithLogits(_Loss):
    """Takes logits, and class indices if `sparse`, or else probabilities."""

    def __init__(self, sparse: bool = False, reduction: str = "none") -> None:
        super().__init__(reduction)
        self.sparse = sparse

    def construct(self, logits: Any, labels: Any) -> Tensor:
        return ops.cross_entropy(
            logits, labels if self.sparse else labels.astype(logits.dtype), reduction=self.reduction
        )
