"""NumPy computes into a large operand that has no name. This finds the operations whose result shows it.

Whether it does so depends on reference counts and on the platform, so native code leaves such a statement to Python.
What it does to memory order is part of a result's type: see `result_layout`.
"""

from collections.abc import Sequence

from graphmagic.fusion.nodes import Map
from graphmagic.ir.graph import Constant, Node, Value
from graphmagic.ir.types import ArrayType
from graphmagic.machine.registers import Number, Register, has_kind
from graphmagic.native.codegen.deferred import Lazy
from graphmagic.native.codegen.element_rules import is_reused
from graphmagic.native.codegen.scheduler import Scheduler
from graphmagic.native.emitting.emitter import Emitter
from graphmagic.native.emitting.values import Array, LoweredValue
from graphmagic.primitives import elementwise, indexing
from graphmagic.primitives.inference import dtype_of, may_be_temporary

_WIDEN_BOOL = (elementwise.SQUARE, elementwise.FLOOR_DIVIDE, elementwise.LEFT_SHIFT, elementwise.RIGHT_SHIFT)


def leave_if_reuse_shows(emitter: Emitter, node: Node, operands: Sequence[LoweredValue]) -> None:
    """Swapped complex factors round differently, and an int8 result does not fit into a bool operand."""
    if node.operation is not elementwise.MULTIPLY and node.operation not in _WIDEN_BOOL:
        return
    dtypes = [dtype_of(value.type) for value in node.inputs]
    if _may_swap_factors(node) and (dtypes[0].kind == "c" or not has_kind(dtypes[0])):
        reused = operands[1]
    elif node.operation in _WIDEN_BOOL and all(each.kind == "b" for each in dtypes) and _may_reuse(node.inputs[0]):
        reused = operands[0]
    else:
        return
    assert isinstance(reused, Array)
    emitter.leave_if(is_reused(reused.size, reused.dtype.itemsize))


def can_run_alone(node: Node) -> bool:
    """Say whether NumPy gives the same bits for an operation by itself as it may give in place, as in `z *= w`."""
    if not isinstance(node.operation, elementwise.Elementwise):
        return False
    is_power = node.operation in (elementwise.POWER, elementwise.ARRAY_POWER)
    return len(node.inputs) == 1 or not (is_power or any(dtype_of(value.type).kind == "c" for value in node.inputs))


def leave_if_any_is_reused(emitter: Emitter, node: Node, operands: Sequence[LoweredValue]) -> None:
    for value, operand in zip(node.inputs, operands, strict=True):
        if isinstance(operand, Array) and _may_reuse(value):
            emitter.leave_if(is_reused(operand.size, operand.dtype.itemsize))


def may_swap_with_fraction(node: Node) -> bool:
    """Swapping a real factor with a complex one only shows in the sign of a product that underflows to zero."""
    factor = node.inputs[0]
    if not _may_swap_factors(node) or dtype_of(factor.type).kind != "f":
        return False
    return not (isinstance(factor, Constant) and abs(factor.value) >= 1)


def unless_product_vanishes(
    scheduler: Scheduler, real: Array | Number, array: Array, shape: list[Register], fortran: bool
) -> Lazy:
    """Return the elements of `array`, from a kernel that fails where `may_swap_with_fraction` matters."""
    operands, operation = (real, array, Array(array.dtype, shape).size), "unless_product_vanishes"
    return scheduler.defer(
        scheduler.lazy(
            Map, array.dtype, shape, operands, operation=operation, fortran=fortran, faults=True, raises=True
        )
    )


def _may_swap_factors(node: Node) -> bool:
    right = node.inputs[-1]
    return node.operation is elementwise.MULTIPLY and dtype_of(right.type).kind == "c" and _may_reuse(right)


def _may_reuse(value: Value) -> bool:
    return isinstance(value.type, ArrayType) and value.type.ndim > 0 and may_be_temporary(value) and not _is_view(value)


def _is_view(value: Value) -> bool:
    if value.node is None or value.node.operation is not indexing.GETITEM:
        return False
    container, key = (each.type for each in value.node.inputs)
    return isinstance(container, ArrayType) and indexing.basic_steps(container.ndim, key) is not None
