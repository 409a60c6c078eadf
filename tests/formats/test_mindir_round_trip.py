import copy
import os
import subprocess
import sys

import export_nets
import numpy as np
import pytest
from export_cases import CASES, PICKS, X, assignment, collatz, counted_loop
from export_checks import FIXTURES, assert_close, axes_for, cell_of, leaves, recorded, reloaded
from export_nets import NETS, Counter, Ends, Loop, Perceptron, Recurrent, Recursion, floats, ramp, rows_of

import graphmagic
from graphmagic import Tensor, grad, jit, mutable, nn, ops, vmap
from graphmagic.executor.trace import latest
from graphmagic.formats.mindir.schema import OWN_VERSION_KEY, ModelMessage


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_numpy_functions(tmp_path, function, sizes):
    arguments = CASES[function]
    loaded = reloaded(tmp_path, function, *arguments, dynamic_axes=axes_for(sizes, arguments))
    assert_close(loaded(*map(Tensor, arguments)), function(*arguments))


@pytest.mark.parametrize("name", NETS)
def test_cells(tmp_path, name):
    path, inputs, expected = export_nets.export(name, tmp_path, "MINDIR")
    assert_close(cell_of(path)(*inputs), expected)


@pytest.mark.parametrize("name", NETS)
def test_files_of_the_first_release_still_open(name, either_mode):
    path = FIXTURES / "graphmagic" / f"{name}.mindir"
    assert_close(cell_of(path)(*NETS[name][1]), recorded(path)[1])


def test_a_file_is_marked_and_is_the_same_each_time(tmp_path):
    first, second = (export_nets.export("recurrent", tmp_path / each, "MINDIR")[0].read_bytes() for each in "ab")
    assert first == second
    assert [(entry.key, entry.value) for entry in ModelMessage.FromString(first).user_info] == [(OWN_VERSION_KEY, "1")]


def test_a_new_process_runs_it_without_the_source(tmp_path):
    path, _, expected = export_nets.export("loop", tmp_path, "MINDIR")
    code = (
        "import sys, graphmagic as gm\n"
        "cell = gm.nn.GraphCell(gm.load(sys.argv[1]))\n"
        "print(cell(gm.Tensor([1.0]), gm.Tensor([100.0])).asnumpy()[0])"
    )
    ran = subprocess.run([sys.executable, "-c", code, path], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert float(ran.stdout) == expected.asnumpy()[0] == 27


class Count(nn.Cell):
    def construct(self, n):
        i, total = Tensor(0), Tensor(0)
        while i < n:
            total += i % 7
            i += 1
        return total


def decisions():
    """The whole of a loaded graph is on one line of the report, which only shows the slowest way that a line ran."""
    return {way for step in latest.trace.steps.values() for way in step.ran}


def test_a_million_steps_run_natively(tmp_path, either_mode):
    total = reloaded(tmp_path, Count(), Tensor(5))(Tensor(10**6))
    assert total.asnumpy() == (np.arange(10**6) % 7).sum()
    assert "native" in decisions()
    assert latest.trace.native_runs < 10  # So the loop itself ran there, and not a kernel for each step.


def test_inside_another_function(tmp_path, either_mode):
    loaded = reloaded(tmp_path, Loop(), floats(1), floats(9))

    @jit(fullgraph=True, jit_level="O1")
    def twice(x, limit):
        return loaded(loaded(x, limit), limit) + 1

    assert_close(twice(floats(1), floats(100)), np.float32([12]))
    assert "native" in decisions()
    assert "python" not in decisions()


def test_gradients_of_inputs_and_parameters(tmp_path, either_mode):
    net = Recurrent()
    loaded = reloaded(tmp_path, net, rows_of(3))
    assert [each.name for each in loaded.trainable_params()] == ["weight"]
    both = ops.GradOperation(get_all=True, get_by_list=True)
    assert_close(both(loaded, loaded.trainable_params())(ramp(5, 3)), both(net, net.trainable_params())(ramp(5, 3)))


def test_gradients_through_a_loop_and_recursion(tmp_path):
    assert_close(grad(cell_of(FIXTURES / "mindspore" / "loop.mindir"))(floats(1), floats(100)), np.float32([64]))
    loaded = reloaded(tmp_path, Recursion(), floats(2, 3), Tensor(1))
    assert_close(grad(loaded)(floats(2, 3), Tensor(4)), np.float32([32, 108]))


def test_stop_gradient_is_kept(tmp_path):
    def half_frozen(x):
        return x * ops.stop_gradient(x)

    assert_close(grad(reloaded(tmp_path, half_frozen, floats(1)))(floats(3)), np.float32([3]))


def test_under_vmap(tmp_path):
    loaded = reloaded(tmp_path, Loop(), floats(1), floats(9))
    assert_close(vmap(loaded, (0, None))(Tensor([[1.0], [40.0]]), floats(100)), np.float32([[27], [63]]))


def test_parameters_keep_their_names_and_can_be_replaced(tmp_path):
    net = Perceptron()
    loaded = reloaded(tmp_path, net, ramp(5, 4))
    assert {name for name, _ in loaded.parameters_and_names()} == {name for name, _ in net.parameters_and_names()}
    graph = graphmagic.load(tmp_path / "net")
    replaced = nn.GraphCell(graph, params_init={"second.bias": floats(5, -5)})
    net.second.bias.set_data(floats(5, -5))
    assert_close(replaced(ramp(2, 4)), net(ramp(2, 4)))
    assert_close(copy.deepcopy(replaced)(ramp(2, 4)), net(ramp(2, 4)))
    with pytest.raises(ValueError, match="no parameter 'third'"):
        nn.GraphCell(graph, params_init={"third": floats(1)})
    with pytest.raises(ValueError, match=r"float32 of shape \(2,\)"):
        nn.GraphCell(graph, params_init={"second.bias": floats(1, 2, 3)})


def test_parameter_updates_carry_over_from_call_to_call(tmp_path, either_mode):
    net = Counter()
    loaded = reloaded(tmp_path, net, floats(1, 1))
    assert net.calls.asnumpy() == 0
    for x in floats(1, 2), floats(-5, 1), floats(3, 3):
        assert_close(loaded(x), net(x))
    assert_close(loaded.parameters_dict()["total"], np.float32([4, 5]))


def test_tuples_of_any_length(tmp_path):
    loaded = reloaded(tmp_path, Ends(), mutable((2, 3), dynamic_len=True))
    given = mutable((2, 2, 3)), (7,), mutable((1, 2, 3, 4, 5), dynamic_len=True), tuple(range(100))
    assert [int(loaded(each)) for each in given] == [5, 7, 6, 99]
    with pytest.raises(TypeError, match="must be one int"):
        loaded((1.5, 2.5))


@pytest.mark.parametrize("function", [counted_loop, assignment], ids=lambda function: function.__name__)
def test_dynamic_sizes_are_not_those_of_the_example(tmp_path, function):
    others = [PICKS][: len(CASES[function]) - 1]
    larger = np.concatenate([X, X * 2])
    loaded = reloaded(tmp_path, function, X, *others, dynamic_axes={"x": [0]})
    assert_close(loaded(Tensor(larger), *map(Tensor, others)), function(larger, *others))


def test_each_input_stays_an_input_of_its_own(tmp_path):
    def combined(x, y, unused, pair, constant):
        return (x - y) * pair[0] + pair[1] * constant

    same = floats(1, 2)
    loaded = reloaded(tmp_path, combined, same, same, same, mutable((2, 2)), 10)
    assert_close(loaded(floats(5, 6), floats(1, 1), same, (3, 4)), np.float32([52, 55]))


def test_a_training_step(tmp_path):
    net = Perceptron()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.5))
    loaded = reloaded(tmp_path, step, ramp(4, 4), ramp(4, 2))
    losses = [loaded(ramp(4, 4), ramp(4, 2)) for _ in range(3)]
    assert_close(losses, [step(ramp(4, 4), ramp(4, 2)) for _ in range(3)])
    assert losses[2] < losses[0]


