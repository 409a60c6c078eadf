"""What the report says about cells that really ran."""

import json
import subprocess
import sys

import numpy as np
import pytest

from graphmagic.executor.islands import threads
from graphmagic.report import last_report, slow_lines
from graphmagic.report.remarks import annotation_for

SLOW = "import time\nx = np.ones(1000)\npause = time.sleep"


def lines_of(report):
    return {line["line"]: line for line in report.to_dict()["lines"]}


def test_importing_the_report_loads_nothing_that_draws():
    code = "import sys, graphmagic.report; print([m for m in ('rich', 'pygments', 'IPython') if m in sys.modules])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_each_line_has_its_decision_types_and_reason(notebook):
    notebook.plain("x = np.ones((1000, 3))")
    report = notebook.compiled("""
        # A comment is not listed.
        k = 2 + 3
        z = np.trim_zeros(x)
        y = x * x + 1
    """)
    assert last_report().to_dict() == report.to_dict() == json.loads(json.dumps(report.to_dict()))
    lines = lines_of(report)
    assert {number: line["decision"] for number, line in lines.items()} == {2: "folded", 3: "python", 4: "native"}
    assert lines[4]["source"] == "y = x * x + 1"
    assert (lines[4]["types"], lines[4]["type_origins"]) == ({"y": "float64[1000, 3]"}, {"y": "inferred"})
    assert (lines[4]["reason"], lines[4]["hint"]) == (None, None)
    assert lines[3]["reason"] == "`np.trim_zeros` has no graph form."
    assert (lines[3]["types"], lines[3]["type_origins"]) == ({"z": "float64[1000, 3]"}, {"z": "seen"})


def test_lines_of_one_kernel_share_its_time(notebook):
    notebook.plain("x = np.ones(100_000)")
    report = notebook.compiled("a = x * 2 + 1\nb = a * a - x\nc = (a + b).sum()")
    lines, (kernel,) = lines_of(report), report.to_dict()["kernels"]
    assert [line["kernel"] for line in lines.values()] == [1, 1, 1]
    assert lines[1]["seconds"] >= kernel["seconds"] > 0
    assert [(lines[number]["seconds"], lines[number]["timed_with"]) for number in (2, 3)] == [(0, 1), (0, 1)]


def test_a_python_loop_that_is_too_quick_to_sample_has_one_time(notebook, monkeypatch):
    monkeypatch.setattr(threads, "start_unseen", lambda *targets: None)
    notebook.plain("words = ['a b'] * 50_000\nn = 0")
    report = notebook.compiled("for word in words:\n    n += len(word.encode())\nm = n", "O0")
    lines = lines_of(report)
    assert (lines[2]["seconds"], lines[2]["timed_with"], lines[3]["timed_with"]) == (0, 1, None)
    assert any("part of" in each.heading for each in report.findings)
    assert report.to_dict()["python_seconds"] > 0.5 * lines[1]["seconds"]


def test_a_statement_covers_all_its_lines_and_a_line_all_its_statements(notebook):
    notebook.plain("x = np.ones(1000)")
    lines = lines_of(notebook.compiled("y = (x * x\n     + 1)\na = y * 2 + 1; b = np.trim_zeros(a)"))
    assert [line["decision"] for line in lines.values()] == ["native", "native", "python"]
    assert [list(line["types"]) for line in lines.values()] == [["y"], [], ["a", "b"]]


def test_a_function_of_the_same_cell_stays_on_its_own_lines(notebook, monkeypatch):
    monkeypatch.setattr(slow_lines, "SECONDS_THAT_MATTER", 0)
    notebook.plain("x = np.ones(1000)")
    report = notebook.compiled("def f(v):\n    return v * v + 1\n\ny = f(x)")
    assert {number: line["decision"] for number, line in lines_of(report).items()} == {
        1: "python",
        2: "native",
        4: "native",
    }
    assert report.to_dict()["functions"] == []
    assert [each for each in report.findings if each.kind == "fallback" or each.line.number > 1] == []


def test_a_comprehension_shows_none_of_the_compilers_names(notebook):
    text = notebook.compiled("ys = [n * 2 for n in range(40)]\nbest = max(y % 7 for y in ys)").to_text()
    assert "best" in text
    assert "__graphmagic" not in text


def test_a_function_of_another_cell_unfolds_under_its_caller(notebook):
    notebook.plain("x = np.ones(1000)\ndef f(v):\n    w = v * v\n\n    return w + 1\nunrelated = 1")
    report = notebook.compiled("y = f(x)\nz = y * 2")
    (function,) = report.to_dict()["functions"]
    assert (function["name"], [line["line"] for line in function["lines"]]) == ("f", [3, 5])
    text = report.to_text()
    assert text.index("y = f(x)") < text.index("f inlined") < text.index("return w + 1") < text.index("z = y * 2")
    assert "unrelated" not in text


