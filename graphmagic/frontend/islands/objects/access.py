"""The steps that all operations on objects are made of: reading with a check, storing, and calling a C function."""

import collections
import functools
from collections.abc import Callable, Iterable
from typing import NoReturn

import numpy as np

from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.islands.lessons import NotAFormula
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState
from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Region, Value
from graphmagic.ir.heap import DICTS, ITEM, SETS, VALUE, VIEW_CLASSES, keys_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    BOOL,
    BYTES,
    FLOAT,
    INT,
    NONE,
    RANGE,
    STR,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    HeapKey,
    RecordType,
    ScalarType,
    TupleType,
    Type,
    is_typed,
    join,
    leaves,
    schema_of,
)
from graphmagic.ir.unmade import Form, Unmade
from graphmagic.primitives.inference import is_display, is_integer
from graphmagic.primitives.structures import unpack

NUMBERS = frozenset({BOOL, INT, FLOAT, ScalarType(np.int64), ScalarType(np.float64)})  # Native code can hash these.
COLLECTIONS = (list, tuple, collections.deque, *SETS, *DICTS, *VIEW_CLASSES.values())


def class_of(type_: Type) -> type | None:
    match type_:
        case ConstantType():
            return type(type_.value)
        case TupleType():
            return list if type_.is_list else tuple
        case ArrayType():
            return np.ndarray
    return getattr(type_, "cls", None)


def refusal(value: Value) -> Unsupported:
    return Unsupported(reasons.UNSUPPORTED_TYPE, value.type)


def as_known(value: object) -> Constant:
    return Constant(ConstantType(value), None, value)


def leave(builder: IslandState) -> NoReturn:
    builder.emit(objects.LEAVE, (), NONE)
    builder.flow = None
    raise Unreachable


def require(builder: IslandState, condition: Value) -> None:
    condition = condition if condition.type == BOOL else builder.apply("to.bool", condition)
    builder.either(condition, lambda: condition, functools.partial(leave, builder))


def for_each_member(builder: IslandState, value: Value, build: Callable[[Value], Value]) -> Value:
    """None has no operations, so Python gets to raise the error for it."""
    members = value.type.members
    if len(members) == 1:
        return build(value)
    builds = [(lambda _: leave(builder)) if member == NONE else build for member in members]
    return builder.choose(operations.DISPATCH, value, builds, [Region([Value(member)]) for member in members])


def without_none(builder: IslandState, value: Value) -> Value:
    return for_each_member(builder, value, lambda each: each) if NONE in value.type.members else value


def as_index(builder: IslandState, value: Value) -> Value:
    value = without_none(builder, value)
    if not all(is_integer(member) or member == BOOL for member in value.type.members):
        raise refusal(value)
    return builder.apply("to.int", value)


def as_object(builder: IslandState, value: Value) -> Value:
    """Return a value in a form of which native code can make an object that others may keep."""
    type_, node = value.type, value.node
    if not is_typed(type_):
        raise refusal(value)
    if node and node.operation is objects.NARROW:
        return node.inputs[0]  # It is an object already.
    if isinstance(type_, RecordType) and type_.cls in (range, slice):
        return evaluate(builder, type_.cls, unpack(builder, value), AnyType())
    if not any(isinstance(each, RecordType) for each in _parts(type_)):
        return with_real_lists(builder, value)
    if len(type_.members) > 1:
        return builder.for_each_type(functools.partial(as_object, builder), value)
    if isinstance(type_, TupleType) and not type_.is_list:
        return builder.apply("tuple", *(as_object(builder, each) for each in unpack(builder, value)))
    is_immutable = (schema := schema_of(type_)) is None or schema.form is Form.NAMED_TUPLE
    if not (isinstance(type_, RecordType) and issubclass(type_.cls, Unmade) and is_immutable):
        raise refusal(value)
    return evaluate(builder, type_.cls, unpack(builder, value), AnyType(), runs_python=True)


def _parts(type_: Type) -> Iterable[Type]:
    for member in type_.members:
        yield member
        for item in member.items if isinstance(member, TupleType) else ():
            yield from _parts(item)


