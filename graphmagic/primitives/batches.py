"""What batching rules are written with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.primitives.symbols import Array, Axes, call, map_parts, parts


class NoRule(Exception):
    """A rule does not cover these operands. The message says what it is that cannot be transformed."""


@dataclass(eq=False)
class Batched:
    """One operand for each example, along the first axis of `array`. `ndim` and `shape` describe one example."""

    array: Any

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def ndim(self) -> int:
        return self.array.ndim - 1

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.array.shape[1:]

    @property
    def count(self) -> Any:
        return call("dimension", self.array, axis=0)


Operand = Array | Batched


def first_batched(tree: Any) -> Batched | None:
    return next((part for part in parts(tree) if isinstance(part, Batched)), None)


def rank_of(operand: object) -> int:
    return getattr(operand, "ndim", 0)


def with_rank(operand: Any, rank: int) -> Any:
    """Return an operand in a form that broadcasts against a batch of examples of this rank."""
    if not isinstance(operand, Batched):
        return operand
    missing = tuple(range(1, 1 + rank - operand.ndim))
    return np.expand_dims(operand.array, missing) if missing else operand.array


def repeated(operand: Any, others: Any) -> Any:
    """Return an operand with a batch axis, which is as long as that of the batched ones among `others`."""
    if isinstance(operand, Batched):
        return operand.array
    batched = first_batched(others)
    assert batched
    array = call(np.asarray, operand, like=batched.array)
    return np.broadcast_to(array, (batched.count, *array.shape))


def elementwise(function: Callable[..., object]) -> Callable[..., object]:
    """Return the batching rule of a function that broadcasts its operands against each other."""

    def batch(*operands: object, **options: object) -> Any:
        rank = max(map(rank_of, operands))
        return function(*(with_rank(operand, rank) for operand in operands), **options)

    return batch


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    return tuple(range(rank)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, rank)


def shifted(axis: Axes, rank: int) -> tuple[int, ...]:
    """Return where an example's axes are in the batch."""
    return tuple(each + 1 for each in axes_of(axis, rank))


def flattened(operand: Batched) -> Batched:
    return operand if operand.ndim == 1 else Batched(operand.array.reshape((operand.count, product(operand.shape))))


def along_axis(function: Callable[..., object], default: int | None) -> Callable[..., Any]:
    """Return the batching rule of a function of one array, for which an `axis` of None means the flattened array."""

    def batch(a: Batched, axis: int | None = default, **options: Any) -> Any:
        a, axis = (flattened(a), 0) if axis is None else (a, axis)
        return function(a.array, axis=shifted(axis, a.ndim)[0], **options)

    return batch


def product(sizes: Sequence[Any]) -> Any:
    result = sizes[0] if sizes else 1
    for size in sizes[1:]:
        result = result * size
    return result


def permuted(array: Any, order: Sequence[int]) -> Array:
    return array if list(order) == sorted(order) else np.transpose(array, tuple(order))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def move_axis(array: Any, source: int, destination: int) -> Any:
    order = list(range(array.ndim))
    order.insert(destination % array.ndim, order.pop(source))
    return permuted(array, order)


def shared(sizes: Any) -> Any:
    """Return sizes as plain numbers. One that is batched must turn out the same for every example."""

    def one(size: Any) -> Any:
        if not isinstance(size, Batched):
            return size
        message = "vmap needs the same shapes for every example, but here a size differs between them"
        call("require", call(bool, np.all(size.array == size.array[0])), error="ValueError", message=message)
        return call(int, size.array[0])

    return map_parts(one, sizes)


def listed(given: Any) -> list[Any]:
    """For an argument that takes one number or several."""
    return list(given) if type(given) in (tuple, list) or np.ndim(given) else [given]


def sizes_of(shape: object) -> tuple[Any, ...]:
    return tuple(shared(shape)) if type(shape) in (tuple, list) else (shared(shape),)


def as_array(item: Any, like: object) -> Any:
    """Do what `np.asarray` does to a list, some of whose items may be `Batched`."""
    if isinstance(item, Batched):
        return item
    if first_batched(item):
        return Batched(np.stack([repeated(as_array(each, like), item) for each in item], axis=1))
    return call(np.asarray, item, like=like.array if isinstance(like, Batched) else like)


def arrays_in(sequence: Any, like: object = None) -> list[Any]:
    """Return the arrays that a function such as `np.stack` takes, from a tuple or from the rows of an array."""
    if isinstance(sequence, Batched):
        return [Batched(sequence.array[:, row]) for row in range(sequence.shape[0])]
    return [as_array(item, first_batched(sequence) or [like, sequence]) for item in sequence]


def take_along(array: Any, indices: Operand, axis: int) -> Array:
    """`np.take_along_axis`, as plain indexing."""
    rank = array.ndim
    grid = [call(np.arange, size, like=array)[(..., *[None] * (rank - 1 - at))] for at, size in enumerate(array.shape)]
    grid[axis] = indices
    return array[tuple(grid)]


def along(axis: int, item: object) -> tuple[Any, ...]:
    """Return the key that indexes one axis, which is not negative."""
    return (*[slice(None)] * axis, item)
