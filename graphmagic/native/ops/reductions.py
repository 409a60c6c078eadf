"""Lowers reductions over neighbouring axes, in NumPy's own order."""

import dataclasses
import functools
import operator

import numpy as np

from graphmagic.fusion import nodes
from graphmagic.fusion.nodes import Accumulate, Fold, Map, Reduce, Sweep
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node, Operation
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.observed import SMALL_AXIS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import Register, has_kind, kind_of, parts
from graphmagic.native.codegen.deferred import Lazy, in_memory_order, user_shape
from graphmagic.native.codegen.reduction_rules import COUNT, SEARCHES, divide_total, fold, joining, loop_for, search_row
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.masks import any_or_all, count_true
from graphmagic.native.emitting.values import Array, LoweredValue, Memory, Scalar, expect
from graphmagic.native.host import numpy_internals
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.primitives import reductions
from graphmagic.primitives.inference import dtype_of
from graphmagic.primitives.table import Primitive

SWEEP_COST = 100
_OPERATIONS: dict[Operation, str] = {
    reductions.SUM: "add",
    reductions.MEAN: "add",
    reductions.COUNT_NONZERO: "add",
    reductions.MAX: "maximum",
    reductions.MIN: "minimum",
    reductions.ANY: "logical_or",
    reductions.ALL: "logical_and",
    reductions.ARGMAX: "argmax",
    reductions.ARGMIN: "argmin",
}


