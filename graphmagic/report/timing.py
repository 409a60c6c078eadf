"""Where a run's time went. Time that was measured for several statements together is split by the sampler's looks."""

import re
from collections import defaultdict
from dataclasses import dataclass

from graphmagic.executor.trace import NativeUnit, Place, Step, Trace
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Fallback
from graphmagic.native.runtime.marks import Work
from graphmagic.report.sampled_lines import SampledLines

# A statement of native code that also ran outside it keeps that time, if it is a tenth of the native code's and 5 ms.
OWN_SHARE, SLIGHT = 0.1, 5e-3
MOSTLY = 3  # A line that goes on to spend that many times its native code's time in Python does not count as native.
FEWEST_LOOKS = 3  # At Python's stack, for splitting a step's time.
LONGEST_FOLDED = 1e-3  # What takes longer was not worked out at compile time after all.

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
        self._samples, self._lines = trace.samples, SampledLines(trace)
        self._parts: dict[Step, dict[Work, float]] = defaultdict(lambda: dict.fromkeys(Work, 0.0))
        self.libraries: dict[Step, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.called: dict[Step, float] = defaultdict(float)  # In the calls that native code has made for it.
        self.entries: dict[NativeUnit, Step] = {}  # The first step of each.
        self.timed_with: dict[Step, Step] = {}
        timed = list(trace.steps.values())
        self._bodies = _loop_bodies(timed)
        unsplit = [step for step in timed if not self._add_own_time(step) and step.shared_seconds]
        members: dict[NativeUnit | None, list[Step]] = defaultdict(list)
        for step in timed:
            members[step.unit].append(step)
        for unit in trace.units.values():
            steps = [*members[unit], *filter(None, [unit.entry])]
            entry = min(steps, key=lambda each: (_depth(each), each.span.line), default=None)
            if entry and entry.span.line:
                self.entries[unit] = entry
        unsampled = [unit for unit in self.entries if not self._add_native_time(unit)]
        self.steps = list(trace.steps.values())
        self.seconds = {step: sum(self._parts[step].values()) for step in self.steps}
        for step in self.steps:
            if step.ran == {"folded"} and self.seconds[step] > LONGEST_FOLDED and not step.unit:
                step.ran = {"numpy"}
            if step.unit and self.in_python(step) > max(step.unit.started, MOSTLY * step.unit.seconds, SLIGHT):
                step.ran.add("numpy")
                step.note = step.note or Fallback(reasons.PARTLY_NATIVE, step.span)
            if step.fused_with and step.fused_with in self.seconds:
                self._pool(step.fused_with, [step], max(SLIGHT, OWN_SHARE * self.seconds[step.fused_with]))
        for unit in unsampled:
            self._pool(self.entries[unit], members[unit], max(SLIGHT, OWN_SHARE * unit.seconds))
        for loop in unsplit:
            self._pool(loop, self.body_of(loop), loop.shared_seconds)
        self.shared = set(self.timed_with.values())  # The steps whose time is also that of others.
        self.shares = Shares(*(sum(parts[work] for parts in self._parts.values()) for work in Work))

    def _add_own_time(self, step: Step) -> bool:
        """Return whether it could be split."""
        seconds, looks = step.seconds + step.shared_seconds, self._samples.places.get(step, [])
        if len(looks) >= FEWEST_LOOKS or (looks and not step.shared_seconds):
            self._split(step, seconds, looks)
            return True
        together = [step, *self.body_of(step)] if step.shared_seconds else [step]
        self._add(step, _work_of(together), seconds)
        return False

    def _add_native_time(self, unit: NativeUnit) -> bool:
        entry, marks = self.entries[unit], self._samples.marks.get(unit.key)
        if not marks:
            self._add(entry, Work.NATIVE, unit.seconds)
            return False
        for mark, weight in marks.items():
            number, work = divmod(mark, len(Work))
            step, seconds = unit.steps.get(number, entry), unit.seconds * weight / marks.total()
            self.called[step] += seconds * (work != Work.NATIVE)
            looks = self._samples.places.get((unit.key, mark), []) if work == Work.PYTHON else []
            if len(looks) >= FEWEST_LOOKS:
                self._split(step, seconds, looks)
            else:
                self._add(step, Work(work), seconds)
        return True

    def _split(self, timed: Step, seconds: float, looks: list[tuple[Place, float]]) -> None:
        total = sum(weight for _, weight in looks)
        for place, weight in looks:
            step = self._lines.step_at(place, timed) if len(looks) >= FEWEST_LOOKS else timed
            share = seconds * weight / total
            self._add(step, Work.NUMPY if place.library == "numpy" else _work_of([step]), share)
            if place.library:
                self.libraries[step][place.library] += share

    def _add(self, step: Step, work: Work, seconds: float) -> None:
        self._parts[step][work] += seconds

    def outside_native_code(self, step: Step) -> float:
        """That includes the calls that native code makes for it."""
        return self._parts[step][Work.NUMPY] + self._parts[step][Work.PYTHON]

    def in_python(self, step: Step) -> float:
        """Without those calls."""
        return self.outside_native_code(step) - self.called[step]

    def library_of(self, step: Step) -> str | None:
        """Return the one in which most of that time was spent."""
        leaders = self.libraries[step].items()
        return next((name for name, seconds in leaders if 2 * seconds > self.outside_native_code(step)), None)

    def holder(self, step: Step) -> Step:
        """Return the step at which this one's time is counted."""
        while step in self.timed_with:
            step = self.timed_with[step]
        return step

    def loops_around(self, step: Step) -> list[Step]:
        """Return them from the innermost."""
        return sorted((loop for loop, body in self._bodies.items() if step in body), key=lambda x: len(self._bodies[x]))

    def _pool(self, entry: Step, steps: list[Step], most_seconds: float) -> None:
        """Count the steps' time at the entry, unless a step's own is more than `most_seconds`."""
        holder = self.holder(entry)
        for step in steps:
            if self.seconds[step] <= most_seconds and step is not holder and step not in self.timed_with:
                self.seconds[holder] += self.seconds[step]
                self.seconds[step], self.timed_with[step] = 0.0, holder
                for work, seconds in self._parts.pop(step, {}).items():
                    self._add(holder, work, seconds)

    def body_of(self, step: Step) -> list[Step]:
        return self._bodies.get(step, [])


def _work_of(steps: list[Step]) -> Work:
    is_numpy = any(each.uses_arrays for each in steps) and not any("python" in each.ran for each in steps)
    return Work.NUMPY if is_numpy else Work.PYTHON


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
