"""The machine code through which Python calls a function's island as it would a function written in C.

It binds the arguments, reads and checks what the island relies on, runs it, and returns its result. Each test that it
makes itself is a quick way to pass a guard: whatever it is not sure of, it asks the guard's own Python code.
"""

import contextvars
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from graphmagic.frontend.source.syntax import RESULT
from graphmagic.ir.activations import Definition
from graphmagic.ir.places import MISSING, Attribute, Derived, Fixed, FunctionGlobal, Inherited, Named, Place, SharedName
from graphmagic.ir.types import (
    ANY,
    INT,
    UNKNOWN,
    ArrayType,
    ConstantType,
    ContainerType,
    ObjectType,
    ScalarType,
    TupleType,
    Type,
    has_records,
    leaves,
)
from graphmagic.machine.function import Module, Slot
from graphmagic.machine.registers import FLAG, I32, I64, POINTER, Register
from graphmagic.native.calling.compiled import CompiledIsland, Guard
from graphmagic.native.emitting import boxing
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import system
from graphmagic.native.host.foreign_memory import may_map_a_file_twice
from graphmagic.native.host.observers import QUESTIONS
from graphmagic.native.linking import linker
from graphmagic.native.lowering.exits import EXIT, FIRST_OUTPUT, WORK_DONE, Cause, Exit
from graphmagic.native.runtime import stack

COUNTDOWN, CALLS, NANOSECONDS, WORK, ISLAND = range(5)  # The words that Python and the entry share.
_WORDS, _INPUTS, _EXPECTED_EXECUTION, _REPORT, _ERROR_STATE, _SETTINGS = range(6)  # The objects that they share.
_OWN_ARGUMENTS = 3
_FAST_CALL_WITH_KEYWORDS = 0x82
_PLAIN_ARRAY = inside.C_CONTIGUOUS | inside.ALIGNED | inside.WRITEABLE


class Helpers(NamedTuple):
    """What the entry calls in Python. `inputs` is the island's list, with the function and its arguments after it."""

    read: Callable[[Place, list[Any]], Any]
    renew: Callable[[], bool]
    settings: Callable[[], tuple[object, ...] | None]
    poll: Callable[[list[object]], bool | None]
    finish: Callable[[list[object], list[object], BaseException | None], object]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


_definitions: list[_MethodDefinition] = []  # Python reads one while it frees its function, so they are never freed.


class EntryCode:
    def __init__(
        self,
        compiled: CompiledIsland,
        definition: Definition,
        helpers: Helpers,
        active_execution: contextvars.ContextVar[Any],
        latest: object,
    ) -> None:
        memory = bytearray(8 * (ISLAND + 1))
        self.words = memoryview(memory).cast("q")
        self._objects: list[object] = [memory, None, None, None, MISSING, None]
        self._first, self._parameters = compiled.slots, definition.parameters
        writer = _Writer(compiled, definition, helpers, self._objects)
        writer.write(active_execution, latest)
        self._objects[_INPUTS] = [0] * (writer.size + 1)  # The last is for counting polls. The list must never grow.
        library = linker.load(writer.function.module.finish(), linker.DRAFT)
        assert library
        self._objects += library, compiled
        _definitions.append(_MethodDefinition(b"entry", library["entry"], _FAST_CALL_WITH_KEYWORDS, None))
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        make = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
        self.function = make(ctypes.addressof(_definitions[-1]), self._objects, None)

    def expect(self, execution: object, report: object) -> None:
        """Calls may come under this execution or under none. Each makes `report` the latest, unless that is None."""
        self._objects[_EXPECTED_EXECUTION : _REPORT + 1] = execution, report

    def remember(self, error_state: object, settings: tuple[object, ...]) -> None:
        self._objects[_ERROR_STATE : _SETTINGS + 1] = error_state, settings

    def call_in(self, inputs: list[Any]) -> tuple[FunctionType, dict[str, object]]:
        return inputs[self._first], dict(zip(self._parameters, inputs[self._first + 1 :], strict=False))


