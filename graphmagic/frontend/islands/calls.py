"""Calls: to primitives, to the user's functions, which are inlined, and to everything else, which falls back."""

import ast
import contextlib
import functools
import inspect
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from graphmagic.frontend.islands import direct_calls
from graphmagic.frontend.islands.expressions import ExpressionBuilder, Operands
from graphmagic.frontend.islands.variables import State, Unreachable, is_typed
from graphmagic.frontend.source.definitions import (
    Definition,
    Transparent,
    definition_of,
    is_user_function,
    only_computes,
)
from graphmagic.frontend.source.syntax import top_call
from graphmagic.ir import operations, reasons
from graphmagic.ir.activations import Activation
from graphmagic.ir.graph import Constant, Graph, Region, Value
from graphmagic.ir.observed import type_of
from graphmagic.ir.places import MISSING, Attribute, ClassAttribute, Default, Place
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, ConstantType, ObjectType, ScalarType, Type, is_numeric, join
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import find_primitive
from graphmagic.primitives.inference import constant
from graphmagic.primitives.library import ufunc_outer
from graphmagic.primitives.shapes import requested_shape
from graphmagic.primitives.table import METHODS, Primitive, primitive_for

DEEPEST_INLINING = 12
MOST_INLINED_CALLS = 200
MOST_RECURSIVE_VERSIONS = 4
_OUTPUT_FUNCTIONS = frozenset({"print", "display", "pprint"})


@dataclass
class Arguments:
    positional: list[Value]
    named: dict[str, Value] = field(default_factory=dict)

    def after(self, first: Value) -> "Arguments":
        return Arguments([first, *self.positional], self.named)


@dataclass
class _Recursion:
    graph: Graph
    result: Type | None = None


def _is_plain_option(option: Constant) -> bool:
    """The user's own object or class could mean something else next time."""
    is_foreign_class = isinstance(option.value, type) and option.value.__module__ not in ("builtins", "numpy")
    return not isinstance(option.type, ObjectType) and not is_foreign_class


def _has_array_method(type_: Type, name: str) -> bool:
    return not isinstance(type_, ScalarType) or (not type_.is_python and hasattr(type_.cls, name))


@functools.cache
def _signature_of(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def _require_keywords(function: Any, primitive: Primitive, names: Iterable[str], subject: str) -> None:
    """A primitive names all its operands, but the real function may take some only by position."""
    signature, options = (
        _signature_of(function),
        f"{primitive.signature.options} {primitive.signature.keywords}".split(),
    )
    for name in names:
        parameter = signature.parameters.get(name) if signature else None
        if parameter.kind is parameter.POSITIONAL_ONLY if parameter else name not in options:
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)


