"""Tuples, slices, and the things that a `for` loop runs over."""

import functools
import itertools
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Effect, Value
from graphmagic.ir.heap import keys_of
from graphmagic.ir.layouts import Layout
from graphmagic.ir.places import class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import MOST_GRID_AXES, Table
from graphmagic.ir.types import (
    BYTES,
    INT,
    NONE,
    RANGE,
    STR,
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
    join,
    source_class,
)
from graphmagic.ir.unmade import Row, Unmade
from graphmagic.primitives.inference import constant, is_display, is_integer, items_of
from graphmagic.primitives.table import Primitive, Signature, define
from graphmagic.primitives.writer import GraphWriter


def _types(values: tuple[Value, ...]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


def _structure(name: str, evaluate: Any, infer: Any, *functions: object, **details: Any) -> Primitive:
    return define(Primitive(name, effects=Effect.NONE, evaluate=evaluate, infer=infer, **details), *functions)


TUPLE = _structure("tuple", lambda *items: items, lambda *items: TupleType(_types(items)))
LIST = _structure("list", lambda *items: list(items), lambda *items: TupleType(_types(items), is_list=True))
FIELD = _structure("field", lambda items, index: items[index], lambda items, index: items.type.items[index])
RECORD = Primitive("record", effects=Effect.NONE, evaluate=TUPLE.evaluate)  # Its type names its `Unmade` class.


def make_slice(start: object, stop: object, step: object) -> slice:
    """How generated code spells a slice outside a subscript."""
    return slice(start, stop, step)


SLICE = define(_structure("slice", slice, lambda *bounds: RecordType(slice, _types(bounds))), make_slice)


def _expand_slice(writer: GraphWriter, *bounds: Value) -> Value:
    if not 0 < len(bounds) <= 3 or not all(is_integer(each.type) or each.type == NONE for each in bounds):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "slice")
    none = constant(None)
    return writer.apply("slice", *([none, *bounds, none] if len(bounds) == 1 else [*bounds, none][:3]))


define(Primitive("builtin.slice", evaluate=slice, expand=_expand_slice), slice)


def unpack(writer: GraphWriter, items: Value) -> list[Value]:
    """Return the items of a tuple as values of the graph."""
    known = items_of(items)
    if isinstance(items, Constant) or is_display(items):
        return list(known)
    return [
        item if isinstance(item, Constant) else writer.emit(FIELD, [items], item.type, index=index).output
        for index, item in enumerate(known)
    ]


def _expand_range(writer: GraphWriter, *bounds: Value) -> Value | None:
    if not 1 <= len(bounds) <= 3 or not all(is_integer(bound.type) for bound in bounds):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "range")
    if len(bounds) == 3 and all(bound.type == INT for bound in bounds):
        return None
    full = [constant(0), *bounds] if len(bounds) == 1 else list(bounds)
    return writer.apply(MAKE_RANGE, *(writer.apply("to.int", bound) for bound in [*full, constant(1)][:3]))


MAKE_RANGE = define(Primitive("range", evaluate=range, infer=lambda *bounds: RANGE, expand=_expand_range), range)


def item_type(sequence: Type) -> Type:
    """Return the type of what iterating gives."""
    if sequence == RANGE:
        return INT
    if isinstance(sequence, ArrayType) and sequence.ndim == 1:
        return ScalarType(sequence.dtype.type)
    if isinstance(sequence, ArrayType) and sequence.ndim:
        layout = sequence.layout
        if layout.order == "F":
            layout = Layout("F" if sequence.ndim > 2 else "C")
        elif layout.order is None:
            layout = layout.taking(range(1, sequence.ndim), sequence.ndim)
        return ArrayType(sequence.dtype, sequence.shape[1:], layout)
    if isinstance(sequence, RecordType) and sequence.cls is enumerate:
        return TupleType((INT, item_type(sequence.items[0])))
    if isinstance(sequence, RecordType) and sequence.cls in (zip, itertools.product):
        return TupleType(tuple(map(item_type, sequence.items)))
    if isinstance(sequence, RecordType) and sequence.cls is reversed:
        return item_type(sequence.items[0])
    if isinstance(sequence, RecordType) and sequence.cls is Table:
        source, _, *arrays = sequence.items
        return RecordType(
            Row, (source, INT, *(arrays if source_class(sequence).schema.is_view else map(item_type, arrays)))
        )
    if isinstance(sequence, ListType) and sequence.item != UNKNOWN:
        return sequence.item
    if isinstance(sequence, ContainerType) and sequence.cls in (list, tuple):
        return AnyType(keys_of(sequence))
    if sequence in (BYTES, STR) or (isinstance(sequence, ConstantType) and type(sequence.value) is str):
        return INT if sequence == BYTES else STR
    if isinstance(sequence, TupleType) and sequence.items:
        return functools.reduce(join, sequence.items)
    raise Unsupported(reasons.UNSUPPORTED_TYPE, sequence)


