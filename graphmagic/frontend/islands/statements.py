"""Blocks and statements. Each statement, or each part of one, becomes a node that says where Python would resume."""

import ast
import contextlib
import functools
from collections.abc import Callable
from typing import Any

from graphmagic.frontend.core.builder import Operands, StatementHandlers
from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.core.statements import in_python
from graphmagic.frontend.islands import inlining
from graphmagic.frontend.islands.lessons import NeedsOneClass, NeedsSplitting
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.splitting import is_kept
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.derived import is_part
from graphmagic.frontend.source.syntax import RESULT, assigned_names, extent, is_temporary, walk_scope
from graphmagic.ir import operations
from graphmagic.ir.activations import Position
from graphmagic.ir.graph import Region, Value, Variable
from graphmagic.ir.islands import GIVEN
from graphmagic.ir.nodes import Statement
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ANY, UNKNOWN, AnyType, Type
from graphmagic.passes.decisions import needs_python
from graphmagic.primitives.inference import constant


def in_parts(builder: IslandState, whole: ast.stmt, write: Callable[[list[ast.stmt]], object]) -> None:
    """Write a statement's parts. While that shows more of it to need a statement of its own, split it again."""
    builder.raise_if_split()
    outer, builder.may_split, splits = builder.may_split, True, builder.lessons.splits
    region, count, flow, loop = builder.region, len(builder.region.nodes), builder.state, builder.loop
    ends: tuple[list[Any], ...] = builder.returned, loop.breaks, loop.continues
    lengths, unprofiled = [len(each) for each in ends], set(builder.unprofiled)
    try:
        while True:
            if whole not in splits:
                splits[whole] = builder.split(whole)
            builder.flow = flow.copy()
            with contextlib.suppress(NeedsSplitting):
                write(parts := splits[whole])
                is_settled = not builder.new_marks or (not builder.must_rewrite and builder.split(whole)[0] is whole)
                if is_settled and splits.get(whole) is parts:  # A recursive call may have split it again.
                    return
            if builder.new_marks:
                splits.pop(whole, None)
            del region.nodes[count:]
            builder.new_marks = builder.must_rewrite = False
            builder.loop, builder.unprofiled = loop, set(unprofiled)
            for each, length in zip(ends, lengths, strict=True):
                del each[length:]
    finally:
        builder.may_split, builder.new_marks, builder.must_rewrite = outer, False, False


def block(builder: IslandState, statements: list[ast.stmt]) -> None:
    parent = builder.position
    for index, whole in enumerate(statements):
        if builder.flow is None:
            break
        position = Position(statements, index, builder.activation, parent)
        if is_part(whole) or not builder.activation.resumable:
            statement(builder, position)
        else:
            in_parts(builder, whole, functools.partial(_write_parts, builder, position))


def _write_parts(builder: IslandState, whole: Position, parts: list[ast.stmt]) -> None:
    if parts[0] is whole.statement:
        statement(builder, whole)
        return
    for index in range(len(parts)):
        if builder.flow is not None:
            statement(builder, Position(parts, index, builder.activation, whole))


def statement(builder: IslandState, position: Position, build: Callable[[], object] | None = None) -> Statement:
    syntax = position.statement
    outer = builder.position, builder.span, builder.assigned, builder.syntax, builder.has_written
    builder.position, builder.span, builder.assigned = position, builder.span_of(syntax), {}
    builder.syntax, builder.has_written = syntax, builder.has_written and not position.activation.resumable
    if builder.activation is builder.root:
        for name in assigned_names([syntax]) if is_part(syntax) else ():
            builder.declare(name)
    try:
        with builder.inside(Region()) as region, contextlib.suppress(Unreachable):
            _write(builder, position, build or functools.partial(builder.handle, syntax))
            _drop_temporaries(builder, syntax)
        after = dict(builder.flow.types) if builder.flow else None
        builder.span = builder.span_of(syntax)
        node = Statement(regions=[region], position=position, after=after, assigned=builder.assigned)
        return builder.add(_left_if_rare(builder, node))
    finally:
        builder.position, builder.span, builder.assigned, builder.syntax, builder.has_written = outer


def _write(builder: IslandState, position: Position, build: Callable[[], object]) -> None:
    def narrowed(variable: Variable, member: Type) -> None:
        builder.state.types[variable] = member
        statement(builder, position)

    try:
        build()
    except NeedsOneClass as need:
        builder.region.nodes.clear()
        builder.span, builder.syntax = builder.span_of(position.statement), position.statement
        union = builder.load(need.variable)
        regions = [Region([Value(member)]) for member in union.type.members]
        builder.alternatives([functools.partial(narrowed, need.variable, each) for each in union.type.members], regions)
        builder.emit(operations.DISPATCH, [union], None, regions)


def _left_if_rare(builder: IslandState, node: Statement) -> Statement:
    """A fallback in a branch of a callee is taken to be rare, so that it does not send every call to Python."""
    is_in_branch = builder.activation is not builder.root and builder.activation.resumable and builder.branches
    is_unseen = extent(node.syntax) not in builder.profile.frequent
    if is_in_branch and is_unseen and builder.inlines_procedures and not builder.new_marks and needs_python(node):
        node.regions, node.after, node.assigned, node.is_rare = [Region()], None, {}, True
        with builder.inside(node.body), contextlib.suppress(Unreachable):
            access.leave(builder)
    return node


def _drop_temporaries(builder: IslandState, syntax: ast.stmt) -> None:
    if is_part(syntax) and builder.flow is not None:
        header = [getattr(syntax, name) for name in ("test", "iter", "value") if hasattr(syntax, name)]
        for node in walk_scope(each for each in [*header, *getattr(syntax, "targets", ())] if each):
            if (
                isinstance(node, ast.Name)
                and is_temporary(node.id)
                and not is_kept(node.id)
                and isinstance(node.ctx, ast.Load)
            ):
                variable = builder.variable_named(node.id)
                if builder.calls_out and _may_have_finaliser(builder.flow.types.get(variable, UNKNOWN)):
                    builder.store(variable, constant(None))
                builder.flow.types[variable] = UNKNOWN


def _may_have_finaliser(type_: Type) -> bool:
    """Such as a file or a generator, which Python would close when it has used it."""
    return any(
        each == ANY or (isinstance(each, AnyType) and any(part == GIVEN for _, part in each.keys))
        for each in type_.members
    )


def leave_to_python(builder: IslandState, node: ast.stmt, problem: Unsupported, operands: Operands = ()) -> None:
    builder.fallback(node, problem, operands)
    for name in assigned_names([node]):
        if name != "*":
            builder.forget(builder.variable_named(name))
    if any(isinstance(each, ast.Return) for each in walk_scope([node])):
        builder.returned.append((UNKNOWN, builder.flow))


def _expression(builder: IslandState, node: ast.Expr) -> None:
    builder.expression(node.value)


def _return(builder: IslandState, node: ast.Return) -> None:
    value = builder.expression(node.value) if node.value else constant(None)
    if builder.activation is not builder.root:
        inlining.give_back(builder, value)
        return
    builder.store(builder.declare(RESULT), value)
    builder.emit(operations.RETURN)
    builder.flow = None


def _try(builder: IslandState, node: ast.Try) -> None:
    """Native code raises nothing itself. Where it leaves, Python goes on under the handlers."""
    if node.finalbody or builder.is_in_recursion:
        in_python(builder, node)
    elif builder.inlines_procedures or not builder.activation.resumable:
        builder.block(node.body)
        builder.block(node.orelse)


STATEMENTS: StatementHandlers = {ast.Try: _try, ast.Expr: _expression, ast.Return: _return}
