"""Each hint is offered where it applies, and following it changes how the code runs."""

import sys

import numpy as np
import pytest

import graphmagic as gm
from graphmagic.executor.tuning import policy
from graphmagic.ir.reasons import CATALOGUE
from graphmagic.report.hints import HINTS

SETUP = """
import statistics
from scipy import stats
x = np.linspace(1, 2, 4000); numbers = x.tolist(); halves = x.astype(np.float16)
turned = np.ones((9, 9, 9)).swapaxes(0, 1)
a, b = np.zeros(50), np.zeros(50); counts = dict.fromkeys(range(900), 1); words = dict.fromkeys("ab", 1.0)
class Settings:
    def __getattr__(self, name):
        return 2.0
settings = Settings()
exec("def hidden(v): return v * v + 1")
"""
# By reason: a cell and its options, and the same after following the hint. The line with `# here` is looked at.
CELLS = {
    "unknown-call": (
        ("for i in range(50):\n    a[i] = stats.norm.cdf(x[i]) * 2  # here", {}),
        ("all_ = stats.norm.cdf(x)\nfor i in range(50):\n    a[i] = all_[i] * 2  # here", {}),
    ),
    "unsupported-type": (
        ("y = x * numbers + 1  # here", {}),
        ("array = np.asarray(numbers)\ny = x * array + 1  # here", {}),
    ),
    "attribute": (
        ("for i in range(50):\n    a[i] = settings.gain * i  # here", {}),
        ("gain = settings.gain\nfor i in range(50):\n    a[i] = gain * i  # here", {}),
    ),
    "no-source": (("y = hidden(x)  # here", {}), ("def hidden(v): return v * v + 1\ny = hidden(x)  # here", {})),
    "no-native-type": (
        ("for i in range(50):\n    a[i] = i\n    h = halves[i]  # here", {}),
        ("halves = halves.astype(np.float32)\nfor i in range(50):\n    a[i] = i\n    h = halves[i]  # here", {}),
    ),
    "memory-order": (
        ("y = turned * 2 + 1  # here", {}),
        ("turned = np.ascontiguousarray(turned)\ny = turned * 2 + 1  # here", {}),
    ),
    "several-effects": (
        ("for i in range(50):\n    b[0] = i\n    a[:], b[:] = b + 1, a + 1  # here", {}),
        ("for i in range(50):\n    b[0] = i\n    new = a + 1\n    a[:] = b + 1  # here\n    b[:] = new", {}),
    ),
    "not-worth-compiling": (("y = x * x + 1  # here", {"level": "auto"}), ("y = x * x + 1  # here", {"level": "O2"})),
    "level-O0": (("y = x * x + 1  # here", {"level": "O0"}), ("y = x * x + 1  # here", {})),
    "side-exit": (
        ("y = 1 / (x - 1) + 1  # here", {}),
        ("with np.errstate(divide='ignore'):\n    y = 1 / (x - 1) + 1  # here", {}),
    ),
}
TESTED_BELOW = {"observed", "mapped-twice", "not-examined", "compiled-late", "leaves-the-graph"}


def marked_line(report):
    data = report.to_dict()
    lines = data["lines"] + [line for each in data["functions"] for line in each["lines"]]
    return next(line for line in lines if line["source"].endswith("# here"))


def assert_advised(report, reason):
    line, hint = marked_line(report), HINTS.get(CATALOGUE[reason])
    assert (line["reason_id"], line["hint"]) == (reason, hint.text if hint else CATALOGUE[reason].hint)
    assert line["decision"] in ("python", "numpy")


@pytest.fixture
def prepared(notebook):
    pytest.importorskip("scipy")
    notebook.plain(SETUP)
    return notebook


def test_every_hint_is_tested():
    assert {name for name, each in CATALOGUE.items() if each.hint or each in HINTS} == CELLS.keys() | TESTED_BELOW


@pytest.mark.filterwarnings("default:divide by zero")
@pytest.mark.parametrize("reason", CELLS)
def test_following_a_hint_makes_the_line_native(prepared, reason):
    (before, options), (after, other_options) = CELLS[reason]
    assert_advised(prepared.compiled(before, **options), reason)
    assert marked_line(prepared.compiled(after, **other_options))["decision"] == "native"


@pytest.mark.parametrize(
    ("cell", "level"),
    [
        ("t = 0\nfor k in counts:  # here\n    t += counts[k]", "auto"),
        ("y = np.sqrt(len(words)) + np.size(words)  # here", "O1"),
        ("y = np.sum(k for k in ()) if False else np.ndim(k for k in numbers)  # here", "O1"),
        ("n = 1\nfor i in range(70):\n    n *= 2  # here", "O1"),
        ("for i in range(3):\n    numbers.append(1.0)\n    y = x[0] * np.dot(numbers, numbers)  # here", "O1"),
        ("x /= 1.5  # here", "auto"),
        ("y = settings.gain  # here", "O1"),
        ("y = stats.norm.cdf(x)  # here", "O1"),
        ("for i in range(3):\n    y = statistics.fmean(x)  # here", "O1"),
        ("print(1)  # here", "O1"),
    ],
)
def test_no_hint_is_offered_where_none_helps(prepared, cell, level):
    report = prepared.compiled(cell, level)
    assert not marked_line(report)["hint"]
    assert not any(each.hint or each.annotation for each in report.findings)


def test_without_the_profiler(prepared):
    sys.setprofile(lambda *_: None)
    try:
        report = prepared.compiled("y = x * x + 1  # here")
    finally:
        sys.setprofile(None)
    assert_advised(report, "observed")
    assert marked_line(prepared.compiled("y = x * x + 1  # here"))["decision"] == "native"


def test_with_a_copy_of_one_map(prepared, tmp_path):
    np.ones(500).tofile(tmp_path / "data")
    prepared.namespace.update({name: np.asarray(np.memmap(tmp_path / "data", float)) for name in "pq"})
    assert_advised(prepared.compiled("p[:] = q * 2 + 1  # here"), "mapped-twice")
    assert marked_line(prepared.compiled("q = np.array(q)\np[:] = q * 2 + 1  # here"))["decision"] == "native"


def test_the_magic_looks_at_every_line(prepared):
    cell = "k = 2\nk = k + 3  # here\nk = None"
    assert_advised(prepared.compiled(cell, "auto", is_automatic=True), "not-examined")
    assert marked_line(prepared.compiled(cell, "auto"))["reason_id"] != "not-examined"


def test_level_o2_does_not_wait(notebook, monkeypatch):
    monkeypatch.setattr(policy, "PLAIN_TIME_TO_TRUST", 0.3)
    monkeypatch.setattr(policy, "HORIZON_BEFORE_A_BREAK", 100.0)
    cell = "t = 0\nfor i in range(30_000_000):\n    t += i % 7"
    (finding,) = notebook.compiled(cell, "auto").findings
    assert (finding.reason_id, finding.hint) == ("compiled-late", "`--level O2` compiles at once.")
    assert notebook.compiled(cell + "  # Anew.", "O2").findings == []


def through_numpy(t):
    y = t.asnumpy() * 2  # here
    return gm.Tensor(y)


def on_tensors(t):
    y = t * 2  # here
    return y + 1


def test_with_operators_on_tensors():
    tensor = gm.Tensor(np.ones(9))
    assert_advised(gm.explain(gm.jit(through_numpy), tensor), "leaves-the-graph")
    assert marked_line(gm.explain(gm.jit(on_tensors), tensor))["decision"] != "python"
