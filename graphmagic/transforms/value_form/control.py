"""Writes the value form's branches and loops, and gives the values that meet in them one type."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Node, Region, Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import ArrayType, ScalarType, Type, is_numeric, merge, shape_of
from graphmagic.primitives.creation import ZEROS
from graphmagic.primitives.inference import constant, dtype_of
from graphmagic.primitives.symbols import to_symbol, to_value, write
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.value_form.errors import TransformError


def common_type(*types: Type) -> Type | None:
    """Return the type that holds any of these numbers or arrays. A number that meets an array gets axes of length 1."""
    if not all(map(is_numeric, types)):
        return None
    ranks = {len(shape_of(each)) for each in types} - {0}
    if len(ranks) > 1:
        return None
    weak = [each.cls() for each in types if isinstance(each, ScalarType) and each.is_python]
    if len(weak) == len(types):
        return ScalarType(max(map(type, weak), key=[bool, int, float, complex].index))
    dtype = np.result_type(*weak, *(dtype_of(each) for each in types if not getattr(each, "is_python", False)))
    if not ranks and not all(isinstance(each, ArrayType) for each in types):
        return ScalarType(dtype.type)
    ones = (1,) * max(ranks, default=0)
    arrays: list[Any] = [ArrayType(dtype, shape_of(each) or ones, ANY_LAYOUT) for each in types]
    return functools.reduce(merge, arrays)


def convert(writer: GraphWriter, value: Value, target: Type) -> Value:
    """Return a number or an array with the class, dtype and rank of `target`."""
    source = value.type
    if isinstance(target, ScalarType):
        return writer.apply(f"to.{target}", value)
    assert isinstance(target, ArrayType)
    if isinstance(source, ScalarType):
        value = writer.apply("array", value, dtype=target.dtype)
    elif dtype_of(source) != target.dtype:
        value = writer.apply("astype", value, dtype=target.dtype)
    if target.ndim and not shape_of(source):
        value = writer.apply("reshape", value, constant((1,) * target.ndim))
    return value


def placeholder(writer: GraphWriter, type_: Type) -> Value:
    """Return some value of a type, for a path on which it is never looked at. An axis of unknown length is empty."""
    if isinstance(type_, ScalarType):
        return constant(type_.cls(0))
    shape = tuple(size or 0 for size in shape_of(type_))
    return write(writer, ZEROS, [constant(shape)], {"dtype": dtype_of(type_)})


def is_empty_placeholder(node: Node) -> bool:
    return node.operation is ZEROS and 0 in shape_of(node.output.type)


def keep_sizes(writer: GraphWriter, value: Value, shape: Sequence[int | None]) -> None:
    """Add sizes that are known from elsewhere to the type of the value that was just written."""
    is_new = bool(writer.region.nodes) and value.node is writer.region.nodes[-1]
    is_new = is_new and value.node is not None and not value.node.regions
    if is_new and isinstance(value.type, ArrayType) and value.type.ndim == len(shape):
        sizes = tuple(known if own is None else own for own, known in zip(value.type.shape, shape, strict=True))
        value.type = replace(value.type, shape=sizes)


def add_with_outputs(writer: GraphWriter, node: Node, types: Sequence[Type]) -> list[Value]:
    return [*map(writer.add(node).add_output, types)]


def add_again(writer: GraphWriter, node: Node, inputs: list[Value]) -> list[Value]:
    """Write a node that has no regions once more, for other inputs."""
    return add_with_outputs(writer, replace(node, inputs=inputs, outputs=[]), [each.type for each in node.outputs])


def finish(writer: GraphWriter, region: Region, values: Sequence[Value], types: Sequence[Type]) -> None:
    with writer.inside(region):
        writer.emit(operations.YIELD, [convert(writer, *pair) for pair in zip(values, types, strict=True)])


def _common_types(writer: GraphWriter, first: Sequence[Type], second: Sequence[Type]) -> list[Type]:
    types = []
    for a, b in zip(first, second, strict=True):
        if (common := common_type(a, b)) is None:
            raise TransformError((writer.span, f"A value is {a} on one path and {b} on another."))
        types.append(common)
    return types


def write_if(writer: GraphWriter, test: object, *branches: Callable[[], Sequence[object]]) -> list[object]:
    """Write a branch on Symbols. Each of the two functions gives the same number of results."""
    condition = writer.apply("to.bool", to_value(writer, test))
    if isinstance(condition, Constant):
        return list(branches[not condition.value]())
    span, regions, results = writer.span, [Region(), Region()], []
    for region, branch in zip(regions, branches, strict=True):
        with writer.inside(region):
            results.append([to_value(writer, result) for result in branch()])
        writer.span = span
    types = _common_types(writer, *([value.type for value in values] for values in results))
    for region, values in zip(regions, results, strict=True):
        finish(writer, region, values, types)
    node = Node(operations.IF, [condition], regions=regions)
    add_with_outputs(writer, node, types)
    return [to_symbol(writer, output) for output in node.outputs]


def write_loop(
    writer: GraphWriter,
    state: Sequence[object],
    test: Callable[..., object],
    body: Callable[..., Sequence[object]],
    likely: Sequence[Type] = (),
) -> list[object]:
    """Write a loop on Symbols. `test` and `body` take the state, and are called again if it outgrows `likely`."""
    span, first = writer.span, [to_value(writer, each) for each in state]
    types = [value.type for value in first]
    types = _common_types(writer, types, likely or types)
    while True:
        with writer.inside(Region([Value(type_) for type_ in types])) as repeated:
            results = body(*(to_symbol(writer, parameter) for parameter in repeated.parameters))
            following = [to_value(writer, result) for result in results]
        writer.span = span
        wider = _common_types(writer, types, [value.type for value in following])
        if wider == types:
            break
        types = wider
    finish(writer, repeated, following, types)
    with writer.inside(Region([Value(type_) for type_ in types])) as asked:
        condition = to_value(writer, test(*(to_symbol(writer, parameter) for parameter in asked.parameters)))
        writer.span = span
        writer.emit(operations.YIELD, [writer.apply("to.bool", condition)])
    inputs = [convert(writer, *pair) for pair in zip(first, types, strict=True)]
    node = Node(operations.LOOP, inputs, regions=[asked, repeated])
    add_with_outputs(writer, node, types)
    return [to_symbol(writer, output) for output in node.outputs]
