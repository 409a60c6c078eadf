"""The route from a file to graphs."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from graphmagic.formats.errors import FormatError
from graphmagic.formats.mindir.program import read_file, read_program
from graphmagic.formats.mindir.reader import check, specialise
from graphmagic.ir.graph import Graph
from graphmagic.ir.types import Type

_KEPT_GRAPHS = 64


class LoadedGraph:
    """What `load` gives. Pass it to `nn.GraphCell` to run it."""

    def __init__(self, path: str) -> None:
        self._name = os.path.basename(path)
        with self._blaming("load"):
            self._program = read_program(read_file(path))
            check(self._program)
        self.weights = self._program.weights
        self.assigns = self._program.assigns
        self.graph_for = functools.lru_cache(_KEPT_GRAPHS)(self._graph_for)

    def __repr__(self) -> str:
        return f"<graph of {self._name!r}: {len(self._program.inputs)} inputs, {len(self.weights)} parameters>"

    def __deepcopy__(self, memo: object) -> "LoadedGraph":
        return self

    @contextmanager
    def _blaming(self, verb: str) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise FormatError(f"cannot {verb} {self._name!r}: {error}") from error.__cause__

    def _graph_for(self, types: tuple[Type, ...]) -> Graph:
        """`types` are those of the inputs, followed by those of the weights."""
        wanted, given = len(self._program.inputs), len(types) - len(self.weights)
        if given != wanted:
            raise TypeError(
                f"the graph of {self._name!r} takes {wanted} inputs, not {given}."
                " A number that was not `mutable` at export is a constant of the graph, and not an input"
            )
        with self._blaming("run, on these inputs,"):
            return specialise(self._program, types[:given])
