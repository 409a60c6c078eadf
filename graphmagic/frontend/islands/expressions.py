"""Expressions. What has no graph form becomes a `python` node, whose operands are still computed by the graph."""

import ast
import functools
import types

import numpy as np

from graphmagic.frontend.core.builder import ExpressionHandlers
from graphmagic.frontend.core.expressions import refusal_of
from graphmagic.frontend.core.operators import PRIMITIVE_NAMES
from graphmagic.frontend.islands.literals import literal_index
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.syntax import walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.nodes import Load
from graphmagic.ir.places import (
    MISSING,
    Attribute,
    ClassAttribute,
    Entry,
    Fixed,
    Place,
    class_attribute,
    has_plain_attributes,
    own_attribute,
)
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, NONE, UNKNOWN, ArrayType, ObjectType, ScalarType, Type, is_numeric
from graphmagic.primitives.elementwise import SHORTCUT_EXPONENTS
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import ATTRIBUTES

_MODULES_OF_CONSTANTS = ("math", "numpy")


def _in_python(builder: IslandState, node: ast.expr) -> Value:
    result = builder.fallback(node, refusal_of(node))
    for each in walk_scope([node]):
        if isinstance(each, ast.NamedExpr):
            builder.forget(builder.variable_named(each.target.id))
    return result


def _constant(builder: IslandState, node: ast.Constant) -> Value:
    return constant(node.value)


def _display(builder: IslandState, node: ast.Tuple | ast.List) -> Value:
    if index := literal_index(node):
        return index
    if any(isinstance(item, ast.Starred) for item in node.elts):
        return builder.fallback(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, "unpacking with `*`"))
    return builder.attempt(
        node, builder.operands(*node.elts), functools.partial(builder.apply, type(node).__name__.lower())
    )


def _slice(builder: IslandState, node: ast.Slice) -> Value:
    if index := literal_index(node):
        return index
    bounds = [builder.expression(each) if each else constant(None) for each in (node.lower, node.upper, node.step)]
    return builder.apply("slice", *bounds)


def operate(builder: IslandState, operator: ast.AST, *values: Value) -> Value:
    if isinstance(operator, ast.Pow) and isinstance(values[0].type, ArrayType):
        values = (values[0], _pin_shortcut(builder, values[1]))
    return builder.apply(PRIMITIVE_NAMES[type(operator)], *values)


def _pin_shortcut(builder: IslandState, exponent: Value) -> Value:
    variable = exponent.node.variable if isinstance(exponent.node, Load) else None
    place = variable.place if variable and builder.is_input(variable) else None
    is_shortcut = place and isinstance(exponent.type, ScalarType) and place.read(builder.scope) in SHORTCUT_EXPONENTS
    return (builder.pin(exponent) if is_shortcut else None) or exponent


def truth(builder: IslandState, node: ast.expr, value: Value) -> Value:
    try:
        result = builder.apply("to.bool", value)
    except Unsupported as problem:
        return builder.fallback(ast.Call(ast.Name("bool", ast.Load()), [node], []), problem, [(node, value)], BOOL)
    result.type = BOOL
    return result


def compare(builder: IslandState, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if type(operator) in PRIMITIVE_NAMES:
        return builder.operate(operator, left, right)
    if isinstance(operator, ast.Is | ast.IsNot) and right.type == NONE and left.type != UNKNOWN:
        is_none = builder.apply("is_none", left)
        return is_none if isinstance(operator, ast.Is) else builder.negation(is_none)
    raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`" if isinstance(operator, ast.Is | ast.IsNot) else "`in`")


def subscript(builder: IslandState, container: Value, key: Value) -> Value:
    held, name = container.type, getattr(key, "value", None)
    is_entry = isinstance(held, ObjectType) and held.cls is dict and type(name) is str
    if is_entry and (place := getattr(held, "place", None)) and place.read(builder.scope) is not builder.scope.globals:
        return _present(builder, Entry(place, name, f"{place}[{name!r}]"))
    return builder.apply("getitem", container, key)


def attribute(builder: IslandState, owner: Value, name: str) -> Value:
    module = getattr(owner, "value", None)
    if type(module) is types.ModuleType and vars(module) is not builder.scope.globals:
        if module is np and name in vars(np).get("__numpy_submodules__", ()):
            getattr(np, name)  # NumPy imports these on first use.
        value = _present(builder, Attribute(Fixed(module), name, f"{module.__name__}.{name}"))
        return (builder.pin(value) or value) if module.__name__ in _MODULES_OF_CONSTANTS else value
    if name in ATTRIBUTES and all(is_numeric(each) or each == UNKNOWN for each in owner.type.members):
        return builder.apply(ATTRIBUTES[name], owner)
    if (place := place_of_attribute(builder, owner.type, name)) is not None:
        is_descriptor = class_attribute(type(place.read(builder.scope)), "__get__") is not MISSING
        if isinstance(place, Attribute) or not is_descriptor:
            return _present(builder, place)
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def place_of_attribute(builder: IslandState, owner: Type, name: str) -> Place | None:
    """Return where Python would find an attribute of an instance, unless it would ask a property."""
    if not isinstance(owner, ObjectType) or owner.place is None or not has_plain_attributes(owner.cls):
        return None
    if class_attribute(type(class_attribute(owner.cls, name)), "__set__") is not MISSING:
        return None
    instance, globals_ = owner.place.read(builder.scope), builder.scope.globals
    if own_attribute(instance, next(iter(globals_), name)) is not MISSING and vars(instance) is globals_:
        return None
    own = Attribute(owner.place, name, f"{owner.place}.{name}")
    shared, lookup = (
        ClassAttribute(owner.place, each, f"{owner.cls.__name__}.{each}") for each in (name, "__getattribute__")
    )
    is_own = own.read(builder.scope) is not MISSING
    builder.read(lookup)  # The graph relies on these staying as they are, which is mostly absent.
    builder.read(shared if is_own else own)
    return own if is_own else shared


def _present(builder: IslandState, place: Place) -> Value:
    if place.read(builder.scope) is MISSING:
        raise Unsupported(reasons.ATTRIBUTE, place)
    return builder.read(place)


EXPRESSIONS: ExpressionHandlers = {
    ast.expr: _in_python,
    ast.Constant: _constant,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Slice: _slice,
}
