"""Values that the rules once got wrong. Each right one is NumPy's, or comes from calculus."""

import math
import tracemalloc

import numpy as np
import onnxruntime
import pytest
from graph_harness import assert_close, by_differences, by_loop
from scipy import special

import graphmagic as gm

A = np.array


def added_at(array, key):
    array = array.copy()
    np.add.at(array, key, True)
    return array


CASES = {
    "polyval of ints": (lambda a: np.polyval(A([1.0, 0, 0, 0, 0, 0, 0]), a), A([2020, 2])),
    "interp on a repeated knot": (lambda a: np.interp(a, A([0.0, 1, 1]), A([0.0, 5, 7])), A([0.5, 3.0, 1.0])),
    "interp before a NaN": (lambda a: np.interp(a, A([0.0, 1, 2]), A([np.nan, 5, 7])), A([-1.0, 1.5])),
    "interp of uint8": (lambda a: np.interp(A([0.5]), A([0, 1]), a), A([200, 100], np.uint8)),
    "searchsorted for NaN": (lambda a: np.searchsorted(a, a[::-1]), A([1.0, 2, np.nan])),
    "einsum that broadcasts": (lambda a: np.einsum("ij,ij->i", a, a[:, :1]), np.arange(6.0).reshape(2, 3)),
    "median of uint8": (lambda a: np.median(a), A([200, 220, 250], np.uint8)),
    "median with NaN": (lambda a: np.median(a), A([np.nan, 1, 2, 3, 4])),
    "convolve with infinity": (lambda a: np.convolve(a, A([np.inf, 1])), A([1.0, 2])),
    "linspace downwards in uint32": (lambda a: np.linspace(a[0], a[1], 3), A([9, 1], np.uint32)),
    "widest shifts": (lambda a: (a >> 31) + (a >> 40) + (a << 31), A([-5, 5], np.int32)),
    "unsigned shift": (lambda a: a >> 4, A([200, 17], np.uint8)),
    "adding flags under a mask": (lambda a: added_at(a, A([True, False, True])), A([False, False, True])),
    "sum of uint8": (lambda a: a.sum(), A([200, 255], np.uint8)),
    "sum and product past 2**53": (lambda a: a.sum() + a.prod(), A([2**62 + 1, 3])),
    "integer power": (lambda a: a**a, A([3, 39])),
    "division by 0 and -1": (lambda a: a // A([0, -1]) + a % A([0, -1]), A([7, -(2**63)])),
    "extremes with NaN": (lambda a: A([a.max(), a.argmin(), max(a), np.sort(a)[0]]), A([1.0, np.nan, 3, 0])),
}


@pytest.mark.parametrize("name", CASES)
def test_under_vmap_and_in_both_formats(name, tmp_path):
    function, x = CASES[name]
    with np.errstate(all="ignore"):
        expected = function(x)
        for suffix in "onnx", "mindir":
            gm.export(function, x, file_name=tmp_path / "f", file_format=suffix)
        session = onnxruntime.InferenceSession(tmp_path / "f.onnx")
        loaded = gm.nn.GraphCell(gm.load(tmp_path / "f.mindir"))(gm.Tensor(x))
        for found in gm.vmap(function)(x[None])[0], session.run(None, {"a": x})[0], loaded.asnumpy():
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (lambda x: np.logaddexp(x[0], x[1]), np.float32([-1e9, -1e9]), [0.5, 0.5]),
        (lambda x: np.logaddexp(x[0], x[1]), A([np.inf, 0]), [1, 0]),
        (lambda x: gm.ops.sigmoid(x), gm.Tensor([-np.inf, np.inf]), [0, 0]),
        (np.tanh, A([30.0, np.inf]), [4 * math.exp(-60), 0]),
        (lambda x: np.arctan2(x[0], x[1]), A([1e200, 1e200]), [5e-201, -5e-201]),
        (np.arccosh, A([1e200]), [1e-200]),
        (lambda x: np.hypot(x[0], x[1]), A([-np.inf, 1]), [-1, 0]),
        (lambda x: np.cumprod(x)[-1], A([1e-200, 1e-200]), [1e-200, 1e-200]),
        (lambda x: special.log_ndtr(x), A([-1e8]), [1e8]),
        (lambda x: special.dawsn(x), A([1e9]), [-5e-19]),
        (lambda x: special.betaln(x, 1.0), A([1e17]), [-1e-17]),
        (lambda x: special.logsumexp(x), A([-np.inf, 1e300]), [0, 1]),
    ],
)
def test_a_gradient_at_an_extreme(function, point, expected):
    with np.errstate(divide="raise", invalid="raise", over="raise"):
        np.testing.assert_allclose(gm.grad(function)(point), expected, 1e-12)


