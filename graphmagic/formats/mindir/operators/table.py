"""The table of MindSpore's operators, and how one is applied."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.operands import without_0d
from graphmagic.primitives.writer import GraphWriter

Operator = Callable[..., Any]
OPERATORS: dict[str, Operator] = {}


def reads(names: str) -> Callable[[Operator], Operator]:
    """Add a function to the table, under each of these names."""

    def register(function: Operator) -> Operator:
        OPERATORS.update(dict.fromkeys(names.split(), function))
        return function

    return register


@functools.cache
def _parameters(function: Operator) -> list[str]:
    return list(inspect.signature(function).parameters)


def options_of(name: str) -> list[str]:
    return [each for each in _parameters(OPERATORS[name]) if each != "writer"] if name in OPERATORS else []


def apply_operator(writer: GraphWriter, name: str, operands: tuple[object, ...], options: dict[str, object]) -> object:
    function = OPERATORS[name]
    if any(isinstance(option, np.ndarray) for option in options.values()):
        raise TypeError("an option is a Tensor")
    named = {option: options[option] for option in options_of(name)[len(operands) :] if option in options}
    if "writer" in _parameters(function):
        named["writer"] = writer
    result = function(*operands, **named)
    return tuple(map(without_0d, result)) if type(result) is tuple else without_0d(result)
