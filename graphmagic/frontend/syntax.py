"""Facts that can be read off a syntax tree."""

import ast
from collections.abc import Iterable, Iterator
from typing import TypeVar

NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While, ast.AsyncFor)
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
RESULT = "$result"  # Names that start with "$" are the compiler's temporaries. No user's name can.

Located = TypeVar("Located", bound=ast.AST)


def is_temporary(name: str) -> bool:
    return name.startswith("$")


def at(model: ast.AST, node: Located) -> Located:
    """Give a new node, and those of its children that have none, the position of the user's node."""
    return ast.fix_missing_locations(ast.copy_location(node, model))


def extent(node: ast.stmt | ast.expr) -> tuple[int, int, int | None, int | None]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def assignment(name: str, value: ast.expr) -> ast.Assign:
    return at(value, ast.Assign([ast.Name(name, ast.Store())], value))


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk without entering the bodies of functions and classes."""
    stack = list(nodes)
    while stack:
        node = stack.pop()
        yield node
        if not isinstance(node, NEW_SCOPES):
            stack.extend(child for child in ast.iter_child_nodes(node) if not _is_own_target(node, child))


def _is_own_target(parent: ast.AST, child: ast.AST) -> bool:
    return isinstance(parent, ast.comprehension) and child is parent.target


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    """Return the names that this code may bind or delete."""
    names: dict[str, None] = {}
    for node in walk_scope(nodes):
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                names[name] = None
            case ast.alias():
                names[node.asname or node.name.partition(".")[0]] = None
            case ast.MatchMapping(rest=str(name)):
                names[name] = None
            case _ if isinstance(bound := getattr(node, "name", None), str):
                names[bound] = None
    return list(names)


def contains(nodes: Iterable[ast.AST], kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in walk_scope(nodes))


def suspends(nodes: Iterable[ast.AST]) -> bool:
    """Say whether code awaits or yields, and so can only run in its own frame."""
    kinds = (ast.Await, ast.Yield, ast.YieldFrom, ast.AsyncFor, ast.AsyncWith)
    return any(isinstance(node, kinds) or getattr(node, "is_async", False) for node in walk_scope(nodes))


def top_call(statement: ast.stmt) -> ast.Call | None:
    """Return the call after which nothing in the statement can fail."""
    match statement:
        case ast.Expr(value=ast.Call() as call) | ast.Return(value=ast.Call() as call):
            return call
        case ast.Assign(value=ast.Call() as call) if all(isinstance(each, ast.Name) for each in statement.targets):
            return call
    return None


_NAMES: dict[type, str] = {
    ast.ListComp: "a list comprehension",
    ast.SetComp: "a set comprehension",
    ast.DictComp: "a dict comprehension",
    ast.GeneratorExp: "a generator expression",
    ast.Dict: "a dict display",
    ast.Set: "a set display",
    ast.Starred: "unpacking with `*`",
    ast.Delete: "`del`",
    ast.Compare: "`in` and `is`",
    ast.AnnAssign: "an annotation",
    ast.AugAssign: "this augmented assignment",
    ast.Attribute: "an assignment to an attribute",
    ast.Tuple: "this unpacking",
    ast.List: "this unpacking",
    ast.TryStar: "`try`",
    ast.YieldFrom: "`yield from`",
    ast.AsyncFor: "`async for`",
    ast.AsyncWith: "`async with`",
}


def describe_syntax(node: ast.AST) -> str:
    return _NAMES.get(type(node), f"`{type(node).__name__.lower()}`")
