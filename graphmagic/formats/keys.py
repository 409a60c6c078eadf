"""NumPy's indexing, in the portable form. A key's items are tensors, slices of tensors, None and `...`."""

from typing import Any

from graphmagic.formats.errors import Missing
from graphmagic.formats.portable import INDEX, ONE, TRUTH, ZERO, PortableWriter, array_type, known, tensor
from graphmagic.ir.graph import Constant, Value


def _is_mask(item: object) -> bool:
    return isinstance(item, Value) and array_type(item).dtype == TRUTH


def _is_whole(item: object) -> bool:
    return item is ... or item == slice(None)


def columns(writer: PortableWriter, mask: Value) -> list[Value]:
    """Return what `np.nonzero` does."""
    positions = writer.argwhere(mask)
    return [writer.take(positions, tensor(axis, INDEX), 1) for axis in range(array_type(mask).ndim)]


def from_start(writer: PortableWriter, index: Value, x: Value, axis: int) -> Value:
    """Count a negative index from the start of its axis."""
    index = writer.cast(index, INDEX)
    if isinstance(index, Constant) and (index.value >= 0).all():
        return index
    is_negative = writer.elementwise("less", index, ZERO, dtype=TRUTH)
    return writer.where(is_negative, writer.elementwise("add", index, writer.size(x, axis)), index)


def _sliced(writer: PortableWriter, x: Value, axis: int, item: slice) -> Value:
    step = 1 if item.step is None else known(item.step)
    if not step:
        raise Missing("slice whose step is only known at run time")
    if (item.start, item.stop, step) == (None, None, 1):
        return x
    size = writer.size(x, axis)
    low, high = (ZERO, size) if step > 0 else (tensor(-1, INDEX), writer.elementwise("subtract", size, ONE))

    def clamped(bound: Value | None, default: Value) -> Value:
        if bound is None:
            return default
        return writer.elementwise(
            "minimum", writer.elementwise("maximum", from_start(writer, bound, x, axis), low), high
        )

    start, stop = clamped(item.start, low if step > 0 else high), clamped(item.stop, high if step > 0 else low)
    stop = writer.elementwise("maximum" if step > 0 else "minimum", start, stop)
    if step < 0:  # The formats differ from Python, and from each other, on where a backward slice ends.
        # Counted upwards, since onnxruntime turns `Gather` of a `Range` into such a slice.
        distances = writer.arange(ZERO, writer.elementwise("subtract", start, stop), tensor(-step, INDEX))
        return writer.take(x, writer.elementwise("subtract", start, distances), axis)
    first, last, shape = known(start), known(stop), list(array_type(x).shape)
    shape[axis] = None if first is None or last is None else len(range(first, last, step))
    return writer.step("slice", [x, start, stop], array_type(x).dtype, tuple(shape), axis=axis, stride=step)


def _without_masks(writer: PortableWriter, key: list[Any]) -> list[Any]:
    if any(_is_mask(item) and not array_type(item).ndim for item in key):
        raise Missing("index that is a single bool")
    return [part for item in key for part in (columns(writer, item) if _is_mask(item) else [item])]


def _coordinates(writer: PortableWriter, x: Value, indices: list[Value]) -> Value:
    """Broadcast indices into the first axes of `x` together, and stack them along a new last axis."""
    indices = [from_start(writer, index, x, axis) for axis, index in enumerate(indices)]
    if len(indices) > 1 and any(array_type(index).ndim for index in indices):
        total = indices[0]
        for index in indices[1:]:
            total = writer.elementwise("add", total, index)
        sizes = writer.sizes(total)
        indices = [writer.broadcast(index, sizes) for index in indices]
    return writer.stack(indices, array_type(indices[0]).ndim)


def read(writer: PortableWriter, x: Value, key: list[Any]) -> Value:
    key = _without_masks(writer, key)
    spare = array_type(x).ndim - sum(item is not None and item is not ... for item in key)
    picked: dict[int, Value] = {}
    axis = 0
    for item in key:
        if item is None:
            x = writer.expand(x, axis)
        elif isinstance(item, slice):
            x = _sliced(writer, x, axis, item)
        elif item is not ...:
            picked[axis] = item
        axis += spare if item is ... else 1
    arrays = [index for index in picked.values() if array_type(index).ndim]
    places = [place for place, item in enumerate(key) if isinstance(item, Value)]
    are_together = not places or places[-1] - places[0] == len(places) - 1
    if not arrays or (len(arrays) == 1 and are_together):
        for axis, index in reversed(picked.items()):
            x = writer.take(x, from_start(writer, index, x, axis), axis)
        return x
    x = writer.transpose(x, [*picked, *(axis for axis in range(array_type(x).ndim) if axis not in picked)])
    x = writer.gather(x, _coordinates(writer, x, list(picked.values())))
    # NumPy puts the picked axes where the indices stood if they stood together, and else first.
    gained, before = max(array_type(index).ndim for index in arrays), min(picked) if are_together else 0
    order = list(range(array_type(x).ndim))
    return writer.transpose(x, [*order[gained : gained + before], *order[:gained], *order[gained + before :]])


def write(writer: PortableWriter, x: Value, key: list[Any], value: Value, adds: bool) -> Value:
    """Return a copy of `x` with `value` put or added at `key`."""
    while key and _is_whole(key[-1]) and not any(item is ... for item in key[:-1]):
        key = key[:-1]
    rank, add = array_type(x).ndim, "logical_or" if array_type(x).dtype == bool else "add"
    if not key:
        value = _stretched(writer, value, writer.sizes(x))
        return writer.elementwise(add, x, value) if adds else value
    if len(key) == 1 and _is_mask(mask := key[0]) and array_type(value).ndim <= rank - array_type(mask).ndim:
        while array_type(mask).ndim < rank:
            mask = writer.expand(mask, array_type(mask).ndim)
        return writer.where(mask, writer.elementwise(add, x, value) if adds else value, x)
    sizes = writer.sizes(x)
    if all(isinstance(item, Value) for item in key):
        key = _without_masks(writer, key)
        indices = _coordinates(writer, x, key)
        value = _stretched(writer, value, [*writer.sizes(indices)[:-1], *sizes[len(key) :]])
        if array_type(indices).ndim == 1:
            indices, value = writer.expand(indices, 0), writer.expand(value, 0)
        return writer.scatter(x, indices, value, adds)
    # Any other key: number the elements, and see which numbers it reads.
    positions = read(writer, writer.reshape(writer.arange(ZERO, writer.product(sizes), ONE), sizes), key)
    value = writer.flatten(_stretched(writer, value, writer.sizes(positions)))
    return writer.reshape(
        writer.scatter(writer.flatten(x), writer.expand(writer.flatten(positions), 1), value, adds), sizes
    )


def _stretched(writer: PortableWriter, value: Value, sizes: list[Value]) -> Value:
    while array_type(value).ndim > len(sizes):  # Assignment drops leading axes of length 1.
        value = writer.squeeze(value, 0)
    return writer.broadcast(value, sizes)
