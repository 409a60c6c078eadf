"""Calls: to what the tables have, to the user's functions and classes, and to everything else, which falls back."""

import ast
import contextlib
import functools
import random
from types import BuiltinMethodType, MethodType
from typing import NoReturn

import numpy as np

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core import expressions as shared_expressions
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import ExpressionHandlers, Operands
from graphmagic.frontend.core.expressions import refusal_of
from graphmagic.frontend.islands import call_outs, inlining, instances, loops
from graphmagic.frontend.islands.formulas import only_computes
from graphmagic.frontend.islands.objects import access, draws, library
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.islands.tables import moments
from graphmagic.frontend.source import comprehensions, memoising, method_lookup
from graphmagic.frontend.source.definitions import Transparent, is_user_function
from graphmagic.frontend.source.origins import is_user_class
from graphmagic.frontend.source.syntax import COMPREHENSIONS
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import Attribute, Entry, Keys, Member, Place, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, STR, ConstantType, ContainerType, ObjectType, TupleType, Type, is_typed
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import find_primitive
from graphmagic.primitives.reductions import Reduction
from graphmagic.primitives.structures import unpack

_OUTPUT_FUNCTIONS = frozenset({"print", "display", "pprint"})
_TAKE_KEYS = ("sorted", "sort", "min", "max")


def _call(builder: IslandState, node: ast.Call) -> Value:
    if (start := _class_after(builder, node.func)) is not None:
        assert builder.activation.definition
        head = [(node.func, builder.load_name(builder.activation.definition.parameters[0]))]
    else:
        head = builder.operands(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
    if isinstance(node.func, ast.Attribute) and isinstance(head[0][1].type, ConstantType):
        with contextlib.suppress(Unsupported):  # Then it is called as a method, and falls back there.
            head = [(node.func, builder.attribute(head[0][1], node.func.attr))]
    name = node.func.attr if isinstance(node.func, ast.Attribute) and (start or head[0][0] is not node.func) else None
    if name and not start and instances.runs_code_to_look_up(head[0][1].type, name):
        assert isinstance(node.func, ast.Attribute)
        builder.attempt(node.func, head, functools.partial(_look_up_first, builder, node.func))
    if generator := comprehensions.consumed_generator(node) or _search_by_key(builder, node):
        consumer = "".join if name == "join" and access.class_of(head[0][1].type) is str else None
        recipe = comprehensions.recipe_for(generator, consumer if name else getattr(head[0][1], "value", None))
        if recipe is list:
            builder.lessons.gathered.add(generator.generators[0].target)
        elif recipe:
            return _comprehend(builder, generator, recipe)
    if getattr(node.func, "id", name) in _TAKE_KEYS:
        builder.sort_keys.update(each.value for each in node.keywords if each.arg == "key")
    given = [each.value if isinstance(each, ast.Starred) else each for each in node.args]
    operands = [*head, *builder.operands(*given, *(keyword.value for keyword in node.keywords))]

    def write(callee: Value, *_: Value) -> Value:
        arguments = _arguments(builder, node, operands[1:])
        if name is None:
            return call_value(builder, callee, arguments)
        return _call_method(builder, callee, name, arguments, start)

    result = builder.attempt(node, operands, write)
    return call_outs.as_in_its_next_part(builder, result)


def _attribute(builder: IslandState, node: ast.Attribute) -> Value:
    if (name := method_lookup.looked_up_early(node.attr)) is None:
        return shared_expressions.EXPRESSIONS[ast.Attribute](builder, node)

    def write(owner: Value) -> Value:
        is_fixed = all(each == NONE or _has_fixed_method(each, name) for each in owner.type.members)
        if is_typed(owner.type) and not is_fixed:
            _look_up_first(builder, node, owner)
        return access.leave(builder) if owner.type == NONE else access.without_none(builder, owner)

    return builder.attempt(node, builder.operands(node.value), write)


def _has_fixed_method(owner: Type, name: str) -> bool:
    if isinstance(owner, ConstantType):
        return method_lookup.has_fixed_method(owner.value, name)
    return method_lookup.gives_fixed_method(access.class_of(owner) or object, name)


def _look_up_first(builder: IslandState, method: ast.Attribute, owner: Value) -> NoReturn:
    builder.look_up_first(method)
    # The statement cannot be split here, so Python runs it.
    raise Unsupported(reasons.ATTRIBUTE, f".{method_lookup.looked_up_early(method.attr) or method.attr}")


def _search_by_key(builder: IslandState, node: ast.Call) -> ast.GeneratorExp | None:
    search = comprehensions.keyed_search(node)
    return search if search and not isinstance(node.args[0], ast.GeneratorExp) else None


def _class_after(builder: IslandState, callee: ast.expr) -> type | None:
    """For `super().name` in a method of a class with one base, return that base."""
    definition = builder.activation.definition
    match callee:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=[])) if definition and definition.parameters:
            if (
                "__class__" not in definition.code.co_freevars
                or getattr(builder.load_name("super"), "value", None) is not super
            ):
                return None
            own, instance = builder.load_name("__class__").type, builder.load_name(definition.parameters[0]).type
            order = instance.cls.__mro__ if isinstance(instance, ObjectType) else ()
            if isinstance(own, ConstantType) and own.value in order and len(own.value.__bases__) == 1:
                return own.value.__base__ if order[order.index(own.value) :] == own.value.__mro__ else None
    return None


