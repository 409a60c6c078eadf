"""What a statement's graph says about where the statement runs."""

from collections.abc import Iterator
from typing import Literal

from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Node, Region
from graphmagic.ir.nodes import Call, CallOut, Inline, Python, Statement, all_nodes
from graphmagic.ir.object_operations import ObjectOperation
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.types import ArrayType, is_typed, leaves
from graphmagic.primitives.draws import Draw
from graphmagic.primitives.indexing import GETITEM, SETITEM, UPDATE
from graphmagic.primitives.table import Primitive


def own_nodes(region: Region) -> Iterator[Node]:
    """Yield a statement's nodes, leaving out the statements in its blocks and in the functions that it calls."""
    for node in region.nodes:
        if node.operation is not operations.STATEMENT:
            yield node
            for inner in node.regions if node.operation is not operations.INLINE else ():
                yield from own_nodes(inner)


def fallbacks_of(statement: Statement) -> list[Fallback]:
    found = [node.fallback for node in own_nodes(statement.body) if isinstance(node, Python | CallOut)]
    only_raises = statement.after is None
    return [each for each in found if each.reason is not reasons.RAISE or only_raises]


def needs_python(statement: Statement) -> bool:
    """Say whether a statement has a fallback of its own or in a function that it calls. Its blocks do not count."""
    for node in own_nodes(statement.body):
        inner = list(node.walk()) if isinstance(node, Inline) else [node]
        inner += [each for call in inner if isinstance(call, Call) for each in all_nodes(call.graph)]
        for each in inner:
            if isinstance(each, Python):
                if each.fallback.reason is not reasons.RAISE:
                    return True
            elif not all(is_typed(value.type) for value in each.outputs):
                return True
    return False


def decision_without_native_code(statement: Statement) -> Literal["python", "numpy", "folded"]:
    if fallbacks_of(statement):
        return "python"
    return "folded" if all(map(_is_settled, own_nodes(statement.body))) else "numpy"


def _is_settled(node: Node) -> bool:
    """Say whether a node leaves its statement nothing to compute at run time. A callee has statements of its own."""
    if node.operation is operations.STORE:
        source = node.inputs[0]
        return isinstance(source, Constant) or (source.node is not None and source.node.operation is operations.INLINE)
    return node.operation in (operations.LOAD, operations.INLINE) or node.operation in operations.TERMINATORS


def is_array_arithmetic(node: Node) -> bool:
    return passes_saved(node) > 0


def passes_saved(node: Node) -> int:
    """Return how often NumPy goes over an array's elements for a node that native code does itself."""
    passes = (node.operation.passes_saved or int(_selects(node))) if isinstance(node.operation, Primitive) else 0
    if passes and any(isinstance(leaf, ArrayType) for value in node.inputs for leaf in leaves(value.type)):
        return passes
    return 0


def _selects(node: Node) -> bool:
    """Say whether a node reads through one mask or index array."""
    return node.operation is GETITEM and isinstance(node.inputs[1].type, ArrayType)


def repeats(node: Node) -> bool:
    return node.operation in operations.REPEATERS


def is_light(statement: Statement) -> bool:
    """Say whether it takes only a few instructions for each node: no loop, call, object or work on whole arrays."""
    return all(map(_is_light, statement.walk()))


def _is_light(node: Node) -> bool:
    operation = node.operation
    if repeats(node) or isinstance(operation, ObjectOperation | Draw) or operation.name.startswith("math."):
        return False
    operands = node.inputs[operation is GETITEM or operation is SETITEM :] if isinstance(operation, Primitive) else []
    values = [*operands, *node.outputs] if operands else []
    return not any(isinstance(leaf, ArrayType) for value in values for leaf in leaves(value.type))


def has_library_work(nodes: list[Node]) -> bool:
    """Say whether a statement's time is likely to be spent in NumPy or BLAS, with or without the compiler."""
    computes = any(map(is_array_arithmetic, nodes))
    return any(_is_library_work(node) for node in nodes if not (computes and _assigns_a_view(node)))


def _assigns_a_view(node: Node) -> bool:
    """A kernel does that in the pass that computes the value."""
    if node.operation is not SETITEM:
        return node.operation is UPDATE
    return not any(isinstance(leaf, ArrayType) for leaf in leaves(node.inputs[1].type))


def _is_library_work(node: Node) -> bool:
    is_light = not isinstance(node.operation, Primitive) or node.operation.makes_view or is_array_arithmetic(node)
    return not is_light and any(isinstance(value.type, ArrayType) for value in node.inputs + node.outputs)
