"""Keeps the gradient of a loop that fills an array linear in its steps.

A tape would hold the whole array for each step, but the backward pass only needs the few elements that the step read,
which later steps may have overwritten. So those are logged, and the loop is written again to take them from the log.
Nothing then reads the array's tape, and removing dead code drops it.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Node, Region, Value
from graphmagic.ir.types import ArrayType, Type, shape_of
from graphmagic.primitives.batches import product
from graphmagic.primitives.indexing import GETITEM
from graphmagic.primitives.inference import constant, dtype_of
from graphmagic.primitives.scattering import INDEX_ADD, INDEX_SET
from graphmagic.primitives.shapes import DIMENSION
from graphmagic.primitives.symbols import Symbol, call, to_value
from graphmagic.primitives.table import Primitive
from graphmagic.transforms.dependence import Dependence
from graphmagic.transforms.tapes import instead_of
from graphmagic.transforms.value_form.control import convert, keep_sizes, write_if, write_loop
from graphmagic.transforms.value_form.replay import Replay

SMALL_ENOUGH_TO_TAPE = 32  # Elements.
_SIZES = np.dtype(np.int64)

# It is differentiated as its first operand, and computed as its second.
_RECALLED = Primitive(
    "recalled",
    evaluate=lambda read, logged: logged,
    expand=lambda writer, read, logged: logged,
    gradient=(lambda g, *_: g, None),
)


def recalling_reads(replay: Replay, loop: Node) -> Region | None:
    """Write the logs of a loop, if any would help, and return a region that gives its outputs from them."""
    reads = {node for each in loop.regions[1].parameters for node in _reads_of(each, loop.regions[1])}
    if not reads:
        return None
    ordered = [node.output for node in loop.walk() if node in reads]
    has_sizes = any(None in shape_of(each.type) for each in ordered)
    dtypes = list(dict.fromkeys([*(dtype_of(each.type) for each in ordered), *[_SIZES] * has_sizes]))

    def run(walker: _Walker, logs: Sequence[object]) -> list[Any]:
        walker.reads, walker.dtypes, walker.carried = reads, dtypes, [*[0] * len(dtypes), *logs]
        return walker.on_loop(loop, *walker.read_all(loop.inputs))

    counter, logger, player = _Walker(replay.writer, False), _Logger(replay.writer, False), _Player.aside(loop)
    counter.known, logger.known = dict(replay.known), dict(replay.known)
    with instead_of(replay, loop) as outputs:
        run(counter, [])
        anchor, sizes = Symbol(replay.writer, constant(0)), zip(counter.carried, dtypes, strict=True)
        blanks = [call(np.zeros, (call("capacity", size),), dtype=dtype, like=anchor) for size, dtype in sizes]
        outputs += run(logger, blanks)
    logs = {Value(log.value.type): log for log in logger.carried[len(dtypes) :]}
    replay.known.update(logs)
    player.logs = player.read_all(list(logs))
    return player.yielded(run(player, []))


def _is_part(part: Type, whole: Type) -> bool:
    size, whole_size = getattr(part, "size", 1), getattr(whole, "size", 1)
    is_lower = len(shape_of(part)) < len(shape_of(whole))
    return is_lower or (size is not None and (whole_size is None or 8 * size <= whole_size))


def _steps(region: Region) -> Iterator[Node]:
    """Yield the nodes, except those of loops' tests."""
    for node in region.nodes:
        yield node
        for inner in node.regions[node.operation is operations.LOOP :]:
            yield from _steps(inner)


