"""New arrays."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.ir import reasons
from graphmagic.ir.graph import Effect, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ScalarType, Shape, TupleType, Type, leaves, shape_of
from graphmagic.primitives.batches import Batched, as_array, first_batched, repeated, shared, with_rank
from graphmagic.primitives.inference import (
    constant,
    dtype_of,
    requested_dtype,
    require_array,
    require_numbers,
    result_layout,
)
from graphmagic.primitives.shapes import requested_shape
from graphmagic.primitives.symbols import Array, call
from graphmagic.primitives.table import Primitive, Signature, add_rules, define
from graphmagic.primitives.writer import GraphWriter


def _fill_dtype(default: np.dtype, dtype: DTypeLike, fill: tuple[Value, ...]) -> np.dtype:
    require_numbers(*fill)
    result = default if dtype is None else requested_dtype(dtype)
    if fill and dtype_of(fill[0].type).kind == "c" and result.kind != "c":
        raise Unsupported(reasons.WOULD_RAISE, "the fill value loses its imaginary part")
    return result


def _infer_new(shape: Value, *fill: Value, dtype: Any = None) -> Type:
    require_numbers(*fill)
    default = dtype_of(fill[0].type) if fill else np.dtype(float)
    return ArrayType(_fill_dtype(default, dtype, fill), requested_shape(shape))


def _infer_like(a: Value, *fill: Value, dtype: Any = None) -> Type:
    array = require_array(a)
    return replace(array, dtype=_fill_dtype(array.dtype, dtype, fill), layout=result_layout([a], array.ndim))


def _creator(function: Any, operands: str, infer: Any) -> Primitive:
    signature = Signature(operands, "dtype")
    return define(Primitive(function.__name__, evaluate=function, signature=signature, infer=infer), function)


ZEROS, ONES, EMPTY = (_creator(function, "shape", _infer_new) for function in (np.zeros, np.ones, np.empty))
define(EMPTY, np.ndarray)
FULL = _creator(np.full, "shape fill_value", _infer_new)
ZEROS_LIKE = _creator(np.zeros_like, "a", _infer_like)
_creator(np.ones_like, "a", _infer_like)
EMPTY_LIKE = _creator(np.empty_like, "x0", _infer_like)
FULL_LIKE = _creator(np.full_like, "a fill_value", _infer_like)


def _nested_shape(type_: Type) -> Shape:
    if not isinstance(type_, TupleType):
        return shape_of(type_)
    shapes = [_nested_shape(item) for item in type_.items]
    if len({len(shape) for shape in shapes}) > 1:
        raise Unsupported(reasons.WOULD_RAISE, "the nested sequences are ragged")
    inner = [set(sizes) - {None} for sizes in zip(*shapes, strict=True)]
    if any(len(sizes) > 1 for sizes in inner):
        raise Unsupported(reasons.WOULD_RAISE, "the nested sequences are ragged")
    return (len(shapes) or None, *(sizes.pop() if sizes else None for sizes in inner))


def _infer_array(data: Value, dtype: DTypeLike | None = None) -> Type:
    members = [member for leaf in leaves(data.type) for member in leaf.members]
    if not isinstance(data.type, TupleType | ScalarType) or len(members) > len(leaves(data.type)):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, data.type)
    require_numbers(*map(Value, members))
    found = np.result_type(*map(dtype_of, members)) if members else np.dtype(float)
    result = requested_dtype(found if dtype is None else dtype)
    if found.kind == "c" and result.kind != "c":
        raise Unsupported(reasons.WOULD_RAISE, "the cast discards imaginary parts")
    return ArrayType(result, _nested_shape(data.type))


def _copy_of_array(writer: GraphWriter, data: Value, dtype: DTypeLike | None = None) -> Value | None:
    if not isinstance(data.type, ArrayType):
        return None
    return writer.apply("astype", data, dtype=data.type.dtype if dtype is None else dtype)


ARRAY = define(
    Primitive(
        "array", evaluate=np.array, signature=Signature("object", "dtype"), infer=_infer_array, expand=_copy_of_array
    ),
    np.array,
)


def _as_array(writer: GraphWriter, data: Value, dtype: DTypeLike | None = None) -> Value:
    if isinstance(data.type, ArrayType) and (dtype is None or requested_dtype(dtype) == data.type.dtype):
        return data
    return writer.apply(ARRAY, data, dtype=dtype)


define(Primitive("asarray", evaluate=np.asarray, signature=Signature("a", "dtype"), expand=_as_array), np.asarray)
ARANGE = define(Primitive("arange", evaluate=np.arange, signature=Signature("x0 / x1 x2", "", "dtype")), np.arange)
define(
    Primitive("linspace", evaluate=np.linspace, signature=Signature("start stop / num", "endpoint", "dtype")),
    np.linspace,
)
EYE = define(Primitive("eye", evaluate=np.eye, signature=Signature("N / M k", "dtype")), np.eye)
IDENTITY = define(Primitive("identity", evaluate=np.identity, signature=Signature("n", "dtype")), np.identity)


def _fill(writer: GraphWriter, array: Value, value: Value) -> Value:
    if not isinstance(value.type, ScalarType):
        raise Unsupported(reasons.UNSUPPORTED_TYPE, value.type)
    writer.apply("setitem", array, constant(...), value)
    return constant(None)


define(
    Primitive(
        "fill",
        effects=Effect.WRITES | Effect.RAISES,
        evaluate=lambda array, value: array.fill(value),
        signature=Signature("x0 x1"),
        expand=_fill,
    ),
    method="fill",
)


def _batch_by_sizes(name: str, *sizes: object, **options: Any) -> object:
    batched = first_batched(sizes)
    assert batched
    return repeated(call(name, *shared(sizes), like=batched.array, **options), batched)


def _like(name: str, a: Array, *fill: object, dtype: DTypeLike | None = None) -> Array:
    return call(name, a.shape, *fill, dtype=a.dtype if dtype is None else dtype, like=a)


def _full(shape: Any, fill: object, dtype: DTypeLike | None = None) -> object:
    return np.broadcast_to(call(np.asarray, fill, dtype=dtype, like=shape), shape)


def _batch_arange(*bounds: object, dtype: DTypeLike | None = None) -> Any:
    start, stop, step = (*([0] if len(bounds) == 1 else []), *bounds, 1)[:3]
    counts = np.ceil((repeated(stop, bounds) - with_rank(start, 0)) / with_rank(step, 0)).astype(int)
    steps = call(np.arange, shared(Batched(np.maximum(counts, 0))))
    return repeated(start, bounds)[:, None] + steps * with_rank(step, 1)


def _linspace(start: object, stop: object, *count: Any, endpoint: bool = True, dtype: DTypeLike | None = None) -> Any:
    first, last = as_array(start, stop), as_array(stop, start)
    span = last.astype(np.result_type(last.dtype, first.dtype, 1.0)) - first
    total = count[0] if count else 50
    fractions = call(np.arange, total, like=span) / call("builtin.max", total - endpoint, 1)
    fractions = fractions[(..., *[None] * span.ndim)]
    spaced = np.where(fractions == 1, last, first + fractions * span)
    return np.floor(spaced) if dtype is not None and np.dtype(dtype).kind in "iu" else spaced


for _name in "zeros", "ones", "empty", "eye", "identity":
    add_rules(_name, None, batch=functools.partial(_batch_by_sizes, _name))
for _name in "zeros", "ones", "empty":
    add_rules(f"{_name}_like", None, composite=functools.partial(_like, _name))
add_rules(FULL, composite=_full)
add_rules(FULL_LIKE, composite=functools.partial(_like, "full"))
add_rules(ARRAY, lambda g, *_, dtype=None: g, batch=lambda data, dtype=None: as_array(data, first_batched(data)).array)
add_rules("linspace", composite=_linspace)
add_rules(
    ARANGE,
    lambda g, out, *bounds, dtype=None: np.sum(g) if len(bounds) > 1 else None,
    None,
    lambda g, *_, dtype=None: np.sum(g * call(np.arange, g.shape[0], like=g)),
    batch=_batch_arange,
)
