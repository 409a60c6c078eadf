"""ONNX's operators that compute, written so that onnxruntime has kernels for them and gives NumPy's values."""

import abc
from typing import Any

import numpy as np

from graphmagic.formats.errors import Missing
from graphmagic.formats.portable import INDEX, TRUTH, array_type
from graphmagic.formats.table import ELEMENTWISE, REDUCTIONS
from graphmagic.ir.graph import Node

_UINT64 = np.dtype(np.uint64)
# Every other operator that onnxruntime lacks for uint64 gives the same bits in int64.
_FOR_UINT64 = {"Div", "Mod", "Max", "Min", "Abs", "Sign", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_NOT_FOR_UINT64 = {"ReduceMax", "ReduceMin", "ArgMax", "ArgMin", "TopK"}


def _carrier(operator: str, dtype: np.dtype) -> np.dtype:
    """Return the dtype to compute in. Few operators have kernels for narrow or unsigned ones."""
    if dtype.kind == "c" or (dtype == _UINT64 and operator in _NOT_FOR_UINT64):
        raise Missing(f"{operator} for {dtype}")
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    if dtype.kind == "b":
        return INDEX if operator in ("TopK", "ScatterND") else dtype
    return dtype if dtype == np.int32 or (dtype == _UINT64 and operator in _FOR_UINT64) else INDEX


class Arithmetic(abc.ABC):
    """Each `write_<name>` takes a node and its inputs' names. It raises `Missing` for a dtype that has no form."""

    @abc.abstractmethod
    def several(self, count: int, operator: str, *inputs: str, **attributes: Any) -> list[str]: ...

    @abc.abstractmethod
    def constant(self, data: Any, dtype: np.dtype = INDEX) -> str: ...

    @abc.abstractmethod
    def cast(self, x: str, source: np.dtype, target: np.dtype) -> str: ...

    def one(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def _widened(self, operator: str, node: Node, *operands: str) -> tuple[np.dtype, list[str]]:
        dtype = array_type(node.inputs[-1]).dtype
        wide = _carrier(operator, dtype)
        return wide, [self.cast(each, dtype, wide) for each in operands]

    def _narrowed(self, result: str, wide: np.dtype, node: Node) -> str:
        dtype = array_type(node.output).dtype
        return result if dtype == TRUTH and node.operation.name == "elementwise" else self.cast(result, wide, dtype)

    def _choose(self, condition: str, chosen: str, otherwise: str, dtype: np.dtype) -> str:
        """onnxruntime has no Where for bools."""
        if dtype == TRUTH:
            others = self.one("And", self.one("Not", condition), otherwise)
            return self.one("Or", self.one("And", condition, chosen), others)
        wide = _carrier("Where", dtype)
        return self.cast(
            self.one("Where", condition, *(self.cast(x, dtype, wide) for x in (chosen, otherwise))), wide, dtype
        )

    def write_where(self, node: Node, condition: str, chosen: str, otherwise: str) -> str:
        return self._choose(condition, chosen, otherwise, array_type(node.output).dtype)

    def write_elementwise(self, node: Node, *operands: str, function: str) -> str:
        operator = ELEMENTWISE[function].onnx
        if operator == "Identity":
            return self.one(operator, *operands)
        wide, given = self._widened(operator, node, *operands)
        if function in ("floor_divide", "remainder", "fmod"):
            divide = self._divide_floats if wide.kind == "f" else self._divide_integers
            return self._narrowed(divide(function, given[0], given[1], wide), wide, node)
        if function in ("maximum", "minimum") and wide == INDEX:  # Its Max and Min compare only half of each number.
            is_first = self.one("Greater" if function == "maximum" else "Less", *given)
            return self._narrowed(self.one("Where", is_first, *given), wide, node)
        return self._narrowed(self.one(operator, *given), wide, node)

    def _divide_integers(self, function: str, a: str, b: str, dtype: np.dtype) -> str:
        """A divisor of 0 gives 0. That, and the lowest number over -1, would stop the process."""
        zero, one = self.constant(0, dtype), self.constant(1, dtype)
        is_unsafe = self.one("Equal", b, zero)
        if dtype.kind == "i":
            is_unsafe = self.one("Or", is_unsafe, self.one("Equal", b, self.constant(-1, dtype)))
        safe = self._choose(is_unsafe, one, b, dtype)
        quotient = self.one("Div", a, safe)
        rest = self.one("Sub", a, self.one("Mul", quotient, safe))
        if function == "fmod":
            return rest
        is_over = self.cast(self._differ_in_sign(rest, safe, zero), TRUTH, dtype)
        if function == "remainder":
            return self.one("Add", rest, self.one("Mul", is_over, safe))
        return self._choose(is_unsafe, self.one("Mul", a, b), self.one("Sub", quotient, is_over), dtype)

    def _differ_in_sign(self, rest: str, divisor: str, zero: str) -> str:
        differ = self.one("Xor", self.one("Less", rest, zero), self.one("Less", divisor, zero))
        return self.one("And", differ, self.one("Not", self.one("Equal", rest, zero)))

    def _divide_floats(self, function: str, a: str, b: str, dtype: np.dtype) -> str:
        rest, zero = self.one("Mod", a, b, fmod=1), self.constant(0, dtype)
        if function == "fmod":
            return rest
        is_over = self._differ_in_sign(rest, b, zero)
        if function == "remainder":
            return self.one("Where", is_over, self.one("Add", rest, b), rest)
        quotient = self.one("Round", self.one("Div", self.one("Sub", a, rest), b))
        floor = self.one("Sub", quotient, self.cast(is_over, TRUTH, dtype))
        return self.one("Where", self.one("Equal", b, zero), self.one("Div", a, b), floor)

    def _marks_of_nan(self, x: str, dtype: np.dtype) -> str:
        return self.cast(self.one("IsNaN", x), TRUTH, dtype)

    def write_reduce(self, node: Node, x: str, function: str, axes: tuple[int, ...], keeps: bool) -> str:
        operator = REDUCTIONS[function].onnx
        wide, (x,) = self._widened(operator, node, x)

        def reduce(operator: str, each: str) -> str:
            return self.one(operator, each, *([self.constant(axes)] if axes else []), keepdims=int(keeps))

        result = reduce(operator, x)
        if function in ("max", "min") and wide.kind == "f":  # They skip NaN.
            has_nan = self.cast(reduce("ReduceMax", self._marks_of_nan(x, wide)), wide, TRUTH)
            result = self.one("Where", has_nan, self.constant(np.nan, wide), result)
        return self._narrowed(result, wide, node)

    def write_position(self, node: Node, x: str, axis: int, largest: bool) -> str:
        operator = "ArgMax" if largest else "ArgMin"
        wide, (x,) = self._widened(operator, node, x)
        found = self.one(operator, x, axis=axis, keepdims=0)
        if wide.kind != "f":
            return found
        marks = self._marks_of_nan(x, wide)
        has_nan = self.cast(self.one("ReduceMax", marks, self.constant([axis]), keepdims=0), wide, TRUTH)
        return self.one("Where", has_nan, self.one("ArgMax", marks, axis=axis, keepdims=0), found)

    def write_sort(self, node: Node, x: str, axis: int, positions: bool) -> str:
        wide, (keys,) = self._widened("TopK", node, x)
        count = self.one("Gather", self.one("Shape", x), self.constant([axis]))

        def order_of(each: str) -> str:
            return self.several(2, "TopK", each, count, axis=axis, largest=0)[1]

        def arranged(each: str, order: str) -> str:
            return self.one("GatherElements", each, order, axis=axis)

        if wide.kind == "f":  # A second pass, which keeps the order of equals, puts NaN last.
            order = order_of(self.one("Where", self.one("IsNaN", keys), self.constant(0, wide), keys))
            order = arranged(order, order_of(arranged(self._marks_of_nan(keys, wide), order)))
        else:
            order = order_of(keys)
        return order if positions else arranged(x, order)

    def write_cumsum(self, node: Node, x: str, axis: int) -> str:
        wide, (x,) = self._widened("CumSum", node, x)
        return self._narrowed(self.one("CumSum", x, self.constant(axis)), wide, node)

    def write_cumprod(self, node: Node, x: str, axis: int) -> str:
        raise Missing("operation for `cumprod`")

    def write_matmul(self, node: Node, a: str, b: str) -> str:
        wide, operands = self._widened("MatMul", node, a, b)
        return self._narrowed(self.one("MatMul", *operands), wide, node)

    def write_scatter(self, node: Node, x: str, indices: str, updates: str, adds: bool) -> str:
        if not adds:
            return self.one("ScatterND", x, indices, updates, reduction="none")
        wide, (x, updates) = self._widened("ScatterND", node, x, updates)
        return self._narrowed(self.one("ScatterND", x, indices, updates, reduction="add"), wide, node)
