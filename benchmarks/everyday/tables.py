"""The timings of cells as Markdown tables."""

from statistics import geometric_mean

from benchmarks.everyday.engines import ENGINES
from benchmarks.everyday.timings import Timings
from benchmarks.tables import markdown, milliseconds

FIGURES = ("first", "warm")


def time_entry(timings: Timings, engine: str) -> str:
    first, warm = (timings.best(engine, figure) for figure in FIGURES)
    problem = timings.problem(engine)
    if first is None or warm is None:
        return problem.status if problem else ""
    return f"{'WRONG ' if problem else ''}{milliseconds(first)} / {milliseconds(warm):>5}"


def mean_gain_entry(cells: list[Timings], engine: str) -> str:
    first, warm = ([gain for cell in cells if (gain := cell.gain(engine, figure))] for figure in FIGURES)
    return f"{geometric_mean(first):.2f} / {geometric_mean(warm):6.2f}" if warm else ""


def times_table(cells: dict[str, Timings], engines: list[str]) -> str:
    rows = [[name, *(time_entry(timings, engine) for engine in engines)] for name, timings in cells.items()]
    return markdown("Milliseconds, first run / warm", [["", *(ENGINES[engine].title for engine in engines)], *rows])


def gains_table(cells: dict[str, Timings], engines: list[str]) -> str:
    def row(label: str, group: list[Timings], shown: list[str]) -> list[str]:
        return [label, *(mean_gain_entry(group, engine) if engine in shown else "" for engine in engines)]

    rows = [row(name, [timings], engines) for name, timings in cells.items()]
    # A peer runs only some cells, so its mean stands beside graphmagic's on the same ones.
    for engine in engines:
        if group := [timings for timings in cells.values() if timings.gain(engine, "warm")]:
            label = f"Geometric mean, {len(group)} of {len(cells)} that {ENGINES[engine].title} ran"
            rows.append(row(label, group, ["graphjit", engine]))
    header = ["", *(ENGINES[engine].title for engine in engines)]
    return markdown("Gain over plain Python, first run / warm", [header, *rows])


def verdict(cells: dict[str, Timings]) -> str:
    problems = [
        f"- {name}: {engine.title}, {problem.status}: {problem.detail:.200}"
        for name, timings in cells.items()
        for key, engine in ENGINES.items()
        if (problem := timings.problem(key))
    ]
    return "## Refusals and faults\n\n" + "\n".join(problems) if problems else "No differences and no faults."
