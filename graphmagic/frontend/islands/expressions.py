"""Expressions. What has no graph form becomes a `python` node, whose operands are still computed by the graph."""

import ast
import functools
import types

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import ExpressionHandlers
from graphmagic.frontend.core.expressions import EXPRESSIONS as EXPRESSIONS_OF_BOTH
from graphmagic.frontend.core.expressions import refusal_of
from graphmagic.frontend.core.operators import PRIMITIVE_NAMES, SPECIAL_NAMES
from graphmagic.frontend.islands import calls, inlining, instances
from graphmagic.frontend.islands.literals import literal_index
from graphmagic.frontend.islands.objects import access, containers, library
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import arrays, elements, moments, rows
from graphmagic.frontend.source.syntax import walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.nodes import Load
from graphmagic.ir.places import MISSING, Attribute, Fixed
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    BOOL,
    INT,
    NONE,
    UNKNOWN,
    ArrayType,
    ConstantType,
    ObjectType,
    ScalarType,
    TupleType,
    is_numeric,
    is_typed,
    schema_of,
)
from graphmagic.primitives.elementwise import SHORTCUT_EXPONENTS
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.table import ATTRIBUTES
from graphmagic.tables import pandas_host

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


def _dict(builder: IslandState, node: ast.Dict) -> Value:
    parts = [each for pair in zip(node.keys, node.values, strict=True) for each in pair]
    if None in parts:
        return _in_python(builder, node)
    return builder.attempt(
        node, builder.operands(*filter(None, parts)), functools.partial(containers.dict_display, builder)
    )


def _set(builder: IslandState, node: ast.Set) -> Value:
    """Python makes a longer display of constants from a frozenset, which has an order of its own."""
    if any(isinstance(each, ast.Starred) for each in node.elts):
        return _in_python(builder, node)
    operands = builder.operands(*node.elts)
    if len(operands) > 2 and all(isinstance(value, Constant) for _, value in operands):
        if node not in builder.searched:
            return _in_python(builder, node)
        return builder.apply("tuple", *(value for _, value in operands))
    return builder.attempt(node, operands, functools.partial(containers.set_display, builder))


def _comparison(builder: IslandState, node: ast.Compare) -> Value:
    if isinstance(node.ops[-1], ast.In | ast.NotIn):
        builder.searched.add(node.comparators[-1])
    return EXPRESSIONS_OF_BOTH[ast.Compare](builder, node)


def _subscript(builder: IslandState, node: ast.Subscript) -> Value:
    return elements.read(builder, node) or EXPRESSIONS_OF_BOTH[ast.Subscript](builder, node)


def _slice(builder: IslandState, node: ast.Slice) -> Value:
    if index := literal_index(node):
        return index
    bounds = [builder.expression(each) if each else constant(None) for each in (node.lower, node.upper, node.step)]
    return builder.apply("slice", *bounds)


def are_numbers(*values: Value) -> bool:
    """A value of unknown type counts too, since its statement goes to Python in any case."""
    return all(is_numeric(member) or member == UNKNOWN for value in values for member in value.type.members)


def operate(builder: IslandState, operator: ast.AST, *values: Value) -> Value:
    if not are_numbers(*values) and all(is_typed(each.type) for each in values):
        if not isinstance(operator, ast.Eq | ast.NotEq):
            values = tuple(access.without_none(builder, each) for each in values)
        if not are_numbers(*values):
            return builder.for_each_type(functools.partial(_operate_on_objects, builder, operator), *values)
    if isinstance(operator, ast.Pow) and isinstance(values[0].type, ArrayType):
        values = (values[0], _pin_shortcut(builder, values[1]))
    return builder.apply(PRIMITIVE_NAMES[type(operator)], *values)


def _operate_on_objects(builder: IslandState, operator: ast.AST, *values: Value) -> Value:
    if any(instances.is_instance_type(each.type) for each in values):
        return _operate_on_instance(builder, operator, *values)
    if len(values) == 2 and any(moments.is_moment(each.type) for each in values):
        return moments.operate(builder, operator, *values)
    if len(values) == 1 or any(isinstance(each.type, ArrayType) for each in values) or are_numbers(*values):
        return builder.apply(PRIMITIVE_NAMES[type(operator)], *values)
    if any(isinstance(each.type, TupleType) for each in values) and all(map(_has_known_items, values)):
        mark = builder.mark()
        try:
            return builder.apply(PRIMITIVE_NAMES[type(operator)], *values)
        except Unsupported as problem:
            if problem.reason is reasons.LIMIT:
                raise
            builder.rewind(mark)
    return (containers.compare if isinstance(operator, ast.cmpop) else containers.operate)(builder, operator, *values)


def _has_known_items(value: Value) -> bool:
    return (isinstance(value.type, TupleType) and not value.type.is_list) or isinstance(value, Constant)


def _operate_on_instance(builder: IslandState, operator: ast.AST, first: Value, *others: Value) -> Value:
    name, classes = SPECIAL_NAMES[type(operator)], [access.class_of(each.type) or object for each in (first, *others)]
    is_reflected = classes[0] in (int, float) and not isinstance(operator, ast.cmpop)
    owner, *rest = (*others, first) if is_reflected else (first, *others)
    is_overruled = classes[-1] is not classes[0] and classes[0] in classes[-1].__mro__
    if not is_overruled and (method := instances.special_method(builder, owner, f"__{'r' * is_reflected}{name}__")):
        result = inlining.call_function(builder, method, Arguments([owner, *rest]))
        if all(
            access.class_of(each) not in (None, type(NotImplemented)) or each == UNKNOWN for each in result.type.members
        ):
            return result
    elif name in ("eq", "ne") and all(
        instances.is_instance_type(each.type) or each.type == NONE for each in (first, *others)
    ):
        hooks = [
            instances.rely_on(builder, cls, hook)
            for cls in classes
            if cls is not type(None)
            for hook in ("__eq__", "__ne__")
        ]
        if all(hook is object.__eq__ or hook is object.__ne__ for hook in hooks):
            is_same = containers.is_same(builder, first, *others)
            return is_same if name == "eq" else builder.negation(is_same)
    raise access.refusal(owner)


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


