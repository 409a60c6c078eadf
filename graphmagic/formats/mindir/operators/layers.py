"""Matrix products, normalisation, convolution and pooling."""

import functools
import math
import operator
from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.elementwise import add, multiply
from graphmagic.formats.mindir.operators.operands import as_axis, as_integers, known_shape, promoted, require_tensor
from graphmagic.formats.mindir.operators.shapes import filled, joined
from graphmagic.formats.mindir.operators.table import reads
from graphmagic.primitives.symbols import Array, call


@reads("MatMul BatchMatMul MatMulExt BatchMatMulExt Mm Mv Dot")
def _matmul(a: Array, b: Any, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    a, b = promoted(require_tensor(a), require_tensor(b))
    return (np.swapaxes(a, -1, -2) if transpose_a else a) @ (np.swapaxes(b, -1, -2) if transpose_b else b)


@reads("Dense")
def _dense(x: Array, weight: Array, bias: Array) -> Array:
    product = _matmul(x, weight, transpose_b=require_tensor(weight).ndim > 1)
    return product if bias is None else add(product, bias)


def _by_channel(values: Any, x: Array, layout: object) -> object:
    if layout not in (0, "NCHW") and require_tensor(x).ndim > 2:
        raise ValueError("its channels are not on axis 1")
    return require_tensor(values)[(slice(None), *[None] * (x.ndim - 2))] if x.ndim > 2 else require_tensor(values)


reads("BiasAdd")(lambda x, bias, layout=0: add(x, _by_channel(bias, x, layout)))


@reads("LayerNorm")
def _layer_norm(x: Array, gamma: object, beta: object, first_axis: int, _: int, epsilon: float) -> tuple[object, ...]:
    axes = tuple(range(as_axis(first_axis, require_tensor(x).ndim), x.ndim))
    mean = np.mean(x, axis=axes, keepdims=True)
    variance = np.mean(np.square(x - mean), axis=axes, keepdims=True)
    return add(multiply((x - mean) / np.sqrt(add(variance, epsilon)), gamma), beta), mean, variance


@reads("BatchNorm")
def _batch_norm(
    x: Array,
    scale: object,
    bias: Array,
    mean: object,
    variance: object,
    is_training: bool,
    epsilon: float,
    _: float,
    layout: int,
) -> tuple[object, ...]:
    if is_training:
        raise ValueError("it was exported in training mode")
    factor = _by_channel(require_tensor(scale) / np.sqrt(add(variance, epsilon)), x, layout)
    return (x - _by_channel(mean, x, layout)) * factor + _by_channel(bias, x, layout), scale, bias, mean, variance


def _windows(x: Any, kernel: Any, stride: Any, dilation: Any, pad_mode: str, pads: Any, fill: float) -> Any:
    """Yield, for each place in a kernel, that place and the pixels that it meets."""
    if require_tensor(x).ndim != 4 or min(*kernel, *stride, *dilation) < 1:
        raise ValueError("it needs a batch of images, and positive sizes")
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    margins = [pads[:2], pads[2:]] if pad_mode.lower() == "pad" else [(0, 0), (0, 0)]
    if pad_mode.lower() == "same":
        needed = [
            (-(-size // step) - 1) * step + span - size
            for size, step, span in zip(x.shape[2:], stride, reach, strict=True)
        ]
        margins = [(total // 2, total - total // 2) for total in (call(max, each, 0) for each in needed)]
    for axis, margin in enumerate(margins, 2):
        before, after = (
            filled((*x.shape[:axis], size, *x.shape[axis + 1 :]), fill, x.dtype, x.writer) for size in margin
        )
        x = joined([before, x, after], axis) if pad_mode.lower() != "valid" else x
    for row in range(kernel[0]):
        for column in range(kernel[1]):
            starts = row * dilation[0], column * dilation[1]
            spans = zip(starts, x.shape[2:], reach, stride, strict=True)
            yield (row, column), x[(..., *(slice(at, at + size - span + 1, step) for at, size, span, step in spans))]


@reads("Conv2D")
def _convolution(
    x: Array, weight: Array, stride: object, dilation: object, pad_mode: str, pad: object, group: int, format: str
) -> Array:
    if group != 1 or format != "NCHW":
        raise ValueError("it has groups, or its channels are not on axis 1")
    kernel, stride, dilation = (as_integers(each)[-2:] for each in (known_shape(weight), stride, dilation))
    windows = _windows(x, kernel, stride, dilation, pad_mode, as_integers(pad), 0)
    terms = (_matmul(np.transpose(pixels, (0, 2, 3, 1)), weight[(..., *place)].T) for place, pixels in windows)
    return np.transpose(functools.reduce(operator.add, terms), (0, 3, 1, 2))


@reads("MaxPool")
def _max_pool(x: Array, kernel_size: object, strides: object, pad_mode: str, format: str) -> Array:
    if format != "NCHW":
        raise ValueError("its channels are not on axis 1")
    windows = _windows(x, as_integers(kernel_size)[-2:], as_integers(strides)[-2:], (1, 1), pad_mode, (), -math.inf)
    return functools.reduce(np.maximum, (pixels for _, pixels in windows))
