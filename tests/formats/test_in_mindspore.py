"""Opt-in: set GRAPHMAGIC_MINDSPORE_PYTHON to the Python of an environment that has MindSpore 2.10."""

import os
import subprocess
from pathlib import Path

import export_nets
import numpy as np
import pytest
from export_cases import CASES, growing, nothing_picked
from export_checks import assert_close, axes_for, leaves
from export_nets import NETS

import graphmagic

PYTHON = os.environ.get("GRAPHMAGIC_MINDSPORE_PYTHON")
SIZES = ["static", "dynamic"]
# MindSpore never ends a loop that tests a growing shape, not even in a file of its own, and it cannot
# gather from an empty Tensor.
FUNCTIONS = {function: arguments for function, arguments in CASES.items() if function not in (growing, nothing_picked)}
KINDS = {"sequence": ["sequence"], "tensor_sequence": ["sequence"], "tuple_and_number": ["tuple", "number"]}

pytestmark = pytest.mark.skipif(not PYTHON, reason="GRAPHMAGIC_MINDSPORE_PYTHON is not set")


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """Export everything and have MindSpore run it. Give a check for each file."""
    folder, expected = tmp_path_factory.mktemp("mindspore"), {}
    for name in NETS:
        _, inputs, expected[name] = export_nets.export(name, folder, "MINDIR")
        kinds = KINDS.get(name, [""] * len(inputs))
        arrays = [np.array(leaves(x)) if isinstance(x, tuple) else leaves(x)[0] for x in inputs]
        np.savez(folder / name, **{f"{place}:{kinds[place]}": x for place, x in enumerate(arrays)})
    for function, arguments in FUNCTIONS.items():
        for sizes in SIZES:
            name = f"{function.__name__}_{sizes}"
            graphmagic.export(function, *arguments, file_name=folder / name, dynamic_axes=axes_for(sizes, arguments))
            np.savez(folder / name, *arguments)
            expected[name] = function(*arguments)
    script = Path(__file__).with_name("run_in_mindspore.py")
    log = subprocess.run(
        [PYTHON, script, folder], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    def check(name):
        results = folder / f"{name}.ran.npz"
        assert results.exists(), log.stdout.partition(f"running {name}.mindir")[2].partition("\nrunning ")[0]
        with np.load(results) as arrays:
            assert_close(list(arrays.values()), expected[name])

    return check


@pytest.mark.parametrize("name", NETS)
def test_cells(ran, name):
    ran(name)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_numpy_functions(ran, function, sizes):
    ran(f"{function.__name__}_{sizes}")
