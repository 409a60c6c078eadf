"""Computes a lazy array straight into the view that it is assigned to.

If the statement faults, Python runs it again, and must then find all that it reads as it was. So there are four routes:

- Into a temporary that is then copied, when the kernel reads other elements of the target than the one that it writes.
- Directly, when the kernel cannot fault, or nothing has read the target and a fault only warns.
- Directly, keeping the old elements in the same pass, as for `a += b`. A fault puts them back.
- For a large target, twice: a rehearsal finds any fault and stores nothing, which is quicker than fresh memory.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace

from graphmagic.fusion import aliasing
from graphmagic.fusion.nodes import Buffer, Gather, LoopCall, Map, Node, View
from graphmagic.fusion.planner import connected_groups
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, POINTER, Register
from graphmagic.native.codegen.deferred import Lazy
from graphmagic.native.codegen.scheduler import Scheduler
from graphmagic.native.emitting import copying
from graphmagic.native.emitting.emitter import MASK, SPARE_BYTES
from graphmagic.native.emitting.values import Memory, contiguous_strides
from graphmagic.native.host.float_errors import WARNINGS_RAISE
from graphmagic.native.runtime import launcher

REHEARSED_BYTES = 8 << 20


class Overwriting:
    """The target has the source's order of axes. Nothing else in the statement may be waiting, or fail afterwards."""

    def __init__(self, scheduler: Scheduler, target: Memory, source: Lazy) -> None:
        self.scheduler, self.emitter, self.function = scheduler, scheduler.emitter, scheduler.emitter.function
        self.target, self.source, self.bindings = target, source, scheduler.bindings
        self.view = self.bindings.view(target)
        self._set_broadcast_operands_aside()
        (self.nodes,) = connected_groups([source.node])
        self.buffers_read = {read.view.buffer for read in aliasing.reads(self.nodes)}
        self.dense = contiguous_strides(target.shape, target.dtype.itemsize)
        self.bytes = target.size * target.dtype.itemsize

    def _set_broadcast_operands_aside(self) -> None:
        """Copying a row or a column of the target saves copying the whole result."""
        for node, position in aliasing.stretched_across(self.source.node, self.view):
            operand = node.operands[position]
            if isinstance(operand, View):
                array = self.bindings.arrays[operand]
                copy = self.emitter.allocate(array.dtype, array.shape)
                copying.copy(self.emitter, copy, array)
                node.operands[position] = self.bindings.view(copy)
            else:
                assert isinstance(operand, Node)
                self.scheduler.store([self.scheduler.lazies[operand]])

    def prepare(self, *, is_update: bool) -> Callable[[], None]:
        """Compute the source, and return the function that finishes the assignment."""
        reads, can_fault = self.emitter.reads, any(node.faults for node in self.nodes)
        goes_aside = self._reads_other_elements()
        # `reads` leaves out the arrays that this transaction makes, but the launcher may run the kernel twice.
        was_read = reads is None or self.target.owner.identity in reads
        is_read = is_update or was_read or self.view.buffer in self.buffers_read
        if can_fault and (is_read or any(node.raises for node in self.nodes)):
            temporary = self._write_reversibly(goes_aside)
        else:
            goes_aside |= self._must_stay_until_checked() if can_fault else self.function.flag(False)
            temporary = self._temporary(goes_aside)
            output = self._output(goes_aside, temporary.data)
            self.scheduler.run(self.scheduler.kernel_into({self._copy_of(self.source): output}))

        def finish() -> None:
            with self.function.when(goes_aside):
                copying.copy(self.emitter, self.target, temporary)

        return finish

    def _reads_other_elements(self) -> Register:
        conditions = [*map(self._is_real, aliasing.hazards(self.nodes, self.view))]
        return functools.reduce(operator.or_, conditions, self.function.flag(False))

    def _is_real(self, hazard: Buffer | aliasing.Read) -> Register:
        if isinstance(hazard, Buffer):
            return self._shares_memory_with(self.bindings.owners[hazard])
        harmless = copying.Overlap.SAME if hazard.keeps_to_its_rows else copying.Overlap.NONE
        return copying.overlap(self.bindings.arrays[hazard.view], self.target) > harmless.value

    def _shares_memory_with(self, owner: Register) -> Register:
        return self.function.call("memory.overlap", FLAG, owner, self.target.owner)

    def _must_stay_until_checked(self) -> Register:
        """Say whether a fault would raise, or something else in the transaction has read the target's memory."""
        self.emitter.writes_early = True
        owners = (self.emitter.reads or {}).values()
        others = [
            self._shares_memory_with(each) for each in owners if self.bindings.buffer(each) not in self.buffers_read
        ]
        return functools.reduce(operator.or_, others, (self.emitter.setting(MASK) & WARNINGS_RAISE).differs(0))

    def _temporary(self, is_needed: Register) -> Memory:
        function, target = self.function, self.target
        data = Slot(function, POINTER, is_needed.select(self.emitter.spare_bytes, function.null))
        if is_needed.known != 0:
            with function.when(is_needed & (self.bytes > SPARE_BYTES)):
                data.set(self.emitter.allocate(target.dtype, target.shape).data)
        return replace(target, data=data.get(), strides=self.dense, layout=C_CONTIGUOUS)

    def _output(self, is_elsewhere: Register, elsewhere: Register) -> Memory:
        strides = [
            own if own.identity == dense.identity else is_elsewhere.select(dense, own)
            for own, dense in zip(self.target.strides, self.dense, strict=True)
        ]
        return replace(self.target, data=is_elsewhere.select(elsewhere, self.target.data), strides=strides)

    def _copy_of(self, *operands: Lazy | Memory) -> Lazy:
        """It gives the last operand."""
        dtype, shape, fortran = self.target.dtype, self.target.shape, self.source.fortran
        return self.scheduler.lazy(Map, dtype, shape, operands, operation="copy", fortran=fortran, carries=True)

    def _write_reversibly(self, goes_aside: Register) -> Memory:
        """The old element is stored first, so when both go to the temporary, it ends up with the new one."""
        function, emitter = self.function, self.emitter
        is_cheap = not any(isinstance(node, LoopCall | Gather) for node in self.nodes)
        is_rehearsed = function.flag(is_cheap) & ~goes_aside & (self.bytes >= REHEARSED_BYTES)
        temporary, old = self._temporary(~is_rehearsed), self._copy_of(self.target)
        new = self._copy_of(old, self.source)
        others = self.scheduler.allocate_needed(new.node)
        with function.count(is_rehearsed.select(0, 1), 2) as turn:
            is_elsewhere = goes_aside | turn.equals(0)
            outputs = {old: temporary, new: self._output(is_elsewhere, temporary.data)}
            faults = self.scheduler.kernel_into(outputs, others, are_optional=is_cheap).launch(may_repeat=False)
            with function.when(faults.differs(0), rarely=True):
                with function.when(~is_elsewhere & ~is_rehearsed & faults.differs(launcher.NO_MEMORY)):
                    copying.copy(emitter, self.target, temporary)
                emitter.leave_if(function.flag(True))
        return temporary
