"""Statements. After a fallback, the rest of a block is compiled when it is reached, for the types that arrive."""

import ast
from collections.abc import Callable, Iterable
from typing import Any

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import Operands, StatementHandlers
from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.core.statements import in_python
from graphmagic.frontend.partial_eval.annotation_checks import checked
from graphmagic.frontend.partial_eval.boxing import box, frozen
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Returned
from graphmagic.frontend.partial_eval.expressions import make_closure
from graphmagic.frontend.partial_eval.fallbacks import fallback, local_names_in, needs_own_frame
from graphmagic.frontend.partial_eval.journal import Line
from graphmagic.frontend.partial_eval.specialisation import Piece
from graphmagic.frontend.partial_eval.variables import boxed_variable, type_of_variable
from graphmagic.frontend.partial_eval.virtual_objects import Extent, Lessons
from graphmagic.frontend.source.annotations import annotation_of
from graphmagic.frontend.source.syntax import (
    LOOPS,
    NEW_SCOPES,
    Jump,
    assigned_names,
    at,
    contains,
    describe_syntax,
    walk_scope,
)
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.nodes import Rest
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, UNKNOWN, Type, leaves
from graphmagic.primitives.inference import constant
from graphmagic.primitives.structures import FIELD


def function_body(builder: Evaluator, body: list[ast.stmt]) -> None:
    if builder.piece and builder.activation is builder.piece_call and builder.piece.function in builder.lessons.opaque:
        _leave_piece_to_python(builder, body)
    else:
        block(builder, body, is_last=True)
    if builder.flow is not None:
        end_call(builder, Jump.NEXT, constant(None))


def _leave_piece_to_python(builder: Evaluator, body: list[ast.stmt]) -> None:
    """The call has begun, so Python cannot make all of it. It runs the remaining statements in one frame."""
    call, whole = builder.activation, at(body[0], ast.If(ast.Constant(True), body, []))
    whole.end_lineno, whole.end_col_offset = body[-1].end_lineno, body[-1].end_col_offset
    builder.span = builder.span_of(body[0])
    if call.site is None:
        builder.line = builder.journal.line(call.source, body[0], call.name, builder.line)
    builder.leave_to_python(whole, needs_own_frame())


def block(builder: Evaluator, statements: list[ast.stmt], is_last: bool = False) -> None:
    for index, statement in enumerate(statements):
        if builder.flow is None:
            break
        if _needs_fresh_types(builder, statement):
            _defer(builder, statements[index:], is_last and builder.activation is not builder.piece_call)
            break
        _statement(builder, statement)


def _needs_fresh_types(builder: Evaluator, statement: ast.stmt) -> bool:
    if builder.resume is None or (builder.piece and statement is builder.piece.statements[0] and not builder.is_stale):
        return False
    if isinstance(statement, ast.Pass | ast.Break | ast.Continue | ast.Raise):
        return False
    if isinstance(statement, ast.Return) and isinstance(statement.value, ast.Constant | None):
        return False
    if isinstance(statement, ast.Return) and builder.activation.owner_of(getattr(statement.value, "id", "")):
        return False
    header = getattr(statement, "test", None) or getattr(statement, "iter", None) or statement
    targets = {id(each) for each in getattr(statement, "targets", ())}
    names = local_names_in(builder, (node for node in walk_scope([header]) if id(node) not in targets))
    types = [type_of_variable(builder, builder.variable_named(name)) for name in names]
    return builder.is_stale or any(type_ and UNKNOWN in leaves(type_) for type_ in types)


def _defer(builder: Evaluator, statements: list[ast.stmt], is_last: bool) -> None:
    assert builder.resume
    call = builder.activation
    results = [] if is_last else [name for name in assigned_names(statements) if name in call.names]
    names = local_names_in(builder, (node for statement in statements for node in ast.walk(statement)))
    inner = (node for statement in statements for node in walk_scope([statement]) if isinstance(node, ast.stmt))
    claims = filter(None, (annotation_of(call.source, node) for node in inner))
    stated = [claim.variable.partition(".")[0] for claim in claims if claim.variable]
    names = list(dict.fromkeys([*names, *stated, *assigned_names(statements)]))
    names = [name for name in names if call.owner_of(name)]
    if call is builder.piece_call and builder.piece and statements[-1] is builder.piece.statements[-1]:
        results = [name for name in results if name in builder.piece.results]
    piece = Piece(call.syntax, statements, names, results, call.site, _line_of_caller(builder))
    outer, builder.span = builder.span, builder.span_of(statements[0])
    line, builder.line = builder.line, None
    inputs = [box(builder, call.real), *(boxed_variable(builder, builder.variable_named(name)) for name in names)]
    ending = builder.add(Rest(inputs, function=builder.resume(piece)), UNKNOWN).output
    builder.make_stale()
    if is_last:
        end_call(builder, Jump.RETURN, _field(builder, ending, 1))
    else:
        _take_ending(builder, ending, statements, results)
    builder.span, builder.line = outer, line


