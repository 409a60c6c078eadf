"""Calls of a graph that was loaded from a file."""

import functools

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.containers import collect, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.virtual_objects import Outside, held, is_virtual, known
from graphmagic.ir.graph import Graph, Value
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import ConstantType, TupleType
from graphmagic.tensors.rules.subgraphs import Rejected, call_value_form, checked_transform
from graphmagic.tensors.rules.tracing import as_operand, as_tensor, is_tensor


def call_loaded(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    source = held(callee)
    if not isinstance(source, Outside) or arguments.named:
        raise Rejected(TypeError("a loaded graph takes its inputs by position"))
    graph = source.value.graph
    builder.require(source.path.attribute("graph"), "is", graph)
    inputs = [_as_input(builder, value) for value in arguments.positional]
    if not isinstance(graph, Graph):
        graph = checked_transform(functools.partial(graph, tuple(value.type for value in inputs)))
    if builder.line:  # A file's nodes have no source, so they are reported on the line that calls it.
        builder.journal.owners.setdefault(NOWHERE, builder.line)
    return _as_tensors(builder, call_value_form(builder, graph, inputs))


def _as_input(builder: Evaluator, value: Value) -> Value:
    if (items := listed(builder, value)) is not None:
        return builder.apply("tuple", *map(functools.partial(_as_input, builder), items))
    if is_virtual(held(value)):
        raise Rejected(TypeError(f"a loaded graph takes Tensors and numbers, not {builder.describe(value.type)}"))
    return as_operand(builder, value).value if is_tensor(value) else builder.data_of(value)


def _as_tensors(builder: Evaluator, value: Value) -> Value:
    if isinstance(value.type, TupleType):
        return collect(
            builder, builder.class_of(value), [*map(functools.partial(_as_tensors, builder), builder.fields(value))]
        )
    if isinstance(value.type, ConstantType):
        return known(value.type.value)
    return value if getattr(value.type, "is_python", False) else as_tensor(builder, value)
