"""The samples of one cell, taken in new processes with the engines in turn, and the figures that follow from them."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.catalogue import read_workload
from benchmarks.corpus.run import PROJECT_ROOT, Crash, run_python
from benchmarks.everyday.engines import ENGINES
from benchmarks.measurement import Sample
from benchmarks.parity import differing_names

# PYTHONPATH may name another checkout to measure. Only its graphmagic is wanted, not its benchmarks.
START_WORKER = f"""
import sys
sys.path.insert(0, {str(PROJECT_ROOT)!r})
import benchmarks
del sys.path[0]
from benchmarks.everyday.worker import main
main(*sys.argv[1:])
"""


@dataclass
class Timings:
    samples: dict[str, list[Sample]]  # By engine.

    def best(self, engine: str, figure: str) -> float | None:
        """Return the least seconds of the `first` or the `warm` run, or None if a process gave none."""
        values = [getattr(sample, figure) for sample in self.samples.get(engine, [])]
        return min(values) if values and None not in values else None

    def gain(self, engine: str, figure: str) -> float | None:
        plain, ours = self.best("plain", figure), self.best(engine, figure)
        return plain / ours if plain and ours else None

    def problem(self, engine: str) -> Sample | None:
        return next((sample for sample in self.samples.get(engine, []) if sample.status != "ok"), None)

    def has_fault(self) -> bool:
        return any(sample.status in ("wrong", "failed") for taken in self.samples.values() for sample in taken)


def sample_in_new_process(cell_file: Path, engine: str, repeats: int) -> Sample:
    with tempfile.TemporaryDirectory() as scratch:
        answer = Path(scratch, "sample.json")
        try:
            run_python(["-c", START_WORKER, str(cell_file), engine, str(repeats), str(answer)], Path(scratch))
        except Crash as crash:
            cause, *trace = str(crash).splitlines()
            return Sample("failed", ". ".join([cause, *trace[-1:]]))
        if not answer.exists():
            return Sample("failed", "exited before the last run")
        return Sample(**json.loads(answer.read_text(encoding="utf-8")))


def mark_if_different(sample: Sample, plain: Sample) -> None:
    # A peer or a failed process leaves no fingerprints.
    pairs = zip(plain.fingerprints, sample.fingerprints, strict=False)
    if names := sorted({name for pair in pairs for name in differing_names(*pair)}):
        sample.status, sample.detail = "wrong", f"differs in {', '.join(names)}"


def time_cell(cell_file: Path, engines: list[str], rounds: int, repeats: int) -> Timings:
    """`engines` must start with `plain`. Its later rounds are compared too, which exposes an unseeded cell."""
    workload = read_workload(cell_file)
    samples: dict[str, list[Sample]] = {engine: [] for engine in engines if ENGINES[engine].applies_to(workload)}
    for _ in range(rounds):
        for engine, taken in samples.items():
            if not taken or taken[-1].status not in ("refused", "failed"):
                taken.append(sample_in_new_process(cell_file, engine, repeats))
                mark_if_different(taken[-1], samples["plain"][0])
    return Timings(samples)
