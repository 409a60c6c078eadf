"""Compares generated programs with plain Python at every level, and prints each kind of failure, made minimal.

python tests/fuzz/campaign.py --programs 50000 --jobs 2
"""

import argparse
import collections
import itertools
import json
import re
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import hypothesis
from parity import DRAFTS, LEVELS, levels_for
from random_programs import KINDS, OPENING, programs
from shrinking import shrink
from worker import Worker, new_processes

BATCH = 50
LONGEST_CANDIDATE = 5  # Seconds. Shrinking often takes the way out of a `while` loop away.
SECONDS_BETWEEN_TOTALS = 60
USUAL_MIX = ("free", "free", "free", "free", "edges", "edges", "layouts", "layouts", "threads", *["everyday"] * 4)


def draw_programs(seed, count, kinds=USUAL_MIX):
    drawn = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs(kinds, seed))
    def collect(program):
        drawn.append(program)

    collect()
    return drawn


def written_programs(seed, count, kinds):
    programs, batches = {}, itertools.count(1)
    while len(programs) < count:
        programs |= dict.fromkeys(draw_programs(f"{seed} {next(batches)}", BATCH, kinds))
    return list(programs)[:count]


def kind_of(fault):
    return re.sub(r"(?<=^variable) \w+| in cell \d+", "", fault.partition(":")[0])


def minimal(worker, program, fault, seconds):
    """Return a smaller program with the same kind of fault, and that fault."""
    levels = re.findall(r"\(at level (\w+)\)$", fault) or LEVELS

    def still_fails(candidate):
        verdict = worker.compare(candidate, levels, LONGEST_CANDIDATE, limits_memory=True)  # A cut may give `xs += xs`.
        return kind_of(verdict.fault or "") == kind_of(fault)

    program = shrink(program, still_fails, seconds)
    return program, worker.compare(program, levels).fault or f"{fault}, but not when it is run again"


class Campaign:
    """Each job is a thread that only waits for other processes. No program is counted twice."""

    def __init__(self, seed, count, seconds=float("inf"), shrinking_seconds=20, kinds=USUAL_MIX, levels=None):
        self.seed, self.count, self.shrinking_seconds, self.kinds = seed, count, shrinking_seconds, kinds
        self.levels, self.start = levels, time.monotonic()
        self.deadline = self.start + seconds
        self.totals, self.seen, self.batches = collections.Counter(), set(), itertools.count(1)
        self.lock = threading.Lock()

    def run(self, jobs=1):
        """Print the failures as they are found and the totals now and then, and return the totals."""
        with warnings.catch_warnings(action="ignore"), new_processes(jobs) as writers, ThreadPoolExecutor(jobs) as pool:
            running = [pool.submit(self._job, writers) for _ in range(jobs)]
            try:
                while running:
                    ended, running = wait(running, SECONDS_BETWEEN_TOTALS, FIRST_EXCEPTION)
                    for job in ended:
                        job.result()
                    if running:
                        print(self.summary(), flush=True)
            finally:
                self.deadline = self.start
        return self.totals

    def summary(self):
        totals = self.totals
        return (
            f"{totals['programs']} programs in {time.monotonic() - self.start:.0f} s: {totals['native']} reached"
            f" native code, {totals['raised']} raised in plain Python too, {totals['optimised']} were also optimised,"
            f" {totals['failures']} failed"
        )

    def _wants_more(self):
        return len(self.seen) < self.count and time.monotonic() < self.deadline

    def _claim(self, program):
        with self.lock:
            if is_wanted := self._wants_more() and hash(program) not in self.seen:
                self.seen.add(hash(program))
        return is_wanted

    def _job(self, writers):
        with Worker() as worker:
            while self._wants_more():
                seed, size = f"{self.seed} {next(self.batches)}", min(BATCH, self.count + 1)
                for program in filter(self._claim, writers.submit(draw_programs, seed, size, self.kinds).result()):
                    self._compare(worker, program)

    def _compare(self, worker, program):
        verdict = worker.compare(program, levels := self.levels or levels_for(program))
        with self.lock:
            self.totals.update(
                programs=1,
                optimised="O2" in levels,
                native=bool(verdict.native_lines),
                raised=bool(verdict.exceptions),
                failures=bool(verdict.fault),
            )
        if verdict.fault:
            fault = verdict.fault
            try:
                program, fault = minimal(worker, program, fault, self.shrinking_seconds)
            finally:
                print(f"=== {fault}\n{program.removeprefix(OPENING)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--shrink", type=float, default=20, help="seconds to spend on making each failure smaller")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=USUAL_MIX)
    parser.add_argument("--levels", nargs="+", choices=sorted({*LEVELS, *DRAFTS}), help="compare at these only")
    parser.add_argument("--save", type=Path, metavar="FILE", help="only write the programs there, for replay.py")
    options = parser.parse_args()
    if options.save:
        options.save.write_text(json.dumps(written_programs(options.seed, options.programs, options.kinds)))
        return 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Then `kill` too ends the workers and gives a count.
    campaign = Campaign(options.seed, options.programs, options.seconds, options.shrink, options.kinds, options.levels)
    try:
        failures = campaign.run(options.jobs)["failures"]
    finally:
        print(campaign.summary())
    if failures:
        print("Each failing program starts with OPENING from random_programs.py.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
