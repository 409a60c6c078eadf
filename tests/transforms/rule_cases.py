"""At least one call of each primitive that has a rule for grad or vmap."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy.special

from graphmagic.primitives.elementwise import Elementwise
from graphmagic.primitives.foreign import SPECIAL_FUNCTIONS, find_primitive
from graphmagic.primitives.scalar_functions import Conversion, ScalarFunction
from graphmagic.primitives.scalar_operators import Operator
from graphmagic.primitives.symbols import call
from graphmagic.primitives.table import PRIMITIVES


def F(*shape, low=-2.0, high=2.0):
    return lambda random: random.uniform(low, high, shape)[()]


def N(limit, *shape, low=0):
    return lambda random: random.integers(low, limit, shape)[()]


def B(*shape):
    return lambda random: (random.random(shape) < 0.5)[()]


def C(*shape):
    return lambda random: F(*shape)(random) + 1j * F(*shape)(random)


def same(value):
    return lambda random: value


def positive_definite(*shape):
    return lambda random: random.uniform(-0.4, 0.4, shape) + 2 * np.eye(shape[-1])


def rising(size):
    return lambda random: np.cumsum(random.uniform(0.3, 1, size)) - 1.5


@dataclass
class Case:
    name: str
    function: object
    makers: tuple
    static: bool = False  # It needs sizes that are known at compile time.
    fixed: tuple = ()  # Positions of the operands that cannot be batched.
    smooth: bool = True  # Finite differences see what the gradient does.


CASES = []


def case(name, function, *makers, **details):
    """`function` is a NumPy function, or the options of a direct call of the primitive."""
    if isinstance(function, dict):
        options, function = function, lambda *operands: call(name, *operands, **options)
    CASES.append(Case(name, function, makers, **details))


DOMAINS = {"arccosh": (1.2, 3), "acosh": (1.2, 3)}
EITHER_SIGN = "absolute fabs abs copysign sign arctan2 atan2 fmod remainder mod floor ceil trunc rint round modf frexp"
DOMAINS |= dict.fromkeys(EITHER_SIGN.split(), (-3, 3))
ON_INTEGERS = "bitwise_and bitwise_or bitwise_xor bitwise_count invert left_shift right_shift gcd lcm"
ON_INTEGERS = {*ON_INTEGERS.split(), "and", "or", "xor", "lshift", "rshift"}
WRITTEN_OUT = {"where", "astype", "ldexp", "isnat", "math.hypot", "math.log"}

for name, primitive in PRIMITIVES.items():
    short = name.split(".")[-1]
    low, high = DOMAINS.get(short, (0.15, 0.85))
    if name in WRITTEN_OUT or not (primitive.batch or primitive.gradient):
        continue
    if isinstance(primitive, Elementwise):
        shapes = [(2, 1, 3), (2, 3), ()][: primitive.ufunc.nin]
    elif isinstance(primitive, Operator | ScalarFunction | Conversion):
        shapes = [()] * len(primitive.signature.operands.partition("/")[0].split())
    else:
        continue
    makers = [N(6, *shape, low=1) if short in ON_INTEGERS else F(*shape, low=low, high=high) for shape in shapes]
    if isinstance(primitive, Conversion):
        makers = [N(9) if primitive.target.dtype.kind == "c" or name == "to.float64" else F(low=0, high=9)]
    is_smooth = name not in ("to.float16", "to.float32", "nextafter")
    case(name, {}, *makers, smooth=is_smooth, fixed=() if primitive.batch else (0,))

case("to.float", lambda x: call(float, x) * 3, F())
case("to.float64", lambda x: call(np.float64, call(float, x)), F())
case("to.complex", {}, N(4), N(4))
case("op.add", lambda a, b: call(bool, a) + call(bool, b), B(), B())
case("multiply", lambda x, a: call(float, x) * a.astype(np.float32), F(), F(3), smooth=False)
case("array_power", lambda x: x**3 + x**0 + 2.0**x, F(3))
case("multiply", lambda x: x * x, F(2, 3))
case("where", {}, B(2, 3), F(3), F(2, 1))
case("astype", lambda x: x.astype(np.float64), F(3))
case("as_element", {"dtype": np.dtype(float)}, F())
case("ldexp", {}, F(2, 3), N(4, 3))
case("heaviside", lambda y: np.heaviside(np.array([-1.0, 0.0, 1.0]), y), F(3))
case("stop_gradient", {}, F(3), smooth=False)
case("standing_for", {}, F(3), F(3), smooth=False)
case("erf", {}, F(2, 3))
case("erfc", {}, F(2, 3))
case("math.log", lambda x, base: call(math.log, x) + call(math.log, x, base), F(low=1), F(low=1.5))
case("math.hypot", {}, F(), F(), F())
case("choose", lambda test, a, b: call("choose", call(bool, test), a, b), B(), F(), F())
for name in "builtin.min", "builtin.max", "builtin.sum":
    case(name, {}, F(4))

for name in [
    "sum",
    "prod",
    "mean",
    "var",
    "std",
    "max",
    "min",
    "nansum",
    "ptp",
    "median",
    "any",
    "all",
    "count_nonzero",
]:
    for options in {}, {"axis": -2}, {"axis": (0, 2), "keepdims": True}:
        case(name, options, (B if name in ("any", "all", "count_nonzero") else F)(2, 3, 2))
case("var", {"ddof": 1, "axis": 0}, F(3, 2))
case("sum", {}, F())
case("prod", lambda x: np.prod(x * np.array([[1, 0, 1], [0, 0, 1.0]]), 1), F(2, 3))
for name in "argmax", "argmin":
    for options in {}, {"axis": 1}, {"keepdims": True}, {"axis": 0, "keepdims": True}:
        case(name, options, F(2, 3))
for name in "cumsum", "cumprod", "sort", "argsort":
    for options in {}, {"axis": 0}, {"axis": None}:
        case(name, options, F(2, 3))
for name in "cumprod", "prod":
    case(name, {"axis": 1}, same(np.array([[2.0, 0.0, 3.0], [0.0, 1.5, 0.0], [1.0, 2.0, 3.0]])))

case("dimension", lambda x: x * x.shape[0], F(3))
case("transpose", {}, F(2, 3, 1))
case("transpose", {"axes": (1, -1, 0)}, F(2, 3, 2))
case("reshape", lambda x: x.reshape(-1, 2), F(2, 3))
case("reshape", lambda x, n: x.reshape(n, -1), F(2, 3), same(np.int64(3)))
case("expand_dims", {"axis": (0, -1)}, F(2, 3))
case("broadcast_to", lambda x: np.broadcast_to(x, (2, 2, 3)), F(2, 1))
case("sum_to", lambda x: call("sum_to", x, (1, 3)), F(2, 3))
case("capacity", lambda x, n: x[: call("capacity", call(int, n))], F(4), same(np.int64(2)))
for name in [
    "copy",
    "ravel",
    "flatten",
    "flip",
    "flipud",
    "fliplr",
    "atleast_1d",
    "atleast_2d",
    "ascontiguousarray",
    "trace",
]:
    case(name, {}, F(2, 3))
case("atleast_2d", {}, F(3))
case("flip", {"axis": 1}, F(2, 3))
case("squeeze", {"axis": 1}, F(2, 1, 1))
case("squeeze", {}, F(1, 3, 1), static=True)
case("moveaxis", {"source": (0, 1), "destination": (-1, 0)}, F(2, 3, 1))
case("diagonal", {"offset": -1, "axis1": 2, "axis2": 0}, F(2, 2, 3))
case("roll", {}, F(2, 3), N(5, low=-5))
case("roll", lambda x: np.roll(x, (1, -1), axis=(0, 1)), F(2, 3))
for name in "real", "imag":
    case(name, {}, C(3))
    case(name, {}, F())
case("angle", {}, C(3))

case("concatenate", lambda a, b: np.concatenate([a, b, a], axis=-1), F(2, 3), F(2, 1))
case("concatenate", lambda a, b: np.concatenate((a, b), axis=None), F(2, 3), F(2))
case("concatenate", lambda a, b: np.concatenate(([b, 1.0], a)), F(3), F())
case("concatenate", {}, F(2, 3), static=True)
case("stack", lambda a, b: np.stack([a, b], axis=1), F(2, 3), F(2, 3))
case("stack", lambda a, b: np.stack((a, b)), F(), F())
for name in "vstack", "hstack", "dstack", "column_stack":
    for shape in (3,), (2, 3):
        case(name, lambda a, b, name=name: call(name, (a, b)), F(*shape), F(*shape))
case("append", {}, F(2, 2), F())

for name in "zeros", "ones", "eye", "identity":
    case(name, {}, same(np.int64(3)))
case("empty", lambda n: call(np.empty, (n, 2))[:0], same(np.int64(3)))
for name in "zeros_like", "ones_like":
    case(name, {}, F(2, 3))
case("empty_like", lambda x: np.empty_like(x)[:0], F(2, 3))
case("full", lambda x: call(np.full, (2, 3), x), F(3))
case("full_like", {}, F(2, 3), F())
case("array", lambda a, b: call(np.array, [[a, 1.0], [b, a]]), F(), F())
case("array", lambda a: call(np.array, (a, 2 * a)), F(3))
case("arange", lambda start, step: call(np.arange, start, start + 3.5 * step, step), F(), F(low=0.5))
case("arange", lambda start: call(np.arange, start, start + 3), N(9))
case("linspace", lambda a, b: call(np.linspace, a, b, 4), F(), F())
case("linspace", lambda a, b: call(np.linspace, a, b, 3, endpoint=False), F(2), F())

KEYS = [
    (lambda: (1, slice(None, None, -2)),),
    (lambda: (None, ..., 0),),
    (lambda i: i, N(3, low=-3)),
    (lambda i: (slice(1, None), i), N(2)),
    (lambda i: i, N(3, 4)),
    (lambda i, j: (i, j), N(3, 2, 1), N(2, 3)),
    (lambda i, j: (slice(None), i, j), N(2, 3), N(4)),
    (lambda i, j: (i, slice(None), j), N(3, 2), N(4, 2)),
    (lambda i, j: (None, i, ..., j), N(3), N(4, 2)),
    (lambda i: (..., i), N(4, 2, 2)),
    (lambda i: [i, 0, i], N(3)),
    (lambda i: (slice(None), slice(None), slice(i, i + 2)), N(3)),
    (lambda i: (np.array([True, False, True]), i), N(2)),
    (lambda i: (np.array([True, False, True]), i), N(2, 2)),
]
for key, *makers in KEYS:
    case("getitem", lambda x, *at, key=key: x[key(*at)], F(3, 2, 4), *makers)
    for name in "index_set", "index_add":
        case(name, lambda x, v, *at, key=key, name=name: call(name, x, key(*at), v), F(3, 2, 4), F(), *makers)
        case(
            name,
            lambda x, y, *at, key=key, name=name: call(name, x, key(*at), y[key(*at)]),
            F(3, 2, 4),
            F(3, 2, 4),
            *makers,
        )
case("getitem", {}, F(2, 3), B(2, 3), fixed=(1,))
case("index_set", {}, F(4), N(2, 5), F(5))
case("index_set", {}, F(2, 3), N(2), F(1, 1, 3))
for name in "index_set", "index_add":
    case(name, {}, F(4, 3), B(4), F(3))
case("unpackable", {"count": 2}, F(2, 3))
case("same_shape", {}, F(2, 3), F(2, 3))
case("require", lambda x: (call("require", call(bool, x < 9), x, error="ValueError", message="{}"), x)[1], F())

for left, right in [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3, 2)),
    ((2, 1, 2, 3), (2, 3, 1)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3,)),
]:
    case("matmul", {}, F(*left), F(*right))
    if len(left) < 2 or len(right) < 3 or np.lib.NumpyVersion(np.__version__) < "2.6.0.dev0":  # Which deprecates it.
        case("dot", {}, F(*left), F(*right))
case("dot", {}, F(), F(3))
case("outer", {}, F(2, 2), F(3))
case("inner", {}, F(2, 3), F(2, 3))
case("vdot", {}, F(2, 3), F(2, 3))
case("kron", {}, F(2, 2), F(3))
case("tensordot", {"axes": 1}, F(2, 3), F(3, 2))
case("tensordot", {"axes": ((0, 2), (1, 0))}, F(3, 2, 3), F(3, 3))
for subscripts, *shapes in [
    ("ij,jk", (2, 3), (3, 2)),
    ("ii->i", (3, 3)),
    ("bij,bjk,k->ib", (2, 2, 3), (2, 3, 3), (3,)),
    ("...i,...i->...", (2, 2, 3), (2, 3)),
    ("ij,k->kj", (2, 3), (2,)),
    ("ij,ij->i", (2, 3), (2, 1)),
    ("...i,...i", (1, 3), (2, 2, 3)),
]:
    case("einsum", lambda *arrays, text=subscripts: np.einsum(text, *arrays), *(F(*shape) for shape in shapes))

case("searchsorted", {"side": "right"}, rising(4), F(2, 2))
case("digitize", {}, F(3), rising(4), fixed=(1,))
case("bincount", lambda x, weights: np.bincount(x, weights, 4), N(4, 5), F(5))
case("diff", {"n": 2, "axis": 0}, F(4, 2))
case("round", {"decimals": 1}, F(3))
case("take", {}, F(2, 3), N(6, 2))
case("take", {"axis": 1}, F(2, 3), N(3, 2, 2))
case("repeat", lambda x: np.repeat(x, 2), F(2, 2))
case("repeat", lambda x: np.repeat(x, [2, 0, 1], axis=1), F(2, 3))
case("tile", lambda x: np.tile(x, (2, 1, 2)), F(2, 2))
case("tile", lambda x: np.tile(x, 2), F(2, 2))
case("pad", lambda x: np.pad(x, ((1, 0), (2, 1)), constant_values=3), F(2, 2))
for mode in "constant", "edge", "wrap", "reflect", "symmetric":
    case("pad", lambda x, mode=mode: np.pad(x, (1, 4), mode), F(3))
for name in "triu", "tril", "diag":
    case(name, {}, F(3))
    case(name, lambda x, name=name: call(name, x, -1), F(3, 3))
case("diag", lambda x: np.diag(x, 1), F(2))
case("interp", {}, F(5), rising(4), F(4))
for name in "convolve", "correlate":
    for mode in "full", "same", "valid":
        for sizes in (5, 2), (2, 5), (3, 4):
            case(name, {"mode": mode}, *map(F, sizes))
case("polyval", {}, F(4), F(2, 2))
case("sinc", lambda x: np.sinc(x * np.array([1, 1e-3, 0])), F(3))
case("array_equal", {}, N(2, 1), N(2, 1))
for order in None, 1, 3, 0, np.inf, -np.inf:
    case("norm", {"ord": order, "axis": 1}, F(2, 3))
for order in None, "fro", 1, -1, np.inf:
    case("norm", {"ord": order, "keepdims": True}, F(2, 3))

for name in "inv", "det", "cholesky", "log_determinant", "determinant_sign":
    for shape in (3, 3), (2, 2, 2):
        case(name, {}, positive_definite(*shape))
for left, right in ((3, 3), (3,)), ((2, 2), (2, 3)), ((3, 2, 2), (2,)), ((2, 2), (3, 2, 1)), ((1, 2, 2), (3, 2, 2)):
    case("solve", {}, positive_definite(*left), F(*right))

for name in sorted(SPECIAL_FUNCTIONS):
    primitive = find_primitive(getattr(scipy.special, name))
    makers = [F(*shape, low=0.15, high=0.85) for shape in [(2, 3), (3,)][: primitive.ufunc.nin]]
    if name.startswith("gammainc"):  # Its first argument has no derivative.
        case(primitive.name, functools.partial(call, primitive, 1.5), makers[1])
    else:
        case(primitive.name, functools.partial(call, primitive), *makers)
