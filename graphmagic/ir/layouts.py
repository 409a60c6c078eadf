"""How an array lies in memory, as far as that decides NumPy's results and the speed of a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

LARGEST_KNOWN_STEP = 4
# In elements. With a longer step, or a negative one, some of NumPy's loops take a path that rounds otherwise.
LONGEST_USUAL_STEP = (2**31 - 1) // 16


@dataclass(frozen=True)
class Layout:
    """A guarantee about strides. Axes of length 1 are exempt from it, but see `has_unusual_unit_axis`.

    `order` is "C" when each axis spans all the later ones, "F" when the same holds in reverse, and None otherwise.
    `step` is the stride of the innermost axis, in elements. With no `order`, `nesting` may list the axes from the
    outermost to the innermost.
    """

    order: Literal["C", "F"] | None
    contiguous: bool = False
    step: int | None = None
    nesting: tuple[int, ...] | None = None

    def join(self, other: "Layout") -> "Layout":
        if self.order is None and self == other:
            return self
        if self.order != other.order:
            return ANY_LAYOUT
        return Layout(self.order, self.contiguous and other.contiguous, self.step if self.step == other.step else None)

    def taking(self, axes: Sequence[int], rank: int) -> "Layout":
        """Return what is known of the order of a view whose axes are these of ours."""
        own = {"C": range(rank), "F": range(rank)[::-1], None: self.nesting}[self.order]
        if own is None or len(own) != rank:
            return ANY_LAYOUT
        nesting = [axes.index(axis) for axis in own if axis in axes]
        if nesting == sorted(nesting):
            return Layout("C")
        return Layout("F") if nesting == sorted(nesting, reverse=True) else Layout(None, nesting=tuple(nesting))

    def holds_for(self, array: np.ndarray) -> bool:
        if self.order is None:
            return self.nesting is None or (
                len(self.nesting) == array.ndim and _is_nested(array.transpose(self.nesting))
            )
        if self.step is not None and has_unusual_unit_axis(array):
            return False
        in_memory_order = array if self.order == "C" else array.T
        if self.contiguous:
            return in_memory_order.flags.c_contiguous
        if self.step is not None and array.size and in_memory_order.shape[-1] > 1:
            return in_memory_order.strides[-1] == self.step * array.itemsize and _is_nested(in_memory_order)
        return _is_nested(in_memory_order)


C_CONTIGUOUS = Layout("C", True, 1)
F_CONTIGUOUS = Layout("F", True, 1)
ANY_LAYOUT = Layout(None)


def _is_nested(array: np.ndarray) -> bool:
    spanned = array.itemsize
    for size, stride in zip(reversed(array.shape), reversed(array.strides), strict=True):
        if size > 1:
            if abs(stride) < spanned:
                return not array.size
            spanned += abs(stride) * (size - 1)
    return True


def has_unusual_unit_axis(array: np.ndarray) -> bool:
    """NumPy's flags ignore the stride of an axis of length 1, but its loops do not. So native code must keep it."""
    if 1 not in array.shape:
        return False
    longest = max(array.nbytes, LONGEST_USUAL_STEP * array.itemsize)
    return any(
        size == 1 and not 0 <= stride <= longest for size, stride in zip(array.shape, array.strides, strict=True)
    )


def layout_of(array: np.ndarray) -> Layout:
    layout = _layout_of_long_axes(array)
    return Layout(layout.order) if has_unusual_unit_axis(array) else layout


def _layout_of_long_axes(array: np.ndarray) -> Layout:
    if array.flags.c_contiguous:
        return C_CONTIGUOUS
    if array.flags.f_contiguous:
        return F_CONTIGUOUS
    if _is_nested(array):
        return Layout("C", False, _known_step(array))
    if _is_nested(array.T):
        return Layout("F", False, _known_step(array.T))
    return ANY_LAYOUT


def _known_step(array: np.ndarray) -> int | None:
    step, remainder = divmod(array.strides[-1], array.itemsize)
    return step if not remainder and 0 < step <= LARGEST_KNOWN_STEP else None
