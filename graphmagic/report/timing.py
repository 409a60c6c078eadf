"""Where a run's time went. Time that was measured for several statements together is never split between them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from graphmagic.executor.trace import NativeUnit, Step, Trace

# A statement of native code that also ran outside it keeps that time, if it is this much of the native code's.
OWN_SHARE = 0.1

_LOOP = re.compile(r"(for|while)\b")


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
        self._bodies = _loop_bodies(self.steps)
        self.timed_with: dict[Step, Step] = {}
        self.entries: dict[NativeUnit, Step] = {}  # Where each unit's time is counted.
        members: dict[NativeUnit, list[Step]] = defaultdict(list)
        for step in self.steps:
            if step.unit:
                members[step.unit].append(step)
        for unit in trace.units.values():
            steps = [*members[unit], *filter(None, [unit.entry])]
            entry = min(steps, key=lambda each: (_depth(each), each.span.line), default=None)
            if entry and entry in self.seconds:
                self.entries[unit] = entry
                self.seconds[entry] += unit.seconds
        for unit, entry in self.entries.items():
            self._pool(entry, members[unit], OWN_SHARE * unit.seconds)

        python = sum(step.seconds for step in self.steps if "python" in step.ran)
        numpy = sum(step.seconds for step in self.steps if "python" not in step.ran and step.ran != {"folded"})
        for loop in (step for step in self.steps if step.shared_seconds):
            body = self._body_of(loop)
            if any("python" in step.ran for step in (loop, *body)):
                python += loop.shared_seconds
            else:
                numpy += loop.shared_seconds
            self._pool(loop, body, loop.shared_seconds)
        self.shared = set(self.timed_with.values())  # The steps whose time is also that of others.
        self.shares = Shares(trace.native_seconds, numpy, python)

    def holder(self, step: Step) -> Step:
        """Return the step at which this one's time is counted."""
        while step in self.timed_with:
            step = self.timed_with[step]
        return step

    def seconds_around(self, steps: list[Step]) -> float:
        """Return the least time that was measured for all of these steps, and of the loops that they head."""
        inside = [each for step in steps for each in (step, *self._body_of(step))]
        return sum(self.seconds[holder] for holder in {self.holder(step) for step in inside})

    def seconds_outside_native_code(self, step: Step) -> float:
        return sum(each.seconds + each.shared_seconds for each in (step, *self._body_of(step)))

    def is_in_loop(self, step: Step) -> bool:
        return any(step in body for body in self._bodies.values())

    def _pool(self, entry: Step, steps: list[Step], most_seconds: float) -> None:
        """Count the steps' time at the entry, unless a step's own is more than `most_seconds`."""
        holder = self.holder(entry)
        for step in steps:
            is_native = step.unit is not None and step.ran <= {"native", "folded"} and step.unit is entry.unit
            is_slight = is_native or self.seconds[step] <= most_seconds
            if is_slight and step is not holder and step not in self.timed_with:
                self.seconds[holder] += self.seconds[step]
                self.seconds[step], self.timed_with[step] = 0.0, holder

    def _body_of(self, step: Step) -> list[Step]:
        return self._bodies.get(step, [])


def _loop_bodies(steps: list[Step]) -> dict[Step, list[Step]]:
    """Find the steps inside each loop, with those of the functions that they call."""
    bodies: dict[Step, list[Step]] = {}
    around: list[Step] = []
    for step in sorted(steps, key=lambda each: (id(each.span.source), each.span.line, each.span.column)):
        span = step.span
        around = [loop for loop in around if loop.span.source is span.source and loop.span.column < span.column]
        for loop in around:
            bodies[loop].append(step)
        if step.shared_seconds or _LOOP.match(span.text):
            around.append(step)
            bodies[step] = []
    return {loop: [each for each in reached_from(body) if each is not loop] for loop, body in bodies.items()}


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
