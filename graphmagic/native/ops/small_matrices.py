"""Lowers `np.linalg` on small matrices of doubles to its own loops. Its Python code would take ten times as long."""

import functools

import numpy as np

from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.registers import F64
from graphmagic.native.emitting.inner_loops import call_or_leave
from graphmagic.native.emitting.values import Array, LoweredValue, Memory, Scalar, expect, refine
from graphmagic.native.host import numpy_internals
from graphmagic.native.host.float_errors import flag_bits
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, no_kernel
from graphmagic.native.runtime.marks import Work
from graphmagic.primitives import linear_algebra
from graphmagic.primitives.table import Primitive

# By the primitive and the ranks of its operands: a ufunc of `np.linalg`, and its signature.
_UFUNCS: dict[tuple[object, ...], tuple[str, str]] = {
    (linear_algebra.INV, 2): ("inv", "(m,m)->(m,m)"),
    (linear_algebra.DET, 2): ("det", "(m,m)->()"),
    (linear_algebra.CHOLESKY, 2): ("cholesky_lo", "(m,m)->(m,m)"),
    (linear_algebra.SOLVE, 2, 1): ("solve1", "(m,m),(m)->(m)"),
    (linear_algebra.SOLVE, 2, 2): ("solve", "(m,m),(m,n)->(m,n)"),
}

RULES = Rules()


@functools.cache
def _ufunc_for(primitive: Primitive, *ranks: int) -> np.ufunc | None:
    """Return it only if it gives what the public function does."""
    name, signature = _UFUNCS.get((primitive, *ranks), ("", ""))
    ufunc = getattr(getattr(np.linalg, "_umath_linalg", None), name, None)
    if not isinstance(ufunc, np.ufunc) or (ufunc.signature or "").replace(" ", "") != signature:
        return None
    matrix = 3 * np.eye(5) + np.sin(np.arange(25.0)).reshape(5, 5) / 3
    probes = [matrix if rank == 2 else matrix[0] for rank in ranks]
    with np.errstate(all="ignore"):
        return ufunc if np.array_equal(ufunc(*probes), primitive.evaluate(*probes)) else None


def _is_small(type_: object) -> bool:
    is_doubles = isinstance(type_, ArrayType) and type_.dtype == np.float64
    return is_doubles and all(0 < (size or 0) <= SMALL_AXIS for size in getattr(type_, "shape", ()))


@RULES.lowers(linear_algebra.INV, linear_algebra.DET, linear_algebra.CHOLESKY, linear_algebra.SOLVE)
def _call_loop(arithmetic: Arithmetic, node: Node, *operands: LoweredValue) -> Scalar | Memory:
    emitter, function, result = arithmetic.emitter, arithmetic.function, node.output.type
    if (
        not all(_is_small(value.type) for value in node.inputs)
        or getattr(result, "layout", C_CONTIGUOUS) != C_CONTIGUOUS
    ):
        raise no_kernel(node)
    if not (ufunc := _ufunc_for(node.operation, *(len(expect(Array, each).shape) for each in operands))):
        raise no_kernel(node)
    loop = numpy_internals.symbol_for_loop(ufunc, [np.dtype(np.float64)] * ufunc.nargs)
    arrays = arithmetic.scheduler.all_in_memory(*(expect(Array, each) for each in operands))
    (rows, columns), last = arrays[0].shape, arrays[-1]
    emitter.leave_if(rows.differs(columns) | rows.differs(last.shape[0]))
    sizes, work = [function.word(1), rows, last.shape[-1]], rows * rows * rows
    if isinstance(result, ScalarType):
        number = function.buffer(8)
        with emitter.marked(Work.NUMPY):
            call_or_leave(emitter, loop, [last.data, number], sizes, [0, 0, *last.strides], work)
        return Scalar(result, number.load(F64))
    assert isinstance(result, ArrayType)
    arrays.append(emitter.allocate(last.dtype, last.shape))
    steps = [*[function.word(0)] * len(arrays), *(stride for each in arrays for stride in each.strides)]
    # The flag for an invalid operation stands for LinAlgError, whatever the error state is. No other one counts.
    with emitter.marked(Work.NUMPY):
        call_or_leave(emitter, loop, [each.data for each in arrays], sizes, steps, work, flag_bits()["invalid"])
    return refine(arrays[-1], result)
