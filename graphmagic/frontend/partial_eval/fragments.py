"""The pieces of a user's function that Python runs from inside a graph."""

import ast
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from graphmagic.frontend.partial_eval.virtual_objects import Invocation
from graphmagic.frontend.source.definitions import FUTURE_FLAGS, nested_code, quietly_compile, requalified
from graphmagic.frontend.source.syntax import Jump, at
from graphmagic.ir.places import MISSING

_TEMPLATE = f"""
def scope():
    def piece():
        for __once__ in (None,):
            return __ended__({Jump.NEXT.value}, __locals__())
        else:
            return __ended__({Jump.CONTINUE.value}, __locals__())
        return __ended__({Jump.BREAK.value}, __locals__())
"""


@dataclass
class _Ended:
    jump: int
    variables: dict[str, object]


class Fragment:
    """Takes the operands, then the values of `names`, in which MISSING stands for unbound.

    Unless `globals` is set, the real function comes last, for its closure.
    An expression gives its value. A statement gives how it ended, what it returned, and the values of `results`.
    """

    def __init__(
        self,
        syntax: Any,
        operands: Sequence[ast.AST],
        names: Sequence[str],
        results: Sequence[str],
        call: Invocation,
        boxers: Sequence[Callable[[object], object] | None],
    ) -> None:
        self.syntax, self.operands, self.names, self.results = syntax, operands, names, results
        assert call.definition
        self.original, self.anchor, self.declarations = call.definition.code, call.syntax, call.declarations
        self.boxers = boxers
        self.globals: dict[str, object] | None = None
        self._code: CodeType | None = None

    def __call__(self, *values: Any) -> object:
        __tracebackhide__ = True
        code = self._code = self._code or self._compile()
        closure = tuple(values[-1].__closure__[self.original.co_freevars.index(name)] for name in code.co_freevars)
        function = FunctionType(code, values[-1].__globals__ if self.globals is None else self.globals, closure=closure)
        objects = [box(value) if box else value for box, value in zip(self.boxers, values, strict=False)]
        result = function(MISSING, _Ended, locals, *objects)
        if isinstance(self.syntax, ast.expr):
            return result
        if type(result) is not _Ended:
            return Jump.RETURN.value, result, *[MISSING] * len(self.results)
        return result.jump, None, *(result.variables.get(name, MISSING) for name in self.results)

    def _compile(self) -> CodeType:
        module: Any = ast.parse(_TEMPLATE)
        for node in ast.walk(module):
            for position in node._attributes:
                delattr(node, position)
        scope, piece = module.body[0], module.body[0].body[0]
        slots = [f"__operand{index}__" for index in range(len(self.operands))]
        syntax = self._substituted(self.syntax, dict(zip(self.operands, slots, strict=True)))
        if isinstance(syntax, ast.expr):
            piece.body = [ast.Return(syntax)]
        else:
            piece.body[0].body.insert(0, syntax)
        piece.body[:0] = [*self.declarations, *map(_unbind_if_missing, self.names)]
        piece.args.args = [*map(ast.arg, ["__missing__", "__ended__", "__locals__", *slots, *self.names])]
        scope.args.args = [*map(ast.arg, self.original.co_freevars)]
        model = self.syntax if hasattr(self.syntax, "lineno") else next(iter(self.operands), self.anchor)
        module.body = [at(model, scope)]
        compiled = quietly_compile(module, self.original.co_filename, "exec", self.original.co_flags & FUTURE_FLAGS)
        code = next(each for each in nested_code(compiled) if each.co_name == "piece")
        return requalified(code, code.co_qualname, self.original.co_qualname).replace(co_name=self.original.co_name)

    def _substituted(self, node: Any, slots: dict[ast.AST, str]) -> Any:
        if isinstance(node, list):
            return [self._substituted(each, slots) for each in node]
        if not isinstance(node, ast.AST):
            return node
        if node in slots:
            return ast.copy_location(ast.Name(slots[node], ast.Load()), node)
        node = copy.copy(node)
        if is_bare_super(node) and self.original.co_argcount:
            node.args = [ast.Name(name, ast.Load()) for name in ("__class__", self.original.co_varnames[0])]
        elif not isinstance(node, ast.ClassDef):
            vars(node).update({name: self._substituted(value, slots) for name, value in ast.iter_fields(node)})
        return node


def is_bare_super(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == "super" and not node.args


def _unbind_if_missing(name: str) -> ast.stmt:
    is_missing = ast.Compare(ast.Name(name, ast.Load()), [ast.Is()], [ast.Name("__missing__", ast.Load())])
    return ast.If(is_missing, [ast.Delete([ast.Name(name, ast.Del())])], [])
