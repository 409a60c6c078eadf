"""The comparison sees into containers and instances, and finds leaks."""

import ctypes

import parity
import pytest
from leaks import leak
from parity import PLAIN, RESET, SEPARATOR

SETUP = f"""{PLAIN}import collections, functools, random
import numpy as np
class Box:
    def __init__(self, item=None):
        self.item = item
class Slots:
    __slots__ = ("item",)
def chain(last):
    for _ in range(3000):
        last = Box(last)
    return last
def closure(count):
    return lambda: count
{SEPARATOR}"""


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        ("x = {1: 0, 2: 0}", "x = {2: 0, 1: 0}", "variable x"),
        ("x = {1: 0}", "x = {1.0: 0}", "variable x"),
        ("x = set([0, 8])", "x = set([8, 0])", "variable x"),
        ("x = collections.deque([1, 2])", "x = collections.deque([2, 1])", "variable x"),
        ("x = collections.deque([1], 2)", "x = collections.deque([1], 3)", "variable x"),
        ("x = bytearray(1)", "x = bytearray(2)", "variable x"),
        ("x = Slots(); x.item = 1", "x = Slots()", "variable x"),
        ("x = Box(); x.a = x.b = 1", "x = Box(); x.b = x.a = 1", "variable x"),
        ("x = chain(1)", "x = chain(2)", "variable x"),
        ("x = Box([1]); x.item += [x]", "x = Box([2]); x.item += [x]", "variable x"),
        ("Box.count = 1", "Box.count = 2", "variable Box"),
        ("x = closure(1)", "x = closure(2)", "variable x"),
        ("x = functools.cache(abs); x(1)", "x = functools.cache(abs); x(1); x(1)", "variable x"),
        ("x = {1: set()}; y = Box(x[1])", "x = {1: set()}; y = Box(set())", "aliasing"),
        ("x = random.Random(1); x.gauss(0, 1)", "x = random.Random(1); x.random(); x.random()", "variable x"),
        ("x = np.random.RandomState(1); x.rand()", "x = np.random.RandomState(1)", "variable x"),
        ("x = np.random.default_rng(1); x.random()", "x = np.random.default_rng(1)", "variable x"),
        ("random.random()", "pass", "global random state"),
        ("np.random.normal()", "np.random.normal(size=2)", "global random state"),
        ("[1 / v for v in [0]]", "list(1 / v for v in [0])", "exception"),
    ],
)
def test_the_comparison_notices(first, second, what):
    runs = [parity.observe(SETUP + text, None) for text in (first, second)]
    assert [key for key, _ in parity.differences(*runs)] == [f"{what} in cell 2"]


def test_the_identity_of_equal_numbers_strings_and_tuples_is_not_compared():
    texts = "x = [(1.5, 'a b')] * 2", "x = [(float('1.5'), ' '.join('ab')) for _ in 'ab']"
    assert not list(parity.differences(*(parity.observe(text, None) for text in texts)))


def test_a_copy_of_a_tuple_is_a_leak_only_if_it_is_out_of_sight():
    def variables(make):
        item = []
        pair = (item, 1)
        return {"item": item, "first": pair, "second": make(pair)}

    hidden = []
    assert leak(variables(lambda pair: pair), variables(lambda pair: (*pair,))) is None
    assert leak(variables(lambda pair: pair), variables(lambda pair: hidden.append((*pair,)) or pair))


@pytest.mark.parametrize(
    ("cell", "fault"),
    [
        ("keep(x)", "leak: "),
        ("keep(x[0].item)", "leak: "),
        ("keep(Box())", "leak: 1 living instances of Box became 2"),
        ("for i in range(5000):\n    keep(i + 0.5)", "growth: "),
        ("len(x)", None),
    ],
)
def test_a_leak_is_a_fault(monkeypatch, cell, fault):
    def namespace_that_leaks(level):
        def keep(value):
            if level:
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))

        return {"__name__": "__main__", "keep": keep}

    monkeypatch.setattr(parity, "new_namespace", namespace_that_leaks)
    monkeypatch.setattr("leaks.GROWING_RUNS", 5)  # Each collects all the garbage of a large process.
    program = f"{SETUP}{PLAIN}{RESET}x = [Box({{}})]\n{SEPARATOR}{PLAIN}{cell}\n"
    found = parity.compare(program, [parity.GROWTH_LEVEL]).fault
    assert (found and found[: len(fault or "?")]) == fault
