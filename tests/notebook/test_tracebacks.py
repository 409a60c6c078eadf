"""Tracebacks as IPython renders them, with and without the compiler."""

import re

import pytest

SETUP = """
import contextlib
import graphmagic

def parse(words, base=10, *rest, strict=True):
    total = 0
    for word in words:
        total += int(word, base)
    return total

def pick(a, n):
    total = 0.0
    for i in range(n):
        total += a[i] * 2
    return total

class Parser:
    def run(self, words):
        with contextlib.nullcontext():
            return parse(words)
"""
DECORATED = """
@jit
def fast(a, n):
    total = 0.0
    for i in range(n):
        total += a[i] * 2
    return total
"""
CELLS = {
    "for": "for w in ['1', 'two']:\n    x = 1\n    int(w)",
    "late in a for": "for w in ['1'] * 5000 + ['two']:\n    x = 1\n    int(w)",
    "while": "n = 3\nwhile n > -2:\n    n -= 1\n    x = 1 // n",
    "test of a while": "n = 3\nwhile 6 // n:\n    n -= 1",
    "iterable": "x = 1\nfor i in range('3'):\n    x += i",
    "unpacking": "for i, j in [(1, 2), (3,)]:\n    x = i + j",
    "iterator": "for i in map(int, ['1', 'two']):\n    x = i\n    y = x",
    "else": "for i in range(3):\n    x = i\nelse:\n    int('two')",
    "with": "with contextlib.nullcontext():\n    x = a * 2\n    int('two')",
    "finally": "try:\n    x = a * 2\n    int('two')\nfinally:\n    x = 2",
    "handler": "try:\n    x = a[10**6] + 1\nexcept IndexError as error:\n    raise KeyError('k') from error",
    "raised again": "try:\n    parse(['two'])\nexcept ValueError:\n    x = 1\n    raise",
    "if": "if len(a):\n    x = a * 2\n    y = x + a[:3]",
    "function": "x = 1\ny = parse(['1', 'two'])",
    "shown value": "x = a * 2\nparse(['1', 'two'])",
    "method": "for i in range(3):\n    Parser().run(['1', 'two'[: 3 * i] or '2'])",
    "native loop": "total = 0.0\nfor i in range(60_000):\n    total += a[i]",
    "native loop in a function": "x = pick(a, 60_000)",
    "function in a native loop": "x = 0.0\nfor n in range(49_990, 60_000):\n    x += pick(a, n)",
    "jit": "x = fast(a, 60_000)",
    "warm jit": "for n in [5] * 3000 + [60_000]:\n    x = fast(a, n)",
    "jit in a comprehension": "x = [fast(a, n) for n in [5] * 3000 + [60_000]]",
    "jit with a wrong call": "x = fast(a)",
}


def rendered(shell, cell, decorator):
    shell(f"jit = {decorator}")
    shell(DECORATED)
    ran = shell(cell)
    assert ran.error
    return re.sub(r"In ?\[\d+\]|ipython-input-[\w-]+", "In[]", ran.out)


@pytest.mark.parametrize("level", ["auto", "O2"])
@pytest.mark.parametrize("name", CELLS)
def test_it_reads_as_in_a_stock_shell(shell, name, level):
    shell(SETUP)
    expected = rendered(shell, CELLS[name], "lambda function: function")
    shell(f"%graphjit on --level {level}")
    assert "-->" in expected
    assert rendered(shell, CELLS[name], f"graphmagic.jit(jit_level={level!r})") == expected
    if "native" in name and level == "O2":
        assert shell.ipython.ev("graphmagic.last_report().to_dict()")["native_seconds"] > 0
