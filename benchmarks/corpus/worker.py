"""The process that runs a notebook's cells in an IPython shell, and times and describes each."""

import contextlib
import gc
import io
import json
import os
import random
import re
import sys
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from benchmarks.corpus.run import CellRun, Job
from benchmarks.corpus.state import checksum, describe_state, stable_text

# Both kinds of run get these. They start IPython's machinery, and hold nothing to compile.
WARM_UP_CELLS = ("import numpy as _numpy", "_warm = 1 + 1")
IMPORT_STATEMENT = re.compile(r"^(?:from|import) .*", re.MULTILINE)
# Matplotlib warns about a legend if placing it took over a second.
WARNING_KIND = re.compile(r"\w+Warning(?=: (?!Creating legend))")


def preload_libraries(cells: list[tuple[int, str]]) -> None:
    """Do the notebook's imports before the clock starts, so that a slow cell is one that computes."""
    for _, source in cells:
        for statement in IMPORT_STATEMENT.findall(source):
            with contextlib.suppress(Exception):  # If it matters, the cell will fail too.
                exec(statement, {})
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.plot([0, 1])  # The first figure loads the back end.
        pyplot.close("all")


def start_shell(job: Job) -> InteractiveShell:
    os.chdir(job.folder)
    sys.path.insert(0, "")
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.showtraceback = lambda *args, **kwargs: None  # Formatting one would be most of a failing cell's time.
    exec(job.setup, {})
    preload_libraries(job.cells)
    if job.level:
        shell.run_line_magic("load_ext", "graphmagic")
        shell.run_line_magic("graphjit", f"on --quiet --level {job.level}")
    for source in WARM_UP_CELLS:
        shell.run_cell(source).raise_error()
    random.seed(0)
    np.random.seed(0)
    # Without this, the collection before each cell would walk every library, and outlast most notebooks.
    gc.collect()
    gc.freeze()
    return shell


def run_cell(shell: InteractiveShell, number: int, source: str, is_last: bool) -> CellRun:
    stdout, stderr = io.StringIO(), io.StringIO()
    gc.collect()  # Or a full collection would land in whichever cell crosses the threshold.
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        wall, cpu = time.perf_counter(), time.process_time()
        result = shell.run_cell(source, store_history=True)
        seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    error = result.error_before_exec or result.error_in_exec
    error_text = None if error is None else stable_text(f"{type(error).__name__}: {error}")[:200]
    variables = {
        name: value
        for name, value in shell.user_ns.items()
        if not name.startswith("_") and shell.user_ns_hidden.get(name, shell) is not value
    }
    state = describe_state(variables, is_thorough=is_last) | {
        "<output>": checksum(stable_text(stdout.getvalue())),
        "<exception>": error_text or "",
        "<warnings>": " ".join(sorted(set(WARNING_KIND.findall(stderr.getvalue())))),
    }
    return CellRun(number, seconds, error_text, state, report=None)


def latest_report() -> dict[str, Any] | None:
    report = sys.modules["graphmagic"].last_report()
    return report.to_dict() if report else None


def shortened(report: dict[str, Any]) -> dict[str, Any]:
    """Keep what explains a cell's time: the shares, the count of each decision, and the reasons."""
    lines = report["lines"] + [line for function in report["functions"] for line in function["lines"]]
    return {key: value for key, value in report.items() if key.endswith("seconds")} | {
        "decisions": dict(Counter(line["decision"] for line in lines)),
        "reasons": dict(Counter(line["reason_id"] for line in lines if line["reason_id"])),
        "findings": report["findings"],
    }


def run_job(job: Job) -> list[CellRun]:
    shell, runs = start_shell(job), []
    previous_report = latest_report() if job.level else None
    for number, source in job.cells:
        run = run_cell(shell, number, source, is_last=number == job.cells[-1][0])
        runs.append(run)
        if job.level and (report := latest_report()) and report != previous_report:  # Not every cell makes one.
            run.report, previous_report = shortened(report), report
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")  # As the inline back end does.
    return runs


if __name__ == "__main__":
    job_file, answer_file = map(Path, sys.argv[1:])
    cell_runs = run_job(Job(**json.loads(job_file.read_text())))
    answer_file.write_text(json.dumps([asdict(run) for run in cell_runs]))
