"""An island is a run of statements or a loop nest, as a graph that is specialised on the values at its entry."""

from dataclasses import dataclass

from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Graph, Variable
from graphmagic.ir.nodes import Statement
from graphmagic.ir.places import Place
from graphmagic.ir.types import Type

Bounds = tuple[int, int, int | None, int | None]  # Of a statement: its first line and column, and its last.
Assignment = tuple[Bounds, str]  # Of a name by a statement.
Profile = dict[Assignment, Type]  # The types that were seen.


@dataclass(eq=False)
class Island:
    graph: Graph
    root: Activation
    inputs: dict[Place, Variable]  # What the graph only reads.
    entry_types: dict[Variable, Type]
    head_types: dict[Variable, Type]  # All that a loop was built for at its head, and so could be entered with.
    pinned: dict[Variable, object]
    unprofiled: set[Assignment]  # The results of fallbacks whose types one step in Python would tell.
    statements: list[Statement]
