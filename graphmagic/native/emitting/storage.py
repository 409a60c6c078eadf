"""Where a variable, or the result of a branch, is kept in native code."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from graphmagic.ir.types import ArrayType, Type, merge
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, I64, Register
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import (
    Choice,
    LoweredValue,
    Memory,
    expect,
    from_words,
    storage_key,
    to_words,
    word_kinds,
)
from graphmagic.native.runtime import memory


@dataclass
class Member:
    type: Type
    tag: int
    slots: list[Slot]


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
            self.emitter.replace(self.emitter.variables.address(owner), reference)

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
