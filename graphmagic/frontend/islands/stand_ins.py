"""Which fallbacks native code makes in place, and the small functions that then stand in for the user's code."""

import ast
import copy
import re
from collections.abc import Iterable, Mapping, Sequence
from types import BuiltinFunctionType, CodeType

from graphmagic.frontend.source.definitions import LOOK_AT_THEIR_FRAME, nested_code, quietly_compile, requalified
from graphmagic.frontend.source.memoising import WRAPPER
from graphmagic.frontend.source.method_lookup import looked_up_early
from graphmagic.frontend.source.syntax import HIDDEN, at, walk_scope
from graphmagic.ir import reasons
from graphmagic.ir.activations import Definition
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import STR, AnyType, ConstantType, ObjectType, Type

_EXPRESSIONS = (ast.Call, ast.Attribute, ast.Subscript, ast.BinOp, ast.UnaryOp, ast.Lambda, ast.JoinedStr)
_LEFT_TO_PYTHON = (reasons.WOULD_RAISE, reasons.UNBOUND_NAME, reasons.LIMIT, reasons.SEVERAL_EFFECTS)
# These need the user's own frame, or count the references to an object.
_NEED_THE_FRAME = LOOK_AT_THEIR_FRAME | {"super", "globals", "set_trace", "getrefcount", "resize", "get_ipython"}
_TAKE_PLAIN_TEXT = (str, bytes, BuiltinFunctionType, re.Pattern, type, WRAPPER)


def may_be_called_out(syntax: ast.AST, problem: Unsupported) -> bool:
    if not isinstance(syntax, _EXPRESSIONS) or problem.reason in _LEFT_TO_PYTHON or not hasattr(syntax, "lineno"):
        return False
    if isinstance(syntax, ast.Attribute) and looked_up_early(syntax.attr):
        return False
    return not any(getattr(each, "id", getattr(each, "attr", None)) in _NEED_THE_FRAME for each in ast.walk(syntax))


def may_name_variables(operands: Sequence[Value]) -> bool:
    """A library that is given text, as in `frame.query("x > @limit")`, may look into the frame of its caller."""
    callee, *arguments = (each.type for each in operands)
    cls = type(callee.value) if isinstance(callee, ConstantType) else getattr(callee, "cls", None)
    is_library = isinstance(callee, AnyType | ObjectType | ConstantType) and cls not in _TAKE_PLAIN_TEXT
    return is_library and any(map(_is_text, arguments))


def _is_text(type_: Type) -> bool:
    return any(each == STR or type(getattr(each, "value", None)) is str for each in type_.members)


def stand_in_for(
    syntax: ast.expr, operands: Iterable[ast.expr], filename: str, around: Definition | None
) -> CodeType | None:
    """Return the code of a function from the operands to the result, or None if it would need other variables.

    It has the user's file, line and name, so that a warning or a log record comes from the right place.
    """
    names = {each: each.id if _is_captured(each, syntax) else f"{HIDDEN}{n}" for n, each in enumerate(operands)}  # type: ignore[attr-defined]
    body = _substituted(syntax, {each: at(each, ast.Name(name, ast.Load())) for each, name in names.items()})
    if any(isinstance(each, ast.Name) and each.id not in names.values() for each in walk_scope([body])):
        return None
    parameters = ast.arguments([], [ast.arg(name) for name in names.values()], None, [], [], None, [])
    module = quietly_compile(ast.Expression(at(syntax, ast.Lambda(parameters, body))), filename, "eval", 0)
    code, name = next(nested_code(module)), around.name if around else "<module>"
    code = requalified(code, "<lambda>.<locals>.", f"{around.code.co_qualname}.<locals>." if around else "")
    return code.replace(co_name=name, co_qualname=name, co_consts=(*code.co_consts, HIDDEN))


def is_stand_in(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is HIDDEN


def _is_captured(operand: ast.expr, syntax: ast.expr) -> bool:
    return isinstance(syntax, ast.Lambda) and isinstance(operand, ast.Name)


def _substituted(node: ast.AST, replacements: Mapping[ast.AST, ast.expr]) -> ast.expr:
    changed = copy.copy(node)
    for name, value in ast.iter_fields(node) if not isinstance(node, ast.Lambda) else ():
        items = value if type(value) is list else [value]
        new = [
            replacements.get(each) or _substituted(each, replacements) if isinstance(each, ast.AST) else each
            for each in items
        ]
        setattr(changed, name, new if type(value) is list else new[0])
    return changed  # type: ignore[return-value]
