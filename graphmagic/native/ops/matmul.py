"""Lowers `@` and `dot` to NumPy's own loops, with the operands' own strides, on which BLAS's rounding depends."""

import functools
import operator

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.registers import Register, has_kind, kind_of, load_number, store_number
from graphmagic.native.codegen.deferred import Lazy, Small
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.inner_loops import call_or_leave
from graphmagic.native.emitting.values import Array, Memory, Scalar, expect, refine
from graphmagic.native.host import numpy_internals
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.runtime.marks import Work
from graphmagic.primitives import products
from graphmagic.primitives.table import Primitive

UNTHREADED_VECTORS, UNTHREADED_MATRICES = 9000, 64**3  # Above this work, BLAS may start threads of its own.


def _matches_matmul(node: Node) -> bool:
    types = [value.type for value in node.inputs if isinstance(value.type, ArrayType) and value.type.ndim in (1, 2)]
    if len(types) < 2 or types[0].dtype != types[1].dtype or not has_kind(types[0].dtype):
        return False
    if node.operation is not products.DOT:
        return True
    are_vectors = types[0].ndim == types[1].ndim == 1
    return types[0].dtype.kind != "c" and (are_vectors or all(each.layout.contiguous for each in types))


def product(arithmetic: Arithmetic, node: Node, *operands: Array) -> Scalar | Memory:
    if not _matches_matmul(node):
        raise Unsupported(reasons.NO_KERNEL, node.operation.name)
    emitter, function, result_type = arithmetic.emitter, arithmetic.function, node.output.type
    dtype, scheduler = operands[0].dtype, arithmetic.scheduler
    is_one_lazy = sum(isinstance(each, Lazy) for each in operands) == 1 and not any(
        isinstance(each, Small) for each in operands
    )
    a, b = map(scheduler.briefly_in_memory, operands) if is_one_lazy else scheduler.all_in_memory(*operands)
    emitter.leave_if(a.shape[-1].differs(b.shape[0]))
    shape = a.shape[:-1] + b.shape[1:]
    result = emitter.allocate(dtype, shape) if shape else None
    data, done = result.data if result else function.buffer(16), function.label()
    work = functools.reduce(operator.mul, shape, b.shape[0])
    emitter.stay_on_one_thread_if(work > (UNTHREADED_MATRICES if len(shape) == 2 else UNTHREADED_VECTORS))
    is_float_dot = not result and dtype.kind == "f"
    with function.when(~_takes_another_route(node, a, b, is_float_dot=is_float_dot)):
        if is_float_dot:
            function.jump_if(_dot(emitter, a, b, data).is_finite(), done)  # Or NumPy says if that was a fault.
        else:
            _matmul(emitter, a, b, data, result.strides if result else [], work)
            function.jump(done)
    assert isinstance(node.operation, Primitive)
    evaluate = emitter.helper(node.operation.evaluate)
    if result:
        boxing.call_python(emitter, evaluate, [a, b, result])
    else:
        scalar = boxing.checked(emitter, result_type, boxing.call_python(emitter, evaluate, [a, b]))
        store_number(data, expect(Scalar, boxing.unbox(emitter, result_type, scalar)).number)
    function.place(done)
    if isinstance(result_type, ArrayType) and result:
        return refine(result, result_type)
    return Scalar(ScalarType(dtype.type), load_number(data, dtype))


def _dot(emitter: Emitter, a: Memory, b: Memory, target: Register) -> Register:
    function, (length,) = emitter.function, a.shape
    steps = [(length < 2).select(0, each.strides[0]) for each in (a, b)]
    dot = numpy_internals.symbol_for_function("dot", a.dtype)
    with emitter.marked(Work.NUMPY):
        function.call(dot, None, a.data, steps[0], b.data, steps[1], target, length, 0)
    return target.load(kind_of(a.dtype))


def _matmul(emitter: Emitter, a: Memory, b: Memory, target: Register, strides: list[Register], work: Register) -> None:
    loop = numpy_internals.symbol_for_loop(np.matmul, [a.dtype] * 3)
    one, zero = emitter.function.word(1), emitter.function.word(0)
    sizes = [one, *[one, *a.shape][-2:], [*b.shape, one][1]]
    steps = [zero, zero, zero, *[zero, *a.strides][-2:], *[*b.strides, zero][:2]]
    steps += [zero] * (2 - len(a.shape)) + strides + [zero] * (2 - len(b.shape))
    with emitter.marked(Work.NUMPY):
        call_or_leave(emitter, loop, [a.data, b.data, target], sizes, steps, work)


def _takes_another_route(node: Node, a: Memory, b: Memory, *, is_float_dot: bool) -> Register:
    """NumPy gives an axis of length 1 another stride, and `dot` treats it as a scalar and copies a reversed vector."""
    conditions = [size < 2 for size in (*a.shape, *b.shape)]
    if node.operation is products.DOT:
        conditions += [a.strides[0] <= 0, b.strides[0] <= 0]
    elif is_float_dot:
        return a.data.function.flag(False)
    return functools.reduce(operator.or_, conditions)