def test_set_inputs_makes_sizes_dynamic(tmp_path):
    net = Recurrent()
    net.set_inputs(rows_of(3))
    assert_close(reloaded(tmp_path, net, ramp(2, 3))(ramp(9, 3)), net(ramp(9, 3)))


@pytest.mark.parametrize("name", ["loop", "perceptron", "convolution", "stateful", "fibonacci", "jumps"])
def test_a_loaded_graph_exports_again(tmp_path, name):
    path = FIXTURES / "mindspore" / f"{name}.mindir"
    others = {"fibonacci": [Tensor(9)], "jumps": [floats(0, 1), Tensor(7)]}
    inputs = others.get(name) or list(map(Tensor, recorded(path)[0]))
    assert_close(reloaded(tmp_path, cell_of(path), *inputs)(*inputs), cell_of(path)(*inputs))


def test_a_result_does_not_share_the_files_memory(tmp_path):
    table = np.arange(3.0)

    def constant_and_input(x):
        return table, table[1:], x

    loaded, x = reloaded(tmp_path, constant_and_input, X), Tensor(X)
    for result in leaves(loaded(x)):
        result[...] = -1
    assert_close(loaded(x), (table, table[1:], X))


@pytest.mark.parametrize("name", ["net", "net.mindir", "NET.MINDIR", "new/földer/my net.v2"])
def test_file_names(tmp_path, name):
    graphmagic.export(collatz, np.array(3), file_name=str(tmp_path / name), file_format="mindir")
    written = name if name.lower().endswith(".mindir") else f"{name}.mindir"
    assert [os.fspath(each.relative_to(tmp_path)) for each in tmp_path.rglob("*") if each.is_file()] == [written]
    assert int(cell_of(tmp_path / name)(Tensor(27))) == 111


def test_the_gradient_of_cumprod_with_and_without_zeros(tmp_path):
    slope = graphmagic.grad(lambda x: np.cumprod(x).sum())
    loaded = reloaded(tmp_path, slope, np.ones(3), dynamic_axes={0: [0]})
    assert loaded(Tensor(np.array([1.0, 2.0, 3.0]))).asnumpy().tolist() == [9, 4, 2]
    assert loaded(Tensor(np.array([2.0, 0.0, 3.0, 0.0]))).asnumpy().tolist() == [1, 8, 0, 0]
