"""Lowers the operations on lists, tuples, deques, strings and bytes."""

import collections

from graphmagic.ir import object_operations as operations
from graphmagic.ir.graph import Node
from graphmagic.ir.heap import SETS
from graphmagic.ir.types import ANY, BOOL, BYTES, STR, ReferenceType, Type
from graphmagic.machine.registers import I64, POINTER, U8, Register
from graphmagic.native.emitting import boxing, views
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Character, Items, Known, LoweredValue, Reference, Scalar
from graphmagic.native.host import numpy_internals as inside
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.objects import references
from graphmagic.native.objects.references import answer, new_reference, reference, stand_in
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, Write
from graphmagic.native.runtime import comparing, heaps, objects
from graphmagic.native.runtime.support import is_null

RULES = Rules()


def _class(container: Reference) -> type:
    return getattr(container.type, "cls", object)


def _as_reference(emitter: Emitter, container: Reference | Known) -> Reference:
    return Reference(STR, emitter.helper(container.value)) if isinstance(container, Known) else container


def size_of(emitter: Emitter, container: Reference | Known) -> Register:
    container = _as_reference(emitter, container)
    return (container.pointer + (layouts.SET_SIZE if _class(container) in SETS else inside.LENGTH)).load(I64)


def _slot(sequence: Reference, position: Register) -> Register:
    start = sequence.pointer
    items = (start + inside.LIST_ITEMS).load(POINTER) if _class(sequence) is list else start + layouts.TUPLE_ITEMS
    return items + position * 8


def _character(emitter: Emitter, code: Register) -> Character:
    return Character(STR, objects.character(emitter.function, code), code)


def item_at(emitter: Emitter, container: Reference | Known, position: Register, type_: Type) -> LoweredValue:
    function, sequence = emitter.function, _as_reference(emitter, container)
    if sequence.type == STR:
        return _character(emitter, objects.code_point(function, sequence.pointer, position))
    if sequence.type == BYTES:
        return emitter.integer((sequence.pointer + layouts.BYTES_DATA + position).load(U8).to(I64))
    assert isinstance(type_, ReferenceType)
    if _class(sequence) is collections.deque:
        return Reference(
            type_, emitter.hold(function.call("py.PySequence_GetItem", POINTER, sequence.pointer, position))
        )
    return Reference(type_, emitter.borrow(_slot(sequence, position).load(POINTER)))


@RULES.lowers(operations.SIZE)
def _size(arithmetic: Arithmetic, node: Node, container: Reference) -> Scalar:
    return arithmetic.emitter.integer(size_of(arithmetic.emitter, container))


@RULES.lowers(operations.ITEM)
def _item(arithmetic: Arithmetic, node: Node, sequence: Reference | Known, index: Scalar) -> LoweredValue:
    emitter = arithmetic.emitter
    return item_at(emitter, sequence, views.checked_index(emitter, index, size_of(emitter, sequence)), node.output.type)


@RULES.lowers(operations.CODE_POINT)
def _code_point(arithmetic: Arithmetic, node: Node, text: Reference) -> Scalar:
    emitter = arithmetic.emitter
    if isinstance(text, Character):
        return emitter.integer(text.code)
    emitter.leave_if(size_of(emitter, text).differs(1))
    return emitter.integer(objects.code_point(emitter.function, text.pointer, 0))


@RULES.lowers(operations.CHARACTER)
def _chr(arithmetic: Arithmetic, node: Node, code: Scalar) -> Character:
    arithmetic.emitter.leave_if((code.register < 0) | (code.register > 0x10FFFF))
    return _character(arithmetic.emitter, code.register)


@RULES.lowers(operations.SLICE)
def _slice(arithmetic: Arithmetic, node: Node, container: Reference | Known, bounds: Items) -> Reference:
    emitter, sequence = arithmetic.emitter, _as_reference(arithmetic.emitter, container)
    first, count, _ = views.slice_of(emitter, bounds, size_of(emitter, sequence))
    cutters: dict[type, str] = {str: "PyUnicode_Substring", list: "PyList_GetSlice", tuple: "PyTuple_GetSlice"}
    cutter = cutters.get(_class(sequence), "PySequence_GetSlice")
    emitter.charge(count)
    return reference(
        node, _made(emitter, emitter.function.call(f"py.{cutter}", POINTER, sequence.pointer, first, first + count))
    )


def _made(emitter: Emitter, new: Register) -> Register:
    emitter.leave_if(is_null(new))
    return emitter.hold(new)


@RULES.lowers(operations.NEW_LIST)
def _new_list(arithmetic: Arithmetic, node: Node, *items: LoweredValue) -> Reference:
    return reference(
        node, arithmetic.emitter.hold(boxing.box_items(arithmetic.emitter, list, items, arithmetic.emitter.views))
    )


@RULES.lowers(operations.SET_ITEM)
def _set_item(arithmetic: Arithmetic, node: Node, items: Reference, index: Scalar, value: LoweredValue) -> Write:
    emitter = arithmetic.emitter
    position = views.checked_index(emitter, index, size_of(emitter, items))
    references.kept_for_a_write(emitter, value)
    return lambda: references.replace(emitter, _slot(items, position), value)


@RULES.lowers(operations.APPEND)
def _append(arithmetic: Arithmetic, node: Node, items: Reference, value: LoweredValue) -> Known:
    emitter = arithmetic.emitter
    emitter.leave_if(~objects.append(emitter.function, items.pointer, new_reference(emitter, value)))
    return Known(None)


@RULES.lowers(operations.CONTAINS)
def _contains(arithmetic: Arithmetic, node: Node, container: Reference | Known | Items, item: LoweredValue) -> Scalar:
    emitter, function = arithmetic.emitter, arithmetic.function
    whole = (
        Reference(ANY, stand_in(emitter, container))
        if isinstance(container, Items)
        else _as_reference(emitter, container)
    )
    pair = whole.pointer, stand_in(emitter, item)
    if _class(whole) in SETS:
        return Scalar(BOOL, answer(emitter, comparing.is_member(function, *pair)).differs(0))
    emitter.charge(size_of(emitter, whole))
    if whole.type == STR:
        return Scalar(BOOL, objects.has_text(function, *pair))
    return Scalar(BOOL, answer(emitter, comparing.is_item(function, *pair)).differs(0))


@RULES.lowers(operations.HEAP_PUSH)
def _heap_push(arithmetic: Arithmetic, node: Node, heap: Reference, value: LoweredValue) -> Known:
    emitter, function = arithmetic.emitter, arithmetic.function
    place = heaps.place_in_heap(function, heap.pointer, stand_in(emitter, value))
    emitter.leave_if(place < 0)
    emitter.leave_if(~heaps.push(function, heap.pointer, new_reference(emitter, value), place))
    return Known(None)


@RULES.lowers(operations.HEAP_POP)
def _heap_pop(arithmetic: Arithmetic, node: Node, heap: Reference) -> Reference:
    emitter = arithmetic.emitter
    emitter.leave_if(size_of(emitter, heap).equals(0))
    return reference(node, _made(emitter, heaps.pop(emitter.function, heap.pointer)))


@RULES.lowers(operations.BISECT)
def _bisect(arithmetic: Arithmetic, node: Node, sequence: Reference, wanted: LoweredValue) -> Scalar:
    emitter, is_left = arithmetic.emitter, arithmetic.function.flag(node.attributes["is_left"])
    place = heaps.bisect(emitter.function, sequence.pointer, stand_in(emitter, wanted), is_left)
    emitter.leave_if(place < 0)
    return emitter.integer(place)
