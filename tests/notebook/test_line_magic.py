import traceback

import pytest

import graphmagic
from graphmagic.executor.trace import latest
from graphmagic.frontend.source.origins import is_own_file

WORK = "y = a * a + 2 * a + 1"
SLOW_LOOP = "total = 0\nfor i in range(3_000_000):\n    total += i * i % 7"


def test_on_compiles_every_cell_until_off(shell):
    shell("%graphjit on")
    (report,) = shell(SLOW_LOOP).shown
    assert "<details" in report["text/html"]
    assert (shell.names["total"], shell.decisions[3]) == (5_999_999, "native")
    shell("%graphjit off")
    assert shell(WORK).shown == []
    assert 3 in shell.decisions


def test_on_is_silent_where_nothing_changed(shell):
    shell("%graphjit on")
    ran = shell("print('a'.upper())")
    assert (ran.out, ran.err, ran.shown, shell.decisions) == ("A\n", "", [], {1: "python"})


def test_on_takes_flags_and_a_cell_may_have_its_own(shell):
    shell("%graphjit on --level O1 --quiet")
    assert (shell(WORK).shown, shell.decisions) == ([], {1: "native"})
    assert (len(shell(f"%%graphjit --level O0\n{WORK}").shown), shell.decisions) == (1, {2: "numpy"})


@pytest.mark.parametrize("prefix", ["%%time\n", "%time "])
def test_timed_code_is_compiled_too(shell, prefix):
    shell("%graphjit on --level O2")
    ran = shell(prefix + WORK)
    assert (len(ran.shown), shell.decisions, shell.names["y"][2]) == (1, {1: "native"}, 9)
    assert "Wall time" in ran.out


def test_magics_keep_their_own_scope(shell):
    shell("%graphjit on --level O2")
    shell("%%timeit -n1 -r1 k = 2\nhidden = a * k + 1").result.raise_error()
    ran = shell("def f(k):\n    value = %time k * 2 + 1\n    return value\nf(3)")
    assert ran.result.result == 7
    assert "hidden" not in shell.names


@pytest.mark.parametrize("opening", ["%%graphjit\nif True:", "import graphmagic\n@graphmagic.jit\ndef f():"])
def test_a_malformed_annotation_blames_no_other_line(shell, opening):
    error = shell(f"{opening}\n    innocent = 1\n    k = 2  # @jit.typing: int\nf()").error
    frames = traceback.extract_tb(error.__traceback__)
    assert "k = 2" in error.text
    assert not [each for each in frames if "innocent" in each.line or is_own_file(each.filename)]


def test_a_malformed_annotation_stops_only_a_cell_that_asks_to_be_compiled(shell):
    code = f"x = 1\n{WORK}  # @jit.typing: array"
    assert isinstance(shell(f"%%graphjit\n{code}").error, SyntaxError)
    assert "x" not in shell.names
    shell("%graphjit on")
    assert "line 2" in shell(code).err
    assert shell.names["y"][2] == 9


def test_report_shows_the_last_one_again(shell):
    shell("%graphjit on --level O2")
    shell(WORK)
    shell("import os")
    for _ in range(2):
        (report,) = shell("%graphjit report").shown
        assert WORK in report["text/plain"]


def test_report_keeps_the_cells_picture(shell):
    shell(f"%%graphjit --level O2 --graph --quiet\n{WORK}")
    assert "image/svg+xml" in shell("%graphjit report").shown[0]["text/html"]


def test_report_before_any_run(shell, monkeypatch):
    monkeypatch.setattr(latest, "trace", None)
    assert "no report yet" in shell("%graphjit report").err
    assert graphmagic.last_report() is None


def test_clear_forgets_compiled_code(shell):
    def compiles():
        shell(f"%%graphjit --level O2 --quiet\n{WORK}")
        return any(unit.compile_seconds for unit in latest.trace.units.values())

    compiles()
    assert not compiles()
    assert shell("%graphjit clear").error is None
    assert compiles()


@pytest.mark.parametrize("line", ["", "maybe", "off now", "on --fast", "--level O2"])
def test_bad_words(shell, line):
    ran = shell(f"%graphjit {line}")
    assert ran.err.startswith("UsageError")
    assert ran.err.count("\n") == 1


@pytest.mark.parametrize("start", ["%%graphjit --level O1", "%graphjit on --level O1"])
def test_a_time_line_among_other_statements_is_compiled(shell, start):
    shell("def squares(a):\n    total = 0.0\n    for x in a:\n        total += x * x\n    return total")
    cell = "n = 4\n%time x = squares(a[:n])\ny = %time squares(a[:3])\nz = x + y"
    ran = shell(f"{start}\n{cell}") if start.startswith("%%") else shell(start) and shell(cell)
    assert (ran.out.count("Wall time"), shell.names["z"]) == (2, 19)
    lines = [line for each in graphmagic.last_report().to_dict()["functions"] for line in each["lines"]]
    assert [line["decision"] for line in lines if "total +=" in line["source"]] == ["native"]


def test_under_an_old_numpy_cells_run_plain_and_one_sentence_says_why(shell, monkeypatch):
    monkeypatch.setattr("numpy.__version__", "1.26.4")
    ran = shell(f"%%graphjit\n{WORK}")
    because = "because graphmagic needs NumPy 2.0 or later, and this is 1.26.4"
    assert (ran.err, shell.names["y"][2]) == (f"graphjit: this cell runs as plain Python, {because}\n", 9)
