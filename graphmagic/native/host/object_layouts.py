"""What native code knows about the inside of CPython's ints, strings, containers and instances."""

import collections
import ctypes
import functools
import itertools
import mmap
import sys
import weakref
from dataclasses import dataclass
from types import CellType, GeneratorType, MemberDescriptorType
from typing import Any

from graphmagic.native.host.numpy_internals import LENGTH, read_memory, symbol_for_address

# Byte offsets in a class, an int, a string, a list, a tuple, a set, a dict and a dict's table of keys.
HASH, TRAVERSE, COMPARE, WEAK_LIST_OFFSET, NEXT, NEW, FINALISE = 120, 184, 200, 208, 224, 312, 392
INT_SIZE, FIRST_DIGIT, DIGIT_LIMIT = 16, 24, 1 << 30
TEXT_HASH, TEXT_STATE, ASCII_DATA, IS_COMPACT_ASCII = 24, 32, sys.getsizeof("") - 1, 0x60
BYTES_DATA, LIST_ROOM, TUPLE_ITEMS = bytes.__basicsize__ - 1, 32, tuple.__basicsize__
SET_SIZE, SET_MASK, SET_TABLE, CELL_CONTENTS = 24, 32, 40, 16
DICT_KEYS, DICT_VALUES, DEFAULT_FACTORY = 32, 40, dict.__basicsize__
LOG_SIZE, LOG_INDEX_BYTES, KEY_KIND, ENTRY_COUNT, INDICES = 8, 9, 10, 24, 32

HAS_TAGGED_INTS = sys.version_info >= (3, 12)  # The sign is in the two lowest bits of the size.
_SLOT_NUMBERS = {HASH: 59, TRAVERSE: 71, COMPARE: 67, NEXT: 63, NEW: 65, FINALISE: 80}
_MANAGED_DICT, _INLINE_VALUES = 1 << 4, 1 << 2
# An instance's values: behind a pointer before it, behind such a pointer less one, or after a header inside it.
VALUES_POINTER, TAGGED_VALUES_POINTER, VALUES_ARE_VALID, INLINE_VALUES = -32, -24, 19, 24


def has_known_layouts() -> bool:
    """The functions that hash and look up keys are tested once they are compiled."""
    return _knows_classes() and _knows_ints() and _knows_text() and _knows_containers()


def _knows_classes() -> bool:
    slot_of = ctypes.PYFUNCTYPE(ctypes.c_ssize_t, ctypes.py_object, ctypes.c_int)(("PyType_GetSlot", ctypes.pythonapi))
    slots = itertools.product((GeneratorType, tuple), _SLOT_NUMBERS.items())
    has_slots = all(read_memory(id(cls) + at) == slot_of(cls, number) for cls, (at, number) in slots)
    probe = _Probe()
    reference, offset = weakref.ref(probe), read_memory(id(_Probe) + WEAK_LIST_OFFSET)
    return has_slots and offset == _Probe.__weakrefoffset__ and read_memory(id(probe) + offset) == id(reference)


def _knows_ints() -> bool:
    numbers = 1000, -1000, DIGIT_LIMIT + 1000
    sizes = [8, 10, 16] if HAS_TAGGED_INTS else [1, -1, 2]
    return [read_memory(id(each) + INT_SIZE) for each in numbers] == sizes and all(
        read_memory(id(each) + FIRST_DIGIT, ctypes.c_uint32) == 1000 for each in numbers
    )


def _knows_text() -> bool:
    plain, accented, data = "sample", "\N{DEGREE SIGN}C", b"sample"
    states = [read_memory(id(each) + TEXT_STATE, ctypes.c_uint8) & IS_COMPACT_ASCII for each in (plain, accented)]
    return (
        states[0] == IS_COMPACT_ASCII != states[1]
        and hash(plain) == read_memory(id(plain) + TEXT_HASH)
        and read_memory(id(plain) + LENGTH) == read_memory(id(data) + LENGTH) == len(plain)
        and ctypes.string_at(id(plain) + ASCII_DATA, 6) == ctypes.string_at(id(data) + BYTES_DATA, 6) == data
    )


