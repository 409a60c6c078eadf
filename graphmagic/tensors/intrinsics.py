"""Names for the parts of the API that call the compiler, so that its rules can know them without importing them."""

import enum
from collections.abc import Callable
from typing import ClassVar, TypeVar

# As the positions to differentiate for. Only the second counts Python's floats.
EVERY_INPUT, EVERY_NUMBER = "all", "all numbers"
F = TypeVar("F", bound=Callable[..., object])


class Intrinsic(enum.Enum):
    JIT = enum.auto()
    MAKE_CELL = enum.auto()
    CALL_CELL = enum.auto()
    ASSIGN_IN_CELL = enum.auto()
    CALL_GRAPH = enum.auto()
    CALL_CUSTOM = enum.auto()
    GRAD = enum.auto()
    JVP = enum.auto()
    JACOBIAN = enum.auto()
    VMAP = enum.auto()
    LOADED = enum.auto()


INTRINSICS: dict[object, Intrinsic] = {}


def intrinsic(name: Intrinsic) -> Callable[[F], F]:
    """In a graph, a rule stands for this function."""

    def register(function: F) -> F:
        INTRINSICS[function] = name
        return function

    return register


class Network:
    """The base of Cell."""


class GraphOnly:
    """The base of what only exists as a graph, and so is compiled in both modes."""

    kind: ClassVar[Intrinsic]
