"""Single elements of a DataFrame or a Series, as in `df.loc[i, "x"]` or `df["x"].iloc[i]`.

The whole chain is matched as one piece of syntax, since the objects along it are never made.
"""

import ast
import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphmagic.frontend.core.flow import AS_ON_ENTRY
from graphmagic.frontend.islands import instances
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import arrays, moments, rows
from graphmagic.frontend.source.syntax import is_temporary
from graphmagic.ir.graph import Value
from graphmagic.ir.places import Place
from graphmagic.ir.types import INT, ArrayType, ConstantType, ObjectType, ScalarType, Type
from graphmagic.primitives.inference import constant, is_integer
from graphmagic.primitives.structures import unpack
from graphmagic.tables import pandas_host as host
from graphmagic.tables import places
from graphmagic.tables.places import ColumnKey

_BY_LABEL, _BY_POSITION = ("loc", "at"), ("iloc", "iat")
_SIMPLE_KEYS = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.Call)


class _Spot(NamedTuple):
    owner: ast.expr
    place: Place
    column: ColumnKey
    row: ast.expr
    indexer: str | None  # Such as "loc" or "values". None is `[]`.
    is_direct: bool = True  # No other object stands between the owner and the element.
    is_in_row: bool = False


def type_at(builder: IslandState, node: ast.expr) -> Type | None:
    """Look at a name, or at an attribute of one, without writing anything."""
    if isinstance(node, ast.Attribute):
        owner = type_at(builder, node.value)
        place = instances.unchanging_attribute(builder, owner, node.attr) if owner else None
        return ObjectType(type(place.read(builder.scope)), place) if place else None
    if not isinstance(node, ast.Name):
        return None
    variable = builder.variable_named(node.id)
    held = builder.state.types.get(variable, AS_ON_ENTRY)
    return builder.entry_type(variable) if held is AS_ON_ENTRY else held


def place_of(builder: IslandState, node: ast.expr, *classes: str) -> Place | None:
    type_ = type_at(builder, node)
    return type_.place if isinstance(type_, ObjectType) and host.is_class(type_.cls, *classes) else None


def _known(builder: IslandState, node: ast.expr) -> Any:
    is_simple = isinstance(getattr(node, "operand", node), ast.Name | ast.Constant)
    value = getattr(builder.pin(builder.expression(node)), "value", None) if is_simple else None
    return value if type(value) in (str, int) else None


def column_in(builder: IslandState, node: ast.expr) -> tuple[ast.expr, Place, ColumnKey] | None:
    """Return the owner of a Series or a column, its place, and the column's key."""
    if place := place_of(builder, node, "Series"):
        return node, place, None
    if not isinstance(node, ast.Attribute | ast.Subscript) or not (place := place_of(builder, node.value, "DataFrame")):
        return None
    if isinstance(node, ast.Attribute):
        return node.value, place, ("attribute", node.attr)
    return None if (name := _known(builder, node.slice)) is None else (node.value, place, ("label", name))


def _locate(builder: IslandState, node: ast.Subscript) -> _Spot | None:
    base, indexer = node.value, None
    if isinstance(base, ast.Attribute) and base.attr in (*_BY_LABEL, *_BY_POSITION, "values", "index", "shape"):
        indexer, base = base.attr, base.value
    if place := place_of(builder, base, "DataFrame"):
        if indexer in ("index", "shape"):
            return _Spot(base, place, None, node.slice, indexer)
        pair = node.slice.elts if isinstance(node.slice, ast.Tuple) and indexer not in (None, "values") else []
        if len(pair) != 2 or (name := _known(builder, pair[1])) is None:
            return None
        return _Spot(base, place, ("label" if indexer in _BY_LABEL else "position", name), pair[0], indexer)
    if found := column_in(builder, base):
        return _Spot(*found, node.slice, indexer, is_direct=found[2] is None)
    match base:
        case ast.Subscript(ast.Attribute(owner, "loc" | "iloc" as how), row) if indexer is None:
            if (place := place_of(builder, owner, "DataFrame")) and (name := _known(builder, node.slice)) is not None:
                return _Spot(owner, place, ("label", name), row, how, is_direct=False, is_in_row=True)
    return None


