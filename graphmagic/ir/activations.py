"""The bodies that one graph is built from, and the position of a statement in them."""

import ast
from dataclasses import dataclass, field
from typing import Any

from graphmagic.frontend.source.definitions import Definition
from graphmagic.ir.graph import Variable
from graphmagic.ir.places import Place
from graphmagic.ir.spans import Source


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
    variables: dict[str, Variable] = field(default_factory=dict)
    callees: dict[Any, "Activation"] = field(default_factory=dict)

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


def cursor_names(loop: ast.stmt) -> tuple[str, str]:
    """Return the temporaries that hold a `for` loop's sequence, and how many items it has taken."""
    return f"$$sequence{loop.lineno}_{loop.col_offset}", f"$$taken{loop.lineno}_{loop.col_offset}"


def is_cursor(name: str) -> bool:
    return name.startswith(("$$sequence", "$$taken"))
