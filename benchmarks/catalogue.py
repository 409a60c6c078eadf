"""The workloads: files of one plain cell, which sets the scene, and one marked cell, which is timed."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent / "workloads"
SUITES = ("cells", "kernels", "overhead")

# What a port must return, where that is not the target of the marked cell's last assignment.
RESULTS = {
    "binned_means": "means",
    "drawdown": "smooth",
    "edit_distance": "table",
    "escape_time": "counts",
    "heat": "u",
    "life": "board",
    "logistic_fit": "w",
    "oscillator": "path",
    "small_loop": "total",
}


@dataclass(frozen=True)
class Workload:
    name: str
    suite: str
    setup: str
    cell: str

    @property
    def result(self) -> str:
        """The expression that gives the workload's result once the marked cell has run."""
        if self.name in RESULTS:
            return RESULTS[self.name]
        last = ast.parse(self.cell).body[-1]
        if not isinstance(last, ast.Assign):
            raise ValueError(f"{self.name} does not end in an assignment, so RESULTS must name its result")
        return ast.unparse(last.targets[0])

    @property
    def can_gain(self) -> bool:
        return self.suite != "overhead" and not self.name.startswith("no_gain")


def read_workload(path: Path) -> Workload:
    parts = re.split(r"^# %%( graphjit)?[ \t]*\n", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
    if parts[1::2] != [None, " graphjit"]:
        raise ValueError(f"{path} must hold one `# %%` cell and then one `# %% graphjit` cell")
    return Workload(path.stem, path.parent.name, parts[2], parts[4])


WORKLOADS = {path.stem: read_workload(path) for suite in SUITES for path in sorted((FOLDER / suite).glob("*.py"))}
