"""Assignments: to names, items and attributes, with unpacking, and augmented. And `del`."""

import ast
import functools

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import StatementHandlers
from graphmagic.frontend.core.flow import AS_ON_ENTRY
from graphmagic.frontend.core.operators import SPECIAL_NAMES, in_place
from graphmagic.frontend.core.statements import in_python
from graphmagic.frontend.islands import expressions, instances
from graphmagic.frontend.islands.objects import access, containers
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import arrays, elements, moments, rows
from graphmagic.frontend.source.syntax import as_update, contains, describe_syntax
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import STR, UNKNOWN, ArrayType, ContainerType, ObjectType, TupleType, is_typed, schema_of
from graphmagic.ir.unmade import Form
from graphmagic.primitives.indexing import basic_steps
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import unpack


def _assign(builder: IslandState, node: ast.Assign) -> None:
    update = as_update(node)
    if update and builder.activation.resumable and _is_text(builder, update.target):
        builder.syntax = update
        _augmented(builder, update)
        return
    value = _mapped_display(builder, node) or builder.expression(node.value)
    if len(node.targets) > 1:
        value = access.with_real_lists(builder, value)
    for target in node.targets:
        builder.assign(target, node.value, value)


def _mapped_display(builder: IslandState, node: ast.Assign) -> Value | None:
    """`a, b = map(f, [x, y])` takes all the items at once, so a library function can be applied to each."""
    match node:
        case ast.Assign([ast.Tuple(names)], ast.Call(ast.Name("map") as callee, [function, items], [])):
            is_named = isinstance(getattr(function, "value", function), ast.Name)
            if is_named and isinstance(items, ast.List | ast.Tuple) and len(items.elts) == len(names):
                return builder.tried(functools.partial(_map_over, builder, callee, function, items))
    return None


def _map_over(builder: IslandState, *nodes: ast.expr) -> Value | None:
    callee, function, items = map(builder.expression, nodes)
    rule = call_table.function_rule(getattr(function, "value", None))
    if getattr(callee, "value", None) is not map or rule is None or not isinstance(items.type, TupleType):
        return None
    return builder.apply("tuple", *(rule(builder, Arguments([each]), "map") for each in unpack(builder, items)))


def _is_text(builder: IslandState, name: ast.expr) -> bool:
    variable = builder.variable_named(getattr(name, "id", ""))
    held = builder.state.types.get(variable, AS_ON_ENTRY)
    return held == STR or (AS_ON_ENTRY in held.members and builder.entry_type(variable) == STR)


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
        if elements.assign(builder, target, value):
            return
        if value.node and elements.place_of(builder, target.value, "DataFrame"):
            builder.split_off(target)
        operands = [*builder.operands(target.value, target.slice), (syntax, value)]
        builder.attempt(ast.Assign([target], syntax), operands, functools.partial(_assign_item, builder))
    elif isinstance(target, ast.Attribute):
        operands = [*builder.operands(target.value), (syntax, value)]
        builder.attempt(
            ast.Assign([target], syntax), operands, functools.partial(instances.assign_attribute, builder, target.attr)
        )
    elif isinstance(target, ast.Tuple | ast.List) and (items := _items(builder, target.elts, value)) is not None:
        for each, item in zip(target.elts, items, strict=True):
            builder.assign(each, syntax, item)
    else:
        problem = Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(target))
        builder.leave_to_python(ast.Assign([target], syntax), problem, [(syntax, value)])


def _assign_item(builder: IslandState, container: Value, key: Value, value: Value) -> Value:
    container = access.without_none(builder, container)
    if isinstance(container.type, ContainerType):
        return containers.assign_item(builder, container, key, value)
    if schema_of(container.type):
        return rows.assign_item(builder, container, key, value)
    if place := arrays.place_of(container.type):
        return arrays.assign_item(builder, container, place, key, value)
    key = expressions.as_array_index(builder, key) if isinstance(container.type, ArrayType) else key
    return builder.apply("setitem", container, key, value)


