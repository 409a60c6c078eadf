"""Finds out whether a kernel that writes to a view could read what it has already overwritten."""

from collections.abc import Iterator
from typing import NamedTuple

from graphmagic.fusion.nodes import (
    Array,
    Buffer,
    Fold,
    Gather,
    Map,
    Node,
    Roll,
    Sweep,
    View,
    Window,
    has_same_axes,
    is_pending,
)
from graphmagic.fusion.planner import connected_groups, shorter_windows


class Read(NamedTuple):
    view: View
    keeps_to_its_rows: bool  # A block of rows reads only those rows of the view.

    def is_harmless_to(self, target: View) -> bool:
        """Say whether each element of the target is read only by the step that writes it."""
        return self.keeps_to_its_rows and self.view.elements == target.elements


def reads(nodes: list[Node]) -> Iterator[Read]:
    bases = [window.base for window in shorter_windows(nodes)]
    longer = {node for group in connected_groups(bases) for node in group}
    for node in nodes:
        if isinstance(node, Gather | Sweep):
            yield Read(node.source, False)
        for operand in [node.base] if isinstance(node, Window) else node.operands:
            view = operand.stored if isinstance(operand, Node) else operand
            if isinstance(view, View):
                yield Read(view, node not in longer and _keeps_to_its_rows(node, view))


def _keeps_to_its_rows(node: Node, operand: View) -> bool:
    if isinstance(node, Roll):
        return node.shifts[0].known == 0
    if isinstance(node, Window):
        return False
    return len(operand.shape) == len(node.shape) or isinstance(node, Fold) or not isinstance(node, Map)


def hazards(nodes: list[Node], target: View) -> list[Buffer | Read]:
    """Return what must be tested at run time: other buffers, and other views of the target's own."""
    found: dict[object, Buffer | Read] = {}
    for read in reads(nodes):
        if read.view.buffer is not target.buffer:
            found[read.view.buffer] = read.view.buffer
        elif not read.is_harmless_to(target):
            found[read.view.elements, read.keeps_to_its_rows] = read
    return list(found.values())


def stretched_across(source: Node, target: View) -> Iterator[tuple[Node, int]]:
    """Yield each operand that reads the target and is broadcast, as a row of it is in an outer product.

    The caller may store or replace the operand before it asks for the next.
    """
    for node in reversed(connected_groups([source])[0]):
        for position, operand in enumerate(node.operands if type(node) is Map and is_pending(node) else ()):
            if isinstance(operand, Array) and not has_same_axes(operand, node) and _reads_across(operand, target):
                yield node, position


def _reads_across(operand: Array, target: View) -> bool:
    found = [Read(operand, False)] if isinstance(operand, View) else []
    found += reads(connected_groups([operand])[0]) if is_pending(operand) else ()
    return any(
        read.view.buffer is target.buffer and not read.is_harmless_to(target) for read in found if read.view.shape
    )
