"""Assignments: to names and items, with unpacking, and augmented."""

import ast
import functools

from graphmagic.frontend.core.builder import StatementHandlers
from graphmagic.frontend.core.operators import in_place
from graphmagic.frontend.core.statements import in_python
from graphmagic.frontend.islands import expressions
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.syntax import describe_syntax
from graphmagic.ir import reasons
from graphmagic.ir.graph import Region, Value
from graphmagic.ir.places import Attribute, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, TupleType
from graphmagic.primitives.indexing import basic_steps
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import unpack


def _assign(builder: IslandState, node: ast.Assign) -> None:
    value = builder.expression(node.value)
    for target in node.targets:
        builder.assign(target, node.value, value)


def _annotated(builder: IslandState, node: ast.AnnAssign) -> None:
    in_function = builder.activation is not builder.root or bool(builder.scope.cells)
    if not in_function or not isinstance(node.target, ast.Name):
        in_python(builder, node)  # A cell evaluates the annotation and records it.
    elif node.value:
        builder.assign(node.target, node.value, builder.expression(node.value))


def assign(builder: IslandState, target: ast.expr, syntax: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        builder.store(builder.variable_named(target.id), value)
    elif isinstance(target, ast.Subscript):
        operands = [*builder.operands(target.value, target.slice), (syntax, value)]
        builder.attempt(ast.Assign([target], syntax), operands, functools.partial(builder.apply, "setitem"))
    elif isinstance(target, ast.Tuple | ast.List) and (items := _items(builder, target.elts, value)) is not None:
        for each, item in zip(target.elts, items, strict=True):
            builder.assign(each, syntax, item)
    else:
        problem = Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(target))
        builder.leave_to_python(ast.Assign([target], syntax), problem, [(syntax, value)])


def _items(builder: IslandState, targets: list[ast.expr], value: Value) -> list[Value] | None:
    if any(isinstance(each, ast.Starred) for each in targets):
        return None
    if value.type == UNKNOWN:
        return [builder.apply("field", value, index=index) for index in range(len(targets))]
    if isinstance(value.type, TupleType) and len(value.type.items) == len(targets):
        return unpack(builder, value)
    if isinstance(value.type, ArrayType) and value.type.shape[:1] in ((None,), (len(targets),)):
        checked = builder.apply("unpackable", value, count=len(targets))
        return [builder.apply("getitem", checked, constant(index)) for index in range(len(targets))]
    return None


def _augmented(builder: IslandState, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        operands = [
            (target, builder.attempt(target, (), lambda: builder.load_name(target.id))),
            *builder.operands(node.value),
        ]
        result = builder.attempt(node, operands, functools.partial(in_place, builder, node.op))
        if result is not operands[0][1]:
            builder.store(builder.variable_named(target.id), result)
        builder.note_assignment(builder.variable_named(target.id), result.type)
    elif isinstance(target, ast.Subscript):
        operands = builder.operands(target.value, target.slice)
        try:
            current = builder.subscript(operands[0][1], operands[1][1])
        except Unsupported as problem:
            builder.fallback(node, problem, operands)
            return
        operands += builder.operands(node.value)
        builder.attempt(node, operands, functools.partial(_update_item, builder, node.op, current))
    elif not _update_attribute(builder, node):
        in_python(builder, node)


def _update_attribute(builder: IslandState, node: ast.AugAssign) -> bool:
    """`builder.x += y` on an array stores the same array again, which changes nothing."""
    assert isinstance(node.target, ast.Attribute)
    with builder.inside(Region()):
        owner, current = builder.expression(node.target.value).type, builder.expression(node.target)
    is_plain = class_attribute(getattr(owner, "cls", object), "__setattr__") is object.__setattr__
    is_own = isinstance(expressions.place_of_attribute(builder, owner, node.target.attr), Attribute)
    if is_plain and is_own and isinstance(current.type, ArrayType):
        builder.attempt(node, builder.operands(node.target, node.value), functools.partial(in_place, builder, node.op))
        return True
    return False


def _update_item(
    builder: IslandState, operator: ast.operator, current: Value, container: Value, key: Value, value: Value
) -> Value:
    if not isinstance(current.type, ArrayType) or not isinstance(container.type, ArrayType):
        return builder.apply("setitem", container, key, in_place(builder, operator, current, value))
    if basic_steps(container.type.ndim, key.type) is not None:
        return in_place(builder, operator, current, value)  # Assigning a view to itself changes nothing.
    result = builder.operate(operator, current, value)
    if getattr(result.type, "dtype", None) != current.type.dtype:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)
    return builder.apply("setitem", container, key, builder.apply("same_shape", result, current))


STATEMENTS: StatementHandlers = {ast.Assign: _assign, ast.AnnAssign: _annotated, ast.AugAssign: _augmented}
