"""The expressions that both builders treat alike."""

import ast
import functools
from collections.abc import Callable

from graphmagic.frontend.core.builder import Builder, ExpressionHandlers
from graphmagic.frontend.source.syntax import describe_syntax
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported


def refusal_of(node: ast.expr) -> Unsupported:
    """Say why an expression that has no handler is left to Python."""
    if isinstance(node, ast.Lambda):
        return Unsupported(reasons.DEFINITION, "lambda")
    reason = reasons.OUTPUT if isinstance(node, ast.JoinedStr) else reasons.UNSUPPORTED_SYNTAX
    return Unsupported(reason, describe_syntax(node))


def condition(builder: Builder, node: ast.expr) -> Value:
    """Return the truth of an expression, without making the value of an `and` or an `or`."""
    if not isinstance(node, ast.BoolOp):
        return builder.truth(node, builder.expression(node))
    return _short_circuit(builder, node.op, node.values, functools.partial(condition, builder))


def _short_circuit(
    builder: Builder, operator: ast.boolop, nodes: list[ast.expr], build: Callable[[ast.expr], Value]
) -> Value:
    first = build(nodes[0])
    if len(nodes) == 1:
        return first
    branches = [lambda: first, lambda: _short_circuit(builder, operator, nodes[1:], build)]
    return builder.either(builder.truth(nodes[0], first), *branches[:: 1 if isinstance(operator, ast.Or) else -1])


def _name(builder: Builder, node: ast.Name) -> Value:
    return builder.attempt(node, (), lambda: builder.load_name(node.id))


def _named_expression(builder: Builder, node: ast.NamedExpr) -> Value:
    value = builder.expression(node.value)
    builder.store(builder.variable_named(node.target.id), value)
    return value


def _binary(builder: Builder, node: ast.BinOp) -> Value:
    return builder.attempt(node, builder.operands(node.left, node.right), functools.partial(builder.operate, node.op))


def _unary(builder: Builder, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return builder.negation(condition(builder, node.operand))
    return builder.attempt(node, builder.operands(node.operand), functools.partial(builder.operate, node.op))


def _boolean(builder: Builder, node: ast.BoolOp) -> Value:
    return _short_circuit(builder, node.op, node.values, builder.expression)


def _conditional(builder: Builder, node: ast.IfExp) -> Value:
    test = condition(builder, node.test)
    return builder.either(test, lambda: builder.expression(node.body), lambda: builder.expression(node.orelse))


def _comparison(builder: Builder, node: ast.Compare) -> Value:
    links = list(zip(node.ops, node.comparators, strict=True))
    return _chain(builder, (node.left, builder.expression(node.left)), links)


def _chain(builder: Builder, left: tuple[ast.expr, Value], links: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    operator, right_node = links[0]
    right = right_node, builder.expression(right_node)
    syntax = ast.copy_location(ast.Compare(left[0], [operator], [right_node]), left[0])
    result = builder.attempt(syntax, [left, right], functools.partial(builder.compare, operator))
    if len(links) == 1:
        return result
    return builder.either(builder.truth(syntax, result), lambda: _chain(builder, right, links[1:]), lambda: result)


def _subscript(builder: Builder, node: ast.Subscript) -> Value:
    return builder.attempt(node, builder.operands(node.value, node.slice), builder.subscript)


def _attribute(builder: Builder, node: ast.Attribute) -> Value:
    return builder.attempt(node, builder.operands(node.value), lambda owner: builder.attribute(owner, node.attr))


EXPRESSIONS: ExpressionHandlers = {
    ast.Name: _name,
    ast.NamedExpr: _named_expression,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Compare: _comparison,
    ast.Subscript: _subscript,
    ast.Attribute: _attribute,
}
