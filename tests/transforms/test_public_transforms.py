"""The same transforms as users reach them, through the whole-function builder and the executor."""

import numpy as np
import pytest
from flow_programs import break_continue_else, fills_an_array, tree_recursion
from graph_harness import assert_close, by_differences, by_loop

import graphmagic as gm

_random = np.random.default_rng(3)
XS, TS = _random.uniform(-2, 2, (4, 3)), _random.uniform(-2, 2, 4)


def test_the_example_in_the_docs():
    def root(a):
        x = a
        while abs(x * x - a) > 1e-12:
            x = (x + a / x) / 2
        return x

    assert_close(gm.vmap(gm.grad(root))(np.array([4.0, 16.0])), np.array([0.25, 0.125]))


@pytest.mark.parametrize("function", [fills_an_array, tree_recursion])
def test_per_example_gradients(function):
    expected = by_loop(lambda *point: by_differences(function, point, 0), (XS, TS), (0, 0))
    assert_close(gm.vmap(gm.grad(function))(XS, TS), expected, 1e-5)


def test_a_print_runs_once_under_grad(capsys):
    def noisy(x):
        for step in range(2):
            if x > 0:
                print("step", step, f"{x:.1f}")
            x = x * x
        return x

    assert gm.grad(noisy)(2.0) == 32
    assert gm.grad(gm.grad(noisy))(2.0) == 48
    assert capsys.readouterr().out == "step 0 2.0\nstep 1 4.0\n" * 2


def test_a_raise_shows_the_example_that_caused_it():
    def picky(x):
        if x > 2:
            raise ValueError(f"{x} is too large")
        return x * x

    with pytest.raises(ValueError, match=r"^3\.5 is too large"):
        gm.grad(picky)(3.5)
    with pytest.raises(ValueError, match=r"^3\.5 is too large"):
        gm.vmap(gm.grad(picky))(np.array([1.0, 3.5, 2.0]))


def test_differentiating_a_step_that_applies_a_gradient_in_place():
    def step(x):
        a, b = x * 1, x * 2
        for_a, for_b = gm.grad(lambda a, b: (a * a * b).sum(), (0, 1))(a, b)
        a -= for_a
        b -= for_b
        return (a + b).sum()

    assert_close(gm.grad(step)(XS[0]), 3 - 10 * XS[0])


def test_an_empty_batch():
    assert gm.vmap(break_continue_else)(XS[:0], TS[:0]).shape == (0,)


def running_products(x):
    return np.cumprod(x).sum()


def test_higher_derivatives_of_cumprod_at_several_zeros():
    def slope(x):
        return gm.grad(running_products)(x)[0]  # 1 + b + bc + bcd

    def curvature(x):
        return gm.grad(slope)(x)[1]  # 1 + c + cd

    points = np.array([[0.0, 0.0, 0.0, 5.0], [0.0, 2.0, 0.0, 5.0], [1.0, 2.0, 3.0, 5.0]])
    assert gm.vmap(gm.grad(slope))(points).tolist() == [[0, 1, 0, 0], [0, 1, 12, 0], [0, 19, 12, 6]]
    assert gm.grad(curvature)(points[0]).tolist() == [0, 0, 6, 0]


def test_the_gradient_of_an_empty_cumprod():
    assert gm.grad(running_products)(np.zeros(0)).shape == (0,)


def test_an_update_stores_its_attribute_again_after_the_operand_has_assigned_it():
    class Holder:
        def __init__(self, values):
            self.values = values

        def reset(self):
            self.values = np.zeros(2)
            return 1.0

    def update(x):
        holder = Holder(x * 3)
        holder.values += holder.reset()
        return holder.values

    assert gm.vmap(update)(np.ones((1, 2))).tolist() == [[4.0, 4.0]]
