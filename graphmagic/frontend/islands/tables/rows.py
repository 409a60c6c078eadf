"""The items of a table. A row stays a few numbers for as long as the code only reads its fields."""

import functools
from typing import Any

import numpy as np

from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import moments
from graphmagic.ir.graph import Value
from graphmagic.ir.moments import NAT, Moment
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.types import ANY, NONE, ObjectType, RecordType, ScalarType, TupleType, Type, schema_of, source_class
from graphmagic.ir.unmade import Form, Row, Schema
from graphmagic.primitives.conversions import LARGEST_EXACT_INTEGER
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import FIELD, RECORD, unpack
from graphmagic.tables import pandas_host as host
from graphmagic.tables.places import may_be_label

_TAKEN_APART = (Form.VALUE, Form.TUPLE)


def _has_form(type_: Type, forms: tuple[Form, ...]) -> bool:
    if isinstance(type_, TupleType):
        return any(_has_form(each, forms) for each in type_.items)
    if isinstance(type_, RecordType):
        return (schema := schema_of(type_)) is not None and schema.form in forms
    return len(type_.members) > 1 and any(_has_form(each, forms) for each in type_.members)


def _made(builder: IslandState, forms: tuple[Form, ...], value: Value) -> Value:
    if not _has_form(value.type, forms):
        return value
    if len(value.type.members) > 1:
        return builder.for_each_type(functools.partial(_made, builder, forms), value)
    if isinstance(value.type, TupleType):
        return builder.apply("tuple", *(_made(builder, forms, each) for each in unpack(builder, value)))
    values = all_fields(builder, value)
    return builder.apply("tuple", *values) if _has_form(value.type, (Form.TUPLE,)) else values[0]


def taken(builder: IslandState, item: Value) -> Value:
    """Return an item as the loop's target gets it."""
    is_only_read = (schema := schema_of(item.type)) is not None and schema.is_only_read
    if _has_form(item.type, (Form.NAMED_TUPLE, Form.SERIES)) and not is_only_read:
        builder.forbid_call_outs()  # One could change the row, or a column that has not been read yet.
    return _made(builder, _TAKEN_APART, item)


def loaded(builder: IslandState, value: Value) -> Value:
    """A label is made where it is used, which is often nowhere."""
    return _made(builder, (Form.LABEL,), value)


def _schema(row: Value) -> Schema:
    schema = schema_of(row.type)
    assert schema
    return schema


def _part(builder: IslandState, row: Value, index: int) -> Value:
    return builder.apply(FIELD, row, index=index)


def _numeric_part(builder: IslandState, row: Value, number: int) -> Value:
    schema = _schema(row)
    return _part(builder, row, 2 + sum(each.is_numeric for each in schema.fields[:number]))


def _type_of_class(cls: type) -> Type:
    if cls is type(None):
        return NONE
    is_plain = cls in (str, bytes) or moments.is_from_pandas(ObjectType(cls))
    return SCALAR_TYPES.get(cls) or (ObjectType(cls) if is_plain else ANY)


def _field(builder: IslandState, row: Value, number: int) -> Value:
    schema, position = _schema(row), _part(builder, row, 1)
    _, cls, is_numeric = schema.fields[number]
    if not is_numeric:
        operands, key = [_part(builder, row, 0), constant(number), position], (builder.site(), f"<field {number}>")
        builder.heap.note(key, _type_of_class(cls))
        return access.evaluate_as(builder, source_class(row.type).value, operands, key, runs_python=True)
    value = _numeric_part(builder, row, number)
    value = builder.apply("getitem", value, position) if schema.is_view else value
    if issubclass(cls, Moment):
        if cls.in_pandas:
            access.require(builder, builder.apply("op.ne", value, constant(NAT)))
        return moments.from_ticks(builder, cls, value)
    return value if value.type == ScalarType(cls) else builder.apply(f"to.{ScalarType(cls)}", value)


def all_fields(builder: IslandState, row: Value) -> list[Value]:
    schema = _schema(row)
    return [_field(builder, row, number) for number in range(len(schema.fields))]


def _number_of(builder: IslandState, row: Value, key: Value) -> int:
    schema = _schema(row)
    name, count = getattr(builder.pin(key), "value", None), len(schema.fields)
    if schema.form is not Form.SERIES and type(name) is int and -count <= name < count:
        return name % count
    names = [each.name for each in schema.fields]
    if schema.form is Form.NAMED_TUPLE or type(name) not in (str, int) or name not in names:
        raise access.refusal(row)
    return names.index(name)


def subscript(builder: IslandState, row: Value, key: Value) -> Value:
    return _field(builder, row, _number_of(builder, row, key))


def attribute(builder: IslandState, row: Value, name: str) -> Value:
    schema = _schema(row)
    names = [each.name for each in schema.fields]
    if schema.form is Form.SERIES and name == "name":
        return _field(builder, row, len(names) - 1)
    is_label = schema.form is Form.SERIES and may_be_label(host.pandas().Series, name)
    if name not in names or not (is_label or schema.form is Form.NAMED_TUPLE):
        raise access.refusal(row)
    return _field(builder, row, names.index(name))


def fitted(builder: IslandState, dtype: np.dtype, value: Value) -> Value:
    """Return a number for an element of this dtype. If that would change it, Python runs the statement."""
    given = value.type
    if len(given.members) > 1:
        return builder.for_each_type(functools.partial(fitted, builder, dtype), value)
    if not isinstance(given, ScalarType) or given.dtype == np.uint64:
        raise access.refusal(value)
    if given.dtype == dtype:
        return builder.apply(f"to.{ScalarType(dtype.type)}", value)
    if dtype not in (np.float64, np.int64) or given.dtype.kind not in "iuf":
        raise access.refusal(value)
    number = builder.apply("to.float" if given.dtype.kind == "f" else "to.int", value)
    if (given.dtype.kind == "f") != (dtype.kind == "f"):
        whole = builder.apply("to.int", number)
        access.require(builder, builder.apply("op.eq", whole, number))
        access.require(builder, builder.apply("op.le", builder.apply("op.abs", whole), constant(LARGEST_EXACT_INTEGER)))
    return builder.apply(f"to.{dtype.name}", number)


def assign_item(builder: IslandState, row: Value, key: Value, value: Value) -> Value:
    """A record is a view of its array."""
    schema, number = schema_of(row.type), _number_of(builder, row, key)
    if not schema or schema.form is not Form.RECORD or not schema.fields[number].is_numeric:
        raise access.refusal(row)
    element = as_element(builder, schema.fields[number].cls, value)
    return builder.apply("setitem", _numeric_part(builder, row, number), _part(builder, row, 1), element)


def as_element(builder: IslandState, cls: Any, value: Value) -> Value:
    if not issubclass(cls, Moment):
        return fitted(builder, np.dtype(cls), value)
    if moments.class_of(value.type) is not cls:
        raise access.refusal(value)
    return unpack(builder, value)[0]


def record_at(builder: IslandState, table: Value, index: Value) -> Value:
    source, length, *arrays = unpack(builder, table)
    is_negative = builder.apply("op.lt", index, constant(0))
    position = builder.either(is_negative, lambda: builder.apply("op.add", index, length), lambda: index)
    access.require(builder, builder.apply("op.ge", position, constant(0)))
    access.require(builder, builder.apply("op.lt", position, length))
    fields = [source, position, *arrays]
    return builder.emit(RECORD, fields, RecordType(Row, tuple(each.type for each in fields))).output
