"""Calls: finds out what is called, and hands it to the inliner, a method or a library rule."""

import ast
import functools
import types

import numpy as np

from graphmagic.frontend.core import call_table
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import ExpressionHandlers
from graphmagic.frontend.partial_eval.attributes import from_class
from graphmagic.frontend.partial_eval.containers import all_items
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.expressions import keywords_in, spread
from graphmagic.frontend.partial_eval.inlining import call_closure, call_function
from graphmagic.frontend.partial_eval.inputs import is_unchanging, observe
from graphmagic.frontend.partial_eval.library_calls import call_library, call_now, plain
from graphmagic.frontend.partial_eval.subscripts import container_method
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
from graphmagic.ir.types import ConstantType
from graphmagic.primitives.inference import constant


def _call(builder: Evaluator, node: ast.Call) -> Value:
    function = node.func
    head = builder.operands(function.value if isinstance(function, ast.Attribute) else function)
    subject = " ".join(builder.span_of(function).text.split()) if not builder.activation.site else ast.unparse(function)
    callee: Value | Unsupported = head[0][1]
    if isinstance(function, ast.Attribute):
        try:
            callee = builder.attribute(head[0][1], function.attr)
        except Unsupported as problem:
            is_unknown = problem.reason is reasons.ATTRIBUTE
            callee = Unsupported(reasons.UNKNOWN_CALL, subject) if is_unknown else problem.anew()
    given = [each.value if isinstance(each, ast.Starred) else each for each in node.args]
    operands = builder.operands(*given, *(keyword.value for keyword in node.keywords))

    def write(_: Value, *values: Value) -> Value:
        if isinstance(callee, Unsupported):
            raise callee.anew()
        arguments = Arguments(spread(builder, node.args, values))
        for keyword, value in zip(node.keywords, values[len(given) :], strict=True):
            named = {keyword.arg: value} if keyword.arg else keywords_in(builder, value)
            if named.keys() & arguments.named.keys():
                raise Unsupported(reasons.WOULD_RAISE, "an argument is given twice")
            arguments.named.update(named)
        builder.subject = subject
        return builder.invoke(callee, arguments)

    return builder.attempt(node, [*head, *operands], write)


def invoke(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    thing = held(callee)
    if not isinstance(callee, Constant):
        return builder.by_member(lambda member: _invoke_member(builder, member, arguments), callee)
    if isinstance(thing, Closure):
        return call_closure(builder, thing, arguments)
    if isinstance(thing, Partial):
        given = thing.arguments
        return builder.invoke(
            thing.function, Arguments(given.positional + arguments.positional, given.named | arguments.named)
        )
    if isinstance(thing, Method):
        if thing.function:
            return builder.invoke(thing.function, arguments.after(thing.owner))
        return builder.by_member(lambda owner: _builtin_method(builder, owner, thing.name, arguments), thing.owner)
    cls = builder.class_of(callee)
    if cls is types.FunctionType and (isinstance(thing, Outside) or builder.extension.inlines(builder, thing)):
        return call_function(builder, callee, arguments)
    if cls is functools.partial:
        function, bound, named = (
            observe(builder, thing.path.then("field", each)) for each in ("func", "args", "keywords")
        )
        return builder.invoke(
            builder.make(Partial(function, Arguments(all_items(builder, bound), keywords_in(builder, named)))),
            arguments,
        )
    if issubclass(cls, Transparent):
        return builder.invoke(builder.attribute(callee, "function"), arguments)
    if is_virtual(thing) and type(class_attribute(cls, "__call__")) is types.FunctionType:
        return builder.invoke(from_class(builder, callee, "__call__", cls.__mro__), arguments)
    if is_virtual(thing):
        raise Unsupported(reasons.UNKNOWN_CALL, builder.subject)
    if isinstance(thing, type) and _can_instantiate(builder, thing):
        instance = builder.make(Instance(thing))
        builder.invoke(builder.attribute(instance, "__init__"), arguments)
        return instance
    return builder.extension.call(builder, thing, arguments) or call_library(builder, thing, arguments)


def _invoke_member(builder: Evaluator, member: Value, arguments: Arguments) -> Value:
    if not isinstance(member, Constant):
        raise Unsupported(reasons.WOULD_RAISE, f"{member.type} is not callable")
    return builder.invoke(member, arguments)


def _can_instantiate(builder: Evaluator, cls: type) -> bool:
    """Say whether an instance is no more than the attributes that its `__init__` assigns."""
    if (verdict := builder.extension.instantiates(cls)) is not None:
        return verdict
    is_plain = all(class_attribute(cls, name) is vars(object)[name] for name in ("__new__", "__setattr__"))
    has_extras = any(class_attribute(cls, name) is not MISSING for name in ("__del__", "__slots__"))
    initialiser = class_attribute(cls, "__init__")
    is_python = type(initialiser) is types.FunctionType and (
        not is_unchanging(initialiser) or builder.extension.inlines(builder, initialiser)
    )
    return type(cls) is type and is_plain and not has_extras and (bool(is_python) or initialiser is object.__init__)


def _builtin_method(builder: Evaluator, owner: Value, name: str, arguments: Arguments) -> Value:
    if extended := builder.extension.call_method(builder, owner, name, arguments):
        return extended
    if name == "__init__" and not arguments.positional and not arguments.named:
        return constant(None)
    if (result := container_method(builder, owner, name, arguments)) is not None:
        return result
    if rule := call_table.method_rule(owner.type, name):
        subject = builder.subject if isinstance(owner.type, ConstantType) else name
        return rule(builder, plain(builder, arguments).after(owner), subject)
    if type(held(owner)) in (str, tuple) or isinstance(held(owner), np.dtype):
        return call_now(builder, getattr(held(owner), name), arguments)
    raise Unsupported(reasons.UNKNOWN_CALL, builder.subject)


EXPRESSIONS: ExpressionHandlers = {ast.Call: _call}
