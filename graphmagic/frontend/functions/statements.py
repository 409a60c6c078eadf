"""Statements. After a fallback, the rest of a block is compiled when it is reached, for the types that arrive."""

import ast
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphmagic.frontend.activations import Position
from graphmagic.frontend.annotations import Annotation, annotation_of
from graphmagic.frontend.calls import Arguments
from graphmagic.frontend.expressions import Operands
from graphmagic.frontend.functions import fragments
from graphmagic.frontend.functions.builtins import BuiltinBuilder
from graphmagic.frontend.functions.claims import Watcher, example_of
from graphmagic.frontend.functions.expressions import SPECIAL_NAMES
from graphmagic.frontend.functions.fallbacks import needs_own_frame
from graphmagic.frontend.functions.journal import Line
from graphmagic.frontend.functions.objects import Call, Extent, MadeList, Plan
from graphmagic.frontend.functions.outside import held, is_virtual
from graphmagic.frontend.syntax import LOOPS, NEW_SCOPES, assigned_names, at, contains, describe_syntax, walk_scope
from graphmagic.frontend.variables import Unreachable
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Span
from graphmagic.ir.types import INT, UNKNOWN, ArrayType, leaves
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


class StatementBuilder(BuiltinBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.piece: Piece | None = None
        self.piece_call: Call | None = None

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

    @functools.cached_property
    def callers(self) -> dict[int, Line | None]:
        """The line that made each call, by the time of the call."""
        return {}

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
        binds = (
            [syntax.target]
            if isinstance(syntax, ast.For)
            else []
            if isinstance(syntax, ast.If | ast.While)
            else [syntax]
        )
        try:
            annotation_of(call.source, syntax)
            if declared and declared.intersection(assigned_names(binds)):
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

    def on_Assign(self, node: ast.Assign) -> None:
        value = self.checked(node, self.expression(node.value), node.targets)
        for target in node.targets:
            self.assign(target, node.value, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, node.value, self.checked(node, self.expression(node.value), [node.target]))

    def assign(self, target: ast.expr, syntax: ast.expr, value: Value) -> None:
        whole = at(target, ast.Assign([target], syntax))
        if isinstance(target, ast.Name):
            self.store(self.variable_named(target.id), value)
            self._note_type(target.id, value)
        elif isinstance(target, ast.Subscript):
            self.attempt(whole, [*self.operands(target.value, target.slice), (syntax, value)], self.store_item)
        elif isinstance(target, ast.Attribute):
            operands = [*self.operands(target.value), (syntax, value)]
            self.attempt(whole, operands, lambda owner, _: self.set_attribute(owner, target.attr, value))
        else:
            written = len(self.region.nodes)
            try:
                pairs = self._unpacked(getattr(target, "elts", []), value)
            except Unsupported as problem:
                del self.region.nodes[written:]
                self.leave_to_python(whole, problem, [(syntax, value)])
                return
            for each, item in pairs:
                self.assign(each, syntax, item)

    def _note_type(self, name: str, value: Value) -> None:
        is_the_users = self.activation.site is None and not isinstance(self.activation.syntax, ast.expr)
        if self.line and is_the_users and value.type != UNKNOWN:
            _, origin, _ = self.line.types.get(name, ("", "inferred", None))
            if origin == "inferred":
                self.line.types[name] = self.describe(value.type), origin, None

    def store_item(self, container: Value, key: Value, value: Value) -> Value:
        if is_virtual(held(container)):
            return self.set_item(container, key, value)
        return self.by_member(self.set_item, container, key, value)

    def _unpacked(self, targets: list[ast.expr], value: Value) -> list[tuple[ast.expr, Value]]:
        items = self.items(value)
        for index, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                end = len(items) - len(targets) + index + 1
                items[index:end] = [self.collect(list, items[index:end])]
        if len(items) != len(targets):
            raise Unsupported(reasons.WOULD_RAISE, f"{len(items)} values do not fit {len(targets)} names")
        return [
            (each.value if isinstance(each, ast.Starred) else each, item)
            for each, item in zip(targets, items, strict=True)
        ]

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        """The parts of the target are computed once. Any step that needs Python gives it the rest."""
        target = node.target
        owners: Operands = []
        if not isinstance(target, ast.Name):
            owners = self.operands(target.value, *([target.slice] if isinstance(target, ast.Subscript) else []))
        values = [value for _, value in owners]
        written = len(self.region.nodes)
        try:
            if isinstance(target, ast.Name):
                current = self.load_name(target.id)
            else:
                current = (
                    self.subscript(*values)
                    if isinstance(target, ast.Subscript)
                    else self.attribute(values[0], target.attr)
                )
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.leave_to_python(node, problem, owners)
            return
        operands = self.operands(node.value)
        written, state = len(self.region.nodes), self.state.copy()
        try:
            result = self.by_member(functools.partial(self.update, node.op), current, operands[0][1])
            if isinstance(target, ast.Subscript):
                self.store_item(values[0], values[1], result)
            elif isinstance(target, ast.Attribute) and result is not current:
                self.set_attribute(values[0], target.attr, result)
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.flow = state
            self.leave_to_python(node, problem, [*owners, *operands])
            return
        if isinstance(target, ast.Name):
            self.assign(target, node.value, self.checked(node, result, [target]))

    def update(self, operator: ast.operator, current: Value, operand: Value) -> Value:
        """Return the value of `current` after `current op= operand`."""
        thing = held(current)
        if isinstance(thing, MadeList) and isinstance(operator, ast.Add):
            self.container_method(current, "extend", Arguments([operand]))
            return current
        if isinstance(current.type, ArrayType):
            return self.in_place(operator, current, self.as_data(operand))
        name = f"__i{SPECIAL_NAMES[type(operator)]}__"
        if is_virtual(thing) and hasattr(self.class_of(current), name):
            return self.special(current, name, operand)
        return self.operate(operator, current, operand)

    def checked(self, statement: ast.stmt, value: Value, targets: list[ast.expr]) -> Value:
        """Compare a statement's value with its annotation: now if its type is known, and else when it arrives."""
        annotation = annotation_of(self.activation.source, statement)
        name = next((each.id for each in targets if isinstance(each, ast.Name)), None)
        if annotation and annotation.kind == "side_effect":
            annotation = None
        if self.line is None or self.activation.site or not (annotation or (name and value.type == UNKNOWN)):
            return value
        watcher = Watcher(self.line, name or "result", annotation, self.request.is_strict)
        variables = self._named_by(annotation)
        with contextlib.suppress(Unsupported):
            if annotation and all(isinstance(each, Constant) and not is_virtual(each.value) for each in variables):
                type_ = self.frozen(value).type
                if not watcher.note(example_of(type_), self.describe(type_), *map(held, variables)):
                    return value
        if self.resume is None:
            return value
        details = {"stated": str(annotation)} if annotation else {}
        if annotation and value.type == UNKNOWN:
            self.line.types[watcher.name] = str(annotation), "annotated", None
        watched = self.in_python(watcher, self.box(self.frozen(value)), *map(self.box, variables), **details)
        return watched if value.type == UNKNOWN else value

    def _named_by(self, annotation: Annotation | None) -> list[Value]:
        if annotation is None or annotation.variable is None:
            return []
        name, *attributes = annotation.variable.split(".")
        try:
            return [functools.reduce(self.attribute, attributes, self.load_name(name))]
        except Unsupported:
            if self.is_stale:
                return [self.expression(at(self.syntax, _dotted(name, attributes)))]
            return [constant(None)]


def _dotted(name: str, attributes: list[str]) -> ast.expr:
    first: ast.expr = ast.Name(name, ast.Load())
    return functools.reduce(lambda owner, each: ast.Attribute(owner, each, ast.Load()), attributes, first)


def _jumps_out(nodes: list[Any], kind: type) -> bool:
    """Say whether code has a `break` or a `continue` of a loop around it."""
    for node in nodes:
        inner = (
            node.orelse
            if isinstance(node, LOOPS)
            else []
            if isinstance(node, NEW_SCOPES)
            else [*ast.iter_child_nodes(node)]
        )
        if isinstance(node, kind) or _jumps_out(inner, kind):
            return True
    return False
