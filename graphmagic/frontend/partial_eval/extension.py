"""How a library, such as the tensor API, teaches the builder of whole calls its own objects and functions."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Generic, TypeVar

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.ir.graph import Value

B = TypeVar("B")


def _declines(*arguments: object) -> None:
    return None


@dataclass(frozen=True, kw_only=True)
class Extension(Generic[B]):
    """The builder asks each rule before it does what it would for plain Python. A rule returns None to decline."""

    tuple_classes: tuple[type, ...] = ()  # Subclasses of tuple that add nothing that a graph would miss.
    compared_classes: tuple[type, ...] = ()  # An instance can stand for all that equal it.
    inlines: Callable[[B, FunctionType], bool | None] = _declines  # For a function that is not the user's.
    instantiates: Callable[[type], bool | None] = _declines  # An instance is no more than what `__init__` assigns.
    adopt: Callable[[B, Path, object], Value | None] = _declines  # An object from outside the call.
    call: Callable[[B, object, Arguments], Value | None] = _declines
    call_method: Callable[[B, Value, str, Arguments], Value | None] = _declines
    attribute: Callable[[B, Value, str], Value | None] = _declines
    set_attribute: Callable[[B, Value, str, Value], Value | None] = _declines
    item: Callable[[B, Value, Value], Value | None] = _declines
    set_item: Callable[[B, Value, Value, Value], Value | None] = _declines
    operate: Callable[[B, ast.AST, tuple[Value, ...]], Value | None] = _declines
    update: Callable[[B, ast.AugAssign, Value, Value], Value | None] = _declines  # As in `a += b`.
    equals: Callable[[B, Value, Value], Value | None] = _declines  # For the items of sequences.
    as_bool: Callable[[B, Value], Value | None] = _declines
    as_index: Callable[[B, Value], Value | None] = _declines
