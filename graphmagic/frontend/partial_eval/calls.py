"""Calls: finds out what is called, and hands it to the inliner, a method or a library rule."""

import ast
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.inlining import InliningBuilder
from graphmagic.frontend.partial_eval.virtual_objects import (
    Closure,
    Instance,
    Method,
    Outside,
    Partial,
    held,
    is_virtual,
)
from graphmagic.frontend.source.definitions import Transparent
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.places import MISSING, class_attribute
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import is_numeric
from graphmagic.primitives.inference import constant
from graphmagic.primitives.table import METHODS


class CallBuilder(InliningBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.subject = ""  # What the user wrote for the function being called.

    def call_library(self, function: Any, arguments: Arguments) -> Value:
        raise NotImplementedError

    def is_inlined(self, function: types.FunctionType) -> bool:
        """Say whether a function that is not the user's is compiled from its source."""
        return False

    def on_Call(self, node: ast.Call) -> Value:
        function = node.func
        head = self.operands(function.value if isinstance(function, ast.Attribute) else function)
        subject = " ".join(self.span_of(function).text.split()) if not self.activation.site else ast.unparse(function)
        callee: Value | Unsupported = head[0][1]
        if isinstance(function, ast.Attribute):
            try:
                callee = self.attribute(head[0][1], function.attr)
            except Unsupported as problem:
                callee = Unsupported(reasons.UNKNOWN_CALL, subject) if problem.reason is reasons.ATTRIBUTE else problem
        given = [each.value if isinstance(each, ast.Starred) else each for each in node.args]
        operands = self.operands(*given, *(keyword.value for keyword in node.keywords))

        def write(_: Value, *values: Value) -> Value:
            if isinstance(callee, Unsupported):
                raise callee
            arguments = Arguments(self.spread(node.args, values))
            for keyword, value in zip(node.keywords, values[len(given) :], strict=True):
                named = {keyword.arg: value} if keyword.arg else self.keywords_in(value)
                if named.keys() & arguments.named.keys():
                    raise Unsupported(reasons.WOULD_RAISE, "an argument is given twice")
                arguments.named.update(named)
            self.subject = subject
            return self.invoke(callee, arguments)

        return self.attempt(node, [*head, *operands], write)

    def invoke(self, callee: Value, arguments: Arguments) -> Value:
        thing = held(callee)
        if not isinstance(callee, Constant):
            return self.by_member(lambda member: self._invoke_member(member, arguments), callee)
        if isinstance(thing, Closure):
            return self.call_closure(thing, arguments)
        if isinstance(thing, Partial):
            given = thing.arguments
            return self.invoke(
                thing.function, Arguments(given.positional + arguments.positional, given.named | arguments.named)
            )
        if isinstance(thing, Method):
            if thing.function:
                return self.invoke(thing.function, arguments.after(thing.owner))
            return self.by_member(lambda owner: self.builtin_method(owner, thing.name, arguments), thing.owner)
        cls = self.class_of(callee)
        if cls is types.FunctionType and (isinstance(thing, Outside) or self.is_inlined(thing)):
            return self.call_function(callee, arguments)
        if cls is functools.partial:
            function, bound, named = (
                self.observe(thing.path.then("field", each)) for each in ("func", "args", "keywords")
            )
            return self.invoke(
                self.make(Partial(function, Arguments(self.items(bound), self.keywords_in(named)))), arguments
            )
        if issubclass(cls, Transparent):
            return self.invoke(self.attribute(callee, "function"), arguments)
        if is_virtual(thing) and type(class_attribute(cls, "__call__")) is types.FunctionType:
            return self.invoke(self.from_class(callee, "__call__", cls.__mro__), arguments)
        if is_virtual(thing):
            raise Unsupported(reasons.UNKNOWN_CALL, self.subject)
        if isinstance(thing, type) and self.can_instantiate(thing):
            instance = self.make(Instance(thing))
            self.invoke(self.attribute(instance, "__init__"), arguments)
            return instance
        return self.call_library(thing, arguments)

    def _invoke_member(self, member: Value, arguments: Arguments) -> Value:
        if not isinstance(member, Constant):
            raise Unsupported(reasons.WOULD_RAISE, f"{member.type} is not callable")
        return self.invoke(member, arguments)

    def can_instantiate(self, cls: type) -> bool:
        """Say whether an instance is no more than the attributes that its `__init__` assigns."""
        is_plain = all(class_attribute(cls, name) is vars(object)[name] for name in ("__new__", "__setattr__"))
        has_extras = any(class_attribute(cls, name) is not MISSING for name in ("__del__", "__slots__"))
        initialiser = class_attribute(cls, "__init__")
        is_python = type(initialiser) is types.FunctionType and (
            not self.is_unchanging(initialiser) or self.is_inlined(initialiser)
        )
        return type(cls) is type and is_plain and not has_extras and (is_python or initialiser is object.__init__)

    def builtin_method(self, owner: Value, name: str, arguments: Arguments) -> Value:
        if name == "__init__" and not arguments.positional and not arguments.named:
            return constant(None)
        if (result := self.container_method(owner, name, arguments)) is not None:
            return result
        if name in METHODS and is_numeric(owner.type) and not getattr(owner.type, "is_python", False):
            return self.call_primitive(METHODS[name], self.plain(arguments).after(owner), name)
        if type(held(owner)) in (str, tuple) or isinstance(held(owner), np.dtype):
            return self.call_now(getattr(held(owner), name), arguments)
        raise Unsupported(reasons.UNKNOWN_CALL, self.subject)

    def plain(self, arguments: Arguments) -> Arguments:
        named = {name: self.as_data(value) for name, value in arguments.named.items()}
        return Arguments([*map(self.as_data, arguments.positional)], named)

    def call_now(self, function: Callable[..., Any], arguments: Arguments) -> Value:
        """Fold a call of a pure function."""
        try:
            positional = [*map(self.evaluate, arguments.positional)]
            named = {name: self.evaluate(value) for name, value in arguments.named.items()}
        except Unsupported:
            raise Unsupported(reasons.UNKNOWN_CALL, self.subject) from None
        return self.lift(self.fold(functools.partial(function, *positional, **named)))
