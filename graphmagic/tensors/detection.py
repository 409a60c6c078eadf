"""Tells a function that works on Tensors from one on plain arrays, which `jit` compiles in another way."""

import gc
import itertools
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from graphmagic.frontend.source.definitions import Transparent, is_user_function, nested_code
from graphmagic.ir.places import cell_contents
from graphmagic.tensors.intrinsics import GraphOnly, Network
from graphmagic.tensors.mutable import Mutable
from graphmagic.tensors.table import Primitive
from graphmagic.tensors.tensor import Tensor, tensor

ITEMS_LOOKED_AT = 16
_TENSOR_OBJECTS = (Tensor, Network, Mutable, Primitive)
PLAIN = frozenset({np.ndarray, int, float, bool, str, np.float64, type(None)})
_TENSOR_MODULES = ("graphmagic.ops", "graphmagic.nn", "graphmagic.numpy", "mindspore")
_TENSOR_NAMES = frozenset({"Tensor", "tensor", "Parameter", "ops", "nn", "mutable"})


def holds_tensors(value: object, depth: int = 2) -> bool:
    if isinstance(value, _TENSOR_OBJECTS) or (type(value) is FunctionType and hasattr(value, "operator")):
        return True
    if not depth or type(value) in PLAIN:
        return False
    if isinstance(value, tuple | list):
        items: Any = value
    else:
        is_instance = type(value).__dictoffset__ and not isinstance(value, type | ModuleType)
        items = value.values() if type(value) is dict else _attributes(value) if is_instance else ()
    return any(holds_tensors(item, depth - 1) for item in itertools.islice(items, ITEMS_LOOKED_AT))


def _attributes(instance: object) -> Any:
    """`vars` would give the instance a dict, which slows down every later read of its attributes."""
    held = [each for each in gc.get_referents(instance) if each is not type(instance)]
    return held[0].values() if len(held) == 1 and type(held[0]) is dict else held


def mentions_tensors(function: FunctionType, seen: set[FunctionType] | None = None) -> bool:
    """Say whether a function, or one of the user's that it calls, names any part of the tensor API."""
    seen = set() if seen is None else seen
    seen.add(function)
    names = {name for code in (function.__code__, *nested_code(function.__code__)) for name in code.co_names}
    for value in [*map(function.__globals__.get, names), *map(cell_contents, function.__closure__ or ())]:
        value = vars(value).get("function") if isinstance(value, Transparent | GraphOnly) else value
        if isinstance(value, ModuleType):
            found = value.__name__.startswith(_TENSOR_MODULES) or (
                value.__name__ == "graphmagic" and names & _TENSOR_NAMES
            )
        elif isinstance(value, type):
            found = issubclass(value, _TENSOR_OBJECTS)
        elif is_user_function(value):
            found = value not in seen and mentions_tensors(value, seen)
        else:
            found = value is tensor or holds_tensors(value)
        if found:
            return True
    return False
