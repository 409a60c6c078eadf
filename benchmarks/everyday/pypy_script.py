"""Times a cell inside PyPy. It needs only the standard library of Python 3.9, which Debian's PyPy implements."""

import contextlib
import pickle
import random
import sys
import time
from pathlib import Path
from types import ModuleType


def main(setup: str, cell: str, repeats: str, answer: str, *wanted: str) -> None:
    names = vars(ModuleType("__main__"))  # PyPy is slower on globals that are not a module's.
    # Compiled once, because PyPy keeps its machine code with the code object.
    setup_code, cell_code = compile(setup, "<setup>", "exec"), compile(cell, "<cell>", "exec")
    random.seed(0)
    times = []
    for _ in range(int(repeats) + 1):
        exec(setup_code, names)
        start = time.perf_counter()
        exec(cell_code, names)
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            variables = {}
            for name in wanted:
                # Instances of the cell's own classes cannot be pickled, and are left out.
                with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError, KeyError):
                    variables[name] = pickle.dumps(names[name])
    Path(answer).write_bytes(pickle.dumps((times, variables)))


if __name__ == "__main__":
    main(*sys.argv[1:])
