"""The attributes of instances and classes. The graph is guarded on everything in a class that it relies on."""

import ast
import dis
import enum
import functools
from types import CodeType, FunctionType, MemberDescriptorType, SimpleNamespace

from graphmagic.frontend.core.arguments import Arguments, bind
from graphmagic.frontend.islands import inlining
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.objects.access import as_known, as_object, evaluate
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.definitions import is_user_function
from graphmagic.frontend.source.origins import is_user_class
from graphmagic.ir import object_operations as objects
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.heap import has_finaliser
from graphmagic.ir.places import (
    MISSING,
    Attribute,
    Fixed,
    Inherited,
    Member,
    Place,
    TupleField,
    class_attribute,
    has_plain_attributes,
    own_attribute,
)
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, AnyType, ObjectType, Type
from graphmagic.primitives.inference import constant

_USUAL_LOOKUPS = (object.__getattribute__, tuple.__getattribute__, SimpleNamespace.__getattribute__)
_SILENT_INSTRUCTIONS = ("RESUME", "NOP", "RETURN_VALUE", "RETURN_CONST", "LOAD_CONST")


def place_in(cls: type, name: str) -> Inherited:
    return Inherited(Fixed(cls), name, f"{cls.__name__}.{name}")


def rely_on(builder: IslandState, cls: type, name: str) -> object:
    """Return what a class has under a name, which is mostly nothing, and guard its type."""
    if cls.__flags__ & _IMMUTABLE == 0:
        builder.read(place_in(cls, name))
    return class_attribute(cls, name)


_IMMUTABLE = 1 << 8


def _class_with_usual(builder: IslandState, owner: Type, name: str, *hooks: str) -> type:
    if isinstance(owner, ObjectType):
        usual = *_USUAL_LOOKUPS, object.__setattr__, SimpleNamespace.__setattr__
        if all(
            any(rely_on(builder, owner.cls, hook) is each for each in usual) for hook in ("__getattribute__", *hooks)
        ):
            return owner.cls
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def _has_hook(value: object, name: str) -> bool:
    return class_attribute(type(value), name) is not MISSING


def _is_slot(shared: object) -> bool:
    return type(shared) is MemberDescriptorType and "__slots__" in vars(shared.__objclass__)


def _own_place(builder: IslandState, owner: Type, name: str) -> Place | None:
    """An attribute that the island cannot change is read once, on entry."""
    if not isinstance(owner, ObjectType) or not owner.place or not has_plain_attributes(owner.cls):
        return None
    instance, globals_ = owner.place.read(builder.scope), builder.scope.globals
    if own_attribute(instance, next(iter(globals_), name)) is not MISSING and vars(instance) is globals_:
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")
    return None if builder.lessons.may_change(name) else Attribute(owner.place, name, f"{owner.place}.{name}")


def unchanging_attribute(builder: IslandState, owner: Type, name: str) -> Place | None:
    """Return the place of what one of the user's instances keeps under a name, if the island cannot change that."""
    return _own_place(builder, owner, name) if is_instance_type(owner) else None


def attribute(builder: IslandState, owner: Value, name: str) -> Value:
    cls = _class_with_usual(builder, owner.type, name)
    shared, unchecked = rely_on(builder, cls, name), AnyType(frozenset({(cls, name)}))
    if type(shared) is property and is_user_function(shared.fget):
        getter = builder.read(Member(place_in(cls, name), "fget", f"{cls.__name__}.{name}"))
        return inlining.call_function(builder, getter, Arguments([owner]))
    if type(shared) is TupleField and issubclass(cls, tuple):
        builder.pin_object(place_in(cls, name))
        return builder.narrowed(
            builder.emit(objects.ITEM, [owner, constant(shared.__reduce__()[1][0])], unchecked).output
        )
    place = None if _has_hook(shared, "__set__") else _own_place(builder, owner.type, name)
    if place and place.read(builder.scope) is not MISSING:
        return builder.read_unchanging(place)
    if _has_hook(shared, "__get__") and not _is_slot(shared):
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")
    defaults = [] if shared is MISSING or _is_slot(shared) else [builder.read(place_in(cls, name))]
    if place and defaults:
        builder.read_unchanging(place)
        return defaults[0]
    for each in defaults:
        builder.heap.note((cls, name), each.type)
    is_own = is_user_class(cls) and class_attribute(cls, "__getattr__") is MISSING
    if not (is_own or cls is SimpleNamespace or (has_plain_attributes(cls) and builder.expected(unchecked.keys))):
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")
    operands = [owner, *(as_object(builder, each) for each in defaults)]
    return builder.narrowed(builder.emit(objects.ATTRIBUTE, operands, unchecked, name=name).output)


