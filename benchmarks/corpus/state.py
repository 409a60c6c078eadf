"""Short descriptions of a notebook's values, which are equal in two processes if the values' bits are."""

import random
import re
import sys
import zlib
from collections import deque
from inspect import ismemberdescriptor
from typing import Any

import numpy as np

UNSTABLE_TEXT = re.compile(r"^(CPU times|Wall time):.*$|0x[0-9a-f]{6,}", re.MULTILINE)
DEPTH = 6
SAMPLED_ITEMS = 100


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='backslashreplace')):08x}"


def stable_text(text: str) -> str:
    """Remove the times and the addresses, which change from run to run."""
    return UNSTABLE_TEXT.sub("", text)


def describe_numbers(value: np.ndarray | np.generic) -> str:
    data = np.ascontiguousarray(value).reshape(-1)
    if data.dtype.kind == "c":
        data = data.view(data.real.dtype)
    if data.dtype.kind == "f" and (is_nan := np.isnan(data)).any():  # The bits inside a NaN are not promised.
        data = np.where(is_nan, np.nan, data)
    steps = [step for step, size in zip(value.strides, value.shape, strict=True) if size > 1 and value.size]
    return f"{value.dtype} {value.shape} {steps} {zlib.crc32(data.view(np.uint8)):08x}"


def parts_of(value: Any) -> list[Any] | None:
    """Return what a container holds, or None for a value that is known by its type alone."""
    if isinstance(value, np.ndarray | np.generic):
        return [value.shape, *value.flat]
    if isinstance(value, list | tuple | deque):
        return list(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return [value.get_state()]
    if isinstance(value, random.Random):
        return [hash(value.getstate()[1])]
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.DataFrame):
            is_uniform = value.dtypes.nunique() == 1  # One array is much quicker than a wide frame's columns.
            columns = [value] if is_uniform else [column for _, column in value.items()]
            return [value.index, value.columns, *(column.to_numpy() for column in columns)]
        if isinstance(value, pandas.Series):
            return [value.name, value.index, value.to_numpy()]
        if isinstance(value, pandas.MultiIndex):  # Its to_numpy() fills a cache, which would speed up later cells.
            return [*value.levels, *value.codes]
        if isinstance(value, pandas.Index):
            return [value.to_numpy()]
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(value):
        entries = value.tocoo()
        return [value.shape, entries.row, entries.col, entries.data]
    if type(value).__module__ == "__main__":
        slots = [
            name for base in type(value).__mro__ for name, member in vars(base).items() if ismemberdescriptor(member)
        ]
        return [getattr(value, name, None) for name in ("__dict__", *slots)]
    return None


class Describer:
    """Describes values at one moment. Arrays of numbers are read whole, and so are containers if `is_thorough`."""

    def __init__(self, is_thorough: bool) -> None:
        self._is_thorough = is_thorough
        # Each value is kept, so that a temporary's id is not used again.
        self._seen: dict[tuple[int, int], tuple[Any, str]] = {}

    def describe(self, value: Any, depth: int = DEPTH) -> str:
        kind = type(value).__name__
        if isinstance(value, int):
            return f"{kind} {value:x}"  # Decimal digits are limited in number.
        if isinstance(value, float | complex | range):
            return f"{kind} {value!r}"
        if isinstance(value, str):
            return f"{kind} {checksum(stable_text(value))}"
        if (key := (id(value), depth)) not in self._seen:
            self._seen[key] = value, f"{kind} {self._contents(value, depth)}".rstrip()
        return self._seen[key][1]

    def _contents(self, value: Any, depth: int) -> str:
        # Long doubles have padding bytes of any value, so they go the way of objects.
        if isinstance(value, np.ndarray | np.generic) and value.dtype.char not in "OTVgG":
            return describe_numbers(value)
        if isinstance(value, np.generic) and value.dtype.char in "gG":
            return repr(value)
        if not depth:
            return ""
        if isinstance(value, set | frozenset):
            # The order can depend on addresses, so a sample of a large set would too.
            items = value if self._is_thorough or len(value) <= SAMPLED_ITEMS else ()
            return f"{len(value)} {checksum(str(sorted(self.describe(item, depth - 1) for item in items)))}"
        if (parts := parts_of(value)) is None:
            return ""
        step = 1 if self._is_thorough else 1 + len(parts) // SAMPLED_ITEMS
        return f"{len(parts)} {checksum(str([self.describe(part, depth - 1) for part in parts[::-step]]))}"


def describe_state(variables: dict[str, Any], is_thorough: bool) -> dict[str, str]:
    """Describe the variables and the global random generators."""
    describer = Describer(is_thorough)
    generators = {"<random>": hash(random.getstate()[1]), "<numpy.random>": np.random.get_state()}
    return {name: describer.describe(value) for name, value in (variables | generators).items()}
