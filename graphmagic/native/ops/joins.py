"""Lowers `np.concatenate` and the ways of stacking, for arrays of one dtype and rank, to copies into the result."""

import functools
import operator
from dataclasses import replace

from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.types import ArrayType
from graphmagic.machine.registers import has_kind
from graphmagic.native.codegen.deferred import Small, is_small, user_shape
from graphmagic.native.emitting import copying
from graphmagic.native.emitting.values import Array, Items, LoweredValue, refine
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, no_kernel
from graphmagic.primitives import joins

MOST_PIECES = 8  # Each has code of its own.

RULES = Rules()


def _axis_of(node: Node, rank: int) -> int | None:
    """It counts among the result's axes."""
    if node.operation is joins.HSTACK:
        return int(rank > 1)
    return 1 if node.operation is joins.COLUMN_STACK else node.attributes.get("axis", 0)


@RULES.lowers(joins.CONCATENATE, joins.STACK, joins.VSTACK, joins.HSTACK, joins.COLUMN_STACK)
def _join(arithmetic: Arithmetic, node: Node, pieces: LoweredValue) -> Array:
    emitter, result, items = arithmetic.emitter, node.output.type, pieces.items if isinstance(pieces, Items) else []
    if not isinstance(result, ArrayType) or result.layout != C_CONTIGUOUS or not has_kind(result.dtype):
        raise no_kernel(node)
    arrays = [each for each in items if isinstance(each, Array) and each.dtype == result.dtype and each.shape]
    ranks, axis = {len(each.shape) for each in arrays}, _axis_of(node, result.ndim)
    if len(arrays) < len(items) or len(arrays) > MOST_PIECES or len(ranks) != 1 or axis is None:
        raise no_kernel(node)
    axis, added, word = axis % result.ndim, result.ndim - min(ranks), emitter.function.word
    shapes = [[*user_shape(each)[:axis], *[word(1)] * added, *user_shape(each)[axis:]] for each in arrays]
    shape = [
        functools.reduce(operator.add, sizes) if at == axis else sizes[0]
        for at, sizes in enumerate(zip(*shapes, strict=True))
    ]
    for own in shapes:
        for at in (at for at in range(result.ndim) if at != axis):
            emitter.leave_if(own[at].differs(shape[at]))
    if axis == 0 and result.dtype.kind != "b" and all(map(is_small, [shape, *shapes])):
        numbers = [number for each in arrays for number in arithmetic.elements(each, user_shape(each), each.dtype)]
        return Small(result.dtype, shape, elements=numbers)
    sources, whole, start = arithmetic.scheduler.all_in_memory(*arrays), emitter.allocate(result.dtype, shape), word(0)
    strides = [*whole.strides[:axis], *whole.strides[axis + added :]]
    for source, own in zip(sources, shapes, strict=True):
        data = whole.data + start * whole.strides[axis]
        copying.copy(emitter, replace(whole, shape=source.shape, strides=strides, data=data, layout=ANY_LAYOUT), source)
        start += own[axis]
    return refine(whole, result)
