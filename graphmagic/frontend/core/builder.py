"""The core of both builders: the state of the control flow, and what each of them must decide for itself."""

import abc
import ast
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from graphmagic.frontend.core.flow import Jumps, State, Unreachable, join_states
from graphmagic.ir import operations
from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Constant, Graph, Node, Operation, Region, Value, Variable
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Span
from graphmagic.ir.types import UNKNOWN, Type
from graphmagic.primitives.writer import GraphWriter

Operands = Sequence[tuple[ast.expr, Value]]
# By class of syntax, a function of the builder and the node. `ast.expr` and `ast.stmt` stand for all that have none.
ExpressionHandlers = Mapping[type[ast.expr], Callable[..., Value]]
StatementHandlers = Mapping[type[ast.stmt], Callable[..., None]]
Mark = tuple[int, State | None]


class Builder(GraphWriter, abc.ABC):
    """Writes the graph of some syntax. The code for each kind of syntax is a function that takes the builder."""

    expression_handlers: ClassVar[ExpressionHandlers]
    statement_handlers: ClassVar[StatementHandlers]

    def __init__(self, graph: Graph, activation: Activation) -> None:
        super().__init__(graph)
        self.activation = activation
        self.flow: State | None = State()
        self.loop = Jumps()
        self.heads: dict[tuple[Activation, ast.stmt], State] = {}  # The state at each loop's head, when last built.

    @property
    def state(self) -> State:
        if self.flow is None:
            raise Unreachable
        return self.flow

    def span_of(self, node: ast.stmt | ast.expr) -> Span:
        return Span.of(self.activation.source, node)

    def expression(self, node: ast.expr) -> Value:
        outer, self.span = self.span, self.span_of(node)
        handlers = self.expression_handlers
        try:
            return (handlers.get(type(node)) or handlers[ast.expr])(self, node)
        finally:
            self.span = outer

    def operands(self, *nodes: ast.expr) -> list[tuple[ast.expr, Value]]:
        return [(node, self.expression(node)) for node in nodes]

    def handle(self, statement: ast.stmt) -> None:
        (self.statement_handlers.get(type(statement)) or self.statement_handlers[ast.stmt])(self, statement)

    def mark(self) -> Mark:
        """Return the point to which `rewind` goes back."""
        return len(self.region.nodes), None

    def rewind(self, mark: Mark) -> None:
        written, state = mark
        del self.region.nodes[written:]
        self.flow = state or self.flow

    def attempt(self, syntax: ast.AST, operands: Operands, write: Callable[..., Value]) -> Value:
        """Call `write` with the operands' values, and fall back if it cannot."""
        mark = self.mark()
        try:
            return write(*[value for _, value in operands])
        except Unsupported as problem:
            self.rewind(mark)
            return self.fallback(syntax, problem, operands)

    def negation(self, truth: Value) -> Value:
        return self.apply("builtin.not_", truth)

    def conditionally(self) -> contextlib.AbstractContextManager[object]:
        """The code written inside may not run."""
        return contextlib.nullcontext()

    def alternatives(self, builds: Sequence[Callable[[], object]], regions: list[Region]) -> list[State | None]:
        """Write each into its region from the same state, and return the states in which they end."""
        before, states = self.state, []
        for build, region in zip(builds, regions, strict=True):
            self.flow = before.copy()
            with self.inside(region), self.conditionally():
                try:
                    build()
                except Unreachable:
                    self.flow = None
            states.append(self.flow)
        self.flow = join_states(states, before.values)
        return states

    def branch(self, test: Value, *branches: Callable[[], None]) -> None:
        """Write the first branch for when `test` is true, and the second for when it is not."""
        if isinstance(test, Constant):
            branches[not test.value]()
            return
        regions = [Region(), Region()]
        states = self.alternatives(branches, regions)
        self.emit(operations.IF, [test], None, regions)
        self.after_branches(regions, states)

    def after_branches(self, regions: list[Region], states: list[State | None]) -> None:
        """An `if` statement has just been written."""

    def either(self, test: Value, *branches: Callable[[], Value]) -> Value:
        """As `branch`, for branches that give a value."""
        if isinstance(test, Constant):
            return branches[not test.value]()
        return self.choose(operations.IF, test, branches, [Region(), Region()])

    def yielding(self, builds: Sequence[Callable[..., Value]], regions: list[Region]) -> list[Region]:
        """Make each region yield what its function gives for its parameters. Return those that get that far."""

        def write(build: Callable[..., Value], region: Region) -> None:
            self.emit(operations.YIELD, [build(*region.parameters)])

        writes = [functools.partial(write, *each) for each in zip(builds, regions, strict=True)]
        return [region for region, state in zip(regions, self.alternatives(writes, regions), strict=True) if state]

    def result_of(self, node: Node, result: Type | None) -> Value:
        """Write a node that has a value of this type. With None, it never finishes."""
        self.add(node, result)
        if result is None:
            self.flow = None
            raise Unreachable
        return node.output

    def widen(self, head: State, grown: State, regions: list[Region], exits: list[State | None]) -> bool:
        """Make a pass over a loop that began with `head` stand for one that began with `grown`, if that is possible."""
        return False

    @abc.abstractmethod
    def choose(
        self, operation: Operation, chooser: Value, builds: Sequence[Callable[..., Value]], regions: list[Region]
    ) -> Value:
        """Write a node whose value is that of one of its regions."""

    @abc.abstractmethod
    def variable_named(self, name: str) -> Variable: ...

    @abc.abstractmethod
    def load_name(self, name: str) -> Value: ...

    @abc.abstractmethod
    def store(self, variable: Variable, value: Value) -> None: ...

    @abc.abstractmethod
    def pin(self, value: Value) -> Constant | None:
        """Return a value as a constant, if the graph can be specialised on what it comes from."""

    @abc.abstractmethod
    def fallback(self, syntax: ast.AST, problem: Unsupported, operands: Operands = (), result: Type = UNKNOWN) -> Value:
        """Have Python run some syntax, of which the graph has already computed the `operands`."""

    @abc.abstractmethod
    def leave_to_python(self, node: ast.stmt, problem: Unsupported, operands: Operands = ()) -> None:
        """Fall back for a statement, which may assign variables."""

    @abc.abstractmethod
    def truth(self, node: ast.expr, value: Value) -> Value:
        """Return `bool(value)`, through a fallback if need be."""

    @abc.abstractmethod
    def operate(self, operator: ast.AST, *values: Value) -> Value: ...

    @abc.abstractmethod
    def compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value: ...

    @abc.abstractmethod
    def subscript(self, container: Value, key: Value) -> Value: ...

    @abc.abstractmethod
    def attribute(self, owner: Value, name: str) -> Value: ...

    @abc.abstractmethod
    def assign(self, target: ast.expr, syntax: ast.expr, value: Value) -> None:
        """`syntax` is the expression that gave the value."""

    @abc.abstractmethod
    def block(self, statements: list[ast.stmt]) -> None: ...
