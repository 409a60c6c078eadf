"""The statement that is being built: its effects, its fallbacks, and where it must be split because of them."""

import abc
import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from graphmagic.frontend.core.builder import Operands
from graphmagic.frontend.core.flow import State
from graphmagic.frontend.islands import stand_ins
from graphmagic.frontend.islands.lessons import Lessons, NeedsOneClass, NeedsSplitting, NotAFormula
from graphmagic.frontend.islands.splitting import Kind, mark_key, split
from graphmagic.frontend.islands.variables import Context, IslandVariables
from graphmagic.frontend.source.derived import is_part
from graphmagic.frontend.source.syntax import (
    COMPREHENSIONS,
    HIDDEN,
    SIMPLE_STATEMENTS,
    assigned_names,
    contains,
    extent,
    is_temporary,
    top_expression,
)
from graphmagic.ir import object_operations as objects
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation, Definition
from graphmagic.ir.graph import Effect, Graph, Node, Value
from graphmagic.ir.heap import has_finaliser
from graphmagic.ir.islands import GIVEN, result_key
from graphmagic.ir.nodes import Load, Python
from graphmagic.ir.object_operations import ObjectOperation
from graphmagic.ir.places import Place
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import (
    ANY,
    NONE,
    UNKNOWN,
    AnyType,
    ObjectType,
    Type,
    is_typed,
)
from graphmagic.primitives.indexing import SETITEM

MOST_NODES_WRITTEN = 50_000

_SPLIT_OFF = (*COMPREHENSIONS, ast.Dict, ast.Set, ast.Lambda, ast.Subscript, ast.Attribute, ast.Call)


@dataclass
class Recursion:
    graph: Graph
    activation: Activation
    result: Type | None = None


