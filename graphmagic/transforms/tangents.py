"""Forward-mode differentiation. Tangents travel beside the values, so a loop needs no tape.

No primitive has a rule of its own for this. A gradient rule is linear in its cotangent, so pulling a tangent back
through that rule gives the result's tangent.
"""

import functools
from collections.abc import Sequence
from typing import Any

from graphmagic.ir.graph import Graph, Node, Region, Value
from graphmagic.ir.nodes import Call
from graphmagic.ir.types import Type, is_numeric, shape_of
from graphmagic.primitives.indexing import GETITEM
from graphmagic.primitives.inference import is_display
from graphmagic.primitives.scattering import INDEX_ADD, INDEX_SET
from graphmagic.primitives.structures import FIELD
from graphmagic.primitives.symbols import Symbol, call
from graphmagic.primitives.table import Primitive
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.activity import activity, as_derivative, derivative_type, filled, rule_for
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.differentiating import Differentiation
from graphmagic.transforms.reverse import Cotangents, Reverse
from graphmagic.transforms.value_form.control import write_if, write_loop
from graphmagic.transforms.value_form.replay import Replay, blaming, blank_copy, expansion, leaf_values, results_of

# Applied to the tangents, these stay in place in a loop that fills an array.
_LINEAR = (GETITEM, INDEX_SET, INDEX_ADD)


def tangent(
    graph: Graph,
    wrt: Sequence[int],
    *,
    outputs: Sequence[int] | None = None,
    with_value: bool = True,
    changeable: Sequence[int] = (),
) -> Graph:
    """Return a graph that takes one more parameter for each position in `wrt`, and gives `(result, tangents)`.

    The other arguments are those of `gradient`.
    """
    function = Differentiation(graph, wrt, changeable, "jvp")
    forward, parameters = _Forward(GraphWriter(function.new)), function.new.body.parameters
    arguments, directions = forward.symbols(parameters), [Value(source.type) for source in function.sources]
    parameters += directions
    forward.active, forward.tangents = function.active, {}
    forward.note(function.sources, forward.symbols(directions))
    forward.run(function.body, *arguments)
    chosen = function.numbers if outputs is None else [function.numbers[index] for index in outputs]
    return function.finish(forward, [(forward.total(leaf), leaf.type) for leaf in chosen], with_value)