class _Writer:
    """The list of inputs owns every object that the entry works with, so one release of it ends any path."""

    def __init__(self, compiled: CompiledIsland, definition: Definition, helpers: Helpers, objects: list[Any]) -> None:
        self.compiled, self.definition, self.helpers, self.objects = compiled, definition, helpers, objects
        function = self.function = Module().function("entry", POINTER, [POINTER, POINTER, I64, POINTER], exported=True)
        self.shared = (function.parameters[0] + inside.LIST_ITEMS).load(POINTER)
        self.declined, self.failed = function.label(), function.label()
        self.inputs = self.api("PyList_GetSlice", self.item(_INPUTS), 0, I64.highest)
        with function.when(self.is_null(self.inputs), rarely=True):
            function.finish(function.null)
        self.size = compiled.slots
        self.values: dict[Place, Register] = {}

    def api(self, name: str, *arguments: Register | int) -> Register:
        return self.function.call(f"py.{name}", POINTER, *arguments)

    def is_null(self, pointer: Register) -> Register:
        return pointer.equals(self.function.null)

    def item(self, index: int) -> Register:
        return (self.shared + 8 * index).load(POINTER)

    def held(self, value: object) -> Register:
        index = next((at for at in range(_SETTINGS + 1, len(self.objects)) if self.objects[at] is value), None)
        if index is None:
            index = len(self.objects)
            self.objects.append(value)
        return self.item(index)

    def retain(self, pointer: Register) -> Register:
        self.function.call("py.Py_IncRef", None, pointer)
        return pointer

    def release(self, pointer: Register) -> Register:
        self.function.call("py.Py_DecRef", None, pointer)
        return pointer

    def put(self, index: int, new: Register) -> Register:
        self.function.jump_if(self.is_null(new), self.failed, rarely=True)
        self.function.call("py.PyList_SetItem", I32, self.inputs, index, new)
        return new

    def keep(self, new: Register) -> Register:
        """Own a new reference for the rest of the call, or leave if making it raised."""
        self.size += 1
        return self.put(self.size - 1, new)

    def call(self, callee: Any, *arguments: Register) -> Register:
        packed = self.function.pack(arguments) if arguments else self.function.null
        return self.api("PyObject_Vectorcall", self.held(callee), packed, len(arguments), self.function.null)

    def answers(self, expected: bool | None, callee: object, *arguments: Register) -> Register:
        answer = self.call(callee, *arguments)
        self.function.jump_if(self.is_null(answer), self.failed, rarely=True)
        return self.release(answer).equals(self.held(expected))

    def has_class(self, pointer: Register, cls: type) -> Register:
        return (pointer + inside.CLASS).load(POINTER).equals(self.held(cls))

    def word(self, index: int) -> Register:
        return self.words + 8 * index

    def context_value(self, variable: contextvars.ContextVar[Any]) -> Register:
        """The context keeps the value alive. It is only compared."""
        found = self.function.pack([0])
        self.function.call("py.PyContextVar_Get", I32, self.held(variable), self.function.null, found)
        return self.release(found.load(POINTER))

    def write(self, active_execution: contextvars.ContextVar[object], latest: object) -> None:
        function = self.function
        _, arguments, count, keywords = function.parameters
        self.words = self.api("PyByteArray_AsString", self.item(_WORDS))
        self._bind(arguments, count - _OWN_ARGUMENTS, keywords)
        self.may_have_views = Slot(function, FLAG, 0)
        for guard in self.compiled.entries[0]:
            self._check(guard)
        if self.compiled.lowered.assigns_arrays:
            with function.when(self.may_have_views.get()):
                function.jump_if(~self.answers(False, may_map_a_file_twice, self.inputs), self.declined)
        needed = self.compiled.stack_bytes
        with function.when(function.call(stack.ROOM, I64) < needed, rarely=True):
            function.jump_if(~self.answers(True, lambda: stack.room() >= needed), self.declined)
        for question in QUESTIONS:
            function.jump_if(~self.answers(None, question), self.declined)
        execution = self.context_value(active_execution)
        is_expected = execution.equals(self.held(None)) | execution.equals(self.item(_EXPECTED_EXECUTION))
        with function.when((self.word(COUNTDOWN).load(I64) <= 0) | ~is_expected, rarely=True):
            function.jump_if(~self.answers(True, self.helpers.renew), self.declined)
        self.word(COUNTDOWN).store(self.word(COUNTDOWN).load(I64) - 1)
        with function.when(self.item(_REPORT).differs(self.held(None))):
            function.call("py.PyObject_SetAttr", I32, self.held(latest), self.held("trace"), self.item(_REPORT))
        self._run(function.call("py.PyLong_AsLongLong", I64, (arguments + 16).load(POINTER)))
        function.place(self.declined)
        self.release(self.inputs)
        otherwise, rest = (arguments + 8).load(POINTER), arguments + 8 * _OWN_ARGUMENTS
        function.finish(self.api("PyObject_Vectorcall", otherwise, rest, count - _OWN_ARGUMENTS, keywords))
        function.place(self.failed)
        self.release(self.inputs)
        function.finish(function.null)

    def _bind(self, arguments: Register, count: Register, keywords: Register) -> None:
        function, parameters = self.function, self.definition.parameters
        given = arguments.load(POINTER)
        is_direct, owner = self.has_class(given, FunctionType), Slot(function, POINTER)
        with function.when(is_direct):
            owner.set(self.retain(given))
        with function.when(~is_direct):
            owner.set(self.api("PyObject_CallNoArgs", given))
        self.owner = self.keep(owner.get())
        function.jump_if(~self.has_class(self.owner, FunctionType) | (count > len(parameters)), self.declined)
        named, used = Slot(function, I64, function.word(0)), Slot(function, I64, function.word(0))
        with function.when(~self.is_null(keywords)):
            named.set(function.call("py.PyTuple_Size", I64, keywords))
        for index, name in enumerate(parameters):
            value = Slot(function, POINTER, function.null)
            with function.when(count > index):
                value.set((arguments + 8 * (_OWN_ARGUMENTS + index)).load(POINTER))
            if index >= self.definition.code.co_posonlyargcount:
                with function.when(count <= index), function.count(0, named.get()) as at:
                    is_meant = self.api("PyTuple_GetItem", keywords, at).equals(self.held(sys.intern(name)))
                    with function.when(is_meant):
                        value.set((arguments + (count + at + _OWN_ARGUMENTS) * 8).load(POINTER))
                        used.set(used.get() + 1)
            with function.when(self.is_null(value.get())):
                value.set(self._default(len(parameters) - index))
            self.values[Named(name)] = self.keep(self.retain(value.get()))
        function.jump_if(used.get().differs(named.get()), self.declined)

    def _default(self, from_the_end: int) -> Register:
        function, defaults = self.function, self.api("PyFunction_GetDefaults", self.owner)
        function.jump_if(self.is_null(defaults), self.declined)
        position = function.call("py.PyTuple_Size", I64, defaults) - from_the_end
        function.jump_if(position < 0, self.declined)
        return self.api("PyTuple_GetItem", defaults, position)

    def _read(self, place: Place) -> Register:
        if place not in self.values:
            function, value = self.function, Slot(self.function, POINTER)
            value.set(self._read_quickly(place))
            with function.when(~self.is_null(value.get())):
                self.retain(value.get())
            with function.when(self.is_null(value.get()), rarely=True):
                if isinstance(place, Derived) and not isinstance(place, SharedName) and place.parent in self.values:
                    value.set(self.call(place.step, self.values[place.parent]))
                else:
                    value.set(self.call(functools.partial(self.helpers.read, place), self.inputs))
            self.values[place] = self.keep(value.get())
        return self.values[place]

    def _read_quickly(self, place: Place) -> Register:
        """Return a borrowed reference, or null if Python must look. An owner has passed its own guard by now."""
        function, free = self.function, self.definition.code.co_freevars
        match place:
            case Named(name) if name in free:
                cell = self.api("PyTuple_GetItem", self.api("PyFunction_GetClosure", self.owner), free.index(name))
                return self.release(self.api("PyCell_Get", cell))
            case Named(name) if name not in self.definition.local_names and name.isidentifier():
                return self._global(self.owner, name)
            case Fixed(fixed):
                return self.held(fixed)
            case Inherited(Fixed(cls), name):
                found = self.api("_PyType_Lookup", self.held(cls), self.held(sys.intern(name)))
                return self.is_null(found).select(self.held(MISSING), found)
            case Attribute(Fixed(module), name):
                return self.api("PyDict_GetItem", self.held(vars(module)), self.held(name))
            case FunctionGlobal(parent, name) if parent in self.values:
                return self._global(self.values[parent], name)
            case SharedName(parent, None) if parent in self.values:
                own, other = (self.api("PyFunction_GetGlobals", each) for each in (self.owner, self.values[parent]))
                return own.equals(other).select(self.held("globals"), self.held(None))
        return function.null

    def _global(self, owner: Register, name: str) -> Register:
        function, key = self.function, self.held(name)
        value = Slot(function, POINTER, self.api("PyDict_GetItem", self.api("PyFunction_GetGlobals", owner), key))
        with function.when(self.is_null(value.get())):
            builtins = self.release(self.api("PyObject_GetAttr", owner, self.held("__builtins__")))
            value.set(self.api("PyDict_GetItem", builtins, key))
        return value.get()

    def _check(self, guard: Guard) -> None:
        function, value, passed = self.function, self._read(guard.place), self.function.label()
        for tag, check in guard.checkers:
            type_, is_sure, unsure, other = guard.types[tag], function.label(), function.label(), function.label()
            self._test(value, type_ if tag else UNKNOWN, unsure)
            function.jump(is_sure)
            function.place(unsure)
            if not isinstance(type_, ScalarType):
                self.may_have_views.set(1)
                function.jump_if(~self.answers(False, _fails, self.held(check), value), other)
                function.jump(is_sure)
            function.jump(other)
            function.place(is_sure)
            if guard.slot is not None:
                self.put(guard.slot, self.call(boxing.as_tuples, value) if guard.converts else self.retain(value))
                self.put(guard.slot + 1, self.retain(self.held(tag)))
            function.jump(passed)
            function.place(other)
        function.jump(self.declined)
        function.place(passed)

    def _test(self, value: Register, type_: Type, unsure: str) -> None:
        """Go on only if the value has the type. For a scalar type, that is the whole test."""
        function = self.function

        def require(condition: Register) -> None:
            function.jump_if(~condition, unsure)

        match type_:
            case ScalarType():
                require(self.has_class(value, type_.cls))
                if type_ == INT:
                    require(boxing.fits_a_word(value))
            case ConstantType():
                require(value.equals(self.held(type_.value)))
            case ObjectType():
                require(self.has_class(value, type_.cls))
                if type_.code:
                    require(self.api("PyFunction_GetCode", value).equals(self.held(type_.code)))
            case TupleType(is_list=False):
                require(self.has_class(value, tuple))
                require(function.call("py.PyTuple_Size", I64, value).equals(len(type_.items)))
                for index, item in enumerate(type_.items):
                    self._test(self.api("PyTuple_GetItem", value, index), item, unsure)
            case ContainerType() if type_.cls is not dict:
                require(self.has_class(value, type_.cls))
                if type_.item != ANY:
                    with function.when(function.call("py.PyList_Size", I64, value) > 0):
                        self._test(self.api("PyList_GetItem", value, 0), type_.item, unsure)
            case ArrayType() if type_.layout.order == "C" and type_.layout.contiguous:
                require(self.has_class(value, np.ndarray))
                require((value + inside.DESCRIPTOR).load(POINTER).equals(self.held(type_.dtype)))
                require((value + inside.RANK).load(I32).equals(type_.ndim))
                require(((value + inside.FLAGS).load(I32) & _PLAIN_ARRAY).equals(_PLAIN_ARRAY))
                self.may_have_views.set(self.may_have_views.get() | (value + inside.BASE).load(I64).differs(0))
                for axis, size in enumerate(type_.shape):  # The stride of a shorter axis may be anything.
                    length = ((value + inside.SHAPE).load(POINTER) + 8 * axis).load(I64)
                    require(length > 1 if size is None else (length > 1) & length.equals(size))
            case _ if type_ != UNKNOWN:
                function.jump(unsure)

    def _settings(self) -> list[Register]:
        function, settings = self.function, Slot(self.function, POINTER)
        is_known = self.context_value(inside.error_state()).equals(self.item(_ERROR_STATE))
        with function.when(is_known):
            settings.set(self.retain(self.item(_SETTINGS)))
        with function.when(~is_known):
            settings.set(self.call(self.helpers.settings))
        function.jump_if(self.keep(settings.get()).equals(self.held(None)), self.declined)
        return [self.api("PyTuple_GetItem", settings.get(), index) for index in range(3)]

    @contextmanager
    def _raising(self, state: Register) -> Iterator[None]:
        """The island's calls to NumPy must raise where they would warn. Its exception waits in `error` meanwhile."""
        function, variable = self.function, self.held(inside.error_state())
        token = self.keep(self.api("PyContextVar_Set", variable, state)) if self.compiled.lowered.calls_python else None
        yield
        parts = [self.error + 8 * index for index in range(3)]
        function.call("py.PyErr_Fetch", None, *parts)
        if token is not None:
            function.call("py.PyContextVar_Reset", I32, variable, token)

    def _run(self, threads: Register) -> None:
        function, lowered = self.function, self.compiled.lowered
        *numbers, raising = self._settings()
        mask, depth = (function.call("py.PyLong_AsLongLong", I64, each) for each in numbers)
        blank = self.held([MISSING] * (FIRST_OUTPUT + self.compiled.slots))
        outputs = self.keep(self.api("PyList_GetSlice", blank, 0, I64.highest))
        types = (type_ for members in lowered.members.values() for type_ in members.values())
        has_views = any(isinstance(leaf, ArrayType) for type_ in types for leaf in leaves(type_))
        views = self.keep(self.api("PyDict_New")) if has_views or lowered.calls_python else function.null
        poll = self.api("PyMethod_New", self.held(self.helpers.poll), self.inputs)  # The list must not own it.
        function.jump_if(self.is_null(poll), self.failed, rarely=True)
        self.error, started = function.buffer(24), system.nanoseconds(function)
        with self._raising(raising):
            objects = self.inputs, outputs, self.held(lowered.helpers), poll, views
            function.call(self.word(ISLAND).load(POINTER), None, 0, mask, threads, depth, I64.highest, *objects)
        self.release(poll)
        self._return(outputs, started)
        error = Slot(function, POINTER, self.held(None))
        cls, value, traceback = (self.error + 8 * index for index in range(3))
        with function.when(~self.is_null(cls.load(POINTER))):
            function.call("py.PyErr_NormalizeException", None, cls, value, traceback)
            with function.when(~self.is_null(traceback.load(POINTER))):
                function.call("py.PyException_SetTraceback", I32, value.load(POINTER), traceback.load(POINTER))
            error.set(value.load(POINTER))
        result = self.call(self.helpers.finish, self.inputs, self.retain(outputs), error.get())
        for pointer in outputs, cls.load(POINTER), value.load(POINTER), traceback.load(POINTER), self.inputs:
            self.release(pointer)
        function.finish(result)

    def _return(self, outputs: Register, started: Register) -> None:
        """Leave with the result, if the island has returned one that Python need not rebuild."""
        function, lowered, returned = self.function, self.compiled.lowered, Exit(Cause.RETURNED)
        result = next((each for each in lowered.members if each.name == RESULT and each.place), None)
        if result is None or returned not in lowered.exits or any(map(has_records, lowered.members[result].values())):
            return
        items = (outputs + inside.LIST_ITEMS).load(POINTER)
        with function.when(self.is_null(self.error.load(POINTER))):
            number, work = (
                function.call("py.PyLong_AsLongLong", I64, (items + 8 * at).load(POINTER)) for at in (EXIT, WORK_DONE)
            )
            with function.when(number.equals(lowered.exits.index(returned))):
                for index, more in (CALLS, 1), (NANOSECONDS, system.nanoseconds(function) - started), (WORK, work):
                    self.word(index).store(self.word(index).load(I64) + more)
                value = self.retain((items + 8 * (FIRST_OUTPUT + lowered.slot_of(result))).load(POINTER))
                self.release(self.inputs)
                function.finish(value)


def _fails(check: Callable[[object], bool], value: object) -> bool:
    """A check may give NumPy's own bool."""
    return not check(value)
