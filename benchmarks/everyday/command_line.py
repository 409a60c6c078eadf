"""What the two commands share: the options, the check for the peers, and the run with its progress."""

import argparse
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from benchmarks.__main__ import positive
from benchmarks.corpus.run import measured_package
from benchmarks.everyday import pypy
from benchmarks.everyday.engines import ENGINES
from benchmarks.everyday.tables import time_entry
from benchmarks.everyday.timings import Timings, time_cell
from benchmarks.results import describe_machine


def engine_list(text: str) -> list[str]:
    wanted = {"plain", *text.split(",")}
    if unknown := wanted - ENGINES.keys():
        raise argparse.ArgumentTypeError(f"no engine {min(unknown)!r}: choose from {', '.join(ENGINES)}")
    return [engine for engine in ENGINES if engine in wanted]


def new_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {command}", description=description)
    add = parser.add_argument
    add("--engines", type=engine_list, default=list(ENGINES), help=f"default: {','.join(ENGINES)}; plain always runs")
    add("--rounds", type=positive, default=5, help="processes per figure, of which the fastest counts; default: 5")
    add("--repeats", type=positive, default=2, help="warm runs in each process; default: 2")
    return parser


def describe_engines(engines: list[str]) -> list[str]:
    """Say what will be measured, or exit if a peer is missing."""
    found = [f"graphmagic from {measured_package()}"] if "graphjit" in engines else []
    if "pypy" in engines:
        if not shutil.which(pypy.COMMAND):
            sys.exit(f"{pypy.COMMAND} is not on the PATH. Install it, or leave it out with --engines.")
        command = [pypy.COMMAND, "-I", "-c", "import sys; print(*sys.pypy_version_info[:3], sep='.')"]
        found.append(f"PyPy {subprocess.check_output(command, text=True).strip()}")
    if "numba" in engines or "numba-libraries" in engines:
        try:
            found.append(f"Numba {metadata.version('numba')}")
        except metadata.PackageNotFoundError:
            sys.exit("numba is not installed. Install it, or leave it out with --engines.")
    return found


def time_cells(files: list[Path], arguments: argparse.Namespace) -> dict[str, Timings]:
    heading = ", ".join([describe_machine(), *describe_engines(arguments.engines)])
    print(f"{heading}. Processes per figure: {arguments.rounds}.\n", flush=True)
    cells = {}
    for file in files:
        timings = cells[file.stem] = time_cell(file, arguments.engines, arguments.rounds, arguments.repeats)
        progress = (f"{engine} {time_entry(timings, engine)}" for engine in timings.samples)
        print(f"{file.stem}: {', '.join(progress)}", file=sys.stderr, flush=True)
    return cells
