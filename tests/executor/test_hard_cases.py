"""Cells of the kinds that other compilers have got wrong."""

import re
import sys
from pathlib import Path

import parity
import pytest

CASES = sorted((Path(__file__).parent / "cases").glob("*.txt"))


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case_is_the_same_and_reaches_native_code(path):
    if path.stem == "interrupt_loop" and (3, 13) <= sys.version_info < (3, 13, 1):
        pytest.skip("this Python lets an interrupt in `while` escape its `try`")
    parts = re.split(r"^# %%( graphjit)?\n", path.read_text(), flags=re.M)
    cells = [code if marked else parity.PLAIN + code for marked, code in zip(parts[1::2], parts[2::2], strict=True)]
    verdict = parity.compare(parity.SEPARATOR.join(cells), levels=("auto", "O2"))
    assert verdict.fault is None
    assert verdict.native_lines
