"""Displays, lambdas and comprehensions."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from graphmagic.frontend.partial_eval.containers import ContainerBuilder
from graphmagic.frontend.partial_eval.virtual_objects import (
    Call,
    Closure,
    Plan,
    known,
)
from graphmagic.frontend.source.syntax import assigned_names, contains, describe_syntax
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.inference import constant


class ExpressionBuilder(ContainerBuilder):
    def expression(self, node: ast.expr) -> Value:
        outer, self.syntax = self.syntax, node
        try:
            return super().expression(node)
        finally:
            self.syntax = outer

    def on_other_expression(self, node: ast.expr) -> Value:
        reason = reasons.OUTPUT if isinstance(node, ast.JoinedStr) else reasons.UNSUPPORTED_SYNTAX
        return self.fallback(node, Unsupported(reason, describe_syntax(node)))

    def on_Constant(self, node: ast.Constant) -> Value:
        return known(node.value) if type(node.value) is bytes else constant(node.value)

    def spread(self, nodes: list[ast.expr], values: tuple[Value, ...]) -> list[Value]:
        pairs = zip(nodes, values, strict=False)
        return [
            item for node, value in pairs for item in (self.items(value) if isinstance(node, ast.Starred) else [value])
        ]

    def on_Tuple(self, node: ast.Tuple | ast.List) -> Value:
        operands = self.operands(*(each.value if isinstance(each, ast.Starred) else each for each in node.elts))
        cls = tuple if isinstance(node, ast.Tuple) else list
        return self.attempt(node, operands, lambda *values: self.collect(cls, self.spread(node.elts, values)))

    on_List = on_Tuple

    def on_Dict(self, node: ast.Dict) -> Value:
        operands = self.operands(*(each for pair in zip(node.keys, node.values, strict=True) for each in pair if each))

        def write(*values: Value) -> Value:
            entries, remaining = {}, iter(values)
            for key in node.keys:
                first = next(remaining)
                entries.update({self.key_of(first): next(remaining)} if key else self.keywords_in(first))
            return self.collect_dict(entries)

        return self.attempt(node, operands, write)

    def keywords_in(self, mapping: Value) -> dict[Any, Value]:
        if (entries := self.entries(mapping)) is None:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, self.describe(mapping.type))
        return entries

    def on_Slice(self, node: ast.Slice) -> Value:
        bounds = [self.expression(each) if each else constant(None) for each in (node.lower, node.upper, node.step)]
        try:
            return self.apply("slice", *map(self.index, bounds))
        except Unsupported:
            return self.in_python(slice, *map(self.box, bounds))

    def on_Lambda(self, node: ast.Lambda) -> Value:
        return self.attempt(node, (), lambda: self.closure(node))

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        body = node.body if isinstance(node.body, list) else [node.body]
        if node in self.plan.real or contains(body, (ast.Yield, ast.YieldFrom, ast.Nonlocal, ast.Global)):
            raise Unsupported(reasons.DEFINITION, getattr(node, "name", "lambda"))
        spec = node.args
        optional = zip(reversed(spec.posonlyargs + spec.args), reversed(spec.defaults), strict=False)
        pairs = [*reversed([*optional]), *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
        defaults = {parameter.arg: self.expression(default) for parameter, default in pairs if default}
        call: Call | None = self.activation
        while call:
            call.has_closures, call = True, call.outer
        return self.make(Closure(node, self.activation, defaults), node)

    def on_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Value:
        return self.attempt(node, self.operands(node.generators[0].iter), functools.partial(self._comprehension, node))

    on_GeneratorExp = on_DictComp = on_ListComp

    def _comprehension(self, node: Any, first: Value) -> Value:
        outer, results, written = self.activation, [], len(self.region.nodes)
        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]

        def run(clauses: list[ast.comprehension], iterable: Value) -> None:
            for item in self.items(iterable):
                self.assign(clauses[0].target, clauses[0].iter, item)
                if all(self._passes(test) for test in clauses[0].ifs):
                    if clauses[1:]:
                        run(clauses[1:], self.expression(clauses[1].iter))
                    else:
                        results.append([*map(self.expression, parts)])

        names = frozenset(assigned_names(clause.target for clause in node.generators))
        self.activation = self.nested_call(node, outer, names)
        try:
            self.open_variables(self.activation)
            run(node.generators, first)
        finally:
            self.activation = outer
        if isinstance(node, ast.DictComp):
            return self.collect_dict({self.key_of(key): value for key, value in results})
        if isinstance(node, ast.ListComp):
            return self.collect(list, [item for (item,) in results])
        if any(each.operation is operations.PYTHON for top in self.region.nodes[written:] for each in top.walk()):
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "a generator expression with a fallback in it")
        items = self.static_items([item for (item,) in results])
        items.checks = (self._unassigned_since(node),)
        return self.make(items)

    def _unassigned_since(self, node: ast.GeneratorExp) -> Callable[[], None]:
        """A generator's items are written at once, but Python reads its variables when it is consumed."""
        first, function = node.generators[0], self.activation.outermost.syntax
        lazy = [node.elt, *first.ifs, *node.generators[1:]]
        names = {*self.local_names_in(each for part in lazy for each in ast.walk(part))}
        names.difference_update(assigned_names(clause.target for clause in node.generators))
        values = {variable: self.state.values.get(variable) for variable in map(self.variable_named, names)}

        def check() -> None:
            state = self.state
            if any(each in state.types and state.values.get(each) is not value for each, value in values.items()):
                raise Plan.add(self.plan.opaque, function)

        return check

    def _passes(self, test: ast.expr) -> bool:
        if (truth := self.pin(self.condition(test))) is None:
            raise self.not_constant("The condition of a comprehension")
        return truth.value

    def nested_call(self, syntax: Any, outer: Call, names: frozenset[str]) -> Call:
        site = self.span if outer.site else None
        return Call(
            outer.source,
            outer.definition,
            caller=self.activation,
            syntax=syntax,
            real=outer.real,
            names=names,
            born=next(self.clock),
            outer=outer,
            site=site,
        )
