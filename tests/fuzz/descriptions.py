"""Copies what a program left into plain data that can be compared, without running any of the program's own code."""

import collections
import contextlib
import functools
import itertools
import random
import re
import sys
import types

import numpy as np
from random_states import GENERATORS, state_of

MOST_OBJECTS = 200_000  # A tuple is visited once for each way to it, and there may be very many ways.
MOST_LABELS = 20_000  # Of an index or a column that is not numeric. A longer one is sampled.
MOST_ARRAYS = 100  # Every pair of them is tested for overlap.
_CACHE = type(functools.cache(abs))
_CONTAINERS = (list, dict, set, collections.deque, types.SimpleNamespace)
_OTHER_HOLDERS = (tuple, frozenset, functools.partial, _CACHE)
_SCALARS = frozenset({int, float, bool, str, bytes, complex, type(None)})


def without_addresses(value):
    return re.sub(r"0x[0-9a-fA-F]{8,}", "0x", value if isinstance(value, str) else repr(value))


def is_users_class(value):
    return issubclass(type(value), type) and vars(value).get("__module__") == "__main__"


def is_mutable(value):
    """Only such an object's identity and reference count are promised."""
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, tuple | frozenset | str | int | float | type):
        return False
    return (
        issubclass(kind, (*_CONTAINERS, bytearray, np.ndarray))
        or is_users_class(kind)
        or _is_from_pandas(value, "DataFrame", "Series")
    )


def _has_parts(value):
    kind = type(value)
    if kind is types.FunctionType:
        return value.__module__ == "__main__"
    if (
        kind in _SCALARS
        or issubclass(kind, np.ndarray | np.generic | GENERATORS | str | int | float)
        or _is_from_pandas(value, "DataFrame", "Series")
    ):
        return False
    return issubclass(kind, _CONTAINERS + _OTHER_HOLDERS) or is_users_class(kind) or is_users_class(value)


def _is_hashed_by_address(value):
    if isinstance(value, tuple | frozenset):
        return any(map(_is_hashed_by_address, value))
    if isinstance(value, float | complex | np.inexact):
        return value != value
    return value is not None and type(value).__hash__ is object.__hash__


def _items(value):
    kind = type(value)
    if issubclass(kind, dict):
        base = collections.OrderedDict if issubclass(kind, collections.OrderedDict) else dict
        for index, (key, item) in enumerate(base.items(value)):
            yield from ((f".keys[{index}]", key), (f".values[{index}]", item))
    for base in list, tuple, collections.deque, set, frozenset:
        if issubclass(kind, base):
            items = list(base.__iter__(value))
            if base in (set, frozenset) and any(map(_is_hashed_by_address, items)):
                items = sorted(map(without_addresses, items))
            yield from ((f"[{index}]", item) for index, item in enumerate(items))


def _attributes(value):
    """Yield names and values. A function's are left out, because `@jit` gives it others."""
    kind = type(value)
    if kind is _CACHE:
        yield "cache_info", tuple(value.cache_info())
    elif kind is functools.partial:
        yield from (("args", value.args), ("keywords", value.keywords))
    elif kind is collections.deque:
        yield "maxlen", value.maxlen
    elif kind is types.FunctionType:
        if "<locals>" in value.__qualname__ and not hasattr(value, "__wrapped__"):
            for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # The cell is empty.
                    yield name, cell.cell_contents
    elif is_users_class(value):
        yield from ((name, item) for name, item in vars(value).items() if not name.startswith("_"))
    elif is_users_class(kind) or kind is types.SimpleNamespace:
        for base in filter(is_users_class, kind.__mro__):
            for name, slot in vars(base).items():
                if type(slot) is types.MemberDescriptorType:
                    with contextlib.suppress(AttributeError):
                        yield name, slot.__get__(value)
        with contextlib.suppress(AttributeError):
            yield from object.__getattribute__(value, "__dict__").items()


def _parts(value, opens_instances):
    is_closed = not opens_instances and is_users_class(type(value))
    return [*_items(value), *(() if is_closed else ((f".{name}", item) for name, item in _attributes(value)))]


