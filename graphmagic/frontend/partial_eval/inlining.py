"""Python functions are inlined from their source, and a recursive one becomes a graph of its own."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from graphmagic.frontend.core.arguments import Arguments, FindDefault, bind
from graphmagic.frontend.core.flow import State, Unreachable
from graphmagic.frontend.partial_eval.boxing import join_exits
from graphmagic.frontend.partial_eval.containers import collect, collect_dict
from graphmagic.frontend.partial_eval.evaluator import STALE, Evaluator, Recursion
from graphmagic.frontend.partial_eval.expressions import nested_call
from graphmagic.frontend.partial_eval.fallbacks import needs_own_frame
from graphmagic.frontend.partial_eval.inputs import observe
from graphmagic.frontend.partial_eval.variables import (
    is_surely_bound,
    load,
    open_variables,
    path_of_function,
    type_of_variable,
)
from graphmagic.frontend.partial_eval.virtual_objects import Closure, Extent, Instance, Invocation, Outside, held
from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.frontend.source.definitions import definition_of
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.frontend.source.syntax import assigned_names, at, walk_scope
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Region, Value
from graphmagic.ir.nodes import Call, Inline
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, UNKNOWN, ArrayType, ConstantType, TupleType, Type

DEEPEST_CALL = 32
DEEPEST_UNROLLED_RECURSION = 8
MOST_UNROLLED_RECURSIONS = 64
MOST_RECURSIVE_VERSIONS = 6


def real_call(
    builder: Evaluator, callee: Constant, syntax: Any = None, names: frozenset[str] | None = None
) -> Invocation:
    """Begin a call of a real function, or of the part of it in `syntax`."""
    thing = callee.value
    definition = definition_of((thing.value if isinstance(thing, Outside) else thing).__code__)
    if syntax is None and definition.syntax in builder.lessons.opaque:
        raise needs_own_frame()
    return Invocation(
        definition.source,
        definition,
        caller=builder.activation if builder.activation.syntax else None,
        syntax=syntax or definition.syntax,
        real=callee,
        names=definition.local_names if names is None else names,
        born=next(builder.clock),
        site=builder.span if builder.line and is_own_file(definition.code.co_filename) else None,
        declarations=_declarations(definition.syntax),
    )


def call_function(builder: Evaluator, callee: Constant, arguments: Arguments) -> Value:
    call, path = real_call(builder, callee), path_of_function(builder, callee)

    def default(name: str, key: str | int) -> Value | None:
        defaults = path.then("field", "__kwdefaults__" if isinstance(key, str) else "__defaults__")
        found = builder.read_path(defaults) or ()
        builder.require(defaults, "class", type(builder.read_path(defaults)))
        if isinstance(key, str):
            return observe(builder, defaults.then("entry", key)) if key in found else None
        if -key > len(found):
            return None
        builder.require(defaults.then("applied", len), "equals", len(found))
        return observe(builder, defaults.then("item", key))

    assert call.definition
    bound = _parameters(builder, call.syntax, arguments, default)
    return _enter(builder, lambda: real_call(builder, callee), call.definition.body, bound)


def _parameters(
    builder: Evaluator, function: ast.FunctionDef | ast.Lambda, arguments: Arguments, default: FindDefault
) -> dict[str, Value]:
    bound, others = bind(builder, getattr(function, "name", "<lambda>"), function.args, arguments, default)
    if collector := function.args.kwarg:
        bound[collector.arg] = collect_dict(builder, dict(others), collector)
    return bound


def call_closure(builder: Evaluator, closure: Closure, arguments: Arguments) -> Value:
    syntax = closure.syntax
    body = syntax.body if isinstance(syntax.body, list) else _lambda_body(syntax)
    bound = _parameters(builder, syntax, arguments, lambda name, _: closure.defaults.get(name))
    names = frozenset([*bound, *assigned_names(body)])
    return _enter(builder, lambda: nested_call(builder, syntax, closure.outer, names), body, bound)


def _enter(builder: Evaluator, begin: Callable[[], Invocation], body: list[ast.stmt], bound: dict[str, Value]) -> Value:
    call = begin()
    call.key = _objects_among(bound)
    callers, caller = [], call.caller
    while isinstance(caller, Invocation):
        callers.append(caller)
        caller = caller.caller
    if len(callers) > DEEPEST_CALL:
        raise Unsupported(reasons.LIMIT, f"{DEEPEST_CALL} calls deep")
    same = [
        each for each in callers if (each.syntax, each.key, each.real.type) == (call.syntax, call.key, call.real.type)
    ]
    if same:
        is_certain = not any(extent.conditional and extent.born >= same[-1].born for extent in builder.extents)
        has_room = len(same) < DEEPEST_UNROLLED_RECURSION and builder.unrolled_recursions < MOST_UNROLLED_RECURSIONS
        if not is_certain or not has_room:
            return _recurse(builder, begin, body, bound)
        builder.unrolled_recursions += 1
    return run_body(builder, call, body, bound)


def run_body(builder: Evaluator, call: Invocation, body: list[ast.stmt], bound: dict[str, Value]) -> Value:
    """Inline a function. It only needs a region of its own if it may return early."""
    before = builder.state.copy()
    region, extent = _build_body(builder, call, body, bound)
    if not extent.conditional:
        last = region.nodes.pop() if _exits(region) else None
        builder.region.nodes += region.nodes
        if last is None:
            raise Unreachable
        builder.flow = builder.returns.pop(last).state
        for variable in () if call.has_closures else call.variables.values():
            builder.state.types.pop(variable, None)
            builder.state.values.pop(variable, None)
        return last.inputs[0]
    result = _join_returns(builder, region, call.born)
    value = builder.result_of(Inline(regions=[region], activation=call), result)
    builder.flow = before
    if extent.stales:
        builder.make_stale()
    return thawed(builder, value)


def _build_body(
    builder: Evaluator, call: Invocation, body: list[ast.stmt], bound: dict[str, Value]
) -> tuple[Region, Extent]:
    saved = builder.activation, builder.span, builder.line, builder.syntax
    builder.activation = call
    try:
        with builder.inside(Region()) as region, builder.within(Extent(call.born, call.syntax)) as extent:
            open_variables(builder, call)
            for name, value in bound.items():
                builder.store(call.variable(name), value)
            builder.function_body(body)
    finally:
        builder.activation, builder.span, builder.line, builder.syntax = saved
    builder.flow = None
    return region, extent


def _join_returns(builder: Evaluator, region: Region, since: int, also: Type | None = None) -> Type | None:
    exits = _exits(region)
    for each in exits:
        last = each.nodes[-1]
        last.inputs = [builder.returns.pop(last).frozen]
    return join_exits(builder, exits, since, also)


def thawed(builder: Evaluator, value: Value) -> Value:
    """The inverse of `frozen`."""
    if not isinstance(value.type, TupleType) or not _has_lists(value.type):
        return value
    return collect(builder, builder.class_of(value), [*map(functools.partial(thawed, builder), builder.fields(value))])


@contextlib.contextmanager
def separately(builder: Evaluator, graph: Graph) -> Iterator[None]:
    """Build into another graph. It may use this one's values, but not load its variables."""
    outer = builder.state
    inner = outer.copy()
    for variable in outer.types:
        is_captured = variable in builder.owners and builder.owners[variable].has_closures
        if is_captured and is_surely_bound(builder, variable) and type_of_variable(builder, variable) != UNKNOWN:
            inner.values[variable] = load(builder, variable)
    builder.flow = inner
    try:
        with builder.inside(graph.body), builder.conditionally():
            yield
    finally:
        builder.flow = outer


