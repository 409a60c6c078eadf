"""Layers for images, which are laid out as (examples, channels, height, width)."""

import math
from typing import Any

from graphmagic import ops
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.dtypes import float32
from graphmagic.tensors.initializers import Uniform, initializer
from graphmagic.tensors.operators.windows import Pair, margins, pair
from graphmagic.tensors.parameter import Parameter


class Conv2d(Cell):
    """By default the weights start uniform within one over the root of the number that each output uses."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        pad_mode: str = "same",
        padding: Pair = 0,
        dilation: Pair = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: object = None,
        bias_init: object = None,
        data_format: str = "NCHW",
        dtype: Any = float32,
    ) -> None:
        if min(in_channels, out_channels, group) < 1 or in_channels % group or out_channels % group:
            raise ValueError(f"{in_channels} and {out_channels} channels do not divide into {group} groups")
        if data_format != "NCHW":
            raise ValueError(f"the only data_format is 'NCHW', not {data_format!r}")
        margins(pad_mode, padding)
        self.in_channels, self.out_channels, self.group, self.has_bias = in_channels, out_channels, group, has_bias
        self.kernel_size, self.pad_mode, self.padding = pair(kernel_size, "kernel_size"), pad_mode, padding
        self.stride, self.dilation = pair(stride, "stride"), pair(dilation, "dilation")
        shape = (out_channels, in_channels // group, *self.kernel_size)
        usual = Uniform(1 / math.sqrt(math.prod(shape[1:])))
        self.weight = Parameter(initializer(usual if weight_init is None else weight_init, shape, dtype))
        self.bias = None
        if has_bias:
            self.bias = Parameter(initializer(usual if bias_init is None else bias_init, out_channels, dtype))

    def construct(self, x: object) -> Any:
        return ops.conv2d(
            x, self.weight, self.bias, self.stride, self.pad_mode, self.padding, self.dilation, self.group
        )

    def _summary(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, {self.kernel_size}"


class _Pool(Cell):
    def __init__(self, kernel_size: Pair = 1, stride: Pair = 1, pad_mode: str = "valid", padding: Pair = 0) -> None:
        margins(pad_mode, padding)
        self.kernel_size, self.stride = pair(kernel_size, "kernel_size"), pair(stride, "stride")
        self.pad_mode, self.padding = pad_mode, padding

    def _summary(self) -> str:
        return f"{self.kernel_size}, {self.stride}"


class MaxPool2d(_Pool):
    def construct(self, x: object) -> Any:
        return ops.max_pool2d(x, self.kernel_size, self.stride, self.padding, pad_mode=self.pad_mode)


class AvgPool2d(_Pool):
    def construct(self, x: object) -> Any:
        return ops.avg_pool2d(x, self.kernel_size, self.stride, self.padding, pad_mode=self.pad_mode)
