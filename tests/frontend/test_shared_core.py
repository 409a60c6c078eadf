"""What the two builders have in common must hold in a cell, in a whole graph and under the transforms."""

import ast
import importlib
import inspect
import itertools
import pkgutil

import numpy as np
import pytest
from graph_harness import by_differences

import graphmagic as gm
from graphmagic.frontend.core.arguments import Arguments, bind
from graphmagic.frontend.partial_eval.folding import is_pure
from graphmagic.ir.graph import Graph
from graphmagic.ir.reasons import Unsupported
from graphmagic.primitives.inference import constant
from graphmagic.primitives.writer import GraphWriter

X = np.array([0.5, -1.5, 2.0, 0.25])
INDICES = np.array([0, 2, 0, 1])


def with_output(x):
    y = np.empty_like(x)
    np.multiply(x, x, out=y)
    same = np.exp(y, y)
    return (same * x).sum()


def with_strided_output(x):
    y = np.zeros((4, 3))
    np.add(x, 1.0, out=y[:, 1])
    np.multiply(x[0], 2.0, out=y[0])
    np.sin(x[:, None], out=y[:, 2:])
    return (y * y).sum()


def with_add_at(x):
    totals = x[:3] * 2
    np.add.at(totals, INDICES, x * x)
    return (totals**2).sum()


def with_add_at_on_a_matrix(x):
    totals = np.zeros((3, 3))
    for _ in range(2):
        np.add.at(totals, (INDICES, INDICES[::-1]), x)
    np.add.at(totals, [1, 1], x[:3])
    return (totals**3).sum()


def with_outer(x):
    return (np.multiply.outer(x, x[1:]) * np.subtract.outer(x, x[1:]) ** 2).sum()


WRITTEN_IN_PLACE = [with_output, with_strided_output, with_add_at, with_add_at_on_a_matrix, with_outer]


@pytest.mark.parametrize("function", WRITTEN_IN_PLACE)
def test_grad_has_the_calls_that_a_cell_has(function):
    value, gradient = gm.value_and_grad(function)(X)
    assert value == pytest.approx(function(X), rel=1e-14)
    np.testing.assert_allclose(gradient, by_differences(function, [X], 0), rtol=1e-6)


@pytest.mark.parametrize("function", WRITTEN_IN_PLACE)
def test_vmap_has_them_too(function):
    rows = np.stack([X, X[::-1] * 0.5])
    np.testing.assert_allclose(gm.vmap(function)(rows), [function(row) for row in rows], rtol=1e-14)


@pytest.mark.parametrize("function", WRITTEN_IN_PLACE)
def test_a_whole_graph_gives_their_bits_with_no_fallback(function):
    whole = gm.jit(lambda tensor, x: (tensor + 1, function(x)), fullgraph=True)
    assert whole(gm.Tensor(1.0), X)[1] == function(X)


def test_a_cell_compiles_them_without_splitting(same):
    same(
        "a, b, at = rng.normal(size=30), np.zeros(30), rng.integers(0, 30, 30)",
        """
        for i in range(3):
            np.multiply(a, a, out=b)  # native
            np.add.at(b, at, a * 2)  # native
            c = np.multiply.outer(a, b) + 1  # native
            np.add(a[:15], 1, out=b[::2])  # python [unsupported-argument]
        """,
    )


def writes_to_its_argument(x):
    return np.add(x, 1.0, out=x).sum()


def narrows(x):
    return np.add(x, 1.0, out=np.zeros(4, int)).sum()


def names_what_is_only_positional(x):
    return np.sin(x0=x).sum()


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (writes_to_its_argument, "comes from outside"),
        (narrows, "does not fit"),
        (names_what_is_only_positional, "np.sin"),
    ],
)
def test_grad_refuses_what_it_cannot_follow(function, problem):
    with pytest.raises(gm.TransformError, match=problem):
        gm.grad(function)(X.copy())


def test_a_special_function_has_no_silent_zero_gradient():
    special = pytest.importorskip("scipy.special")
    expit = special.expit
    np.testing.assert_array_equal(gm.vmap(lambda x: expit(x))(X), expit(X))
    np.testing.assert_allclose(gm.grad(lambda x: expit(x).sum())(X), expit(X) * expit(-X))


def test_the_limits_of_a_dtype_are_constants_of_a_graph():
    assert gm.grad(lambda x: x * np.finfo(np.float32).eps)(1.0) == np.finfo(np.float32).eps


@pytest.mark.parametrize("function", [np.save, np.empty, np.put, np.seterr, np.nan_to_num, np.random.rand, open])
def test_what_has_effects_is_not_folded(function):
    assert not is_pure(function)


@pytest.mark.parametrize(
    "parameters", ["a, b=-1", "a, /, b=-1, *, c", "*rest, a=-1", "a=-1, /, **others", "a, b=-1, *rest, c=-2, **others"]
)
def test_arguments_are_bound_as_python_binds_them(parameters):
    function, spec = eval(f"lambda {parameters}: locals()"), ast.parse(f"lambda {parameters}: 0").body[0].value.args

    def default(name, key):
        defaults = function.__kwdefaults__ or {}
        defaults = defaults | {-place: each for place, each in enumerate(reversed(function.__defaults__ or ()), 1)}
        return constant(defaults[key]) if key in defaults else None

    for count, names in itertools.product(range(4), ["", "a", "b", "c", "bc", "az"]):
        named = {name: ord(name) for name in names}
        arguments = Arguments([*map(constant, range(count))], {name: constant(each) for name, each in named.items()})
        try:
            expected = function(*range(count), **named)
        except TypeError:
            with pytest.raises(Unsupported, match="do not fit f"):
                bind(GraphWriter(Graph("f")), "f", spec, arguments, default)
            continue
        bound, others = bind(GraphWriter(Graph("f")), "f", spec, arguments, default)
        assert {name: each.value for name, each in others.items()} == expected.pop("others", {})
        assert {name: each.value for name, each in bound.items()} == expected


def test_no_class_has_more_than_four_ancestors_of_our_own():
    pytest.importorskip("onnx")
    names = [each.name for each in pkgutil.walk_packages(gm.__path__, "graphmagic.") if "__main__" not in each.name]
    classes = {cls for name in names for _, cls in inspect.getmembers(importlib.import_module(name), inspect.isclass)}
    depths = {cls: sum(base.__module__.startswith("graphmagic") for base in cls.__mro__[1:]) for cls in classes}
    assert [cls for cls, depth in depths.items() if depth > 4] == []
