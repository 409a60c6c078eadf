"""Python's builtins that work on containers, functions and classes, and so are followed at compile time."""

import ast
import functools
from collections.abc import Callable

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import (
    all_items,
    as_index,
    collect,
    collect_dict,
    entries_of,
    iterator_over,
    key_of,
    length_of,
    static_items,
)
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import NoAttribute, fold
from graphmagic.frontend.partial_eval.operators import all_of, as_bool
from graphmagic.frontend.partial_eval.virtual_objects import MadeIterator, Partial, Super, held, known
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, ArrayType, is_numeric
from graphmagic.primitives.inference import constant


def _len(builder: Evaluator, sized: Value, /) -> Value:
    return length_of(builder, sized)


def _type(builder: Evaluator, value: Value, /) -> Value:
    return builder.by_member(lambda member: known(_exact_class(builder, member)), value)


def _exact_class(builder: Evaluator, value: Value) -> type:
    if isinstance(held(value), MadeIterator):  # It stands for a generator, a dict's view, a `map` and their kin alike.
        raise Unsupported(reasons.UNSUPPORTED_TYPE, "iterator")
    return builder.class_of(value)


def _callable(builder: Evaluator, value: Value, /) -> Value:
    return constant(any("__call__" in vars(base) for base in builder.class_of(value).__mro__))


def _isinstance(builder: Evaluator, value: Value, classes: Value, /) -> Value:
    wanted = evaluate(builder, classes)
    return builder.by_member(
        lambda one: constant(fold(functools.partial(issubclass, _exact_class(builder, one), wanted))), value
    )


def _getattr(builder: Evaluator, owner: Value, name: Value, default: Value | None = None, /) -> Value:
    try:
        return builder.attribute(owner, evaluate(builder, name))
    except NoAttribute:
        if default is None:
            raise
        return default


def _hasattr(builder: Evaluator, owner: Value, name: Value, /) -> Value:
    absent = constant(None)
    return constant(_getattr(builder, owner, name, absent) is not absent)


def _super(builder: Evaluator, cls: Value | None = None, owner: Value | None = None, /) -> Value | None:
    call = builder.activation
    if cls is None and call.definition and call.definition.code.co_argcount:
        cls, owner = builder.load_name("__class__"), builder.load_name(call.definition.code.co_varnames[0])
    if cls is None or owner is None or held(cls) not in builder.class_of(owner).__mro__:
        return None
    return builder.make(Super(held(cls), owner))


def _partial(builder: Evaluator, function: Value, /, *positional: Value, **named: Value) -> Value:
    return builder.make(Partial(function, Arguments(list(positional), named)))


def _tuple(builder: Evaluator, iterable: Value | None = None, /) -> Value:
    return collect(builder, tuple, all_items(builder, iterable) if iterable else [])


def _list(builder: Evaluator, iterable: Value | None = None, /) -> Value:
    return collect(builder, list, all_items(builder, iterable) if iterable else [])


def _dict(builder: Evaluator, source: Value | None = None, /, **named: Value) -> Value | None:
    entries = entries_of(builder, source) if source else {}
    if entries is None and source:
        pairs = [*map(functools.partial(all_items, builder), all_items(builder, source))]
        if any(len(pair) != 2 for pair in pairs):
            raise Unsupported(reasons.WOULD_RAISE, "a dict is made of pairs")
        entries = {key_of(builder, key): value for key, value in pairs}
    return collect_dict(builder, (entries or {}) | named)


def _range(builder: Evaluator, *bounds: Value) -> Value:
    return builder.apply("range", *map(functools.partial(as_index, builder), bounds))


def _iter(builder: Evaluator, iterable: Value, /) -> Value:
    return builder.make(iterator_over(builder, iterable))


def _enumerate(builder: Evaluator, iterable: Value, start: Value | None = None) -> Value:
    inner = iterator_over(builder, iterable)

    def at(index: Value) -> Value:
        return builder.apply("tuple", builder.apply("op.add", index, start) if start else index, inner.at(index))

    return builder.make(MadeIterator(inner.length, at, inner.is_static, inner.checks))


def _zipped(
    builder: Evaluator, iterables: tuple[Value, ...], combine: Callable[[list[Value]], Value], strict: bool
) -> Value:
    inners = [*map(functools.partial(iterator_over, builder), iterables)]
    lengths = [inner.length for inner in inners] or [constant(0)]
    if strict and len({*map(functools.partial(evaluate, builder), lengths)}) > 1:
        raise Unsupported(reasons.WOULD_RAISE, "the lengths differ")
    if all(isinstance(each, Constant) for each in lengths):
        length: Value = constant(min(map(held, lengths)))
    else:
        length = builder.apply("builtin.min", *lengths) if lengths[1:] else lengths[0]
    is_static = any(inner.is_static for inner in inners)
    checks = tuple(check for inner in inners for check in inner.checks)
    return builder.make(
        MadeIterator(length, lambda index: combine([inner.at(index) for inner in inners]), is_static, checks)
    )


