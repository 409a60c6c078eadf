"""Lowers a slice of an array that is still lazy, so that a stencil over an intermediate result joins its kernel.

The slice is read from the block of its base. If it drops rows, the base's blocks are that much longer, and overlap.
"""

from collections.abc import Mapping, Sequence

from graphmagic.fusion.nodes import Slice, Window
from graphmagic.ir.graph import Node, Value
from graphmagic.ir.layouts import C_CONTIGUOUS, LONGEST_USUAL_STEP
from graphmagic.ir.types import NONE, ArrayType
from graphmagic.native.codegen.deferred import Lazy
from graphmagic.native.emitting import views
from graphmagic.native.emitting.values import LoweredValue, Memory, contiguous_strides, refine
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import UPDATE, Step, key_items
from graphmagic.primitives.inference import items_of, known_integer

_MOST_ROWS = range(9), range(-8, 0), range(1, 2)  # The starts, stops and steps that drop only a few.


def can_stay_lazy(node: Node, users: Mapping[Value, list[Node]], base: Lazy, steps: Sequence[Step]) -> bool:
    result = node.output.type
    if not isinstance(result, ArrayType) or base.fortran or base.shape[0].known is not None:
        return False
    items = key_items(node.inputs[1])
    slices = [items_of(items[step.position]) for step in steps if step.kind == "slice" and step.position is not None]
    keeps_most_rows = steps[0].kind == "whole" or (steps[0].kind == "slice" and _is_within(slices[0], *_MOST_ROWS))
    goes_forwards = all(_is_within([step], range(1, LONGEST_USUAL_STEP)) for _, _, step in slices)
    may_be_copied = result.dtype.kind != "c" and all(_takes_a_copy(user, users) for user in users[node.output])
    return keeps_most_rows and goes_forwards and may_be_copied


def _is_within(bounds: Sequence[Value], *allowed: range) -> bool:
    pairs = ((known_integer(each), values) for each, values in zip(bounds, allowed, strict=True) if each.type != NONE)
    return all(number is not None and number in values for number, values in pairs)


def _takes_a_copy(user: Node, users: Mapping[Value, list[Node]]) -> bool:
    """Say whether a node gives the same for a copy of a real view whose strides are positive."""
    if not isinstance(user.operation, Elementwise) or user.operation.notices_broadcasting:
        return False
    has_rule = any("f" in kinds for kinds in user.operation.rules)
    return has_rule or all(each.operation is not UPDATE for each in users.get(user.output, ()))


def window(arithmetic: Arithmetic, result: ArrayType, base: Lazy, steps: Sequence[Step], key: LoweredValue) -> Lazy:
    zero, strides = arithmetic.function.word(0), contiguous_strides(base.shape, base.dtype.itemsize)
    at_zero = Memory(base.dtype, base.shape, strides, zero, zero, zero, zero, C_CONTIGUOUS)
    view = refine(views.index_view(arithmetic.emitter, at_zero, steps, key, is_seen=False), result)
    scheduler, bindings = arithmetic.scheduler, arithmetic.scheduler.bindings
    shape = bindings.sizes(view.shape)
    source = Slice(base.dtype, shape, base.node, bindings.argument(view.data), bindings.sizes(view.strides))
    return scheduler.defer(scheduler.lazy_for(Window(base.dtype, shape, operands=[source]), view.shape))
