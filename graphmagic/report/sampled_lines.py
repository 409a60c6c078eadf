"""Finds the step for a line at which the sampler has seen a run, and makes one if nothing watched that line."""

import ast
import contextlib
import linecache

from graphmagic.executor.trace import Place, Step, Trace
from graphmagic.frontend.source.definitions import quietly_compile
from graphmagic.frontend.source.syntax import SIMPLE_STATEMENTS
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.ir.spans import Source, Span


class SampledLines:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.sources = {step.span.source.filename: step.span.source for step in trace.steps.values()}
        self._statements: dict[Source, list[Span]] = {}
        self._found: dict[tuple[Place, Step], Step] = {}

    def step_at(self, place: Place, timed: Step) -> Step:
        """`timed` is the step whose clock was running."""
        if (place, timed) not in self._found:
            steps = (each for each in (timed, *self.trace.steps.values()) if _covers(each, place))
            self._found[place, timed] = next(steps, None) or self._new_step(place, timed)
        return self._found[place, timed]

    def _new_step(self, place: Place, timed: Step) -> Step:
        if place.filename not in self.sources:
            self.sources[place.filename] = Source(place.filename, linecache.getlines(place.filename))
        source = self.sources[place.filename]
        if not (text := source.line(place.line)).strip():
            return timed
        span = Span(source, place.line, len(text) - len(text.lstrip()), place.line, len(text.rstrip().encode()))
        span = next((each for each in self._long_statements(source) if each.line <= place.line <= each.end_line), span)
        name = next((each for each in reversed(place.function.split(".")) if each.isidentifier()), None)
        if name is None and span.source is not timed.span.source:
            name = "<lambda>"
        step = self.trace.steps[span] = Step(span, name, timed, ran={"python"})
        step.note = Fallback(reasons.UNWATCHED, span, name or "this line")
        timed.callees[step] = None
        return step

    def _long_statements(self, source: Source) -> list[Span]:
        """A statement of several lines is timed as one, as it is where it was watched."""
        if source not in self._statements:
            spans = self._statements[source] = []
            text = "\n".join(map(source.line, range(1, len(source.lines) + 1)))
            with contextlib.suppress(SyntaxError):  # The file may have been edited since.
                nodes = ast.walk(quietly_compile(text, source.filename, "exec", ast.PyCF_ONLY_AST))
                simple = (Span.of(source, node) for node in nodes if isinstance(node, SIMPLE_STATEMENTS))
                spans += (each for each in simple if each.end_line > each.line)
        return self._statements[source]


def _covers(step: Step, place: Place) -> bool:
    is_here = step.span.source.filename == place.filename and step.span.line <= place.line <= step.span.end_line
    return is_here and not isinstance(step.statement, ast.FunctionDef | ast.ClassDef)
