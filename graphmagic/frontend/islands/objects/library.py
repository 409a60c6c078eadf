"""The methods of containers and strings, and the built-in functions on them, that have a graph form."""

import bisect
import collections
import functools
import heapq
import itertools
import math
import operator
from collections.abc import Callable

import numpy as np

from graphmagic.frontend.islands.objects import access, containers
from graphmagic.frontend.islands.objects.access import as_key, as_object, as_plain, class_of, evaluate, mutate, refusal
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source import memoising
from graphmagic.frontend.source.comprehensions import SUM_CARRIES_ALL, add_to_sum
from graphmagic.ir import object_operations as objects
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.heap import COMBINATORS, DICTS, FACTORY, LONGEST_RECORD, SETS, VALUE, VIEW_CLASSES, keys_of
from graphmagic.ir.types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    NONE,
    RANGE,
    STR,
    AnyType,
    ArrayType,
    ConstantType,
    ContainerType,
    ScalarType,
    TupleType,
    Type,
)
from graphmagic.primitives.inference import constant

# A rule takes the builder and the call's arguments, a method's owner first. It gives None to leave the call to others.
Rule = Callable[..., Value | None]
METHODS: dict[tuple[type | None, str], Rule] = {}
FUNCTIONS: dict[int, Rule] = {}
_Deque = collections.deque


def _methods(classes: tuple[type, ...], names: str, rule: Rule) -> None:
    """The rule also gets the real method, before the arguments."""
    for cls, name in itertools.product(classes, names.split()):
        METHODS[cls, name] = functools.partial(_with_function, rule, getattr(cls, name))


def _functions(rule: Rule, *functions: object) -> None:
    FUNCTIONS.update({id(function): functools.partial(_with_function, rule, function) for function in functions})


def _with_function(
    rule: Rule, function: object, builder: IslandState, /, *arguments: Value, **named: Value
) -> Value | None:
    code = getattr(rule, "__code__", None) or rule.func.__code__  # type: ignore[attr-defined]
    given = 2 + len(arguments) + len(getattr(rule, "args", ()))
    optional = len(getattr(getattr(rule, "func", rule), "__defaults__", None) or ())
    fits = code.co_argcount - optional <= given and (given <= code.co_argcount or code.co_flags & 4)
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
    return rule(builder, function, *arguments, **named) if fits and named.keys() <= {*keywords} else None


def _giving(result: Type | type, builder: IslandState, function: object, /, *arguments: Value) -> Value:
    """For a function of plain values whose result is always of one type. `list` stands for one of strings."""
    operands = [as_plain(builder, each) for each in arguments]
    if result == INT:
        return access.evaluate_checked(builder, function, operands, [INT], visits_items=True)
    made = result if isinstance(result, Type) else access.new_container(builder, result, [STR])
    return evaluate(builder, function, operands, made, visits_items=True)


def _on_objects(result: Type, builder: IslandState, function: object, /, *arguments: Value) -> Value | None:
    if not arguments and function in (int, float):
        return constant(0 if function is int else 0.0)
    is_object = arguments and all(class_of(each) in (str, *access.COLLECTIONS) for each in arguments[0].type.members)
    return _giving(result, builder, function, *arguments) if is_object else None


_TEXT_METHODS: dict[Type | type, str] = {
    STR: "lower upper strip lstrip rstrip replace join zfill title capitalize swapcase ljust rjust center",
    BOOL: "startswith endswith isdigit isalpha isalnum isupper islower isspace",
    INT: "find rfind index count",
    list: "split rsplit splitlines",
}
for _result, _names in _TEXT_METHODS.items():
    _methods((str,), _names, functools.partial(_giving, _result))
_methods((list, tuple, _Deque), "index count", functools.partial(_giving, INT))
_methods(SETS, "issubset issuperset isdisjoint", functools.partial(_giving, BOOL))
_methods((int,), "bit_count bit_length", functools.partial(_giving, INT))
_methods((float,), "is_integer", functools.partial(_giving, BOOL))
_functions(functools.partial(_giving, STR), str, repr, bin, hex, format)
for _result, _function in (INT, int), (FLOAT, float), (BOOL, any), (BOOL, all):
    _functions(functools.partial(_on_objects, _result), _function)


