"""To Python and its tools, a `jit` function is the function that the user wrote."""

import inspect
import pickle
import subprocess
import sys
import types

import joblib
import numpy as np
import pytest

import graphmagic as gm


def plain(a, by: float = 2.0, *rest, offset=1, **more):
    """Scale and shift."""
    return a * by + offset


@gm.jit(jit_level="O1")
def decorated(a, by: float = 2.0, *rest, offset=1, **more):
    """Scale and shift."""
    return a * by + offset


@pytest.fixture(params=["decorated", "beside its plain one"])
def function(request):
    return decorated if request.param == "decorated" else gm.jit(plain, "O1")


def test_inspect_sees_the_users_function(function, decisions):
    assert inspect.isfunction(function)
    assert inspect.getfullargspec(function) == inspect.getfullargspec(plain)
    assert (inspect.getfile(function), inspect.getdoc(function)) == (__file__, "Scale and shift.")
    assert "return a * by + offset" in inspect.getsource(function)
    assert (function.__defaults__, function.__kwdefaults__) == ((2.0,), {"offset": 1})
    assert function.__code__.co_varnames[:5] == plain.__code__.co_varnames
    assert function(np.ones(50), 3.0, "extra", offset=2, other=None)[0] == 5
    assert decisions()["return a * by + offset"] == "native"


def test_a_decorated_function_is_a_real_one_and_pickles_under_its_name():
    assert type(decorated) is types.FunctionType
    assert pickle.loads(pickle.dumps(decorated)) is decorated


def test_assigned_defaults_are_used(function, monkeypatch):
    assert function(np.ones(50))[0] == 3
    monkeypatch.setattr(function, "__defaults__", (10.0,))
    monkeypatch.setattr(function, "__kwdefaults__", {"offset": 5})
    assert function(np.ones(50))[0] == 15


def test_joblib_remembers_its_results(function, tmp_path):
    cached = joblib.Memory(tmp_path, verbose=0).cache(function)
    assert not cached.check_call_in_cache(np.ones(50))
    assert cached(np.ones(50))[0] == 3
    assert cached.check_call_in_cache(np.ones(50), by=2.0)


def test_recursion_goes_as_deep_as_in_plain_python(tmp_path):
    (tmp_path / "deep.py").write_text(
        """
import graphmagic

@graphmagic.jit
def depth(text, n):
    return 0 if n == 0 else len(text) + depth(text, n - 1)

print(depth("a", 980))
"""
    )
    done = subprocess.run([sys.executable, "deep.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr[-300:]) == ("980\n", "")
