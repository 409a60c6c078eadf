"""What exists only while a whole function is being compiled."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Constant, Value, Variable
from graphmagic.ir.places import MISSING
from graphmagic.ir.spans import Span
from graphmagic.ir.types import ConstantType


class Restart(Exception):
    """Something has been learnt, so the graph must be built again."""


@dataclass
class Lessons:
    """What earlier attempts at the same graph found out."""

    real: set[ast.AST] = field(default_factory=set)  # Expressions whose objects must exist at run time.
    boxed: set[tuple[ast.AST, str]] = field(default_factory=set)  # Variables that also keep their real object.
    unrolled: set[ast.AST] = field(default_factory=set)
    peeled: set[ast.AST] = field(default_factory=set)  # Loops whose first step changes a type.
    live: set[ast.AST] = field(default_factory=set)  # Loops whose items Python must take one by one.
    opaque: set[ast.AST] = field(default_factory=set)  # Functions that Python must run whole.

    @staticmethod
    def add(decisions: set[Any], decision: Any) -> Restart:
        assert decision not in decisions, "the same decision was made twice"
        decisions.add(decision)
        return Restart()


@dataclass(eq=False, kw_only=True)
class Invocation(Activation):
    """One call of a function, or one run of a comprehension.

    `real` is the Python function whose globals and closure it sees, and `outer` the call that it was defined in.
    The code of a library has a `site`, the user's span that stands for all of it.
    """

    syntax: Any
    real: Constant
    names: frozenset[str]
    born: int
    outer: "Invocation | None" = None
    site: Span | None = None
    declarations: tuple[ast.Global | ast.Nonlocal, ...] = ()
    key: tuple[Any, ...] = ()  # The objects that it was called with, to tell recursion from reuse.
    has_closures: bool = False
    resumable: bool = False

    @property
    def name(self) -> str:
        return getattr(self.syntax, "name", None) or (self.outer.name if self.outer else "<lambda>")

    def owner_of(self, name: str) -> "Invocation | None":
        return self if name in self.names else self.outer and self.outer.owner_of(name)

    @property
    def outermost(self) -> "Invocation":
        return self.outer.outermost if self.outer else self


@dataclass(eq=False)
class Extent:
    """A function, a loop or a branch that is being built. In a `conditional` one, code may not run exactly once."""

    born: int
    syntax: ast.AST | None = None
    conditional: bool = False
    can_unroll: bool = False
    broke: Variable | None = None  # In a step of an unrolled loop.
    stales: bool = False
    changed: list["Made"] = field(default_factory=list)


@dataclass(eq=False)
class Made:
    """An object that the compiled code makes. If Python needs it, `origin` is compiled again to make a real one."""

    origin: ast.AST = field(init=False)
    born: int = field(init=False, default=0)


@dataclass(eq=False)
class MadeList(Made):
    items: list[Value]


@dataclass(eq=False)
class MadeDict(Made):
    entries: dict[Any, Value]


@dataclass(eq=False)
class Instance(Made):
    cls: type
    attributes: dict[str, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Closure(Made):
    syntax: ast.FunctionDef | ast.Lambda
    outer: Invocation
    defaults: dict[str, Value]


@dataclass(eq=False)
class Partial(Made):
    function: Value
    arguments: Arguments


@dataclass(eq=False)
class Super(Made):
    cls: type
    owner: Value


@dataclass(eq=False)
class MadeIterator(Made):
    """An iterator. Unless it `is_static`, `at` also takes an index that is only known at run time.

    Each of `checks` raises `Restart` if what the iterator was made from has changed in a way that it cannot follow.
    """

    length: Value
    at: Callable[[Value], Value]
    is_static: bool
    checks: tuple[Callable[[], None], ...] = ()
    is_used: bool = False

    def check(self) -> None:
        for each in self.checks:
            each()


@dataclass(eq=False)
class Method(Made):
    """A bound method. One of a builtin type has no `function`."""

    owner: Value
    name: str
    function: Value | None = None


@dataclass(eq=False)
class Outside:
    """An object from outside the call. The graph serves any object at `path` that passes the same guards."""

    path: Path
    value: Any


def is_virtual(value: object) -> bool:
    """Say whether an object only exists at compile time."""
    return isinstance(value, Made | Outside)


def known(value: object) -> Constant:
    return Constant(ConstantType(value), None, value)


def held(value: Value) -> Any:
    """Return the object that a value is known to be, or MISSING."""
    return value.value if isinstance(value, Constant) else MISSING