def with_real_lists(builder: IslandState, value: Value) -> Value:
    """A list display is only made when something could see that it is one object."""
    if not is_typed(value.type) or not any(getattr(each, "is_list", False) for each in _parts(value.type)):
        return value
    if value in builder.named_lists:
        raise NotAFormula
    if not isinstance(value.type, TupleType):
        regions = [Region([Value(member)]) for member in value.type.members]
        return builder.choose(
            operations.DISPATCH, value, [functools.partial(with_real_lists, builder)] * len(regions), regions
        )
    items = unpack(builder, value)
    if not value.type.is_list:
        return builder.apply("tuple", *(with_real_lists(builder, each) for each in items))
    site = builder.site(value.node.span if value.node and is_display(value) else None)
    items = [with_real_lists(builder, each) for each in items]
    result = new_container(builder, list, [each.type for each in items], site=site)
    return builder.emit(objects.NEW_LIST, [as_object(builder, each) for each in items], result).output


def new_container(
    builder: IslandState, cls: type, items: Iterable[Type] = (), values: Iterable[Type] = (), site: object = None
) -> ContainerType:
    made = ContainerType(cls, frozenset({site or (*builder.site(), cls.__name__)}))
    note_contents(builder, made, items, values)
    return made


def note_contents(builder: IslandState, container: Type, items: Iterable[Type], values: Iterable[Type] = ()) -> None:
    assert isinstance(container, ContainerType)
    for part, types in (ITEM, items), (VALUE, values):
        for type_ in types:
            for key in keys_of(container, part):
                builder.heap.note(key, type_)


def item_types(builder: IslandState, iterable: Value) -> list[Type]:
    """Return what iterating is expected to give. Raises `Unsupported` if it could run other code."""
    type_ = iterable.type
    if isinstance(type_, TupleType):
        return list(type_.items)
    if type_ in (RANGE, BYTES) or class_of(type_) is str:
        return [STR if class_of(type_) is str else INT]
    if isinstance(type_, ArrayType) and type_.ndim == 1:
        return [ScalarType(type_.dtype.type)]
    if not isinstance(type_, ContainerType) or type_.cls not in COLLECTIONS:
        raise refusal(iterable)
    keys, values = (builder.expected(keys_of(type_, part)) for part in (ITEM, VALUE))
    pairs = keys and values and TupleType((keys, values))
    found = {VIEW_CLASSES["values"]: values, VIEW_CLASSES["items"]: pairs}.get(type_.cls, keys)
    return [found] if found else []


def is_comparable(type_: Type) -> bool:
    """Say whether native code can try to hash and compare such a value."""
    return all(
        each in NUMBERS
        or (isinstance(each, TupleType) and not each.is_list)
        or not isinstance(each, ScalarType | ArrayType | RecordType | TupleType)
        for each in _parts(type_)
    ) and is_typed(type_)


def as_key(builder: IslandState, value: Value) -> Value:
    if not is_comparable((value := with_real_lists(builder, value)).type):
        raise refusal(value)
    return value


def as_plain(builder: IslandState, value: Value) -> Value:
    """For a function that would call the methods of anything but numbers, text and built-in containers."""
    atoms = (member for leaf in leaves(value.type) for member in leaf.members)
    made = as_object(builder, value)
    if not all(each in NUMBERS or each in (NONE, BYTES) or class_of(each) is str for each in atoms):
        if any(
            not isinstance(each, ContainerType | TupleType | AnyType) and each not in NUMBERS
            for each in value.type.members
        ):
            raise refusal(value)
        builder.emit(objects.REQUIRE_PLAIN, [made], NONE)
    return made


def evaluate(
    builder: IslandState, function: object, operands: Iterable[Value], result: Type, **options: object
) -> Value:
    """Call a function that changes nothing, and is sure to give the `result`."""
    return builder.emit(objects.EVALUATE, list(operands), result, function=function, **options).output


def evaluate_checked(
    builder: IslandState, function: object, operands: Iterable[Value], expected: Iterable[Type], **options: object
) -> Value:
    key = builder.site(), "<result>"
    for type_ in expected:
        builder.heap.note(key, type_)
    return evaluate_as(builder, function, operands, key, **options)


def evaluate_as(
    builder: IslandState, function: object, operands: Iterable[Value], key: HeapKey, **options: object
) -> Value:
    """Its result is checked against what the heap has under a key."""
    return builder.narrowed(evaluate(builder, function, operands, AnyType(frozenset({key})), **options))


def mutate(
    builder: IslandState, function: object, operands: Iterable[Value], result: Type = NONE, **options: object
) -> Value:
    builder.isolate(Kind.EFFECT, result)
    return builder.emit(objects.MUTATE, list(operands), result, function=function, **options).output


def joined(types: Iterable[Type]) -> Type | None:
    return functools.reduce(join, types) if (types := list(types)) else None
