"""Expressions. What has no graph form becomes a `python` node, whose operands are still computed by the graph."""

import ast
import functools
import types
from collections.abc import Callable, Sequence

import numpy as np

from graphmagic.frontend.islands.literals import literal_index
from graphmagic.frontend.islands.splitting import has_plain_attributes
from graphmagic.frontend.islands.variables import Unreachable, VariableBuilder, join_states
from graphmagic.frontend.source.syntax import describe_syntax, walk_scope
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.places import MISSING, Attribute, ClassAttribute, Entry, Fixed, Place, class_attribute, own_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, NONE, UNKNOWN, ArrayType, ObjectType, ScalarType, Type, is_numeric, join
from graphmagic.primitives.elementwise import SHORTCUT_EXPONENTS
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import ATTRIBUTES

Operands = Sequence[tuple[ast.expr, Value]]

OPERATORS: dict[type, str] = {
    ast.Add: "op.add",
    ast.Sub: "op.sub",
    ast.Mult: "op.mul",
    ast.Div: "op.truediv",
    ast.FloorDiv: "op.floordiv",
    ast.Mod: "op.mod",
    ast.Pow: "op.pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "op.and",
    ast.BitOr: "op.or",
    ast.BitXor: "op.xor",
    ast.LShift: "op.lshift",
    ast.RShift: "op.rshift",
    ast.USub: "op.neg",
    ast.UAdd: "op.pos",
    ast.Invert: "op.invert",
    ast.Eq: "op.eq",
    ast.NotEq: "op.ne",
    ast.Lt: "op.lt",
    ast.LtE: "op.le",
    ast.Gt: "op.gt",
    ast.GtE: "op.ge",
}
_MODULES_OF_CONSTANTS = ("math", "numpy")


