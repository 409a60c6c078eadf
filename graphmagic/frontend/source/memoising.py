"""What `functools.cache` does for a call, in Python, on the wrapper's own dict and counters."""

import ctypes
import functools
import gc
from typing import Any, NamedTuple

from graphmagic.ir.places import MISSING, Derived

WRAPPER = type(functools.cache(len))
# The names that start with an underscore are the parameters, and KEY and ARGUMENTS stand for those after them.
TEMPLATE = """
_key = KEY
if _key in _cache:
    _count(_wrapper, HITS)
    return _cache[_key]
_count(_wrapper, MISSES)
_result = _function(ARGUMENTS)
_cache[_key] = _result
return _result
"""


class Offsets(NamedTuple):
    cache: int
    function: int
    hits: int
    misses: int


@functools.cache
def offsets() -> Offsets | None:
    """Find a wrapper's fields by what a sample has in them, and test how it makes its keys."""
    sample = functools.cache(function := lambda *arguments: None)
    keys = [1, "a", (2.5,), (1, 2), (3, 4)]
    for key in keys + keys[:1] * 7:
        sample(*key) if type(key) is tuple else sample(key)
    words = list((ctypes.c_ssize_t * (WRAPPER.__basicsize__ // 8)).from_address(id(sample)))
    caches = [each for each in gc.get_referents(sample) if type(each) is dict and list(each) == keys]
    wanted = [*map(id, caches), id(function), 7, len(keys)]
    is_clear = len(caches) == 1 and all(words[2:].count(word) == 1 for word in wanted)
    return Offsets(*(8 * words.index(word, 2) for word in wanted)) if is_clear else None


def part_of(wrapper: Any, name: str) -> Any:
    """Return its "cache" or its "function", or MISSING unless it is an untyped cache with no limit."""
    fields = offsets() if type(wrapper) is WRAPPER else None
    if fields is None or getattr(wrapper, "cache_parameters", dict)() != {"maxsize": None, "typed": False}:
        return MISSING
    return ctypes.py_object.from_address(id(wrapper) + getattr(fields, name)).value


def count(wrapper: object, offset: int) -> None:
    ctypes.c_ssize_t.from_address(id(wrapper) + offset).value += 1


class PartOfCache(Derived):
    def step(self, parent: Any) -> Any:
        return part_of(parent, self.key)