@pytest.mark.parametrize("callers", [1, 2])
def test_a_functions_time_is_its_callers_only_if_it_has_one(notebook, callers):
    notebook.plain(f"{SLOW}\ndef wait():\n    pause(0.05)")
    data = notebook.compiled("wait()\n" * callers).to_dict()
    assert data["functions"][0]["lines"][0]["seconds"] >= 0.05 * callers
    assert (data["lines"][0]["seconds"] >= 0.05) == (callers == 1)
    assert data["lines"][0]["reason_id"] == "unknown-call"
    assert sum(line["seconds"] for line in data["lines"]) <= data["seconds"]


def test_fallbacks_are_ranked_by_cost_and_repeats_are_merged(notebook):
    notebook.plain(SLOW)
    report = notebook.compiled("time.sleep(0.06)\npause(0.2)\nprint('not a fallback')\npause(0)\nascii(0)")
    found = [(each.line.number, [line.number for line in each.other_lines], each.is_minor) for each in report.findings]
    assert found == [(2, [4], False), (1, [], False), (5, [], True)]
    assert "2 fallbacks" in report.to_text(200).splitlines()[0]


@pytest.mark.parametrize(
    "value",
    ["np.ones((2, 3), bool)", "np.array(1j)", "np.int8(1)", "np.True_", "True", "1.5", "[1, 2]", "(1.0, 2.0)"],
)
def test_a_pasted_comment_is_accepted(notebook, value):
    notebook.plain(f"import copy\nvalue = {value}")
    finding, *_ = notebook.compiled("v = copy.copy(value)  # @jit.typing: () -> list_[complex64]").findings
    report = notebook.compiled(f"{finding.annotation}\nv = copy.copy(value)")
    assert lines_of(report)[2]["type_origins"] == {"v": "annotated"}
    assert [(each.kind, each.annotation) for each in report.findings] == [("fallback", None)]


@pytest.mark.parametrize("text", ["dict", "<U3[2]", "tuple[int, float]", "object[3]", "list"])
def test_no_comment_is_offered_for_a_type_that_has_no_form(text):
    assert annotation_for(text) is None


def test_a_wrong_annotation_is_told_with_the_right_one(notebook):
    notebook.plain("x = np.ones(8)")
    report = notebook.compiled("y = np.trim_zeros(x)  # @jit.typing: () -> tensor_type[int32]", "O0")
    assert (
        report.findings[0].message
        == "The comment states `tensor_type[int32]`, but `y` is `float64[8]`. The real type was used."
    )
    assert report.findings[0].annotation == "# @jit.typing: () -> tensor_type[float64]"
    assert report.changed_anything


def test_a_numpy_line_says_why_only_if_it_matters(notebook):
    notebook.plain("x = np.random.default_rng(0).random(2_000_000)")
    (finding,) = notebook.compiled("n = x[0] + 1\ny = np.sin(x) * np.cos(x)", "O0").findings
    assert (finding.kind, finding.line.number, finding.reason_id) == ("not fused", 2, "level-O0")


def test_a_side_exit_is_always_told(notebook):
    report = notebook.compiled("n = 1\nfor i in range(70):\n    n *= 2")
    assert notebook.namespace["n"] == 2**70
    assert [finding.kind for finding in report.findings][:1] == ["not fused"]
    assert "handed back to Python 1 time" in report.to_text()


def test_a_recompilation_says_what_changed(notebook):
    notebook.plain("x = np.ones(1000)")
    assert notebook.compiled("y = x * x + 1").findings == []
    notebook.plain("x = x.astype(np.float32)")
    (finding,) = notebook.compiled("y = x * x + 1").findings
    assert finding.message == "K1 was compiled again, because `x` was float64[?] and is now float32[1000]."


def test_check_shows_that_the_bits_agree(notebook):
    notebook.plain("x = np.arange(100_000.0)")
    report = notebook.compiled("x += x * 2", checks=True)
    assert report.to_dict()["kernels"][0]["check"]["differing"] == []
    assert "✓ same bits" in report.to_text().splitlines()[0]
    assert np.array_equal(notebook.namespace["x"], 3 * np.arange(100_000.0))


def test_a_cell_with_nothing_to_say_gets_one_line(notebook, parse_html):
    report = notebook.compiled("import math\nx = np.ones(3) + 1", "auto")
    assert not report.changed_anything
    assert len(report.to_text().splitlines()) == 1
    assert "np.ones" not in parse_html(report.to_html()).text
    assert "np.ones" in last_report().to_text()


@pytest.mark.parametrize("code", ["", "# only a comment", "'text'"])
def test_a_cell_without_statements(notebook, code, parse_html):
    report = notebook.compiled(code, graph=True, ir=True)
    assert report.to_dict()["lines"] == []
    assert "no fallbacks" in report.to_text()
    assert "no fallbacks" in parse_html(report.to_html()).text


def test_a_failed_cell_is_reported_as_far_as_it_ran(notebook):
    with pytest.raises(IndexError):
        notebook.compiled("x = np.ones(3)\ny = x[5]\nz = 1")
    assert list(lines_of(last_report())) == [1, 2]
