"""Plans how nodes are computed: which share a kernel, which share a loop in it, and which are stored.

A kernel works on a block of rows at a time, in stages. A stage is one vector loop, or one call of a NumPy loop.
What passes between stages stays in a buffer of the block's size, so it is in the cache and never exists whole.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from graphmagic.fusion.nodes import Accumulate, Fold, Map, Node, Reduce, View, Window, has_same_axes, is_pending


@dataclass(eq=False)
class Stage:
    level: int
    roots: list[Node] = field(default_factory=list)  # They have the same shape. Several are always Maps.


class Kernel:
    """`nodes` are one of the `connected_groups`, and `outputs` says which are stored whole, and where.

    With `is_in_place`, the last node's output may be one of the arrays that the kernel reads. An `optional` output is
    thrown away if its address is null, and must be dense. Whoever runs the kernel counts the rows of the shortest
    node. Each block of a longer one has all its extra rows as well.
    """

    def __init__(
        self, nodes: list[Node], outputs: dict[Node, View], *, is_in_place: bool = False, optional: Iterable[Node] = ()
    ) -> None:
        self.nodes, self.outputs, self.is_in_place, self.optional = nodes, outputs, is_in_place, list(optional)
        self.stages, self.stage_of = _stages(nodes, outputs)
        self.shorter_windows = shorter_windows(nodes)
        self.total = next((node for node in nodes if isinstance(node, Reduce) and node.whole), None)
        self.is_flat = all(node.is_flat for node in nodes) and all(view.is_dense for view in outputs.values())
        roots = [root for stage in self.stages for root in stage.roots if root is not self.total]
        # Each of these gets a buffer of one block.
        self.buffered = [root for root in roots if root not in outputs and not _has_total(root)] + self.optional

    def nodes_of(self, stage: Stage) -> list[Node]:
        return [node for node in self.nodes if self.stage_of[node] is stage]

    @property
    def can_fail(self) -> bool:
        return any(node.faults for node in self.nodes) or bool(self.buffered)  # They may not fit in memory.

    @property
    def is_serial(self) -> bool:
        """Two threads may write the same row of an output only if each element gets nothing but its final value."""
        if self.shorter_windows and not all(isinstance(node, Map) for node in self.outputs):
            return True
        return any(map(_has_total, self.nodes))

    def may_repeat(self, stage: Stage) -> bool:
        """Say whether a stage may compute an element twice, as an overlapping last vector does."""
        return not (self.is_in_place and self.nodes[-1] in stage.roots)


def _has_total(node: Node) -> bool:
    return isinstance(node, Accumulate) and node.total is not None


def connected_groups(roots: Iterable[Node]) -> list[list[Node]]:
    """Return the roots and what they depend on, operands first, in groups that share nothing."""
    group_of: dict[Node, list[Node]] = {}

    def visit(node: Node) -> None:
        operands = node.pending_operands()
        for operand in operands:
            if operand not in group_of:
                visit(operand)
        group = group_of[operands[0]] if operands else []
        for operand in operands[1:]:
            if (other := group_of[operand]) is not group:
                group += other
                group_of.update(dict.fromkeys(other, group))
        group.append(node)
        group_of[node] = group

    for root in roots:
        if root not in group_of:
            visit(root)
    return list({id(group): group for group in group_of.values()}.values())


def _key(node: Node) -> object:
    return tuple(node.shape) if isinstance(node, Map) else node


def _takes_in_registers(user: Node, operand: Node) -> bool:
    are_maps = isinstance(user, Map) and isinstance(operand, Map) and not isinstance(user, Window)
    return are_maps and (isinstance(user, Fold) or has_same_axes(user, operand))


def _computes_itself(user: Node, operand: Node) -> bool:
    """A reduction over inner axes also takes one operation on windows in registers, as in a convolution."""
    if not isinstance(user, Accumulate):
        return _takes_in_registers(user, operand)
    is_simple = type(operand) is Map and not operand.pending_operands() and operand.dtype.kind != "b"
    return is_simple and not operand.is_flat and user.total is None


def _comes_in_later_loop(user: Node, operand: Node) -> bool:
    return isinstance(user, Window) or _key(user) != _key(operand)


def shorter_windows(nodes: Iterable[Node]) -> list[Window]:
    """Return the nodes that have fewer rows than those that they are computed from."""
    windows = (node for node in nodes if isinstance(node, Window))
    return [each for each in windows if is_pending(each.base) and each.shape[0] is not each.base.shape[0]]


def _stages(nodes: list[Node], outputs: Container[Node]) -> tuple[list[Stage], dict[Node, Stage]]:
    users: dict[Node, list[Node]] = {node: [] for node in nodes}
    levels: dict[Node, int] = {}
    for node in nodes:
        operands = node.pending_operands()
        levels[node] = max((levels[each] + _comes_in_later_loop(node, each) for each in operands), default=0)
        for operand in operands:
            users[operand].append(node)
    stages: dict[object, Stage] = {}
    stage_of: dict[Node, Stage] = {}
    for node in reversed(nodes):
        homes = {stage_of[user] for user in users[node]}
        takes = _takes_in_registers if node in outputs else _computes_itself
        if len(homes) == 1 and all(takes(user, node) for user in users[node]):
            stage_of[node] = homes.pop()
        else:
            stage_of[node] = stages.setdefault((levels[node], _key(node)), Stage(levels[node]))
            stage_of[node].roots.insert(0, node)
    return sorted(stages.values(), key=lambda stage: stage.level), stage_of
