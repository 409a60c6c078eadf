"""Lowers `@` and `dot` to `matmul`'s own loop, with the operands' own strides, on which BLAS's rounding depends."""

import functools
import operator
from typing import Any

import numpy as np

from graphmagic.executor.native import boxing, launcher, numpy_internals
from graphmagic.executor.native.arithmetic import Arithmetic
from graphmagic.executor.native.deferred import Lazy, Small
from graphmagic.executor.native.emitter import call_loop_with
from graphmagic.executor.native.values import Array, Memory, Scalar, refine
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.registers import Register, has_kind, load_number, store_number
from graphmagic.primitives import products
from graphmagic.primitives.table import Primitive


def _matches_matmul(node: Node) -> bool:
    types = [value.type for value in node.inputs if isinstance(value.type, ArrayType) and value.type.ndim in (1, 2)]
    if len(types) < 2 or types[0].dtype != types[1].dtype or not has_kind(types[0].dtype):
        return False
    if node.operation is not products.DOT:
        return True
    are_vectors = types[0].ndim == types[1].ndim == 1
    return types[0].dtype.kind != "c" and (are_vectors or all(each.layout.contiguous for each in types))


def product(arithmetic: Arithmetic, node: Node, *operands: Array) -> Any:
    if not _matches_matmul(node):
        raise Unsupported(reasons.NO_KERNEL, node.operation.name)
    emitter, function, result_type = arithmetic.emitter, arithmetic.function, node.output.type
    dtype, scheduler = operands[0].dtype, arithmetic.scheduler
    loop = numpy_internals.symbol_for_loop(np.matmul, [dtype] * 3)
    is_one_lazy = sum(isinstance(each, Lazy) for each in operands) == 1 and not any(
        isinstance(each, Small) for each in operands
    )
    a, b = map(scheduler.stored_briefly, operands) if is_one_lazy else scheduler.all_stored(operands)
    one, zero = function.word(1), function.word(0)
    (rows, inner), (matching, columns) = [one, *a.shape][-2:], [*b.shape, one][:2]
    emitter.leave_if(inner.differs(matching))
    shape = a.shape[:-1] + b.shape[1:]
    result = emitter.allocate(dtype, shape) if shape else None
    data, done = result.data if result else function.buffer(16), function.label()
    with function.when(_takes_another_route(node, a, b), rarely=True):
        assert isinstance(node.operation, Primitive)
        returned = boxing.call_python(
            emitter, emitter.helper(node.operation.evaluate), [a, b, result] if result else [a, b]
        )
        if isinstance(result_type, ScalarType):
            store_number(data, boxing.unbox(emitter, result_type, returned).number)
        function.jump(done)
    strides = [zero] * (2 - len(a.shape)) + (result.strides if result else []) + [zero] * (2 - len(b.shape))
    steps = [zero, zero, zero, *[zero, *a.strides][-2:], *[*b.strides, zero][:2], *strides]
    launcher.clear_flags(function)
    call_loop_with(function, loop, [a.data, b.data, data], [one, rows, inner, columns], steps)
    arithmetic.leave_if_flags_are_set()
    function.place(done)
    emitter.charge(rows * inner * columns >> 2)
    if isinstance(result_type, ArrayType) and result:
        return refine(result, result_type)
    return Scalar(ScalarType(dtype.type), load_number(data, dtype))


def _takes_another_route(node: Node, a: Memory, b: Memory) -> Register:
    """NumPy gives an axis of length 1 another stride, and `dot` treats it as a scalar and copies a reversed vector."""
    conditions = [size < 2 for size in (*a.shape, *b.shape)]
    if node.operation is products.DOT:
        conditions += [a.strides[0] <= 0, b.strides[0] <= 0]
    return functools.reduce(operator.or_, conditions)
