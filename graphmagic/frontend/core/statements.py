"""The statements that both builders treat alike."""

import ast

from graphmagic.frontend.core.builder import Builder, StatementHandlers
from graphmagic.frontend.core.expressions import condition
from graphmagic.frontend.source.syntax import describe_syntax
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported


def in_python(builder: Builder, node: ast.stmt) -> None:
    if isinstance(node, ast.Import | ast.ImportFrom):
        problem = Unsupported(reasons.IMPORT)
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        problem = Unsupported(reasons.DEFINITION, node.name)
    elif isinstance(node, ast.With | ast.AsyncWith | ast.Try | ast.TryStar | ast.Match):
        problem = Unsupported(reasons.BLOCK, describe_syntax(node))
    else:
        problem = Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(node))
    builder.leave_to_python(node, problem)


def _nothing(builder: Builder, node: ast.stmt) -> None:
    pass


def _raise(builder: Builder, node: ast.Raise | ast.Assert) -> None:
    builder.fallback(node, Unsupported(reasons.RAISE))
    builder.flow = None


def _assert(builder: Builder, node: ast.Assert) -> None:
    if __debug__:
        builder.branch(condition(builder, node.test), lambda: None, lambda: _raise(builder, node))


def _if(builder: Builder, node: ast.If) -> None:
    builder.branch(condition(builder, node.test), lambda: builder.block(node.body), lambda: builder.block(node.orelse))


STATEMENTS: StatementHandlers = {
    ast.stmt: in_python,
    ast.Pass: _nothing,
    ast.Global: _nothing,
    ast.Nonlocal: _nothing,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.If: _if,
}
