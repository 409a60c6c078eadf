"""Reverse-mode differentiation. The result is a value-form graph again, so gradients nest to any order."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.nodes import Call
from graphmagic.ir.types import ArrayType, ScalarType, Type, is_numeric, leaves, shape_of
from graphmagic.primitives.batches import NoRule
from graphmagic.primitives.broadcasting import unbroadcast
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import SETITEM
from graphmagic.primitives.inference import constant, dtype_of, is_display
from graphmagic.primitives.scattering import INDEX_ADD
from graphmagic.primitives.structures import FIELD
from graphmagic.primitives.symbols import Symbol, call, to_symbol, to_value
from graphmagic.primitives.table import Primitive, add_rules
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.running_products import cumprod_gradient
from graphmagic.transforms.tapes import Tape
from graphmagic.transforms.value_form.control import convert, keep_sizes, write_if
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.functionalize import to_value_form
from graphmagic.transforms.value_form.replay import Replay, blaming, blank_copy, captured_values, expansion, results_of

Cotangents = dict[Value, Any]  # A value that is absent has a cotangent of zero.

add_rules("cumprod", cumprod_gradient)


def gradient(
    graph: Graph,
    wrt: Sequence[int],
    *,
    seeded: bool = False,
    outputs: Sequence[int] | None = None,
    with_value: bool = True,
    changeable: Sequence[int] = (),
) -> Graph:
    """Return a graph that gives `(result, gradients)`, with a gradient for each parameter whose position is in `wrt`.

    `outputs` picks among the numbers and arrays in the result. Each is summed, or with `seeded` weighted by one more
    parameter. Without `with_value`, the graph gives only the gradients. The function may write to the parameters at the
    positions `changeable`. The gradients are for their values on entry.
    """
    graph = to_value_form(graph, keep_output=True, changeable=changeable)
    writes = [node for node in graph.body.nodes if node.operation is SETITEM]
    graph.body.nodes = [node for node in graph.body.nodes if node.operation is not SETITEM]
    parameters, end = graph.body.parameters, graph.body.nodes[-1]
    for position in wrt:
        if not is_numeric(parameters[position].type):
            raise TransformError((end.span, f"Cannot differentiate with respect to a {parameters[position].type}."))
    new = blank_copy(graph)
    new.name = f"grad_{graph.name}"
    forward = Replay(GraphWriter(new))
    results = forward.run(graph.body, *forward.symbols(new.body.parameters))
    reverse = _Reverse(forward, graph.body, [parameters[position] for position in wrt], {})
    numbers = [leaf for result in end.inputs for leaf in _numeric_leaves(result)]
    cotangents: Cotangents = {}
    for leaf in numbers if outputs is None else [numbers[index] for index in outputs]:
        if seeded:
            new.body.parameters.append(Value(leaf.type))
        reverse.add(
            cotangents, leaf, Symbol(forward.writer, new.body.parameters[-1]) if seeded else reverse.filled(leaf, 1)
        )
    reverse.pull(graph.body, cotangents)
    forward.writer.span = end.span
    gradients = tuple(reverse.final(cotangents, parameters[position]) for position in wrt)
    forward.run(Region([], [*writes, end]))  # Last, since the backward pass reads the old values.
    result = results[0] if len(results) == 1 else tuple(results)
    forward.writer.emit(operations.RETURN, forward.values([(result, gradients) if with_value else gradients]))
    return remove_dead_code(new)


def _numeric_leaves(result: Value) -> list[Value]:
    if isinstance(result, Constant) and type(result.value) is tuple:
        return [leaf for item in result.value for leaf in _numeric_leaves(constant(item))]
    if result.node and is_display(result):
        return [leaf for item in result.node.inputs for leaf in _numeric_leaves(item)]
    return [result] if is_numeric(result.type) else []


def _is_inexact(value: Value) -> bool:
    return any(is_numeric(leaf) and dtype_of(leaf).kind in "fc" for leaf in leaves(value.type))


def _rule(primitive: Primitive, position: int) -> Any:
    return primitive.gradient[min(position, len(primitive.gradient) - 1)]


def _reaches(node: Node, active: Dependence) -> bool:
    operation = node.operation
    positions = [position for position, value in enumerate(node.inputs) if value in active]
    if isinstance(operation, Primitive) and operation.gradient:
        return any(_rule(operation, position) for position in positions)
    return bool(positions)


def _cotangent_type(type_: Type) -> Type:
    return type_ if shape_of(type_) else ScalarType(dtype_of(type_).type)


class _Reverse:
    """Writes the backward pass of a region that `forward` has just written."""

    def __init__(self, forward: Replay, region: Region, sources: list[Value], callees: dict[Hashable, Graph]) -> None:
        self.writer, self.callees = forward.writer, callees
        # Branches, loop bodies and callees are computed again on the way back, but must not print again.
        self.replay = Replay(forward.writer, effects=False)
        self.replay.known, self.replay.copies = forward.known, forward.copies
        self.active = Dependence(_reaches, _is_inexact, by_control=False)
        self.active.mark(sources)
        self.active.spread(region)
        self.given: set[Value] = set()

    def filled(self, value: Value, number: int) -> Any:
        dtype, anchor = dtype_of(value.type), Symbol(self.writer, constant(dtype_of(value.type).type(number)))
        if not shape_of(value.type):
            return anchor
        return call(np.ones if number else np.zeros, self.replay.read(value).shape, dtype=dtype, like=anchor)

    def total(self, cotangents: Cotangents, value: Value) -> object:
        return cotangents[value] if value in cotangents else self.filled(value, 0)

    def final(self, cotangents: Cotangents, parameter: Value) -> Value:
        """Return a gradient as an array of its own, which the user may change."""
        found = convert(self.writer, to_value(self.writer, self.total(cotangents, parameter)), parameter.type)
        maker = found.node.operation if found.node else None
        is_own = isinstance(maker, Primitive) and not maker.makes_view and found not in self.given
        self.given.add(found)
        return found if is_own or not isinstance(found.type, ArrayType) else self.writer.apply("copy", found)

    def add(self, cotangents: Cotangents, value: Value, new: Any) -> None:
        if new is None or value not in self.active:
            return
        if value.node and is_display(value):
            for index, item in enumerate(value.node.inputs):
                self.add(cotangents, item, new[index])
            return
        if dtype_of(value.type).kind == "c":
            raise TransformError((self.writer.span, "Cannot differentiate through complex numbers."))
        made = to_value(self.writer, new)
        keep_sizes(self.writer, made, shape_of(value.type))
        made = convert(self.writer, made, _cotangent_type(value.type))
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
        for position, value in enumerate(node.inputs):
            if value in self.active and (rule := _rule(primitive, position)):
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
        first = Tape(self.replay, node).rewind(last, [_cotangent_type(value.type) for value in wanted], step)
        cotangents.update(zip(captured, first[len(moving) :], strict=True))
        for index, cotangent in zip(moving, first, strict=False):
            self.add(cotangents, node.inputs[index], cotangent)

    def on_call(self, node: Call, cotangents: Cotangents) -> None:
        callee = node.graph
        moving = tuple(index for index, value in enumerate(node.inputs) if value in self.active)
        seeded = tuple(index for index, output in enumerate(node.outputs) if output in cotangents)
        arguments = [*self.replay.read_all(node.inputs), *(cotangents[node.outputs[index]] for index in seeded)]
        types = [_cotangent_type(callee.body.parameters[index].type) for index in moving]
        results = self.replay.call(self._reversed(callee, moving, seeded, types), arguments, types)
        for index, cotangent in zip(moving, results, strict=True):
            self.add(cotangents, node.inputs[index], cotangent)

    def _reversed(self, callee: Graph, moving: tuple[int, ...], seeded: tuple[int, ...], types: list[Type]) -> Graph:
        """Return the graph from a callee's arguments and its results' cotangents to its arguments' cotangents."""
        key, region = (callee, moving, seeded), callee.body
        if key not in self.callees:
            new = self.callees[key] = blank_copy(callee)
            new.name = f"reverse_{callee.name}"
            replay = self.replay.for_graph(new)
            arguments, results = replay.symbols(new.body.parameters), results_of(region)
            seeds = {index: Value(_cotangent_type(results[index].type)) for index in seeded}
            new.body.parameters += seeds.values()
            sources = [region.parameters[index] for index in moving]
            reverse, inner = _Reverse(replay, region, sources, self.callees), Cotangents()
            given = [
                to_symbol(replay.writer, seeds[index]) if index in seeds else None for index in range(len(results))
            ]
            reverse.through(region, arguments, given, inner)
            replay.give([reverse.total(inner, source) for source in sources], types)
        return self.callees[key]


def _is_zeros(value: Value) -> bool:
    return value.node is not None and value.node.operation.name == "zeros"
