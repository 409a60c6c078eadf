"""The fallbacks that a native loop makes in place, by a call to Python."""

import ast

from graphmagic.frontend.core.builder import ExpressionHandlers, Operands
from graphmagic.frontend.core.expressions import refusal_of
from graphmagic.frontend.islands import stand_ins
from graphmagic.frontend.islands.lessons import ANY_NAME
from graphmagic.frontend.islands.objects import access
from graphmagic.frontend.islands.splitting import Kind
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.derived import origin_of
from graphmagic.frontend.source.origins import is_user_class
from graphmagic.frontend.source.syntax import extent, top_expression, walk_scope
from graphmagic.ir.graph import Value
from graphmagic.ir.nodes import CallOut
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ANY, BYTES, NONE, STR, ObjectType, Type, is_typed

_SIMPLE_FIELDS = (ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Tuple, ast.BinOp, ast.operator)


def as_in_its_next_part(builder: IslandState, result: Value) -> Value:
    """The result of an effect is checked by the part after it. Until the statement is split, that is here."""
    is_unsplit = builder.relies_on_splitting() or (builder.has_marks and not builder.may_split)
    return builder.narrowed(result) if is_unsplit else result


def call_out(builder: IslandState, problem: Unsupported, operands: Operands) -> Value:
    syntax, activation, values = builder.syntax, builder.activation, [value for _, value in operands]
    assert isinstance(syntax, ast.expr) and builder.position
    is_in_function = activation.definition or builder.definition
    if builder.is_in_recursion or (is_in_function and len(values) > 1 and stand_ins.may_name_variables(values)):
        raise problem.anew()
    while activation.definition and activation.definition.is_comprehension and activation.caller:
        activation = activation.caller
    around = activation.definition or builder.definition
    code = stand_ins.stand_in_for(syntax, [each for each, _ in operands], activation.source.filename, around)
    if code is None or not all(is_typed(each.type) for each in values):
        raise problem.anew()
    statement = origin_of(builder.position.statement)
    is_whole = (whole := top_expression(statement)) and extent(whole) == extent(syntax)
    result: Type = STR if isinstance(syntax, ast.JoinedStr) else ANY
    is_foreign = any(_is_foreign(member) for each in values for member in each.type.members)
    # Arithmetic on a library's objects mostly gives more of them.
    if not isinstance(syntax, ast.JoinedStr | ast.Lambda) and not (
        is_foreign and isinstance(syntax, ast.BinOp | ast.UnaryOp)
    ):
        result = builder.given_by(syntax, builder.stated_type(statement) if is_whole else None)
    inputs = [access.as_object(builder, each) for each in values]
    builder.isolate(Kind.CALL_OUT, NONE if result == ANY else result)
    builder.lessons.written.add(ANY_NAME)
    node = CallOut(inputs, fallback=problem.at(builder.span), code=code, within=activation.function)
    return as_in_its_next_part(builder, builder.add(node, result).output)


def _is_foreign(type_: Type) -> bool:
    return type_ == ANY or (
        isinstance(type_, ObjectType) and type_ not in (STR, BYTES) and not is_user_class(type_.cls)
    )


def _formatted(builder: IslandState, node: ast.JoinedStr) -> Value:
    fields = [each.value for each in ast.walk(node) if isinstance(each, ast.FormattedValue)]
    is_simple = all(isinstance(each, _SIMPLE_FIELDS) for field in fields for each in walk_scope([field]))
    return builder.fallback(
        node, refusal_of(node), builder.operands(*fields) if is_simple and builder.calls_out else ()
    )


def _lambda(builder: IslandState, node: ast.Lambda) -> Value:
    """It gets the values of the local variables that it reads, which is right only if it is called at once."""
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    names = {each.id: each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id not in own}
    local = [each for name, each in names.items() if builder.is_local(name)]
    has_defaults = node.args.defaults or node.args.kw_defaults
    if not builder.calls_out or has_defaults or (local and node not in builder.sort_keys):
        calls_out, builder.calls_out = builder.calls_out, False
        try:
            return builder.fallback(node, refusal_of(node))
        finally:
            builder.calls_out = calls_out
    return builder.fallback(node, refusal_of(node), builder.operands(*local))


EXPRESSIONS: ExpressionHandlers = {ast.Lambda: _lambda, ast.JoinedStr: _formatted}
