"""Operators, attributes, displays and comprehensions, on values that may be objects known at compile time."""

import ast
import functools
import operator
import sys
import types
from collections.abc import Callable
from typing import Any

from graphmagic.frontend.calls import Arguments
from graphmagic.frontend.definitions import Transparent
from graphmagic.frontend.functions.containers import ContainerBuilder
from graphmagic.frontend.functions.objects import (
    Call,
    Closure,
    Instance,
    Items,
    Made,
    MadeDict,
    MadeList,
    Method,
    Outside,
    Plan,
    Super,
)
from graphmagic.frontend.functions.outside import held, is_virtual, known
from graphmagic.frontend.functions.wrapping import SequenceType, Wrapper
from graphmagic.frontend.syntax import assigned_names, contains, describe_syntax
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import BOOL, INT, UNKNOWN, ConstantType, TupleType, is_numeric
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import ATTRIBUTES, METHODS

# Each operator's name in `operator` and in special methods.
SPECIAL_NAMES: dict[type, str] = {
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
_LIBRARIES = frozenset({"numpy", "graphmagic", "mindspore", *sys.stdlib_module_names}) - {"__main__", "sys"}


def is_library(module_name: Any) -> bool:
    """Say whether what a module defines can be taken never to change."""
    return type(module_name) is str and module_name.partition(".")[0] in _LIBRARIES


class ExpressionBuilder(ContainerBuilder):
    def invoke(self, callee: Value, arguments: Arguments) -> Value:
        raise NotImplementedError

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

    def operate(self, operator: ast.AST, *values: Value) -> Value:
        if all(is_numeric(member) for value in values for member in value.type.members):
            return super().operate(operator, *values)
        return self.by_member(functools.partial(self.operate_on_objects, operator), *values)

    def operate_on_objects(self, syntax: ast.AST, *values: Value) -> Value:
        name, classes = SPECIAL_NAMES[type(syntax)], [*map(self.class_of, values)]
        if any(isinstance(value.type, SequenceType) for value in values) and name == "mul":
            sequence, count = values if classes[1] is int else values[::-1]
            if count.type == INT:
                repeats = self.apply("builtin.max", count, constant(0))
                return self.retype_sequence(self.apply("tile", self.data_of(sequence), repeats), sequence)
        is_on_sequences = len(values) == 2 and {*classes} <= {tuple, list, int}
        if is_on_sequences and (result := self._operate_on_sequences(name, classes, *values)):
            return result
        if all(isinstance(value, Constant) and not is_virtual(value.value) for value in values):
            return self.lift(self.fold(lambda: getattr(operator, f"__{name}__")(*map(held, values))))
        if is_virtual(held(values[0])) and classes[0] is not list:
            return self.special(values[0], f"__{name}__", *values[1:])
        return super().operate(syntax, *map(self.as_data, values))

    def _operate_on_sequences(self, name: str, classes: list[type], a: Value, b: Value) -> Value | None:
        if name == "mul" and classes.count(int) == 1:
            sequence, count = (a, b) if classes[1] is int else (b, a)
            if (times := self.pin(count)) is None:
                raise self.not_constant("The number of repeats")
            return self.collect(self.class_of(sequence), self.items(sequence) * times.value)
        if classes[0] is not classes[1] or int in classes:
            return None
        if name == "add":
            return self.collect(classes[0], self.items(a) + self.items(b))
        if name not in ("eq", "ne"):
            return None
        left, right = self.items(a), self.items(b)
        equal: Value = constant(False)
        if len(left) == len(right):
            equal = self.all_of([functools.partial(self.equals, x, y) for x, y in zip(left, right, strict=True)])
        return equal if name == "eq" else self.negation(equal)

    def equals(self, a: Value, b: Value) -> Value:
        return constant(True) if a is b else self.as_bool(self.operate(ast.Eq(), a, b))

    def all_of(self, tests: list[Callable[[], Value]], wanted: bool = True) -> Value:
        """Return whether all tests give `wanted`, stopping at the first that does not."""
        result: Value = constant(True)
        for test in tests:
            passes = test if wanted else functools.partial(lambda each: self.negation(each()), test)
            result = self.either(result, passes, lambda: constant(False))
        return result

    def compare(self, operator: ast.cmpop, left: Value, right: Value) -> Value:
        if type(operator) in SPECIAL_NAMES:
            return self.operate(operator, left, right)
        result = self.by_member(self._is if isinstance(operator, ast.Is | ast.IsNot) else self._is_in, left, right)
        return result if isinstance(operator, ast.Is | ast.In) else self.negation(result)

    def _is(self, left: Value, right: Value) -> Value:
        if left is right or self.class_of(left) is not self.class_of(right):
            return constant(left is right)
        if all(isinstance(each, Constant) and not isinstance(each.value, Outside) for each in (left, right)):
            return constant(held(left) is held(right))
        if left.type == BOOL:
            return self.apply("op.eq", left, right)
        raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "`is`")

    def _is_in(self, item: Value, container: Value) -> Value:
        thing = held(container)
        if isinstance(thing, MadeDict) or (isinstance(thing, Outside) and type(thing.value) is dict):
            return constant(self.entry(thing, self.key_of(item)) is not None)
        if type(thing) in (str, range):
            return constant(self.fold(functools.partial(operator.contains, thing, self.evaluate(item))))
        if self.class_of(container) not in (tuple, list):
            return self.as_bool(self.special(container, "__contains__", item))
        tests = [functools.partial(self.equals, each, item) for each in self.items(container)]
        return self.negation(self.all_of([*tests], wanted=False))

    def truth(self, node: ast.expr, value: Value) -> Value:
        written = len(self.region.nodes)
        try:
            return self.as_bool(value)
        except Unsupported as problem:
            del self.region.nodes[written:]
            test = ast.IfExp(node, ast.Constant(True), ast.Constant(False))
            return self.fallback(test, problem, [(node, value)], BOOL)

    def as_bool(self, value: Value) -> Value:
        return self.by_member(self._member_as_bool, value)

    def _member_as_bool(self, value: Value) -> Value:
        cls, thing = self.class_of(value), held(value)
        if isinstance(thing, Items):  # An empty view of a dict is false, and an empty iterator true.
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        if is_virtual(thing) and class_attribute(cls, "__bool__") is not MISSING:
            return self.as_bool(self.special(value, "__bool__"))
        if is_virtual(thing) or isinstance(value.type, TupleType | SequenceType):
            return self.apply("to.bool", self.length(value)) if hasattr(cls, "__len__") else constant(True)
        if isinstance(value.type, ConstantType):
            return constant(bool(thing))
        return self.apply("to.bool", self.data_of(value))

    def attribute(self, owner: Value, name: str) -> Value:
        if owner.type == UNKNOWN or len(owner.type.members) > 1:
            if callable(getattr(self._first_class(owner), name, None)):
                return self.make(Method(owner, name))
            return self.by_member(lambda member: self.attribute(member, name), owner)
        thing, cls = held(owner), self.class_of(owner)
        if isinstance(thing, types.ModuleType):
            return self._module_attribute(thing, name)
        if isinstance(thing, Super):
            bases = self.class_of(thing.owner).__mro__
            return self._bound(thing.owner, name, bases[bases.index(thing.cls) + 1 :])
        if isinstance(thing, type):
            return self._bound(owner, name, thing.__mro__)
        if isinstance(thing, Instance) or (isinstance(thing, Outside) and hasattr(thing.value, "__dict__")):
            return self._instance_attribute(owner, thing, name)
        if isinstance(thing, Outside) and isinstance(thing.value, tuple) and name in getattr(cls, "_fields", ()):
            return self.observe(thing.path.then("item", cls._fields.index(name)))  # type: ignore[attr-defined]
        if isinstance(owner.type, ConstantType) and not is_virtual(thing):
            found = self.fold(lambda: getattr(thing, name))
            return self.make(Method(owner, name)) if isinstance(found, types.BuiltinMethodType) else self.lift(found)
        if not hasattr(cls, name) and not hasattr(cls, "__getattr__") and not isinstance(thing, Closure | Method):
            raise Unsupported(reasons.WOULD_RAISE, f"'{cls.__name__}' object has no attribute '{name}'")
        if name in ATTRIBUTES and is_numeric(owner.type):
            return self.apply(ATTRIBUTES[name], owner)
        is_container = isinstance(thing, MadeList | MadeDict | Outside) or isinstance(owner.type, TupleType)
        if (name in METHODS or is_container) and callable(getattr(cls, name, None)):
            return self.make(Method(owner, name))
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def _first_class(self, owner: Value) -> type:
        return self.class_of(Value(owner.type.members[0]))

    def _module_attribute(self, module: types.ModuleType, name: str) -> Value:
        if is_library(module.__name__):
            found = self.fold(lambda: getattr(module, name))
            if self.is_unchanging(found) or self.is_compared(found) or type(found) in (int, float):
                return self.lift(found)
        if name not in vars(module):
            raise Unsupported(reasons.ATTRIBUTE, f"{module.__name__}.{name}")
        return self.observe(self.fixed(module).attribute(name))

    def _instance_attribute(self, owner: Value, thing: Instance | Outside, name: str) -> Value:
        cls = self.class_of(owner)
        if type(class_attribute(cls, "__getattribute__")) is types.FunctionType:
            raise Unsupported(reasons.ATTRIBUTE, f".{name}")
        if not hasattr(type(class_attribute(cls, name)), "__set__"):
            if isinstance(thing, Instance):
                if name in thing.attributes:
                    return thing.attributes[name]
            elif name in vars(thing.value):
                return self.observe(thing.path.attribute(name))
            else:
                self.require(thing.path.attribute(name), "is", MISSING)
        return known(cls) if name == "__class__" else self._bound(owner, name, cls.__mro__)

    def _bound(self, owner: Value, name: str, bases: tuple[type, ...]) -> Value:
        """Find an attribute in classes, and bind it to an instance or a class."""
        base = next((base for base in bases if name in vars(base)), None)
        is_class = isinstance(held(owner), type)
        if base is None and is_class and name in ("__name__", "__qualname__"):
            return known(getattr(held(owner), name))
        if base is None:
            is_dynamic = is_class or hasattr(self.class_of(owner), "__getattr__")
            raise Unsupported(reasons.ATTRIBUTE, f".{name}") if is_dynamic else self.no_attribute(owner, name)
        path, found = self.fixed(base).attribute(name), vars(base)[name]
        if type(found) in (staticmethod, classmethod, property):
            self.require(path, "is", found)
            function = self.observe(path.then("field", "fget" if type(found) is property else "__func__"))
            if type(found) is classmethod:
                return self.make(Method(owner if is_class else known(self.class_of(owner)), name, function))
            if type(found) is staticmethod:
                return function
            if not is_class:
                return self.invoke(function, Arguments([owner]))
        elif type(found) is types.FunctionType or isinstance(found, Transparent):
            function = known(found) if is_library(base.__module__) and self.is_unchanging(found) else self.observe(path)
            return function if is_class else self.make(Method(owner, name, function))
        elif found is object.__init__:
            return self.make(Method(owner, name))
        elif not hasattr(type(found), "__get__"):
            return self.observe(path)
        raise Unsupported(reasons.ATTRIBUTE, f".{name}")

    def no_attribute(self, owner: Value, name: str) -> Unsupported:
        return Unsupported(reasons.WOULD_RAISE, f"'{self.class_of(owner).__name__}' object has no attribute '{name}'")

    def special(self, owner: Value, name: str, *arguments: Value) -> Value:
        cls = self.class_of(owner)
        if isinstance(owner.type, Wrapper) or type(class_attribute(cls, name)) is not types.FunctionType:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        result = self.invoke(self._bound(owner, name, cls.__mro__), Arguments(list(arguments)))
        if held(result) is NotImplemented:
            raise Unsupported(reasons.UNSUPPORTED_TYPE, cls.__name__)
        return result

    def set_attribute(self, owner: Value, name: str, value: Value) -> Value:
        thing = held(owner)
        is_plain = isinstance(thing, Instance) and not hasattr(type(class_attribute(thing.cls, name)), "__set__")
        if not is_plain or not isinstance(thing, Made):
            raise Unsupported(reasons.UNSUPPORTED_SYNTAX, "an assignment to an attribute")
        self.change(thing)
        vars(thing)["attributes"][name] = value
        return constant(None)
