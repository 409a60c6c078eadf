"""`df.apply(f, axis=1)`, `Series.apply` and `Series.map`, as a loop that native code can take over."""

import ast
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from graphmagic.frontend.islands.formulas import outer_value
from graphmagic.frontend.source.definitions import definition_of, is_user_function, prologue_of
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.sequences import Table
from graphmagic.tables import opening, pandas_host
from graphmagic.tables.places import may_be_label

MANY_ROWS, MANY_VALUES = 500, 20_000  # The loop's twin takes a few milliseconds to make.
DEEPEST_HELPER = 3
_NO_SEQUENCES = (int, float, str, type(None), np.number, np.bool_)


class Mapping(NamedTuple):
    """The call gives `finish([function(item, *arguments) for item in items])`."""

    items: Table
    function: FunctionType
    arguments: tuple[object, ...]
    finish: Callable[[list[Any]], object]

    def run(self, loop: Callable[..., Any]) -> object:
        return self.finish(loop(self.items, self.function, self.arguments))


def as_mapping(method: object, given: tuple[Any, ...], keywords: dict[str, Any], *, is_eager: bool) -> Mapping | None:
    function, options = next(iter(given), None), dict(keywords)
    if len(given) != 1 or not is_user_function(function) or prologue_of(function.__code__):
        return None
    series, name = opening.pandas_method(method, "Series", "apply", "map") or (None, "apply")
    if type(arguments := options.pop("args", ()) if name == "apply" else ()) is not tuple:
        return None
    if series is not None:
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf" and not options
        is_wanted = is_plain and (is_eager or len(series) >= MANY_VALUES)
        items = opening.as_table(series.copy()) if is_wanted else None  # pandas too works on a copy.
        finish = functools.partial(_as_mapped, getattr(series, name))
        return Mapping(items, function, arguments, finish) if type(items) is Table else None
    frame, _ = opening.pandas_method(method, "DataFrame", "apply") or (None, None)
    axis = options.pop("axis", None)
    if frame is None or options or type(axis) not in (int, str) or axis not in (1, "columns"):
        return None
    rows = opening.rows_to_apply(frame) if (is_eager or len(frame) >= MANY_ROWS) and _only_reads(function, 0) else None
    return Mapping(rows, function, arguments, functools.partial(_as_applied, frame, frame.index)) if rows else None


def _only_reads(function: FunctionType, position: int, depth: int = DEEPEST_HELPER) -> bool:
    """Say whether a function only reads the fields of an argument. pandas reuses one row, which must not show."""
    code = function.__code__
    try:
        body = definition_of(code).body
    except Unsupported:
        return False
    if not depth or position >= code.co_argcount or (name := code.co_varnames[position]) in code.co_cellvars:
        return False
    nodes = [node for statement in body for node in ast.walk(statement)]
    harmless: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.Subscript(row, ast.Constant() | ast.Name(), ast.Load()):
                harmless.add(row)
            case ast.Attribute(row, field, ast.Load()):
                is_label = may_be_label(pandas_host.pandas().Series, field)
                harmless.update([row] * (is_label or field == "name"))
            case ast.Call(callee, given) if not any(isinstance(each, ast.Starred) for each in given):
                helper: Any = outer_value(function, callee)
                uses = [(at, each) for at, each in enumerate(given) if getattr(each, "id", None) == name]
                if is_user_function(helper):
                    harmless.update(each for at, each in uses if _only_reads(helper, at, depth - 1))
    return all(node in harmless for node in nodes if isinstance(node, ast.Name) and node.id == name)


def _as_mapped(method: Callable[..., object], results: list[Any]) -> object:
    """pandas makes the result itself, from a function that gives these in turn."""
    return method(functools.partial(next, iter(results)))


def _as_applied(frame: Any, index: Any, results: list[Any]) -> object:
    pandas = pandas_host.pandas()
    if issubclass(type(results[0]), _NO_SEQUENCES):
        made = pandas.Series(results)
        made.index = index
    else:
        given = functools.partial(next, iter(results))
        made = pandas.DataFrame({0: np.zeros(len(index))}, index=index, copy=False).apply(given, axis=1)
    return made.__finalize__(frame, method="apply")
