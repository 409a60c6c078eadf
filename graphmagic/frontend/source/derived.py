"""Remembers which of the user's statements each statement that the compiler makes stands for."""

import ast
import enum
import weakref
from typing import TypeVar

S = TypeVar("S", bound=ast.stmt)


class Role(enum.Enum):
    PART = enum.auto()  # Of a statement that was split.
    LAST_PART = enum.auto()  # It has the place of the statement, and so its comments.
    REST = enum.auto()  # What is left of a statement that native code has begun.
    HEADER = enum.auto()  # It is reported as its origin, and is otherwise a statement like the user's own.
    LOOP = (
        enum.auto()
    )  # Of a comprehension in its origin. It is like a header, but its origin's comments are not its own.


_derived: weakref.WeakKeyDictionary[ast.stmt, tuple[ast.stmt, Role]] = weakref.WeakKeyDictionary()


def derive(statement: S, origin: ast.stmt, role: Role) -> S:
    _derived[statement] = origin, role
    return statement


def is_part(statement: ast.stmt) -> bool:
    """Such a statement may use temporaries. It is not split again."""
    return statement in _derived and _derived[statement][1] in (Role.PART, Role.LAST_PART, Role.REST)


def has_own_comments(statement: ast.stmt) -> bool:
    origin, role = _derived.get(statement, (statement, Role.HEADER))
    return role is Role.HEADER or (role is Role.LAST_PART and has_own_comments(origin))


def is_resumed(statement: ast.stmt) -> bool:
    return statement in _derived and _derived[statement][1] is Role.REST


def origin_of(statement: ast.stmt) -> ast.stmt:
    while statement in _derived:
        statement = _derived[statement][0]
    return statement