def _add(builder: IslandState, method: object, container: Value, *arguments: Value) -> Value | None:
    """The item comes last, after the index that `insert` takes."""
    if len(arguments) != 1 + (method is list.insert):
        return None
    item = access.with_real_lists(builder, arguments[-1])
    access.note_contents(builder, container.type, [item.type])
    if method is set.add:
        containers.contains(builder, container, item)
    operands = [container, *(access.as_index(builder, each) for each in arguments[:-1]), as_object(builder, item)]
    if method is not list.append:
        return mutate(builder, method, operands)
    builder.isolate(Kind.EFFECT)
    return builder.emit(objects.APPEND, operands, NONE).output


def _take(builder: IslandState, method: object, container: Value, index: Value | None = None) -> Value:
    assert isinstance(container.type, ContainerType)
    operands = [container, *([access.as_index(builder, index)] if index else [])]
    return mutate(builder, method, operands, AnyType(keys_of(container.type)))


def _remove(builder: IslandState, method: object, container: Value, item: Value) -> Value:
    containers.contains(builder, container, item)  # It makes the same comparisons.
    return mutate(builder, method, [container, as_object(builder, item)])


def _rearrange(builder: IslandState, method: object, container: Value, count: Value | None = None) -> Value:
    if class_of(container.type) in DICTS:
        containers.note_change(builder, None)
    return mutate(
        builder, method, [container, *([access.as_index(builder, count)] if count else [])], visits_items=True
    )


def _extend(builder: IslandState, method: object, container: Value, more: Value) -> Value:
    return mutate(builder, method, containers.extend(builder, container, more), visits_items=True)


def _sort(builder: IslandState, method: object, items: Value, *, reverse: Value | None = None) -> Value:
    """A sort that fails halfway has changed the list, so a copy is sorted."""
    ordered = _collect(builder, sorted, items, reverse=reverse)
    return mutate(builder, operator.setitem, [items, access.as_known(slice(None)), ordered])


def _sharing(cls: type | None, builder: IslandState, method: object, container: Value) -> Value:
    """For a copy or a view, whose items are those of the container."""
    assert isinstance(container.type, ContainerType)
    made = ContainerType(cls or container.type.cls, container.type.origins)
    operand = as_plain(builder, container) if not cls and made.cls in SETS else container
    return evaluate(builder, method, [operand], made, visits_items=not cls)


def _combine(builder: IslandState, method: object, members: Value, other: Value) -> Value:
    assert isinstance(members.type, ContainerType)
    items = access.item_types(builder, members) + access.item_types(builder, other)
    made = access.new_container(builder, members.type.cls, items)
    return evaluate(builder, method, [as_plain(builder, members), as_plain(builder, other)], made, visits_items=True)


def _get(builder: IslandState, method: object, table: Value, key: Value, default: Value | None = None) -> Value:
    otherwise = access.with_real_lists(builder, default or constant(None))
    return containers.found_or(builder, containers.find(builder, table, key), lambda: otherwise)


def _set_default(builder: IslandState, method: object, table: Value, key: Value, default: Value) -> Value:
    return containers.set_default(builder, table, key, lambda: default)


def _pop_key(builder: IslandState, method: object, table: Value, key: Value, default: Value | None = None) -> Value:
    assert isinstance(table.type, ContainerType)
    containers.find(builder, table, key)
    containers.note_change(builder, key)
    keys, operands = keys_of(table.type, VALUE), [table, as_object(builder, key)]
    if default:
        builder.heap.note(
            result := (builder.site(), "<result>"), (default := access.with_real_lists(builder, default)).type
        )
        keys, operands = keys | {result}, [*operands, as_object(builder, default)]
    return mutate(builder, method, operands, AnyType(keys))


_methods((list,), "append insert", _add)
_methods((_Deque,), "append appendleft", _add)
_methods((set,), "add", _add)
_methods((list, set), "pop", _take)
_methods((_Deque,), "pop popleft", _take)
_methods((list,), "remove", _remove)
_methods((set,), "remove discard", _remove)
_methods((list, _Deque), "clear reverse", _rearrange)
_methods((set, *DICTS), "clear", _rearrange)
_methods((_Deque,), "rotate", _rearrange)
_methods((list, _Deque), "extend", _extend)
_methods((set,), "update", _extend)
_methods((list,), "sort", _sort)
_methods((list, dict, set), "copy", functools.partial(_sharing, None))
_methods(SETS, "union intersection difference", _combine)
_methods(DICTS, "get", _get)
_methods(DICTS, "setdefault", _set_default)
_methods(DICTS, "pop", _pop_key)
for _name, _view in VIEW_CLASSES.items():
    _methods(DICTS, _name, functools.partial(_sharing, _view))