def _is_simple(key: ast.expr) -> bool:
    """It is built again if the element turns out to have no graph form."""
    nodes = [each for each in ast.walk(key) if isinstance(each, ast.expr)]
    callees = {getattr(each.func, "id", None) for each in nodes if isinstance(each, ast.Call)}
    return all(isinstance(each, _SIMPLE_KEYS) for each in nodes) and callees <= {"len", "int", "min", "max"}


def _at_spot(builder: IslandState, node: ast.Subscript, write: Callable[[_Spot, Value], Value]) -> Value | None:
    def located() -> Value | None:
        spot = _locate(builder, node)
        if spot is None or not _is_simple(spot.row):
            return None
        owner = builder.expression(spot.owner)
        return write(spot, owner) if getattr(owner.type, "place", None) == spot.place else None

    return builder.tried(located) if _starts_at_pandas(builder, node.value) else None


def _starts_at_pandas(builder: IslandState, node: ast.expr) -> bool:
    while host.pandas():
        if place_of(builder, node, "DataFrame", "Series"):
            return True
        if not isinstance(node, ast.Attribute | ast.Subscript):
            break
        node = node.value
    return False


def _as_position(builder: IslandState, key: Value) -> Value:
    if not all(map(is_integer, key.type.members)):
        raise access.refusal(key)
    return builder.apply("to.int", key)


def _look_up(builder: IslandState, function: object, operands: list[Value], example: object) -> Value:
    key = builder.site(), f"<{getattr(function, '__name__', '')}>"
    builder.heap.learn(key, example)
    return access.evaluate_as(builder, function, operands, key, runs_python=True, is_lookup=True)


def _position_of(builder: IslandState, owner: Value, real: Any, label: Value) -> Value:
    if len(label.type.members) > 1:
        return access.for_each_member(builder, label, functools.partial(_position_of, builder, owner, real))
    moment, place = moments.class_of(label.type), getattr(owner.type, "place", None)
    if not places.takes_labels(real.index, (moment.in_pandas if moment else access.class_of(label.type)) or object):
        raise access.refusal(owner)
    if place and (moment or is_integer(label.type)):
        number = unpack(builder, label)[0] if moment else builder.apply("to.int", label)
        if (first := builder.read(places.FirstLabel(place, None, f"{place}.index"))).type == INT:
            position = builder.apply("op.sub", number, first)
            access.require(builder, builder.apply("op.ge", position, constant(0)))
            return position
        if isinstance((labels := builder.read(places.SortedLabels(place, moment, f"{place}.index"))).type, ArrayType):
            position = builder.apply("searchsorted", labels, number)
            access.require(builder, builder.apply("op.eq", builder.apply("getitem", labels, position), number))
            return builder.apply("to.int", position)
    return _look_up(builder, places.position_of, [owner, access.as_object(builder, label)], 0)


def _position(builder: IslandState, spot: _Spot, owner: Value) -> Value:
    key = builder.expression(spot.row)
    if spot.indexer is None or spot.indexer in _BY_LABEL:
        return _position_of(builder, owner, spot.place.read(builder.scope), key)
    return _as_position(builder, key)


def numbers_of(builder: IslandState, place: Place, column: ColumnKey) -> Value | None:
    array = builder.read(places.Column(place, column, f"{place}[{column[1]!r}]" if column else str(place)))
    return array if isinstance(array.type, ArrayType) else None


def _object_at(
    builder: IslandState, owner: Value, real: Any, column: ColumnKey, position: Value, label: object
) -> Value:
    """The element under `label`, or else the first, shows what to expect."""
    how, name = column or (None, None)
    try:
        example = places.element(real, how, name, 0 if label is None else places.position_of(real, label))
    except LookupError:
        raise access.refusal(owner) from None
    return _look_up(builder, places.element, [owner, constant(how), constant(name), position], example)


