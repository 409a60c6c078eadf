"""Lowers reductions over the axis that is last in memory, or over a whole contiguous array, in NumPy's own order."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.executor.native import numpy_internals
from graphmagic.executor.native.arithmetic import Arithmetic
from graphmagic.executor.native.deferred import Fold, Lazy, Map, Reduce
from graphmagic.executor.native.emitter import call_loop
from graphmagic.executor.native.values import Scalar
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import F64, FLAG, I64, Register, has_kind, integer_kind, kind_of
from graphmagic.primitives import reductions
from graphmagic.primitives.inference import dtype_of
from graphmagic.primitives.table import Checks

_UFUNCS: dict[Any, np.ufunc] = {
    reductions.SUM: np.add,
    reductions.MEAN: np.add,
    reductions.COUNT_NONZERO: np.add,
    reductions.MAX: np.maximum,
    reductions.MIN: np.minimum,
    reductions.ANY: np.logical_or,
    reductions.ALL: np.logical_and,
}
_SEARCHES = {reductions.ARGMAX: operator.gt, reductions.ARGMIN: operator.lt}


def reduce(arithmetic: Arithmetic, node: Node, operand: Any) -> Any:
    primitive, source, result = node.operation, node.inputs[0].type, node.output.type
    no_kernel = Unsupported(reasons.NO_KERNEL, primitive.name)
    if not isinstance(source, ArrayType) or not source.ndim or not _has_kernel(node, source):
        raise no_kernel
    fortran = source.layout.order == "F" and source.ndim > 1
    axes = reductions.reduced_axes(source.ndim, node.attributes.get("axis"))
    whole = len(axes) == source.ndim
    if whole:
        if (
            isinstance(result, ArrayType)
            or primitive in _SEARCHES
            or not (source.layout.contiguous or source.ndim == 1)
        ):
            raise no_kernel
    elif axes != (0 if fortran else source.ndim - 1,) or (fortran and source.ndim > 2):
        raise no_kernel
    dtype = source.dtype if primitive in _SEARCHES else dtype_of(result)
    is_float_sum = _UFUNCS.get(primitive) is np.add and dtype.kind == "f"
    short = source.shape[0 if fortran else -1] if source.ndim == 1 or not whole else None
    is_short = short is not None and short <= SMALL_AXIS and primitive not in _SEARCHES
    if is_float_sum and whole and not is_short and not numpy_internals.sums_are_one_tree():
        raise no_kernel
    emitter, scheduler = arithmetic.emitter, arithmetic.scheduler
    if is_short and whole:
        elements = arithmetic.elements(
            operand, operand.shape, np.dtype(bool) if primitive is reductions.COUNT_NONZERO else dtype
        )
        total = _fold(_UFUNCS[primitive], emitter, *(each.to(kind_of(dtype)) for each in elements))  # type: ignore[union-attr]
        return _scalar(node, total, emitter.function.word(len(elements)))
    if whole and isinstance(operand, Lazy) and source.ndim > 1 and not operand.is_flat:
        operand = scheduler.stored(operand)
    shape = operand.shape if isinstance(operand, Lazy) or not fortran else operand.shape[::-1]
    if primitive is reductions.COUNT_NONZERO:
        operand = arithmetic.operand(operand, np.dtype(bool), shape, fortran)
    operand = arithmetic.operand(operand, dtype, shape, fortran)
    length = operand.size if whole else shape[-1]
    if primitive not in (reductions.SUM, reductions.COUNT_NONZERO, reductions.ANY, reductions.ALL):
        emitter.leave_if(length.equals(0))
    if is_float_sum and not numpy_internals.sums_are_one_tree():
        emitter.leave_if(length > numpy_internals.BUFFER_SIZE)
    keepdims = bool(node.attributes.get("keepdims")) and not whole
    details: dict[str, Any] = {
        "fortran": fortran and keepdims,
        "faults": dtype.kind == "f" and primitive not in _SEARCHES,
    }
    kept = shape if whole else [*shape[:-1], *[length.like(1)] * keepdims]
    if is_short:
        compute = functools.partial(_fold, _UFUNCS[primitive])
        reduced: Lazy = Fold(dtype, kept, operands=[operand], compute=compute, carries=is_float_sum, **details)
    else:
        row = _search(_SEARCHES[primitive], dtype) if primitive in _SEARCHES else _with_loop(_UFUNCS[primitive], dtype)
        operands = [arithmetic.contiguous(operand, shape, fortran)]
        reduced = Reduce(dtype_of(result), kept, operands=operands, reduce=row, whole=whole, **details)
        if isinstance(reduced, Reduce) and whole:
            total = scheduler.total(reduced)
            assert isinstance(total, Register)
            return _scalar(node, total, length)
    scheduler.defer(reduced)
    if primitive is not reductions.MEAN:
        return reduced
    details["faults"] = True
    return scheduler.defer(
        Map(dtype, kept, operands=[reduced, length], compute=lambda checks, *each: _mean(*each), **details)
    )


def _has_kernel(node: Node, source: ArrayType) -> bool:
    primitive = node.operation
    if (primitive not in _UFUNCS and primitive not in _SEARCHES) or node.attributes.get("dtype") is not None:
        return False
    if not has_kind(source.dtype) or source.dtype.kind == "c" or source.layout.order is None:
        return False
    # A mean of integers adds them as floats in blocks. The order cannot matter while every sum is exact.
    return primitive is not reductions.MEAN or source.dtype.kind == "f" or source.dtype.itemsize <= 2


def _scalar(node: Node, total: Register, count: Register) -> Scalar:
    result = node.output.type
    assert isinstance(result, ScalarType)
    return Scalar(result, _mean(total, count) if node.operation is reductions.MEAN else total)


def _mean(total: Register, count: Register) -> Register:
    return (total.to(F64) / count.to(F64)).to(total.kind)


def _fold(ufunc: np.ufunc, checks: Checks, *elements: Register) -> Register:
    """Reduce up to eight elements. NumPy adds fewer than eight in turn, and eight as a tree."""

    def add(a: Register, b: Register) -> Register:
        return checks.watch(a + b, a, b, carried=(a, b)) if a.kind.family == "f" else a + b

    if ufunc is np.add:
        terms = list(elements)
        while len(elements) == SMALL_AXIS and len(terms) > 1:
            terms = [add(a, b) for a, b in zip(terms[::2], terms[1::2], strict=True)]
        return functools.reduce(add, terms) + terms[0].like(0)
    is_largest = ufunc in (np.maximum, np.logical_or)
    if elements[0].kind.family != "f":
        return functools.reduce(Register.larger if is_largest else Register.smaller, elements)
    best = elements[0]
    for element in elements[1:]:
        checks.leave_if(_is_other_zero(best, element))
        best = (best.is_nan() | (best >= element if is_largest else best <= element)).select(best, element)
    return best


def _is_other_zero(a: Register, b: Register) -> Register:
    """Which of 0.0 and -0.0 is the maximum depends on how NumPy's loop lines them up."""
    kind = integer_kind("i", a.kind.bits)
    return a.equals(0.0) & (a.reinterpret(kind) ^ b.reinterpret(kind)).equals(kind.lowest)


