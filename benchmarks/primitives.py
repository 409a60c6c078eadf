"""Times each kind of kernel alone against NumPy, over dtypes, sizes, layouts and densities.

Native code is kept even where it loses, which it is not in a cell. A case fails if it takes more than 1.1 times
NumPy's time plus 2 µs. Run it as `python -m benchmarks.primitives [WORD ...]`.
"""

import argparse
import itertools
import linecache
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import graphmagic as gm
import numpy as np

SHAPES = [(8, 30), (200, 250), (20_000, 100)]
ROUNDS, SECONDS_PER_TIMING = 5, 2e-3
LOOP = """def run(a, b, m, rows, columns, steps):
    r = 0
    for _ in range(steps):
        {}
    return r
"""
NUMBERS, FLOATS, INTEGERS = "f8 f4 i8 i2 u1", "f8 f4", "i8 i4 u1"
STATEMENTS = {
    NUMBERS: """r = a + b; r = a * b; r = a < b; r = -a; r = abs(a); r = np.maximum(a, b); r = a.clip(2, 50); a += b
        r = a.astype(np.float32); r = a.copy(); a[:] = b; a[:] = 1; r = a + b[0]; r = a + b[:, :1]; r = np.roll(a, 1, 1)
        r = a.sum(); r = a.sum(0); r = a.sum(1); r = a.max(); r = a.max(0); r = a.min(1); r = a.mean(1); r = a.argmax()
        r = a.argmax(0); r = a.argmax(1); r = a.any(); r = np.count_nonzero(a); r = a.cumsum(1); r = np.zeros_like(a)
        r = a[rows]; r = a[rows, columns]; r = np.concatenate((a, b)); r = a.repeat(2, 1)""",
    FLOATS: "r = a / b; r = np.sqrt(a); r = np.exp(a); r = a ** 2; r = np.floor(a); r = np.isnan(a); r = a.std()",
    INTEGERS: "r = a // 3; r = a % 3; r = a >> 2; r = a & b",
    "?": """r = m.any(); r = m.all(); r = m.any(0); r = m.any(1); r = m.all(1); r = m.sum(); r = np.count_nonzero(m)
        r = ~m""",
    "f8 u1": "r = a[m]; a[m] = 1; r = np.where(m, a, b)",
}


class Case(NamedTuple):
    statement: str
    dtype: str
    order: str


def cases() -> Iterator[Case]:
    for dtypes, text in STATEMENTS.items():
        statements = (each.strip() for each in text.replace("\n", ";").split(";"))
        for statement, dtype in itertools.product(statements, dtypes.split()):
            for order in ("C", "F", "strided") if dtype in ("f8", "?") else ("C",):
                yield Case(statement, dtype, order)


def looping(case: Case) -> Callable[..., object]:
    """Each case has a file name of its own, because the versions that one source may have are limited."""
    source = LOOP.format(case.statement)
    name, namespace = f"<{case}>", {"np": np}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["run"]


def operands(case: Case, shape: tuple[int, int], density: float) -> list[Any]:
    random = np.random.default_rng(0)

    def laid_out(array: np.ndarray) -> np.ndarray:
        return array.repeat(2, 1)[:, ::2] if case.order == "strided" else np.asarray(array, order=case.order)

    a, b = (laid_out(random.uniform(1, 80, shape).astype(case.dtype)) for _ in range(2))
    return [a, b, laid_out(random.random(shape) < density), *(random.integers(0, size, shape[0]) for size in shape)]


def microseconds(functions: list[Callable[..., object]], arrays: list[Any]) -> list[float]:
    def timed(function: Callable[..., object], steps: int) -> float:
        started = time.perf_counter()
        function(*arrays, steps)
        return time.perf_counter() - started

    steps = 3 + int(SECONDS_PER_TIMING / timed(functions[0], 3) * 3)
    for function in functions:
        timed(function, steps)
    # The difference leaves out the cost of entering native code.
    rounds = [[timed(each, count) for each in functions for count in (2, 2 + steps)] for _ in range(ROUNDS)]
    best = np.min(rounds, axis=0)
    return list(1e6 * (best[1::2] - best[::2]) / steps)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="take the statements that hold one of these")
    words, count, failures, declined = parser.parse_args().words, 0, 0, []
    for case in (each for each in cases() if any(word in each.statement for word in words)):
        plain = looping(case)
        compiled = gm.jit(looping(case), "O2", fullgraph=True)
        densities = (0.0, 0.001, 0.5, 1.0) if re.search(r"\bm\b", case.statement) else (0.5,)
        for shape, density in itertools.product(SHAPES, densities):
            try:
                numpy, ours = microseconds([plain, compiled], operands(case, shape, density))
            except gm.FallbackError:
                declined.append(f"{case.statement} ({case.dtype}, {case.order})")
                break
            count += 1
            if ours > 1.1 * numpy + 2:
                failures += 1
                print(f"{case.statement:28} {case.dtype:2} {case.order:7} {shape!s:12} {density:5}", end=" ")
                print(f"{numpy:9.1f} µs, ours {ours:9.1f}, {ours / numpy:.2f}x", flush=True)
    if declined:
        print(f"Left to Python, and so not timed: {'; '.join(declined)}")
    print(f"{failures} of {count} cases take more than 1.1 times NumPy's time plus 2 µs.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
