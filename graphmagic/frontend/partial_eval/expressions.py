"""Displays, lambdas and comprehensions."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from graphmagic.frontend.core.builder import ExpressionHandlers
from graphmagic.frontend.core.expressions import condition, refusal_of
from graphmagic.frontend.partial_eval.boxing import box, box_call
from graphmagic.frontend.partial_eval.containers import (
    all_items,
    as_index,
    collect,
    collect_dict,
    entries_of,
    key_of,
    static_items,
)
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.fallbacks import local_names_in
from graphmagic.frontend.partial_eval.variables import open_variables
from graphmagic.frontend.partial_eval.virtual_objects import Closure, Invocation, Lessons, known
from graphmagic.frontend.source.syntax import assigned_names, contains
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.inference import constant


def _in_python(builder: Evaluator, node: ast.expr) -> Value:
    return builder.fallback(node, refusal_of(node))


def _constant(builder: Evaluator, node: ast.Constant) -> Value:
    return known(node.value) if type(node.value) is bytes else constant(node.value)


def spread(builder: Evaluator, nodes: list[ast.expr], values: tuple[Value, ...]) -> list[Value]:
    pairs = zip(nodes, values, strict=False)
    return [
        item
        for node, value in pairs
        for item in (all_items(builder, value) if isinstance(node, ast.Starred) else [value])
    ]


def _display(builder: Evaluator, node: ast.Tuple | ast.List) -> Value:
    operands = builder.operands(*(each.value if isinstance(each, ast.Starred) else each for each in node.elts))
    cls = tuple if isinstance(node, ast.Tuple) else list
    return builder.attempt(node, operands, lambda *values: collect(builder, cls, spread(builder, node.elts, values)))


def _dict(builder: Evaluator, node: ast.Dict) -> Value:
    operands = builder.operands(*(each for pair in zip(node.keys, node.values, strict=True) for each in pair if each))

    def write(*values: Value) -> Value:
        entries, remaining = {}, iter(values)
        for key in node.keys:
            first = next(remaining)
            entries.update({key_of(builder, first): next(remaining)} if key else keywords_in(builder, first))
        return collect_dict(builder, entries)

    return builder.attempt(node, operands, write)


def keywords_in(builder: Evaluator, mapping: Value) -> dict[Any, Value]:
    if (entries := entries_of(builder, mapping)) is None:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, builder.describe(mapping.type))
    return entries


def _slice(builder: Evaluator, node: ast.Slice) -> Value:
    bounds = [builder.expression(each) if each else constant(None) for each in (node.lower, node.upper, node.step)]
    try:
        return builder.apply("slice", *map(functools.partial(as_index, builder), bounds))
    except Unsupported:
        return box_call(builder, slice, *map(functools.partial(box, builder), bounds))


def _lambda(builder: Evaluator, node: ast.Lambda) -> Value:
    return builder.attempt(node, (), lambda: make_closure(builder, node))


def make_closure(builder: Evaluator, node: ast.Lambda | ast.FunctionDef) -> Value:
    body = node.body if isinstance(node.body, list) else [node.body]
    if node in builder.lessons.real or contains(body, (ast.Yield, ast.YieldFrom, ast.Nonlocal, ast.Global)):
        raise Unsupported(reasons.DEFINITION, getattr(node, "name", "lambda"))
    spec = node.args
    optional = zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False)
    pairs = [*reversed([*optional]), *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    defaults = {parameter.arg: builder.expression(default) for parameter, default in pairs if default}
    call: Invocation | None = builder.activation
    while call:
        call.has_closures, call = True, call.outer
    return builder.make(Closure(node, builder.activation, defaults), node)


def _any_comprehension(builder: Evaluator, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Value:
    return builder.attempt(
        node, builder.operands(node.generators[0].iter), functools.partial(_comprehension, builder, node)
    )


def _comprehension(builder: Evaluator, node: ast.ListComp | ast.GeneratorExp | ast.DictComp, first: Value) -> Value:
    outer, results, written = builder.activation, [], len(builder.region.nodes)
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]

    def run(clauses: list[ast.comprehension], iterable: Value) -> None:
        for item in all_items(builder, iterable):
            builder.assign(clauses[0].target, clauses[0].iter, item)
            if all(_passes(builder, test) for test in clauses[0].ifs):
                if clauses[1:]:
                    run(clauses[1:], builder.expression(clauses[1].iter))
                else:
                    results.append([*map(builder.expression, parts)])

    names = frozenset(assigned_names(clause.target for clause in node.generators))
    builder.activation = nested_call(builder, node, outer, names)
    try:
        open_variables(builder, builder.activation)
        run(node.generators, first)
    finally:
        builder.activation = outer
    if isinstance(node, ast.DictComp):
        return collect_dict(builder, {key_of(builder, key): value for key, value in results})
    if isinstance(node, ast.ListComp):
        return collect(builder, list, [item for (item,) in results])
    if any(each.operation is operations.PYTHON for top in builder.region.nodes[written:] for each in top.walk()):
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "a generator expression with a fallback in it")
    items = static_items(builder, [item for (item,) in results])
    items.checks = (_unassigned_since(builder, node),)
    return builder.make(items)


def _unassigned_since(builder: Evaluator, node: ast.GeneratorExp) -> Callable[[], None]:
    """A generator's items are written at once, but Python reads its variables when it is consumed."""
    first, function = node.generators[0], builder.activation.outermost.syntax
    lazy = [node.elt, *first.ifs, *node.generators[1:]]
    names = {*local_names_in(builder, (each for part in lazy for each in ast.walk(part)))}
    names.difference_update(assigned_names(clause.target for clause in node.generators))
    values = {variable: builder.state.values.get(variable) for variable in map(builder.variable_named, names)}

    def check() -> None:
        state = builder.state
        if any(each in state.types and state.values.get(each) is not value for each, value in values.items()):
            raise Lessons.add(builder.lessons.opaque, function)

    return check


def _passes(builder: Evaluator, test: ast.expr) -> bool:
    if (truth := builder.pin(condition(builder, test))) is None:
        raise builder.not_constant("The condition of a comprehension")
    return truth.value


def nested_call(builder: Evaluator, syntax: object, outer: Invocation, names: frozenset[str]) -> Invocation:
    site = builder.span if outer.site else None
    return Invocation(
        outer.source,
        outer.definition,
        caller=builder.activation,
        syntax=syntax,
        real=outer.real,
        names=names,
        born=next(builder.clock),
        outer=outer,
        site=site,
    )


EXPRESSIONS: ExpressionHandlers = {
    ast.expr: _in_python,
    ast.Constant: _constant,
    ast.Tuple: _display,
    ast.List: _display,
    ast.Dict: _dict,
    ast.Slice: _slice,
    ast.Lambda: _lambda,
    ast.ListComp: _any_comprehension,
    ast.DictComp: _any_comprehension,
    ast.GeneratorExp: _any_comprehension,
}
