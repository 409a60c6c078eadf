"""Assignments: to names, items and attributes, with unpacking, and augmented."""

import ast
import functools

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.expressions import Operands
from graphmagic.frontend.partial_eval.operators import SPECIAL_NAMES
from graphmagic.frontend.partial_eval.statements import StatementBuilder
from graphmagic.frontend.partial_eval.virtual_objects import MadeList, held, is_virtual
from graphmagic.frontend.source.syntax import at
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType


class AssignmentBuilder(StatementBuilder):
    def on_Assign(self, node: ast.Assign) -> None:
        value = self.checked(node, self.expression(node.value), node.targets)
        for target in node.targets:
            self.assign(target, node.value, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, node.value, self.checked(node, self.expression(node.value), [node.target]))

    def assign(self, target: ast.expr, syntax: ast.expr, value: Value) -> None:
        whole = at(target, ast.Assign([target], syntax))
        if isinstance(target, ast.Name):
            self.store(self.variable_named(target.id), value)
            self._note_type(target.id, value)
        elif isinstance(target, ast.Subscript):
            self.attempt(whole, [*self.operands(target.value, target.slice), (syntax, value)], self.store_item)
        elif isinstance(target, ast.Attribute):
            operands = [*self.operands(target.value), (syntax, value)]
            self.attempt(whole, operands, lambda owner, _: self.set_attribute(owner, target.attr, value))
        else:
            written = len(self.region.nodes)
            try:
                pairs = self._unpacked(getattr(target, "elts", []), value)
            except Unsupported as problem:
                del self.region.nodes[written:]
                self.leave_to_python(whole, problem, [(syntax, value)])
                return
            for each, item in pairs:
                self.assign(each, syntax, item)

    def _note_type(self, name: str, value: Value) -> None:
        is_the_users = self.activation.site is None and not isinstance(self.activation.syntax, ast.expr)
        if self.line and is_the_users and value.type != UNKNOWN:
            _, origin, _ = self.line.types.get(name, ("", "inferred", None))
            if origin == "inferred":
                self.line.types[name] = self.describe(value.type), origin, None

    def store_item(self, container: Value, key: Value, value: Value) -> Value:
        if is_virtual(held(container)):
            return self.set_item(container, key, value)
        return self.by_member(self.set_item, container, key, value)

    def _unpacked(self, targets: list[ast.expr], value: Value) -> list[tuple[ast.expr, Value]]:
        items = self.items(value)
        for index, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                end = len(items) - len(targets) + index + 1
                items[index:end] = [self.collect(list, items[index:end])]
        if len(items) != len(targets):
            raise Unsupported(reasons.WOULD_RAISE, f"{len(items)} values do not fit {len(targets)} names")
        return [
            (each.value if isinstance(each, ast.Starred) else each, item)
            for each, item in zip(targets, items, strict=True)
        ]

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        """The parts of the target are computed once. Any step that needs Python gives it the rest."""
        target = node.target
        owners: Operands = []
        if not isinstance(target, ast.Name):
            owners = self.operands(target.value, *([target.slice] if isinstance(target, ast.Subscript) else []))
        values = [value for _, value in owners]
        written = len(self.region.nodes)
        try:
            if isinstance(target, ast.Name):
                current = self.load_name(target.id)
            else:
                current = (
                    self.subscript(*values)
                    if isinstance(target, ast.Subscript)
                    else self.attribute(values[0], target.attr)
                )
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.leave_to_python(node, problem, owners)
            return
        operands = self.operands(node.value)
        written, state = len(self.region.nodes), self.state.copy()
        try:
            result = self.by_member(functools.partial(self.update, node.op), current, operands[0][1])
            if isinstance(target, ast.Subscript):
                self.store_item(values[0], values[1], result)
            elif isinstance(target, ast.Attribute) and result is not current:
                self.set_attribute(values[0], target.attr, result)
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.flow = state
            self.leave_to_python(node, problem, [*owners, *operands])
            return
        if isinstance(target, ast.Name):
            self.assign(target, node.value, self.checked(node, result, [target]))

    def update(self, operator: ast.operator, current: Value, operand: Value) -> Value:
        """Return the value of `current` after `current op= operand`."""
        thing = held(current)
        if isinstance(thing, MadeList) and isinstance(operator, ast.Add):
            self.container_method(current, "extend", Arguments([operand]))
            return current
        if isinstance(current.type, ArrayType):
            return self.in_place(operator, current, self.as_data(operand))
        name = f"__i{SPECIAL_NAMES[type(operator)]}__"
        if is_virtual(thing) and hasattr(self.class_of(current), name):
            return self.special(current, name, operand)
        return self.operate(operator, current, operand)
