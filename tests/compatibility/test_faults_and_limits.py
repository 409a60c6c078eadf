import ctypes
import errno
import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import stress
from parity import compare, run_cell

from graphmagic.executor import cells
from graphmagic.executor.functions import Gate
from graphmagic.executor.options import Options
from graphmagic.executor.trace import latest
from graphmagic.ir import reasons
from graphmagic.machine.function import Code
from graphmagic.native.linking import disk_cache, linker


@pytest.mark.skipif(os.name != "posix", reason="it sends SIGINT")
@pytest.mark.parametrize("name", stress.ENDLESS_STEPS)
def test_ctrl_c_stops_a_native_loop_between_statements(name):
    for _ in range(10):  # One slow try on a busy machine must not fail the test.
        seconds, namespace = stress.interrupt(stress.ENDLESS_STEPS[name])
        assert stress.ran_natively()
        assert namespace["twice"] == 2 * namespace["count"]
        if seconds < 0.1:
            break
    assert seconds < 0.1


@pytest.mark.parametrize(
    "statement", ["b = np.zeros(n**3) + 1", "b = a[:n, None] * a[:n] + 1", "b = np.exp(a[:n, None] * a[:n]).sum()"]
)
def test_running_out_of_memory_raises_memory_error(statement):
    sizes = "(10, 2**16)" if "zeros" in statement else "(10, 2**23)"
    verdict = compare(f"import numpy as np\na = np.zeros(2**23)\nfor n in {sizes}:\n    {statement}\n", ["O2"])
    assert verdict.fault is None
    assert verdict.exceptions[0][0] == "MemoryError"
    assert statement in verdict.native_lines


def relax(a, steps):
    total = 0.0
    for i in range(steps):
        a = np.sin(a) * 0.5 + a * 0.25
        total += a[i]
    return a, total


@pytest.mark.parametrize("level", ["auto", "O2"])
def test_several_threads_may_call_one_function(level):
    compiled = Gate(relax, Options(level)).gated()
    jobs = [np.linspace(0, n, 50_000 if n % 3 else 30, dtype="fd"[n % 2]) for n in range(48)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(compiled, jobs, [10] * len(jobs)))
    assert level == "auto" or stress.ran_natively()
    for job, (a, total) in zip(jobs, results, strict=True):
        expected, expected_total = relax(job, 10)
        np.testing.assert_array_equal(a, expected, strict=True)
        assert (type(total), total) == (type(expected_total), expected_total)


@pytest.mark.parametrize(("times", "edit"), [(1000, False), (30, True)])
def test_running_a_cell_again_keeps_none_of_its_arrays(times, edit):
    alive, growth = stress.rerun(times, edit=edit)
    assert alive == 0
    assert growth < 20e6  # Keeping one array of each rerun would take 80 MB.


def test_editing_a_cell_keeps_only_so_much_code(monkeypatch):
    def libraries_after(edits):
        for edit in edits:
            run_cell(f"for i in range(2):\n    b = a * {edit}.25 - i\n", {"a": np.ones(100)}, "O1")
            assert stress.ran_natively()
        gc.collect()
        return sum(type(each) is linker.Library for each in gc.get_objects())

    monkeypatch.setattr(cells, "MOST_CELLS_KEPT", 3)
    monkeypatch.setattr(linker, "MOST_LIBRARIES_KEPT", 3)
    assert libraries_after(range(5)) >= libraries_after(range(5, 15))


def test_an_engine_is_freed_with_its_last_library():
    code = linker._compile("define i64 @answer() { ret i64 42 }", linker.DRAFT)
    libraries = [linker.Library(code, {}, ["answer"]) for _ in range(4 * linker.LIBRARIES_PER_ENGINE)]
    libraries.append(libraries)  # In a cycle, the collector chooses the order.
    survivor, engines = libraries[0], lambda: sum(type(each).__name__ == "LLJIT" for each in gc.get_objects())
    before = engines()
    del libraries
    gc.collect()
    linker.load(Code("", [], []), only_if_ready=True)  # Unused libraries are unloaded under the linker's lock.
    gc.collect()
    assert engines() <= before - 2
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(survivor["answer"])() == 42


def test_a_read_only_cache_folder_costs_only_speed(monkeypatch):
    refused = []

    def refuse(*arguments, **options):  # A folder's mode would not stop root.
        refused.append(arguments)
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(disk_cache.Path, "mkdir", refuse)
    verdict = compare("import numpy as np\na = np.arange(100)\nb = a * 13 | 77\n", ["O2"])
    assert (verdict.fault, bool(refused)) == (None, True)
    assert "b = a * 13 | 77" in verdict.native_lines


def test_the_time_to_analyse_a_cell_grows_about_linearly():
    def seconds(lines):
        cells.forget_cells()
        start = time.thread_time()
        run_cell(stress.long_cell(lines), {}, "O0")
        return time.thread_time() - start

    assert seconds(2000) < 40 * seconds(200)  # Quadratic growth would make it 100.


@pytest.mark.parametrize(("lines", "level"), [(200, "O1"), (2000, "auto")])
def test_a_long_cell_gives_the_same(lines, level):
    verdict = compare(stress.long_cell(lines), [level])
    assert (verdict.fault, verdict.exceptions) == (None, [])
    assert level == "auto" or len(verdict.native_lines) > lines * 0.8


def nested(header, depth):
    headers = "".join(f"{' ' * level}{header.format(level)}\n" for level in range(depth))
    return f"{headers}{' ' * depth}x += 1\n"


PAST_THE_LIMITS = {
    "nested loops": nested("for i{} in range(1):", 19),
    "nested try": "import contextlib\n" + nested("with contextlib.nullcontext({}):", 18),
    "nested branches": nested("if x < {} + 1:", 90),
    "a long elif chain": "for i in range(3):\n if i < 0: pass\n"
    + "".join(f" elif i == {150 - n}: x += {n}\n" for n in range(150)),
    "a long sum": f"for i in range(2):\n    x = {' + '.join(['i'] * 400)}\n",
    "a long loop": "for i in range(2):\n" + "    x += i * 2 + 1\n" * 900,
    "a chain of calls": "def f0(x): return x\n"
    + "".join(f"def f{n + 1}(x): return f{n}(x) + 1\n" for n in range(50))
    + "for i in range(2):\n    x += f50(i)\n",
    "a tree of calls": "def f0(x): return x\n"
    + "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}(x + 1)\n" for n in range(10))
    + "for i in range(2):\n    x += f10(i)\n",
    "many versions": "import numpy as np\ndef f(a): return a * a + a\n"
    "x = [f(np.ones(20, code)) for code in 'bB']\nfor code in 'bBhHiIlLfdFD':\n    x.append(f(np.ones(20, code)))\n",
}


@pytest.mark.parametrize("name", PAST_THE_LIMITS)
def test_code_past_a_limit_still_runs(name):
    verdict = compare(f"x = 0\n{PAST_THE_LIMITS[name]}", ["O1"])
    assert (verdict.fault, verdict.exceptions) == (None, [])


@pytest.mark.parametrize("name", ["nested loops", "nested try", "a long sum", "a long loop", "a tree of calls"])
def test_code_past_a_limit_says_why(name):
    run_cell(f"x = 0\n{PAST_THE_LIMITS[name]}", {}, "O1")
    assert reasons.LIMIT in {each.reason for step in latest.trace.steps.values() for each in step.fallbacks.values()}
