"""Writes a reduction over inner axes together with the Map that it reduces. Each lane has a total of its own."""

from collections.abc import Iterator
from contextlib import ExitStack

from graphmagic.fusion.nodes import Accumulate, only_array
from graphmagic.fusion.planner import Stage
from graphmagic.machine import vectors
from graphmagic.machine.registers import Register, parts
from graphmagic.native.codegen.blocks import Block
from graphmagic.native.codegen.reduction_rules import combine_all, neutral
from graphmagic.native.codegen.vector_loop import ElementLoop

MOST_LANES = 16


class SliceLoop(ElementLoop):
    """The last axis is the vector one, and the reduced axes are innermost, so that the totals stay in registers."""

    def __init__(self, block: Block, stage: Stage, node: Accumulate) -> None:
        self.block, self.function, self.stage, self.node = block, block.function, stage, node
        self.sizes, self.is_flat = block.sizes(block.shape(only_array(node))), False
        self.axis = len(self.sizes) - 1

    def write(self) -> None:
        function, node, width = self.function, self.node, self.sizes[-1]
        initial = self.block.take(neutral(function, node.operation, node.dtype))
        totals = self.block.part_of(node, len(node.shape)).data
        with ExitStack() as loops:
            kept = [axis for axis in range(self.axis) if axis not in node.axes]
            self._indices = {axis: loops.enter_context(function.count(0, self.sizes[axis])) for axis in kept}
            row = function.word(0)
            for axis in kept:
                row = row * self.sizes[axis] + self._indices[axis]
            for self._position, self._lanes in vectors.widest_strips(function, width, MOST_LANES):
                total = combine_all(self.block.checks, node.operation, initial.spread(self._lanes), self._slices)
                (totals + (row * width + self._position) * node.dtype.itemsize).store(total)

    def _slices(self) -> Iterator[Register]:
        with ExitStack() as loops:
            for axis in self.node.axes:
                self._indices[axis] = loops.enter_context(self.function.count(0, self.sizes[axis]))
            self._outer, self._before = [self._indices[axis] for axis in range(self.axis)], self.function.bookmark()
            self._starts, self._elements, self._offsets = {}, {}, {}
            yield parts(self._element(only_array(self.node), ()))[0].spread(self._lanes)
