"""Dates and durations. NumPy's are computed as integers. Those of pandas compute themselves, and change nothing."""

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
from graphmagic.ir.own_warnings import OwnWarnings
from graphmagic.ir.types import FLOAT, INT, ObjectType, RecordType, ScalarType, Type
from graphmagic.ir.unmade import NAT, Moment, moment_class
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import RECORD, unpack
from graphmagic.tables import pandas_host as host

_FLOAT64 = ScalarType(np.float64)
_PURE_METHODS = "weekday isoweekday toordinal timestamp total_seconds normalize date time"


def class_of(type_: Type) -> type[Moment] | None:
    return type_.cls if isinstance(type_, RecordType) and issubclass(type_.cls, Moment) else None


def from_ticks(builder: IslandState, cls: type | None, ticks: Value) -> Value:
    assert cls
    return builder.emit(RECORD, [builder.apply("to.int", ticks)], RecordType(cls, (INT,))).output


def _class_in_unit(kind: str, like: type[Moment]) -> type[Moment] | None:
    return moment_class(np.dtype(kind + like.dtype.str[2:]))


def operate(builder: IslandState, operator_: ast.AST, a: Value, b: Value) -> Value:
    """At least one is a `datetime64` or a `timedelta64`. NaT is tested first, so no arithmetic meets it."""
    first, second, kind = class_of(a.type), class_of(b.type), type(operator_)
    if first is None or second is None:
        raise access.refusal(a if first else b)
    kinds, finer = first.dtype.kind + second.dtype.kind, min(first, second, key=lambda each: each.nanoseconds)
    (x,), (y,) = unpack(builder, a), unpack(builder, b)
    is_missing = builder.apply("op.or", *(builder.apply("op.eq", each, constant(NAT)) for each in (x, y)))

    def computed(convert: Callable[[Value], Value] = lambda ticks: ticks) -> Value:
        pairs = (x, first), (y, second)
        scaled = [
            builder.apply("op.mul", ticks, constant(cls.nanoseconds // finer.nanoseconds)) for ticks, cls in pairs
        ]
        return builder.apply(PRIMITIVE_NAMES[kind], *map(convert, scaled))

    def ticks() -> Value:
        access.require(builder, builder.apply("op.ne", result := computed(), constant(NAT)))
        return result

    if isinstance(operator_, ast.cmpop) and kinds in ("MM", "mm"):
        holds = builder.either(is_missing, lambda: constant(kind is ast.NotEq), computed)
        return builder.apply("to.bool_", holds)
    if kind is ast.Div and kinds == "mm":
        quotient = functools.partial(computed, functools.partial(builder.apply, "to.float64"))
        return builder.either(is_missing, lambda: constant(np.float64(math.nan)), quotient)
    results = {ast.Add: {"Mm": "M", "mM": "M", "mm": "m"}, ast.Sub: {"MM": "m", "Mm": "M", "mm": "m"}}
    if (result := results.get(kind, {}).get(kinds)) is None:  # type: ignore[arg-type]
        raise access.refusal(a)
    return from_ticks(builder, _class_in_unit(result, finer), builder.either(is_missing, lambda: constant(NAT), ticks))


def construct(builder: IslandState, function: object, arguments: list[Value]) -> Value | None:
    """For `np.timedelta64(count, unit)` and `np.datetime64(count, unit)`."""
    is_count = len(arguments) == 2 and arguments[0].type == INT
    unit = builder.pin(arguments[1]) if is_count and (function is np.timedelta64 or function is np.datetime64) else None
    if unit is None or unit.value not in ("W", "D", "h", "m", "s", "ms", "us", "ns"):
        return None
    kind = "m" if function is np.timedelta64 else "M"
    return from_ticks(builder, moment_class(np.dtype(f"{kind}8[{unit.value}]")), arguments[0])


def is_from_pandas(type_: Type) -> bool:
    if not isinstance(type_, ObjectType) or not (pandas := host.pandas()):
        return False
    return host.is_class(type_.cls, "Timestamp", "Timedelta") or type_.cls is type(vars(pandas).get("NaT", pandas))


def _example(value: Value) -> Any:
    if value.type in (INT, FLOAT, _FLOAT64):
        return getattr(value.type, "cls", int)(1)
    if not is_from_pandas(value.type) or not isinstance(value.type, ObjectType):
        raise access.refusal(value)
    return value.type.cls(1) if host.is_class(value.type.cls, "Timestamp", "Timedelta") else host.pandas().NaT


def _by_example(builder: IslandState, function: Callable[..., object], *operands: Value) -> Value:
    examples = list(map(_example, operands))
    try:
        with OwnWarnings("error"):
            result = function(*examples)
    except Exception:
        raise access.refusal(operands[0]) from None
    if callable(result):
        raise access.refusal(operands[0])
    expected = [builder.heap.observe(result, builder.site())]
    return access.evaluate_checked(builder, function, operands, expected, runs_python=True)


def operate_in_pandas(builder: IslandState, operator_: ast.AST, *values: Value) -> Value:
    if not isinstance(operator_, ast.cmpop | ast.Add | ast.Sub):
        raise access.refusal(values[0])
    return _by_example(builder, getattr(operator, SPECIAL_NAMES[type(operator_)]), *values)


def attribute_in_pandas(builder: IslandState, owner: Value, name: str) -> Value:
    return _by_example(builder, operator.attrgetter(name), owner)


def method_in_pandas(builder: IslandState, owner: Value, name: str) -> Value | None:
    """For a call with no arguments."""
    is_pure = is_from_pandas(owner.type) and name in _PURE_METHODS.split()
    return _by_example(builder, operator.methodcaller(name), owner) if is_pure else None
