"""An edited module takes effect under `%autoreload 2`, and is compiled again."""

import os
import sys

import pytest

import graphmagic

MODULE = """{head}
from graphmagic import jit

def plain(a):
    total = 0.0
    for x in a:
        total += x * {factor}
    return total

@jit(jit_level="O1")
def fast(a):
    total = 0.0
    for x in a:
        total += x * {factor}
    return total

wrapped = jit(plain, "O1")

class Model:
    @jit(jit_level="O1")
    def total(self, a):
        total = 0.0
        for x in a:
            total += x * {factor}
        return total
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(factor, head=""):
        (file := tmp_path / "edited.py").write_text(MODULE.format(factor=factor, head=head))
        os.utime(file, (2e9 + 10 * factor,) * 2)

    yield write
    del sys.modules["edited"]


@pytest.mark.parametrize("function", ["plain", "fast", "edited.fast", "wrapped", "model.total"])
def test_the_new_body_runs_natively(shell, write, function):
    write(1)
    shell("%load_ext autoreload\n%autoreload 2")
    shell("import edited\nfrom edited import plain, fast, wrapped\nmodel, ones = edited.Model(), np.ones(100)")
    shell("%graphjit on --level O1")
    for factor, head in (1, ""), (2, ""), (3, "LIMIT = 5\n\n"), (4, "LIMIT = 5\n\n"):
        write(factor, head)
        assert shell(f"x = [{function}(ones) for _ in range(30)][-1]\ny = {function}(ones)").error is None
        assert (shell.names["x"], shell.names["y"]) == (100 * factor,) * 2
        lines = [line for each in graphmagic.last_report().to_dict()["functions"] for line in each["lines"]]
        assert {line["decision"] for line in lines if f"x * {factor}" in line["source"]} == {"native"}
