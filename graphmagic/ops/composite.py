"""The operators that work on functions and on nested sequences. A graph compiles these from their source."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from graphmagic.tensors.tensor import Tensor

_NUMBERS = (bool, int, float)
_KINDS: dict[str, Any] = {
    **{"Tensor": Tensor, "Number": _NUMBERS, "Bool": bool, "Int": int, "Float": float, "String": str},
    **{"Tuple": tuple, "List": list, "Dictionary": dict, "None": type(None), "Function": object, "Object": object},
}


class MultitypeFuncGraph:
    """A function with a version for each list of argument types."""

    def __init__(self, name: str, read_value: bool = False) -> None:
        self.name = name
        self.versions: list[tuple[tuple[Any, ...], Callable[..., object]]] = []

    def register(self, *type_names: str) -> Callable[[Callable[..., object]], Callable[..., object]]:
        """Decorate the version for arguments of these types, such as "Tensor" and "Number"."""
        if unknown := [name for name in type_names if name not in _KINDS]:
            raise ValueError(f"there is no type {unknown[0]!r}; the names are {', '.join(_KINDS)}")

        def add(function: Callable[..., object]) -> Callable[..., object]:
            self.versions.append((tuple(_KINDS[name] for name in type_names), function))
            return function

        return add

    def __call__(self, *arguments: object) -> Any:
        for kinds, function in self.versions:
            if len(kinds) == len(arguments) and all(map(isinstance, arguments, kinds)):
                return function(*arguments)
        raise TypeError(f"{self.name} has no version for ({', '.join([type(x).__name__ for x in arguments])})")


class Map:
    """Applies a function to the matching items of tuples or lists. It is given to the constructor or comes first."""

    def __init__(self, ops: Callable[..., object] | None = None, reverse: bool = False) -> None:
        self.ops, self.reverse = ops, reverse

    def __call__(self, *arguments: Any) -> Any:
        if self.ops is None:
            return self.over(arguments[0], arguments[1:])
        return self.over(self.ops, arguments)

    def over(self, function: Callable[..., object], sequences: tuple[Any, ...]) -> Any:
        name, cls = type(self).__name__, tuple if isinstance(sequences[0], tuple) else list
        for each in sequences:
            if not isinstance(each, cls):
                raise TypeError(f"the types of arguments in {name} must be consistent: all tuples, or all lists")
            if len(each) != len(sequences[0]):
                raise ValueError(f"The {cls.__name__}s in {name} should have the same length")
        step = -1 if self.reverse else 1
        return cls([self.on_items(function, items) for items in list(zip(*sequences, strict=True))[::step]][::step])

    def on_items(self, function: Callable[..., object], items: tuple[object, ...]) -> object:
        return function(*items)


class HyperMap(Map):
    """As `Map`, and goes on into nested tuples and lists."""

    def over(self, function: Callable[..., object], sequences: tuple[Any, ...]) -> Any:
        return super().over(function, sequences) if isinstance(sequences[0], (tuple, list)) else function(*sequences)

    def on_items(self, function: Callable[..., object], items: tuple[object, ...]) -> object:
        return self.over(function, items)


class Partial:
    def __call__(self, function: Callable[..., object], *arguments: object) -> Callable[..., object]:
        return partial(function, *arguments)


def partial(function: Callable[..., object], *arguments: object) -> Callable[..., object]:
    return functools.partial(function, *arguments)


def make_tuple(*items: object) -> tuple[object, ...]:
    return items


def tuple_getitem(items: Sequence[object], index: int) -> object:
    return items[index]
