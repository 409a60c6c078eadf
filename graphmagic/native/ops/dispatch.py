"""Lowers one primitive node. One with no rule here is still run from native code, by calling its NumPy function."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Effect, Node, Operation
from graphmagic.ir.layouts import C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import RANGE, ArrayType, RecordType, ScalarType, TupleType, leaves
from graphmagic.machine.function import Slot
from graphmagic.machine.registers import I32, POINTER, Complex, Register, choose, has_kind, load_number
from graphmagic.native.codegen.deferred import Rows, Small, is_pending, is_small
from graphmagic.native.emitting import boxing, views
from graphmagic.native.emitting.values import Array, Items, Known, Memory, Reference, Scalar, refine, to_words
from graphmagic.native.host.guards import checker_for
from graphmagic.native.ops import add_at, advanced_indexing, histogram, matmul, reductions, sequences, setitem, windows
from graphmagic.native.ops.arithmetic import Arithmetic, user_shape
from graphmagic.primitives import creation, histograms, indexing, products, scattering, shapes, structures
from graphmagic.primitives.conversions import convert_element
from graphmagic.primitives.elementwise import Elementwise, floor_remainder
from graphmagic.primitives.inference import is_integer
from graphmagic.primitives.reductions import Reduction
from graphmagic.primitives.scalar_operators import ScalarPrimitive
from graphmagic.primitives.table import METHODS, Primitive

MOST_ELEMENTS_LISTED = 64
LONGEST_NEW_AXIS = 1 << 40
MOST_ZEROS_WRITTEN = 1 << 18

Rule = Callable[..., Any]
_RULES: dict[Operation, Rule] = {}


def _lowers(*primitives: Operation) -> Callable[[Rule], Rule]:
    return lambda rule: _RULES.update(dict.fromkeys(primitives, rule)) or rule


class Declined(Exception):
    """NumPy's result is not one that native code can go on with, so Python runs the statement."""


def lower_primitive(arithmetic: Arithmetic, node: Node, operands: list[Any]) -> Any:
    """Return the node's value, or for a write, the function that makes it. Raises `Unsupported`."""
    primitive = node.operation
    if isinstance(primitive, Elementwise):
        return arithmetic.elementwise(node, operands)
    if isinstance(primitive, Reduction):
        return reductions.reduce(arithmetic, node, *operands)
    if isinstance(primitive, ScalarPrimitive):
        result = node.output.type
        assert isinstance(result, ScalarType)
        types, numbers = [each.type for each in operands], [each.number for each in operands]
        key = primitive, result.cls, *(each.cls for each in types), *_spelling(operands)
        compute = functools.partial(primitive.compute, arithmetic.emitter, result, types, numbers)
        return Scalar(result, arithmetic.function.once(key, compute))
    if primitive not in _RULES:
        raise _no_kernel(node)
    return _RULES[primitive](arithmetic, node, *operands)


def _spelling(values: list[Any]) -> list[str]:
    return [word.text for value in values for word in to_words(value)]


def _no_kernel(node: Node) -> Unsupported:
    return Unsupported(reasons.NO_KERNEL, node.operation.name)


def call_numpy(arithmetic: Arithmetic, node: Node, operands: list[Any]) -> Any:
    emitter = arithmetic.emitter
    stored = arithmetic.scheduler.all_stored(operands)
    callee = _checked_function(node)

    def call() -> tuple[Register, list[Register]]:
        boxed = [boxing.box(emitter, each) for each in stored]
        return boxing.call_boxed(emitter, emitter.helper(callee), boxed), boxed

    if Effect.WRITES in node.operation.effects:
        return call
    pointer, boxed = call()
    result = boxing.unbox(emitter, node.output.type, pointer)
    if isinstance(result, Memory) and stored and isinstance(first := stored[0], Memory) and first.number.known != 0:
        is_same = pointer.equals(boxed[0])  # As from `np.ascontiguousarray`. It must stay one object with that view.
        result.owner, result.number = is_same.select(first.owner, pointer), is_same.select(first.number, 0)
    return result


def _checked_function(node: Node) -> Callable[..., Any]:
    primitive, types = node.operation, [value.type for value in node.inputs]
    assert isinstance(primitive, Primitive)
    has_method = isinstance(primitive, Reduction) and isinstance(types[0], ArrayType) and primitive.name in METHODS
    function = getattr(np.ndarray, primitive.name) if has_method else primitive.evaluate  # It saves a microsecond.
    evaluate, is_expected = functools.partial(function, **node.attributes), checker_for(node.output.type)
    has_records = any(map(boxing.has_records, types))
    shortest = node.attributes.get("ddof", 0) + 1 if getattr(primitive, "warns_if_short", False) else 0

    def call(*operands: Any) -> Any:
        if shortest and min(np.shape(operands[0]), default=1) < shortest:
            raise Declined
        result = evaluate(*(map(boxing.from_tuples, types, operands) if has_records else operands))
        if not is_expected(result):
            raise Declined
        return result

    return call


