"""Matrix and vector products. They stay in BLAS."""

import operator
from typing import Any

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type, shape_of
from graphmagic.primitives.batches import Batched, NoRule, arrays_in, axes_of, permuted, product, with_rank
from graphmagic.primitives.broadcasting import unbroadcast
from graphmagic.primitives.inference import array_or_scalar, broadcast, by_example, require_array
from graphmagic.primitives.symbols import Array
from graphmagic.primitives.table import Primitive, Signature, add_rules, define


def _infer_matmul(a: Value, b: Value) -> Type:
    left, right = require_array(a), require_array(b)
    if not left.ndim or not right.ndim:
        raise Unsupported(reasons.WOULD_RAISE, "matmul does not take a 0-d operand")
    if len({left.shape[-1], right.shape[-min(2, right.ndim)]} - {None}) > 1:
        raise Unsupported(reasons.WOULD_RAISE, "the inner dimensions of the product differ")
    batch = broadcast([left.shape[:-2], right.shape[:-2]])
    shape = (*batch, *left.shape[-2:-1], *(right.shape[-1:] if right.ndim > 1 else ()))
    is_plain = len(batch) < 2 or left.layout.order == right.layout.order == "C"
    dtype = np.matmul.resolve_dtypes((left.dtype, right.dtype, None))[2]
    return array_or_scalar(dtype, shape, C_CONTIGUOUS if is_plain else ANY_LAYOUT)


def _infer_dot(a: Value, b: Value) -> Type:
    if {len(shape_of(a.type)), len(shape_of(b.type))} <= {1, 2}:
        return _infer_matmul(a, b)
    return by_example(np.dot, [a, b], {})


MATMUL = define(
    Primitive("matmul", evaluate=np.matmul, signature=Signature("x0 x1"), infer=_infer_matmul),
    np.matmul,
    operator.matmul,
)
DOT = define(Primitive("dot", evaluate=np.dot, signature=Signature("a b"), infer=_infer_dot), np.dot, method="dot")
OUTER = define(Primitive("outer", evaluate=np.outer, signature=Signature("a b")), np.outer)
for _product in np.inner, np.vdot, np.kron:
    define(Primitive(_product.__name__, evaluate=_product, signature=Signature("a b")), _product)
define(Primitive("tensordot", evaluate=np.tensordot, signature=Signature("a b", "axes")), np.tensordot)
define(Primitive("einsum", evaluate=np.einsum, makes_view=True), np.einsum)


def _as_matrices(g: Array, a: Array, b: Array) -> tuple[Any, Any, Any]:
    if b.ndim == 1:
        g, b = np.expand_dims(g, -1), b[:, None]
    if a.ndim == 1:
        g, a = np.expand_dims(g, -2), a[None]
    return g, a, b


def _summed_over_stack(g: Array, operand: object, other: Array) -> Array:
    return unbroadcast(g, operand, [other], whole_axes=2)


def _left_gradient(g: Array, out: Array, a: Array, b: Any) -> Array:
    g, left, right = _as_matrices(g, a, b)
    result = _summed_over_stack(g @ np.swapaxes(right, -1, -2), left, right)
    return result[0] if a.ndim == 1 else result


def _right_gradient(g: Array, out: Array, a: Array, b: Any) -> object:
    g, left, right = _as_matrices(g, a, b)
    result = _summed_over_stack(np.swapaxes(left, -1, -2) @ g, right, left)
    return result[:, 0] if b.ndim == 1 else result


def _batch_matmul(a: Any, b: Any) -> Array:
    def indexed(operand: Any, key: object) -> Any:
        return Batched(operand.array[key]) if isinstance(operand, Batched) else operand[key]

    if not isinstance(b, Batched) and b.ndim <= 2:  # The batch is only more rows, for one call to BLAS.
        return a.array @ b
    if not isinstance(a, Batched) and a.ndim <= 2 and b.ndim == 1:
        return b.array @ a.T
    left = indexed(a, (..., None, slice(None))) if a.ndim == 1 else a
    right = indexed(b, (..., None)) if b.ndim == 1 else b
    rank = max(left.ndim, right.ndim)
    result = with_rank(left, rank) @ with_rank(right, rank)
    return result[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]


def contract(a: Any, left: list[object], b: Any, right: list[Any], stacked: list[object]) -> tuple[Any, list[object]]:
    """Multiply two arrays with labelled axes, and sum over the shared labels, except the `stacked` ones."""
    summed = [label for label in left if label in right and label not in stacked]
    rows, columns = ([label for label in own if label not in (*summed, *stacked)] for own in (left, right))

    def matrices(array: Array, labels: list[Any], first: list[Any], second: list[Any]) -> Any:
        sizes = dict(zip(labels, array.shape, strict=True))
        array = permuted(array, [labels.index(label) for label in stacked + first + second])
        groups = [[label] for label in stacked] + [first, second]
        return array.reshape(tuple(product([sizes[label] for label in group]) for group in groups))

    result = matrices(a, left, rows, summed) @ matrices(b, right, summed, columns)
    sizes = [*(a.shape[left.index(label)] for label in rows), *(b.shape[right.index(label)] for label in columns)]
    return result.reshape((*result.shape[:-2], *sizes)), stacked + rows + columns


