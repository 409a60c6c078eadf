"""Operators, comparisons and truth, on values that may be objects known at compile time."""

import ast
import functools
import operator
from collections.abc import Callable

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.operators import PRIMITIVE_NAMES, SPECIAL_NAMES
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import all_items, as_data, collect, key_of, length_of, lift
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import fold
from graphmagic.frontend.partial_eval.subscripts import entry, retype_sequence
from graphmagic.frontend.partial_eval.virtual_objects import MadeDict, MadeIterator, Outside, held, is_virtual
from graphmagic.frontend.partial_eval.wrapping import SequenceType, Wrapper
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, INT, ConstantType, TupleType, is_numeric
from graphmagic.primitives.inference import constant


def operate(builder: Evaluator, operator: ast.AST, *values: Value) -> Value:
    if all(is_numeric(member) for value in values for member in value.type.members):
        return builder.apply(PRIMITIVE_NAMES[type(operator)], *values)
    return builder.by_member(functools.partial(_operate_on_objects, builder, operator), *values)


def _operate_on_objects(builder: Evaluator, syntax: ast.AST, *values: Value) -> Value:
    if extended := builder.extension.operate(builder, syntax, values):
        return extended
    name, classes = SPECIAL_NAMES[type(syntax)], [*map(builder.class_of, values)]
    if any(isinstance(value.type, SequenceType) for value in values) and name == "mul":
        sequence, count = values if classes[1] is int else values[::-1]
        if count.type == INT:
            repeats = builder.apply("builtin.max", count, constant(0))
            return retype_sequence(builder, builder.apply("tile", builder.data_of(sequence), repeats), sequence)
    is_on_sequences = len(values) == 2 and {*classes} <= {tuple, list, int}
    if is_on_sequences and (result := _operate_on_sequences(builder, name, classes, *values)):
        return result
    if all(isinstance(value, Constant) and not is_virtual(value.value) for value in values):
        return lift(builder, fold(lambda: getattr(operator, f"__{name}__")(*map(held, values))))
    if is_virtual(held(values[0])) and classes[0] is not list:
        return builder.special(values[0], f"__{name}__", *values[1:])
    return builder.apply(PRIMITIVE_NAMES[type(syntax)], *map(functools.partial(as_data, builder), values))


def _operate_on_sequences(builder: Evaluator, name: str, classes: list[type], a: Value, b: Value) -> Value | None:
    if name == "mul" and classes.count(int) == 1:
        sequence, count = (a, b) if classes[1] is int else (b, a)
        if (times := builder.pin(count)) is None:
            raise builder.not_constant("The number of repeats")
        return collect(builder, builder.class_of(sequence), all_items(builder, sequence) * times.value)
    if classes[0] is not classes[1] or int in classes:
        return None
    if name == "add":
        return collect(builder, classes[0], all_items(builder, a) + all_items(builder, b))
    if name not in ("eq", "ne"):
        return None
    left, right = all_items(builder, a), all_items(builder, b)
    equal: Value = constant(False)
    if len(left) == len(right):
        equal = all_of(builder, [functools.partial(equals, builder, x, y) for x, y in zip(left, right, strict=True)])
    return equal if name == "eq" else builder.negation(equal)


def equals(builder: Evaluator, a: Value, b: Value) -> Value:
    if a is b:
        return constant(True)
    return builder.extension.equals(builder, a, b) or as_bool(builder, builder.operate(ast.Eq(), a, b))


def all_of(builder: Evaluator, tests: list[Callable[[], Value]], wanted: bool = True) -> Value:
    """Return whether all tests give `wanted`, stopping at the first that does not."""
    result: Value = constant(True)
    for test in tests:
        passes = test if wanted else functools.partial(lambda each: builder.negation(each()), test)
        result = builder.either(result, passes, lambda: constant(False))
    return result


def compare(builder: Evaluator, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if type(operator) in SPECIAL_NAMES:
        return builder.operate(operator, left, right)
    result = builder.by_member(
        functools.partial(_is, builder)
        if isinstance(operator, ast.Is | ast.IsNot)
        else functools.partial(_is_in, builder),
        left,
        right,
    )
    return result if isinstance(operator, ast.Is | ast.In) else builder.negation(result)


def _is(builder: Evaluator, left: Value, right: Value) -> Value:
    if left is right or builder.class_of(left) is not builder.class_of(right):
        return constant(left is right)
    if all(isinstance(each, Constant) and not isinstance(each.value, Outside) for each in (left, right)):
        return constant(held(left) is held(right))
    if left.type == BOOL:
        return builder.apply("op.eq", left, right)
    raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`")


def _is_in(builder: Evaluator, item: Value, container: Value) -> Value:
    thing = held(container)
    if isinstance(thing, MadeDict) or (isinstance(thing, Outside) and type(thing.value) is dict):
        return constant(entry(builder, thing, key_of(builder, item)) is not None)
    if type(thing) in (str, range):
        return constant(fold(functools.partial(operator.contains, thing, evaluate(builder, item))))
    if isinstance(container.type, Wrapper) and builder.class_of(container) not in (tuple, list):
        return as_bool(builder, builder.invoke(builder.attribute(container, "__contains__"), Arguments([item])))
    if builder.class_of(container) not in (tuple, list):
        return as_bool(builder, builder.special(container, "__contains__", item))
    tests = [functools.partial(equals, builder, each, item) for each in all_items(builder, container)]
    return builder.negation(all_of(builder, [*tests], wanted=False))


def truth(builder: Evaluator, node: ast.expr, value: Value) -> Value:
    written = len(builder.region.nodes)
    try:
        return as_bool(builder, value)
    except Unsupported as problem:
        del builder.region.nodes[written:]
        test = ast.IfExp(node, ast.Constant(True), ast.Constant(False))
        return builder.fallback(test, problem, [(node, value)], BOOL)


def as_bool(builder: Evaluator, value: Value) -> Value:
    return builder.by_member(functools.partial(_member_as_bool, builder), value)


def _member_as_bool(builder: Evaluator, value: Value) -> Value:
    if extended := builder.extension.as_bool(builder, value):
        return extended
    cls, thing = builder.class_of(value), held(value)
    if isinstance(thing, MadeIterator):  # An empty view of a dict is false, and an empty iterator true.
        raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
    if is_virtual(thing) and class_attribute(cls, "__bool__") is not MISSING:
        return as_bool(builder, builder.special(value, "__bool__"))
    if is_virtual(thing) or isinstance(value.type, TupleType | SequenceType):
        return builder.apply("to.bool", length_of(builder, value)) if hasattr(cls, "__len__") else constant(True)
    if isinstance(value.type, ConstantType):
        return constant(bool(thing))
    return builder.apply("to.bool", builder.data_of(value))
