"""The tensor operators, each as a function such as `ops.add` and as a class such as `ops.Add`."""

from typing import TYPE_CHECKING, Any

from graphmagic.ops.output import print_
from graphmagic.ops.updates import Assign, AssignAdd, AssignSub, Print, assign_add, assign_sub, depend
from graphmagic.tensors.parameter import assign
from graphmagic.tensors.sampling import rand, randn, standard_normal
from graphmagic.tensors.table import CLASSES, FUNCTIONS, Primitive
from graphmagic.tensors.transforming import GradOperation, grad, value_and_grad, vmap

_DERIVED = {**FUNCTIONS, **CLASSES, "print": print_}
globals().update(_DERIVED)

__all__ = [
    "Assign",
    "AssignAdd",
    "AssignSub",
    "GradOperation",
    "Primitive",
    "Print",
    "assign",
    "assign_add",
    "assign_sub",
    "depend",
    "grad",
    "print_",
    "rand",
    "randn",
    "standard_normal",
    "value_and_grad",
    "vmap",
]
__all__ += list(_DERIVED)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
