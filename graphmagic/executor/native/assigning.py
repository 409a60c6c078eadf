"""Lowers writes to arrays and lists. Everything that can fail comes first, and the write itself is returned for later.

So a right-hand side is computed into a temporary and then copied. If it faults, NumPy finds the destination as it
was, and overlap between the two sides cannot matter.
"""

import operator
from collections.abc import Callable
from typing import Any

from graphmagic.executor.native import boxing
from graphmagic.executor.native import numpy_internals as inside
from graphmagic.executor.native.arithmetic import Arithmetic, transposed, user_shape
from graphmagic.executor.native.deferred import Lazy, Map, is_small
from graphmagic.executor.native.emitter import Emitter
from graphmagic.executor.native.scheduler import write_elements
from graphmagic.executor.native.values import Array, Known, Memory, Reference, Scalar
from graphmagic.executor.native.views import checked_index, may_overlap
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, ListType, ScalarType, Type
from graphmagic.machine.registers import I32, I64, POINTER, Register, has_kind
from graphmagic.primitives.conversions import convert_element

Write = Callable[[], None]


def assign(arithmetic: Arithmetic, target: Memory, source: Any, *, is_update: bool = False) -> Write:
    """Prepare `target[...] = source`."""
    emitter, scheduler = arithmetic.emitter, arithmetic.scheduler
    if not has_kind(target.dtype) or (isinstance(source, Array) and not has_kind(source.dtype)):
        raise Unsupported(reasons.NO_NATIVE_TYPE, "float16")
    emitter.leave_if(target.is_writable.equals(0))
    if isinstance(source, Array) and not source.shape:
        source = arithmetic.as_scalar(source)
    if isinstance(source, Scalar):
        source = convert_element(emitter, source.number, source.type, target.dtype)
    else:
        _check_shapes(emitter, target, user_shape(source), is_update)
    if target.layout.order is None and target.shape:
        raise Unsupported(reasons.MEMORY_ORDER)  # Its elements may overlap one another.
    if is_small(target.shape) and not (
        isinstance(source, Memory) and len(target.shape) == 1 and _strides_differ(source, target)
    ):
        elements = arithmetic.elements(source, target.shape, target.dtype)
        return lambda: write_elements(target, elements)
    is_fresh = isinstance(source, Lazy) and source.memory is None
    if isinstance(source, Array) and source.dtype != target.dtype:
        fortran = isinstance(source, Lazy) and source.fortran
        if isinstance(source, Memory):
            emitter.leave_if(may_overlap(source, target))
        source, is_fresh = arithmetic.operand(source, target.dtype, source.shape, fortran), True
    source = scheduler.stored(source)

    def copy() -> None:
        destination, operand = target, source
        if target.layout.order == "F":
            rank = len(target.shape)
            destination, operand = (
                transposed(target, rank),
                transposed(source, rank) if isinstance(source, Memory) else source,
            )
        scheduler.write(
            Map(
                target.dtype,
                destination.shape,
                operands=[operand],
                compute=lambda checks, x: x,
                destination=destination,
            )
        )

    def copy_unless_overlapping() -> None:
        function, done = emitter.function, emitter.function.label()
        with function.when(may_overlap(source, target)):
            boxing.call_python(emitter, emitter.helper(operator.setitem), [target, Known(...), source], can_fail=False)
            function.jump(done)
        copy()
        function.place(done)

    return copy if is_fresh or not isinstance(source, Memory) else copy_unless_overlapping


def _strides_differ(a: Memory, b: Memory) -> bool:
    """Between overlapping vectors with different strides, NumPy's result depends on the direction in which it copies."""
    return a.strides[-1].text != b.strides[-1].text


def _check_shapes(emitter: Emitter, target: Memory, shape: list[Register], is_update: bool) -> None:
    if len(shape) > len(target.shape):
        raise Unsupported(reasons.NOT_EXACT, "an assignment that drops axes")
    for size, wanted in zip(reversed(shape), reversed(target.shape), strict=False):
        if size.known != 1 or is_update:
            emitter.leave_if(size.differs(wanted))


def list_length(items: Reference) -> Register:
    return (items.pointer + inside.LENGTH).load(I64)


def list_item(emitter: Emitter, items: Reference, position: Register, expected: Type) -> Any:
    """Read an item, which must have the type that the list's first one had."""
    pointer = ((items.pointer + inside.LIST_ITEMS).load(POINTER) + position * 8).load(POINTER)
    assert isinstance(expected, ScalarType | ListType)
    cls = expected.cls if isinstance(expected, ScalarType) else list
    emitter.leave_if((pointer + inside.CLASS).load(POINTER).differs(emitter.object(cls)))
    if expected != INT:
        return boxing.unbox(emitter, expected, pointer)
    overflow = emitter.function.buffer(4)
    value = emitter.function.call("py.PyLong_AsLongLongAndOverflow", I64, pointer, overflow)
    emitter.leave_if(overflow.load(I32).differs(0))
    return Scalar(INT, value)


def assign_list_item(emitter: Emitter, items: Reference, index: Scalar, value: Scalar) -> Write:
    assert isinstance(items.type, ListType)
    position = checked_index(emitter, index, list_length(items))
    list_item(emitter, items, position, items.type.item)  # Dropping a number runs no `__del__`.

    def write() -> None:
        emitter.function.call("py.PyList_SetItem", I32, items.pointer, position, boxing.box(emitter, value))

    return write
