"""Where a run's time went. Time that was measured for several statements together is never split between them."""

from collections import defaultdict
from dataclasses import dataclass

from graphmagic.executor.trace import NativeUnit, Step, Trace

# A statement that ran outside native code keeps its own time if that is this much of what it shares with others.
OWN_SHARE = 0.1


@dataclass(frozen=True)
class Shares:
    native: float
    numpy: float
    python: float

    @property
    def total(self) -> float:
        return self.native + self.numpy + self.python


class Timing:
    """`seconds` adds up to the run's time. A step in `timed_with` has its time counted at another one."""

    def __init__(self, trace: Trace) -> None:
        self.steps = list(trace.steps.values())
        self.seconds = {step: step.seconds + step.shared_seconds for step in self.steps}
        self.timed_with: dict[Step, Step] = {}
        self.entries: dict[NativeUnit, Step] = {}
        members: dict[NativeUnit, list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.unit:
                members[step.unit].append(step)
        for unit, steps in members.items():
            entry = self.entries[unit] = min(steps, key=lambda each: (_depth(each), each.span.line))
            self.seconds[entry] += unit.seconds
            self._pool(entry, steps, unit.seconds)

        python = sum(step.seconds for step in self.steps if "python" in step.ran)
        numpy = sum(step.seconds for step in self.steps if "python" not in step.ran)
        for loop in (step for step in self.steps if step.shared_seconds):
            body = self._body_of(loop)
            if any("python" in step.ran for step in (loop, *body)):
                python += loop.shared_seconds
            else:
                numpy += loop.shared_seconds
            self._pool(loop, body, loop.shared_seconds)
        self.shares = Shares(trace.native_seconds, numpy, python)

    def holder(self, step: Step) -> Step:
        """Return the step at which this one's time is counted."""
        while step in self.timed_with:
            step = self.timed_with[step]
        return step

    def _pool(self, entry: Step, steps: list[Step], shared_seconds: float) -> None:
        holder = self.holder(entry)
        for step in steps:
            is_native = step.unit is not None and step.ran <= {"native", "folded"} and step.unit is entry.unit
            is_slight = is_native or self.seconds[step] <= OWN_SHARE * shared_seconds
            if is_slight and step is not holder and step not in self.timed_with:
                self.seconds[holder] += self.seconds[step]
                self.seconds[step], self.timed_with[step] = 0.0, holder

    def _body_of(self, loop: Step) -> list[Step]:
        """Return the steps inside a loop, with those of the functions that they call."""
        start = loop.span.line, loop.span.column
        later = [
            step
            for step in self.steps
            if step.span.source is loop.span.source and (step.span.line, step.span.column) > start
        ]
        body: dict[Step, None] = {}
        for step in sorted(later, key=lambda each: (each.span.line, each.span.column)):
            if step.span.column <= loop.span.column:
                break
            body[step] = None
        return [step for step in reached_from([*body]) if step is not loop]


def reached_from(steps: list[Step]) -> list[Step]:
    """Return these steps and all that they call."""
    reached, known = list(steps), set(steps)
    for step in reached:
        new = [callee for callee in step.callees if callee not in known]
        known.update(new)
        reached += new
    return reached


def _depth(step: Step) -> int:
    return 0 if step.caller is None else 1 + _depth(step.caller)
