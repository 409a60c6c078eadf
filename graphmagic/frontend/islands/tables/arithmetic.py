"""Arithmetic on columns and Series that share an index, as arithmetic on their arrays."""

import ast
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import elements
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.places import Place
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import FLOAT, INT, NONE, ArrayType, ConstantType, ObjectType, ScalarType
from graphmagic.primitives.conversions import LARGEST_EXACT_INTEGER
from graphmagic.primitives.inference import constant
from graphmagic.tables import pandas_host as host
from graphmagic.tables import results

FEWEST_OPERATIONS = 2
_DTYPES = (np.float64, np.int64, np.bool_)
_AS_PYTHON = {ScalarType(np.float64): "to.float", ScalarType(np.int64): "to.int"}  # As pandas converts them.
_BINARY_UFUNCS = (np.maximum, np.minimum, np.fmax, np.fmin, np.arctan2, np.hypot)
# pandas has rules of its own for `//` and `%`.
_ON_NUMBERS = (ast.Div, ast.Pow, ast.USub, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_METHODS = {"shift": ("periods",), "diff": ("periods",), "abs": (), "clip": ("lower", "upper")}


class _Term(NamedTuple):
    value: Value
    # For a Series, each column that it was made from: its owner, and what has its name.
    origins: tuple[tuple[Value, Value], ...] = ()

    @property
    def kind(self) -> str:
        assert isinstance(self.value.type, ArrayType | ScalarType)
        return self.value.type.dtype.kind


def _operands(node: ast.expr) -> list[ast.expr]:
    """Return those that could be columns."""
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            return [left, right]
        case ast.UnaryOp(ast.USub() | ast.Invert(), operand):
            return [operand]
        case ast.Call(ast.Attribute(owner, name)) if name in _METHODS and not isinstance(owner, ast.Name):
            return [owner]
        case ast.Call(ast.Attribute(owner, name), given) if name in _METHODS:
            return [owner, *given]
        case ast.Call(ast.Name() | ast.Attribute(ast.Name()), given, []):
            return given
    return []


def _operations(builder: IslandState, node: ast.expr) -> int | None:
    """Count those on columns. None says that there is no column in it."""
    if node in builder.without_columns:
        return None
    owner = node.value if isinstance(node, ast.Attribute | ast.Subscript) else None
    if elements.place_of(builder, node, "Series") or (owner and elements.place_of(builder, owner, "DataFrame")):
        return 0
    counts = [count for each in _operands(node) if (count := _operations(builder, each)) is not None]
    if not counts:
        builder.without_columns.add(node)
    return 1 + sum(counts) if counts else None


def _refusal(node: ast.expr) -> Unsupported:
    return Unsupported(reasons.UNSUPPORTED_SYNTAX, type(node).__name__)


class _Formula:
    def __init__(self, builder: IslandState) -> None:
        self.builder, self.has_power = builder, False
        self.owners: dict[Place, Value] = {}

    def term(self, node: ast.expr) -> _Term:
        operations = _operations(self.builder, node)
        term = self._scalar(node) if operations is None else self._operation(node) if operations else self._column(node)
        if not isinstance(term.value.type, ArrayType | ScalarType) or term.value.type.dtype not in _DTYPES:
            raise _refusal(node)
        return term

    def _scalar(self, node: ast.expr) -> _Term:
        value = self.builder.expression(node)
        value = self.builder.apply(_AS_PYTHON[value.type], value) if value.type in _AS_PYTHON else value  # type: ignore[index]
        if value.type not in (INT, FLOAT):
            raise _refusal(node)
        return _Term(value)

    def _column(self, node: ast.expr) -> _Term:
        if (found := elements.column_in(self.builder, node)) is None:
            raise _refusal(node)
        syntax, place, key = found
        owner = self.owners[place] = self.builder.expression(syntax)
        if (key and type(key[1]) is not str) or (array := elements.numbers_of(self.builder, place, key)) is None:
            raise _refusal(node)
        return _Term(array, ((owner, constant(key[1]) if key else owner),))

    def _operation(self, node: ast.expr) -> _Term:
        if isinstance(node, ast.Call):
            is_method = isinstance(node.func, ast.Attribute) and _operations(self.builder, node.func.value) is not None
            return self._method(node) if is_method else self._function(node)
        terms = list(map(self.term, _operands(node)))
        operator = node.ops[0] if isinstance(node, ast.Compare) else node.op  # type: ignore[attr-defined]
        bools = sum(each.kind == "b" for each in terms)
        if isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert):
            is_alike = bools == len(terms)
        elif isinstance(operator, ast.Add | ast.Sub | ast.Mult):
            is_alike = bools < len(terms)
        else:
            is_alike = not bools and isinstance(operator, _ON_NUMBERS)
        if not is_alike:
            raise _refusal(node)
        self.has_power |= isinstance(operator, ast.Pow)
        return _joined(self.builder.operate(operator, *(each.value for each in terms)), terms)

    def _function(self, node: ast.Call) -> _Term:
        if not isinstance(elements.type_at(self.builder, getattr(node.func, "value", node.func)), ConstantType):
            raise _refusal(node)
        function = getattr(self.builder.expression(node.func), "value", None)
        is_unary = function is abs or (type(function) is np.ufunc and function.nin == function.nout == 1)
        count = 3 if function is np.where else 1 if is_unary else 2 * any(function is each for each in _BINARY_UFUNCS)
        if len(node.args) != count or (rule := call_table.function_rule(function)) is None:
            raise _refusal(node)
        terms = list(map(self.term, node.args))
        if function is not np.where and any(each.kind == "b" for each in terms):
            raise _refusal(node)
        value = rule(self.builder, Arguments([each.value for each in terms]), "")
        return _Term(value) if function is np.where else _joined(value, terms)

    def _method(self, node: ast.Call) -> _Term:
        assert isinstance(node.func, ast.Attribute)
        name, series = node.func.attr, self.term(node.func.value)
        known = _METHODS.get(name, ())
        given = dict(zip(known, node.args, strict=False)) | {each.arg or "": each.value for each in node.keywords}
        is_usual = len(given) == len(node.args) + len(node.keywords) and given.keys() <= {*known}
        if name not in _METHODS or not is_usual or not series.origins or series.kind == "b":
            raise _refusal(node)
        options = {key: self.builder.pin(self._scalar(each).value) for key, each in given.items()}
        write: Callable[..., Value | None] = getattr(self, f"_{name}")
        value = (
            write(series, **{key: each.value for key, each in options.items() if each})
            if all(options.values())
            else None
        )
        if value is None:
            raise _refusal(node)
        return _Term(value, series.origins)

    def _abs(self, series: _Term) -> Value:
        return self.builder.apply("absolute", series.value)

    def _clip(self, series: _Term, lower: float = -math.inf, upper: float = math.inf) -> Value | None:
        bounds = [each for each in (("less", lower), ("greater", upper)) if math.isfinite(each[1])]
        if not (lower <= upper and bounds) or math.inf in (lower, -upper):
            return None
        apply, value = self.builder.apply, series.value
        for relation, bound in bounds:
            if abs(bound) > LARGEST_EXACT_INTEGER or (series.kind == "i" and type(bound) is not int):
                return None
            value = apply("where", apply(relation, series.value, constant(bound)), constant(bound), value)
        return value

    def _shift(self, series: _Term, periods: object = 1, *, subtracts: bool = False) -> Value | None:
        if type(periods) is not int or not 0 < abs(periods) < 2**31:
            return None
        apply, array, count = self.builder.apply, series.value, abs(periods)
        access.require(self.builder, apply("op.ge", apply("len", array), constant(count)))
        earlier, later = (apply("getitem", array, constant(each)) for each in (slice(-count), slice(count, None)))
        moved, staying = (earlier, later) if periods > 0 else (later, earlier)
        parts = [
            apply("full", constant(count), constant(math.nan)),
            apply("subtract", staying, moved) if subtracts else moved,
        ]
        return apply("concatenate", apply("tuple", *(parts if periods > 0 else parts[::-1])))

    def _diff(self, series: _Term, periods: object = 1) -> Value | None:
        return self._shift(series, periods, subtracts=True)

    def whole(self, node: ast.expr) -> Value:
        builder, (value, origins) = self.builder, self.term(node)
        try:
            results.require_plain(self.has_power, *(place.read(builder.scope) for place in self.owners))
        except LookupError:
            raise _refusal(node) from None
        operands = [constant(self.has_power), *self.owners.values()]
        access.evaluate(builder, results.require_plain, operands, NONE, runs_python=True)
        if not origins:
            return value
        operands = [value, origins[0][0], *(named for _, named in origins)]
        return access.evaluate(builder, results.series_of, operands, ObjectType(host.pandas().Series), runs_python=True)


def _joined(value: Value, terms: list[_Term]) -> _Term:
    return _Term(value, tuple(origin for each in terms for origin in each.origins))


def formula(builder: IslandState, node: ast.expr) -> Value | None:
    """Return the value of an expression on columns, or None to have it built as any other."""
    if (_operations(builder, node) or 0) < FEWEST_OPERATIONS:
        return None
    return builder.tried(lambda: _Formula(builder).whole(node))
