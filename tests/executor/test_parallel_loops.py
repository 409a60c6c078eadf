"""Loops whose steps are independent run on several threads, and no other loop does."""

import pytest

from graphmagic.executor.islands import parallel_loops
from graphmagic.native.codegen import kernels

SETUP = """
def orbit(c):
    x = n = 0
    while n < 300 and abs(x) < 2:
        x, n = x * x + c, n + 1
    return n
out, cs = np.zeros((200, 60)), np.linspace(-2, 0.3, 60)
"""


@pytest.fixture
def batches(monkeypatch):
    """Whether each batch that was shared out between threads was kept."""
    monkeypatch.setenv("GRAPHMAGIC_NUM_THREADS", "3")
    monkeypatch.setattr(parallel_loops, "BATCH_SECONDS", 4e-4)
    monkeypatch.setattr(parallel_loops, "SHORTEST_SHARE", 1e-6)
    monkeypatch.setattr(parallel_loops, "SAVING_A_BYTE", 0)
    monkeypatch.setattr(parallel_loops, "WORTH_SHARING", 0)
    kept, batch = [], parallel_loops.ParallelRun._batch

    def watched(self, sizes, helpers):
        is_kept = batch(self, sizes, helpers)
        kept.extend([is_kept] if helpers else [])
        return is_kept

    monkeypatch.setattr(parallel_loops.ParallelRun, "_batch", watched)
    return kept


def test_independent_rows_are_shared_out_and_leave_the_last_values(same, batches):
    same(
        SETUP,
        """
        for i in range(len(out)):  # native
            for j in range(60):
                out[i, j] = out[i, j] + orbit(cs[j] + i * 1e-4)
            if i % 70 == 1:
                marked = i
        """,
    )
    assert batches
    assert all(batches)


def test_step_that_raises_undoes_the_later_ones(same, batches):
    same(
        SETUP,
        """
        for i in range(len(out)):  # native
            for j in range(60):
                out[i, j] = out[i, j] + orbit(cs[j]) + 1 // (i - 150)
        """,
        raises="ZeroDivisionError",
    )
    assert False in batches


@pytest.mark.parametrize(
    ("header", "statement"),
    [
        ("for i in range(200):", "out[i, j] = out[i - 1, j] + orbit(cs[j])"),
        ("for i in range(200):", "out[i, j] = total = total + orbit(cs[j])"),
        ("for i in range(200):", "out[i // 2, j] = out[i // 2, j] + orbit(cs[j])"),
        ("for i in range(-200, 200):", "out[i, j] = out[i, j] * 2 + orbit(cs[j])"),
        ("for i in range(200):", "out[i, j] = alias[i, j] + orbit(cs[j])"),
        ("for i in range(200):", "out[i, j] = pair[0][i, j] + orbit(cs[j])"),
        ("for i in range(60):", "out[i, j] = out[j, i] + orbit(cs[j])"),
    ],
)
def test_dependent_steps_stay_on_one_thread(same, batches, header, statement):
    cell = f"{header}  # native\n    for j in range(60):\n        {statement}"
    same(SETUP.replace("300", "60") + "total, alias = 0, out[::-1]; pair = alias, 1", cell)
    assert not batches


ARRAYS = "a, out = rng.random((400, 90)), np.zeros((400, 90)); picks = rng.integers(0, 90, 400)"


@pytest.mark.parametrize(
    "body",
    [
        "for j in range(90):\n        out[i, j] = np.sum(a[j, :j] * out[i, :j]) / 90 + a[i] @ a[j]",
        "for j in range(80):\n        patch = a[j : j + 9, j : j + 9]\n        out[i, j] = (patch - 1).std()",
        "d = np.exp(a[i] - a[:90])\n    d -= a[i]\n    out[i] = d.sum(axis=0)\n    same_array = a",
        "row = np.zeros(90)\n    for j in range(400):\n        row[picks[j]] += a[j, 0]\n    out[i] = row",
    ],
    ids=["sums and products", "views", "temporaries", "an array of its own"],
)
def test_steps_that_launch_kernels_are_shared_out(same, batches, body, monkeypatch):
    monkeypatch.setattr(kernels, "MOST_WORK_IN_A_SHARE", 2**40)  # The cost of `exp` is timed, so it varies.
    same(ARRAYS, f"for i in range(400):  # native\n    {body}")
    assert batches
    assert all(batches)


def test_shares_leave_reference_counts_as_they_were(same, batches):
    same(
        ARRAYS + "; import sys; count = lambda: eval('sys.getrefcount(a)')",
        """
        for i in range(400):  # native
            for j in range(2000):
                row = a[j % 400]
                out[i, j % 90] = row[3]
        references = count(), row.base is a
        """,
    )
    assert batches


@pytest.mark.parametrize(
    "statement",
    [
        "out[i, j] = np.dot(a[j, : 1 + (i < 300)], a[i, : 1 + (i < 300)])",
        "shorter = a[j, : 1 + (i * j) % 89 * (i > 300)] * 2\n        out[i, j] = shorter[0]",
        "out[i, j] = (a[j] / (i - 300)).sum()",
    ],
    ids=["a call to NumPy", "ever other sizes", "a warning"],
)
def test_step_that_needs_the_interpreter_ends_the_sharing(same, batches, statement):
    same(ARRAYS, f"for i in range(400):  # native\n    for j in range(90):\n        {statement}")
    assert batches


def test_view_of_a_shared_array_is_not_a_step_s_own(same, batches):
    same(ARRAYS, "for i in range(400):  # native\n    row = a[0]\n    row += a[i]\n    out[i] = row")
    assert not batches
