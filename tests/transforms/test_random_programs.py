"""Seeded programs that alias, mutate and jump. The value form must match Python's bits, or refuse."""

import linecache
import random
import textwrap

import numpy as np
from graph_harness import assert_close, by_differences, by_loop, compiled, run, types_of

from graphmagic.transforms.batching import vectorize
from graphmagic.transforms.gradients import gradient
from graphmagic.transforms.value_form.errors import TransformError
from graphmagic.transforms.value_form.functionalize import to_value_form

NUMBERS = ["s", "u", "t", "A[I]", "A.sum()", "np.sin(s * A[I])"]
ARRAYS = ["A", "A", "A[::-1]", "A.copy()", "np.tanh(A * u)", "A + A"]
STATEMENTS = ["A = E", "A = E", "s = N * 0.7", "u = N + N", "A[I] = np.cos(N)", "A[I] += np.cos(N)", "A += np.sin(E)"]
STATEMENTS += ["A[1:] = A[:2]", "a, b = b, a"]
CHOICES = {"N": NUMBERS, "E": ARRAYS, "A": "abc", "I": ["0", "-1", "i"], "C": ["2", "3", "int(abs(t) * 1.4)"]}


def expand(choose, text):
    return "".join(expand(choose, choose(CHOICES[each])) if each in CHOICES else each for each in text)


def block(choose, depth, in_loop):
    lines = []
    for _ in range(choose([1, 2, 3])):
        kind = choose(["plain", "plain", "if", "for"] if depth < 3 else ["plain"])
        if kind == "plain":
            lines.append(choose(STATEMENTS))
            continue
        inner = block(choose, depth + 1, in_loop or kind == "for")
        if kind == "if":
            inner += "\n" + choose(["pass", "pass", "return N + s", *(["break", "continue"] if in_loop else [])])
        lines += ["if N > 0.13:" if kind == "if" else "for i in range(C):", textwrap.indent(inner, "    ")]
    return "\n".join(lines)


def random_function(seed):
    choose = random.Random(seed).choice
    start = "a, b, c = x * 1.1, x + t, np.cos(x)\ns, u, i = 0.0, t, 0"
    body = expand(
        choose, "\n".join([start, block(choose, 0, False), block(choose, 1, False), "return (A * A).sum() + s * u"])
    )
    source, name, namespace = f"def f(x, t):\n{textwrap.indent(body, '    ')}\n", f"<random {seed}>", {"np": np}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["f"]


def test_random_programs(seeds=range(30)):
    numbers = np.random.default_rng(0)
    batch, accepted = (numbers.uniform(-2, 2, (5, 3)), numbers.uniform(-2, 2, 5)), 0
    points = list(zip(*batch, strict=True))
    for seed in seeds:
        function = random_function(seed)
        try:
            graph = to_value_form(compiled(function, types_of(points[0], dynamic=seed % 3 == 0)))
        except TransformError as error:
            assert "share memory" in str(error), seed
            continue
        accepted += 1
        assert [run(graph, *point) for point in points] == [function(*point) for point in points], seed
        expected = [by_differences(function, points[0], position) for position in (0, 1)]
        assert_close(run(gradient(graph, [0, 1], with_value=False), *points[0]), expected, 1e-4)
        assert_close(run(vectorize(graph, (0, 0), types_of(batch)), *batch), by_loop(function, batch, (0, 0)))
    assert accepted >= len(seeds) * 2 // 3
