"""The kernel IR: named operations on whole arrays, whose sizes and addresses are symbols.

A back end keeps its own table of what each `Argument` and `Buffer` stands for. It makes one object for each value, so
what is known to be equal is the same object here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeGuard

import numpy as np


@dataclass(eq=False, slots=True)
class Argument:
    """A number that a kernel is given. An integer may be `known`."""

    dtype: np.dtype
    known: int | None = None


Size = Argument  # A length, or a distance or an address in bytes.


class Buffer:
    """The memory of one array object. Two different ones may still overlap, which only a test at run time tells."""


@dataclass(eq=False)
class Array:
    dtype: np.dtype
    shape: list[Size]


@dataclass(eq=False)
class View(Array):
    """Elements in memory. One that `is_anonymous` stands for every place at which the source spells it out."""

    buffer: Buffer
    start: Size
    strides: list[Size]
    is_dense: bool  # It is contiguous, with the last axis innermost.
    is_anonymous: bool = False

    @property
    def elements(self) -> tuple[object, ...]:
        """This is equal for views that are known to have the same elements in the same places."""
        return self.dtype, self.start, *self.shape, *self.strides


@dataclass(eq=False, kw_only=True)
class Node(Array):
    """An array that is still to be computed. Its operands broadcast, and a Node among them has the same first axis.

    With `fortran`, it is the transpose of the user's array, so that the last axis is innermost all the same.
    """

    operation: str
    operands: list["Operand"]
    fortran: bool = False
    faults: bool = False  # It may raise floating-point flags, so it must run even if nothing uses it.
    raises: bool = False  # Its faults are exceptions, whatever the error state.
    # An infinity or a NaN in one of its first so many operands leaves one in its result, as does a fault of its own.
    propagates: int = 0
    cost: int = 1
    stored: View | None = field(default=None, init=False)  # Once a kernel has computed it.
    is_flat: bool = field(init=False)

    def __post_init__(self) -> None:
        """It is flat if every array behind it has its shape and is contiguous, so that one loop covers all axes."""
        arrays = [operand for operand in self.operands if isinstance(operand, Array)]
        self.is_flat = all(_is_flat(each) and has_same_axes(each, self) for each in arrays)

    def pending_operands(self) -> list["Node"]:
        return [each for each in self.operands if isinstance(each, Node) and each.stored is None]


@dataclass(eq=False)
class Slice(Array):
    """A view of a Node, wherever its contiguous elements come to be. The first axis is that of both."""

    base: Node
    offset: Size
    strides: list[Size]


Operand = Argument | Array


@dataclass(eq=False, kw_only=True)
class Map(Node):
    """Computed element by element. Its operation is the name of an element-wise primitive, or one of these.

    - `cast` converts its operand to its own dtype.
    - `copy` gives its last operand.
    - `divide_total` divides a sum by a count as `np.mean` does.
    - `unless_product_vanishes` gives its second operand, and fails where the product with the first underflows.
    - `unless_padding_overflows` gives its complex operand, and fails where NumPy may warn falsely of a product with it.
    """

    carries: bool = False  # Its result always depends on each operand, so no compiler can drop their computation.


@dataclass(eq=False, kw_only=True)
class Fold(Map):
    """A reduction over a short last axis of known length. Its operation is the name of a ufunc."""

    def __post_init__(self) -> None:
        self.is_flat = False


@dataclass(eq=False, kw_only=True)
class Gather(Map):
    """Picks elements of `source`. It has an operand of indices for each axis of that."""

    operation: str = "gather"
    source: View


@dataclass(eq=False, kw_only=True)
class Sweep(Map):
    """`argmax` or `argmin` of `source` along an axis before the last. Its operand is the first slice."""

    source: View
    axis: int


@dataclass(eq=False, kw_only=True)
class Window(Map):
    """The elements of its one operand, a Slice."""

    operation: str = "copy"
    cost: int = 0

    @property
    def base(self) -> Node:
        assert isinstance(self.operands[0], Slice)
        return self.operands[0].base

    def pending_operands(self) -> list[Node]:
        return [self.base] if is_pending(self.base) else []


@dataclass(eq=False, kw_only=True)
class LoopCall(Node):
    """Computed by the inner loop of a ufunc for these dtypes. Its array operands have its shape, and are contiguous."""

    ufunc: np.ufunc
    dtypes: Sequence[np.dtype]


@dataclass(eq=False, kw_only=True)
class Reduce(Node):
    """A reduction over the last `axes` axes of a contiguous operand, or with `whole` over all of it.

    Its operation is the name of a ufunc, `argmax`, `argmin`, or `count` for the true elements of a mask.
    A sum adds trees of up to `longest_tree` elements.
    """

    axes: int = 1
    whole: bool = False
    longest_tree: int | None = None

    def __post_init__(self) -> None:
        self.is_flat = self.whole


@dataclass(eq=False, kw_only=True)
class Accumulate(Node):
    """A reduction over neighbouring `axes` of a contiguous operand, with others after them. It takes slices in turn.

    Its operation is the name of a ufunc. If the axes include the first, the blocks go to `total` in order.
    """

    axes: range
    total: View | None = None

    def __post_init__(self) -> None:
        self.is_flat = False


@dataclass(eq=False, kw_only=True)
class Roll(Node):
    """A copy of an array whose last axis is contiguous, rolled along each axis. A Node keeps its rows in place."""

    operation: str = "roll"
    cost: int = 0
    shifts: list[Size]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_flat &= all(shift.known == 0 for shift in self.shifts)

    @property
    def only_moves_rows(self) -> bool:
        """Then a block that does not wrap around can be read where it is."""
        first, *others = (shift.known == 0 for shift in self.shifts)
        return is_dense(self.operands[0]) and not first and all(others)


class _Length(Protocol):
    @property
    def known(self) -> int | None: ...


class _Shaped(Protocol):
    @property
    def shape(self) -> Sequence[_Length]: ...


def has_same_axes(a: _Shaped, b: _Shaped) -> bool:
    """For arrays that are known to broadcast together, say whether neither is stretched."""
    return a.shape == b.shape or [size.known == 1 for size in a.shape] == [size.known == 1 for size in b.shape]


def is_pending(operand: Operand) -> TypeGuard[Node]:
    return isinstance(operand, Node) and operand.stored is None


def is_dense(operand: Operand) -> bool:
    return isinstance(operand, Node) or (isinstance(operand, View) and operand.is_dense)


def only_array(node: Node) -> Array:
    (operand,) = node.operands
    assert isinstance(operand, Array)
    return operand


def _is_flat(array: Array) -> bool:
    return array.is_flat if isinstance(array, Node) else is_dense(array)
