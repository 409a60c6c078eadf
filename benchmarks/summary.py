"""Means and worst cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.catalogue import WORKLOADS
from benchmarks.engines import ENGINES
from benchmarks.results import Results

MEGABYTE = 1e6
CELLS = [name for name, workload in WORKLOADS.items() if workload.suite == "cells" and workload.can_gain]
KERNELS = [name for name, workload in WORKLOADS.items() if workload.suite == "kernels"]
NO_GAIN = [name for name, workload in WORKLOADS.items() if workload.suite == "cells" and not workload.can_gain]
GROUPS = {"cells": CELLS, "kernels": KERNELS}


@dataclass(frozen=True)
class Finding:
    subject: str
    value: str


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


def mean_finding(results: Results, group: str, baseline: str, title: str) -> Iterator[Finding]:
    if ratios := speed_ups(results, GROUPS[group], "graphmagic", "warm", baseline):
        worst = min(ratios, key=ratios.__getitem__)
        value = f"{geometric_mean(ratios.values()):.2f}x over {len(ratios)}; worst {ratios[worst]:.2f}x, {worst}"
        yield Finding(f"{group.capitalize()}, warm, against {title}", value)


def speed_findings(results: Results) -> Iterator[Finding]:
    for group, names in GROUPS.items():
        for key, engine in ENGINES.items():
            yield from mean_finding(results, group, key, engine.title) if key != "graphmagic" else ()
        if over := collect(names, lambda name: excess(results, name, "first", 1.1)):
            worst, late = max(over, key=over.__getitem__), sum(seconds > 0.02 for seconds in over.values())
            value = f"{late} over 20 ms; worst {over[worst] * 1e3:+.0f} ms, {worst}"
            yield Finding(f"{group.capitalize()}, first run less 1.1 times NumPy's", value)
    for name in NO_GAIN:
        first, warm = (results.speed_up(name, "numpy", figure, "graphmagic") for figure in ("first", "warm"))
        if first and warm:
            yield Finding(f"{name}, time over NumPy's", f"{first:.2f} first, {warm:.2f} warm")


def overhead_findings(results: Results) -> Iterator[Finding]:
    if ours := collect(KERNELS, lambda name: results.median(name, "graphmagic", "compile")):
        yield Finding("Kernels, median compile time", f"{median(ours.values()) * 1e3:.0f} ms")
    if numba := collect(KERNELS, lambda name: results.median(name, "numba", "compile")):
        yield Finding("Kernels, Numba's median compile time", f"{median(numba.values()) * 1e3:.0f} ms")
    if loads := collect(list(WORKLOADS), lambda name: results.median(name, "graphmagic", "load")):
        yield Finding("%load_ext graphmagic", f"{median(loads.values()) * 1e3:.0f} ms")
    first, warm = excess(results, "trivial", "first"), excess(results, "trivial", "warm")
    if first is not None and warm is not None:
        yield Finding("Extra time of a trivial cell, first / warm", f"{first * 1e3:.1f} / {warm * 1e3:.2f} ms")


def memory_findings(results: Results) -> Iterator[Finding]:
    own = excess(results, "small_loop", "peak_bytes")
    extra = collect(CELLS + NO_GAIN + KERNELS, lambda name: excess(results, name, "peak_bytes"))
    if own is None:
        return
    yield Finding("The compiler's own memory", f"{own / MEGABYTE:.0f} MB")
    if extra:
        worst = max(extra, key=extra.__getitem__)
        yield Finding("Peak memory less NumPy's: worst", f"{extra[worst] / MEGABYTE:+.0f} MB, {worst}")
    if peak := results.median("nearest_centre", "graphmagic", "peak_bytes"):
        data = peak - (results.median("small_loop", "graphmagic", "peak_bytes") or 0)
        yield Finding("nearest_centre's data", f"{data / MEGABYTE:.0f} MB")


def parity_findings(results: Results) -> Iterator[Finding]:
    if tried := [name for name in WORKLOADS if results.of(name, "graphmagic")]:
        exact = sum(results.inexact_names(name) == [] and not results.problem(name, "graphmagic") for name in tried)
        yield Finding("The same bits as NumPy", f"{exact} of {len(tried)}")


def findings(results: Results) -> list[Finding]:
    return [*parity_findings(results), *speed_findings(results), *overhead_findings(results), *memory_findings(results)]
