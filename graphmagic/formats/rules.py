"""How each primitive is written in the portable form. One with no rule here is written as its `composite`.

A rule takes the rewriter, the node, the node's inputs as portable values, and its attributes.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphmagic.formats import keys
from graphmagic.formats.errors import Missing
from graphmagic.formats.portable import INDEX, ONE, TRUTH, ZERO, PortableWriter, array_type, tensor
from graphmagic.formats.table import ELEMENTWISE, REDUCTIONS, integer_power
from graphmagic.ir.graph import Constant, Node, Value
from graphmagic.ir.types import INT, ScalarType, shape_of
from graphmagic.primitives.compositions import count_before
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.inference import dtype_of
from graphmagic.primitives.reductions import reduced_axes
from graphmagic.primitives.scalar_functions import Conversion
from graphmagic.primitives.scalar_operators import Operator
from graphmagic.primitives.shapes import permutation
from graphmagic.primitives.symbols import Axes
from graphmagic.primitives.table import Primitive

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}

_ROUNDINGS = frozenset({"floor", "ceil", "trunc", "rint"})
_OTHER_NAMES = {"array_power": "power", "math.pow": "power", "builtin.round": "rint", "builtin.not_": "logical_not"}
_OTHER_NAMES |= {f"math.a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")}


class Rewriter:
    """What a rule may use."""

    file_format: str
    writer: PortableWriter

    def formula(self, function: Callable[..., object], /, *operands: Value, **options: object) -> Value:
        """Write what a NumPy function does to portable values."""
        raise NotImplementedError


def as_tensor(number: object) -> Constant:
    if type(number) is int and not -(2**63) <= number < 2**64:
        return tensor(float(number))
    return tensor(number)


def rule_for(primitive: Primitive) -> Rule | None:
    if primitive.name in RULES:
        return RULES[primitive.name]
    if primitive.name == "math.hypot":  # It takes any number of sides.
        return None
    if isinstance(primitive, Conversion):
        return _convert
    name = primitive.on_arrays.name if isinstance(primitive, Operator) else primitive.name
    name = _OTHER_NAMES.get(name, name.removeprefix("math."))
    return functools.partial(_elementwise, name) if name in ELEMENTWISE else None


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _dtype(node: Node) -> np.dtype:
    return np.result_type(*map(dtype_of, node.output.type.members))


def _axis(x: Value, axis: int) -> int:
    return axis % array_type(x).ndim


def _array(writer: PortableWriter, data: Any, dtype: np.dtype | None = None) -> Value:
    """Do what `np.array` does to nested sequences."""
    if isinstance(data, Value):
        return data if dtype is None else writer.cast(data, dtype)
    items = [_array(writer, item, dtype) for item in data]
    if not items:
        return tensor([], dtype or INDEX)
    common = np.result_type(*(array_type(item).dtype for item in items))
    return writer.stack([writer.cast(item, common) for item in items], 0)


def _sizes(writer: PortableWriter, shape: Any) -> list[Value]:
    return [writer.cast(size, INDEX) for size in ([shape] if isinstance(shape, Value) else shape)]


def _operand_dtype(node: Node) -> np.dtype:
    """Return the dtype in which NumPy, or Python, does an element-wise operation."""
    primitive, types = node.operation, [value.type for value in node.inputs]
    result = node.output.type
    if isinstance(primitive, Operator) and isinstance(result, ScalarType) and result.is_python:
        return np.result_type(INDEX, *map(dtype_of, types)) if primitive.compares else result.dtype
    if isinstance(primitive, Operator | Elementwise):
        ufunc = primitive.on_arrays if isinstance(primitive, Operator) else primitive
        common = np.result_type(*ufunc.loop_dtypes(types)[: len(types)])
        # NumPy compares with a Python int of any size.
        is_exact = _dtype(node) == TRUTH and INT in types and common.kind in "iu" and common.itemsize < 8
        return INDEX if is_exact else common
    return np.dtype(float) if primitive.name.startswith(("math.", "builtin.")) else _dtype(node)


def _elementwise(name: str, rewriter: Rewriter, node: Node, *operands: Value) -> Value:
    row, writer, dtype = ELEMENTWISE[name], rewriter.writer, _operand_dtype(node)
    if name == "log" and len(operands) == 2:
        logs = [writer.elementwise(name, writer.cast(operand, dtype)) for operand in operands]
        return writer.elementwise("divide", *logs)
    if dtype.kind in "biu" and name in _ROUNDINGS:
        return operands[0]
    if dtype.kind in "iu" and name == "reciprocal":
        raise Missing(f"`reciprocal` of {dtype}")
    if name.startswith("logical_"):
        dtype = TRUTH
    elif name in ("isnan", "isinf", "isfinite") and dtype.kind in "biu":
        dtype = np.dtype(np.float32)
    converted = [writer.cast(operand, dtype) for operand in operands]
    if dtype == TRUTH and row.on_bools:
        return rewriter.formula(row.on_bools, *converted)
    if dtype == np.float64 and row.on_doubles and rewriter.file_format == "ONNX":
        return rewriter.formula(row.on_doubles, *converted)
    if dtype.kind in "iu" and name == "power" and rewriter.file_format == "ONNX":
        largest = np.max(converted[1].value, initial=0) if isinstance(converted[1], Constant) else np.iinfo(dtype).max
        return rewriter.formula(integer_power, *converted, bits=int(largest).bit_length())
    if dtype.kind in "iu" and row.on_integers and rewriter.file_format == "ONNX":
        return rewriter.formula(row.on_integers, *converted)
    if row.name_in(rewriter.file_format):
        return writer.elementwise(name, *converted, dtype=TRUTH if _dtype(node) == TRUTH else dtype)
    assert row.formula
    return rewriter.formula(row.formula, *converted)


@_rule("astype", "array")
def _convert(rewriter: Rewriter, node: Node, x: Value, *imaginary: Value, dtype: DTypeLike | None = None) -> Value:
    if imaginary:
        raise Missing("operation for `complex` of two parts")
    result = _array(rewriter.writer, x, _dtype(node))
    return rewriter.writer.reshape(result, []) if array_type(result).ndim > len(shape_of(node.output.type)) else result


@_rule("where", "choose")
def _where(rewriter: Rewriter, node: Node, condition: Value, *choices: Value) -> Value:
    writer = rewriter.writer
    return writer.where(writer.cast(condition, TRUTH), *(writer.cast(choice, _dtype(node)) for choice in choices))


@_rule("copy", "ascontiguousarray", "capacity", "unpackable", "same_shape")
def _unchanged(rewriter: Rewriter, node: Node, x: Value, *checked: Value, **options: object) -> Value:
    return rewriter.writer.expand(x, 0) if array_type(x).ndim < len(shape_of(node.output.type)) else x


@_rule("frexp")
def _frexp(rewriter: Rewriter, node: Node, x: Value) -> Value:
    raise Missing("operation for `frexp`")


@_rule("standing_for")
def _standing_for(rewriter: Rewriter, node: Node, value: Value, original: Value) -> Value:
    return rewriter.writer.elementwise("stop_gradient", value)


@_rule("require")
def _require(rewriter: Rewriter, node: Node, condition: Value, *shown: Value, error: str, message: str) -> None:
    """The compiler's own tests of indices and sizes are dropped, as NumPy's are. The user's are not."""
    if (isinstance(condition, Constant) and not condition.value) or node.span.text.startswith(("raise", "assert")):
        raise Missing("way to raise an exception")


