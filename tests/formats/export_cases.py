"""NumPy functions that must mean the same in a file, each with its arguments."""

import math

import numpy as np

_random = np.random.default_rng(5)
X = _random.standard_normal((3, 4)).astype(np.float32)
Y = _random.standard_normal((3, 4)).astype(np.float32)
CUBE = _random.standard_normal((2, 3, 4)).astype(np.float32)
WHOLE = np.array([[7, -7, 0, 12], [-3, 5, 100, -64], [1, 2, 3, 4]])
DIVISORS = np.array([2, -2, 3, -5])
PICKS = np.array([2, -1, 0, 2])


def arithmetic(x, y):
    return x + y, x - 1, 2 * x, x / y, -x, +x, abs(x), x**2, abs(x) ** y, 1 / x, x // y, x % y, np.fmod(x, y)


def whole_numbers(a, b):
    return a + b, a * b, a // b, a % b, np.fmod(a, b), a / b, a**2, -a, abs(a), np.sign(a), np.maximum(a, b), a + 0.5


def bits(a, b):
    return a & b, a | b, a ^ b, ~a, a << 2, a >> 1


def powers_and_logarithms(x, y):
    p = abs(x)
    roots = np.sqrt(p), np.cbrt(x), np.square(x), np.reciprocal(x), np.hypot(x, y), np.float_power(p, y)
    logs = np.log(p), np.log2(p), np.log10(p), np.log1p(p), np.logaddexp(x, y)
    return roots, logs, np.exp(x), np.exp2(x), np.expm1(x), np.logaddexp2(x, y)


def trigonometry(x, y):
    unit = np.tanh(x)
    circular = np.sin(x), np.cos(x), np.tan(x), np.arcsin(unit), np.arccos(unit), np.arctan(x), np.arctan2(x, y)
    hyperbolic = np.sinh(x), np.cosh(x), np.arcsinh(x), np.arccosh(abs(x) + 1), np.arctanh(unit)
    return circular, hyperbolic, np.deg2rad(x), np.radians(x), np.rad2deg(x), np.degrees(x)


def rounding_and_signs(x, y):
    rounded = np.floor(x), np.ceil(x), np.trunc(x), np.rint(x * 3), np.round(x, 2), np.round(x * 100, -1)
    signs = np.sign(x), np.copysign(x, y), np.signbit(x), np.fabs(x), np.heaviside(x, 0.5)
    return rounded, signs, np.maximum(x, y), np.minimum(x, 0), np.fmax(x, y), np.fmin(x, y), np.clip(x, -0.5, 0.5)


def comparisons(x, y):
    a, b = x > 0, y <= 0
    logic = a & b, a | b, a ^ b, ~a, np.logical_and(x, y), np.logical_not(x), a + b, a * b, a > b, a == b
    special = np.where(a, np.inf, np.where(b, np.nan, x))
    return x == y, x != y, x < y, x >= y, logic, np.isnan(special), np.isinf(special), np.isfinite(special)


def selection(x, y):
    return np.where(x > 0, x, 0), np.where(x[0] > 0, y, x[:, :1]), np.where(x > 0, y > 0, y < 1), np.where(x, 1, 2)


def casts(x, a):
    return x.astype(np.int32), x.astype(bool), a.astype(np.float32), (x > 0).astype(np.int8), x + a, x.astype(float)


def reductions(x):
    whole = x.sum(), x.mean(), x.max(), x.min(), x.prod(), x.var(), x.std(ddof=1), np.linalg.norm(x)
    along = x.sum(0), x.mean(axis=(0, 2)), x.max(axis=-1, keepdims=True), x.min(1), np.ptp(x, axis=0)
    flags = (x > 1).any(), (x > -1).all(axis=1), (x > 0).sum(), (x > 0).max(0), np.count_nonzero(x > 0, axis=1)
    return whole, along, flags


def positions(x):
    return x.argmax(), x.argmin(1), x.argmax(axis=0, keepdims=True), x.cumsum(), x.cumsum(1), np.sort(x), x.argsort(0)


def products(x, y, cube):
    return x @ y.T, x[0] @ y[0], x @ y[0], x[:, 0] @ y, cube @ x.T, np.dot(x, y.T), np.outer(x[0], y[1])


def contractions(x, cube):
    return np.einsum("ij,bij->b", x, cube), np.tensordot(cube, x), np.trace(x), np.triu(x), np.diag(x[0])


def signals(x):
    row, edges = x[0], np.sort(x[1])
    searched = np.searchsorted(edges, x), np.interp(row, edges, x[2]), np.median(x, axis=1)
    return searched, np.convolve(row, x[1, :2]), np.polyval(row, x), np.kron(x, x[:2]), np.divmod(x, 0.3), np.sinc(x)


