"""The types of graph values. Python numbers, NumPy scalars and 0-d arrays are three different types."""

import functools
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any, cast

import numpy as np

from graphmagic.ir.layouts import C_CONTIGUOUS, Layout
from graphmagic.ir.locks import cached_property
from graphmagic.ir.places import Place
from graphmagic.ir.unmade import Row, RowSource, Schema

Shape = tuple[int | None, ...]


class Type:
    @property
    def members(self) -> tuple["Type", ...]:
        """The alternatives of a union, or the type itself."""
        return (self,)


@dataclass(frozen=True, eq=False)
class UnknownType(Type):
    """Any value, or none yet. Only Python can hold it."""

    def __reduce__(self) -> str:
        return "UNKNOWN"  # There is only one.

    def __str__(self) -> str:
        return "any"


UNKNOWN = UnknownType()


@dataclass(frozen=True, eq=False, init=False)
class ScalarType(Type):
    """A Python number or a NumPy scalar, of exactly this class."""

    cls: type
    dtype: np.dtype
    is_python: bool = field(repr=False)

    def __new__(cls, number_class: type) -> "ScalarType":
        """There is one for each class, so comparing and hashing run no Python code."""
        if (type_ := _SCALAR_TYPES.get(number_class)) is None:
            type_ = super().__new__(cls)
            is_python = number_class in (bool, int, float, complex)
            vars(type_).update(cls=number_class, dtype=np.dtype(number_class), is_python=is_python)
        return _SCALAR_TYPES.setdefault(number_class, type_)

    def __reduce__(self) -> tuple[object, ...]:
        return ScalarType, (self.cls,)

    def __str__(self) -> str:
        return self.cls.__name__ if self.is_python else "bool_" if self.cls is np.bool_ else dtype_name(self.dtype)


_SCALAR_TYPES: dict[type, ScalarType] = {}


@functools.lru_cache(maxsize=64)
def dtype_name(dtype: np.dtype) -> str:
    """NumPy takes several microseconds to spell one."""
    return str(dtype)


BOOL, INT, FLOAT, COMPLEX = ScalarType(bool), ScalarType(int), ScalarType(float), ScalarType(complex)


@dataclass(frozen=True)
class ArrayType(Type):
    """An aligned `np.ndarray` of numbers in the machine's byte order. None in `shape` is any size."""

    dtype: np.dtype
    shape: Shape
    layout: Layout = C_CONTIGUOUS

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        return None if None in self.shape else math.prod(cast(tuple[int, ...], self.shape))

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{dtype_name(self.dtype)}[{sizes}]"


class _Composite(Type):
    items: tuple[Type, ...]

    @cached_property
    def leaves(self) -> tuple[Type, ...]:
        return tuple(leaf for item in self.items for leaf in leaves(item))

    @cached_property
    def weight(self) -> int:
        return 1 + sum(map(weight, self.items))


@dataclass(frozen=True)
class TupleType(_Composite):
    """A tuple, or a list display that nothing else refers to yet."""

    items: tuple[Type, ...]
    is_list: bool = False

    def __str__(self) -> str:
        return f"{'list' if self.is_list else 'tuple'}[{', '.join(map(str, self.items))}]"


@dataclass(frozen=True)
class RecordType(_Composite):
    """An immutable object that is fully described by its fields, such as a slice, a range or `zip(...)`."""

    cls: type
    items: tuple[Type, ...]

    def __str__(self) -> str:
        return schema.title if (schema := schema_of(self)) else self.cls.__name__


RANGE = RecordType(range, (INT, INT, INT))


@dataclass(frozen=True, eq=False)
class ConstantType(Type):
    """One known object that is not a number, such as None, a string, a dtype or a library function."""

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ConstantType):
            return False
        return self.value is other.value or (type(self.value) is type(other.value) is str and self.value == other.value)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __str__(self) -> str:
        return "None" if self.value is None else type(self.value).__name__


NONE = ConstantType(None)


@dataclass(frozen=True)
class ObjectType(Type):
    """An instance of exactly this class. With a `place`, it is the object there, and what it holds can be read."""

    cls: type
    place: Place | None = None
    code: CodeType | None = None  # For a function.

    def __str__(self) -> str:
        return self.cls.__name__


STR, BYTES = ObjectType(str), ObjectType(bytes)
HeapKey = tuple[Hashable, str]  # The origin of some containers or the class of some instances, and a part of them.


@dataclass(frozen=True)
class AnyType(Type):
    """A reference to any object. It is expected to be like those that the heap holds under `keys`."""

    keys: frozenset[HeapKey] = frozenset()

    def __str__(self) -> str:
        return "object"


ANY = AnyType()