def _line_of_caller(builder: Evaluator) -> Line | None:
    return (
        builder.callers.get(builder.activation.born, builder.line) if builder.activation.site is None else builder.line
    )


def _field(builder: Evaluator, ending: Value, index: int, type_: Type = UNKNOWN) -> Value:
    return builder.emit(FIELD, [ending], type_, index=index).output


def _take_ending(builder: Evaluator, ending: Value, statements: list[ast.stmt], results: list[str]) -> None:
    """Go on as Python's statements, or a piece, ended."""

    def when(jump: Jump, go: Callable[[], None]) -> None:
        builder.branch(builder.apply("op.eq", _field(builder, ending, 0, INT), constant(jump.value)), go, lambda: None)

    if contains(statements, ast.Return):
        when(Jump.RETURN, lambda: end_call(builder, Jump.RETURN, _field(builder, ending, 1)))
    for index, name in enumerate(results):
        builder.maybe_unbound.add(value := _field(builder, ending, 2 + index))
        builder.store(builder.variable_named(name), value)
    if _jumps_out(statements, ast.Break):
        when(Jump.BREAK, lambda: builder.handle(ast.Break()))
    if _jumps_out(statements, ast.Continue):
        when(Jump.CONTINUE, lambda: builder.handle(ast.Continue()))


def _statement(builder: Evaluator, syntax: ast.stmt) -> None:
    call = builder.activation
    saved = builder.span, builder.line, builder.syntax
    builder.span, builder.syntax = builder.span_of(syntax), syntax
    if call.site is None:
        caller = builder.callers.setdefault(call.born, builder.line)
        builder.line = builder.journal.line(call.source, syntax, call.name, caller)
    declared = {name for each in call.declarations for name in each.names}
    try:
        annotation_of(call.source, syntax)
        if declared and declared.intersection(_assigned_by_header(syntax)):
            builder.leave_to_python(
                syntax, Unsupported(reasons.UNSUPPORTED_SYNTAX, "an assignment to an outer variable")
            )
        else:
            builder.handle(syntax)
    except Unreachable:
        builder.flow = None
    finally:
        builder.span, builder.line, builder.syntax = saved


def leave_to_python(builder: Evaluator, node: ast.stmt, problem: Unsupported, operands: Operands = ()) -> None:
    results = [name for name in assigned_names([node]) if name in builder.activation.names]
    _take_ending(builder, fallback(builder, node, problem, operands, results=results), [node], results)


def _definition(builder: Evaluator, node: ast.FunctionDef) -> None:
    written = len(builder.region.nodes)
    try:
        decorators = [*map(builder.expression, node.decorator_list)]
        function = make_closure(builder, node)
        for decorator in reversed(decorators):
            function = builder.invoke(decorator, Arguments([function]))
    except Unsupported:
        del builder.region.nodes[written:]
        in_python(builder, node)
    else:
        builder.store(builder.variable_named(node.name), function)


def _expression(builder: Evaluator, node: ast.Expr) -> None:
    if not isinstance(node.value, ast.Constant):
        checked(builder, node, builder.expression(node.value), [])


def _return(builder: Evaluator, node: ast.Return) -> None:
    end_call(
        builder,
        Jump.RETURN,
        checked(builder, node, builder.expression(node.value), []) if node.value else constant(None),
    )


def leave(builder: Evaluator, target: Extent) -> None:
    """Note a jump out of a function or a loop."""
    if not target.conditional and any(each.conditional for each in builder.extents[builder.extents.index(target) :]):
        target.conditional = True
        for made in target.changed:
            raise Lessons.add(builder.lessons.real, made.origin)


def end_call(builder: Evaluator, jump: Jump, value: Value) -> None:
    call = builder.activation
    if call is builder.piece_call and builder.piece:
        results = [builder.variable_named(name) for name in builder.piece.results]
        outputs = [constant(None) if jump == Jump.RETURN else boxed_variable(builder, each) for each in results]
        result = box(builder, value, lambda made: True)
        value = builder.retype(builder.apply("tuple", constant(jump.value), result, *outputs), UNKNOWN)
    extent = next(each for each in builder.extents if each.born == call.born)
    leave(builder, extent)
    extent.stales |= builder.is_stale
    returned = Returned(frozen(builder, value, call.born), builder.flow)
    builder.returns[builder.emit(operations.RETURN, [value])] = returned
    builder.flow = None


def _in_python_whole(builder: Evaluator, node: ast.With | ast.Try | ast.TryStar | ast.Match) -> None:
    """Here Python runs what is inside, too."""
    builder.leave_to_python(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, describe_syntax(node)))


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


STATEMENTS: StatementHandlers = {
    ast.FunctionDef: _definition,
    ast.Expr: _expression,
    ast.Return: _return,
    **dict.fromkeys((ast.With, ast.Try, ast.TryStar, ast.Match), _in_python_whole),
}