RULES["tuple"] = lambda rewriter, node, *items: items
RULES["list"] = lambda rewriter, node, *items: list(items)
RULES["slice"] = lambda rewriter, node, *bounds: slice(*bounds)
RULES["field"] = lambda rewriter, node, items, index: items[index]
RULES["dimension"] = lambda rewriter, node, x, axis: rewriter.writer.size(x, _axis(x, axis))
RULES["reshape"] = lambda rewriter, node, x, shape: rewriter.writer.reshape(x, _sizes(rewriter.writer, shape))
RULES["broadcast_to"] = lambda rewriter, node, x, shape: rewriter.writer.broadcast(x, _sizes(rewriter.writer, shape))
RULES["ravel"] = RULES["flatten"] = lambda rewriter, node, x: rewriter.writer.flatten(x)
RULES["argwhere"] = lambda rewriter, node, x: rewriter.writer.argwhere(rewriter.writer.cast(x, TRUTH))
RULES["nonzero"] = lambda rewriter, node, x: tuple(keys.columns(rewriter.writer, rewriter.writer.cast(x, TRUTH)))
RULES["count_nonzero"] = lambda rewriter, node, x, **axes: rewriter.formula(lambda x: np.sum(x != 0, **axes), x)


@_rule("flatnonzero", "examples_where")
def _flat_nonzero(rewriter: Rewriter, node: Node, x: Value) -> Value:
    return keys.columns(rewriter.writer, rewriter.writer.cast(rewriter.writer.flatten(x), TRUTH))[0]


@_rule("transpose")
def _transpose(rewriter: Rewriter, node: Node, x: Value, axes: object = None) -> Value:
    return rewriter.writer.transpose(x, permutation(array_type(x).ndim, axes))


@_rule("expand_dims")
def _expand_dims(rewriter: Rewriter, node: Node, x: Value, axis: Axes = ()) -> Value:
    return functools.reduce(rewriter.writer.expand, reduced_axes(len(shape_of(node.output.type)), axis), x)