def _arguments(builder: IslandState, node: ast.Call, operands: Operands) -> Arguments:
    arguments, values = Arguments([]), iter(value for _, value in operands)
    for syntax, value in zip(node.args, values, strict=False):
        if isinstance(syntax, ast.Starred) and not isinstance(value.type, TupleType):
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`*` before anything but a short tuple")
        arguments.positional += unpack(builder, value) if isinstance(syntax, ast.Starred) else [value]
    for keyword, value in zip(node.keywords, values, strict=True):
        named = {keyword.arg: value} if keyword.arg else _entries(builder, value)
        if named.keys() & arguments.named.keys():
            raise Unsupported(reasons.WOULD_RAISE, "an argument is given twice")
        arguments.named |= named
    return arguments


def _entries(builder: IslandState, table: Value) -> dict[str, Value]:
    place = table.type.place if isinstance(table.type, ContainerType) and table.type.cls is dict else None
    names = list(place.read(builder.scope)) if place else []
    if not place or builder.lessons.written or not all(type(name) is str for name in names):
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`**` before a dict that may change")
    builder.pin_object(Keys(place, None, f"the keys of {place}"))
    return {name: builder.read_unchanging(Entry(place, name, f"{place}[{name!r}]")) for name in names}


def _subject(builder: IslandState) -> str:
    callee = builder.syntax.func if isinstance(builder.syntax, ast.Call) else builder.syntax
    assert isinstance(callee, ast.expr)
    return " ".join(builder.span_of(callee).text.split()) or ast.unparse(callee)


def _call_method(
    builder: IslandState, owner: Value, name: str, arguments: Arguments, start: type | None = None
) -> Value:
    if rule := call_table.method_rule(owner.type, name):
        return rule(
            builder, arguments.after(owner), _subject(builder) if isinstance(owner.type, ConstantType) else name
        )
    owner = access.without_none(builder, owner)
    if len(owner.type.members) > 1:
        methods = [class_attribute(access.class_of(each) or object, name) for each in owner.type.members]
        if not all(is_user_function(each) and only_computes(each) for each in methods):
            builder.require_one_class(owner, Kind.CALL)
        return access.for_each_member(builder, owner, lambda each: _call_method(builder, each, name, arguments))
    if isinstance(owner.type, TupleType):
        owner = access.with_real_lists(builder, owner)
    if (result := _call_built_in_method(builder, owner, name, arguments)) is not None:
        return result
    if not arguments.positional and not arguments.named and (result := moments.method_in_pandas(builder, owner, name)):
        return result
    cls = owner.type.value if isinstance(owner.type, ConstantType) else None
    if isinstance(cls, type) and is_user_class(cls) and type(instances.rely_on(builder, cls, name)) is classmethod:
        function = builder.read(Member(instances.place_in(cls, name), "__func__", name))
        return call_value(builder, function, arguments.after(owner))
    try:
        callee, first = instances.method(builder, owner, name, start)
    except Unsupported:
        raise Unsupported(reasons.UNKNOWN_CALL, _subject(builder)) from None
    return call_value(builder, callee, Arguments([*first, *arguments.positional], arguments.named))


def _call_built_in_method(builder: IslandState, owner: Value, name: str, arguments: Arguments) -> Value | None:
    cls = access.class_of(owner.type)
    if rule := library.METHODS.get((cls, name)):
        return rule(builder, owner, *arguments.positional, **arguments.named)
    if not (cls and isinstance(owner.type, ObjectType) and (draw := draws.rule_for(cls, name))):
        return None
    for each in (name, *draws.relies_on(cls, name)) if cls is random.Random else ():
        if is_user_function(builder.pin_object(instances.place_in(cls, each))) or not instances.require_not_overridden(
            builder, owner, each
        ):
            return None
    result = draw(builder, arguments.after(owner), _subject(builder))
    builder.isolate(Kind.EFFECT, result.type)
    return result


