"""Quick keys for the kinds of values that arrive at a site. A verdict on some code holds only for one of them."""

import ast
import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from graphmagic.frontend.splitting import has_plain_attributes
from graphmagic.frontend.syntax import SIMPLE_STATEMENTS, walk_scope
from graphmagic.ir.places import Scope

LONG_AXIS = 500  # Two of them make a large array.
LARGE_ARRAY = 50_000
_OPERATORS = (ast.BinOp, ast.Compare, ast.AugAssign)
_SIZED = (list, tuple, range, str, dict)


def kind_of(value: Any) -> Hashable:
    cls = type(value)
    return (value.dtype, value.ndim) if cls is np.ndarray else id(cls)  # A metaclass could compare in its own way.


def size_of(value: Any) -> int:
    """Return the number that most likely says how much work a value stands for, or 0."""
    cls = type(value)
    if cls is np.ndarray:
        return value.size
    if cls is int:
        return abs(value)
    if cls is range:
        return abs(value.stop - value.start)
    return len(value) if type(cls) is type and cls in _SIZED else 0


def magnitude(size: int) -> int:
    """Sizes within a factor of 8 may share one."""
    return size.bit_length() // 3


def sized_kind_of(value: Any) -> Hashable:
    return kind_of(value), magnitude(size_of(value))


def array_kind_of(value: Any) -> Hashable:
    return sized_kind_of(value) if type(value) is np.ndarray else id(type(value))


def names_read(code: Iterable[ast.AST]) -> list[str]:
    return list({node.id: None for node in walk_scope(code) if type(node) is ast.Name and type(node.ctx) is ast.Load})


class Reads:
    """What a glance at a statement says, which is much quicker than building its graph."""

    def __init__(self, statement: ast.stmt) -> None:
        names: dict[str, None] = {}
        self.attributes: list[tuple[str, str]] = []
        self.has_operator, self.largest_number = False, 0.0
        for node in walk_scope([statement] if isinstance(statement, SIMPLE_STATEMENTS) else []):
            if type(node) is ast.Name:
                names.update({node.id: None} if type(node.ctx) is ast.Load else {})
            elif type(node) is ast.Attribute and type(node.value) is ast.Name:
                self.attributes.append((node.value.id, node.attr))
            elif type(node) is ast.Constant and type(node.value) in (int, float):
                self.largest_number = max(self.largest_number, node.value)  # type: ignore[type-var,assignment]
            elif isinstance(node, _OPERATORS):
                self.has_operator = True
                self.largest_number = math.inf if _is_power_of_a_number(node) else self.largest_number
        if type(statement) is ast.AugAssign and type(statement.target) is ast.Name:
            names[statement.target.id] = None
        self.names = list(names)

    def _values(self, scope: Scope) -> Iterator[Any]:
        yield from map(scope.read, self.names)
        for name, attribute in self.attributes:
            if has_plain_attributes(type(owner := scope.read(name))):
                yield vars(owner).get(attribute)

    def has_large_array(self, scope: Scope) -> bool:
        return any(type(value) is np.ndarray and value.size >= LARGE_ARRAY for value in self._values(scope))

    def may_be_large(self, scope: Scope) -> bool:
        """Say whether its arithmetic could be long enough to pay for compiling at once."""
        if not self.has_operator:
            return False
        return self.largest_number >= LONG_AXIS or any(size_of(value) >= LONG_AXIS for value in self._values(scope))


def _is_power_of_a_number(node: ast.AST) -> bool:
    return type(node) is ast.BinOp and type(node.op) is ast.Pow and type(node.left) is ast.Constant
