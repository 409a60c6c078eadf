"""Lowers reductions over neighbouring axes, in NumPy's own order."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine import vectors
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import F64, FLAG, I64, Register, has_kind, integer_kind, kind_of, parts
from graphmagic.native.codegen.blocks import in_memory_order
from graphmagic.native.codegen.deferred import Accumulate, Fold, Lazy, Map, Reduce, Sweep
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.inner_loops import call_loop
from graphmagic.native.emitting.values import Array, Scalar
from graphmagic.native.host import numpy_internals
from graphmagic.native.ops.arithmetic import Arithmetic, user_shape
from graphmagic.primitives import reductions
from graphmagic.primitives.inference import dtype_of
from graphmagic.primitives.table import Checks

SWEEP_COST = 100
_UFUNCS: dict[Any, np.ufunc] = {
    reductions.SUM: np.add,
    reductions.MEAN: np.add,
    reductions.COUNT_NONZERO: np.add,
    reductions.MAX: np.maximum,
    reductions.MIN: np.minimum,
    reductions.ANY: np.logical_or,
    reductions.ALL: np.logical_and,
}
_SEARCHES: dict[Any, Callable[..., Register]] = {reductions.ARGMAX: operator.gt, reductions.ARGMIN: operator.lt}


def reduce(arithmetic: Arithmetic, node: Node, operand: Any) -> Any:
    source = node.inputs[0].type
    if not isinstance(source, ArrayType) or not source.ndim or not _has_kernel(node, source):
        raise Unsupported(reasons.NO_KERNEL, node.operation.name)
    return _Reduction(arithmetic, node, source).lower(operand)


class _Reduction:
    """Axes are counted in memory order here, so a Fortran array's are reversed."""

    def __init__(self, arithmetic: Arithmetic, node: Node, source: ArrayType) -> None:
        self.arithmetic, self.emitter, self.scheduler = arithmetic, arithmetic.emitter, arithmetic.scheduler
        self.node, self.primitive, self.source = node, node.operation, source
        self.fortran = source.layout.order == "F" and source.ndim > 1
        axes = reductions.reduced_axes(source.ndim, node.attributes.get("axis"))
        axes = tuple(sorted(source.ndim - 1 - axis for axis in axes)) if self.fortran else axes
        self.axes = range(axes[0], axes[-1] + 1) if axes else range(0)
        self.is_whole, self.is_last = len(axes) == source.ndim, self.axes.stop == source.ndim
        self.is_search = self.primitive in _SEARCHES
        self.dtype = source.dtype if self.is_search else dtype_of(node.output.type)
        self.is_sum = _UFUNCS.get(self.primitive) is np.add
        self.is_ordered = self.is_sum and self.dtype.kind == "f"
        last = source.shape[0 if self.fortran else -1]
        self.is_short = self.is_last and len(axes) == 1 and 0 < (last or 0) <= SMALL_AXIS and not self.is_search
        if tuple(self.axes) != axes or not axes or not self._follows_numpy():
            raise Unsupported(reasons.NO_KERNEL, self.primitive.name)

    def _follows_numpy(self) -> bool:
        source = self.source
        if self.is_last and len(self.axes) > 1 and self.is_ordered and not source.layout.contiguous:
            return self._is_window()  # NumPy sums it through its buffer, a few rows at a time.
        if self.is_whole:
            has_known_order = (
                not self.is_ordered or self.is_short or source.layout.contiguous or numpy_internals.sums_are_one_tree()
            )
            return isinstance(self.node.output.type, ScalarType) and not self.is_search and has_known_order
        return not (self.fortran and source.ndim > 2)

    def _is_window(self) -> bool:
        """One that fits in NumPy's buffer is a single tree."""
        is_scalar = self.is_whole and isinstance(self.node.output.type, ScalarType)
        return is_scalar and self.source.ndim == 2 and numpy_internals.windows_are_one_tree()

    def lower(self, operand: Any) -> Any:
        if not (self.is_whole and self.is_ordered and self.source.ndim > 1 and not self.source.layout.contiguous):
            return self._lower(operand)
        function, result_type = self.emitter.function, self.node.output.type
        result, done = Slot(function, kind_of(self.dtype)), function.label()
        with function.when(operand.size > numpy_internals.BUFFER_SIZE, rarely=True):
            evaluate = self.emitter.helper(self.primitive.evaluate)  # type: ignore[attr-defined]
            scalar = boxing.checked(self.emitter, result_type, boxing.call_python(self.emitter, evaluate, [operand]))
            result.set(boxing.unbox(self.emitter, result_type, scalar).register)
            function.jump(done)
        total = self._lower(operand)
        result.set(total.register)
        function.place(done)
        return Scalar(total.type, result.get())

    def _lower(self, operand: Any) -> Any:
        arithmetic, emitter, dtype = self.arithmetic, self.emitter, self.dtype
        first_dtype = np.dtype(bool) if self.primitive is reductions.COUNT_NONZERO else dtype
        if self.is_whole and self.is_short:
            elements = [
                parts(each)[0].to(kind_of(dtype)) for each in arithmetic.elements(operand, operand.shape, first_dtype)
            ]
            return self._scalar(
                _fold(_UFUNCS[self.primitive], emitter, *elements), emitter.function.word(len(elements))
            )
        shape = user_shape(operand)[:: -1 if self.fortran else 1]
        operand = arithmetic.converted(
            arithmetic.operand(operand, first_dtype, shape, self.fortran), dtype, shape, self.fortran
        )
        length = functools.reduce(operator.mul, shape[self.axes.start : self.axes.stop])
        if self.primitive not in (reductions.SUM, reductions.COUNT_NONZERO, reductions.ANY, reductions.ALL):
            emitter.leave_if(length.equals(0))
        if self.is_ordered and self.is_last and not self.is_whole and not numpy_internals.sums_are_one_tree():
            emitter.leave_if(length > numpy_internals.BUFFER_SIZE)
        if not self.is_short:
            operand = arithmetic.contiguous(operand, shape, self.fortran)
        if self.is_whole:
            return self._scalar(self._total(operand, shape), length)
        keepdims = bool(self.node.attributes.get("keepdims"))
        kept = [*shape[: self.axes.start], *[length.like(1)] * (keepdims * len(self.axes)), *shape[self.axes.stop :]]
        fortran = self.fortran and keepdims
        reduced = self._along_axes(operand, shape, kept, fortran)
        if self.primitive is not reductions.MEAN:
            return reduced
        operands = [arithmetic.operand(reduced, dtype, kept, fortran), length]
        mean = Map(
            dtype, kept, operands=operands, compute=lambda checks, *each: _mean(*each), fortran=fortran, faults=True
        )
        return self.scheduler.defer(mean)

    def _total(self, operand: Any, shape: list[Register]) -> Register:
        if isinstance(operand, Lazy) and len(shape) > 1 and not operand.is_flat:
            operand = self.arithmetic.operand(self.scheduler.stored_briefly(operand), self.dtype, shape, self.fortran)
        row = _with_loop(_UFUNCS[self.primitive], self.dtype)
        total = Reduce(self.dtype, shape, operands=[operand], reduce=row, whole=True, faults=self.dtype.kind == "f")
        total.propagates = int(self.is_ordered)
        if self.is_ordered and not numpy_internals.sums_are_one_tree():
            total.longest_tree = numpy_internals.BUFFER_SIZE
        return parts(self.scheduler.total(total))[0]

    def _along_axes(self, operand: Any, shape: list[Register], kept: list[Register], fortran: bool) -> Array:
        dtype, defer, function = self.dtype, self.scheduler.defer, self.emitter.function
        details: dict[str, Any] = {
            "operands": [operand],
            "fortran": fortran,
            "faults": dtype.kind == "f" and not self.is_search,
            "propagates": int(self.is_ordered),
        }
        if self.is_short:
            fold = functools.partial(_fold, _UFUNCS[self.primitive])
            return defer(Fold(dtype, kept, compute=fold, carries=self.is_ordered, **details))
        if self.is_last:
            row = (
                _search(_SEARCHES[self.primitive], dtype)
                if self.is_search
                else _with_loop(_UFUNCS[self.primitive], dtype)
            )
            return defer(Reduce(dtype_of(self.node.output.type), kept, reduce=row, axes=len(self.axes), **details))
        if self.is_search:
            return self._sweep(operand, kept, fortran)
        if dtype.kind == "f":  # With nothing after the reduced axes, NumPy would treat them as the last.
            self.emitter.leave_if(functools.reduce(operator.mul, shape[self.axes.stop :]).equals(1))
        ufunc = _UFUNCS[self.primitive]
        details |= {"axes": self.axes, "initial": function.constant(kind_of(dtype), _neutral(ufunc, dtype))}
        details["combine"] = functools.partial(_combine, ufunc)
        if self.axes.start:
            return defer(Accumulate(dtype, kept, **details))
        total = self.emitter.allocate(dtype, kept[:: -1 if fortran else 1])
        self.scheduler.write(Accumulate(dtype, shape, total=total, **details), None)
        return total

    def _sweep(self, operand: Any, kept: list[Register], fortran: bool) -> Array:
        array = in_memory_order(operand, self.scheduler.stored(operand)) if isinstance(operand, Lazy) else operand
        axis, dtype = self.axes.start, dtype_of(self.node.output.type)
        strides = [each for at, each in enumerate(array.strides) if at != axis or len(kept) == len(array.shape)]
        first = dataclasses.replace(array, shape=kept, strides=strides, layout=ANY_LAYOUT)
        operands, search = [first, array.shape[axis], array.strides[axis]], _search_lanes(_SEARCHES[self.primitive])
        sweep = Sweep(dtype, kept, operands=operands, compute=search, source=array, fortran=fortran, cost=SWEEP_COST)
        return self.scheduler.defer(sweep)

    def _scalar(self, total: Register, count: Register) -> Scalar:
        result = self.node.output.type
        assert isinstance(result, ScalarType)
        return Scalar(result, _mean(total, count) if self.primitive is reductions.MEAN else total)