@dataclass(frozen=True)
class ContainerType(Type):
    """A built-in container of exactly this class, or a view or an iterator of one, in an island.

    Its `origins` say where it may have come from, and so under which keys the heap describes its items.
    """

    cls: type
    origins: frozenset[Hashable]
    place: Place | None = None
    item: Type = field(default=ANY, compare=False)  # Only filled in when the graph is finished.

    def __str__(self) -> str:
        return self.cls.__name__ if self.item == ANY else f"{self.cls.__name__}[{self.item}]"


ReferenceType = ObjectType | ContainerType | AnyType


@dataclass(frozen=True)
class ListType(Type):
    """A real list outside an island. `item` is the type of its first item."""

    item: Type

    def __str__(self) -> str:
        return "list" if self.item == UNKNOWN else f"list[{self.item}]"


@dataclass(frozen=True)
class UnionType(Type):
    """One of several types, told apart at run time, as in `total = 0` followed by `total += a[i]`."""

    alternatives: tuple[Type, ...]

    @property
    def members(self) -> tuple[Type, ...]:
        return self.alternatives

    def __str__(self) -> str:
        return " | ".join(map(str, self.alternatives))


MOST_ALTERNATIVES = 5
MOST_ITEMS = 1024  # In a tuple, with those of the tuples in it.


def merge(a: Type, b: Type) -> Type | None:
    """Return one type, not a union, that covers both, if there is one."""
    if a == b:
        return a
    if isinstance(a, ArrayType) and isinstance(b, ArrayType) and (a.dtype, a.ndim) == (b.dtype, b.ndim):
        shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
        return ArrayType(a.dtype, shape, a.layout.join(b.layout))
    if isinstance(a, ListType) and isinstance(b, ListType):
        return ListType(UNKNOWN)
    if isinstance(a, ContainerType) and isinstance(b, ContainerType) and a.cls is b.cls:
        return ContainerType(a.cls, a.origins | b.origins)
    if isinstance(a, AnyType) and isinstance(b, AnyType):
        return AnyType(a.keys | b.keys)
    if isinstance(a, ObjectType) and isinstance(b, ObjectType) and a.cls is b.cls and not (a.code or b.code):
        return ObjectType(a.cls)
    if isinstance(a, TupleType) and isinstance(b, TupleType) and (len(a.items), a.is_list) == (len(b.items), b.is_list):
        items = [merge(x, y) for x, y in zip(a.items, b.items, strict=True)]
        return None if None in items else replace(a, items=cast(tuple[Type, ...], tuple(items)))
    return None


def join(a: Type, b: Type) -> Type:
    """Return the type of a value that is an `a` or a `b`. Joining again and again reaches a fixed point."""
    if a is b or a == b:
        return a
    joined = union_of(a.members, b.members, merge)
    return UNKNOWN if len(joined.members) > MOST_ALTERNATIVES else joined


def union_of(first: Iterable[Type], others: Iterable[Type], merger: Callable[[Type, Type], Type | None]) -> Type:
    """Each of `others` is merged into the earliest member that takes it, or else becomes a member."""
    members = list(first)
    for new in others:
        for index, old in enumerate(members):
            if (merged := merger(old, new)) is not None:
                members[index] = merged
                break
        else:
            members.append(new)
    return members[0] if len(members) == 1 else UnionType(tuple(members))


def is_typed(type_: Type) -> bool:
    return all(map(is_typed, type_.members)) if isinstance(type_, UnionType) else UNKNOWN not in leaves(type_)


def is_numeric(type_: Type) -> bool:
    return isinstance(type_, (ScalarType, ArrayType))


def has_records(type_: Type) -> bool:
    inner = type_.items if isinstance(type_, TupleType) else [each for each in type_.members if each is not type_]
    return isinstance(type_, RecordType) or any(map(has_records, inner))


def source_class(table_or_row: Type) -> type[RowSource]:
    return cast(Any, table_or_row).items[0].cls


def schema_of(type_: Type) -> Schema | None:
    """Return that of a table's row."""
    return source_class(type_).schema if isinstance(type_, RecordType) and type_.cls is Row else None


def shape_of(type_: Type) -> Shape:
    return type_.shape if isinstance(type_, ArrayType) else ()


def weight(type_: Type) -> int:
    """Count the types that this one is made of, in tuples and in unions. `t = t, t` doubles it."""
    if isinstance(type_, UnionType):
        return sum(map(weight, type_.members))
    return type_.weight if isinstance(type_, _Composite) else 1


def leaves(type_: Type) -> tuple[Type, ...]:
    """Return the types inside nested tuples and records, in order."""
    return type_.leaves if isinstance(type_, _Composite) else (type_,)
