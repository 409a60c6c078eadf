"""Blocks and statements. Each statement, or each part of one, becomes a node that says where Python would resume."""

import ast
import contextlib
from collections.abc import Callable

from graphmagic.frontend.core.builder import Operands, StatementHandlers
from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.islands.splitting import is_kept, split
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.derived import is_part
from graphmagic.frontend.source.syntax import RESULT, assigned_names, is_temporary, walk_scope
from graphmagic.ir import operations
from graphmagic.ir.activations import Position
from graphmagic.ir.graph import Region
from graphmagic.ir.nodes import Statement
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN
from graphmagic.primitives.inference import constant


def parts_of(builder: IslandState, statement: ast.stmt) -> list[ast.stmt]:
    if not builder.activation.resumable:
        return [statement]
    if statement not in builder.splits:
        builder.splits[statement] = split(statement, _Guesses(builder) if builder.activation.caller else builder.scope)
    return builder.splits[statement]


def block(builder: IslandState, statements: list[ast.stmt]) -> None:
    parent = builder.position
    for index, whole in enumerate(statements):
        if builder.flow is None:
            break
        position = Position(statements, index, builder.activation, parent)
        parts = parts_of(builder, whole)
        if parts[0] is whole:
            statement(builder, position)
            continue
        for part in range(len(parts)):
            if builder.flow is not None:
                statement(builder, Position(parts, part, builder.activation, position))


def statement(builder: IslandState, position: Position, build: Callable[[], object] | None = None) -> Statement:
    syntax = position.statement
    outer = builder.position, builder.span, builder.assigned
    builder.position, builder.span, builder.assigned = position, builder.span_of(syntax), {}
    if builder.activation is builder.root:
        for name in assigned_names([syntax]) if is_part(syntax) else ():
            builder.declare(name)
    with builder.inside(Region()) as region, contextlib.suppress(Unreachable):
        build() if build else builder.handle(syntax)
        _drop_temporaries(builder, syntax)
    after = dict(builder.flow.types) if builder.flow else None
    builder.span = builder.span_of(syntax)
    node = builder.add(Statement(regions=[region], position=position, after=after, assigned=builder.assigned))
    builder.position, builder.span, builder.assigned = outer
    return node


def _drop_temporaries(builder: IslandState, syntax: ast.stmt) -> None:
    if is_part(syntax) and builder.flow is not None:
        header = [getattr(syntax, name) for name in ("test", "iter", "value") if hasattr(syntax, name)]
        for node in walk_scope(each for each in header if each):
            if isinstance(node, ast.Name) and is_temporary(node.id) and not is_kept(node.id):
                builder.flow.types[builder.variable_named(node.id)] = UNKNOWN


def leave_to_python(builder: IslandState, node: ast.stmt, problem: Unsupported, operands: Operands = ()) -> None:
    builder.fallback(node, problem, operands)
    for name in assigned_names([node]):
        if name != "*":
            builder.forget(builder.variable_named(name))
    if any(isinstance(each, ast.Return) for each in walk_scope([node])):
        builder.returned.append(UNKNOWN)


def _expression(builder: IslandState, node: ast.Expr) -> None:
    builder.expression(node.value)


def _return(builder: IslandState, node: ast.Return) -> None:
    value = builder.expression(node.value) if node.value else constant(None)
    if builder.activation is builder.root:
        builder.store(builder.declare(RESULT), value)
    builder.returned.append(value.type)
    builder.emit(operations.RETURN, [] if builder.activation is builder.root else [value])
    builder.flow = None


class _Guesses:
    """What the names of an inlined function probably hold, for splitting its statements."""

    def __init__(self, builder: IslandState) -> None:
        self.builder, self.globals, self.cells = builder, builder.scope.globals, builder.scope.cells

    def read(self, name: str) -> object:
        with self.builder.inside(Region()):
            value = self.builder.load(self.builder.variable_named(name))
        place = getattr(value.type, "place", None)
        return place.read(self.builder.scope) if place else getattr(value, "value", MISSING)


STATEMENTS: StatementHandlers = {ast.Expr: _expression, ast.Return: _return}
