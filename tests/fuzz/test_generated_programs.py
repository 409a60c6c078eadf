import os
import random
import re

import parity
import pytest
from campaign import Campaign, draw_programs
from random_expressions import SPELLINGS
from random_inputs import DTYPES
from random_programs import OPENING, ProgramWriter
from rehearsal import backstage, is_affordable
from shrinking import shrink
from worker import Worker


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("free", 90),
        ("layouts", 50),
        ("edges", 30),
        ("updates", 30),
        ("chains", 40),
        ("threads", 20),
        ("everyday", 40),
        ("tables", 40),
    ],
)
def test_generated_programs_give_the_same_at_every_level(kind, count):
    totals = Campaign("suite", count, shrinking_seconds=5, kinds=[kind]).run()
    assert totals["programs"] == count
    assert totals["failures"] == 0, "the failing programs are in the captured output"
    assert totals["native"] > count / 2
    assert totals["raised"] < count / 3


def test_a_campaign_prints_its_totals_and_its_failures(monkeypatch, capsys):
    def compare(worker, program, levels=None, seconds=None, limits_memory=False):
        return parity.Verdict("output in cell 2: made up")

    monkeypatch.setattr("campaign.SECONDS_BETWEEN_TOTALS", 0.05)
    monkeypatch.setattr(Worker, "compare", compare)
    totals = Campaign("suite", 3, shrinking_seconds=0, kinds=["layouts"]).run(jobs=2)
    printed = capsys.readouterr().out
    assert totals["programs"] == totals["failures"] == printed.count("=== output") == 3
    assert "0 programs in" in printed


FEATURES = {
    "overlapping views": r"(\w)\[1:\] \S?= \1\[:-1\]",
    "an empty array": r"values\(\((\d+, )*0[,)]",
    "a 0-d array": r"values\(\(\),",
    "a transposed array": r"values\(.*\)\.T\n",
    "NaN or an infinity": r"math\.(nan|inf)",
    "an extreme integer": r"\b\d{19,20}\b",
    "a branch in a loop in a loop": r"\nfor .*\n(    .*\n)*    for .*\n(        .*\n)*        if ",
    "a fallback that rebinds a global": r"globals\(\)\[|    global ",
    "an exception in mid-loop": r"    (raise|assert) ",
    "a jit function": "@jit",
    **{name: rf"values\(.*np\.{name}," for name in DTYPES},
}


def test_the_generator_writes_each_hard_thing():
    text = "".join(program.removeprefix(OPENING) for program in draw_programs("features", 200, ["free"]))
    assert [name for name, pattern in FEATURES.items() if not re.search(pattern, text)] == []


def test_the_generator_can_write_a_valid_call_to_every_primitive():
    unwritten = set(SPELLINGS)
    with backstage():
        for seed in range(60):
            writer = ProgramWriter(random.Random(seed))
            writer.rehearsal.run(*writer.inputs.assignments())
            for name in sorted(unwritten) if writer.inputs.scale != "large" else ():
                if writer.valid(lambda name=name, writer=writer: writer.call(name, 0), lambda value: True):
                    unwritten.remove(name)
    assert len(SPELLINGS) > 250
    assert not unwritten


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        ("x = np.array([0.3])", "x = np.array([0.1 + 0.2])", "variable x"),
        ("x = np.zeros(2)", "x = -np.zeros(2)", "variable x"),
        ("x = 1.0", "x = np.float64(1)", "variable x"),
        ("x = np.ones((2, 2))", "x = np.ones((2, 2)).T", "variable x"),
        ("x = np.ones(2); y = x", "x = np.ones(2); y = x[:]", "aliasing"),
        ("import pandas as pd; x = pd.Series([1], name='a')", "import pandas as pd; x = pd.Series([1])", "variable x"),
        ("import pandas as pd; x = pd.DataFrame([1])", "import pandas as pd; x = pd.DataFrame([1.0])", "variable x"),
        ("print(1)", "print(1.0)", "output"),
        ("np.ones(1) / 0", "np.zeros(1) / 0", "warnings"),
        ("1 / 0", "pass\n1 / 0", "exception"),
    ],
)
def test_the_comparison_notices(first, second, what):
    runs = [parity.observe(f"import numpy as np\n{text}", None) for text in (first, second)]
    assert [key for key, _ in parity.differences(*runs)] == [f"{what} in cell 1"]


def test_a_compiler_bug_is_a_fault(monkeypatch, compiler_bugs):
    monkeypatch.setattr("graphmagic.primitives.writer.GraphWriter.apply", None)
    assert parity.compare("with_a_bug = 1 + 2\n", ["O1"]).fault.startswith("compiler bug")
    compiler_bugs.clear()


@pytest.mark.skipif(os.name != "posix", reason="it kills the worker with a signal")
def test_a_worker_outlives_a_crash_and_a_hang():
    with Worker() as worker:
        assert worker.compare("import os\nos.kill(os.getpid(), 9)\n").fault.startswith("crash")
        assert worker.compare("x = 1\n").fault is None
        assert "hang" in worker.compare("while True: pass\n", seconds=0.1).fault


def test_shrinking_keeps_only_what_fails():
    def still_fails(program):
        return any(each[0] == "ZeroDivisionError" for each in parity.compare(program, []).exceptions)

    program = "x = 2\nfor i in range(3):\n    y = x + i\n    if i:\n        z = abs(1 / 0) + y\nprint(x)\n"
    assert shrink(program, still_fails, 10) == "z = 1 / 0\n"


def test_program_whose_int_grows_in_place_is_not_kept():
    assert is_affordable([["y = 7", "for i in range(1, 5):\n    y **= i"]])
    assert not is_affordable([["y = 7", "for i in range(1, 12):\n    y **= i"]])


def test_program_that_catches_its_lack_of_memory_is_not_kept():
    with backstage():
        assert is_affordable([["try:\n    np.zeros(-1)\nexcept Exception:\n    pass"]])
        assert not is_affordable([["try:\n    np.zeros(2**30)\nexcept Exception:\n    pass"]])
