"""Computes a lazy array straight into the view that it is assigned to.

If the statement faults, Python runs it again, and must then find all that it reads as it was. So there are four routes:

- Into a temporary that is then copied, when the kernel reads other elements of the target than the one that it writes.
- Directly, when the kernel cannot fault, or nothing has read the target and a fault only warns.
- Directly, keeping the old elements in the same pass, as for `a += b`. A fault puts them back.
- For a large target, twice: a rehearsal finds any fault and stores nothing, which is quicker than fresh memory.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace

from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, POINTER, Register
from graphmagic.native.codegen import fusion
from graphmagic.native.codegen.blocks import Discardable, in_memory_order
from graphmagic.native.codegen.deferred import (
    Call,
    Fold,
    Gather,
    Lazy,
    Map,
    Rows,
    Sweep,
    Window,
    has_same_axes,
    is_pending,
)
from graphmagic.native.codegen.scheduler import Scheduler
from graphmagic.native.emitting import copying
from graphmagic.native.emitting.emitter import MASK, SPARE_BYTES
from graphmagic.native.emitting.values import Array, Memory, contiguous_strides
from graphmagic.native.host.float_errors import WARNINGS_RAISE
from graphmagic.native.runtime import launcher

REHEARSED_BYTES = 8 << 20


class Overwriting:
    """The target has the source's order of axes. Nothing else in the statement may be waiting, or fail afterwards."""

    def __init__(self, scheduler: Scheduler, target: Memory, source: Lazy) -> None:
        self.scheduler, self.emitter, self.function = scheduler, scheduler.emitter, scheduler.emitter.function
        self.target, self.source = target, source
        self._set_broadcast_operands_aside()
        (self.nodes,) = fusion.connected_groups([source])
        self.dense = contiguous_strides(target.shape, target.dtype.itemsize)
        self.bytes = target.size * target.dtype.itemsize

    def _set_broadcast_operands_aside(self) -> None:
        """As a row or a column of the target in an outer product. Copying it saves copying the whole result."""
        for node in reversed(fusion.connected_groups([self.source])[0]):
            for position, operand in enumerate(node.operands if type(node) is Map and is_pending(node) else ()):
                is_stretched = isinstance(operand, Array) and not has_same_axes(operand, node)
                if not is_stretched or not self._reads_across_target(operand):
                    continue
                if isinstance(operand, Memory):
                    node.operands[position] = self.emitter.allocate(operand.dtype, operand.shape)
                    copying.copy(self.emitter, node.operands[position], operand)
                else:
                    self.scheduler.store([operand])

    def _reads_across_target(self, operand: Array) -> bool:
        reads = _arrays_read(fusion.connected_groups([operand])[0]) if is_pending(operand) else [(operand, False)]
        return any(
            array.owner.text == self.target.owner.text and not self._is_target(array, keeps_to_its_rows)
            for array, keeps_to_its_rows in reads
            if isinstance(array, Memory) and array.shape
        )

    def _is_target(self, array: Memory, keeps_to_its_rows: bool) -> bool:
        return keeps_to_its_rows and _spelling(array) == _spelling(self.target)

    def prepare(self, *, is_update: bool) -> Callable[[], None]:
        """Compute the source, and return the function that finishes the assignment."""
        reads, can_fault = self.emitter.reads, any(node.faults for node in self.nodes)
        goes_aside = self._reads_other_elements()
        # `reads` leaves out the arrays that this transaction makes, but the launcher may run the kernel twice.
        owners = {*(reads or ()), *(array.owner.text for array, _ in _arrays_read(self.nodes))}
        is_read = is_update or reads is None or self.target.owner.text in owners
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
        target, conditions = self.target, {}
        for array, keeps_to_its_rows in _arrays_read(self.nodes):
            if array.owner.text != target.owner.text:
                if array.owner.text not in conditions:
                    conditions[array.owner.text] = self._shares_memory_with(array.owner)
            elif not self._is_target(array, keeps_to_its_rows):
                harmless = copying.Overlap.SAME if keeps_to_its_rows else copying.Overlap.NONE
                conditions[_spelling(array) + harmless.name] = copying.overlap(array, target) > harmless.value
        return functools.reduce(operator.or_, conditions.values(), self.function.flag(False))

    def _shares_memory_with(self, owner: Register) -> Register:
        return self.function.call("memory.overlap", FLAG, owner, self.target.owner)

    def _must_stay_until_checked(self) -> Register:
        """Say whether a fault would raise, or something else in the transaction has read the target's memory."""
        self.emitter.writes_early = True
        known = {array.owner.text for array, _ in _arrays_read(self.nodes)}
        others = [
            self._shares_memory_with(each) for key, each in (self.emitter.reads or {}).items() if key not in known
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
            own if own.text == dense.text else is_elsewhere.select(dense, own)
            for own, dense in zip(self.target.strides, self.dense, strict=True)
        ]
        return replace(self.target, data=is_elsewhere.select(elsewhere, self.target.data), strides=strides)

    def _copy_of(self, *operands: Lazy | Memory) -> Map:
        """It gives the last operand."""
        dtype, shape, fortran = self.target.dtype, self.target.shape, self.source.fortran
        return Map(dtype, shape, operands=[*operands], compute=lambda _, *x: x[-1], fortran=fortran, carries=True)

    def _write_reversibly(self, goes_aside: Register) -> Memory:
        """The old element is stored first, so when both go to the temporary, it ends up with the new one."""
        function, emitter = self.function, self.emitter
        is_cheap = not any(isinstance(node, Call | Gather) for node in self.nodes)
        is_rehearsed = function.flag(is_cheap) & ~goes_aside & (self.bytes >= REHEARSED_BYTES)
        temporary, old = self._temporary(~is_rehearsed), self._copy_of(self.target)
        new = self._copy_of(old, self.source)
        others = self.scheduler.allocate_needed(new)
        with function.count(is_rehearsed.select(0, 1), 2) as turn:
            is_elsewhere = goes_aside | turn.equals(0)
            outputs: dict[Lazy, Memory] = {old: temporary, new: self._output(is_elsewhere, temporary.data)}
            if is_cheap:
                outputs = {node: Discardable(**vars(array)) for node, array in outputs.items()}
            faults = self.scheduler.kernel_into(outputs, others).launch(may_repeat=False)
            with function.when(faults.differs(0), rarely=True):
                with function.when(~is_elsewhere & ~is_rehearsed & faults.differs(launcher.NO_MEMORY)):
                    copying.copy(emitter, self.target, temporary)
                emitter.leave_if(function.flag(True))
        return temporary


def _spelling(array: Memory) -> str:
    return " ".join([array.dtype.char, *(each.text for each in (array.data, *array.shape, *array.strides))])


def _arrays_read(nodes: list[Lazy]) -> Iterator[tuple[Memory, bool]]:
    """Yield each array in memory that a kernel reads, and whether a block of rows reads only those rows of it."""
    bases = [window.base for window in fusion.shorter_windows(nodes)]
    longer = {node for group in fusion.connected_groups(bases) for node in group}
    for node in nodes:
        if isinstance(node, Gather | Sweep):
            yield node.source, False
        for operand in [node.base] if isinstance(node, Window) else node.operands:
            array = (
                in_memory_order(operand, operand.memory) if isinstance(operand, Lazy) and operand.memory else operand
            )
            if isinstance(array, Memory):
                yield array, node not in longer and _keeps_to_its_rows(node, array)


def _keeps_to_its_rows(node: Lazy, operand: Memory) -> bool:
    if isinstance(node, Rows):
        return node.shifts[0].known == 0
    if isinstance(node, Window):
        return False
    return len(operand.shape) == len(node.shape) or isinstance(node, Fold) or not isinstance(node, Map)
