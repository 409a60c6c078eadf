"""What the rewrite to the value form knows about each value of the old graph."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from graphmagic.ir.graph import Constant, Node, Value
from graphmagic.ir.observed import fields_of
from graphmagic.ir.types import ArrayType, ConstantType, TupleType, Type, is_numeric, join, shape_of
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import unpack
from graphmagic.primitives.symbols import to_symbol, write
from graphmagic.primitives.table import Primitive
from graphmagic.transforms.value_form.aliases import Reference, Unusable
from graphmagic.transforms.value_form.control import common_type, convert, keep_sizes
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.flow import Flow
from graphmagic.transforms.value_form.paths import Group, Item


def _settled(type_: Type) -> Type | None:
    """Return a type without unions that holds every value of this one."""
    members = type_.members
    tuples = [each for each in members if isinstance(each, TupleType)]
    if len(tuples) == len(members) and len({len(each.items) for each in tuples}) == 1:
        columns = zip(*(each.items for each in tuples), strict=True)
        items = [_settled(functools.reduce(join, column)) for column in columns]
        return None if None in items else TupleType(tuple(filter(None, items)), tuples[0].is_list)
    return common_type(*members) or (type_ if len(members) == 1 else None)


def numeric_leaves(type_: Type) -> list[Type]:
    if isinstance(type_, TupleType):
        return [leaf for item in type_.items for leaf in numeric_leaves(item)]
    return [type_] if is_numeric(type_) else []


class Items(Flow):
    """An item is a Value of the new graph, a Reference to an array, a Group, or Unusable."""

    def refuse(self, sentence: str) -> TransformError:
        return TransformError((self.writer.span, sentence))

    def adopt(self, value: Value, **memory: Any) -> Item:
        if isinstance(value.type, TupleType):
            items = tuple(self.adopt(item, **memory) for item in unpack(self.writer, value))
            return Group(list if value.type.is_list else tuple, items)
        if isinstance(value, Constant) and type(value.value) in (range, slice):
            return Group(type(value.value), tuple(map(constant, fields_of(value.value) or ())))
        return self.path.memory.allocate(value, **memory) if isinstance(value.type, ArrayType) else value

    def usable(self, item: Item) -> Any:
        if isinstance(item, Unusable):
            raise self.refuse(item.sentence)
        return item

    def value(self, item: Any) -> Value:
        if isinstance(item, Group):
            return self.writer.apply(item.cls.__name__, *map(self.value, item.items))
        return self.usable(self.path.memory.read(item) if isinstance(item, Reference) else item)

    def symbol(self, item: Item) -> Any:
        return to_symbol(self.writer, self.value(item))

    def apply(self, node: Node, *operands: Any) -> Item:
        assert isinstance(node.operation, Primitive)
        inputs = [self.value(operand) for operand in operands]
        result = write(self.writer, node.operation, inputs, node.attributes)
        if not isinstance(result.type, ArrayType):
            return self.adopt(result)
        if node.outputs and all(a.type == b.type for a, b in zip(inputs, node.inputs, strict=True)):
            keep_sizes(self.writer, result, shape_of(node.output.type))
        return self.path.memory.hold(node, list(operands), inputs, result)

    def either(self, test: Value, *choices: object) -> Any:
        def give(choice: Any) -> None:
            item = choice()
            self.path.slots[test] = item

        self.fork(test, *(functools.partial(give, choice) for choice in choices))
        return self.path.slots.pop(test)

    def signature(self, name: str, values: Sequence[Value]) -> TupleType:
        types = [_settled(value.type) for value in values]
        for value, type_ in zip(values, types, strict=True):
            if type_ is None:
                raise self.refuse(f"`{name}` takes or gives {value.type}. Give it one type and rank on every path.")
        return TupleType(tuple(filter(None, types)))

    def numeric_items(self, type_: Type, item: Item) -> list[Any]:
        """Return the item for each of `numeric_leaves(type_)`."""
        if isinstance(type_, TupleType):
            pairs = zip(type_.items, self.usable(item).items, strict=True)
            return [each for pair in pairs for each in self.numeric_items(*pair)]
        return [item] if is_numeric(type_) else []

    def ungroup(self, type_: Type, item: Item) -> list[Value]:
        pairs = zip(self.numeric_items(type_, item), numeric_leaves(type_), strict=True)
        return [convert(self.writer, self.value(each), leaf) for each, leaf in pairs]

    def regroup(self, type_: Type, values: Iterator[Value], **memory: object) -> Any:
        if isinstance(type_, TupleType):
            items = tuple(self.regroup(each, values, **memory) for each in type_.items)
            return Group(list if type_.is_list else tuple, items)
        if isinstance(type_, ConstantType):
            return Constant(type_, None, type_.value)
        if not is_numeric(type_):
            return Unusable(f"A {type_} cannot be passed to or from a recursive function here.")
        return self.adopt(next(values), **memory)
