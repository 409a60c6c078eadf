"""`grad`, `jvp`, `vmap` and their kin. These functions are compiled too when a graph calls them."""

import functools
from collections.abc import Callable
from typing import Any

from graphmagic.tensors.calling import GraphCallable
from graphmagic.tensors.intrinsics import EVERY_INPUT, EVERY_NUMBER, Intrinsic, intrinsic


class _Derivative(GraphCallable):
    is_second_run = False  # The function has already run on these arguments.

    def __init__(self, function: Any, has_aux: bool) -> None:
        if not callable(function):
            raise TypeError(f"only a function or a Cell can be differentiated, not {type(function).__name__}")
        self.function, self.has_aux = function, has_aux


class Differentiated(_Derivative):
    """`positions` is an int, a tuple of ints, EVERY_INPUT or None. A `seeded` one takes a last argument."""

    kind = Intrinsic.GRAD
    with_ids = False

    def __init__(
        self, function: Any, positions: object, weights: Any, has_aux: bool, with_value: bool, seeded: bool
    ) -> None:
        super().__init__(function, has_aux)
        if positions is None and weights is None:
            raise ValueError("grad_position and weights cannot both be None")
        self.positions, self.weights, self.with_value, self.seeded = positions, weights, with_value, seeded


class Pushed(_Derivative):
    """Takes the function's arguments and then their tangents, and gives `(outputs, tangents)`."""

    kind = Intrinsic.JVP


class Jacobian(_Derivative):
    kind = Intrinsic.JACOBIAN

    def __init__(self, function: Any, positions: object, has_aux: bool, is_forward: bool) -> None:
        super().__init__(function, has_aux)
        if positions is None:
            raise ValueError("grad_position cannot be None")
        self.positions, self.is_forward = positions, is_forward


class Vectorized(GraphCallable):
    kind = Intrinsic.VMAP

    def __init__(self, function: Any, in_axes: object, out_axes: Any) -> None:
        if not callable(function):
            raise TypeError(f"vmap takes a function or a Cell, not {type(function).__name__}")
        self.function, self.in_axes, self.out_axes = function, in_axes, out_axes


