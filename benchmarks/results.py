"""The samples of every workload and engine, their medians, and the JSON file that keeps them."""

import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from statistics import median

from benchmarks.measurement import Sample
from benchmarks.parity import differing_names


def describe_machine() -> str:
    linux = platform.system() == "Linux"
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) if linux else []
    cores = len(os.sched_getaffinity(0)) if linux else os.cpu_count()
    processor = models[0] if models else platform.machine()
    software = f"Python {platform.python_version()}, NumPy {metadata.version('numpy')}"
    return f"{processor}, {cores} cores, {platform.system()}, {software}"


@dataclass
class Results:
    machine: str
    flags: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)  # By workload, then by engine.

    @classmethod
    def read(cls, path: Path) -> "Results":
        results = cls(**json.loads(path.read_text(encoding="utf-8")))
        for engines in results.samples.values():
            engines.update({engine: [Sample(**fields) for fields in saved] for engine, saved in engines.items()})  # type: ignore[arg-type]
        return results

    def write(self, path: Path) -> None:
        draft = path.with_name(path.name + ".draft")  # An interrupted run must not cost the earlier samples.
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n", encoding="utf-8")
        draft.replace(path)

    def of(self, workload: str, engine: str) -> list[Sample]:
        return self.samples.get(workload, {}).get(engine, [])

    def problem(self, workload: str, engine: str) -> Sample | None:
        return next((sample for sample in self.of(workload, engine) if sample.status != "ok"), None)

    def median(self, workload: str, engine: str, figure: str) -> float | None:
        values = [getattr(sample, figure) for sample in self.of(workload, engine)]
        return median(values) if values and None not in values else None

    def speed_up(self, workload: str, engine: str, figure: str, baseline: str = "numpy") -> float | None:
        """How many times as fast as the baseline. After a refusal, the user is left with plain NumPy's speed."""

        def seconds(engine: str) -> float | None:
            problem = self.problem(workload, engine)
            return self.median(workload, "numpy" if problem and problem.status == "refused" else engine, figure)

        ours, theirs = seconds(engine), seconds(baseline)
        return theirs / ours if ours and theirs else None

    def inexact_names(self, workload: str) -> list[str] | None:
        """Return what graphmagic left different from plain NumPy in any process, or None if nothing was compared."""
        pairs = [
            pair
            for plain in self.of(workload, "numpy")[:1]
            for ours in self.of(workload, "graphmagic")
            for pair in zip(plain.fingerprints, ours.fingerprints, strict=False)
        ]
        return sorted(set().union(*(differing_names(*pair) for pair in pairs))) if pairs else None
