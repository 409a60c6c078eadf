"""Reverse-mode differentiation. The result is a value-form graph again, so gradients nest to any order."""

from collections.abc import Sequence

from graphmagic.ir.graph import Graph, Value
from graphmagic.primitives.symbols import Symbol
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.activity import filled
from graphmagic.transforms.differentiating import Differentiation
from graphmagic.transforms.reverse import Cotangents, Reverse
from graphmagic.transforms.value_form.replay import Replay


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
    function = Differentiation(graph, wrt, changeable, "grad")
    forward, parameters = Replay(GraphWriter(function.new)), function.new.body.parameters
    forward.run(function.body, *forward.symbols(parameters))
    reverse, cotangents = Reverse(forward, function.active, {}), Cotangents()
    for leaf in function.numbers if outputs is None else [function.numbers[index] for index in outputs]:
        if seeded:
            parameters.append(Value(leaf.type))
        reverse.add(cotangents, leaf, Symbol(forward.writer, parameters[-1]) if seeded else filled(forward, leaf, 1))
    reverse.pull(function.body, cotangents)
    gradients = [(reverse.total(cotangents, source), source.type) for source in function.sources]
    return function.finish(forward, gradients, with_value)
