"""Quick keys for the kinds of values that arrive at a site. A verdict on some code holds only for one of them."""

import ast
import collections
import math
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from graphmagic.frontend.source.syntax import SIMPLE_STATEMENTS, is_temporary, walk_scope
from graphmagic.ir.places import Scope, has_plain_attributes, own_attribute
from graphmagic.tables.pandas_host import is_class

LONG_AXIS = 500  # Two of them make a large array.
LARGE_ARRAY = 50_000
LONG_FORMULA = 12
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub)
_FORMULA = {ast.Assign, ast.AugAssign, ast.Name, ast.Constant, ast.Subscript, ast.Slice, ast.Tuple, *_ARITHMETIC}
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


def sized_kind_of(value: object) -> Hashable:
    return kind_of(value), magnitude(size_of(value))


def array_kind_of(value: object) -> Hashable:
    return sized_kind_of(value) if type(value) is np.ndarray else id(type(value))


def names_read(code: Iterable[ast.AST]) -> list[str]:
    return list({node.id: None for node in walk_scope(code) if type(node) is ast.Name and type(node.ctx) is ast.Load})


class Reads:
    """What a glance at a statement says, which is much quicker than building its graph."""

    def __init__(self, statement: ast.stmt) -> None:
        nodes: dict[type, list[Any]] = collections.defaultdict(list)
        for node in walk_scope([statement] if isinstance(statement, SIMPLE_STATEMENTS) else []):
            nodes[type(node)].append(node)
        names = [node.id for node in nodes[ast.Name] if type(node.ctx) is ast.Load]
        if type(statement) is ast.AugAssign and type(statement.target) is ast.Name:
            names.append(statement.target.id)
        self.names = list(dict.fromkeys(names))
        self.attributes = [(node.value.id, node.attr) for node in nodes[ast.Attribute] if type(node.value) is ast.Name]
        self.operators = len(nodes[ast.BinOp]) + len(nodes[ast.Compare]) + len(nodes[ast.AugAssign])
        self.subscripts = len(nodes[ast.Subscript])
        constants = [node.value for node in nodes[ast.Constant]]
        numbers = [value for value in constants if type(value) in (int, float)]
        has_power = any(map(is_power_of_a_number, nodes[ast.BinOp]))
        self.largest_number = math.inf if has_power else max(numbers, default=0)
        # Only arithmetic, on the user's own names and on parts of them.
        self.is_formula = (
            all(cls in _FORMULA or not found for cls, found in nodes.items())
            and len(numbers) == len(constants)
            and not any(is_temporary(node.id) for node in nodes[ast.Name])
        )
        self.has_slices = bool(nodes[ast.Slice])

    def is_long_stencil(self, scope: Scope) -> bool:
        """Say whether it is sure to be light arithmetic on small arrays, and its graph would take long to build."""
        if not (self.is_formula and self.has_slices and self.operators + self.subscripts >= LONG_FORMULA):
            return False
        return all(map(_is_small_operand, self._values(scope)))

    def _values(self, scope: Scope) -> Iterator[object]:
        yield from map(scope.read, self.names)
        for name, attribute in self.attributes:
            if has_plain_attributes(type(owner := scope.read(name))):
                yield own_attribute(owner, attribute)

    def has_large_array(self, scope: Scope) -> bool:
        return any(type(value) is np.ndarray and value.size >= LARGE_ARRAY for value in self._values(scope))

    def may_be_large(self, scope: Scope) -> bool:
        """Say whether its arithmetic could be long enough to pay for compiling at once."""
        if not self.operators:
            return False
        values = self._values(scope)
        return self.largest_number >= LONG_AXIS or any(size_of(x) >= LONG_AXIS or _has_long_columns(x) for x in values)


_reads: weakref.WeakKeyDictionary[ast.stmt, Reads] = weakref.WeakKeyDictionary()


def reads_of(statement: ast.stmt) -> Reads:
    if (reads := _reads.get(statement)) is None:
        reads = _reads[statement] = Reads(statement)
    return reads


def _has_long_columns(value: Any) -> bool:
    return is_class(type(value), "DataFrame", "Series") and len(value) >= LARGE_ARRAY


def _is_small_operand(value: Any) -> bool:
    cls = type(value)
    if cls is np.ndarray:  # With an axis of one, it could be broadcast to any size.
        return value.dtype in (np.float64, np.float32) and value.size < LARGE_ARRAY and 1 not in value.shape
    return cls is int or cls is float or cls is np.float64


def is_power_of_a_number(node: ast.AST) -> bool:
    return type(node) is ast.BinOp and type(node.op) is ast.Pow and type(node.left) is ast.Constant
