"""`%%graphjit` in an ordinary ipykernel, driven by nbclient."""

import json
from pathlib import Path

import nbclient
import pytest

CELLS = Path(__file__).parents[2] / "benchmarks" / "workloads" / "cells"
# Each has the name of its result, and where its lines must run, counting the magic as line 1.
WORKLOADS = {
    "escape_time": ("counts", dict.fromkeys(range(2, 13), "native")),
    "edit_distance": ("table", dict.fromkeys(range(5, 9), "native")),
    "drawdown": ("smooth", dict.fromkeys(range(4, 9), "native")),
    "heat": ("u", {2: "native", 3: "native"}),
    "mixed_libraries": ("energy", {2: "native", 4: "python", 5: "native"}),
}


@pytest.fixture(scope="module")
def outputs(notebook_of, private_jupyter):
    """Run every workload without the magic and with it, all in one notebook."""
    cells, places = ["%load_ext graphmagic\nimport json, graphmagic"], {}
    for name, (result, _) in WORKLOADS.items():
        setup, cell = (CELLS / f"{name}.py").read_text(encoding="utf-8").split("# %% graphjit")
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
    decisions, expected = {line["line"]: line["decision"] for line in lines}, WORKLOADS[name][1]
    assert is_same
    assert {number: decisions[number] for number in expected} == expected
    assert "native" in shown[-1].data["text/html"]
    assert "native" in shown[-1].data["text/plain"]
