"""Calls of the functions that give derivatives: `grad`, `jvp`, `jacfwd` and their kin."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import all_items, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Transform
from graphmagic.frontend.partial_eval.virtual_objects import held
from graphmagic.ir import reasons
from graphmagic.ir.graph import Graph, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, FLOAT, INT, TupleType, leaves
from graphmagic.primitives.failures import REQUIRE
from graphmagic.primitives.indexing import SETITEM
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import Primitive
from graphmagic.tensors.intrinsics import EVERY_INPUT, EVERY_NUMBER, Network
from graphmagic.tensors.operators.creation import zeros_like
from graphmagic.tensors.rules.subgraphs import (
    Rebuild,
    Rejected,
    call_value_form,
    checked_transform,
    flatten,
    is_data,
    subgraph,
    wrapped_like,
)
from graphmagic.tensors.rules.tracing import is_tensor, trace
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.jacobians import jacobian
from graphmagic.transforms.tangents import tangent


class _Function:
    """The graph of a call, in which the arguments at some positions are parameters of their own."""

    def __init__(
        self, builder: Evaluator, callee: Value, arguments: Arguments, chosen: list[int], weights: Sequence[Value] = ()
    ) -> None:
        self.builder, self.has_aux = builder, _setting(builder, callee, "has_aux")
        flat = {position: flatten(builder, arguments.positional[position]) for position in chosen}
        found = [leaf for leaves_, _ in flat.values() for leaf in leaves_]
        self.rebuilds = [rebuild for _, rebuild in flat.values()]
        self.targets = [*(each if each in weights else Value(each.type) for each in found), *weights]
        self.target_types = [each.type for each in self.targets]
        parameters = [each for each in self.targets if each not in weights]

        def given() -> Arguments:
            fresh, positional = iter(self.targets), list(arguments.positional)
            for position, rebuild in zip(chosen, self.rebuilds, strict=True):
                positional[position] = rebuild(fresh)
            return Arguments(positional, arguments.named)

        self.is_second_run = _setting(builder, callee, "is_second_run")
        transform = Transform.DIFFERENTIATES | (Transform.REPEATS if self.is_second_run else Transform(0))
        function = builder.attribute(callee, "function")
        self.built = built = subgraph(builder, function, given, parameters, transform, may_hoist=not weights)
        self.sources = [*parameters, *built.captured]
        self.inputs = [*(each for each in found if each not in weights), *built.captured]
        self.wrt = list(dict.fromkeys(self.sources.index(each) for each in self.targets if each in self.sources))
        self.outputs = list(range(_differentiated_count(builder, built.result) if self.has_aux else len(built.types)))
        # A second run must give what the first did, and change nothing again.
        self.changeable = [at for at, each in enumerate(self.inputs) if is_tensor(each) and not self.is_second_run]

    def call(self, make: Callable[[], Graph], directions: Sequence[Value] = ()) -> Value:
        """`directions` are for the parameters that the transform has added."""
        builder, graph = self.builder, checked_transform(make)
        added = zip(directions, graph.body.parameters[len(self.inputs) :], strict=True)
        self._require_own_memory(graph)
        return call_value_form(builder, graph, [*self.inputs, *(_seed(builder, seed, x.type) for seed, x in added)])

    def _require_own_memory(self, graph: Graph) -> None:
        """A Parameter has a copy of its data, but another Tensor that is written to may be a view."""
        builder, written = self.builder, {node.inputs[0] for node in graph.body.nodes if node.operation is SETITEM}
        message = "a differentiated function changes a Tensor that shares memory with another. Change a copy"
        for place, (parameter, value) in enumerate(zip(graph.body.parameters, self.inputs, strict=False)):
            if parameter in written and not getattr(value.type, "is_parameter", False):
                arrays = [builder.data_of(each) for each in (value, *self.inputs[:place], *self.inputs[place + 1 :])]
                builder.apply(REQUIRE, builder.apply(_IS_APART, *arrays), error="ValueError", message=message)

    def result(self, data: Sequence[Value]) -> Value:
        return self.built.rebuild(wrapped_like(self.builder, list(data), self.built.types))

    def shaped_as_outputs(self, parts: Sequence[Value]) -> Value:
        """Put one part in the place of each differentiated output."""
        whole = self.built.rebuild(itertools.chain(parts, itertools.repeat(constant(None))))
        return all_items(self.builder, whole)[0] if self.has_aux else whole

    def for_arguments(self, parts: Iterator[Value]) -> list[Value]:
        return [rebuild(parts) for rebuild in self.rebuilds]


_IS_APART = Primitive(
    "is_apart",
    evaluate=lambda array, *others: not any(np.may_share_memory(array, other) for other in others),
    infer=lambda *arrays: BOOL,
)


def _setting(builder: Evaluator, callee: Value, name: str) -> Any:
    return evaluate(builder, builder.attribute(callee, name))


def call_differentiated(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    weights = builder.attribute(callee, "weights")
    positions, with_value, seeded, with_ids = (
        _setting(builder, callee, name) for name in ("positions", "with_value", "seeded", "with_ids")
    )
    given = list(arguments.positional)
    if seeded and not given:
        raise Rejected(TypeError("with sens_param, the last argument must be the gradient of the outputs"))
    seeds = flatten(builder, given.pop())[0] if seeded else []
    chosen = _positions(builder, callee, positions, given)
    weight_values, rebuild_weights = _weights(builder, weights)
    function = _Function(builder, callee, Arguments(given, arguments.named), chosen, weight_values)
    if seeded and len(seeds) != len(function.outputs):
        raise Rejected(ValueError(f"the function has {len(function.outputs)} outputs, but sens has {len(seeds)}"))
    if weight_values:  # The gradient relies on Parameters that differ now never being one and the same.
        used = [each for each in [*weight_values, *function.inputs] if getattr(each.type, "is_parameter", False)]
        builder.distinct.update(builder.inputs[each].source for each in used if each in builder.inputs)
    needs_value = with_value or function.has_aux
    options: Any = {"outputs": function.outputs, "with_value": needs_value, "changeable": function.changeable}
    answer = function.call(lambda: gradient(function.built.graph, function.wrt, seeded=seeded, **options), seeds)

    values, found = builder.fields(answer) if needs_value else (None, answer)
    by_source = dict(zip((function.sources[index] for index in function.wrt), builder.fields(found), strict=True))
    data = [
        by_source.get(each) or builder.data_of(trace(builder, zeros_like, Arguments([each])))
        for each in function.targets
    ]
    gradients = wrapped_like(builder, data, function.target_types)
    for_inputs = function.for_arguments(gradients)
    if with_ids:
        for_inputs = [builder.apply("tuple", constant(at), each) for at, each in zip(chosen, for_inputs, strict=True)]
        names = (builder.attribute(each, "name") for each in weight_values)
        gradients = (builder.apply("tuple", *pair) for pair in zip(names, gradients, strict=True))
    groups = [] if positions is None else [_one_or_all(builder, for_inputs, positions)]
    groups += [] if held(weights) is None else [rebuild_weights(gradients)]
    whole = groups[0] if len(groups) == 1 else builder.apply("tuple", *groups)
    if values is None:
        return whole
    value = function.result(builder.fields(values))
    if with_value:
        return builder.apply("tuple", value, whole)
    return builder.apply("tuple", whole, builder.apply("tuple", *all_items(builder, value)[1:]))


def call_pushed(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    *given, along = arguments.positional
    function = _Function(builder, callee, Arguments(given), list(range(len(given))))
    directions = flatten(builder, along)[0]
    if len(directions) != len(function.targets):
        raise Rejected(ValueError(f"there are {len(function.targets)} inputs, but {len(directions)} tangents"))
    options: Any = {"outputs": function.outputs, "changeable": function.changeable}
    values, found = map(
        builder.fields,
        builder.fields(function.call(lambda: tangent(function.built.graph, function.wrt, **options), directions)),
    )
    tangents = function.shaped_as_outputs(list(wrapped_like(builder, found, function.built.types[: len(found)])))
    return builder.apply("tuple", function.result(values), tangents)


def call_jacobian(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    positions, is_forward = (_setting(builder, callee, name) for name in ("positions", "is_forward"))
    function = _Function(builder, callee, arguments, _positions(builder, callee, positions, arguments.positional))
    answer = function.call(
        lambda: jacobian(function.built.graph, function.wrt, function.outputs, is_forward=is_forward)
    )
    values, blocks = map(builder.fields, builder.fields(answer))
    wrapped = wrapped_like(builder, blocks, function.target_types * len(function.outputs))
    rows = [_one_or_all(builder, function.for_arguments(wrapped), positions) for _ in function.outputs]
    if not function.has_aux:
        return function.shaped_as_outputs(rows)
    _, *others = all_items(builder, function.result(values))
    return builder.apply("tuple", function.shaped_as_outputs(rows), _one_or_all(builder, others, None))


def _one_or_all(builder: Evaluator, items: list[Value], positions: object) -> Value:
    return (
        items[0] if len(items) == 1 and positions not in (EVERY_INPUT, EVERY_NUMBER) else builder.apply("tuple", *items)
    )


def _positions(builder: Evaluator, callee: Value, positions: Any, given: list[Value]) -> list[int]:
    if positions == EVERY_INPUT:
        return [index for index, value in enumerate(given) if _is_differentiable(builder, value)]
    if positions == EVERY_NUMBER:
        return [at for at, value in enumerate(given) if value.type == FLOAT or _is_differentiable(builder, value)]
    is_cell = issubclass(builder.class_of(builder.attribute(callee, "function")), Network)
    if positions is None or (positions == 0 and not given and is_cell):
        return []
    chosen = list(positions) if isinstance(positions, tuple | list) else [positions]
    if not all(type(each) is int and 0 <= each < len(given) for each in chosen) or len(set(chosen)) < len(chosen):
        raise Rejected(
            ValueError(f"grad_position {positions!r} does not fit a call with {len(given)} positional arguments")
        )
    constants = [at for at in chosen if given[at].type in (INT, BOOL) or not flatten(builder, given[at])[0]]
    if constants and not is_cell:  # MindSpore leaves a Cell's constant arguments out.
        type_ = builder.describe(given[constants[0]].type)
        raise Rejected(TypeError(f"cannot differentiate for argument {constants[0]}, of type {type_}"))
    return [each for each in chosen if each not in constants]


def _is_differentiable(builder: Evaluator, value: Value) -> bool:
    """Python numbers are constants to GradOperation."""
    return any(not getattr(each.type, "is_python", False) for each in flatten(builder, value)[0])


def _weights(builder: Evaluator, weights: Value) -> tuple[list[Value], Rebuild]:
    if held(weights) is None:
        return [], next
    found, rebuild = flatten(
        builder, weights if is_tensor(weights) else builder.apply("tuple", *all_items(builder, weights))
    )
    if not all(getattr(each.type, "is_parameter", False) for each in found):
        raise Rejected(TypeError("weights must be a Parameter, or a tuple or a list of them"))
    if not all(each in builder.inputs for each in found):
        raise Unsupported(reasons.NOT_CONSTANT, "Which Parameters are the weights")
    return found, rebuild


def _differentiated_count(builder: Evaluator, result: Value) -> int:
    types = (
        result.type.items
        if isinstance(result.type, TupleType)
        else [each.type for each in listed(builder, result) or ()]
    )
    if len(types) < 2:
        raise Rejected(ValueError("with has_aux, the function must give a tuple of at least two outputs"))
    return sum(map(is_data, leaves(types[0])))


def _seed(builder: Evaluator, seed: Value, wanted: Any) -> Value:
    def fitted(x: object) -> object:
        return (x if hasattr(x, "astype") else wanted.dtype.type(x)).astype(wanted.dtype)

    data = builder.data_of(trace(builder, fitted, Arguments([seed])))
    shapes = [getattr(each, "shape", ()) for each in (data.type, wanted)]
    if len(shapes[0]) != len(shapes[1]) or any(
        None not in pair and pair[0] != pair[1] for pair in zip(*shapes, strict=True)
    ):
        raise Rejected(ValueError(f"sens or a tangent has shape {shapes[0]}, but must have shape {shapes[1]}"))
    return data
