"""The figures and the lists that are printed after a pass."""

import statistics
from dataclasses import dataclass

from benchmarks.corpus.comparison import Row
from benchmarks.corpus.results import Results

SLOW_SECONDS = 0.2
INSTANT_SECONDS = 0.01
ALLOWED_RATIO = 1.1
ALLOWED_EXTRA_SECONDS = 0.015


@dataclass
class Timing:
    """One cell's seconds on one clock."""

    place: str
    plain: float
    compiled: float

    @property
    def gain(self) -> float:
        return self.plain / max(self.compiled, 1e-9)  # A coarse CPU clock can read 0.

    @property
    def extra(self) -> float:
        return self.compiled - self.plain

    @property
    def is_slowed(self) -> bool:
        return self.compiled > ALLOWED_RATIO * self.plain + ALLOWED_EXTRA_SECONDS

    def __str__(self) -> str:
        return f"{self.plain * 1e3:8.1f} ms -> {self.compiled * 1e3:8.1f} ms {self.gain:7.2f}x  {self.place}"


def place(row: Row) -> str:
    return f"{row.notebook}, cell {row.cell}"


def listing(title: str, lines: list[str]) -> list[str]:
    return [f"{title}:", *(f"  {line}" for line in lines), ""] if lines else []


def first_differences(rows: list[Row]) -> list[str]:
    """List each name once for each notebook, since a wrong value stays wrong in the cells that follow."""
    lines: dict[tuple[str, str], str] = {}
    for row in rows:
        for name, (plain, compiled) in row.differences.items():
            lines.setdefault((row.notebook, name), f"{place(row)}, {name}: {plain!r} became {compiled!r}")
    return list(lines.values())


def unstable_names(rows: list[Row]) -> list[str]:
    names: dict[str, set[str]] = {}
    for row in rows:
        names.setdefault(row.notebook, set()).update(row.unstable)
    return [f"{notebook}: {', '.join(sorted(found))}" for notebook, found in names.items() if found]


def gain_line(slow: list[Timing]) -> str:
    title = f"Slow cells (plain {SLOW_SECONDS} s or more): {len(slow)}"
    if not slow:
        return title
    return (
        f"{title}, geometric mean gain {statistics.geometric_mean(timing.gain for timing in slow):.2f}x, "
        f"{sum(timing.gain >= 2 for timing in slow)} gain 2x or more, "
        f"in all {sum(timing.plain for timing in slow):.1f} s -> {sum(timing.compiled for timing in slow):.1f} s"
    )


def overhead_line(timings: list[Timing], under_seconds: float) -> str:
    extras = [timing.extra for timing in timings if timing.plain < under_seconds]
    title = f"Quick cells (plain under {under_seconds * 1e3:.0f} ms): {len(extras)}"
    return f"{title}, median extra {statistics.median(extras) * 1e3:.2f} ms" if extras else title


def summary(results: Results, clock: str) -> str:
    rows = results.rows
    timings = [Timing(place(row), row.plain[clock], row.compiled[clock]) for row in rows]
    slow = [timing for timing in timings if timing.plain >= SLOW_SECONDS]
    slowed = sorted((timing for timing in timings if timing.is_slowed), key=lambda timing: -timing.extra)
    slowed_title = f"Cells over {ALLOWED_RATIO} times plain plus {ALLOWED_EXTRA_SECONDS * 1e3:.0f} ms"
    plain_errors = [f"{place(row)}: {row.plain_error}" for row in rows if row.plain_error]
    notebooks = {row.notebook for row in rows} | results.crashes.keys()
    lines = [
        *listing("Slow cells", list(map(str, slow))),
        *listing(slowed_title, list(map(str, slowed))),
        *listing("Cells that raise in plain Python", plain_errors),
        *listing("Not compared, because plain runs disagree", unstable_names(rows)),
        *listing("DIFFERENCES", first_differences(rows)),
        *listing("CRASHES", [f"{notebook}: {reason}" for notebook, reason in results.crashes.items()]),
        f"{results.package} at level {results.level}, {clock} clock, best of {results.rounds}",
        f"Notebooks: {len(notebooks)}, of which {len(results.crashes)} crashed",
        f"Cells: {len(rows)}, of which {sum(bool(row.differences) for row in rows)} differ",
        gain_line(slow),
        overhead_line(timings, SLOW_SECONDS),
        overhead_line(timings, INSTANT_SECONDS),
        f"{slowed_title}: {len(slowed)}",
    ]
    return "\n".join(lines)
