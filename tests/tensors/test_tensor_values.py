"""Tensors, Parameters, Cells and the context."""

import copy
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Parameter, Tensor, nn, ops
from graphmagic.tensors import context


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1, "int64"),
        ([1, 2], "int64"),
        (1.0, "float32"),
        ([[1, 2.5]], "float32"),
        (True, "bool"),
        (1j, "complex64"),
        (np.ones(2), "float64"),
        (np.float64(1), "float64"),
        (np.ones(2, ">i2"), "int16"),
        ([], "float32"),
    ],
)
def test_default_dtypes(data, dtype):
    assert Tensor(data).dtype == dtype


def promotions(i32, i64, f16, f32, flag):
    return i32 * 0.5, i32 / i32, i64 / i64, i64 + f32, f16 + f32, i64 + f16, i32 + 1, flag + 1, np.float64(2) * f32


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("function", [promotions, gm.jit(promotions)])
def test_promotion(function, shape):
    results = function(*(Tensor(np.ones(shape, each)) for each in ("int32", "int64", "float16", "float32", "bool")))
    assert [each.dtype.name for each in results] == ["float32"] * 5 + ["float16", "int32", "int64", "float32"]


def test_what_copies_and_what_shares():
    array = np.zeros(2)
    x = Tensor(array)
    assert not np.shares_memory(array, x.asnumpy()) and not np.shares_memory(Parameter(x).asnumpy(), x.asnumpy())
    assert np.shares_memory(array, Tensor.from_numpy(array).asnumpy())
    for view in Tensor(x).asnumpy(), np.asarray(x), np.from_dlpack(x):
        assert np.shares_memory(view, x.asnumpy())


def test_printing_and_pickling():
    x = Tensor([1.5, 2])
    assert (repr(x), str(x), f"{x[0]:.2f}") == (
        "Tensor(shape=[2], dtype=float32, value=[1.5, 2. ])",
        "[1.5 2. ]",
        "1.50",
    )
    weight = pickle.loads(pickle.dumps(Parameter(x, name="w")))
    assert (type(weight), weight.name, weight.tolist()) == (Parameter, "w", [1.5, 2])


def test_placeholders_have_no_data():
    assert Tensor(shape=[None, 3], dtype=gm.float32).shape == (-1, 3)
    assert Tensor(shape=None, dtype=gm.int32).shape == (-2,)
    with pytest.raises(ValueError, match="has no data"):
        Tensor(shape=[None], dtype=gm.float32) + 1


@pytest.mark.parametrize("data", ["text", [1, None], {"a": 1}])
def test_data_must_be_numbers(data):
    with pytest.raises(TypeError, match="booleans or numbers"):
        Tensor(data)


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.low, self.high = Parameter(Tensor(0, gm.int32)), Parameter(Tensor(10, gm.int32))

    def construct(self, x):
        before = self.low + 0
        chosen = self.low if x < 5 else self.high
        chosen += x
        ops.print("after +=", self.low)
        if x > 1:
            self.high = self.high * 2.5
            print("doubled")
        else:
            ops.assign(self.low, 7)
        local = self.low
        local = local + 100
        x += 1
        return before, chosen, local


def test_parameter_updates_and_prints_keep_their_order(mode, capsys):
    net, x = Counter(), Tensor(2)
    before, chosen, local = net(x)
    assert (before, local, x, net.low, net.high, net.high.dtype) == (0, 102, 2, 2, 25, gm.int32)
    assert chosen is net.low and type(local) is Tensor
    assert (
        capsys.readouterr().out == "after +=\nParameter(name=low, shape=(), dtype=int32, requires_grad=True)\ndoubled\n"
    )
    assert net(Tensor(1))[2] == 107 and net(Tensor(6))[1] is net.high
    assert (net.low, net.high) == (7, 77)


def test_a_deep_copy_has_its_own_parameters(mode):
    net = Counter()
    twin = copy.deepcopy(net)
    net(Tensor(2))
    assert twin(Tensor(3))[1] is twin.low and (net.low, twin.low) == (2, 3)


class Scaled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.scale, self.calls, self.steps = 2, 0, nn.CellList([nn.ReLU()])

    def construct(self, x):
        for step in self.steps:
            x = step(x)
        return x * self.scale * (10 if self.training else 1)


def test_changes_to_a_cell_are_seen(mode):
    net, x = Scaled(), Tensor([-1.0, 3.0])
    assert net(x).tolist() == [0, 6]
    for net.scale in (3, 4, 5, 6, 0.5):
        assert net(x).tolist() == [0, 3 * net.scale]
    net.steps[0] = nn.Identity()
    assert net.set_train()(x).tolist() == [-5, 15]
    net.steps.append(nn.ReLU())
    assert net(x).tolist() == [0, 15]


def test_parameters_are_found_and_named():
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.body = nn.SequentialCell(nn.Dense(2, 3), nn.ReLU(), nn.Dense(3, 1, has_bias=False))
            self.frozen = Parameter(1.0, requires_grad=False)

    assert [each.name for each in Net().trainable_params()] == ["body.0.weight", "body.0.bias", "body.2.weight"]


def test_another_device_is_announced_once(monkeypatch):
    monkeypatch.setattr(context, "_announced_devices", set())
    with warnings.catch_warnings(record=True, action="always") as caught:
        gm.set_context(device_target="GPU")
        gm.set_context(device_target="GPU", jit_config={"jit_level": "O1"})
    assert ["runs on the CPU" in str(each.message) for each in caught] == [True]
    assert (gm.get_context("device_target"), gm.get_context("jit_level")) == ("GPU", "O1")


@pytest.mark.parametrize("settings", [{"mode": 5}, {"jit_level": "O3"}, {"colour": 1}, {"device_target": "TPU"}])
def test_a_bad_setting_changes_nothing(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gm.set_context(jit_syntax_level=gm.STRICT, **settings)
    assert gm.get_context("jit_syntax_level") == gm.LAX


COMPAT = """
import sys, types, pytest, graphmagic
graphmagic.compat.install()
import mindspore as ms, mindspore.ops.operations as P
from mindspore.common import dtype as mstype
from mindspore.common.tensor import Tensor
assert Tensor is graphmagic.Tensor and ms.nn.Dense is graphmagic.nn.Dense
assert P.Add()(Tensor(1, mstype.int32), 2) == 3 and not hasattr(ms, "Model")
for code in "ms.nn.Conv3d", "from mindspore.nn import Conv3d", "import mindspore.dataset":
    with pytest.raises((AttributeError, ImportError), match="graphmagic does not implement mindspore"):
        exec(code)
sys.modules["mindspore"] = types.ModuleType("mindspore")
with pytest.raises(RuntimeError, match="already imported"):
    graphmagic.compat.install()
"""


def test_compat_gives_mindspore_names():
    result = subprocess.run([sys.executable, "-c", COMPAT], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_a_cell_put_into_a_container_is_named_by_its_place():
    cells = gm.nn.CellList([gm.nn.ReLU(), gm.nn.ReLU()])
    cells[0] = gm.nn.Dense(1, 1, has_bias=False)
    cells.insert(-1, gm.nn.Dense(1, 1, has_bias=False))
    assert [each.name for each in cells.get_parameters()] == ["0.weight", "1.weight"]
    cells.insert(0, gm.nn.Dense(1, 1, has_bias=False))
    assert [each.name for each in cells.get_parameters()] == ["0.weight", "1.weight", "2.weight"]
    holder = gm.nn.Cell()
    holder.layers = cells
    del cells[0]
    assert [each.name.removeprefix("layers.") for each in cells.get_parameters()] == ["0.weight", "1.weight"]
