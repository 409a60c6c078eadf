"""What building an island finds out about its code. Some of it comes too late, and then the island is built again."""

import ast
from dataclasses import dataclass, field

from graphmagic.frontend.islands.splitting import Marks
from graphmagic.ir.activations import Definition
from graphmagic.ir.graph import Variable
from graphmagic.ir.heap import Heap

ANY_NAME = "*"


class NotAFormula(Exception):
    """The function being inlined has an effect or a fallback, so it cannot be run again from its start."""


class NeedsSplitting(Exception):
    """The statement being built has a part that must be a statement of its own."""


class NeedsOneClass(Exception):
    """The statement must be written once for each type of a variable."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable


@dataclass
class Lessons:
    heap: Heap
    marks: Marks = field(default_factory=Marks)
    splits: dict[ast.stmt, list[ast.stmt]] = field(default_factory=dict)
    gathered: set[ast.expr] = field(default_factory=set)  # The targets of generator expressions that may be lists.
    procedures: set[Definition] = field(default_factory=set)  # They only looked like formulas.
    written: set[str] = field(default_factory=set)  # The attributes and keys that it assigns, which cannot be inputs.
    written_keys: set[str] = field(default_factory=set)  # Of dicts alone.
    declared: dict[str, None] = field(default_factory=dict)  # The variables that its callees assign.
    forbids_call_outs: bool = False

    def may_change(self, name: str) -> bool:
        return name in self.written or ANY_NAME in self.written
