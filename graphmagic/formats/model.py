"""A graph together with what its parameters stand for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphmagic.ir.graph import Graph


@dataclass(eq=False)
class Input:
    """What the caller passes. The items of a tuple are inputs with the same `argument`."""

    name: str
    argument: int
    is_item: bool = False
    sequence_of: Literal["number", "tensor"] | None = None  # For a tuple of any length, which the graph sees stacked.


@dataclass(eq=False)
class Weight:
    """An array that is stored under a name, and can be trained."""

    name: str
    data: np.ndarray
    is_trainable: bool = True


@dataclass(eq=False)
class Model:
    """`roles` has an entry for each parameter of the graph. A bare array there is a constant.

    The graph returns its result, and then a new value for each of `updated`.
    """

    graph: Graph
    roles: list[Input | Weight | np.ndarray]
    updated: list[Weight]
