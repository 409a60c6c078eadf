"""Compares generated programs with plain Python at every level, and prints each kind of failure, made minimal.

python tests/fuzz/campaign.py --programs 50000 --jobs 2
"""

import argparse
import collections
import faulthandler
import multiprocessing
import re
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import hypothesis
from parity import LEVELS, Verdict, compare
from random_inputs import PRELUDE
from random_programs import KINDS, programs
from shrinking import shrink

LONGEST_PROGRAM = 60  # Seconds, after which it counts as a hang.
BATCH = 50
USUAL_MIX = ("free", "free", "edges", "layouts")
_SPAWN = multiprocessing.get_context("spawn")


def _compare_or_exit(program, levels):
    faulthandler.dump_traceback_later(LONGEST_PROGRAM, exit=True)
    try:
        return compare(program, levels)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    """Compares programs in another process, and starts a new one when that dies."""

    def __init__(self):
        self.pool = ProcessPoolExecutor(1, _SPAWN)

    def compare(self, program, levels=LEVELS):
        try:
            return self.pool.submit(_compare_or_exit, program, levels).result()
        except BrokenProcessPool:
            self.pool = ProcessPoolExecutor(1, _SPAWN)
            return Verdict("crash or hang: the process died")

    def minimal(self, program, fault, seconds):
        """Return a smaller program with the same kind of fault, and that fault."""
        levels = re.findall(r"\(at level (\w+)\)$", fault) or LEVELS

        def still_fails(candidate):
            return kind_of(self.compare(candidate, levels).fault or "") == kind_of(fault)

        with warnings.catch_warnings(action="ignore"):
            program = shrink(program, still_fails, seconds)
        return program, self.compare(program, levels).fault or f"{fault}, but not when it is run again"


def kind_of(fault):
    return re.sub(r"(?<=^variable) \w+| in cell \d+", "", fault.partition(":")[0])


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
    @hypothesis.given(programs(kinds))
    def collect(program):
        drawn.append(program)

    collect()
    return drawn


def run_campaign(seed, count, seconds=float("inf"), shrinking_seconds=20, kinds=USUAL_MIX):
    """Print the failures as they are found, and return the totals. No program is counted twice."""
    totals, worker, deadline = collections.Counter(), Worker(), time.monotonic() + seconds
    seen, batch = set(), 0
    while totals["programs"] < count and time.monotonic() < deadline:
        batch += 1
        for program in draw_programs(f"{seed} {batch}", min(BATCH, count + 1), kinds):
            if hash(program) in seen or totals["programs"] >= count or time.monotonic() > deadline:
                continue
            seen.add(hash(program))
            verdict = worker.compare(program)
            totals.update(programs=1, native=bool(verdict.native_lines), raised=bool(verdict.exceptions))
            if verdict.fault:
                totals["failures"] += 1
                program, fault = worker.minimal(program, verdict.fault, shrinking_seconds)
                print(f"=== {fault}\n{program.replace(PRELUDE, '')}", flush=True)
    worker.pool.shutdown()
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop early after this long")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--shrink", type=float, default=20, help="seconds to spend on making each failure smaller")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=USUAL_MIX)
    options = parser.parse_args()
    share = -(-options.programs // options.jobs)
    with ProcessPoolExecutor(options.jobs, _SPAWN) as pool:
        jobs = [
            pool.submit(run_campaign, f"{options.seed} {job}", share, options.seconds, options.shrink, options.kinds)
            for job in range(options.jobs)
        ]
        totals = sum((job.result() for job in jobs), collections.Counter())
    print(
        f"{totals['programs']} programs: {totals['native']} reached native code, {totals['raised']} raised in plain"
        f" Python too, {totals['failures']} failed"
    )
    if totals["failures"]:
        print("Each failing program starts with PRELUDE from random_inputs.py.")
    return int(totals["failures"] > 0)


if __name__ == "__main__":
    sys.exit(main())
