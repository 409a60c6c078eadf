"""Lowers element-wise operations: to registers for scalars and tiny arrays, and else to lazy arrays."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphmagic.fusion.nodes import LoopCall, Map, has_same_axes
from graphmagic.ir import reasons
from graphmagic.ir.graph import Node, Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS, F_CONTIGUOUS, LONGEST_USUAL_STEP
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import FLOAT, ArrayType, ScalarType, Type
from graphmagic.machine.registers import Number, Register, has_kind, load_number, parts, store_number
from graphmagic.native.codegen.deferred import Lazy, Small, indices_of, is_small, is_waiting, user_shape
from graphmagic.native.codegen.scheduler import Scheduler
from graphmagic.native.emitting import copying
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.inner_loops import call_or_leave
from graphmagic.native.emitting.values import Array, Memory, Scalar
from graphmagic.native.emitting.views import address_of
from graphmagic.native.host import numpy_internals
from graphmagic.native.ops import reused_operands
from graphmagic.primitives import elementwise
from graphmagic.primitives.conversions import can_fault, cast, convert_operand
from graphmagic.primitives.elementwise import Elementwise, Rule
from graphmagic.primitives.foreign import special_functions_are_silent
from graphmagic.primitives.inference import attempt, dtype_of, known_integer
from graphmagic.primitives.scalar_operators import unless_padding_overflows

_SLOW = (elementwise.DIVIDE, elementwise.SQRT, elementwise.RECIPROCAL)
_CARRY = (elementwise.ADD, elementwise.SUBTRACT, elementwise.MULTIPLY, elementwise.SQUARE, elementwise.SQRT)
_PROPAGATES = dict.fromkeys((*_CARRY, elementwise.ABSOLUTE, elementwise.NEGATIVE), 2) | {elementwise.DIVIDE: 1}


def transposed(array: Memory, rank: int) -> Memory:
    """Reverse the axes of an operand that first broadcasts to `rank` axes."""
    padding = rank - len(array.shape)
    shape, strides = [array.number.like(1)] * padding + array.shape, [array.number.like(0)] * padding + array.strides
    layout = C_CONTIGUOUS if array.layout == F_CONTIGUOUS and not padding else ANY_LAYOUT
    return replace(array, shape=shape[::-1], strides=strides[::-1], layout=layout)


def _exact_reciprocal(divisor: Value) -> float | None:
    """Dividing by a power of two is a multiplication, with the same bits and flags, in a fraction of the time."""
    value = getattr(divisor, "value", None)
    is_power = isinstance(value, int | float) and 2**-60 < abs(value) < 2**60 and abs(math.frexp(value)[0]) == 0.5
    return 1 / float(value) if is_power and value else None  # As in NumPy, an int is rounded first.


def _is_repeated_complex(operand: Scalar | Array, shape: list[Register]) -> bool:
    if isinstance(operand, Scalar):
        return operand.type.dtype.kind == "c"
    is_whole = has_same_axes(Array(operand.dtype, user_shape(operand)), Array(operand.dtype, shape))
    return operand.dtype.kind == "c" and not is_whole


class Arithmetic:
    def __init__(self, emitter: Emitter, scheduler: Scheduler, users: Mapping[Value, list[Node]]) -> None:
        self.emitter, self.scheduler, self.function, self.users = emitter, scheduler, emitter.function, users
        self._read_by_loop: dict[Node, dict[Value, Memory]] = {}

    def elementwise(self, node: Node, operands: list[Scalar | Array]) -> Scalar | Array:
        primitive, result = node.operation, node.output.type
        assert isinstance(primitive, Elementwise)
        if isinstance(result, ArrayType) and result.layout.order is None:
            raise Unsupported(reasons.MEMORY_ORDER)
        reused_operands.leave_if_reuse_shows(self.emitter, node, operands)
        dtypes = primitive.loop_dtypes([value.type for value in node.inputs], **node.attributes)
        has_one_result = isinstance(result, ScalarType) or (isinstance(result, ArrayType) and result.ndim)
        if not has_one_result or not all(map(has_kind, [*dtypes, *(dtype_of(value.type) for value in node.inputs)])):
            raise Unsupported(reasons.NO_KERNEL, primitive.name)
        rule = primitive.rule_for(dtypes[:-1], [known_integer(value) for value in node.inputs])
        if primitive is elementwise.DIVIDE and rule and (reciprocal := _exact_reciprocal(node.inputs[1])):
            primitive, operands = elementwise.MULTIPLY, [operands[0], self.emitter.scalar(FLOAT, reciprocal)]
            rule = operator.mul
        if not rule and dtypes[0].kind in "fc":
            pairs = zip(node.inputs, operands, strict=True)
            self._read_by_loop[node] = {value: each for value, each in pairs if isinstance(each, Memory)}
        loop = "" if rule else self._loop_for(primitive, dtypes, result)
        operands = [self.as_scalar(each) if isinstance(each, Array) and not each.shape else each for each in operands]
        shape = self.broadcast([each for each in operands if isinstance(each, Array)])
        if loop:
            self._require_usual_path(node, operands, dtypes, shape)
        converted = [
            convert_operand(self.emitter, each.number, each.type, dtype) if isinstance(each, Scalar) else each
            for each, dtype in zip(operands, dtypes, strict=False)
        ]
        fortran = isinstance(result, ArrayType) and result.layout.order == "F"
        if primitive is elementwise.MULTIPLY and dtypes[0].kind == "c":
            converted = [
                self._checked_factor(each, dtypes[0], shape, fortran) if _is_repeated_complex(source, shape) else each
                for each, source in zip(converted, operands, strict=True)
            ]
        if is_small(shape):
            elements = self._in_registers(primitive, rule, loop, converted, dtypes, shape)
            if isinstance(result, ScalarType):
                return Scalar(result, elements[0])
            return Small(dtypes[-1], shape, elements=elements, fortran=fortran)
        shape = shape[::-1] if fortran else shape
        fitted = [
            self.operand(each, dtype, shape, fortran) if isinstance(each, Array) else each
            for each, dtype in zip(converted, dtypes, strict=False)
        ]
        if reused_operands.may_swap_with_fraction(node):
            real, array = fitted
            assert isinstance(array, Array)
            fitted[1] = reused_operands.unless_product_vanishes(self.scheduler, real, array, shape, fortran)
        lazy = functools.partial(self.scheduler.lazy, operation=primitive.name, fortran=fortran)
        if loop:
            dense = [self.contiguous(each, shape, fortran) if isinstance(each, Array) else each for each in fitted]
            call = lazy(LoopCall, dtypes[-1], shape, dense, ufunc=primitive.ufunc, dtypes=dtypes, faults=True)
            return self.scheduler.defer(call)
        return self.scheduler.defer(
            lazy(
                Map,
                dtypes[-1],
                shape,
                fitted,
                faults=primitive.faults and dtypes[0].kind in "fc",
                carries=primitive in (*_CARRY, *_SLOW, elementwise.ASTYPE),
                propagates=_PROPAGATES.get(primitive, 0) if dtypes[-1].kind == "f" else 0,
                cost=4 if primitive in _SLOW else 1,
            )
        )

    def _checked_factor(
        self, factor: Array | Number, dtype: np.dtype, shape: list[Register], fortran: bool
    ) -> Array | Number:
        if isinstance(factor, Array) and not is_small(shape):
            shape = shape[::-1] if fortran else shape
            lazy = functools.partial(self.scheduler.lazy, fortran=fortran, faults=True, raises=True)
            source = self.operand(factor, dtype, shape, fortran)
            return self.scheduler.defer(lazy(Map, dtype, shape, [source], operation="unless_padding_overflows"))
        for element in self.elements(factor, shape if isinstance(factor, Array) else [], dtype):
            unless_padding_overflows(self.emitter, element)
        return factor

    def _loop_for(self, primitive: Elementwise, dtypes: Sequence[np.dtype], result: Type) -> str:
        assert primitive.ufunc
        raises_midway = primitive.ufunc is np.power and dtypes[1].kind == "i"
        has_other_tail = primitive.ufunc in (np.fmax, np.fmin) and dtypes[0].kind == "f"  # For 0.0 against -0.0.
        if raises_midway or has_other_tail or (isinstance(result, ScalarType) and dtypes[0].kind == "c"):
            raise Unsupported(reasons.NO_KERNEL, primitive.name)
        if primitive.name.startswith("special."):
            self.emitter.conditions.add(special_functions_are_silent)
        return numpy_internals.symbol_for_loop(primitive.ufunc, dtypes)

    def _require_usual_path(
        self, node: Node, operands: list[Scalar | Array], dtypes: Sequence[np.dtype], shape: list[Register]
    ) -> None:
        """A kernel gives NumPy's loops contiguous blocks. Leave where NumPy's own strides would give other bits."""
        primitive, leave_if = node.operation, self.emitter.leave_if
        assert isinstance(primitive, Elementwise)
        result = Array(dtypes[-1], shape)
        for array in operands:
            if isinstance(array, Memory) and not array.layout.contiguous and dtypes[0].kind in "fc":
                for stride in array.strides:
                    is_long = stride > LONGEST_USUAL_STEP * array.dtype.itemsize
                    leave_if((stride <= (0 if array.layout.order is None else -1)) | is_long)
        later_arrays = [each for each in operands[1:] if isinstance(each, Array)]
        if primitive.notices_broadcasting and not all(
            has_same_axes(Array(each.dtype, user_shape(each)), result) for each in later_arrays
        ):
            raise Unsupported(reasons.NO_KERNEL, primitive.name)
        if shape and ((dtypes[0].kind == "c" and is_small(shape)) or (primitive.notices_broadcasting and later_arrays)):
            leave_if(result.size.equals(1))
        if primitive is elementwise.ARRAY_POWER and isinstance(exponent := operands[1], Scalar):
            if getattr(node.inputs[1], "value", None) in elementwise.SHORTCUT_EXPONENTS:
                raise Unsupported(reasons.NO_KERNEL, "**")
            value = parts(cast(self.emitter, exponent.number, np.dtype(complex)))[0]
            for shortcut in elementwise.SHORTCUT_EXPONENTS:
                leave_if(value.equals(float(shortcut)))

    def require_usual_update(self, update: Node, target: Memory) -> None:
        """NumPy's loop writes straight to the target. Leave where that makes it take a path with other bits."""
        written, producer = update.inputs[0], update.inputs[1].node
        nodes = [producer, *(each for region in producer.regions for each in region.walk())] if producer else []
        for node in filter(self._read_by_loop.__contains__, nodes):
            if target.dtype.kind == "c":
                may_square = node.operation in (elementwise.SQUARE, elementwise.ARRAY_POWER)
                if not target.shape or (may_square and not target.layout.contiguous):
                    raise Unsupported(reasons.NOT_EXACT, "a complex update of this view")
                self.emitter.leave_if(target.size.equals(1))
            for array in (each for value, each in self._read_by_loop[node].items() if value is not written):
                if node is not producer:
                    raise Unsupported(reasons.NOT_EXACT, "an update by an array of varying type")
                self.emitter.leave_if(copying.are_neighbours(array, target))

    @staticmethod
    def casts_quietly(source: np.dtype, target: np.dtype) -> bool:
        return has_kind(source) and not can_fault(source, target) and (source.kind != "c" or target.kind == "c")

    def as_scalar(self, array: Array) -> Scalar:
        assert isinstance(array, Memory)
        return Scalar(ScalarType(array.dtype.type), load_number(array.data, array.dtype))

    def broadcast(self, arrays: Sequence[Array]) -> list[Register]:
        """Only an axis that is known to have length 1 is stretched. Any other must match."""
        if arrays and all(user_shape(array) == user_shape(arrays[0]) for array in arrays[1:]):
            return list(user_shape(arrays[0]))
        shapes = [user_shape(array) for array in sorted(arrays, key=lambda array: not isinstance(array, Lazy))]
        result = []
        for axis in range(-max(map(len, shapes), default=0), 0):
            sizes = [shape[axis] for shape in shapes if len(shape) >= -axis and shape[axis].known != 1]
            chosen = next(
                (size for size in sizes if size.known is not None), sizes[0] if sizes else self.function.word(1)
            )
            for size in sizes:
                self.emitter.leave_if(size.differs(chosen))
            result.append(chosen)
        return result

    def operand(self, array: Array, dtype: np.dtype, shape: list[Register], fortran: bool = False) -> Array:
        """Make an operand fit for a lazy array of this shape, which is in memory order, and cast it."""
        wanted = fortran, len(shape), shape[0].known == 1
        if not (is_waiting(array) and (array.fortran, len(array.shape), array.shape[0].known == 1) == wanted):
            memory = self.scheduler.in_memory(array)
            array = transposed(memory, len(shape)) if fortran else memory
        return self.converted(array, dtype, shape, fortran)

    def converted(self, array: Array, dtype: np.dtype, shape: list[Register], fortran: bool) -> Array:
        """Cast an array that `operand` has given."""
        if array.dtype == dtype:
            return array
        own_shape = array.shape if isinstance(array, Lazy) else shape
        faults, carries = can_fault(array.dtype, dtype), dtype.kind in "fc"
        return self.scheduler.defer(
            self.scheduler.lazy(
                Map, dtype, own_shape, [array], operation="cast", fortran=fortran, faults=faults, carries=carries
            )
        )

    def contiguous(self, array: Array, shape: list[Register], fortran: bool = False) -> Array:
        is_dense = isinstance(array, Lazy) or (isinstance(array, Memory) and array.layout == C_CONTIGUOUS)
        return (
            array if is_dense and has_same_axes(array, Array(array.dtype, shape)) else self.copy(array, shape, fortran)
        )

    def copy(self, source: Array, shape: list[Register], fortran: bool = False) -> Lazy:
        return self.scheduler.defer(
            self.scheduler.lazy(Map, source.dtype, shape, [source], operation="copy", fortran=fortran, carries=True)
        )

    def elements(self, value: Array | Number, shape: list[Register], dtype: np.dtype) -> list[Number]:
        """Return the elements of an operand as it broadcasts to a small shape."""
        indices = indices_of(shape)
        if not isinstance(value, Array):
            return [value] * len(indices)
        if isinstance(value, Small):
            sizes = [size.known or 0 for size in value.shape]
            positions = attempt(
                np.broadcast_to, np.arange(len(value.elements)).reshape(sizes), [size.known or 0 for size in shape]
            )
            numbers = [value.elements[position] for position in positions.flat]
        else:
            array = self.scheduler.in_memory(value)
            addresses = [address_of(array, list(map(self.function.word, index))) for index in indices]
            numbers = [load_number(address, array.dtype) for address in addresses]
        return [cast(self.emitter, number, dtype) for number in numbers]

    def _in_registers(
        self,
        primitive: Elementwise,
        rule: Rule | None,
        loop: str,
        operands: list[Array | Number],
        dtypes: Sequence[np.dtype],
        shape: list[Register],
    ) -> list[Number]:
        columns = [self.elements(each, shape, dtype) for each, dtype in zip(operands, dtypes, strict=False)]
        if rule is None:
            return self._call_on_stack(loop, columns, [isinstance(each, Array) for each in operands], dtypes)
        results = [rule(*row) for row in zip(*columns, strict=True)]
        if primitive.faults and dtypes[0].kind in "fc":
            for result, row in zip(results, zip(*columns, strict=True), strict=True):
                for part, *sources in zip(parts(result), *map(parts, row), strict=True):
                    self.emitter.watch(part, *sources, carried=sources if primitive in _CARRY else ())
        return results

    def _call_on_stack(
        self, loop: str, columns: list[list[Number]], are_arrays: list[bool], dtypes: Sequence[np.dtype]
    ) -> list[Number]:
        function, count = self.function, len(columns[0])
        buffers = [function.buffer(count * dtype.itemsize + 64) for dtype in dtypes]
        for buffer, column, dtype in zip(buffers, columns, dtypes, strict=False):
            for position, number in enumerate(column):
                store_number(buffer + position * dtype.itemsize, number)
        strides = [
            dtype.itemsize * is_array for dtype, is_array in zip(dtypes, [*are_arrays, any(are_arrays)], strict=True)
        ]
        call_or_leave(self.emitter, loop, buffers, [count], strides, function.word(count))
        return [load_number(buffers[-1] + position * dtypes[-1].itemsize, dtypes[-1]) for position in range(count)]
