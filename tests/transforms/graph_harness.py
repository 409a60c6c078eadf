"""Builds graphs from functions, and runs value-form graphs by their primitives' NumPy rules."""

import ast
import builtins
import functools
from types import SimpleNamespace

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.islands.builder import IslandBuilder
from graphmagic.frontend.islands.inlining import call_function
from graphmagic.frontend.islands.lessons import Lessons
from graphmagic.frontend.islands.variables import Context
from graphmagic.ir import operations
from graphmagic.ir.activations import Position
from graphmagic.ir.graph import Constant, Graph, Region, Value
from graphmagic.ir.heap import Heap
from graphmagic.ir.observed import Sizes, type_of
from graphmagic.ir.places import Named
from graphmagic.ir.spans import Source
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.ir.verifier import verify, verify_value_form
from graphmagic.primitives.symbols import trace
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.batching import example_type, vectorize
from graphmagic.transforms.value_form.buffers import reuse_buffers


def types_of(arguments, dynamic=False):
    types = [type_of(argument, Sizes.ALL) for argument in arguments]
    if not dynamic:
        return types
    return [ArrayType(t.dtype, (None,) * t.ndim, t.layout) if isinstance(t, ArrayType) else t for t in types]


def traced(function, types):
    """The graph of a function without control flow, by running it on Symbols."""
    graph = Graph("traced", Region([Value(each) for each in types]))
    writer = GraphWriter(graph)
    writer.emit(operations.RETURN, [trace(writer, function, *graph.body.parameters)])
    return graph


class _Undecomposed(IslandBuilder):
    apply = GraphWriter.apply


def compiled(function, types):
    """The graph of a function, as the front end builds it from the source."""
    scope = SimpleNamespace(
        globals=function.__globals__, cells={}, read=(vars(builtins) | function.__globals__ | {"f": function}).get
    )
    code = ast.parse("f()").body
    builder = _Undecomposed(Context(Source("<test>", []), scope), code, Lessons(Heap({}, Sizes.ALL)))
    builder.position, builder.syntax = Position(code, 0, builder.root, None), code[0].value
    graph = builder.graph
    graph.name, graph.body.parameters = function.__name__, [Value(each) for each in types]
    result = call_function(builder, builder.read(Named("f")), Arguments(graph.body.parameters))
    builder.emit(operations.RETURN, [result])
    return graph


def mapped(build, function, arguments, in_axes, dynamic=False, out_axes=0):
    types = types_of(arguments, dynamic)
    return vectorize(build(function, list(map(example_type, types, in_axes))), in_axes, types, out_axes)


@functools.lru_cache(maxsize=1)
def _checked_and_in_place(graph):
    verify_value_form(graph)
    in_place = reuse_buffers(graph)
    verify(in_place)
    return in_place


def run(graph, *arguments):
    """Verify a graph and run it, both as it is and with its buffers reused. The arguments must not change."""
    in_place = _checked_and_in_place(graph)
    frozen = [np.broadcast_to(each, each.shape) if isinstance(each, np.ndarray) else each for each in arguments]
    results, again = (interpret(each.body, frozen) for each in (graph, in_place))
    assert_close(again, results, 0)
    return results[0] if len(results) == 1 else tuple(results)


def interpret(region, arguments, known=None):
    known = {} if known is None else known
    _bind(region.parameters, arguments, known)
    for node in region.nodes:
        operands = [value.value if isinstance(value, Constant) else known[value] for value in node.inputs]
        if node.operation in operations.TERMINATORS:
            return operands
        if node.operation is operations.IF:
            results = interpret(node.regions[not operands[0]], [], known)
        elif node.operation is operations.LOOP:
            results = operands
            while interpret(node.regions[0], results, known)[0]:
                results = interpret(node.regions[1], results, known)
        elif node.operation is operations.CALL:
            results = interpret(node.graph.body, operands)
        else:
            results = [node.operation.evaluate(*operands, **node.attributes)]
        _bind(node.outputs, results, known)
    raise AssertionError("the region has no end")


def _bind(values, results, known):
    for value, result in zip(values, results, strict=True):
        type_, problem = value.type, (value.node and value.node.operation, str(value.type), type_of(result, Sizes.ALL))
        if isinstance(type_, ScalarType):
            assert type(result) is type_.cls, problem
        if isinstance(type_, ArrayType):
            assert (type(result), result.dtype, result.ndim) == (np.ndarray, type_.dtype, type_.ndim), problem
            assert all(size in (None, real) for size, real in zip(type_.shape, result.shape, strict=True)), problem
        known[value] = result


def assert_close(found, expected, tolerance=1e-9):
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair, tolerance)
    else:
        assert np.shape(found) == np.shape(expected)
        np.testing.assert_allclose(np.asarray(found) + 0.0, np.asarray(expected) + 0.0, tolerance, tolerance)


def by_differences(function, arguments, position, step=1e-6):
    """The gradient of a function that gives a number, by central differences."""
    point = arguments[position]
    result = np.zeros(np.shape(point))
    for index in np.ndindex(result.shape):
        for sign in 1, -1:
            moved = np.array(point)
            moved[index] += sign * step
            moved = moved if isinstance(point, np.ndarray) else type(point)(moved)
            result[index] += sign * function(*arguments[:position], moved, *arguments[position + 1 :]) / (2 * step)
    return result


def by_loop(function, arguments, in_axes):
    count = next(np.shape(each)[axis] for each, axis in zip(arguments, in_axes, strict=True) if axis is not None)
    results = [
        function(
            *(each if axis is None else np.take(each, row, axis) for each, axis in zip(arguments, in_axes, strict=True))
        )
        for row in range(count)
    ]
    return _stacked(results)


def _stacked(results):
    return tuple(map(_stacked, zip(*results, strict=True))) if isinstance(results[0], tuple) else np.stack(results)
