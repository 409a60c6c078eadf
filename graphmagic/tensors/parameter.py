"""Parameter: a Tensor that `+=` and assignment update in place."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from graphmagic.tensors.table import unwrap
from graphmagic.tensors.tensor import Tensor, from_data, new_data

UNNAMED = "Parameter"
IN_PLACE = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")

# A graph only holds a Parameter's array. This finds the Parameter again.
_BY_ARRAY: "weakref.WeakValueDictionary[int, Parameter]" = weakref.WeakValueDictionary()


class Parameter(Tensor):
    """A weight of a network. It copies `default_input`, and keeps that shape and dtype."""

    def __init__(self, default_input: object, name: str | None = None, requires_grad: bool = True) -> None:
        self._data = new_data(default_input)
        self.name, self.requires_grad = name or UNNAMED, requires_grad
        _BY_ARRAY[id(self._data)] = self

    @property
    def data(self) -> "Parameter":
        return self

    def set_data(self, data: Any) -> "Parameter":
        if np.ndim(data) and np.shape(data) != self.shape:
            raise ValueError(f"{self.name} has shape {self.shape}, and cannot take data of shape {np.shape(data)}")
        return assign(self, data)

    def clone(self) -> "Parameter":
        return Parameter(self, self.name, self.requires_grad)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self.name, self.requires_grad)

    def __repr__(self) -> str:
        return (
            f"Parameter(name={self.name}, shape={self.shape}, dtype={self.dtype}, requires_grad={self.requires_grad})"
        )


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of Parameters, such as the weights to differentiate for."""

    def __new__(cls, iterable: Iterable[Parameter] = ()) -> "ParameterTuple":
        parameters = super().__new__(cls, iterable)
        for each in parameters:
            if not isinstance(each, Parameter):
                raise TypeError(f"a ParameterTuple holds Parameters, not {type(each).__name__}")
        return parameters


def assign(variable: object, value: object) -> Any:
    """Write a value, cast to the Parameter's dtype, into a Parameter, and return the Parameter."""
    if not isinstance(variable, Tensor):
        raise TypeError(f"assign updates a Parameter, not {type(variable).__name__}")
    variable._data[...] = unwrap(value)
    return variable


def parameter_of(data: np.ndarray) -> Tensor:
    """Return the Parameter that owns an array, or else a plain Tensor."""
    owner = _BY_ARRAY.get(id(data))
    return from_data(data) if owner is None else owner


def _in_place(name: str) -> Callable[[Parameter, Any], Any]:
    def update(self: Parameter, other: Any) -> Any:
        result = getattr(self, f"__{name}__")(other)
        return result if result is NotImplemented else assign(self, result)

    return update


for _name in IN_PLACE:
    setattr(Parameter, f"__i{_name}__", _in_place(_name))
