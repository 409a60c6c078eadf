"""`python` nodes: the user's own syntax, run by Python on real objects."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from graphmagic.frontend.core.builder import Operands
from graphmagic.frontend.partial_eval.boxing import box, frozen
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.fragments import Fragment, is_bare_super
from graphmagic.frontend.partial_eval.hoisting import hoisted
from graphmagic.frontend.partial_eval.variables import boxed_variable, is_surely_bound, load, path_of_function
from graphmagic.frontend.partial_eval.virtual_objects import Lessons
from graphmagic.frontend.partial_eval.wrapping import boxer_for, has_virtual
from graphmagic.frontend.source.syntax import LOOPS, assigned_names, contains, walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value, Variable
from graphmagic.ir.nodes import Python
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, Type, leaves

_HARMLESS = (reasons.OUTPUT, reasons.RAISE)  # These change nothing that a graph reads.
_NOT_HOISTED = (*_HARMLESS, reasons.WOULD_RAISE)


def needs_own_frame() -> Unsupported:
    return Unsupported(reasons.NOT_INLINED, "shares its variables with a closure that Python runs")


def local_names_in(builder: Evaluator, nodes: Iterable[ast.AST]) -> list[str]:
    assert builder.activation.definition
    names: dict[str, None] = {}
    for node in nodes:
        if isinstance(node, ast.Name):
            names[node.id] = None
        elif is_bare_super(node):
            names.update(dict.fromkeys(builder.activation.definition.code.co_varnames[:1]))
    return [name for name in names if builder.activation.owner_of(name)]


def fallback(
    builder: Evaluator,
    syntax: ast.AST,
    problem: Unsupported,
    operands: Operands = (),
    result: Type = UNKNOWN,
    results: Sequence[str] = (),
) -> Value:
    """`results` are the variables that a statement assigns."""
    call, parts = builder.activation, [node for node, _ in operands]
    remaining = list(_without(syntax, parts))
    is_closed = bool(operands) and not any(isinstance(node, ast.Name) for node in remaining)
    if builder.may_hoist and is_closed and isinstance(syntax, ast.expr) and problem.reason not in _NOT_HOISTED:
        try:
            if (value := hoisted(builder, syntax, operands)) is not None:
                return value
        except Unsupported as failure:
            problem = failure.anew()
    if _shares_variables(builder, syntax, remaining):
        function = call.outermost.syntax
        raise needs_own_frame() if function in builder.lessons.opaque else Lessons.add(builder.lessons.opaque, function)
    names = list(dict.fromkeys([*local_names_in(builder, remaining), *results]))
    is_harmless = problem.reason in _HARMLESS
    values = [_passed(builder, value, is_harmless, node) for node, value in operands]
    values += [_passed(builder, _held_by(builder, builder.variable_named(name)), is_harmless) for name in names]
    fragment = Fragment(syntax, parts, names, results, call, [boxer_for(value.type) for value in values])
    if any(getattr(node, "id", None) in fragment.original.co_freevars or is_bare_super(node) for node in remaining):
        values.append(box(builder, call.real))
    else:
        path = path_of_function(builder, call.real).then("field", "__globals__")
        fragment.globals = builder.read_path(path)
        builder.require(path, "is", fragment.globals)
    reason = problem.at(builder.span)
    if builder.line and not isinstance(syntax, ast.Assert):
        builder.line.fallbacks[reason.span] = reason
    if not is_harmless:
        builder.make_stale()
    return builder.add(Python(values, fallback=reason, syntax=syntax, function=fragment, names=names), result).output


def _held_by(builder: Evaluator, variable: Variable) -> Value:
    return load(builder, variable) if is_surely_bound(builder, variable) else boxed_variable(builder, variable)


def _passed(builder: Evaluator, value: Value, is_harmless: bool, origin: ast.AST | None = None) -> Value:
    """The fragment makes objects from plain data itself, unless it may change an input of the graph."""
    if is_harmless:
        value = frozen(builder, value)
    if has_virtual(value.type) or not (is_harmless or value.node) or UNKNOWN in leaves(value.type):
        return box(builder, value, lambda made: is_harmless or made.origin is origin)
    return value


def _shares_variables(builder: Evaluator, syntax: ast.AST, nodes: list[ast.AST]) -> bool:
    """A fragment gets copies of the variables, which is wrong if it or its closures share them with later code."""
    if isinstance(syntax, ast.expr) and contains([syntax], ast.NamedExpr):
        return any(isinstance(node, ast.NamedExpr) for node in nodes)
    for closure in nodes:
        if isinstance(closure, ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            inside = list(ast.walk(closure))
            if any(isinstance(node, ast.Nonlocal) for node in inside):
                return True
            own = {node.arg for node in inside if isinstance(node, ast.arg)}
            shared = syntax if isinstance(syntax, ast.If) else closure  # The statements of one fragment do share.
            for name in set(local_names_in(builder, inside)) - own:
                if (owner := builder.activation.owner_of(name)) and _is_assigned_after(name, shared, owner.syntax):
                    return True
    return False


def _without(node: ast.AST, parts: Sequence[ast.AST]) -> Iterator[ast.AST]:
    if node not in parts:
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _without(child, parts)


def _is_assigned_after(name: str, code: Any, function: object) -> bool:
    if not isinstance(function, ast.FunctionDef):
        return not isinstance(function, ast.Lambda)
    for node in walk_scope(function.body):
        is_later = isinstance(node, ast.stmt) and node.lineno > code.end_lineno
        is_around = isinstance(node, LOOPS) and node.lineno <= code.lineno <= (node.end_lineno or 0)
        if (is_later or is_around) and name in assigned_names([node]):
            return True
    return False
