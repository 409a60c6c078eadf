"""The value form, grad and vmap on branches, loops, recursion and mutation, alone and composed."""

import math

import numpy as np
import pytest
from flow_programs import PROGRAMS, fills_an_array, starts_from_int_zero
from graph_harness import assert_close, by_differences, by_loop, compiled, interpret, mapped, run, types_of

from graphmagic.ir import operations
from graphmagic.ir.printer import format_graph
from graphmagic.ir.verifier import MalformedGraph, verify_value_form
from graphmagic.transforms.batching import vectorize
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.value_form.buffers import reuse_buffers
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.functionalize import to_value_form

_random = np.random.default_rng(3)
XS, TS = _random.uniform(-2, 2, (8, 3)), _random.uniform(-2, 2, 8)
POINTS = list(zip(XS, TS, strict=True))
each_program = pytest.mark.parametrize("function", PROGRAMS, ids=lambda function: function.__name__)
any_sizes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


def graph_of(function, *arguments, dynamic=False):
    return compiled(function, types_of(arguments or POINTS[0], dynamic))


def names_in(graph):
    return [node.operation.name for node in graph.body.walk()]


@any_sizes
@each_program
def test_value_form_gives_the_same_bits(function, dynamic):
    graph = to_value_form(graph_of(function, dynamic=dynamic))
    again = to_value_form(graph)
    for point in POINTS:
        assert run(graph, *point) == run(again, *point) == function(*point)


@any_sizes
@each_program
def test_gradient(function, dynamic):
    graph = gradient(graph_of(function, dynamic=dynamic), [0, 1])
    for point in POINTS:
        expected = function(*point), tuple(by_differences(function, point, position) for position in (0, 1))
        assert_close(run(graph, *point), expected, 1e-5)


@each_program
def test_second_gradient(function):
    first = gradient(graph_of(function), [1], with_value=False)
    second = gradient(first, [0, 1], with_value=False)
    for point in POINTS[:3]:
        expected = [by_differences(lambda *at: interpret(first.body, at)[0][0], point, position) for position in (0, 1)]
        assert_close(run(second, *point), expected, 1e-5)


@pytest.mark.parametrize("in_axes", [(0, 0), (None, 0), (0, None)], ids=str)
@each_program
def test_vmap(function, in_axes):
    arguments = [each if axis == 0 else each[0] for each, axis in zip((XS, TS), in_axes, strict=True)]
    with np.errstate(all="raise"):
        found = run(mapped(compiled, function, arguments, in_axes, dynamic=None in in_axes), *arguments)
    assert_close(found, by_loop(function, arguments, in_axes))


@each_program
def test_vmap_and_grad_compose_both_ways(function):
    single = gradient(graph_of(function), [0, 1], with_value=False)
    expected = by_loop(lambda *point: interpret(single.body, point)[0], (XS, TS), (0, 0))
    assert_close(run(vectorize(single, (0, 0), types_of((XS, TS))), XS, TS), expected)
    summed = gradient(mapped(compiled, function, (XS, TS), (0, 0)), [0, 1], with_value=False)
    assert_close(run(summed, XS, TS), expected)


@each_program
def test_vmap_nests(function):
    inner = mapped(compiled, function, (XS[0], TS[:3]), (None, 0))
    outer = vectorize(inner, (0, None), types_of((XS[:4], TS[:3])), out_axes=-1)
    assert_close(run(outer, XS[:4], TS[:3]), np.array([[function(x, t) for x in XS[:4]] for t in TS[:3]]))


def test_fourth_derivative_through_a_loop():
    def fifth_power(x):
        y, n = x, 1
        while n < 5:
            y, n = y * x, n + 1
        return y

    graph = graph_of(fifth_power, 2.0)
    for expected in 80, 160, 240, 240:
        graph = gradient(graph, [0], with_value=False)
        assert run(graph, 2.0) == (expected,)


def test_outputs_and_unused_parameters():
    def several(x, count, unused):
        return x * x, (x * count, 7)

    arguments = np.ones(2, np.float32), 3, np.array(1.0)
    graph = graph_of(several, *arguments)
    _, gradients = run(gradient(graph, [0, 1, 2]), *arguments)
    assert [repr(each) for each in gradients] == ["array([5., 5.], dtype=float32)", "0", "array(0.)"]
    assert run(gradient(graph, [0], outputs=[1], with_value=False), *arguments)[0].tolist() == [3, 3]


def test_gradients_are_arrays_of_their_own():
    def total(a, b):
        return (a + b).sum()

    x = np.ones(3)
    first, second = run(gradient(graph_of(total, x, x), [0, 1], with_value=False), x, x)
    assert first.flags.writeable and second.flags.writeable and not np.shares_memory(first, second)


