"""What an island that calls Python relies on outside itself, as words of memory that it compares after each call."""

import array
import gc
import warnings
from collections.abc import Callable, Iterator
from time import perf_counter
from types import FunctionType
from typing import Any

from graphmagic.ir.places import (
    MISSING,
    Attribute,
    ClosureCell,
    Default,
    FunctionGlobal,
    Inherited,
    Keys,
    Named,
    Place,
    Scope,
    View,
)
from graphmagic.native.calling.availability import slot_in_dict
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.host.numpy_internals import LENGTH, LIST_ITEMS, read_memory
from graphmagic.native.lowering.call_outs import FIRST_VARIABLE, RECHECK, WATCHED, Outside

_ZERO_AND_ONE = array.array("q", [0, 1])
_NEVER_EQUAL = array.array("q", [start := _ZERO_AND_ONE.buffer_info()[0], start + 8]).tobytes()
_IMMUTABLE = 1 << 8


class _Unwatchable(Exception):
    """Python then checks everything after each call."""


class Surroundings:
    """`objects` is the list that native code reads. `holds` runs the guards of the `places` that it only reads."""

    def __init__(
        self,
        outside: Outside,
        scope: Scope,
        places: list[Place],
        holds: Callable[[], bool],
        states: tuple[object, object],
    ) -> None:
        self.scope, self.places, self.holds = scope, places, holds
        self.names = [each.name for each in outside.published]
        self.objects: list[Any] = [_NEVER_EQUAL, self.recheck, *states]
        for name in self.names:
            self.objects += scope.cells.get(name, scope.globals), self._own(name)
        for code, within in outside.stand_ins:
            self.objects.append(FunctionType(code, within.read(scope).__globals__ if within else scope.globals))
        self._kept: list[object] = []
        self.first_check_seconds = 0.0

    def _own(self, name: str) -> object:
        return self.scope.read(name) if name in self.scope.cells else self.scope.globals.get(name, MISSING)

    def is_unchanged(self) -> bool:
        latest = self.objects[FIRST_VARIABLE + 1 :: 2]
        return all(self._own(name) is value for name, value in zip(self.names, latest, strict=False)) and self.holds()

    def recheck(self) -> bool:
        """Some word differs. That may only mean that a dict has grown."""
        started = perf_counter()
        if not self.is_unchanged():
            return False
        try:
            self.objects[WATCHED] = self._pairs().tobytes()
        except _Unwatchable:
            self.objects[WATCHED] = _NEVER_EQUAL
        self.first_check_seconds = self.first_check_seconds or perf_counter() - started
        return True

    def close(self) -> None:
        self.objects[RECHECK] = None

    def _pairs(self) -> "array.array[int]":
        values = [place.read(self.scope) for place in self.places]  # While they live, no other takes their address.
        steady = [word for place, value in zip(self.places, values, strict=True) for word in self._words(place, value)]
        steady += [*_entry(vars(warnings), "filters"), *_start_of_list(warnings.filters)]
        changing: dict[int, int] = {}
        items = read_memory(id(self.objects) + LIST_ITEMS)
        for index, name in enumerate(self.names):
            *structure, slot = (
                _cell(self.scope.cells[name]) if name in self.scope.cells else _entry(self.scope.globals, name)
            )
            steady += structure
            if self._own(name) is MISSING:
                steady.append(slot)
            else:
                changing[slot] = items + 8 * (FIRST_VARIABLE + 2 * index + 1)
        expected = array.array("q", map(read_memory, addresses := dict.fromkeys(steady)))
        self._kept, first = [values, expected, warnings.filters, warnings.filters[:1]], expected.buffer_info()[0]
        pairs = [*((address, first + 8 * index) for index, address in enumerate(addresses)), *changing.items()]
        return array.array("q", [word for pair in pairs for word in pair])

    def _words(self, place: Place, value: object) -> Iterator[int]:
        scope = self.scope
        owner: Any = place.parent.read(scope) if hasattr(place, "parent") else None
        match place:
            case Named(name) if name in scope.cells:
                yield from _cell(scope.cells[name])
            case Named(name):
                yield from _global(scope.globals, name)
            case FunctionGlobal(key=name):
                yield from _global(owner.__globals__, name)
            case ClosureCell(key=index):
                yield from _cell(owner.__closure__[index])
            case Attribute(key=name):
                yield from _entry(vars(owner), name)
            case Default(key=str(name)) if owner.__kwdefaults__:
                yield from _entry(owner.__kwdefaults__, name)
            case Inherited(key=name):
                for cls in (each for each in owner.__mro__ if not each.__flags__ & _IMMUTABLE):
                    yield _field(cls, cls.__mro__)
                    yield from _entry(gc.get_referents(vars(cls))[0], name)
            case Keys() | View():
                raise _Unwatchable
        if type(value) is FunctionType:
            code = _field(value, value.__code__)
            yield from (code, code + 8, code + 16) if layouts.keeps_defaults_after_code() else _refuse()


def _refuse() -> Iterator[int]:
    raise _Unwatchable


def _field(owner: object, value: object) -> int:
    size = min(type(owner).__basicsize__, type.__basicsize__)
    found = (address for address in range(id(owner) + 16, id(owner) + size, 8) if read_memory(address) == id(value))
    return next(found, None) or next(_refuse())


def _cell(cell: object) -> list[int]:
    return [id(cell) + layouts.CELL_CONTENTS]


def _entry(table: object, name: str) -> list[int]:
    """The last word is the value's, or the count of entries if there is none. The others prove that it is there."""
    if type(table) is not dict or (slot := slot_in_dict(table, name)) is None:
        raise _Unwatchable
    keys = id(table) + layouts.DICT_KEYS
    return [keys, slot - 8, slot] if slot else [keys, id(table) + LENGTH, read_memory(keys) + layouts.ENTRY_COUNT]


def _global(globals_: dict[str, Any], name: str) -> list[int]:
    found = globals_.get("__builtins__")
    return _entry(globals_, name) + ([] if name in globals_ else _entry(getattr(found, "__dict__", found), name))


def _start_of_list(items: object) -> list[int]:
    if type(items) is not list:
        raise _Unwatchable
    return [id(items) + LENGTH, id(items) + LIST_ITEMS, *([read_memory(id(items) + LIST_ITEMS)] if items else [])]