def _knows_containers() -> bool:
    items, members, table = [None] * 3, {3}, collections.defaultdict[int, object](list, {3: None})
    pair, queue = (items, members), collections.deque(items)
    if [read_memory(id(members) + at) for at in (SET_SIZE, SET_MASK)] != [1, 7]:
        return False
    if [read_memory(id(table) + at) for at in (LENGTH, DICT_VALUES, DEFAULT_FACTORY)] != [1, 0, id(list)]:
        return False
    keys, entry = read_memory(id(table) + DICT_KEYS), read_memory(id(members) + SET_TABLE) + 3 * 16
    return (
        read_memory(id(items) + LIST_ROOM) == read_memory(id(queue) + LENGTH) == 3
        and read_memory(id(cell := CellType(items)) + CELL_CONTENTS) == id(cell.cell_contents)
        and read_memory(id(pair) + TUPLE_ITEMS + 8) == id(members)
        and [read_memory(entry + at) for at in (0, 8)] == [id(3), 3]
        and list(ctypes.string_at(keys + LOG_SIZE, 3)) == [3, 3, 0]
        and [read_memory(keys + at) for at in (ENTRY_COUNT, INDICES + 8, INDICES + 16)] == [1, 3, id(3)]
    )


@functools.cache
def keeps_defaults_after_code() -> bool:
    def sample(first: int = 0, *, second: int = 0) -> None:
        pass

    words = [read_memory(id(sample) + at) for at in range(0, type(sample).__basicsize__, 8)]
    at = words.index(id(sample.__code__))
    return words[at + 1 : at + 3] == [id(sample.__defaults__), id(sample.__kwdefaults__)]


class _Probe:
    pass


@dataclass(frozen=True)
class SharedKeys:
    """The names under which the instances of a class keep their values. More may be added, but none moves."""

    names: list[str]
    table: dict[str, object]  # A dict that uses them.


def shared_keys(cls: type) -> SharedKeys | None:
    """Return None unless the instances keep their values in an array that native code can read."""
    flags = _MANAGED_DICT | _INLINE_VALUES * (sys.version_info >= (3, 13))
    if cls.__flags__ & flags != flags or cls.__basicsize__ != _Probe.__basicsize__ or not _knows_instances():
        return None
    return _keys_of(cls)


def _blank(cls: type) -> object:
    if read_memory(id(cls) + FINALISE):
        raise TypeError("its end would run the user's code")
    return object.__new__(cls)


def _keys_of(cls: type) -> SharedKeys | None:
    try:
        table = object.__getattribute__(_blank(cls), "__dict__")
    except (TypeError, AttributeError):
        return None
    if type(table) is not dict or not read_memory(id(table) + DICT_VALUES):
        return None
    keys = read_memory(id(table) + DICT_KEYS)
    entries = keys + INDICES + (1 << read_memory(keys + LOG_INDEX_BYTES, ctypes.c_uint8))
    count = read_memory(keys + ENTRY_COUNT)
    return SharedKeys([read_memory(entries + 16 * index, ctypes.py_object) for index in range(count)], table)


@functools.cache
def _knows_instances() -> bool:
    class Sample:
        pass

    probe: Any = Sample()
    probe.first, probe.second = None, Sample
    if sys.version_info >= (3, 13):
        values = read_memory(id(probe) + VALUES_ARE_VALID, ctypes.c_uint8) and id(probe) + INLINE_VALUES
    elif sys.version_info >= (3, 12):
        values = tagged + 1 if (tagged := read_memory(id(probe) + TAGGED_VALUES_POINTER)) & 1 else 0
    else:
        values = read_memory(id(probe) + VALUES_POINTER)
    keys = _keys_of(Sample)
    return bool(values and keys and keys.names == ["first", "second"] and read_memory(values + 8) == id(Sample))


def field_offset(cls: type, descriptor: object) -> int | None:
    """Return where the instances keep a name in `__slots__`, or a `defaultdict` its factory."""
    if descriptor is vars(collections.defaultdict)["default_factory"]:
        return DEFAULT_FACTORY
    if type(descriptor) is not MemberDescriptorType or "__slots__" not in vars(descriptor.__objclass__):
        return None
    try:
        probe, marker = _blank(cls), object()
        descriptor.__set__(probe, marker)
    except (TypeError, AttributeError):
        return None
    return next((at for at in range(16, cls.__basicsize__, 8) if read_memory(id(probe) + at) == id(marker)), None)


@functools.cache
def _characters() -> ctypes.c_char:
    return ctypes.c_char.from_buffer(mmap.mmap(-1, 8 * (sys.maxunicode + 1), access=mmap.ACCESS_COPY))


def symbol_for_characters() -> str:
    """Name a table with room for a string for each code point. Only the pages that are used take memory."""
    return symbol_for_address("object.characters", ctypes.addressof(_characters()))