def _items(builder: IslandState, targets: list[ast.expr], value: Value) -> list[Value] | None:
    if any(isinstance(each, ast.Starred) for each in targets):
        return None
    if value.type == UNKNOWN:
        return [builder.apply("field", value, index=index) for index in range(len(targets))]
    value = access.without_none(builder, value)
    if all(isinstance(each, TupleType) and len(each.items) == len(targets) for each in value.type.members):
        if isinstance(value.type, TupleType):
            return unpack(builder, value)
        return [builder.apply("getitem", value, constant(index)) for index in range(len(targets))]
    if isinstance(value.type, ArrayType) and value.type.shape[:1] in ((None,), (len(targets),)):
        checked = builder.apply("unpackable", value, count=len(targets))
        return [builder.apply("getitem", checked, constant(index)) for index in range(len(targets))]
    if containers.is_container(value.type) and access.class_of(value.type) in (list, tuple, str):
        access.require(builder, builder.apply("op.eq", containers.size(builder, value), constant(len(targets))))
        return [builder.subscript(value, constant(index)) for index in range(len(targets))]
    is_row = (schema := schema_of(value.type)) and schema.form in (Form.NAMED_TUPLE, Form.RECORD)
    fields = rows.all_fields(builder, value) if is_row else instances.fields_of_named_tuple(builder, value)
    return fields if fields and len(fields) == len(targets) else None


def _in_place(builder: IslandState, operator: ast.operator, current: Value, operand: Value) -> Value:
    if not is_typed(current.type) or expressions.are_numbers(current := access.without_none(builder, current)):
        return in_place(builder, operator, current, access.without_none(builder, operand))
    if all(map(moments.is_moment, current.type.members)):
        return builder.operate(operator, current, operand)
    if isinstance(current.type, ObjectType) and instances.is_instance_type(current.type):
        if instances.rely_on(builder, current.type.cls, f"__i{SPECIAL_NAMES[type(operator)]}__") is not MISSING:
            raise access.refusal(current)
        return builder.operate(operator, current, operand)
    return builder.for_each_type(lambda each: containers.update(builder, operator, each, operand), current)


def _augmented(builder: IslandState, node: ast.AugAssign) -> None:
    target = node.target
    if isinstance(target, ast.Name):
        operands = [
            (target, builder.attempt(target, (), lambda: builder.load_name(target.id))),
            *builder.operands(node.value),
        ]
        result = builder.attempt(node, operands, functools.partial(_in_place, builder, node.op))
        # A call that could rebind the name has been split off, but `:=` stays in its statement.
        if result is not operands[0][1] or contains([node.value], ast.NamedExpr):
            builder.store(builder.variable_named(target.id), result)
        builder.note_assignment(builder.variable_named(target.id), result.type)
        return
    if elements.update(builder, node):
        return
    is_item = isinstance(target, ast.Subscript)
    operands = builder.operands(target.value, *([target.slice] if isinstance(target, ast.Subscript) else []))
    read = builder.subscript if is_item else functools.partial(_read_attribute, builder, getattr(target, "attr", ""))
    builder.syntax = target
    try:
        current = read(*(value for _, value in operands))
    except Unsupported as problem:
        builder.fallback(node, problem, operands)
        return
    finally:
        builder.syntax = node
    operands += builder.operands(node.value)
    builder.attempt(
        node, operands, functools.partial(_update_item if is_item else _update_attribute, builder, node, current)
    )


def _read_attribute(builder: IslandState, name: str, owner: Value) -> Value:
    return builder.attribute(owner, name)


def _update_attribute(builder: IslandState, node: ast.AugAssign, current: Value, owner: Value, value: Value) -> Value:
    assert isinstance(node.target, ast.Attribute)
    if isinstance(current.type, ArrayType) and instances.assigns_itself(builder, owner, node.target.attr):
        return in_place(builder, node.op, current, value)
    return instances.assign_attribute(builder, node.target.attr, owner, _updated(builder, node, current, value))


def _updated(builder: IslandState, node: ast.AugAssign, current: Value, value: Value) -> Value:
    """What changes in place is stored again after that, in a statement of its own."""
    if isinstance(current.type, ArrayType):
        builder.require_last_target(only_names=True)
    return _in_place(builder, node.op, current, value)


def _update_item(
    builder: IslandState, node: ast.AugAssign, current: Value, container: Value, key: Value, value: Value
) -> Value:
    if not isinstance(current.type, ArrayType) or not isinstance(container.type, ArrayType):
        return _assign_item(builder, container, key, _updated(builder, node, current, value))
    if basic_steps(container.type.ndim, key.type) is not None:
        return in_place(builder, node.op, current, value)  # Assigning a view to itself changes nothing.
    result = builder.operate(node.op, current, value)
    if getattr(result.type, "dtype", None) != current.type.dtype:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)
    return _assign_item(builder, container, key, builder.apply("same_shape", result, current))


def _delete(builder: IslandState, node: ast.Delete) -> None:
    match node.targets:
        case [ast.Subscript(value=container, slice=key)]:
            builder.attempt(node, builder.operands(container, key), functools.partial(containers.delete_item, builder))
        case _:
            in_python(builder, node)


STATEMENTS: StatementHandlers = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
}
