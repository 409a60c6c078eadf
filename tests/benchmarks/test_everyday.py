"""The runner of everyday cells, driven from its command line on tiny cells."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SLOTTED = "class Point:\n    __slots__ = ('x',)\npoint = Point()"


def run_everyday(*arguments, **environment):
    command = [sys.executable, "-m", "benchmarks.everyday", "--rounds=1", "--repeats=1", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)


def write_cell(folder, name, cell, setup=""):
    (folder / f"{name}.py").write_text(f"# %%\n{setup}\n# %% graphjit\n{cell}\n")


@pytest.fixture
def other_checkout(tmp_path):
    """A checkout whose magic runs the cell with each 1 made a 2, and whose benchmarks must not be used."""
    for package, source in {
        "benchmarks": "raise ImportError",
        "graphmagic": (
            "from types import SimpleNamespace\n"
            "def last_report(): return SimpleNamespace(to_dict=lambda: {'compile_seconds': 0})\n"
            "def load_ipython_extension(shell):\n"
            "    shell.register_magic_function(lambda _, cell: shell.ex(cell.replace('1', '2')), 'cell', 'graphjit')"
        ),
    }.items():
        (tmp_path / "other" / package).mkdir(parents=True)
        (tmp_path / "other" / package / "__init__.py").write_text(source)
    return str(tmp_path / "other")


def test_a_difference_inside_slots_is_found_and_equal_results_pass(tmp_path, other_checkout):
    write_cell(tmp_path, "changed", "point.x = 1", SLOTTED)
    write_cell(tmp_path, "same", "point.x = 3", SLOTTED)
    done = run_everyday(tmp_path, "--engines=graphjit", PYTHONPATH=other_checkout)
    assert done.returncode == 1
    assert done.stdout.endswith("faults\n\n- changed: graphmagic, wrong: differs in point\n")
    assert "Geometric mean, 2 of 2 that graphmagic ran" in done.stdout


def test_a_cell_that_raises_fails_the_run(tmp_path):
    write_cell(tmp_path, "broken", "1 / 0")
    done = run_everyday(tmp_path, "--engines=plain")
    assert done.returncode == 1
    assert "- broken: Python, failed" in done.stdout
    assert "ZeroDivisionError" in done.stdout


@pytest.mark.skipif(not shutil.which("pypy3"), reason="needs PyPy")
def test_pypy_is_compared_and_skips_cells_with_libraries(tmp_path):
    write_cell(tmp_path, "arrays", "x = np.ones(2)", "import numpy as np")
    write_cell(tmp_path, "name", "same = [0.5, {'a': 1}]\nname = sys.implementation.name", "import sys")
    done = run_everyday(tmp_path, "--engines=pypy")
    assert done.stdout.endswith("faults\n\n- name: PyPy, wrong: differs in name\n")
    assert "1 of 2 that PyPy ran" in done.stdout


@pytest.mark.parametrize(
    ("argument", "message"),
    [("--cells=nothing", "nothing matches"), ("--engines=jax", "no engine"), ("missing", "no cell files")],
)
def test_a_bad_argument_is_named(argument, message):
    done = run_everyday(argument)
    assert done.returncode == 2
    assert message in done.stderr
