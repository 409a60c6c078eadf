"""Lowers tuples, slices, ranges and their kin, whose items stay apart in native code."""

from graphmagic.ir.graph import Node
from graphmagic.ir.sequences import LONGEST_GRID_AXIS
from graphmagic.ir.types import RANGE, RecordType, TupleType
from graphmagic.machine.registers import U64
from graphmagic.native.emitting import views
from graphmagic.native.emitting.values import Items, LoweredValue, Scalar
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules
from graphmagic.primitives import structures

RULES = Rules()


@RULES.lowers(
    structures.TUPLE,
    structures.LIST,
    structures.SLICE,
    structures.ENUMERATE,
    structures.ZIP,
    structures.REVERSED,
    structures.RECORD,
)
def _items(arithmetic: Arithmetic, node: Node, *items: LoweredValue) -> Items:
    assert isinstance(node.output.type, TupleType | RecordType)
    return Items(node.output.type, [*items])


@RULES.lowers(structures.PRODUCT)
def _product(arithmetic: Arithmetic, node: Node, *axes: Items) -> Items:
    size = arithmetic.function.word(1)
    for axis in axes:
        count = views.range_length(*axis.registers)
        size, overflowed = size.checked("mul", count)
        arithmetic.emitter.leave_if((count.to(U64) > LONGEST_GRID_AXIS) | overflowed)
    return _items(arithmetic, node, *axes)


@RULES.lowers(structures.MAKE_RANGE)
def _range(arithmetic: Arithmetic, node: Node, *bounds: Scalar) -> Items:
    arithmetic.emitter.leave_if(bounds[2].register.equals(0))
    return Items(RANGE, [*bounds])


@RULES.lowers(structures.FIELD)
def _field(arithmetic: Arithmetic, node: Node, items: Items) -> LoweredValue:
    return items.items[node.attributes["index"]]