def test_vmap_of_straight_code_has_no_loop():
    def layer(x, t):
        return np.tanh(x @ np.outer(x, x) + t).sum()

    assert not {"loop", "if", "call"} & set(names_in(mapped(compiled, layer, (XS, TS), (0, 0))))


def test_loops_over_elements_copy_nothing_inside():
    for graph in to_value_form(graph_of(fills_an_array)), gradient(graph_of(starts_from_int_zero), [0]):
        loops = [node for node in reuse_buffers(graph).body.walk() if node.operation is operations.LOOP]
        inside = {inner.operation.name for loop in loops for inner in loop.walk()}
        assert "setitem" in inside and not inside & {"copy", "index_set", "index_add", "zeros"}


def test_dead_code_goes_and_the_rest_prints():
    def counted(x, t):
        wasted = x
        while t < 5:
            wasted, t = np.exp(wasted), t + 1
        return t

    assert format_graph(to_value_form(graph_of(counted))).splitlines() == [
        "graph counted(%0: float64[3], %1: float64):",
        "  %2: float64 = loop %1",
        "    test(%3: float64):",
        "      %4: bool_ = op.lt %3, 5",
        "      %5: bool = to.bool %4",
        "      yield %5",
        "    body(%6: float64):",
        "      %7: float64 = op.add %6, 1",
        "      yield %7",
        "  return %2",
    ]


def test_the_verifier_refuses_what_is_not_value_form():
    with pytest.raises(MalformedGraph, match="no place in the value form"):
        verify_value_form(graph_of(starts_from_int_zero))
    graph = to_value_form(graph_of(starts_from_int_zero))
    next(node for node in graph.body.nodes if node.operation is operations.LOOP).inputs.pop()
    with pytest.raises(MalformedGraph, match="passes 1 values where 2 are taken"):
        verify_value_form(graph)


def test_raise_survives_every_transform():
    def picky(x, t):
        if t > 5:
            raise OverflowError("t is too large")
        return x[0] * t

    graph, late = graph_of(picky), np.float64(9)
    for transformed in to_value_form(graph), gradient(graph, [0], with_value=False):
        with pytest.raises(OverflowError, match="t is too large"):
            run(to_value_form(transformed), XS[0], late)
    batch = mapped(compiled, picky, (XS, TS), (0, 0))
    assert_close(run(batch, XS, TS), XS[:, 0] * TS)
    with pytest.raises(OverflowError, match="t is too large"):
        run(batch, XS, np.append(TS[1:], late))


def test_a_variable_that_was_never_assigned_raises():
    def last_square(x, t):
        for i in range(int(t)):
            square = x[i] ** 2
        return square

    graph = gradient(graph_of(last_square), [0], with_value=False)
    assert_close(run(graph, XS[0], np.float64(2)), [[0, 2 * XS[0, 1], 0]])
    with pytest.raises(UnboundLocalError, match="square"):
        run(graph, XS[0], np.float64(0))


def test_a_changeable_parameter_is_written_after_the_backward_pass():
    def updates(state, t):
        before = (state**2).sum() * t
        if t > 0:
            state[1:] *= t
        return before + state.sum()

    graph = reuse_buffers(gradient(graph_of(updates), [0, 1], changeable=[0]))
    for t, expected, after in (3, (58, ([7, 15, 21], 19)), [1, 6, 9]), (-1, (-8, ([-1, -3, -5], 14)), [1, 2, 3]):
        state = np.array([1.0, 2.0, 3.0])
        assert_close(interpret(graph.body, [state, np.float64(t)])[0], expected)
        assert state.tolist() == after


def falls_back(x, t):
    y = np.linalg.cond(np.outer(x, x))  # here
    return y + sorted(x)[0]  # here


def changes_its_argument(x, t):
    x[1:][0] = t  # here
    return x.sum()


def writes_to_one_of_two(x, t):
    a, b = x * 2, x * 3
    chosen = a if t > 0 else b
    chosen[0] = t
    return a.sum()  # here


def writes_to_what_may_be_a_copy(x, t):
    a = np.outer(x, x).T
    flat = a.ravel()
    flat[0] = t
    return a.sum()  # here


def aliased_by_a_loop(x, t):
    a, b = x * 2, x * 3
    for _ in range(int(t)):
        b = a
    a[0] = t
    return b.sum()  # here


def passes_on(a, n):
    return a if n <= 0 else passes_on(a, n - 1)


def aliased_by_recursion(x, t):
    a = x * 2
    passes_on(a, int(t))[0] = t
    return a.sum()  # here