def _has_kernel(node: Node, source: ArrayType) -> bool:
    primitive = node.operation
    if (primitive not in _UFUNCS and primitive not in _SEARCHES) or node.attributes.get("dtype") is not None:
        return False
    if not has_kind(source.dtype) or source.dtype.kind == "c" or source.layout.order is None:
        return False
    # A mean of integers adds them as floats in blocks. The order cannot matter while every sum is exact.
    return primitive is not reductions.MEAN or source.dtype.kind == "f" or source.dtype.itemsize <= 2


def _neutral(ufunc: np.ufunc, dtype: np.dtype) -> float:
    if ufunc.identity is not None:
        return ufunc.identity
    lowest, highest = (-math.inf, math.inf) if dtype.kind == "f" else (kind_of(dtype).lowest, kind_of(dtype).highest)
    return lowest if ufunc is np.maximum else highest


def _mean(total: Register, count: Register) -> Register:
    return (total.to(F64) / count.to(F64)).to(total.kind)


def _fold(ufunc: np.ufunc, checks: Checks, *elements: Register) -> Register:
    """Reduce up to eight elements. NumPy adds fewer than eight in turn, and eight as a tree."""
    combine, terms = functools.partial(_combine, ufunc, checks), list(elements)
    while ufunc is np.add and len(elements) == SMALL_AXIS and len(terms) > 1:
        terms = list(map(combine, terms[::2], terms[1::2]))
    total = functools.reduce(combine, terms)
    return total + total.like(0) if ufunc is np.add else total


