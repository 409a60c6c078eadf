"""Types of objects, such as Tensors, that a graph holds as plain data, and how the real objects are made again."""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.virtual_objects import is_virtual
from graphmagic.ir.graph import Operation
from graphmagic.ir.types import (
    UNKNOWN,
    ArrayType,
    ConstantType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    UnionType,
    join,
    merge,
    union_of,
)

# Gives its input another type. It is gone from a finished graph.
RETYPE = Operation("retype")


@dataclass(frozen=True)
class Wrapper(Type):
    """An object of which only `data` exists while the graph runs."""

    data: Type

    def merged(self, other: "Wrapper") -> "Wrapper | None":
        """Return one type that covers both, if there is one."""
        data = merge(self.data, other.data)
        return replace(self, data=data) if data and replace(other, data=self.data) == self else None

    @property
    def python_class(self) -> type:
        raise NotImplementedError

    def boxer(self) -> Callable[[object], object]:
        raise NotImplementedError


@dataclass(frozen=True)
class SequenceType(Wrapper):
    """A tuple or a list of Python numbers whose length may differ from call to call, held as a 1-D array."""

    cls: type = tuple

    @property
    def python_class(self) -> type:
        return self.cls

    def boxer(self) -> Callable[[Any], object]:
        return lambda data: self.cls(data.tolist())

    def __str__(self) -> str:
        return f"{self.cls.__name__}[{'float' if getattr(self.data, 'dtype', None) == float else 'int'}, ...]"  # noqa: E721


def _merged(a: Type, b: Type) -> Type | None:
    if isinstance(a, Wrapper) and isinstance(b, Wrapper):
        return a.merged(b) if type(a) is type(b) else None
    if isinstance(a, TupleType) and isinstance(b, TupleType) and (len(a.items), a.is_list) == (len(b.items), b.is_list):
        return replace(a, items=tuple(unite(pair) for pair in zip(a.items, b.items, strict=True)))
    return merge(a, b)


def unite(types: Iterable[Type]) -> Type:
    """As `join`, but wrappers merge as their data does, and tuples of one length merge item by item."""
    return union_of((), (member for each in types for member in each.members), _merged)


def erase(type_: Type) -> Type:
    """Return the type of what the running graph holds. An object that only exists at compile time leaves None."""
    if isinstance(type_, Wrapper):
        return type_.data
    if isinstance(type_, TupleType | RecordType):
        return replace(type_, items=tuple(erase(item) for item in type_.items))
    if isinstance(type_, UnionType):
        return functools.reduce(join, [erase(member) for member in type_.members])
    return ConstantType(None) if isinstance(type_, ConstantType) and is_virtual(type_.value) else type_


def _mark(type_: Type) -> object:
    """What a running graph can see of a type, without its sizes."""
    if isinstance(type_, Wrapper):
        return _mark(type_.data)
    if isinstance(type_, ArrayType):
        return type_.dtype.num, type_.ndim
    if isinstance(type_, TupleType):
        return type_.is_list, len(type_.items), "items"
    return type_.cls if isinstance(type_, RecordType) else type_


def is_ambiguous(type_: Type) -> bool:
    """Say whether a running graph could not tell which member of a union, here or inside a tuple, it holds."""
    if isinstance(type_, TupleType):
        return any(is_ambiguous(item) for item in type_.items)
    if not isinstance(type_, UnionType):
        return False
    members = type_.members
    if any(each == UNKNOWN or has_virtual(each) or is_ambiguous(each) for each in members):
        return True
    return any(_mark(a) == _mark(b) for a, b in itertools.combinations(members, 2))


def has_virtual(type_: Type, counts: Callable[[object], bool] = is_virtual) -> bool:
    """Say whether a type holds an object that only exists at compile time, or one of those that `counts` picks."""
    if isinstance(type_, TupleType | UnionType):
        return any(has_virtual(each, counts) for each in getattr(type_, "items", type_.members))
    return isinstance(type_, ConstantType) and counts(type_.value)


def has_shape_of(member: Type, value: object) -> bool:
    """Say whether a value of a union that is not ambiguous is this member of it."""
    if isinstance(member, Wrapper):
        return has_shape_of(member.data, value)
    if isinstance(member, ArrayType):
        return type(value) is np.ndarray and value.dtype == member.dtype and value.ndim == member.ndim
    if isinstance(member, TupleType):
        return type(value) is (list if member.is_list else tuple) and len(value) == len(member.items)
    if isinstance(member, ScalarType | RecordType):
        return type(value) is member.cls
    return ConstantType(value) == member


def boxer_for(type_: Type) -> Callable[[Any], object] | None:
    """Return what makes the real object from the data, or None if the data is the object."""
    if isinstance(type_, Wrapper):
        return type_.boxer()
    if not isinstance(type_, TupleType | UnionType):
        return None
    parts = type_.items if isinstance(type_, TupleType) else type_.members
    found = [boxer_for(part) for part in parts]
    if not any(found):
        return None
    boxers = [each or (lambda data: data) for each in found]
    if isinstance(type_, TupleType):
        cls = list if type_.is_list else tuple
        return lambda items: cls([box(item) for box, item in zip(boxers, items, strict=True)])
    return lambda data: next(box for part, box in zip(parts, boxers, strict=True) if has_shape_of(part, data))(data)
