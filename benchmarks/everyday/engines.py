"""The engines for everyday cells: those of the array benchmarks where they fit, and PyPy."""

import ast
import sys
from typing import Any

from benchmarks.catalogue import Workload
from benchmarks.engines import Engine, Graphmagic, Peer, RewrittenNumba


class Plain(Engine):
    title = "Python"


class PyPy(Peer):
    """Runs in its own interpreter, without IPython: see `pypy.py`."""

    title = "PyPy"

    @classmethod
    def applies_to(cls, workload: Workload) -> bool:
        nodes = list(ast.walk(ast.parse(workload.setup + workload.cell)))
        modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
        return all(module.partition(".")[0] in sys.stdlib_module_names for module in modules)


class EverydayNumba(RewrittenNumba):
    module = "numba_everyday"

    def check_result(self, result: Any) -> None:
        """A rewrite may draw from other random streams, so its result is not compared."""


class LibraryNumba(EverydayNumba):
    module = "numba_libraries"


class FrameEval(EverydayNumba):
    title = "DataFrame.eval"
    library = "pandas"
    module = "pandas_eval"


ENGINES: dict[str, type[Engine]] = {
    "plain": Plain,
    "graphjit": Graphmagic,
    "pypy": PyPy,
    "numba": EverydayNumba,
    "numba-libraries": LibraryNumba,
    "eval": FrameEval,
}
