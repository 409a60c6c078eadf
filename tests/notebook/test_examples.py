"""The examples check their own results with `assert`."""

from pathlib import Path

import nbformat
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted({"tour.ipynb", *(path.name for path in EXAMPLES.glob("*.ipynb"))})


@pytest.mark.parametrize("name", NAMES)
def test_an_example_runs(command, name):
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    nbformat.validate(notebook)
    meant_to_fail = sum("raises-exception" in cell.metadata.get("tags", []) for cell in notebook.cells)
    done = command("run", EXAMPLES / name)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr
    assert done.stdout.count("Traceback (most recent call last)") == meant_to_fail
    assert "compiler-bug" not in done.stdout
    assert " native" in done.stdout or name == "convolutions.ipynb"  # Its time is in BLAS and in copies.
