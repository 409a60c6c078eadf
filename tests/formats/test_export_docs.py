import subprocess
import sys
from pathlib import Path

from graphmagic.formats.table import ELEMENTWISE, REDUCTIONS

PAGE = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")


def test_the_page_lists_the_table():
    assert [name for name in (*ELEMENTWISE, *REDUCTIONS) if f"`{name}`" not in PAGE] == []


def test_the_example_runs(tmp_path):
    (tmp_path / "example.py").write_text(PAGE.partition("```python\n")[2].partition("```")[0])
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)
    assert {each.name for each in tmp_path.iterdir()} >= {"doubling.mindir", "standardise.onnx"}
