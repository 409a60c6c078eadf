"""Convolution and pooling of images, which are laid out as (examples, channels, height, width).

Inside, the examples come last. Each place in a window is then one slice with long contiguous runs.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphmagic.primitives.symbols import Array, call
from graphmagic.tensors.dtypes import as_float, promote
from graphmagic.tensors.operators.shapes import like
from graphmagic.tensors.table import operator

PAD_MODES = ("same", "valid", "pad")
Pair = int | Sequence[int]


def pair(given: Any, name: str) -> tuple[int, int]:
    """Take one number, two, or four of which the first two are for the examples and the channels."""
    sizes = tuple(given)[-2:] if isinstance(given, tuple | list) and len(given) in (2, 4) else (given, given)
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ValueError(f"{name} must be a positive int or a pair of them, not {given!r}")
    return sizes


def margins(pad_mode: str, padding: Any) -> tuple[int, ...] | None:
    """Return the padding at the top, the bottom, the left and the right, or None for "same"."""
    given = tuple(padding) if isinstance(padding, tuple | list) else (padding,)
    if pad_mode.lower() not in PAD_MODES:
        raise ValueError(f"pad_mode must be one of {', '.join(PAD_MODES)}, not {pad_mode!r}")
    if len(given) not in (1, 2, 4) or not all(isinstance(each, int) and each >= 0 for each in given):
        raise ValueError(f"padding must be 1, 2 or 4 ints that are not negative, not {padding!r}")
    if any(given) and pad_mode.lower() != "pad":
        raise ValueError(f"padding needs pad_mode='pad', not {pad_mode!r}")
    return None if pad_mode.lower() == "same" else tuple(each for each in given for _ in range(4 // len(given)))


def _places(
    images: Array, kernel: Pair, stride: Pair, dilation: Pair, around: tuple[int, ...] | None, fill: float = 0
) -> list[Array]:
    """Return what each place in the window sees, as (channels, rows, columns, examples)."""
    if images.ndim != 4:
        raise ValueError(f"images must have 4 axes, for examples, channels, height and width, not {images.ndim}")
    widths, cuts = [], []
    settings = pair(kernel, "kernel_size"), pair(stride, "stride"), pair(dilation, "dilation")
    for axis, (size, count, step, gap) in enumerate(zip(images.shape[2:], *settings, strict=True)):
        reach = gap * (count - 1) + 1
        spare = call("builtin.max", (size - 1) // step * step + reach - size, 0)
        widths.append((spare // 2, spare - spare // 2) if around is None else around[2 * axis : 2 * axis + 2])
        starts = size + sum(widths[-1]) - reach + 1
        call("require", starts > 0, size, error="ValueError", message=f"a window of {reach} does not fit in {{}}")
        cuts.append([slice(place * gap, place * gap + starts, step) for place in range(count)])
    inner = np.transpose(images, (1, 2, 3, 0))
    if all(type(width) is int and not width for both in widths for width in both):
        inner = call(np.ascontiguousarray, inner)
    else:
        inner = call(np.pad, inner, ((0, 0), *widths, (0, 0)), constant_values=fill)
    return [inner[:, rows, columns] for rows in cuts[0] for columns in cuts[1]]


def _as_images(inner: Array) -> Array:
    return np.transpose(inner, (3, 0, 1, 2))


@operator(methods="")
def conv2d(
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Pair = 1,
    pad_mode: str = "valid",
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """`weight` is laid out as (output channels, input channels of a group, height, width)."""
    if weight.ndim != 4:
        raise ValueError(f"the weight must have 4 axes, not {weight.ndim}")
    input, weight = promote(input, weight)
    outputs, depth, *kernel = (size.__index__() for size in weight.shape)
    places = _places(input, kernel, stride, dilation, margins(pad_mode, padding))
    message = f"the weight is for {depth * groups} channels, but the images have {{}}"
    call("require", input.shape[1] == depth * groups, input.shape[1], error="ValueError", message=message)
    sizes, stack = places[0].shape[1:], (groups,) * (groups > 1)
    columns = np.stack(places, axis=1).reshape((*stack, depth * len(places), math.prod(sizes)))
    inner = (weight.reshape((*stack, outputs // groups, depth * len(places))) @ columns).reshape((outputs, *sizes))
    return _as_images(inner if bias is None else np.add(*promote(inner, bias.reshape((outputs, 1, 1, 1)))))


@operator("Conv2D", functions="", options="out_channel kernel_size mode pad_mode pad stride dilation group")
def _conv2d_class(
    x: Array,
    weight: Array,
    out_channel: int,
    kernel_size: Pair,
    mode: int = 1,
    pad: Pair = 0,
    group: int = 1,
    **rest: Any,
) -> Array:
    return conv2d(x, weight, padding=pad, groups=group, **rest)


@operator(methods="")
def max_pool2d(
    x: Array,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *,
    pad_mode: str = "pad",
) -> Array:
    """Of equal elements, the first gets the gradient."""
    lowest = -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    places = _places(x, kernel_size, stride or kernel_size, dilation, margins(pad_mode, padding), lowest)
    best = functools.reduce(lambda old, new: np.where((new > old) | (new != new), new, old), places)
    return _as_images(best if places[1:] else best.copy())


@operator(methods="")
def avg_pool2d(
    input_x: Array,
    kernel_size: Pair = 1,
    stride: Pair = 1,
    padding: Pair = 0,
    *,
    count_include_pad: bool = True,
    pad_mode: str = "pad",
) -> Array:
    """The padding of "same" never counts."""
    x, around = as_float(input_x), margins(pad_mode, padding)
    places = _places(x, kernel_size, stride, 1, around)
    count: Any = len(places)
    if around is None or (any(around) and not count_include_pad):
        ones = call(np.ones, (1, 1, *x.shape[2:]), dtype=x.dtype, like=like(x))
        count = functools.reduce(np.add, _places(ones, kernel_size, stride, 1, around))
    return _as_images(functools.reduce(np.add, places) / count)


@operator("MaxPool", functions="", options="kernel_size strides pad_mode")
def _max_pool_class(x: Array, kernel_size: Pair = 1, strides: Pair = 1, pad_mode: str = "valid") -> Array:
    return max_pool2d(x, kernel_size, strides, pad_mode=pad_mode)


@operator("AvgPool", functions="", options="kernel_size strides pad_mode")
def _avg_pool_class(x: Array, kernel_size: Pair = 1, strides: Pair = 1, pad_mode: str = "valid") -> Array:
    return avg_pool2d(x, kernel_size, strides, pad_mode=pad_mode)
