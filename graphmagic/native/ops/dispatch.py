"""Lowers one primitive node. One with no rule here is still run from native code, by calling its NumPy function."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir.graph import Effect, Node, Operation
from graphmagic.ir.types import ArrayType, ScalarType, has_records
from graphmagic.machine.registers import Register
from graphmagic.native.emitting import boxing
from graphmagic.native.emitting.values import Array, LoweredValue, Memory, Scalar, expect
from graphmagic.native.host.guards import Checker, checker_for
from graphmagic.native.ops import (
    add_at,
    basic_indexing,
    histogram,
    joins,
    matmul,
    new_arrays,
    reductions,
    reshaping,
    small_matrices,
    tuples_and_ranges,
)
from graphmagic.native.ops.arithmetic import Arithmetic
from graphmagic.native.ops.rules import Rule, Write, no_kernel, spelling
from graphmagic.native.runtime.support import add_reference
from graphmagic.primitives import histograms, products, scattering
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.reductions import Reduction
from graphmagic.primitives.scalar_operators import ScalarPrimitive
from graphmagic.primitives.table import METHODS, Primitive

_RULES: dict[Operation, Rule] = {
    **tuples_and_ranges.RULES,
    **basic_indexing.RULES,
    **reshaping.RULES,
    **new_arrays.RULES,
    **joins.RULES,
    **small_matrices.RULES,
    products.MATMUL: matmul.product,
    products.DOT: matmul.product,
    scattering.ADD_AT: add_at.add_at,
    histograms.HISTOGRAM: histogram.histogram,
    histograms.COUNTS: histogram.count_between_edges,
}


class Declined(Exception):
    """NumPy's result is not one that native code can go on with, so Python runs the statement."""


def lower_primitive(arithmetic: Arithmetic, node: Node, operands: list[LoweredValue]) -> LoweredValue | Write:
    """Return the node's value, or for a write, the function that makes it. Raises `Unsupported`."""
    primitive = node.operation
    if isinstance(primitive, Elementwise):
        return arithmetic.elementwise(
            node, [each if isinstance(each, Array) else expect(Scalar, each) for each in operands]
        )
    if isinstance(primitive, Reduction):
        return reductions.reduce(arithmetic, node, *operands)
    if isinstance(primitive, ScalarPrimitive):
        result = node.output.type
        assert isinstance(result, ScalarType)
        scalars = [expect(Scalar, each) for each in operands]
        types, numbers = [each.type for each in scalars], [each.number for each in scalars]
        key = primitive, result.cls, *(each.cls for each in types), *spelling(*operands)
        compute = functools.partial(primitive.compute, arithmetic.emitter, result, types, numbers)
        return Scalar(result, arithmetic.function.once(key, compute))
    if primitive not in _RULES:
        raise no_kernel(node)
    return _RULES[primitive](arithmetic, node, *operands)


def call_numpy(arithmetic: Arithmetic, node: Node, operands: list[LoweredValue]) -> LoweredValue | Write:
    emitter = arithmetic.emitter
    stored = arithmetic.scheduler.all_stored(operands)
    callee = _function_of(node)

    def call() -> tuple[Register, list[Register]]:
        boxed = [boxing.box(emitter, each) for each in stored]
        return boxing.call_boxed(emitter, emitter.helper(callee), boxed), boxed

    if Effect.WRITES in node.operation.effects:
        return call
    pointer, boxed = call()
    with emitter.function.when(~boxing.plainly_has_type(emitter, node.output.type, pointer)):
        check = functools.partial(_require, checker_for(node.output.type))
        boxing.call_boxed(emitter, emitter.helper(check), [add_reference(pointer)])
    result = boxing.unbox(emitter, node.output.type, pointer)
    if isinstance(result, Memory) and stored and isinstance(first := stored[0], Memory) and first.number.known != 0:
        is_same = pointer.equals(boxed[0])  # As from `np.ascontiguousarray`. It must stay one object with that view.
        result.owner, result.number = is_same.select(first.owner, pointer), is_same.select(first.number, 0)
    return result


def _require(is_expected: Checker, result: object) -> None:
    if not is_expected(result):
        raise Declined


def _function_of(node: Node) -> Callable[..., object]:
    primitive, types = node.operation, [value.type for value in node.inputs]
    assert isinstance(primitive, Primitive)
    has_method = isinstance(primitive, Reduction) and isinstance(types[0], ArrayType) and primitive.name in METHODS
    function = getattr(np.ndarray, primitive.name) if has_method else primitive.evaluate  # It saves a microsecond.
    evaluate = functools.partial(function, **node.attributes) if node.attributes else function
    converts = any(map(has_records, types))
    shortest = primitive.warns_below and primitive.warns_below + node.attributes.get("ddof", 0)

    def call(*operands: Any) -> object:
        if shortest and min(np.shape(operands[0]), default=1) < shortest:
            raise Declined
        return evaluate(*(map(boxing.from_tuples, types, operands) if converts else operands))

    return call if converts or shortest else evaluate
