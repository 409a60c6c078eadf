"""Seeded random control flow gives the same results, effects and errors from its graph as it does eagerly."""

import random
import runpy

import numpy as np
import pytest

import graphmagic as gm
from graphmagic import Parameter, Tensor

VALUES = [
    "a",
    "b",
    "x",
    "n",
    "p * 1",
    "1",
    "0.5",
    "x[i % 3]",
    "x.sum()",
    "helper(a, n)",
    "rows[-1]",
    "i",
    "x * len(rows)",
]
TESTS = ["n > 0", "n == i", "i > 0", "x.sum() > 9", "p > 2", "n < 2 and x[0] > 1", "len(rows) > 1"]
EFFECTS = [
    "p += 1",
    "x[i % 3] = n",
    "x = x + len(rows)",
    "rows.append(x * 2)",
    "a, b = b, a",
    "print(i, p)",
    "c = a",
    "b = c",
]
FALLBACKS = ["a = Tensor(x.asnumpy() * 2)", "log.append(float(p))", "b = len(log)"]
HEADERS = ["for i in range(3):", "for i in range(n):", "for i in (2, 0):", "for i, b in enumerate(x):"]
PRELUDE = """from graphmagic import Tensor
def helper(value, n):
    if n > 1:
        return value * 2
    return value
def program(x, n, p, log):
    a, b, i, rows = x, 0, 0, [x]
"""


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randint(1, 3) + (depth == 0)):
        roll = rng.random()
        if roll < 0.2 and depth < 3:
            lines += [f"if {rng.choice(TESTS)}:", *block(rng, depth + 1, in_loop)]
            lines += ["else:", *block(rng, depth + 1, in_loop)] if rng.random() < 0.4 else []
        elif roll < 0.4 and depth < 2:
            k = f"k{depth}"
            counted = [f"{k} = 0", f"while {k} < {rng.choice(['2', 'n'])}:", f"    {k} += 1"]
            lines += [*(counted if roll < 0.26 else [rng.choice(HEADERS)]), *block(rng, depth + 1, True)]
            lines += ["else:", *block(rng, depth + 1, in_loop)] if rng.random() < 0.2 else []
        elif roll < 0.52 and depth:
            jump = rng.choice([f"return {rng.choice(VALUES)}", *["break", "continue"] * in_loop])
            lines += [f"if {rng.choice(TESTS)}:", f"    {jump}"] if rng.random() < 0.7 else [jump]
        elif roll < 0.75:
            lines.append(f"{rng.choice('ab')} = {rng.choice(VALUES)} {rng.choice('+-')} {rng.choice(VALUES)}")
        else:
            lines.append(rng.choice(FALLBACKS if roll > 0.95 else EFFECTS))
    return [f"    {line}" for line in lines]


@pytest.mark.parametrize("seed", range(60))
def test_random_program(seed, tmp_path, described, capsys):
    text = PRELUDE + "\n".join([*block(random.Random(seed), 0, False), "    return a, b, x, rows\n"])
    (tmp_path / "program.py").write_text(text)
    program = runpy.run_path(str(tmp_path / "program.py"))["program"]

    def outcome(function, n):
        arguments = Tensor(np.arange(1.0, 4.0)), Tensor(n), Parameter(1.0), []
        try:
            result = function(*arguments)
        except NameError as error:
            result = str(error)
        return described([result, arguments]), capsys.readouterr().out

    compiled = gm.jit(program, "O1" if seed % 6 == 0 else "O0")
    for n in 0, 2, 3:
        assert outcome(compiled, n) == outcome(program, n), text
