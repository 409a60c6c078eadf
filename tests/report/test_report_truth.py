"""The report's times, gain and blame, on cells in which it is known where the time must go."""

import re

import pytest

from graphmagic.executor.options import FallbackError
from graphmagic.executor.sampling import Sampler
from graphmagic.executor.tuning import policy
from graphmagic.native.linking import linker
from graphmagic.native.runtime import looks
from graphmagic.report import last_report


@pytest.fixture(autouse=True, scope="module")
def _machine_code_for_looks():
    """As `%load_ext` does."""
    linker.load_common_support()


@pytest.fixture
def no_marks_by_time():
    """Here, time does decide a line's mark, as it does for users."""


def lines_of(report):
    return {line["line"]: line for line in report.to_dict()["lines"]}


def slowest(report):
    return max(lines_of(report).values(), key=lambda line: line["seconds"])["line"]


@pytest.mark.parametrize(
    ("call", "share"),
    [
        ("pause(0.002)", "python"),
        ("y = np.sort(x)", "numpy"),
        ("y = m @ m", "numpy"),
        ("y = rng.normal(size=60_000)", "numpy"),
    ],
)
def test_a_call_from_native_code_has_its_own_time_and_kind(notebook, call, share):
    notebook.plain(
        "from time import sleep as pause\nrng = np.random.default_rng(0); x, m = rng.random(10**5), np.ones((300, 300))"
    )
    report = notebook.compiled(f"t = 0\nfor i in range(200):\n    t += i\n    {call}\n    t *= -1")
    data = report.to_dict()
    assert lines_of(report)[3]["decision"] == "native"
    assert data[f"{share}_seconds"] > 0.7 * data["seconds"]
    assert slowest(report) == report.findings[0].line.number == 4


def test_a_call_in_a_statement_that_shares_a_kernel_has_its_own_time(notebook):
    notebook.plain("x = np.random.default_rng(0).random(10**5); v = np.ones(50)")
    report = notebook.compiled("for i in range(300):\n    w = v * i + 1\n    y = np.sort(x)\n    v = w / w")
    assert slowest(report) == report.findings[0].line.number == 3


def test_a_long_comprehension_that_was_not_compiled_is_not_called_hopeless(notebook, monkeypatch):
    monkeypatch.setattr(policy.Prospect, "plan", lambda *arguments: None)
    notebook.plain("flags = [True, False] * 10**6")
    report = notebook.compiled("kept = [i for i in range(len(flags)) if flags[i]]", "auto")
    assert report.to_dict()["findings"][0]["reason_id"] == "not-worth-compiling"


def test_each_line_of_a_native_loop_is_measured(notebook):
    notebook.plain("import math")
    report = notebook.compiled("""
        t = 0.5
        for i in range(3000):
            t += 1
            for j in range(1000):
                t = math.sin(math.cos(math.exp(math.atan(t))))
            t -= 1
    """)
    assert {line["decision"] for number, line in lines_of(report).items() if number > 1} == {"native"}
    assert slowest(report) == 5
    assert not any(line["timed_with"] for line in lines_of(report).values())


def test_time_in_a_function_that_nothing_watches_stands_at_its_line(notebook):
    notebook.plain(
        "from time import sleep\ndef items():\n    for k in range(60):\n        sleep(0.005)\n        yield k"
    )
    report = notebook.compiled("path = []\nfor k in items():\n    path.append(k)", "auto")
    first = report.findings[0]
    assert (first.line.listing.name, first.line.text.strip()) == ("items", "sleep(0.005)")
    assert "reached from line 2" in first.message


def test_a_cheap_wrapper_of_a_native_loop_is_not_blamed(notebook):
    notebook.plain("import copy")
    report = notebook.compiled("t = 0\nfor i in copy.copy(range(60_000_000)):\n    t += i % 7")
    assert [each.is_minor for each in report.findings] == [True]
    assert "1 minor fallback" in report.to_text()
    assert "has no graph form" not in report.to_text()
    assert "has no graph form" in last_report().to_text()


def test_a_slow_line_is_not_called_folded(notebook):
    notebook.plain("def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)")
    report = notebook.compiled("a = 3 ** 4_000_000 % 7\nb = fib(25)", "O0")
    assert "folded" not in {line["decision"] for line in lines_of(report).values()}


def test_the_summary_leads_with_the_gain(notebook):
    report = notebook.compiled("t = 0\nfor i in range(40_000_000):\n    t += i * i % 7", "auto")
    assert re.match(r"graphmagic  about [\d.]+\N{MULTIPLICATION SIGN} faster · ", report.to_text(200))
    assert (report.to_dict()["gain"] > 2, report.cause) == (True, None)


def test_a_nest_whose_steps_grow_is_judged_by_its_laps(notebook):
    """By its outer steps, plain Python would seem a hundred times quicker than it is."""
    report = notebook.compiled("t = 0\nfor i in range(12_000):\n    for j in range(i):\n        t += j % 3", "auto")
    assert report.trace.plain_seconds > 72e6 * 5e-9


