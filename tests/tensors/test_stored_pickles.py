"""Pickles that a release wrote must open in every later one. Commit 2cc76d4 wrote those of format 1."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pickled_things
import pytest

import graphmagic as gm
from graphmagic import Tensor

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"


@pytest.fixture(params=["stored", "stored and saved again", "new"])
def things(request):
    found = pickle.loads((FORMAT_1 / "by_name.pickle").read_bytes())
    if request.param == "stored":
        return found
    return pickle.loads(pickle.dumps(pickled_things.things() if request.param == "new" else found))


def test_functions(things, decisions):
    assert things["decorated"](np.arange(4.0)) == 14
    assert things["method"](np.ones(2)).tolist() == [6, 6]
    assert things["wrapped"](np.ones(50))[0] == 3
    assert decisions()["return a * by + 1"] == "native"
    assert things["with_signature"](Tensor([1.0, 2.0])).tolist() == [4, 7]
    with pytest.raises(TypeError, match="float32"):
        things["with_signature"](Tensor([1], gm.int32))


def test_tensors_and_cells(things):
    tensor, parameter = things["tensor"], things["parameter"]
    assert (type(tensor), tensor.dtype, tensor.tolist()) == (Tensor, gm.int16, [[0, 1, 2], [3, 4, 5]])
    assert (parameter.name, parameter.requires_grad, parameter.tolist()) == ("w", False, [1.5])
    for name in "cell", "jit_cell":
        assert things[name](Tensor([[1.0, 1.0]])).tolist() == [[8, 24]]


def test_functions_that_cloudpickle_stored_with_their_code(decisions):
    file = FORMAT_1 / f"by_value.{sys.implementation.cache_tag}.pickle"
    if not file.exists():
        pytest.skip("bytecode only loads in the Python that made it")
    things = pickle.loads(file.read_bytes())
    assert things["main"](np.arange(4.0)) == 14
    assert things["local"](np.ones(50))[0] == 9
    assert decisions()["return a * 2 + offset"] == "native"
