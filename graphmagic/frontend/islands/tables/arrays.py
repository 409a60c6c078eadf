"""The elements of structured arrays, arrays of dates and memory maps, read through plain views of them."""

import numpy as np

from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import moments, rows
from graphmagic.ir.graph import Value
from graphmagic.ir.moments import moment_class
from graphmagic.ir.places import Place
from graphmagic.ir.types import ArrayType, ObjectType, RecordType, ScalarType, Type, source_class
from graphmagic.primitives.inference import constant, is_integer
from graphmagic.primitives.structures import FIELD
from graphmagic.tables.opening import Records
from graphmagic.tables.places import Length, Ticks, Unmapped


def place_of(type_: Type) -> Place | None:
    """Return that of an array which native code does not hold as it is."""
    return type_.place if isinstance(type_, ObjectType) and type_.cls in (np.ndarray, np.memmap) else None


def length(builder: IslandState, place: Place) -> Value:
    return builder.read(Length(place, None, f"len({place})"))


def _plain_view(builder: IslandState, array: Value, place: Place) -> tuple[Value, type | None]:
    """The class is that of its elements, if they are dates or durations."""
    real = place.read(builder.scope)
    if type(real) is np.memmap:
        view, cls = builder.read(Unmapped(place, None, str(place))), None
    elif cls := moment_class(real.dtype):
        view = builder.read(Ticks(place, cls, str(place)))
    else:
        raise access.refusal(array)
    if not isinstance(view.type, ArrayType):
        raise access.refusal(array)
    return view, cls


def _record_or_field(builder: IslandState, array: Value, place: Place, key: Value) -> Value:
    table = builder.read(Records(place, None, str(place)))
    if not isinstance(table.type, RecordType):
        raise access.refusal(array)
    if all(map(is_integer, key.type.members)):
        return rows.record_at(builder, table, builder.apply("to.int", key))
    name, schema = getattr(builder.pin(key), "value", None), source_class(table.type).schema
    for number, field in enumerate(each for each in schema.fields if each.is_numeric):
        if type(name) is str and field.name == name and issubclass(field.cls, np.generic):
            return builder.apply("getitem", builder.apply(FIELD, table, index=2 + number), constant(slice(None)))
    raise access.refusal(array)


def subscript(builder: IslandState, array: Value, place: Place, key: Value) -> Value:
    real = place.read(builder.scope)
    if type(real) is np.ndarray and real.dtype.names:
        return _record_or_field(builder, array, place, key)
    view, cls = _plain_view(builder, array, place)
    element = builder.apply("getitem", view, key)
    if not isinstance(element.type, ScalarType):  # A part of it would be of its own class or dtype.
        raise access.refusal(array)
    return moments.from_ticks(builder, cls, element) if cls else element


def assign_item(builder: IslandState, array: Value, place: Place, key: Value, value: Value) -> Value:
    view, cls = _plain_view(builder, array, place)
    return builder.apply("setitem", view, key, rows.as_element(builder, cls, value) if cls else value)
