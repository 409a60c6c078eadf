"""Calls of what `vmap` gives."""

import functools
from typing import Any

from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.partial_eval.constants import evaluate
from graphmagic.frontend.partial_eval.containers import listed
from graphmagic.frontend.partial_eval.evaluator import Evaluator, Transform
from graphmagic.frontend.partial_eval.virtual_objects import known
from graphmagic.frontend.partial_eval.wrapping import erase
from graphmagic.ir.graph import Region, Value
from graphmagic.ir.types import Type
from graphmagic.primitives.inference import dtype_of
from graphmagic.tensors.operators.arithmetic import astype
from graphmagic.tensors.rules.subgraphs import (
    Rejected,
    call_value_form,
    checked_transform,
    flatten,
    is_data,
    subgraph,
    wrapped_like,
)
from graphmagic.tensors.rules.tracing import is_tensor, trace
from graphmagic.tensors.tensor import default_dtype
from graphmagic.tensors.types import TensorType
from graphmagic.transforms.batching import example_type, vectorize


def _axes_of(builder: Evaluator, value: Value, axes: object) -> list[int | None]:
    """Return one axis for each of a value's numbers and arrays."""
    if not isinstance(axes, tuple | list):
        if axes is not None and type(axes) is not int:
            raise Rejected(TypeError(f"an axis of vmap is an int or None, not {axes!r}"))
        return [axes] * len(flatten(builder, value)[0])
    items = listed(builder, value) or [value]
    if len(items) != len(axes) or (is_data(value.type) and isinstance(axes[0], tuple | list)):
        raise Rejected(ValueError(f"vmap has {len(axes)} axes for {len(items)} values"))
    return [axis for item, each in zip(items, axes, strict=True) for axis in _axes_of(builder, item, each)]


def call_vectorized(builder: Evaluator, callee: Value, arguments: Arguments) -> Value:
    in_axes, out_axes = (evaluate(builder, builder.attribute(callee, name)) for name in ("in_axes", "out_axes"))
    whole = builder.apply("tuple", *arguments.positional)
    (found, regroup), axes = flatten(builder, whole), _axes_of(builder, whole, in_axes)
    mapped = [(value, axis) for value, axis in zip(found, axes, strict=True) if axis is not None]
    parameters = [Value(checked_transform(functools.partial(_example, value.type, axis))) for value, axis in mapped]

    def given() -> Arguments:
        fresh = iter(parameters)
        items = (value if axis is None else next(fresh) for value, axis in zip(found, axes, strict=True))
        return Arguments(builder.fields(regroup(items)), arguments.named)

    function = builder.attribute(callee, "function")
    graph, captured, result, types, rebuild = subgraph(builder, function, given, parameters, Transform.REPEATS)
    with builder.inside(Region()):
        placed = tuple(_axes_of(builder, result, out_axes))
    inputs = [*(value for value, _ in mapped), *captured]
    all_axes = [*(axis for _, axis in mapped), *[None] * len(captured)]
    graph = checked_transform(lambda: vectorize(graph, all_axes, [erase(each.type) for each in inputs], placed))
    results = builder.fields(call_value_form(builder, graph, inputs))
    for index, (type_, axis) in enumerate(zip(types, placed, strict=True)):
        if axis is not None and getattr(type_, "is_python", False) and is_tensor(mapped[0][0]):
            dtype = known(default_dtype(dtype_of(type_), None))  # Python's numbers are batched into a Tensor.
            results[index] = builder.data_of(trace(builder, astype, Arguments([results[index], dtype])))
            types[index] = mapped[0][0].type
    return rebuild(wrapped_like(builder, results, types))


def _example(batched: Type, axis: int) -> Type:
    example: Any = example_type(getattr(batched, "data", batched), axis)
    return TensorType(example) if isinstance(batched, TensorType) else example