def attribute_of_class(builder: IslandState, cls: type, name: str) -> Value:
    if isinstance(cls, enum.EnumType) and name in cls.__members__:
        return Constant(ObjectType(cls), None, cls.__members__[name])
    shared = class_attribute(cls, name)
    is_usual = class_attribute(type(cls), "__getattribute__") is type.__getattribute__
    if is_usual and is_user_class(cls) and shared is not MISSING and class_attribute(type(cls), name) is MISSING:
        value = builder.read(place_in(cls, name))
        if type(shared) is staticmethod:
            return builder.read(Member(place_in(cls, name), "__func__", name))
        if type(shared) is FunctionType or not _has_hook(shared, "__get__"):
            return value
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def require_not_overridden(builder: IslandState, owner: Value, name: str) -> bool:
    """Say whether the instance leaves a method to its class, and have native code check that."""
    assert isinstance(owner.type, ObjectType)
    if place := _own_place(builder, owner.type, name):
        builder.read_unchanging(place)
        return place.read(builder.scope) is MISSING
    if owner.type.cls.__dictoffset__:
        builder.emit(objects.LACKS_ATTRIBUTE, [owner], NONE, name=name)
    return True


def runs_code_to_look_up(owner: Type, name: str) -> bool:
    """Say whether the user's property or `__getattr__` may give what `owner.name(...)` calls."""
    classes = [each.cls for each in owner.members if isinstance(each, ObjectType) and is_user_class(each.cls)]
    return any(
        type(shared := class_attribute(cls, name)) is property
        or (shared is MISSING and class_attribute(cls, "__getattr__") is not MISSING)
        for cls in classes
    )


def method(builder: IslandState, owner: Value, name: str, start: type | None = None) -> tuple[Value, list[Value]]:
    """Return what `owner.name(...)` calls, and the arguments that come before the call's own.

    For `super()`, the search begins at a later class.
    """
    cls = _class_with_usual(builder, owner.type, name)
    shared, place = rely_on(builder, start or cls, name), place_in(start or cls, name)
    if type(shared) not in (FunctionType, staticmethod, classmethod) or not (
        start or require_not_overridden(builder, owner, name)
    ):
        return attribute(builder, owner, name), []
    if type(shared) is FunctionType:
        return builder.read(place), [owner]
    return builder.read(Member(place, "__func__", name)), [as_known(cls)] * (type(shared) is classmethod)


def _require_storable(builder: IslandState, owner: Type, name: str) -> type:
    cls = _class_with_usual(builder, owner, name, "__setattr__")
    shared = rely_on(builder, cls, name)
    is_stored = _is_slot(shared) or (
        has_plain_attributes(cls) and not _has_hook(shared, "__get__") and not _has_hook(shared, "__set__")
    )
    if not is_stored or not (is_user_class(cls) or cls is SimpleNamespace):
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")
    return cls


def assign_attribute(builder: IslandState, name: str, owner: Value, value: Value) -> Value:
    owner = access.without_none(builder, owner)
    builder.require_one_class(owner)
    cls, value = _require_storable(builder, owner.type, name), access.with_real_lists(builder, value)
    _own_place(builder, owner.type, name)
    builder.lessons.written.add(name)
    builder.heap.note((cls, name), value.type)
    return builder.emit(objects.SET_ATTRIBUTE, [owner, as_object(builder, value)], NONE, name=name).output


def assigns_itself(builder: IslandState, owner: Value, name: str) -> bool:
    """Say whether assigning an attribute the value that it has is sure to change nothing."""
    place = _own_place(builder, owner.type, name)
    is_plain = (
        place is not None and rely_on(builder, getattr(owner.type, "cls", object), "__setattr__") is object.__setattr__
    )
    return is_plain and place is not None and place.read(builder.scope) is not MISSING


