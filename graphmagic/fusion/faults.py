"""What a kernel's nodes do to the processor's floating-point flags."""

from graphmagic.fusion.nodes import Array, Map, Node, Roll, Window, has_same_axes, is_pending
from graphmagic.fusion.planner import Kernel


def may_set_flags(node: Node) -> bool:
    """Comparing a NaN does, and NumPy does not report that."""
    only_moves = isinstance(node, Roll | Window) or (isinstance(node, Map) and node.carries)
    return not only_moves and any(each.dtype.kind in "fc" for each in node.operands if isinstance(each, Array))


def total_shows_every_fault(kernel: Kernel) -> bool:
    """A fault leaves an infinity or a NaN. Say whether each would reach the kernel's total."""
    if kernel.total is None:
        return False
    reaching: set[Node] = {kernel.total}
    for node in reversed(kernel.nodes):
        if node in reaching:
            passed_on = [each for each in node.operands[: node.propagates] if is_pending(each)]
            reaching.update(each for each in passed_on if node is kernel.total or has_same_axes(each, node))
    return all(node in reaching and node.propagates for node in kernel.nodes if node.faults)
