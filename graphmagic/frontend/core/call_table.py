"""The one table of the library calls that have a graph form. Both builders write from it, and the splitter asks it."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable

import numpy as np

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import Builder
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, ConstantType, ObjectType, ScalarType, Type
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import find_primitive
from graphmagic.primitives.library import ufunc_outer
from graphmagic.primitives.scattering import ADD_AT, INTO
from graphmagic.primitives.table import METHODS, Primitive

# It takes what the user wrote for the callee last, and raises `Unsupported` for arguments that it cannot follow.
Rule = Callable[[Builder, Arguments, str], Value]


def function_rule(function: object) -> Rule | None:
    primitive = find_primitive(function)
    if type(function) is np.ufunc and isinstance(primitive, Elementwise) and function.nout == 1:
        return functools.partial(_call_ufunc, function, primitive)
    return functools.partial(_call_function, function, primitive) if primitive else None


def method_rule(owner: Type, name: str) -> Rule | None:
    """The rule takes the owner as its first argument."""
    if isinstance(owner, ConstantType):
        primitive = find_primitive(owner.value)
        if name == "outer" and isinstance(primitive, Elementwise):
            return functools.partial(_outer, primitive)
        return _add_at if name == "at" and owner.value is np.add else None
    if name in METHODS and owner == UNKNOWN:
        return functools.partial(call_primitive, METHODS[name])
    if name in METHODS and all(_has_array_method(each, name) for each in owner.members):
        return functools.partial(_call_function, getattr(np.ndarray, name), METHODS[name])
    return None


def call_primitive(primitive: Primitive, builder: Builder, arguments: Arguments, subject: str) -> Value:
    inputs, options = primitive.signature.bind(arguments.positional, arguments.named, subject)
    attributes = {}
    for name, value in options.items():
        if (pinned := builder.pin(value)) is None or not _is_plain_option(pinned):
            raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
        attributes[name] = pinned.value
    return builder.apply(primitive, *inputs, **attributes)


def _call_function(
    function: object, primitive: Primitive, builder: Builder, arguments: Arguments, subject: str
) -> Value:
    if arguments.named and not _takes_keywords(function, primitive, arguments.named):
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
    return call_primitive(primitive, builder, arguments, subject)


def _call_ufunc(ufunc: np.ufunc, primitive: Elementwise, builder: Builder, arguments: Arguments, subject: str) -> Value:
    operands = [*arguments.positional, *arguments.named.values()]
    if len(operands) != ufunc.nin + 1 or not arguments.named.keys() <= {"out"}:
        return _call_function(ufunc, primitive, builder, arguments, subject)
    builder.apply(INTO, operands[-1], *operands[:-1], ufunc=primitive)
    return operands[-1]


def _outer(ufunc: Elementwise, builder: Builder, arguments: Arguments, subject: str) -> Value:
    return ufunc_outer(builder, ufunc, *_operands_of_method(arguments, 2, subject))


def _add_at(builder: Builder, arguments: Arguments, subject: str) -> Value:
    return builder.apply(ADD_AT, *_operands_of_method(arguments, 3, subject))


def _operands_of_method(arguments: Arguments, count: int, subject: str) -> list[Value]:
    if len(arguments.positional) != 1 + count or arguments.named:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, subject)
    return arguments.positional[1:]


def _has_array_method(type_: Type, name: str) -> bool:
    if isinstance(type_, ScalarType):
        return not type_.is_python and hasattr(type_.cls, name)
    return isinstance(type_, ArrayType)


def _is_plain_option(option: Constant) -> bool:
    """The user's own object or class could mean something else next time."""
    is_foreign_class = isinstance(option.value, type) and option.value.__module__ not in ("builtins", "numpy")
    return not isinstance(option.type, ObjectType) and not is_foreign_class


def _takes_keywords(function: object, primitive: Primitive, names: Iterable[str]) -> bool:
    """A primitive names all its operands, but the real function may take some only by position."""
    options = f"{primitive.signature.options} {primitive.signature.keywords}".split()
    known = _parameters(function)
    return all(known.get(name, name in options) for name in names)


@functools.cache
def _parameters(function: Callable[..., object]) -> dict[str, bool]:
    """Say for each whether it can be given by name. Older NumPy only states that in the docstring."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        heading = (function.__doc__ or "").strip().partition("\n\n")[0]
        return dict.fromkeys(re.findall(r"[(, ](\w+)(?=[\[\],=)])", heading.rpartition("/")[2]), True)
    return {each.name: each.kind is not each.POSITIONAL_ONLY for each in parameters}