def _with_loop(ufunc: np.ufunc, dtype: np.dtype) -> Callable[..., None]:
    loop, kind = numpy_internals.symbol_for_loop(ufunc, [dtype] * 3), kind_of(dtype)

    def reduce_row(checks: Checks, row: Register, length: Register, target: Register) -> None:
        function = checks.function
        target.store(row.load(kind) if ufunc.identity is None else function.constant(kind, ufunc.identity))
        call_loop(function, loop, length, (target, 0), (row, dtype.itemsize), (target, 0))
        if ufunc.identity is None and dtype.kind == "f":
            best = target.load(kind)
            with function.when(best.equals(0.0)), function.count(0, length, independent=True) as index:
                checks.leave_if(_is_other_zero(best, (row + index * dtype.itemsize).load(kind)))

    return reduce_row


def _search(is_better: Callable[[Register, Register], Register], dtype: np.dtype) -> Callable[..., None]:
    kind = kind_of(dtype)

    def search_row(checks: Checks, row: Register, length: Register, target: Register) -> None:
        """Find the first best element, or the first NaN."""
        function = checks.function
        best, found = Slot(function, kind, row.load(kind)), Slot(function, I64, 0)
        has_nan = Slot(function, FLAG, 0)
        with function.count(0, length) as index:
            element = (row + index * dtype.itemsize).load(kind)
            wins = is_better(element, best.get())
            found.set(wins.select(index, found.get()))
            best.set(wins.select(element, best.get()))
            has_nan.set(has_nan.get() | element.is_nan())
        with function.when(has_nan.get(), rarely=True), function.count(0, length) as index:
            backwards = length - 1 - index
            found.set((row + backwards * dtype.itemsize).load(kind).is_nan().select(backwards, found.get()))
        target.store(found.get())

    return search_row
