"""Decides from a cell's syntax whether to hand it to the compiler."""

import ast
import sys
from collections.abc import Iterator

_WORK = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.AugAssign, ast.For, ast.While, ast.Call)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def magic_name(node: ast.AST) -> str | None:
    """Return the name of the magic, if this is a statement that IPython made from `%name` or `%%name`."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Call(ast.Name("get_ipython"))), [ast.Constant(str(name)), *_])):
            return name
    return None


def has_work(tree: ast.Module, text: str) -> bool:
    """Say whether a cell does more than import, define and call magics."""
    if "numpy" not in sys.modules and "environ" in text:
        return False  # The compiler would load NumPy before the cell has set the variables that NumPy reads then.
    if len(tree.body) > 1 and any(magic_name(each) == "time" for each in tree.body):
        return True  # So that all that it times is in one report.
    return any(isinstance(node, _WORK) for node in _executed(tree))


def starts_debugger(tree: ast.Module, text: str) -> bool:
    if "breakpoint" not in text and "set_trace" not in text:
        return False
    called = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
    return any(getattr(each, "id", getattr(each, "attr", "")) in ("breakpoint", "set_trace") for each in called)


def has_generated_syntax(tree: ast.Module) -> bool:
    """Say whether expressions or statements share a place in the source, by which the compiler tells them apart."""
    places = [
        (isinstance(node, ast.stmt), node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt | ast.expr)
        and not isinstance(node, ast.Constant | ast.JoinedStr | ast.FormattedValue)
    ]
    return len(set(places)) < len(places)


def malformed_annotation(text: str) -> SyntaxError | None:
    if "@jit.typing" not in text:
        return None
    from graphmagic.frontend.source import annotations
    from graphmagic.ir.spans import Source

    return annotations.malformed_annotation(Source("<cell>", text.split("\n")))


def _executed(tree: ast.Module) -> Iterator[ast.AST]:
    pending: list[ast.AST] = list(tree.body)
    while pending:
        node = pending.pop()
        if not isinstance(node, _DEFINITIONS) and magic_name(node) is None:
            yield node
            pending.extend(ast.iter_child_nodes(node))
