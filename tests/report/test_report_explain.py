import numpy as np
import pytest

import graphmagic
from graphmagic.report import explain, last_report


def smooth(v):
    return np.unique_values(v)


def score(x, gain=2.0, *, fn=0):
    y = np.tanh(x) * gain + fn
    z = smooth(y)
    return (z * z).sum()


class Model:
    gain = 3.0

    def apply(self, x):
        return x * x + 1


def decisions(report):
    return {line["source"].strip(): line["decision"] for line in report.to_dict()["lines"]}


def test_a_plain_function_is_explained_on_its_own_lines():
    x = np.linspace(0, 1, 50)
    report = explain(score, x, fn=1)
    assert report.result == score(x, fn=1)
    assert decisions(report) == {
        "y = np.tanh(x) * gain + fn": "native",
        "z = smooth(y)": "python",
        "return (z * z).sum()": "native",
    }
    text = report.to_text()
    assert "def score(x, gain=2.0, *, fn=0):" in text
    assert "class Model" not in text
    assert "of smooth" in report.findings[0].heading
    assert last_report().trace is report.trace


def test_the_graph_is_there_on_request():
    report = explain(score, np.ones(50))
    assert "<img" not in report.to_html()
    assert "<img" in report.with_graph().to_html()
    assert "float64[50] = tanh" in report.with_ir().to_text()


def test_the_function_is_called_once():
    def bump(x):
        x += x * 2

    x = np.ones(10)
    assert decisions(explain(bump, x)) == {"x += x * 2": "native"}
    assert (x == 3).all()


def test_a_jit_function_keeps_its_level():
    report = explain(graphmagic.jit(score, jit_level="O0"), np.ones(50))
    assert decisions(report)["y = np.tanh(x) * gain + fn"] == "numpy"


def test_a_method():
    assert decisions(explain(Model().apply, np.ones(50))) == {"return x * x + 1": "native"}


def test_inside_a_compiled_cell_it_has_a_report_of_its_own(notebook):
    notebook.namespace.update(explain=explain, apply=Model().apply)
    outer = notebook.compiled("inner = explain(apply, np.ones(50))")
    assert decisions(notebook.namespace["inner"]) == {"return x * x + 1": "native"}
    assert list(decisions(outer)) == ["inner = explain(apply, np.ones(50))"]


def test_a_function_without_source_says_so():
    report = explain(eval("lambda x: x + 1"), 1)
    assert (report.result, report.findings[0].reason_id) == (2, "no-source")
    assert "No graph was kept" in report.with_graph().to_text()


def test_the_functions_own_error_comes_through():
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        explain(score)


@pytest.mark.parametrize("value", [np.sin, 3, Model])
def test_anything_else_is_refused(value):
    with pytest.raises(TypeError, match="explain takes a Python function, a jit function or a Cell"):
        explain(value, 1)


@pytest.fixture
def net():
    class Net(graphmagic.nn.Cell):
        def __init__(self):
            super().__init__()
            self.w = graphmagic.Parameter(graphmagic.Tensor(np.ones((3, 3), np.float32)))

        def construct(self, x):
            h = x @ self.w
            g = h * h + 1
            if g.sum() > 0:
                g = g * 2
            return (g - x).sum()

    return Net()


def test_a_cell_is_explained_on_the_lines_of_construct(net):
    report = graphmagic.explain(net, graphmagic.Tensor(np.ones((4, 3), np.float32)))
    assert report.result.asnumpy() == 12 * 19
    assert len(decisions(report)) == 5
    assert "python" not in decisions(report).values()
    assert "→ h: float32[4, 3]" in report.with_graph().to_text()


def test_a_gradient_is_drawn_with_its_branches(net):
    report = graphmagic.explain(graphmagic.grad(net), graphmagic.Tensor(np.ones((4, 3), np.float32))).with_graph()
    assert "<img" in report.to_html()
    assert all(part in report.to_text() for part in ("then", "transpose", "h = x @ self.w"))
    assert "did not run" not in report.to_text()


def test_a_tensor_function_with_a_fallback_is_drawn():
    def leave(x):
        z = graphmagic.Tensor(np.unique_values(x.asnumpy()))
        return z * 2 + 1

    report = graphmagic.explain(leave, graphmagic.Tensor(np.ones(3, np.float32)))
    assert "leaves-the-graph" in [finding.reason_id for finding in report.findings]
    assert "python: np.unique_values" in report.with_graph().to_text()
