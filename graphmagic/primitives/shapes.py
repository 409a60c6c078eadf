"""An array's shape, and the views and copies that give it another."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Effect, Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS, Layout
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import INT, ArrayType, ScalarType, Shape, TupleType, Type, shape_of
from graphmagic.primitives.batches import (
    Batched,
    NoRule,
    Operand,
    along,
    as_array,
    axes_of,
    inverse,
    listed,
    permuted,
    repeated,
    shifted,
    sizes_of,
)
from graphmagic.primitives.inference import (
    attempt,
    by_example,
    constant,
    dtype_of,
    is_integer,
    items_of,
    known_integer,
    require_array,
    require_numbers,
    result_layout,
)
from graphmagic.primitives.symbols import Array, Axes, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define
from graphmagic.primitives.writer import GraphWriter

_ARRAY = Signature("a")


def _known_dimension(writer: GraphWriter, array: Value, axis: int) -> Value | None:
    size = shape_of(array.type)[axis]
    return None if size is None else constant(size)


DIMENSION = define(
    Primitive(
        "dimension",
        effects=Effect.NONE,
        evaluate=lambda array, axis: array.shape[axis],
        infer=lambda array, axis: INT,
        expand=_known_dimension,
        batch=lambda array, axis: array.shape[axis],
        same_for_batch=True,
    )
)


def _dimensions(writer: GraphWriter, array: Value) -> list[Value]:
    return [writer.apply(DIMENSION, array, axis=axis) for axis in range(len(shape_of(array.type)))]


def _property(name: str, expand: Callable[[GraphWriter, Value], Value], *functions: object) -> None:
    def checked(writer: GraphWriter, array: Value) -> Value:
        require_numbers(array)
        if getattr(array.type, "is_python", False):
            raise Unsupported(reasons.UNSUPPORTED_TYPE, array.type)
        return expand(writer, array)

    primitive = Primitive(name, evaluate=lambda array: getattr(array, name), signature=_ARRAY, expand=checked)
    define(primitive, *functions, attribute=name)


def _size(writer: GraphWriter, array: Value) -> Value:
    return functools.reduce(functools.partial(writer.apply, "op.mul"), _dimensions(writer, array) or [constant(1)])


_property("shape", lambda writer, array: writer.apply("tuple", *_dimensions(writer, array)), np.shape)
_property("size", _size, np.size)
_property("ndim", lambda writer, array: constant(len(shape_of(array.type))), np.ndim)
_property("dtype", lambda writer, array: constant(dtype_of(array.type)))
_property("T", lambda writer, array: writer.apply(TRANSPOSE, array))


def _length(writer: GraphWriter, sized: Value) -> Value | None:
    if isinstance(sized.type, TupleType):
        return constant(len(sized.type.items))
    if not require_array(sized).ndim:
        raise Unsupported(reasons.WOULD_RAISE, "len() of unsized object")
    return writer.apply(DIMENSION, sized, axis=0)


LENGTH = define(Primitive("len", evaluate=len, signature=Signature("x0"), infer=lambda items: INT, expand=_length), len)


def permutation(rank: int, axes: object = None) -> tuple[int, ...]:
    if axes is None:
        return tuple(reversed(range(rank)))
    order = attempt(np.lib.array_utils.normalize_axis_tuple, axes, rank)
    if len(order) != rank:
        raise Unsupported(reasons.WOULD_RAISE, "axes don't match array")
    return order


def _infer_transpose(a: Value, axes: object = None) -> Type:
    array = require_array(a)
    order = permutation(array.ndim, axes)
    layout = array.layout.taking(order, array.ndim)
    if order == tuple(range(array.ndim)):
        layout = array.layout
    elif order == permutation(array.ndim) and array.layout.order:
        layout = replace(array.layout, order="F" if array.layout.order == "C" else "C")
    return ArrayType(array.dtype, tuple(array.shape[axis] for axis in order), layout)


TRANSPOSE: Primitive = define(
    Primitive(
        "transpose", evaluate=np.transpose, signature=Signature("a", "axes"), infer=_infer_transpose, makes_view=True
    ),
    np.transpose,
)


def _transpose_method(writer: GraphWriter, array: Value, *axes: Value) -> Value:
    given = items_of(axes[0]) if len(axes) == 1 and isinstance(axes[0].type, TupleType) else axes
    order = tuple(map(known_integer, given))
    if None in order:
        raise Unsupported(reasons.UNSUPPORTED_ARGUMENT, "transpose")
    return writer.apply(TRANSPOSE, array, axes=order if axes else None)


define(
    Primitive("ndarray.transpose", evaluate=lambda array, *axes: array.transpose(*axes), expand=_transpose_method),
    method="transpose",
)


def _swap_axes(writer: GraphWriter, a: Value, axis1: int | None = None, axis2: int | None = None) -> Value:
    order = list(range(require_array(a).ndim))
    first, second = attempt(lambda: (order[axis1], order[axis2]))  # type: ignore[index]
    order[first], order[second] = second, first
    return writer.apply(TRANSPOSE, a, axes=tuple(order))


define(
    Primitive("swapaxes", evaluate=np.swapaxes, signature=Signature("a", "axis1 axis2"), expand=_swap_axes),
    np.swapaxes,
    method="swapaxes",
)


def requested_shape(shape: Value) -> Shape:
    sizes = items_of(shape) if isinstance(shape.type, TupleType) else [shape]
    if not all(is_integer(member) for size in sizes for member in size.type.members):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, shape.type)
    return tuple(size if size is not None and size > 0 else None for size in map(known_integer, sizes))


def _infer_reshape(a: Value, shape: Value) -> Type:
    array, sizes = require_array(a), requested_shape(shape)
    if array.size and sizes.count(None) == 1 and isinstance(known := getattr(shape, "value", None), int | tuple):
        sizes = attempt(np.broadcast_to(0, array.size).reshape, known).shape
    is_nested = array.layout.order == "C" or (len(sizes) == 1 and array.layout.order)
    layout = C_CONTIGUOUS if array.layout == C_CONTIGUOUS else Layout("C") if is_nested else ANY_LAYOUT
    return ArrayType(array.dtype, sizes, layout)


RESHAPE = define(
    Primitive(
        "reshape",
        evaluate=lambda array, shape: array.reshape(shape),
        signature=Signature("a x1"),
        infer=_infer_reshape,
        makes_view=True,
    ),
    np.reshape,
)


def _reshape_method(writer: GraphWriter, array: Value, *sizes: Value) -> Value:
    if not sizes:
        raise Unsupported(reasons.WOULD_RAISE, "reshape() needs a shape")
    return writer.apply(RESHAPE, array, sizes[0] if len(sizes) == 1 else writer.apply("tuple", *sizes))


define(
    Primitive("ndarray.reshape", evaluate=lambda array, *sizes: array.reshape(*sizes), expand=_reshape_method),
    method="reshape",
)


def _flat(a: Value) -> Type:
    array = require_array(a)
    return ArrayType(array.dtype, (array.size or None,))


RAVEL = define(
    Primitive("ravel", evaluate=np.ravel, signature=_ARRAY, infer=_flat, makes_view=True), np.ravel, method="ravel"
)
FLATTEN = define(Primitive("flatten", evaluate=lambda a: a.flatten(), signature=_ARRAY, infer=_flat), method="flatten")
COPY = define(
    Primitive(
        "copy",
        evaluate=lambda a: a.copy(),
        signature=_ARRAY,
        infer=lambda a: replace(require_array(a), layout=C_CONTIGUOUS),
    ),
    method="copy",
)
define(
    Primitive(
        "numpy.copy",
        evaluate=np.copy,
        signature=_ARRAY,
        expand=lambda writer, a: writer.apply("astype", a, dtype=require_array(a).dtype),
    ),
    np.copy,
)


def _infer_expand_dims(a: Value, axis: Axes = ()) -> Type:
    array = require_array(a)
    marked = attempt(np.expand_dims, np.broadcast_to(0, (2,) * array.ndim), axis).shape
    sizes = iter(array.shape)
    layout = array.layout if array.layout.contiguous else Layout(array.layout.order)
    return ArrayType(array.dtype, tuple(1 if mark == 1 else next(sizes) for mark in marked), layout)


EXPAND_DIMS = define(
    Primitive(
        "expand_dims",
        evaluate=np.expand_dims,
        signature=Signature("a", "axis"),
        infer=_infer_expand_dims,
        makes_view=True,
    ),
    np.expand_dims,
)
BROADCAST_TO = define(
    Primitive(
        "broadcast_to",
        evaluate=np.broadcast_to,
        signature=Signature("array shape"),
        infer=lambda a, shape: ArrayType(require_array(a).dtype, requested_shape(shape), ANY_LAYOUT),
        makes_view=True,
    ),
    np.broadcast_to,
)


def _infer_roll(a: Value, shift: Value, axis: Axes = None) -> Type:
    array = require_array(a)
    by_example(np.roll, [a, shift], {"axis": axis})
    return replace(array, layout=C_CONTIGUOUS if axis is None else result_layout([a], array.ndim))


ROLL = define(Primitive("roll", evaluate=np.roll, signature=Signature("a shift", "axis"), infer=_infer_roll), np.roll)


def _complex_part(name: str) -> Primitive:
    def infer(z: Value) -> Type:
        require_numbers(z)
        if isinstance(z.type, ScalarType):
            return ScalarType(type(getattr(z.type.cls(1), name)))
        array = require_array(z)
        if array.dtype.kind != "c":
            raise Unsupported(reasons.UNSUPPORTED_TYPE, array)
        step = array.layout.step and 2 * array.layout.step
        layout = Layout(array.layout.order, False, step if array.ndim else None)
        return ArrayType(np.empty(0, array.dtype).real.dtype, array.shape, layout)

    def keep_real(writer: GraphWriter, z: Value) -> Value | None:
        return z if name == "real" and isinstance(z.type, ArrayType) and z.type.dtype.kind != "c" else None

    function = getattr(np, name)
    primitive = Primitive(
        name, evaluate=function, signature=Signature("val"), infer=infer, expand=keep_real, makes_view=True
    )
    return define(primitive, function, attribute=name)


REAL, IMAG = _complex_part("real"), _complex_part("imag")


def _infer_squeeze(a: Value, axis: Axes = None) -> Type:
    """An axis of unknown length may be named, since NumPy refuses it later unless that length is 1."""
    array = require_array(a)
    if axis is None:
        return by_example(np.squeeze, [a], {})
    dropped = attempt(np.lib.array_utils.normalize_axis_tuple, axis, array.ndim)
    if any(array.shape[each] not in (1, None) for each in dropped):
        raise Unsupported(reasons.WOULD_RAISE, "cannot squeeze out an axis whose length is not 1")
    layout = array.layout if array.layout.contiguous else Layout(array.layout.order)
    return ArrayType(array.dtype, tuple(size for index, size in enumerate(array.shape) if index not in dropped), layout)


define(
    Primitive("squeeze", evaluate=np.squeeze, signature=Signature("a", "axis"), infer=_infer_squeeze, makes_view=True),
    np.squeeze,
    method="squeeze",
)
for _view, _signature, _method in (
    (np.moveaxis, Signature("a", "source destination"), ""),
    (np.flip, Signature("m", "axis"), ""),
    (np.flipud, Signature("m"), ""),
    (np.fliplr, Signature("m"), ""),
    (np.diagonal, Signature("a", "offset axis1 axis2"), "diagonal"),
    (np.atleast_1d, Signature("x0"), ""),
    (np.atleast_2d, Signature("x0"), ""),
):
    define(Primitive(_view.__name__, evaluate=_view, signature=_signature, makes_view=True), _view, method=_method)


def _batch_reshape(a: Operand, shape: object) -> Any:
    array = repeated(a, shape)
    return array.reshape((array.shape[0], *sizes_of(shape)))


def _batch_expand_dims(a: Batched, axis: Any) -> Array:
    return np.expand_dims(a.array, shifted(axis, a.ndim + np.size(axis)))


def _squeeze(a: Array, axis: Axes = None) -> Array:
    if axis is None and not all(type(size) is int for size in a.shape):
        raise NoRule("`squeeze` without an `axis`, of an array whose sizes are only known at run time")
    axes = [each for each, size in enumerate(a.shape) if size == 1] if axis is None else axes_of(axis, a.ndim)
    return a.reshape(tuple(size for each, size in enumerate(a.shape) if each not in axes))


def _moveaxis(a: Array, source: Any, destination: object) -> Any:
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return permuted(a, [moved[axis] if axis in moved else next(others) for axis in range(a.ndim)])


def _flip(a: Array, axis: Axes = None) -> Array:
    return a[tuple(slice(None, None, -1 if each in axes_of(axis, a.ndim) else None) for each in range(a.ndim))]


def _roll(a: Any, shift: object, axis: Axes = None) -> Array:
    if axis is None:
        return _roll(np.ravel(a), shift, 0).reshape(a.shape)
    shifts = listed(shift)
    axes = [each % a.ndim for each in np.atleast_1d(axis).tolist()]
    for turn in range(max(len(shifts), len(axes))):
        each, amount = axes[turn % len(axes)], shifts[turn % len(shifts)]
        a = a[along(each, (call(np.arange, a.shape[each], like=a) - amount) % a.shape[each])]
    return a


def _diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> object:
    a = _moveaxis(a, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = call(np.arange, call("builtin.min", a.shape[-2] - row, a.shape[-1] - column), like=a)
    return a[..., steps + row, steps + column]


def at_least(rank: int, a: Operand) -> Array:
    a = as_array(a, a)
    return np.expand_dims(a, tuple(range(rank - a.ndim))) if a.ndim < rank else a


add_rules(
    TRANSPOSE,
    lambda g, out, a, axes=None: permuted(g, inverse(permutation(a.ndim, axes))),
    batch=lambda a, axes=None: permuted(a.array, (0, *shifted(permutation(a.ndim, axes), a.ndim))),
)
add_rules(RESHAPE, lambda g, out, a, shape: g.reshape(a.shape), None, batch=_batch_reshape)
add_rules(EXPAND_DIMS, lambda g, out, a, axis: g.reshape(a.shape), batch=_batch_expand_dims)
add_rules(COPY, lambda g, *_: g, batch=lambda a: a.array.copy())
add_rules(RAVEL, composite=lambda a: a.reshape((a.size,)))
add_rules(FLATTEN, composite=lambda a: a.reshape((a.size,)))
add_rules(ROLL, composite=_roll)
add_rules(REAL, lambda g, *_: g, batch=lambda z: z.array.real)
add_rules(
    IMAG, lambda g, out, z: g * 0, batch=lambda z: z.array.imag if z.dtype.kind == "c" else np.zeros_like(z.array)
)
add_rules("squeeze", composite=_squeeze)
add_rules("moveaxis", composite=_moveaxis)
add_rules("flip", composite=_flip)
add_rules("flipud", composite=lambda a: a[::-1])
add_rules("fliplr", composite=lambda a: a[:, ::-1])
add_rules("diagonal", composite=_diagonal)
add_rules("atleast_1d", composite=functools.partial(at_least, 1))
add_rules("atleast_2d", composite=functools.partial(at_least, 2))
