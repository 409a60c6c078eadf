"""Decides when deferred arrays are computed: as late as possible, so that as much as possible shares a kernel."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from graphmagic.ir.types import TupleType
from graphmagic.machine.registers import Number, load_number, store_number
from graphmagic.native.codegen import fusion
from graphmagic.native.codegen.blocks import in_memory_order
from graphmagic.native.codegen.deferred import Deferred, Lazy, Reduce, Small, indices_of, is_pending
from graphmagic.native.codegen.kernels import Kernel
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Array, Items, Memory, arrays_in
from graphmagic.native.emitting.views import address_of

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
        if not isinstance(value, (Deferred, Items)):
            return value
        self.store(arrays_in(value))
        if isinstance(value, Items):
            return Items(value.type, [self.stored(item) for item in value.items])
        return value.memory if isinstance(value, Deferred) else value

    def stored_briefly(self, value: Any) -> Any:
        """As `stored`, for an array that is read at once and not kept. A short one is then on the stack."""
        if not is_pending(value) or value.fortran:
            return self.stored(value)
        if value in self._needed() or any(value in each.pending_operands() for each in self.waiting):
            return self.stored(value)
        array = self.emitter.allocate_briefly(value.dtype, value.shape)
        self.write(value, array)
        value.memory = array
        return array

    def store(self, arrays: Iterable[Array]) -> None:
        missing = [array for array in arrays if isinstance(array, Deferred) and array.memory is None]
        if not missing:
            return
        lazy = [array for array in missing if isinstance(array, Lazy)]
        self._run(lazy, set(lazy))
        for array in missing:
            if isinstance(array, Small) and array.memory is None:
                array.memory = self.emitter.allocate(array.dtype, array.shape, fortran=array.fortran)
                write_elements(array.memory, array.elements)

    def finish(self, values: Iterable[Any] = ()) -> None:
        """Store these values, and compute everything else that is waiting and is needed or could fault."""
        arrays = [array for value in values for array in arrays_in(value)]
        if self.waiting:
            wanted = {*arrays, *self._needed()}
            self._run([node for node in self.waiting if node.faults or node in wanted], wanted)
        self.store(arrays)
        self.waiting.clear()

    def all_stored(self, values: Iterable[Any]) -> list[Any]:
        return self.stored(Items(TupleType(()), list(values))).items

    def finish_all_but(self, node: Lazy | None) -> None:
        """Leave nothing that could fail, except for computing this node and those that it depends on."""
        own = set(fusion.connected_groups([node])[0] if node else [])
        needed = self._needed()
        self._run([each for each in self.waiting if each not in own and (each.faults or each in needed)], set())
        self.store(each for each in needed if isinstance(each, Small))
        self.waiting = {each: None for each in self.waiting if each in own}
        self.emitter.settle()

    def total(self, node: Reduce) -> Number:
        return load_number(self.run(self._kernel([node], {})).result, node.dtype)

    def write(self, node: Lazy, destination: Memory | None) -> None:
        """Compute a node now, straight into a destination that has its order of axes."""
        self.run(self._kernel([node], {node: destination} if destination else {}))

    def kernel_into(self, destinations: dict[Lazy, Memory], stored: dict[Lazy, Memory] | None = None) -> Kernel:
        """The last destination may be an array that the kernel reads. `stored` is from `allocate_needed`."""
        return self._kernel([*destinations][-1:], destinations, stored, is_in_place=True)

    def allocate_needed(self, *roots: Lazy, wanted: Iterable[Array] = ()) -> dict[Lazy, Memory]:
        """Take the nodes of one kernel off the waiting list, and make arrays for those that are read after it."""
        group = [node for each in fusion.connected_groups(roots) for node in each]
        for node in group:
            self.waiting.pop(node, None)
        wanted = {*wanted, *self._needed(), *(each for node in self.waiting for each in node.pending_operands())}
        return {
            node: self.emitter.allocate(node.dtype, node.shape[:: -1 if node.fortran else 1], fortran=node.fortran)
            for node in group
            if node in wanted
        }

    def run(self, kernel: Kernel) -> Kernel:
        faults = kernel.launch()
        if kernel.can_fail:
            self.emitter.leave_if(faults.differs(0))
        return kernel

    def _needed(self) -> list[Array]:
        return [array for value in self.still_needed() for array in arrays_in(value)]

    def _run(self, roots: list[Lazy], wanted: set[Array]) -> None:
        for group in fusion.connected_groups(roots):
            self.run(self._kernel(group, {}, self.allocate_needed(*group, wanted=wanted)))

    def _kernel(
        self,
        roots: list[Lazy],
        destinations: dict[Lazy, Memory],
        stored: dict[Lazy, Memory] | None = None,
        *,
        is_in_place: bool = False,
    ) -> Kernel:
        stored = self.allocate_needed(*roots) if stored is None else stored
        (group,) = fusion.connected_groups(roots)
        outputs = {node: in_memory_order(node, array) for node, array in stored.items()} | destinations
        kernel = Kernel(self.emitter, fusion.plan(group), outputs, is_in_place=is_in_place)
        for node, array in stored.items():
            node.memory = array
        return kernel


def write_elements(array: Memory, elements: list[Number]) -> None:
    word = array.data.function.word
    for index, element in zip(indices_of(array.shape), elements, strict=True):
        store_number(address_of(array, [word(position) for position in index]), element)
