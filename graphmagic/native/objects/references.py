"""What the rules for objects have in common: pointers to values, and putting a value where another was."""

from collections.abc import Callable

from graphmagic.ir.graph import Node
from graphmagic.ir.types import BOOL, FLOAT, INT, ReferenceType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I64, POINTER, Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Choice, Items, Known, LoweredValue, Reference, Scalar
from graphmagic.native.host import object_layouts as layouts
from graphmagic.native.runtime import comparing, objects

_NEVER_FREED = 1 << 20  # As a count of references.


def reference(node: Node, pointer: Register) -> Reference:
    assert isinstance(node.output.type, ReferenceType)
    return Reference(node.output.type, pointer)


def borrowed(emitter: Emitter, node: Node, pointer: Register) -> Reference:
    return reference(node, emitter.borrow(pointer))


def pointer_of(emitter: Emitter, value: LoweredValue) -> Register:
    """Return a real object, which lives until the end of the statement."""
    if isinstance(value, Reference):
        return value.pointer
    return emitter.pointer_to(value.value) if isinstance(value, Known) else emitter.hold(new_reference(emitter, value))


def new_reference(emitter: Emitter, value: LoweredValue) -> Register:
    return boxing.box(emitter, value, emitter.views)


def stand_in(emitter: Emitter, value: LoweredValue) -> Register:
    """Return what `comparing` can read in place of the object. Numbers and tuples are laid out on the stack."""
    function = emitter.function
    match value:
        case Scalar():
            is_real = value.type.dtype.kind == "f"
            cls = comparing.StandInInteger if value.type in (INT, BOOL) else value.type.cls
            return function.pack(
                [_NEVER_FREED, emitter.lasting(cls), value.register if is_real else value.register.to(I64)]
            )
        case Items():
            unhashed = [-1] * (layouts.TUPLE_ITEMS // 8 - 3)
            items = [stand_in(emitter, each) for each in value.items]
            return function.pack([_NEVER_FREED, emitter.lasting(tuple), len(items), *unhashed, *items])
        case Choice():
            chosen = Slot(function, POINTER)
            for index, (_, member) in enumerate(value.members):
                with function.when(value.holds(index)):
                    chosen.set(stand_in(emitter, member))
            return chosen.get()
    return pointer_of(emitter, value)


def kept_for_a_write(emitter: Emitter, value: LoweredValue) -> LoweredValue:
    """An earlier write of the same statement could free or reuse what the value was read from."""
    for owner in emitter.retain_owners(value) if not emitter.is_last_effect else ():
        emitter.hold(owner)
    return value


def replace(emitter: Emitter, slot: Register, value: LoweredValue) -> None:
    """Put a value in a slot that holds another."""
    function = emitter.function
    if isinstance(value, Choice):
        for index, (_, member) in enumerate(value.members):
            with function.when(value.holds(index)):
                replace(emitter, slot, member)
    elif isinstance(value, Scalar) and value.type in _REUSERS:
        _REUSERS[value.type](function, emitter.graveyard, slot, value.register)
    else:
        objects.put(function, emitter.graveyard, slot, new_reference(emitter, value))


def answer(emitter: Emitter, sure_or_not: Register) -> Register:
    emitter.leave_if(sure_or_not.equals(comparing.UNSURE))
    return sure_or_not


_REUSERS: dict[object, Callable[..., Register]] = {FLOAT: objects.put_float, INT: objects.put_integer}
