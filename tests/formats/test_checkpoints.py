"""Checkpoints: round trips, files of earlier releases and of MindSpore, and damaged ones."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoint_net import network
from export_checks import FIXTURES, assert_close

import graphmagic as gm
from graphmagic import Tensor, nn
from graphmagic.formats import checkpoints

PYTHON = os.environ.get("GRAPHMAGIC_MINDSPORE_PYTHON")


def values(net):
    return [each.tolist() for each in net.get_parameters()]


@pytest.fixture
def saved(tmp_path):
    net = network(nn)
    gm.save_checkpoint(net, tmp_path / "net", append_dict={"epoch": 3, "note": "été"})
    return net, tmp_path / "net.ckpt"


@pytest.mark.parametrize("writer", ["graphmagic", "mindspore"])
def test_a_stored_checkpoint_gives_its_results(writer):
    net = network(nn)
    loaded = gm.load_checkpoint(FIXTURES / writer / "convolutional.ckpt", net)
    with np.load(FIXTURES / writer / "convolutional.ckpt.npz") as arrays:
        assert_close(net(Tensor(arrays["images"])), arrays["results"])
    assert (loaded["epoch"].item(), loaded["note"]) == (3, "été")


def test_every_dtype_and_shape_comes_back_also_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LARGEST_PIECE", 16)
    shapes = [(), (0,), (2, 0), (3, 4)]
    arrays = {f"{dtype} {shape}": np.ones(shape, dtype) for dtype in checkpoints._NAMES for shape in shapes}
    gm.save_checkpoint([{"name": name, "data": Tensor(each)} for name, each in arrays.items()], tmp_path / "a.CKPT")
    loaded = gm.load_checkpoint(tmp_path / "a.CKPT")
    assert list(loaded) == list(arrays)
    assert_close(list(loaded.values()), list(arrays.values()))


def test_loading_says_what_was_missing_and_changes_nothing_on_an_error(saved):
    (net, path), other = saved, network(nn)
    loaded, before = gm.load_checkpoint(path.with_suffix("")), values(other)
    with pytest.raises(ValueError, match=r"layers.5.bias is float32 of shape \(2,\)"):
        gm.load_param_into_net(other, loaded | {"layers.5.bias": Tensor([1.0])})
    assert values(other) == before
    assert gm.load_param_into_net(other.layers, loaded) == ([], ["epoch", "note"]) and values(other) == values(net)
    with pytest.warns(UserWarning, match="no value for layers.5.bias"):
        gm.load_checkpoint(path, other, choice_func=lambda name: name != "layers.5.bias")


def test_every_truncation_and_every_changed_byte_is_noticed(saved):
    path = saved[1]
    content = path.read_bytes()
    for end in range(len(content)):
        for damaged in content[:end], content[:end] + bytes([content[end] ^ 4]) + content[end + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(gm.FormatError, match=r"cannot load 'net\.ckpt'"):
                gm.load_checkpoint(path)


def test_a_pickle_is_refused_and_not_run(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.ckpt").write_bytes(pickle.dumps(Touching()))
    with pytest.raises(gm.FormatError, match="no checkpoint"):
        gm.load_checkpoint(tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(not PYTHON, reason="GRAPHMAGIC_MINDSPORE_PYTHON is not set")
def test_mindspore_loads_ours(tmp_path):
    ours = FIXTURES / "graphmagic" / "convolutional.ckpt"
    subprocess.run([PYTHON, Path(__file__).with_name("checkpoint_net.py"), "mindspore", tmp_path, ours], check=True)
    with np.load(tmp_path / "convolutional.ckpt.npz") as theirs, np.load(f"{ours}.npz") as expected:
        assert_close(theirs["results"], expected["results"])
