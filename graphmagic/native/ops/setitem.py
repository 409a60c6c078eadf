"""Lowers writes to arrays. Everything that can fail comes first, and the write itself is returned for later.

A right-hand side that is still lazy is computed by `overwriting`, if nothing in its statement comes after the write.
"""

import functools
import operator

from graphmagic.fusion.nodes import has_same_axes
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.machine.registers import Number, Register, has_kind
from graphmagic.native.codegen.deferred import Lazy, is_small, is_waiting, user_shape
from graphmagic.native.codegen.in_place import Overwriting
from graphmagic.native.codegen.scheduler import write_elements
from graphmagic.native.emitting import boxing, copying
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Array, Known, Memory, Scalar
from graphmagic.native.ops.arithmetic import Arithmetic, transposed
from graphmagic.native.ops.rules import Write
from graphmagic.primitives.conversions import convert_element


def assign(arithmetic: Arithmetic, target: Memory, value: Scalar | Array, *, is_update: bool = False) -> Write:
    """Prepare `target[...] = source`."""
    emitter, scheduler = arithmetic.emitter, arithmetic.scheduler
    if not has_kind(target.dtype) or (isinstance(value, Array) and not has_kind(value.dtype)):
        raise Unsupported(reasons.NO_NATIVE_TYPE, "float16")
    emitter.leave_if(target.is_writable.equals(0))
    if isinstance(value, Array) and not value.shape:
        value = arithmetic.as_scalar(value)
    source: Array | Number
    if isinstance(value, Scalar):
        source = convert_element(emitter, value.number, value.type, target.dtype)
    else:
        _check_shapes(emitter, target, user_shape(source := value), is_update)
    if target.layout.order is None and target.shape:
        raise Unsupported(reasons.MEMORY_ORDER)  # Its elements may overlap one another.
    if is_small(target.shape) and not (
        isinstance(source, Memory) and len(target.shape) == 1 and _strides_differ(source, target)
    ):
        elements = arithmetic.elements(source, target.shape, target.dtype)
        return lambda: write_elements(target, elements)
    if isinstance(source, Array) and source.dtype != target.dtype:
        if isinstance(source, Memory) and not is_update:
            emitter.leave_if(copying.may_overlap(source, target))
        source = arithmetic.operand(source, target.dtype, source.shape, isinstance(source, Lazy) and source.fortran)
    if is_waiting(source) and emitter.is_last_effect and _lines_up(source, target):
        scheduler.finish_all_but(source)
        if is_waiting(source):
            view = transposed(target, len(target.shape)) if source.fortran else target
            return Overwriting(scheduler, view, source).prepare(is_update=is_update)
    if not isinstance(source, Array):
        return functools.partial(copying.copy, emitter, target, source)
    copy = copying.copy if is_waiting(source) else _copy_unless_overlapping
    return functools.partial(copy, emitter, target, scheduler.in_memory(source))


def _copy_unless_overlapping(emitter: Emitter, target: Memory, source: Memory) -> None:
    function, done = emitter.function, emitter.function.label()
    with function.when(copying.may_overlap(source, target)):
        boxing.call_python(emitter, emitter.helper(operator.setitem), [target, Known(...), source], can_fail=False)
        function.jump(done)
    copying.copy(emitter, target, source)
    function.place(done)


def _lines_up(source: Lazy, target: Memory) -> bool:
    has_its_order = source.fortran == (target.layout.order == "F") or len(target.shape) == 1
    return has_its_order and has_same_axes(Array(source.dtype, user_shape(source)), target)


def _strides_differ(a: Memory, b: Memory) -> bool:
    """Between overlapping vectors with different strides, NumPy's result depends on the direction of its copy."""
    return a.strides[-1].identity != b.strides[-1].identity


def _check_shapes(emitter: Emitter, target: Memory, shape: list[Register], is_update: bool) -> None:
    if len(shape) > len(target.shape):
        raise Unsupported(reasons.NOT_EXACT, "an assignment that drops axes")
    for size, wanted in zip(reversed(shape), reversed(target.shape), strict=False):
        if size.known != 1 or is_update:
            emitter.leave_if(size.differs(wanted))
