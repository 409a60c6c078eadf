"""Indices that are spelt out, as in `u[1:-1, 0]`. A stencil repeats a few of them hundreds of times."""

import ast
import functools
from collections.abc import Hashable
from typing import Any

from graphmagic.ir.graph import Constant
from graphmagic.primitives.inference import constant

MOST_AXES = 8


def literal_index(node: ast.Slice | ast.Tuple | ast.List) -> Constant | None:
    """Return the one Constant for all that are spelt like this, so that what is inferred from it can be kept."""
    if isinstance(node, ast.Slice):
        return None if (bounds := _spelling(node)) is ... else _index((bounds,), False)
    if isinstance(node, ast.List) or len(node.elts) > MOST_AXES:
        return None
    items = tuple(map(_spelling, node.elts))
    return None if ... in items else _index(items, True)


def _spelling(node: Any) -> Hashable:
    """Return an int, None, the bounds of a slice, or `...` for anything else."""
    cls = type(node)
    if cls is ast.Slice:
        bounds = (
            node.lower and _spelling(node.lower),
            node.upper and _spelling(node.upper),
            node.step and _spelling(node.step),
        )
        return ... if ... in bounds else bounds
    if cls is ast.Constant:
        return node.value if type(node.value) is int or node.value is None else ...
    is_negative = cls is ast.UnaryOp and type(node.op) is ast.USub and type(node.operand) is ast.Constant
    return -node.operand.value if is_negative and type(node.operand.value) is int else ...


@functools.lru_cache(maxsize=1024)
def _index(spellings: tuple[object, ...], is_tuple: bool) -> Constant:
    items = tuple(slice(*each) if type(each) is tuple else each for each in spellings)
    return constant(items if is_tuple else items[0])