def _is_from_pandas(value, *names):
    return any(issubclass(type(value), getattr(sys.modules.get("pandas"), name, ())) for name in names)


def _labelled(value):
    """Describe a DataFrame, a Series or an index."""
    if _is_from_pandas(value, "DataFrame"):
        contents = tuple(_labelled(value._get_column_array(number)) for number in range(value.shape[1]))
        return _labelled(value.index), _labelled(value.columns), repr(value.attrs), contents
    if _is_from_pandas(value, "Series"):
        return _labelled(value.index), repr((value.name, value.attrs)), _labelled(value._values)
    is_numeric = type(value) is np.ndarray and value.dtype.kind in "biufc"
    sample = value[:: len(value) // MOST_LABELS + 1]
    items = np.array(value) if is_numeric else without_addresses([(type(each).__name__, each) for each in sample])
    return type(value).__name__, repr((value.dtype, getattr(value, "names", None), getattr(value, "freq", None))), items


def _whole(value):
    """Describe a value that has no parts. Its type, layout and contents are kept."""
    kind = type(value).__name__
    if _is_from_pandas(value, "DataFrame", "Series", "Index"):
        return kind, _labelled(value)
    if _is_from_pandas(value, "Timestamp", "Timedelta"):
        return kind, repr(value), value.unit
    if isinstance(value, np.ma.MaskedArray):
        return kind, _whole(np.asarray(value.filled())), _whole(np.ma.getmaskarray(value))
    if isinstance(value, np.ndarray):
        strides = tuple(step for step, size in zip(value.strides, value.shape, strict=True) if size > 1 and value.size)
        layout = str(value.dtype), value.shape, strides, not value.__array_interface__["data"][1]
        return kind, layout, np.array(value) if value.dtype.kind in "biufc" else without_addresses(value.tolist())
    if isinstance(value, np.number | np.bool_):
        return kind, np.array(value)
    if isinstance(value, int):
        return kind, hex(value)
    if isinstance(value, float | complex | str | bytes | bytearray | range | slice | np.generic | np.dtype | None):
        return kind, repr(value)
    if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
        return kind, state_of(value)
    return (kind,)


def describe(value, opens_instances=True):
    """Return a row for each object in a value. Rows name each other by number, so cycles and long chains are safe."""
    if not _has_parts(value):
        return _whole(value)
    objects, numbers = [value], {id(value): 0}

    def mention(part):
        if not _has_parts(part):
            return _whole(part)
        if id(part) not in numbers or isinstance(part, tuple | frozenset):
            numbers[id(part)] = len(objects)
            objects.append(part)
        return f"object {numbers[id(part)]}"

    return tuple(
        (type(each).__name__, *((label, mention(part)) for label, part in _parts(each, opens_instances)))
        for each in itertools.islice(objects, MOST_OBJECTS)
    )


def places(names, opens_instances=True, is_wanted=is_mutable):
    """Yield a path and the object there, for each reference to a wanted object that the variables lead to."""
    waiting, opened = [(name, names[name]) for name in sorted(names)], set()
    for path, value in itertools.islice(waiting, MOST_OBJECTS):
        if is_wanted(value):
            yield path, value
        if _has_parts(value) and id(value) not in opened:
            if not isinstance(value, tuple | frozenset):
                opened.add(id(value))
            start = path if len(path) < 80 else f"{path[:30]}...{len(waiting)}"
            parts = _parts(value, opens_instances)
            waiting += [(start + label, part) for label, part in parts if type(part) not in _SCALARS]


def aliasing(names, opens_instances=True):
    """Return the pairs of places that hold one object, and of arrays that may share memory."""
    first_paths, arrays, pairs = {}, [], []
    for path, value in places(names, opens_instances):
        first, _ = first_paths.setdefault(id(value), (path, value))
        if first != path:
            pairs.append(f"{first} is {path}")
        elif isinstance(value, np.ndarray):
            arrays.append((path, value))
    for (first, a), (second, b) in itertools.combinations(arrays[:MOST_ARRAYS], 2):
        if np.may_share_memory(a, b):
            pairs.append(f"{first} overlaps {second}")
    return tuple(pairs)
