"""The portable form: the few operations that both formats have, on tensors alone, with every cast spelled out.

Every value has an ArrayType, a number's too. Sizes are int64 values, and indices are never negative.
Branches, loops and calls are the value form's.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.ir.graph import Constant, Operation, Value
from graphmagic.ir.types import ArrayType, Shape
from graphmagic.primitives.inference import broadcast
from graphmagic.primitives.writer import GraphWriter

INDEX = np.dtype(np.int64)
TRUTH = np.dtype(bool)


def tensor(data: Any, dtype: np.dtype | None = None) -> Constant:
    with np.errstate(all="ignore"):
        array = np.asarray(data, dtype)
    return Constant(ArrayType(array.dtype, array.shape), None, array)


ZERO, ONE = tensor(0, INDEX), tensor(1, INDEX)


def array_type(value: Value) -> ArrayType:
    assert isinstance(value.type, ArrayType)
    return value.type


def known(size: Value) -> int | None:
    return int(size.value) if isinstance(size, Constant) else None


def _shape(sizes: Sequence[Value]) -> Shape:
    return tuple(None if size == -1 else size for size in map(known, sizes))


def concatenated_shape(shapes: Sequence[Shape], axis: int) -> Shape:
    columns: list[Any] = list(zip(*shapes, strict=True))
    shape = [next((size for size in column if size is not None), None) for column in columns]
    shape[axis] = None if None in columns[axis] else sum(columns[axis])
    return tuple(shape)


class PortableWriter(GraphWriter):
    """A node's operation is only a name. Each format's writer has a method of that name."""

    def step(self, name: str, inputs: Sequence[Value], dtype: np.dtype, shape: Shape, /, **attributes: Any) -> Value:
        return self.emit(Operation(name), inputs, ArrayType(dtype, shape), **attributes).output

    def cast(self, x: Value, dtype: np.dtype) -> Value:
        if array_type(x).dtype == dtype:
            return x
        if isinstance(x, Constant):
            return tensor(x.value, dtype)
        return self.step("cast", [x], dtype, array_type(x).shape)

    def elementwise(self, name: str, *operands: Value, dtype: np.dtype | None = None) -> Value:
        """The operands have one dtype, which is also the result's unless `dtype` says otherwise."""
        numbers = [each.value for each in operands if isinstance(each, Constant) and each.value.dtype == INDEX]
        if len(numbers) == len(operands) and not any(number.ndim for number in numbers) and hasattr(np, name):
            with np.errstate(all="ignore"):
                return tensor(getattr(np, name)(*numbers))
        shape = broadcast([array_type(operand).shape for operand in operands])
        return self.step("elementwise", operands, dtype or array_type(operands[0]).dtype, shape, function=name)

    def where(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        if isinstance(condition, Constant) and not condition.value.ndim and chosen.type == otherwise.type:
            return chosen if condition.value else otherwise
        operands = [condition, chosen, otherwise]
        return self.step(
            "where", operands, array_type(chosen).dtype, broadcast([array_type(x).shape for x in operands])
        )

    def size(self, x: Value, axis: int) -> Value:
        size = array_type(x).shape[axis]
        return self.step("dimension", [x], INDEX, (), axis=axis) if size is None else tensor(size, INDEX)

    def sizes(self, x: Value) -> list[Value]:
        return [self.size(x, axis) for axis in range(array_type(x).ndim)]

    def product(self, sizes: Sequence[Value]) -> Value:
        result = sizes[0] if sizes else ONE
        for size in sizes[1:]:
            result = self.elementwise("multiply", result, size)
        return result

    def reshape(self, x: Value, sizes: Sequence[Value]) -> Value:
        """One size may be -1."""
        if isinstance(x, Constant) and all(isinstance(size, Constant) for size in sizes):
            return tensor(x.value.reshape([known(size) for size in sizes]))
        return self.step("reshape", [x, *sizes], array_type(x).dtype, _shape(sizes))

    def flatten(self, x: Value) -> Value:
        if array_type(x).ndim == 1:
            return x
        flat = self.reshape(x, [tensor(-1, INDEX)])
        flat.type = ArrayType(array_type(x).dtype, (array_type(x).size,))
        return flat

    def expand(self, x: Value, axis: int) -> Value:
        if isinstance(x, Constant):
            return tensor(np.expand_dims(x.value, axis))
        shape = array_type(x).shape
        return self.step("expand", [x], array_type(x).dtype, (*shape[:axis], 1, *shape[axis:]), axis=axis)

    def squeeze(self, x: Value, axis: int) -> Value:
        shape = array_type(x).shape
        return self.step("squeeze", [x], array_type(x).dtype, (*shape[:axis], *shape[axis + 1 :]), axis=axis)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        shape = tuple(array_type(x).shape[axis] for axis in order)
        return self.step("transpose", [x], array_type(x).dtype, shape, order=tuple(order))

    def broadcast(self, x: Value, sizes: Sequence[Value]) -> Value:
        shape = _shape(sizes)
        if None not in shape and shape == array_type(x).shape:
            return x
        return self.step("broadcast", [x, *sizes], array_type(x).dtype, shape)

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        if all(isinstance(part, Constant) for part in parts):
            return tensor(np.concatenate([part.value for part in parts if isinstance(part, Constant)], axis))
        shape = concatenated_shape([array_type(part).shape for part in parts], axis)
        return self.step("concatenate", parts, array_type(parts[0]).dtype, shape, axis=axis)

    def stack(self, parts: Sequence[Value], axis: int) -> Value:
        return self.concatenate([self.expand(part, axis) for part in parts], axis)

    def arange(self, start: Value, stop: Value, step: Value) -> Value:
        bounds: list[Any] = [known(start), known(stop), known(step)]
        return self.step("arange", [start, stop, step], INDEX, (None if None in bounds else len(range(*bounds)),))

    def take(self, x: Value, indices: Value, axis: int) -> Value:
        shape = array_type(x).shape
        taken = (*shape[:axis], *array_type(indices).shape, *shape[axis + 1 :])
        return self.step("take", [x, indices], array_type(x).dtype, taken, axis=axis)

    def gather(self, x: Value, indices: Value) -> Value:
        """The last axis of `indices` holds an index for each of the first axes of `x`."""
        *shape, depth = array_type(indices).shape
        return self.step("gather", [x, indices], array_type(x).dtype, (*shape, *array_type(x).shape[depth:]))

    def scatter(self, x: Value, indices: Value, updates: Value, adds: bool) -> Value:
        """The reverse of `gather`. `updates` has the full shape."""
        return self.step("scatter", [x, indices, updates], array_type(x).dtype, array_type(x).shape, adds=adds)

    def argwhere(self, mask: Value) -> Value:
        return self.step("argwhere", [mask], INDEX, (None, array_type(mask).ndim))
