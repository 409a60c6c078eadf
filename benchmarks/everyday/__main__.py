"""Time a folder of cells as plain Python, under %%graphjit, in PyPy and as Numba rewrites, and compare the results."""

import sys
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.catalogue import FOLDER, read_workload
from benchmarks.everyday import tables
from benchmarks.everyday.command_line import new_parser, time_cells


def cell_files(folder: Path, patterns: list[str]) -> list[Path]:
    files = sorted(folder.glob("*.py"))
    if not files:
        raise ValueError(f"there are no cell files in {folder}")
    for pattern in patterns:
        if not any(fnmatch(file.stem, pattern) for file in files):
            raise ValueError(f"nothing matches {pattern!r}: choose from {', '.join(file.stem for file in files)}")
    chosen = [file for file in files if any(fnmatch(file.stem, pattern) for pattern in patterns)]
    for file in chosen:  # A malformed file must not end the run after minutes of measuring.
        workload = read_workload(file)
        compile(workload.setup + workload.cell, file, "exec")
    return chosen


def main() -> int:
    parser = new_parser("benchmarks.everyday", __doc__)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=FOLDER / "everyday", help="default: benchmarks/workloads/everyday")
    add("--cells", default="*", help="names or patterns, separated by commas; default: all")
    arguments = parser.parse_args()
    try:
        files = cell_files(arguments.folder, arguments.cells.split(","))
    except (ValueError, SyntaxError) as error:
        parser.error(str(error))
    cells = time_cells(files, arguments)
    engines = [engine for engine in arguments.engines if any(engine in each.samples for each in cells.values())]
    print(tables.times_table(cells, engines), end="\n\n")
    if rivals := engines[1:]:
        print(tables.gains_table(cells, rivals), end="\n\n")
    print(tables.verdict(cells))
    return int(any(timings.has_fault() for timings in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
