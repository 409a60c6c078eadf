"""One run of one notebook, plain or compiled, in a new process with an empty compile cache."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

PROJECT_ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 300


@dataclass
class Job:
    folder: str
    setup: str
    cells: list[tuple[int, str]]
    level: str | None  # None for a plain run.


@dataclass
class CellRun:
    number: int
    seconds: dict[str, float]  # By clock: `wall` and `cpu`.
    error: str | None
    state: dict[str, str]
    report: dict[str, Any] | None


class Crash(Exception):
    """The process died or hung. An exception in a cell is not a crash, but part of the cell's state."""


def run_python(arguments: list[str], scratch: Path, wrapper: Sequence[str] = ()) -> str:
    """Run Python as every job does, and return what it prints."""
    environment = os.environ | {
        # The root comes last, so that PYTHONPATH can name another copy of graphmagic to measure.
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(PROJECT_ROOT)])),
        "PYTHONHASHSEED": "0",
        "MPLBACKEND": "Agg",
        "IPYTHONDIR": str(scratch / "ipython"),
        "GRAPHMAGIC_CACHE_DIR": str(scratch / "cache"),
    }
    try:
        done = subprocess.run(
            [*wrapper, sys.executable, "-P", *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Crash(f"did not finish in {TIMEOUT_SECONDS} s") from None
    if done.returncode:
        raise Crash(f"exited with status {done.returncode}\n{done.stderr[-1500:]}".strip())
    return done.stdout


def measured_package() -> str:
    """Return the folder of the graphmagic that a compiled run imports."""
    with tempfile.TemporaryDirectory() as scratch:
        return run_python(["-c", "import graphmagic; print(*graphmagic.__path__)"], Path(scratch)).strip()


def run_in_new_process(job: Job) -> list[CellRun]:
    with tempfile.TemporaryDirectory() as scratch:
        job_file, answer_file = Path(scratch, "job.json"), Path(scratch, "answer.json")
        job_file.write_text(json.dumps(asdict(job)))
        arguments = ["-X", "faulthandler", "-m", "benchmarks.corpus.worker", str(job_file), str(answer_file)]
        run_python(arguments, Path(scratch))
        if not answer_file.exists():
            raise Crash("exited before the last cell")
        return [CellRun(**fields) for fields in json.loads(answer_file.read_text())]