def grad(
    fn: Callable[..., object],
    grad_position: object = 0,
    weights: object = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Differentiated:
    """Return a function that gives the gradient of the sum of `fn`'s outputs.

    It is for the arguments at `grad_position`, for the Parameters in `weights`, or a pair of both. With `has_aux`,
    only the first output is differentiated, and the function gives `(gradient, other_outputs)`. With `return_ids`,
    each gradient is paired with its argument's position or its Parameter's name.
    """
    differentiated = Differentiated(fn, grad_position, weights, has_aux, False, False)
    differentiated.with_ids = return_ids
    return differentiated


def value_and_grad(
    fn: Callable[..., object],
    grad_position: object = 0,
    weights: object = None,
    has_aux: bool = False,
    return_ids: bool = False,
) -> Differentiated:
    """As `grad`, but the function gives `(outputs, gradient)`."""
    differentiated = grad(fn, grad_position, weights, has_aux, return_ids)
    differentiated.with_value = True
    return differentiated


def _with_ids_flat(gradients: Any) -> list[Any]:
    if len(gradients) == 2 and isinstance(gradients[0], (int, str)):
        return [gradients]
    return [pair for each in gradients for pair in _with_ids_flat(each)]


def get_grad(gradients: Any, identifier: Any) -> Any:
    """Return one gradient from what `return_ids` gives, by its argument's position or by its Parameter."""
    wanted = identifier if isinstance(identifier, int) else identifier.name
    for name, gradient in _with_ids_flat(gradients):
        if name == wanted:
            return gradient
    raise ValueError(f"there is no gradient for {wanted!r}")


def _as_tuple(inputs: Any) -> tuple[Any, ...]:
    return tuple(inputs) if isinstance(inputs, (tuple, list)) else (inputs,)


def _with_aux(outputs: Any, derivative: object, has_aux: bool) -> tuple[Any, ...]:
    if not has_aux:
        return outputs, derivative
    if not isinstance(outputs, (tuple, list)) or len(outputs) < 2:
        raise ValueError("with has_aux, the function must give a tuple of at least two outputs")
    return outputs[0], derivative, outputs[1] if len(outputs) == 2 else tuple(outputs[1:])


def jvp(fn: Callable[..., object], inputs: Any, v: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fn`'s outputs and their derivatives along `v`, and with `has_aux` the outputs after the first.

    `inputs` and `v` are each one array, or a tuple with one for each argument.
    """
    outputs, tangents = Pushed(fn, has_aux)(*_as_tuple(inputs), _as_tuple(v))
    return _with_aux(outputs, tangents, has_aux)


def _push(pushed: Pushed, inputs: tuple[Any, ...], *v: object) -> Any:
    return pushed(*inputs, v)[1]


def linearize(fn: Callable[..., object], inputs: Any) -> tuple[Any, Callable[..., Any]]:
    """Return `fn`'s outputs, and a function from `v` to their derivatives along it."""
    pushed = Pushed(fn, False)
    pushed.is_second_run = True
    return fn(*_as_tuple(inputs)), functools.partial(_push, pushed, _as_tuple(inputs))


def _pull(pulled: Differentiated, inputs: tuple[Any, ...], *v: object) -> Any:
    gradients = pulled(*inputs, v)
    return gradients[0] if pulled.has_aux else gradients


def vjp(fn: Callable[..., object], *inputs: Any, weights: object = None, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fn`'s outputs, and a function from their cotangents to a tuple of those of the inputs.

    With `weights`, that function gives `(inputs, weights)`. With `has_aux`, the outputs after the first come last.
    """
    pulled = Differentiated(fn, EVERY_NUMBER, weights, has_aux, False, True)
    pulled.is_second_run = True
    return _with_aux(fn(*inputs), functools.partial(_pull, pulled, inputs), has_aux)


def jacfwd(fn: Callable[..., object], grad_position: object = 0, has_aux: bool = False) -> Jacobian:
    """Return a function that gives `fn`'s Jacobian, by forward mode. It suits few inputs and many outputs.

    Each block has the axes of an output and then those of an input. Several outputs give a tuple, and several
    positions give a tuple within that.
    """
    return Jacobian(fn, grad_position, has_aux, True)


def jacrev(fn: Callable[..., object], grad_position: object = 0, has_aux: bool = False) -> Jacobian:
    """As `jacfwd`, by reverse mode. It suits many inputs and few outputs."""
    return Jacobian(fn, grad_position, has_aux, False)


class custom_vjp:
    """Decorates a function whose gradient `defbwd` gives."""

    bprop: Callable[..., object] | None = None

    def __init__(self, fn: Callable[..., object]) -> None:
        if not callable(fn):
            raise TypeError(f"custom_vjp takes a function, not {type(fn).__name__}")
        self.function = fn

    def defbwd(self, bwd: Callable[..., object]) -> Callable[..., object]:
        """`bwd(*inputs, out, dout)` gives a tuple with the gradient of each input."""
        self.bprop = bwd
        return bwd

    @intrinsic(Intrinsic.CALL_CUSTOM)
    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        return self.function(*arguments, **keywords)


class GradOperation:
    """Makes gradient functions: for the first input, for all (`get_all`), or for weights (`get_by_list`)."""

    def __init__(self, get_all: bool = False, get_by_list: bool = False, sens_param: bool = False) -> None:
        self.get_all, self.get_by_list, self.sens_param = get_all, get_by_list, sens_param

    def __call__(self, fn: Callable[..., object], weights: object = None) -> Differentiated:
        if not self.get_by_list:
            return Differentiated(fn, EVERY_INPUT if self.get_all else 0, None, False, False, self.sens_param)
        weights = () if weights is None else weights
        return Differentiated(fn, EVERY_INPUT if self.get_all else None, weights, False, False, self.sens_param)


def vmap(fn: Callable[..., object], in_axes: object = 0, out_axes: object = 0) -> Vectorized:
    """Return a function that maps `fn` over an axis of its arguments, in whole-array operations.

    Each of `in_axes` and `out_axes` is an axis, None for no axis, or a tuple with one of those for each item.
    """
    return Vectorized(fn, in_axes, out_axes)
