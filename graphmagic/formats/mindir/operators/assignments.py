"""The operators that give a Parameter or a Tensor a new value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.elementwise import add, multiply, subtract
from graphmagic.formats.mindir.operators.operands import as_tensor, known_shape, require_tensor
from graphmagic.formats.mindir.operators.table import OPERATORS, Operator
from graphmagic.primitives.symbols import Array

# Each gives the new value of its first operand.
ASSIGNMENTS: dict[str, Operator] = {
    "Assign": lambda x, value: value,
    "AssignAdd": add,
    "AssignSub": subtract,
    **dict.fromkeys(("InplaceAddExt", "InplaceAddsExt"), OPERATORS["AddExt"]),
    **dict.fromkeys(("InplaceSubExt", "InplaceSubScalar"), OPERATORS["SubExt"]),
    **dict.fromkeys(("InplaceMul", "InplaceMuls"), multiply),
    **dict.fromkeys(("InplaceDiv", "InplaceDivs"), OPERATORS["Div"]),
    **dict.fromkeys(("InplaceFloorDivide", "InplaceFloorDivides"), OPERATORS["FloorDiv"]),
    **dict.fromkeys(("InplaceRemainderTensorTensor", "InplaceRemainderTensorScalar"), OPERATORS["FloorMod"]),
}


def assigned(name: str, target: Any, operands: Sequence[Any]) -> Array:
    value = as_tensor(require_tensor(target).writer, ASSIGNMENTS[name](target, *operands), target.dtype)
    if known_shape(value) == known_shape(target):
        return value
    return np.broadcast_to(value, target.shape) if target.ndim else value.reshape(())[()]
