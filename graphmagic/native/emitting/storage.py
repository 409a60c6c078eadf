"""Where a variable, or the result of a branch, is kept in native code."""

import collections
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graphmagic.ir.graph import Variable
from graphmagic.ir.types import ArrayType, Type, leaves, merge
from graphmagic.machine.function import Function, Slot
from graphmagic.machine.registers import FLAG, I64, POINTER, Kind, Operand, Register
from graphmagic.native.emitting.emitter import SHARED, Emitter
from graphmagic.native.emitting.values import (
    Choice,
    Items,
    LoweredValue,
    Memory,
    expect,
    from_words,
    storage_key,
    to_words,
    word_kinds,
)
from graphmagic.native.runtime import memory, objects


@dataclass
class Member:
    type: Type
    tag: int
    slots: list[Slot]


class _SharedSlot(Slot):
    def __init__(self, function: Function, kind: Kind, locate: Callable[[], Register]) -> None:
        self.function, self.kind, self.locate = function, kind, locate

    def get(self) -> Register:
        return self.locate().load(self.kind)

    def set(self, value: Operand) -> None:
        self.locate().store(value if isinstance(value, Register) else self.function.constant(self.kind, value))


class Storage:
    """Has words for each type that it ever holds, and a tag that says which. Tag 0 means that Python has the value."""

    def __init__(self, emitter: Emitter, *, is_input: bool = False) -> None:
        self.emitter, self.function, self.is_input = emitter, emitter.function, is_input
        self.members: dict[Hashable, Member] = {}
        self.owners: list[int] = []
        self.is_ever_assigned = False
        with self.function.on_entry():
            self.tag, self.is_changed = Slot(self.function, I64, 0), Slot(self.function, FLAG, 0)

    def member(self, type_: Type) -> Member:
        key = storage_key(type_)
        if key not in self.members:
            is_steady = self.is_input or isinstance(type_, ArrayType)
            slots = [Slot(self.function, kind, is_steady=is_steady) for kind in word_kinds(type_)]
            self.members[key] = Member(type_, len(self.members) + 1, slots)
        member = self.members[key]
        member.type = merge(member.type, type_) or member.type
        return member

    def read(self, type_: Type, *, checked: bool = False) -> LoweredValue:
        held = [self.member(each) for each in type_.members]
        if checked:
            is_other = self.function.flag(True)
            for member in held:
                is_other &= self.tag.get().differs(member.tag)
            self.emitter.leave_if(is_other)
        values = [
            (each, from_words(each, iter([slot.get() for slot in member.slots])))
            for each, member in zip(type_.members, held, strict=True)
        ]
        if len(values) == 1:
            return values[0][1]
        index = self.function.word(0)
        for position, member in list(enumerate(held))[1:]:
            index = self.tag.get().equals(member.tag).select(position, index)
        return Choice(index, values)

    def write(self, type_: Type, value: LoweredValue) -> None:
        """Set the words. Something else keeps the value's objects alive, unless `own` follows."""
        alternatives = value.members if isinstance(value, Choice) else [(type_, value)]
        tag: Register | None = None
        for index, (each, alternative) in enumerate(alternatives):
            member = self.member(each)
            for slot, word in zip(member.slots, to_words(alternative), strict=True):
                slot.set(word)
            tag = (
                self.function.word(member.tag)
                if tag is None
                else expect(Choice, value).holds(index).select(member.tag, tag)
            )
        assert tag is not None
        self.tag.set(tag)

    def own(self, references: list[Register]) -> None:
        while len(self.owners) < len(references):
            self.owners.append(self.emitter.variables.add())
        for index, owner in enumerate(self.owners):
            reference = references[index] if index < len(references) else self.function.null
            address = self.emitter.variables.address(owner)
            if ArrayType not in self._classes:
                objects.put(self.function, self.emitter.graveyard, address, reference)
            else:
                self.emitter.replace(address, reference)

    @property
    def _classes(self) -> set[type]:
        return {type(leaf) for member in self.members.values() for each in leaves(member.type) for leaf in each.members}

    def spare_array(self, type_: ArrayType) -> tuple[Register, Memory]:
        """Return whether the variable holds an array of this fixed shape that nothing else can see, and that array."""
        member, function = self.member(type_), self.function
        words = [slot.get() for slot in member.slots]
        array, is_spare = expect(Memory, from_words(type_, iter(words))), Slot(function, FLAG, 0)
        matches = self.tag.get().equals(member.tag) & array.number.equals(0)
        for word, size in zip(words[4:], array.shape, strict=False):
            matches &= word.equals(size)
        with function.when(self.is_changed.get()), function.when(matches):
            is_spare.set(memory.is_unshared(array.owner))
        return is_spare.get(), array

    def assign(self, type_: Type, value: LoweredValue, references: list[Register]) -> None:
        self.write(type_, value)
        self.own(references)
        self.is_changed.set(1)
        self.is_ever_assigned = True

    def clear(self) -> None:
        self.own([])
        self.tag.set(0)
        self.is_changed.set(0)

    @contextmanager
    def holding(self, member: Member) -> Iterator[LoweredValue]:
        """Write code that runs if this member is the one held."""
        with self.function.when(self.tag.get().equals(member.tag)):
            yield from_words(member.type, iter([slot.get() for slot in member.slots]))


