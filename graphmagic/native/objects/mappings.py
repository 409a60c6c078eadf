"""Lowers the operations on dicts, and on the attributes of instances."""

import sys

from graphmagic.ir import object_operations as operations
from graphmagic.ir.graph import Node
from graphmagic.ir.places import class_attribute
from graphmagic.ir.types import BOOL, STR, ContainerType, ObjectType
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import I32, I64, POINTER, Register
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Choice, Known, LoweredValue, Reference, Scalar
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.objects import references
from graphmagic.native.objects.references import answer, borrowed, new_reference, stand_in
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, Write
from graphmagic.native.runtime import comparing, objects
from graphmagic.native.runtime.support import is_null

RULES = Rules()


def _slot_of(emitter: Emitter, table: Reference, key: LoweredValue) -> Register:
    slot = comparing.find(emitter.function, table.pointer, stand_in(emitter, key))
    answer(emitter, slot.to(I64))
    return slot


def _contents(function: Function, slot: Register) -> Register:
    value = Slot(function, POINTER, function.null)
    with function.when(~is_null(slot)):
        value.set(slot.load(POINTER))
    return value.get()


@RULES.lowers(operations.FIND)
def _find(arithmetic: Arithmetic, node: Node, table: Reference, key: LoweredValue) -> Reference:
    slot = _slot_of(arithmetic.emitter, table, key)
    if node.attributes["must_exist"]:
        arithmetic.emitter.leave_if(is_null(slot))
    return borrowed(
        arithmetic.emitter,
        node,
        slot.load(POINTER) if node.attributes["must_exist"] else _contents(arithmetic.function, slot),
    )


@RULES.lowers(operations.IS_FOUND)
def _is_found(arithmetic: Arithmetic, node: Node, found: Reference) -> Scalar:
    return Scalar(BOOL, ~is_null(found.pointer))


def _insert(emitter: Emitter, table: Reference, key: LoweredValue, value: LoweredValue) -> None:
    objects.insert(emitter.function, table.pointer, new_reference(emitter, key), new_reference(emitter, value))


def _is_untracked(value: LoweredValue) -> bool:
    """A dict must be told of a value that the garbage collector follows."""
    if isinstance(value, Choice):
        return all(_is_untracked(member) for _, member in value.members)
    return isinstance(value, Scalar) or (isinstance(value, Reference) and value.type == STR)


@RULES.lowers(operations.PUT)
def _put(arithmetic: Arithmetic, node: Node, table: Reference, key: LoweredValue, value: LoweredValue) -> Write:
    emitter, function, is_alone = arithmetic.emitter, arithmetic.function, arithmetic.emitter.is_last_effect
    slot = _slot_of(emitter, table, key)
    for each in key, value:
        references.kept_for_a_write(emitter, each)

    def write() -> None:
        if is_alone and _is_untracked(value):
            with function.when(~is_null(slot)):
                references.replace(emitter, slot, value)
            with function.when(is_null(slot)):
                _insert(emitter, table, key, value)
            return
        old = _contents(function, slot if is_alone else comparing.find(function, table.pointer, stand_in(emitter, key)))
        emitter.hold(emitter.retain(old))
        _insert(emitter, table, key, value)

    return write


@RULES.lowers(operations.PUT_IF_ABSENT)
def _put_if_absent(
    arithmetic: Arithmetic, node: Node, table: Reference, key: LoweredValue, value: LoweredValue, found: Reference
) -> Known:
    with arithmetic.function.when(is_null(found.pointer)):
        _insert(arithmetic.emitter, table, key, value)
    return Known(None)


