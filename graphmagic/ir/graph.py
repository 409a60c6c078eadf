"""Structured SSA: nodes in program order, in regions that control-flow nodes own."""

import collections
import enum
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from graphmagic.ir.places import Place
from graphmagic.ir.spans import NOWHERE, Span
from graphmagic.ir.types import Type


class Effect(enum.Flag):
    NONE = 0
    READS = enum.auto()
    WRITES = enum.auto()
    RAISES = enum.auto()  # Or warns.
    OPAQUE = READS | WRITES | RAISES | 8  # May run any code, and so rebind any variable.


@dataclass(eq=False)
class Operation:
    name: str
    effects: Effect = Effect.NONE

    def __repr__(self) -> str:
        return self.name


@dataclass(eq=False)
class Value:
    """The result of a node, or a parameter of a region."""

    type: Type
    node: "Node | None" = field(default=None, repr=False)


@dataclass(eq=False)
class Constant(Value):
    """A value known at compile time. It belongs to no node and may be used anywhere."""

    value: Any = None


@dataclass(eq=False)
class Variable:
    """A mutable name, read by `load` and written by `store`.

    One with a `place` is a real variable outside the graph. A `private` one is never seen by Python code.
    """

    name: str
    place: Place | None = None
    private: bool = False


@dataclass(eq=False)
class Region:
    parameters: list[Value] = field(default_factory=list)
    nodes: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        """Yield every node, nested ones too, in program order."""
        unfinished = [iter(self.nodes)]  # Nested generators would pass each node up through every level.
        while unfinished:
            for node in unfinished[-1]:
                yield node
                if node.regions:
                    unfinished.append(itertools.chain.from_iterable(region.nodes for region in node.regions))
                    break
            else:
                unfinished.pop()


@dataclass(eq=False)
class Node:
    operation: Operation
    inputs: list[Value] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # A primitive's options, as its function takes them.
    regions: list[Region] = field(default_factory=list)
    span: Span = NOWHERE
    outputs: list[Value] = field(default_factory=list)

    def add_output(self, type_: Type) -> Value:
        self.outputs.append(Value(type_, self))
        return self.outputs[-1]

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    def walk(self) -> Iterator["Node"]:
        return Region([], [self]).walk()


@dataclass(eq=False)
class Graph:
    """`backward` is the user's own gradient rule. It takes the parameters, the results and the results' cotangents,
    and gives the cotangents of the first parameters."""

    name: str
    body: Region = field(default_factory=Region)
    backward: "Graph | None" = None


def users_in(region: Region) -> collections.defaultdict[Value, list[Node]]:
    """A node is listed once for each input that is the value."""
    users = collections.defaultdict(list)
    for node in region.walk():
        for value in node.inputs:
            users[value].append(node)
    return users


def free_values(*regions: Region) -> list[Value]:
    """Return the values from outside that these regions use, in the order of their first use."""
    nodes = [node for region in regions for node in region.walk()]
    inner = [*regions, *(region for node in nodes for region in node.regions)]
    defined = {value for region in inner for value in region.parameters}
    defined.update(value for node in nodes for value in node.outputs)
    used = (value for node in nodes for value in node.inputs if not isinstance(value, Constant))
    return [value for value in dict.fromkeys(used) if value not in defined]
