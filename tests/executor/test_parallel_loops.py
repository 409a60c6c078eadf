"""Loops whose steps are independent run on several threads, and no other loop does."""

import pytest

from graphmagic.executor import parallel_loops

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
    monkeypatch.setattr(parallel_loops, "SHARE_SECONDS", 1e-5)
    monkeypatch.setattr(parallel_loops, "WORTH_SHARING", 0)
    kept, batch = [], parallel_loops.ParallelRun._batch

    def watched(self, size, count, pool):
        is_kept = batch(self, size, count, pool)
        kept.extend([is_kept] if pool else [])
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
        ("for i in range(60):", "out[i, j] = out[j, i] + orbit(cs[j])"),
    ],
)
def test_dependent_steps_stay_on_one_thread(same, batches, header, statement):
    cell = f"{header}  # native\n    for j in range(60):\n        {statement}"
    same(SETUP.replace("300", "60") + "total, alias = 0, out[::-1]", cell)
    assert not batches