def _read(builder: IslandState, spot: _Spot, owner: Value) -> Value:
    real = spot.place.read(builder.scope)
    if spot.indexer == "shape" and spot.column is None and _known(builder, spot.row) == 0:
        return arrays.length(builder, spot.place)
    if spot.indexer == "index" and spot.column is None and len(real):
        position = _as_position(builder, builder.expression(spot.row))
        try:
            return _look_up(builder, places.label_at, [owner, position], places.label_at(real, 0))
        except LookupError:
            raise access.refusal(owner) from None
    if spot.indexer in ("index", "shape"):
        raise access.refusal(owner)
    position = _position(builder, spot, owner)
    if array := numbers_of(builder, spot.place, spot.column):
        element = builder.apply("getitem", array, position)
        return _as_in_row(builder, spot, element) if spot.is_in_row else element
    if spot.is_in_row or spot.indexer == "values":
        raise access.refusal(owner)
    label = (
        _known(builder, spot.row) if isinstance(spot.row, ast.Constant) and spot.indexer not in _BY_POSITION else None
    )
    return _object_at(builder, owner, real, spot.column, position, label)


def _as_in_row(builder: IslandState, spot: _Spot, element: Value) -> Value:
    found = builder.read(places.ClassInRow(spot.place, spot.column, f"a row of {spot.place}")).type
    cls = found.value if isinstance(found, ConstantType) else None
    assert isinstance(element.type, ScalarType)
    if cls is element.type.cls:
        return element
    if cls is not np.float64 or element.type.dtype.kind == "b":
        raise access.refusal(element)
    return builder.apply("to.float64", element)


def read(builder: IslandState, node: ast.Subscript) -> Value | None:
    return _at_spot(builder, node, functools.partial(_read, builder))


def under_label(builder: IslandState, series: Value, label: Value) -> Value:
    """For a Series that may be another at each step, such as an earlier row."""
    return _field_of(builder, series, places.under_label, getattr(builder.pin(label), "value", None))


def attribute(builder: IslandState, series: Value, name: str) -> Value:
    return _field_of(builder, series, places.under_attribute, name)


def _field_of(builder: IslandState, series: Value, read_field: Callable[[Any, str], object], name: object) -> Value:
    assert isinstance(series.type, ObjectType)
    place = series.type.place
    for real in [place.read(builder.scope)] if place else builder.heap.examples[series.type.cls].values():
        with contextlib.suppress(LookupError):
            if type(name) is str:
                return _look_up(builder, read_field, [series, constant(name)], read_field(real, name))
    raise access.refusal(series)


def _write(builder: IslandState, value: Callable[[Value, Value], Value], spot: _Spot, owner: Value) -> Value:
    is_named = spot.is_direct and not is_temporary(str(spot.place))  # pandas warns of a write to an unnamed object.
    is_element = spot.indexer in (None, *_BY_LABEL, *_BY_POSITION)
    if not (is_named and is_element and (array := numbers_of(builder, spot.place, spot.column))):
        raise access.refusal(owner)
    assert isinstance(array.type, ArrayType)
    position = _position(builder, spot, owner)
    return builder.apply("setitem", array, position, rows.fitted(builder, array.type.dtype, value(array, position)))


def assign(builder: IslandState, target: ast.Subscript, value: Value) -> Value | None:
    return _at_spot(builder, target, functools.partial(_write, builder, lambda array, position: value))


def update(builder: IslandState, node: ast.AugAssign) -> Value | None:
    def updated(array: Value, position: Value) -> Value:
        return builder.operate(node.op, builder.apply("getitem", array, position), builder.expression(node.value))

    is_item = isinstance(node.target, ast.Subscript)
    return _at_spot(builder, node.target, functools.partial(_write, builder, updated)) if is_item else None  # type: ignore[arg-type]
