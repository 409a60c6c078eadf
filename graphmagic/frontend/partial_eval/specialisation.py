"""What a graph is asked for, and the graph that comes of it, with all that must hold for it to be right."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from graphmagic.frontend.partial_eval.guards import Guard, Path, compile_entry
from graphmagic.frontend.partial_eval.journal import Journal, Line
from graphmagic.ir.graph import Graph
from graphmagic.ir.locks import cached_property
from graphmagic.ir.nodes import fallbacks_in
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span
from graphmagic.ir.types import Type


@dataclass(eq=False)
class Piece:
    """Statements that are compiled on their own. They take the function and `names`, and give what a Fragment does."""

    function: ast.FunctionDef | ast.Lambda  # The one that they are part of.
    statements: list[ast.stmt]
    names: list[str]
    results: list[str]
    site: Span | None
    line: Line | None  # The line that called the function.


@dataclass
class Request:
    """What to build a graph for. `resume` makes what compiles the code after a fallback, when that is reached."""

    roots: tuple[object, ...]
    start: Path = field(default_factory=Path)
    varying: dict[Path, frozenset[int]] = field(default_factory=dict)  # Numbers, and arrays with their axes.
    may_pin: bool = True  # Whether the graph may be specialised on what was said to vary.
    is_strict: Callable[[], bool] = bool
    resume: Callable[[Piece], Callable[..., object]] | None = None


@dataclass(eq=False)
class Input:
    source: Path  # The object, such as a Tensor.
    data: Path


@dataclass(eq=False)
class Specialisation:
    """`result` is the type of the graph's result before wrappers were erased."""

    graph: Graph
    result: Type
    guards: list[Guard]
    inputs: list[Input]
    distinct: list[Path]
    journal: Journal
    hoists: bool = False  # Its guards run fallbacks, whose results are kept until `forget_hoisted`.

    @cached_property
    def enter(self) -> Callable[[tuple[object, ...]], tuple[object, ...] | int]:
        return compile_entry(self.guards, [each.data for each in self.inputs], self.distinct)

    def enter_with(self, *roots: object) -> tuple[object, ...] | int:
        return self.enter(roots)

    @property
    def fallbacks(self) -> list[Fallback]:
        return fallbacks_in(self.graph)
