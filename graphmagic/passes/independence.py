"""Proves that the steps of a `for` loop over a range do not depend on one another."""

from graphmagic.ir import operations
from graphmagic.ir.graph import Effect, Node, Region, Value, Variable
from graphmagic.ir.islands import Island
from graphmagic.ir.nodes import Load, Store, all_nodes
from graphmagic.ir.places import View
from graphmagic.ir.types import RANGE, ArrayType
from graphmagic.primitives import creation
from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.indexing import GETITEM, SETITEM, basic_steps, key_items
from graphmagic.primitives.shapes import COPY, DIMENSION
from graphmagic.primitives.table import Primitive

_MAKE_NEW_ARRAYS = (COPY, creation.ZEROS, creation.ZEROS_LIKE)


def independent_axes(island: Island) -> dict[Variable, int] | None:
    """Return the arrays that the loop writes, each with the axis along which a step keeps to its own index.

    The proof assumes that no index in the range is negative, and that no written array overlaps another array.
    """
    loop = island.statements[0].regions[0].nodes[-1]
    if (
        loop.operation is not operations.FOR
        or loop.inputs[0].type != RANGE
        or _ends_early(loop.regions[0], in_inner=False)
    ):
        return None
    nodes, body = list(all_nodes(island.graph)), loop.regions[0]
    stores = [node.variable for node in nodes if isinstance(node, Store)]
    counter = body.nodes[0].variable if isinstance(body.nodes[0], Store) else None
    is_carried_over = not set(stores).isdisjoint(island.entry_types)
    if counter is None or stores.count(counter) != 1 or is_carried_over:
        return None
    if island.uses_objects or any(isinstance(place, View) for place in island.inputs):
        return None
    writes = [
        node for node in nodes if isinstance(node.operation, Primitive) and Effect.WRITES in node.operation.effects
    ]
    axes: dict[Variable, int] = {}
    for written in dict.fromkeys(_viewed_variable(node.inputs[0]) for node in writes):
        if written in stores and all(_is_new(node.inputs[0]) for node in nodes if _stores_to(written, node)):
            continue  # It belongs to one step.
        if written is None or island.inputs.get(written.place) is not written:  # type: ignore[arg-type]
            return None
        uses = [
            node for node in nodes if node.operation is not DIMENSION and written in map(_loaded_variable, node.inputs)
        ]
        shared = set.intersection(*(_axes_indexed_by(counter, written, node) for node in uses))
        if not shared:
            return None
        axes[written] = min(shared)
    return axes or None


def _ends_early(region: Region, *, in_inner: bool) -> bool:
    for node in region.nodes:
        if node.operation is operations.RETURN or (node.operation is operations.BREAK and not in_inner):
            return True
        is_loop = node.operation in (operations.FOR, operations.WHILE)
        for inner in node.regions if node.operation is not operations.INLINE else ():
            if _ends_early(inner, in_inner=in_inner or (is_loop and inner is not node.regions[-1])):
                return True
    return False


def _stores_to(variable: Variable | None, node: Node) -> bool:
    return isinstance(node, Store) and node.variable is variable


def _is_new(array: Value) -> bool:
    operation = array.node and array.node.operation
    return isinstance(operation, Elementwise) or operation in _MAKE_NEW_ARRAYS


def _loaded_variable(value: Value) -> Variable | None:
    return value.node.variable if isinstance(value.node, Load) else None


def _viewed_variable(value: Value) -> Variable | None:
    while value.node and value.node.operation is GETITEM:
        value = value.node.inputs[0]
    return _loaded_variable(value)


def _axes_indexed_by(counter: Variable | None, array: Variable, use: Node) -> set[int]:
    type_, others = use.inputs[0].type, map(_loaded_variable, use.inputs[1:])
    if use.operation not in (GETITEM, SETITEM) or array in others or not isinstance(type_, ArrayType):
        return set()
    items, steps = key_items(use.inputs[1]), basic_steps(type_.ndim, use.inputs[1].type) or []
    indexed = [step for step in steps if step.kind == "integer" and step.position is not None]
    return {
        step.axis for step in indexed if _loaded_variable(items[step.position or 0]) is counter and type_.layout.order
    }