def _collect(
    builder: IslandState,
    function: type | Callable[..., object],
    source: Value | None = None,
    *,
    reverse: Value | None = None,
    maxlen: Value | None = None,
) -> Value:
    named = {name: as_plain(builder, each) for name, each in (("reverse", reverse), ("maxlen", maxlen)) if each}
    sources = [access.with_real_lists(builder, source)] if source else []
    items = [type_ for each in sources for type_ in access.item_types(builder, each)]
    made = access.new_container(builder, function if isinstance(function, type) else list, items)
    convert = as_object if function in (list, tuple, _Deque) or (source and source.type == RANGE) else as_plain
    operands = [*(convert(builder, each) for each in sources), *named.values()]
    return evaluate(builder, function, operands, made, keywords=tuple(named), visits_items=True)


def _new_dict(builder: IslandState, function: object, source: Value | None = None) -> Value | None:
    if source is None:
        return containers.dict_display(builder)
    return _sharing(None, builder, dict.copy, source) if class_of(source.type) is dict else None


def _new_default_dict(builder: IslandState, function: type, factory: Value) -> Value | None:
    if not isinstance(factory.type, ConstantType):
        return None
    made = access.new_container(builder, function)
    (key,) = keys_of(made, FACTORY)
    builder.heap.note(key, factory.type)
    return evaluate(builder, function, [factory], made)


def _reduce(builder: IslandState, function: object, items: Value, *others: Value) -> Value | None:
    is_display = isinstance(items.type, TupleType) and (function is sum or not {*items.type.items} <= access.NUMBERS)
    if function is not sum and others and all(class_of(each.type) in (str, tuple) for each in (items, *others)):
        items, others, is_display = builder.apply("tuple", items, *others), (), True
    if others or not (is_display or containers.is_container(items.type) or items.type == RANGE):
        return None
    expected = access.item_types(builder, items)
    if function is sum:
        members = [member for each in expected for member in each.members]
        if not {*members} <= access.NUMBERS:
            raise refusal(items)
        expected = [ScalarType(type(sum(each.cls(0) for each in some))) for some in [[], members, *zip(members)]]  # type: ignore[attr-defined]
    operand = as_object(builder, items) if items.type == RANGE else as_plain(builder, items)
    return access.evaluate_checked(builder, function, [operand], expected, visits_items=True)


def _ordinal(builder: IslandState, function: object, text: Value) -> Value | None:
    if isinstance(text, Constant) and type(text.value) is str and len(text.value) == 1:
        return constant(ord(text.value))
    return builder.emit(objects.CODE_POINT, [text], INT).output if text.type == STR else None


def _character(builder: IslandState, function: object, code: Value) -> Value:
    return builder.emit(objects.CHARACTER, [access.as_index(builder, code)], STR).output


def _type(builder: IslandState, function: object, value: Value) -> Value | None:
    cls = class_of(value.type)
    return access.as_known(cls) if cls else None


def _heap_push(builder: IslandState, function: object, heap: Value, item: Value) -> Value | None:
    if not isinstance(heap.type, ContainerType) or heap.type.cls is not list:
        return None
    access.note_contents(builder, heap.type, [(item := as_key(builder, item)).type])
    builder.isolate(Kind.EFFECT)
    return builder.emit(objects.HEAP_PUSH, [heap, item], NONE).output


def _heap_pop(builder: IslandState, function: object, heap: Value) -> Value | None:
    if not isinstance(heap.type, ContainerType) or heap.type.cls is not list:
        return None
    builder.isolate(Kind.EFFECT, result := AnyType(keys_of(heap.type)))
    return builder.emit(objects.HEAP_POP, [heap], result).output


def _bisect(builder: IslandState, function: object, sequence: Value, item: Value) -> Value | None:
    if not isinstance(sequence.type, ContainerType) or sequence.type.cls not in (list, tuple):
        return None
    is_left = function in (bisect.bisect_left, bisect.insort_left)
    place = builder.emit(objects.BISECT, [sequence, as_key(builder, item)], INT, is_left=is_left).output
    if function in (bisect.bisect_left, bisect.bisect_right):
        return place
    return _add(builder, list.insert, sequence, place, item) if sequence.type.cls is list else None


