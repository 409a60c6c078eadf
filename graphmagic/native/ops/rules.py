"""What the lowering rules have in common."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from graphmagic.ir import reasons
from graphmagic.ir.graph import Node, Operation
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType
from graphmagic.native.emitting.values import LoweredValue, to_words

Write = Callable[[], object]  # It changes memory. All that could fail has been checked before it is called.
# A rule takes the Arithmetic, the node and its lowered operands. It raises `Unsupported` to decline.
Rule = Callable[..., LoweredValue | Write]
R = TypeVar("R", bound=Rule)


class Rules(dict[Operation, Rule]):
    def lowers(self, *primitives: Operation) -> Callable[[R], R]:
        def register(rule: R) -> R:
            self.update(dict.fromkeys(primitives, rule))
            return rule

        return register


def no_kernel(node: Node) -> Unsupported:
    """With this reason, native code calls NumPy for the node."""
    return Unsupported(reasons.NO_KERNEL, node.operation.name)


def array_type(node: Node) -> ArrayType:
    assert isinstance(node.output.type, ArrayType)
    return node.output.type


def spelling(*values: LoweredValue) -> list[Hashable]:
    """This is equal for values that are known to be the same."""
    return [word.identity for value in values for word in to_words(value)]