def chosen_item(emitter: Emitter, items: LoweredValue, position: Register, type_: Type) -> LoweredValue:
    """Return the item of a tuple at a position that is only known at run time."""
    assert isinstance(items, Items)
    chosen = Storage(emitter)
    for index, (each, value) in enumerate(zip(items.type.items, items.items, strict=True)):
        with emitter.function.when(position.equals(index)):
            chosen.write(each, value)
    return chosen.read(type_)


class SharedVariables:
    """The words of the variables that an island and its recursive functions both use. They start as zeros."""

    def __init__(self) -> None:
        self.offsets: dict[Hashable, int] = {}
        self.members: dict[Variable, dict[Hashable, tuple[Type, int]]] = collections.defaultdict(dict)
        self.owner_counts: collections.Counter[Variable] = collections.Counter()
        self.assigned: set[Variable] = set()

    def address(self, emitter: Emitter, *key: Hashable) -> Register:
        return (emitter.context + SHARED).load(POINTER) + self.offsets.setdefault(key, 8 * len(self.offsets))


class SharedStorage(Storage):
    """Any call may change it, so each read checks its tag."""

    def __init__(self, emitter: Emitter, variable: Variable, shared: SharedVariables) -> None:
        super().__init__(emitter)
        self.variable, self.shared = variable, shared
        self.tag, self.is_changed = self._slot(I64, "tag"), self._slot(FLAG, "is_changed")

    def _slot(self, kind: Kind, *key: Hashable) -> Slot:
        return _SharedSlot(self.function, kind, lambda: self.shared.address(self.emitter, self.variable, *key))

    def member(self, type_: Type) -> Member:
        key, known = storage_key(type_), self.shared.members[self.variable]
        earlier, tag = known.get(key, (type_, len(known) + 1))
        known[key] = merge(earlier, type_) or earlier, tag
        slots = [self._slot(kind, tag, index) for index, kind in enumerate(word_kinds(type_))]
        self.members[key] = Member(known[key][0], tag, slots)
        return self.members[key]

    def catch_up(self) -> None:
        """Take on what the other functions have done with it."""
        self.is_ever_assigned = self.variable in self.shared.assigned
        for type_, _ in list(self.shared.members[self.variable].values()):
            self.member(type_)

    def read(self, type_: Type, *, checked: bool = False) -> LoweredValue:
        return super().read(type_, checked=True)

    def own(self, references: list[Register]) -> None:
        count = self.shared.owner_counts[self.variable] = max(self.shared.owner_counts[self.variable], len(references))
        for index in range(count):
            reference = references[index] if index < len(references) else self.function.null
            self.emitter.replace(self.shared.address(self.emitter, self.variable, "owner", index), reference)

    def assign(self, type_: Type, value: LoweredValue, references: list[Register]) -> None:
        super().assign(type_, value, references)
        self.shared.assigned.add(self.variable)
