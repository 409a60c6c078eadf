"""MindSpore's graph-mode programming model. Importing this package gives Tensor its operators."""

from graphmagic.tensors import operators

__all__ = ["operators"]
