"""Runs a fallback before the graph does, if it only uses data from outside, as reading a DataFrame's column does.

A transform cannot see through Python. But nothing that it differentiates or maps flows into such a fallback, so its
result can be an input of the graph.
"""

import ast
import collections
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from graphmagic.frontend.core.builder import Operands
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Transform
from graphmagic.frontend.partial_eval.folding import is_pure
from graphmagic.frontend.partial_eval.fragments import Fragment
from graphmagic.frontend.partial_eval.inputs import observe
from graphmagic.frontend.partial_eval.virtual_objects import MadeList, Outside, held, is_virtual
from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.frontend.source.definitions import is_users, module_of
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Effect, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType
from graphmagic.primitives.structures import LIST
from graphmagic.primitives.table import Primitive

_Reader = Callable[[tuple[Any, ...]], object]
_Recipe = tuple[Hashable, _Reader]  # What tells a value from others, and how to get it from a call's roots.
_READS = (ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Compare)
_CONTAINERS = (list, dict, set, collections.deque, bytearray)


class _Latest(threading.local):
    """The guards of several graphs, and the builder, may all ask during one call."""

    def __init__(self) -> None:
        self.roots: object = None
        self.results: dict[Hashable, object] = {}


_latest = _Latest()
forget_hoisted = _latest.__init__  # type: ignore[misc]


@dataclass(frozen=True)
class _Failure:
    message: str


@dataclass(frozen=True)
class _Hoisted:
    key: Hashable
    fragment: Fragment = field(compare=False)
    operands: list[_Reader] = field(compare=False)

    def __call__(self, roots: tuple[Any, ...]) -> object:
        if _latest.roots is not roots:
            _latest.roots, _latest.results = roots, {}
        results = _latest.results
        if self.key not in results:
            try:
                results[self.key] = self.fragment(*(read(roots) for read in self.operands))
            except Exception as error:
                results[self.key] = _Failure(f"{type(error).__name__}: {error}")
            _latest.roots, _latest.results = roots, results  # It may have made calls of its own.
        return results[self.key]


def hoisted(builder: Evaluator, syntax: ast.expr, operands: Operands) -> Value | None:
    """Return the value of an expression that has no names but in its operands, or None if it must run in place."""
    is_read = isinstance(syntax, _READS) or (isinstance(syntax, ast.Call) and _only_reads(syntax, operands[0][1]))
    # Each transform counts as a branch.
    runs_once = sum(extent.conditional for extent in builder.extents) == len(builder.transforms) and not any(
        Transform.REPEATS in each for each in builder.transforms
    )
    if builder.is_stale or not (is_read or (runs_once and isinstance(syntax, ast.Call))):
        return None
    try:
        keys, readers = zip(*(_recipe(builder, value, is_read) for _, value in operands), strict=True)
    except Unsupported:
        return None
    key = syntax, keys
    builder.hoisted[key] += not is_read
    fragment = Fragment(syntax, [node for node, _ in operands], (), (), builder.activation, [None] * len(operands))
    fragment.globals = {}
    path = builder.request.start.then("applied", _Hoisted((key, builder.hoisted[key]), fragment, list(readers)))
    result = builder.read_path(path)
    if isinstance(result, _Failure):
        raise Unsupported(reasons.WOULD_RAISE, result.message)
    if type(result) is float:
        builder.request.varying.setdefault(path, frozenset())
    return None if result is None else observe(builder, path)  # What gives nothing is there for its effect.


def _only_reads(call: ast.Call, head: Value) -> bool:
    name, owner = getattr(call.func, "attr", None), held(head)
    callee = owner if name is None else vars(owner).get(name) if type(owner) is ModuleType else None
    return name == "to_numpy" or callee is len or (is_pure(callee) and all(each.arg != "out" for each in call.keywords))


def _recipe(builder: Evaluator, value: Value, is_read: bool) -> _Recipe:
    """Raises `Unsupported` for what is not the same before the graph as where it is used."""
    thing, node = held(value), value.node
    if isinstance(thing, Outside):
        real = thing.value
        is_own = str(module_of(real)).startswith("graphmagic")
        if not (is_own or is_users(real) or (isinstance(real, _CONTAINERS) and not is_read)):
            return thing.path, thing.path.read
    elif isinstance(thing, MadeList):
        return _computed(builder, LIST, thing.items, {}, is_read)
    elif isinstance(value, Constant):
        if not is_virtual(thing) and not is_users(thing):
            return (id(type(thing)), repr(thing)), lambda roots: thing
    elif value in builder.inputs:
        if not (isinstance(value.type, Wrapper) and builder.has_written):
            return builder.inputs[value].source, builder.inputs[value].source.read
    elif node and isinstance(node.operation, Primitive) and Effect.WRITES not in node.operation.effects:
        is_intact = not builder.has_written or not isinstance(value.type, ArrayType)
        if is_intact and not any(isinstance(each.type, Wrapper) for each in node.inputs):
            return _computed(builder, node.operation, node.inputs, node.attributes, is_read)
    raise Unsupported(reasons.NOT_CONSTANT, "This value")


def _computed(
    builder: Evaluator, primitive: Primitive, inputs: list[Value], options: dict[str, object], is_read: bool
) -> _Recipe:
    recipes = [_recipe(builder, each, is_read) for each in inputs]
    key = primitive, repr(options), *(each for each, _ in recipes)
    return key, lambda roots: primitive.evaluate(*(read(roots) for _, read in recipes), **options)
