"""Reading what lies outside the call. Arrays become inputs of the graph, and all else a guarded constant."""

import types
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.guards import Path
from graphmagic.frontend.partial_eval.specialisation import Input
from graphmagic.frontend.partial_eval.virtual_objects import Method, Outside, known
from graphmagic.frontend.source.definitions import is_user_function
from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.observed import SCALAR_TYPES, is_unbound, plain_dtype
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, Type
from graphmagic.primitives.inference import constant

LONGEST_SEQUENCE = 1000
_UNCHANGING = (type, types.ModuleType, np.ufunc, type(np.sum), types.NoneType, types.EllipsisType)
_COMPARED = (str, bytes, range, np.dtype)


def is_unchanging(value: object) -> bool:
    """Say whether an object can stand for itself in a graph."""
    if type(value) is types.FunctionType:
        return not is_user_function(value)
    if type(value) is types.BuiltinFunctionType:
        return is_unbound(value)
    return issubclass(type(value), _UNCHANGING) or value is MISSING


def is_compared(builder: Evaluator, value: object) -> bool:
    """Say whether an object can stand for all that equal it."""
    if type(value) is slice:
        return all(type(each) in (int, types.NoneType) for each in (value.start, value.stop, value.step))
    return type(value) in _COMPARED or isinstance(value, (np.dtype, *builder.extension.compared_classes))


def observe(builder: Evaluator, path: Path) -> Value:
    value = builder.read_path(path)
    is_code = is_unchanging(value) or type(value) is types.FunctionType
    if builder.is_stale and not (is_code and value is not None and value is not MISSING):
        raise builder.untyped()
    if path in builder.observed:
        return builder.observed[path]
    if type(value) in (tuple, *builder.extension.tuple_classes) and len(value) <= LONGEST_SEQUENCE:
        builder.require(path, "class", type(value))
        return builder.apply("tuple", *observe_items(builder, path))
    found = builder.extension.adopt(builder, path, value) or _adopt(builder, path, value)
    if not found.node:  # What a node gives is only in reach where it was written.
        builder.observed[path] = found
    return found


def observe_items(builder: Evaluator, path: Path) -> list[Value]:
    length = len(builder.read_path(path))
    if builder.is_stale:
        raise builder.untyped()
    if length > LONGEST_SEQUENCE:
        raise Unsupported(reasons.LIMIT, f"a sequence of {LONGEST_SEQUENCE} items")
    builder.require(path.then("applied", len), "equals", length)
    return [observe(builder, path.then("item", index)) for index in range(length)]


def _adopt(builder: Evaluator, path: Path, value: Any) -> Value:
    cls = type(value)
    if type(cls) is type and cls in SCALAR_TYPES:
        if path in builder.request.varying or isinstance(value, np.generic):
            builder.require(path, "class", cls)
            return add_input(builder, SCALAR_TYPES[cls], path, path)
        builder.require(path, "same_number", value)
        return constant(value)
    if cls is np.ndarray and plain_dtype(value.dtype) is not None:
        builder.require(path, "class", cls)
        return add_input(builder, array_type(builder, path, path), path, path)
    if is_unchanging(value) or is_compared(builder, value):
        builder.require(path, "is" if is_unchanging(value) else "equals", value)
        return constant(value) if cls in (slice, range) else known(value)
    if (same := alias_of(builder, path, value)) is not None:
        return same
    builder.require(path, "class", cls)
    if cls is types.MethodType:
        owner, function = (observe(builder, path.then("field", name)) for name in ("__self__", "__func__"))
        method = Method(owner, getattr(value, "__name__", ""), function)
        method.origin = builder.syntax
        return known(method)
    if cls is types.FunctionType:
        builder.require(path.then("field", "__code__"), "is", value.__code__)
    return known(Outside(path, value))


def alias_of(builder: Evaluator, path: Path, value: object) -> Value | None:
    """Return the value of an object that was already found elsewhere."""
    home = builder.homes.setdefault(id(value), path)
    if home is path or home not in builder.observed:
        return None
    builder.require(path, "alias", home)
    return builder.observed[home]


def array_type(builder: Evaluator, source: Path, data: Path) -> ArrayType:
    array, axes = builder.read_path(data), builder.request.varying.get(source, frozenset())
    builder.require(data, "array", array.dtype)
    if not axes:
        builder.require(data, "sizes", array.shape)
    else:
        builder.require(data.then("field", "ndim"), "equals", array.ndim)
        for axis in set(range(array.ndim)) - axes:
            builder.require(data.then("field", "shape").then("item", axis), "equals", array.shape[axis])
    shape = tuple(None if axis in axes else size for axis, size in enumerate(array.shape))
    return ArrayType(np.dtype(array.dtype.type), shape, ANY_LAYOUT)


def add_input(builder: Evaluator, type_: Type, source: Path, data: Path) -> Value:
    value = Value(type_)
    builder.inputs[value] = Input(source, data)
    builder.graph.body.parameters.append(value)
    return value


def real_object(builder: Evaluator, path: Path) -> Value:
    """Return the object at a path as it is, for Python's use."""
    key = path.then("applied", _itself)
    if key not in builder.observed:
        builder.observed[key] = add_input(builder, UNKNOWN, path, path)
    return builder.observed[key]


def _itself(value: object) -> object:
    return value
