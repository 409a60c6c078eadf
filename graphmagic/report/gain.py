"""How much faster a run was than plain Python, and if it was not, why."""

import math
from dataclasses import dataclass

from graphmagic.executor.trace import Trace
from graphmagic.report import wording
from graphmagic.report.findings import Finding
from graphmagic.report.timing import Timing

NOTICEABLE = 1.25
# Code that Python never ran may have gained anything up to these. The figure stands if that leaves little doubt.
GAIN_OF_KERNELS, GAIN_OF_LOOPS, MOST_DOUBT = 4.0, 100.0, 2.0
QUICK_CELL, MAIN_SHARE = 0.02, 0.4


@dataclass(frozen=True)
class Gain:
    """The times are of the whole run, with starting and compiling. Plain Python's lies between `least` and `most`."""

    seconds: float
    least: float
    most: float

    @staticmethod
    def of(trace: Trace) -> "Gain":
        plain, unmeasured = trace.plain_seconds, trace.unmeasured_seconds
        checked = [
            (unit.seconds, unit.check) for unit in trace.units.values() if unit.check and unit.check.native_seconds
        ]
        if checked and len(checked) == len(trace.units):
            plain, unmeasured = sum(step.seconds + step.shared_seconds for step in trace.steps.values()), 0.0
            plain += sum(seconds * check.plain_seconds / check.native_seconds for seconds, check in checked)
        in_loops = min(unmeasured, sum(unit.unmeasured_seconds for unit in trace.units.values() if unit.is_loop))
        most = plain + GAIN_OF_KERNELS * (unmeasured - in_loops) + GAIN_OF_LOOPS * in_loops
        seconds = max(trace.starting_seconds + trace.seconds - trace.check_seconds, 1e-9)
        return Gain(seconds, plain + unmeasured, most + trace.importing_seconds)

    @property
    def factor(self) -> float | None:
        is_known = 0 < self.most <= MOST_DOUBT * self.least
        return math.sqrt(self.least * self.most) / self.seconds if is_known else None

    @property
    def is_noticeable(self) -> bool:
        return (self.factor or self.least / self.seconds) >= NOTICEABLE

    @property
    def is_absent(self) -> bool:
        return not self.is_noticeable and (
            self.factor is not None or MOST_DOUBT * self.most < NOTICEABLE * self.seconds
        )

    def __str__(self) -> str:
        if self.is_noticeable:
            factor = self.factor or self.least / self.seconds
            return f"{'about' if self.factor else 'at least'} {wording.times(factor)} faster"
        if self.factor and self.factor * NOTICEABLE < 1 and self.seconds - self.least > QUICK_CELL:
            return f"about {wording.times(1 / self.factor)} slower"
        return "no gain" if self.is_absent else "gain not measured"


def cause(gain: Gain, trace: Trace, timing: Timing, findings: list[Finding]) -> str | None:
    """Explain a run that shows no gain."""
    if gain.is_noticeable or not timing.shares.total:
        return None
    if not gain.is_absent:
        return "Python never ran the compiled lines, so their plain time is unknown. `--check` measures it."
    if (share := trace.starting_seconds / gain.seconds) > MAIN_SHARE / 2:
        return f"Starting the compiler took {share:.0%} of the time. No later cell will need that."
    if gain.most < QUICK_CELL:
        return None if gain.seconds < 2 * QUICK_CELL else "It is too quick to repay compiling in one run."
    if trace.native_runs and trace.compile_seconds > MAIN_SHARE * gain.seconds:
        return f"Compiling took {trace.compile_seconds / gain.seconds:.0%} of the time. A rerun will not need it."
    used = timing.libraries.values()
    libraries = [(sum(each.get(name, 0.0) for each in used), name) for name in {name for each in used for name in each}]
    seconds, name = max(libraries, default=(0.0, ""))
    if (share := seconds / timing.shares.total) > MAIN_SHARE:
        where = "NumPy's own routines" if name == "numpy" else f"{name}, which no compiler changes"
        return f"{share:.0%} of the time is in {where}."
    for first in [each for each in findings if each.kind in ("fallback", "not fused", "output")][:1]:
        if (share := ((first.seconds or 0.0) + first.other_seconds) / timing.shares.total) > MAIN_SHARE / 2:
            place = wording.place_of(first.line) + " and others" * bool(first.other_lines)
            return f"{min(share, 1.0):.0%} of the time is at {place}. {first.message}"
    if (share := timing.shares.native / timing.shares.total) > MAIN_SHARE:
        return f"{share:.0%} of the time is native, but hashing, allocating and moving memory take as long as before."
    return None
