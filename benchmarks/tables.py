"""Results as Markdown tables, which read well in a terminal and can be pasted into the docs."""

from collections.abc import Callable, Iterator
from statistics import geometric_mean

from benchmarks.catalogue import WORKLOADS
from benchmarks.engines import ENGINES
from benchmarks.results import Results
from benchmarks.summary import GROUPS, MEGABYTE, findings, speed_ups


def markdown(title: str, rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    lines = [
        " | ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in (rows[0], rule, *rows[1:])
    ]
    return f"## {title}\n\n" + "\n".join(f"| {line} |" for line in lines)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{1 if seconds < 0.1 else 0}f}"


def time_entry(results: Results, name: str, engine: str) -> str:
    first, warm = results.median(name, engine, "first"), results.median(name, engine, "warm")
    problem = results.problem(name, engine)
    if first is None or warm is None:
        return problem.status if problem else ""
    wrong = problem or (engine == "graphmagic" and results.inexact_names(name))
    return f"{'WRONG ' if wrong else ''}{milliseconds(first)} / {milliseconds(warm):>5}"


def cost_entry(results: Results, name: str, engine: str) -> str:
    seconds, peak = results.median(name, engine, "compile"), results.median(name, engine, "peak_bytes")
    parts = [] if seconds is None else [f"{milliseconds(seconds)} ms"]
    return "  ".join([*parts, f"{peak / MEGABYTE:4.0f} MB"] if peak else parts)


def mean_entry(results: Results, group: str, engine: str) -> str:
    first, warm = (speed_ups(results, GROUPS[group], engine, figure).values() for figure in ("first", "warm"))
    return f"{geometric_mean(first):.2f} / {geometric_mean(warm):.2f} ({len(warm)})" if warm else ""


def problems(results: Results) -> Iterator[str]:
    for name in results.samples:
        if inexact := results.inexact_names(name):
            yield f"- {name}: graphmagic differs from NumPy in {', '.join(inexact)}"
        for key, engine in ENGINES.items():
            if problem := results.problem(name, key):
                yield f"- {name}: {engine.title}, {problem.status}: {problem.detail:.150}"


def render(results: Results) -> str:
    names = [name for name in WORKLOADS if name in results.samples]
    engines = [engine for engine in ENGINES if any(results.of(name, engine) for name in names)]

    def table(title: str, rows: list[str], entry: Callable[[Results, str, str], str]) -> str:
        body = [[row, *(entry(results, row, engine) for engine in engines)] for row in rows]
        return markdown(title, [["", *(ENGINES[engine].title for engine in engines)], *body])

    counts = {len(results.of(n, e)) for n in names for e in engines if results.median(n, e, "warm")}
    versions = ", ".join(f"{library} {version}" for library, version in sorted(results.versions.items()))
    flags = f" Flags of the magic: {results.flags}." if results.flags else ""
    sections = [
        f"{results.machine}.\n{versions}. Processes per median: {' or '.join(map(str, sorted(counts))) or 0}.{flags}",
        table("Milliseconds, first run / warm", names, time_entry),
        table("Compile time and peak memory", names, cost_entry),
        table("Geometric mean speed-up over NumPy, first run / warm (workloads)", list(GROUPS), mean_entry),
    ]
    if rows := [[found.subject, found.value] for found in findings(results)]:
        sections.append(markdown("graphmagic in brief", [["", "Measured"], *rows]))
    if lines := list(problems(results)):
        sections.append("## Refusals and faults\n\n" + "\n".join(lines))
    return "\n\n".join(sections)
