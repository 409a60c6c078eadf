"""Dates and durations, as integers. What else those of pandas can do, they do themselves, and it changes nothing."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.core.operators import PRIMITIVE_NAMES, SPECIAL_NAMES
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.ir.graph import Value
from graphmagic.ir.moments import NAT, Moment, moment_class
from graphmagic.ir.own_warnings import OwnWarnings
from graphmagic.ir.types import INT, ObjectType, RecordType, Type
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import RECORD, unpack
from graphmagic.tables import pandas_host as host

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_PURE_METHODS = ("weekday", "isoweekday", "toordinal", "timestamp", "total_seconds", "normalize", "date", "time")
_RESULTS: dict[type[ast.AST], dict[str, str]] = {
    ast.Add: {"Mm": "M", "mM": "M", "mm": "m"},
    ast.Sub: {"MM": "m", "Mm": "M", "mm": "m"},
}
# By the kind of the owner and the name: the nanoseconds in a unit, what is added to their count, and the modulus.
_COUNTS = {
    ("M", "hour"): (3600 * _SECOND, 0, 24),
    ("M", "minute"): (60 * _SECOND, 0, 60),
    ("M", "weekday()"): (_DAY, 3, 7),
    ("m", "days"): (_DAY, 0, None),
}


def class_of(type_: Type) -> type[Moment] | None:
    return type_.cls if isinstance(type_, RecordType) and issubclass(type_.cls, Moment) else None


def is_from_pandas(type_: Type) -> bool:
    if not isinstance(type_, ObjectType) or not (pandas := host.pandas()):
        return bool(getattr(class_of(type_), "in_pandas", None))
    return host.is_class(type_.cls, "Timestamp", "Timedelta") or type_.cls is type(vars(pandas).get("NaT", pandas))


def is_moment(type_: Type) -> bool:
    return class_of(type_) is not None or is_from_pandas(type_)


def from_ticks(builder: IslandState, cls: type | None, ticks: Value) -> Value:
    assert cls
    return builder.emit(RECORD, [builder.apply("to.int", ticks)], RecordType(cls, (INT,))).output


def operate(builder: IslandState, operator_: ast.AST, a: Value, b: Value) -> Value:
    """At least one is a date or a duration."""
    first, second = class_of(a.type), class_of(b.type)
    if first and second and bool(first.in_pandas) == bool(second.in_pandas):
        if result := _on_ticks(builder, operator_, (*unpack(builder, a), first), (*unpack(builder, b), second)):
            return result
    elif isinstance(operator_, ast.cmpop | ast.Add | ast.Sub):
        return _by_example(builder, getattr(operator, SPECIAL_NAMES[type(operator_)]), a, b)
    raise access.refusal(a)


def _on_ticks(builder: IslandState, operator_: ast.AST, *operands: Any) -> Value | None:
    """Each operand is its ticks and its class. NaT is tested first, so no arithmetic meets it."""
    kind, kinds = type(operator_), "".join(cls.dtype.kind for _, cls in operands)
    finer = min((cls for _, cls in operands), key=lambda each: each.nanoseconds)
    is_missing = builder.apply("op.or", *(builder.apply("op.eq", ticks, constant(NAT)) for ticks, _ in operands))

    def computed(conversion: str = "to.int") -> Value:
        scaled = [builder.apply("op.mul", x, constant(cls.nanoseconds // finer.nanoseconds)) for x, cls in operands]
        return builder.apply(PRIMITIVE_NAMES[kind], *(builder.apply(conversion, each) for each in scaled))

    def in_range() -> Value:
        """Python may have to make it at any moment, and that must not fail."""
        largest = (-NAT - 1) // (finer.nanoseconds if finer.in_pandas else 1)
        access.require(builder, builder.apply("op.le", builder.apply("op.abs", ticks := computed()), constant(largest)))
        return ticks

    if isinstance(operator_, ast.cmpop) and kinds in ("MM", "mm"):
        holds = builder.either(is_missing, lambda: constant(kind is ast.NotEq), computed)
        return holds if finer.in_pandas else builder.apply("to.bool_", holds)
    if kind is ast.Div and kinds == "mm" and not finer.in_pandas:
        quotient = functools.partial(computed, "to.float64")
        return builder.either(is_missing, lambda: constant(np.float64(math.nan)), quotient)
    if (result := _RESULTS.get(kind, {}).get(kinds)) is None:
        return None
    cls = moment_class(np.dtype(result + finer.dtype.str[2:]), in_pandas=bool(finer.in_pandas))
    return from_ticks(builder, cls, builder.either(is_missing, lambda: constant(NAT), in_range))


def construct(builder: IslandState, function: object, arguments: list[Value]) -> Value | None:
    """For `np.timedelta64(count, unit)` and `np.datetime64(count, unit)`."""
    is_count = len(arguments) == 2 and arguments[0].type == INT
    unit = builder.pin(arguments[1]) if is_count and (function is np.timedelta64 or function is np.datetime64) else None
    if unit is None or unit.value not in ("W", "D", "h", "m", "s", "ms", "us", "ns"):
        return None
    kind = "m" if function is np.timedelta64 else "M"
    return from_ticks(builder, moment_class(np.dtype(f"{kind}8[{unit.value}]")), arguments[0])


def _example(value: Value) -> Any:
    if not is_from_pandas(value.type):
        raise access.refusal(value)
    cls: Any = access.class_of(value.type)
    return cls(1) if class_of(value.type) or host.is_class(cls, "Timestamp", "Timedelta") else host.pandas().NaT


def _by_example(builder: IslandState, function: Callable[..., object], *operands: Value) -> Value:
    examples = list(map(_example, operands))
    try:
        with OwnWarnings("error"):
            result = function(*examples)
    except Exception:
        raise access.refusal(operands[0]) from None
    if callable(result):
        raise access.refusal(operands[0])
    made, expected = [access.as_object(builder, each) for each in operands], [builder.heap.observe(result, None)]
    return access.evaluate_checked(builder, function, made, expected, runs_python=True)


def _count(builder: IslandState, owner: Value, name: str) -> Value | None:
    if not (cls := class_of(owner.type)) or (cls.dtype.kind, name) not in _COUNTS:
        return None
    unit, offset, modulus = _COUNTS[cls.dtype.kind, name]
    count = builder.apply("op.floordiv", *unpack(builder, owner), constant(unit // cls.nanoseconds))
    return (
        builder.apply("op.mod", builder.apply("op.add", count, constant(offset)), constant(modulus))
        if modulus
        else count
    )


def attribute_in_pandas(builder: IslandState, owner: Value, name: str) -> Value:
    return _count(builder, owner, name) or _by_example(builder, operator.attrgetter(name), owner)


def method_in_pandas(builder: IslandState, owner: Value, name: str) -> Value | None:
    """For a call with no arguments."""
    if not is_from_pandas(owner.type) or name not in _PURE_METHODS:
        return None
    by_pandas = functools.partial(_by_example, builder, operator.methodcaller(name), owner)
    if not (cls := class_of(owner.type)) or (cls.dtype.kind, name) != ("m", "total_seconds"):
        return _count(builder, owner, f"{name}()") or by_pandas()
    # How a fraction is rounded is pandas' own affair.
    (ticks,), second = unpack(builder, owner), constant(_SECOND // cls.nanoseconds)
    has_fraction = builder.apply("op.ne", builder.apply("op.mod", ticks, second), constant(0))
    return builder.either(
        has_fraction, by_pandas, lambda: builder.apply("to.float", builder.apply("op.floordiv", ticks, second))
    )
