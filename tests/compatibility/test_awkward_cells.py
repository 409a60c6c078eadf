"""Cells that a compiler could easily get wrong, and ones that this compiler once did."""

import pytest
from awkward_cells import CELLS, SETUP
from parity import SEPARATOR, compare

ARRAYS = """\
rng = np.random.default_rng(0)
a, k, square = rng.normal(size=20), 3, rng.normal(size=(300, 300))
fortran, large_fortran = np.asfortranarray(rng.normal(size=(9, 80))), np.asfortranarray(square)
"""


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_an_awkward_cell_gives_the_same_and_runs_where_it_should(cell):
    verdict = compare(cell.program, ["auto", "O1"])
    assert verdict.fault is None
    assert len(verdict.native_lines) >= cell.native_lines if cell.native_lines else not verdict.native_lines


def in_a_loop(statement):
    return compare(f"{SETUP}{ARRAYS}{SEPARATOR}for i in range(2):\n    {statement}\n", ["O2"])


@pytest.mark.parametrize(
    "statement",
    [
        "b = fortran.sum(0, keepdims=True)",
        "b = np.argmin(fortran, axis=0)",
        "b = fortran.max()",
        "b = large_fortran[::-1].sum(0)",
        "b = np.min((square[:1].T * 2).T.T.T)",
    ],
)
def test_reductions_of_fortran_arrays(statement):
    verdict = in_a_loop(statement)
    assert verdict.fault is None
    assert statement in verdict.native_lines


def test_fmin_keeps_numpys_signs_of_zero():
    assert in_a_loop("b = np.fmin(0.0 * square, -0.0 * square.T.copy())").fault is None


@pytest.mark.parametrize(
    "call",
    [
        "np.sin(x0=a)",
        "len(x0=a)",
        "abs(x=k)",
        "np.reshape(a, x1=(4, 5))",
        "np.astype(a, dtype=int)",
        "a.clip(a_min=0, a_max=1)",
        "a[0].dot(a)",
        "float('+-inf')",
    ],
)
def test_a_call_that_python_refuses_still_raises(call):
    verdict = in_a_loop(f"b = {call}")
    assert verdict.fault is None
    assert verdict.exceptions


@pytest.mark.parametrize("value", ["np.astype(np.complex128(k), np.float64)", "np.float32(np.complex64(k))", "~True"])
def test_code_that_never_runs_gives_no_warning(value):
    cell = f"for i in range(3):\n    k += i\n    if k < 0:\n        b = {value}\n"
    verdict = compare(f"{SETUP}{ARRAYS}{SEPARATOR}{cell}", ["O1"])
    assert verdict.fault is None
    assert "k += i" in verdict.native_lines


@pytest.mark.parametrize(
    "view",
    [
        "a[i : i + 1][::-1]",
        "np.flip(a[i : i + 1])",
        "a[i :: 2**28]",
        "(a * 1)[7 :: 2**28]",
        "mirrored[i]",
        "mirrored.T[:, i]",
        "mirrored[i][:]",
        "np.squeeze(mirrored[i : i + 1], 0)",
        "stepped[i, 0]",
        "singles[i]",
    ],
)
def test_the_stride_of_an_axis_of_length_one_chooses_numpys_loop(view):
    setup = (
        "a = rng.uniform(size=90)\nmirrored, stepped = a[:, None].copy()[:, ::-1], a.reshape(-1, 1, 1)[::2, :, ::-1]"
    )
    setup += "\nsingles, out = [a[i : i + 1][:: 1 if i < 20 else -1] for i in range(40)], np.zeros((40, 3))\n"
    body = [f"out[i, 0] = np.sinh({view})[0]", f"kept = {view}", "out[i, 1] = (lambda: np.cosh(kept))()[0]"]
    cell = "\n    ".join(["for i in range(40):", *body, "out[i, 2] = np.log1p(kept)[0] + i", "k += i"])
    verdict = compare(f"{SETUP}{ARRAYS}{setup}{SEPARATOR}{cell}\n", ["O1_draft"])
    assert verdict.fault is None
    assert "k += i" in verdict.native_lines


@pytest.mark.parametrize(
    "statement",
    [
        "z[:, i] *= z[:, i - 1]",
        "z[:3, i] *= z[:3, i - 1]",
        "z[i, ::2] *= z[i, 1::2]",
        "z[:, ::2] *= z[:, 1:2]",
        "z[i] *= z[i + 1]",
        "z[i] *= z[i + 9]",
        "z[:, i] *= z[:, i - 1] if i % 2 else 2j",
        "z[:, i] *= z[5, i + 1, ...]",
        "z[:, i] **= 2",
        "w = z[i, i, ...]; w *= z[i, 0]; w **= 2",
        "z[:, i] **= 2.0",
        "m[:, i] **= m[:, i + 1]",
        "m[:, ::2] **= m[:1, 1::2]",
        "w = m * 1.1; np.sinh(w[1:], out=w[:-1]); m[i] = w[i]",
    ],
)
def test_an_update_for_which_numpy_takes_a_scalar_loop(statement):
    setup = "m = rng.uniform(0.2, 1.2, (60, 40))\nz = m[:, :20] + 1j * m[:, 20:]\n"
    cell = f"for i in range(20):\n    {statement}\n    k += i\n"
    verdict = compare(f"{SETUP}{ARRAYS}{setup}{SEPARATOR}{cell}", ["O1_draft"])
    assert verdict.fault is None
    assert "k += i" in verdict.native_lines


@pytest.mark.parametrize(
    "value",
    [
        "z * z[order]",
        "z * z[order, ...]",
        "np.exp(-(square * 20) ** 2) * np.exp(1j * square.T.copy())",
        "0.1 * (z * 5e-324)",
        "square.astype(np.float16) * (z * 5e-324)",
        "(flags & flags) ** 2",
        "(flags & flags) << flags",
        "(flags & flags) // True",
    ],
)
def test_a_large_operand_that_numpy_reuses(value):
    setup = "z, order, flags = square + 1j * square.T.copy(), rng.permutation(300), np.ones(300_000, bool)\n"
    cell = f"for i in range(3):\n    k += i\n    if i == 2:\n        b = {value}\n"
    verdict = compare(f"{SETUP}{ARRAYS}{setup}{SEPARATOR}{cell}", ["O1_draft"])
    assert verdict.fault is None
    assert "k += i" in verdict.native_lines


def test_axes_that_would_multiply_in_steps_that_never_come():
    setup = "b, w = np.ones((3, 3, 3)), np.ones((3,) * 7)\n"
    cell = "for i in range(3):\n    k += i\n    for j in range(k - 9):\n        b = b.dot(w)\n"
    verdict = compare(f"{SETUP}{ARRAYS}{setup}{SEPARATOR}{cell}", ["O1_draft"])
    assert verdict.fault is None
    assert "k += i" in verdict.native_lines
