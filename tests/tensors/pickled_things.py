"""What the pickles in `fixtures` hold. To write those of a new format, run this file with the released package."""

import pickle
import sys
from pathlib import Path

import cloudpickle
import numpy as np

import graphmagic as gm
from graphmagic import Parameter, Tensor, nn


@gm.jit
def decorated(a):
    total = 0.0
    for x in a:
        total += x * x
    return total


def plain(a, by=2):
    return a * by + 1


def affine(x):
    return x * 3 + 1


class Holder:
    @gm.jit
    def method(self, a):
        return a * 5 + 1


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(2, 2, weight_init=Tensor([[1.0, 2.0], [3.0, 4.0]]), bias_init="ones")
        self.scale = Parameter(Tensor([2.0, 3.0]), name="scale")

    def construct(self, x):
        return self.dense(x) * self.scale


def _local():
    offset = 7

    @gm.jit(jit_level="O1")
    def shifted(a):
        return a * 2 + offset

    return shifted


def things():
    used = gm.jit(Net())
    used(Tensor([[1.0, 1.0]]))
    return {
        "decorated": decorated,
        "wrapped": gm.jit(plain, "O1"),
        "with_signature": gm.jit(affine, input_signature=Tensor(shape=[None], dtype=gm.float32)),
        "method": Holder().method,
        "tensor": Tensor(np.arange(6).reshape(2, 3), gm.int16),
        "parameter": Parameter(Tensor([1.5]), name="w", requires_grad=False),
        "cell": Net(),
        "jit_cell": used,
    }


if __name__ == "__main__":
    import pickled_things

    folder = Path(sys.argv[1])
    (folder / "by_name.pickle").write_bytes(pickle.dumps(pickled_things.things()))
    by_value = {"local": pickled_things._local(), "main": decorated}
    (folder / f"by_value.{sys.implementation.cache_tag}.pickle").write_bytes(cloudpickle.dumps(by_value))
