"""What a loaded graph may be called with."""

from typing import Any

import numpy as np

from graphmagic.formats.mindir.operators.operands import as_number, as_tensor, without_0d
from graphmagic.formats.mindir.operators.shapes import joined
from graphmagic.formats.mindir.program import Declared
from graphmagic.ir.layouts import ANY_LAYOUT
from graphmagic.ir.types import ArrayType, ScalarType, TupleType, Type
from graphmagic.primitives.symbols import Symbol, call, to_value
from graphmagic.primitives.writer import GraphWriter


def example_type(declared: Declared) -> Type | None:
    """Return the type that the file declares, or None if it leaves the rank open."""
    items = [item for item in map(example_type, declared.items) if item]
    if declared.shape is None or len(items) < len(declared.items):
        return None
    if declared.kind == "tuple":
        return TupleType(tuple(items))
    if declared.kind == "sequence":
        item = declared.items[0]
        return None if item.items else ArrayType(item.dtype, (None, *(item.shape or ())), ANY_LAYOUT)
    return ArrayType(declared.dtype, declared.shape, ANY_LAYOUT)


def accept(writer: GraphWriter, place: int, declared: Declared, given: Any) -> object:
    """Convert an argument to what the file expects. A sequence of any length becomes one array."""

    def refuse(wanted: str) -> TypeError:
        return TypeError(f"input {place} of the loaded graph must be {wanted}, not {to_value(writer, given).type}")

    if declared.kind == "tuple":
        if isinstance(given, Symbol) and given.ndim and declared.items:
            given = tuple(given[index] for index in range(len(declared.items)))
        if type(given) not in (tuple, list) or len(given) != len(declared.items):
            raise refuse(f"a tuple of {len(declared.items)}")
        return tuple(accept(writer, place, *pair) for pair in zip(declared.items, given, strict=True))
    if declared.kind == "sequence":
        item = declared.items[0]
        if isinstance(given, Symbol) and given.ndim and not item.items and _fits(given.dtype, item):
            return given.astype(item.dtype, copy=False)
        if type(given) not in (tuple, list) or item.items:
            raise refuse(f"a tuple of {item.dtype} values")
        rows = [as_tensor(writer, accept(writer, place, item, each), item.dtype) for each in given]
        if not rows:
            shape = (0, *(size or 0 for size in item.shape or ()))
            return call(np.zeros, shape, dtype=item.dtype, like=as_tensor(writer, 0, item.dtype))
        return joined([np.expand_dims(row, 0) for row in rows], 0)
    type_ = to_value(writer, given).type
    if not isinstance(type_, ArrayType | ScalarType):
        raise refuse("a number" if declared.kind == "number" else "a Tensor")
    if declared.kind == "number":
        if getattr(type_, "ndim", 0) or not _fits(type_.dtype, declared):
            raise refuse(f"one {type(declared.dtype.type().item()).__name__}")
        return as_number(as_tensor(writer, given, np.dtype(float) if declared.dtype.kind == "f" else declared.dtype))
    if isinstance(type_, ScalarType) and type_.is_python and np.can_cast(type_.dtype, declared.dtype, "same_kind"):
        return as_tensor(writer, given, declared.dtype)
    if type_.dtype != declared.dtype:
        raise refuse(f"a Tensor of dtype {declared.dtype}")
    return without_0d(given)


def _fits(dtype: np.dtype, declared: Declared) -> bool:
    return np.can_cast(dtype, declared.dtype, "same_kind" if declared.kind == "number" else "no")
