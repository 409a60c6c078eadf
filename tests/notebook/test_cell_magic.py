import ast
import json
import re
import subprocess
import sys
import traceback

import numpy as np
import pytest
from IPython.core.error import UsageError

import graphmagic
from graphmagic.executor.places import place_in

WORK = "y = a * a + 2 * a + 1"
EXPECTED = (np.arange(50_000.0) + 1) ** 2
FAST = "%%graphjit --level O2 --quiet"


@pytest.mark.parametrize(("level", "decision"), [("O0", "numpy"), ("O1", "native"), ("O2", "native"), ("o2", "native")])
def test_levels(shell, level, decision):
    ran = shell(f"%%graphjit --level {level}\n{WORK}")
    assert shell.decisions == {2: decision}
    assert np.array_equal(shell.names["y"], EXPECTED)
    (report,) = ran.shown
    assert {"text/plain", "text/html"} <= report.keys()


def test_quiet_shows_nothing(shell):
    ran = shell(f"{FAST}\n{WORK}")
    assert (ran.out, ran.err, ran.shown, shell.decisions) == ("", "", [], {2: "native"})


@pytest.mark.parametrize(("flag", "sign"), [("--ir", "multiply"), ("--graph", "image/svg"), ("--check", "same bits")])
def test_flags_that_add_to_the_report(shell, flag, sign):
    (usual,), (more,) = (shell(f"%%graphjit --level O2 {each}\n{WORK}").shown for each in ("", flag))
    assert sign in more["text/html"]
    assert sign not in usual["text/html"]


def test_strict_names_the_line_and_stops_before_it(shell):
    ran = shell(f"%%graphjit --strict\n{WORK}\nimport statistics\nz = statistics.fmean(y)")
    assert isinstance(ran.error, graphmagic.FallbackError)
    assert "line 4" in str(ran.error)
    assert "y" in shell.names
    assert "z" not in shell.names


@pytest.mark.parametrize("flags", ["--fast", "--level O9", "--level", "O2", "--lev O2", "-h", "--quiet=1", "'"])
def test_a_bad_flag_is_one_line_and_the_cell_does_not_run(shell, flags):
    ran = shell(f"%%graphjit {flags}\n{WORK}")
    assert isinstance(ran.error, UsageError)
    assert re.fullmatch(r"UsageError: .*--level auto\|O0\|O1\|O2.*\n", ran.err)
    assert ran.out == ""
    assert "y" not in shell.names


@pytest.mark.parametrize(
    "cell",
    [
        f"\n\n{FAST}\n{WORK}",
        f"{FAST}\r\n{WORK}\r\n",
        f"{FAST}  \n    {WORK}",
        f"  {FAST}\n  {WORK}",
        f"{FAST}\n>>> {WORK}",
        f"%%graphjit\t--level=O2\t--quiet\n{WORK}",
        f"{FAST}  # a note, café\n{WORK}",
        f"%%graphjit --quiet --level $level\n{WORK}",
        f"%%graphjit --quiet --level {{level}}\n{WORK}",
    ],
)
def test_ways_to_type_the_header(shell, cell):
    shell.names["level"] = "O2"
    assert shell(cell).error is None
    assert shell.decisions == {2: "native"}
    assert graphmagic.last_report().to_dict()["lines"][0]["source"] == WORK


def test_tabs_crlf_and_other_scripts_in_the_body(shell):
    ran = shell(f"\r\n{FAST}\r\ngröße = 0\r\nfor 步 in range(5):  # шаг\r\n\tgröße += 步 * 2\r\n")
    assert (ran.error, shell.names["größe"], shell.decisions[4]) == (None, 20, "native")


def test_blank_lines_and_comments_keep_their_numbers(shell):
    shell(f"{FAST}\n\n# first\n\n{WORK}")
    assert shell.decisions == {5: "native"}


def test_a_header_that_is_commented_out_or_in_a_string_does_nothing(shell):
    shell(f"{FAST}\n{WORK}")
    before = graphmagic.last_report().to_dict()
    shell("# %%graphjit\nz = a + 1")
    shell("text = '''\n%%graphjit\n'''")
    assert shell.names["text"] == "\n%%graphjit\n"
    assert graphmagic.last_report().to_dict() == before


def test_empty_bodies(shell):
    assert "cell body is empty" in shell("%%graphjit").err
    assert shell("%%graphjit\n\n\n").error is None
    assert shell("%%graphjit\n# Only a comment.").error is None


def test_the_namespace_gains_nothing(shell):
    before = set(shell.names), shell.names["__doc__"]
    shell(f"{FAST}\n{WORK}")
    assert {name for name in set(shell.names) - before[0] if not name.startswith("_i")} == {"y"}
    assert shell.names["__doc__"] == before[1]


