"""Recursion that changes things runs natively, and Python can take over at any depth of it."""

import sys
import time

import pytest

from graphmagic.executor.sites import recursions
from graphmagic.frontend.source import memoising

SUBSETS = """
calls, found = 0, []
def subsets(depth, path, divisor=1):
    global calls
    calls += 1  # native
    if depth == 0:
        found.append(sum(path) // (divisor + calls - 40) if divisor == 0 else 0)
        return
    for bit in range(2):
        path.append(bit)
        subsets(depth - 1, path, divisor)
        path.pop()
"""
CACHED = """
import functools
@functools.%s
def paths(a, b):
    if a == 0 or b == 0:
        return 1
    return paths(a - 1, b) + paths(a, b - 1)
"""


def test_a_container_and_a_global(same):
    same(SUBSETS, "subsets(6, [])")


def test_an_exception_deep_inside_has_every_frame(same):
    same(SUBSETS.replace("- 40", "- 39"), "for i in range(3):\n    subsets(6, [], 0)", raises="ZeroDivisionError")


@pytest.mark.parametrize("depth", [300, 100_000])
def test_the_limit_on_depth(notebook, depth):
    notebook.plain("log = []\ndef down(n):\n    log.append(n)\n    return n and down(n - 1) + 1")
    if depth < sys.getrecursionlimit():
        notebook.run(f"for i in range(3):\n    n = down({depth})")
        assert (notebook["n"], notebook.step("log.append").decision) == (depth, "native")
    else:
        with pytest.raises(RecursionError):
            notebook.run(f"for i in range(3):\n    n = down({depth})")
        assert len(notebook["log"]) < sys.getrecursionlimit() + 100


@pytest.mark.parametrize(("decorator", "is_native"), [("cache", True), ("lru_cache(maxsize=99)", False)])
def test_a_cache_has_the_same_contents_and_counts(same, decorator, is_native):
    trace = same(CACHED % decorator, "n = paths(25, 25)\ninfo = tuple(paths.cache_info())")
    assert bool(trace.units) is is_native


def test_a_cache_of_an_unknown_layout_is_only_called(same, monkeypatch):
    monkeypatch.setattr(memoising, "offsets", lambda: None)
    assert not same(CACHED % "cache", "n = paths(9, 9)").units


def test_a_long_recursion_is_taken_over_and_gets_its_code_back(notebook, monkeypatch):
    monkeypatch.setattr(recursions, "LONG_ENOUGH", 0.0)
    monkeypatch.setattr(recursions.costs, "in_all", lambda seconds: seconds)
    notebook.plain(SUBSETS)
    code, deadline = notebook["subsets"].__code__, time.monotonic() + 60
    while not notebook.run("calls = 0\nsubsets(15, [])", "auto").units and time.monotonic() < deadline:
        pass
    assert (notebook["calls"], notebook.step("calls +=").decision) == (2**16 - 1, "native")
    assert notebook["subsets"].__code__ is code
