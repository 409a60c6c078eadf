"""An island is a run of statements or a loop nest, as a graph that is specialised on the values at its entry."""

import weakref
from dataclasses import dataclass, field

from graphmagic.ir import operations
from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Graph, Variable
from graphmagic.ir.heap import Contents
from graphmagic.ir.locks import cached_property
from graphmagic.ir.nodes import CallOut, Load, Statement, Store, all_nodes, graphs_of
from graphmagic.ir.places import Place
from graphmagic.ir.spans import Source
from graphmagic.ir.types import HeapKey, ReferenceType, Type, leaves

Bounds = tuple[int, int, int | None, int | None]  # Of a statement: its first line and column, and its last.
GIVEN = "<given>"
Assignment = tuple[Bounds, str]  # Of a name by a statement.


@dataclass
class Profile:
    """The types that were seen in one source: those that Python's statements gave, and those that were unexpected."""

    assigned: dict[Assignment, Type] = field(default_factory=dict)
    contents: Contents = field(default_factory=dict)
    handed_over: set[Bounds] = field(default_factory=set)  # The calls that a loop turned out not to inline.
    frequent: set[Bounds] = field(default_factory=set)  # The fallbacks in callees that have been reached.


_profiles: weakref.WeakKeyDictionary[Source, Profile] = weakref.WeakKeyDictionary()


def profile_of(source: Source) -> Profile:
    return _profiles.get(source) or _profiles.setdefault(source, Profile())


def result_key(source: Source, bounds: Bounds) -> HeapKey:
    """Under it, the heap has what a call has given, or the items of an iterator."""
    return (source.serial_number, *bounds), GIVEN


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
    exposed: list[Variable] = field(default_factory=list)  # Those that must be published before a call to Python.

    @cached_property
    def calls_out(self) -> bool:
        return any(isinstance(node, CallOut) or getattr(node, "calls_out", False) for node in all_nodes(self.graph))

    @cached_property
    def shared_with_calls(self) -> set[Variable]:
        """The real variables that its recursive functions use."""
        nodes = (node for graph in graphs_of(self.graph)[1:] for node in graph.body.walk())
        return {node.variable for node in nodes if isinstance(node, Load | Store) and node.variable.place}

    @cached_property
    def has_inner_loops(self) -> bool:
        return sum(node.operation in operations.REPEATERS for node in all_nodes(self.graph)) > 1

    @cached_property
    def uses_objects(self) -> bool:
        """It reads or changes more than numbers, arrays and variables."""
        values = (value for node in all_nodes(self.graph) for value in node.inputs)
        return self.calls_out or any(isinstance(leaf, ReferenceType) for each in values for leaf in leaves(each.type))
