"""Measures how soon Ctrl-C stops native code, what rerunning and editing a cell leak, and how compile time grows.

PYTHONPATH=tests/fuzz python tests/compatibility/stress.py
"""

import gc
import linecache
import os
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import psutil
from parity import new_namespace, register, run_cell

from graphmagic.executor.trace import latest

# Each keeps `twice == 2 * count` between its steps, and never ends.
ENDLESS_STEPS = {
    "scalars": "x = (x * 1.1 + 1) % 7",
    "a small array": "small = np.sin(small) + 0.1",
    "a million elements": "large = np.sin(large) * 0.5 + 0.1",
    "an inner loop": "for j in range(size):\n        x = x * 0.5 + j",
    "a matrix product": "square = np.tanh(square @ square)",
    "a NumPy call": "order = np.sort(large[:20000] * 2)",
    "recursion": "x = fibonacci(depth) * 1.0",
}
_INPUTS = """
import numpy as np
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)
small, large, square = np.ones(3), np.linspace(0, 1, 10**6), np.eye(200)
x, size, depth, count, twice, limit = 0.5, 10, 5, 0, 0, 3
"""
# A timer thread would need the GIL to send its signal, and so would hide the delay that is being measured.
_SENDER = "import os, sys, time; time.sleep(0.15); print(time.time(), flush=True); os.kill(int(sys.argv[1]), 2)"


def ran_natively():
    return any("native" in step.ran for step in latest.trace.steps.values())


def interrupt(step):
    """Return the seconds from SIGINT to KeyboardInterrupt, and the variables that the loop left."""
    namespace = new_namespace("O2")
    cell = f"while count < limit:\n    count, twice = count + 1, twice + 2\n    {step}\n"
    run_cell(_INPUTS, namespace, None)
    run_cell(cell, namespace, "O2")
    namespace.update(limit=2**62, size=2**62, depth=80)
    with subprocess.Popen([sys.executable, "-S", "-c", _SENDER, str(os.getpid())], stdout=subprocess.PIPE) as sender:
        try:
            run_cell(cell, namespace, "O2")
        except KeyboardInterrupt:
            return time.time() - float(sender.stdout.readline()), namespace
    raise AssertionError("the loop ended by itself")


def rerun(times, *, edit):
    """Return how many of the cell's old arrays are still alive, and the bytes that the second half of the runs kept."""
    namespace, arrays, halfway, native_runs = {"np": np}, [], 0, 0
    for run in range(times):
        if run == times // 2:
            halfway = _resident_bytes()
        namespace["a"] = np.ones(20_000)
        cell = f"for i in range(2):\n    b = a * {run * edit} + i\n"
        run_cell(cell, namespace, "O1")
        native_runs += ran_natively()
        del linecache.cache[register(cell)]
        arrays += weakref.ref(namespace.pop("a")), weakref.ref(namespace.pop("b"))
    assert native_runs > times / 2  # Python gets a turn now and then, to see whether it is quicker.
    return sum(each() is not None for each in arrays), _resident_bytes() - halfway


def _resident_bytes():
    gc.collect()
    return psutil.Process().memory_info().rss


def long_cell(lines):
    """Return a cell in which no two lines are alike: array arithmetic, with a loop in every ten lines."""
    parts = ["import numpy as np", "a = np.linspace(0, 1, 100)", "total = 0.0"]
    for number in range(3, lines):
        if number % 10 == 8:
            parts.append("for i in range(5):")
        elif number % 10 == 9:
            parts.append(f"    total += a[i] / {number}")
        else:
            parts.append(f"a = a * 0.5 + {1 / number}")
    return "\n".join(parts)


def compile_seconds(lines, level):
    run_cell(long_cell(lines), {}, level)
    return latest.trace.compile_seconds


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    for name, step in ENDLESS_STEPS.items():
        slowest = max(interrupt(step)[0] for _ in range(5))
        print(f"Ctrl-C in a loop over {name}: at most {slowest * 1e3:.0f} ms in 5 tries", flush=True)
    for edit in False, True:
        alive, growth = rerun(1000, edit=edit)
        runs = "edits" if edit else "reruns"
        print(f"1,000 {runs}: {alive} arrays kept alive, {growth / 1e6:.1f} MB of growth in the last 500", flush=True)
    for level in "auto", "O2":
        short, long = (compile_seconds(lines, level) for lines in (200, 2000))
        print(f"Compiling at {level}: {short:.2f} s for 200 lines, {long:.2f} s for 2,000", flush=True)


if __name__ == "__main__":
    main()
