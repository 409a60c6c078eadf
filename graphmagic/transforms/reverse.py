"""The backward pass of reverse-mode differentiation."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

from graphmagic.ir.graph import Graph, Node, Region, Value
from graphmagic.ir.nodes import Call
from graphmagic.ir.types import Type, is_numeric, leaves
from graphmagic.primitives.batches import NoRule
from graphmagic.primitives.broadcasting import unbroadcast
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.inference import is_display
from graphmagic.primitives.scattering import INDEX_ADD
from graphmagic.primitives.structures import FIELD
from graphmagic.primitives.symbols import Symbol, call, to_symbol
from graphmagic.primitives.table import Primitive, add_rules
from graphmagic.transforms.activity import activity, as_derivative, derivative_type, filled, rule_for
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.recalling import recalling_reads
from graphmagic.transforms.running_products import cumprod_gradient
from graphmagic.transforms.tapes import Tape
from graphmagic.transforms.value_form.control import write_if
from graphmagic.transforms.value_form.replay import Replay, blaming, blank_copy, captured_values, expansion, results_of

Cotangents = dict[Value, Any]  # A value that is absent has a cotangent of zero.

add_rules("cumprod", cumprod_gradient)


class Reverse:
    """Writes the backward pass of a region that `forward` has just written."""

    def __init__(self, forward: Replay, active: Dependence, callees: dict[Hashable, Graph]) -> None:
        self.writer, self.callees = forward.writer, callees
        # Branches, loop bodies and callees are computed again on the way back, but must not print again.
        self.replay = Replay(forward.writer, effects=False)
        self.replay.known, self.replay.copies = forward.known, forward.copies
        self.active = active

    def total(self, cotangents: Cotangents, value: Value) -> object:
        return cotangents[value] if value in cotangents else filled(self.replay, value, 0)

    def add(self, cotangents: Cotangents, value: Value, new: Any) -> None:
        if new is None or value not in self.active:
            return
        if value.node and is_display(value):
            for index, item in enumerate(value.node.inputs):
                self.add(cotangents, item, new[index])
            return
        made = as_derivative(self.writer, new, value)
        if value not in cotangents:
            cotangents[value] = Symbol(self.writer, made)
        elif made.node and made.node.operation is INDEX_ADD and _is_zeros(made.node.inputs[0]):
            # Adding in place keeps a loop over the elements of an array linear.
            cotangents[value] = call(INDEX_ADD, cotangents[value], *made.node.inputs[1:])
        else:
            cotangents[value] = cotangents[value] + Symbol(self.writer, made)

    def pull(self, region: Region, cotangents: Cotangents) -> None:
        span = self.writer.span
        for node in reversed(region.nodes):
            self.writer.span = node.span
            if node.operation is FIELD:
                if node.output in cotangents:
                    items = cotangents.setdefault(node.inputs[0], [None] * len(leaves(node.inputs[0].type)))
                    items[node.attributes["index"]] = cotangents.pop(node.output)
            elif any(output in cotangents for output in node.outputs):
                with blaming(node, "differentiate"):
                    kind = "primitive" if isinstance(node.operation, Primitive) else node.operation.name
                    getattr(self, f"on_{kind}")(node, cotangents)
        self.writer.span = span

    def through(
        self, region: Region, arguments: Sequence[Any], seeds: Sequence[object], cotangents: Cotangents
    ) -> None:
        """Compute a region again, and pull the cotangents of its results back through it."""
        self.replay.run(region, *arguments)
        for result, seed in zip(results_of(region), seeds, strict=True):
            self.add(cotangents, result, seed)
        self.pull(region, cotangents)

    def on_primitive(self, node: Node, cotangents: Cotangents) -> None:
        primitive, g = node.operation, cotangents[node.output]
        assert isinstance(primitive, Primitive)
        if not primitive.gradient:
            if not primitive.composite:
                raise NoRule(f"`{primitive.name}`, which has no gradient rule")
            region = expansion(node)
            self.active.spread(region)
            self.through(region, (), [g], cotangents)
            return
        operands = self.replay.read_all(node.inputs)
        # From the last, so that an assignment's cotangent is read before it is cleared, which can then be in place.
        for position, value in reversed(list(enumerate(node.inputs))):
            if value in self.active and (rule := rule_for(node, position)):
                part = rule(g, self.replay.read(node.output), *operands, **node.attributes)
                if isinstance(primitive, Elementwise):
                    others = [each for each, other in zip(operands, node.inputs, strict=True) if other is not value]
                    part = unbroadcast(part, operands[position], others)
                self.add(cotangents, value, part)

    def on_python(self, node: Node, cotangents: Cotangents) -> None:
        raise NoRule("through a fallback to Python")

    def _captured(self, *regions: Region) -> list[Value]:
        return [value for value in captured_values(*regions) if value in self.active and is_numeric(value.type)]

    def on_if(self, node: Node, cotangents: Cotangents) -> None:
        captured, seeds = self._captured(*node.regions), [cotangents.get(output) for output in node.outputs]

        def branch(region: Region) -> list[object]:
            inner = {value: cotangents[value] for value in captured if value in cotangents}
            self.through(region, (), seeds, inner)
            return [self.total(inner, value) for value in captured]

        branches = [functools.partial(branch, region) for region in node.regions]
        cotangents.update(
            zip(captured, write_if(self.writer, self.replay.read(node.inputs[0]), *branches), strict=True)
        )

    def on_loop(self, node: Node, cotangents: Cotangents) -> None:
        if region := recalling_reads(self.replay, node):
            self.active.spread(region)
            self.through(region, (), [cotangents.get(output) for output in node.outputs], cotangents)
            return
        body = node.regions[1]
        captured = self._captured(body)
        moving = [index for index, parameter in enumerate(body.parameters) if parameter in self.active]
        wanted = [*(body.parameters[index] for index in moving), *captured]

        def step(state: list[Any], carried: Sequence[Any]) -> list[Any]:
            seeds = dict(zip(moving, carried, strict=False))
            inner = dict(zip(captured, carried[len(moving) :], strict=True))
            self.through(body, state, [seeds.get(index) for index in range(len(state))], inner)
            return [self.total(inner, value) for value in wanted]

        last = [self.total(cotangents, value) for value in [*(node.outputs[index] for index in moving), *captured]]
        first = Tape(self.replay, node).rewind(last, [derivative_type(value.type) for value in wanted], step)
        cotangents.update(zip(captured, first[len(moving) :], strict=True))
        for index, cotangent in zip(moving, first, strict=False):
            self.add(cotangents, node.inputs[index], cotangent)

    def on_call(self, node: Call, cotangents: Cotangents) -> None:
        callee, covered = node.graph, self._by_own_rule(node, cotangents)
        moving = tuple(index for index, value in enumerate(node.inputs) if value in self.active and index >= covered)
        if not moving:
            return
        seeded = tuple(index for index, output in enumerate(node.outputs) if output in cotangents)
        arguments = [*self.replay.read_all(node.inputs), *(cotangents[node.outputs[index]] for index in seeded)]
        types = [derivative_type(callee.body.parameters[index].type) for index in moving]
        results = self.replay.call(self._reversed(callee, moving, seeded, types), arguments, types)
        for index, cotangent in zip(moving, results, strict=True):
            self.add(cotangents, node.inputs[index], cotangent)

    def _by_own_rule(self, node: Call, cotangents: Cotangents) -> int:
        """Return for how many of the inputs the user's rule has given the cotangent."""
        if (backward := node.graph.backward) is None:
            return 0
        arguments = self.replay.read_all([*node.inputs, *node.outputs])
        arguments += [self.total(cotangents, output) for output in node.outputs]
        results = self.replay.call(backward, arguments, [each.type for each in results_of(backward.body)])
        for value, cotangent in zip(node.inputs, results, strict=False):
            self.add(cotangents, value, cotangent)
        return len(results)

    def _reversed(self, callee: Graph, moving: tuple[int, ...], seeded: tuple[int, ...], types: list[Type]) -> Graph:
        """Return the graph from a callee's arguments and its results' cotangents to its arguments' cotangents."""
        key, region = (callee, moving, seeded), callee.body
        if key not in self.callees:
            new = self.callees[key] = blank_copy(callee)
            new.name = f"reverse_{callee.name}"
            replay = self.replay.for_graph(new)
            arguments, results = replay.symbols(new.body.parameters), results_of(region)
            seeds = {index: Value(derivative_type(results[index].type)) for index in seeded}
            new.body.parameters += seeds.values()
            sources = [region.parameters[index] for index in moving]
            reverse, inner = Reverse(replay, activity(region, sources), self.callees), Cotangents()
            given = [
                to_symbol(replay.writer, seeds[index]) if index in seeds else None for index in range(len(results))
            ]
            reverse.through(region, arguments, given, inner)
            replay.give([reverse.total(inner, source) for source in sources], types)
        return self.callees[key]


def _is_zeros(value: Value) -> bool:
    return value.node is not None and value.node.operation.name == "zeros"