@_rule("squeeze")
def _squeeze(rewriter: Rewriter, node: Node, x: Value, axis: Axes = None) -> Value:
    shape = array_type(x).shape
    if axis is None and None in shape:
        raise Missing("`squeeze` of unknown sizes without an axis")
    axes = [each for each in reduced_axes(len(shape), axis) if axis is not None or shape[each] == 1]
    return functools.reduce(rewriter.writer.squeeze, reversed(axes), x)


def _parts(rewriter: Rewriter, node: Node, arrays: Value) -> list[Value]:
    if isinstance(arrays, Value):
        raise Missing(f"`{node.operation.name}` of the rows of one array")
    return [_array(rewriter.writer, part, _dtype(node)) for part in arrays]


@_rule("concatenate")
def _concatenate(rewriter: Rewriter, node: Node, arrays: Value, axis: int | None = 0) -> Value:
    parts = [rewriter.writer.flatten(part) if axis is None else part for part in _parts(rewriter, node, arrays)]
    return rewriter.writer.concatenate(parts, _axis(parts[0], axis or 0))


@_rule("stack")
def _stack(rewriter: Rewriter, node: Node, arrays: Value, axis: int = 0) -> Value:
    return rewriter.writer.stack(_parts(rewriter, node, arrays), axis % len(shape_of(node.output.type)))


@_rule(*(kind + like for kind in ("zeros", "ones", "empty", "full") for like in ("", "_like")))
def _filled(
    rewriter: Rewriter, node: Node, shape: Any, fill: Value | None = None, dtype: DTypeLike | None = None
) -> Value:
    writer, name = rewriter.writer, node.operation.name
    fill = writer.cast(fill or tensor(name.startswith("ones")), _dtype(node))
    return writer.broadcast(fill, writer.sizes(shape) if name.endswith("_like") else _sizes(writer, shape))


@_rule("arange")
def _arange(rewriter: Rewriter, node: Node, *bounds: Value, dtype: DTypeLike | None = None) -> Value:
    writer = rewriter.writer
    start, stop, step = [*([ZERO] if len(bounds) == 1 else []), *bounds, ONE][:3]
    if all(array_type(bound).dtype.kind in "biu" for bound in bounds):
        return writer.arange(*(writer.cast(bound, INDEX) for bound in (start, stop, step)))
    start, stop, step = (writer.cast(bound, np.dtype(float)) for bound in (start, stop, step))
    count = rewriter.formula(lambda start, stop, step: np.maximum(np.ceil((stop - start) / step), 0), start, stop, step)
    steps = writer.arange(ZERO, writer.cast(count, INDEX), ONE)
    return rewriter.formula(lambda start, steps, step: start + steps * step, start, steps, step)


@_rule("eye", "identity")
def _eye(rewriter: Rewriter, node: Node, rows: Value, columns: Any = None, offset: Value = ZERO, **_: object) -> Value:
    writer = rewriter.writer
    down, across = (writer.arange(ZERO, writer.cast(size, INDEX), ONE) for size in (rows, columns or rows))
    return rewriter.formula(lambda down, across, offset: down[:, None] + offset == across, down, across, offset)


@_rule("linspace")
def _linspace(
    rewriter: Rewriter, node: Node, start: Value, stop: Value, count: Any = None, endpoint: bool = True, **_: object
) -> Value:
    if array_type(start).ndim or array_type(stop).ndim or _dtype(node).kind != "f":
        raise Missing("`linspace` of anything but floats between two numbers")
    count = rewriter.writer.cast(count or tensor(50), INDEX)
    start, stop = (rewriter.writer.cast(each, np.dtype(float)) for each in (start, stop))

    def spaced(start: object, stop: Any, count: Any, steps: object) -> object:
        gaps = np.maximum(count - int(endpoint), 1)
        return np.where(steps == gaps, stop, steps * ((stop - start) / gaps) + start)

    return rewriter.formula(spaced, start, stop, count, rewriter.writer.arange(ZERO, count, ONE))


@_rule("round")
def _round(rewriter: Rewriter, node: Node, x: Value, decimals: int = 0) -> Value:
    if decimals < 0:
        return rewriter.formula(lambda x: np.rint(x / 10.0**-decimals) * 10.0**-decimals, x)
    if _dtype(node).kind in "iu":
        return x
    return rewriter.formula(lambda x: np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x), x)


