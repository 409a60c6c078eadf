"""Ctrl-C outside native code: in the compiler, and in a loop that Python is still running."""

import itertools
import signal
import sys
import traceback

import parity
import pytest

from graphmagic.executor.cells import forget_cells
from graphmagic.frontend.source.origins import is_own_file

CELL = """
import numpy as np
def wave(v, k):
    return np.sin(v) * k
a = np.linspace(0, 1, 50)
total = 0.0
for i in range(4):
    total += wave(a, i).sum()
"""


def run_until_call(last):
    """Run the cell, with an interrupt at that call inside the compiler. Return how many calls there were."""
    calls = itertools.count(1)

    def interrupt(frame, event, argument):
        if event == "c_return" and is_own_file(frame.f_code.co_filename) and next(calls) == last:
            signal.raise_signal(signal.SIGINT)

    forget_cells()
    sys.setprofile(interrupt)
    try:
        parity.run_cell(CELL, {}, "O1_draft")
    finally:
        sys.setprofile(None)
    return next(calls)


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("ctrl_c")
def test_an_interrupt_in_the_compiler_shows_none_of_it_and_spoils_nothing(monkeypatch):
    monkeypatch.setattr("graphmagic.native.host.observers.QUESTIONS", ())  # The profiler here only sends the signal.
    run_until_call(None)
    calls = run_until_call(None)
    for last in range(calls // 4, calls * 9 // 10, calls // 23):  # The first are before the cell starts.
        with pytest.raises(KeyboardInterrupt) as raised:
            run_until_call(last)
        files = [frame.filename for frame in traceback.extract_tb(raised.tb)]
        assert parity.register(CELL) in files
        assert not any(map(is_own_file, files))
        verdict = parity.compare(CELL, ["O1_draft"])
        assert verdict.fault is None
        assert "total += wave(a, i).sum()" in verdict.native_lines


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX timers")
@pytest.mark.parametrize(
    "cell", ["for i in range(10**12):\n    if i:\n        x = i", "while True:\n    if x:\n        x = 1"]
)
def test_an_interrupted_python_loop_has_a_line_to_show(notebook, cell):
    notebook.plain("x = 1")
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(10):
            with pytest.raises(KeyboardInterrupt) as raised:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
                notebook.run(cell, "O0")
            assert all((line or 0) > 0 for _, line in traceback.walk_tb(raised.tb))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
