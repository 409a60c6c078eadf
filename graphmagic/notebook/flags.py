"""The flags of `%%graphjit` and `%graphjit on`."""

import argparse
import functools
from dataclasses import dataclass
from typing import NoReturn

from IPython.core.error import UsageError

USAGE = "[--level auto|O0|O1|O2] [--strict] [--quiet] [--graph] [--ir] [--check]"


@dataclass(frozen=True)
class Flags:
    level: str = "auto"
    strict: bool = False
    quiet: bool = False
    graph: bool = False
    ir: bool = False
    check: bool = False


def _spelled_level(text: str) -> str:
    return {"auto": "auto", "o0": "O0", "o1": "O1", "o2": "O2"}.get(text.strip("'\"").lower(), text)


class _Parser(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("--level", choices=("auto", "O0", "O1", "O2"), default="auto", type=_spelled_level)
        for name in ("strict", "quiet", "graph", "ir", "check"):
            self.add_argument(f"--{name}", action="store_true")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. The flags of graphjit are {USAGE}")


_PARSER = _Parser()


@functools.lru_cache(maxsize=64)
def parse_flags(line: str) -> Flags:
    """Raises `UsageError`, which IPython shows as one line."""
    return Flags(**vars(_PARSER.parse_args(line.partition("#")[0].split())))
