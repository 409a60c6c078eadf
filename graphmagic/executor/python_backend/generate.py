"""Writes a graph, in the builder's form or the value form, as Python functions over NumPy."""

import ast
import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import numpy as np

from graphmagic.executor.python_backend.unparse import Speller
from graphmagic.frontend.partial_eval.wrapping import has_shape_of
from graphmagic.frontend.source.definitions import quietly_compile, register_generated
from graphmagic.ir import operations
from graphmagic.ir.activations import Definition
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value, Variable, free_values
from graphmagic.ir.nodes import Box, Call, Inline, Load, Python, Rest, Store, all_nodes
from graphmagic.ir.spans import NOWHERE, Source, Span
from graphmagic.ir.types import NONE, ArrayType, ScalarType, Type
from graphmagic.primitives.table import Primitive

MOST_NESTED = 24
_PAST_ANY_LINE = 10_000

# Gives the statement that a span is part of, and the place in the graph's own source to show for it.
Locator = Callable[[Span], tuple[object, Span]]


@dataclass
class Generated:
    function: FunctionType
    definitions: list[Definition]  # They are only registered for as long as they are kept.
    origins: dict[ast.stmt | None, Span]  # The span of the node behind each statement.
    variables: dict[str, str]  # The user's name for each generated one.
    statements: set[object]  # Those of the user's that left some code.


def generate(graph: Graph, source: Source | None = None, locate: Locator | None = None) -> Generated:
    spans = (node.span for node in all_nodes(graph) if node.span is not NOWHERE)
    source = source or next(spans, NOWHERE).source
    module = _Module(source, locate or (lambda span: (span.line, span)))
    module.uses.update(value for node in all_nodes(graph) for value in node.inputs)
    name = module.function_for(graph)
    while module.waiting:
        each = module.waiting.pop()
        module.define(module.graphs[each], each.name, each.body.parameters, each.body)
    variables = {name: each.name for each, name in module.names.items() if isinstance(each, Variable)}
    statements = {module.locate(span)[0] for span in module.origins.values()}
    return Generated(module.namespace[name], module.definitions, module.origins, variables, statements)


class _Module(Speller):
    def __init__(self, source: Source, locate: Locator) -> None:
        super().__init__()
        self.source, self.locate = source, locate
        self.blank = Source(source.filename, [])  # The user's comments say nothing about generated statements.
        self.counter = itertools.count()
        self.uses: collections.Counter[Value] = collections.Counter()
        self.names: dict[Value | Variable, str] = {}
        self.graphs: dict[Graph, str] = {}
        self.waiting: list[Graph] = []
        self.definitions: list[Definition] = []
        self.origins: dict[ast.stmt | None, Span] = {}
        self.shown = NOWHERE

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self.counter)}"

    def name(self, item: Value | Variable) -> str:
        if item not in self.names:
            self.names[item] = self.fresh()
        return self.names[item]

    def function_for(self, graph: Graph) -> str:
        if graph not in self.graphs:
            self.graphs[graph] = self.fresh("f")
            self.waiting.append(graph)
        return self.graphs[graph]

    def define(self, name: str, title: str, parameters: Sequence[Value | Variable], region: Region) -> None:
        syntax = ast.parse("def function(): pass").body[0]
        assert isinstance(syntax, ast.FunctionDef)
        syntax.args.args = [ast.arg(self.name(each)) for each in parameters]
        syntax.body = _Block(self).write(region) or syntax.body
        self.place(syntax, NOWHERE)
        module = quietly_compile(ast.Module([syntax], []), self.source.filename, "exec", 0)
        code = next(each for each in module.co_consts if hasattr(each, "co_code"))
        code = code.replace(co_name=title, co_qualname=title)
        self.namespace[name] = FunctionType(code, self.namespace)
        self.definitions.append(Definition(code, self.blank, syntax.args, syntax.body, syntax))
        register_generated(self.definitions[-1])

    def place(self, syntax: Any, span: Span) -> Any:
        """Put new syntax on the user's line. The executor tells pieces apart by position, so no two get the same."""
        shown = self.locate(span)[1]
        if shown.source is self.source and shown.line:
            self.shown = shown
        waiting = [syntax]
        while waiting:
            each = waiting.pop()
            if "lineno" in each._attributes:
                number = next(self.counter)
                each.lineno = each.end_lineno = self.shown.line or 1
                each.col_offset = number if isinstance(each, ast.stmt) else min(self.shown.column, _PAST_ANY_LINE)
                each.end_col_offset = _PAST_ANY_LINE + number
                if isinstance(each, ast.stmt):
                    self.origins[each] = span
            waiting.extend(child for child in ast.iter_child_nodes(each) if not hasattr(child, "lineno"))
        return syntax