def test_the_mixed_derivative_of_a_power_at_exponent_zero():
    assert gm.grad(gm.grad(lambda x, y: x**y, 0), 1)(2.0, 0.0) == pytest.approx(0.5)


def test_int_under_vmap_refuses_what_does_not_fit():
    with pytest.raises(OverflowError, match="64 bits"):
        gm.vmap(lambda x: int(x))(A([1.0, np.nan]))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.linalg.slogdet(a)[1],
        lambda a: np.linalg.solve(a, [1.0, 2.0]),
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: special.logsumexp(a, axis=0, b=a) + special.softmax(a, axis=1)[0] * special.log_softmax(a)[1],
        lambda a: special.gammaln(a) * special.expit(a) + math.lgamma(a[0, 0]),
        lambda a: np.vstack((a, a))[A([True, False, True, False]), A([0, 1])],
    ],
)
def test_the_parts_of_a_likelihood(function):
    x = A([[1.0, 2], [0.5, 5]])
    assert_close(gm.grad(function)(x), by_differences(lambda a: np.sum(function(a)), [x], 0), 1e-6)


def variances(p, r):
    s = np.ones(len(r))
    for t in range(1, len(r)):
        s[t] = p[0] + p[1] * r[t - 1] ** 2 + p[2] * s[t - 1]
    return np.sum(np.log(s) + r**2 / s)


def two_regimes(p, r):
    s = np.ones(len(r))
    for t in range(2, len(s)):
        if r[t] > 0:
            s[t] = p[0] * s[t - 1] + p[1] * np.sin(s[t - 2])
        else:
            s[t - 1] += p[2] * np.tanh(s[t - 1])
    return s.sum()


def rows(p, r):
    path, total = np.ones((len(r), 2)), 0.0
    for t in range(1, len(r)):
        earlier = path[t - 1]
        path[t] = np.tanh(earlier[::-1] * p[:2] + r[t])
        total += earlier[0] * p[2]
    return total


def table(p, r):
    best = np.zeros((len(r), 4))
    for i in range(1, len(r)):
        for j in range(1, 4):
            best[i, j] = np.tanh(p[0] * best[i - 1, j] + p[1] * best[i, j - 1] ** 2 + p[2] * r[i])
    return best.sum()


@pytest.mark.parametrize("function", [variances, two_regimes, rows, table])
def test_a_loop_that_fills_an_array(function):
    p, r = A([0.1, 0.2, 0.7]), np.random.default_rng(0).normal(size=2000)
    slope = gm.grad(function)
    for size in 40, 41, 42:  # The third graph serves every size.
        expected = by_differences(function, [p, r[:size]], 0)
        assert_close(slope(p, r[:size]), expected, 1e-6)
    tracemalloc.start()
    slope(p, r)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(r) ** 2 * 8 / 4
    assert_close(gm.jacfwd(function)(p, r[:42]), expected, 1e-6)


def test_such_a_loop_to_second_order_and_under_vmap():
    p, r = A([0.1, 0.2, 0.7]), np.random.default_rng(0).normal(size=(2, 40))
    slope = gm.grad(two_regimes)
    assert_close(gm.vmap(slope, (None, 0))(p, r), by_loop(slope, [p, r], [None, 0]))
    assert_close(gm.grad(slope)(p, r[0]), by_differences(lambda p: slope(p, r[0]).sum(), [p], 0), 1e-5)
