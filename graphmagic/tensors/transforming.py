"""`grad`, `value_and_grad`, `GradOperation` and `vmap`. These functions are compiled too when a graph calls them."""

from collections.abc import Callable
from typing import Any

from graphmagic.tensors.calling import GraphCallable
from graphmagic.tensors.intrinsics import EVERY_INPUT, Intrinsic


class Differentiated(GraphCallable):
    """`positions` is an int, a tuple of ints, EVERY_INPUT or None. A `seeded` one takes a last argument."""

    kind = Intrinsic.GRAD

    def __init__(
        self, function: Any, positions: object, weights: Any, has_aux: bool, with_value: bool, seeded: bool
    ) -> None:
        if not callable(function):
            raise TypeError(f"only a function or a Cell can be differentiated, not {type(function).__name__}")
        if positions is None and weights is None:
            raise ValueError("grad_position and weights cannot both be None")
        self.function, self.positions, self.weights = function, positions, weights
        self.has_aux, self.with_value, self.seeded = has_aux, with_value, seeded


class Vectorized(GraphCallable):
    kind = Intrinsic.VMAP

    def __init__(self, function: Any, in_axes: object, out_axes: Any) -> None:
        if not callable(function):
            raise TypeError(f"vmap takes a function or a Cell, not {type(function).__name__}")
        self.function, self.in_axes, self.out_axes = function, in_axes, out_axes


def grad(
    fn: Callable[..., object], grad_position: object = 0, weights: object = None, has_aux: bool = False
) -> Differentiated:
    """Return a function that gives the gradient of the sum of `fn`'s outputs.

    It is for the arguments at `grad_position`, for the Parameters in `weights`, or a pair of both. With `has_aux`,
    only the first output is differentiated, and the function gives `(gradient, other_outputs)`.
    """
    return Differentiated(fn, grad_position, weights, has_aux, False, False)


def value_and_grad(
    fn: Callable[..., object], grad_position: object = 0, weights: object = None, has_aux: bool = False
) -> Differentiated:
    """As `grad`, but the function gives `(outputs, gradient)`."""
    return Differentiated(fn, grad_position, weights, has_aux, True, False)


class GradOperation:
    """Makes gradient functions: for the first input, for all (`get_all`), or for weights (`get_by_list`)."""

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., object], weights: object = None) -> Differentiated:
        if not self.get_by_list:
            return Differentiated(fn, EVERY_INPUT if self.get_all else 0, None, False, False, self.sens_param)
        if weights is None:
            raise ValueError("with get_by_list, pass the weights after the function")
        return Differentiated(fn, EVERY_INPUT if self.get_all else None, weights, False, False, self.sens_param)


def vmap(fn: Callable[..., object], in_axes: object = 0, out_axes: object = 0) -> Vectorized:
    """Return a function that maps `fn` over an axis of its arguments, in whole-array operations.

    Each of `in_axes` and `out_axes` is an axis, None for no axis, or a tuple with one of those for each item.
    """
    return Vectorized(fn, in_axes, out_axes)
