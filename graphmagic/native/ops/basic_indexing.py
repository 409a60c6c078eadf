"""Lowers reading and assigning by index. What is not a view or one item is passed on to `advanced_indexing`."""

import numpy as np

from graphmagic.ir.graph import Constant, Node
from graphmagic.ir.types import RANGE, ArrayType, ScalarType
from graphmagic.machine.registers import choose, load_number
from graphmagic.native.codegen.deferred import Small, is_waiting, user_shape
from graphmagic.native.emitting import views
from graphmagic.native.emitting.storage import chosen_item
from graphmagic.native.emitting.values import (
    Array,
    Items,
    LoweredValue,
    Memory,
    Scalar,
    expect,
    items_or_itself,
    refine,
)
from graphmagic.native.ops import advanced_indexing, setitem, windows
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rules, Write, array_type, no_kernel, spelling
from graphmagic.primitives import indexing
from graphmagic.primitives.elementwise import Elementwise

RULES = Rules()


@RULES.lowers(indexing.UNPACKABLE)
def _unpackable(arithmetic: Arithmetic, node: Node, array: Array) -> Array:
    arithmetic.emitter.leave_if(user_shape(array)[0].differs(node.attributes["count"]))
    return array


@RULES.lowers(indexing.SAME_SHAPE)
def _same_shape(arithmetic: Arithmetic, node: Node, result: LoweredValue, target: LoweredValue) -> Array:
    if not (isinstance(result, Array) and isinstance(target, Array)):
        raise no_kernel(node)
    arithmetic.emitter.leave_if(arithmetic.function.flag(len(result.shape) != len(target.shape)))
    for size, wanted in zip(user_shape(result), user_shape(target), strict=False):
        arithmetic.emitter.leave_if(size.differs(wanted))
    return result


@RULES.lowers(indexing.GETITEM)
def _getitem(arithmetic: Arithmetic, node: Node, container: Items | Array, key: LoweredValue) -> LoweredValue:
    emitter, result = arithmetic.emitter, node.output.type
    if isinstance(container, Items):
        return (
            _reversed_range(arithmetic, container)
            if container.type == RANGE
            else _pick(arithmetic, node, container, expect(Scalar, key))
        )
    steps = indexing.basic_steps(len(container.shape), node.inputs[1].type)
    if steps is None:
        return advanced_indexing.read(arithmetic, node, container, key)
    if isinstance(container, Small) and isinstance(result, ScalarType):
        known = [expect(Scalar, each).register.known for each in items_or_itself(key)]
        sizes = [size.known or 0 for size in container.shape]
        if all(index is not None and -size <= index < size for index, size in zip(known, sizes, strict=True)):
            return Scalar(
                result, container.elements[np.ravel_multi_index([each or 0 for each in known], sizes, mode="wrap")]
            )
    if (
        is_waiting(container)
        and not node.attributes
        and windows.can_stay_lazy(node, arithmetic.users, container, steps)
    ):
        return windows.window(arithmetic, array_type(node), container, steps, key)
    array, users = arithmetic.scheduler.in_memory(container), arithmetic.users[node.output]
    if isinstance(result, ScalarType):
        element = views.index_view(emitter, array, steps, key, is_seen=False)
        return Scalar(result, load_number(element.data, result.dtype))
    is_seen = not all(isinstance(user.operation, Elementwise) and user.operation.ufunc for user in users)

    def write() -> Memory:
        view = views.index_view(emitter, array, steps, key, is_seen=is_seen)
        for axis in node.attributes.get("unit_axes", ()):
            emitter.leave_if(view.shape[axis].differs(1))
        return refine(view, array_type(node))

    # A kernel reads an operand once, however often the expression spells it out.
    index = node.inputs[1]
    spelt = (index,) if isinstance(index, Constant) else (index.type, *spelling(key))
    return write() if is_seen else emitter.function.once((result, *spelt, *spelling(array)), write)


def _reversed_range(arithmetic: Arithmetic, bounds: Items) -> Items:
    start, stop, step = bounds.registers
    for bound in start, stop, step:
        arithmetic.emitter.leave_if((bound > 2**61) | (bound < -(2**61)))
    last = start + (views.range_length(start, stop, step) - 1) * step
    return Items(RANGE, [arithmetic.emitter.integer(each) for each in (last, start - step, -step)])


def _pick(arithmetic: Arithmetic, node: Node, items: Items, key: Scalar) -> LoweredValue:
    result = node.output.type
    position = views.checked_index(arithmetic.emitter, key, arithmetic.function.word(len(items.items)))
    if not isinstance(result, ScalarType):
        return chosen_item(arithmetic.emitter, arithmetic.scheduler.stored(items), position, result)
    number = items.scalars[0].number
    for index, item in list(enumerate(items.scalars))[1:]:
        number = choose(position.equals(index), item.number, number)
    return Scalar(result, number)


@RULES.lowers(indexing.SETITEM)
def _setitem(arithmetic: Arithmetic, node: Node, container: Array, key: LoweredValue, value: Scalar | Array) -> Write:
    emitter = arithmetic.emitter
    steps = indexing.basic_steps(len(container.shape), node.inputs[1].type)
    if steps is None:
        return advanced_indexing.write(arithmetic, node, container, key, value)
    target = views.index_view(emitter, arithmetic.scheduler.in_memory(container), steps, key, is_seen=False)
    if target.shape:
        emitter.charge(target.size)
    assert indexing.GETITEM.infer
    selected = indexing.GETITEM.infer(*node.inputs[:2])
    return setitem.assign(arithmetic, refine(target, selected) if isinstance(selected, ArrayType) else target, value)


@RULES.lowers(indexing.UPDATE)
def _update(arithmetic: Arithmetic, node: Node, target: Array, result: Scalar | Array) -> Write:
    stored = arithmetic.scheduler.in_memory(target)
    arithmetic.require_usual_update(node, stored)
    return setitem.assign(arithmetic, stored, result, is_update=True)