class ExpressionBuilder(VariableBuilder):
    def expression(self, node: ast.expr) -> Value:
        outer, self.span = self.span, self.span_of(node)
        try:
            return getattr(self, "on_" + type(node).__name__, self.on_other_expression)(node)
        finally:
            self.span = outer

    def operands(self, *nodes: ast.expr) -> list[tuple[ast.expr, Value]]:
        return [(node, self.expression(node)) for node in nodes]

    def fallback(
        self, syntax: ast.AST, problem: Unsupported, operands: Operands = (), result: Type = UNKNOWN, **details: object
    ) -> Value:
        return self.emit(
            operations.PYTHON,
            [value for _, value in operands],
            result,
            fallback=problem.at(self.span),
            syntax=syntax,
            operands=[node for node, _ in operands],
            **details,
        ).output

    def attempt(self, syntax: ast.AST, operands: Operands, write: Callable[..., Value]) -> Value:
        """Call `write` with the operands' values, and fall back if it cannot."""
        written = len(self.region.nodes)
        try:
            return write(*[value for _, value in operands])
        except Unsupported as problem:
            del self.region.nodes[written:]
            return self.fallback(syntax, problem, operands)

    def on_other_expression(self, node: ast.expr) -> Value:
        is_text = isinstance(node, ast.JoinedStr)
        problem = Unsupported(reasons.OUTPUT if is_text else reasons.UNSUPPORTED_SYNTAX, describe_syntax(node))
        if isinstance(node, ast.Lambda):
            problem = Unsupported(reasons.DEFINITION, "lambda")
        result = self.fallback(node, problem)
        for each in walk_scope([node]):
            if isinstance(each, ast.NamedExpr):
                self.forget(self.variable_named(each.target.id))
        return result

    def on_Constant(self, node: ast.Constant) -> Value:
        return constant(node.value)

    def on_Name(self, node: ast.Name) -> Value:
        return self.attempt(node, (), lambda: self.load_name(node.id))

    def on_NamedExpr(self, node: ast.NamedExpr) -> Value:
        value = self.expression(node.value)
        self.store(self.variable_named(node.target.id), value)
        return value

    def on_Tuple(self, node: ast.Tuple | ast.List) -> Value:
        if index := literal_index(node):
            return index
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return self.fallback(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, "unpacking with `*`"))
        return self.attempt(node, self.operands(*node.elts), functools.partial(self.apply, type(node).__name__.lower()))

    on_List = on_Tuple

    def on_Slice(self, node: ast.Slice) -> Value:
        if index := literal_index(node):
            return index
        bounds = [self.expression(each) if each else constant(None) for each in (node.lower, node.upper, node.step)]
        return self.apply("slice", *bounds)

    def on_BinOp(self, node: ast.BinOp) -> Value:
        return self.attempt(node, self.operands(node.left, node.right), functools.partial(self.operate, node.op))

    def operate(self, operator: ast.AST, *values: Value) -> Value:
        if isinstance(operator, ast.Pow) and isinstance(values[0].type, ArrayType):
            values = (values[0], self._pin_shortcut(values[1]))
        return self.apply(OPERATORS[type(operator)], *values)

    def _pin_shortcut(self, exponent: Value) -> Value:
        variable = exponent.node.attributes.get("variable") if exponent.node else None
        is_number = variable and self.is_input(variable) and isinstance(exponent.type, ScalarType)
        is_shortcut = variable and is_number and variable.place.read(self.scope) in SHORTCUT_EXPONENTS
        return (self.pin(exponent) if is_shortcut else None) or exponent

    def on_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return self.negation(self.condition(node.operand))
        return self.attempt(node, self.operands(node.operand), functools.partial(self.operate, node.op))

    def negation(self, truth: Value) -> Value:
        return self.apply("builtin.not_", truth)

    def truth(self, node: ast.expr, value: Value) -> Value:
        """Return `bool(value)`."""
        try:
            result = self.apply("to.bool", value)
        except Unsupported as problem:
            return self.fallback(ast.Call(ast.Name("bool", ast.Load()), [node], []), problem, [(node, value)], BOOL)
        result.type = BOOL
        return result

    def condition(self, node: ast.expr) -> Value:
        """Return the truth of an expression, without making the value of an `and` or an `or`."""
        if not isinstance(node, ast.BoolOp):
            return self.truth(node, self.expression(node))
        return self._short_circuit(node.op, node.values, self.condition)

    def on_BoolOp(self, node: ast.BoolOp) -> Value:
        return self._short_circuit(node.op, node.values, self.expression)

    def _short_circuit(self, operator: ast.boolop, nodes: list[ast.expr], build: Callable[[ast.expr], Value]) -> Value:
        first = build(nodes[0])
        if len(nodes) == 1:
            return first
        branches = [lambda: first, lambda: self._short_circuit(operator, nodes[1:], build)]
        return self.either(self.truth(nodes[0], first), *(branches if isinstance(operator, ast.Or) else branches[::-1]))

    def on_IfExp(self, node: ast.IfExp) -> Value:
        test = self.condition(node.test)
        return self.either(test, lambda: self.expression(node.body), lambda: self.expression(node.orelse))

    def either(self, test: Value, *branches: Callable[[], Value]) -> Value:
        """Write the first branch for when `test` is true, and the second for when it is not."""
        if isinstance(test, Constant):
            return branches[not test.value]()
        before, regions, states, results = self.state, [], [], []
        for branch in branches:
            self.flow = before.copy()
            with self.inside(Region()) as region:
                try:
                    value = branch()
                    self.emit(operations.YIELD, [value])
                    results.append(value.type)
                except Unreachable:
                    self.flow = None
            regions.append(region)
            states.append(self.flow)
        self.flow = join_states(states, before.values)
        node = self.emit(operations.IF, [test], functools.reduce(join, results) if results else None, regions)
        if not results:
            raise Unreachable
        return node.output

    def on_Compare(self, node: ast.Compare) -> Value:
        return self._chain((node.left, self.expression(node.left)), list(zip(node.ops, node.comparators, strict=True)))

    def _chain(self, left: tuple[ast.expr, Value], links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
        operator, right_node = links[0]
        right = right_node, self.expression(right_node)
        syntax = ast.copy_location(ast.Compare(left[0], [operator], [right_node]), left[0])
        result = self.attempt(syntax, [left, right], functools.partial(self.compare, operator))
        if len(links) == 1:
            return result
        return self.either(self.truth(syntax, result), lambda: self._chain(right, links[1:]), lambda: result)

    def compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        if type(operator) in OPERATORS:
            return self.operate(operator, left, right)
        if isinstance(operator, ast.Is | ast.IsNot) and right.type == NONE and left.type != UNKNOWN:
            is_none = self.apply("is_none", left)
            return is_none if isinstance(operator, ast.Is) else self.negation(is_none)
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`" if isinstance(operator, ast.Is | ast.IsNot) else "`in`")

    def on_Subscript(self, node: ast.Subscript) -> Value:
        return self.attempt(node, self.operands(node.value, node.slice), self.subscript)

    def subscript(self, container: Value, key: Value) -> Value:
        held, name = container.type, getattr(key, "value", None)
        is_entry = isinstance(held, ObjectType) and held.cls is dict and type(name) is str
        if is_entry and (place := getattr(held, "place", None)) and place.read(self.scope) is not self.scope.globals:
            return self._present(Entry(place, name, f"{place}[{name!r}]"))
        return self.apply("getitem", container, key)

    def on_Attribute(self, node: ast.Attribute) -> Value:
        return self.attempt(node, self.operands(node.value), lambda owner: self.attribute(owner, node.attr))

    def attribute(self, owner: Value, name: str) -> Value:
        module = getattr(owner, "value", None)
        if type(module) is types.ModuleType and vars(module) is not self.scope.globals:
            if module is np and name in vars(np).get("__numpy_submodules__", ()):
                getattr(np, name)  # NumPy imports these on first use.
            value = self._present(Attribute(Fixed(module), name, f"{module.__name__}.{name}"))
            return (self.pin(value) or value) if module.__name__ in _MODULES_OF_CONSTANTS else value
        if name in ATTRIBUTES and all(is_numeric(each) or each == UNKNOWN for each in owner.type.members):
            return self.apply(ATTRIBUTES[name], owner)
        if (place := self.place_of_attribute(owner.type, name)) is not None:
            is_descriptor = class_attribute(type(place.read(self.scope)), "__get__") is not MISSING
            if isinstance(place, Attribute) or not is_descriptor:
                return self._present(place)
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def place_of_attribute(self, owner: Type, name: str) -> Place | None:
        """Return where Python would find an attribute of an instance, unless it would ask a property."""
        if not isinstance(owner, ObjectType) or owner.place is None or not has_plain_attributes(owner.cls):
            return None
        if class_attribute(type(class_attribute(owner.cls, name)), "__set__") is not MISSING:
            return None
        instance, globals_ = owner.place.read(self.scope), self.scope.globals
        if own_attribute(instance, next(iter(globals_), name)) is not MISSING and vars(instance) is globals_:
            return None
        own = Attribute(owner.place, name, f"{owner.place}.{name}")
        shared, lookup = (
            ClassAttribute(owner.place, each, f"{owner.cls.__name__}.{each}") for each in (name, "__getattribute__")
        )
        is_own = own.read(self.scope) is not MISSING
        self.read(lookup)  # The graph relies on these staying as they are, which is mostly absent.
        self.read(shared if is_own else own)
        return own if is_own else shared

    def _present(self, place: Place) -> Value:
        if place.read(self.scope) is MISSING:
            raise Unsupported(reasons.ATTRIBUTE, place)
        return self.read(place)
