"""What native code asks of the machine and of other libraries, and what happens where it does not get it."""

import importlib
import os
import sys
from unittest.mock import Mock

import numpy as np
import pytest

import graphmagic
from graphmagic.executor.warming import warm_up
from graphmagic.frontend.source.definitions import is_user_function
from graphmagic.ir import reasons
from graphmagic.native.calling import availability
from graphmagic.native.host import numpy_internals
from graphmagic.native.host.cores import available_cores
from graphmagic.native.linking import linker


@pytest.fixture
def new_verdict():
    warm_up()
    forget_verdict()
    yield
    forget_verdict()


def forget_verdict():
    availability._platform_problem.cache_clear()
    availability._llvm_problem.cache_clear()


def why_native_code_is_off(notebook):
    notebook.plain("a = np.arange(100)")
    notebook.run("b = a * 13 | 3")
    note = notebook.step("b =").note
    assert (note.reason, notebook["b"][2]) == (reasons.NATIVE_CODE_OFF, 27)
    assert warm_up() == note.message
    return note.message


@pytest.mark.usefixtures("new_verdict")
@pytest.mark.parametrize("field", ["CLASS", "LENGTH", "SCALAR_VALUE", "DATA", "RANK", "BASE", "FLAGS", "SHAPE"])
def test_an_unknown_layout_costs_only_speed(notebook, monkeypatch, field):
    monkeypatch.setattr(numpy_internals, field, getattr(numpy_internals, field) + 8)
    assert "unknown way" in why_native_code_is_off(notebook)


@pytest.mark.usefixtures("new_verdict")
def test_a_free_threaded_build_is_named(notebook, monkeypatch):
    monkeypatch.setattr(availability.sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    assert why_native_code_is_off(notebook) == "Native code is off, because this is a free-threaded build of Python."


@pytest.mark.usefixtures("new_verdict")
def test_a_broken_llvmlite_is_named(notebook, monkeypatch):
    monkeypatch.setattr(linker, "load", Mock(side_effect=OSError("Could not load shared object.\nMore lines.")))
    because = "llvmlite failed its self-test with OSError: Could not load shared object."
    assert why_native_code_is_off(notebook) == f"Native code is off, because {because}"


def test_an_old_numpy_is_named(monkeypatch):
    monkeypatch.setattr(np, "__version__", "1.26.4")
    with pytest.raises(ImportError, match=r"^graphmagic needs NumPy 2\.0 or later, and this is 1\.26\.4$"):
        graphmagic.__getattr__("jit")


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000\n", "pod/cpu.max": "400000 100000\n"}, 4),
        ("3:cpu,cpuacct:/host/path\n2:memory:/", {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n"}, 1),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n"}, 64),
        (None, {}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/self/cgroup": groups, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n"} if groups else {}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_cores(tmp_path) == cores


@pytest.mark.parametrize("folder", ["libraries", "site-packages"])
def test_a_library_is_known_by_its_record_and_not_by_its_folder(tmp_path, monkeypatch, folder):
    (record := tmp_path / folder / "far-1.0.dist-info" / "RECORD").parent.mkdir(parents=True)
    record.write_bytes(b"far_library.py,sha256=abc,20\r\nfar-1.0.dist-info/RECORD,,\r\n")
    monkeypatch.syspath_prepend(tmp_path / folder)
    verdicts = []
    for name in "far_library", "library":
        (tmp_path / folder / f"{name}.py").write_text("def f():\n    pass\n")
        importlib.invalidate_caches()
        verdicts.append(is_user_function(importlib.import_module(name).f))
        del sys.modules[name]
    assert verdicts == [False, True]
    assert not is_user_function(pytest.approx)


def test_integer_draws_have_the_platforms_own_dtype(same):
    cell = "for i in range(3):\n    a = np.random.randint(0, 9, 5)\n    b = rng.poisson(3.0, 5)"
    trace = same("np.random.seed(0)", cell)
    assert [(unit.runs, unit.side_exits) for unit in trace.units.values()] == [(1, 0)]


@pytest.mark.parametrize("steps", ["bar", "enumerate(bar)"])
@pytest.mark.parametrize("items", ["range(900)", "np.arange(900)"])
def test_a_progress_bar_closes_at_the_step_that_raised(same, steps, items):
    pytest.importorskip("tqdm")
    cell = f"""
        n = 0
        try:
            for step in {steps}:
                n += 1  # native
                x = 1 // (n - 500)
        except ZeroDivisionError:
            shown = bar.n, bar.disable
        assert shown == (499, True), shown
        """
    same(f"import io, tqdm\nbar = tqdm.tqdm({items}, file=io.StringIO())", cell)


@pytest.mark.parametrize("operator", "+-*/")
def test_complex_with_real_follows_this_pythons_rules(same, operator):
    setup = """
        reals = [0.0, -0.0, 2.5, -3.0, 0.1]
        numbers = [complex(a, b) for a in reals for b in reals]
        left, right = np.zeros((2, 25, 5), complex)
        """
    cell = f"""
        for i, z in enumerate(numbers):
            for j, x in enumerate(reals):
                if x or {operator != "/"}:
                    left[i, j] = z {operator} x  # native
                if z != 0 or {operator != "/"}:
                    right[i, j] = x {operator} z {operator} 2  # native
        """
    trace = same(setup, cell)
    assert not any(unit.side_exits for unit in trace.units.values())
