"""Python's operators on numbers and arrays."""

import ast

from graphmagic.frontend.core.builder import Builder
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, ScalarType, is_numeric

# Each operator's name in the `operator` module and in special methods.
SPECIAL_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
}
PRIMITIVE_NAMES = {kind: name if kind is ast.MatMult else f"op.{name}" for kind, name in SPECIAL_NAMES.items()}


def in_place(builder: Builder, operator: ast.operator, current: Value, operand: Value) -> Value:
    """Return the value of `current` after `current op= operand`."""
    if isinstance(current.type, ArrayType) and not isinstance(operator, ast.MatMult):
        if operand.type != UNKNOWN and not all(map(is_numeric, operand.type.members)):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, operand.type)
        builder.apply("update", current, builder.operate(operator, current, operand))
        return current
    if all(isinstance(member, ScalarType) for member in current.type.members):
        return builder.operate(operator, current, operand)
    raise Unsupported(reasons.UNSUPPORTED_TYPE, current.type)
