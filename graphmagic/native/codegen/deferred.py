"""Lowered arrays that are not in memory yet, so that the operations on them can still be fused."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard

from graphmagic.fusion.nodes import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.registers import Number, Register
from graphmagic.native.emitting.values import Array, Memory

SMALL_SIZE = 16


@dataclass(eq=False, kw_only=True)
class Deferred(Array):
    fortran: bool = False  # The user's array has its first axis innermost.
    memory: Memory | None = None  # Once it has been stored, in the user's order of axes.


@dataclass(eq=False, kw_only=True)
class Small(Deferred):
    """A few elements in registers, in the order of the user's axes."""

    elements: list[Number]


@dataclass(eq=False, kw_only=True)
class Lazy(Deferred):
    """What a node of the kernel IR computes. Its shape is the node's, and so is reversed with `fortran`."""

    node: Node


def is_waiting(value: object) -> TypeGuard[Lazy]:
    return isinstance(value, Lazy) and value.memory is None


def user_shape(array: Array) -> list[Register]:
    return array.shape[::-1] if isinstance(array, Lazy) and array.fortran else array.shape


def in_memory_order(lazy: Lazy, array: Memory) -> Memory:
    if not lazy.fortran:
        return array
    return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], layout=C_CONTIGUOUS)


def indices_of(shape: Sequence[Register]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(size.known or 0) for size in shape)))


def is_small(shape: Sequence[Register]) -> bool:
    sizes = [size.known or 0 for size in shape]
    return all(size > 0 for size in sizes) and math.prod(sizes) <= SMALL_SIZE