def shapes(x, cube):
    moved = x.T, cube.transpose(1, 0, 2), np.swapaxes(cube, 0, 2), np.moveaxis(cube, 0, -1), np.flip(x, 1)
    spread = np.expand_dims(x, (0, 3)), np.squeeze(x[:, None], 1), np.broadcast_to(x[0], (2, 4)), x.copy()
    return x.reshape(-1, 2), x.ravel(), x.reshape(x.shape[1], x.shape[0]), moved, spread


def joins(x, y):
    joined = np.concatenate((x, y), axis=1), np.stack([x, y], axis=-1), np.vstack((x, y)), np.hstack((x[0], y[0]))
    return joined, np.tile(x, (2, 1)), np.repeat(x, 2, axis=0), np.roll(x, 1, axis=1), np.diff(x), np.pad(x, 1)


def creation(x):
    filled = np.zeros(x.shape), np.ones_like(x), np.full((2, x.shape[0]), x[0, 0]), np.array([x[0, 0], x[1, 1]])
    return filled, np.arange(x.shape[0]), np.arange(0.5, x.shape[1], 1.5), np.eye(x.shape[0]), np.linspace(0, 1, x.size)


def slices(x):
    forward = x[1], x[-1, -2], x[:, 1:], x[..., ::2], x[1:-1, None, -3:9], x[5:], x[0, :, 1]
    return forward, x[::-1], x[:, 2:0:-1], x[..., -9::-1], x[..., -1:-9:-2], x[: x.shape[0] - 1]


def picking(x, picks):
    separated = x[0, :, picks], x[picks % 2, :, picks], x[:, picks, picks], x[:, picks[:, None], picks]
    return x[:, picks], x[..., picks], x[[1, 0]], np.take(x, picks, axis=2), x[:, picks[1]], separated


def masks(x):
    return (
        x[x > 0],
        x[x[:, 0] > 0],
        x[:, x[0] > 0],
        np.nonzero(x > 0),
        np.argwhere(x > 0),
        np.flatnonzero(x > 0),
    )


def nothing_picked(x):
    y = x.copy()
    y[x > 99] = x[x > 99]
    return x[x > 99], x[x[:, 0] > 99].sum(0), y


def assignment(x, picks):
    a, b, c, d = x.copy(), x.copy(), x.copy(), x.copy()
    a[0] = 1
    a[-1, picks[0]] = x[0, 0]
    b[:, 1:3] = x[:, :2]
    b[::-2, 0] += 5
    c[c > 0] = 0
    c[picks[1:3]] = x[0]
    d[d < 0] = -d[d < 0]
    d[...] = d * 2
    return a, b, c, d


def python_numbers(x):
    n, first = x.shape[0], float(x[0, 0])
    numbers = n // 2, n % 2, n / 2, -n, n**2, max(n, 2), min(first, 0.0), abs(first), not n, n > first
    return numbers, math.sqrt(n), math.floor(first), round(first), math.log(n, 2), math.atan2(first, n), int(x[0, 1])


def branches(x, y):
    if x.sum() > y.sum():
        z = x * 2
    elif x[0, 0] > 0:
        z = y - x
    else:
        return x + 100
    return z + 1


def counted_loop(x):
    total = np.zeros_like(x[0])
    for i in range(x.shape[0]):
        total = total * 0.5 + x[i]
    return total


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def nested_loops(x):
    out = np.zeros_like(x)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] < -1:
                break
            if j == i:
                continue
            out[i, j] = x[i, j] + out[i, j - 1]
    return out


def growing(x):
    while x.shape[0] < 10:
        x = np.concatenate((x, x + 1))
    return x


def with_missing_operations(x, step):
    """It is here because pytest rewrites the `assert` statements of a test file."""
    assert x.sum() < 100
    y = np.spacing(x) + 1
    for _ in range(step):
        y = np.nextafter(y, x)
    return y[::step]


CASES = {
    arithmetic: (X, Y),
    whole_numbers: (WHOLE, DIVISORS),
    bits: (WHOLE, DIVISORS),
    powers_and_logarithms: (X, Y),
    trigonometry: (X, Y),
    rounding_and_signs: (X, Y),
    comparisons: (X, Y),
    selection: (X, Y),
    casts: (X, WHOLE),
    reductions: (CUBE,),
    positions: (X,),
    products: (X, Y, CUBE),
    contractions: (X, CUBE),
    signals: (X,),
    shapes: (X, CUBE),
    joins: (X, Y),
    creation: (X,),
    slices: (CUBE,),
    picking: (CUBE, PICKS),
    masks: (X,),
    nothing_picked: (X,),
    assignment: (X, PICKS),
    python_numbers: (X,),
    branches: (X, Y),
    counted_loop: (X,),
    collatz: (np.array(27),),
    nested_loops: (X,),
    growing: (X,),
}
