"""Builds a call as a graph of its own, with flat inputs and results, for a transform to rewrite."""

from collections.abc import Callable, Iterator
from typing import Any

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.variables import Unreachable
from graphmagic.frontend.partial_eval.builder import python_nodes
from graphmagic.frontend.partial_eval.closure_conversion import finish_graph
from graphmagic.frontend.partial_eval.virtual_objects import held
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type, is_numeric
from graphmagic.passes.cleanup import graphs_of
from graphmagic.primitives.inference import constant
from graphmagic.tensors.rules.tensors import TensorBuilder
from graphmagic.tensors.types import TensorType
from graphmagic.transforms.value_form.buffers import reuse_buffers
from graphmagic.transforms.value_form.errors import TransformError

Rebuild = Callable[[Iterator[Value]], Value]


class Rejected(Exception):
    """Carries an error that is the user's to see, past the code that turns the compiler's own into fallbacks."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def is_data(type_: Type) -> bool:
    return all(isinstance(member, TensorType) or is_numeric(member) for member in type_.members)


def _has_tensor(type_: Type) -> bool:
    return any(isinstance(member, TensorType) for member in type_.members)


class SubgraphBuilder(TensorBuilder):
    def checked_transform(self, make: Callable[[], Any]) -> Any:
        try:
            return make()
        except (TransformError, TypeError, ValueError) as error:
            raise Rejected(error) from None

    def flatten(self, value: Value) -> tuple[list[Value], Rebuild]:
        """Return the numbers and arrays in nested tuples, lists and dicts, and how to put others in their place."""
        if is_data(value.type):
            return [value], next
        entries = self.entries(value)
        items = list(entries.values()) if entries is not None else self.listed(value)
        if items is None:
            if not isinstance(value, Constant):
                raise Rejected(
                    TransformError((self.span, f"Values of type {self.describe(value.type)} cannot be transformed."))
                )
            return [], lambda others: value
        flat, cls = [*map(self.flatten, items)], self.class_of(value)

        def rebuild(others: Iterator[Value]) -> Value:
            new = [each(others) for _, each in flat]
            return (
                self.collect(cls, new) if entries is None else self.collect_dict(dict(zip(entries, new, strict=True)))
            )

        return [leaf for found, _ in flat for leaf in found], rebuild

    def subgraph(
        self, function: Value, arguments: Arguments, parameters: list[Value]
    ) -> tuple[Graph, list[Value], Value, list[Type], Rebuild]:
        """Build a call as a graph that returns a flat tuple. Return it, the outer values that follow its parameters,
        the call's own result, the types in the tuple, and how to give such a tuple the result's structure."""
        self.wanted.append(held(function))
        graph = Graph("function")
        graph.body.parameters = list(parameters)
        saved = self.resume, self.recursive, self.span
        self.resume, self.recursive = None, {}
        try:
            with self.separately(graph):
                try:
                    result = self.invoke(function, arguments)
                except Unreachable:
                    result = constant(None)
                except Unsupported as problem:
                    raise Rejected(TransformError((self.span, f"The function has no graph. {problem}"))) from None
                self.span = graph.body.nodes[-1].span if graph.body.nodes else self.span
                self._refuse_fallbacks(graph)
                outputs, rebuild = self.flatten(result)
                self.emit(operations.RETURN, [self.apply("tuple", *outputs)])
        finally:
            self.resume, self.recursive, self.span = saved
        graph.name = next(
            (line.function for line in reversed(self.journal.lines.values()) if not line.caller), "function"
        )
        types = [each.type for each in outputs]
        return graph, finish_graph(graph, self.finished), result, types, rebuild

    def _refuse_fallbacks(self, graph: Graph) -> None:
        """Name the causes, and not the lines that only fell back after them."""
        found = [node.attributes["fallback"] for node in python_nodes(graph)]
        found = [each for each in found if each.reason not in (reasons.RAISE, reasons.OUTPUT)]
        causes = [each for each in found if each.reason is not reasons.AFTER_FALLBACK] or found
        if causes:
            problems = {
                each.span: f"This falls back to Python, so it cannot be transformed. {each.message}" for each in causes
            }
            raise Rejected(TransformError(*problems.items()))

    def call_value_form(self, graph: Graph, inputs: list[Value]) -> Value:
        if self.resume is not None:  # Nothing will transform or export it again.
            graph = reuse_buffers(graph)
        self.finished.update(graphs_of(graph))
        results = [value.type for value in graph.body.nodes[-1].inputs]
        node = self.emit(operations.CALL, inputs, None, graph=graph)
        outputs = [*map(node.add_output, results)]
        return outputs[0] if len(outputs) == 1 else self.apply("tuple", *outputs)

    def wrapped_like(self, data: list[Value], types: list[Type]) -> Iterator[Value]:
        pairs = zip(data, types, strict=True)
        return iter([self.as_tensor(each) if _has_tensor(type_) else each for each, type_ in pairs])
