"""Profiles of a notebook's cells by py-spy, which looks from outside the process and so can see it at any line."""

import ast
import contextlib
import re
import sysconfig
from collections import Counter, defaultdict
from pathlib import Path

CELL_FILE = "<ipython-input-"
LOOKS_A_SECOND = 1000

_FRAME = re.compile(r"\(([^;]*?):(\d+)\)(?:;|$)")


def profiler_command(stacks: Path) -> list[str]:
    """Return what goes in front of the command to profile."""
    flags = ["--nonblocking", "--idle", "--full-filenames", "--format=raw", f"--rate={LOOKS_A_SECOND}"]
    return [str(Path(sysconfig.get_path("scripts"), "py-spy")), "record", *flags, f"--output={stacks}", "--"]


class Profiles:
    """A look counts for the innermost statement in a cell or in a file of the folder, named by its first line."""

    def __init__(self, stacks: Path, cells: dict[str, str], folder: Path) -> None:
        self._folder, self._lines = folder, dict[str, list[str]]()
        self._first_lines: dict[str, str] = {}
        self._looks: dict[str, Counter[str]] = defaultdict(Counter)
        for name, text in cells.items():
            self._add_file(name, text)
        for row in stacks.read_text(encoding="utf-8", errors="replace").splitlines():
            stack, _, count = row.rpartition(" ")
            own = [(name, int(line)) for name, line in _FRAME.findall(stack) if int(line) and self._is_users(name)]
            if own:
                name, line = own[-1]
                self._looks[own[0][0]][self.statement_of("".join(self._lines[name][line - 1 : line]))] += int(count)

    def of_cell(self, file: str) -> Counter[str]:
        """`file` is the start of the cell's file name."""
        return next((looks for name, looks in self._looks.items() if name.startswith(file)), Counter())

    def statement_of(self, line: str) -> str:
        return self._first_lines.get(line.strip(), line.strip())

    def _is_users(self, name: str) -> bool:
        if name not in self._lines and name.startswith((str(self._folder), "./")) and (self._folder / name).is_file():
            self._add_file(name, (self._folder / name).read_text(encoding="utf-8"))
        return name in self._lines

    def _add_file(self, name: str, text: str) -> None:
        lines = self._lines[name] = [line.strip() for line in text.split("\n")]
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.stmt) and not hasattr(node, "body"):
                    later = lines[node.lineno : node.end_lineno]
                    self._first_lines |= dict.fromkeys(later, lines[node.lineno - 1])
