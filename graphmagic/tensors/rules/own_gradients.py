"""Calls that have a gradient rule of the user's own: a Cell's `bprop`, or that of a `custom_vjp` function."""

from typing import Any

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.containers import listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Transform
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.primitives.symbols import call
from graphmagic.primitives.writer import GraphWriter
from graphmagic.tensors.rules.subgraphs import (
    Rejected,
    call_value_form,
    checked_transform,
    flatten,
    subgraph,
    wrapped_like,
)
from graphmagic.transforms.differentiating import numeric_results
from graphmagic.transforms.value_form.functionalize import to_value_form
from graphmagic.transforms.value_form.replay import Replay, results_of


def is_differentiated(builder: Evaluator) -> bool:
    return any(Transform.DIFFERENTIATES in each for each in builder.transforms)


def call_with_rule(builder: Evaluator, function: Value, rule: Value, arguments: Arguments) -> Value:
    """The rule takes the arguments, the result and the result's cotangent, and gives a cotangent for each argument.

    What the function reads from elsewhere, such as a Cell's Parameters, is differentiated through its own code.
    """
    if arguments.named:
        raise Rejected(TypeError("a function with a gradient rule of its own takes its arguments by position"))
    flat = [flatten(builder, each) for each in arguments.positional]
    inputs = [leaf for found, _ in flat for leaf in found]

    def regrouped(parameters: list[Value]) -> list[Value]:
        remaining = iter(parameters)
        return [rebuild(remaining) for _, rebuild in flat]

    own, rules = ([Value(each.type) for each in inputs] for _ in range(2))
    forward = subgraph(builder, function, lambda: Arguments(regrouped(own)), own, Transform.REPEATS)
    results, seeds = ([Value(type_) for type_ in forward.types] for _ in range(2))

    def for_the_rule() -> Arguments:
        return Arguments([*regrouped(rules), forward.rebuild(iter(results)), forward.rebuild(iter(seeds))])

    backward = subgraph(builder, rule, for_the_rule, [*rules, *results, *seeds], Transform.REPEATS)
    with builder.inside(Region()):
        places = _places(builder, backward.result, [len(found) for found, _ in flat])
    graph = checked_transform(lambda: _joined(forward.graph, backward.graph, len(inputs), places))
    answer = call_value_form(builder, graph, [*inputs, *forward.captured, *backward.captured])
    data = [answer] if len(forward.types) == 1 else builder.fields(answer)
    return forward.rebuild(wrapped_like(builder, data, forward.types))


def _places(builder: Evaluator, result: Value, counts: list[int]) -> list[int | None]:
    """Return where the cotangent of each input is among the rule's flat results. The rule may give None for zero."""
    items = listed(builder, result) or [result]
    if len(items) != len(counts):
        message = f"a gradient rule must give a gradient for each of its {len(counts)} inputs, but gives {len(items)}"
        raise Rejected(TypeError(message))
    places: list[int | None] = []
    start = 0
    for item, count in zip(items, counts, strict=True):
        given = len(flatten(builder, item)[0])
        if count and given not in (0, count):
            raise Rejected(TypeError(f"a gradient rule gives {given} arrays for an input that has {count}"))
        places += [start + each if given else None for each in range(count)]
        start += given
    return places


def _joined(forward: Graph, backward: Graph, count: int, places: list[int | None]) -> Graph:
    """Return the forward graph with its rule. Both take what either has captured."""
    forward, backward = (to_value_form(each, keep_output=True) for each in (forward, backward))
    own, outputs = forward.body.parameters, numeric_results(results_of(forward.body)[0])
    results_of(forward.body)[:] = outputs
    exchanged = count + 2 * len(outputs)
    others = backward.body.parameters[exchanged:]
    own += [Value(each.type) for each in others]

    forward.backward = rule = Graph("bprop", Region([Value(each.type) for each in [*own, *outputs, *outputs]]))
    replay = Replay(GraphWriter(rule))
    given = replay.symbols(rule.body.parameters)
    (found,) = replay.run(backward.body, *given[:count], *given[len(own) :], *given[len(own) - len(others) : len(own)])
    cotangents = [_fitted(0 if at is None else found[at], value) for at, value in zip(places, given, strict=False)]
    replay.writer.emit(operations.RETURN, replay.values(cotangents))
    return forward


def _fitted(cotangent: Any, value: Any) -> Any:
    cotangent = call(np.asarray, cotangent, like=value)
    sizes = zip(cotangent.shape[::-1], value.shape[::-1], strict=False)
    if cotangent.ndim > value.ndim or any(type(a) is type(b) is int and a not in (1, b) for a, b in sizes):
        raise ValueError(f"a gradient rule gives {cotangent.value.type} for an input of type {value.value.type}")
    return np.broadcast_to(cotangent, value.shape)
