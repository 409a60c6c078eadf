"""An island is a run of statements or a loop nest, as a graph that is specialised on the values at its entry."""

from dataclasses import dataclass, field

from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Graph, Variable
from graphmagic.ir.heap import Contents
from graphmagic.ir.locks import cached_property
from graphmagic.ir.nodes import Load, Statement, Store, all_nodes, graphs_of
from graphmagic.ir.places import Place
from graphmagic.ir.spans import Source
from graphmagic.ir.types import ReferenceType, Type, leaves

Bounds = tuple[int, int, int | None, int | None]  # Of a statement: its first line and column, and its last.
Assignment = tuple[Bounds, str]  # Of a name by a statement.


@dataclass
class Profile:
    """The types that were seen: of what Python's statements assigned, and of what native code did not expect."""

    assigned: dict[Assignment, Type] = field(default_factory=dict)
    contents: Contents = field(default_factory=dict)
    frequent: set[tuple[Source, Bounds]] = field(
        default_factory=set
    )  # The fallbacks in callees that have been reached.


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

    @cached_property
    def shared_with_calls(self) -> set[Variable]:
        """The real variables that its recursive functions use."""
        nodes = (node for graph in graphs_of(self.graph)[1:] for node in graph.body.walk())
        return {node.variable for node in nodes if isinstance(node, Load | Store) and node.variable.place}

    @cached_property
    def uses_objects(self) -> bool:
        """It reads or changes more than numbers, arrays and variables."""
        values = (value for node in all_nodes(self.graph) for value in node.inputs)
        return any(isinstance(leaf, ReferenceType) for each in values for leaf in leaves(each.type))
