"""Tells a function that is only a formula, which can be run again from its start, from a procedure."""

import ast
import builtins
from types import CodeType, FunctionType, ModuleType

from graphmagic.frontend.source.definitions import definition_of, is_user_function, looked_through
from graphmagic.frontend.source.syntax import walk_scope
from graphmagic.ir.reasons import Unsupported


def only_computes(function: FunctionType, active: tuple[CodeType, ...] = ()) -> bool:
    """Guess whether a function is a formula, with no loop and no change to anything. Building it tells for sure."""
    if function.__code__ in active:
        return True
    try:
        body = definition_of(function.__code__).body
    except Unsupported:
        return False
    for node in walk_scope(body):
        if isinstance(
            node, ast.For | ast.While | ast.AugAssign | ast.Global | ast.Nonlocal | ast.Delete | ast.comprehension
        ):
            return False
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            return False
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return False
        callee = outer_value(function, node.func) if isinstance(node, ast.Call) else None
        if is_user_function(callee) and not only_computes(callee, (*active, function.__code__)):
            return False
    return True


def calls_itself(function: FunctionType) -> bool:
    """Guess from its names. A function that only comes round to itself through another is found while it is inlined."""
    code = function.__code__
    is_method = code.co_qualname.rpartition(".")[0].rpartition(".")[2] not in ("", "<locals>")
    return not is_method and code.co_name in (*code.co_names, *code.co_freevars)


def outer_value(function: FunctionType, node: ast.expr) -> object:
    """Return the global, or the attribute of a module, that an expression in a function names, or None."""
    if isinstance(node, ast.Attribute):
        module = outer_value(function, node.value)
        return vars(module).get(node.attr) if type(module) is ModuleType else None
    if not isinstance(node, ast.Name) or node.id in function.__code__.co_varnames:
        return None
    value = function.__globals__.get(node.id, vars(builtins).get(node.id))
    return looked_through(value)