@_rule(*REDUCTIONS)
def _reduce(
    rewriter: Rewriter, node: Node, x: Value, axis: Axes = None, dtype: DTypeLike | None = None, keepdims: bool = False
) -> Value:
    name, writer = node.operation.name, rewriter.writer
    is_count, x = array_type(x).dtype == TRUTH, writer.cast(x, _dtype(node))
    if _dtype(node) == TRUTH:
        name = {"sum": "any", "max": "any", "prod": "all", "min": "all"}.get(name, name)
    shape, row = array_type(x).shape, REDUCTIONS[name]
    axes = reduced_axes(len(shape), axis)
    if not axes:
        return x
    if not row.name_in(rewriter.file_format):
        assert row.formula
        return rewriter.formula(row.formula, x, axis=axis, keepdims=keepdims)
    if row.on_integers and _dtype(node).kind in "iu" and not is_count and rewriter.file_format == "ONNX":
        return functools.reduce(
            writer.expand, axes if keepdims else (), rewriter.formula(row.on_integers, x, axis=axes)
        )
    left = tuple(1 if each in axes else size for each, size in enumerate(shape) if keepdims or each not in axes)
    options = {"function": name, "axes": () if axis is None else axes, "keeps": bool(keepdims)}
    return writer.step("reduce", [x], _dtype(node), left, **options)


@_rule("argmax", "argmin")
def _position(rewriter: Rewriter, node: Node, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    writer, rank = rewriter.writer, array_type(x).ndim
    x = writer.cast(x, np.dtype(np.int32)) if array_type(x).dtype == TRUTH else x
    along, x = (0, writer.flatten(x)) if axis is None else (_axis(x, axis), x)
    shape = tuple(size for each, size in enumerate(array_type(x).shape) if each != along)
    found = writer.step("position", [x], INDEX, shape, axis=along, largest=node.operation.name == "argmax")
    return functools.reduce(writer.expand, reduced_axes(rank, axis), found) if keepdims else found


@_rule("cumsum", "cumprod")
def _cumulative(
    rewriter: Rewriter, node: Node, x: Value, axis: int | None = None, dtype: DTypeLike | None = None
) -> Value:
    writer = rewriter.writer
    x = writer.cast(writer.flatten(x) if axis is None else x, _dtype(node))
    return writer.step(node.operation.name, [x], _dtype(node), array_type(x).shape, axis=_axis(x, axis or 0))


@_rule("sort", "argsort")
def _sort(rewriter: Rewriter, node: Node, x: Value, axis: int | None = -1, kind: object = None) -> Value:
    x = rewriter.writer.flatten(x) if axis is None else x
    options = {"axis": _axis(x, axis or 0), "positions": node.operation.name == "argsort"}
    return rewriter.writer.step("sort", [x], _dtype(node), array_type(x).shape, **options)


@_rule("searchsorted")
def _searchsorted(rewriter: Rewriter, node: Node, edges: object, points: object, side: str = "left") -> Value:
    return rewriter.formula(count_before, _array(rewriter.writer, edges), _array(rewriter.writer, points), side=side)


@_rule("sum_to")
def _sum_to(rewriter: Rewriter, node: Node, x: Value, shape: object) -> Value:
    """An axis that only the run decides is folded to (n, 1) or (1, n), and the first of the two is summed."""
    writer = rewriter.writer
    for axis, size in enumerate(_sizes(writer, shape)):
        if not isinstance(size, Constant):
            sizes = writer.sizes(x)
            count = writer.where(writer.elementwise("equal", size, ONE, dtype=TRUTH), sizes[axis], ONE)
            x = rewriter.formula(np.sum, writer.reshape(x, [*sizes[:axis], count, size, *sizes[axis + 1 :]]), axis=axis)
        elif size.value == 1:
            x = rewriter.formula(np.sum, x, axis=axis, keepdims=True)
    return x


@_rule("matmul")
def _matmul(rewriter: Rewriter, node: Node, a: Value, b: Value) -> Value:
    dtype = INDEX if _dtype(node) == TRUTH else _dtype(node)
    operands = [rewriter.writer.cast(a, dtype), rewriter.writer.cast(b, dtype)]
    return rewriter.writer.step("matmul", operands, dtype, shape_of(node.output.type))


def _key(writer: PortableWriter, key: object) -> list[object]:
    items = key if type(key) is tuple else [key]
    return [_array(writer, item) if type(item) in (tuple, list) else item for item in items]


@_rule("getitem")
def _getitem(rewriter: Rewriter, node: Node, x: Value, key: object) -> Value:
    return keys.read(rewriter.writer, _array(rewriter.writer, x), _key(rewriter.writer, key))


@_rule("index_set", "index_add")
def _scatter(rewriter: Rewriter, node: Node, x: Value, key: object, value: object) -> Value:
    writer, adds = rewriter.writer, node.operation.name == "index_add"
    return keys.write(writer, x, _key(writer, key), _array(writer, value, _dtype(node)), adds)
