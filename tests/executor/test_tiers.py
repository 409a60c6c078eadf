"""When code is compiled, how many versions it gets, and what is kept."""

import errno
import gc
import os
import time
import weakref

import numpy as np
import pytest

from graphmagic import grad
from graphmagic.executor.functions import call_once
from graphmagic.executor.islands import native_loops, versions
from graphmagic.executor.options import Options
from graphmagic.executor.python_backend import running
from graphmagic.executor.trace import latest
from graphmagic.executor.tuning import costs
from graphmagic.executor.warming import warm_up
from graphmagic.ir import reasons
from graphmagic.native.linking import disk_cache, linker
from graphmagic.primitives import elementwise


@pytest.fixture
def own_time(monkeypatch):
    """On a busy machine, waiting for a core would look like work that is worth compiling."""
    if os.name == "nt":
        pytest.skip("Windows counts a thread's time in steps of 16 ms")
    for module in "execution", "tuning.policy":
        monkeypatch.setattr(f"graphmagic.executor.{module}.perf_counter", time.thread_time)


@pytest.mark.usefixtures("own_time")
def test_auto_leaves_small_work_alone(notebook):
    trace = notebook.run("a = np.ones(10) * 2 + 1\nfor i in range(5):\n    a[i] = i", "auto")
    assert not trace.units
    assert notebook.step("for i").note.reason is reasons.NOT_WORTH_COMPILING


@pytest.mark.usefixtures("own_time")
def test_watched_calls_of_a_large_graph_count_towards_compiling_it(monkeypatch):
    def fill(x):
        values = np.ones(4)
        for i in range(1, len(x)):
            values[i] = x[i] * values[i - 1]
        return values.sum()

    monkeypatch.setattr(running, "LARGEST_EAGER_LOOP", 0)
    monkeypatch.setattr(running, "WORTH_COMPILING", 0.0)
    monkeypatch.setattr(running, "perf_counter", lambda: 0.0)  # The other calls take no time.
    gradient, is_native = grad(fill), []
    for _ in range(12):
        assert gradient(np.full(4, 2.0)).tolist() == [0, 7, 6, 4]
        is_native.append(bool(latest.trace.native_runs))
    assert (is_native[0], is_native[-1]) == (False, True)


def test_auto_enters_a_long_loop_in_the_middle(notebook):
    notebook.run("total = 0\nfor i in range(30_000_000):\n    total += i % 7", "auto")
    assert notebook["total"] == 89_999_995
    assert notebook.step("total +=").decision == "native"
    assert notebook.step("for i").shared_seconds > 0


@pytest.mark.usefixtures("own_time")
def test_auto_compiles_a_cell_that_gains_little_once_it_is_run_again_and_again(notebook):
    decisions = []
    for _ in range(200):
        notebook.run("total = 0\nfor i in range(5000):\n    total += i * 31 % 17", "auto")
        decisions.append(notebook.step("total +=").decision)
    assert (decisions[0], decisions[-1], notebook["total"]) == ("numpy", "native", 39_998)


