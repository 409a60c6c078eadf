"""What Python's syntax does to containers and text: displays, subscripts, `in`, comparisons and operators."""

import ast
import collections
import operator
from collections.abc import Callable

from graphmagic.frontend.core.operators import SPECIAL_NAMES
from graphmagic.frontend.islands.lessons import ANY_NAME
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.objects.access import (
    as_index,
    as_key,
    as_object,
    as_plain,
    class_of,
    evaluate,
    refusal,
)
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState
from graphmagic.ir import object_operations as objects
from graphmagic.ir.graph import Value
from graphmagic.ir.heap import DICTS, FACTORY, SETS, VALUE, VIEW_CLASSES, keys_of
from graphmagic.ir.nodes import Load
from graphmagic.ir.places import MISSING, Entry
from graphmagic.ir.types import (
    BOOL,
    BYTES,
    INT,
    NONE,
    STR,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ObjectType,
    RecordType,
    ScalarType,
    TupleType,
    Type,
)
from graphmagic.primitives.inference import constant, items_of
from graphmagic.primitives.structures import item_type

_SEQUENCES = (list, tuple, str, bytes)
_SET_OPERATORS = {ast.BitOr: operator.or_, ast.BitAnd: operator.and_, ast.Sub: operator.sub, ast.BitXor: operator.xor}


def is_container(type_: Type) -> bool:
    return isinstance(type_, ContainerType) or class_of(type_) in (str, bytes)


def size(builder: IslandState, container: Value) -> Value:
    if isinstance(container.type, ConstantType):
        return constant(len(container.type.value))
    if class_of(container.type) in VIEW_CLASSES.values():
        return evaluate(builder, len, [container], INT)
    if class_of(container.type) not in (str, bytes, *access.COLLECTIONS):
        raise refusal(container)
    return builder.emit(objects.SIZE, [container], INT).output


def dict_display(builder: IslandState, *parts: Value) -> Value:
    parts = tuple(access.with_real_lists(builder, each) for each in parts)
    result = access.new_container(
        builder, dict, [each.type for each in parts[::2]], [each.type for each in parts[1::2]]
    )
    pairs = [
        builder.apply("tuple", as_plain(builder, key), as_object(builder, value))
        for key, value in zip(parts[::2], parts[1::2], strict=True)
    ]
    return evaluate(builder, dict, [builder.apply("tuple", *pairs)] if pairs else [], result)


def set_display(builder: IslandState, *items: Value) -> Value:
    result = access.new_container(builder, set, [each.type for each in items])
    return evaluate(builder, set, [builder.apply("tuple", *(as_plain(builder, each) for each in items))], result)


def _is_slice(key: Value) -> bool:
    return isinstance(key.type, RecordType) and key.type.cls is slice


def _as_slice(builder: IslandState, key: Value) -> Value:
    bounds = [each if each.type == NONE else as_index(builder, each) for each in access.unpack(builder, key)]
    return builder.apply("slice", *bounds)


def _copy_of(type_: Type) -> Type:
    return (
        ContainerType(type_.cls, type_.origins)
        if isinstance(type_, ContainerType)
        else BYTES
        if type_ == BYTES
        else STR
    )


def subscript(builder: IslandState, container: Value, key: Value, call: Callable[[Value], Value]) -> Value:
    """`call` writes a call with no arguments, for the factory of a `defaultdict`."""
    cls = class_of(container.type)
    if cls in DICTS:
        return _look_up(builder, container, key, call)
    if cls in _SEQUENCES and _is_slice(key):
        if items_of(key)[2].type == NONE:
            return builder.emit(objects.SLICE, [container, _as_slice(builder, key)], _copy_of(container.type)).output
        operands = container, as_object(builder, _as_slice(builder, key))
        return evaluate(builder, operator.getitem, operands, _copy_of(container.type), visits_items=True)
    if cls not in (*_SEQUENCES, collections.deque):
        raise refusal(container)
    result = (
        AnyType(keys_of(container.type)) if isinstance(container.type, ContainerType) else item_type(container.type)
    )
    return builder.narrowed(builder.emit(objects.ITEM, [container, as_index(builder, key)], result).output)


def find(builder: IslandState, table: Value, key: Value, *, must_exist: bool = False) -> Value:
    assert isinstance(table.type, ContainerType)
    result = AnyType(keys_of(table.type, VALUE))
    return builder.emit(objects.FIND, [table, as_key(builder, key)], result, must_exist=must_exist).output


def is_found(builder: IslandState, found: Value) -> Value:
    return builder.emit(objects.IS_FOUND, [found], BOOL).output


