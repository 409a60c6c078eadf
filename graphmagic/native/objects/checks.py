"""Lowers the tests of an object's type, identity and order."""

import operator

from graphmagic.ir import object_operations as operations
from graphmagic.ir.graph import Node
from graphmagic.ir.types import BOOL, STR
from graphmagic.machine.registers import POINTER, Register
from graphmagic.native.emitting import narrowing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Character, Known, LoweredValue, Memory, Reference, Scalar, arrays_in
from graphmagic.native.objects.references import answer, pointer_of, stand_in
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules
from graphmagic.native.runtime import comparing, objects

RULES = Rules()
_RELATIONS = {"eq": Register.equals, "ne": Register.differs}


@RULES.lowers(operations.NARROW)
def _narrow(arithmetic: Arithmetic, node: Node, unchecked: Reference) -> LoweredValue:
    emitter, function = arithmetic.emitter, arithmetic.function
    mismatch, done = function.label(), function.label()
    value = narrowing.narrow(emitter, node.output.type, unchecked.pointer, mismatch)
    function.jump_around(mismatch, done, lambda: _leave(arithmetic, node, unchecked))
    for array in arrays_in(value):  # Its memory is read later, and may be written in place.
        assert isinstance(array, Memory)
        emitter.hold(emitter.retain(array.owner))
    return value


@RULES.lowers(operations.LEAVE)
def _leave(arithmetic: Arithmetic, node: Node, surprise: Reference | None = None) -> Known:
    emitter = arithmetic.emitter
    if surprise:
        objects.note_surprise(
            emitter.function, emitter.outputs, emitter.helper(node.attributes["keys"]), surprise.pointer
        )
    assert emitter.exit
    emitter.function.jump(emitter.exit)
    return Known(None)


@RULES.lowers(operations.IS)
def _is(arithmetic: Arithmetic, node: Node, a: LoweredValue, b: LoweredValue) -> Scalar:
    return Scalar(BOOL, pointer_of(arithmetic.emitter, a).equals(pointer_of(arithmetic.emitter, b)))


@RULES.lowers(operations.REQUIRE_SAME)
def _require_same(arithmetic: Arithmetic, node: Node, a: Reference, b: Reference) -> Known:
    arithmetic.emitter.leave_if(a.pointer.differs(b.pointer))
    return Known(None)


def _code_of(emitter: Emitter, value: LoweredValue) -> Register | None:
    if isinstance(value, Known) and type(value.value) is str and len(value.value) == 1:
        return emitter.function.word(ord(value.value))
    return value.code if isinstance(value, Character) else None


def _is_text(value: LoweredValue) -> bool:
    return type(value.value) is str if isinstance(value, Known) else isinstance(value, Reference) and value.type == STR


@RULES.lowers(operations.COMPARE)
def _compare(arithmetic: Arithmetic, node: Node, a: LoweredValue, b: LoweredValue) -> Scalar:
    emitter, relation = arithmetic.emitter, node.attributes["relation"]
    holds = _RELATIONS.get(relation) or getattr(operator, relation)
    if (first := _code_of(emitter, a)) is not None and (second := _code_of(emitter, b)) is not None:
        return Scalar(BOOL, holds(first, second))
    pair = stand_in(emitter, a), stand_in(emitter, b)
    if relation in _RELATIONS and _is_text(a) and _is_text(b):
        return Scalar(BOOL, holds(objects.is_same_text(emitter.function, *pair), 1))
    order = comparing.compare(
        emitter.function, *pair, emitter.function.flag(relation not in _RELATIONS), objects.DEEPEST_CHECK
    )
    return Scalar(BOOL, holds(answer(emitter, order), 0))


@RULES.lowers(operations.REQUIRE_PLAIN)
def _require_plain(arithmetic: Arithmetic, node: Node, value: LoweredValue) -> Known:
    emitter, depth = arithmetic.emitter, arithmetic.function.word(objects.DEEPEST_CHECK).to(POINTER)
    emitter.leave_if(comparing.is_not_plain(emitter.function, pointer_of(emitter, value), depth).differs(0))
    return Known(None)
