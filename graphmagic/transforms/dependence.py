"""Finds the values of a value-form graph that depend on some of its parameters."""

from collections.abc import Callable, Sequence

from graphmagic.ir import operations
from graphmagic.ir.graph import Node, Region, Value
from graphmagic.transforms.value_form.replay import results_of


class Dependence(set[Value]):
    """`reaches(node)` says whether a primitive or a call passes the dependence on, and `holds(value)` who can get it.

    With `by_control`, so do the results of a branch or a loop whose test is dependent.
    """

    def __init__(
        self, reaches: Callable[[Node, "Dependence"], bool], holds: Callable[[Value], bool], by_control: bool
    ) -> None:
        super().__init__()
        self.reaches, self.holds, self.by_control = reaches, holds, by_control

    def mark(self, values: Sequence[Value]) -> None:
        self.update(filter(self.holds, values))

    def _follow(self, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        self.mark([target for source, target in zip(sources, targets, strict=True) if source in self])

    def spread(self, region: Region) -> None:
        for node in region.nodes:
            if node.operation is operations.IF:
                for branch in node.regions:
                    self.spread(branch)
                    self._follow(results_of(branch), node.outputs)
                self._control(node.inputs[0], node)
            elif node.operation is operations.LOOP:
                self._loop(node)
            elif node.outputs and self.reaches(node, self):
                self.mark(node.outputs)

    def _loop(self, node: Node) -> None:
        test, body = node.regions
        self._follow(node.inputs, body.parameters)
        count = None
        while count != len(self):
            count = len(self)
            self.spread(body)
            self._follow(results_of(body), body.parameters)
        self._follow(body.parameters, test.parameters)
        self._follow(body.parameters, node.outputs)
        self.spread(test)
        self._control(results_of(test)[0], node)

    def _control(self, test: Value, node: Node) -> None:
        if self.by_control and test in self:
            self.mark(node.outputs)