def found_or(builder: IslandState, found: Value, default: Callable[[], Value]) -> Value:
    return builder.either(is_found(builder, found), lambda: builder.narrowed(found), default)


def _look_up(builder: IslandState, table: Value, key: Value, call: Callable[[Value], Value]) -> Value:
    held, name = table.type, getattr(key, "value", None)
    assert isinstance(held, ContainerType)
    if held.cls is collections.Counter:
        return found_or(builder, find(builder, table, key), lambda: constant(0))
    if held.cls is collections.defaultdict:

        def default() -> Value:
            factory = builder.emit(objects.ATTRIBUTE, [table], AnyType(keys_of(held, FACTORY)), name="default_factory")
            return access.for_each_member(
                builder,
                builder.narrowed(factory.output),
                lambda each: access.leave(builder) if each.type == NONE else call(each),
            )

        return set_default(builder, table, key, default)
    if held.place and type(name) is str and not builder.lessons.may_change(name):
        place = Entry(held.place, name, f"{held.place}[{name!r}]")
        if place.read(builder.scope) is not MISSING:
            return builder.read_unchanging(place)
    return builder.narrowed(find(builder, table, key, must_exist=True))


def set_default(builder: IslandState, table: Value, key: Value, default: Callable[[], Value]) -> Value:
    found = find(builder, table, key)

    def noted_default() -> Value:
        value = access.with_real_lists(builder, default())
        note_entry(builder, table, key, value)
        return value

    absent = builder.negation(is_found(builder, found))  # The default comes first, so that its type is expected.
    value = builder.either(absent, noted_default, lambda: builder.narrowed(found))
    builder.isolate(Kind.EFFECT)
    builder.emit(objects.PUT_IF_ABSENT, [table, as_object(builder, key), as_object(builder, value), found], NONE)
    return value


def note_change(builder: IslandState, key: Value | None) -> None:
    """The dict may be one that an input is read from, or the `__dict__` of an instance."""
    if key is not None and isinstance(key.type, ConstantType) and type(key.type.value) is str:
        builder.lessons.written.add(key.type.value)
        builder.lessons.written_keys.add(key.type.value)
    elif key is None or any(class_of(each) in (str, None) for each in key.type.members):
        builder.lessons.written.add(ANY_NAME)


def note_entry(builder: IslandState, table: Value, key: Value, value: Value) -> None:
    note_change(builder, key)
    access.note_contents(builder, table.type, [key.type], [value.type])


def assign_item(builder: IslandState, container: Value, key: Value, value: Value) -> Value:
    cls, value = class_of(container.type), access.with_real_lists(builder, value)
    if cls in DICTS:
        note_entry(builder, container, key := as_key(builder, key), value)
        return builder.emit(objects.PUT, [container, key, as_object(builder, value)], NONE).output
    if cls is list and _is_slice(key):
        access.note_contents(builder, container.type, access.item_types(builder, value))
        operands = container, as_object(builder, _as_slice(builder, key)), as_object(builder, value)
        builder.require_last_target()
        return builder.emit(objects.MUTATE, operands, NONE, function=operator.setitem, visits_items=True).output
    if cls is not list:
        raise refusal(container)
    access.note_contents(builder, container.type, [value.type])
    return builder.emit(objects.SET_ITEM, [container, as_index(builder, key), as_object(builder, value)], NONE).output


def delete_item(builder: IslandState, container: Value, key: Value) -> Value:
    if class_of(container.type) in (dict, collections.defaultdict):
        find(builder, container, key, must_exist=True)
        note_change(builder, key)
    elif class_of(container.type) is list:
        key = _as_slice(builder, key) if _is_slice(key) else as_index(builder, key)
    else:
        raise refusal(container)
    return builder.emit(objects.MUTATE, [container, as_object(builder, key)], NONE, function=operator.delitem).output


def contains(builder: IslandState, container: Value, item: Value) -> Value:
    type_, cls = container.type, class_of(container.type)
    if cls in DICTS:
        return is_found(builder, find(builder, container, item))
    if isinstance(type_, TupleType):
        container = as_key(builder, builder.apply("tuple", *access.unpack(builder, container)))
    elif cls is str:
        item = access.without_none(builder, item)
        if any(class_of(each) is not str for each in item.type.members):
            raise refusal(item)
    elif cls not in (list, tuple, *SETS):
        access.item_types(builder, container)
        operands = [
            as_object(builder, container) if cls is range else as_plain(builder, container),
            as_plain(builder, item),
        ]
        return evaluate(builder, operator.contains, operands, BOOL, visits_items=True)
    return builder.emit(objects.CONTAINS, [container, as_key(builder, item)], BOOL).output


