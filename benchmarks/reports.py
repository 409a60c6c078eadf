"""Checks the report of each slow cell against a clock and a profiler.

The gain that it states should be within a factor of 1.5 of the measured one. Its first finding should be the line that
a profile of the plain run ranks first, of those that did not become native.
"""

import argparse
import contextlib
import io
import json
import linecache
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.catalogue import read_workload
from benchmarks.corpus.manifest import DEFAULT_MANIFEST, read_manifest
from benchmarks.corpus.run import Job, run_python
from benchmarks.corpus.worker import start_shell
from benchmarks.profiles import CELL_FILE, Profiles, profiler_command

SLOW_CELL, TOLERANCE = 0.2, 1.5
DEVIATIONS = 2  # A profile cannot rank two lines whose counts of looks are closer than this.
SETUP = -1  # The number of a cell that is not judged.
MAGIC = "%%graphjit --quiet\n"


def work(job: Job) -> dict[str, Any]:
    """Return each cell's time and file, with its report if it has the magic, and the text of those files."""
    shell, cells = start_shell(job), {}
    if job.level:
        shell.run_line_magic("graphjit", "off")
    for number, source in job.cells:
        with contextlib.redirect_stdout(io.StringIO()):
            started, file = time.perf_counter(), f"{CELL_FILE}{shell.execution_count}-"
            shell.run_cell(source, store_history=True)
            cells[number] = {"seconds": time.perf_counter() - started, "file": file}
        if source.startswith(MAGIC):
            report = sys.modules["graphmagic"].last_report()
            cells[number] |= {"report": report.to_dict(), "text": report.to_text(120)}
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
    files = [name for name in linecache.cache if name.startswith(CELL_FILE)]
    return {"cells": cells, "sources": {name: "".join(linecache.getlines(name)) for name in files}}


def in_new_process(job: Job, *, is_profiled: bool = False) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "job.json").write_text(json.dumps(asdict(job)))
        wrapper = profiler_command(scratch / "stacks") if is_profiled else []
        run_python(["-m", "benchmarks.reports", "--job", f"{scratch}/job.json"], scratch, wrapper)
        answer = json.loads((scratch / "job.answer").read_text())
        if is_profiled:
            answer["profiles"] = Profiles(scratch / "stacks", answer["sources"], Path(job.folder))
        return answer


def jobs_in(folder: Path) -> Iterator[tuple[str, Job]]:
    notebooks = [each for each in read_manifest(DEFAULT_MANIFEST) if each.file(folder).exists()]
    for each in notebooks:
        yield Path(each.path).stem, Job(str(each.file(folder).parent), each.setup, each.cells(folder), None)
    for workload in map(read_workload, [] if notebooks else sorted(folder.rglob("*.py"))):
        yield workload.name, Job(str(folder), "", [(SETUP, workload.setup), (1, workload.cell)], None)


def rank_of_first_finding(report: dict[str, Any], profiles: Profiles, file: str) -> str:
    """Return `first`, `tied` or `lower`, or `none` if there is no finding that costs anything."""
    listings = [(None, report["lines"]), *((each["name"], each["lines"]) for each in report["functions"])]
    lines = {(name, line["line"]): line for name, lines in listings for line in lines}
    costly = [each for each in report["findings"] if each["reason_id"] and not each["is_minor"]]
    if not costly:
        return "none"
    profile = profiles.of_cell(file)
    first = profiles.statement_of(lines[costly[0]["function"], costly[0]["line"]]["source"])
    native = {profiles.statement_of(line["source"]) for line in lines.values() if line["decision"] == "native"}
    native = set() if first in native else native
    own, most = profile[first], max((profile[text] for text in profile.keys() - native), default=0)
    return "first" if own == most > 0 else "tied" if most - own < DEVIATIONS * math.sqrt(most + own) else "lower"


class Pair(NamedTuple):
    """A plain run of a cell, and the compiled run that followed it."""

    plain: dict[str, Any]
    compiled: dict[str, Any]

    @property
    def measured(self) -> float:
        return self.plain["seconds"] / self.compiled["seconds"]

    @property
    def stated(self) -> float:
        """Zero if the report gives no figure."""
        return self.compiled["report"]["gain"] or 0.0

    @property
    def error(self) -> float:
        return self.stated / self.measured


def slow_cells(job: Job, rounds: int) -> Iterator[tuple[str, list[Pair], Profiles]]:
    """Yield the pairs of each, in the order of their errors. The profile is of a run of its own."""
    plain = [in_new_process(job)["cells"]]
    slow = [key for key, _ in job.cells if key != SETUP and plain[0][str(key)]["seconds"] >= SLOW_CELL]
    slow = [key for key, source in job.cells if key in slow and not source.lstrip().startswith("%%")]
    if not slow:
        return
    job = replace(job, cells=[(key, source) for key, source in job.cells if key <= slow[-1]])
    marked = replace(job, cells=[(key, MAGIC * (key in slow) + source) for key, source in job.cells], level="auto")
    compiled = []
    for round_ in range(rounds):
        plain += [in_new_process(job)["cells"]] if round_ else []
        compiled.append(in_new_process(marked)["cells"])
    profiles = in_new_process(job, is_profiled=True)["profiles"]
    for key in map(str, slow):
        pairs = [Pair(first[key], second[key]) for first, second in zip(plain, compiled, strict=True)]
        yield key, sorted(pairs, key=lambda pair: pair.error), profiles


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reports", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of cell files, or of the corpus's clones")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="take the names with one of these")
    parser.add_argument("--rounds", type=int, default=5, help="pairs of runs, of which the median counts")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save each report and profile as text")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        options.job.with_suffix(".answer").write_text(json.dumps(work(Job(**json.loads(options.job.read_text())))))
        return
    gains, findings, texts = Counter[bool | None](), Counter[str](), []
    for name, job in (each for folder in options.folders for each in jobs_in(folder.resolve())):
        is_wanted = any(map(name.count, options.only))
        for key, pairs, profiles in slow_cells(job, options.rounds) if is_wanted else ():
            # The fastest run of each kind may be from moments at which the machine's own speed differed.
            plain, compiled = median = pairs[len(pairs) // 2]
            gains[is_close := 1 / TOLERANCE <= median.error <= TOLERANCE if median.stated else None] += 1
            findings[rank := rank_of_first_finding(compiled["report"], profiles, plain["file"])] += 1
            errors = " ".join(f"{pair.error:.2f}" for pair in pairs)
            row = f"{name} {key}: measured {median.measured:.2f}, stated {median.stated:.2f}, {is_close} ({errors})"
            row += f"; finding {rank}"
            print(row, flush=True)
            top = (f"{looks} {text}" for text, looks in profiles.of_cell(plain["file"]).most_common(4))
            texts.append("\n".join([f"=== {row} of {plain['seconds']:.3f} s", *top, compiled["text"]]))
    if options.out:
        options.out.write_text("\n\n".join(texts), encoding="utf-8")
    print(f"Gains: {gains[True]} within {TOLERANCE} times, {gains[False]} not, {gains[None]} not stated.")
    print(f"First findings, by their rank in the profile: {dict(findings)}")


if __name__ == "__main__":
    main()
