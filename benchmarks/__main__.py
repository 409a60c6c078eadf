"""Time graphmagic beside plain NumPy, Numba, numexpr and JAX, each in new processes, and print the results."""

import argparse
import sys
from dataclasses import replace
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path

from benchmarks import tables
from benchmarks.catalogue import SUITES, WORKLOADS, Workload
from benchmarks.engines import ENGINES
from benchmarks.measurement import Sample, measure_in_new_process
from benchmarks.results import Results, describe_machine


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def engine_list(text: str) -> list[str]:
    if unknown := set(text.split(",")) - ENGINES.keys():
        raise argparse.ArgumentTypeError(f"no engine {min(unknown)!r}: choose from {', '.join(ENGINES)}")
    return text.split(",")


def matching(pattern: str) -> list[str]:
    names = [name for name, workload in WORKLOADS.items() if fnmatch(name, pattern) or workload.suite == pattern]
    if not names:
        raise argparse.ArgumentTypeError(f"nothing matches {pattern!r}: choose from {', '.join([*SUITES, *WORKLOADS])}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", type=matching, help=f"names, patterns or suites ({', '.join(SUITES)}); default: all")
    usual = [name for name, engine in ENGINES.items() if not engine.is_slow]
    add("--engines", type=engine_list, default=usual, help=f"of {', '.join(ENGINES)}; default: {','.join(usual)}")
    add("--rounds", type=positive, default=1, help="processes per figure; take 5 for a figure to publish")
    add("--repeats", type=positive, default=5, help="warm runs in each process, of which the fastest counts")
    add("--flags", default="", help="flags for the magic, as in --flags='--level O2'")
    add("--results", type=Path, default=Path(__file__).with_name("results.json"), help="the JSON file to update")
    add("--saved", action="store_true", help="measure nothing, and print what the file holds")
    add("--chart", type=Path, help="also draw the chart, to an .svg or .png file")
    arguments = parser.parse_args()
    if arguments.chart and arguments.chart.suffix not in (".svg", ".png"):
        parser.error("the chart must be an .svg or .png file")
    for path in filter(None, (arguments.results, arguments.chart)):
        if not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return arguments


def open_results(path: Path, flags: str, saved: bool) -> Results:
    if not saved and not path.exists():
        return Results(describe_machine(), flags)
    try:
        results = Results.read(path)
    except (OSError, ValueError, TypeError) as error:
        sys.exit(f"Cannot read results from {path}: {error}")
    if not saved and (results.machine, results.flags) != (describe_machine(), flags):
        sys.exit(f"{path} is from another machine or other --flags. Give --results a new file.")
    return results


def measure_workload(results: Results, workload: Workload, arguments: argparse.Namespace) -> None:
    wanted = {*arguments.engines} if results.median(workload.name, "numpy", "warm") else {"numpy", *arguments.engines}
    samples: dict[str, list[Sample]] = {
        key: [] for key, engine in ENGINES.items() if key in wanted and engine.applies_to(workload)
    }
    for _ in range(arguments.rounds):
        for engine, taken in samples.items():
            if not taken or taken[-1].status not in ("refused", "failed"):
                taken.append(measure_in_new_process(workload, engine, arguments.repeats, arguments.flags))
    results.samples.setdefault(workload.name, {}).update(samples)
    progress = (f"{engine} {tables.time_entry(results, workload.name, engine)}" for engine in samples)
    print(f"{workload.name}: {', '.join(progress)}", file=sys.stderr, flush=True)


def main() -> int:
    arguments = parse_arguments()
    names = [
        name for name in WORKLOADS if not arguments.workloads or any(name in found for found in arguments.workloads)
    ]
    results = open_results(arguments.results, arguments.flags, arguments.saved)
    if not arguments.saved:
        for library in {ENGINES[engine].library for engine in arguments.engines if ENGINES[engine].is_peer}:
            try:
                results.versions[library] = metadata.version(library)
            except metadata.PackageNotFoundError:
                sys.exit(f"{library} is not installed. Install it, or leave it out with --engines.")
        for name in names:
            measure_workload(results, WORKLOADS[name], arguments)
            results.write(arguments.results)
    shown = replace(results, samples={name: results.samples[name] for name in names if name in results.samples})
    if not shown.samples:
        sys.exit(f"{arguments.results} holds none of these workloads.")
    print(tables.render(shown))
    if arguments.chart:
        from benchmarks import chart  # Only the chart needs matplotlib.

        chart.draw(shown, arguments.chart)
    faults = (shown.problem(name, engine) for name in shown.samples for engine in ENGINES)
    return int(any(fault and fault.status != "refused" for fault in faults) or any(map(shown.inexact_names, names)))


if __name__ == "__main__":
    sys.exit(main())