def test_a_cell_without_gain_names_the_library(notebook):
    notebook.plain("import difflib\na, b = 'ab c' * 400, 'a cb' * 400")
    report = notebook.compiled("r = difflib.SequenceMatcher(None, a, b, False).ratio()", "auto")
    assert report.to_text(200).startswith("graphmagic  no gain")
    assert re.fullmatch(r"\d+% of the time is in difflib, which no compiler changes.", report.cause)
    assert report.findings[0].heading.endswith("in difflib")


def test_a_loop_that_python_never_ran_is_not_said_to_gain_nothing(notebook):
    """Its share of the run is small, but Python would need far longer for it than for the rest."""
    notebook.plain("from time import sleep")
    report = notebook.compiled("sleep(0.3)\nt = 0\nfor i in range(30_000_000):\n    t += i * i & 7")
    assert lines_of(report)[4]["decision"] == "native"
    assert report.to_text(200).startswith("graphmagic  gain not measured")


def test_a_gain_that_was_not_measured_is_not_stated(notebook):
    notebook.plain("x = np.ones(3_000_000)")
    cell = "for i in range(20):\n    y = (x * x + 1) * (x - 2) + x"
    report = notebook.compiled(cell)
    assert (report.to_dict()["gain"], "`--check` measures it" in report.cause) == (None, True)
    assert notebook.compiled(cell, checks=True).to_dict()["gain"] > 0


def test_ten_lines_of_pandas_give_at_most_one_finding_each(notebook):
    pytest.importorskip("pandas")
    notebook.plain("import pandas as pd\ndf = pd.DataFrame({'a': np.arange(50.0), 'k': np.arange(50) % 3})")
    report = notebook.compiled(
        "\n".join(f"r{n} = df.groupby('k')['a'].mean().reset_index().head({n})" for n in range(10))
    )
    assert len(report.findings) <= 2
    assert sum(1 + len(each.other_lines) for each in report.findings) == 10


@pytest.mark.parametrize("level", ["O0", "O1"])
def test_a_size_that_changes_in_a_loop_is_not_shown(notebook, level):
    report = notebook.compiled("z = np.arange(900.0)\nfor i in range(800):\n    z = z[z > i - 9]", level)
    assert [lines_of(report)[number]["types"] for number in (1, 3)] == [{"z": "float64[900]"}, {"z": "float64[?]"}]


def test_check_says_when_there_is_nothing_to_check(notebook):
    assert "nothing to check" in notebook.compiled("s = 'a'.upper()", checks=True).to_text()


def test_the_report_after_a_strict_failure_has_the_fallback(notebook):
    with pytest.raises(FallbackError):
        notebook.compiled("k = 1\ns = ascii(k)", strict=True)
    assert [(each.line.number, each.reason_id) for each in last_report().findings] == [(2, "unknown-call")]
    assert "no fallbacks" not in last_report().to_text()


COMMENT = "# @jit.typing: () -> float"


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        (f"{COMMENT}\ny[0] = abs(-1.0)", "Only a value"),
        (f"{COMMENT}\na, b = divmod(7.0, 2)", "Only a value"),
        (f"abs(-1.0)  {COMMENT}\nk = 1", "Only a value"),
        (f"{COMMENT}\nfor k in y: pass", "Only a value"),
        (f"{COMMENT}\n\na = abs(-1.0)", "just above"),
        (f"{COMMENT}\n# Another.\na = abs(-1.0)", "just above"),
        (f"a = 1\n{COMMENT}", None),
        ("a = earlier(1.0)", "It is malformed."),
        ("# @jit.typing: () -> tensor_type[{nowhere}]\na = y + 1", "`nowhere` is not a dtype."),
    ],
)
def test_a_comment_that_is_not_used_says_so(notebook, cell, why):
    notebook.plain("y = np.ones(3)\ndef earlier(v):\n    w = v + 1  # @jit.typing: float\n    return w")
    report = notebook.compiled(cell, "O0", is_automatic="nowhere" in cell)
    (finding,) = [each for each in report.findings if each.kind == "unused annotation"]
    assert (why or "just above") in finding.message
    assert report.changed_anything


def test_a_comment_that_is_checked_or_never_reached_is_left_alone(notebook):
    report = notebook.compiled(
        f"{COMMENT}\na = abs(-1.0)\nif a < 0:\n    a, b = 1, 2  {COMMENT}\nid(a)  # @jit.typing: side_effect"
    )
    assert [each for each in report.findings if "annotation" in each.kind] == []


def test_to_dict_keeps_the_keys_that_were_released(notebook):
    notebook.plain("x = np.ones(900)\ndef f(v):\n    return v * v + 1")
    data = notebook.compiled("y = f(x)\ns = ascii(y)", checks=True).to_dict()
    released = [
        (
            data,
            "level seconds native_seconds numpy_seconds python_seconds compile_seconds "
            "lines functions kernels findings",
        ),
        (data["lines"][0], "line source decision types seconds reason hint reason_id type_origins kernel timed_with"),
        (data["functions"][0], "name file lines"),
        (data["kernels"][0], "kernel is_loop seconds runs side_exits compile_seconds recompiled_because check"),
        (data["kernels"][0]["check"], "differing plain_seconds native_seconds skipped_because"),
        (data["findings"][0], "kind function line expression seconds reason hint reason_id annotation"),
    ]
    assert [set(keys.split()) - part.keys() for part, keys in released] == [set()] * len(released)