def compare(builder: IslandState, relation: ast.AST, a: Value, b: Value) -> Value:
    """Neither is a union or an instance, and they are not both numbers."""
    classes, name = [class_of(each.type) for each in (a, b)], SPECIAL_NAMES[type(relation)]
    if any(cls in (*SETS, dict, bytes) for cls in classes):
        return evaluate(
            builder, getattr(operator, name), [as_plain(builder, a), as_plain(builder, b)], BOOL, visits_items=True
        )
    for each, cls in zip((a, b), classes, strict=True):
        if cls not in (list, tuple, str, int, float, bool, type(None)):
            raise refusal(each)
    if name in ("eq", "ne") and classes[0] is not classes[1]:
        return constant(name == "ne")
    if isinstance(a.type, ConstantType) and isinstance(b.type, ConstantType) and name in ("eq", "ne"):
        return constant(getattr(operator, name)(a.type.value, b.type.value))
    return builder.emit(objects.COMPARE, [as_key(builder, a), as_key(builder, b)], BOOL, relation=name).output


def operate(builder: IslandState, operator_: ast.AST, a: Value, b: Value) -> Value:
    """One of the operands is a container, text or a tuple."""
    first, second, kind = class_of(a.type), class_of(b.type), type(operator_)
    if kind is ast.Mult and first in (int, bool) and second in _SEQUENCES:
        return operate(builder, operator_, b, a)
    if kind in _SET_OPERATORS and first in SETS and second in SETS:
        result = access.new_container(builder, first, access.item_types(builder, a) + access.item_types(builder, b))
        return evaluate(
            builder, _SET_OPERATORS[kind], [as_plain(builder, a), as_plain(builder, b)], result, visits_items=True
        )
    is_repeat = kind is ast.Mult and second in (int, bool)
    if first not in _SEQUENCES or not (is_repeat or (kind is ast.Add and first is second)):
        raise refusal(a if first not in (int, float, bool) else b)
    a, b = (access.with_real_lists(builder, each) for each in (a, b))
    made = _copy_of(a.type)
    if first in (list, tuple):
        made = access.new_container(
            builder, first, [each for part in (a, b)[: 2 - is_repeat] for each in access.item_types(builder, part)]
        )
    function = operator.mul if is_repeat else operator.add
    return evaluate(builder, function, [as_object(builder, a), as_object(builder, b)], made, visits_items=True)


def extend(builder: IslandState, container: Value, more: Value) -> list[Value]:
    """Return the operands for a function that adds all the items of one container to another."""
    more = access.with_real_lists(builder, more)
    access.note_contents(builder, container.type, access.item_types(builder, more))
    if class_of(container.type) is set:
        return [as_plain(builder, container), as_plain(builder, more)]
    return [container, as_object(builder, more)]


def update(builder: IslandState, operator_: ast.operator, current: Value, operand: Value) -> Value:
    """`current op= operand`, on a container or text."""
    cls = class_of(current.type)
    is_text = current.type == STR and all(class_of(each) is str for each in operand.type.members)
    is_variable = isinstance(getattr(builder.syntax, "target", None), ast.Name)
    if is_text and isinstance(operator_, ast.Add) and is_variable and isinstance(current.node, Load):
        return builder.emit(objects.APPEND_TEXT, [current, operand], STR, variable=current.node.variable).output
    if cls in (str, bytes, tuple, frozenset):
        return builder.operate(operator_, current, operand)
    is_union = cls is set and isinstance(operator_, ast.BitOr) and class_of(operand.type) in SETS
    is_numpy = isinstance(operand.type, ArrayType | ScalarType)
    if not is_union and not (cls is list and isinstance(operator_, ast.Add) and not is_numpy):
        raise refusal(current)
    builder.require_last_target(only_names=True)
    function = set.update if is_union else list.extend
    builder.emit(objects.MUTATE, extend(builder, current, operand), NONE, function=function, visits_items=True)
    return current


def is_same(builder: IslandState, a: Value, b: Value) -> Value:
    """Neither is a union. Equal numbers, strings and tuples may or may not be one object."""
    first, second = class_of(a.type), class_of(b.type)
    if first is not second and first and second:
        return constant(False)
    if first is second is bool:
        return builder.apply("op.eq", a, b)
    for each in a, b:
        is_immutable = class_of(each.type) in (str, bytes, tuple)
        if is_immutable or not (
            isinstance(each.type, ContainerType | ObjectType | AnyType | ConstantType) or each.type == BOOL
        ):
            raise refusal(each)
    if isinstance(a.type, ConstantType) and isinstance(b.type, ConstantType):
        return constant(a.type == b.type)
    return builder.emit(objects.IS, [a, b], BOOL).output
