"""Calls of what `grad`, `value_and_grad` and `GradOperation` give."""

from typing import Any

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import all_items, listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.virtual_objects import held
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, INT, TupleType, leaves
from graphmagic.tensors.intrinsics import EVERY_INPUT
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


def call_differentiated(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    function, weights = builder.attribute(callee, "function"), builder.attribute(callee, "weights")
    positions, has_aux, with_value, seeded = (
        evaluate(builder, builder.attribute(callee, name)) for name in ("positions", "has_aux", "with_value", "seeded")
    )
    given = list(arguments.positional)
    if seeded and not given:
        raise Rejected(TypeError("with sens_param, the last argument must be the gradient of the outputs"))
    seeds = flatten(builder, given.pop())[0] if seeded else []
    chosen = _positions(builder, positions, given)
    weight_values, rebuild_weights = _weights(builder, weights)
    targets, passed, parameters, rebuilds = [], [], [], []
    for position in chosen:
        found, rebuild = flatten(builder, given[position])
        if not found or (positions != EVERY_INPUT and given[position].type in (INT, BOOL)):
            raise Rejected(
                TypeError(
                    f"cannot differentiate for argument {position}, of type {builder.describe(given[position].type)}"
                )
            )
        fresh = [each if each in weight_values else Value(each.type) for each in found]
        passed += [each for each in found if each not in weight_values]
        parameters += [each for each in fresh if each not in weight_values]
        targets += fresh
        rebuilds.append(rebuild)
        given[position] = rebuild(iter(fresh))
    targets += weight_values
    target_types = [each.type for each in targets]
    graph, captured, result, types, rebuild = subgraph(builder, function, Arguments(given, arguments.named), parameters)
    outputs = list(range(_differentiated_count(builder, result) if has_aux else len(types)))
    if seeded and len(seeds) != len(outputs):
        raise Rejected(ValueError(f"the function has {len(outputs)} outputs, but sens has {len(seeds)}"))
    sources = [*parameters, *captured]
    if weight_values:  # The gradient relies on Parameters that differ now never being one and the same.
        used = [each for each in [*weight_values, *captured] if getattr(each.type, "is_parameter", False)]
        builder.distinct.update(builder.inputs[each].source for each in used if each in builder.inputs)
    wrt = list(dict.fromkeys(sources.index(each) for each in targets if each in sources))
    needs_value = with_value or has_aux
    changeable = [index for index, each in enumerate([*passed, *captured]) if getattr(each.type, "is_parameter", False)]
    options: Any = {"seeded": seeded, "outputs": outputs, "with_value": needs_value, "changeable": changeable}
    graph = checked_transform(lambda: gradient(graph, wrt, **options))
    seeds = [
        _seed(builder, seed, each.type) for seed, each in zip(seeds, graph.body.parameters[len(sources) :], strict=True)
    ]
    answer = call_value_form(builder, graph, [*passed, *captured, *seeds])
    values, found_gradients = builder.fields(answer) if needs_value else (None, answer)
    by_source = dict(zip((sources[index] for index in wrt), builder.fields(found_gradients), strict=True))
    data = [by_source.get(each) or builder.data_of(trace(builder, zeros_like, Arguments([each]))) for each in targets]
    gradients = wrapped_like(builder, data, target_types)
    for_inputs = [rebuild_input(gradients) for rebuild_input in rebuilds]
    is_single = type(positions) is int or (positions != EVERY_INPUT and len(chosen) == 1)
    groups = [] if positions is None else [for_inputs[0] if is_single else builder.apply("tuple", *for_inputs)]
    groups += [] if held(weights) is None else [rebuild_weights(gradients)]
    whole = groups[0] if len(groups) == 1 else builder.apply("tuple", *groups)
    if values is None:
        return whole
    value = rebuild(wrapped_like(builder, builder.fields(values), types))
    return (
        builder.apply("tuple", value, whole)
        if with_value
        else builder.apply("tuple", whole, builder.apply("tuple", *all_items(builder, value)[1:]))
    )


def _positions(builder: Evaluator, positions: Any, given: list[Value]) -> list[int]:
    if positions == EVERY_INPUT:
        return [index for index, value in enumerate(given) if _is_differentiable(builder, value)]
    chosen = [] if positions is None else list(positions) if isinstance(positions, tuple | list) else [positions]
    if not all(type(each) is int and 0 <= each < len(given) for each in chosen) or len(set(chosen)) < len(chosen):
        raise Rejected(
            ValueError(f"grad_position {positions!r} does not fit a call with {len(given)} positional arguments")
        )
    return chosen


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
        raise Rejected(ValueError(f"sens has shape {shapes[0]}, but its output has shape {shapes[1]}"))
    return data
