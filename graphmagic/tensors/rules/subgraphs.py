"""Builds a call as a graph of its own, with flat inputs and results, for a transform to rewrite."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.partial_eval.closure_conversion import finish_graph
from graphmagic.frontend.partial_eval.containers import collect, collect_dict, entries_of, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Transform
from graphmagic.frontend.partial_eval.inlining import separately
from graphmagic.frontend.partial_eval.virtual_objects import held
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Value
from graphmagic.ir.nodes import Call, fallbacks_in, graphs_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type, is_numeric
from graphmagic.primitives.inference import constant
from graphmagic.tensors.rules.tracing import as_tensor
from graphmagic.tensors.types import TensorType
from graphmagic.transforms.value_form.buffers import reuse_buffers
from graphmagic.transforms.value_form.errors import TransformError

T = TypeVar("T")
Rebuild = Callable[[Iterator[Value]], Value]


class Rejected(Exception):
    """Carries an error that is the user's to see, past the code that turns the compiler's own into fallbacks."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def is_data(type_: Type) -> bool:
    return all(isinstance(member, TensorType) or is_numeric(member) for member in type_.members)


def _has_tensor(type_: Type) -> bool:
    return any(isinstance(member, TensorType) for member in type_.members)


def checked_transform(make: Callable[[], T]) -> T:
    try:
        return make()
    except (TransformError, TypeError, ValueError) as error:
        raise Rejected(error) from None


def flatten(builder: Evaluator, value: Value) -> tuple[list[Value], Rebuild]:
    """Return the numbers and arrays in nested tuples, lists and dicts, and how to put others in their place."""
    if is_data(value.type):
        return [value], next
    entries = entries_of(builder, value)
    items = list(entries.values()) if entries is not None else listed(builder, value)
    if items is None:
        if not isinstance(value, Constant):
            raise Rejected(
                TransformError((builder.span, f"Values of type {builder.describe(value.type)} cannot be transformed."))
            )
        return [], lambda others: value
    flat, cls = [*map(functools.partial(flatten, builder), items)], builder.class_of(value)

    def rebuild(others: Iterator[Value]) -> Value:
        new = [each(others) for _, each in flat]
        return (
            collect(builder, cls, new)
            if entries is None
            else collect_dict(builder, dict(zip(entries, new, strict=True)))
        )

    return [leaf for found, _ in flat for leaf in found], rebuild


class Subgraph(NamedTuple):
    graph: Graph  # It returns a flat tuple.
    captured: list[Value]  # The outer values that follow its own parameters.
    result: Value  # Of the call.
    types: list[Type]  # Of the items in the tuple.
    rebuild: Rebuild  # Gives such a tuple the result's structure.


def subgraph(
    builder: Evaluator,
    function: Value,
    arguments: Callable[[], Arguments],
    parameters: list[Value],
    transform: Transform,
    *,
    may_hoist: bool = True,
) -> Subgraph:
    """Build a call as a graph. The arguments are put together inside it."""
    builder.wanted.append(held(function))
    graph = Graph("function")
    graph.body.parameters = list(parameters)
    saved = builder.resume, builder.recursive, builder.span, builder.transforms, builder.may_hoist
    is_untouched = builder.may_hoist if builder.transforms else builder.resume is not None and not builder.has_written
    builder.may_hoist, builder.transforms = may_hoist and is_untouched, (*builder.transforms, transform)
    builder.resume, builder.recursive = None, {}
    try:
        with separately(builder, graph):
            try:
                result = builder.invoke(function, arguments())
            except Unreachable:
                result = constant(None)
            except Unsupported as problem:
                raise Rejected(TransformError((builder.span, f"The function has no graph. {problem}"))) from None
            builder.span = graph.body.nodes[-1].span if graph.body.nodes else builder.span
            _refuse_fallbacks(graph)
            outputs, rebuild = flatten(builder, result)
            builder.emit(operations.RETURN, [builder.apply("tuple", *outputs)])
    finally:
        builder.resume, builder.recursive, builder.span, builder.transforms, builder.may_hoist = saved
    graph.name = next(
        (line.function for line in reversed(builder.journal.lines.values()) if not line.caller), "function"
    )
    types = [each.type for each in outputs]
    return Subgraph(graph, finish_graph(graph, builder.finished), result, types, rebuild)


def _refuse_fallbacks(graph: Graph) -> None:
    """Name the causes, and not the lines that only fell back after them."""
    found = [each for each in fallbacks_in(graph) if each.reason not in (reasons.RAISE, reasons.OUTPUT)]
    causes = [each for each in found if each.reason is not reasons.AFTER_FALLBACK] or found
    if causes:
        problems = {
            each.span: f"This falls back to Python, so it cannot be transformed. {each.message}" for each in causes
        }
        raise Rejected(TransformError(*problems.items()))


def call_value_form(builder: Evaluator, graph: Graph, inputs: list[Value]) -> Value:
    if builder.resume is not None:  # Nothing will transform or export it again.
        graph = reuse_buffers(graph)
    builder.finished.update(graphs_of(graph))
    results = [value.type for value in graph.body.nodes[-1].inputs]
    node = builder.add(Call(inputs, graph=graph))
    outputs = [*map(node.add_output, results)]
    return outputs[0] if len(outputs) == 1 else builder.apply("tuple", *outputs)


def wrapped_like(builder: Evaluator, data: list[Value], types: list[Type]) -> Iterator[Value]:
    pairs = zip(data, types, strict=True)
    return iter([as_tensor(builder, each) if _has_tensor(type_) else each for each, type_ in pairs])
