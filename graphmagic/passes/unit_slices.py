"""Finds slices such as `:1` and `k : k + 1`. They take one element, and so can be stretched, unless out of range."""

from graphmagic.ir.graph import Value
from graphmagic.ir.nodes import Load
from graphmagic.ir.types import NONE, ArrayType
from graphmagic.primitives.indexing import basic_steps, key_items
from graphmagic.primitives.inference import items_of, known_integer


def unit_axes(array: Value, key: Value) -> tuple[int, ...]:
    """They count among the axes of the result."""
    if not isinstance(array.type, ArrayType):
        return ()
    kept = [step for step in basic_steps(array.type.ndim, key.type) or () if step.kind != "integer"]
    return tuple(
        axis
        for axis, step in enumerate(kept)
        if step.kind == "slice" and _takes_one(*items_of(key_items(key)[step.position or 0]))
    )


def _takes_one(start: Value, stop: Value, step: Value) -> bool:
    if step.type != NONE:
        return False
    first, end = (0 if each.type == NONE else known_integer(each) for each in (start, stop))
    if first is not None and end is not None:
        return end == first + 1
    if not stop.node or stop.node.operation.name != "op.add" or known_integer(stop.node.inputs[1]) != 1:
        return False
    base = stop.node.inputs[0]
    if isinstance(start.node, Load) and isinstance(base.node, Load):
        return start.node.variable == base.node.variable
    return start is base
