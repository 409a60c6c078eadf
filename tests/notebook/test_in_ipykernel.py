"""`%%graphjit` in an ordinary ipykernel, driven by nbclient."""

import json

import nbclient
import pytest

# Each has its set-up, the cell, the name of its result, and where its lines must run, counting the magic as line 1.
WORKLOADS = {
    "escape_time": (
        """
size = 80
counts = np.zeros((size, size), dtype=np.int64)
""",
        """
for row in range(size):
    for col in range(size):
        cr, ci = 3 * col / size - 2, 3 * row / size - 1.5
        x = y = 0.0
        n = 0
        while n < 100:
            if x * x + y * y > 4:
                break
            x, y = x * x - y * y + cr, 2 * x * y + ci
            n += 1
        counts[row, col] = n
""",
        "counts",
        dict.fromkeys(range(2, 13), "native"),
    ),
    "edit_distance": (
        """
left, right = np.random.default_rng(0).integers(0, 4, (2, 200))
""",
        """
table = np.zeros((len(left) + 1, len(right) + 1), dtype=np.int64)
table[:, 0] = np.arange(len(left) + 1)
table[0, :] = np.arange(len(right) + 1)
for i in range(1, len(left) + 1):
    for j in range(1, len(right) + 1):
        cost = 0 if left[i - 1] == right[j - 1] else 1
        table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
distance = table[-1, -1]
""",
        "table",
        dict.fromkeys(range(5, 9), "native"),
    ),
    "drawdown": (
        """
prices = 100 + np.random.default_rng(0).normal(0, 0.01, 50_000).cumsum()
""",
        """
smooth = np.empty_like(prices)
level, peak, worst = 100, 0, 0
for i, price in enumerate(prices):
    level = 0.99 * level + 0.01 * price
    peak = max(peak, level)
    worst = max(worst, (peak - level) / peak)
    smooth[i] = level
""",
        "smooth",
        dict.fromkeys(range(4, 9), "native"),
    ),
    "heat": (
        """
u = np.random.default_rng(0).random((200, 200))
""",
        """
for step in range(100):
    u[1:-1, 1:-1] += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
""",
        "u",
        {2: "native", 3: "native"},
    ),
    "mixed_libraries": (
        """
from scipy import ndimage
x, y = np.random.default_rng(0).normal(size=(2, 300_000))
""",
        """
r = np.sqrt(x * x + y * y + 0.5 * x * y)
print("points:", len(r))
gate = ndimage.uniform_filter1d(r, 5)
energy = ((gate * x - y) ** 2 + (gate * y + x) ** 2 - 0.1 * r * gate).sum()
""",
        "energy",
        {2: "native", 4: "python", 5: "native"},
    ),
}


@pytest.fixture(scope="module")
def outputs(notebook_of, private_jupyter):
    """Run every workload without the magic and with it, all in one notebook."""
    cells, places = ["%load_ext graphmagic\nimport json, graphmagic, numpy as np"], {}
    for name, (setup, cell, result, _) in WORKLOADS.items():
        findings = f"[expected.tobytes() == {result}.tobytes(), graphmagic.last_report().to_dict()['lines']]"
        cells += [f"{setup}{cell}expected = {result}", setup, f"%%graphjit --level O2{cell}"]
        cells.append(f"print(json.dumps({findings}))")
        places[name] = slice(len(cells) - 2, len(cells))
    notebook = nbclient.NotebookClient(notebook_of(*cells), timeout=120).execute()
    return {name: [cell.outputs for cell in notebook.cells[place]] for name, place in places.items()}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_runs_natively_with_the_same_bits(outputs, name):
    shown, (printed,) = outputs[name]
    is_same, lines = json.loads(printed.text)
    decisions, expected = {line["line"]: line["decision"] for line in lines}, WORKLOADS[name][3]
    assert is_same
    assert {number: decisions[number] for number in expected} == expected
    assert "native" in shown[-1].data["text/html"]
    assert "native" in shown[-1].data["text/plain"]
