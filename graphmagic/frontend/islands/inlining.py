"""The user's functions are inlined, and a recursive one becomes a graph of its own."""

import ast
import functools
from dataclasses import replace
from types import FunctionType

from graphmagic.frontend.core.arguments import Arguments, FindDefault, bind
from graphmagic.frontend.core.flow import State, join_states
from graphmagic.frontend.islands.formulas import calls_itself, only_computes
from graphmagic.frontend.islands.lessons import NotAFormula
from graphmagic.frontend.islands.objects import access, containers
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState, Recursion
from graphmagic.frontend.source import comprehensions, memoising
from graphmagic.frontend.source.definitions import definition_of, is_user_function, rebound_outer_names
from graphmagic.frontend.source.derived import origin_of
from graphmagic.frontend.source.memoising import PartOfCache
from graphmagic.frontend.source.syntax import describe_syntax
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import INSTANCE, Activation, Definition
from graphmagic.ir.graph import Graph, Region, Value
from graphmagic.ir.nodes import Call, Inline
from graphmagic.ir.places import MISSING, Default, Fixed, Named, Place
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, UNKNOWN, ConstantType, ContainerType, ObjectType, Type, join, merge
from graphmagic.primitives.inference import constant

DEEPEST_INLINING = 12
MOST_INLINED_CALLS = 200
MOST_RECURSIVE_VERSIONS = 4


def defaults_of(builder: IslandState, place: Place, title: str) -> FindDefault:
    def default(name: str, key: str | int) -> Value | None:
        if isinstance(key, str):
            if key in builder.lessons.written_keys:
                raise Unsupported(reasons.NOT_INLINED, "has a default that the loop may change")
            builder.defaults.add(key)
        value = builder.read(Default(place, key, f"{title}.{name}"))
        return None if value.type == ConstantType(MISSING) else value

    return default


def call_function(builder: IslandState, callee: Value, arguments: Arguments, *, makes_instance: bool = False) -> Value:
    if isinstance(callee.type, ConstantType):
        callee = builder.read(Fixed(callee.type.value))
    place = callee.type.place if isinstance(callee.type, ObjectType) else None
    if place is None or not is_user_function(function := place.read(builder.scope)):
        raise Unsupported(reasons.UNKNOWN_CALL, builder.span.text.partition("(")[0])
    definition = definition_of(function.__code__)
    bound, others = bind(
        builder, definition.name, definition.arguments, arguments, defaults_of(builder, place, definition.name)
    )
    if spare := definition.arguments.kwarg:
        parts = (each for name, value in others.items() for each in (constant(name), value))
        bound[spare.arg] = containers.dict_display(builder, *parts)
    if not makes_instance and definition not in builder.lessons.procedures and only_computes(function):
        mark, recursions = builder.mark(), dict(builder.recursions)
        try:
            return _call(builder, Activation(definition.source, definition, place, builder.activation, False), bound)
        except NotAFormula:
            builder.rewind(mark)
            builder.recursions = recursions
            builder.lessons.procedures.add(definition)
    builder.isolate(Kind.CALL)
    callee_ = Activation(definition.source, definition, place, builder.activation, makes_instance=makes_instance)
    if not builder.inlines_procedures:
        return _skip(builder, callee_)
    _declare_outer_names(builder, callee_)
    bound = {name: access.with_real_lists(builder, value) for name, value in bound.items()}
    if makes_instance:
        bound[INSTANCE] = arguments.positional[0]
    return _call(builder, callee_, bound, function)


def _declare_outer_names(builder: IslandState, callee: Activation) -> None:
    assert callee.definition
    for name in rebound_outer_names(callee.definition):
        place = builder.variable_named(name, callee).place
        if not isinstance(place, Named):
            raise Unsupported(reasons.NOT_INLINED, "assigns a variable of another module or function")
        builder.lessons.declared[place.name] = None
        builder.declare(place.name)


def comprehend(builder: IslandState, node: comprehensions.Comprehension, recipe: object, iterable: Value) -> Value:
    assert builder.position
    outer, statement = builder.activation, origin_of(builder.position.statement)
    around = outer.definition or builder.definition
    if (definition := comprehensions.loop_function(node, recipe, outer.source, statement, around)) is None:
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(node))
    builder.isolate(Kind.CALL)
    values = [access.with_real_lists(builder, iterable)]
    if helper := comprehensions.HELPERS.get(recipe):
        values = [builder.apply("tuple", *values, access.as_known(helper))]
    return _call(
        builder,
        Activation(outer.source, definition, None, outer),
        dict(zip(definition.parameters, values, strict=True)),
    )


def call_cached(builder: IslandState, wrapper: Place, arguments: list[Value]) -> Value:
    assert builder.position and isinstance(builder.syntax, ast.expr)
    classes, outer = [access.class_of(each.type) for each in arguments], builder.activation
    if classes == [None] or not all(access.is_comparable(each.type) for each in arguments):
        raise access.refusal(arguments[0])
    definition = comprehensions.cached_call(
        builder.syntax,
        len(classes),
        is_bare=classes in ([int], [str]),
        source=outer.source,
        statement=origin_of(builder.position.statement),
    )
    builder.isolate(Kind.CALL)
    callee = Activation(outer.source, definition, None, outer)
    if not builder.inlines_procedures:
        return _skip(builder, callee)
    parts = [builder.read(PartOfCache(wrapper, name, f"the {name} of {wrapper}")) for name in ("cache", "function")]
    values = builder.read(wrapper), *parts, access.as_known(memoising.count), *arguments
    return _call(builder, callee, dict(zip(definition.parameters, values, strict=True)))


