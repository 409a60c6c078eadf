"""Appends typed nodes to a graph, folding constants and splitting unions as it goes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Operation, Region, Value
from graphmagic.ir.observed import type_of
from graphmagic.ir.own_warnings import OwnWarnings
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import NOWHERE
from graphmagic.ir.types import UNKNOWN, ArrayType, ListType, ObjectType, Type, UnionType, is_numeric, join, leaves
from graphmagic.primitives.inference import by_example, constant
from graphmagic.primitives.table import PRIMITIVES, Primitive

FEW_COMBINATIONS = 12  # Of operands' types. A branch for each of these gives LLVM the best code.
MOST_COMBINATIONS = 100
_LARGEST_FOLDED_COUNT = 4096
_GROW_WITH_AN_OPERAND = frozenset({"op.pow", "op.lshift", "math.factorial", "math.comb", "math.perm"})
N = TypeVar("N", bound=Node)


class GraphWriter:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.region = graph.body
        self.span = NOWHERE

    def emit(
        self,
        operation: Operation,
        inputs: Sequence[Value] = (),
        result: Type | None = None,
        regions: Sequence[Region] = (),
        /,
        **attributes: object,
    ) -> Node:
        return self.add(Node(operation, list(inputs), attributes, list(regions)), result)

    def add(self, node: N, result: Type | None = None) -> N:
        """Write a node at the current span, with an output if a `result` is given."""
        node.span = self.span
        if result is not None:
            node.outputs.append(Value(result, node))
        self.append(node)
        return node

    def append(self, node: Node) -> None:
        """Every node that is written passes through here, for a subclass to take note of."""
        self.region.nodes.append(node)

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: Any) -> Value:
        """Write one primitive and return its value. Raises `Unsupported` if it does not take these types."""
        if isinstance(primitive, str):
            primitive = PRIMITIVES[primitive]
        are_constant, are_numeric = True, True
        for value in inputs:
            are_constant, are_numeric = (
                are_constant and isinstance(value, Constant),
                are_numeric and is_numeric(value.type),
            )
        if not are_numeric and primitive.name not in ("tuple", "list", "choose"):
            if any(map(_has_unknown, inputs)):
                return self.emit(primitive, inputs, UNKNOWN, **attributes).output
            for index, value in enumerate(inputs):
                if isinstance(value.type, UnionType):
                    expands = primitive.expands_unions and _combinations(inputs) > FEW_COMBINATIONS
                    if expands and primitive.expand and (whole := primitive.expand(self, *inputs)):
                        return whole
                    require_few_combinations(inputs)
                    before, after = inputs[:index], inputs[index + 1 :]
                    return self.dispatch(value, functools.partial(self._apply_to, primitive, before, after, attributes))
        if are_constant and (folded := self._fold(primitive, inputs, attributes)) is not None:
            return folded
        if primitive.expand and (expanded := primitive.expand(self, *inputs, **attributes)) is not None:
            return expanded
        if primitive.infer:
            result = primitive.infer(*inputs, **attributes)
        else:
            result = by_example(primitive.evaluate, inputs, attributes)
        return self.emit(primitive, inputs, result, **attributes).output

    def _apply_to(
        self,
        primitive: Primitive,
        before: Sequence[Value],
        after: Sequence[Value],
        options: dict[str, object],
        one: Value,
    ) -> Value:
        return self.apply(primitive, *before, one, *after, **options)

    def dispatch(self, union: Value, write: Callable[[Value], Value]) -> Value:
        """Write the same code once for each member of a union."""
        regions, results = [], []
        for member in union.type.members:
            with self.inside(Region([Value(member)])) as region:
                results.append(write(region.parameters[0]))
                self.emit(operations.YIELD, [results[-1]])
            regions.append(region)
        result = functools.reduce(join, [value.type for value in results])
        return self.emit(operations.DISPATCH, [union], result, regions).output

    def _fold(self, primitive: Primitive, inputs: Sequence[Value], attributes: dict[str, object]) -> Constant | None:
        operands = [value.value for value in inputs if isinstance(value, Constant)]
        if Effect.WRITES in primitive.effects or not _is_cheap(primitive, operands):
            return None
        try:
            with np.errstate(all="raise"), OwnWarnings("error"):
                result = primitive.evaluate(*operands, **attributes)
        except (ArithmeticError, TypeError, ValueError, IndexError, Warning):
            return None
        if any(isinstance(leaf, ArrayType | ListType | ObjectType) for leaf in leaves(type_of(result))):
            return None  # Each run needs a mutable result of its own.
        return constant(result)


def require_few_combinations(operands: Sequence[Value]) -> None:
    """An operation is written once for each combination of its operands' types."""
    if _combinations(operands) > MOST_COMBINATIONS:
        raise Unsupported(reasons.LIMIT, f"{MOST_COMBINATIONS} combinations of types in one operation")


def _combinations(operands: Sequence[Value]) -> int:
    return math.prod(len(value.type.members) for value in operands)


def _has_unknown(value: Value) -> bool:
    type_ = value.type
    return not is_numeric(type_) and UNKNOWN in (type_.members if isinstance(type_, UnionType) else leaves(type_))


def _is_cheap(primitive: Primitive, operands: list[object]) -> bool:
    """Say whether evaluating at compile time is quick and silent."""
    family = primitive.name.partition(".")[0]
    if primitive.name in _GROW_WITH_AN_OPERAND:
        count = operands[-1] if family == "op" else operands[0]
        is_small = type(operands[0]) is not int or abs(operands[0]) < 2**64
        return type(count) is not int or (count <= _LARGEST_FOLDED_COUNT and is_small)
    kinds = [type_of(operand) for operand in operands]
    if primitive.name in ("tuple", "slice", "range", "getitem"):
        return not any(isinstance(kind, ArrayType) for kind in kinds)
    if any(isinstance(operand, np.complexfloating) for operand in operands):
        return False
    is_scalar_function = family in ("op", "math", "builtin", "to") or hasattr(primitive, "loop_dtypes")
    return is_scalar_function and all(isinstance(each, bool | int | float | complex | np.generic) for each in operands)
