"""Every gradient rule against finite differences, and every batching rule against a loop."""

import numpy as np
import pytest
from graph_harness import assert_close, by_differences, by_loop, interpret, mapped, run, traced, types_of
from rule_cases import CASES

from graphmagic.primitives.symbols import call, parts
from graphmagic.primitives.table import PRIMITIVES
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.tangents import tangent


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def arguments_of(case, seed=0):
    random = np.random.default_rng(seed)
    return [make(random) for make in case.makers]


def is_float(value):
    return np.asarray(value).dtype.kind == "f"


def has_float_path(case):
    arguments = arguments_of(case)
    return case.smooth and any(map(is_float, arguments)) and any(map(is_float, parts(case.function(*arguments))))


def test_every_rule_has_a_case():
    ruled = {name for name, each in PRIMITIVES.items() if each.gradient or each.batch or each.composite}
    assert ruled - {case.name for case in CASES} == {"isnat", "examples_where"}  # No numbers; nested `vmap`.
    differentiable = {name for name, each in PRIMITIVES.items() if any(each.gradient)}
    checked = {case.name for case in CASES if has_float_path(case)}
    on_integers = {f"to.{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
    assert differentiable - checked - on_integers == {
        "to.float16",
        "to.float32",
        "nextafter",
        "standing_for",
    }  # Tested below.


def test_each_case_uses_its_primitive():
    for case in CASES:
        graph = traced(case.function, types_of(arguments_of(case), dynamic=not case.static))
        assert case.name in {node.operation.name for node in graph.body.walk()}


@named([case for case in CASES if has_float_path(case)])
def test_gradient_matches_finite_differences(case):
    arguments, random = arguments_of(case), np.random.default_rng(1)
    wrt = [position for position, argument in enumerate(arguments) if is_float(argument)]
    results = parts(case.function(*arguments))
    weights = [type(r)(1.5) if np.isscalar(r) else random.uniform(1, 2, r.shape).astype(r.dtype) for r in results]

    def weighted(*point):
        return sum(
            np.sum(result * weight) for result, weight in zip(parts(case.function(*point)), weights, strict=True)
        )

    expected = tuple(by_differences(weighted, arguments, position) for position in wrt)
    for dynamic in {False, not case.static}:
        graph = gradient(traced(case.function, types_of(arguments, dynamic)), wrt, seeded=True)
        value, found = run(graph, *arguments, *weights)
        assert_close(value, case.function(*arguments), 0)
        assert_close(found, expected, 2e-6)
        directions = [type(x)(0.5) if np.isscalar(x) else random.uniform(1, 2, x.shape).astype(x.dtype) for x in found]
        pushed = tangent(traced(case.function, types_of(arguments, dynamic)), wrt, with_value=False)
        assert_close(inner(run(pushed, *arguments, *directions), weights), inner(found, directions), 1e-9)
    check_second_order(graph, [*arguments, *weights], wrt[0])


def inner(first, second):
    return sum(np.sum(a * b) for a, b in zip(first, second, strict=True))


def check_second_order(graph, arguments, position):
    def total(*point):
        return sum(np.sum(each) for each in parts(interpret(graph.body, point)))

    (found,) = run(gradient(graph, [position], with_value=False), *arguments)
    assert_close(found, by_differences(total, arguments, position), 2e-5)


@named([case for case in CASES if len(case.fixed) < len(case.makers)])
def test_batching_matches_a_loop(case):
    examples = [arguments_of(case, seed) for seed in range(5)]
    free = [position for position in range(len(case.makers)) if position not in case.fixed]
    for turn, chosen in enumerate([free, *([position] for position in free if len(free) > 1)]):
        in_axes = [-(turn % 2) if position in chosen else None for position in range(len(case.makers))]
        columns = zip(zip(*examples, strict=True), in_axes, strict=True)
        arguments = [column[0] if axis is None else np.stack(column, axis) for column, axis in columns]
        expected = by_loop(case.function, arguments, in_axes)
        for dynamic in {False, not case.static and not turn}:
            found = run(mapped(traced, case.function, arguments, in_axes, dynamic), *arguments)
            assert [each.dtype for each in parts(found)] == [each.dtype for each in parts(expected)]
            assert_close(found, expected, 1e-9 if case.smooth else 1e-6)


@pytest.mark.parametrize(
    "function", [lambda x: x.astype(np.float16), lambda x: x.astype(np.float32), lambda x: np.nextafter(x, 9)]
)
def test_rounding_to_another_float_has_slope_one(function):
    (found,) = run(gradient(traced(function, types_of([np.float64(1)])), [0], with_value=False), np.float64(0.3))
    assert type(found) is np.float64 and found == 1


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    [
        (np.max, [1.0, 3.0, 3.0], [0, 0.5, 0.5]),
        (lambda x: np.maximum(x, 0), [-1.0, 0.0, 1.0], [0, 0.5, 1]),
        (np.abs, [-1.0, 0.0], [-1, 0]),
        (np.linalg.norm, [0.0, 0.0], [0, 0]),
        (lambda x: x ** np.array([0.0, 1.0, 2.0]), [0.0, 0.0, 0.0], [0, 1, 0]),
        (lambda x: np.clip(x, 0, 1), [-1.0, 0.0, 1.0, 2.0], [0, 1, 1, 0]),
        (lambda x: x * call("stop_gradient", x), [2.0, 3.0], [2, 3]),
        (lambda x: np.square(call("standing_for", 3 * x, x)), [2.0, 3.0], [12, 18]),
        (np.std, [1.0, 1.0], [0, 0]),
    ],
)
def test_gradient_at_a_kink(function, point, expected):
    point = np.array(point, np.float32)
    with np.errstate(all="raise"):
        (found,) = run(gradient(traced(function, types_of([point])), [0], with_value=False), point)
    assert found.dtype == np.float32 and found.tolist() == expected


def test_one_graph_serves_sizes_that_broadcast_differently():
    graph = gradient(traced(np.multiply, types_of([np.ones((2, 2))] * 2, dynamic=True)), [0, 1], with_value=False)
    for left, right in ((2, 3), (2, 3)), ((1, 3), (2, 1)), ((2, 3), (1, 1)), ((0, 3), (1, 3)):
        arguments = [np.full(left, 2.0), np.full(right, 3.0)]
        expected = tuple(by_differences(lambda a, b: np.sum(a * b), arguments, position) for position in (0, 1))
        assert_close(run(graph, *arguments), expected, 1e-6)
