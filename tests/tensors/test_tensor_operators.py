"""Every operator in the table: against NumPy, in a graph, and under grad and vmap."""

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Tensor, ops
from graphmagic.tensors.table import CLASSES, FUNCTIONS

A, B = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 4))
WHOLE, ROWS, POINTS = np.array([[3, 1, 3], [0, 1, 2]]), np.array([2, 0, 2]), np.array([[0, 1], [2, 3], [0, 1]])
MASK, POWERS = A > 0.5, np.exp(A)
SOFTMAX, C = POWERS / POWERS.sum(-1, keepdims=True), A - 0.5


def placed(base, key, values, add=False):
    result = base.copy()
    np.add.at(result, key, values) if add else result.__setitem__(key, values)
    return result


UNARY = """negative positive abs square sign isnan isinf isfinite sqrt reciprocal exp expm1 log log1p log2
log10 sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh floor ceil round sum prod mean
var std amax amin argmax argmin cumsum ravel transpose tril triu zeros_like ones_like shape size"""
BINARY = """add subtract multiply divide floor_divide remainder fmod pow maximum minimum atan2 logaddexp equal
not_equal less less_equal greater greater_equal"""
LOGICAL = """bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor"""

# A name, the arguments, and the expected result.
CASES = [
    *((name, (A,), getattr(np, name)(A)) for name in UNARY.split()),
    *((name, (A, B), getattr(np, name)(A, B)) for name in BINARY.split()),
    *((name, (MASK, B > 0.5), getattr(np, name)(MASK, B > 0.5)) for name in LOGICAL.split()),
    ("arccosh", (A + 1,), np.arccosh(A + 1)),
    ("invert", (WHOLE,), ~WHOLE),
    ("dyn_shape", (A,), np.array(A.shape)),
    *((name, (A[None, None], np.float32([[[[2]]]])), 2 * A[None, None]) for name in ("conv2d", "Conv2D")),
    ("max_pool2d", (A[None, None], A.shape), A.max(keepdims=True)[None, None]),
    ("avg_pool2d", (A[None, None], A.shape), A.mean(keepdims=True)[None, None]),
    ("MaxPool", (A[None, None],), np.maximum(A[:-1], A[1:])[None, None]),
    ("AvgPool", (A[None, None],), (A[:-1] + A[1:])[None, None] / 2),
    ("logical_not", (MASK,), ~MASK),
    ("rsqrt", (A,), A**-0.5),
    ("cast", (A * 9, gm.int32), (A * 9).astype("int32")),
    ("identity", (A,), A),
    ("stop_gradient", (WHOLE,), WHOLE),
    ("addn", ([A, B, A],), A + B + A),
    ("where", (MASK, A, 2), np.where(MASK, A, 2)),
    ("masked_fill", (A, MASK, 2), np.where(MASK, 2, A)),
    ("clamp", (A, 0.3, 0.6), A.clip(0.3, 0.6)),
    ("matmul", (A, B.T), A @ B.T),
    ("dot", (A, B.T), A @ B.T),
    ("outer", (A[0], B[0]), np.outer(A[0], B[0])),
    ("einsum", ("ij,kj->ik", A, B), A @ B.T),
    ("reduce_sum", (A, (0,), True), A.sum(0, keepdims=True)),
    ("any", (C, 1), np.ones(3, bool)),
    ("all", (MASK,), np.False_),
    ("max", (A, 1), (A.max(1), A.argmax(1))),
    ("min", (A, 0), (A.min(0), A.argmin(0))),
    ("logsumexp", (A, 1), np.log(POWERS.sum(1))),
    ("norm", (A,), np.linalg.norm(A)),
    ("argsort", (WHOLE, -1, True), np.array([[0, 2, 1], [2, 1, 0]])),
    ("sort", (A,), (np.sort(A), np.argsort(A))),
    ("rank", (A,), 2),
    ("dtype", (A,), A.dtype),
    ("reshape", (A, (2, -1)), A.reshape(2, 6)),
    ("flatten", (A.reshape(3, 2, 2),), A),
    ("expand_dims", (A, 1), A[:, None]),
    ("squeeze", (A[None],), A),
    ("swapaxes", (A, 0, 1), A.T),
    ("broadcast_to", (A, (2, -1, 4)), np.stack([A, A])),
    ("tile", (A, (2, 1)), np.tile(A, (2, 1))),
    ("repeat_interleave", (A, 2, 0), A.repeat(2, 0)),
    ("concat", ((A, B), 1), np.hstack([A, B])),
    ("stack", ([A, B], -1), np.dstack([A, B])),
    ("unstack", (A,), tuple(A)),
    ("split", (A, 3, 1), (A[:, :3], A[:, 3:])),
    ("chunk", (A, 2), (A[:2], A[2:])),
    ("flip", (A, (1,)), A[:, ::-1]),
    ("roll", (A, 1, 0), np.roll(A, 1, 0)),
    ("gather", (A, ROWS, 1), A[:, ROWS]),
    ("index_select", (A, 0, ROWS), A[ROWS]),
    ("gather_nd", (A, POINTS), A[*POINTS.T]),
    ("gather_nd", (A, ROWS[:, None]), A[ROWS]),
    ("gather_elements", (A, 1, ROWS[:, None]), A[range(3), ROWS][:, None]),
    ("scatter", (A, 1, ROWS[:, None], B[:, :1]), placed(A, (range(3), ROWS), B[:, 0])),
    ("tensor_scatter_update", (A, POINTS[:2], B[0, :2]), placed(A, (*POINTS[:2].T,), B[0, :2])),
    ("tensor_scatter_add", (A, POINTS, B[:, 0]), placed(A, (*POINTS.T,), B[:, 0], add=True)),
    ("scatter_nd", (POINTS, B[:, 0], (3, 4)), placed(A * 0, (*POINTS.T,), B[:, 0], add=True)),
    ("masked_select", (A, MASK), A[MASK]),
    ("nonzero", (WHOLE,), np.argwhere(WHOLE)),
    ("unique", (WHOLE,), (np.array([3, 1, 0, 2]), np.array([[0, 1, 0], [2, 1, 3]]))),
    ("unique", (ROWS[:0],), (ROWS[:0], ROWS[:0])),
    ("full", ((2,), 7), np.full(2, 7)),
    ("fill", (gm.float16, (2,), 7), np.full(2, 7, "float16")),
    ("zeros", ((2, 1),), np.zeros((2, 1), "float32")),
    ("ones", (2, gm.int8), np.ones(2, "int8")),
    ("full_like", (A, 2), A * 0 + 2),
    ("arange", (1, 7, 2), np.arange(1, 7, 2)),
    ("linspace", (0, 1, 3), np.array([0, 0.5, 1], "float32")),
    ("eye", (2,), np.eye(2, dtype="float32")),
    ("one_hot", (ROWS, 3), np.eye(3, dtype=int)[ROWS]),
    ("relu", (C,), C.clip(0)),
    ("relu6", (C * 30,), (C * 30).clip(0, 6)),
    ("leaky_relu", (C,), np.maximum(C, C / 5)),
    ("elu", (C,), np.where(C > 0, C, np.exp(C) - 1)),
    ("softplus", (A,), np.log(1 + POWERS)),
    ("sigmoid", (A,), POWERS / (1 + POWERS)),
    ("silu", (A,), A * POWERS / (1 + POWERS)),
    ("gelu", (A,), A / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (A + 0.044715 * A**3)))),
    ("softmax", (A,), SOFTMAX),
    ("log_softmax", (A,), np.log(SOFTMAX)),
    ("bias_add", (A, B[0]), A + B[0]),
    ("dense", (A, B, B[:, 0]), A @ B.T + B[:, 0]),
    ("mse_loss", (A, B), ((A - B) ** 2).mean()),
    ("l1_loss", (A, B, "none"), abs(A - B)),
    ("cross_entropy", (A, ROWS), -np.log(SOFTMAX[range(3), ROWS]).mean()),
    ("cross_entropy", (A, B), -(np.log(SOFTMAX) * B).sum(1).mean()),
    ("MatMul", (A, B), A @ B.T),
    ("Argmax", (A,), A.argmax(-1).astype("int32")),
    ("Argmin", (A,), A.argmin(-1).astype("int32")),
    ("Split", (A,), (A[:, :2], A[:, 2:])),
    ("FillV2", (np.array([2, 1]), np.array(3)), np.full((2, 1), 3)),
]
OPTIONS = {
    "Conv2D": {"out_channel": 1, "kernel_size": 1},
    "MaxPool": {"kernel_size": (2, 1)},
    "AvgPool": {"kernel_size": (2, 1)},
    "MatMul": {"transpose_b": True},
    "Split": {"axis": 1, "output_num": 2},
}
DIFFERENTIABLE = [
    case
    for case in CASES
    if getattr(case[1][0], "dtype", None) == np.float64 and getattr(case[2], "dtype", None) == np.float64
]