def _array_type(node: Node) -> ArrayType:
    assert isinstance(node.output.type, ArrayType)
    return node.output.type


@_lowers(structures.TUPLE, structures.LIST, structures.SLICE, structures.ENUMERATE, structures.ZIP, structures.REVERSED)
def _items(arithmetic: Arithmetic, node: Node, *items: Any) -> Items:
    assert isinstance(node.output.type, TupleType | RecordType)
    return Items(node.output.type, list(items))


@_lowers(structures.PRODUCT)
def _product(arithmetic: Arithmetic, node: Node, *axes: Items) -> Items:
    sequences.require_small_grid(arithmetic.emitter, axes)
    return _items(arithmetic, node, *axes)


@_lowers(structures.MAKE_RANGE)
def _range(arithmetic: Arithmetic, node: Node, *bounds: Scalar) -> Items:
    arithmetic.emitter.leave_if(bounds[2].register.equals(0))
    return Items(RANGE, list(bounds))


@_lowers(structures.FIELD)
def _field(arithmetic: Arithmetic, node: Node, items: Items) -> Any:
    return items.items[node.attributes["index"]]


@_lowers(shapes.DIMENSION)
def _dimension(arithmetic: Arithmetic, node: Node, array: Array) -> Scalar:
    return arithmetic.emitter.integer(user_shape(array)[node.attributes["axis"]])


@_lowers(shapes.LENGTH)
def _length(arithmetic: Arithmetic, node: Node, items: Reference) -> Scalar:
    return arithmetic.emitter.integer(setitem.list_length(items))


@_lowers(indexing.UNPACKABLE)
def _unpackable(arithmetic: Arithmetic, node: Node, array: Array) -> Array:
    arithmetic.emitter.leave_if(user_shape(array)[0].differs(node.attributes["count"]))
    return array


@_lowers(indexing.SAME_SHAPE)
def _same_shape(arithmetic: Arithmetic, node: Node, result: Array, target: Array) -> Array:
    arithmetic.emitter.leave_if(arithmetic.function.flag(len(result.shape) != len(target.shape)))
    for size, wanted in zip(user_shape(result), user_shape(target), strict=False):
        arithmetic.emitter.leave_if(size.differs(wanted))
    return result


@_lowers(indexing.GETITEM)
def _getitem(arithmetic: Arithmetic, node: Node, container: Any, key: Any) -> Any:
    emitter, result = arithmetic.emitter, node.output.type
    if isinstance(container, Reference):
        position = views.checked_index(emitter, key, setitem.list_length(container))
        return setitem.list_item(emitter, container, position, result)
    if isinstance(container, Items):
        return (
            _reversed_range(arithmetic, container)
            if container.type == RANGE
            else _pick(arithmetic, node, container, key)
        )
    steps = indexing.basic_steps(len(container.shape), node.inputs[1].type)
    if steps is None:
        return advanced_indexing.read(arithmetic, node, container, key)
    if isinstance(container, Small) and isinstance(result, ScalarType):
        known = [each.register.known for each in (key.items if isinstance(key, Items) else [key])]
        sizes = [size.known or 0 for size in container.shape]
        if all(index is not None and -size <= index < size for index, size in zip(known, sizes, strict=True)):
            return Scalar(result, container.elements[np.ravel_multi_index(known, sizes, mode="wrap")])
    if is_pending(container) and windows.can_stay_lazy(node, arithmetic.users, container, steps):
        return windows.window(arithmetic, _array_type(node), container, steps, key)
    array, users = arithmetic.scheduler.stored(container), arithmetic.users[node.output]
    if isinstance(result, ScalarType):
        element = views.index_view(emitter, array, steps, key, is_seen=False)
        return Scalar(result, load_number(element.data, result.dtype))
    is_seen = not all(isinstance(user.operation, Elementwise) and user.operation.ufunc for user in users)

    def write() -> Memory:
        return refine(views.index_view(emitter, array, steps, key, is_seen=is_seen), _array_type(node))

    # A kernel reads an operand once, however often the expression spells it out.
    index = node.inputs[1]
    spelling = (index,) if isinstance(index, Constant) else (index.type, *_spelling([key]))
    return write() if is_seen else emitter.function.once((result, *spelling, *_spelling([array])), write)