def _infer_record(cls: type, *fields: Value) -> Type:
    record = RecordType(cls, _types(fields))
    if not fields or (cls is enumerate and fields[1].type != INT):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, cls.__name__)
    item_type(record)
    return record


# These stand for iterators, which change as they are used. So they only have a graph form in a `for` statement.
ENUMERATE: Primitive = _structure(
    "enumerate",
    enumerate,
    functools.partial(_infer_record, enumerate),
    signature=Signature("iterable / start"),
    expand=lambda writer, items, *start: None if start else writer.apply(ENUMERATE, items, constant(0)),
)
ZIP = _structure("zip", zip, functools.partial(_infer_record, zip))


def _expand_reversed(writer: GraphWriter, sequence: Value) -> Value:
    if sequence.type == RANGE:
        return writer.apply("getitem", sequence, constant(slice(None, None, -1)))
    if not isinstance(sequence.type, ArrayType | ListType) and getattr(sequence.type, "cls", None) not in (list, str):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, sequence.type)
    record = RecordType(reversed, (sequence.type, INT))
    item_type(record)
    return writer.emit(REVERSED, [sequence, writer.apply("len", sequence)], record).output


REVERSED: Primitive = _structure("reversed", reversed, None, signature=Signature("x0"), expand=_expand_reversed)


def _expand_product(writer: GraphWriter, *axes: Value, repeat: object = 1) -> Value | None:
    if type(repeat) is not int or not 0 < len(axes) * repeat <= MOST_GRID_AXES or {*_types(axes)} != {RANGE}:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "product")
    return writer.emit(PRODUCT, axes * repeat, RecordType(itertools.product, _types(axes) * repeat)).output


def _expand_ndindex(writer: GraphWriter, *sizes: Value) -> Value:
    is_shape = len(sizes) == 1 and isinstance(sizes[0].type, TupleType) and not sizes[0].type.is_list
    sizes = tuple(unpack(writer, sizes[0])) if is_shape else sizes
    if {*_types(sizes)} != {INT}:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "ndindex")
    # A negative size must raise, as a step of 0 does.
    steps = [writer.apply("to.int", writer.apply("op.ge", size, constant(0))) for size in sizes]
    axes = [writer.apply(MAKE_RANGE, constant(0), size, step) for size, step in zip(sizes, steps, strict=True)]
    return writer.apply(PRODUCT, *axes)


PRODUCT: Primitive = _structure(
    "product", itertools.product, None, signature=Signature(keywords="repeat"), expand=_expand_product
)
NDINDEX = _structure("ndindex", np.ndindex, None, expand=_expand_ndindex)
ITERATORS = {enumerate: ENUMERATE, zip: ZIP, reversed: REVERSED, itertools.product: PRODUCT, np.ndindex: NDINDEX}


def _class_of(type_: Type) -> type:
    if isinstance(type_, ArrayType):
        return np.ndarray
    if isinstance(type_, TupleType | ListType):
        return tuple if isinstance(type_, TupleType) and not type_.is_list else list
    if isinstance(type_, ScalarType | RecordType | ContainerType) and not issubclass(type_.cls, Unmade):
        return type_.cls
    if isinstance(type_, ObjectType) and class_attribute(type_.cls, "__class__") is vars(object)["__class__"]:
        return type_.cls
    if isinstance(type_, ConstantType) and type(type_.value) in (str, type(None)):
        return type(type_.value)
    raise Unsupported(reasons.UNSUPPORTED_TYPE, type_)


def _expand_isinstance(writer: GraphWriter, value: Value, classes: Value) -> Value:
    candidates = items_of(classes) if isinstance(classes.type, TupleType) else [classes]
    known = tuple(each.value for each in candidates if isinstance(each, Constant) and type(each.value) is type)
    if len(known) < len(candidates):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "isinstance")
    return constant(issubclass(_class_of(value.type), known))


_structure("isinstance", isinstance, None, isinstance, signature=Signature("x0 x1"), expand=_expand_isinstance)
_structure("is_none", lambda x: x is None, None, expand=lambda writer, x: constant(x.type == NONE))