def construct(builder: IslandState, cls: type, arguments: Arguments) -> Value:
    if has_finaliser(cls):
        builder.heap.finalised = cls
    new, initialiser = rely_on(builder, cls, "__new__"), rely_on(builder, cls, "__init__")
    is_usual = class_attribute(type(cls), "__call__") is type.__call__ and not getattr(cls, "__abstractmethods__", ())
    if is_usual and type(new) is staticmethod and initialiser is object.__init__ and _makes_named_tuple(new.__func__):
        function = builder.read(Member(place_in(cls, "__new__"), "__func__", cls.__name__))
        fields = _bound(builder, function, arguments.after(as_known(cls)))[1:]
        values = [access.with_real_lists(builder, value) for _, value in fields]
        for (name, _), value in zip(fields, values, strict=True):
            builder.heap.note((cls, name), value.type)
        items = builder.apply("tuple", *(as_object(builder, each) for each in values))
        return evaluate(builder, tuple.__new__, [as_known(cls), items], ObjectType(cls))
    if not is_usual or new is not object.__new__ or not isinstance(initialiser, FunctionType):
        raise Unsupported(reasons.UNKNOWN_CALL, cls.__name__)
    function, instance = (
        builder.read(place_in(cls, "__init__")),
        evaluate(builder, new, [as_known(cls)], ObjectType(cls)),
    )
    if (copies := _copied_parameters(initialiser.__code__)) is None:
        return inlining.call_function(builder, function, arguments.after(instance), makes_instance=True)
    given = {
        name: access.with_real_lists(builder, value)
        for name, value in _bound(builder, function, arguments.after(instance))
    }
    for name, parameter in copies:
        builder.heap.note((_require_storable(builder, instance.type, name), name), given[parameter].type)
        builder.emit(objects.INITIALISE, [instance, as_object(builder, given[parameter])], NONE, name=name)
    return instance


def _makes_named_tuple(function: object) -> bool:
    return type(function) is FunctionType and function.__globals__.get("_tuple_new") is tuple.__new__


def _bound(builder: IslandState, function: Value, arguments: Arguments) -> list[tuple[str, Value]]:
    """Bind a call to a function that may have no source, in the order of its parameters."""
    assert isinstance(function.type, ObjectType) and function.type.code and function.type.place
    code = function.type.code
    names = [ast.arg(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    only, count = code.co_posonlyargcount, code.co_argcount
    spec = ast.arguments(names[:only], names[only:count], None, names[count:], [], None, [])
    bound, _ = bind(
        builder, code.co_name, spec, arguments, inlining.defaults_of(builder, function.type.place, code.co_name)
    )
    return [(each.arg, bound[each.arg]) for each in names]


@functools.lru_cache(maxsize=256)
def _copied_parameters(code: CodeType) -> list[tuple[str, str]] | None:
    """Return the attributes and the parameters of an `__init__` that only does `self.x = x`, as a dataclass's does."""
    stack: list[str] = []
    copies, parameters = [], code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for each in dis.get_instructions(code):
        if each.opname.startswith("LOAD_FAST"):
            stack += each.argval if type(each.argval) is tuple else [each.argval]
        elif each.opname == "STORE_ATTR" and len(stack) == 2 and stack[1] == parameters[0] and stack[0] in parameters:
            copies.append((each.argval, stack[0]))
            stack.clear()
        elif (
            each.opname not in _SILENT_INSTRUCTIONS
            or each.argval not in (None, 0)
            or stack
            or (each.opname.endswith("CONST") and each.argval is not None)
        ):
            return None
    return copies


def special_method(builder: IslandState, owner: Value, name: str) -> Value | None:
    """Return the user's function for an operator, which Python looks up on the class alone."""
    cls = owner.type.cls if isinstance(owner.type, ObjectType) else object
    return builder.read(place_in(cls, name)) if is_user_function(rely_on(builder, cls, name)) else None


def is_instance_type(type_: Type) -> bool:
    return isinstance(type_, ObjectType) and is_user_class(type_.cls)


def fields_of_named_tuple(builder: IslandState, value: Value) -> list[Value] | None:
    cls = value.type.cls if isinstance(value.type, ObjectType) else object
    names = class_attribute(cls, "_fields")
    hooks = "__iter__", "__getitem__", "__len__"
    if type(names) is not tuple or any(rely_on(builder, cls, hook) is not getattr(tuple, hook) for hook in hooks):
        return None
    size = builder.emit(objects.SIZE, [value], constant(0).type).output
    access.require(builder, builder.apply("op.eq", size, constant(len(names))))
    items = [
        builder.emit(objects.ITEM, [value, constant(at)], AnyType(frozenset({(cls, name)})))
        for at, name in enumerate(names)
    ]
    return [builder.narrowed(each.output) for each in items]