def each_of(cases):
    return pytest.mark.parametrize(("name", "arguments", "expected"), cases, ids=[case[0] for case in cases])


def as_tensors(value):
    if isinstance(value, tuple | list):
        return type(value)(map(as_tensors, value))
    return Tensor(value) if isinstance(value, np.ndarray) else value


def operator_named(name):
    return FUNCTIONS.get(name) or CLASSES[name](**OPTIONS.get(name, {}))


def apply(function, arguments):
    return function(*arguments)


def test_every_operator_has_a_case():
    computes = {each.operator for each in FUNCTIONS.values()} | {each.compute for each in CLASSES.values()}
    covered = {FUNCTIONS[name].operator if name in FUNCTIONS else CLASSES[name].compute for name, *_ in CASES}
    assert [each.__name__ for each in computes - covered] == []


@each_of(CASES)
def test_values_eagerly_and_in_a_graph(name, arguments, expected, described):
    result = apply(operator_named(name), as_tensors(arguments))
    if name in ("shape", "size", "rank", "dtype"):
        assert result == expected
    else:
        for found, wanted in zip(
            *(each if type(each) is tuple else (each,) for each in (result, expected)), strict=True
        ):
            np.testing.assert_allclose(found.asnumpy(), wanted, rtol=1e-12, strict=True)
    assert described(gm.jit(apply, fullgraph=True)(operator_named(name), as_tensors(arguments))) == described(result)


