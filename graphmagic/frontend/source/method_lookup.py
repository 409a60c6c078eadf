"""Python looks a method up before it evaluates the arguments, so a call that is split must do the same.

    out.append(f(x))     becomes     $1 = out.$append;  $2 = f(x);  $1.append($2)

`out.$append` is `out` itself if the method is fixed, so that native code need not make a bound method. For any other
name it is the lookup, and gives an object that holds what was found under that name.
"""

import ast
from types import ModuleType, WrapperDescriptorType

from graphmagic.frontend.source.syntax import at
from graphmagic.ir.places import MISSING, class_attribute

OWNER = "$owner"  # Where it waits while Python does an early lookup.
_EARLY = "$"


def early_lookup(method: ast.Attribute, owner: ast.expr) -> ast.Attribute:
    return at(method, ast.Attribute(owner, _EARLY + method.attr, ast.Load()))


def looked_up_early(attribute: str) -> str | None:
    """Return the name of the method, if the attribute is that of an early lookup."""
    return attribute.removeprefix(_EARLY) if attribute.startswith(_EARLY) else None


def has_fixed_method(owner: object, name: str) -> bool:
    """Say whether the lookup cannot fail and has no effect, so that it may wait for the call."""
    if type(owner) is ModuleType:
        return name in vars(owner)
    if issubclass(type(owner), type) and isinstance(owner, type):
        return class_attribute(type(owner), name) is MISSING and gives_fixed_method(owner, name)
    return gives_fixed_method(type(owner), name)


def gives_fixed_method(cls: type, name: str) -> bool:
    """The same, for any instance of a class."""
    shared = class_attribute(cls, name)
    is_method = callable(shared) or type(shared) is classmethod
    return is_method and type(class_attribute(cls, "__getattribute__")) is WrapperDescriptorType