def _store(names: Sequence[str]) -> ast.expr:
    targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names]
    return targets[0] if len(targets) == 1 else ast.Tuple(targets, ast.Store())


def _packed(items: list[ast.expr]) -> ast.expr:
    return items[0] if len(items) == 1 else ast.Tuple(items, ast.Load())


@dataclass
class _Block:
    """Writes one region. A value with one use waits in `pending`, to be nested in the expression that uses it."""

    module: _Module
    results: Sequence[str] = ()  # What `yield` assigns.
    body: list[ast.stmt] = field(default_factory=list)
    pending: dict[Value, tuple[ast.expr, Span, int]] = field(default_factory=dict)
    span: Span = NOWHERE
    depth: int = 0

    def write(self, region: Region) -> list[ast.stmt]:
        self.nodes(region.nodes)
        self.flush()
        return self.body

    def nodes(self, nodes: list[Node]) -> None:
        for node, following in itertools.zip_longest(nodes, nodes[1:]):
            if self.module.locate(node.span)[0] != self.module.locate(self.span)[0]:
                self.flush()
            self.span, self.depth = node.span, 0
            is_returned = following and following.operation is operations.RETURN and following.inputs == node.outputs
            if node.operation is operations.INLINE and is_returned:
                self.nodes(node.regions[0].nodes)
                return
            if isinstance(node.operation, Primitive):
                self.on_primitive(node)
            else:
                getattr(self, f"on_{node.operation.name}")(node)

    def inner(self, region: Region, results: Sequence[str] = ()) -> list[ast.stmt]:
        return _Block(self.module, results).write(region)

    def use(self, value: Value) -> ast.expr:
        if isinstance(value, Constant):
            return self.module.constant(value.value)
        if value in self.pending:
            expression, _, depth = self.pending.pop(value)
            self.depth = max(self.depth, depth)
            return expression
        return ast.Name(self.module.name(value), ast.Load())

    def operands(self, node: Node) -> list[ast.expr]:
        return [self.use(value) for value in node.inputs]

    def flush(self) -> None:
        for value, (expression, span, _) in self.pending.items():
            self.body.append(self.module.place(ast.Assign([_store([self.module.name(value)])], expression), span))
        self.pending.clear()

    def add(self, statement: ast.stmt) -> None:
        self.flush()
        self.body.append(self.module.place(statement, self.span))

    def assign(self, names: Sequence[str], value: ast.expr) -> None:
        self.add(ast.Assign([_store(names)], value) if names else ast.Expr(value))

    def outputs(self, node: Node) -> list[str]:
        return [self.module.name(value) for value in node.outputs]

    def compute(self, node: Node, expression: ast.expr) -> None:
        uses = self.module.uses[node.output]
        if uses == 1 and self.depth < MOST_NESTED:
            self.pending[node.output] = self.module.place(expression, node.span), node.span, self.depth + 1
        elif uses or Effect.RAISES in node.operation.effects or self.depth:
            self.assign(self.outputs(node), expression)

    def on_primitive(self, node: Node) -> None:
        operands = self.operands(node)
        if node.operation.name == "setitem":
            self.add(ast.Assign([ast.Subscript(operands[0], self.module.key(operands[1]), ast.Store())], operands[2]))
        elif node.operation.name == "update":
            self.add(ast.Assign([ast.Subscript(operands[0], ast.Constant(...), ast.Store())], operands[1]))
        elif Effect.WRITES in node.operation.effects:
            self.assign(self.outputs(node), self.module.primitive(node, operands))
        else:
            self.compute(node, self.module.primitive(node, operands))
        if node.outputs and node.output.type == NONE and self.module.uses[node.output]:
            self.assign(self.outputs(node), ast.Constant(None))

    def on_statement(self, node: Node) -> None:
        self.nodes(node.regions[0].nodes)

    def on_load(self, node: Load) -> None:
        if self.module.uses[node.output] or node.is_checked:
            self.compute(node, ast.Name(self.module.name(node.variable), ast.Load()))

    def on_store(self, node: Store) -> None:
        self.assign([self.module.name(node.variable)], self.use(node.inputs[0]))

    def on_python(self, node: Python | Rest) -> None:
        self.assign(self.outputs(node), self.module.call(node.function, *self.operands(node)))

    def on_box(self, node: Box) -> None:
        self.compute(node, self.module.call(node.function, *self.operands(node)))

    def on_call(self, node: Call) -> None:
        function = ast.Name(self.module.function_for(node.graph), ast.Load())
        self.assign(self.outputs(node), ast.Call(function, self.operands(node), []))

    def on_inline(self, node: Inline) -> None:
        """Its early returns need a function of their own."""
        self.flush()
        stored = {each.variable for each in node.walk() if isinstance(each, Store)}
        read = {each.variable: None for each in node.walk() if isinstance(each, Load) and each.variable not in stored}
        parameters: list[Value | Variable] = [*free_values(node.regions[0]), *read]
        name = self.module.fresh("f")
        self.module.define(name, node.activation.name, parameters, node.regions[0])
        arguments: list[ast.expr] = [ast.Name(self.module.name(each), ast.Load()) for each in parameters]
        self.assign(self.outputs(node), ast.Call(ast.Name(name, ast.Load()), arguments, []))

    def on_return(self, node: Node) -> None:
        self.add(ast.Return(_packed(self.operands(node))))

    def on_yield(self, node: Node) -> None:
        """An array that a loop has changed in place is not assigned again, so native code keeps it in registers."""
        pairs = zip(self.results, self.operands(node) if self.results else (), strict=True)
        if changed := {name: value for name, value in pairs if getattr(value, "id", None) != name}:
            self.assign(list(changed), _packed(list(changed.values())))

    def on_break(self, node: Node) -> None:
        self.add(ast.Break())

    def on_continue(self, node: Node) -> None:
        self.add(ast.Continue())

    def on_if(self, node: Node) -> None:
        test = self.use(node.inputs[0])
        self.flush()
        then, otherwise = (self.inner(region, self.outputs(node)) for region in node.regions)
        self.add(ast.If(test, then or [ast.Pass()], otherwise))

    def on_dispatch(self, node: Node) -> None:
        name = self.module.fresh()
        self.assign([name], self.use(node.inputs[0]))
        members = [region.parameters[0].type for region in node.regions]
        chain: list[ast.stmt] = []
        for region in sorted(node.regions, key=lambda each: _subclass_depth(each.parameters[0].type)):
            self.module.names[region.parameters[0]] = name
            body = self.inner(region, self.outputs(node)) or [ast.Pass()]
            test = self._is_member(ast.Name(name, ast.Load()), region.parameters[0].type, members)
            chain = [ast.If(test, body, chain)] if chain else body
        self.body += [each if hasattr(each, "lineno") else self.module.place(each, self.span) for each in chain]

    def _is_member(self, value: ast.expr, member: Type, members: list[Type]) -> ast.expr:
        if member == NONE:
            return ast.Compare(value, [ast.Is()], [ast.Constant(None)])
        if isinstance(member, ScalarType):
            return self.module.call(isinstance, value, self.module.constant(member.cls))
        if isinstance(member, ArrayType) and sum(isinstance(each, ArrayType) for each in members) == 1:
            return self.module.call(isinstance, value, self.module.constant(np.ndarray))
        return self.module.call(functools.partial(has_shape_of, member), value)

    def on_for(self, node: Node) -> None:
        sequence = self.use(node.inputs[0])
        self.flush()
        target = _store([self.module.name(node.regions[0].parameters[0])])
        body, otherwise = map(self.inner, node.regions)
        self.add(ast.For(target, sequence, body or [ast.Pass()], otherwise))

    def on_while(self, node: Node) -> None:
        self.flush()
        self._repeat(node.regions[0], self.inner(node.regions[1]), self.inner(node.regions[2]))

    def on_loop(self, node: Node) -> None:
        state = self.outputs(node)
        if state:
            self.assign(state, _packed(self.operands(node)))
        self.flush()
        for region in node.regions:
            self.module.names.update(zip(region.parameters, state, strict=True))
        self._repeat(node.regions[0], self.inner(node.regions[1], state), [])

    def _repeat(self, test: Region, body: list[ast.stmt], otherwise: list[ast.stmt]) -> None:
        going = self.module.fresh()
        steps = self.inner(test, [going])
        if len(steps) == 1 and isinstance(steps[0], ast.Assign):
            self.add(ast.While(steps[0].value, body or [ast.Pass()], otherwise))
            return

        def if_ended(block: list[ast.stmt]) -> ast.If:
            return ast.If(ast.UnaryOp(ast.Not(), ast.Name(going, ast.Load())), block, [])

        self.add(ast.While(ast.Constant(True), [*steps, if_ended([ast.Break()]), *body], []))
        if otherwise:
            self.add(if_ended(otherwise))


def _subclass_depth(member: Type) -> int:
    """`bool` must be tested before `int`, and `np.float64` before `float`."""
    return len(member.cls.__mro__) if isinstance(member, ScalarType) else 0