class IslandState(IslandVariables):
    def __init__(self, graph: Graph, context: Context, lessons: Lessons) -> None:
        super().__init__(graph, context, lessons)
        self.returned: list[tuple[Type, State | None]] = []  # By the function being inlined.
        self.recursions: dict[tuple[Definition | None, Place, tuple[Type, ...]], Recursion] = {}
        self.inlined: set[Activation] = set()
        self.inlines_procedures = True  # If not, a function that is more than a formula gets an empty region.
        self.has_skipped_a_call = self.is_in_recursion = False
        self.syntax: ast.AST = ast.Pass()  # The innermost that is being built.
        self.branches = 0  # How many enclose this point, inside the outermost call.
        self.may_split = False  # If not, marks are only noted, and a graph that has any only serves as a description.
        self.has_marks = False
        self.new_marks = self.must_rewrite = self.has_written = False  # In the current statement.
        self.sort_keys: set[ast.expr] = set()
        self.searched: set[ast.expr] = set()  # What comes after an `in`.
        self.without_columns: set[ast.expr] = set()  # What is known to have none of pandas' in it.
        self.defaults: set[str] = set()  # The keyword-only ones, which are in a dict too.
        self.written = 0

    def append(self, node: Node) -> None:
        """Past the limit every node raises, a fallback too, and so the whole island is given up."""
        self.written += 1
        if self.written > MOST_NODES_WRITTEN:
            raise Unsupported(reasons.LIMIT, f"{MOST_NODES_WRITTEN} operations, counting each pass over a loop")
        if isinstance(operation := node.operation, ObjectOperation):
            if Effect.WRITES in operation.effects and not self.activation.resumable:
                raise NotAFormula
            if self.has_written and Effect.READS in operation.effects and not operation.is_assignment:
                self._assign_one_by_one()
        self.has_written |= operation is SETITEM or getattr(operation, "is_assignment", False)
        self.region.nodes.append(node)

    def expression(self, node: ast.expr) -> Value:
        outer, self.syntax = self.syntax, node
        try:
            return super().expression(node)
        finally:
            self.syntax = outer

    @contextlib.contextmanager
    def conditionally(self) -> Iterator[None]:
        self.branches += 1
        try:
            yield
        finally:
            self.branches -= 1

    def split(self, statement: ast.stmt) -> list[ast.stmt]:
        definition = self.activation.definition or self.definition
        return split(statement, self.activation.source, self.lessons.marks, unshared_locals(definition).__contains__)

    def _mark(self, node: ast.AST, kind: Kind) -> None:
        """Have something split off. If that has been tried, the statement is left to Python."""
        if not self.activation.resumable:
            raise NotAFormula
        self.has_marks = True
        key, marks = mark_key(self.activation.source, node), self.lessons.marks
        is_needed = kind is not Kind.FALLBACK
        if key not in marks or (is_needed and marks[key] is Kind.FALLBACK):
            marks[key], self.new_marks = kind, self.may_split
            self.must_rewrite |= is_needed and self.may_split
        elif is_needed and self.may_split and not self.relies_on_splitting():
            raise Unsupported(reasons.SEVERAL_EFFECTS)

    def relies_on_splitting(self) -> bool:
        """Say whether the statement has new marks. If so it is written again, even if they turn out not to split it."""
        self.must_rewrite |= self.new_marks
        return self.new_marks

    def raise_if_split(self) -> None:
        """Nothing inside a statement is worth building while its own form is about to change."""
        if self.new_marks:
            raise NeedsSplitting

    def isolate(self, kind: Kind, result: Type = NONE) -> None:
        """The current expression has an effect, so it must end its statement. Its result is checked in the next."""
        if not self.activation.resumable:
            raise NotAFormula
        assert self.position
        statement = self.position.statement
        is_waiting = isinstance(statement, ast.Expr) or all(map(is_temporary, assigned_names([statement]) or ["_"]))
        if top_expression(statement) is not self.syntax or (isinstance(result, AnyType) and not is_waiting):
            self._mark(self.syntax, kind)

    def _assign_one_by_one(self) -> None:
        assert self.position
        self._mark(self.position.statement, Kind.EFFECT)

    def require_last_target(self, *, only_names: bool = False) -> None:
        """For an assignment that writes at once."""
        assert self.position
        statement = self.position.statement
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        if len(targets) > 1 or not isinstance(targets[0], ast.Name if only_names else ast.Subscript):
            self._assign_one_by_one()

    def require_one_class(self, value: Value, kind: Kind | None = None) -> None:
        """A write or a call cannot be in a branch inside a statement, so the whole statement is repeated."""
        if len(value.type.members) == 1 or not is_typed(value.type):
            return
        if kind:
            self.isolate(kind)
        assert self.position
        source = value.node.inputs[0] if value.node and value.node.operation is operations.DISPATCH else value
        source = source.node.inputs[0] if source.node and source.node.operation is objects.NARROW else source
        is_simple = isinstance(self.position.statement, SIMPLE_STATEMENTS) and self.activation.resumable
        is_last = top_expression(self.position.statement) is self.syntax or not kind
        if (
            isinstance(source.node, Load)
            and len(source.type.members) > 1
            and is_simple
            and is_last
            and not self.new_marks
        ):
            raise NeedsOneClass(source.node.variable)
        if not kind:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)

    def attempt(self, syntax: ast.AST, operands: Operands, write: Callable[..., Value]) -> Value:
        mark, flow = self.mark(), self.flow
        try:
            return write(*[value for _, value in operands])
        except Unsupported as problem:
            self.rewind(mark)
            self.flow = flow
            if self.has_skipped_a_call and not all(is_typed(value.type) for _, value in operands):
                if isinstance(syntax, ast.Call):
                    self._mark(syntax, Kind.FALLBACK)  # Its method may be missing, which Python finds out first.
                return self.apply("field", next(value for _, value in operands if not is_typed(value.type)), index=0)
            return self.fallback(syntax, problem, operands)

    def tried(self, write: Callable[[], Value | None]) -> Value | None:
        """Leave nothing of it in the graph if it gives None or has no graph form."""
        mark, flow = self.mark(), self.state.copy()
        try:
            if (result := write()) is not None:
                return result
        except Unsupported as problem:
            if problem.reason is reasons.LIMIT:
                raise
        self.rewind((mark[0], flow))
        return None

    def fallback(self, syntax: ast.AST, problem: Unsupported, operands: Operands = (), result: Type = UNKNOWN) -> Value:
        if not self.activation.resumable and problem.reason is not reasons.RAISE:
            raise problem.anew() if problem.reason is reasons.LIMIT else NotAFormula
        may_stay_native = stand_ins.may_be_called_out(syntax, problem)
        if may_stay_native and self.calls_out and syntax is self.syntax:
            mark = self.mark()
            try:
                return self.call_out(problem, operands)
            except Unsupported:
                self.rewind(mark)
        if (
            isinstance(syntax, _SPLIT_OFF)
            and hasattr(syntax, "lineno")
            and self.position
            and not is_part(self.position.statement)
        ):
            self._mark(syntax, Kind.FALLBACK)
        node = Python(
            [value for _, value in operands],
            fallback=problem.at(self.span),
            syntax=syntax,
            may_stay_native=may_stay_native,
        )
        return self.add(node, result).output

    def is_same_function(self, a: Activation, b: Activation) -> bool:
        """Two places may hold closures of one code."""
        if not (a.function and b.function) or a.function.read(self.scope) is not b.function.read(self.scope):
            return False
        if a.function != b.function:
            first, second = self.read(a.function), self.read(b.function)
            self.emit(objects.REQUIRE_SAME, [first, second], NONE)
        return True

    @abc.abstractmethod
    def call_out(self, problem: Unsupported, operands: Operands) -> Value:
        """Have native code call Python for the current expression. Raises `Unsupported` if it cannot."""

    def look_up_first(self, method: ast.Attribute) -> None:
        """Have what a call calls read by a statement of its own, before the arguments."""
        self._mark(method, Kind.CALL_OUT)
        self.raise_if_split()

    def split_off(self, node: ast.expr) -> None:
        """Have what comes before it in the statement compiled, although it is left to Python."""
        if self.position and self.activation.resumable and not is_part(self.position.statement):
            self._mark(node, Kind.FALLBACK)

    def forbid_call_outs(self) -> None:
        """For the head of the island's own loop, before any has been written."""
        self.calls_out, self.lessons.forbids_call_outs = False, True

    def given_by(self, node: ast.expr, stated: Type | None = None) -> AnyType:
        """Return the type of what Python gives for a call or an iterator, which is expected to be as it was before."""
        profile, key = self.profile, result_key(self.activation.source, extent(node))
        self.heap.take_in(profile.contents)
        if stated and key not in profile.contents:
            self.heap.note(key, stated)
        if (expected := self.heap.expected([key])) is None:
            self.unprofiled.add((extent(node), GIVEN))
        for each in expected.members if expected else ():
            self.heap.finalised = (
                each.cls if isinstance(each, ObjectType) and has_finaliser(each.cls) else self.heap.finalised
            )
        return ANY if expected == ANY else AnyType(frozenset({key}))


@functools.lru_cache(maxsize=256)
def unshared_locals(definition: Definition | None) -> frozenset[str]:
    """The parameters that are never deleted, which are sure to be bound and which no other function can assign."""
    if definition is None or contains(definition.body, (ast.Delete, ast.ExceptHandler)):
        return frozenset()
    own = {*definition.parameters, *(name for name in definition.local_names if name.startswith(HIDDEN))}
    return frozenset(own - set(definition.code.co_cellvars))
