"""Notes in the trace which statements a piece of native code has run."""

from typing import TYPE_CHECKING

from graphmagic.executor.native.transactions import Findings
from graphmagic.executor.trace import NativeUnit, Step, TypeNote
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Graph, Node, Region
from graphmagic.ir.observed import describe, is_instance
from graphmagic.passes.decisions import decision_without_native_code, fallbacks_of

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame


def record_native(frame: "Frame", findings: Findings, unit: NativeUnit, statements: list[Node]) -> None:
    """Record these statements and those inside them. One that was left to Python has a site that records it."""
    native: list[tuple[Step, Node]] = []
    called: set[Graph] = set()

    def visit(region: Region, caller: Step | None, enclosing: Step | None) -> None:
        for node in region.nodes:
            step = enclosing
            if node.operation is operations.STATEMENT:
                if node in findings.in_python:
                    continue
                activation, syntax = node.attributes["position"].activation, node.attributes["syntax"]
                is_own = activation.caller is None
                step = (
                    frame.step_of(syntax)
                    if is_own
                    else frame.trace.step(activation.source, syntax, activation.name, caller)
                )
                native.append((step, node))
            if (graph := node.attributes.get("graph")) and graph not in called:
                called.add(graph)
                visit(graph.body, step, step)
            for inner in node.regions:
                visit(inner, step if node.operation is operations.INLINE else caller, step)

    visit(Region([], statements), None, None)
    for step, _ in native:  # Its first few steps in Python no longer matter.
        step.ran.discard("numpy")
        step.note = None
    for step, node in native:
        _record_decision(step, node, unit, findings)
        _record_types(frame, step, node)


def _record_decision(step: Step, node: Node, unit: NativeUnit, findings: Findings) -> None:
    step.unit = unit
    step.ran.add(
        "folded"
        if decision_without_native_code(node) == "folded" and not unit.is_loop and not step.function
        else "native"
    )
    if node in findings.in_numpy:
        step.ran.add("numpy")
        step.note = findings.in_numpy[node]
    for fallback in fallbacks_of(node):
        if fallback.reason is not reasons.RAISE:
            step.ran.add("python")
            step.fallbacks[fallback.span] = fallback


def _record_types(frame: "Frame", step: Step, node: Node) -> None:
    """A variable's value has its real shape, but may by now come from another statement."""
    is_own = node.attributes["position"].activation.caller is None
    for name, type_ in node.attributes["assigned"].items():
        value = frame.read(name)
        step.note_type(
            name, TypeNote(describe(value) if is_own and is_instance(value, type_) else str(type_), "inferred")
        )
