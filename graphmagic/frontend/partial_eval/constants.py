"""Computes a value of the graph at compile time, where an option, a key or a count must be known."""

import functools
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import fold
from graphmagic.frontend.partial_eval.guards import Path, Test
from graphmagic.frontend.partial_eval.virtual_objects import MadeList, held, is_virtual
from graphmagic.frontend.partial_eval.wrapping import RETYPE
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Effect, Node, Value
from graphmagic.ir.observed import SCALAR_TYPES
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import Primitive

LARGEST_EVALUATED = 10_000  # Elements.


def pin(builder: Evaluator, value: Value) -> Constant | None:
    try:
        result = evaluate(builder, value)
    except Unsupported:
        return None
    return None if isinstance(result, np.ndarray) else constant(tuple(result) if type(result) is list else result)


def evaluate(builder: Evaluator, value: Value) -> Any:
    """Compute a value now. The graph is specialised on the numbers and sizes from outside that this takes."""
    if isinstance(made := held(value), MadeList):
        return [*map(functools.partial(evaluate, builder), made.items)]
    if isinstance(value, Constant) and not is_virtual(value.value):
        return value.value
    if value in builder.inputs and value.type in SCALAR_TYPES.values():
        return _pinned(builder, builder.inputs[value].data, "same_number")
    node = value.node
    if node and isinstance(node.operation, Primitive) and Effect.WRITES not in node.operation.effects:
        whole = node.inputs[0] if node.inputs else value
        whole = whole.node.inputs[0] if whole.node and whole.node.operation is RETYPE else whole
        if node.operation.name == "dimension" and whole in builder.inputs:
            shape = builder.inputs[whole].data.then("field", "shape")
            return _pinned(builder, shape.then("item", node.attributes["axis"]), "equals")
        if not isinstance(value.type, ArrayType) or _is_as_made(builder, value.type, node):
            return _computed(builder, node)
    raise Unsupported(reasons.NOT_CONSTANT, "This value")


def _is_as_made(builder: Evaluator, array: ArrayType, node: Node) -> bool:
    is_repeated = any(extent.conditional and extent.syntax for extent in builder.extents)
    is_small = (array.size or 0) <= LARGEST_EVALUATED
    return is_small and not builder.has_written and not is_repeated and "empty" not in node.operation.name


def _computed(builder: Evaluator, node: Node) -> object:
    assert isinstance(node.operation, Primitive)
    compute = functools.partial(
        node.operation.evaluate, *map(functools.partial(evaluate, builder), node.inputs), **node.attributes
    )
    return fold(compute)


def _pinned(builder: Evaluator, path: Path, test: Test) -> object:
    if not builder.request.may_pin:
        raise Unsupported(reasons.NOT_CONSTANT, "A size or a number that was declared to vary")
    builder.require(path, test, builder.read_path(path))
    return builder.read_path(path)
