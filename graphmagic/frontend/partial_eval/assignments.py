"""Assignments: to names, items and attributes, with unpacking, and augmented."""

import ast
import functools

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import Operands, StatementHandlers
from graphmagic.frontend.core.operators import SPECIAL_NAMES, in_place
from graphmagic.frontend.partial_eval.annotation_checks import checked
from graphmagic.frontend.partial_eval.attributes import set_attribute
from graphmagic.frontend.partial_eval.containers import all_items, as_data, collect
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.subscripts import container_method, set_item
from graphmagic.frontend.partial_eval.virtual_objects import Instance, MadeList, held, is_virtual
from graphmagic.frontend.source.syntax import at
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType


def _assign(builder: Evaluator, node: ast.Assign) -> None:
    value = checked(builder, node, builder.expression(node.value), node.targets)
    for target in node.targets:
        builder.assign(target, node.value, value)


def _annotated(builder: Evaluator, node: ast.AnnAssign) -> None:
    if node.value:
        builder.assign(node.target, node.value, checked(builder, node, builder.expression(node.value), [node.target]))


def assign(builder: Evaluator, target: ast.expr, syntax: ast.expr, value: Value) -> None:
    whole = at(target, ast.Assign([target], syntax))
    if isinstance(target, ast.Name):
        builder.store(builder.variable_named(target.id), value)
        _note_type(builder, target.id, value)
    elif isinstance(target, ast.Subscript):
        builder.attempt(
            whole,
            [*builder.operands(target.value, target.slice), (syntax, value)],
            functools.partial(_store_item, builder),
        )
    elif isinstance(target, ast.Attribute):
        operands = [*builder.operands(target.value), (syntax, value)]
        builder.attempt(whole, operands, lambda owner, _: set_attribute(builder, owner, target.attr, value))
    else:
        written = len(builder.region.nodes)
        try:
            pairs = _unpacked(builder, getattr(target, "elts", []), value)
        except Unsupported as problem:
            del builder.region.nodes[written:]
            builder.leave_to_python(whole, problem, [(syntax, value)])
            return
        for each, item in pairs:
            builder.assign(each, syntax, item)


def _note_type(builder: Evaluator, name: str, value: Value) -> None:
    is_the_users = builder.activation.site is None and not isinstance(builder.activation.syntax, ast.expr)
    if builder.line and is_the_users and value.type != UNKNOWN:
        _, origin, _ = builder.line.types.get(name, ("", "inferred", None))
        if origin == "inferred":
            builder.line.types[name] = builder.describe(value.type), origin, None


def _store_item(builder: Evaluator, container: Value, key: Value, value: Value) -> Value:
    if is_virtual(held(container)):
        return set_item(builder, container, key, value)
    return builder.by_member(functools.partial(set_item, builder), container, key, value)


def _unpacked(builder: Evaluator, targets: list[ast.expr], value: Value) -> list[tuple[ast.expr, Value]]:
    items = all_items(builder, value)
    for index, target in enumerate(targets):
        if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
            end = len(items) - len(targets) + index + 1
            items[index:end] = [collect(builder, list, items[index:end])]
    if len(items) != len(targets):
        raise Unsupported(reasons.WOULD_RAISE, f"{len(items)} values do not fit {len(targets)} names")
    return [
        (each.value if isinstance(each, ast.Starred) else each, item) for each, item in zip(targets, items, strict=True)
    ]


def _augmented(builder: Evaluator, node: ast.AugAssign) -> None:
    """The parts of the target are computed once. Any step that needs Python gives it the rest."""
    target = node.target
    owners: Operands = []
    if not isinstance(target, ast.Name):
        owners = builder.operands(target.value, *([target.slice] if isinstance(target, ast.Subscript) else []))
    values = [value for _, value in owners]
    written = len(builder.region.nodes)
    try:
        if isinstance(target, ast.Name):
            current = builder.load_name(target.id)
        else:
            current = (
                builder.subscript(*values)
                if isinstance(target, ast.Subscript)
                else builder.attribute(values[0], target.attr)
            )
    except Unsupported as problem:
        del builder.region.nodes[written:]
        builder.leave_to_python(node, problem, owners)
        return
    operands = builder.operands(node.value)
    mark = builder.mark()
    try:
        result = builder.by_member(functools.partial(_update, builder, node), current, operands[0][1])
        if isinstance(target, ast.Subscript):
            _store_item(builder, values[0], values[1], result)
        elif isinstance(target, ast.Attribute) and result is not _now_held(values[0], target.attr, current):
            set_attribute(builder, values[0], target.attr, result)
    except Unsupported as problem:
        builder.rewind(mark)
        builder.leave_to_python(node, problem, [*owners, *operands])
        return
    if isinstance(target, ast.Name):
        builder.assign(target, node.value, checked(builder, node, result, [target]))


def _now_held(owner: Value, name: str, earlier: Value) -> Value:
    """The operand of an update may have assigned the attribute since it was read."""
    thing = held(owner)
    return thing.attributes.get(name, earlier) if isinstance(thing, Instance) else earlier


def _update(builder: Evaluator, node: ast.AugAssign, current: Value, operand: Value) -> Value:
    """Return the value of `current` after `current op= operand`."""
    if extended := builder.extension.update(builder, node, current, operand):
        return extended
    thing, operator = held(current), node.op
    if isinstance(thing, MadeList) and isinstance(operator, ast.Add):
        container_method(builder, current, "extend", Arguments([operand]))
        return current
    if isinstance(current.type, ArrayType):
        return in_place(builder, operator, current, as_data(builder, operand))
    name = f"__i{SPECIAL_NAMES[type(operator)]}__"
    if is_virtual(thing) and hasattr(builder.class_of(current), name):
        return builder.special(current, name, operand)
    return builder.operate(operator, current, operand)


STATEMENTS: StatementHandlers = {ast.Assign: _assign, ast.AnnAssign: _annotated, ast.AugAssign: _augmented}
