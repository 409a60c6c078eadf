"""Which values of a graph have a derivative, for both modes of differentiation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir.graph import Node, Region, Value
from graphmagic.ir.types import ScalarType, Type, is_numeric, leaves, shape_of
from graphmagic.primitives.inference import constant, dtype_of
from graphmagic.primitives.symbols import Symbol, call, to_value
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.value_form.control import convert, keep_sizes
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.replay import STRUCTURES, Replay


def _kinds(value: Value) -> set[str]:
    return {dtype_of(leaf).kind for leaf in leaves(value.type) if is_numeric(leaf)}


def _is_inexact(value: Value) -> bool:
    return not _kinds(value).isdisjoint("fc")


def _is_countable(value: Value) -> bool:
    return not _kinds(value).isdisjoint("iu")


def rule_for(node: Node, position: int) -> Any:
    """Return the gradient rule for one operand, or None where the derivative is zero."""
    assert isinstance(node.operation, Primitive)
    rules = node.operation.gradient
    is_rounded = not _is_inexact(node.output) and not _is_countable(node.inputs[position])
    return None if is_rounded else rules[min(position, len(rules) - 1)]


def _reaches(node: Node, active: Dependence) -> bool:
    operation = node.operation
    positions = [position for position, value in enumerate(node.inputs) if value in active]
    if not positions or not isinstance(operation, Primitive) or operation in STRUCTURES:
        return bool(positions)
    if operation.gradient:
        return any(rule_for(node, position) for position in positions)
    is_counted = operation.composite and any(_is_countable(node.inputs[position]) for position in positions)
    return bool(is_counted) or _is_inexact(node.output)


def activity(region: Region, sources: Sequence[Value]) -> Dependence:
    """Integers are differentiated by the same rules as floats, but only if they come from integer sources."""
    counts = any(map(_is_countable, sources))
    active = Dependence(_reaches, lambda value: _is_inexact(value) or (counts and _is_countable(value)), False)
    active.mark(sources)
    active.spread(region)
    return active


def derivative_type(type_: Type) -> Type:
    return type_ if shape_of(type_) else ScalarType(dtype_of(type_).type)


def filled(replay: Replay, value: Value, number: int) -> Any:
    """Return a derivative for a value that is 0 or 1 everywhere."""
    dtype = dtype_of(value.type)
    anchor = Symbol(replay.writer, constant(dtype.type(number)))
    if not shape_of(value.type):
        return anchor
    return call(np.ones if number else np.zeros, replay.read(value).shape, dtype=dtype, like=anchor)


def as_derivative(writer: GraphWriter, found: object, of: Value) -> Value:
    if dtype_of(of.type).kind == "c":
        raise TransformError((writer.span, "Cannot differentiate through complex numbers."))
    made = to_value(writer, found)
    keep_sizes(writer, made, shape_of(of.type))
    return convert(writer, made, derivative_type(of.type))
