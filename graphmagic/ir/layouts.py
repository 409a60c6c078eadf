"""How an array lies in memory, as far as that decides NumPy's results and the speed of a kernel."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

LARGEST_KNOWN_STEP = 4


@dataclass(frozen=True)
class Layout:
    """A guarantee about strides. Axes of length 1 are exempt from it.

    `order` is "C" when each axis spans all the later ones, "F" when the same holds in reverse, and None otherwise.
    `step` is the stride of the innermost axis, in elements.
    """

    order: Literal["C", "F"] | None
    contiguous: bool = False
    step: int | None = None

    def join(self, other: "Layout") -> "Layout":
        if self.order != other.order:
            return ANY_LAYOUT
        return Layout(self.order, self.contiguous and other.contiguous, self.step if self.step == other.step else None)

    def holds_for(self, array: np.ndarray) -> bool:
        if self.order is None:
            return True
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


def layout_of(array: np.ndarray) -> Layout:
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