def _combinations(builder: IslandState, function: type, pool: Value, count: Value | None = None) -> Value:
    items, pinned = (
        access.item_types(builder, pool := access.with_real_lists(builder, pool)),
        count and builder.pin(count),
    )
    item: Type = access.new_container(builder, tuple, items)
    if (
        isinstance(pinned, Constant)
        and pinned.type == INT
        and 0 <= pinned.value <= LONGEST_RECORD
        and (each := access.joined(items))
    ):
        item = TupleType((each,) * pinned.value)
    operands = [as_object(builder, pool), *([access.as_index(builder, count)] if count else [])]
    return evaluate(builder, function, operands, access.new_container(builder, function, [item]))


def _of_numbers(builder: IslandState, function: object, *numbers: Value) -> Value | None:
    """Python has its own code for these."""
    types = {member for each in numbers for member in each.type.members}
    is_other = (function is round and len(numbers) != 2) or (function is pow and len(numbers) != 3)
    if is_other or not numbers or not types <= ({INT, FLOAT} if function in (round, pow) else access.NUMBERS):
        return None
    if function in (round, pow):
        return access.evaluate_checked(builder, function, numbers, [numbers[0].type])
    return evaluate(builder, function, [builder.apply("to.float", each) for each in numbers], FLOAT, keeps_nothing=True)


def _add_to_sum(builder: IslandState, function: object, total: Value, carry: Value, item: Value | None = None) -> Value:
    """As `add_to_sum`. An int that outgrows a word leaves native code."""
    apply = builder.apply

    def settled(total: Value, carry: Value) -> Value:
        if total.type != FLOAT or carry.type != FLOAT:
            return total
        is_usable = builder.either(
            apply("to.bool", carry), lambda: apply("math.isfinite", carry), lambda: constant(False)
        )
        return apply("choose", is_usable, apply("op.add", total, carry), total)

    def add(total: Value, carry: Value, item: Value) -> Value:
        if not all(isinstance(each.type, ScalarType) and each.type != COMPLEX for each in (total, item)):
            raise refusal(item)
        if total.type == carry.type == FLOAT and (item.type == FLOAT or (SUM_CARRIES_ALL and item.type in (INT, BOOL))):
            new = apply("op.add", total, item := apply("to.float", item))
            errors = (apply("op.add", apply("op.sub", a, new), b) for a, b in ((total, item), (item, total)))
            error = apply("choose", apply("op.ge", apply("math.fabs", total), apply("math.fabs", item)), *errors)
            return apply("tuple", new, apply("op.add", carry, error))
        if total.type in (INT, FLOAT) and item.type in (INT, BOOL, FLOAT):
            return apply("tuple", apply("op.add", total, item), carry)
        return apply("tuple", apply("op.add", settled(total, carry), item), constant(None))

    return builder.for_each_type(*((add, total, carry, item) if item else (settled, total, carry)))


def _count(builder: IslandState, function: object, wrapper: Value, offset: Value) -> Value:
    return builder.emit(objects.COUNT, [wrapper, offset], NONE).output


_functions(_count, memoising.count)
_functions(_collect, list, tuple, set, frozenset, sorted, _Deque)
_functions(_new_dict, dict)
_functions(_new_default_dict, collections.defaultdict)
_functions(_reduce, sum, min, max)
_functions(_ordinal, ord)
_functions(_character, chr)
_functions(_type, type)
_functions(_heap_push, heapq.heappush)
_functions(_heap_pop, heapq.heappop)
_functions(_bisect, bisect.bisect_left, bisect.bisect_right, bisect.insort_left, bisect.insort_right)
_functions(_combinations, *COMBINATORS)
_functions(_of_numbers, math.hypot, round, pow)
_functions(_add_to_sum, add_to_sum)


def as_array(builder: IslandState, value: Value) -> Value:
    """Convert a list of numbers or a range, as NumPy does with an operand. Anything else is returned as it is."""
    if value.type == RANGE:
        members: list[Type] = [INT]
    elif isinstance(value.type, ContainerType) and value.type.cls in (list, tuple, _Deque):
        members = [member for each in access.item_types(builder, value) for member in each.members]
    else:
        return value
    dtypes = [each.dtype for each in members if isinstance(each, ScalarType) and each in access.NUMBERS]
    if not dtypes or len(dtypes) < len(members):
        raise refusal(value)
    operand = as_object(builder, value) if value.type == RANGE else as_plain(builder, value)
    return access.evaluate_checked(
        builder, np.array, [operand], [ArrayType(np.result_type(*dtypes), (None,))], visits_items=True
    )
