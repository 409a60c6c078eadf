import os
import random

import parity
import pytest
from campaign import Campaign
from random_expressions import SPELLINGS
from random_programs import ProgramWriter
from rehearsal import backstage
from shrinking import shrink
from worker import Worker


@pytest.mark.parametrize(("kind", "count"), [("free", 35), ("layouts", 40), ("edges", 10)])
def test_generated_programs_give_the_same_at_every_level(kind, count):
    totals = Campaign("suite", count, shrinking_seconds=5, kinds=[kind]).run()
    assert totals["programs"] == count
    assert totals["failures"] == 0, "the failing programs are in the captured output"
    assert totals["native"] > count / 2
    assert totals["raised"] < count / 3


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
