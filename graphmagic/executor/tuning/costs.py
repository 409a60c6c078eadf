"""First guesses at what compiling will cost and save, for the policy to start from. They only ever affect speed."""

from collections.abc import Callable

import numpy as np

from graphmagic.ir import object_operations as objects
from graphmagic.ir.graph import Node
from graphmagic.ir.nodes import Load
from graphmagic.ir.object_operations import ObjectOperation
from graphmagic.ir.places import View
from graphmagic.ir.types import ArrayType
from graphmagic.native.linking import linker
from graphmagic.passes.decisions import has_library_work, is_array_arithmetic, passes_saved, repeats
from graphmagic.primitives.draws import Draw
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, SETITEM, UPDATE
from graphmagic.primitives.table import Primitive

STARTING_LLVM = 0.2
# For a draft, from the syntax to machine code.
COMPILING_ANYTHING = 0.008
COMPILING_A_NODE = 0.00016
COMPILING_AN_ARRAY_NODE = 0.0004
COMPILING_AN_OBJECT_NODE, COMPILING_A_CALL_OUT = 0.0004, 0.002
COMPILING_A_VIEW, COMPILING_A_STAGE = 0.0005, 0.003  # A stage is a loop of its own, or a call.
SHARE_AFTER_BUILDING = 0.75  # Of compiling, once the graph is there.
DRAFTING_A_LINE, OPTIMISING_A_LINE, OPTIMISING_AN_OBJECT_LINE = 6e-6, 50e-6, 100e-6  # In LLVM.
DRAFT_NOT_WORTH_REPLACING = 200e-6
NUMPY_PER_BYTE = 0.15e-9  # For each byte of an operation's largest array, page faults included.
NUMPY_PER_CALL, PANDAS_PER_CALL = 1.5e-6, 50e-6
SLOW_START = 3e-6  # What a statement takes beyond its work when it has not just run.
WORTH_LOOKING_AHEAD = 300e-6  # From a statement, at those that could share its kernel.
PYTHON_PER_NODE = 6e-9  # At the least.
# Crossings: into a statement's native code, into a loop's, from a native loop to Python and back, and into a function
# from a watched statement.
ENTERING_A_KERNEL, ENTERING_A_LOOP, HANDING_OVER, ROUTING_A_CALL = 30e-6, 60e-6, 80e-6, 25e-6
# Of the time that NumPy spends on elements, and Python on numbers and objects, what a draft still takes.
KEPT_WHEN_FUSED, KEPT_IN_NUMPY_LOOPS, KEPT_IN_SCALAR_CODE = 0.35, 0.7, 0.1
KEPT_IN_CONTAINERS = 0.5  # Hashing, searching and allocating take native code as long as they take Python.
_AS_IN_PYTHON = frozenset(
    {
        objects.FIND,
        objects.PUT,
        objects.CONTAINS,
        objects.EVALUATE,
        objects.MUTATE,
        objects.HEAP_POP,
        objects.APPEND_TEXT,
    }
)


def in_all(compiling: float) -> float:
    return max(compiling, COMPILING_ANYTHING) + (0 if linker.is_started() else STARTING_LLVM)


def compile_seconds(nodes: list[Node]) -> float:
    return COMPILING_ANYTHING + sum(map(_node_seconds, nodes))


def compile_seconds_of_stencil(operators: int, subscripts: int) -> float:
    return operators * COMPILING_AN_ARRAY_NODE + subscripts * COMPILING_A_VIEW + COMPILING_A_STAGE


def _node_seconds(node: Node) -> float:
    if isinstance(node.operation, ObjectOperation):
        return COMPILING_A_CALL_OUT if node.operation is objects.CALL_OUT else COMPILING_AN_OBJECT_NODE
    if is_array_arithmetic(node):
        return COMPILING_AN_ARRAY_NODE if _fuses(node) else COMPILING_A_STAGE
    if isinstance(node.operation, Primitive) and any(
        isinstance(each.type, ArrayType) for each in node.outputs + node.inputs[1:]
    ):
        return COMPILING_A_VIEW if node.operation.makes_view else COMPILING_A_STAGE
    return COMPILING_A_NODE


