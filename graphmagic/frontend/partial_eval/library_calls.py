"""Calls of what is not the user's: each has a rule, is in the table of calls, or is folded if it is pure."""

import ast
import contextlib
import functools
import inspect
import operator
from collections.abc import Callable
from typing import cast

import numpy as np

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.operators import SPECIAL_NAMES
from graphmagic.frontend.partial_eval.builtins import RULES
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import as_data, lift
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import fold, is_pure
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.spelt_out import spelt_out
from graphmagic.primitives.symbols import to_symbol, to_value
from graphmagic.primitives.table import primitive_for

_OPERATORS = {getattr(operator, f"__{name}__"): kind for kind, name in SPECIAL_NAMES.items()}


def call_library(builder: Evaluator, function: object, arguments: Arguments) -> Value:
    subject = builder.subject
    if function is print:
        raise Unsupported(reasons.OUTPUT)
    rule = next((rule for each, rule in RULES.items() if each is function), None)
    if rule and fits(rule, arguments) and (result := rule(builder, *arguments.positional, **arguments.named)):
        return result
    kind = next((kind for each, kind in _OPERATORS.items() if each is function), None)
    if kind and not arguments.named and len(arguments.positional) == 2 - issubclass(kind, ast.unaryop):
        return builder.operate(kind(), *arguments.positional)
    problem = Unsupported(reasons.UNKNOWN_CALL, subject)
    if (primitive := primitive_for(function)) and primitive.is_folded_first:
        with contextlib.suppress(Unsupported):
            return call_now(builder, cast(Callable[..., object], function), arguments)
    if write := call_table.function_rule(function):
        try:
            return write(builder, plain(builder, arguments), subject)
        except Unsupported as refusal:
            problem = refusal.anew()
    if builder.resume is None and (written := _write_out(builder, function, arguments)):
        return written
    has_output = "out" in arguments.named or (isinstance(function, np.ufunc) and arguments.positional[function.nin :])
    if is_pure(function) and not has_output:
        try:
            return call_now(builder, function, arguments)
        except Unsupported as refusal:
            problem = refusal.anew() if refusal.reason is reasons.WOULD_RAISE else problem
    raise problem.anew()


def _write_out(builder: Evaluator, function: object, arguments: Arguments) -> Value | None:
    if (rule := spelt_out(function)) is None:
        return None
    given = plain(builder, arguments)
    try:
        bound = inspect.signature(rule).bind(*given.positional, **given.named).arguments
    except TypeError:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, builder.subject) from None

    def write(*members: Value) -> Value:
        return to_value(builder, rule(**{name: to_symbol(builder, x) for name, x in zip(bound, members, strict=True)}))

    return builder.by_member(write, *bound.values())


def fits(rule: Callable[..., object], arguments: Arguments) -> bool:
    """A rule takes the builder before the arguments."""
    try:
        inspect.signature(rule).bind(None, *arguments.positional, **arguments.named)
    except TypeError:
        return False
    return True


def plain(builder: Evaluator, arguments: Arguments) -> Arguments:
    named = {name: as_data(builder, value) for name, value in arguments.named.items()}
    return Arguments([*map(functools.partial(as_data, builder), arguments.positional)], named)


def call_now(builder: Evaluator, function: Callable[..., object], arguments: Arguments) -> Value:
    """Fold a call of a pure function."""
    try:
        positional = [*map(functools.partial(evaluate, builder), arguments.positional)]
        named = {name: evaluate(builder, value) for name, value in arguments.named.items()}
    except Unsupported:
        raise Unsupported(reasons.UNKNOWN_CALL, builder.subject) from None
    return lift(builder, fold(functools.partial(function, *positional, **named)))
