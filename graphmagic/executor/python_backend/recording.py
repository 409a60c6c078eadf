"""Turns the trace of generated code into one of the user's own statements."""

from graphmagic.executor.python_backend.generate import Generated
from graphmagic.executor.trace import Step, Trace, TypeNote
from graphmagic.frontend.partial_eval.journal import Journal, Line
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Span


def record(
    own: Trace, generated: Generated, journal: Journal, trace: Trace, caller: Step | None, has_finished: bool
) -> None:
    steps: dict[Line, Step] = {}

    def step_of(line: Line) -> Step:
        if line not in steps:
            steps[line] = trace.step(
                line.source, line.statement, line.function, step_of(line.caller) if line.caller else caller
            )
            steps[line].types.update({name: TypeNote(*note) for name, note in line.types.items()})
        return steps[line]

    def users_step(step: Step | None) -> Step | None:
        span = generated.origins.get(step.statement) if step else None
        owner = journal.owners.get(span) if span else None
        return steps.get(owner) if owner else None

    for each in own.steps.values():
        span = generated.origins.get(each.statement)
        if span is not None and (line := journal.owners.get(span)) is not None:
            _add(step_of(line), each, line, span)
    # A line that left no code ran if the code after it did.
    has_run = has_finished
    for line in reversed(journal.lines.values()):
        if line in generated.statements:
            has_run = line in steps
        elif has_run and line not in steps:
            step_of(line).ran.add("folded")
    for line, step in steps.items():
        step.callees.update((steps[callee], None) for callee in line.callees if callee in steps)
    for unit in own.units.values():
        unit.entry = users_step(unit.entry)
        unit.steps = {number: found for number, each in unit.steps.items() if (found := users_step(each))}
        unit.number, unit.unmeasured_seconds = len(trace.units) + 1, unit.seconds
        trace.units[unit] = unit
    trace.compile_seconds += own.compile_seconds
    trace.native_seconds += own.native_seconds
    trace.unmeasured_seconds += own.native_seconds
    trace.native_runs += own.native_runs


def _add(step: Step, generated: Step, line: Line, span: Span) -> None:
    step.seconds += generated.seconds
    step.shared_seconds += generated.shared_seconds
    step.uses_arrays = True
    step.unit = step.unit or generated.unit
    if span in line.fallbacks:
        step.ran.add("python")
        if line.fallbacks[span].reason is not reasons.AFTER_FALLBACK or not step.fallbacks:  # Name only the cause.
            step.fallbacks[span] = line.fallbacks[span]
    elif not line.computes and "native" not in generated.ran:
        step.ran.add("folded")
    else:
        # What the executor leaves to Python here is still a node of the graph.
        step.ran.update("numpy" if each == "python" else each for each in generated.ran)
        if generated.note:
            step.note = Fallback(generated.note.reason, step.span, generated.note.subject)
        elif "python" in generated.ran and step.note is None:
            step.note = Fallback(reasons.NO_KERNEL, step.span, " ".join(span.text.split()))
