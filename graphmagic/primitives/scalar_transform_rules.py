"""Python's scalar operators, `math` and the numeric builtins take their `grad` and `vmap` rules from array twins."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.primitives import analytic  # noqa: F401  (The twins must have their own rules first.)
from graphmagic.primitives.batches import Batched, Operand, elementwise
from graphmagic.primitives.scalar_functions import CHOOSE, Conversion
from graphmagic.primitives.scalar_operators import Operator
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import PRIMITIVES, Primitive, add_rules

_RENAMED = {"pow": "float_power", "round": "rint", "not_": "logical_not"} | {
    name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh", "atan2")
}
_OWN_RULES = ("log", "hypot", "trunc", "min", "max", "sum", "divmod")


def _in_64_bits(twin: Primitive, dtype: type, *operands: object) -> object:
    """`math` computes on Python's numbers, whatever it is given."""
    return call(twin, *(each.astype(dtype, copy=False) if hasattr(each, "astype") else each for each in operands))


def _from_parts(real: Array, imaginary: Array) -> Array:
    """`real + imaginary * 1j` would turn an infinity into NaN."""
    result = np.empty(np.broadcast(real, imaginary).shape, complex)
    result.real, result.imag = real, imaginary
    return result


_COMPLEX: Primitive = Primitive("complex", evaluate=_from_parts, batch=elementwise(lambda *both: call(_COMPLEX, *both)))


def _to_int(x: Batched) -> Array:
    """A batch of Python's ints is held in 64 bits."""
    if not np.can_cast(x.dtype, np.int64):
        fits = call(bool, np.all(np.abs(x.array.astype(float)) < 2.0**63))
        call("require", fits, error="OverflowError", message="under vmap, `int` needs a finite number of 64 bits")
    return x.array


def _convert(x: Operand, *imaginary: Any) -> object:
    """The caller casts a batch to the result's dtype."""
    if not imaginary:
        return x
    return call(_COMPLEX, x, imaginary[0])


for _primitive in PRIMITIVES.values():
    _family, _, _name = _primitive.name.partition(".")
    _twin = PRIMITIVES.get(_RENAMED.get(_name, _name)) if _family in ("math", "builtin") else None
    if isinstance(_primitive, Operator):
        add_rules(_primitive, *_primitive.on_arrays.gradient, batch=_primitive.on_arrays.batch)
    elif isinstance(_primitive, Conversion):
        _keeps = _primitive.target.dtype.kind in "iuf" and _primitive.target.cls is not int  # That is a count.
        add_rules(_primitive, *[lambda g, *_: g] * _keeps, batch=elementwise(_convert))
    elif _twin and _name not in _OWN_RULES:
        _widened = functools.partial(_in_64_bits, _twin, np.int64 if _name in ("gcd", "lcm") else float)
        _batch = elementwise(_widened) if _family == "math" else _twin.batch
        add_rules(_primitive, *_twin.gradient, batch=_batch)


def _log(x: Array, *base: Any) -> Array:
    result = np.log(call(np.float64, x, like=base))
    return result / _log(*base) if base else result


def _extreme(reduce: Callable[[Array], Array], items: Array) -> Array:
    """No comparison with NaN holds, so it only wins if it comes first."""
    return reduce(np.where(items != items, items[0], items) if items.dtype.kind == "f" else items)


def _hypot(*sides: object) -> object:
    return functools.reduce(np.hypot, [call(np.float64, side) for side in sides], 0.0)


add_rules("to.int", batch=_to_int)
add_rules("as_element", composite=lambda x, dtype: x.astype(dtype))
add_rules("math.log", composite=_log)
add_rules("math.hypot", composite=_hypot)
add_rules("builtin.min", composite=functools.partial(_extreme, np.min))
add_rules("builtin.max", composite=functools.partial(_extreme, np.max))
add_rules("builtin.sum", composite=np.sum)
add_rules(
    CHOOSE,
    None,
    lambda g, out, test, *_: call(CHOOSE, test, g, g.dtype.type(0)),
    lambda g, out, test, *_: call(CHOOSE, test, g.dtype.type(0), g),
    batch=elementwise(np.where),
)