def _tensordot(a: object, b: Array, axes: Any = 2) -> Array:
    a, b = arrays_in((a, b))
    first, second = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int | np.integer) else axes
    pairs = dict(zip(axes_of(second, b.ndim), axes_of(first, a.ndim), strict=True))
    return contract(a, list(range(a.ndim)), b, [pairs.get(axis, a.ndim + axis) for axis in range(b.ndim)], [])[0]


def _dot(a: Array, b: Array) -> object:
    a, b = arrays_in((a, b))
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


def _inner(a: Array, b: Array) -> object:
    a, b = arrays_in((a, b))
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def _outer(*operands: object) -> object:
    a, b = map(np.ravel, arrays_in(operands))
    return a[:, None] * b


def _vdot(*operands: object) -> object:
    a, b = map(np.ravel, arrays_in(operands))
    return (np.conjugate(a) if a.dtype.kind == "c" else a) @ b


def _kron(*operands: object) -> object:
    arrays = arrays_in(operands)
    rank = max(each.ndim for each in arrays)
    a, b = (each[(*[None] * (rank - each.ndim), ...)] for each in arrays)
    spread = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return spread.reshape(tuple(m * n for m, n in zip(a.shape, b.shape, strict=True)))


add_rules(MATMUL, _left_gradient, _right_gradient, batch=_batch_matmul)
add_rules(DOT, composite=_dot)
add_rules(OUTER, composite=_outer)
add_rules("inner", composite=_inner)
add_rules("vdot", composite=_vdot)
add_rules("kron", composite=_kron)
add_rules("tensordot", composite=_tensordot)


def _labels(term: str, rank: int) -> list[object]:
    """The axes that `...` stands for are numbered from the end, as they broadcast."""
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _without_repeats(array: Array, labels: list[object]) -> tuple[Any, list[Any]]:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, second = [axis for axis, each in enumerate(labels) if each == label][:2]
            array = np.diagonal(array, 0, first, second)
            labels = [*(each for axis, each in enumerate(labels) if axis not in (first, second)), label]
    return array, labels


def _summed_except(array: Array, labels: list[object], needed: list[object]) -> tuple[object, list[object]]:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return np.sum(array, axis=axes, dtype=array.dtype) if axes else array, [
        label for label in labels if label in needed
    ]


def _stretched(array: Array, labels: list[object], other: Array, others: list[object]) -> Array:
    """An axis of length 1 broadcasts against one with the same label."""
    lengths, shape = dict(zip(others, other.shape, strict=True)), list(array.shape)
    axes = [axis for axis, size in enumerate(shape) if labels[axis] in lengths and (type(size) is not int or size == 1)]
    for axis in axes:
        shape[axis] = shape[axis] + (shape[axis] == 1) * (lengths[labels[axis]] - 1)
    return np.broadcast_to(array, tuple(shape)) if axes else array


def _einsum(subscripts: Any, *operands: Any) -> Any:
    """Contract the operands from left to right, each with one matrix product."""
    if not isinstance(subscripts, str):
        raise NoRule("`einsum` without a string of subscripts")
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    arrays = arrays_in(operands)
    dtype = np.result_type(*(array.dtype for array in arrays))
    pairs = zip(given.split(","), (array.astype(dtype, copy=False) for array in arrays), strict=True)
    terms = [_without_repeats(array, _labels(term, array.ndim)) for term, array in pairs]
    if not arrow:
        output = "..." + "".join(sorted(each for each in given if each.isalpha() and given.count(each) == 1))
    unnamed = len({label for _, labels in terms for label in labels if isinstance(label, int)})
    wanted = _labels(output, len(output.replace("...", "")) + unnamed)
    (result, labels), *rest = terms
    while rest:
        (other, others), *rest = rest
        needed = [*wanted, *(label for _, later in rest for label in later)]
        result, other = _stretched(result, labels, other, others), _stretched(other, others, result, labels)
        result, labels = _summed_except(result, labels, needed + others)
        other, others = _summed_except(other, others, needed + labels)
        result, labels = contract(
            result, labels, other, others, [each for each in labels if each in others and each in needed]
        )
    result, labels = _summed_except(result, labels, wanted)
    return permuted(result, [labels.index(label) for label in wanted])


add_rules("einsum", composite=_einsum)