def test_the_last_value_is_shown_unless_a_semicolon_follows(shell):
    assert "Out[3]: 1249975000.0" in shell(f"{FAST}\nfloat(a.sum())").out
    assert shell.names["_"] == 1249975000.0
    assert shell(f"{FAST}\nfloat(a.sum());").out == ""


@pytest.mark.parametrize("mode", ["all", "last", "last_expr", "none", "last_expr_or_assign"])
@pytest.mark.parametrize("code", ["n = 3\nn + 1\na[:2] * 2 + 1\nm = n * 2", "for i in range(3):\n    i * 2 + 1"])
def test_every_display_mode_shows_what_it_would(shell, mode, code):
    shell.ipython.ast_node_interactivity = mode
    plain, compiled = (re.sub(r"Out\[\d+\]", "", shell(each).out) for each in (code, f"{FAST}\n{code}"))
    assert compiled == plain


def test_top_level_await(shell):
    ran = shell(f"{FAST}\nimport asyncio\nk = await asyncio.sleep(0, 3)\ny = a * a + k\nfloat(y[2])")
    assert (ran.result.result, shell.decisions[4]) == (7.0, "native")


def test_future_imports(shell):
    shell(f"{FAST}\nfrom __future__ import annotations\ndef f(x: Later): ...")
    assert shell.names["f"].__annotations__ == {"x": "Later"}


def test_other_magics_in_the_body(shell):
    ran = shell(f"{FAST}\n{WORK}\nhere = %pwd\n%time z = y + 1\n%timeit -n1 -r1 hidden = a * a + 1")
    assert (ran.error, shell.decisions[2]) == (None, "native")
    assert np.array_equal(shell.names["z"], EXPECTED + 1)
    assert "hidden" not in shell.names


def _as_seen(ran):
    """The traceback, less what depends on the cell's number and first line."""
    lines = re.sub(r"In ?\[\d+\]|ipython-input-[\w-]+|<module>|<cell line: \d+>\(\)", "", ran.out).splitlines()
    return [line for line in lines if not re.match(r"\s+1 ", line)]


@pytest.mark.parametrize(
    "code",
    [
        "y = (a +",
        "y = 1\n  z = 2",
        "y = 1\nreturn y",
        "y = a * a + 1\nz = y[10**6]",
        "t = 0\nfor i in range(10**5):\n    t += a[i]",
        "def f(x):\n    return x[70_000]\ny = a + 1\nf(y)",
        "raise KeyboardInterrupt",
    ],
)
def test_errors_look_as_without_the_magic(shell, code):
    plain = shell(f"pass\n{code}")
    compiled = shell(f"%%graphjit --level O2\n{code}")
    assert type(compiled.error) is type(plain.error)
    assert _as_seen(compiled) == _as_seen(plain) != []
    assert compiled.shown == []


@pytest.mark.parametrize("headers", ["%%time\n%%graphjit --level O2", "%%graphjit --level O2\n%%time"])
def test_stacks_with_time(shell, headers):
    ran = shell(f"{headers}\ndef square(x):\n    return x * x + 0\ny = square(a + 1)\nfloat(y[2])")
    assert (ran.result.result, len(ran.shown), shell.decisions[4]) == (9.0, 1, "native")
    assert "Wall time" in ran.out


def test_under_timeit_only_the_last_run_is_shown(shell):
    shell.names["runs"] = []
    ran = shell(f"%%timeit -n2 -r2\n%%graphjit --level O2\n{WORK}\nruns.append(1)")
    assert (len(shell.names["runs"]), len(ran.shown), shell.decisions[2]) == (4, 1, "native")


def test_capture_takes_the_report(shell):
    ran = shell(f"%%graphjit --level O2\n%%capture caught\n{WORK}\nprint('hello')")
    caught = shell.names["caught"]
    assert (ran.shown, caught.stdout, len(caught.outputs), shell.decisions[2]) == ([], "hello\n", 1, "native")


def test_a_foreign_body_is_refused(shell):
    assert "cannot be put above %%html" in shell("%%graphjit\n%%html\n<b>").err


def test_run_cell_magic(shell):
    assert shell.ipython.run_cell_magic("graphjit", "--level O2 --quiet", f"\n{WORK}\nfloat(y[1])") == 4.0
    assert shell.decisions[3] == "native"
    with pytest.raises(IndexError) as raised:
        shell.ipython.run_cell_magic("graphjit", "", "y = 1\na[10**6]")
    last = traceback.extract_tb(raised.tb)[-1]
    assert (last.lineno, last.line) == (3, "a[10**6]")


def test_a_silent_request(shell):
    shell(f"{FAST}\n{WORK}", silent=True)
    assert shell.decisions == {2: "native"}


