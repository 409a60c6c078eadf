"""grad, vmap and training, as users call them."""

import json
import pathlib
import runpy

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Parameter, Tensor, nn, ops


def cube(x):
    return x * x * x


@pytest.mark.parametrize("make", [float, np.float64, np.array, Tensor])
def test_gradients_nest(make, mode):
    x = make(2.0)
    found = [gm.grad(cube)(x), gm.grad(gm.grad(cube))(x), gm.jit(gm.grad(gm.jit(gm.grad(gm.grad(cube)))))(x)]
    assert found == [12, 12, 6]
    assert all(isinstance(each, Tensor) == (make is Tensor) for each in found)


def halve_until_small(x):
    while x > 1:
        x = x * 0.5
    return x * x if x > 0 else -x


def power(x, n):
    return x if n <= 1 else x * power(x, n - 1)


def filled(x):
    y = np.zeros(3)
    total = 0
    for i in range(3):
        y[i] = x[i] * x[i - 1]
        total += y[i]
    return total + y.sum()


def test_through_loops_branches_and_recursion(mode):
    assert [gm.grad(halve_until_small)(Tensor(x)) for x in (6.0, 0.5, -3.0)] == [2 * 6 / 64, 1, -1]
    assert [gm.value_and_grad(power)(Tensor(2.0), Tensor(n)) for n in (1, 4)] == [(2, 1), (16, 32)]
    assert gm.grad(filled)(np.array([1.0, 2, 3])).tolist() == [10, 8, 6]


class Line(nn.Cell):
    def __init__(self):
        super().__init__()
        self.slope, self.unused = Parameter(3.0), Parameter([1.0, 1.0])

    def construct(self, x, y):
        return self.slope * x * y, x


def listed(tree):
    return [*map(listed, tree)] if isinstance(tree, tuple | list) else tree.tolist()


def test_every_form_of_gradient(mode):
    net, x, y = Line(), Tensor(2.0), Tensor(5.0)
    weights = net.trainable_params()
    assert ops.GradOperation()(net)(x, y) == 16
    assert ops.GradOperation(get_all=True)(net)(x, y) == (16, 6)
    assert listed(ops.GradOperation(get_by_list=True)(net, weights)(x, y)) == [10, [0, 0]]
    assert listed(ops.GradOperation(True, True)(net, gm.ParameterTuple(weights))(x, y)) == [[16, 6], [10, [0, 0]]]
    assert ops.GradOperation(sens_param=True)(net)(x, y, (Tensor(2.0), Tensor(0.5))) == 30.5
    assert gm.grad(net, (0, 1), net.slope)(x, y) == ((16, 6), 10)
    assert gm.grad(net, 0, has_aux=True)(x, y) == (15, (2,))
    assert gm.value_and_grad(net, 1, has_aux=True)(x, y) == ((30, 2), 6)


def test_arguments_may_be_trees():
    def loss(weights, x):
        return (weights["w"] * x + weights["rest"][0]).sum()

    found = gm.grad(loss)({"w": np.ones(2), "rest": [np.float64(1)]}, np.array([3.0, 4.0]))
    assert (found["w"].tolist(), found["rest"]) == ([3, 4], [2])


def test_a_parameter_that_is_passed_twice():
    a, b = Parameter(2.0), Parameter(3.0)
    product = lambda p, q: gm.grad(lambda: p * q, None, p)()  # noqa: E731
    assert [gm.jit(product)(*pair) for pair in [(a, b), (a, a), (b, a)]] == [3, 4, 2]


def test_a_new_closure_reuses_the_graph(builds):
    for scale in map(Tensor, (1.0, 2.0, 3.0)):
        assert gm.grad(lambda x: x * scale)(Tensor(1.0)) == scale  # noqa: B023
    assert len(builds) == 1


def test_a_fallback_on_the_way_is_an_error_that_names_its_line(mode):
    def leaky(x):
        y = Tensor(x.asnumpy())
        return y * 2

    for call in gm.grad(leaky), gm.vmap(leaky), gm.jit(lambda x: gm.grad(leaky)(x)):
        with pytest.raises(gm.TransformError, match=f"line {leaky.__code__.co_firstlineno + 1}"):
            call(Tensor([1.0]))


