"""Facts that can be read off a syntax tree."""

import ast
import enum
import weakref
from collections.abc import Iterable, Iterator
from typing import TypeVar

NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While, ast.AsyncFor)
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)
RESULT = "$result"  # Names that start with "$" are the compiler's temporaries. No user's name can.
HIDDEN = "__graphmagic"  # And these are its variables in the loop of a comprehension.

_CHILDLESS = frozenset({ast.Name, ast.Constant, *ast.operator.__subclasses__(), *ast.unaryop.__subclasses__()})
_NOT_ENTERED = _CHILDLESS.union(NEW_SCOPES)
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")

Located = TypeVar("Located", bound=ast.AST)


class Jump(enum.IntEnum):
    """How statements that were run out of their place ended."""

    NEXT = 0
    BREAK = 1
    CONTINUE = 2
    RETURN = 3


def is_temporary(name: str) -> bool:
    return name.startswith("$")


def at(model: ast.AST, node: Located) -> Located:
    """Give a new node, and those of its children that have none, the position of the user's node."""
    position = {name: getattr(model, name) for name in _POSITION if hasattr(model, name)}
    unplaced: list[ast.AST] = [node]
    for each in unplaced:  # Unlike `ast.fix_missing_locations`, this does not go through the user's syntax again.
        if each._attributes:
            vars(each).update(position)
        unplaced += [child for child in children(each) if not hasattr(child, "lineno")]
    return node


def children(node: ast.AST) -> list[ast.AST]:
    if type(node) in _CHILDLESS:
        return []
    if type(node) is ast.BinOp:
        return [node.left, node.op, node.right]
    if type(node) is ast.Subscript:
        return [node.value, node.slice]
    found = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [each for each in value if isinstance(each, ast.AST)]
        elif isinstance(value, ast.AST) and name != "ctx":
            found.append(value)
    return found


def extent(node: ast.stmt | ast.expr) -> tuple[int, int, int | None, int | None]:
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def assignment(name: str, value: ast.expr) -> ast.Assign:
    return at(value, ast.Assign([ast.Name(name, ast.Store())], value))


def as_update(statement: ast.AST) -> ast.AugAssign | None:
    """Return `x += y` for itself and for `x = x + y`. For a string, the two are the same."""
    match statement:
        case ast.AugAssign(ast.Name(), ast.Add()):
            return statement
        case ast.Assign([ast.Name(name) as target], ast.BinOp(ast.Name(first), ast.Add(), more)) if name == first:
            return ast.copy_location(ast.AugAssign(target, ast.Add(), more), statement)
    return None


def walk_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk without entering the bodies of functions and classes."""
    stack = list(nodes)
    while stack:
        node = stack.pop()
        yield node
        if type(node) is ast.comprehension:
            stack += [node.iter, *node.ifs]  # Its target is its own.
        elif type(node) not in _NOT_ENTERED:
            stack += children(node)


def assigned_names(nodes: Iterable[ast.AST]) -> list[str]:
    """Return the names that this code may bind or delete."""
    names: dict[str, None] = {}
    for node in reversed(list(nodes)):
        if (own := _assigned.get(node)) is None:
            own = _assigned[node] = dict.fromkeys(filter(None, map(_bound_name, walk_scope([node]))))
        names |= own
    return list(names)


_assigned: weakref.WeakKeyDictionary[ast.AST, dict[str, None]] = weakref.WeakKeyDictionary()


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, (ast.expr, ast.operator)):
        return None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    bound = getattr(node, "rest" if isinstance(node, ast.MatchMapping) else "name", None)
    return bound if isinstance(bound, str) else None


def contains(nodes: Iterable[ast.AST], kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(node, kinds) for node in walk_scope(nodes))


def suspends(nodes: Iterable[ast.AST]) -> bool:
    """Say whether code awaits or yields, and so can only run in its own frame."""
    kinds = (ast.Await, ast.Yield, ast.YieldFrom, ast.AsyncFor, ast.AsyncWith)
    return any(isinstance(node, kinds) or getattr(node, "is_async", False) for node in walk_scope(nodes))


def top_expression(statement: ast.stmt) -> ast.expr | None:
    """Return the expression after which nothing in the statement can fail."""
    if isinstance(statement, ast.Assign):
        return statement.value if all(isinstance(each, ast.Name) for each in statement.targets) else None
    return statement.value if isinstance(statement, ast.Expr | ast.Return) else None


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


ROW_METHODS = ("iterrows", "itertuples")


def opens_rows(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Attribute) and each.attr in ROW_METHODS for each in ast.walk(node))


def may_be_iterator(callee: ast.expr) -> bool:
    """Say whether a callee is spelt like one of the iterators that a compiled `for` statement can run over."""
    if isinstance(callee, ast.Attribute):
        return callee.attr in ROW_METHODS or (
            callee.attr in ("product", "ndindex") and isinstance(callee.value, ast.Name)
        )
    return isinstance(callee, ast.Name) and callee.id in ("enumerate", "zip", "reversed", "product", "ndindex")
