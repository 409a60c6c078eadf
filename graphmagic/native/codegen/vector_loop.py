"""Writes a stage of Maps as one vector loop, in which their elements stay in registers."""

import itertools
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from graphmagic.fusion.nodes import (
    Array,
    Fold,
    Gather,
    Map,
    Node,
    Operand,
    Sweep,
    View,
    has_same_axes,
    is_dense,
    only_array,
)
from graphmagic.fusion.planner import Stage
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.machine import vectors
from graphmagic.machine.registers import Number, Register, from_parts, load_number, parts
from graphmagic.native.codegen.blocks import Block
from graphmagic.native.codegen.element_rules import compute, inputs_of
from graphmagic.native.codegen.reduction_rules import search_lanes
from graphmagic.native.emitting.values import Memory
from graphmagic.native.emitting.views import address_of

LITTLE_WORK = 5
WORK_PER_SCATTERED_OPERAND = 3  # With less, moving the lanes one by one costs more than vectors save.

Inner = tuple[int, ...]  # A position on the axes after the vector one.


class ElementLoop:
    """Loops over the long axes, and unrolls a short last one, so that the axis before it is the vector one."""

    def __init__(self, block: Block, stage: Stage) -> None:
        self.block, self.function, self.stage = block, block.function, stage
        self.nodes, axes = block.kernel.nodes_of(stage), block.axes(stage.roots[0])
        self.is_flat = block.is_flat or all(map(self._is_dense, self.nodes))
        self.sizes = [block.count(axes)] if self.is_flat else block.sizes(axes)
        self.axis, copies = len(self.sizes) - 1, 1
        while (size := self.sizes[self.axis].known) and copies * size <= SMALL_AXIS:
            self.axis, copies = self.axis - 1, copies * size
        self._starts: dict[tuple[Array, Inner], Register] = {}

    def write(self) -> None:
        function, lanes = self.function, self._lanes_that_pay()
        with ExitStack() as loops:
            self._outer = [loops.enter_context(function.count(0, size)) for size in self.sizes[: self.axis]]
            self._before = function.bookmark()
            steps = vectors.strips(
                function, self.sizes[self.axis], lanes, may_repeat=self.block.kernel.may_repeat(self.stage)
            )
            for self._position, self._lanes in steps:
                self._write_step()

    def _is_computed_here(self, operand: Operand) -> TypeGuard[Map]:
        return isinstance(operand, Map) and self.block.kernel.stage_of.get(operand) is self.stage

    def _is_dense(self, node: Node) -> bool:
        """Say whether all that a node reads and writes is contiguous and has its shape."""
        arrays = [each for each in (*node.operands, self.block.kernel.outputs.get(node)) if isinstance(each, Array)]
        return not isinstance(node, Fold | Sweep) and all(
            has_same_axes(each, node) and is_dense(each) for each in arrays
        )

    def _part(self, array: Array, rank: int) -> Memory:
        if not self.is_flat:
            return self.block.part_of(array, rank)
        part = self.block.part_of(array, self.block.rank(array))
        return replace(part, shape=self.sizes, strides=[self.function.word(array.dtype.itemsize)])

    def _lanes_that_pay(self) -> int:
        """A view counts each time that it is spelt out: moving lanes one by one also takes long to compile."""
        nodes = self.nodes
        moved: dict[tuple[Array, int], int] = {
            (node, self.block.rank(node)): 1 for node in nodes if self.block.is_stored(node)
        }
        for user, operand in ((node, each) for node in nodes for each in node.operands):
            if isinstance(operand, Array) and not self._is_computed_here(operand):
                key = operand, self.block.rank(operand if isinstance(user, Fold) else user)
                moved[key] = 1 + moved.get(key, 0) * (isinstance(operand, View) and operand.is_anonymous)
        addresses = [np.dtype(np.intp) for node in nodes if isinstance(node, Gather)]
        dtypes = [array.dtype for array in (*nodes, *(array for array, _ in moved))] + addresses
        scattered = sum(
            count
            for (array, rank), count in moved.items()
            if not vectors.are_close(self._stride(self._part(array, rank), rank), array.dtype)
        )
        lanes, work = vectors.lanes_for(dtypes), sum(node.cost for node in nodes)
        if self.is_flat and not scattered and work <= LITTLE_WORK and lanes <= 16:
            return 2 * lanes  # Unoptimised, the loop's own counting would take longer than its body.
        return lanes if 8 * work >= WORK_PER_SCATTERED_OPERAND * scattered * lanes else 1

    def _stride(self, part: Memory, rank: int) -> Register:
        axis = 0 if self.is_flat else self.axis - rank + len(part.shape)
        return self.function.word(0) if axis < 0 or part.shape[axis].known == 1 else part.strides[axis]

    def _locate(self, array: Array, inner: Inner) -> tuple[Register, Register]:
        """Return the address of the first lane's element, and the distance to the next lane's."""
        rank = self.axis + 1 + len(inner)
        part = self._part(array, rank)
        if (array, inner) not in self._starts:
            with self.function.at(self._before):
                self._starts[array, inner] = address_of(part, [*self._outer, *map(self.function.word, (0, *inner))])
        stride = self._stride(part, rank)
        if stride.identity not in self._offsets:
            self._offsets[stride.identity] = self._position * stride
        return self._starts[array, inner] + self._offsets[stride.identity], stride

    def _write_step(self) -> None:
        """Every load comes before every store, so an output may be an operand too."""
        self._elements: dict[Hashable, Number] = {}
        self._offsets: dict[Hashable, Register] = {}
        self._results: dict[Map, dict[Inner, Number]] = {}
        for inner in itertools.product(*(range(size.known or 0) for size in self.sizes[self.axis + 1 :])):
            for root in self.stage.roots:
                self._element(root, inner)
        for node, results in self._results.items():
            self._store(node, results)

    def _store(self, node: Map, results: dict[Inner, Number]) -> None:
        order = sorted(results)
        steps = self._part(node, self.block.rank(node)).strides[self.axis + 1 :]
        offsets = [
            sum(at * (step.known or -(1 << 40)) for at, step in zip(inner, steps, strict=True)) for inner in order
        ]
        are_neighbours = offsets == [position * node.dtype.itemsize for position in range(len(order))]
        for group in [order] if are_neighbours else [[inner] for inner in order]:
            vectors.store_lanes(*self._locate(node, group[0]), [results[inner] for inner in group], self._lanes)

    def _element(self, operand: Operand, inner: Inner) -> Number:
        key = (operand, inner) if isinstance(operand, Array) else operand
        if (number := self._elements.get(key)) is None:
            number = self._compute(operand, inner) if self._is_computed_here(operand) else self._read(operand, inner)
            self._elements[key] = number
        return number

    def _read(self, operand: Operand, inner: Inner) -> Number:
        if isinstance(operand, Array):
            address, stride = self._locate(operand, inner)
            if stride.known != 0:
                return vectors.load_lanes(address, stride, operand.dtype, self._lanes)
        with self.function.at(self._before):
            if isinstance(operand, Array):
                number = load_number(address, operand.dtype)
            else:
                number = self.block.take_number(operand)
            is_settled = [part.known is not None or part.kind.family == "p" for part in parts(number)]
            return number if any(is_settled) else from_parts([part.spread(self._lanes) for part in parts(number)])

    def _compute(self, node: Map, inner: Inner) -> Number:
        result = self._sweep(node, inner) if isinstance(node, Sweep) else self._map(node, inner)
        if self.block.is_stored(node):
            self._results.setdefault(node, {})[inner] = result
        return result

    def _sweep(self, node: Sweep, inner: Inner) -> Register:
        address, stride = self._locate(only_array(node), inner)
        length, step = (self.block.take_size(each[node.axis]) for each in (node.source.shape, node.source.strides))

        def element_at(position: Register) -> Register:
            return parts(vectors.load_lanes(address + position * step, stride, node.source.dtype, self._lanes))[0]

        return search_lanes(self.function, node.operation, element_at, length)

    def _map(self, node: Map, inner: Inner) -> Number:
        places = [(operand, inner) for operand in (*node.operands, *inputs_of(node))]
        if isinstance(node, Fold):
            source = only_array(node)
            row = inner[: len(source.shape) - self.axis - 2]
            places = [(source, (*row, at)) for at in range(source.shape[-1].known or 0)]
        numbers = [self._element(*place) for place in places]
        for (operand, _), number in () if node.carries else zip(places, numbers, strict=True):
            if self._is_computed_here(operand) and _depends_on_fault(operand):
                self._keep(number)
        return compute(self.block.checks, node, numbers)

    def _keep(self, number: Number) -> None:
        """Use a value for certain. In `where(c, 1 / x, 0)` LLVM would otherwise skip the division, and its flag."""
        for part in parts(number):
            if part.kind.family == "f":
                self.function.escape(part)


def _depends_on_fault(node: Map) -> bool:
    reached = [node]
    for each in reached:
        if each.faults:
            return True
        if each.carries:
            reached += [one for one in dict.fromkeys(each.operands) if isinstance(one, Map) and one not in reached]
    return False