def call_value(builder: IslandState, callee: Value, arguments: Arguments) -> Value:
    held = callee.type
    if len(held.members) > 1:
        if not all(
            isinstance(each, ConstantType) and not (is_user_function(each.value) and not only_computes(each.value))
            for each in held.members
        ):
            builder.require_one_class(callee, Kind.CALL)
        return access.for_each_member(builder, callee, lambda each: call_value(builder, each, arguments))
    if isinstance(held, ObjectType) and held.place and (result := _call_wrapper(builder, held, held.place, arguments)):
        return result
    if isinstance(held, ObjectType) and held.place and _has_rule(held.place.read(builder.scope)):
        held = ConstantType(builder.pin_object(held.place))  # One that is written in Python.
    if isinstance(held, ConstantType) and (result := _call_known(builder, held.value, arguments)):
        return result
    if method := instances.is_instance_type(held) and instances.special_method(builder, callee, "__call__"):
        return inlining.call_function(builder, method, arguments.after(callee))
    subject = _subject(builder)
    raise Unsupported(reasons.OUTPUT if subject in _OUTPUT_FUNCTIONS else reasons.UNKNOWN_CALL, subject)


def _has_rule(function: object) -> bool:
    return id(function) in library.FUNCTIONS or call_table.function_rule(function) is not None


def _call_wrapper(builder: IslandState, held: ObjectType, place: Place, arguments: Arguments) -> Value | None:
    """Call one of the user's functions, or an object that only adds arguments to a call."""
    function = place.read(builder.scope)

    def member(name: str) -> Value:
        return builder.read(Member(place, name, f"{place}.{name}"))

    if issubclass(held.cls, Transparent):
        return call_value(builder, builder.read(Attribute(place, "function", str(place))), arguments)
    if is_user_function(function):
        return inlining.call_function(builder, builder.read(place), arguments)
    if is_user_function(memoising.part_of(function, "function")) and not arguments.named:
        return inlining.call_cached(builder, place, arguments.positional)
    if held.cls is functools.partial and isinstance((first := member("args")).type, TupleType):
        named = _entries(builder, member("keywords")) | arguments.named
        return call_value(builder, member("func"), Arguments([*unpack(builder, first), *arguments.positional], named))
    if held.cls is MethodType and is_user_function(function.__func__):
        return call_value(builder, member("__func__"), arguments.after(member("__self__")))
    if held.cls is not MethodType and held.cls is not BuiltinMethodType:
        return None
    name = getattr(function, "__name__", "")
    if held.cls is MethodType and function.__func__ is not class_attribute(type(function.__self__), name):
        return None
    builder.pin_object(Member(place, "__func__" if held.cls is MethodType else "__qualname__", f"{place}"))
    return _call_built_in_method(builder, member("__self__"), name, arguments)


def _call_known(builder: IslandState, function: object, arguments: Arguments) -> Value | None:
    if is_user_function(function):
        return inlining.call_function(builder, access.as_known(function), arguments)
    if isinstance(function, type) and is_user_class(function):
        return instances.construct(builder, function, arguments)
    if not arguments.named and (moment := moments.construct(builder, function, arguments.positional)):
        return moment
    rule, primitive = library.FUNCTIONS.get(id(function)), find_primitive(function)
    is_folded = (
        primitive
        and arguments.positional
        and all(isinstance(each, Constant) and not isinstance(each.type, TupleType) for each in arguments.positional)
    )
    if rule and not is_folded and (result := rule(builder, *arguments.positional, **arguments.named)):
        return result
    if (table_rule := call_table.function_rule(function)) is None:
        return None
    is_numpy = (
        type(function) is np.ufunc
        or function is np.array
        or function is np.asarray
        or isinstance(primitive, Reduction | Elementwise)
    )
    if (
        is_numpy
        and function is not abs
        and function is not pow
        and "dtype" not in arguments.named
        and len(arguments.positional) <= getattr(function, "nin", 1)
    ):
        arguments = Arguments([library.as_array(builder, each) for each in arguments.positional], arguments.named)
    if getattr(primitive, "name", "") not in ("isinstance", "to.bool"):
        arguments = Arguments([access.without_none(builder, each) for each in arguments.positional], arguments.named)
    if getattr(function, "__module__", None) == "numpy":  # Its text is an option, such as the subscripts of `einsum`.
        positional = [(each.type == STR and builder.pin(each)) or each for each in arguments.positional]
        arguments = Arguments(positional, arguments.named)
    return table_rule(builder, arguments, _subject(builder))


def _comprehend(builder: IslandState, node: comprehensions.Comprehension, recipe: object) -> Value:
    operands = [(first := node.generators[0].iter, loops.sequence_of(builder, first))]
    return builder.attempt(builder.syntax, operands, functools.partial(inlining.comprehend, builder, node, recipe))


def _comprehension(builder: IslandState, node: comprehensions.Comprehension) -> Value:
    if isinstance(node, ast.GeneratorExp) and node.generators[0].target not in builder.lessons.gathered:
        return builder.fallback(node, refusal_of(node))
    return _comprehend(builder, node, comprehensions.recipe_for(node, list))


EXPRESSIONS: ExpressionHandlers = {
    ast.Call: _call,
    ast.Attribute: _attribute,
    **dict.fromkeys(COMPREHENSIONS, _comprehension),
}
