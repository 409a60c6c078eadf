"""Compiling takes bounded work, and what it saves by not repeating itself changes no result."""

import ast
import itertools
import textwrap

import numpy as np
import pytest

from graphmagic.frontend.islands import builder, state
from graphmagic.frontend.islands.variables import Context
from graphmagic.ir.observed import Sizes, type_of
from graphmagic.ir.places import MISSING
from graphmagic.ir.spans import Source
from graphmagic.ir.types import MOST_ITEMS, weight
from graphmagic.native.lowering import limits
from graphmagic.native.lowering.islands import lower

DATA = "x = rng.random(200); x[::7] = 0.5; x[::11] = 1; k = np.arange(9)"


class Names:
    def __init__(self, **names):
        self.globals, self.cells = {"np": np, "max": max, **names}, {}

    def read(self, name):
        return self.globals.get(name, MISSING)


def built(text, **names):
    """Return the builder of a `while` loop."""
    text = textwrap.dedent(text)
    source = Source("<cell>", text.split("\n"))
    context = Context(source, Names(**names))
    return builder.built(context, ast.parse(text).body, Sizes.SMALL, builder.IslandBuilder.add_running_loop)


def instructions(text, **names):
    return lower(built(text, **names).finish()).module.finish().text.count("\n")


def with_unions(count, last, head="for i in range(200):"):
    """Each variable may be an int, a float or a float64."""
    lines = [f"a{n} = x[i - {n}] if x[i - {n}] > 0.{n} else 1 if x[i] > 0.8 else 0.5" for n in range(count)]
    return "\n    ".join([head, *lines, last.replace("%s", ", ".join(f"a{n}" for n in range(count)))])


def limits_in(trace):
    notes = [each for step in trace.steps.values() for each in [*step.fallbacks.values(), step.note] if each]
    return " ".join(each.subject for each in notes if each.reason.id == "limit")


@pytest.mark.parametrize("call", ["max(%s)", "min(%s)", "max((%s))", "min([%s])", "largest(%s)", "turn(3, %s)"])
def test_many_unions_in_one_call_keep_the_winner_and_its_type(same, call):
    setup = f"""{DATA}; seen = []
def largest(*values):
    return max(values)
def turn(n, a, b, c, d, e, f, g, h, j, m):
    return a if n == 0 else turn(n - 1, b, c, d, e, f, g, h, j, m, a + b)
"""
    same(setup, with_unions(10, f"w = {call}  # native\n    seen.append(w)"))


def test_a_nan_among_unions_wins_only_from_the_front(same):
    same(f"{DATA}; x[::5] = np.nan; seen = []", with_unions(4, "w = max(x[i], %s), min(%s, x[i])\n    seen.append(w)"))


def test_hypot_settles_each_union_by_itself(same):
    same(f"{DATA}; total = 0.0", with_unions(10, "total += math.hypot(%s)  # native"))


def test_max_grows_linearly():
    sizes = [built(with_unions(n, "w = max(%s)", "while i:"), x=np.ones(20), i=1).written for n in (3, 6, 9)]
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0]


def test_too_many_combinations_of_types_are_left_to_python(same):
    cell = """
    for i in range(60):
        v = 1 if i % 5 == 0 else 0.5 if i % 5 == 1 else x[i] if i % 5 == 2 else k[2] if i % 5 == 3 else True
        w = np.where(v, v, v)
    """
    assert "combinations of types" in limits_in(same(DATA, cell))


@pytest.mark.parametrize(("line", "count"), [("t = t, t", 14), ("t = t + t", 12)])
def test_tuples_that_double_reach_a_limit(same, line, count):
    cell = "for i in range(3):\n    t = (x[i],)\n" + f"    {line}\n" * count + "    t = len(t)"
    assert "items in a tuple" in limits_in(same(DATA, cell))


def test_the_type_of_a_tuple_that_shares_its_halves_is_small():
    value = 1
    for _ in range(60):
        value = value, value
        assert weight(type_of(value)) <= MOST_ITEMS + 1


CALLS = """
def wide(a):
    return a * a + a * 2 + a * 3 + a * 4 + a * 5 + a * 6
def tree(a):
    return wide(a) + wide(a + 1) + wide(a + 2) + wide(a + 3)
small = np.ones((4, 4))
"""


def test_a_graph_with_too_many_nodes_is_left_to_python(same, monkeypatch):
    monkeypatch.setattr(state, "MOST_NODES_WRITTEN", 50)
    same(CALLS, "for i in range(5):  # python [limit]\n    w = tree(i)")


def test_too_many_instructions_are_left_to_python(same, monkeypatch):
    monkeypatch.setattr(limits, "MOST_INSTRUCTIONS", 1000)
    same(CALLS, "for i in range(5):  # python [limit]\n    w = tree(small)")


def test_lowering_does_not_start_again_without_end(same, monkeypatch):
    monkeypatch.setattr(limits, "MOST_VALUES_LOWERED", 200)
    body = "    w = w * 0.5 + i\n    h[0] = 1\n" * 10
    same("h = np.ones(20, np.float16); w = 0.0", "for i in range(5):  # python [limit]\n" + body)


def test_shared_operands_are_searched_once(same):
    cell = "for i in range(2):\n    t = n\n" + "    t = t + t\n" * 40 + "    w = np.where(n > 5, t, 0)  # native"
    same("n = np.arange(100)", cell)


def test_a_loop_is_built_once_if_no_load_would_change():
    loop = built("while n:\n    t = a * 2\n    a = t + 1\n    n -= 1", a=np.ones(20), n=3)
    assert loop.written == len(list(loop.graph.body.walk()))


def test_a_variable_that_a_loop_assigns_first_survives_each_way_out(same):
    cell = """
    for i in range(40):
        if i == 30:
            break
        seen[i] = i
        if i % 3 == 1:
            late = x[i]
        for j in range(i % 2):
            inner = j * 0.5
        if i > 3:
            total += late + inner  # native
    """
    same(f"{DATA}; seen = {{}}; total = 0; late = 1", cell)


def test_a_repeated_view_or_scalar_costs_little():
    def size(count):
        terms = " + ".join(["a[1:-1, 2:] * h**2"] * count)
        return instructions(
            f"while n:\n    b[1:-1, 1:-1] = {terms}", a=np.ones((20, 20)), b=np.ones((20, 20)), h=0.1, n=1
        )

    assert size(12) - size(2) <= 10 * 10


@pytest.mark.parametrize("length", [9, 10, 20])
def test_literal_slices_at_every_margin(same, length):
    bounds = "", "0", "1", "9", "-1", "-9", str(2**63 - 1), str(-(2**63))
    lines = [f"w{n} = a[{start}:{stop}]" for n, (start, stop) in enumerate(itertools.product(bounds, bounds))]
    same(f"a = np.arange({length})", "for i in range(2):\n    " + "  # native\n    ".join(lines))


def test_views_that_are_kept_stay_apart(same):
    same(DATA, "for i in range(3):\n    p = x[1:]\n    q = x[1:]\n    r = x[1:] + x[1:]\nare_one = p is q")


def test_a_view_is_made_again_after_its_array_changes(same):
    cell = """
    for i in range(5):
        b = a[1:] * 2  # native
        a[1:] += a[:-1]  # native
        c = a[1:] * 2  # native
        if i % 2:
            a = a[2:]
        d = a[1:] * 2  # native
        seen[i] = b.sum() + c.sum()
        e = a[1:] - d  # native
    """
    same("a = rng.random(40); seen = {}", cell)