def test_printing_and_raising_work_under_grad(capsys):
    def checked(x):
        print("x is", x, f"{x:.1f}")
        if x < 0:
            raise ValueError(f"{x} is negative")
        return ops.sqrt(x)

    assert gm.grad(checked)(Tensor(4.0)) == 0.25
    assert capsys.readouterr().out == "x is 4.0 4.0\n"
    with pytest.raises(ValueError, match=r"-1\.0 is negative"):
        gm.grad(checked)(Tensor(-1.0))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: gm.grad(cube, 1)(1.0), ValueError, "grad_position"),
        (lambda: gm.grad(cube)(3), TypeError, "of type int"),
        (lambda: gm.grad(cube, has_aux=True)(1.0), ValueError, "has_aux"),
        (lambda: gm.grad(cube, None, [Tensor(1.0)])(1.0), TypeError, "Parameter"),
        (lambda: gm.vmap(cube, 2)(np.ones(2)), ValueError, "axis 2"),
        (lambda: gm.vmap(cube, (0, 0))(np.ones(2)), ValueError, "2 axes for 1"),
        (lambda: gm.vmap(power)(np.ones(2), np.ones(3)), ValueError, "one length"),
    ],
)
def test_misuse_is_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()


@pytest.mark.parametrize("make", [np.array, Tensor])
def test_vmap_axes_and_composition(make, mode):
    x, w = make(np.arange(6.0).reshape(2, 3)), make(np.array([1.0, 2.0]))
    dots, scaled = gm.vmap(lambda a, b: (a @ b, a * b), (-1, None), (0, 1))(x, w)
    assert (type(dots), dots.tolist(), scaled.tolist()) == (type(x), [6, 9, 12], [[0, 1, 2], [6, 8, 10]])
    assert gm.vmap(gm.vmap(gm.grad(cube)))(x).tolist() == (3 * x * x).tolist()
    assert gm.grad(gm.vmap(cube))(x).tolist() == (3 * x * x).tolist()
    assert gm.jit(gm.vmap(halve_until_small))(x[1]).tolist() == [halve_until_small(each).item() for each in x[1]]


def test_gradients_for_each_example(mode):
    net, x = nn.Dense(3, 1), ops.randn(5, 3)
    per_example = gm.vmap(gm.grad(net, None, net.trainable_params()))(x)
    assert listed(per_example) == [x[:, None].tolist(), [[1]] * 5]


def test_vmap_has_no_loop(builds):
    gm.vmap(nn.Dense(3, 2))(ops.ones((7, 3)))
    from graphmagic.ir.nodes import all_nodes

    assert not {"for", "while", "loop", "python"} & {node.operation.name for node in all_nodes(builds[0].graph)}


def test_adam_takes_the_published_step(mode):
    weight = Parameter([1.0, -2.0])
    optimizer, expected, mean, square = nn.Adam([weight], 0.1), np.array([1.0, -2.0]), 0, 0
    for step, gradient in enumerate(np.array([[1, 2], [-3, 0.5], [0.1, 4]]), 1):
        optimizer((Tensor(gradient, gm.float32),))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        expected -= 0.1 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(weight, expected, rtol=1e-4)


@pytest.mark.parametrize("optimizer", [lambda p: nn.Adam(p, 0.05), lambda p: nn.SGD(p, 0.3, 0.9, weight_decay=1e-4)])
def test_a_classifier_learns_the_same_in_both_modes(optimizer, decisions):
    points = np.random.default_rng(0).normal(size=(200, 2))
    x, labels, losses = Tensor(points, gm.float32), Tensor(points[:, 0] * points[:, 1] > 0, gm.int32), []
    for mode in gm.PYNATIVE_MODE, gm.GRAPH_MODE:
        gm.set_context(mode=mode)
        gm.set_seed(0)
        net = nn.SequentialCell(nn.Dense(2, 16, activation="tanh"), nn.Dense(16, 2))
        step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), optimizer(net.trainable_params()))
        losses.append([step(x, labels).item() for _ in range(120)])
    assert "python" not in decisions().values()
    assert losses[0] == losses[1]
    assert (net(x).argmax(1) == labels).mean() > 0.95


def test_a_cell_may_update_its_parameters_under_grad(mode):
    class Counting(nn.Cell):
        def __init__(self):
            super().__init__()
            self.calls = Parameter(0.0)

        def construct(self, x):
            self.calls += 1
            return x * self.calls

    net = Counting()
    assert [gm.grad(net)(Tensor(5.0)) for _ in range(3)] == [1, 2, 3] and net.calls == 3


def test_the_example_notebook_reaches_its_accuracy(tmp_path):
    notebook = json.loads((pathlib.Path(__file__).parents[2] / "examples" / "tensors.ipynb").read_text("utf-8"))
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    (tmp_path / "example.py").write_text("\n".join(cells), "utf-8")
    assert runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")["accuracy"] >= 0.95


def test_a_total_that_starts_as_a_number():
    def total(x):
        result, count = 0, 0
        while count < 3:
            result, count = result + x * x, count + 1
        result[0] = result[0] * 2
        return result.sum()

    assert gm.grad(total)(Tensor([2.0, 1.0])).tolist() == [24, 6]
    assert gm.vmap(lambda x: 1.5)(Tensor([2, 1])).dtype == gm.float32
