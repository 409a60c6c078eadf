"""Statements. After a fallback, the rest of a block is compiled when it is reached, for the types that arrive."""

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.expressions import Operands
from graphmagic.frontend.islands.variables import Unreachable
from graphmagic.frontend.partial_eval import fragments
from graphmagic.frontend.partial_eval.annotation_checks import ClaimBuilder
from graphmagic.frontend.partial_eval.fallbacks import needs_own_frame
from graphmagic.frontend.partial_eval.journal import Line
from graphmagic.frontend.partial_eval.virtual_objects import Call, Extent, Plan
from graphmagic.frontend.source.annotations import annotation_of
from graphmagic.frontend.source.syntax import (
    LOOPS,
    NEW_SCOPES,
    assigned_names,
    at,
    contains,
    describe_syntax,
    walk_scope,
)
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Position
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Span
from graphmagic.ir.types import INT, UNKNOWN, leaves
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import FIELD


@dataclass(eq=False)
class Piece:
    """Statements that are compiled on their own. They take the function and `names`, and give what a Fragment does."""

    function: Any  # The syntax of the function that they are part of.
    statements: list[ast.stmt]
    names: list[str]
    results: list[str]
    site: Span | None
    line: Line | None  # The line that called the function.


class StatementBuilder(ClaimBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.piece: Piece | None = None
        self.piece_call: Call | None = None
        self.callers: dict[int, Line | None] = {}  # The line that made each call, by the time of the call.

    def function_body(self, body: list[ast.stmt]) -> None:
        if self.piece and self.activation is self.piece_call and self.piece.function in self.plan.opaque:
            self._leave_piece_to_python(body)
        else:
            self.block(body, is_last=True)
        if self.flow is not None:
            self.end(fragments.NEXT, constant(None))

    def _leave_piece_to_python(self, body: list[ast.stmt]) -> None:
        """The call has begun, so Python cannot make all of it. It runs the remaining statements in one frame."""
        call, whole = self.activation, at(body[0], ast.If(ast.Constant(True), body, []))
        whole.end_lineno, whole.end_col_offset = body[-1].end_lineno, body[-1].end_col_offset
        self.span = self.span_of(body[0])
        if call.site is None:
            self.line = self.journal.line(call.source, body[0], call.name, self.line)
        self.leave_to_python(whole, needs_own_frame())

    def block(self, statements: list[ast.stmt], is_last: bool = False) -> None:
        for index, statement in enumerate(statements):
            if self.flow is None:
                break
            if self._needs_fresh_types(statement):
                self._defer(statements[index:], is_last and self.activation is not self.piece_call)
                break
            self.statement(Position(statements, index, self.activation, None))

    def _needs_fresh_types(self, statement: ast.stmt) -> bool:
        if self.resume is None or (self.piece and statement is self.piece.statements[0] and not self.is_stale):
            return False
        if isinstance(statement, ast.Pass | ast.Break | ast.Continue | ast.Raise):
            return False
        if isinstance(statement, ast.Return) and isinstance(statement.value, ast.Constant | None):
            return False
        if isinstance(statement, ast.Return) and self.activation.owner_of(getattr(statement.value, "id", "")):
            return False
        header = getattr(statement, "test", None) or getattr(statement, "iter", None) or statement
        targets = {id(each) for each in getattr(statement, "targets", ())}
        names = self.local_names_in(node for node in walk_scope([header]) if id(node) not in targets)
        types = [self.type_of_variable(self.variable_named(name)) for name in names]
        return self.is_stale or any(type_ and UNKNOWN in leaves(type_) for type_ in types)

    def _defer(self, statements: list[ast.stmt], is_last: bool) -> None:
        assert self.resume
        call = self.activation
        results = [] if is_last else [name for name in assigned_names(statements) if name in call.names]
        names = self.local_names_in(node for statement in statements for node in ast.walk(statement))
        inner = (node for statement in statements for node in walk_scope([statement]) if isinstance(node, ast.stmt))
        claims = filter(None, (annotation_of(call.source, node) for node in inner))
        stated = [claim.variable.partition(".")[0] for claim in claims if claim.variable]
        names = list(dict.fromkeys([*names, *stated, *assigned_names(statements)]))
        names = [name for name in names if call.owner_of(name)]
        if call is self.piece_call and self.piece and statements[-1] is self.piece.statements[-1]:
            results = [name for name in results if name in self.piece.results]
        piece = Piece(call.syntax, statements, names, results, call.site, self.line_of_caller())
        outer, self.span = self.span, self.span_of(statements[0])
        line, self.line = self.line, None
        inputs = [self.box(call.real), *(self.boxed_variable(self.variable_named(name)) for name in names)]
        ending = self.emit(operations.PYTHON, inputs, UNKNOWN, function=self.resume(piece)).output
        self.make_stale()
        if is_last:
            self.end(fragments.RETURN, self._field(ending, 1))
        else:
            self._take_ending(ending, statements, results)
        self.span, self.line = outer, line

    def line_of_caller(self) -> Line | None:
        return self.callers.get(self.activation.born, self.line) if self.activation.site is None else self.line

    def _field(self, ending: Value, index: int, type_: Any = UNKNOWN) -> Value:
        return self.emit(FIELD, [ending], type_, index=index).output

    def _take_ending(self, ending: Value, statements: list[ast.stmt], results: list[str]) -> None:
        """Go on as Python's statements, or a piece, ended."""

        def when(jump: int, go: Callable[[], None]) -> None:
            self.branch(self.apply("op.eq", self._field(ending, 0, INT), constant(jump)), go, lambda: None)

        if contains(statements, ast.Return):
            when(fragments.RETURN, lambda: self.end(fragments.RETURN, self._field(ending, 1)))
        for index, name in enumerate(results):
            self.maybe_unbound.add(value := self._field(ending, 2 + index))
            self.store(self.variable_named(name), value)
        if _jumps_out(statements, ast.Break):
            when(fragments.BREAK, lambda: self.on_Break(ast.Break()))
        if _jumps_out(statements, ast.Continue):
            when(fragments.CONTINUE, lambda: self.on_Continue(ast.Continue()))

    def statement(self, position: Position, build: Callable[[Any], object] | None = None) -> None:
        syntax, call = position.statement, self.activation
        saved = self.span, self.line, self.syntax
        self.span, self.syntax = self.span_of(syntax), syntax
        if call.site is None:
            caller = self.callers.setdefault(call.born, self.line)
            self.line = self.journal.line(call.source, syntax, call.name, caller)
        declared = {name for each in call.declarations for name in each.names}
        try:
            annotation_of(call.source, syntax)
            if declared and declared.intersection(_assigned_by_header(syntax)):
                self.leave_to_python(
                    syntax, Unsupported(reasons.UNSUPPORTED_SYNTAX, "an assignment to an outer variable")
                )
            else:
                getattr(self, f"on_{type(syntax).__name__}", self.on_other_statement)(syntax)
        except Unreachable:
            self.flow = None
        finally:
            self.span, self.line, self.syntax = saved

    def leave_to_python(self, node: Any, problem: Unsupported, operands: Operands = ()) -> None:
        results = [name for name in assigned_names([node]) if name in self.activation.names]
        self._take_ending(self.fallback(node, problem, operands, results=results), [node], results)

    def on_other_statement(self, node: ast.stmt) -> None:
        if isinstance(node, ast.With | ast.Try | ast.TryStar | ast.Match):  # Here Python runs what is inside, too.
            self.leave_to_python(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(node)))
        else:
            super().on_other_statement(node)

    def on_FunctionDef(self, node: ast.FunctionDef) -> None:
        written = len(self.region.nodes)
        try:
            decorators = [*map(self.expression, node.decorator_list)]
            function = self.closure(node)
            for decorator in reversed(decorators):
                function = self.invoke(decorator, Arguments([function]))
        except Unsupported:
            del self.region.nodes[written:]
            self.on_other_statement(node)
        else:
            self.store(self.variable_named(node.name), function)

    def on_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):
            self.checked(node, self.expression(node.value), [])

    def on_Return(self, node: ast.Return) -> None:
        self.end(
            fragments.RETURN, self.checked(node, self.expression(node.value), []) if node.value else constant(None)
        )

    def leave(self, target: Extent) -> None:
        """Note a jump out of a function or a loop."""
        if not target.conditional and any(each.conditional for each in self.extents[self.extents.index(target) :]):
            target.conditional = True
            for made in target.changed:
                raise Plan.add(self.plan.real, made.origin)

    def end(self, jump: int, value: Value) -> None:
        call = self.activation
        if call is self.piece_call and self.piece:
            results = [self.variable_named(name) for name in self.piece.results]
            outputs = [constant(None) if jump == fragments.RETURN else self.boxed_variable(each) for each in results]
            result = self.box(value, lambda made: True)
            value = self.retype(self.apply("tuple", constant(jump), result, *outputs), UNKNOWN)
        extent = next(each for each in self.extents if each.born == call.born)
        self.leave(extent)
        extent.stales |= self.is_stale
        self.emit(operations.RETURN, [value], frozen=self.frozen(value, call.born), state=self.flow)
        self.flow = None


def _assigned_by_header(statement: ast.stmt) -> Iterable[str]:
    """The blocks of a branch or a loop are built on their own."""
    if isinstance(statement, ast.If | ast.While):
        return ()
    return assigned_names([statement.target if isinstance(statement, ast.For) else statement])


def _jumps_out(nodes: list[Any], kind: type) -> bool:
    """Say whether code has a `break` or a `continue` of a loop around it."""
    for node in nodes:
        inner = node.orelse if isinstance(node, LOOPS) else [*ast.iter_child_nodes(node)]
        if isinstance(node, kind) or (not isinstance(node, NEW_SCOPES) and _jumps_out(inner, kind)):
            return True
    return False
