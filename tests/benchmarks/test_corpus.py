"""The corpus runner, driven from its command line on tiny notebooks."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
IS_COMPILED = "'graphmagic' in get_ipython().extension_manager.loaded"


def run_corpus(*arguments):
    command = [sys.executable, "-m", "benchmarks.corpus", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def corpus(tmp_path):
    """Return a function that makes a corpus of one notebook, and returns the arguments that run it."""

    def make(cells, **entry):
        clone = tmp_path / "someone+lessons"
        clone.mkdir()
        document = {"cells": [{"cell_type": "code", "source": source} for source in cells]}
        (clone / "tiny.ipynb").write_text(json.dumps(document))
        git = ["git", "-C", clone, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", "Start"], check=True)
        commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        manifest = tmp_path / "manifest.json"
        manifest.write_text(json.dumps([{"repo": "someone/lessons", "commit": commit, "path": "tiny.ipynb"} | entry]))
        return tmp_path, "--manifest", manifest, "--out", tmp_path / "out.json"

    return make


def saved_rows(folder):
    return {row["cell"]: row for row in json.loads((folder / "out.json").read_text())["rows"]}


def test_an_agreeing_notebook_passes_and_can_be_summarised_again(corpus, tmp_path):
    cells = [
        "%matplotlib inline\nimport numpy as np\nx = np.random.rand(SIZE) + np.random.default_rng().random()",
        "skipped",
        "%timeit x",
        "total = 0.0\nfor value in x:\n    total += value\nprint(total, object())",
        "1 / 0",
        "past_the_end",
    ]
    done = run_corpus(*corpus(cells, skip=[1], stop=5, replace={"SIZE": "50"}), "--rounds", 1, "--level", "O1")
    assert done.returncode == 0, done.stdout + done.stderr
    rows = saved_rows(tmp_path)
    assert {cell: bool(row["plain_error"]) for cell, row in rows.items()} == {0: False, 3: False, 4: True}
    assert rows[3]["report"]["decisions"]
    assert run_corpus("--saved", tmp_path / "out.json").stdout == done.stdout


def test_a_difference_of_one_bit_is_found_and_an_unstable_value_is_not_one(corpus, tmp_path):
    cells = [
        "import os\nimport numpy as np\nimport pandas as pd\nnoise = os.urandom(8).hex()",
        f"x = np.nextafter(1.0, 2.0) if {IS_COMPILED} else np.float64(1.0)",
        "class Box: pass\nbox = Box()\nbox.items = {'key': [np.array([0.0, x])]}\n"
        "frame = pd.DataFrame({'name': ['a'], 'value': [x]})\nprint(x)",
        "long = [0.0] * 5000\nlong[1234] = float(x)",
    ]
    done = run_corpus(*corpus(cells), "--rounds", 2)
    assert done.returncode == 1
    assert "tiny.ipynb, cell 1, x: " in done.stdout
    rows = saved_rows(tmp_path)
    assert (rows[0]["differences"], rows[0]["unstable"]) == ({}, ["noise"])
    assert rows[2]["differences"].keys() == {"x", "box", "frame", "<output>"}
    assert "long" in rows[3]["differences"]


def test_a_crash_fails_the_run(corpus):
    done = run_corpus(*corpus([f"import os\nif {IS_COMPILED}:\n    os._exit(3)"]))
    assert done.returncode == 1
    assert "the compiled run exited with status 3" in done.stdout


def test_a_wrong_commit_is_explained(corpus):
    done = run_corpus(*corpus(["x = 1"], commit="0" * 40))
    assert done.returncode == 1
    assert f"Check out {'0' * 40} of https://github.com/someone/lessons" in done.stderr


def test_every_missing_clone_is_named(tmp_path):
    done = run_corpus(tmp_path)
    assert done.returncode == 1
    for entry in json.loads((ROOT / "benchmarks" / "corpus" / "manifest.json").read_text(encoding="utf-8")):
        folder = tmp_path.resolve() / entry["repo"].replace("/", "+")
        assert f"{entry['repo']} into {folder} and check out {entry['commit']}" in done.stderr


def test_the_figures_of_a_summary(tmp_path):
    seconds = [(1.0, 0.125), (1.0, 2.0), (0.1, 0.124), (0.002, 0.003), (0.002, 0.019)]
    empty = {"plain_error": None, "compiled_error": None, "differences": {}, "unstable": [], "report": None}
    rows = [
        {"notebook": "tiny", "cell": cell, "plain": {"wall": plain}, "compiled": {"wall": compiled}} | empty
        for cell, (plain, compiled) in enumerate(seconds)
    ]
    saved = tmp_path / "saved.json"
    saved.write_text(json.dumps({"package": "graphmagic", "level": "auto", "rounds": 1, "rows": rows}))
    _, slowed, totals = run_corpus("--saved", saved).stdout.split("\n\n")
    assert [line.split()[-1] for line in slowed.splitlines()[1:]] == ["1", "4"]
    assert "2, geometric mean gain 2.00x" in totals
    assert "under 200 ms): 3, median extra 17.00 ms" in totals
    assert "under 10 ms): 2, median extra 9.00 ms" in totals