def _reads_of(state: Value, body: Region) -> list[Node]:
    """Return the nodes that read an array of a loop's state, if they all read small parts of it."""
    if not isinstance(state.type, ArrayType) or (state.type.size or math.inf) <= SMALL_ENOUGH_TO_TAPE:
        return []

    def is_write(node: Node, found: Dependence) -> bool:
        return node.operation in (INDEX_SET, INDEX_ADD) and node.inputs[0] in found

    versions, nodes = Dependence(is_write, lambda value: True, by_control=False), list(_steps(body))
    versions.mark([state])
    versions.spread(body)
    recalled = {node.inputs[0].node for node in nodes if node.operation is _RECALLED}
    users = [node for node in nodes if not versions.isdisjoint(node.inputs) and node not in recalled]
    reads = [node for node in users if isinstance(node.operation, Primitive) and not is_write(node, versions)]
    are_small = all(
        node.operation is DIMENSION or (node.operation is GETITEM and _is_part(node.output.type, state.type))
        for node in reads
    )
    return reads if are_small else []


class _Walker(Replay):
    """Carries a position in each dtype's log through branches and loops, and moves it on at each read."""

    reads: set[Node]
    dtypes: list[np.dtype]
    carried: list[Any]

    def advance(self, dtype: np.dtype, shape: Sequence[Any]) -> tuple[int, object]:
        """Return the number of the log, and the key of the next entry in it."""
        log = self.dtypes.index(dtype)
        start = self.carried[log]
        self.carried[log] = stop = start + product(shape)
        return log, slice(start, stop) if shape else start

    def entry(self, dtype: np.dtype, shape: Sequence[Any], read: Any) -> Any:
        self.advance(dtype, shape)
        return read

    def on_primitive(self, node: Node, *operands: Any) -> list[Any]:
        (read,) = results = super().on_primitive(node, *operands)
        return [self.on_read(node.output.type, read)] if node in self.reads else results

    def on_read(self, type_: Type, read: Any) -> Any:
        known = enumerate(shape_of(type_))
        shape = [self.entry(_SIZES, (), read.shape[axis]) if size is None else size for axis, size in known]
        return self.entry(dtype_of(type_), [call(int, size) for size in shape], read)

    def _run_carrying(self, region: Region, carried: Sequence[object], *arguments: object) -> list[object]:
        self.carried = list(carried)
        return [*self.run(region, *arguments), *self.carried]

    def _split(self, node: Node, results: list[object]) -> list[object]:
        self.carried = results[len(node.outputs) :]
        return results[: len(node.outputs)]

    def on_if(self, node: Node, test: object) -> list[object]:
        if self.reads.isdisjoint(node.walk()):
            return super().on_if(node, test)
        branches = [functools.partial(self._run_carrying, region, list(self.carried)) for region in node.regions]
        return self._split(node, write_if(self.writer, test, *branches))

    def on_loop(self, node: Node, *state: object) -> list[object]:
        if self.reads.isdisjoint(node.walk()):
            return super().on_loop(node, *state)
        (test, body), own = node.regions, len(state)
        results = write_loop(
            self.writer,
            [*state, *self.carried],
            lambda *now: self.run(test, *now[:own])[0],
            lambda *now: self._run_carrying(body, now[own:], *now[:own]),
            [value.type for value in [*node.outputs, *self.values(self.carried)]],
        )
        return self._split(node, results)


class _Logger(_Walker):
    """It carries the logs too."""

    def entry(self, dtype: np.dtype, shape: Sequence[Any], read: Any) -> Any:
        log, key = self.advance(dtype, shape)
        place = len(self.dtypes) + log
        self.carried[place] = call(INDEX_SET, self.carried[place], key, read.reshape((-1,)) if shape[1:] else read)
        return read


class _Player(_Walker):
    logs: list[Any]

    def entry(self, dtype: np.dtype, shape: Sequence[Any], read: Any) -> Any:
        log, key = self.advance(dtype, shape)
        return self.logs[log][key].reshape(tuple(shape)) if shape else self.logs[log][key]

    def on_read(self, type_: Type, read: Any) -> Any:
        logged = convert(self.writer, to_value(self.writer, super().on_read(type_, read)), type_)
        keep_sizes(self.writer, logged, shape_of(type_))
        recalled = self.writer.emit(_RECALLED, [to_value(self.writer, read), logged], logged.type)
        return Symbol(self.writer, recalled.output)
