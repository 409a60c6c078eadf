"""The code for one element, or one vector of elements, of each kind of Map in the kernel IR."""

from collections.abc import Sequence

from graphmagic.fusion.nodes import Argument, Fold, Gather, Map
from graphmagic.machine.registers import I64, U64, Complex, Number, Register, load_number, parts
from graphmagic.native.codegen.reduction_rules import divide_total, fold
from graphmagic.primitives.conversions import cast
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.scalar_operators import unless_padding_overflows
from graphmagic.primitives.table import PRIMITIVES, Checks

REUSED_BYTES = 256 * 1024


def is_reused(size: Register, itemsize: int) -> Register:
    """Say whether an operand that has no name is large enough for NumPy to compute into it."""
    return size >= REUSED_BYTES // itemsize


def inputs_of(node: Map) -> list[Argument]:
    """Return the numbers that a node needs after its operands."""
    return [*node.source.shape, *node.source.strides, node.source.start] if isinstance(node, Gather) else []


def compute(checks: Checks, node: Map, numbers: Sequence[Number]) -> Number:
    """A Fold gets the elements along its axis. Any other gets a number for each operand, and its `inputs_of`."""
    if isinstance(node, Fold):
        return fold(checks, node.operation, *_real(numbers))
    match node.operation:
        case "copy":
            return numbers[-1]
        case "cast":
            return cast(checks, numbers[0], node.dtype)
        case "gather":
            return _gather(checks, node, _real(numbers))
        case "divide_total":
            return divide_total(*_real(numbers))
        case "unless_product_vanishes":
            return _unless_product_vanishes(checks, node, *numbers)
        case "unless_padding_overflows":
            return unless_padding_overflows(checks, numbers[0])
    primitive = PRIMITIVES[node.operation]
    assert isinstance(primitive, Elementwise)
    integers = [each.known if isinstance(each, Argument) else None for each in node.operands]
    rule = primitive.rule_for([each.dtype for each in node.operands], integers)
    assert rule, node.operation
    return rule(*numbers)


def _real(numbers: Sequence[Number]) -> list[Register]:
    return [part for number in numbers for part in parts(number)]


def _gather(checks: Checks, node: Map, numbers: list[Register]) -> Number:
    rank, address = len(node.operands), numbers[-1]
    for index, length, stride in zip(numbers[:rank], numbers[rank:], numbers[2 * rank : -1], strict=False):
        position = index.to(I64)
        position = (position < 0).select(position + length, position)
        is_outside = position.to(U64) >= length.to(U64)
        checks.leave_if(is_outside)
        address += is_outside.select(0, position) * stride
    return load_number(address, node.dtype)


def _unless_product_vanishes(checks: Checks, node: Map, factor: Number, element: Number, size: Number) -> Number:
    assert isinstance(factor, Complex) and isinstance(element, Complex) and isinstance(size, Register)
    vanishes = (factor.real * element.imag).equals(0.0) & factor.real.differs(0.0) & element.imag.differs(0.0)
    checks.leave_if(vanishes & is_reused(size, node.dtype.itemsize))
    return element
