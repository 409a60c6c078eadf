"""`jvp` and `vjp` as Cells. Each takes the function's arguments, and then the vectors."""

from collections.abc import Callable
from typing import Any

from graphmagic.tensors.cell import Cell
from graphmagic.tensors.transforming import jvp, vjp


class Jvp(Cell):
    def __init__(self, fn: Callable[..., object]) -> None:
        self.fn = fn

    def construct(self, *arguments: object) -> Any:
        return jvp(self.fn, arguments[:-1], arguments[-1])


class Vjp(Cell):
    def __init__(self, fn: Callable[..., object]) -> None:
        self.fn = fn

    def construct(self, *arguments: object) -> Any:
        outputs, pull = vjp(self.fn, *arguments[:-1])
        gradients = pull(arguments[-1])
        return outputs, gradients[0] if len(arguments) == 2 else gradients
