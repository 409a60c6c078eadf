"""Reads `awkward_cells.txt`."""

import re
from pathlib import Path
from typing import NamedTuple

from parity import PLAIN, SEPARATOR

SETUP = f"{PLAIN}import math, random, sys, warnings\nimport numpy as np\n"


class AwkwardCell(NamedTuple):
    text: str
    native_lines: int

    @property
    def program(self):
        return SETUP + SEPARATOR + self.text


_TEXT = Path(__file__).with_name("awkward_cells.txt").read_text(encoding="utf-8")
_PARTS = re.split(r"^## (.*?) \[(\d+) native\]\n", _TEXT, flags=re.M)
CELLS = {
    name: AwkwardCell(text, int(count))
    for name, count, text in zip(_PARTS[1::3], _PARTS[2::3], _PARTS[3::3], strict=True)
}
