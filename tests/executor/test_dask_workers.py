import subprocess
import sys
from pathlib import Path

import pytest


def test_jit_function_runs_natively_on_the_workers_of_a_local_cluster(tmp_path):
    pytest.importorskip("distributed")
    example = Path(__file__).parents[2] / "examples" / "dask_cluster.py"
    done = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    expected = ["The same bits as plain Python: True", "On the workers, the loop ran: native"]
    assert done.stdout.splitlines() == expected, done.stderr
