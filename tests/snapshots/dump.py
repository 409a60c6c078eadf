"""Writes the graphs and the LLVM text of many programs, a file for each, to compare before and after a change.

python tests/snapshots/dump.py /tmp/before
python tests/snapshots/dump.py /tmp/after
diff -r /tmp/before /tmp/after
"""

import argparse
import os
import re
import sys
from pathlib import Path
from unittest import mock

TESTS = Path(__file__).parent.parent
sys.path[:0] = map(str, [TESTS.parent, TESTS / "fuzz", TESTS / "compatibility"])

import awkward_cells  # noqa: E402
import parity  # noqa: E402
from campaign import USUAL_MIX, written_programs  # noqa: E402

from benchmarks.catalogue import WORKLOADS  # noqa: E402
from graphmagic.executor import cells  # noqa: E402
from graphmagic.executor.islands import tiers  # noqa: E402
from graphmagic.executor.tuning import policy  # noqa: E402
from graphmagic.ir.printer import format_graph  # noqa: E402
from graphmagic.native.calling.compiled import CompiledIsland  # noqa: E402


def compiled_by(program):
    """Return the text of each island that a program compiles, with nothing left to the clock."""
    texts, original = [], CompiledIsland.__init__

    def noting(compiled, island, lowered):
        texts.append(f"{format_graph(island.graph)}\n\n{lowered.module.finish().text}")
        original(compiled, island, lowered)

    cells.forget_cells()
    with (
        mock.patch.object(CompiledIsland, "__init__", noting),
        mock.patch.object(policy, "FIRST_VERDICT", 1e6),
        mock.patch.object(policy.Prospect, "plan", return_value=None),
        mock.patch.object(tiers.Tiers, "note_draft"),
        mock.patch.object(tiers.Tiers, "on_rerun"),
    ):
        run = parity.observe(program, "O1_draft")
    return parity.without_addresses("\n".join([*texts, *run.bugs]))


def programs(generated):
    for name, workload in WORKLOADS.items():
        yield f"workload {name}", f"{parity.PLAIN}{workload.setup}{parity.SEPARATOR}{workload.cell}"
    for name, cell in awkward_cells.CELLS.items():
        yield f"awkward {name}", cell.program
    for number, program in enumerate(written_programs("snapshots", generated, USUAL_MIX)):
        yield f"generated {number}", program


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--generated", type=int, default=0, help="how many generated programs to add")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, program in programs(arguments.generated):
        (arguments.folder / re.sub(r"\W+", "_", name)).write_text(compiled_by(program), encoding="utf-8")


if __name__ == "__main__":
    if os.environ.get("PYTHONHASHSEED") != "0":  # The order of a set of names reaches the order of variables.
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | {"PYTHONHASHSEED": "0"})
    main()
