"""Calls: to what the table has, to the user's functions, and to everything else, which falls back."""

import ast
import contextlib
from dataclasses import replace

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import ExpressionHandlers, Operands
from graphmagic.frontend.islands import direct_calls, expressions, inlining
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.definitions import Transparent, is_user_function
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.nodes import DirectCall
from graphmagic.ir.observed import type_of
from graphmagic.ir.places import Attribute, ClassAttribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ConstantType, ObjectType, is_typed
from graphmagic.primitives.shapes import requested_shape

_OUTPUT_FUNCTIONS = frozenset({"print", "display", "pprint"})


def _call(builder: IslandState, node: ast.Call) -> Value:
    if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
        return builder.fallback(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, "a call with `*` or `**` arguments"))
    head = builder.operands(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    if isinstance(node.func, ast.Attribute) and isinstance(head[0][1].type, ConstantType):
        with contextlib.suppress(Unsupported):  # Then it is called as a method, and falls back there.
            head = [(node.func, builder.attribute(head[0][1], node.func.attr))]
    operands = [*head, *builder.operands(*node.args, *(keyword.value for keyword in node.keywords))]
    values = [value for _, value in operands]
    names = [keyword.arg or "" for keyword in node.keywords]
    arguments = Arguments(values[1 : 1 + len(node.args)], dict(zip(names, values[1 + len(node.args) :], strict=True)))
    method = node.func.attr if isinstance(node.func, ast.Attribute) and head[0][0] is not node.func else None
    if (direct := _direct_call(builder, node, method, operands)) is not None:
        return direct
    if method:
        return builder.attempt(node, operands, lambda owner, *_: _call_method(builder, node, owner, method, arguments))
    return builder.attempt(node, operands, lambda callee, *_: _call_value(builder, node, callee, arguments))


def _subject(builder: IslandState, call: ast.Call) -> str:
    return " ".join(builder.span_of(call.func).text.split()) or ast.unparse(call.func)


def _direct_call(builder: IslandState, node: ast.Call, method: str | None, operands: Operands) -> Value | None:
    owner = operands[0][1].type
    arguments = [value.type for _, value in operands[1:]]
    is_method = bool(method)
    if not method and isinstance(owner, ObjectType):
        function = owner.place.read(builder.scope) if owner.place else getattr(operands[0][1], "value", None)
        if (generator := direct_calls.generator_of(function)) is None:
            return None
        if owner.place:
            builder.pinned[builder.input(owner.place)] = function
        owner, method = type_of(generator), getattr(function, "__name__", None)
    keywords = [keyword.arg or "" for keyword in node.keywords]
    result = direct_calls.result_of_method(owner, method, arguments, keywords) if method else None
    if isinstance(result, ArrayType) and method not in ("rand", "randn"):
        result = replace(result, shape=requested_shape(operands[-1][1]))
    elif isinstance(result, ArrayType):
        result = replace(result, shape=tuple(size for _, each in operands[1:] for size in requested_shape(each)))
    place = getattr(operands[0][1].type, "place", None)
    if result is not None and is_method and place and direct_calls.is_patched(place.read(builder.scope)):
        return None
    if result is None or not all(map(is_typed, arguments)):
        return None
    problem = Unsupported(reasons.UNKNOWN_CALL, _subject(builder, node))
    return builder.fallback(node, problem, operands, result, DirectCall(method if is_method else None, tuple(keywords)))


def _call_method(builder: IslandState, node: ast.Call, owner: Value, name: str, arguments: Arguments) -> Value:
    if rule := call_table.method_rule(owner.type, name):
        return rule(
            builder, arguments.after(owner), _subject(builder, node) if isinstance(owner.type, ConstantType) else name
        )
    place = expressions.place_of_attribute(builder, owner.type, name)
    if place is not None and is_user_function(place.read(builder.scope)):
        is_bound = isinstance(place, ClassAttribute)
        return _call_value(builder, node, builder.read(place), arguments.after(owner) if is_bound else arguments)
    raise Unsupported(reasons.UNKNOWN_CALL, _subject(builder, node))


def _call_value(builder: IslandState, node: ast.Call, callee: Value, arguments: Arguments) -> Value:
    held = callee.type
    if isinstance(held, ObjectType) and held.place:
        function = held.place.read(builder.scope)
        if issubclass(held.cls, Transparent):
            return _call_value(
                builder, node, builder.read(Attribute(held.place, "function", str(held.place))), arguments
            )
        if is_user_function(function):
            return inlining.inline(builder, node, held.place, arguments)
        if call_table.function_rule(function):  # One that NumPy wrote in Python.
            builder.pinned[builder.input(held.place)] = function
            callee = Constant(ConstantType(function), None, function)
    if isinstance(callee, Constant) and (rule := call_table.function_rule(callee.value)):
        return rule(builder, arguments, _subject(builder, node))
    subject = _subject(builder, node)
    raise Unsupported(reasons.OUTPUT if subject in _OUTPUT_FUNCTIONS else reasons.UNKNOWN_CALL, subject)


EXPRESSIONS: ExpressionHandlers = {ast.Call: _call}
