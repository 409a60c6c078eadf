import ast
import logging
import os
import re
import signal
import textwrap
import threading

import numpy as np
import parity
import pytest

from graphmagic.executor.cells import CellRun, forget_cells
from graphmagic.executor.islands.tiers import COMPILER_THREAD
from graphmagic.executor.options import Options
from graphmagic.executor.tuning import policy
from graphmagic.report import timing

_EXPECTATION = re.compile(r"# (native|numpy|folded|python)(?: \[([\w-]+)\])?$")


class _Bugs(logging.Handler):
    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHMAGIC_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def hears_interrupts():
    """A background job starts with SIGINT ignored, and the tests that send it to an endless loop would hang."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def no_races(monkeypatch):
    """Where code runs must not depend on how busy the machine is. A test of races sets its own first verdict."""
    monkeypatch.setattr(policy, "FIRST_VERDICT", 1e6)


@pytest.fixture(autouse=True)
def no_marks_by_time(monkeypatch):
    """A wait for a core would look like work in Python, which changes a line's mark in the report."""
    monkeypatch.setattr(timing, "MOSTLY", 1e9)
    monkeypatch.setattr(timing, "LONGEST_FOLDED", 1e6)


@pytest.fixture(autouse=True)
def compiler_bugs():
    """A bug in the compiler is only a fallback for users. Here it fails the test, unless the test clears the list."""
    logger, handler = logging.getLogger("graphmagic"), _Bugs()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    yield handler.errors
    logger.removeHandler(handler)
    if handler.errors:
        raise handler.errors[0]


@pytest.fixture(autouse=True)
def fresh_cells():
    forget_cells()
    for thread in threading.enumerate():  # An earlier test may have left its code to be optimised.
        if thread.name == COMPILER_THREAD:
            thread.join()


class Notebook:
    def __init__(self):
        self.names = {"__name__": "__main__", "np": np, "rng": np.random.default_rng(0)}
        self.trace = None

    def __getitem__(self, name):
        return self.names[name]

    def plain(self, text):
        parity.run_cell(textwrap.dedent(text), self.names, None)

    def run(self, text, level="O2", **options):
        text = textwrap.dedent(text).lstrip("\n")
        cell = CellRun(text, ast.parse(text), self.names, Options(level, **options))
        try:
            for statement in cell.tree.body:
                exec(compile(ast.Module([statement], []), parity.register(text), "exec"), self.names)
        finally:
            self.trace = cell.finish()
        return self.trace

    def step(self, start):
        (step,) = [step for step in self.trace.steps.values() if step.span.text.startswith(start)]
        return step


@pytest.fixture
def notebook():
    return Notebook()


@pytest.fixture
def same():
    """Check that a cell does what plain Python does at every level, and return its trace at O2.

    A line that ends in a decision, as in `# native` or `# python [unknown-call]`, must have run that way at O2.
    """

    def check(setup, cell, raises=None):
        setup = "import math\nimport numpy as np\nrng = np.random.default_rng(0)\n" + textwrap.dedent(setup)
        program = f"{parity.PLAIN}{setup}\n{parity.SEPARATOR}{textwrap.dedent(cell)}"
        verdict = parity.compare(program)
        assert verdict.fault is None
        assert [name for name, *_ in verdict.exceptions] == ([raises] if raises else [])
        trace = parity.latest.trace
        for text in program.split("\n"):
            if expectation := _EXPECTATION.search(text):
                steps = [step for step in trace.steps.values() if step.span.source.line(step.span.line) == text]
                reasons = {each.reason.id for step in steps for each in [*step.fallbacks.values(), step.note] if each}
                assert {step.decision for step in steps} == {expectation[1]}, (text, reasons)
                assert expectation[2] in {None, *reasons}, (text, reasons)
        return trace

    return check


@pytest.fixture
def assert_current():
    """Compare text with a file. `UPDATE_SNAPSHOTS=1 pytest` writes the files instead."""

    def check(path, text):
        if os.environ.get("UPDATE_SNAPSHOTS"):
            path.write_text(text, encoding="utf-8")
        stored = path.read_text(encoding="utf-8")
        assert text == stored, f"{path.name} is out of date: run this test with UPDATE_SNAPSHOTS=1"

    return check
