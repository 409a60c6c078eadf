"""The arguments of a call, and how they are matched to the parameters of a Python function."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.writer import GraphWriter

# A default's key is the parameter's name if it is keyword-only, and else its position from the end.
FindDefault = Callable[[str, str | int], Value | None]


@dataclass
class Arguments:
    positional: list[Value]
    named: dict[str, Value] = field(default_factory=dict)

    def after(self, first: Value) -> "Arguments":
        return Arguments([first, *self.positional], self.named)


def bind(
    writer: GraphWriter, title: str, spec: ast.arguments, arguments: Arguments, default: FindDefault
) -> tuple[dict[str, Value], dict[str, Value]]:
    """Return the value of each parameter as Python would find it, and apart from those, what a `**` one collects."""
    positional = [each.arg for each in spec.posonlyargs + spec.args]
    keyword_only = [each.arg for each in spec.kwonlyargs]
    bound = dict(zip(positional, arguments.positional, strict=False))
    by_name = {*positional[len(spec.posonlyargs) :], *keyword_only}
    named = {name: value for name, value in arguments.named.items() if name in by_name}
    extra = arguments.positional[len(positional) :]
    others = {name: value for name, value in arguments.named.items() if name not in by_name}
    mismatch = f"the arguments do not fit {title}()"
    if (extra and not spec.vararg) or (others and not spec.kwarg) or named.keys() & bound.keys():
        raise Unsupported(reasons.WOULD_RAISE, mismatch)
    bound |= named
    for index, name in enumerate(positional + keyword_only):
        key = index - len(positional) if index < len(positional) else name
        if (value := bound.get(name) or default(name, key)) is None:
            raise Unsupported(reasons.WOULD_RAISE, mismatch)
        bound[name] = value
    if spec.vararg:
        bound[spec.vararg.arg] = writer.apply("tuple", *extra)
    return bound, others
