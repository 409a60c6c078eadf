"""Sequences beside Tensors, maps over them, and NumPy's functions on them."""

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Tensor, ops
from graphmagic import numpy as mnp

scale = ops.MultitypeFuncGraph("scale")
scale.register("Number", "Tensor")(lambda factor, x: x * factor)
scale.register("Number", "Number")(lambda factor, x: -1)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x + [x[1], 0.5], Tensor([3.0, 2.5])),  # noqa: RUF005
        (lambda x: (1, 2) * x, Tensor([1, 4])),
        (lambda x: (2 in x, 3 in x), (True, False)),
        (lambda x: ops.HyperMap()(ops.partial(scale, 2), (x, [(x, 5)])), (Tensor([2, 4]), [(Tensor([2, 4]), -1)])),
        (lambda x: ops.Map(ops.add)([x], [x]), [Tensor([2, 4])]),
        (lambda x: ops.TensorShape()(x), Tensor([2])),
        (lambda x: mnp.sqrt(x * x) + mnp.linspace(0, 1, 2), Tensor([1.0, 3.0])),
        (lambda x: mnp.array([1, 2]), Tensor([1, 2], gm.int32)),
        (lambda x: mnp.zeros(1, mnp.float64), Tensor([0], gm.float64)),
        (lambda x: mnp.concatenate([x, x]).sum(), Tensor(6)),
    ],
)
def test_the_same_eagerly_and_in_a_graph(function, expected, described):
    x = Tensor([1, 2], const_arg=True)
    assert described(function(x)) == described(gm.jit(function, fullgraph=True)(x)) == described(expected)


def test_numpys_reductions_take_a_tensor():
    x = Tensor([[1, 2]])
    assert np.all(x == x) and np.sum(x, axis=1).tolist() == [3] and np.std(x) == 0.5 and np.max(x) == 2


def test_a_graph_looks_for_a_whole_tensor_in_a_sequence():
    x = Tensor([1, 2])
    assert gm.jit(lambda x, y: (x in (y, "a", x[:1]), x in [y, x + 0]))(x, x * x) == (False, True)


def test_a_map_names_what_does_not_fit():
    with pytest.raises(ValueError, match="same length"):
        ops.HyperMap(ops.add)([1], [1, 2])
    with pytest.raises(TypeError, match=r"no version for \(int, str\)"):
        scale(1, "a")
