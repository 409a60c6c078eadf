"""Finds arrays that may share memory although their addresses differ, because one file is mapped twice."""

import array
import mmap
from collections.abc import Iterable, Iterator

import numpy as np

_PRIVATE = (np.ndarray, bytes, bytearray, array.array)


def arrays_among(values: Iterable[object]) -> Iterator[np.ndarray]:
    for value in values:
        if type(value) is np.ndarray:
            yield value
        elif type(value) is tuple:
            yield from arrays_among(value)


def owner_of(view: object) -> object:
    """Return the object at the end of an array's chain of bases."""
    while True:
        base = view.obj if type(view) is memoryview else np.ndarray.base.__get__(view) if _is_array(view) else None  # type: ignore[attr-defined]
        if base is None:
            return view
        view = base


def _is_array(value: object) -> bool:
    return issubclass(type(value), np.ndarray)


def may_map_a_file_twice(values: Iterable[object]) -> bool:
    """Say whether a write through one of these arrays could show in another that has other addresses."""
    views = [(each, owner_of(each)) for each in arrays_among(values) if each.base is not None]
    foreign = [(view, owner) for view, owner in views if not issubclass(type(owner), _PRIVATE)]
    return (
        len({id(owner) for _, owner in foreign}) > 1
        and any(issubclass(type(owner), mmap.mmap) for _, owner in foreign)
        and any(view.flags.writeable for view, _ in foreign)
    )
