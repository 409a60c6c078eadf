"""Where a value that the graph reads from outside lives. Reading a place never runs the user's code."""

import collections
from dataclasses import dataclass, field
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Protocol


class _Missing:
    def __repr__(self) -> str:
        return "<unbound>"


MISSING = _Missing()
TupleField = type(vars(collections.namedtuple("Sample", "first"))["first"])


class Scope(Protocol):
    """The variables of one running cell or function."""

    globals: dict[str, Any]
    cells: dict[str, Any]  # A function's local and free variables.

    def read(self, name: str) -> Any:
        """Return the variable's value, or MISSING."""


class Place:
    def read(self, scope: Scope) -> Any:
        """Return the value that is there now, or MISSING."""
        raise NotImplementedError

    def is_same(self, value: Any, earlier: Any) -> bool:
        """Compare two readings of it."""
        return value is earlier


@dataclass(frozen=True)
class Named(Place):
    """A variable of the code being compiled."""

    name: str

    def read(self, scope: Scope) -> Any:
        return scope.read(self.name)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class Fixed(Place):
    """A module, a class or a function that the graph is specialised on."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)

    def read(self, scope: Scope) -> Any:
        return self.value

    def __str__(self) -> str:
        return self.value.__name__


@dataclass(frozen=True)
class Derived(Place):
    """A place that is reached from the object in another place."""

    parent: Place
    key: Any
    label: str = field(compare=False)

    def read(self, scope: Scope) -> Any:
        parent = self.parent.read(scope)
        return MISSING if parent is MISSING else self.step(parent)

    def step(self, parent: Any) -> Any:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.label


class Attribute(Derived):
    """An entry in the `__dict__` of a module or an instance."""

    def step(self, parent: Any) -> Any:
        return own_attribute(parent, self.key)


class Inherited(Derived):
    """What a class or one of its bases defines under a name."""

    def step(self, parent: Any) -> Any:
        return class_attribute(parent, self.key)


class Member(Derived):
    """A field of a built-in object, such as the `__self__` of a method or the `fget` of a property."""

    def step(self, parent: Any) -> Any:
        return getattr(parent, self.key)


class Keys(Derived):
    """Those of a dict, as a tuple."""

    def step(self, parent: Any) -> Any:
        return tuple(parent)


class Entry(Derived):
    """The value under a constant key of a plain dict."""

    def step(self, parent: Any) -> Any:
        return parent.get(self.key, MISSING)


class View(Derived):
    """Something that is worked out from an object anew at each reading, such as the array of a DataFrame's column."""

    def is_same(self, value: Any, earlier: Any) -> bool:
        if type(value) is not type(earlier):
            return False
        return getattr(value, "__array_interface__", value) == getattr(earlier, "__array_interface__", earlier)


class FunctionGlobal(Derived):
    def step(self, parent: Any) -> Any:
        value = parent.__globals__.get(self.key, MISSING)
        return parent.__builtins__.get(self.key, MISSING) if value is MISSING else value


class ClosureCell(Derived):
    def step(self, parent: Any) -> Any:
        return cell_contents(parent.__closure__[self.key])


class SharedName(Derived):
    """The variable of the running code that a function's closure cell is, by its index, or else None.

    With no index, it is "globals" if the function has the same globals as the running code.
    """

    def read(self, scope: Scope) -> Any:
        function = self.parent.read(scope)
        if self.key is None:
            return "globals" if function.__globals__ is scope.globals else None
        return next((name for name, cell in scope.cells.items() if cell is function.__closure__[self.key]), None)


class Default(Derived):
    """A default argument: by name if it is keyword-only, else by its position from the end."""

    def step(self, parent: Any) -> Any:
        if isinstance(self.key, str):
            return (parent.__kwdefaults__ or {}).get(self.key, MISSING)
        defaults = parent.__defaults__ or ()
        return defaults[self.key] if -self.key <= len(defaults) else MISSING


def unbound_local(name: str) -> UnboundLocalError:
    return UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")


def cell_contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def class_attribute(cls: type, name: str) -> object:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def has_plain_attributes(cls: type) -> bool:
    """Say whether instances keep their attributes in a `__dict__` that Python reads in the usual way."""
    lookup = class_attribute(cls, "__getattribute__")
    is_usual = lookup is object.__getattribute__ or cls is SimpleNamespace
    descriptors = (GetSetDescriptorType, MemberDescriptorType)
    return is_usual and isinstance(class_attribute(cls, "__dict__"), descriptors)


def stored_attribute(owner: object, name: str) -> object:
    """As `own_attribute`, but it also finds a slot, or a field of a named tuple."""
    shared: Any = class_attribute(type(owner), name)
    if type(shared) is not MemberDescriptorType and type(shared) is not TupleField:
        return own_attribute(owner, name)
    try:
        return shared.__get__(owner)
    except (AttributeError, TypeError, IndexError):
        return MISSING


def own_attribute(owner: object, name: str) -> object:
    """Return what Python would find in an instance's `__dict__`, in place of its class's attribute.

    Asking for the `__dict__` itself would make Python read that instance's attributes at half the speed ever after.
    """
    cls = type(owner)
    if cls is ModuleType:
        return owner.__dict__.get(name, MISSING)
    shared = class_attribute(cls, name)
    if shared is not MISSING and type(shared) is not FunctionType:
        if class_attribute(type(shared), "__set__") is not MISSING:
            return MISSING
        if class_attribute(type(shared), "__get__") is not MISSING:
            return object.__getattribute__(owner, "__dict__").get(name, MISSING) if cls.__dictoffset__ else MISSING
    try:
        value = object.__getattribute__(owner, name)
    except AttributeError:
        return MISSING
    is_bound = type(value) is MethodType and value.__func__ is shared and value.__self__ is owner
    return MISSING if is_bound or value is shared else value