def only_updates(nodes: list[Node]) -> bool:
    """NumPy does `a /= b` in one pass, where a kernel must also be able to undo it."""
    operations = [node for node in nodes if isinstance(node.operation, Elementwise) and is_array_arithmetic(node)]
    return len(operations) == 1 and any(node.operation is UPDATE for node in nodes) and not any(map(repeats, nodes))


def _mixes_orders(node: Node) -> bool:
    result = node.output.type if isinstance(node.operation, Elementwise) else None
    return isinstance(result, ArrayType) and result.layout.order is None


def _fuses(node: Node) -> bool:
    return isinstance(node.operation, Elementwise) and is_array_arithmetic(node) and not _is_slow(node)


def numpy_seconds(nodes: list[Node]) -> float:
    """The nodes must have been typed with their real sizes."""
    if only_updates(nodes):
        return 0.0
    return NUMPY_PER_BYTE * sum(_largest_array(node) * passes_saved(node) for node in nodes)


def avoidable(nodes: list[Node]) -> Callable[[float], float]:
    """Return a function from the time of a statement in Python to what a native loop would save of it."""
    overhead = SLOW_START + NUMPY_PER_CALL * sum(isinstance(node.operation, Primitive) for node in nodes)
    if any(map(replaces_indexing, nodes)):  # What a kernel saves on columns, it saves without a loop too.
        overhead += PANDAS_PER_CALL * (on_columns := sum(map(is_array_arithmetic, nodes)))
        return _all_but(1.0 if on_columns else KEPT_IN_SCALAR_CODE, overhead)
    draws = [node for node in nodes if isinstance(node.operation, Draw)]
    if (
        has_library_work(nodes)
        or only_updates(nodes)
        or any(map(_mixes_orders, nodes))
        or any(isinstance(node.output.type, ArrayType) for node in draws)
    ):
        overhead += 3 * numpy_seconds(nodes)
        return lambda seconds: min(seconds, overhead)
    if any(node.attributes.get("visits_items") for node in nodes) and not any(map(repeats, nodes)):
        return lambda seconds: min(seconds / 2, overhead)  # Native code calls the same function.
    if any(node.operation in _AS_IN_PYTHON for node in nodes):
        return lambda seconds: seconds * (1 - KEPT_IN_CONTAINERS)
    if not any(is_array_arithmetic(node) or _is_slow(node) for node in nodes):
        return _all_but(KEPT_IN_SCALAR_CODE, overhead)
    saves_passes = sum(map(_fuses, nodes)) > 1 and not any(map(_is_slow, nodes))
    kept = 0.0 if any(map(repeats, nodes)) else KEPT_WHEN_FUSED if saves_passes else KEPT_IN_NUMPY_LOOPS
    return _all_but(kept, overhead)


def avoidable_in_stencil(calls: int) -> Callable[[float], float]:
    return _all_but(KEPT_WHEN_FUSED, SLOW_START + NUMPY_PER_CALL * calls)


def _all_but(kept: float, overhead: float) -> Callable[[float], float]:
    return lambda seconds: seconds - max(0.0, seconds - overhead) * kept


def replaces_indexing(node: Node) -> bool:
    """Say whether a node stands for a lookup that takes pandas many times as long."""
    return bool(node.attributes.get("is_lookup")) or (isinstance(node, Load) and isinstance(node.variable.place, View))


def _is_slow(node: Node) -> bool:
    """Say whether a node takes about as long in a kernel: it calls one of NumPy's loops, or it selects."""
    if isinstance(node.operation, Elementwise):
        is_complex = any(getattr(each.type, "dtype", None) in (np.complex64, np.complex128) for each in node.inputs)
        has_rule = any(not is_complex or "c" in kinds for kinds in node.operation.rules)
        return is_array_arithmetic(node) and bool(node.operation.ufunc) and not has_rule
    return node.operation in (GETITEM, SETITEM) and isinstance(node.inputs[1].type, ArrayType)


def _largest_array(node: Node) -> int:
    arrays = [value.type for value in node.inputs + node.outputs if isinstance(value.type, ArrayType)]
    return max(((array.size or 0) * array.dtype.itemsize for array in arrays), default=0)
