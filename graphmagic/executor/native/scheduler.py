"""Decides when deferred arrays are computed: as late as possible, so that as much as possible shares a kernel."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from graphmagic.executor.native import fusion
from graphmagic.executor.native.deferred import Deferred, Lazy, Reduce, Small, indices_of
from graphmagic.executor.native.emitter import Emitter
from graphmagic.executor.native.kernels import Kernel, in_memory_order
from graphmagic.executor.native.values import Array, Items, Memory, arrays_in
from graphmagic.executor.native.views import address_of
from graphmagic.ir.types import TupleType
from graphmagic.machine.registers import Number, Register, load_number, store_number

L = TypeVar("L", bound=Lazy)


class Scheduler:
    """`still_needed` gives the values that later code reads. A lazy array among them is stored when it is computed."""

    def __init__(self, emitter: Emitter, still_needed: Callable[[], Iterable[Any]]) -> None:
        self.emitter, self.still_needed = emitter, still_needed
        self.waiting: dict[Lazy, None] = {}

    def defer(self, node: L) -> L:
        self.waiting[node] = None
        return node

    def stored(self, value: Any) -> Any:
        """Return a value with all its arrays in memory."""
        self.store(arrays_in(value))
        if isinstance(value, Items):
            return Items(value.type, [self.stored(item) for item in value.items])
        return value.memory if isinstance(value, Deferred) else value

    def store(self, arrays: Iterable[Array]) -> None:
        missing = [array for array in arrays if isinstance(array, Deferred) and array.memory is None]
        lazy = [array for array in missing if isinstance(array, Lazy)]
        self._run(lazy, set(lazy))
        for array in missing:
            if isinstance(array, Small) and array.memory is None:
                array.memory = self.emitter.allocate(array.dtype, array.shape, fortran=array.fortran)
                write_elements(array.memory, array.elements)

    def finish(self, values: Iterable[Any] = ()) -> None:
        """Store these values, and compute everything else that is waiting and is needed or could fault."""
        arrays = [array for value in values for array in arrays_in(value)]
        wanted = {*arrays, *self._needed()}
        self._run([node for node in self.waiting if node.faults or node in wanted], wanted)
        self.store(arrays)
        self.waiting.clear()

    def all_stored(self, values: Iterable[Any]) -> list[Any]:
        return self.stored(Items(TupleType(()), list(values))).items

    def total(self, node: Reduce) -> Number:
        return load_number(self.write(node, None), node.dtype)

    def write(self, node: Lazy, destination: Memory | None) -> Register:
        """Compute a node now, straight into a destination that has its order of axes."""
        (group,) = fusion.connected_groups([node])
        return self._launch(group, set(), {node: destination} if destination else {})

    def is_needed(self, node: Lazy) -> bool:
        return node in self._needed() or any(node in each.operands for each in self.waiting)

    def _needed(self) -> list[Array]:
        return [array for value in self.still_needed() for array in arrays_in(value)]

    def _run(self, roots: list[Lazy], wanted: set[Array]) -> None:
        for group in fusion.connected_groups(roots):
            self._launch(group, wanted, {})

    def _launch(self, group: list[Lazy], wanted: set[Array], destinations: dict[Lazy, Memory]) -> Register:
        for node in group:
            self.waiting.pop(node, None)
        wanted = {*wanted, *self._needed(), *(each for node in self.waiting for each in node.pending_operands())}
        stored = {
            node: self.emitter.allocate(node.dtype, node.shape[:: -1 if node.fortran else 1], fortran=node.fortran)
            for node in group
            if node in wanted
        }
        outputs = {node: in_memory_order(node, array) for node, array in stored.items()}
        outputs |= destinations
        result = Kernel(self.emitter, fusion.plan(group), outputs).run()
        for node, array in stored.items():
            node.memory = array
        return result


def write_elements(array: Memory, elements: list[Number]) -> None:
    word = array.data.function.word
    for index, element in zip(indices_of(array.shape), elements, strict=True):
        store_number(address_of(array, [word(position) for position in index]), element)