def _combine(ufunc: np.ufunc, checks: Checks, a: Register, b: Register) -> Register:
    is_float, is_largest = a.kind.family == "f", ufunc in (np.maximum, np.logical_or)
    if ufunc is np.add:
        return checks.watch(a + b, a, b, carried=(a, b)) if is_float else a + b
    if not is_float:
        return a.larger(b) if is_largest else a.smaller(b)
    checks.leave_if(_is_other_zero(a, b))
    return (a.is_nan() | (a >= b if is_largest else a <= b)).select(a, b)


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
            with function.when(best.equals(0.0)):
                for index, lanes in vectors.strips(function, length, vectors.lanes_for([dtype]), may_repeat=True):
                    checks.leave_if(_is_other_zero(best, (row + index * dtype.itemsize).load(kind, lanes)))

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


def _search_lanes(is_better: Callable[[Register, Register], Register]) -> Callable[..., Register]:
    def search(checks: Checks, element_at: Callable[[Register], Register], length: Register) -> Register:
        function = checks.function
        first = element_at(function.word(0))
        best, found = Slot(function, first.kind, first, first.lanes), Slot(function, I64, 0, first.lanes)
        with function.count(1, length) as index:
            element, old = element_at(index), best.get()
            wins = is_better(element, old) | (element.is_nan() & ~old.is_nan())
            found.set(wins.select(index, found.get()))
            best.set(wins.select(element, old))
        return found.get()

    return search
