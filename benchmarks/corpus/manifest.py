"""Which notebooks the corpus holds, where their clones are, and which of their cells run."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_MANIFEST = Path(__file__).with_name("manifest.json")

# %timeit fills a fixed time whatever the speed. The rest would reach the network or the shell.
SKIPPED_CELL = re.compile(
    r"%timeit|%prun|%%bash|(pip|conda) install|^ +![a-z]|urllib|fetch_\w+\(|^[^#\n]*['\"]https?://", re.MULTILINE
)
DROPPED_LINE = re.compile(r"^(!|%matplotlib|%config|%load_ext).*$", re.MULTILINE)
SEEDED_GENERATORS = {"default_rng()": "default_rng(0)"}


@dataclass(frozen=True)
class Notebook:
    """One entry of the manifest. Code cells are numbered from 0."""

    repo: str
    commit: str
    path: str
    skip: list[int] = field(default_factory=list)
    stop: int | None = None  # The first cell that does not run.
    replace: dict[str, str] = field(default_factory=dict)  # Applied to the text of every cell.
    setup: str = ""  # Runs first, untimed, in the notebook's folder and outside its namespace.

    @property
    def name(self) -> str:
        return f"{self.repo}/{self.path}"

    def clone(self, clones: Path) -> Path:
        return clones / self.repo.replace("/", "+")

    def file(self, clones: Path) -> Path:
        return self.clone(clones) / self.path

    def cells(self, clones: Path) -> list[tuple[int, str]]:
        """Return the number and the source of each cell that runs."""
        document = json.loads(self.file(clones).read_text(encoding="utf-8"))
        sources = ["".join(cell["source"]) for cell in document["cells"] if cell["cell_type"] == "code"]
        for old, new in (SEEDED_GENERATORS | self.replace).items():
            sources = [source.replace(old, new) for source in sources]
        return [
            (number, kept)
            for number, source in enumerate(sources[: self.stop])
            if number not in self.skip and not SKIPPED_CELL.search(source)
            if (kept := DROPPED_LINE.sub("", source)).strip()
        ]


def read_manifest(path: Path) -> list[Notebook]:
    return [Notebook(**entry) for entry in json.loads(path.read_text(encoding="utf-8"))]


def checked_out_commit(clone: Path) -> str | None:
    if not (clone / ".git").exists():  # Or git would answer for a repository further up.
        return None
    answer = subprocess.run(["git", "-C", clone, "rev-parse", "HEAD"], capture_output=True, text=True)
    return None if answer.returncode else answer.stdout.strip()


def clone_problem(notebook: Notebook, clones: Path) -> str | None:
    """Say what must be done before the notebook can run, or return None."""
    clone = notebook.clone(clones)
    found = checked_out_commit(clone)
    if found is None:
        return f"Clone https://github.com/{notebook.repo} into {clone} and check out {notebook.commit}."
    if found != notebook.commit:
        return f"{clone} is at {found}. Check out {notebook.commit} of https://github.com/{notebook.repo} there."
    if not notebook.file(clones).is_file():
        return f"{notebook.file(clones)} is missing. Restore it from {notebook.commit} of {notebook.repo}."
    return None
