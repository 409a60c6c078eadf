"""Which cells the kernel leaves untouched."""

import ast
import math

import numpy as np
import pytest

from graphmagic.executor.screening import may_gain


def helper(x):
    return x


class Loud:
    def __getattribute__(self, name):
        raise AssertionError("screening ran the user's code")


NAMES = {"np": np, "math": math, "small": np.ones(5), "large": np.ones(10_000), "helper": helper, "loud": Loud()}
NAMES |= {"n": 3, "count": 10**6, "handlers": {"first": helper}}


@pytest.mark.parametrize(
    "cell",
    ["x = n + 1", "print(large.mean())", "small * 2 + small", "x = np.sort(large)[:5]", "x = math.sin(0.5) * 2"],
)
def test_a_cell_with_nothing_to_gain(cell):
    assert not may_gain(ast.parse(cell), NAMES)


@pytest.mark.parametrize(
    "cell",
    [
        "large * 2",
        "x = np.ones(count)\ny = x * x",
        "x = np.arange(0, 1, 1e-6) + 1",
        "x = np.ones(2**20) * 2",
        "x = np.load('file.npy') * 2",
        "small = large\nsmall + 1",
        "for i in range(n): pass",
        "[i for i in small]",
        "helper(1)",
        "handlers['first'](1)",
        "loud.run()",
    ],
)
def test_a_cell_that_may_gain(cell):
    assert may_gain(ast.parse(cell), NAMES)