def _zip(builder: Evaluator, *iterables: Value, strict: Value | None = None) -> Value:
    return _zipped(
        builder, iterables, lambda items: builder.apply("tuple", *items), bool(strict and evaluate(builder, strict))
    )


def _map(builder: Evaluator, function: Value, first: Value, /, *others: Value) -> Value:
    return _zipped(builder, (first, *others), lambda items: builder.invoke(function, Arguments(items)), strict=False)


def _filter(builder: Evaluator, function: Value, iterable: Value, /) -> Value:
    def passes(item: Value) -> bool:
        result = item if held(function) is None else builder.invoke(function, Arguments([item]))
        return evaluate(builder, as_bool(builder, result))

    return builder.make(static_items(builder, [item for item in all_items(builder, iterable) if passes(item)]))


def _reversed(builder: Evaluator, sequence: Value, /) -> Value | None:
    if isinstance(held(sequence), MadeIterator):
        return None
    inner = iterator_over(builder, sequence)
    last = builder.apply("op.sub", inner.length, constant(1))
    return builder.make(
        MadeIterator(inner.length, lambda index: inner.at(builder.apply("op.sub", last, index)), inner.is_static)
    )


def _reduce(builder: Evaluator, function: Value, iterable: Value, initial: Value | None = None, /) -> Value:
    items = ([initial] if initial else []) + all_items(builder, iterable)
    if not items:
        raise Unsupported(reasons.WOULD_RAISE, "there is nothing to reduce")
    return functools.reduce(lambda total, item: builder.invoke(function, Arguments([total, item])), items)


def _sum(builder: Evaluator, iterable: Value, /, start: Value | None = None) -> Value | None:
    if isinstance(iterable.type, ArrayType) and iterable.type.ndim == 1 and start is None:
        return None
    items = all_items(builder, iterable)
    if all(isinstance(each, Constant) and is_numeric(each.type) for each in [*items, start or constant(0)]):
        return constant(fold(lambda: sum(map(held, items), held(start) if start else 0)))
    return functools.reduce(functools.partial(builder.operate, ast.Add()), items, start or constant(0))


def _extreme(builder: Evaluator, beats: ast.cmpop, values: tuple[Value, ...]) -> Value | None:
    if len(values) == 1 and isinstance(values[0].type, ArrayType):
        return None
    items = all_items(builder, values[0]) if len(values) == 1 else list(values)
    if not items:
        raise Unsupported(reasons.WOULD_RAISE, "the sequence is empty")

    def better(best: Value, challenger: Value) -> Value:
        return builder.either(
            as_bool(builder, builder.operate(beats, challenger, best)), lambda: challenger, lambda: best
        )

    return functools.reduce(better, items)


def _min(builder: Evaluator, *values: Value) -> Value | None:
    return _extreme(builder, ast.Lt(), values)


def _max(builder: Evaluator, *values: Value) -> Value | None:
    return _extreme(builder, ast.Gt(), values)


def _truths(builder: Evaluator, iterable: Value) -> list[Callable[[], Value]]:
    return [functools.partial(as_bool, builder, item) for item in all_items(builder, iterable)]


def _all(builder: Evaluator, iterable: Value, /) -> Value:
    return all_of(builder, _truths(builder, iterable))


def _any(builder: Evaluator, iterable: Value, /) -> Value:
    return builder.negation(all_of(builder, _truths(builder, iterable), wanted=False))


def _bool(builder: Evaluator, value: Value, /) -> Value:
    return value if value.type == BOOL else as_bool(builder, value)


# Each takes the builder and the arguments of the call, and returns None to decline.
RULES: dict[object, Callable[..., Value | None]] = {
    len: _len,
    type: _type,
    callable: _callable,
    isinstance: _isinstance,
    getattr: _getattr,
    hasattr: _hasattr,
    super: _super,
    functools.partial: _partial,
    tuple: _tuple,
    list: _list,
    dict: _dict,
    range: _range,
    iter: _iter,
    enumerate: _enumerate,
    zip: _zip,
    map: _map,
    filter: _filter,
    reversed: _reversed,
    functools.reduce: _reduce,
    sum: _sum,
    min: _min,
    max: _max,
    all: _all,
    any: _any,
    bool: _bool,
}
