"""Programs give the same values from their graph as eagerly, and run where the report says."""

import collections
import functools
import math
import weakref

import numpy as np
import pytest
from parity import call_with_a_local

import graphmagic as gm
from graphmagic import Parameter, Tensor, nn, ops

IN_GRAPH, WITH_FALLBACK = [], []
in_graph = lambda function: IN_GRAPH.append(function) or function  # noqa: E731
with_fallback = lambda function: WITH_FALLBACK.append(function) or function  # noqa: E731
Pair = collections.namedtuple("Pair", "low high")
LIMITS, SCALES, OPTIONS = Pair(1, 4), [1.0, 2.0, 0.5], {"power": 2, "shift": Tensor(1.5)}


class Affine:
    unit = 1

    def __init__(self, scale, shift=0):
        self.scale, self.shift = scale, shift

    @property
    def double(self):
        return 2 * self.scale

    @staticmethod
    def negate(x):
        return -x

    def __call__(self, x):
        return self.negate(x) * self.double + self.shift + self.unit


class Shifted(Affine):
    def __call__(self, x):
        return super().__call__(x) + 1


def times(a, b):
    return a * b


def clipped(x, n):
    if n < 0:
        return x * 0
    for i in range(5):
        if i > n:
            return x + i
    return x


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@in_graph
def nested_branches(x, n):
    if n > 0:
        x = x * 2
        if x.sum() > 20 and not n == 7:  # noqa: SIM201
            x = x - 1
    elif n < -1 or x[0] > 5:
        x = -x
    return x + (n if n else 0.5)


@in_graph
def returns_of_different_kinds(x, n):
    if n < 0:
        return None
    if n == 0:
        return x.reshape(2, 2), 3
    if n == 3:
        return x.astype(gm.int32)
    return x.sum()


@in_graph
def branches_of_different_dtype_and_rank(x, n):
    y = x.reshape(2, 2) if n > 0 else x.astype(gm.int32)
    return y * 2, y.shape


@in_graph
def while_with_jumps(x, n):
    steps = Tensor(0)
    while steps < 10:
        steps += 1
        if steps == 2:
            continue
        if steps > n + 4:
            break
        x = x * 1.5
    else:
        x = x + 100
    return x, steps


@in_graph
def total_starts_as_a_number(x, n):
    total = other = 0
    for i in range(4):
        total = total + x * i
    for i in range(n):
        other += x[i % 4]
    return total, other


@in_graph
def loop_over_a_tensor(x, n):
    best = x[0]
    for index, (a, b) in enumerate(zip(x, reversed(x), strict=False)):
        best = max(best, a * b + index)
    return best


@in_graph
def list_built_in_a_loop(x, n):
    rows = []
    for scale in range(1, 4):
        rows.append(x * scale)
    rows += [x]
    first, *rest = rows
    return ops.stack(rest) + first, rows, len(rows)


@in_graph
def unrolled_loop_with_jumps(x, n):
    for scale in SCALES:
        if n == 0:
            continue
        if x.sum() > 15:
            break
        x = x * scale + 1
    else:
        x = -x
    return x


@in_graph
def counter_indexes_functions(x, n):
    steps, i = [ops.relu, ops.square, lambda y: y - n], 0
    while i < len(steps):
        x = steps[i](x)
        i += 1
    return x


@in_graph
def tensor_indexes_a_list(x, n):
    return [x, x * 2, x.sum()][n % 3], (5, 6, 7)[n % 3]


@in_graph
def early_returns_in_a_helper(x, n):
    return clipped(x, n) + clipped(x * 2, n - 1)


@in_graph
def recursion(x, n):
    def power(k):
        return x if k <= 0 else x * power(k - 1)

    return fibonacci(n + 3), power(n), fibonacci(12)


@in_graph
def builtins_and_lambdas(x, n):
    product = functools.reduce(times, (x, x, 2))
    parts = tuple(map(lambda a, b: a + b, (x, n), (1, 2)))
    small = all(size < 5 for size in x.shape) and not any(x[i] > 9 for i in range(4))
    return product, parts, small, sum(x * k for k in (1, 2)), abs(n), int(n), math.sqrt(x[3]), isinstance(x, Tensor)


@in_graph
def dicts_and_stars(x, n):
    def scaled(*values, factor=2, **others):
        return {key: values[0] * factor + value for key, value in others.items()}

    result = scaled(*[x, n], factor=OPTIONS["power"], **{"a": n}, b=OPTIONS.get("shift"))
    result["c"] = "a" in result and LIMITS.low in (1, 2)
    return result


@in_graph
def the_users_classes(x, n):
    return Shifted(n, shift=x)(x), functools.partial(times, x)(n), getattr(x, "missing", 3), hasattr(x, "sum")


@in_graph
def cells_made_inside(x, n):
    return nn.LeakyReLU(0.1)(x - 2) + ops.ReduceSum(keep_dims=True)(x, 0)


@in_graph
def item_assignment(x, n):
    y = ops.zeros((3, 4))
    y[..., :2] = 1
    y[n % 3] = x
    y[y > 3] = Tensor([7])
    y[1, 1:] += x[1:]
    x[0] = n
    return y


@in_graph
def sizes_that_depend_on_data(x, n):
    kept = x[x > n]
    values, inverse = ops.unique(ops.concat((kept, x)))
    return kept, values, inverse, (x > n).nonzero(), kept.shape[0], ops.ones(kept.shape)


@in_graph
def numpy_on_constants(x, n):
    matrix = Tensor(np.linalg.inv(np.eye(4) * 2), gm.float32)
    return matrix @ x / np.sqrt(4) * math.pi, Tensor([n, n]), Tensor([0], dtype=x.dtype), Tensor(x.shape)


