"""Compares the programs that `campaign.py --save` wrote, on a platform where the generator itself cannot run."""

import json
import sys
from pathlib import Path

from parity import levels_for
from random_inputs import PRELUDE
from worker import Worker

SLOWEST_PROGRAM = 900  # Seconds, in an emulator.


def main(file):
    programs, native, failures = json.loads(Path(file).read_text()), 0, 0
    with Worker() as worker:
        for number, program in enumerate(programs, 1):
            verdict = worker.compare(program, levels_for(program), SLOWEST_PROGRAM)
            native, failures = native + bool(verdict.native_lines), failures + bool(verdict.fault)
            if verdict.fault:
                print(f"=== {verdict.fault}\n{program.replace(PRELUDE, '')}", flush=True)
            if number % 50 == 0 or number == len(programs):
                print(f"{number} programs: {native} reached native code, {failures} failed", flush=True)
    return int(failures > 0 or not native)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
