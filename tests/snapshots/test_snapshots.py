"""The graph and the kernels of a few cells, as `--ir` shows them."""

from pathlib import Path

import pytest

from graphmagic.report import Report

SETUP = "u, x, at, n = rng.random((40, 50)), rng.random(500), rng.integers(0, 500, 90), 30"
CELLS = {
    "distance": "d = np.sqrt(np.exp(x) * 2 + 1)",
    "stencil": "for step in range(n):\n    u[1:-1] += 0.2 * (u[2:] + u[:-2] - 2 * u[1:-1])",
    "softmax": "e = np.exp(u - u.max(axis=1, keepdims=True))\np = e / e.sum(axis=1, keepdims=True)",
    "windows": "flux = (u * u)[1:] - np.roll(u, 1, axis=1)[:-1]\ntotal = (x[at] ** 2).sum()",
    "scalars": "total = 0\nfor i in range(n):\n    if x[i] > 0.5:\n        total += x[i]\n    print(end='')",
}


@pytest.mark.parametrize("name", CELLS)
def test_the_printed_ir(notebook, assert_current, name):
    notebook.plain(SETUP)
    report = Report(notebook.run(CELLS[name], "O1", keeps_graph=True), ir=True)
    assert report.units
    assert_current(Path(__file__).parent / f"{name}.txt", "\n".join([*report.ir_lines(), ""]))
    assert report.ir_lines()[-1].strip() in report.to_text(200)
    assert ("vector loop" in report.to_html()) is (name != "scalars")