def measure(builder: IslandState, name: str, value: Value) -> Value | None:
    """Write `len` or `to.bool` for an object. Return None for any other value."""
    if containers.is_container(value.type):
        size = containers.size(builder, value)
        return size if name == "len" else builder.apply("op.ne", size, constant(0))
    is_table = pandas_host.is_class(getattr(value.type, "cls", None), "DataFrame", "Series") or arrays.place_of(
        value.type
    )
    if name == "len" and is_table and isinstance(value.type, ObjectType) and value.type.place:
        size = arrays.length(builder, value.type.place)
        return size if size.type == INT else None
    if name == "to.bool" and instances.is_instance_type(value.type):
        assert isinstance(value.type, ObjectType)
        if all(instances.rely_on(builder, value.type.cls, hook) is MISSING for hook in ("__bool__", "__len__")):
            return constant(True)
    return None


def compare(builder: IslandState, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if type(operator) in PRIMITIVE_NAMES:
        return builder.operate(operator, left, right)
    if not (is_typed(left.type) and is_typed(right.type)):
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`" if isinstance(operator, ast.Is | ast.IsNot) else "`in`")
    if isinstance(operator, ast.Is | ast.IsNot):
        result = builder.for_each_type(functools.partial(containers.is_same, builder), left, right)
    else:
        result = access.for_each_member(builder, right, lambda each: containers.contains(builder, each, left))
    return result if isinstance(operator, ast.Is | ast.In) else builder.negation(result)


def as_array_index(builder: IslandState, key: Value) -> Value:
    """A tuple picks one index for each axis, and so is no array."""
    if isinstance(key.type, TupleType) and not key.type.is_list:
        items = unpack(builder, key) if any(map(_is_list_or_range, key.type.items)) else None
        return (
            builder.apply(
                "tuple", *(as_array_index(builder, each) if _is_list_or_range(each.type) else each for each in items)
            )
            if items
            else key
        )
    return library.as_array(builder, key) if _is_list_or_range(key.type) else access.without_none(builder, key)


def _is_list_or_range(type_: object) -> bool:
    return getattr(type_, "cls", None) in (list, range)


def subscript(builder: IslandState, container: Value, key: Value) -> Value:
    held = container.type
    if len(held.members) > 1 and not are_numbers(container) and is_typed(held):
        return access.for_each_member(builder, container, lambda each: subscript(builder, each, key))
    if containers.is_container(held):
        return containers.subscript(
            builder, container, key, lambda factory: calls.call_value(builder, factory, Arguments([]))
        )
    if schema_of(held):
        return rows.subscript(builder, container, key)
    if place := arrays.place_of(held):
        return arrays.subscript(builder, container, place, key)
    if isinstance(held, ObjectType) and pandas_host.is_class(held.cls, "Series"):
        return elements.under_label(builder, container, key)
    if instances.is_instance_type(held):
        if method := instances.special_method(builder, container, "__getitem__"):
            return inlining.call_function(builder, method, Arguments([container, key]))
        if fields := instances.fields_of_named_tuple(builder, container):
            container = builder.apply("tuple", *fields)
    return builder.apply("getitem", container, as_array_index(builder, key) if isinstance(held, ArrayType) else key)


def attribute(builder: IslandState, owner: Value, name: str) -> Value:
    known = owner.type.value if isinstance(owner.type, ConstantType) else None
    if type(known) is types.ModuleType and vars(known) is not builder.scope.globals:
        if known is np and name in vars(np).get("__numpy_submodules__", ()):
            getattr(np, name)  # NumPy imports these on first use.
        if (place := Attribute(Fixed(known), name, f"{known.__name__}.{name}")).read(builder.scope) is MISSING:
            raise Unsupported(reasons.ATTRIBUTE, place)
        value = builder.read(place)
        return (builder.pin(value) or value) if known.__name__ in _MODULES_OF_CONSTANTS else value
    if issubclass(type(known), type) and isinstance(known, type):
        return instances.attribute_of_class(builder, known, name)
    if name in ATTRIBUTES and are_numbers(owner):
        return builder.apply(ATTRIBUTES[name], owner)
    if len(owner.type.members) > 1 and is_typed(owner.type):
        return access.for_each_member(builder, owner, lambda each: attribute(builder, each, name))
    if schema_of(owner.type):
        return rows.attribute(builder, owner, name)
    if moments.is_from_pandas(owner.type):
        return moments.attribute_in_pandas(builder, owner, name)
    if isinstance(owner.type, ObjectType) and pandas_host.is_class(owner.type.cls, "Series"):
        return elements.attribute(builder, owner, name)
    return instances.attribute(builder, owner, name)


EXPRESSIONS: ExpressionHandlers = {
    ast.expr: _in_python,
    ast.Constant: _constant,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Dict: _dict,
    ast.Set: _set,
    ast.Compare: _comparison,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
}
