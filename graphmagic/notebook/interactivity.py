"""Spells out the values that IPython's `ast_node_interactivity` shows, beyond a cell's last expression.

The compiler does not know that setting: it would drop a bare expression, and hide a last assignment from IPython.
"""

import ast
from typing import Any


def with_shown_values(tree: ast.Module, mode: str) -> ast.Module:
    if mode == "last_expr" or not tree.body:
        return tree
    *earlier, last = tree.body
    if mode == "last_expr_or_assign":
        match last:
            case ast.Assign([ast.Name(name)]) | ast.AugAssign(ast.Name(name)) | ast.AnnAssign(ast.Name(name)):
                return ast.Module([*tree.body, _placed(ast.Expr(ast.Name(name, ast.Load())), last)], [])
    if mode == "all":
        earlier = [_Shower().visit(statement) for statement in earlier]
    if mode in ("all", "last") and not isinstance(last, ast.Expr):
        last = _Shower().visit(last)
    return ast.Module([*earlier, last], [])


class _Shower(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.expr():
                return node
            case ast.Expr(ast.Call(ast.Name("print")) | ast.Constant()):
                return node
            case ast.Expr(value):
                sys = ast.Call(ast.Name("__import__", ast.Load()), [ast.Constant("sys")], [])
                hook = ast.Attribute(sys, "displayhook", ast.Load())
                call = ast.Call(hook, [value], [])
                for extra, each in enumerate((sys, hook, call), 1):  # The compiler tells expressions apart by extent.
                    ast.copy_location(each, node).end_col_offset = (node.end_col_offset or 0) + extra
                return _placed(ast.Expr(call), node)
        return self.generic_visit(node)


def _placed(statement: ast.stmt, place: ast.stmt) -> ast.stmt:
    return ast.fix_missing_locations(ast.copy_location(statement, place))
