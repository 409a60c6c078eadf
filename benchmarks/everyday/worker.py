"""The process of one sample: one engine on one cell."""

import json
import random
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.catalogue import read_workload
from benchmarks.corpus.state import describe_state
from benchmarks.everyday.engines import ENGINES, PyPy
from benchmarks.everyday.pypy import measure_pypy
from benchmarks.measurement import measure, new_shell


def main(cell_file: str, engine_name: str, repeats: str, answer: str) -> None:
    engine = ENGINES[engine_name](new_shell(), read_workload(Path(cell_file)), "")
    # The global generators are compared too, also after a cell that does not seed them.
    random.seed(0)
    np.random.seed(0)
    if isinstance(engine, PyPy):
        sample = measure_pypy(engine, int(repeats))
    else:
        sample = measure(engine, int(repeats), partial(describe_state, is_thorough=True))
    Path(answer).write_text(json.dumps(asdict(sample)), encoding="utf-8")
