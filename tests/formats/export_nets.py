"""Cells that are exported, each with its inputs. fixtures/graphmagic holds what an earlier release wrote for them."""

import numpy as np

import graphmagic
from graphmagic import Parameter, Tensor, mutable, nn, ops


def floats(*values):
    return Tensor(np.array(values, np.float32))


def ramp(*shape):
    return Tensor(np.sin(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape))


class Arithmetic(nn.Cell):
    def construct(self, x, y):
        return ops.tanh(x * y + 1) / 2 - y.abs(), x.sum(1)


class Perceptron(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first = nn.Dense(4, 8, weight_init=ramp(8, 4), bias_init=ramp(8))
        self.second = nn.Dense(8, 2, weight_init=ramp(2, 8), bias_init=ramp(2))
        self.relu = nn.ReLU()

    def construct(self, x):
        return ops.softmax(self.second(self.relu(self.first(x))))


class Branch(nn.Cell):
    def construct(self, x, y):
        if x.sum() > y.sum():
            return x * 2
        return y - x


class Loop(nn.Cell):
    def construct(self, x, limit):
        while x < limit:
            x = x * 2 + 1
        return x - limit


class Recurrent(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = Parameter(ramp(3, 3), name="weight")
        self.start = Parameter(ramp(3), name="start", requires_grad=False)

    def construct(self, rows):
        state = self.start * 1
        for i in range(rows.shape[0]):
            state = ops.tanh(ops.matmul(self.weight, state) + rows[i])
        return state


def power(x, n):
    if n == 0:
        return ops.ones_like(x)
    return x * power(x, n - 1)


class Recursion(nn.Cell):
    def construct(self, x, n):
        return power(x, n)


class Counter(nn.Cell):
    def __init__(self):
        super().__init__()
        self.calls = Parameter(Tensor(0), name="calls", requires_grad=False)
        self.total = Parameter(floats(0, 0), name="total")
        self.scale = Parameter(floats(2, 3), name="scale")

    def construct(self, x):
        before = self.total * self.scale
        self.calls += 1
        if x.sum() > 0:
            self.total += x
        return before + self.total, self.calls * 1


class Ends(nn.Cell):
    def construct(self, numbers):
        if len(numbers) > 1:
            return numbers[0] + numbers[len(numbers) - 1]
        return numbers[0]


class Horner(nn.Cell):
    def construct(self, terms):
        total = terms[0]
        for term in terms[1:]:
            total = total * 2 + term
        return total / len(terms)


class Scaled(nn.Cell):
    def construct(self, pair, count):
        total = pair[0]
        for _ in range(count):
            total = total * pair[1]
        return total


class Slope(nn.Cell):
    def __init__(self):
        super().__init__()
        self.net = Perceptron()

    def first(self, x):
        return self.net(x)[:, 0].sum()

    def construct(self, x):
        return graphmagic.grad(self.first)(x)


def rows_of(width):
    return Tensor(shape=[None, width], dtype=graphmagic.float32)


# Each has a class, the inputs that it is run on, and those that it is exported with if they differ.
NETS = {
    "arithmetic": (Arithmetic, (ramp(2, 3), ramp(2, 3) - 0.5), None),
    "perceptron": (Perceptron, (ramp(5, 4),), None),
    "dynamic_batch": (Perceptron, (ramp(7, 4),), (rows_of(4),)),
    "branch": (Branch, (floats(1, 2, 3), floats(3, 0, 1)), None),
    "loop": (Loop, (floats(1), floats(100)), None),
    "recurrent": (Recurrent, (ramp(6, 3),), (rows_of(3),)),
    "gradient": (Slope, (ramp(5, 4),), (rows_of(4),)),
    "tuple_and_number": (Scaled, (mutable((floats(1, 2), floats(2, 3))), mutable(3)), None),
    "sequence": (Ends, (mutable((2, 9, 5), dynamic_len=True),), (mutable((2, 3), dynamic_len=True),)),
    "tensor_sequence": (
        Horner,
        (mutable((floats(1, 2), floats(3, 4), floats(5, 7)), dynamic_len=True),),
        (mutable((floats(1, 2), floats(3, 4)), dynamic_len=True),),
    ),
    "recursion": (Recursion, (floats(2, 3), Tensor(4)), None),
    "counter": (Counter, (floats(1, 2),), None),
}
NOT_IN_ONNX = {"recursion", "counter"}


def export(name, folder, file_format):
    """Return the file, the inputs to run it on, and what the Cell itself gives for them."""
    cls, inputs, declared = NETS[name]
    net = cls()
    graphmagic.export(net, *(declared or inputs), file_name=folder / name, file_format=file_format)
    return folder / f"{name}.{file_format.lower()}", inputs, net(*inputs)
