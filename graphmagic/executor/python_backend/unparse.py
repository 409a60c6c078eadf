"""How a primitive or a constant is written in Python, so that the front end reads it back as the same thing."""

import ast
import builtins
from typing import Any

import numpy as np

from graphmagic.frontend.core.operators import PRIMITIVE_NAMES
from graphmagic.ir.graph import Node
from graphmagic.ir.types import ArrayType
from graphmagic.primitives.structures import make_slice
from graphmagic.primitives.table import METHODS, Primitive, functions_of

_SYNTAX: dict[str, Any] = {name: kind for kind, name in PRIMITIVE_NAMES.items()} | {"builtin.not_": ast.Not}
# With an array operand these operators are exactly the ufuncs, and they let NumPy reuse temporaries.
_ON_ARRAYS: dict[str, Any] = {
    "add": ast.Add,
    "subtract": ast.Sub,
    "multiply": ast.Mult,
    "divide": ast.Div,
    "negative": ast.USub,
    "array_power": ast.Pow,
}
_LITERALS = (bool, int, float, type(None), type(...))


class Speller:
    """Every other object goes into `namespace` under a numbered name, so no text of a graph becomes source."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"__builtins__": vars(builtins)}
        self._names: dict[int, str] = {}

    def constant(self, value: Any) -> ast.expr:
        if type(value) in _LITERALS:
            return ast.Constant(value)
        if type(value) is tuple:
            return ast.Tuple([*map(self.constant, value)], ast.Load())
        if type(value) in (slice, range):
            return self.call(
                make_slice if type(value) is slice else range,
                *map(self.constant, (value.start, value.stop, value.step)),
            )
        name = self._names.setdefault(id(value), f"k{len(self._names)}")
        self.namespace[name] = value
        return ast.Name(name, ast.Load())

    def call(self, function: Any, /, *operands: ast.expr, **options: Any) -> ast.Call:
        return ast.Call(self.constant(function), list(operands), self._keywords(options))

    def _keywords(self, options: dict[str, Any]) -> list[ast.keyword]:
        return [ast.keyword(name, self.constant(value)) for name, value in options.items()]

    def key(self, key: ast.expr) -> ast.expr:
        """Write `make_slice(a, b, c)` in a subscript as `a:b:c`."""
        if isinstance(key, ast.Tuple):
            return ast.Tuple([*map(self.key, key.elts)], ast.Load())
        if isinstance(key, ast.Call) and self.namespace.get(getattr(key.func, "id", "")) is make_slice:
            return ast.Slice(*key.args)
        return key

    def primitive(self, node: Node, operands: list[ast.expr]) -> ast.expr:
        primitive, options = node.operation, node.attributes
        assert isinstance(primitive, Primitive)
        has_array = any(isinstance(value.type, ArrayType) and value.type.ndim for value in node.inputs)
        kind = _SYNTAX.get(primitive.name) or (_ON_ARRAYS.get(primitive.name) if has_array else None)
        if kind and issubclass(kind, ast.cmpop):
            return ast.Compare(operands[0], [kind()], operands[1:])
        if kind:
            return ast.BinOp(operands[0], kind(), operands[1]) if operands[1:] else ast.UnaryOp(kind(), operands[0])
        match primitive.name:
            case "tuple":
                return ast.Tuple(operands, ast.Load())
            case "list":
                return ast.List(operands, ast.Load())
            case "getitem":
                return ast.Subscript(operands[0], self.key(operands[1]), ast.Load())
            case "field":
                return ast.Subscript(operands[0], self.constant(options["index"]), ast.Load())
            case "dimension":
                shape = ast.Attribute(operands[0], "shape", ast.Load())
                return ast.Subscript(shape, self.constant(options["axis"]), ast.Load())
            case "add_at":
                return ast.Call(ast.Attribute(self.constant(np.add), "at", ast.Load()), operands, [])
            case "into":
                return self.call(options["ufunc"].evaluate, *operands[1:], operands[0])
            case "choose":
                return ast.IfExp(*operands)
        method = next((name for name, each in METHODS.items() if each is primitive), None)
        method = "reshape" if primitive.name == "reshape" else method
        functions = functions_of(primitive)
        # An array's method skips the Python that NumPy's function of the same name runs first.
        is_array = bool(node.inputs) and isinstance(node.inputs[0].type, ArrayType)
        if method and (not functions or (is_array and hasattr(np.ndarray, method) and method != "clip")):
            return ast.Call(ast.Attribute(operands[0], method, ast.Load()), operands[1:], self._keywords(options))
        return self.call(functions[0] if functions else primitive.evaluate, *operands, **options)
