import math
import subprocess
import sys

import export_nets
import numpy as np
import onnx
import onnxruntime
import pytest
from export_cases import CASES, X, branches, collatz, counted_loop
from export_checks import FIXTURES, assert_close, axes_for, cell_of, leaves, recorded
from export_nets import NETS, NOT_IN_ONNX

import graphmagic
from graphmagic import Tensor
from graphmagic.primitives.analytic import erf

IN_ONNX = [name for name in NETS if name not in NOT_IN_ONNX]


def run(path, *inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})


def exported(folder, function, *inputs, **options):
    graphmagic.export(function, *inputs, file_name=folder / "net", file_format="ONNX", **options)
    return folder / "net.onnx"


def arrays(name, inputs):
    return [np.array(leaves(inputs))] if name.endswith("sequence") else leaves(inputs)


@pytest.mark.parametrize("sizes", ["static", "dynamic"])
@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_numpy_functions(tmp_path, function, sizes):
    arguments = CASES[function]
    path = exported(tmp_path, graphmagic.jit(function), *arguments, dynamic_axes=axes_for(sizes, arguments))
    assert_close(run(path, *arguments), function(*arguments))


@pytest.mark.parametrize("name", IN_ONNX)
def test_cells(tmp_path, name):
    path, inputs, expected = export_nets.export(name, tmp_path, "ONNX")
    assert_close(run(path, *arrays(name, inputs)), expected)


@pytest.mark.parametrize("name", IN_ONNX)
def test_files_of_the_first_release(name):
    path = FIXTURES / "graphmagic" / f"{name}.onnx"
    assert_close(run(path, *arrays(name, NETS[name][1])), recorded(path)[1])


def test_branches_and_loops_stay_so(tmp_path):
    path = exported(tmp_path, branches, X, X)
    assert "If" in [node.op_type for node in onnx.load(path).graph.node]
    for x, y in (X + 1, X), (abs(X), abs(X) + 1), (-abs(X), X):
        assert_close(run(path, x, y), branches(x, y))
    path = exported(tmp_path, collatz, np.array(6))
    assert "Loop" in [node.op_type for node in onnx.load(path).graph.node]
    assert [run(path, np.array(n))[0] for n in (1, 2, 27)] == [0, 1, 111]


def test_names_and_dynamic_dimensions(tmp_path):
    path = exported(tmp_path, counted_loop, X, dynamic_axes={"x": [0]})
    session = onnxruntime.InferenceSession(path)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("x", ["x_0", 4])]
    assert [(each.name, each.shape) for each in session.get_outputs()] == [("output_0", [4])]
    for x in X[:1], np.tile(X, (5, 1)):
        assert_close(run(path, x), counted_loop(x))


def test_parameters_are_named_initializers(tmp_path):
    path = export_nets.export("perceptron", tmp_path, "ONNX")[0]
    assert {"first.weight", "second.bias"} <= {each.name for each in onnx.load(path).graph.initializer}


def test_formulas_hold_at_the_edges(tmp_path):
    def edges(x, y):
        return np.log1p(x) * 1e9, np.expm1(x) * 1e9, np.arctan2(x, y), np.hypot(x, y), np.logaddexp(x, y), x // 0.1

    x = np.float32([1e-9, -1e-9, 0, 0, 1, 50, 3e-4, -0.5])
    y = np.float32([1e30, -1, 0, -2, 0, 50, -np.inf, np.inf])
    assert_close(run(exported(tmp_path, edges, x, y), x, y), edges(x, y))


def test_float64_keeps_its_precision_where_onnxruntime_has_no_kernel(tmp_path):
    def functions(x, unit):
        circular = np.tan(x), np.arctan(x), np.arcsin(unit), np.arccos(unit), np.arctan2(x, unit)
        return (
            circular,
            np.sinh(unit * 30),
            np.cosh(unit * 30),
            np.arcsinh(x),
            np.arccosh(abs(x) + 1),
            np.arctanh(unit / 2),
        )

    x = np.array([0, 1e-200, -1e-9, 0.3, -1, 7, 1e5, -1e12, 1e200])
    unit = np.array([0, 1e-200, -1e-9, 0.3, -0.7, 0.999999, 1, -1, 0.5])
    for actual, wanted in zip(
        run(exported(tmp_path, functions, x, unit), x, unit), leaves(functions(x, unit)), strict=True
    ):
        np.testing.assert_allclose(actual, wanted, rtol=1e-13)
    (actual,) = run(exported(tmp_path, lambda x: erf(x), x), x)
    np.testing.assert_allclose(actual, list(map(math.erf, x)), rtol=1e-13)


@pytest.mark.parametrize("name", ["loop", "branch", "layers", "convolution"])
def test_mindspores_files_convert(tmp_path, name):
    source = FIXTURES / "mindspore" / f"{name}.mindir"
    inputs, results = recorded(source)
    assert_close(run(exported(tmp_path, cell_of(source), *map(Tensor, inputs)), *inputs), results)


def test_without_onnx_the_error_says_how_to_install_it(tmp_path):
    code = (
        "import sys; sys.modules['onnx'] = None\n"
        "import graphmagic as gm\n"
        "gm.export(gm.nn.ReLU(), gm.Tensor([1.0]), file_name='net', file_format='MINDIR')\n"
        "gm.export(gm.nn.ReLU(), gm.Tensor([1.0]), file_name='net', file_format='ONNX')"
    )
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert ran.stderr.strip().endswith("pip install onnx")
    assert [each.name for each in tmp_path.iterdir()] == ["net.mindir"]
