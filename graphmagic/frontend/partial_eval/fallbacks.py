"""`python` nodes: the user's own syntax, run by Python on real objects."""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from graphmagic.frontend.islands.expressions import Operands
from graphmagic.frontend.partial_eval.fragments import Fragment, is_bare_super
from graphmagic.frontend.partial_eval.variables import VariableBuilder
from graphmagic.frontend.partial_eval.virtual_objects import Plan
from graphmagic.frontend.partial_eval.wrapping import boxer_for, has_virtual
from graphmagic.frontend.source.syntax import LOOPS, assigned_names, contains, walk_scope
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Value, Variable
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, Type, leaves

_HARMLESS = (reasons.OUTPUT, reasons.RAISE)  # These change nothing that a graph reads.


def needs_own_frame() -> Unsupported:
    return Unsupported(reasons.NOT_INLINED, "shares its variables with a closure that Python runs")


class FallbackBuilder(VariableBuilder):
    def attempt(self, syntax: ast.AST, operands: Operands, write: Callable[..., Value]) -> Value:
        written, state = len(self.region.nodes), self.state.copy()
        try:
            return write(*(value for _, value in operands))
        except Unsupported as problem:
            del self.region.nodes[written:]
            self.flow = state
            return self.fallback(syntax, problem, operands)

    def local_names_in(self, nodes: Iterable[ast.AST]) -> list[str]:
        assert self.activation.definition
        names: dict[str, None] = {}
        for node in nodes:
            if isinstance(node, ast.Name):
                names[node.id] = None
            elif is_bare_super(node):
                names.update(dict.fromkeys(self.activation.definition.code.co_varnames[:1]))
        return [name for name in names if self.activation.owner_of(name)]

    def fallback(
        self, syntax: ast.AST, problem: Unsupported, operands: Operands = (), result: Type = UNKNOWN, **details: Any
    ) -> Value:
        """`details` may name the variables that a statement assigns, as `results`."""
        call, results, parts = self.activation, details.get("results", ()), [node for node, _ in operands]
        remaining = list(_without(syntax, parts))
        if self._needs_own_frame(syntax, remaining):
            function = call.outermost.syntax
            raise needs_own_frame() if function in self.plan.opaque else Plan.add(self.plan.opaque, function)
        names = list(dict.fromkeys([*self.local_names_in(remaining), *results]))
        is_harmless = problem.reason in _HARMLESS
        values = [self._passed(value, is_harmless, node) for node, value in operands]
        values += [self._passed(self._held_by(self.variable_named(name)), is_harmless) for name in names]
        fragment = Fragment(syntax, parts, names, results, call, [boxer_for(value.type) for value in values])
        if any(getattr(node, "id", None) in fragment.original.co_freevars or is_bare_super(node) for node in remaining):
            values.append(self.box(call.real))
        else:
            path = self.path_of_function(call.real).then("field", "__globals__")
            fragment.globals = self.read_path(path)
            self.require(path, "is", fragment.globals)
        fallback = problem.at(self.span)
        if self.line and not isinstance(syntax, ast.Assert):
            self.line.fallbacks[fallback.span] = fallback
        if not is_harmless:
            self.make_stale()
        named = [*parts, *(ast.Name(name, ast.Load()) for name in names)]
        return self.emit(
            operations.PYTHON, values, result, fallback=fallback, syntax=syntax, operands=named, function=fragment
        ).output

    def _held_by(self, variable: Variable) -> Value:
        return self.load(variable) if self.is_surely_bound(variable) else self.boxed_variable(variable)

    def _passed(self, value: Value, is_harmless: bool, origin: ast.AST | None = None) -> Value:
        """The fragment makes objects from plain data itself, unless it may change an input of the graph."""
        if is_harmless:
            value = self.frozen(value)
        if has_virtual(value.type) or not (is_harmless or value.node) or UNKNOWN in leaves(value.type):
            return self.box(value, lambda made: is_harmless or made.origin is origin)
        return value

    def _needs_own_frame(self, syntax: ast.AST, nodes: list[ast.AST]) -> bool:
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
                for name in set(self.local_names_in(inside)) - own:
                    if (owner := self.activation.owner_of(name)) and _is_assigned_after(name, shared, owner.syntax):
                        return True
        return False


def _without(node: ast.AST, parts: Sequence[ast.AST]) -> Iterator[ast.AST]:
    if node not in parts:
        yield node
        for child in ast.iter_child_nodes(node):
            yield from _without(child, parts)


def _is_assigned_after(name: str, code: Any, function: Any) -> bool:
    if not isinstance(function, ast.FunctionDef):
        return not isinstance(function, ast.Lambda)
    for node in walk_scope(function.body):
        is_later = isinstance(node, ast.stmt) and node.lineno > code.end_lineno
        is_around = isinstance(node, LOOPS) and node.lineno <= code.lineno <= (node.end_lineno or 0)
        if (is_later or is_around) and name in assigned_names([node]):
            return True
    return False
