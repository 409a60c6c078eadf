"""Gives a fragment of a function the right error for a variable that has no value.

A fragment's variables are all free ones, for which Python raises NameError and not UnboundLocalError. The frame
replaces one that escapes. This is for the fragment's own `try` and `with`, which would see it first.
"""

import ast
from collections.abc import Collection

from graphmagic.executor.instrumenting.instrumenter import Instrumenter, rewritten
from graphmagic.frontend.source.syntax import at, walk_scope

_CATCHING = (ast.Try, ast.TryStar, ast.With)


def names_under_handlers(statements: list[ast.stmt], local_names: Collection[str]) -> dict[str, bool]:
    """Return the locals that are used where an error can be caught, each with whether these statements unbind it."""
    nodes = list(walk_scope(statements))
    deleted = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)}
    deleted.update(node.name for node in nodes if isinstance(node, ast.ExceptHandler) and node.name)
    covered = walk_scope(node for node in nodes if isinstance(node, _CATCHING))
    return {node.id: node.id in deleted for node in covered if isinstance(node, ast.Name) and node.id in local_names}


def with_checked_names(
    instrumenter: Instrumenter, statements: list[ast.stmt], names: Collection[str]
) -> list[ast.stmt]:
    def check(node: ast.AST) -> ast.AST:
        match node:
            case ast.Name(id=name, ctx=ast.Load()) if name in names:
                return at(node, ast.IfExp(instrumenter.ask("require", name), node, node))
            case ast.AugAssign(target=ast.Name(id=name)) if name in names:
                return at(node, ast.If(instrumenter.ask("require", name), [node], []))
            case ast.Delete(targets=[ast.Name(id=name)]) if name in names:
                return at(node, ast.If(instrumenter.ask("require", name), [node], []))
            case ast.Delete(targets=[_, _, *_] as targets):
                each_alone = [check(at(node, ast.Delete([each]))) for each in targets]
                return at(node, ast.If(ast.Constant(True), each_alone, []))  # type: ignore[arg-type]
        return node

    return rewritten(statements, check) if names else statements
