"""Turns the graph's values into real objects for Python."""

import types
from collections.abc import Callable, Hashable, Iterable, Sequence

from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.inputs import real_object
from graphmagic.frontend.partial_eval.virtual_objects import (
    Lessons,
    Made,
    MadeDict,
    MadeList,
    Method,
    Outside,
    held,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import boxer_for, has_virtual, is_ambiguous, unite
from graphmagic.ir.graph import Node, Operation, Region, Value
from graphmagic.ir.nodes import Box
from graphmagic.ir.types import UNKNOWN, TupleType, Type


def box_call(builder: Evaluator, function: Callable[..., object], *inputs: Value, stated: str | None = None) -> Value:
    """Call one of the compiler's own functions at run time. It is bookkeeping, and not a fallback."""
    return builder.add(Box(list(inputs), function=function, stated=stated), UNKNOWN).output


def box(builder: Evaluator, value: Value, unshared: Callable[[Made], bool] = lambda made: False) -> Value:
    """Return the real object for a value. A list or a dict that is `unshared` is not used again by the graph."""
    thing = held(value)
    if isinstance(thing, Outside):
        return real_object(builder, thing.path)
    if isinstance(thing, Method):
        if thing.function is None:
            return box_call(builder, getattr, box(builder, thing.owner), known(thing.name))
        return box_call(builder, types.MethodType, box(builder, thing.function), box(builder, thing.owner))
    if isinstance(thing, MadeList) and unshared(thing):
        return real_list(builder, thing.items, unshared)
    if isinstance(thing, MadeDict) and unshared(thing):
        return real_dict(builder, thing.entries, unshared)
    if isinstance(thing, Made):
        raise Lessons.add(builder.lessons.real, thing.origin)
    if value in builder.inputs and boxer_for(value.type):
        return real_object(builder, builder.inputs[value].source)
    is_display = value.node is not None and value.node.operation.name == "tuple"
    if isinstance(value.type, TupleType) and (is_display or has_virtual(value.type)):
        items = [box(builder, item, unshared) for item in builder.fields(value)]
        return builder.retype(builder.apply("list" if value.type.is_list else "tuple", *items), UNKNOWN)
    boxer = boxer_for(value.type)
    return box_call(builder, boxer, value) if boxer else value


def real_list(
    builder: Evaluator, items: Iterable[Value], unshared: Callable[[Made], bool] = lambda made: False
) -> Value:
    return box_call(builder, lambda *each: list(each), *(box(builder, item, unshared) for item in items))


def real_dict(
    builder: Evaluator, entries: dict[Hashable, Value], unshared: Callable[[Made], bool] = lambda made: False
) -> Value:
    keys = tuple(entries)
    values = [box(builder, value, unshared) for value in entries.values()]
    return box_call(builder, lambda *each: dict(zip(keys, each, strict=True)), *values)


def frozen(builder: Evaluator, value: Value, since: int = 0) -> Value:
    """Turn the lists made since some time, which nothing will change again, into values of the graph."""
    if isinstance(made := held(value), MadeList) and made.born > since:
        return builder.apply("list", *(frozen(builder, item, since) for item in made.items))
    if isinstance(value.type, TupleType) and has_virtual(value.type):
        items = [frozen(builder, item, since) for item in builder.fields(value)]
        return builder.apply("list" if value.type.is_list else "tuple", *items)
    return value


def choose(
    builder: Evaluator,
    operation: Operation,
    chooser: Value,
    builds: Sequence[Callable[..., Value]],
    regions: list[Region],
) -> Value:
    since = next(builder.clock)
    result = join_exits(builder, builder.yielding(builds, regions), since)
    return builder.result_of(Node(operation, [chooser], regions=regions), result)


def join_exits(builder: Evaluator, regions: Sequence[Region], since: int, also: Type | None = None) -> Type | None:
    """Return the type of what these regions end by giving. They are made to give real objects if need be."""
    if not regions:
        return None
    type_ = unite([region.nodes[-1].inputs[0].type for region in regions] + ([also] if also else []))
    if type_ != UNKNOWN and not is_ambiguous(type_) and not made_since(type_, since):
        return type_
    outer = builder.span
    for region in regions:
        last = region.nodes.pop()
        builder.span = last.span
        with builder.inside(region):
            last.inputs = [box(builder, last.inputs[0], lambda made: made.born > since)]
        region.nodes.append(last)
    builder.span = outer
    return UNKNOWN


def made_since(type_: Type, since: int) -> bool:
    return has_virtual(type_, lambda value: isinstance(value, Made) and value.born > since)
