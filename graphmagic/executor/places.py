"""Finds the user's line in a look at Python's stack."""

import dis
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from graphmagic.executor.execution import SeenCode
from graphmagic.executor.trace import Place
from graphmagic.frontend.source.definitions import is_user_code
from graphmagic.frontend.source.origins import is_own_file
from graphmagic.native.runtime.looks import address_of_bytecode

Call = tuple[CodeType, dict[str, Any], int]  # With its globals and the offset of its instruction.

_RUNNERS_OF_CELLS = ("InteractiveShell.run_cell", "InteractiveShell.run_cell_async")


def place_in(calls: Iterable[Call]) -> Place | None:
    """There is none in the compiler's own code, nor in IPython's between two statements, whatever script started it."""
    library = None
    for code, globals_, offset in calls:
        if is_own_file(code.co_filename) or code.co_qualname in _RUNNERS_OF_CELLS:
            return None
        if is_user_code(code):
            if line := _line_at(code, offset):
                return Place(code.co_filename, line, code.co_qualname, library)
        elif type(name := globals_.get("__name__")) is str and code.co_filename != "<string>":
            library = name.partition(".")[0]
    return None


def _line_at(code: CodeType, offset: int) -> int | None:
    """The time up to a function's start is its caller's. A jump back that has no line stands for its loop's."""
    bytecode = code.co_code
    if offset <= 2 * bytecode[::2].find(dis.opmap["RESUME"]):
        return None
    line = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    if line is None and bytecode[offset] == dis.opmap["JUMP_BACKWARD"]:  # `dis` would take milliseconds.
        high = bytecode[offset - 1] if bytecode[offset - 2] == dis.EXTENDED_ARG else 0
        return _line_at(code, offset + 2 - 2 * (high << 8 | bytecode[offset + 1]))
    return line


class Addresses:
    """Makes calls of the addresses of instructions. Those in code that nothing else has seen are left out."""

    def __init__(self, seen: SeenCode) -> None:
        self._codes = [seen[key] for key in sorted(seen)]
        self._starts = [address_of_bytecode(code) for code, _ in self._codes]
        self._places: dict[tuple[int, ...], Place | None] = {}

    def place_of(self, instructions: Iterable[int]) -> Place | None:
        if (key := tuple(instructions)) not in self._places:
            self._places[key] = place_in(self._calls(key))
        return self._places[key]

    def _calls(self, instructions: Iterable[int]) -> Iterator[Call]:
        for address in instructions:
            if index := bisect_right(self._starts, address):
                (code, module), offset = self._codes[index - 1], address - self._starts[index - 1]
                if offset < len(code.co_code) and not offset % 2:
                    yield code, {"__name__": module}, offset
