"""What the threads of a loop write to, in place of the user's array, until their steps are sure to have happened."""

import collections
import contextlib

import numpy as np
from numpy.lib.array_utils import byte_bounds

from graphmagic.native.host.foreign_memory import owner_of

ALIGNMENT = 64
LARGEST_SPARE = 8 << 20

_spare: collections.deque[np.ndarray] = collections.deque(maxlen=2)  # Fresh pages take longer than the copying.


class PrivateCopy:
    """`stand_in` has the array's shape and strides, but only the part that `open` names has memory behind it."""

    def __init__(self, axis: int) -> None:
        self.axis, self._room = axis, np.empty(0, np.uint8)
        with contextlib.suppress(IndexError):
            self._room = _spare.pop()
        self.__array_interface__: dict[str, object] = {}

    def open(self, array: np.ndarray, low: int, high: int) -> np.ndarray:
        """Copy the indices from `low` to `high` along the axis, and return the stand-in."""
        self._key = (slice(None),) * self.axis + (slice(low, high + 1),)
        part, layout = array[self._key], array.__array_interface__
        start, end = byte_bounds(part)
        if len(self._room) < (needed := part.nbytes + ALIGNMENT + end - start):
            self._room = np.empty(needed, np.uint8)
        self._before = np.ndarray(part.shape, part.dtype, self._room, order="F" if array.flags.fnc else "C")
        distance = self._room.ctypes.data + part.nbytes - start
        data = (layout["data"][0] + distance + -distance % ALIGNMENT) % 2**64
        self.__array_interface__ = layout | {"data": (data, False), "strides": array.strides}
        stand_in = np.asarray(self)
        self._before[...] = part
        stand_in[self._key] = self._before
        return stand_in

    def close(self) -> None:
        """No thread uses the stand-in any more."""
        if len(self._room) <= LARGEST_SPARE:
            _spare.append(self._room)

    def is_viewed_by(self, array: np.ndarray) -> bool:
        return owner_of(array) is self

    def write_back(self, array: np.ndarray) -> None:
        """Store only the elements that changed, since another thread may have written the others meanwhile."""
        after = np.asarray(self)[self._key]
        np.copyto(array[self._key], after, where=_differ(after, self._before))


def _differ(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "c":
        return _differ(a.real, b.real) | _differ(a.imag, b.imag)
    return a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")
