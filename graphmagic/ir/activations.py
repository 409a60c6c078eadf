"""The bodies that one graph is built from, and the position of a statement in them."""

import ast
import inspect
from collections.abc import Hashable
from dataclasses import dataclass, field
from types import CodeType

from graphmagic.ir.graph import Variable
from graphmagic.ir.locks import cached_property
from graphmagic.ir.places import Place
from graphmagic.ir.spans import Source

INSTANCE = "$$instance"


def parameters_of(code: CodeType) -> tuple[str, ...]:
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


@dataclass(eq=False)
class Definition:
    """One of the user's functions: its code, and the syntax that compiles to it."""

    code: CodeType
    source: Source
    arguments: ast.arguments
    body: list[ast.stmt]
    syntax: ast.FunctionDef | ast.Lambda
    is_comprehension: bool = False  # Its free variables are those of its caller.

    @property
    def name(self) -> str:
        return self.code.co_name

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return parameters_of(self.code)

    @cached_property
    def local_names(self) -> frozenset[str]:
        return frozenset(self.code.co_varnames + self.code.co_cellvars)


@dataclass(eq=False)
class Activation:
    """The code being compiled, or one call of a function that is inlined into it.

    Python can take over in the middle of a `resumable` call. Any other changes nothing, and is run again whole.
    """

    source: Source
    definition: Definition | None = None
    function: Place | None = None
    caller: "Activation | None" = None
    resumable: bool = True
    makes_instance: bool = False  # It is an `__init__`, whose call gives the object in INSTANCE.
    variables: dict[str, Variable] = field(default_factory=dict)
    callees: dict[Hashable, "Activation"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.definition.name if self.definition else "<cell>"

    @property
    def depth(self) -> int:
        return self.caller.depth + 1 if self.caller else 0

    def is_running(self, definition: Definition) -> bool:
        return self.definition is definition or (self.caller is not None and self.caller.is_running(definition))

    def variable(self, name: str) -> Variable:
        if name not in self.variables:
            self.variables[name] = Variable(name, private=not self.resumable)
        return self.variables[name]


@dataclass(frozen=True, eq=False)
class Position:
    """`parent` is the statement whose block this is, or the one that called the function whose body it is."""

    block: list[ast.stmt]
    index: int
    activation: Activation
    parent: "Position | None"

    @property
    def statement(self) -> ast.stmt:
        return self.block[self.index]

    def is_in_body_of(self, statement: ast.stmt) -> bool:
        """A block that the builder has made from a body ends as that does."""
        return self.block[-1] is getattr(statement, "body", [None])[-1]

    @property
    def is_under_handlers(self) -> bool:
        if self.parent is None:
            return False
        outer = self.parent.statement
        return (isinstance(outer, ast.Try) and self.is_in_body_of(outer)) or self.parent.is_under_handlers


def cursor_names(loop: ast.stmt) -> tuple[str, str]:
    """Return the temporaries that hold a `for` loop's sequence, and how many items it has taken."""
    return f"$$sequence{loop.lineno}_{loop.col_offset}", f"$$taken{loop.lineno}_{loop.col_offset}"


def is_cursor(name: str) -> bool:
    return name.startswith(("$$sequence", "$$taken"))