class CallBuilder(ExpressionBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.returned: list[Type] = []
        self.recursions: dict[tuple[Place, tuple[Type, ...]], _Recursion] = {}
        self.inlined: set[Activation] = set()

    def function_body(self, body: list[ast.stmt]) -> None:
        raise NotImplementedError

    def on_Call(self, node: ast.Call) -> Value:
        if any(isinstance(each, ast.Starred) for each in node.args) or not all(each.arg for each in node.keywords):
            return self.fallback(node, Unsupported(reasons.UNSUPPORTED_SYNTAX, "a call with `*` or `**` arguments"))
        head = self.operands(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        if isinstance(node.func, ast.Attribute) and isinstance(head[0][1].type, ConstantType):
            with contextlib.suppress(Unsupported):  # Then it is called as a method, and falls back there.
                head = [(node.func, self.attribute(head[0][1], node.func.attr))]
        operands = [*head, *self.operands(*node.args, *(keyword.value for keyword in node.keywords))]
        values = [value for _, value in operands]
        names = [keyword.arg or "" for keyword in node.keywords]
        arguments = Arguments(
            values[1 : 1 + len(node.args)], dict(zip(names, values[1 + len(node.args) :], strict=True))
        )
        method = node.func.attr if isinstance(node.func, ast.Attribute) and head[0][0] is not node.func else None
        if (direct := self._direct_call(node, method, operands)) is not None:
            return direct
        if method:
            return self.attempt(node, operands, lambda owner, *_: self.call_method(node, owner, method, arguments))
        return self.attempt(node, operands, lambda callee, *_: self.call(node, callee, arguments))

    def _subject(self, call: ast.Call) -> str:
        return " ".join(self.span_of(call.func).text.split()) or ast.unparse(call.func)

    def _direct_call(self, node: ast.Call, method: str | None, operands: Operands) -> Value | None:
        owner = operands[0][1].type
        arguments = [value.type for _, value in operands[1:]]
        details: dict[str, Any] = {"method": method}
        if not method and isinstance(owner, ObjectType):
            function: Any = owner.place.read(self.scope) if owner.place else getattr(operands[0][1], "value", None)
            if (generator := direct_calls.generator_of(function)) is None:
                return None
            if owner.place:
                self.pinned[self.input(owner.place)] = function
            owner, method = type_of(generator), function.__name__
        keywords = [keyword.arg or "" for keyword in node.keywords]
        result = direct_calls.result_of_method(owner, method, arguments, keywords) if method else None
        if isinstance(result, ArrayType) and method not in ("rand", "randn"):
            result = replace(result, shape=requested_shape(operands[-1][1]))
        elif isinstance(result, ArrayType):
            result = replace(result, shape=tuple(size for _, each in operands[1:] for size in requested_shape(each)))
        place = getattr(operands[0][1].type, "place", None)
        if result is not None and details["method"] and place and direct_calls.is_patched(place.read(self.scope)):
            return None
        if result is None or not all(map(is_typed, arguments)):
            return None
        problem = Unsupported(reasons.UNKNOWN_CALL, self._subject(node))
        return self.fallback(node, problem, operands, result, direct=True, **details)

    def call_method(self, node: ast.Call, owner: Value, name: str, arguments: Arguments) -> Value:
        has_methods = [is_numeric(each) and _has_array_method(each, name) for each in owner.type.members]
        if name in METHODS and (all(has_methods) or owner.type == UNKNOWN):
            if owner.type != UNKNOWN and arguments.named:
                _require_keywords(getattr(np.ndarray, name), METHODS[name], arguments.named, name)
            return self.call_primitive(METHODS[name], arguments.after(owner), name)
        ufunc = primitive_for(getattr(owner, "value", None))
        if (
            name == "outer"
            and isinstance(ufunc, Elementwise)
            and len(arguments.positional) == 2
            and not arguments.named
        ):
            return ufunc_outer(self, ufunc, *arguments.positional)
        place = self.place_of_attribute(owner.type, name)
        if place is not None and is_user_function(place.read(self.scope)):
            is_bound = isinstance(place, ClassAttribute)
            return self.call(node, self.read(place), arguments.after(owner) if is_bound else arguments)
        raise Unsupported(reasons.UNKNOWN_CALL, self._subject(node))

    def call(self, node: ast.Call, callee: Value, arguments: Arguments) -> Value:
        held = callee.type
        if isinstance(held, ObjectType) and held.place:
            function = held.place.read(self.scope)
            if issubclass(held.cls, Transparent):
                return self.call(node, self.read(Attribute(held.place, "function", str(held.place))), arguments)
            if is_user_function(function):
                return self.inline(node, held.place, arguments)
            if primitive_for(function):  # One that NumPy wrote in Python.
                self.pinned[self.input(held.place)] = function
                callee = Constant(ConstantType(function), None, function)
        if isinstance(callee, Constant) and (primitive := find_primitive(callee.value)):
            if arguments.named:
                _require_keywords(callee.value, primitive, arguments.named, self._subject(node))
            return self.call_primitive(primitive, arguments, self._subject(node))
        subject = self._subject(node)
        raise Unsupported(reasons.OUTPUT if subject in _OUTPUT_FUNCTIONS else reasons.UNKNOWN_CALL, subject)

    def call_primitive(self, primitive: Primitive, arguments: Arguments, subject: str) -> Value:
        inputs, options = primitive.signature.bind(arguments.positional, arguments.named, subject)
        attributes = {}
        for name, value in options.items():
            if (pinned := self.pin(value)) is None or not _is_plain_option(pinned):
                raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
            attributes[name] = pinned.value
        return self.apply(primitive, *inputs, **attributes)

    def inline(self, node: ast.Call, place: Place, arguments: Arguments) -> Value:
        function = place.read(self.scope)
        definition = definition_of(function.__code__)
        if definition.rebinds_outer_names:
            raise Unsupported(reasons.NOT_INLINED, "uses `global` or `nonlocal`")
        bound = self.bind(definition, place, arguments)
        if self.activation.is_running(definition):
            return self.recurse(definition, place, bound)
        if self.activation.depth >= DEEPEST_INLINING or len(self.inlined) > MOST_INLINED_CALLS:
            raise Unsupported(reasons.LIMIT, f"{DEEPEST_INLINING} calls deep or {MOST_INLINED_CALLS} calls in all")
        is_last = self.position is not None and top_call(self.position.statement) is node
        resumable = self.activation.resumable and is_last and not only_computes(function)
        new = Activation(definition.source, definition, place, self.activation, resumable)
        callee = self.activation.callees.setdefault((node, place), new)
        self.inlined.add(callee)
        region, caller_state = Region(), self.state
        result = self._build_callee(callee, region, bound, caller_state.copy())
        inlined = self.emit(operations.INLINE, (), result, [region], activation=callee)
        self.flow = caller_state if result is not None else None
        if result is None:
            raise Unreachable
        return inlined.output

    def _build_callee(self, callee: Activation, region: Region, bound: dict[str, Value], state: State) -> Type | None:
        """Return the type of the result, or None if the function never returns."""
        assert callee.definition
        saved = self.activation, self.returned, self.flow, self.span
        self.activation, self.returned, self.flow = callee, [], state
        try:
            with self.inside(region):
                for name, value in bound.items():
                    self.store(callee.variable(name), value)
                self.function_body(callee.definition.body)
            return functools.reduce(join, self.returned) if self.returned else None
        finally:
            self.activation, self.returned, self.flow, self.span = saved

    def bind(self, definition: Definition, function: Place, arguments: Arguments) -> dict[str, Value]:
        """Match arguments to parameters as Python does."""
        spec = definition.arguments
        if spec.kwarg:
            raise Unsupported(reasons.NOT_INLINED, "takes `**` arguments")
        positional = [each.arg for each in spec.posonlyargs + spec.args]
        keyword_only = [each.arg for each in spec.kwonlyargs]
        bound = dict(zip(positional, arguments.positional, strict=False))
        extra = arguments.positional[len(positional) :]
        allowed = {*positional[len(spec.posonlyargs) :], *keyword_only} - bound.keys()
        mismatch = Unsupported(reasons.WOULD_RAISE, f"the arguments do not fit {definition.name}()")
        if (extra and not spec.vararg) or not arguments.named.keys() <= allowed:
            raise mismatch
        bound |= arguments.named
        for name in positional + keyword_only:
            if name not in bound:
                key = name if name in keyword_only else positional.index(name) - len(positional)
                bound[name] = self.read(Default(function, key, f"{definition.name}.{name}"))
                if bound[name].type == ConstantType(MISSING):
                    raise mismatch
        if spec.vararg:
            bound[spec.vararg.arg] = self.apply("tuple", *extra) if extra else constant(())
        return bound

    def recurse(self, definition: Definition, place: Place, bound: dict[str, Value]) -> Value:
        """Call a graph of its own, whose result type is found by building it until that stops growing."""
        names = sorted(bound)
        key = place, tuple(bound[name].type for name in names)
        if key not in self.recursions:
            if sum(each == place for each, _ in self.recursions) >= MOST_RECURSIVE_VERSIONS:
                raise Unsupported(reasons.LIMIT, f"{MOST_RECURSIVE_VERSIONS} versions of a recursive function")
            recursion = self.recursions[key] = _Recursion(Graph(definition.name))
            callee = Activation(definition.source, definition, place, self.activation, resumable=False)
            while True:
                recursion.graph.body = Region([Value(type_) for type_ in key[1]])
                parameters = dict(zip(names, recursion.graph.body.parameters, strict=True))
                known = set(self.recursions)
                result = self._build_callee(callee, recursion.graph.body, parameters, State(dict(self.state.types)))
                if result is None or (recursion.result and join(recursion.result, result) == recursion.result):
                    break
                recursion.result = join(recursion.result or result, result)
                for stale in self.recursions.keys() - known:  # They were typed with the narrower result.
                    del self.recursions[stale]
        recursion = self.recursions[key]
        node = self.emit(operations.CALL, [bound[name] for name in names], recursion.result, graph=recursion.graph)
        if recursion.result is None:
            self.flow = None
            raise Unreachable
        return node.output
