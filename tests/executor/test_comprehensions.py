"""Comprehensions run as loops that native code can take over, alone and with the functions that consume them."""

import pytest

from graphmagic.frontend.source import comprehensions

SETUP = """
xs, words, k = [3, 1, 4, 1, 5, 9, 2, 6] * 5, "to be or not".split() * 9, 3
fs, table = [1e16, 1.0, -1e16, 0.1] * 9, {n: n * n for n in range(30)}
def steps(n):
    count = 0
    while n > 1:
        n, count = n // 2, count + 1
    return count
"""


@pytest.mark.parametrize(
    "expression",
    [
        "[x * k for x in xs if x % 2]",
        "{x % 4 for x in xs}",
        "{x: steps(x) for x in xs}",
        "[x + y for x in xs for y in (1, 2, k) if x > y]",
        "[[x * y for y in range(3)] for x in xs]",
        "sum(f * k for f in fs)",
        "sum(x * 0.1 if x > 2 else x for x in xs)",
        "min(steps(x) for x in xs)",
        "max(key + value for key, value in table.items())",
        "any(x > 99 for x in xs)",
        "all(x < y + 9 for x, y in zip(xs, xs[1:]))",
        "sorted((-x for x in xs), reverse=True)",
        "'-'.join(word[0] for word in words)",
        "np.array([x * 0.5 for x in xs])",
        "min(xs, key=lambda x: abs(x - 5))",
        "max(xs, key=steps)",
    ],
)
@pytest.mark.parametrize("form", ["made = %s  # native", "for i in range(20):  # native\n    made = %s  # native"])
def test_native(same, expression, form):
    same(SETUP, form % expression)


def test_its_variable_stays_its_own_and_it_sees_the_functions(same):
    setup = f"""{SETUP}
def scaled(x):
    out = []
    for k in range(20):
        out.append(sum(x * k for x in xs))  # native
    return x, out
"""
    same(setup, "x = 'kept'\nmade = [x for x in xs], scaled(7)")


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("[1 // (x - 9) for x in xs]", "ZeroDivisionError"),
        ("sum(1 // (x - 9)\n    for x in xs)", "ZeroDivisionError"),
        ("sum(x for x in [*xs, 'a'])", "TypeError"),
        ("max(x for x in xs if x > 99)", "ValueError"),
        ("min(xs, key=lambda x: 1 // (x - 9))", "ZeroDivisionError"),
        ("min([*xs, None], key=steps)", "TypeError"),
        ("sum(next(iter(xs[: 9 - x])) for x in xs)", "RuntimeError"),
        ("[x for x in k]", "TypeError"),
    ],
)
@pytest.mark.parametrize("form", ["made = %s", "for i in range(20):\n  if i > 17:\n    made = %s"])
def test_an_exception_has_pythons_traceback(same, expression, error, form):
    same(SETUP, form % expression, raises=error)


def test_a_generator_keeps_its_frame_around_a_comprehension_that_fails(same):
    cell = "for i in range(12):\n    made = any(sum([1 // (v + i - 11) for v in range(2)]) > x for x in xs)"
    for _ in range(3):  # By then each of the two has a function of its own.
        same(SETUP, cell, raises="ZeroDivisionError")


def test_a_consumer_that_is_not_the_built_in_one_gets_a_generator(same):
    same(f"{SETUP}sum = lambda items: type(items).__name__", "for i in range(20):\n    made = sum(x for x in xs)")


@pytest.mark.parametrize(("count", "is_watched"), [(100, False), (100_000, True)])
def test_only_a_long_one_gets_a_twin(notebook, count, is_watched):
    comprehensions._made.clear()
    notebook.run(f"made = [i + 1 for i in range({count})]", "auto", is_automatic=True)
    assert bool(comprehensions._made) is is_watched
