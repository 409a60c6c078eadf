"""The policy at work on real cells. Time is made to pass where a test needs it, so no verdict rests on the machine."""

import cProfile
import sys
import time

import numpy as np
import pytest

from graphmagic.executor.tuning import policy
from graphmagic.ir import reasons
from graphmagic.native.calling.compiled import CompiledIsland


@pytest.fixture
def slow_native_code(monkeypatch):
    """Each run of native code seems to take a second for each step of its loop."""
    delay, run = [0.0], CompiledIsland.run

    def delayed(*arguments, **keywords):
        outcome = run(*arguments, **keywords)
        delay[0] += max(outcome.steps, 1)
        return outcome

    monkeypatch.setattr(CompiledIsland, "run", delayed)
    monkeypatch.setattr(policy, "FIRST_VERDICT", 3e-3)
    for module in "execution", "tuning.policy":
        monkeypatch.setattr(f"graphmagic.executor.{module}.perf_counter", lambda: time.perf_counter() + delay[0])


@pytest.mark.usefixtures("slow_native_code")
@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("steps", ["range(5000)", "iter(dict.fromkeys(range(5000)))"])
def test_native_code_that_measures_slower_is_dropped(notebook, level, steps):
    trace = notebook.run(f"a = np.zeros(50)\nfor i in {steps}:\n    a = a * 1.0 + 1", level)
    assert notebook["a"].tolist() == [5000] * 50
    assert notebook.step("a = a").note.reason is reasons.MEASURED_SLOWER
    assert 0 < trace.native_seconds < 100


def test_a_function_with_nothing_to_gain_soon_runs_as_its_own_bytecode(notebook):
    notebook.names["sys"] = sys
    notebook.plain("def label(n, seen):\n    seen.append(sys._getframe().f_code)\n    return str(n)")
    notebook.run("seen = []\nfor n in range(50_000):\n    text = label(n, seen)", "auto")
    assert sum(code is not notebook["label"].__code__ for code in notebook["seen"]) < 2_500


@pytest.mark.parametrize("other", ["['a', 'b']", "np.memmap(path, float, 'w+', shape=50)", "pd.Series(np.ones(50))"])
@pytest.mark.parametrize("is_same_cell", [True, False])
def test_a_refusal_holds_only_for_the_types_that_caused_it(notebook, tmp_path, other, is_same_cell):
    notebook.names.update(path=tmp_path / "mapped", pd=pytest.importorskip("pandas"))
    notebook.plain("def double(v):\n    for i in range(len(v)):\n        v[i] = v[i] + v[i]\n    return v")
    cells = [f"x = double({other})\n", "y = double(np.ones(50))"]
    for cell in ["".join(cells)] if is_same_cell else cells:
        notebook.run(cell)
    assert notebook["y"].tolist() == [2] * 50
    assert "native" in notebook.step("v[i] =").ran
    assert is_same_cell or not any(step.fallbacks for step in notebook.trace.steps.values())


SQUARES = "def squares(a):\n    total = 0.0\n    for x in a:\n        total += x * x\n    return total"


def test_a_profiler_counts_the_users_own_calls(notebook):
    notebook.plain(SQUARES)
    cell = "total = 0\nfor i in range(40):\n    total += squares(np.ones(3))"
    assert notebook.run(cell).units
    with cProfile.Profile() as profile:
        trace = notebook.run(cell)
    (calls,) = [each.callcount for each in profile.getstats() if each.code is notebook["squares"].__code__]
    assert (calls, notebook["total"], trace.units) == (40, 120, {})
    assert notebook.step("for i").note.reason is reasons.OBSERVED
    assert notebook.run(cell).units


def test_a_tracer_sees_every_line_of_a_function(notebook):
    notebook.plain(SQUARES)
    notebook.names["a"], lines, previous = np.ones(20), [], sys.gettrace()

    def tracer(frame, event, argument):
        if event == "line":
            lines.append(frame.f_lineno)
        return tracer if frame.f_code is notebook["squares"].__code__ else None

    assert notebook.run("total = squares(a)").units
    sys.settrace(tracer)
    try:
        notebook.run("total = squares(a)")
    finally:
        sys.settrace(previous)
    assert lines == [2, *[3, 4] * 20, 3, 5]


@pytest.mark.parametrize(("start", "is_compiled"), [("7", True), ("7**40", False)])
def test_a_loop_that_keeps_making_ints_too_wide_for_native_code_is_not_compiled(notebook, start, is_compiled):
    notebook.plain(f"terms = [{start} + i for i in range(3000)]\nwanted, hits = set(terms), 0")
    trace = notebook.run("for a in terms:\n  for b in terms:\n    c = a + b\n    hits += c in wanted", "auto")
    assert bool(trace.units) is is_compiled
