"""Keeps a loop's states in arrays, so that the backward pass can visit them in reverse.

A tape is an ordinary array that ordinary primitives fill, so a gradient can itself be differentiated, batched and
exported. Removing dead code drops the tapes that the backward pass does not read.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.types import INT, Type, shape_of
from graphmagic.primitives.inference import constant, dtype_of, known_integer
from graphmagic.primitives.symbols import Symbol, call
from graphmagic.transforms.value_form.control import convert, write_if, write_loop
from graphmagic.transforms.value_form.dead_code import has_effects
from graphmagic.transforms.value_form.replay import Replay, results_of


@contextmanager
def instead_of(replay: Replay, loop: Node) -> Iterator[list[object]]:
    """What is written inside puts the loop's outputs in the list, and then takes the place of its first run."""
    writer, outputs = replay.writer, list[object]()
    with writer.inside(Region()) as region:
        yield outputs
    old, new = (replay.values(each) for each in (replay.read_all(loop.outputs), outputs))
    first, again, nodes = old[0].node, new[0].node, writer.region.nodes
    is_same = [each.type for each in old] == [each.type for each in new]
    if not (first in nodes and first.outputs == old and again and is_same) or has_effects(
        Graph("", Region([], [first]))
    ):
        nodes += region.nodes
        return
    again.outputs[again.outputs.index(new[0]) : again.outputs.index(new[-1]) + 1] = old
    for output in old:
        output.node = again
    nodes[(place := nodes.index(first)) : place + 1] = region.nodes


def _stride(counter: Value, following: Value) -> int | None:
    """Return by how much each step moves a counter, if that is a constant."""
    total = 0
    while following is not counter:
        node = following.node
        if following.type != INT or not node or node.operation.name != "op.add":
            return None
        following, amount = sorted(node.inputs, key=lambda each: isinstance(each, Constant))
        if (known := known_integer(amount)) is None:
            return None
        total += known
    return total if counter.type == INT else None


class Tape:
    """Runs a loop once to count its iterations, and again to record the state at the start of each.

    A counter is not recorded, but worked out.
    """

    def __init__(self, replay: Replay, loop: Node) -> None:
        self.replay, self.writer = replay, replay.writer
        self.test, self.body = loop.regions
        self.types = [parameter.type for parameter in self.body.parameters]
        # An axis of unknown length may change as the loop runs. Its tape is padded, and its lengths get a tape too.
        self.varying = [
            (index, axis)
            for index, type_ in enumerate(self.types)
            for axis, size in enumerate(shape_of(type_))
            if size is None
        ]
        self.first = first = replay.read_all(loop.inputs)
        self.strides = list(map(_stride, self.body.parameters, results_of(self.body)))
        with instead_of(replay, loop) as outputs:
            self.count, *longest = self._measure(first)
            self.rows = call("capacity", self.count)
            recorded = self._record(first, [call("capacity", size) for size in longest])
            outputs[:], self.tapes = recorded[: len(first)], recorded[len(first) :]

    def _lengths(self, state: Sequence[object]) -> list[object]:
        return [call("dimension", state[index], axis=axis) for index, axis in self.varying]

    def _measure(self, first: list[object]) -> list[object]:
        own = len(first)

        def step(*carried: Any) -> list[object]:
            state, (count, *longest) = carried[:own], carried[own:]
            longest = [call("builtin.max", *pair) for pair in zip(longest, self._lengths(state), strict=True)]
            return [*self.replay.run(self.body, *state), count + 1, *longest]

        start = [*first, 0, *self._lengths(first)]
        types = self.types + [INT] * (len(start) - own)
        return write_loop(self.writer, start, lambda *now: self.replay.run(self.test, *now[:own])[0], step, types)[own:]

    def _keys(self, row: object, lengths: Sequence[object]) -> list[object]:
        used = dict(zip(self.varying, lengths, strict=True))
        keys = [
            (row, *(slice(used.get((index, axis))) for axis in range(len(shape_of(type_)))))
            for index, type_ in enumerate(self.types)
        ]
        return [key if None in shape_of(type_) else row for key, type_ in zip(keys, self.types, strict=True)]

    def _record(self, first: list[object], longest: list[object]) -> list[Any]:
        own, widths, anchor = len(first), iter(longest), Symbol(self.writer, constant(0))
        shapes = [[next(widths) if size is None else size for size in shape_of(type_)] for type_ in self.types]
        blanks = [
            call(np.zeros, (self.rows, *shape), dtype=dtype_of(type_), like=anchor)
            for shape, type_ in zip(shapes, self.types, strict=True)
        ]
        blanks += [call(np.zeros, (self.rows,), dtype=np.dtype(np.int64), like=anchor) for _ in self.varying]

        def step(row: Any, *carried: Any) -> list[object]:
            state, tapes = carried[:own], carried[own:]
            lengths = self._lengths(state)
            entries = zip(tapes, self._keys(row, lengths) + [row] * len(lengths), [*state, *lengths], strict=True)
            written = [call("index_set", *entry) for entry in entries]
            return [row + 1, *self.replay.run(self.body, *state), *written]

        types = [INT, *self.types, *(blank.value.type for blank in blanks)]
        return write_loop(self.writer, [0, *first, *blanks], lambda row, *_: row < self.count, step, types)[1:]

    def _state_at(self, row: Any) -> list[object]:
        lengths = [call("capacity", call(int, tape[row])) for tape in self.tapes[len(self.types) :]]
        entries = zip(self.tapes, self._keys(row, lengths), self.first, self.strides, strict=False)
        state = [tape[key] if stride is None else first + row * stride for tape, key, first, stride in entries]
        pairs = zip(self.replay.values(state), self.types, strict=True)
        return self.replay.symbols([convert(self.writer, *pair) for pair in pairs])

    def rewind(
        self, carried: list[object], types: list[Type], step: Callable[[list[Any], Sequence[object]], list[object]]
    ) -> list[object]:
        """Write a loop that calls `step(state, carried)` for each iteration, from the last to the first."""

        def back(remaining: Any, *now: object) -> list[object]:
            row = remaining - 1
            state = self._state_at(row)
            if not self.varying:
                return [row, *step(state, now)]
            # Under vmap the examples must be at the same iteration, so that their shapes agree.
            return [row, *write_if(self.writer, row < self.count, lambda: step(state, now), lambda: now)]

        start = self.rows if self.varying else self.count
        return write_loop(self.writer, [start, *carried], lambda remaining, *_: remaining > 0, back, [INT, *types])[1:]
