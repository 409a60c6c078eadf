"""Whole Jacobians: one mode of differentiation, mapped over the rows of an identity matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Graph
from graphmagic.primitives.batches import move_axis
from graphmagic.primitives.inference import constant
from graphmagic.primitives.symbols import Symbol, call, parts
from graphmagic.primitives.writer import GraphWriter
from graphmagic.transforms.batching import vectorize
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.tangents import tangent
from graphmagic.transforms.value_form.dead_code import remove_dead_code
from graphmagic.transforms.value_form.functionalize import to_value_form
from graphmagic.transforms.value_form.replay import Replay, blank_copy


def jacobian(graph: Graph, wrt: Sequence[int], outputs: Sequence[int], *, is_forward: bool) -> Graph:
    """Return a graph that gives `(result, blocks)`, with a block for each of `outputs` and, within that, each of `wrt`.

    A block has the axes of its output, and then those of its input.
    """
    graph, new = to_value_form(graph), blank_copy(graph)
    new.name = f"jacobian_{graph.name}"
    replay = Replay(GraphWriter(new))
    arguments = replay.symbols(new.body.parameters)
    (result,) = replay.run(graph.body, *arguments)
    anchor = Symbol(replay.writer, constant(0))
    given, taken = (
        [call(np.asarray, items[index], like=anchor) for index in chosen]
        for items, chosen in ((parts(result), outputs), (arguments, wrt))
    )

    def along_basis(derivative: Graph, example: Any) -> list[Any]:
        """The last parameter takes each unit array in turn."""
        basis = call(np.eye, example.size, dtype=example.dtype, like=anchor).reshape((example.size, *example.shape))
        inputs = [*arguments, basis]
        types = [value.type for value in replay.values(inputs)]
        mapped = vectorize(derivative, [*[None] * len(arguments), 0], types)
        return Replay(replay.writer).run(mapped.body, *inputs)[0]

    if is_forward:
        pushed = (tangent(graph, [position], outputs=outputs, with_value=False) for position in wrt)
        columns = [along_basis(*pair) for pair in zip(pushed, taken, strict=True)]
        rows = [[move_axis(column[row], 0, -1) for column in columns] for row in range(len(outputs))]
    else:
        pulled = (gradient(graph, wrt, seeded=True, outputs=[index], with_value=False) for index in outputs)
        rows = [along_basis(*pair) for pair in zip(pulled, given, strict=True)]
    blocks = tuple(
        block.reshape((*y.shape, *x.shape)) if y.ndim + x.ndim else block[0]
        for y, row in zip(given, rows, strict=True)
        for x, block in zip(taken, row, strict=True)
    )
    replay.writer.emit(operations.RETURN, replay.values([(result, blocks)]))
    return remove_dead_code(new)
