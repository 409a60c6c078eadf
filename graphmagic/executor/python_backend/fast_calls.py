"""Quick ways to call a graph whose loops are already native code, for calls that are not recorded."""

import ast
import threading
from typing import Any

from graphmagic.executor.execution import Execution
from graphmagic.executor.options import Options
from graphmagic.executor.python_backend.generate import Generated
from graphmagic.executor.sites.frames import twin_of
from graphmagic.executor.sites.loops import LoopSite
from graphmagic.executor.sites.table import program_of
from graphmagic.frontend.source.syntax import RESULT
from graphmagic.ir import operations
from graphmagic.ir.activations import cursor_names
from graphmagic.ir.graph import Effect, Graph, Region, Value
from graphmagic.ir.nodes import For
from graphmagic.ir.places import MISSING
from graphmagic.ir.types import INT
from graphmagic.native.host.cores import thread_count
from graphmagic.native.lowering.exits import Cause
from graphmagic.primitives.inference import constant

LOOPS = (operations.FOR, operations.WHILE, operations.LOOP)
_ONCE = range(1)


def can_be_one_unit(graph: Graph) -> bool:
    """Say whether every statement outside the graph's loops runs, and running it again would change nothing."""
    nodes = graph.body.nodes
    is_straight = all(node.operation in LOOPS or not node.regions for node in nodes)
    others = (node.operation for node in graph.body.walk() if node.operation is not operations.STORE)
    return is_straight and not any(each is operations.CALL or Effect.WRITES in each.effects for each in others)


def as_one_loop(graph: Graph) -> Graph:
    """Put a graph's code in a loop of one step, which the executor compiles whole."""
    span = next(node.span for node in graph.body.nodes if node.operation in LOOPS)
    body = Region([Value(INT)], graph.body.nodes)
    once = For([constant(_ONCE), constant(0)], regions=[body, Region()], span=span)
    return Graph(graph.name, Region(graph.body.parameters, [once]))


class Unrecorded(threading.local):
    """Runs a graph through the executor under one trace that nobody reads, and so is filled in only once."""

    def __init__(self, generated: Generated, options: Options) -> None:
        self.twin = twin_of(
            generated.function, options, Execution(generated.definitions[0].source, options.level), None
        )

    def __call__(self, *inputs: object) -> object:
        __tracebackhide__ = True
        return self.twin(*inputs)


class _Variables(dict[str, Any]):
    """All that native code asks of a frame."""

    write = dict.__setitem__

    def read(self, name: str) -> Any:
        return self.get(name, MISSING)


class OneUnit:
    """Enters the native code of a graph from `as_one_loop` without a frame.

    If that does not simply return, as when NumPy would warn, the executor makes this call and the later ones.
    """

    def __init__(self, generated: Generated, options: Options) -> None:
        definition, self.otherwise = generated.definitions[0], Unrecorded(generated, options)
        loop = definition.body[0]
        assert isinstance(loop, ast.For)
        sites = (site for site in program_of(definition).sites if isinstance(site, LoopSite))
        self.versions = next(site for site in sites if site.statement is loop).versions
        self.names = [each.arg for each in definition.arguments.args]
        self.known = generated.function.__globals__ | dict(zip(cursor_names(loop), (_ONCE, 0), strict=True))
        self.threads = 1 if options.level == "O1" else thread_count()
        self.is_reliable = True

    def __call__(self, *inputs: object) -> object:
        __tracebackhide__ = True
        variables: Any = _Variables(self.known)
        variables.update(zip(self.names, inputs, strict=True))
        for version in self.versions.versions if self.is_reliable else ():
            compiled = version.compiled
            if (slots := compiled.arguments(variables)) and not compiled.obstacle(slots):
                if compiled.run(variables, slots, self.threads).exit.cause is Cause.RETURNED:
                    return variables[RESULT]
                self.is_reliable = False
                break
        return self.otherwise(*inputs)
