"""Run by MindSpore's own Python: `python write_with_mindspore.py FOLDER` writes more of fixtures/mindspore.

Each NAME.mindir comes with a NAME.npz of its inputs (`in0`, ...) and of the results that MindSpore gave (`out0`, ...).
"""

import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, mutable, nn, ops
from run_in_mindspore import leaves

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return Tensor(RANDOM.standard_normal(shape).astype(np.float32))


class Function(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *inputs):
        return self.function(*inputs)


def elementwise(x):
    p = x.abs() + 1
    powers = -x, ops.exp(x), ops.log(p), ops.sqrt(p), ops.rsqrt(p), ops.square(x), x**2, 2**x, p**x, ops.log1p(p)
    quotients = 1 / p, 1 - x, x // 2, x % 2, x / p, x // p, x % p, ops.floor(x), ops.round(x), ops.sign(x)
    choices = ops.maximum(x, p), ops.clamp(x, 0.0, 1.0), ops.where(x > 0, x, p), x.astype(ms.int32)
    tests = x == 1, x != 1, x >= 0, x <= 0, ops.logical_not(x > 0), (x > 0) & (x < 1), ops.isnan(x)
    smooth = ops.sin(x), ops.sigmoid(x), ops.erf(x * 2), ops.gelu(x), ops.softmax(x), ops.log_softmax(x), ops.silu(x)
    return powers, quotients, choices, tests, smooth, ops.leaky_relu(x), ops.relu6(x), ops.softplus(x), ops.elu(x)


def reductions(x):
    extremes = x.max(), x.min(axis=0), ops.amax(x, 1), ops.max(x, 1), x.argmax(1), x.argmin()
    sums = x.mean(), x.mean(1), x.prod(), ops.ReduceSum(True)(x, 0), ops.cumsum(x, 1), x.var(), x.std()
    return extremes, sums, ops.any(x > 0), ops.all(x > 0, 1)


def shapes(x, i):
    picked = x[0], x[:, 1:], x[..., None], x[0, 1], x[::-1], x[i], ops.gather(x, i, 1), ops.gather_nd(x, i[None])
    joined = ops.concat((x, x), 1), ops.stack([x, x]), ops.split(x, 1), ops.unstack(x), ops.tile(x, (2, 1))
    moved = x.reshape(3, 2), x.T, ops.expand_dims(x, 0).squeeze(), ops.flatten(x), ops.broadcast_to(x, (2, 2, 3))
    return picked, joined, moved, x @ x.T, ops.matmul(x[None], x.T), ops.nonzero(x > 0)


def assignment(x, i):
    a, b, c = x * 1, x * 2, x + 1
    a[0] = 1.0
    a[:, 1] = x[:, 2]
    b[i] = 3.0
    c[c > 1] = 0.0
    return a, b, c


def dynamic_shape(x):
    rows = x.shape[0]
    return x.reshape(rows * 3), x.sum(0) / rows, ops.ones((rows, 2), ms.float32), x[1:], x[rows - 1], ops.arange(rows)


def dynamic_rank(x):
    return ops.relu(x).sum()


def numbers(x, count, factor):
    i = 0
    while i < count:
        x = x * factor + i
        i += 1
    return x, count * 2, factor / 2, count // 2, count % 2, -count, count > 1 and factor < 3, not count


def sequence(items):
    total, i = items[0], 1
    while i < len(items):
        total = total + items[i]
        i += 1
    return total


def jumps(x, n):
    i = Tensor(0)
    while i < n:
        j = Tensor(0)
        while j < i:
            j = j + 1
            if j == 2:
                continue
            x = x + 1
            if x.sum() > 20:
                break
        if x.sum() > 100:
            return x * 3
        i = i + 1
    k = 0
    while k < n:
        x = x * 0.5
        k += 1
    return x


def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


class Stateful(nn.Cell):
    def __init__(self):
        super().__init__()
        self.p, self.q = Parameter(normal(2), name="p"), Parameter(normal(2), name="q")

    def construct(self, x):
        before = self.p * 1
        if x.sum() > 0:
            self.p += x
        else:
            ops.assign(self.q, x)
        i = Tensor(0)
        while i < 3:
            ops.assign_add(self.q, x)
            i += 1
        return before + self.p + self.q


def write(name, net, *inputs, declared=None, runs=True):
    path = Path(sys.argv[1], name)
    net = net if isinstance(net, nn.Cell) else Function(net)
    ms.export(net, *(declared or inputs), file_name=str(path), file_format="MINDIR")
    path.with_suffix(".mindir").chmod(0o644)
    if runs:
        arrays = {
            f"in{place}": np.array(leaves(x)) if isinstance(x, tuple) else leaves(x)[0]
            for place, x in enumerate(inputs)
        }
        np.savez(path, **arrays, **{f"out{place}": x for place, x in enumerate(leaves(net(*inputs)))})


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE)
    write("elementwise", elementwise, normal(2, 3))
    write("reductions", reductions, normal(2, 3))
    write("shapes", shapes, normal(2, 3), Tensor([1, 0]))
    write("assignment", assignment, normal(2, 3), Tensor([1]))
    write("dynamic_shape", dynamic_shape, normal(4, 3), declared=[Tensor(shape=[None, 3], dtype=ms.float32)])
    write("dynamic_rank", dynamic_rank, normal(4, 3), declared=[Tensor(shape=None, dtype=ms.float32)])
    write("numbers", numbers, normal(2), mutable(3), mutable(1.5))
    write("sequence", sequence, mutable((normal(2), normal(2), normal(2)), dynamic_len=True))
    write("stateful", Stateful(), Tensor([1.0, 2.0]))
    layers = nn.Flatten(), nn.Dense(6, 4), nn.LayerNorm((4,)), nn.Tanh(), nn.Dense(4, 3), nn.Sigmoid(), nn.Softmax()
    write("layers", nn.SequentialCell(*layers), normal(2, 2, 3))
    first, second = nn.Conv2d(2, 3, 3, stride=2), nn.Conv2d(3, 2, (2, 3), pad_mode="pad", padding=2, dilation=2)
    write("convolution", nn.SequentialCell(first, nn.BatchNorm2d(3), second, nn.MaxPool2d(2, 2)), normal(2, 2, 8, 7))
    # The tests work these two out in Python.
    write("jumps", jumps, Tensor([1.0, 2.0]), Tensor(6), runs=False)
    write("fibonacci", fibonacci, Tensor(10), runs=False)
