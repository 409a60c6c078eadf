"""Python functions are inlined from their source, and a recursive one becomes a graph of its own."""

import ast
import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.variables import State, Unreachable
from graphmagic.frontend.partial_eval.attributes import AttributeBuilder
from graphmagic.frontend.partial_eval.fallbacks import needs_own_frame
from graphmagic.frontend.partial_eval.inputs import STALE
from graphmagic.frontend.partial_eval.virtual_objects import (
    Call,
    Closure,
    Extent,
    Instance,
    Outside,
    held,
    known,
)
from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.frontend.source.definitions import definition_of
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.frontend.source.syntax import assigned_names, at, walk_scope
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Region, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import NONE, UNKNOWN, ArrayType, ConstantType, TupleType, Type

DEEPEST_CALL = 32
DEEPEST_UNROLLED_RECURSION = 8
MOST_UNROLLED_RECURSIONS = 64
MOST_RECURSIVE_VERSIONS = 6


@dataclass
class _Recursion:
    graph: Graph
    result: Type | None = None
    stales: bool = False


class InliningBuilder(AttributeBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.recursive: dict[Any, _Recursion] = {}
        self.unrolled_recursions = 0

    def real_call(self, callee: Constant, syntax: Any = None, names: frozenset[str] | None = None) -> Call:
        """Begin a call of a real function, or of the part of it in `syntax`."""
        thing = callee.value
        definition = definition_of((thing.value if isinstance(thing, Outside) else thing).__code__)
        if syntax is None and definition.syntax in self.plan.opaque:
            raise needs_own_frame()
        return Call(
            definition.source,
            definition,
            caller=self.activation if isinstance(self.activation, Call) else None,
            syntax=syntax or definition.syntax,
            real=callee,
            names=definition.local_names if names is None else names,
            born=next(self.clock),
            site=self.span if self.line and is_own_file(definition.code.co_filename) else None,
            declarations=_declarations(definition.syntax),
        )

    def call_function(self, callee: Constant, arguments: Arguments) -> Value:
        call, path = self.real_call(callee), self.path_of_function(callee)
        spec = call.syntax.args
        positional = [each.arg for each in spec.posonlyargs + spec.args]

        def default(name: str) -> Value | None:
            defaults = path.then("field", "__defaults__" if name in positional else "__kwdefaults__")
            found = self.read_path(defaults) or ()
            self.require(defaults, "class", type(self.read_path(defaults)))
            if name not in positional:
                return self.observe(defaults.then("entry", name)) if name in found else None
            index = positional.index(name) - len(positional)
            if -index > len(found):
                return None
            self.require(defaults.then("applied", len), "equals", len(found))
            return self.observe(defaults.then("item", index))

        assert call.definition
        return self._enter(lambda: self.real_call(callee), call.definition.body, self._bind(spec, arguments, default))

    def call_closure(self, closure: Closure, arguments: Arguments) -> Value:
        syntax = closure.syntax
        body = syntax.body if isinstance(syntax.body, list) else _lambda_body(syntax)
        bound = self._bind(syntax.args, arguments, closure.defaults.get)
        names = frozenset([*bound, *assigned_names(body)])
        return self._enter(lambda: self.nested_call(syntax, closure.outer, names), body, bound)

    def _bind(
        self, spec: ast.arguments, arguments: Arguments, default: Callable[[str], Value | None]
    ) -> dict[str, Value]:
        """Match arguments to parameters as Python does."""
        positional = [each.arg for each in spec.posonlyargs + spec.args]
        keyword_only = [each.arg for each in spec.kwonlyargs]
        bound = dict(zip(positional, arguments.positional, strict=False))
        by_name = {*positional[len(spec.posonlyargs) :], *keyword_only}
        named = {name: value for name, value in arguments.named.items() if name in by_name}
        extra, others = arguments.positional[len(positional) :], arguments.named.keys() - by_name
        mismatch = Unsupported(reasons.WOULD_RAISE, "the arguments do not fit the function")
        if (extra and not spec.vararg) or (others and not spec.kwarg) or named.keys() & bound.keys():
            raise mismatch
        bound |= named
        for name in positional + keyword_only:
            if (value := bound.get(name) or default(name)) is None:
                raise mismatch
            bound[name] = value
        if spec.vararg:
            bound[spec.vararg.arg] = self.apply("tuple", *extra)
        if spec.kwarg:
            entries = {name: value for name, value in arguments.named.items() if name in others}
            bound[spec.kwarg.arg] = self.collect_dict(entries, spec.kwarg)
        return bound

    def _enter(self, begin: Callable[[], Call], body: list[ast.stmt], bound: dict[str, Value]) -> Value:
        call = begin()
        call.key = _objects_among(bound)
        callers, caller = [], call.caller
        while isinstance(caller, Call):
            callers.append(caller)
            caller = caller.caller
        if len(callers) > DEEPEST_CALL:
            raise Unsupported(reasons.LIMIT, f"{DEEPEST_CALL} calls deep")
        same = [
            each
            for each in callers
            if (each.syntax, each.key, each.real.type) == (call.syntax, call.key, call.real.type)
        ]
        if same:
            is_certain = not any(extent.conditional and extent.born >= same[-1].born for extent in self.extents)
            has_room = len(same) < DEEPEST_UNROLLED_RECURSION and self.unrolled_recursions < MOST_UNROLLED_RECURSIONS
            if not is_certain or not has_room:
                return self._recurse(begin, body, bound)
            self.unrolled_recursions += 1
        return self.run_body(call, body, bound)

    def run_body(self, call: Call, body: list[ast.stmt], bound: dict[str, Value]) -> Value:
        """Inline a function. It only needs a region of its own if it may return early."""
        before = self.state.copy()
        region, extent = self._build_body(call, body, bound)
        if not extent.conditional:
            last = region.nodes.pop() if _exits(region) else None
            self.region.nodes += region.nodes
            if last is None:
                raise Unreachable
            self.flow = last.attributes["state"]
            for variable in () if call.has_closures else call.variables.values():
                self.state.types.pop(variable, None)
                self.state.values.pop(variable, None)
            return last.inputs[0]
        result = self.join_returns(region, call.born)
        node = self.emit(operations.INLINE, (), result, [region], activation=call)
        if result is None:
            raise Unreachable
        self.flow = before
        if extent.stales:
            self.make_stale()
        return self.thawed(known(result.value) if isinstance(result, ConstantType) else node.output)

    def _build_body(self, call: Call, body: list[ast.stmt], bound: dict[str, Value]) -> tuple[Region, Extent]:
        saved = self.activation, self.span, self.line, self.syntax
        self.activation = call
        try:
            with self.inside(Region()) as region, self.within(Extent(call.born, call.syntax)) as extent:
                self.open_variables(call)
                for name, value in bound.items():
                    self.store(call.variable(name), value)
                self.function_body(body)
        finally:
            self.activation, self.span, self.line, self.syntax = saved
        self.flow = None
        return region, extent

    def join_returns(self, region: Region, since: int, also: Type | None = None) -> Type | None:
        exits = _exits(region)
        for each in exits:
            last = each.nodes[-1]
            last.inputs = [last.attributes.pop("frozen")]
            del last.attributes["state"]
        return self.join_exits(exits, since, also)

    def thawed(self, value: Value) -> Value:
        """The inverse of `frozen`."""
        if not isinstance(value.type, TupleType) or not _has_lists(value.type):
            return value
        return self.collect(self.class_of(value), [*map(self.thawed, self.fields(value))])

    @contextlib.contextmanager
    def separately(self, graph: Graph) -> Iterator[None]:
        """Build into another graph. It may use this one's values, but not load its variables."""
        outer = self.state
        inner = outer.copy()
        for variable in outer.types:
            is_captured = variable in self.owners and self.owners[variable].has_closures
            if is_captured and self.is_surely_bound(variable) and self.type_of_variable(variable) != UNKNOWN:
                inner.values[variable] = self.load(variable)
        self.flow = inner
        try:
            with self.inside(graph.body), self.within(Extent(next(self.clock), conditional=True)):
                yield
        finally:
            self.flow = outer

    def _recurse(self, begin: Callable[[], Call], body: list[ast.stmt], bound: dict[str, Value]) -> Value:
        """Call a graph of its own, whose result type is found by building it until that stops growing."""
        first = begin()
        passed = {name: value for name, value in bound.items() if not isinstance(value.type, ConstantType)}
        versions = sum(key[0] is first.syntax for key in self.recursive)
        key = first.syntax, first.real.type, tuple((name, bound[name].type) for name in sorted(bound))
        if key not in self.recursive and versions > 1:
            key = *key[:2], tuple((name, _any_size(type_)) for name, type_ in key[2])
        recursion = self.recursive.get(key)
        if recursion is None:
            if versions >= MOST_RECURSIVE_VERSIONS:
                raise Unsupported(reasons.LIMIT, f"{MOST_RECURSIVE_VERSIONS} versions of a recursive function")
            earlier = dict(self.recursive)
            recursion = _Recursion(Graph(first.name))
            try:
                while self._rebuild(recursion, earlier | {key: recursion}, begin, body, bound, dict(key[2])):
                    pass
            finally:
                self.recursive = earlier
        node = self.emit(
            operations.CALL, [passed[name] for name in sorted(passed)], recursion.result, graph=recursion.graph
        )
        if recursion.result is None:
            self.flow = None
            raise Unreachable
        if recursion.stales:
            self.make_stale()
        return self.thawed(known(recursion.result.value) if isinstance(recursion.result, ConstantType) else node.output)

    def _rebuild(
        self,
        recursion: _Recursion,
        running: dict[Any, _Recursion],
        begin: Callable[[], Call],
        body: list[ast.stmt],
        bound: dict[str, Value],
        types_: dict[str, Type],
    ) -> bool:
        """Return whether anything new was found out about the function."""
        self.recursive, call = running, begin()
        call.key = _objects_among(bound)
        parameters = {name: Value(type_) for name, type_ in types_.items() if not isinstance(type_, ConstantType)}
        recursion.graph.body = Region(list(parameters.values()))
        with self.separately(recursion.graph):
            self.flow = State(self.state.types | ({STALE: NONE} if recursion.stales else {}), self.state.values)
            region, extent = self._build_body(call, body, bound | parameters)
            result = self.join_returns(region, call.born, recursion.result)
            recursion.graph.body.nodes = region.nodes
        before = recursion.result, recursion.stales
        recursion.result, recursion.stales = result, extent.stales or recursion.stales
        return before != (recursion.result, recursion.stales)


def _objects_among(arguments: dict[str, Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in arguments.values() if isinstance(held(value), Outside | Instance))


def _exits(region: Region) -> list[Region]:
    """Return the regions that end in a return from this function."""
    found = [region] if region.nodes and region.nodes[-1].operation is operations.RETURN else []
    inner = (each for node in region.nodes if node.operation is not operations.INLINE for each in node.regions)
    return found + [exit_ for each in inner for exit_ in _exits(each)]


def _has_lists(type_: Type) -> bool:
    return isinstance(type_, TupleType) and (type_.is_list or any(map(_has_lists, type_.items)))


def _any_size(type_: Type) -> Type:
    if isinstance(type_, Wrapper):
        return replace(type_, data=_any_size(type_.data))
    return replace(type_, shape=(None,) * type_.ndim) if isinstance(type_, ArrayType) else type_


@functools.lru_cache(maxsize=1024)
def _lambda_body(syntax: ast.Lambda) -> list[ast.stmt]:
    return [at(syntax.body, ast.Return(syntax.body))]


@functools.lru_cache(maxsize=1024)
def _declarations(syntax: ast.FunctionDef | ast.Lambda) -> tuple[ast.Global | ast.Nonlocal, ...]:
    body = syntax.body if isinstance(syntax.body, list) else []
    return tuple(node for node in walk_scope(body) if isinstance(node, ast.Global | ast.Nonlocal))
