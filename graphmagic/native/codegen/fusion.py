"""Plans how lazy arrays are computed: which share a kernel, which share a loop in it, and which are stored.

A kernel works on a block of rows at a time, in stages. A stage is one vector loop, or one call of a NumPy loop.
What passes between stages stays in a buffer of the block's size, so it is in the cache and never exists whole.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from graphmagic.native.codegen.deferred import Fold, Lazy, Map, Window, has_same_axes


@dataclass(eq=False)
class Stage:
    level: int
    roots: list[Lazy] = field(default_factory=list)  # They have the same shape. Several are always Maps.


@dataclass
class Plan:
    nodes: list[Lazy]
    stages: list[Stage]
    stage_of: dict[Lazy, Stage]

    def nodes_of(self, stage: Stage) -> list[Lazy]:
        return [node for node in self.nodes if self.stage_of[node] is stage]


def connected_groups(roots: Iterable[Lazy]) -> list[list[Lazy]]:
    """Return the roots and what they depend on, operands first, in groups that share nothing."""
    group_of: dict[Lazy, list[Lazy]] = {}

    def visit(node: Lazy) -> None:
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


def _key(node: Lazy) -> object:
    return tuple(size.text for size in node.shape) if isinstance(node, Map) else node


def _takes_in_registers(user: Lazy, operand: Lazy) -> bool:
    are_maps = isinstance(user, Map) and isinstance(operand, Map) and not isinstance(user, Window)
    return are_maps and (isinstance(user, Fold) or has_same_axes(user, operand))


def _comes_in_later_loop(user: Lazy, operand: Lazy) -> bool:
    return isinstance(user, Window) or _key(user) != _key(operand)


def shorter_windows(nodes: Iterable[Lazy]) -> list[Window]:
    """Return the nodes that have fewer rows than those that they are computed from."""
    return [node for node in nodes if isinstance(node, Window) and node.drops_pending_rows]


def plan(nodes: list[Lazy]) -> Plan:
    users: dict[Lazy, list[Lazy]] = {node: [] for node in nodes}
    levels: dict[Lazy, int] = {}
    for node in nodes:
        operands = node.pending_operands()
        levels[node] = max((levels[each] + _comes_in_later_loop(node, each) for each in operands), default=0)
        for operand in operands:
            users[operand].append(node)
    stages: dict[object, Stage] = {}
    stage_of: dict[Lazy, Stage] = {}
    for node in reversed(nodes):
        homes = {stage_of[user] for user in users[node]}
        if len(homes) == 1 and all(_takes_in_registers(user, node) for user in users[node]):
            stage_of[node] = homes.pop()
        else:
            stage_of[node] = stages.setdefault((levels[node], _key(node)), Stage(levels[node]))
            stage_of[node].roots.insert(0, node)
    return Plan(nodes, sorted(stages.values(), key=lambda stage: stage.level), stage_of)
