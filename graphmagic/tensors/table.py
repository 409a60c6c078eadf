"""The one table of tensor operators, from which `ops.f`, `ops.F()` and Tensor's methods are all made.

Each operator is written once, in NumPy. It runs on arrays when called eagerly, and on Symbols to write graph nodes.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np

from graphmagic.tensors.mutable import Mutable
from graphmagic.tensors.tensor import Tensor, from_data

FUNCTIONS: dict[str, Callable[..., Any]] = {}
CLASSES: dict[str, type["Primitive"]] = {}
OPERANDS = (Tensor, int, float, complex, np.ndarray, np.generic)
_CALLED_BY_NUMPY = ("all", "any", "max", "mean", "min", "prod", "std", "sum", "var")
_ARRAYS = (np.ndarray, np.generic)

Compute = TypeVar("Compute", bound=Callable[..., Any])


def unwrap(value: object) -> Any:
    """Return an argument as operators take it. A NumPy scalar counts as a Python number."""
    if isinstance(value, Tensor):
        return value._data
    if type(value) in (int, float):
        return value
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(unwrap, value))
    if isinstance(value, Mutable):
        return value.plain(value)
    return value.item() if isinstance(value, np.generic) else value


def wrap(result: object) -> Any:
    if isinstance(result, _ARRAYS):
        return from_data(result if result.ndim else np.array(result))  # type: ignore[arg-type]
    return tuple(map(wrap, result)) if isinstance(result, tuple | list) else result


class Primitive:
    """An operator in its class form. The constructor takes its options, and a call takes its operands."""

    compute: ClassVar[Callable[..., Any]]
    option_names: ClassVar[list[str]]

    def __init__(self, *positional: Any, **named: Any) -> None:
        options = dict(zip(self.option_names, positional, strict=False))
        if len(options) < len(positional) or not named.keys() <= set(self.option_names) - options.keys():
            raise TypeError(f"{type(self).__name__}() takes {', '.join(self.option_names) or 'no options'}")
        self.options = {
            name: tuple(value) if type(value) is list else value for name, value in (options | named).items()
        }

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        named = {name: unwrap(value) for name, value in keywords.items()}
        return wrap(type(self).compute(*map(unwrap, arguments), **named, **self.options))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.options.items())})"


def eager(compute: Callable[..., object]) -> Callable[..., Any]:
    @functools.wraps(compute)
    def function(*arguments: Any, **keywords: Any) -> Any:
        named = {name: unwrap(value) for name, value in keywords.items()} if keywords else keywords
        return wrap(compute(*map(unwrap, arguments), **named))

    vars(function)["operator"] = compute
    return function


def _method(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """`np.sum(tensor)` and its kin call the method with NumPy's own arguments, and get NumPy's answer."""

    @functools.wraps(function)
    def method(self: Tensor, /, *arguments: object, **keywords: object) -> Any:
        if "out" in keywords:
            return getattr(self.asnumpy(), name)(*arguments, **keywords)
        return function(self, *arguments, **keywords)

    return method if name in _CALLED_BY_NUMPY else function


def _special(compute: Callable[..., object], operands: tuple[type, ...]) -> Callable[..., Any]:
    def method(self: Tensor, other: Any) -> Any:
        return wrap(compute(self._data, unwrap(other))) if isinstance(other, operands) else NotImplemented

    vars(method)["operator"] = compute
    return method


def operator(
    classes: str = "", *, functions: str | None = None, methods: str | None = None, special: str = "", options: str = ""
) -> Callable[[Compute], Compute]:
    """Add an operator under each of its names. The function and the method are named after it by default.

    `options` are the arguments that the class form takes in its constructor. `special` is as in `__add__`.
    """

    def add(compute: Compute) -> Compute:
        function, own = eager(compute), compute.__name__.strip("_")
        names = (own if functions is None else functions).split()
        FUNCTIONS.update(dict.fromkeys(names, function))
        for name in names if methods is None else methods.split():
            setattr(Tensor, name, _method(function, name))
        for name in classes.split():
            members = {"compute": staticmethod(compute), "option_names": options.split(), "__doc__": compute.__doc__}
            CLASSES[name] = type(name, (Primitive,), {**members, "__module__": "graphmagic.ops"})
        if special and compute.__code__.co_argcount == 1:
            setattr(Tensor, f"__{special}__", function)
        elif special:
            operands = OPERANDS if special in ("eq", "ne") else (*OPERANDS, tuple, list)
            setattr(Tensor, f"__{special}__", _special(compute, operands))
            if hasattr(np.ndarray, f"__r{special}__"):
                setattr(Tensor, f"__r{special}__", _special(lambda x, y: compute(y, x), operands))
        return compute

    return add
