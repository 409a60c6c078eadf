"""Operators, comparisons and truth, on values that may be objects known at compile time."""

import ast
import functools
import operator
from collections.abc import Callable

from graphmagic.frontend.partial_eval.expressions import ExpressionBuilder
from graphmagic.frontend.partial_eval.virtual_objects import (
    Items,
    MadeDict,
    Outside,
    held,
    is_virtual,
)
from graphmagic.frontend.partial_eval.wrapping import SequenceType
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, INT, ConstantType, TupleType, is_numeric
from graphmagic.primitives.inference import constant

# Each operator's name in `operator` and in special methods.
SPECIAL_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}


class OperatorBuilder(ExpressionBuilder):
    def operate(self, operator: ast.AST, *values: Value) -> Value:
        if all(is_numeric(member) for value in values for member in value.type.members):
            return super().operate(operator, *values)
        return self.by_member(functools.partial(self.operate_on_objects, operator), *values)

    def operate_on_objects(self, syntax: ast.AST, *values: Value) -> Value:
        name, classes = SPECIAL_NAMES[type(syntax)], [*map(self.class_of, values)]
        if any(isinstance(value.type, SequenceType) for value in values) and name == "mul":
            sequence, count = values if classes[1] is int else values[::-1]
            if count.type == INT:
                repeats = self.apply("builtin.max", count, constant(0))
                return self.retype_sequence(self.apply("tile", self.data_of(sequence), repeats), sequence)
        is_on_sequences = len(values) == 2 and {*classes} <= {tuple, list, int}
        if is_on_sequences and (result := self._operate_on_sequences(name, classes, *values)):
            return result
        if all(isinstance(value, Constant) and not is_virtual(value.value) for value in values):
            return self.lift(self.fold(lambda: getattr(operator, f"__{name}__")(*map(held, values))))
        if is_virtual(held(values[0])) and classes[0] is not list:
            return self.special(values[0], f"__{name}__", *values[1:])
        return super().operate(syntax, *map(self.as_data, values))

    def _operate_on_sequences(self, name: str, classes: list[type], a: Value, b: Value) -> Value | None:
        if name == "mul" and classes.count(int) == 1:
            sequence, count = (a, b) if classes[1] is int else (b, a)
            if (times := self.pin(count)) is None:
                raise self.not_constant("The number of repeats")
            return self.collect(self.class_of(sequence), self.items(sequence) * times.value)
        if classes[0] is not classes[1] or int in classes:
            return None
        if name == "add":
            return self.collect(classes[0], self.items(a) + self.items(b))
        if name not in ("eq", "ne"):
            return None
        left, right = self.items(a), self.items(b)
        equal: Value = constant(False)
        if len(left) == len(right):
            equal = self.all_of([functools.partial(self.equals, x, y) for x, y in zip(left, right, strict=True)])
        return equal if name == "eq" else self.negation(equal)

    def equals(self, a: Value, b: Value) -> Value:
        return constant(True) if a is b else self.as_bool(self.operate(ast.Eq(), a, b))

    def all_of(self, tests: list[Callable[[], Value]], wanted: bool = True) -> Value:
        """Return whether all tests give `wanted`, stopping at the first that does not."""
        result: Value = constant(True)
        for test in tests:
            passes = test if wanted else functools.partial(lambda each: self.negation(each()), test)
            result = self.either(result, passes, lambda: constant(False))
        return result

    def compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        if type(operator) in SPECIAL_NAMES:
            return self.operate(operator, left, right)
        result = self.by_member(self._is if isinstance(operator, ast.Is | ast.IsNot) else self._is_in, left, right)
        return result if isinstance(operator, ast.Is | ast.In) else self.negation(result)

    def _is(self, left: Value, right: Value) -> Value:
        if left is right or self.class_of(left) is not self.class_of(right):
            return constant(left is right)
        if all(isinstance(each, Constant) and not isinstance(each.value, Outside) for each in (left, right)):
            return constant(held(left) is held(right))
        if left.type == BOOL:
            return self.apply("op.eq", left, right)
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`")

    def _is_in(self, item: Value, container: Value) -> Value:
        thing = held(container)
        if isinstance(thing, MadeDict) or (isinstance(thing, Outside) and type(thing.value) is dict):
            return constant(self.entry(thing, self.key_of(item)) is not None)
        if type(thing) in (str, range):
            return constant(self.fold(functools.partial(operator.contains, thing, self.evaluate(item))))
        if self.class_of(container) not in (tuple, list):
            return self.as_bool(self.special(container, "__contains__", item))
        tests = [functools.partial(self.equals, each, item) for each in self.items(container)]
        return self.negation(self.all_of([*tests], wanted=False))

    def truth(self, node: ast.expr, value: Value) -> Value:
        written = len(self.region.nodes)
        try:
            return self.as_bool(value)
        except Unsupported as problem:
            del self.region.nodes[written:]
            test = ast.IfExp(node, ast.Constant(True), ast.Constant(False))
            return self.fallback(test, problem, [(node, value)], BOOL)

    def as_bool(self, value: Value) -> Value:
        return self.by_member(self._member_as_bool, value)

    def _member_as_bool(self, value: Value) -> Value:
        cls, thing = self.class_of(value), held(value)
        if isinstance(thing, Items):  # An empty view of a dict is false, and an empty iterator true.
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        if is_virtual(thing) and class_attribute(cls, "__bool__") is not MISSING:
            return self.as_bool(self.special(value, "__bool__"))
        if is_virtual(thing) or isinstance(value.type, TupleType | SequenceType):
            return self.apply("to.bool", self.length(value)) if hasattr(cls, "__len__") else constant(True)
        if isinstance(value.type, ConstantType):
            return constant(bool(thing))
        return self.apply("to.bool", self.data_of(value))