def efforts_of_compiling(monkeypatch, tmp_path):
    warm_up()
    efforts, compile_ = [], linker._compile
    monkeypatch.setenv("GRAPHMAGIC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(linker, "_compile", lambda text, effort: efforts.append(effort) or compile_(text, effort))
    return efforts


def test_optimised_code_replaces_a_draft_between_two_steps_of_the_outer_loop(notebook, monkeypatch, tmp_path):
    efforts = efforts_of_compiling(monkeypatch, tmp_path)
    monkeypatch.setattr(costs, "OPTIMISING_A_LINE", 0)
    monkeypatch.setattr("graphmagic.executor.islands.tiers.TURN_SECONDS", 60)
    cell = "total = 0\nfor i in range(3000):\n    for j in range(100_000):\n        total += (i ^ j) & 1"
    (unit,) = notebook.run(cell, "O1", drafts=True).units.values()
    assert (efforts, unit.runs, unit.side_exits, notebook["total"]) == ([linker.DRAFT, 2], 2, 0, 150_000_000)


def test_a_draft_is_optimised_once_its_cell_is_run_again(notebook, monkeypatch, tmp_path):
    efforts = efforts_of_compiling(monkeypatch, tmp_path)
    monkeypatch.setattr(costs, "OPTIMISING_A_LINE", 1)
    cell = "total = 0\nfor i in range(2_000_000):\n    total += i % 13"
    notebook.run(cell, "O1", drafts=True)
    assert efforts == [linker.DRAFT]
    for _ in range(2):
        notebook.run(cell, "O1", drafts=True)
        assert (notebook["total"], notebook.step("total +=").decision) == (11_999_989, "native")
    assert efforts == [linker.DRAFT, 2]


def test_reruns_repeat_pythons_own_warnings_about_the_code(notebook):
    for _ in range(3):
        with pytest.warns(SyntaxWarning, match="literal"):
            notebook.run("a = np.arange(50)\nb = a * 2 + 1\nc = b is 1")
        assert notebook.step("b =").decision == "native"


def test_inlining_past_its_limit_is_reported(notebook):
    notebook.plain("def f0(x): return x\n" + "".join(f"def f{n + 1}(x): return f{n}(x) + 1\n" for n in range(13)))
    notebook.run("x = 0\nfor i in range(5):\n    x += f13(i)")
    assert notebook["x"] == 75
    assert notebook.step("x +=").note.reason is reasons.LIMIT


def test_one_version_serves_every_size_and_a_new_dtype_says_what_changed(notebook):
    for size, dtype, compiles in (100, float, True), (5000, float, False), (100, np.int32, True):
        notebook.names["a"] = np.ones(size, dtype)
        (unit,) = notebook.run("b = a * 2 + 1").units.values()
        assert (unit.compile_seconds > 0) == compiles
    assert unit.recompiled_because == "`a` was float64[?] and is now int32[100]"


def test_versions_are_limited(notebook, monkeypatch):
    monkeypatch.setattr(versions, "MOST_VERSIONS", 2)
    notebook.names["codes"] = "bhi" + np.dtype(np.int64).char
    notebook.run("for name in codes:\n    with np.errstate():\n        a = np.ones(20, name)\n        b = a * 2 + 1")
    assert len(notebook.trace.units) == 2
    assert notebook["b"].dtype == np.int64
    assert notebook.step("b =").note.reason is reasons.TOO_MANY_VERSIONS


def test_progress_bar_moves_over_a_native_loop(notebook):
    notebook.names["tqdm"] = pytest.importorskip("tqdm").tqdm
    notebook.run("bar, total = tqdm(range(5000)), 0\nfor i in bar:\n    total += i * i")
    assert (notebook["total"], notebook["bar"].n) == (41_654_167_500, 5000)
    assert notebook.step("total +=").decision == "native"


def test_nothing_keeps_an_array_alive(notebook):
    notebook.plain("a = np.ones(100)\ndef scale(x, by=a):\n    return x * by + 1")
    notebook.run("for i in range(3):\n    b = scale(a)[1:]")
    assert notebook.step("b =").decision == "native"
    references = [weakref.ref(notebook["a"]), weakref.ref(notebook["b"].base)]
    gc.disable()
    try:
        notebook.plain("del a, b, scale")
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_function_is_compiled_on_its_own():
    def energy(x, k=2.0):
        squared = x * x
        return np.sqrt(squared + k).sum(axis=1)

    x = np.random.default_rng(0).random((30, 40))
    assert np.array_equal(call_once(energy, Options("O1"), x, k=3.0), energy(x, 3.0))
    assert {step.decision for step in latest.trace.steps.values()} == {"native"}


def test_check_compares_with_plain_python_and_has_its_effects_once(notebook):
    notebook.plain("a, items = np.ones(100), [0, 0]")
    trace = notebook.run("a += a * 2\nfor i in range(3):\n    a[i] += 1\n    items[1] += i", checks=True)
    assert (notebook["a"][[0, 50]].tolist(), notebook["items"]) == ([4, 3], [0, 3])
    checks = [unit.check for unit in trace.units.values()]
    assert [(check.differing, check.skipped_because) for check in checks] == [((), None)] * 2
    assert all(check.plain_seconds > 0 < check.native_seconds for check in checks)


def test_check_finds_a_wrong_kernel(notebook, monkeypatch):
    monkeypatch.setitem(elementwise.SUBTRACT.rules, "iufc", lambda a, b: a + b)
    notebook.plain("a = np.ones(100)")
    (unit,) = notebook.run("b = a * 3 - a", checks=True).units.values()
    assert unit.check.differing == ("b",)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHMAGIC_CACHE_DIR", str(tmp_path))
    return tmp_path / "native"


def test_machine_code_comes_back_from_disk_and_a_damaged_entry_is_rebuilt(notebook, cache, monkeypatch):
    warm_up()
    disk_cache.clear()
    compiled, compile_ = [], linker._compile
    monkeypatch.setattr(linker, "_compile", lambda *arguments: compiled.append(1) or compile_(*arguments))

    def run_in_new_session(name):
        monkeypatch.setattr(linker, "_libraries", type(linker._libraries)())
        notebook.run(f"{name} = np.arange(100) * 3 ^ 5")
        assert notebook[name][1] == 6
        return len(compiled)

    assert [run_in_new_session("a"), run_in_new_session("b")] == [1, 1]
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [run_in_new_session("c"), run_in_new_session("d")] == [2, 2]
    assert os.name == "nt" or cache.stat().st_mode & 0o077 == 0


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such bits")
def test_cache_that_others_can_write_is_not_used(cache):
    disk_cache.write("key", b"code")
    assert disk_cache.read("key") == b"code"
    cache.chmod(0o777)
    assert disk_cache.read("key") is None


def test_cache_is_pruned_from_its_oldest_entry(cache):
    for age, key in enumerate("abc"):
        disk_cache.write(key, bytes(968))
        disk_cache.os.utime(cache / f"{key}.code", (1000 - age, 1000 - age))
    disk_cache.prune(2000)
    assert sorted(path.stem for path in cache.iterdir()) == ["a", "b"]


def test_unusable_cache_folder_costs_only_speed(notebook, cache):
    cache.write_text("a file is in the way")
    notebook.plain("a = np.arange(100)")
    notebook.run("b = a * 7 | 3")
    assert (notebook.step("b =").decision, notebook["b"][2]) == ("native", 15)


def test_code_past_a_limit_runs_in_python_and_says_why(notebook, monkeypatch):
    monkeypatch.setattr(native_loops, "LARGEST_LOOP", 10)
    notebook.run("total = 0\nfor i in range(4):\n    total += i * i + 1")
    assert notebook["total"] == 18
    assert [each.reason for each in notebook.step("for i").fallbacks.values()] == [reasons.LIMIT]


def test_calls_past_the_inlining_depth_still_give_their_result(notebook):
    notebook.plain("def f0(x): return x + 1\n" + "".join(f"def f{n + 1}(x): return f{n}(x) + 1\n" for n in range(20)))
    notebook.run("y = f20(np.zeros(30))")
    assert notebook["y"][0] == 21


def test_full_disk_costs_only_speed(notebook, cache, monkeypatch):
    def refuse(**details):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(disk_cache.tempfile, "NamedTemporaryFile", refuse)
    notebook.plain("a = np.arange(100)")
    notebook.run("b = a * 11 | 3")
    assert (notebook.step("b =").decision, notebook["b"][2]) == ("native", 23)
