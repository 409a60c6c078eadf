"""A notebook's plain and compiled runs, taken in turn and reduced to one row for each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.corpus.manifest import Notebook
from benchmarks.corpus.run import CellRun, Crash, Job, run_in_new_process

CLOCKS = ("wall", "cpu")


@dataclass
class Row:
    notebook: str
    cell: int
    plain: dict[str, float]  # The best seconds of the rounds, by clock.
    compiled: dict[str, float]
    plain_error: str | None
    compiled_error: str | None
    differences: dict[str, list[str | None]]  # By name, the plain description and a compiled one.
    unstable: list[str]  # The names on which plain runs disagree, which therefore cannot differ.
    report: dict[str, Any] | None  # From the fastest compiled run.


def disagreements(reference: CellRun, runs: Sequence[CellRun]) -> dict[str, list[str | None]]:
    return {
        name: [reference.state.get(name), run.state.get(name)]
        for run in runs
        for name in sorted(reference.state | run.state)
        if reference.state.get(name) != run.state.get(name)
    }


def best_seconds(runs: Sequence[CellRun]) -> dict[str, float]:
    return {clock: min(run.seconds[clock] for run in runs) for clock in CLOCKS}


def cell_row(notebook: str, plain: Sequence[CellRun], compiled: Sequence[CellRun]) -> Row:
    reference = plain[0]
    unstable = disagreements(reference, plain)
    return Row(
        notebook=notebook,
        cell=reference.number,
        plain=best_seconds(plain),
        compiled=best_seconds(compiled),
        plain_error=reference.error,
        compiled_error=next((run.error for run in compiled if run.error), None),
        differences={name: pair for name, pair in disagreements(reference, compiled).items() if name not in unstable},
        unstable=sorted(unstable),
        report=min(compiled, key=lambda run: run.seconds["wall"]).report,
    )


def compare(notebook: Notebook, clones: Path, rounds: int, level: str) -> list[Row]:
    """Alternate the two kinds of run, so that a busy spell of the machine falls on both."""
    folder, cells = str(notebook.file(clones).parent), notebook.cells(clones)
    runs: dict[str, list[list[CellRun]]] = {"plain": [], "compiled": []}
    for _ in range(rounds):
        for kind, job_level in (("plain", None), ("compiled", level)):
            try:
                runs[kind].append(run_in_new_process(Job(folder, notebook.setup, cells, job_level)))
            except Crash as crash:
                raise Crash(f"the {kind} run {crash}") from None
    plain, compiled = (zip(*runs[kind], strict=True) for kind in ("plain", "compiled"))
    return [cell_row(notebook.name, *cell_runs) for cell_runs in zip(plain, compiled, strict=True)]
