"""Calls that go straight into machine code, and everything that must turn such a call away."""

import cProfile
import functools
import gc
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest

import graphmagic as gm
from graphmagic.executor.options import Options
from graphmagic.executor.sites.table import program_of
from graphmagic.frontend.source.definitions import definition_of
from graphmagic.native.calling.entry_code import CALLS

WARM = 40
SOURCE = """
SCALE = 2.0
def weight(c):
    return c * SCALE
def norm(v, start=0.0):
    total = start
    for c in v:
        total += c * weight(c)
    return total
def ratio(a, i, by):
    a[0] += 1
    for _ in range(2):
        found = a[i] / by
    return found
def power(n):
    total = 1
    for _ in range(n):
        total *= 3
    return total
def shifted(a):
    for _ in range(2):
        b = a[1:] * 2 + 1
    return b, a[1:], a
def scaler(by):
    def scale(v):
        total = 0.0
        for c in v:
            total += c * by
        return total
    def change(to):
        nonlocal by
        by = to
    return scale, change
"""


class Warm:
    """A `jit` function whose native entry has been made."""

    def __init__(self, plain, *arguments):
        self.plain, self.jit = plain, gm.jit(plain, "O1")
        for _ in range(WARM):
            self.jit(*arguments)
        assert self.is_native(*arguments)

    def calls(self):
        entries = program_of(definition_of(self.plain.__code__)).calls.entries.values()
        return sum(entry.words[CALLS] for entry in entries)

    def is_native(self, *arguments, **keywords):
        before = self.calls()
        self.result = self.jit(*arguments, **keywords)
        return self.calls() == before + 1

    def agrees(self, *arguments, **keywords):
        return repr(self.jit(*arguments, **keywords)) == repr(self.plain(*arguments, **keywords))


@pytest.fixture
def names(notebook):
    program_of.cache_clear()
    notebook.plain(SOURCE)
    return notebook.names


@pytest.fixture
def norm(names):
    return Warm(names["norm"], (1.0, 2.0, 3.0))


def test_a_warm_call_takes_the_entry(norm):
    assert norm.is_native((0.5, 0.25, 4.0), 1.0)
    assert norm.result == 33.625
    assert {line["decision"] for line in gm.last_report().to_dict()["lines"]} >= {"native"}


@pytest.mark.parametrize(
    "v",
    [(1, 2, 3), (1.0, 2.0), (1.0, 2.0, 3), [1.0, 2.0, 3.0], (), np.ones(3), (np.float64(1), 2.0, 3.0), (True,) * 3],
)
def test_other_types_are_turned_away(norm, v):
    assert norm.agrees(v)
    assert norm.agrees((1.0, 2.0, 3.0))


def test_arguments_are_bound_as_python_does(norm):
    assert norm.agrees((1.0, 2.0, 3.0), start=5.0)
    assert norm.agrees(start=5, v=(1.0, 2.0, 3.0))
    with pytest.raises(TypeError, match=r"norm\(\) missing 1 required positional argument: 'v'"):
        norm.jit()
    with pytest.raises(TypeError, match=r"norm\(\) takes from 1 to 2 positional arguments but 3 were given"):
        norm.jit((1.0, 2.0, 3.0), 1.0, 2.0)


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ("SCALE = 3.0", 42.0),
        ("SCALE = 1j", 14j),
        ("weight = abs", 14.0),
        ("def weight(c): return -c", -14.0),
        ("weight.__code__ = (lambda c: 1.0).__code__", 6.0),
    ],
)
def test_a_changed_global_is_noticed(notebook, norm, change, result):
    notebook.plain(change)
    assert [norm.jit((1.0, 2.0, 3.0)) for _ in range(WARM)] == [result] * WARM


@pytest.mark.parametrize(
    ("call", "result"),
    [
        ("norm(v, start=1.0)", 29.0),
        ("norm(start=2.0, v=v)", 30.0),
        ("norm(**{''.join(['st', 'art']): 3.0, 'v': v})", 31.0),
        ("norm(v, v=v)", "multiple values"),
        ("norm(v, stop=1.0)", "unexpected keyword"),
        ("norm(start=1.0)", "missing 1 required"),
    ],
)
def test_a_cells_call_binds_keywords_in_the_entry(names, call, result):
    v, plain = (1.0, 2.0, 3.0), names["norm"]
    warm, site = Warm(plain, v), program_of(definition_of(plain.__code__)).calls
    scope, before = {"norm": site.through_entries(plain, plain, Options("O1")), "v": v}, warm.calls()
    if isinstance(result, str):
        with pytest.raises(TypeError, match=result):
            eval(call, scope)
    else:
        assert eval(call, scope) == result
    assert warm.calls() - before == (result in (29, 30))


