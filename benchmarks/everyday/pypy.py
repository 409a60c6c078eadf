"""One sample of PyPy, checked against a plain run in this process."""

import ast
import math
import pickle
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.engines import Engine
from benchmarks.measurement import TIMEOUT_SECONDS, Sample

COMMAND = "pypy3"
SCRIPT = Path(__file__).with_name("pypy_script.py")


def assigned_names(cell: str) -> list[str]:
    """Return the targets of top-level assignments. Loop variables can depend on a set's order, which PyPy changes."""
    targets = [target for node in ast.parse(cell).body if isinstance(node, ast.Assign) for target in node.targets]
    return sorted({node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)})


def agree(expected: Any, found: Any) -> bool:
    """Compare up to rounding, because PyPy's `math` and `sum` may round otherwise."""
    if type(expected) is not type(found):
        return False
    if isinstance(expected, float):
        return math.isclose(expected, found, rel_tol=1e-7) or (math.isnan(expected) and math.isnan(found))
    if isinstance(expected, list | tuple):
        return len(expected) == len(found) and all(map(agree, expected, found))
    if isinstance(expected, dict):
        return expected.keys() == found.keys() and all(agree(value, found[key]) for key, value in expected.items())
    return type(expected).__eq__ is object.__eq__ or expected == found


def measure_pypy(engine: Engine, repeats: int) -> Sample:
    setup, cell = engine.workload.setup, engine.workload.cell
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.pickle")
        command = [COMMAND, "-I", str(SCRIPT), setup, cell, str(repeats), str(answer), *assigned_names(cell)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
        if done.returncode:
            # PyPy lags behind CPython, so a cell can be too new for it.
            return Sample("refused", "".join(done.stderr.strip().splitlines()[-1:]))
        times, variables = pickle.loads(answer.read_bytes())
    sample = Sample(first=times[0], warm=min(times[1:]))
    engine.run_cell(setup)
    engine.run_cell(cell)
    expected = engine.shell.user_ns
    if wrong := [name for name, saved in variables.items() if not agree(expected[name], pickle.loads(saved))]:
        sample.status, sample.detail = "wrong", f"differs in {', '.join(wrong)}"
    return sample
