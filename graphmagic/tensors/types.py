"""The type that a Tensor has while its function is being compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.ir.types import ArrayType, ScalarType, merge
from graphmagic.tensors.parameter import Parameter, parameter_of
from graphmagic.tensors.tensor import Tensor, from_data


@dataclass(frozen=True)
class TensorType(Wrapper):
    """The data of a 0-d Tensor is a NumPy scalar, unless it is a Parameter. `is_parameter` is None if it may be one."""

    data: ArrayType | ScalarType
    is_parameter: bool | None = False

    def merged(self, other: Any) -> "TensorType | None":
        data: Any = merge(self.data, other.data)
        return data and TensorType(data, self.is_parameter if self.is_parameter == other.is_parameter else None)

    @property
    def python_class(self) -> type:
        return Parameter if self.is_parameter else Tensor

    def boxer(self) -> Callable[[Any], Any]:
        if isinstance(self.data, ScalarType):
            return _from_scalar
        return from_data if self.is_parameter is False else parameter_of

    def __str__(self) -> str:
        return f"{self.data.dtype}[]" if isinstance(self.data, ScalarType) else str(self.data)


def _from_scalar(scalar: np.generic) -> Tensor:
    return from_data(np.array(scalar))
