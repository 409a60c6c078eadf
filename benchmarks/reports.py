"""Checks the report of each slow cell against a clock and a profiler.

The gain that it states should be within a factor of 1.5 of the measured one. Its first finding should be the line that
a profile of the plain run ranks first, of those that did not become native.
"""

import argparse
import contextlib
import io
import json
import linecache
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from types import FrameType
from typing import Any

from graphmagic.executor.sampling import line_at

from benchmarks.catalogue import read_workload
from benchmarks.corpus.manifest import DEFAULT_MANIFEST, read_manifest
from benchmarks.corpus.run import Job, run_python
from benchmarks.corpus.worker import start_shell

SLOW_CELL, TOLERANCE, PROFILE_INTERVAL = 0.2, 1.5, 1e-3
TIED = 0.9  # A profiler cannot rank two lines that are closer than this.
SETUP = -1  # The number of a cell that is not judged.
MAGIC = "%%graphjit --quiet\n"


def _line_of(frame: FrameType, folder: str) -> int | None:
    is_users = frame.f_code.co_filename.startswith(("<ipython-input", folder, "./"))
    return line_at(frame.f_code, frame.f_lasti) if is_users else None


@contextlib.contextmanager
def profiled(folder: str) -> Iterator[Counter[str]]:
    """Time the innermost line of a cell or of a file in the folder. A line is named by its text."""
    seconds, last = Counter[str](), time.perf_counter()

    def look(number: int, frame: FrameType | None) -> None:
        nonlocal last
        while frame and not (line := _line_of(frame, folder)):
            frame = frame.f_back
        now = time.perf_counter()
        if frame and line:
            seconds[linecache.getline(frame.f_code.co_filename, line).strip()] += now - last  # type: ignore[assignment]
        last = now

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, PROFILE_INTERVAL, PROFILE_INTERVAL)
    try:
        yield seconds
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def work(job: Job) -> dict[int, dict[str, Any]]:
    """A cell with the magic gives its report. In a plain run, each gives its profile."""
    shell, results = start_shell(job), {}
    if job.level:
        shell.run_line_magic("graphjit", "off")
    for number, source in job.cells:
        profiler = contextlib.nullcontext(Counter[str]()) if job.level else profiled(job.folder)
        with contextlib.redirect_stdout(io.StringIO()), profiler as profile:
            started = time.perf_counter()
            shell.run_cell(source, store_history=True)
            results[number] = {"seconds": time.perf_counter() - started, "profile": profile}
        if source.startswith(MAGIC):
            report = sys.modules["graphmagic"].last_report()
            results[number] |= {"report": report.to_dict(), "text": report.to_text(120)}
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
    return results


def in_new_process(job: Job) -> dict[str, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.json").write_text(json.dumps(asdict(job)))
        run_python(["-m", "benchmarks.reports", "--job", f"{scratch}/job.json"], Path(scratch))
        return json.loads(Path(scratch, "job.answer").read_text())


def jobs_in(folder: Path) -> Iterator[tuple[str, Job]]:
    notebooks = [each for each in read_manifest(DEFAULT_MANIFEST) if each.file(folder).exists()]
    for each in notebooks:
        yield Path(each.path).stem, Job(str(each.file(folder).parent), each.setup, each.cells(folder), None)
    for workload in map(read_workload, [] if notebooks else sorted(folder.rglob("*.py"))):
        yield workload.name, Job(str(folder), "", [(SETUP, workload.setup), (1, workload.cell)], None)


def first_finding_agrees(report: dict[str, Any], profile: dict[str, float]) -> bool | None:
    """Return None if there is no finding that costs anything."""
    listings = [(None, report["lines"]), *((each["name"], each["lines"]) for each in report["functions"])]
    lines = {(name, line["line"]): line for name, lines in listings for line in lines}
    costly = [each for each in report["findings"] if each["reason_id"] and not each["is_minor"]]
    if not costly:
        return None
    first = lines[costly[0]["function"], costly[0]["line"]]["source"].strip()
    native = {line["source"].strip() for line in lines.values() if line["decision"] == "native"}
    native = set() if first in native else native
    return profile.get(first, 0.0) >= TIED * max((profile[text] for text in profile.keys() - native), default=0.0)


def slow_cells(job: Job, rounds: int) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield the quickest plain run and the quickest compiled run of each."""
    plain = [in_new_process(job)]
    slow = [key for key, _ in job.cells if key != SETUP and plain[0][str(key)]["seconds"] >= SLOW_CELL]
    slow = [key for key, source in job.cells if key in slow and not source.lstrip().startswith("%%")]
    cells = [(key, MAGIC * (key in slow) + source) for key, source in job.cells if slow and key <= slow[-1]]
    compiled = []
    for round_ in range(rounds if slow else 0):
        compiled.append(in_new_process(replace(job, cells=cells, level="auto")))
        plain += [in_new_process(replace(job, cells=job.cells[: len(cells)]))] if round_ else []
    for key in map(str, slow):
        yield key, *(min((each[key] for each in runs), key=lambda run: run["seconds"]) for runs in (plain, compiled))  # type: ignore[misc]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reports", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="of cell files, or of the corpus's clones")
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="take the names with one of these")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each kind, of which the fastest counts")
    parser.add_argument("--out", type=Path, metavar="FILE", help="save each report and profile as text")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        options.job.with_suffix(".answer").write_text(json.dumps(work(Job(**json.loads(options.job.read_text())))))
        return
    gains, findings, texts = Counter[bool | None](), Counter[bool | None](), []
    for name, job in (each for folder in options.folders for each in jobs_in(folder.resolve())):
        for key, plain, compiled in slow_cells(job, options.rounds) if any(map(name.count, options.only)) else ():
            measured, stated = plain["seconds"] / compiled["seconds"], compiled["report"]["gain"]
            gains[is_close := stated and 1 / TOLERANCE <= stated / measured <= TOLERANCE] += 1
            findings[agrees := first_finding_agrees(compiled["report"], plain["profile"])] += 1
            row = f"{name} {key}: measured {measured:.2f}, stated {stated or 0:.2f}, {is_close}; finding {agrees}"
            print(row, flush=True)
            top = (f"{seconds:.3f} {text}" for text, seconds in Counter(plain["profile"]).most_common(4))
            texts.append("\n".join([f"=== {row} of {plain['seconds']:.3f} s", *top, compiled["text"]]))
    if options.out:
        options.out.write_text("\n\n".join(texts), encoding="utf-8")
    print(f"Gains: {gains[True]} within {TOLERANCE} times, {gains[False]} not, {gains[None]} not stated.")
    print(f"First findings: {findings[True]} agree, {findings[False]} do not, {findings[None]} cells have none.")


if __name__ == "__main__":
    main()
