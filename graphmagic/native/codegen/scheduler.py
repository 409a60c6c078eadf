"""Decides when deferred arrays are computed: as late as possible, so that as much as possible shares a kernel."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graphmagic.fusion.nodes import Node, Operand, Reduce, View
from graphmagic.fusion.planner import Kernel, connected_groups
from graphmagic.machine.registers import Number, Register, load_number, store_number
from graphmagic.native.codegen.bindings import Bindings
from graphmagic.native.codegen.deferred import (
    Deferred,
    Lazy,
    Small,
    in_memory_order,
    indices_of,
    is_waiting,
    user_shape,
)
from graphmagic.native.codegen.kernels import KernelCode
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Array, Items, LoweredValue, Memory, arrays_in
from graphmagic.native.emitting.views import address_of


class Scheduler:
    """`still_needed` gives the values that later code reads. A lazy array among them is stored when it is computed."""

    def __init__(self, emitter: Emitter, still_needed: Callable[[], Iterable[LoweredValue]]) -> None:
        self.emitter, self.still_needed = emitter, still_needed
        self.bindings = Bindings()
        self.waiting: dict[Node, None] = {}
        self.lazies: dict[Node, Lazy] = {}

    def lazy(
        self, cls: type[Node], dtype: np.dtype, shape: list[Register], operands: Iterable[Array | Number], **fields: Any
    ) -> Lazy:
        """Make a node of the kernel IR. Only `defer` lets it wait for a kernel."""
        symbols: list[Operand] = [*map(self.bindings.operand, operands)]
        return self.lazy_for(cls(dtype, self.bindings.sizes(shape), operands=symbols, **fields), shape)

    def lazy_for(self, node: Node, shape: list[Register]) -> Lazy:
        lazy = self.lazies[node] = Lazy(node.dtype, shape, fortran=node.fortran, node=node)
        return lazy

    def defer(self, lazy: Lazy) -> Lazy:
        self.waiting[lazy.node] = None
        return lazy

    def stored(self, value: LoweredValue) -> LoweredValue:
        """Return a value with all its arrays in memory."""
        if isinstance(value, Items):
            self.store(arrays_in(value))
            return Items(value.type, [*map(self.stored, value.items)])
        return self.in_memory(value) if isinstance(value, Deferred) else value

    def in_memory(self, array: Array) -> Memory:
        self.store([array])
        memory = array.memory if isinstance(array, Deferred) else array
        assert isinstance(memory, Memory)
        return memory

    def all_stored(self, values: list[LoweredValue]) -> list[LoweredValue]:
        """As `stored`. What they have in common is computed once."""
        self.store(array for value in values for array in arrays_in(value))
        return [*map(self.stored, values)]

    def all_in_memory(self, *arrays: Array) -> list[Memory]:
        self.store(arrays)
        return [*map(self.in_memory, arrays)]

    def briefly_in_memory(self, array: Array) -> Memory:
        """For an array that is read at once and not kept. A short one is then on the stack."""
        if not is_waiting(array) or array.fortran:
            return self.in_memory(array)
        if array in self._needed() or any(array.node in each.pending_operands() for each in self.waiting):
            return self.in_memory(array)
        memory = self.emitter.allocate_briefly(array.dtype, array.shape)
        self.write(array, memory)
        array.memory, array.node.stored = memory, self.bindings.view(memory)
        return memory

    def store(self, arrays: Iterable[Array]) -> None:
        missing = [array for array in arrays if isinstance(array, Deferred) and array.memory is None]
        if not missing:
            return
        nodes = _nodes(missing)
        self._run(nodes, set(nodes))
        for array in missing:
            if isinstance(array, Small) and array.memory is None:
                array.memory = self.emitter.allocate(array.dtype, array.shape, fortran=array.fortran)
                write_elements(array.memory, array.elements)

    def finish(self, values: Iterable[LoweredValue] = ()) -> None:
        """Store these values, and compute everything else that is waiting and is needed or could fault."""
        arrays = [array for value in values for array in arrays_in(value)]
        if self.waiting:
            wanted = {*_nodes(arrays), *_nodes(self._needed())}
            self._run([node for node in self.waiting if node.faults or node in wanted], wanted)
        self.store(arrays)
        self.waiting.clear()

    def finish_all_but(self, lazy: Lazy | None) -> None:
        """Leave nothing that could fail, except for computing this array and those that it depends on."""
        own = set(connected_groups([lazy.node])[0] if lazy else [])
        needed = self._needed()
        wanted = set(_nodes(needed))
        self._run([each for each in self.waiting if each not in own and (each.faults or each in wanted)], set())
        self.store(each for each in needed if isinstance(each, Small))
        self.waiting = {each: None for each in self.waiting if each in own}
        self.emitter.settle()

    def total(self, lazy: Lazy) -> Number:
        assert isinstance(lazy.node, Reduce)
        return load_number(self.run(self._kernel([lazy.node], {})).result, lazy.dtype)

    def write(self, lazy: Lazy, destination: Memory | None) -> None:
        """Compute an array now, straight into a destination that has its order of axes."""
        self.run(self._kernel([lazy.node], {lazy.node: self.bindings.view(destination)} if destination else {}))

    def kernel_into(
        self, destinations: dict[Lazy, Memory], stored: dict[Node, Memory] | None = None, *, are_optional: bool = False
    ) -> KernelCode:
        """The last destination may be an array that the kernel reads. `stored` is from `allocate_needed`."""
        views = {lazy.node: self.bindings.view(array) for lazy, array in destinations.items()}
        return self._kernel([*views][-1:], views, stored, is_in_place=True, optional=views if are_optional else ())

    def allocate_needed(self, *roots: Node, wanted: Iterable[Node] = ()) -> dict[Node, Memory]:
        """Take the nodes of one kernel off the waiting list, and make arrays for those that are read after it."""
        group = [node for each in connected_groups(roots) for node in each]
        for node in group:
            self.waiting.pop(node, None)
        read_later = (each for node in self.waiting for each in node.pending_operands())
        wanted = {*wanted, *_nodes(self._needed()), *read_later}
        lazies = [self.lazies[node] for node in group if node in wanted]
        return {each.node: self.emitter.allocate(each.dtype, user_shape(each), fortran=each.fortran) for each in lazies}

    def run(self, code: KernelCode) -> KernelCode:
        faults = code.launch()
        if code.kernel.can_fail:
            self.emitter.leave_if(faults.differs(0))
        return code

    def _needed(self) -> list[Array]:
        return [array for value in self.still_needed() for array in arrays_in(value)]

    def _run(self, roots: list[Node], wanted: set[Node]) -> None:
        for group in connected_groups(roots):
            self.run(self._kernel(group, {}, self.allocate_needed(*group, wanted=wanted)))

    def _kernel(
        self,
        roots: list[Node],
        destinations: dict[Node, View],
        stored: dict[Node, Memory] | None = None,
        *,
        is_in_place: bool = False,
        optional: Iterable[Node] = (),
    ) -> KernelCode:
        stored = self.allocate_needed(*roots) if stored is None else stored
        (group,) = connected_groups(roots)
        views = {node: self.bindings.view(in_memory_order(self.lazies[node], array)) for node, array in stored.items()}
        kernel = Kernel(group, views | destinations, is_in_place=is_in_place, optional=optional)
        code = KernelCode(self.emitter, self.bindings, kernel)
        for node, array in stored.items():
            self.lazies[node].memory, node.stored = array, views[node]
        return code


def _nodes(arrays: Iterable[Array]) -> list[Node]:
    return [array.node for array in arrays if isinstance(array, Lazy)]


def write_elements(array: Memory, elements: list[Number]) -> None:
    word = array.data.function.word
    for index, element in zip(indices_of(array.shape), elements, strict=True):
        store_number(address_of(array, [word(position) for position in index]), element)