def test_a_deleted_global_raises(names, norm):
    del names["SCALE"]
    with pytest.raises(NameError, match="SCALE"):
        norm.jit((1.0, 2.0, 3.0))


def test_closures_of_one_code_keep_their_own_values(names):
    (first, change), (second, _) = names["scaler"](2.0), names["scaler"](10.0)
    first, second = Warm(first, (1.0, 2.0)), Warm(second, (1.0, 2.0))
    change(3.0)
    assert (first.is_native((1.0, 2.0)), first.result, second.jit((1.0, 2.0))) == (True, 9.0, 30.0)
    change(1j)
    assert first.agrees((1.0, 2.0))


def test_python_finishes_a_call_that_outgrows_64_bits(names):
    assert Warm(names["power"], 5).jit(100) == 3**100


def test_a_failing_call_has_its_effects_once_and_pythons_traceback(names):
    ratio, a = Warm(names["ratio"], np.ones(20), 1, 2.0), np.ones(20)
    with pytest.raises(IndexError, match="index 99 is out of bounds") as caught:
        ratio.jit(a, 99, 2.0)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (a[0], last.name, last.line) == (2, "ratio", "found = a[i] / by")


def test_the_error_state_is_followed(names):
    ratio = Warm(names["ratio"], np.ones(20), 1, 2.0)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert ratio.jit(np.ones(20), 1, 0.0) == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        ratio.jit(np.ones(20), 1, 0.0)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="error"):
        assert ratio.jit(np.ones(20), 1, 0.0) == np.inf


@pytest.mark.parametrize(
    "a",
    [np.arange(40.0)[::2], np.arange(20), np.ones((20, 2)), np.ones(20, ">f8"), np.ones(1), np.ma.ones(20)],
    ids=["strided", "ints", "matrix", "swapped", "one", "subclass"],
)
def test_other_arrays_are_turned_away(names, a):
    assert Warm(names["shifted"], np.ones(20)).agrees(a)


def test_a_read_only_array_is_not_written(names):
    ratio, a = Warm(names["ratio"], np.ones(20), 1, 2.0), np.ones(20)
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ratio.jit(a, 1, 2.0)


def test_results_keep_their_aliasing_and_nothing_is_leaked(names):
    shifted, a = Warm(names["shifted"], np.ones(20)), np.arange(20.0)
    count = sys.getrefcount(a)
    for _ in range(100):
        assert shifted.is_native(a)
    fresh, view, same = shifted.result
    assert (fresh[0], fresh.base, view.base is a, same is a) == (3, None, True, True)
    references = list(map(weakref.ref, shifted.result))
    del fresh, view, same, shifted.result
    assert (sys.getrefcount(a), references[0](), references[1]()) == (count, None, None)


def test_no_call_leaks_objects(names):
    norm, power = Warm(names["norm"], (1.0, 2.0, 3.0)), Warm(names["power"], 5)
    calls = [functools.partial(norm.jit, (1.0, 2.0, 3.0)), functools.partial(norm.jit, "ab" * 0), lambda: power.jit(50)]
    counts = []
    for _ in range(4):
        for call in calls * 1000:
            call()
        gc.collect()
        counts.append(sys.getallocatedblocks())
    assert min(counts[2] - counts[1], counts[3] - counts[2]) < 500


def test_a_profiler_sees_the_plain_calls(names, norm):
    with cProfile.Profile() as profile:
        assert not norm.is_native((1.0, 2.0, 3.0))
    assert [each.callcount for each in profile.getstats() if each.code is names["weight"].__code__] == [3]


def test_threads_share_an_entry(norm):
    totals = {}

    def work(number):
        totals[number] = sum(norm.jit((number * 1.0, 0.0, 0.0)) for _ in range(20_000))

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {number: 40_000 * number**2 for number in range(4)}