def _reversed_range(arithmetic: Arithmetic, bounds: Items) -> Items:
    start, stop, step = (each.register for each in bounds.items)
    for bound in start, stop, step:
        arithmetic.emitter.leave_if((bound > 2**61) | (bound < -(2**61)))
    last = start + (views.range_length(start, stop, step) - 1) * step
    return Items(RANGE, [arithmetic.emitter.integer(each) for each in (last, start - step, -step)])


def _pick(arithmetic: Arithmetic, node: Node, items: Items, key: Scalar) -> Scalar:
    result = node.output.type
    if not isinstance(result, ScalarType):
        raise Unsupported(reasons.NO_NATIVE_TYPE, items.type)
    position = views.checked_index(arithmetic.emitter, key, arithmetic.function.word(len(items.items)))
    number = items.items[0].number
    for index, item in list(enumerate(items.items))[1:]:
        number = choose(position.equals(index), item.number, number)
    return Scalar(result, number)


@_lowers(indexing.SETITEM)
def _setitem(arithmetic: Arithmetic, node: Node, container: Any, key: Any, value: Any) -> setitem.Write:
    emitter = arithmetic.emitter
    if isinstance(container, Reference):
        return setitem.assign_list_item(emitter, container, key, value)
    steps = indexing.basic_steps(len(container.shape), node.inputs[1].type)
    if steps is None:
        return advanced_indexing.write(arithmetic, node, container, key, value)
    target = views.index_view(emitter, arithmetic.scheduler.stored(container), steps, key, is_seen=False)
    if target.shape:
        emitter.charge(target.size)
    assert indexing.GETITEM.infer
    selected = indexing.GETITEM.infer(*node.inputs[:2])
    return setitem.assign(arithmetic, refine(target, selected) if isinstance(selected, ArrayType) else target, value)


@_lowers(indexing.UPDATE)
def _update(arithmetic: Arithmetic, node: Node, target: Array, result: Any) -> setitem.Write:
    stored = arithmetic.scheduler.stored(target)
    arithmetic.require_usual_update(node, stored)
    return setitem.assign(arithmetic, stored, result, is_update=True)


@_lowers(shapes.TRANSPOSE)
def _transpose(arithmetic: Arithmetic, node: Node, array: Array) -> Memory:
    order = shapes.permutation(len(array.shape), node.attributes.get("axes"))
    return refine(views.permuted(arithmetic.emitter, arithmetic.scheduler.stored(array), order), _array_type(node))


@_lowers(shapes.RESHAPE, shapes.RAVEL)
def _reshape(arithmetic: Arithmetic, node: Node, array: Array, shape: Any = None) -> Memory:
    emitter = arithmetic.emitter
    sizes = [] if shape is None else shape.items if isinstance(shape, Items) else [shape]
    is_plain = all(isinstance(size, Scalar) for size in sizes) and array.shape and _array_type(node).ndim
    if getattr(node.inputs[0].type, "layout", None) != C_CONTIGUOUS or not is_plain:
        raise _no_kernel(node)
    words = [views.as_word(emitter, size) for size in sizes] or [emitter.function.word(-1)]
    return refine(views.reshaped(emitter, arithmetic.scheduler.stored(array), words), _array_type(node))


@_lowers(shapes.COPY)
def _copy(arithmetic: Arithmetic, node: Node, array: Array) -> Array:
    shape = user_shape(array)
    if not shape or not has_kind(array.dtype):
        raise _no_kernel(node)
    if is_small(shape):
        return Small(array.dtype, shape, elements=arithmetic.elements(array, shape, array.dtype))
    return arithmetic.copy(arithmetic.operand(array, array.dtype, shape), shape)


@_lowers(shapes.REAL, shapes.IMAG)
def _complex_part(arithmetic: Arithmetic, node: Node, z: Any) -> Any:
    is_imaginary, result = node.operation is shapes.IMAG, node.output.type
    if isinstance(z, Scalar) and isinstance(z.number, Complex) and isinstance(result, ScalarType):
        return Scalar(result, z.number.imag if is_imaginary else z.number.real)
    if not isinstance(result, ArrayType):
        raise _no_kernel(node)
    array = arithmetic.scheduler.stored(z)
    part = views.view(arithmetic.emitter, array, array.shape, list(array.strides), is_imaginary * result.dtype.itemsize)
    part.dtype = result.dtype
    return refine(part, result)