class _Forward(Replay):
    active: Dependence
    tangents: dict[Value, Any]  # None stands for zero.

    def note(self, values: Sequence[Value], tangents: Sequence[object]) -> None:
        for value, found in zip(values, tangents, strict=True):
            is_number = found is not None and is_numeric(value.type)
            found = Symbol(self.writer, as_derivative(self.writer, found, value)) if is_number else found
            self.tangents[value] = found if value in self.active else None

    def tangent_of(self, value: Value) -> Any:
        if value.node and is_display(value):
            return tuple(map(self.tangent_of, value.node.inputs))
        if value.node and value.node.operation is FIELD:
            return (items := self.tangent_of(value.node.inputs[0])) and items[value.node.attributes["index"]]
        return self.tangents.get(value)

    def total(self, value: Value) -> Any:
        return filled(self, value, 0) if (found := self.tangent_of(value)) is None else found

    def _moving(self, values: Sequence[Value], deciders: Sequence[Value] | None = None) -> list[Value]:
        return [value for value, decider in zip(values, deciders or values, strict=True) if decider in self.active]

    def on_primitive(self, node: Node, *operands: Any) -> list[object]:
        (self.known[node.output],) = results = super().on_primitive(node, *operands)
        if node.output in self.active:
            with blaming(node, "differentiate"):
                self.note(node.outputs, self._through_primitive(node, operands))
        return results

    def _through_primitive(self, node: Node, operands: Sequence[Any]) -> list[object]:
        primitive = node.operation
        assert isinstance(primitive, Primitive)
        if primitive in _LINEAR and shape_of(node.inputs[0].type) and not any(map(is_display, node.inputs[::2])):
            pairs = enumerate(zip(node.inputs, operands, strict=True))
            mixed = [given if at == 1 else self._passed(node, at, value) for at, (value, given) in pairs]
            return [call(primitive, *mixed)]
        if primitive.gradient or not primitive.composite:
            return self._transposed(node)
        region = expansion(node)
        self.active.spread(region)
        self.run(region)
        return [self.tangent_of(results_of(region)[0])]

    def _passed(self, node: Node, position: int, value: Value) -> object:
        return self.total(value) if rule_for(node, position) else filled(self, value, 0)

    def _transposed(self, node: Node) -> list[object]:
        """Return the tangents of the node's active outputs."""
        inputs = dict.fromkeys(leaf for value in node.inputs for leaf in leaf_values(value))
        sources, outputs = [each for each in inputs if self.tangent_of(each) is not None], self._moving(node.outputs)
        aside, seeds = Replay.aside(node), [Value(derivative_type(output.type)) for output in outputs]
        aside.writer.region.parameters += seeds
        cotangents: Cotangents = dict(zip(outputs, aside.symbols(seeds), strict=True))
        Reverse(aside, self.active, {}).pull(Region([], [node]), cotangents)
        sources = [source for source in sources if source in cotangents]
        rule, found = aside.yielded([cotangents[source] for source in sources]), Cotangents()
        Reverse(self, activity(rule, seeds), {}).through(
            rule, [filled(self, output, 0) for output in outputs], [*map(self.tangent_of, sources)], found
        )
        return [found.get(seed) for seed in seeds]

    def _run_with_tangents(self, region: Region, receivers: Sequence[Value], *arguments: object) -> list[object]:
        return [*self.run(region, *arguments), *map(self.total, self._moving(results_of(region), receivers))]

    def _split(self, values: Sequence[Value], items: Sequence[object]) -> list[object]:
        self.note(self._moving(values), items[len(values) :])
        return list(items[: len(values)])

    def on_if(self, node: Node, test: object) -> list[object]:
        branches = [functools.partial(self._run_with_tangents, region, node.outputs) for region in node.regions]
        return self._split(node.outputs, write_if(self.writer, test, *branches))

    def on_loop(self, node: Node, *state: object) -> list[object]:
        test, body = node.regions

        def step(*now: object) -> list[object]:
            return self._run_with_tangents(body, node.outputs, *self._split(body.parameters, now))

        def ask(*now: object) -> object:
            return self.run(test, *self._split(test.parameters, now))[0]

        first = [*state, *map(self.total, self._moving(node.inputs, node.outputs))]
        return self._split(node.outputs, write_loop(self.writer, first, ask, step, self._types(node.outputs)))

    def _types(self, values: Sequence[Value]) -> list[Type]:
        return [*(each.type for each in values), *(derivative_type(each.type) for each in self._moving(values))]

    def on_call(self, node: Call, *arguments: Any) -> list[object]:
        if self.active.isdisjoint(node.outputs):
            return super().on_call(node, *arguments)
        if node.graph.backward:
            results = super().on_call(node, *arguments)
            self.known.update(zip(node.outputs, results, strict=True))
            self.note(self._moving(node.outputs), self._transposed(node))
            return results
        given = [*arguments, *map(self.total, self._moving(node.inputs))]
        return self._split(node.outputs, self.call(self._with_tangents(node), given, self._types(node.outputs)))

    def _with_tangents(self, node: Call) -> Graph:
        region = node.graph.body
        key = node.graph, *(value in self.active for value in node.inputs + node.outputs)
        if key not in self.copies:
            self.copies[key] = new = blank_copy(node.graph)
            new.name = f"jvp_{new.name}"
            inner, sources = self.for_graph(new), self._moving(region.parameters, node.inputs)
            arguments = inner.symbols(new.body.parameters)
            directions = [Value(derivative_type(source.type)) for source in sources]
            new.body.parameters += directions
            inner.active, inner.tangents = activity(region, sources), {}
            inner.note(sources, inner.symbols(directions))
            results = inner.run(region, *arguments)
            tangents = map(inner.total, self._moving(results_of(region), node.outputs))
            inner.give([*results, *tangents], self._types(node.outputs))
        return self.copies[key]
