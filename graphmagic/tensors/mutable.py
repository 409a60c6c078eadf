"""`mutable`: marks numbers and sequences as inputs of a graph, where they would be constants."""

from typing import Any

import numpy as np

from graphmagic.tensors.tensor import Tensor


class Mutable:
    plain: type
    has_dynamic_length = False


class MutableInt(Mutable, int):
    plain = int


class MutableFloat(Mutable, float):
    plain = float


class MutableTuple(Mutable, tuple[Any, ...]):
    plain = tuple


class MutableList(Mutable, list[Any]):
    plain = list


class DynamicTuple(MutableTuple):
    has_dynamic_length = True


class DynamicList(MutableList):
    has_dynamic_length = True


def holds_numbers(sequence: Any) -> bool:
    """Say whether a graph can hold a sequence of any length as one array."""
    return all(isinstance(item, int | float) and type(item) is not bool for item in sequence)


def mutable(input_data: object, dynamic_len: bool = False) -> Any:
    """Return an equal value for which one compiled graph serves every number, and with `dynamic_len` every length."""
    if isinstance(input_data, tuple | list):
        items = [mutable(item) for item in input_data]
        if dynamic_len and len({(type(item), getattr(item, "dtype", None), np.shape(item)) for item in items}) > 1:
            raise TypeError("with dynamic_len, all items must have one type and shape")
        classes = (MutableTuple, DynamicTuple) if isinstance(input_data, tuple) else (MutableList, DynamicList)
        return classes[bool(dynamic_len)](input_data)
    if dynamic_len:
        raise TypeError(f"dynamic_len needs a tuple or a list, not {type(input_data).__name__}")
    if isinstance(input_data, dict):
        return {key: mutable(value) for key, value in input_data.items()}
    if isinstance(input_data, Tensor | bool | np.generic | np.ndarray):
        return input_data
    if isinstance(input_data, int | float):
        return MutableInt(input_data) if isinstance(input_data, int) else MutableFloat(input_data)
    raise TypeError(
        f"mutable takes numbers, Tensors, and tuples, lists and dicts of them, not {type(input_data).__name__}"
    )
