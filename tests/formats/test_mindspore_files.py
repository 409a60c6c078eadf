"""Files that MindSpore 2.10 wrote. write_with_mindspore.py has the source of all but the first four."""

import numpy as np
import pytest
from export_checks import FIXTURES, assert_close, cell_of, recorded
from mindir_by_hand import model, saved

import graphmagic
from graphmagic import Tensor, mutable

FOLDER = FIXTURES / "mindspore"
ON_TENSORS = "arithmetic branch loop perceptron elementwise reductions shapes assignment dynamic_shape dynamic_rank"


def cell(name):
    return cell_of(FOLDER / f"{name}.mindir")


def floats(*values):
    return Tensor(np.array(values, np.float32))


@pytest.mark.parametrize("name", [*ON_TENSORS.split(), "stateful", "layers", "convolution"])
def test_recorded_results(name, either_mode):
    inputs, results = recorded(FOLDER / name)
    assert_close(cell(name)(*map(Tensor, inputs)), results)


def test_numbers_and_sequences():
    (x, count, factor), results = recorded(FOLDER / "numbers")
    given = cell("numbers")(Tensor(x), mutable(int(count)), mutable(float(factor)))
    assert_close(given[0], results[0])
    assert [float(each) for each in given[1:]] == [float(each) for each in results[1:]]
    (rows,), results = recorded(FOLDER / "sequence")
    assert_close(cell("sequence")(tuple(map(Tensor, rows))), results)
    assert_close(cell("sequence")((Tensor(rows[0]),)), rows[0])


def test_other_shapes_and_ranks():
    x = np.arange(-3, 9, dtype=np.float32)
    for shape in (12,), (2, 2, 3):
        assert_close(cell("dynamic_rank")(Tensor(x.reshape(shape))), np.float32(36))
    assert_close(cell("branch")(Tensor(x.reshape(3, 4)), floats(0)), x.reshape(3, 4) * 2)
    assert cell("dynamic_shape")(Tensor(x[:6].reshape(2, 3)))[2].shape == (2, 2)


def test_parameters_change_and_each_cell_has_its_own():
    graph = graphmagic.load(FOLDER / "stateful.mindir")
    first, second = graphmagic.nn.GraphCell(graph), graphmagic.nn.GraphCell(graph)
    p, q = (each.asnumpy().copy() for each in first.get_parameters())
    x = np.float32([-1, -2])
    assert_close(first(Tensor(x)), p + p + 4 * x)
    assert_close(list(first.get_parameters()), [p, 4 * x])
    assert_close(list(second.get_parameters()), [p, q])


def jumps(x, n):
    for i in range(n):
        for j in range(1, i + 1):
            if j != 2:
                x = x + 1
                if x.sum() > 20:
                    break
        if x.sum() > 100:
            return x * 3
    return x * 0.5**n


def test_break_continue_and_return_in_nested_loops():
    loaded = cell("jumps")
    for start in -90, 0, 9, 48, 60:
        for n in 0, 1, 3, 7:
            assert_close(loaded(floats(start, 1), Tensor(n)), jumps(np.float32([start, 1]), n))


def test_gradient_through_nested_loops():
    assert_close(graphmagic.grad(cell("jumps"))(floats(0, 1), Tensor(4)), np.float32([0.0625, 0.0625]))
    assert_close(graphmagic.grad(cell("jumps"))(floats(60, 60), Tensor(4)), np.float32([3, 3]))


def test_recursion():
    assert cell("fibonacci")(Tensor(15)).asnumpy() == 610


def test_a_loop_with_two_ways_in(tmp_path):
    def switch(test, yes, no):
        return [("a", "Partial", yes, "y"), ("b", "Partial", no, "y"), ("s", "Switch", test, "a", "b"), ("r", "@s")]

    def counting(name, step, other):
        nodes = [("k", step), ("y", "Add", "x", "k"), ("top", 100), ("test", "Less", "y", "top")]
        return name, ["x"], nodes + switch("test", other, "done")

    main = "main", ["y"], [("zero", 0), ("test", "Less", "y", "zero"), *switch("test", "ones", "tens")]
    path = saved(tmp_path, model(main, counting("ones", 1, "tens"), counting("tens", 10, "ones"), ("done", ["x"], [])))
    assert [cell_of(path)(floats(start)).asnumpy()[0] for start in (-2, 0)] == [108, 109]