def test_cells_inside_a_cell(shell):
    inner = f"{FAST}\nz = a * a + 5"
    shell(f"{FAST}\nget_ipython().run_cell('')\nget_ipython().run_cell({inner!r})\ny = z * z + 1")
    assert (shell.names["y"][1], shell.decisions[4]) == (37, "native")


def test_other_extensions_see_the_users_syntax(shell):
    class Doubler(ast.NodeTransformer):
        def visit_Constant(self, node):
            return ast.Constant(node.value * 2) if type(node.value) is int else node

    shell.ipython.ast_transformers.append(Doubler())
    shell(f"{FAST}\ny = a * a + 1\nz = 2")
    assert (shell.names["y"][0], shell.names["z"], shell.decisions[2]) == (2, 4, "native")


def test_a_cell_with_another_extensions_own_code_runs_as_plain_python(shell):
    class Wrapper(ast.NodeTransformer):
        def visit_BinOp(self, node):
            return ast.Call(ast.Name("repr", ast.Load()), [ast.Call(ast.Name("sum", ast.Load()), [node], [])], [])

    shell.ipython.ast_transformers.append(Wrapper())
    assert "another extension" in shell("%%graphjit --level O2\ny = a[:3] + 1").err
    assert shell.names["y"] == "np.float64(6.0)"


def test_a_compiler_bug_is_not_the_cells_failure(shell, monkeypatch, compiler_bugs):
    with monkeypatch.context() as patch:
        patch.setattr("graphmagic.executor.cells.CellRun", None)
        ran = shell(f"%%graphjit\n{WORK}")
    assert "runs as plain Python" in ran.err
    assert np.array_equal(shell.names["y"], EXPECTED)
    assert type(compiler_bugs.pop()) is TypeError
    shell(f"{FAST}\n{WORK}")
    assert shell.decisions == {2: "native"}


def test_a_cell_with_a_breakpoint_runs_as_plain_python(shell, monkeypatch):
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1).f_code.co_names))
    assert "debugger" in shell("%%graphjit\nbreakpoint()").err
    assert stops == [("breakpoint",)]


def test_help(shell):
    text = shell("%%graphjit?").out
    assert all(flag in text for flag in ("--level", "--strict", "--quiet", "--graph", "--ir", "--check"))


def test_a_terminal_waits_for_the_rest_of_the_cell(shell):
    assert shell.ipython.check_complete("%%graphjit\ny = 1")[0] == "incomplete"


def test_unload_and_reload(shell):
    shell(f"{FAST}\n{WORK}\n%unload_ext graphmagic")
    assert "not found" in shell(f"{FAST}\n{WORK}").err
    assert shell.ipython.ast_transformers == shell.ipython.input_transformers_post == []
    shell("%load_ext graphmagic")
    shell("%reload_ext graphmagic")
    assert len(shell(f"%%graphjit --level O2\n{WORK}").shown) == 1


def test_loading_leaves_numpy_for_the_user_to_import():
    code = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext graphmagic")
shell.run_cell("%graphjit on")
shell.run_cell("import os; os.environ.setdefault('OPENBLAS_NUM_THREADS', '1');", store_history=True)
print(sorted({"numpy", "llvmlite", "rich"} & set(sys.modules)))
shell.run_cell("import numpy")
print("llvmlite" in sys.modules)
shell.run_cell("x = len('a') + 1")
print("rich" in sys.modules, shell.user_ns["x"])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == ["[]", "True", "False 2"]


@pytest.mark.parametrize("opening", ["pass", "import numpy"])
def test_the_cell_that_starts_the_compiler_counts_that_against_its_gain(opening):
    code = f"""
import json
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext graphmagic\\n{opening}")
for count in (10, 11):
    shell.run_cell(f"%%graphjit --quiet\\nfor i in range({{count}}): x = i * i")
    report = __import__("graphmagic").last_report()
    print(json.dumps([report.to_dict(), report.to_text(width=200)]))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    (first, text), (second, later_text) = map(json.loads, printed.splitlines())
    waits = opening == "pass"
    assert (first["starting_seconds"] > 0, " starting" in text) == (waits, waits)
    assert (first["cause"] or "").startswith("Starting the compiler took") == waits
    assert "slower" not in text or not waits  # The plain cell might have had to import NumPy too.
    assert (second["starting_seconds"], "starting" in later_text.lower()) == (0, False)


def test_time_between_statements_is_not_put_on_the_script_that_started_ipython(shell):
    shell("import threading\nfrom graphmagic.executor.sampling import calls_on_the_stack")
    shell("calls = calls_on_the_stack(threading.get_ident())")
    calls = shell.names["calls"]
    names = [code.co_name for code, *_ in calls]
    assert __file__ in [code.co_filename for code, *_ in calls]
    assert place_in(calls[names.index("run_code") - 1 :]).line == 1
    assert place_in(calls[names.index("run_code") :]) is None
    assert place_in(calls[names.index("run_cell") :]) is None
