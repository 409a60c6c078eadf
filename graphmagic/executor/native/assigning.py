"""Lowers writes to arrays and lists. Everything that can fail comes first, and the write itself is returned for later.

So a right-hand side is computed into a temporary and then copied. If it faults, NumPy finds the destination as it
was, and overlap between the two sides cannot matter. The copy is skipped when the statement reads nothing that it
writes and a fault can only warn: NumPy then just writes the destination again.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from graphmagic.executor.native import boxing
from graphmagic.executor.native import numpy_internals as inside
from graphmagic.executor.native.arithmetic import Arithmetic, transposed, user_shape
from graphmagic.executor.native.deferred import Lazy, Map, Rows, has_long_rows, has_same_axes, is_small
from graphmagic.executor.native.emitter import MASK, Emitter
from graphmagic.executor.native.float_errors import WARNINGS_RAISE
from graphmagic.executor.native.scheduler import write_elements
from graphmagic.executor.native.values import Array, Known, Memory, Reference, Scalar, contiguous_strides
from graphmagic.executor.native.views import checked_index, may_overlap
from graphmagic.ir import reasons
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, ListType, ScalarType, Type
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import FLAG, I32, I64, POINTER, Register, has_kind
from graphmagic.primitives.conversions import convert_element

Write = Callable[[], object]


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
    if isinstance(source, Array) and source.dtype != target.dtype:
        if isinstance(source, Memory) and not is_update:
            emitter.leave_if(may_overlap(source, target))
        source = arithmetic.operand(source, target.dtype, source.shape, isinstance(source, Lazy) and source.fortran)
    is_fresh = isinstance(source, Lazy) and source.memory is None
    if is_fresh and not is_update and _fits_exactly(arithmetic, target, source):
        return _compute_in_place(arithmetic, target, source)
    source = scheduler.stored(source)

    def copy_unless_overlapping() -> None:
        function, done = emitter.function, emitter.function.label()
        with function.when(may_overlap(source, target)):
            boxing.call_python(emitter, emitter.helper(operator.setitem), [target, Known(...), source], can_fail=False)
            function.jump(done)
        _copy(arithmetic, target, source)
        function.place(done)

    if is_fresh or not isinstance(source, Memory):
        return lambda: _copy(arithmetic, target, source)
    return copy_unless_overlapping


def _copy(arithmetic: Arithmetic, target: Memory, source: Any) -> None:
    if target.layout.order == "F":
        rank = len(target.shape)
        target, source = transposed(target, rank), transposed(source, rank) if isinstance(source, Memory) else source
    copy: Lazy = Map(target.dtype, target.shape, operands=[source], compute=lambda checks, x: x)
    if isinstance(source, Memory) and has_same_axes(source, target) and has_long_rows(source) and has_long_rows(target):
        copy = Rows(target.dtype, target.shape, operands=[source], shifts=[target.number.like(0)] * len(target.shape))
    arithmetic.scheduler.write(copy, target)


def _fits_exactly(arithmetic: Arithmetic, target: Memory, source: Lazy) -> bool:
    reads, scheduler = arithmetic.emitter.reads, arithmetic.scheduler
    if reads is None or target.owner.text in reads or any(each.raises for each in scheduler.waiting):
        return False
    has_its_layout = not source.fortran and has_same_axes(source, target) and has_long_rows(target)
    return (
        has_its_layout
        and (isinstance(source, Map) or target.layout == C_CONTIGUOUS)
        and not scheduler.is_needed(source)
    )


def _compute_in_place(arithmetic: Arithmetic, target: Memory, source: Lazy) -> Write:
    emitter, function = arithmetic.emitter, arithmetic.function
    needs_temporary = (emitter.setting(MASK) & WARNINGS_RAISE).differs(0)
    for owner in (emitter.reads or {}).values():
        needs_temporary |= function.call("memory.overlap", FLAG, owner, target.owner)
    data = Slot(function, POINTER, target.data)
    with function.when(needs_temporary):
        data.set(emitter.allocate(target.dtype, target.shape).data)
    dense = contiguous_strides(target.shape, target.dtype.itemsize)
    strides = [
        own if own.text == other.text else needs_temporary.select(other, own)
        for own, other in zip(target.strides, dense, strict=True)
    ]
    arithmetic.scheduler.write(source, replace(target, data=data.get(), strides=strides))
    emitter.writes_early = True

    def copy_if_needed() -> None:
        with function.when(needs_temporary):
            _copy(arithmetic, target, replace(target, data=data.get(), strides=dense, layout=C_CONTIGUOUS))

    return copy_if_needed


def _strides_differ(a: Memory, b: Memory) -> bool:
    """Between overlapping vectors with different strides, NumPy's result depends on the direction of its copy."""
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