def has_two_ranks(x, t):
    y = x if t > 0 else np.outer(x, x)
    return y.sum()  # here


def has_no_rule(x, t):
    return np.fft.irfft(x * t)  # here


def needs_singular_values(x, t):
    return np.linalg.norm(np.outer(x, x), 2)  # here


def is_complex(x, t):
    return np.abs(x * 1j).sum()  # here


def sized_by_data(x, t):
    return x[x > t].sum()  # here


def differentiate(function):
    gradient(graph_of(function), [0, 1])


def vectorise(function):
    mapped(compiled, function, (XS, TS), (0, 0))


@pytest.mark.parametrize(
    ("transform", "function", "words"),
    [
        (differentiate, falls_back, "falls back to Python"),
        (vectorise, falls_back, "falls back to Python"),
        (differentiate, changes_its_argument, "comes from outside"),
        (differentiate, writes_to_one_of_two, "may or may not share memory"),
        (differentiate, writes_to_what_may_be_a_copy, "may or may not share memory"),
        (differentiate, aliased_by_a_loop, "may or may not share memory"),
        (differentiate, aliased_by_recursion, "may or may not share memory"),
        (differentiate, has_two_ranks, r"float64\[3\] or float64\[.*, .*\]"),
        (differentiate, has_no_rule, "no gradient rule"),
        (vectorise, has_no_rule, "no batching rule"),
        (differentiate, needs_singular_values, "singular values"),
        (differentiate, is_complex, "complex"),
        (vectorise, sized_by_data, "np.where"),
    ],
    ids=lambda each: getattr(each, "__name__", ""),
)
def test_a_refusal_names_the_line(transform, function, words):
    with pytest.raises(TransformError, match=words) as caught:
        transform(function)
    lines = {span.source.line(span.line) for span, _ in caught.value.problems}
    assert len(lines) == (2 if function is falls_back else 1)
    assert all(line.endswith("# here") and line.strip() in str(caught.value) for line in lines)


def test_no_rule_is_needed_off_the_path():
    def scaled(x, t):
        return x.sum() * math.gamma(t)

    assert run(gradient(graph_of(scaled), [0], with_value=False), XS[0], np.float64(4))[0].tolist() == [6, 6, 6]


def test_vmap_refuses_examples_of_different_sizes():
    def prefix(x, t):
        return x[: int(t)].sum()

    def uneven(x, t):
        return (x if t > 0 else x[:1]).sum()

    for function in prefix, uneven:
        with pytest.raises(ValueError, match="same shapes for every example"):
            run(mapped(compiled, function, (XS, TS), (0, 0)), XS, TS)
    for dynamic in False, True:
        with pytest.raises(ValueError, match="one length, but got 8 and 1"):
            run(mapped(compiled, prefix, (XS, TS[:1]), (0, 0), dynamic), XS, TS[:1])
    with pytest.raises(ValueError, match="cannot map over axis 1"):
        mapped(compiled, prefix, (XS, TS), (0, 1))


def emptied(x, t):
    part = x if t > 0 else x[:0]
    for step in range(3):
        if t > step:
            return x * part.shape[0]
    return x + part.shape[0]


def returns_nothing_early(x, t):
    for step in range(3):
        if t < -step:
            return x[:0]
    return x


def starts_empty(x, t):
    found = np.zeros((0,))
    if t > 0:
        found = x
    return x + found.shape[0]


@any_sizes
@pytest.mark.parametrize("function", [emptied, starts_empty])
def test_vmap_never_fills_an_empty_example(function, dynamic):
    try:
        found = run(mapped(compiled, function, (XS, TS), (0, 0), dynamic), XS, TS)
    except ValueError as error:
        assert "same shapes for every example" in str(error)
    else:
        assert_close(found, by_loop(function, (XS, TS), (0, 0)))


@any_sizes
def test_vmap_refuses_a_result_that_is_empty_for_some_examples(dynamic):
    with pytest.raises(ValueError, match="same shapes for every example"):
        run(mapped(compiled, returns_nothing_early, (XS, TS), (0, 0), dynamic), XS, TS)


def test_out_axes():
    def pair(x, t):
        return x * t, (t, x)

    arguments = XS, TS[0]
    scaled, (t, x) = run(mapped(compiled, pair, arguments, (0, None), out_axes=(-1, (None, 0))), *arguments)
    assert_close((scaled, t, x), (XS.T * TS[0], TS[0], XS))
    with pytest.raises(ValueError, match="differs between examples"):
        mapped(compiled, pair, arguments, (0, None), out_axes=None)