def test_a_short_branch_is_timed_with_its_test(notebook):
    report = notebook.compiled(
        "t = 1\nfor i in range(9_000_000):\n    if t & 1:\n        t = t >> 1 ^ i\n    else:\n        t >>= 1"
    )
    assert [lines_of(report)[number]["timed_with"] for number in (3, 4, 6)] == [None, 3, 3]


def test_a_line_that_lets_go_of_the_lock_does_not_draw_the_samples(notebook):
    notebook.plain(
        "x, numbers = np.ones(100_000), list(range(15_000))\n"
        "def items():\n    for k in range(6000):\n        sum(numbers)\n        yield x.sum()"
    )
    assert notebook.compiled("last = list(items())", "O0").findings[0].line.text.strip() == "sum(numbers)"


def test_a_loop_whose_lines_make_no_call_has_its_time_within_it(notebook):
    notebook.plain("def items():\n    for k in range(9_000_000):\n        if k < 0:\n            yield k")
    report = notebook.compiled("last = list(items())", "O0")
    assert report.findings[0].line.listing.name == "items"
    assert [line["line"] for line in report.to_dict()["functions"][0]["lines"]] == [2, 3]


COSTLY_LINE_WITHOUT_A_CALL = """
def items():
    for k in range(4000):
        a = big + k
        b = big * big
        if b < a:
            yield k
"""


def test_a_line_that_makes_no_call_has_its_own_time(notebook):
    notebook.plain(f"big = 7**4000{COSTLY_LINE_WITHOUT_A_CALL}")
    assert notebook.compiled("last = list(items())", "O0").findings[0].line.text.strip() == "b = big * big"


def test_a_function_of_one_line_has_its_own_time(notebook):
    notebook.plain("big = 7**4000\ndef square(k): return big * big")
    report = notebook.compiled("last = max(map(square, range(4000)))", "O0")
    assert report.findings[0].line.listing.name == "square"


def test_an_unwatched_statement_of_several_lines_is_one_finding(notebook):
    notebook.plain("big = 7**3000\ndef items():\n    while True:\n        yield (big * big\n            + big * big)")
    first = notebook.compiled("last = max(map(max, zip(range(3000), items())))", "O0").findings[0]
    assert (first.line.number, first.other_lines) == (4, [])


def test_frames_of_another_layout_only_make_the_split_rougher(notebook, monkeypatch):
    monkeypatch.setattr(looks, "_can_see_stacks", lambda: False)
    notebook.plain("from time import sleep\ndef items():\n    for k in range(40):\n        yield sleep(0.005)")
    assert notebook.compiled("last = list(items())", "O0").findings[0].line.text.strip() == "yield sleep(0.005)"


@pytest.mark.parametrize(("name", "is_shortened"), [("getswitchinterval", False), ("getrecursionlimit", True)])
def test_a_cell_that_reads_the_switch_interval_does_not_shorten_it(notebook, monkeypatch, name, is_shortened):
    """The interval itself may still be short from the last look at the cell before."""
    monkeypatch.setattr(looks.Looks, "find_it_standing", lambda self: False)
    hurried, look = [], Sampler._hurried_stack
    monkeypatch.setattr(Sampler, "_hurried_stack", lambda self: hurried.append(self) or look(self))
    report = notebook.compiled(f"import sys, time\nsys.{name}()\ntime.sleep(0.2)", "O0")
    assert any(each.execution.trace is report.trace for each in hurried) is is_shortened


def test_the_lock_is_not_demanded_of_a_cell_that_stands_in_one_call(notebook, monkeypatch):
    """That would take a core from BLAS for as long as the call lasts."""
    hurried, plain = [], []
    monkeypatch.setattr(Sampler, "_hurried_stack", lambda self: hurried.append(self) or [])
    monkeypatch.setattr(Sampler, "_note", lambda self, calls, pause: plain.extend(calls[:1]))
    notebook.compiled("import time\ntime.sleep(0.6)", "O0")
    assert len(plain) > 2 * len(hurried)


def test_a_long_docstring_is_folded(notebook):
    notebook.plain('def f(v):\n    """First.\n\n    Second.\n    """\n    return v * v + 1\nx = np.ones(900)')
    text = notebook.compiled("y = f(x)\ns = ascii(y)").to_text()
    assert ("First." in text, "Second." in text, "… 3 more lines of the docstring" in text) == (True, False, True)


def test_a_function_is_found_between_calls_that_let_go_of_the_lock(notebook):
    notebook.plain("from time import sleep\ndef spin(k):\n    for i in range(5000):\n        k ^= i\n    return 0")
    report = notebook.compiled("last = list(map(sleep, map(spin, range(1500))))", "O0")
    assert "spin" in [each["name"] for each in report.to_dict()["functions"]]
