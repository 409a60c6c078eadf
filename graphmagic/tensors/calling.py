"""The way into the compiler, which is only imported once something is compiled."""

import functools
from collections.abc import Callable
from typing import Any

from graphmagic.ir.graph import Graph
from graphmagic.ir.types import Type
from graphmagic.tensors.context import DEFAULT_CONFIG, JitConfig
from graphmagic.tensors.intrinsics import GraphOnly, Intrinsic, intrinsic
from graphmagic.tensors.signatures import DynamicAxes


@functools.lru_cache(maxsize=1024)
def compiler_for(key: object, count: int, keywords: tuple[str, ...], config: JitConfig, axes: DynamicAxes) -> Any:
    """Callables with one key share a compiler, so a new closure or Cell of a known structure needs no compiling."""
    from graphmagic.tensors.compiling import Compiler

    return Compiler(config, keywords, axes)


def key_of(callee: object) -> Any:
    function = getattr(callee, "__func__", callee)
    if isinstance(function, GraphCallable):
        return type(function), key_of(vars(function).get("function"))
    code = getattr(function, "__code__", None)
    return (code, code.co_filename) if code else type(function)


def run_in_graph(
    callee: object,
    arguments: tuple[object, ...],
    keywords: dict[str, object],
    config: JitConfig = DEFAULT_CONFIG,
    axes: DynamicAxes = (),
    is_explained: bool = False,
) -> Any:
    __tracebackhide__ = True
    compiler = compiler_for(key_of(callee), len(arguments), tuple(keywords), config, axes)
    return compiler.run((callee, *arguments, *keywords.values()), is_explained)


class GraphCallable(GraphOnly):
    @intrinsic(Intrinsic.CALL_GRAPH)
    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        return run_in_graph(self, arguments, keywords)

    def _run_explained(self, /, *arguments: object, **keywords: object) -> Any:
        return run_in_graph(self, arguments, keywords, is_explained=True)


class GraphCall(GraphCallable):
    """Calls a graph in value form, or the one that a function gives for the types of the arguments."""

    kind = Intrinsic.LOADED

    def __init__(self, graph: Graph | Callable[[tuple[Type, ...]], Graph]) -> None:
        self.graph = graph
