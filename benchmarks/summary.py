"""Means and worst cases, each beside the project's target for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.catalogue import WORKLOADS
from benchmarks.results import Results

MEGABYTE = 1e6
CELLS = [name for name, workload in WORKLOADS.items() if workload.suite == "cells" and workload.can_gain]
KERNELS = [name for name, workload in WORKLOADS.items() if workload.suite == "kernels"]
NO_GAIN = [name for name, workload in WORKLOADS.items() if workload.suite == "cells" and not workload.can_gain]
GROUPS = {"cells": CELLS, "kernels": KERNELS}
INEXACT_REWRITES = {"binned_means"}


@dataclass(frozen=True)
class Finding:
    subject: str
    value: str
    target: str = ""
    met: bool | None = None


def collect(names: list[str], figure: Callable[[str], float | None]) -> dict[str, float]:
    return {name: value for name in names if (value := figure(name)) is not None}


def speed_ups(
    results: Results, names: list[str], engine: str, figure: str, baseline: str = "numpy"
) -> dict[str, float]:
    return collect(names, lambda name: results.speed_up(name, engine, figure, baseline))


def excess(results: Results, name: str, figure: str, factor: float = 1) -> float | None:
    """Return graphmagic's figure less `factor` times plain NumPy's."""
    ours, plain = results.median(name, "graphmagic", figure), results.median(name, "numpy", figure)
    return None if ours is None or plain is None else ours - factor * plain


def mean_finding(
    results: Results, group: str, figure: str, baseline: str, subject: str, least: float
) -> Iterator[Finding]:
    if ratios := speed_ups(results, GROUPS[group], "graphmagic", figure, baseline):
        mean = geometric_mean(ratios.values())
        value = f"{mean:.2f}x over {len(ratios)} of {len(GROUPS[group])}"
        yield Finding(f"{group.capitalize()}, {subject}: mean", value, f">= {least}x", mean >= least)


def speed_findings(results: Results) -> Iterator[Finding]:
    yield from mean_finding(results, "cells", "warm", "numba-rewritten", "warm, against Numba rewritten", 0.8)
    exact = [name for name in CELLS if name not in INEXACT_REWRITES]
    if ratios := speed_ups(results, exact, "graphmagic", "warm", "numba-rewritten"):
        worst = min(ratios, key=ratios.__getitem__)
        subject = "Cells, warm, against an exact rewrite: worst"
        yield Finding(subject, f"{ratios[worst]:.2f}x, {worst}", ">= 0.4x", ratios[worst] >= 0.4)
    yield from mean_finding(results, "kernels", "warm", "numba", "warm, against Numba", 1)
    yield from mean_finding(results, "kernels", "warm", "jax", "warm, against JAX", 1)
    for group, names in GROUPS.items():
        yield from mean_finding(results, group, "first", "numpy", "first run, against NumPy", 3)
        if over := collect(names, lambda name: excess(results, name, "first", 1.1)):
            worst, late = max(over, key=over.__getitem__), sum(seconds > 0.02 for seconds in over.values())
            value = f"{over[worst] * 1e3:+.0f} ms, {worst}; {late} over the target"
            yield Finding(f"{group.capitalize()}, first run less 1.1 times NumPy's: worst", value, "<= 20 ms", not late)
    for name in NO_GAIN:
        first, warm = (results.speed_up(name, "numpy", figure, "graphmagic") for figure in ("first", "warm"))
        if first and warm:
            value = f"{first:.2f} first, {warm:.2f} warm"
            yield Finding(f"{name}, time over NumPy's", value, "<= 1.05", max(first, warm) <= 1.05)


def overhead_findings(results: Results) -> Iterator[Finding]:
    ours = collect(KERNELS, lambda name: results.median(name, "graphmagic", "compile"))
    if numba := collect(list(ours), lambda name: results.median(name, "numba", "compile")):
        mine, theirs = median(ours[name] for name in numba), median(numba.values())
        value = f"{mine / theirs:.3f} ({mine * 1e3:.0f} of {theirs * 1e3:.0f} ms) over {len(numba)}"
        yield Finding("Kernels, median compile time over Numba's", value, "< 0.05", mine < theirs / 20)
    if loads := collect(list(WORKLOADS), lambda name: results.median(name, "graphmagic", "load")):
        yield Finding("%load_ext graphmagic", f"{median(loads.values()) * 1e3:.0f} ms")
    first, warm = excess(results, "trivial", "first"), excess(results, "trivial", "warm")
    if first is not None and warm is not None:
        yield Finding("Extra time of a trivial cell, warm", f"{warm * 1e3:.2f} ms", "<= 2 ms", warm <= 0.002)
        yield Finding("Extra time of a trivial cell, as a session's first", f"{first * 1e3:.1f} ms")


def memory_findings(results: Results) -> Iterator[Finding]:
    own = excess(results, "small_loop", "peak_bytes")
    extra = collect(CELLS + NO_GAIN + KERNELS, lambda name: excess(results, name, "peak_bytes"))
    if own is None:
        return
    yield Finding("The compiler's own memory", f"{own / MEGABYTE:.0f} MB")
    if extra:
        worst = max(extra, key=extra.__getitem__)
        value, target = f"{extra[worst] / MEGABYTE:+.0f} MB, {worst}", f"<= {own / MEGABYTE:.0f} MB"
        yield Finding("Peak memory less NumPy's: worst", value, target, extra[worst] <= own)
    if peak := results.median("nearest_centre", "graphmagic", "peak_bytes"):
        data = peak - (results.median("small_loop", "graphmagic", "peak_bytes") or 0)
        temporary = 100_000 * 32 * 8 * 8  # Points, centres, coordinates, bytes.
        value, target = f"{data / MEGABYTE:.0f} MB", f"< {temporary / MEGABYTE:.0f} MB"
        yield Finding("nearest_centre's data, against its 3-D temporary", value, target, data < temporary)


def parity_findings(results: Results) -> Iterator[Finding]:
    if tried := [name for name in WORKLOADS if results.of(name, "graphmagic")]:
        exact = sum(results.inexact_names(name) == [] and not results.problem(name, "graphmagic") for name in tried)
        yield Finding("The same bits as NumPy", f"{exact} of {len(tried)}", "all", exact == len(tried))


def findings(results: Results) -> list[Finding]:
    return [*parity_findings(results), *speed_findings(results), *overhead_findings(results), *memory_findings(results)]
