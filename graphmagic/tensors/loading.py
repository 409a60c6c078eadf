"""`load`, and the Cell that runs what it gives."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from graphmagic.formats.files import with_suffix
from graphmagic.formats.loading import LoadedGraph
from graphmagic.tensors.calling import GraphCall
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.jit import jit
from graphmagic.tensors.parameter import Parameter, assign
from graphmagic.tensors.tensor import Tensor


def load(file_name: str | os.PathLike[str]) -> LoadedGraph:
    """Read a MindIR file, for `nn.GraphCell`. Raises `FormatError` if it cannot be run."""
    if not os.path.exists(file_name) and with_suffix(file_name, "MINDIR").exists():
        file_name = with_suffix(file_name, "MINDIR")
    return LoadedGraph(os.fspath(file_name))


class GraphCell(Cell):
    """Runs a loaded graph. It has its own Parameters, and `params_init` gives some of them other values by name."""

    def __init__(self, graph: LoadedGraph, params_init: Mapping[str, object] | None = None) -> None:
        super().__init__()
        if not isinstance(graph, LoadedGraph):
            raise TypeError(f"GraphCell takes what `load` gives, not {type(graph).__name__}")
        self.graph = graph
        self._call, self._assigns = GraphCall(graph.graph_for), graph.assigns
        self._weights = tuple(Parameter(each.data, each.name, each.is_trainable) for each in graph.weights)
        parameters = self.parameters_dict()
        for name, value in (params_init or {}).items():
            if name not in parameters:
                raise ValueError(f"the graph has no parameter {name!r}. It has: {', '.join(parameters) or 'none'}")
            old, new = parameters[name], Tensor(value)
            if (new.dtype, new.shape) != (old.dtype, old.shape):
                raise ValueError(f"{name} is {old.dtype} of shape {old.shape}, not {new.dtype} of shape {new.shape}")
            old.set_data(new)

    @jit
    def construct(self, *inputs: object) -> Any:
        if not self._assigns:
            return self._call(*inputs, *self._weights)
        result, values = self._call(*inputs, *self._weights)
        for weight, value in zip(self._weights, values, strict=True):
            assign(weight, value)
        return result

    def _members(self) -> Iterator[tuple[str, Any]]:
        """The file's names never become attributes."""
        return zip((each.name for each in self.graph.weights), self._weights, strict=True)

    def _summary(self) -> str:
        return repr(self.graph)