@_lowers(creation.ARRAY)
def _array(arithmetic: Arithmetic, node: Node, data: Any) -> Small:
    result = _array_type(node)
    has_only_scalars = all(isinstance(leaf, ScalarType) for leaf in leaves(node.inputs[0].type))
    if (
        not result.ndim
        or not has_only_scalars
        or not has_kind(result.dtype)
        or not 0 < (result.size or 0) <= MOST_ELEMENTS_LISTED
    ):
        raise _no_kernel(node)

    def scalars(value: Any) -> list[Scalar]:
        return [each for item in value.items for each in scalars(item)] if isinstance(value, Items) else [value]

    elements = [convert_element(arithmetic.emitter, each.number, each.type, result.dtype) for each in scalars(data)]
    return Small(result.dtype, [arithmetic.function.word(size or 0) for size in result.shape], elements=elements)


@_lowers(creation.EMPTY, creation.EMPTY_LIKE, creation.ZEROS, creation.ZEROS_LIKE)
def _new_array(arithmetic: Arithmetic, node: Node, model: Any) -> Array:
    """Large zeros are left to NumPy, which gets them from the system for nothing."""
    result, emitter = _array_type(node), arithmetic.emitter
    sizes = [] if isinstance(model, Array) else model.items if isinstance(model, Items) else [model]
    if (
        not result.ndim
        or result.layout != C_CONTIGUOUS
        or not has_kind(result.dtype)
        or not all(isinstance(each, Scalar) for each in sizes)
    ):
        raise _no_kernel(node)
    shape = user_shape(model) if isinstance(model, Array) else [views.as_word(emitter, size) for size in sizes]
    is_zeros, function = node.operation in (creation.ZEROS, creation.ZEROS_LIKE), emitter.function
    if is_zeros and is_small(shape):
        zero = emitter.scalar(ScalarType(result.dtype.type), 0).number
        return Small(result.dtype, shape, elements=arithmetic.elements(zero, shape, result.dtype))
    for size in shape:
        emitter.leave_if((size < 0) | (size > LONGEST_NEW_AXIS))
    if not is_zeros:
        return refine(emitter.allocate(result.dtype, shape), result)
    owner, done = Slot(function, POINTER), function.label()
    with function.when(Array(result.dtype, shape).size > MOST_ZEROS_WRITTEN):
        arguments = [Items(TupleType(()), [emitter.integer(size) for size in shape]), Known(result.dtype)]
        owner.set(boxing.checked(emitter, result, boxing.call_python(emitter, emitter.helper(np.zeros), arguments)))
        function.jump(done)
    array = emitter.allocate(result.dtype, shape)
    function.call("c.memset", POINTER, array.data, function.constant(I32, 0), array.size * result.dtype.itemsize)
    owner.set(array.owner)
    function.place(done)
    return boxing.unbox(emitter, result, owner.get())


@_lowers(shapes.ROLL)
def _roll(arithmetic: Arithmetic, node: Node, array: Array, shift: Any) -> Array:
    rank, axis, layout = len(array.shape), node.attributes.get("axis"), getattr(node.inputs[0].type, "layout", None)
    axes: list[Any] = [0] if axis is None and rank == 1 else list(axis) if isinstance(axis, tuple) else [axis]
    amounts = shift.items if isinstance(shift, Items) else [shift] * len(axes)
    is_plain = all(isinstance(each, Scalar) and is_integer(each.type) for each in amounts) and len(amounts) == len(axes)
    if (
        None in axes
        or not is_plain
        or layout is None
        or (layout.order, layout.step) != ("C", 1)
        or not has_kind(array.dtype)
    ):
        raise _no_kernel(node)
    can_stay_lazy = is_pending(array) and not array.fortran and all(each % rank for each in axes)
    source: Any = array if can_stay_lazy else arithmetic.scheduler.stored(array)
    shifts = [arithmetic.function.word(0)] * rank
    arithmetic.emitter.leave_if(source.size.equals(0))
    for each, amount in zip(axes, amounts, strict=True):
        length = source.shape[each]
        shifts[each] = floor_remainder(
            shifts[each] + floor_remainder(views.as_word(arithmetic.emitter, amount), length), length
        )
    return arithmetic.scheduler.defer(Rows(source.dtype, source.shape, operands=[source], shifts=shifts, cost=0))


_lowers(products.MATMUL, products.DOT)(matmul.product)
_lowers(scattering.ADD_AT)(add_at.add_at)
_lowers(histograms.HISTOGRAM)(histogram.histogram)
