"""Run other people's notebooks with and without `%graphjit on`, and compare their results and times."""

import argparse
import sys
from pathlib import Path

from benchmarks.corpus.comparison import CLOCKS, compare
from benchmarks.corpus.manifest import DEFAULT_MANIFEST, clone_problem, read_manifest
from benchmarks.corpus.results import Results
from benchmarks.corpus.run import Crash, measured_package
from benchmarks.corpus.summary import summary


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.corpus", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("clones", nargs="?", type=Path, help="the folder that holds each repository as owner+name")
    source.add_argument("--saved", type=Path, metavar="FILE", help="measure nothing, and summarise a file from --out")
    add = parser.add_argument
    add("--only", nargs="+", default=[""], metavar="WORD", help="take the notebooks with one of these in repo/path")
    add("--rounds", type=int, default=5, help="runs of each kind, of which the fastest counts; default: 5")
    add("--level", choices=("auto", "O0", "O1", "O2"), default="auto", help="the level for %%graphjit")
    add("--clock", choices=CLOCKS, default="wall", help="the clock to summarise; both are saved")
    add("--out", type=Path, metavar="FILE", help="save every cell's row as JSON, after each notebook")
    add("--manifest", type=Path, default=DEFAULT_MANIFEST, metavar="FILE", help="another list of notebooks")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.out and (arguments.out.is_dir() or not arguments.out.parent.is_dir()):
        parser.error(f"--out must be a file in a folder that exists, not {arguments.out}")
    return arguments


def selected(names: list[str], words: list[str]) -> set[str]:
    for word in words:
        if not any(word in name for name in names):
            sys.exit(f"No notebook has {word!r} in its name.")
    return {name for name in names if any(word in name for word in words)}


def measure(arguments: argparse.Namespace) -> Results:
    try:
        notebooks = read_manifest(arguments.manifest)
    except (OSError, ValueError, TypeError) as error:
        sys.exit(f"Cannot read the manifest {arguments.manifest}: {error}")
    wanted = selected([notebook.name for notebook in notebooks], arguments.only)
    notebooks = [notebook for notebook in notebooks if notebook.name in wanted]
    clones = arguments.clones.resolve()
    if problems := {clone_problem(notebook, clones) for notebook in notebooks} - {None}:
        sys.exit("\n".join(sorted(problems)))
    try:
        results = Results(measured_package(), arguments.level, arguments.rounds)
    except Crash as crash:
        sys.exit(f"Cannot import graphmagic: Python {crash}")
    for position, notebook in enumerate(notebooks, 1):
        print(f"[{position}/{len(notebooks)}] {notebook.name}", file=sys.stderr, flush=True)
        try:
            results.rows += compare(notebook, clones, arguments.rounds, arguments.level)
        except Crash as crash:
            results.crashes[notebook.name] = str(crash)
        if arguments.out:
            results.write(arguments.out)
    return results


def read_saved(arguments: argparse.Namespace) -> Results:
    try:
        results = Results.read(arguments.saved)
    except (OSError, ValueError, TypeError) as error:
        sys.exit(f"Cannot read results from {arguments.saved}: {error}")
    wanted = selected([*(row.notebook for row in results.rows), *results.crashes], arguments.only)
    results.rows = [row for row in results.rows if row.notebook in wanted]
    results.crashes = {name: reason for name, reason in results.crashes.items() if name in wanted}
    return results


def main() -> int:
    arguments = parse_arguments()
    results = read_saved(arguments) if arguments.saved else measure(arguments)
    print(summary(results, arguments.clock))
    return int(results.has_failed)


if __name__ == "__main__":
    sys.exit(main())
