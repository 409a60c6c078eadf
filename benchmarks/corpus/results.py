"""What a pass over the corpus measured, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.corpus.comparison import Row


@dataclass
class Results:
    package: str  # The folder of the graphmagic that was measured.
    level: str
    rounds: int
    rows: list[Row] = field(default_factory=list)
    crashes: dict[str, str] = field(default_factory=dict)  # By notebook.

    @property
    def has_failed(self) -> bool:
        return bool(self.crashes) or any(row.differences for row in self.rows)

    @classmethod
    def read(cls, path: Path) -> Self:
        results = cls(**json.loads(path.read_text(encoding="utf-8")))
        results.rows = [Row(**fields) for fields in results.rows]
        return results

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1), encoding="utf-8")