def _recurse(
    builder: Evaluator, begin: Callable[[], Invocation], body: list[ast.stmt], bound: dict[str, Value]
) -> Value:
    """Call a graph of its own, whose result type is found by building it until that stops growing."""
    first = begin()
    passed = {name: value for name, value in bound.items() if not isinstance(value.type, ConstantType)}
    versions = sum(key[0] is first.syntax for key in builder.recursive)
    key = first.syntax, first.real.type, tuple((name, bound[name].type) for name in sorted(bound))
    if key not in builder.recursive and versions > 1:
        key = *key[:2], tuple((name, _any_size(type_)) for name, type_ in key[2])
    recursion = builder.recursive.get(key)
    if recursion is None:
        if versions >= MOST_RECURSIVE_VERSIONS:
            raise Unsupported(reasons.LIMIT, f"{MOST_RECURSIVE_VERSIONS} versions of a recursive function")
        earlier = dict(builder.recursive)
        recursion = Recursion(Graph(first.name))
        try:
            while _rebuild(builder, recursion, earlier | {key: recursion}, begin, body, bound, dict(key[2])):
                pass
        finally:
            builder.recursive = earlier
    value = builder.result_of(Call([passed[name] for name in sorted(passed)], graph=recursion.graph), recursion.result)
    if recursion.stales:
        builder.make_stale()
    return thawed(builder, value)


def _rebuild(
    builder: Evaluator,
    recursion: Recursion,
    running: dict[Any, Recursion],
    begin: Callable[[], Invocation],
    body: list[ast.stmt],
    bound: dict[str, Value],
    types_: dict[str, Type],
) -> bool:
    """Return whether anything new was found out about the function."""
    builder.recursive, call = running, begin()
    call.key = _objects_among(bound)
    parameters = {name: Value(type_) for name, type_ in types_.items() if not isinstance(type_, ConstantType)}
    recursion.graph.body = Region(list(parameters.values()))
    with separately(builder, recursion.graph):
        builder.flow = State(builder.state.types | ({STALE: NONE} if recursion.stales else {}), builder.state.values)
        region, extent = _build_body(builder, call, body, bound | parameters)
        result = _join_returns(builder, region, call.born, recursion.result)
        recursion.graph.body.nodes = region.nodes
    before = recursion.result, recursion.stales
    recursion.result, recursion.stales = result, extent.stales or recursion.stales
    return before != (recursion.result, recursion.stales)


def _objects_among(arguments: dict[str, Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in arguments.values() if isinstance(held(value), Outside | Instance))


def _exits(region: Region) -> list[Region]:
    """Return the regions that end in a return from this function."""
    found = [region] if region.nodes and region.nodes[-1].operation is operations.RETURN else []
    inner = (each for node in region.nodes if node.operation is not operations.INLINE for each in node.regions)
    return found + [exit_ for each in inner for exit_ in _exits(each)]


def _has_lists(type_: Type) -> bool:
    return isinstance(type_, TupleType) and (type_.is_list or any(map(_has_lists, type_.items)))


def _any_size(type_: Type) -> Type:
    if isinstance(type_, Wrapper):
        return replace(type_, data=_any_size(type_.data))
    return replace(type_, shape=(None,) * type_.ndim) if isinstance(type_, ArrayType) else type_


@functools.lru_cache(maxsize=1024)
def _lambda_body(syntax: ast.Lambda) -> list[ast.stmt]:
    return [at(syntax.body, ast.Return(syntax.body))]


@functools.lru_cache(maxsize=1024)
def _declarations(syntax: ast.FunctionDef | ast.Lambda) -> tuple[ast.Global | ast.Nonlocal, ...]:
    body = syntax.body if isinstance(syntax.body, list) else []
    return tuple(node for node in walk_scope(body) if isinstance(node, ast.Global | ast.Nonlocal))
