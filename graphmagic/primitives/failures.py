"""Raising an exception, as a primitive, since the value form has no Python in it."""

import builtins
from typing import Any

import numpy as np

from graphmagic.ir.types import NONE
from graphmagic.primitives.batches import Batched, first_batched, repeated
from graphmagic.primitives.symbols import call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def builtin_exception(name: str) -> type[Exception] | None:
    found = getattr(builtins, name, None)
    return found if isinstance(found, type) and issubclass(found, Exception) else None


def require(condition: object, *shown: object, error: str, message: str) -> None:
    """Raise the built-in exception named `error` unless `condition`. Each of `shown` replaces a `{}` in the message."""
    if not condition:
        first, *rest = message.split("{}", len(shown))
        text = first + "".join(f"{value}{after}" for value, after in zip(shown, rest, strict=False))
        raise (builtin_exception(error) or RuntimeError)(text)


def _require_of_all(condition: object, *shown: object, **options: Any) -> None:
    batched = first_batched([condition, shown])
    conditions = repeated(condition, batched)
    culprit = np.argmin(conditions)
    values = [value.array[culprit] if isinstance(value, Batched) else value for value in shown]
    call(REQUIRE, call(bool, conditions[culprit]), *values, **options)


REQUIRE = define(
    Primitive(
        "require", evaluate=require, signature=Signature("*", "", "error message"), infer=lambda *values, **text: NONE
    ),
    require,
)
add_rules(REQUIRE, batch=_require_of_all)
