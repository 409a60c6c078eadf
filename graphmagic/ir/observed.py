"""The types of real Python values."""

import enum
import types
from typing import Any, cast

import numpy as np

from graphmagic.ir.layouts import layout_of
from graphmagic.ir.moments import as_moment
from graphmagic.ir.places import MISSING, Place
from graphmagic.ir.sequences import RECORDS, Enumerated, Grid, Reversed, Table, Zipped
from graphmagic.ir.types import (
    MOST_ITEMS,
    NONE,
    RANGE,
    UNKNOWN,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ListType,
    ObjectType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    dtype_name,
)

SMALL_AXIS = 8
LONGEST_TUPLE = 32
DEEPEST_LIST = 3

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
DTYPES = {np.dtype(name).num: np.dtype(name) for name in _NAMES.split()}
_SCALAR_CLASSES: list[type] = [bool, int, float, complex, *(dtype.type for dtype in DTYPES.values())]
SCALAR_TYPES = {cls: ScalarType(cls) for cls in _SCALAR_CLASSES}
_CONSTANT_CLASSES = (type, str, types.ModuleType, np.ufunc, np.dtype, type(np.sum), types.NoneType, types.EllipsisType)


class Sizes(enum.Enum):
    """Which axis lengths a type records. Each value is the longest one that it keeps."""

    ONES = 1
    SMALL = SMALL_AXIS
    ALL = 2**63

    def of(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        return tuple(size if self is Sizes.ALL or 0 < size <= self.value else None for size in shape)


def plain_dtype(dtype: np.dtype) -> np.dtype | None:
    """Return the standard dtype object that this one is interchangeable with, if any."""
    return DTYPES.get(dtype.num) if dtype.isnative and dtype.metadata is None else None


def type_of(value: Any, sizes: Sizes = Sizes.SMALL, place: Place | None = None) -> Type:
    """Return the type of a value, without running any of its methods and without keeping data alive."""
    cls = type(value)
    if type(cls) is type and cls in SCALAR_TYPES:
        return SCALAR_TYPES[cls]
    if cls is np.ndarray and (dtype := plain_dtype(value.dtype)) is not None and value.flags.aligned:
        return ArrayType(dtype, sizes.of(value.shape), layout_of(value))
    if cls is tuple and len(value) <= LONGEST_TUPLE and _has_few_items(value):
        return TupleType(tuple(type_of(item, sizes) for item in value))
    if value is None:
        return NONE
    if cls is range:
        return RANGE
    if cls is list:
        return _list_type(value, DEEPEST_LIST)
    if (fields := fields_of(value)) is not None and not as_moment(value):  # Only an island takes that for a record.
        return RecordType(record_class(value), tuple(type_of(item, sizes) for item in fields))
    if value is MISSING:
        return UNKNOWN
    if issubclass(cls, _CONSTANT_CLASSES) or (cls is types.BuiltinFunctionType and is_unbound(value)):
        return ConstantType(value)
    return ObjectType(cls, place, value.__code__ if cls is types.FunctionType else None)


def _has_few_items(outermost: tuple[object, ...]) -> bool:
    items = list(outermost)
    for item in items:
        if type(item) is tuple and len(item) <= LONGEST_TUPLE:
            items += item
            if len(items) > MOST_ITEMS:
                return False
    return True


def _list_type(items: list[Any], depth: int) -> ListType:
    cls = type(items[0]) if items else None
    if cls is list and depth > 1:
        return ListType(_list_type(items[0], depth - 1))
    return ListType(SCALAR_TYPES.get(cls, UNKNOWN) if cls and type(cls) is type else UNKNOWN)


def is_namespace(value: Any) -> bool:
    """Native code keeps variables to itself while it runs, so it must not reach them through their dict."""
    return type(value) is dict and ("__builtins__" in value or "__spec__" in value)


def is_unbound(function: types.BuiltinFunctionType) -> bool:
    return function.__self__ is None or isinstance(function.__self__, types.ModuleType)


def fields_of(value: Any) -> tuple[object, ...] | None:
    """Return the items of a value whose type is a RecordType."""
    cls = type(value)
    if cls is slice or cls is range:
        return value.start, value.stop, value.step
    if cls is Enumerated or cls is Zipped or cls is Grid or cls is Reversed or cls is Table:
        return value.fields
    return moment[1:] if (moment := as_moment(value)) else None


def record_class(value: Any) -> type:
    return moment[0] if (moment := as_moment(value)) else getattr(type(value), "stands_for", type(value))


def build_record(cls: type, fields: tuple[Any, ...]) -> object:
    """The inverse of `fields_of`."""
    if cls is Table:
        return Table(fields[0])
    return RECORDS[cls](fields) if cls in RECORDS else cls(*fields)


def is_instance(value: object, type_: Type) -> bool:
    """Say whether a value has a type."""
    match type_:
        case ArrayType():
            return (
                type(value) is np.ndarray
                and (value.dtype is type_.dtype or plain_dtype(value.dtype) is type_.dtype)
                and value.ndim == len(type_.shape)
                and all(size is None or size == real for size, real in zip(type_.shape, value.shape, strict=True))
                and value.flags.aligned
                and type_.layout.holds_for(value)
            )
        case ScalarType():
            return type(value) is type_.cls
        case TupleType():
            return type(value) is (list if type_.is_list else tuple) and _are_instances(value, type_.items)
        case RecordType():
            fields = fields_of(value)
            return fields is not None and record_class(value) is type_.cls and _are_instances(fields, type_.items)
        case ListType():
            return type(value) is list and (not value or is_instance(value[0], type_.item))
        case ContainerType():
            first = value[:1] if type(value) is list else []
            return (
                type(value) is type_.cls and not is_namespace(value) and all(is_instance(x, type_.item) for x in first)
            )
        case AnyType():
            return value is not MISSING
        case ConstantType():
            return ConstantType(value) == type_
        case ObjectType():
            return type(value) is type_.cls and (type_.code is None or cast(Any, value).__code__ == type_.code)
    return type_ == UNKNOWN or any(is_instance(value, member) for member in type_.members)


def is_same_number(value: object, number: object) -> bool:
    """For a number or a tuple of them. The text tells 0.0 from -0.0, and makes a NaN equal itself."""
    return type(value) is type(number) and (value == number if type(number) is int else repr(value) == repr(number))


def _are_instances(values: Any, items: tuple[Type, ...]) -> bool:
    return len(values) == len(items) and all(map(is_instance, values, items))


def describe(value: Any, *, has_steady_size: bool = True) -> str:
    """Name a value's type for the report, with its real shape, as in `float64[1000, 3]`."""
    if type(value) is np.ndarray:
        return f"{dtype_name(value.dtype)}[{', '.join(map(str, value.shape) if has_steady_size else '?' * value.ndim)}]"
    if type(value) is tuple and len(value) > 4:
        return "tuple"
    return str(type_of(value, Sizes.ALL if has_steady_size else Sizes.ONES))
