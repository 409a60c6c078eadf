"""Arrays that have not been computed into memory yet, so that the operations on them can still be fused."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.registers import Number, Register
from graphmagic.native.emitting.values import Array, Memory

SMALL_SIZE = 16


@dataclass(eq=False, kw_only=True)
class Deferred(Array):
    """With `fortran`, this is the transpose of the user's array, so that the last axis is innermost all the same."""

    fortran: bool = False
    memory: Memory | None = None  # Once it has been stored, in the user's order of axes.


@dataclass(eq=False, kw_only=True)
class Small(Deferred):
    """A few elements in registers, in the order of the user's axes."""

    elements: list[Number]


@dataclass(eq=False, kw_only=True)
class Lazy(Deferred):
    """Each operand is a number, a Memory, a Slice, or a Lazy with the same first axis. They broadcast."""

    operands: list[Any]
    faults: bool = False  # It may raise floating-point flags, so it must run even if nothing uses it.
    raises: bool = False  # Its faults are exceptions, whatever the error state.
    # An infinity or a NaN in one of its first so many operands leaves one in its result, as does a fault of its own.
    propagates: int = 0
    cost: int = 1
    is_flat: bool = field(init=False)

    def __post_init__(self) -> None:
        """It is flat if every array behind it has its shape and is contiguous, so that one loop covers all axes."""
        arrays = [operand for operand in self.operands if isinstance(operand, Array)]
        self.is_flat = all(_is_flat(each) and has_same_axes(each, self) for each in arrays)

    def pending_operands(self) -> list["Lazy"]:
        return [each for each in self.operands if isinstance(each, Lazy) and each.memory is None]


@dataclass(eq=False, kw_only=True)
class Map(Lazy):
    """Computed element by element in registers. `compute` takes the checks, then a number for each operand."""

    compute: Callable[..., Number]
    carries: bool = False  # Its result always depends on each operand, so LLVM cannot drop their computation.


@dataclass(eq=False, kw_only=True)
class Fold(Map):
    """A reduction over a short last axis of known length. `compute` takes the elements along it."""

    def __post_init__(self) -> None:
        self.is_flat = False


@dataclass(eq=False, kw_only=True)
class Gather(Map):
    """Picks elements of `source`. Its operands are the indices, and then that array's shape, strides and address."""

    source: Memory


@dataclass(eq=False, kw_only=True)
class Sweep(Map):
    """A reduction of `source` along an axis before the last. Its operands are the first slice, and that axis's length
    and stride. `compute` takes the checks, a function that reads the element at a position, and the length."""

    source: Memory


@dataclass(eq=False)
class Slice(Array):
    """A view of a lazy array, wherever its contiguous elements come to be. The first axis is that of both."""

    base: Lazy
    offset: Register
    strides: list[Register]


@dataclass(eq=False, kw_only=True)
class Window(Map):
    """The elements of its one operand, a Slice."""

    @property
    def base(self) -> Lazy:
        return self.operands[0].base

    @property
    def drops_pending_rows(self) -> bool:
        return is_pending(self.base) and self.shape[0].text != self.base.shape[0].text

    def pending_operands(self) -> list[Lazy]:
        return [self.base] if is_pending(self.base) else []


@dataclass(eq=False, kw_only=True)
class Call(Lazy):
    """Computed by one of NumPy's inner loops. Its array operands have its shape, and are contiguous."""

    loop: str


@dataclass(eq=False, kw_only=True)
class Reduce(Lazy):
    """A reduction over the last `axes` axes of a contiguous operand, or with `whole` over all of it.

    `reduce` takes the checks, the address and the length of a row, and the address for its result.
    """

    reduce: Callable[..., None]
    axes: int = 1
    whole: bool = False
    longest_tree: int | None = None

    def __post_init__(self) -> None:
        self.is_flat = self.whole


@dataclass(eq=False, kw_only=True)
class Accumulate(Lazy):
    """A reduction over neighbouring `axes` of a contiguous operand, with others after them. It takes slices in turn.

    `combine` takes the checks, the total and an element. If the axes include the first, the blocks go to `total` in
    order.
    """

    axes: range
    initial: Register
    combine: Callable[..., Register]
    total: Memory | None = None

    def __post_init__(self) -> None:
        self.is_flat = False


@dataclass(eq=False, kw_only=True)
class Rows(Lazy):
    """A copy of an array whose last axis is contiguous, rolled along each axis. A Lazy one keeps its rows in place."""

    shifts: list[Register]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_flat &= all(shift.known == 0 for shift in self.shifts)

    @property
    def only_moves_rows(self) -> bool:
        """Then a block that does not wrap around can be read where it is."""
        first, *others = (shift.known == 0 for shift in self.shifts)
        return is_dense(self.operands[0]) and not first and all(others)


def is_pending(value: Any) -> TypeGuard[Lazy]:
    return isinstance(value, Lazy) and value.memory is None


def has_same_axes(a: Array, b: Array) -> bool:
    """For arrays that are known to broadcast together, say whether neither is stretched."""
    return a.shape == b.shape or [size.known == 1 for size in a.shape] == [size.known == 1 for size in b.shape]


def is_dense(array: Array) -> bool:
    return isinstance(array, Lazy) or (isinstance(array, Memory) and array.layout == C_CONTIGUOUS)


def _is_flat(array: Array) -> bool:
    return array.is_flat if isinstance(array, Lazy) else is_dense(array)


def indices_of(shape: Sequence[Register]) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(size.known or 0) for size in shape)))


def is_small(shape: Sequence[Register]) -> bool:
    sizes = [size.known or 0 for size in shape]
    return all(size > 0 for size in sizes) and math.prod(sizes) <= SMALL_SIZE
