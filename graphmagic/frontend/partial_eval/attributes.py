"""Attributes and special methods, which are looked up at compile time as Python would at run time."""

import sys
import types
from typing import Any

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.operators import OperatorBuilder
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


def _is_library(module_name: Any) -> bool:
    """Say whether what a module defines can be taken never to change."""
    return type(module_name) is str and module_name.partition(".")[0] in _LIBRARIES


class AttributeBuilder(OperatorBuilder):
    def invoke(self, callee: Value, arguments: Arguments) -> Value:
        raise NotImplementedError

    def attribute(self, owner: Value, name: str) -> Value:
        if owner.type == UNKNOWN or len(owner.type.members) > 1:
            if callable(getattr(self._first_class(owner), name, None)):
                return self.make(Method(owner, name))
            return self.by_member(lambda member: self.attribute(member, name), owner)
        thing, cls = held(owner), self.class_of(owner)
        if isinstance(thing, types.ModuleType):
            return self._module_attribute(thing, name)
        if isinstance(thing, Super):
            bases = self.class_of(thing.owner).__mro__
            return self.from_class(thing.owner, name, bases[bases.index(thing.cls) + 1 :])
        if isinstance(thing, type):
            return self.from_class(owner, name, thing.__mro__)
        if isinstance(thing, Instance) or (isinstance(thing, Outside) and hasattr(thing.value, "__dict__")):
            return self._instance_attribute(owner, thing, name)
        if isinstance(thing, Outside) and isinstance(thing.value, tuple) and name in getattr(cls, "_fields", ()):
            return self.observe(thing.path.then("item", cls._fields.index(name)))  # type: ignore[attr-defined]
        if isinstance(owner.type, ConstantType) and not is_virtual(thing):
            found = self.fold(lambda: getattr(thing, name))
            return self.make(Method(owner, name)) if isinstance(found, types.BuiltinMethodType) else self.lift(found)
        if not hasattr(cls, name) and not hasattr(cls, "__getattr__") and not isinstance(thing, Closure | Method):
            raise self.no_attribute(owner, name)
        if name in ATTRIBUTES and is_numeric(owner.type):
            return self.apply(ATTRIBUTES[name], owner)
        is_container = isinstance(thing, MadeList | MadeDict | Outside) or isinstance(owner.type, TupleType)
        if (name in METHODS or is_container) and callable(getattr(cls, name, None)):
            return self.make(Method(owner, name))
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def _first_class(self, owner: Value) -> type:
        return self.class_of(Value(owner.type.members[0]))

    def _module_attribute(self, module: types.ModuleType, name: str) -> Value:
        if _is_library(module.__name__):
            found = self.fold(lambda: getattr(module, name))
            if self.is_unchanging(found) or self.is_compared(found) or type(found) in (int, float):
                return self.lift(found)
        if name not in vars(module):
            raise Unsupported(reasons.ATTRIBUTE, f"{module.__name__}.{name}")
        return self.observe(self.fixed(module).attribute(name))

    def _instance_attribute(self, owner: Value, thing: Instance | Outside, name: str) -> Value:
        cls = self.class_of(owner)
        if type(class_attribute(cls, "__getattribute__")) is types.FunctionType:
            raise Unsupported(reasons.ATTRIBUTE, f".{name}")
        if not hasattr(type(class_attribute(cls, name)), "__set__"):
            if isinstance(thing, Instance):
                if name in thing.attributes:
                    return thing.attributes[name]
            elif name in vars(thing.value):
                return self.observe(thing.path.attribute(name))
            else:
                self.require(thing.path.attribute(name), "is", MISSING)
        return known(cls) if name == "__class__" else self.from_class(owner, name, cls.__mro__)

    def from_class(self, owner: Value, name: str, bases: tuple[type, ...]) -> Value:
        """Find an attribute in classes, and bind it to an instance or a class."""
        base = next((base for base in bases if name in vars(base)), None)
        is_class = isinstance(held(owner), type)
        if base is None and is_class and name in ("__name__", "__qualname__"):
            return known(getattr(held(owner), name))
        if base is None:
            is_dynamic = is_class or hasattr(self.class_of(owner), "__getattr__")
            raise Unsupported(reasons.ATTRIBUTE, f".{name}") if is_dynamic else self.no_attribute(owner, name)
        path, found = self.fixed(base).attribute(name), vars(base)[name]
        if type(found) in (staticmethod, classmethod, property):
            self.require(path, "is", found)
            function = self.observe(path.then("field", "fget" if type(found) is property else "__func__"))
            if type(found) is classmethod:
                return self.make(Method(owner if is_class else known(self.class_of(owner)), name, function))
            if type(found) is staticmethod:
                return function
            if not is_class:
                return self.invoke(function, Arguments([owner]))
        elif type(found) is types.FunctionType or isinstance(found, Transparent):
            function = (
                known(found) if _is_library(base.__module__) and self.is_unchanging(found) else self.observe(path)
            )
            return function if is_class else self.make(Method(owner, name, function))
        elif found is object.__init__:
            return self.make(Method(owner, name))
        elif not hasattr(type(found), "__get__"):
            return self.observe(path)
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def no_attribute(self, owner: Value, name: str) -> Unsupported:
        return Unsupported(reasons.WOULD_RAISE, f"'{self.class_of(owner).__name__}' object has no attribute '{name}'")

    def special(self, owner: Value, name: str, *arguments: Value) -> Value:
        cls = self.class_of(owner)
        if isinstance(owner.type, Wrapper) or type(class_attribute(cls, name)) is not types.FunctionType:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        result = self.invoke(self.from_class(owner, name, cls.__mro__), Arguments(list(arguments)))
        if held(result) is NotImplemented:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        return result

    def set_attribute(self, owner: Value, name: str, value: Value) -> Value:
        thing = held(owner)
        if not isinstance(thing, Instance) or hasattr(type(class_attribute(thing.cls, name)), "__set__"):
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "an assignment to an attribute")
        self.change(thing)
        thing.attributes[name] = value
        return constant(None)
