import ast
import re
import textwrap
import threading

import numpy as np
import parity
import pytest

from graphmagic.executor.cells import CellRun, forget_cells
from graphmagic.executor.islands.tiers import COMPILER_THREAD
from graphmagic.executor.options import Options

_EXPECTATION = re.compile(r"# (native|numpy|folded|python)(?: \[([\w-]+)\])?$")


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
