"""The nodes of the structural operations that need more than inputs and regions."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CodeType

from graphmagic.ir import operations
from graphmagic.ir.activations import Activation, Position
from graphmagic.ir.graph import Graph, Node, Operation, Region, Variable
from graphmagic.ir.object_operations import CALL_OUT
from graphmagic.ir.places import Place
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.types import Type


@dataclass(eq=False, kw_only=True)
class Load(Node):
    """If it `is_checked`, the variable may hold something else than the output's type, or nothing."""

    operation: Operation = operations.LOAD
    variable: Variable
    is_checked: bool = False


@dataclass(eq=False, kw_only=True)
class Store(Node):
    operation: Operation = operations.STORE
    variable: Variable


@dataclass(eq=False, kw_only=True)
class Statement(Node):
    """`after` has the types of all variables after it, or is None if control never gets there."""

    operation: Operation = operations.STATEMENT
    position: Position
    after: dict[Variable, Type] | None
    assigned: dict[str, Type]
    is_rare: bool = False  # It has a fallback, and only leaves.

    @property
    def syntax(self) -> ast.stmt:
        return self.position.statement

    @property
    def body(self) -> Region:
        return self.regions[0]


@dataclass(eq=False, kw_only=True)
class For(Node):
    """In an island, the `cursor` variables hold the sequence and how many of its items have been taken."""

    operation: Operation = operations.FOR
    cursor: Sequence[Variable] = ()
    calls_out: bool = False  # The sequence is an iterator that can run any code.


@dataclass(eq=False, kw_only=True)
class Inline(Node):
    operation: Operation = operations.INLINE
    activation: Activation


@dataclass(eq=False, kw_only=True)
class Call(Node):
    operation: Operation = operations.CALL
    graph: Graph
    activation: Activation | None = None  # In an island.


@dataclass(eq=False, kw_only=True)
class Python(Node):
    """A fallback, in which Python runs `syntax`.

    In the graph of a whole call, `function` does that. Its last operands are the values of the variables in `names`.
    """

    operation: Operation = operations.PYTHON
    fallback: Fallback
    syntax: ast.AST
    function: Callable[..., object] | None = None
    names: Sequence[str] = field(default_factory=tuple)
    may_stay_native: bool = False  # In a native loop, it could be a `CallOut`.


@dataclass(eq=False, kw_only=True)
class CallOut(Node):
    """A fallback that a native loop makes in place. `code` takes the inputs, and has the globals of `within`."""

    operation: Operation = CALL_OUT
    fallback: Fallback
    code: CodeType
    within: Place | None


@dataclass(eq=False, kw_only=True)
class Rest(Node):
    """The code after a fallback. `function` compiles it when it is reached, for the types that arrive, and runs it."""

    operation: Operation = operations.PYTHON
    function: Callable[..., object]


@dataclass(eq=False, kw_only=True)
class Box(Node):
    """Calls one of the compiler's own functions, mostly to make a real object. `stated` is a claim that it checks."""

    operation: Operation = operations.BOX
    function: Callable[..., object]
    stated: str | None = None


def graphs_of(graph: Graph) -> list[Graph]:
    """Return a graph and all those that it calls."""
    graphs = [graph]
    for each in graphs:
        called = {node.graph: None for node in each.body.walk() if isinstance(node, Call)}
        graphs.extend(callee for callee in called if callee not in graphs)
    return graphs


def all_nodes(graph: Graph) -> Iterator[Node]:
    return (node for each in graphs_of(graph) for node in each.body.walk())


def fallbacks_in(graph: Graph) -> list[Fallback]:
    return [node.fallback for node in all_nodes(graph) if isinstance(node, Python | CallOut)]
