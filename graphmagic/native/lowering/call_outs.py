"""Calls any Python code from inside a native loop.

The variables that such code could see are published first. If it has changed anything that the island relies on, the
island leaves before its next statement.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType

from graphmagic.ir.graph import Variable
from graphmagic.ir.nodes import CallOut
from graphmagic.ir.places import Place
from graphmagic.ir.types import ScalarType, has_records
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I64, POINTER, Register
from graphmagic.native.emitting import boxing, polling
from graphmagic.native.emitting import emitter as context
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.storage import Storage
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.lowering.exits import SURROUNDINGS
from graphmagic.native.runtime import watching
from graphmagic.native.runtime.marks import Work
from graphmagic.native.runtime.support import is_null

# The list at SURROUNDINGS. It goes on with two items for each published variable, its home and its latest value,
# and then with the stand-ins.
WATCHED, RECHECK, USUAL_STATE, RAISING_STATE, FIRST_VARIABLE = range(5)
DEEPEST_ADAPTER = 8


@dataclass
class Outside:
    """What an island's calls to Python need."""

    published: list[Variable] = field(default_factory=list)
    stand_ins: list[tuple[CodeType, Place | None]] = field(default_factory=list)  # With the function that it is in.


def _holds_only_numbers(storage: Storage | None) -> bool:
    """No call can change a number."""
    return storage is not None and {type(each.type) for each in storage.members.values()} == {ScalarType}


class CallOuts:
    """The code around each call is written last, when all the variables and their types are known."""

    def __init__(self, emitter: Emitter, outside: Outside) -> None:
        self.emitter, self.function, self.outside = emitter, emitter.function, outside
        self._detours: list[tuple[str, str, bool]] = []

    def _address(self, index: int) -> Register:
        surroundings = ((self.emitter.outputs + inside.LIST_ITEMS).load(POINTER) + 8 * SURROUNDINGS).load(POINTER)
        return (surroundings + inside.LIST_ITEMS).load(POINTER) + 8 * index

    def _item(self, index: int) -> Register:
        return self._address(index).load(POINTER)

    def _detour(self, *, is_before: bool) -> None:
        there, back = self.function.label(), self.function.label()
        self._detours.append((there, back, is_before))
        self.function.jump(there)
        self.function.place_after_detour(back)

    @contextmanager
    def in_python(self) -> Iterator[None]:
        self.emitter.own_what_is_borrowed()
        self.emitter.charge()
        self.emitter.reads = None
        self._detour(is_before=True)
        with self.emitter.marked(Work.PYTHON):
            yield
        self._detour(is_before=False)

    def call(self, node: CallOut, operands: list[Register]) -> Register:
        """Return a new reference, or null."""
        function, stand_ins = self.function, self.outside.stand_ins
        stand_ins.append((node.code, node.within))
        callee = self._item(FIRST_VARIABLE + 2 * len(self.outside.published) + len(stand_ins) - 1)
        with self.in_python():
            return function.call(
                "py.PyObject_Vectorcall", POINTER, callee, function.pack(operands), len(operands), function.null
            )

    def next_item(self, iterator: Register, is_simple: Slot) -> Register:
        """Return a new reference, or null."""
        function, item = self.function, Slot(self.function, POINTER)
        self.emitter.own_what_is_borrowed()
        with function.when(~is_simple.get()):
            is_simple.set(
                watching.may_run_code(function, iterator, function.word(DEEPEST_ADAPTER).to(POINTER)).equals(0)
            )
        with function.when(is_simple.get()):
            item.set(function.call("py.PyIter_Next", POINTER, iterator))
        with function.when(~is_simple.get()), self.in_python():
            item.set(function.call("py.PyIter_Next", POINTER, iterator))
        return item.get()

    def write_detours(self, storages: Mapping[Variable, Storage], inputs: list[Variable], *, calls_numpy: bool) -> None:
        function, emitter = self.function, self.emitter
        earlier = function.buffer(8)
        slots = [2 * index for index, each in enumerate(inputs) if not _holds_only_numbers(storages.get(each))]

        def fingerprint() -> Register:
            given = (emitter.context + context.INPUTS).load(POINTER)
            objects = function.pack([(given + 8 * slot).load(POINTER) for slot in slots] or [0])
            tables = (emitter.variables.start, emitter.variables.size), (objects, len(slots))
            own, read = (watching.fingerprint(function, *table, watching.DEEPEST_TUPLE) for table in tables)
            return own + read

        for there, back, is_before in self._detours:
            function.place(there)
            if is_before:
                self._publish(storages)
                earlier.store(fingerprint())
                polling.resume_collector(emitter.context)
                if calls_numpy:
                    watching.swap_state(function, self._state, self._item(RAISING_STATE), self._item(USUAL_STATE))
            else:
                self._check(lambda: earlier.load(I64).equals(fingerprint()), calls_numpy=calls_numpy)
                polling.pause_collector(emitter.context)
            function.jump(back)

    @property
    def _state(self) -> Register:
        return self.emitter.helper(inside.error_state())

    def _publish(self, storages: Mapping[Variable, Storage]) -> None:
        function, emitter = self.function, self.emitter
        for index, variable in enumerate(self.outside.published):
            if (storage := storages.get(variable)) is None or not storage.is_ever_assigned:
                continue
            with function.when(storage.is_changed.get()):
                storage.is_changed.set(0)
                for member in storage.members.values():
                    with storage.holding(member) as value:
                        new = boxing.box(emitter, value, emitter.views)
                        if has_records(member.type):
                            new = watching.converted(function, emitter.helper(boxing.converter_for(member.type)), new)
                        watching.publish(
                            function, self._address(FIRST_VARIABLE + 2 * index), emitter.helper(variable.name), new
                        )

    def _check(self, are_objects_the_same: Callable[[], Register], *, calls_numpy: bool) -> None:
        """After an exception nothing is checked, since the island leaves anyway."""
        function, emitter, usual = self.function, self.emitter, self._item(USUAL_STATE)
        with function.when(is_null(function.call("py.PyErr_Occurred", POINTER))):
            wanted = self._item(RAISING_STATE) if calls_numpy else usual
            is_usual = watching.swap_state(function, self._state, usual, wanted)
            is_same = watching.is_unchanged(function, self._address(WATCHED)).differs(0)
            is_stale = ~(is_usual & is_same & are_objects_the_same())
            with function.when(is_stale, rarely=True), function.when(is_null(emitter.graveyard.load(POINTER))):
                emitter.graveyard.store(function.call("py.PyList_New", POINTER, 0))  # That makes it leave.
