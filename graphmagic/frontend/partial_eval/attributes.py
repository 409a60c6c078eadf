"""Attributes and special methods, which are looked up at compile time as Python would at run time."""

import sys
import types

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.containers import lift
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.folding import NoAttribute, fold
from graphmagic.frontend.partial_eval.inputs import is_compared, is_unchanging, observe
from graphmagic.frontend.partial_eval.virtual_objects import (
    Closure,
    Instance,
    MadeDict,
    MadeList,
    Method,
    Outside,
    Super,
    held,
    is_virtual,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.frontend.source.definitions import Transparent
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ConstantType, TupleType, is_numeric
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import ATTRIBUTES, METHODS

_LIBRARIES = frozenset({"numpy", "graphmagic", "mindspore", *sys.stdlib_module_names}) - {"__main__", "sys"}


def _is_library(module_name: object) -> bool:
    """Say whether what a module defines can be taken never to change."""
    return type(module_name) is str and module_name.partition(".")[0] in _LIBRARIES


def attribute(builder: Evaluator, owner: Value, name: str) -> Value:
    if extended := builder.extension.attribute(builder, owner, name):
        return extended
    if owner.type == UNKNOWN or len(owner.type.members) > 1:
        if callable(getattr(_first_class(builder, owner), name, None)):
            return builder.make(Method(owner, name))
        return builder.by_member(lambda member: builder.attribute(member, name), owner)
    thing, cls = held(owner), builder.class_of(owner)
    if isinstance(thing, types.ModuleType):
        return _module_attribute(builder, thing, name)
    if isinstance(thing, Super):
        bases = builder.class_of(thing.owner).__mro__
        return from_class(builder, thing.owner, name, bases[bases.index(thing.cls) + 1 :])
    if isinstance(thing, type):
        return from_class(builder, owner, name, thing.__mro__)
    if isinstance(thing, Instance) or (isinstance(thing, Outside) and hasattr(thing.value, "__dict__")):
        return _instance_attribute(builder, owner, thing, name)
    if isinstance(thing, Outside) and isinstance(thing.value, tuple) and name in getattr(cls, "_fields", ()):
        return observe(builder, thing.path.then("item", cls._fields.index(name)))  # type: ignore[attr-defined]
    if isinstance(owner.type, ConstantType) and not is_virtual(thing):
        found = fold(lambda: getattr(thing, name))
        return builder.make(Method(owner, name)) if isinstance(found, types.BuiltinMethodType) else lift(builder, found)
    if not hasattr(cls, name) and not hasattr(cls, "__getattr__") and not isinstance(thing, Closure | Method):
        raise no_attribute(builder, owner, name)
    if name in ATTRIBUTES and is_numeric(owner.type):
        return builder.apply(ATTRIBUTES[name], owner)
    is_container = isinstance(thing, MadeList | MadeDict | Outside) or isinstance(owner.type, TupleType)
    if (name in METHODS or is_container) and callable(getattr(cls, name, None)):
        return builder.make(Method(owner, name))
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def _first_class(builder: Evaluator, owner: Value) -> type:
    return builder.class_of(Value(owner.type.members[0]))


def _module_attribute(builder: Evaluator, module: types.ModuleType, name: str) -> Value:
    if _is_library(module.__name__):
        found = fold(lambda: getattr(module, name))
        if is_unchanging(found) or is_compared(builder, found) or type(found) in (int, float):
            return lift(builder, found)
    if name not in vars(module):
        raise Unsupported(reasons.ATTRIBUTE, f"{module.__name__}.{name}")
    return observe(builder, builder.fixed(module).attribute(name))


def _instance_attribute(builder: Evaluator, owner: Value, thing: Instance | Outside, name: str) -> Value:
    cls = builder.class_of(owner)
    if type(class_attribute(cls, "__getattribute__")) is types.FunctionType:
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")
    if not hasattr(type(class_attribute(cls, name)), "__set__"):
        if isinstance(thing, Instance):
            if name in thing.attributes:
                return thing.attributes[name]
        elif name in vars(thing.value):
            return observe(builder, thing.path.attribute(name))
        else:
            builder.require(thing.path.attribute(name), "is", MISSING)
    return known(cls) if name == "__class__" else from_class(builder, owner, name, cls.__mro__)


def from_class(builder: Evaluator, owner: Value, name: str, bases: tuple[type, ...]) -> Value:
    """Find an attribute in classes, and bind it to an instance or a class."""
    base = next((base for base in bases if name in vars(base)), None)
    is_class = isinstance(held(owner), type)
    if base is None and is_class and name in ("__name__", "__qualname__"):
        return known(getattr(held(owner), name))
    if base is None:
        is_dynamic = is_class or hasattr(builder.class_of(owner), "__getattr__")
        raise Unsupported(reasons.ATTRIBUTE, f".{name}") if is_dynamic else no_attribute(builder, owner, name)
    path, found = builder.fixed(base).attribute(name), vars(base)[name]
    if type(found) in (staticmethod, classmethod, property):
        builder.require(path, "is", found)
        function = observe(builder, path.then("field", "fget" if type(found) is property else "__func__"))
        if type(found) is classmethod:
            return builder.make(Method(owner if is_class else known(builder.class_of(owner)), name, function))
        if type(found) is staticmethod:
            return function
        if not is_class:
            return builder.invoke(function, Arguments([owner]))
    elif type(found) is types.FunctionType or isinstance(found, Transparent):
        function = known(found) if _is_library(base.__module__) and is_unchanging(found) else observe(builder, path)
        return function if is_class else builder.make(Method(owner, name, function))
    elif found is object.__init__:
        return builder.make(Method(owner, name))
    elif not hasattr(type(found), "__get__"):
        return observe(builder, path)
    raise Unsupported(reasons.ATTRIBUTE, f".{name}")


def no_attribute(builder: Evaluator, owner: Value, name: str) -> Unsupported:
    return NoAttribute(f"'{builder.class_of(owner).__name__}' object has no attribute '{name}'")


def special(builder: Evaluator, owner: Value, name: str, *arguments: Value) -> Value:
    cls = builder.class_of(owner)
    if isinstance(owner.type, Wrapper) or type(class_attribute(cls, name)) is not types.FunctionType:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
    result = builder.invoke(from_class(builder, owner, name, cls.__mro__), Arguments(list(arguments)))
    if held(result) is NotImplemented:
        raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
    return result


def set_attribute(builder: Evaluator, owner: Value, name: str, value: Value) -> Value:
    if extended := builder.extension.set_attribute(builder, owner, name, value):
        return extended
    thing = held(owner)
    if not isinstance(thing, Instance) or hasattr(type(class_attribute(thing.cls, name)), "__set__"):
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "an assignment to an attribute")
    builder.change(thing)
    thing.attributes[name] = value
    return constant(None)