@in_graph
def growing_in_a_loop(x, n):
    for _ in range(n):
        x = ops.concat((x, x[:1]))
    return x


@in_graph
def parameter_or_tensor(x, n):
    state = WEIGHT
    for _ in range(n):
        state = ops.tanh(state + x)
    return state


WEIGHT = Parameter(np.ones(4, np.float32))


@with_fallback
def through_numpy(x, n):
    y = Tensor(np.cumsum(x.asnumpy()) if n > 0 else np.arange(3))
    z = y * 2 + 1
    return z


@with_fallback
def fallback_in_a_loop(x, n):
    for i in range(4):
        x = x + float(x.asnumpy().max())
        if i == n:
            break
        if i == 1:
            continue
        x = x / 2
    return x, i


@with_fallback
def try_and_with(x, n):
    for _ in range(2):
        try:
            y = x[n + 2]
            if n == 0:
                return "early"
        except IndexError:
            y = -x
            break
        with np.errstate(all="ignore"):
            y = y + 1
    return y * 2


@with_fallback
def list_of_unknown_length(x, n):
    rows = [x]
    alias = rows
    while len(rows) < n:
        alias.append(rows[-1] * 2)
    return ops.stack(rows)


@with_fallback
def state_changed_by_a_fallback(x, n):
    box = collections.Counter()
    tool = Affine(1)
    while tool.scale < 3:
        tool.scale += 1
        box["calls"] += 1
        x = tool(x)
    return x, box["calls"]


@with_fallback
def closure_sees_later_assignment(x, n):
    k = 1
    keys = sorted([3, 1, 2], key=lambda value: value * k)
    later = collections.deque([lambda: x * k])
    k = 5
    return later[0](), keys


@with_fallback
def zero_rank_assignment(x, n):
    alias = n
    n[...] = 4
    return alias + 1


@with_fallback
def objects_chosen_in_a_branch(x, n):
    tool = Affine(2) if n > 0 else Shifted(3)
    y = tool(x)
    return y, type(tool).__name__, f"{n}"


@in_graph
def items_replaced_while_iterating(x, n):
    totals, weights = [1, 2, 3], {"a": 1, "b": 2}
    for index, total in enumerate(totals):
        if index < 2:
            totals[index + 1] += total
        x = x + total
    for name, weight in weights.items():
        weights["b"], weights[name] = 10, x
        x = x + weight
    return x


@in_graph
def generator_consumed_later(x, n):
    terms = (x * k + n for k in range(3))
    k = 2
    if n > 0:
        k = 3
    return sum(terms) * k


@in_graph
def loops_inside_a_loop_over_a_generator(x, n):
    total = x * 0
    for term in (x * k + n for k in range(3)):
        while total.sum() < 20:
            total = total + 1
        if n > 2:
            break
        total = total + term
    return total


@with_fallback
def list_grows_while_iterating(x, n):
    pending = [1]
    for item in pending:
        if item < 3:
            pending.append(item + 1)
        x = x + item
    return x


@with_fallback
def list_grows_before_its_map_is_consumed(x, n):
    items = []
    doubled = map(lambda item: item * 2, items)
    items.append(3)
    return x * sum(doubled)


@with_fallback
def generator_sees_later_assignment(x, n):
    k = 1
    terms = (x * k for _ in range(2))
    k = 3
    return sum(terms)


@with_fallback
def shared_variables_after_a_fallback(x, n):
    x = Tensor(x.asnumpy())
    k = 1
    terms = (x * k for _ in range(2))
    k = 3
    return sum(terms)


@with_fallback
def zero_rank_assignment_after_a_fallback(x, n):
    x = Tensor(x.asnumpy())
    alias = n
    n[...] = 4
    return alias + x


@with_fallback
def closure_after_a_fallback(x, n):
    x = Tensor(x.asnumpy())
    k = 1
    later = collections.deque([lambda: x * k])
    k = 5
    return later[0]()


@with_fallback
def truth_of_an_empty_view(x, n):
    options = {}
    return x + 1 if options.keys() else x


@with_fallback
def class_of_a_view(x, n):
    is_sized = isinstance({"a": x}.keys(), collections.abc.Sized)
    return x + 1 if is_sized else x


def compare(function, level, described):
    compiled, callers_locals = gm.jit(function, level), weakref.WeakValueDictionary()
    for n in (3, -2, 0, 7, 1):
        plain, given = ([Tensor([1.0, 2.0, 3.0, 4.0]), Tensor(n)] for _ in range(2))
        result = call_with_a_local(compiled, given, callers_locals)
        assert not callers_locals
        assert described(result) == described(function(*plain))
        assert described(given) == described(plain)
        yield


@pytest.mark.parametrize("level", ["O0", "O1"])
@pytest.mark.parametrize("function", IN_GRAPH, ids=lambda function: function.__name__)
def test_runs_in_one_graph(function, level, described, decisions, builds):
    for _ in compare(function, level, described):
        assert "python" not in decisions().values()
    assert len(builds) == 1


@pytest.mark.parametrize("function", WITH_FALLBACK, ids=lambda function: function.__name__)
def test_runs_with_a_reported_fallback(function, described, decisions):
    seen = {decision for _ in compare(function, "auto", described) for decision in decisions().values()}
    assert "python" in seen


def test_a_list_that_a_helper_changes_before_an_early_return(described):
    def collect(x, n):
        seen = []

        def note(value):
            seen.append(value * 2)
            if n > 0:
                return value
            seen.append(value)
            return -value

        return note(x), seen, ("up" if n > 0 else "down").upper()

    assert len(list(compare(collect, "auto", described))) == 5
