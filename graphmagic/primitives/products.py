"""Matrix and vector products. They stay in BLAS."""

import operator

import numpy as np

from graphmagic.ir import reasons
from graphmagic.ir.graph import Value
from graphmagic.ir.layouts import ANY_LAYOUT, C_CONTIGUOUS
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import Type, shape_of
from graphmagic.primitives.inference import array_or_scalar, broadcast, by_example, require_array
from graphmagic.primitives.table import Primitive, Signature, define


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