def _skip(builder: IslandState, callee: Activation) -> Value:
    builder.has_skipped_a_call = True
    return builder.add(Inline(regions=[Region()], activation=callee), UNKNOWN).output


def _call(
    builder: IslandState, new: Activation, bound: dict[str, Value], function: FunctionType | None = None
) -> Value:
    definition = new.definition
    assert definition
    if new.function and (builder.activation.is_running(definition) or (function and calls_itself(function))):
        return _recurse(builder, new, bound)
    if builder.activation.depth >= DEEPEST_INLINING or len(builder.inlined) > MOST_INLINED_CALLS:
        raise Unsupported(reasons.LIMIT, f"{DEEPEST_INLINING} calls deep or {MOST_INLINED_CALLS} calls in all")
    callee = builder.activation.callees.setdefault((builder.site(), new.function or definition, new.resumable), new)
    builder.inlined.add(callee)
    region, before = Region(), builder.state
    result, after = _build_callee(builder, callee, region, bound, before.copy())
    if after and callee.resumable:  # It may have assigned variables that outlive it.
        before.types.update({variable: type_ for variable, type_ in after.types.items() if variable.place})
    return builder.result_of(Inline(regions=[region], activation=callee), result)


def _build_callee(
    builder: IslandState, callee: Activation, region: Region, bound: dict[str, Value], state: State
) -> tuple[Type | None, State | None]:
    """Return the type of the result and the state after the call, or None if the function never returns."""
    assert callee.definition
    saved = builder.activation, builder.returned, builder.flow, builder.span, builder.syntax, builder.branches
    builder.branches *= builder.activation is not builder.root
    builder.activation, builder.returned, builder.flow = callee, [], state
    try:
        with builder.inside(region):
            for name, value in bound.items():
                builder.store(callee.variable(name), value)
            builder.block(callee.definition.body)
            if builder.flow is not None:
                give_back(builder, constant(None))
        types = [type_ for type_, _ in builder.returned]
        return functools.reduce(join, types) if types else None, join_states([each for _, each in builder.returned], {})
    finally:
        builder.activation, builder.returned, builder.flow, builder.span, builder.syntax, builder.branches = saved


def give_back(builder: IslandState, value: Value) -> None:
    """Return from an inlined function."""
    if builder.activation.makes_instance:
        if value.type != NONE:
            access.leave(builder)
        value = builder.load(builder.activation.variable(INSTANCE))
    elif builder.activation.resumable:
        value = access.with_real_lists(builder, value)
    builder.returned.append((value.type, builder.flow))
    builder.emit(operations.RETURN, [value])
    builder.flow = None


def _recurse(builder: IslandState, callee: Activation, bound: dict[str, Value]) -> Value:
    """Call a graph of its own, whose result type is found by building it until that stops growing."""
    assert callee.function
    names = sorted(bound)
    types = tuple(bound[name].type for name in names)
    versions = {
        key: each
        for key, each in builder.recursions.items()
        if key[0] is callee.definition and each.activation.resumable is callee.resumable
    }
    fitting = (
        each
        for key, each in versions.items()
        if builder.is_same_function(each.activation, callee) and _takes(key[2], types)
    )
    if (recursion := next(fitting, None)) is None:
        if len(versions) >= MOST_RECURSIVE_VERSIONS:
            raise Unsupported(reasons.LIMIT, f"{MOST_RECURSIVE_VERSIONS} versions of a recursive function")
        types = tuple(map(_widened, types, *(key[2] for key in list(versions)[-1:])))
        recursion = Recursion(Graph(callee.name), callee)
        _build_recursion(builder, (callee.definition, callee.function, types), recursion, names)
    node = Call([bound[name] for name in names], graph=recursion.graph, activation=recursion.activation)
    return builder.result_of(node, recursion.result)


def _takes(parameters: tuple[Type, ...], arguments: tuple[Type, ...]) -> bool:
    return all(a == b or (len(a.members) == 1 and join(a, b) == a) for a, b in zip(parameters, arguments, strict=True))


def _widened(type_: Type, earlier: Type | None = None) -> Type:
    """A parameter takes the objects of any place, and the containers that an earlier version took."""
    for other in type_, earlier:
        merged = other and merge(type_, other)
        type_ = merged if merged and isinstance(type_, ContainerType | ObjectType) else type_
    return (
        replace(type_, place=None)
        if isinstance(type_, ContainerType | ObjectType) and not getattr(type_, "code", None)
        else type_
    )


def _build_recursion(
    builder: IslandState, key: tuple[Definition | None, Place, tuple[Type, ...]], recursion: Recursion, names: list[str]
) -> None:
    earlier, position = dict(builder.recursions), builder.position
    builder.raise_if_split()
    was_in_recursion, builder.is_in_recursion = builder.is_in_recursion, True
    builder.position = None if recursion.activation.resumable else position  # Python resumes each call on its own.
    try:
        while True:
            builder.recursions = earlier | {key: recursion}  # The others were typed with a narrower result.
            recursion.graph.body = Region([Value(type_) for type_ in key[2]])
            parameters = dict(zip(names, recursion.graph.body.parameters, strict=True))
            state = State(dict(builder.state.types))
            result, _ = _build_callee(builder, recursion.activation, recursion.graph.body, parameters, state)
            is_unused = not any(isinstance(node, Call) for node in recursion.graph.body.walk())
            if result is None or (recursion.result and join(recursion.result, result) == recursion.result):
                break
            recursion.result = join(recursion.result or result, result)
            if is_unused:
                break
    except Exception:
        builder.recursions = earlier
        raise
    finally:
        builder.position, builder.is_in_recursion = position, was_in_recursion