class _Attribute:
    """Where the instances of a class keep one attribute: at an offset, among their values, or only Python knows."""

    def __init__(self, emitter: Emitter, node: Node, instance: Reference) -> None:
        assert isinstance(instance.type, ObjectType | ContainerType)
        cls, name = instance.type.cls, sys.intern(node.attributes["name"])
        self.emitter, self.instance, self.name = emitter, instance.pointer, name
        self.offset = layouts.field_offset(cls, class_attribute(cls, name))
        self.keys = None if self.offset else layouts.shared_keys(cls)
        self.index = self.keys.names.index(name) if self.keys and name in self.keys.names else None

    def read(self) -> Register:
        """Return null if it has none."""
        function = self.emitter.function
        if self.offset:
            return (self.instance + self.offset).load(POINTER)
        if self.index is not None:
            return objects.attribute(function, self.instance, self.index, self.emitter.helper(self.name))
        value, may_have_it = Slot(function, POINTER, function.null), function.flag(True)
        if self.keys:
            keys = (self.emitter.helper(self.keys.table) + layouts.DICT_KEYS).load(POINTER)
            has_grown = (keys + layouts.ENTRY_COUNT).load(I64).differs(len(self.keys.names))
            may_have_it = has_grown | is_null(objects.values_of(function, self.instance))
        with function.when(may_have_it):
            value.set(objects.look_up_attribute(function, self.instance, self.emitter.helper(self.name)))
        return value.get()

    def write(self, value: LoweredValue, *, is_new: bool = False) -> None:
        emitter, function, done = self.emitter, self.emitter.function, self.emitter.function.label()
        if self.offset and is_new:
            objects.put(function, emitter.graveyard, self.instance + self.offset, new_reference(emitter, value))
            return
        if not is_new and (self.offset or self.index is not None):
            absent = function.label()
            start = self.instance if self.offset else objects.values_of(function, self.instance)
            function.jump_if(is_null(start), absent, rarely=True)
            slot = start + (self.offset or 8 * (self.index or 0))
            function.jump_if(is_null(slot.load(POINTER)), absent, rarely=True)
            references.replace(emitter, slot, value)
            function.jump(done)
            function.place(absent)
        arguments = self.instance, emitter.helper(self.name), new_reference(emitter, value)
        if is_new:
            function.call("py.PyObject_GenericSetAttr", I32, *arguments)
            function.call("py.Py_DecRef", None, arguments[-1])
        else:
            objects.set_attribute(function, emitter.graveyard, *arguments)
        function.place(done)


@RULES.lowers(operations.ATTRIBUTE)
def _attribute(
    arithmetic: Arithmetic, node: Node, instance: Reference, shared: LoweredValue | None = None
) -> Reference:
    emitter = arithmetic.emitter
    value = Slot(emitter.function, POINTER, own := _Attribute(emitter, node, instance).read())
    if shared is None:
        emitter.leave_if(is_null(own))
        return borrowed(emitter, node, own)
    with emitter.function.when(is_null(own)):
        value.set(references.pointer_of(emitter, shared))
    return borrowed(emitter, node, value.get())


@RULES.lowers(operations.LACKS_ATTRIBUTE)
def _lacks_attribute(arithmetic: Arithmetic, node: Node, instance: Reference) -> Known:
    arithmetic.emitter.leave_if(~is_null(_Attribute(arithmetic.emitter, node, instance).read()))
    return Known(None)


@RULES.lowers(operations.SET_ATTRIBUTE)
def _set_attribute(arithmetic: Arithmetic, node: Node, instance: Reference, value: LoweredValue) -> Write:
    attribute = _Attribute(arithmetic.emitter, node, instance)
    references.kept_for_a_write(arithmetic.emitter, value)
    return lambda: attribute.write(value)


@RULES.lowers(operations.COUNT)
def _count(arithmetic: Arithmetic, node: Node, owner: Reference, offset: Scalar) -> Known:
    (owner.pointer + offset.register).store((owner.pointer + offset.register).load(I64) + 1)
    return Known(None)


@RULES.lowers(operations.INITIALISE)
def _initialise(arithmetic: Arithmetic, node: Node, instance: Reference, value: LoweredValue) -> Known:
    _Attribute(arithmetic.emitter, node, instance).write(value, is_new=True)
    return Known(None)