def reduce(arithmetic: Arithmetic, node: Node, operand: LoweredValue) -> LoweredValue:
    source = node.inputs[0].type
    if not (isinstance(source, ArrayType) and isinstance(operand, Array) and source.ndim and _has_kernel(node, source)):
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
        self.operation = _OPERATIONS[self.primitive]
        self.is_search = self.operation in SEARCHES
        self.dtype = source.dtype if self.is_search else dtype_of(node.output.type)
        last = source.shape[0 if self.fortran else -1]
        self.is_short = self.is_last and len(axes) == 1 and 0 < (last or 0) <= SMALL_AXIS and not self.is_search
        adds_flags = self.operation == "add" and (source.dtype == bool or self.primitive is reductions.COUNT_NONZERO)
        if adds_flags and self.is_last and not self.is_short:
            self.operation, self.dtype = COUNT, np.dtype(bool)
        self.is_ordered = self.operation == "add" and self.dtype.kind == "f"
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
            is_scalar = isinstance(self.node.output.type, ScalarType)
            return is_scalar and has_known_order and not (self.is_search and self.fortran)
        return not (self.fortran and source.ndim > 2)

    def _is_window(self) -> bool:
        """One that fits in NumPy's buffer is a single tree."""
        is_scalar = self.is_whole and isinstance(self.node.output.type, ScalarType)
        return is_scalar and self.source.ndim == 2 and numpy_internals.windows_are_one_tree()

    def lower(self, operand: Array) -> LoweredValue:
        if not (self.is_whole and self.is_ordered and self.source.ndim > 1 and not self.source.layout.contiguous):
            return self._lower(operand)
        function, result_type = self.emitter.function, self.node.output.type
        result, done = Slot(function, kind_of(self.dtype)), function.label()
        with function.when(operand.size > numpy_internals.BUFFER_SIZE, rarely=True):
            assert isinstance(self.primitive, Primitive)
            evaluate = self.emitter.helper(self.primitive.evaluate)
            scalar = boxing.checked(self.emitter, result_type, boxing.call_python(self.emitter, evaluate, [operand]))
            result.set(expect(Scalar, boxing.unbox(self.emitter, result_type, scalar)).register)
            function.jump(done)
        total = self._lower(operand)
        assert isinstance(total, Scalar)
        result.set(total.register)
        function.place(done)
        return Scalar(total.type, result.get())

    def _lower(self, operand: Array) -> LoweredValue:
        arithmetic, emitter, dtype = self.arithmetic, self.emitter, self.dtype
        first_dtype = np.dtype(bool) if self.primitive is reductions.COUNT_NONZERO else dtype
        if self.is_whole and self.is_short:
            elements = [
                parts(each)[0].to(kind_of(dtype)) for each in arithmetic.elements(operand, operand.shape, first_dtype)
            ]
            return self._scalar(fold(emitter, self.operation, *elements), emitter.function.word(len(elements)))
        shape = user_shape(operand)[:: -1 if self.fortran else 1]
        operand = arithmetic.converted(
            arithmetic.operand(operand, first_dtype, shape, self.fortran), dtype, shape, self.fortran
        )
        length = functools.reduce(operator.mul, shape[self.axes.start : self.axes.stop])
        if self.primitive not in (reductions.SUM, reductions.COUNT_NONZERO, reductions.ANY, reductions.ALL):
            emitter.leave_if(length.equals(0))
        if self.is_ordered and self.is_last and not self.is_whole and not numpy_internals.sums_are_one_tree():
            emitter.leave_if(length > numpy_internals.BUFFER_SIZE)
        if self.is_whole and isinstance(operand, Memory) and self.operation.startswith("logical_"):
            return self._scalar(any_or_all(emitter.function, getattr(np, self.operation), operand), length)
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
        dtype = dtype_of(self.node.output.type)
        operands = arithmetic.operand(reduced, dtype, kept, fortran), length
        return self.scheduler.defer(
            self.scheduler.lazy(Map, dtype, kept, operands, operation="divide_total", fortran=fortran, faults=True)
        )

    def _lazy(
        self, cls: type[nodes.Node], dtype: np.dtype, shape: list[Register], operand: Array, **fields: object
    ) -> Lazy:
        faults, propagates = self.dtype.kind == "f" and not self.is_search, int(self.is_ordered)
        return self.scheduler.lazy(
            cls, dtype, shape, [operand], operation=self.operation, faults=faults, propagates=propagates, **fields
        )

    def _total(self, operand: Array, shape: list[Register]) -> Register:
        function = self.emitter.function
        if self.is_search:
            array = self.scheduler.briefly_in_memory(operand)
            return search_row(function, self.operation, self.dtype, array.data, array.size)
        if self.operation == COUNT and isinstance(operand, Memory):
            return count_true(function, operand.data, operand.size)
        if isinstance(operand, Lazy) and len(shape) > 1 and not operand.node.is_flat:
            operand = self.arithmetic.operand(
                self.scheduler.briefly_in_memory(operand), self.dtype, shape, self.fortran
            )
        has_short_trees = self.is_ordered and not numpy_internals.sums_are_one_tree()
        longest_tree = numpy_internals.BUFFER_SIZE if has_short_trees else None
        return parts(self.scheduler.total(self._by_rows(shape, operand, whole=True, longest_tree=longest_tree)))[0]

    def _by_rows(self, shape: list[Register], operand: Array, **fields: object) -> Lazy:
        """What the kernel will call is looked up now, while its absence can still be heeded."""
        dtype = np.dtype(np.intp) if self.is_search or self.operation == COUNT else self.dtype
        if self.is_search:
            numpy_internals.symbol_for_function(self.operation, self.dtype)
        else:
            loop_for(joining(self.operation), dtype)
        return self._lazy(Reduce, dtype, shape, operand, **fields)

    def _along_axes(self, operand: Array, shape: list[Register], kept: list[Register], fortran: bool) -> Array:
        dtype, defer = self.dtype, self.scheduler.defer
        if self.is_short:
            return defer(self._lazy(Fold, dtype, kept, operand, fortran=fortran, carries=self.is_ordered))
        if self.is_last:
            return defer(self._by_rows(kept, operand, fortran=fortran, axes=len(self.axes)))
        if self.is_search:
            return self._sweep(operand, kept, fortran)
        if dtype.kind == "f":  # With nothing after the reduced axes, NumPy would treat them as the last.
            self.emitter.leave_if(functools.reduce(operator.mul, shape[self.axes.stop :]).equals(1))
        if self.axes.start:
            return defer(self._lazy(Accumulate, dtype, kept, operand, fortran=fortran, axes=self.axes))
        total = self.emitter.allocate(dtype, kept[:: -1 if fortran else 1])
        into = self.scheduler.bindings.view(total)
        accumulated = self._lazy(Accumulate, dtype, shape, operand, fortran=fortran, axes=self.axes, total=into)
        self.scheduler.write(accumulated, None)
        return total

    def _sweep(self, operand: Array, kept: list[Register], fortran: bool) -> Array:
        array = self.scheduler.in_memory(operand)
        array = in_memory_order(operand, array) if isinstance(operand, Lazy) else array
        axis, dtype = self.axes.start, dtype_of(self.node.output.type)
        strides = [each for at, each in enumerate(array.strides) if at != axis or len(kept) == len(array.shape)]
        first = dataclasses.replace(array, shape=kept, strides=strides, layout=ANY_LAYOUT)
        source = self.scheduler.bindings.view(array)
        sweep = self._lazy(Sweep, dtype, kept, first, source=source, axis=axis, fortran=fortran, cost=SWEEP_COST)
        return self.scheduler.defer(sweep)

    def _scalar(self, total: Register, count: Register) -> Scalar:
        result = self.node.output.type
        assert isinstance(result, ScalarType)
        total = total.to(kind_of(result.dtype))
        return Scalar(result, divide_total(total, count) if self.primitive is reductions.MEAN else total)


def _has_kernel(node: Node, source: ArrayType) -> bool:
    primitive = node.operation
    if primitive not in _OPERATIONS or node.attributes.get("dtype") is not None:
        return False
    if not has_kind(source.dtype) or source.dtype.kind == "c" or source.layout.order is None:
        return False
    # A mean of integers adds them as floats in blocks. The order cannot matter while every sum is exact.
    return primitive is not reductions.MEAN or source.dtype.kind == "f" or source.dtype.itemsize <= 2
