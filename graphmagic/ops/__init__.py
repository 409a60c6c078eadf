"""The tensor operators, each as a function such as `ops.add` and as a class such as `ops.Add`."""

from typing import TYPE_CHECKING, Any

from graphmagic.ops.composite import HyperMap, Map, MultitypeFuncGraph, Partial, make_tuple, partial, tuple_getitem
from graphmagic.ops.output import print_
from graphmagic.ops.stateful import batch_norm, dropout
from graphmagic.ops.updates import Assign, AssignAdd, AssignSub, Print, assign_add, assign_sub, depend
from graphmagic.tensors.parameter import assign
from graphmagic.tensors.sampling import rand, randn, standard_normal
from graphmagic.tensors.table import CLASSES, FUNCTIONS, Primitive
from graphmagic.tensors.transforming import (
    GradOperation,
    custom_vjp,
    get_grad,
    grad,
    jacfwd,
    jacrev,
    jvp,
    linearize,
    value_and_grad,
    vjp,
    vmap,
)

_DERIVED = {**FUNCTIONS, **CLASSES, "print": print_}
globals().update(_DERIVED)

__all__ = [
    "Assign",
    "AssignAdd",
    "AssignSub",
    "GradOperation",
    "HyperMap",
    "Map",
    "MultitypeFuncGraph",
    "Partial",
    "Primitive",
    "Print",
    "assign",
    "assign_add",
    "assign_sub",
    "batch_norm",
    "custom_vjp",
    "depend",
    "dropout",
    "get_grad",
    "grad",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "make_tuple",
    "partial",
    "print_",
    "rand",
    "randn",
    "standard_normal",
    "tuple_getitem",
    "value_and_grad",
    "vjp",
    "vmap",
]
__all__ += list(_DERIVED)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
