"""The user's functions are inlined, and a recursive one becomes a graph of its own."""

import ast
import functools

from graphmagic.frontend.core.arguments import Arguments, bind
from graphmagic.frontend.core.flow import State
from graphmagic.frontend.islands.formulas import only_computes
from graphmagic.frontend.islands.state import IslandState, Recursion
from graphmagic.frontend.source.definitions import definition_of, rebinds_outer_names
from graphmagic.frontend.source.syntax import top_call
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation, Definition
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.ir.nodes import Call, Inline
from graphmagic.ir.places import MISSING, Default, Place
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, UNKNOWN, ConstantType, Type, join
from graphmagic.primitives.inference import constant

DEEPEST_INLINING = 12
MOST_INLINED_CALLS = 200
MOST_RECURSIVE_VERSIONS = 4


def inline(builder: IslandState, node: ast.Call, place: Place, arguments: Arguments) -> Value:
    function = place.read(builder.scope)
    definition = definition_of(function.__code__)
    if not builder.inlines_procedures and not only_computes(function):
        callee = Activation(definition.source, definition, place, builder.activation)
        return builder.add(Inline(regions=[Region()], activation=callee), UNKNOWN).output
    if rebinds_outer_names(definition):
        raise Unsupported(reasons.NOT_INLINED, "uses `global` or `nonlocal`")
    if definition.arguments.kwarg:
        raise Unsupported(reasons.NOT_INLINED, "takes `**` arguments")

    def default(name: str, key: str | int) -> Value | None:
        value = builder.read(Default(place, key, f"{definition.name}.{name}"))
        return None if value.type == ConstantType(MISSING) else value

    bound, _ = bind(builder, definition.name, definition.arguments, arguments, default)
    if builder.activation.is_running(definition):
        return _recurse(builder, definition, place, bound)
    if builder.activation.depth >= DEEPEST_INLINING or len(builder.inlined) > MOST_INLINED_CALLS:
        raise Unsupported(reasons.LIMIT, f"{DEEPEST_INLINING} calls deep or {MOST_INLINED_CALLS} calls in all")
    is_last = builder.position is not None and top_call(builder.position.statement) is node
    resumable = builder.activation.resumable and is_last and not only_computes(function)
    new = Activation(definition.source, definition, place, builder.activation, resumable)
    callee = builder.activation.callees.setdefault((node, place), new)
    builder.inlined.add(callee)
    region = Region()
    result = _build_callee(builder, callee, region, bound, builder.state.copy())
    return builder.result_of(Inline(regions=[region], activation=callee), result)


def _build_callee(
    builder: IslandState, callee: Activation, region: Region, bound: dict[str, Value], state: State
) -> Type | None:
    """Return the type of the result, or None if the function never returns."""
    assert callee.definition
    saved = builder.activation, builder.returned, builder.flow, builder.span
    builder.activation, builder.returned, builder.flow = callee, [], state
    try:
        with builder.inside(region):
            for name, value in bound.items():
                builder.store(callee.variable(name), value)
            builder.block(callee.definition.body)
            if builder.flow is not None:
                builder.returned.append(NONE)
                builder.emit(operations.RETURN, [constant(None)])
        return functools.reduce(join, builder.returned) if builder.returned else None
    finally:
        builder.activation, builder.returned, builder.flow, builder.span = saved


def _recurse(builder: IslandState, definition: Definition, place: Place, bound: dict[str, Value]) -> Value:
    """Call a graph of its own, whose result type is found by building it until that stops growing."""
    names = sorted(bound)
    key = place, tuple(bound[name].type for name in names)
    if key not in builder.recursions:
        if sum(each == place for each, _ in builder.recursions) >= MOST_RECURSIVE_VERSIONS:
            raise Unsupported(reasons.LIMIT, f"{MOST_RECURSIVE_VERSIONS} versions of a recursive function")
        recursion = builder.recursions[key] = Recursion(Graph(definition.name))
        callee = Activation(definition.source, definition, place, builder.activation, resumable=False)
        while True:
            recursion.graph.body = Region([Value(type_) for type_ in key[1]])
            parameters = dict(zip(names, recursion.graph.body.parameters, strict=True))
            known = set(builder.recursions)
            result = _build_callee(builder, callee, recursion.graph.body, parameters, State(dict(builder.state.types)))
            if result is None or (recursion.result and join(recursion.result, result) == recursion.result):
                break
            recursion.result = join(recursion.result or result, result)
            for stale in builder.recursions.keys() - known:  # They were typed with the narrower result.
                del builder.recursions[stale]
    recursion = builder.recursions[key]
    return builder.result_of(Call([bound[name] for name in names], graph=recursion.graph), recursion.result)