@each_of(DIFFERENTIABLE)
def test_gradient_and_batching(name, arguments, expected):
    operator, (x, *others) = operator_named(name), as_tensors(arguments)
    weights = Tensor(np.random.default_rng(1).normal(size=np.shape(expected)))

    def weighted(x):
        return (operator(x, *others) * weights).sum()

    direction = Tensor(np.random.default_rng(2).normal(size=x.shape)) * 1e-7
    change = (weighted(x + direction) - weighted(x - direction)) / 2
    np.testing.assert_allclose((gm.grad(weighted)(x) * direction).sum(), change, rtol=1e-4, atol=1e-13)
    batch = ops.stack([x, x * 1.01])
    np.testing.assert_allclose(gm.vmap(weighted)(batch), [weighted(each).item() for each in batch], rtol=1e-10)


def test_the_three_forms_agree():
    x = Tensor(A)
    assert ops.mean(x, 1, True).tolist() == ops.ReduceMean(True)(x, 1).tolist() == x.mean(1, True).tolist()
    assert ops.Add()(2, 3).tolist() == 5 and (A + x).tolist() == (x + x).tolist()


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize("run", [apply, gm.jit(apply)])
def test_gather_nd_refuses_an_index_out_of_range(run, index):
    with pytest.raises(IndexError):
        run(ops.gather_nd, (Tensor(A), Tensor([[index]])))
