"""Notes in the trace which statements a piece of native code has run."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphmagic.executor.frame import Frame
from graphmagic.executor.trace import NativeUnit, Step, TypeNote
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Graph, Region
from graphmagic.ir.nodes import Call, Statement
from graphmagic.ir.observed import describe, is_instance
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span
from graphmagic.ir.types import ArrayType, ScalarType
from graphmagic.native.lowering.transactions import Findings
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of


@dataclass(eq=False)
class _Statement:
    node: Statement
    caller: "_Statement | None"
    is_folded: bool
    fallbacks: dict[Span, Fallback]
    types: dict[str, TypeNote]


class Recorder:
    """Works out once what an island's statements are, since a cell that is run again needs a new record each time."""

    def __init__(self, findings: Findings, statements: list[Statement]) -> None:
        self.findings, self._called = findings, set[Graph]()
        self._within = [list(self._find(Region([], [node]), None, None)) for node in statements]

    def _find(self, region: Region, caller: _Statement | None, enclosing: _Statement | None) -> Iterator[_Statement]:
        """One that was left to Python has a site that records it."""
        for node in region.nodes:
            found = enclosing
            if isinstance(node, Statement):
                if node in self.findings.in_python:
                    continue
                fallbacks = {each.span: each for each in fallbacks_of(node) if each.reason is not reasons.RAISE}
                types = {name: TypeNote(str(each), "inferred") for name, each in node.assigned.items()}
                found = _Statement(node, caller, decision_without_native_code(node) == "folded", fallbacks, types)
                yield found
            if isinstance(node, Call) and (graph := node.graph) not in self._called:
                self._called.add(graph)
                yield from self._find(graph.body, found, found)
            for inner in node.regions:
                yield from self._find(inner, found if node.operation is operations.INLINE else caller, found)

    def record(self, frame: Frame, unit: NativeUnit, count: int) -> None:
        """Record the first statements of the island, and those inside them."""
        steps: dict[_Statement | None, Step] = {}
        statements = [each for within in self._within[:count] for each in within]
        for each in statements:
            activation, syntax = each.node.position.activation, each.node.syntax
            if activation.caller is None:
                step = steps[each] = frame.step_of(syntax)
            else:
                step = steps[each] = frame.trace.step(
                    activation.source, syntax, activation.name, steps.get(each.caller)
                )
            step.ran.discard("numpy")  # Its first few steps in Python no longer matter.
            step.note = None
        for each in statements:
            self._record_decision(steps[each], each, unit)
            _record_types(frame, steps[each], each, is_repeated=unit.is_loop or frame.ledger.outlook.is_repeated)
        by_node, findings = {each.node: steps[each] for each in statements}, self.findings
        unit.steps |= {number: by_node[node] for node, number in findings.numbers.items() if node in by_node}
        for node, first in findings.fused_with.items():
            if node in by_node and first:
                by_node[node].fused_with = by_node.get(first)

    def _record_decision(self, step: Step, statement: _Statement, unit: NativeUnit) -> None:
        step.unit = unit
        step.ran.add("folded" if statement.is_folded and not unit.is_loop and not step.function else "native")
        if statement.node in self.findings.in_numpy:
            step.ran.add("numpy")
            step.note = self.findings.in_numpy[statement.node]
        if statement.fallbacks:
            step.ran.add("python")
            step.fallbacks.update(statement.fallbacks)


def _record_types(frame: Frame, step: Step, statement: _Statement, *, is_repeated: bool) -> None:
    """A variable's value has its real shape, but may by now come from another statement, or from another step."""
    is_own = statement.node.position.activation.caller is None and not is_repeated
    for name, type_ in statement.node.assigned.items():
        is_complete = isinstance(type_, ScalarType) or (isinstance(type_, ArrayType) and None not in type_.shape)
        is_seen = is_own and not is_complete and is_instance(value := frame.read(name), type_)
        step.note_type(name, TypeNote(describe(value), "inferred") if is_seen else statement.types[name])
