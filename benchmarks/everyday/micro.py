"""Measure the extra cost of an opaque call in a compiled loop, and the gain of a scalar loop around rng.normal()."""

import sys

from benchmarks.catalogue import FOLDER
from benchmarks.everyday import tables
from benchmarks.everyday.command_line import new_parser, time_cells
from benchmarks.everyday.engines import ENGINES
from benchmarks.everyday.timings import Timings
from benchmarks.tables import markdown

CALLS = 200_000  # The steps of each loop in workloads/micro/*_with_call.py.
PLACES = ("cell", "function")


def call_microseconds(cells: dict[str, Timings], place: str, engine: str) -> float | None:
    """Return what the call adds to one step of the warm loop."""
    without, with_call = (cells[f"{place}_loop{suffix}"].best(engine, "warm") for suffix in ("", "_with_call"))
    return None if without is None or with_call is None else (with_call - without) / CALLS * 1e6


def figures(cells: dict[str, Timings], engine: str) -> dict[str, float | None]:
    found: dict[str, float | None] = {}
    for place in PLACES:
        ours, plain = (call_microseconds(cells, place, each) for each in (engine, "plain"))
        found[f"Opaque call in a {place}, µs"] = ours
        found[f"Opaque call in a {place}, µs more than plain"] = None if ours is None or plain is None else ours - plain
        # If this gain is near 1, the loop was not compiled, and the call's cost says nothing.
        found[f"Gain of the {place}'s loop with the call"] = cells[f"{place}_loop_with_call"].gain(engine, "warm")
    return found | {"Gain of the rng.normal() loop": cells["normal_draws"].gain(engine, "warm")}


def figures_table(cells: dict[str, Timings], engines: list[str]) -> str:
    columns = [figures(cells, engine) for engine in engines]
    rows = [[label, *("" if each[label] is None else f"{each[label]:.2f}" for each in columns)] for label in columns[0]]
    return markdown("Warm figures", [["", *(ENGINES[engine].title for engine in engines)], *rows])


def main() -> int:
    arguments = new_parser("benchmarks.everyday.micro", __doc__).parse_args()
    cells = time_cells(sorted((FOLDER / "micro").glob("*.py")), arguments)
    engines = arguments.engines
    print(tables.times_table(cells, engines), figures_table(cells, engines), tables.verdict(cells), sep="\n\n")
    return int(any(timings.has_fault() for timings in cells.values()))


if __name__ == "__main__":
    sys.exit(main())
