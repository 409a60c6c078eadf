"""The builder of whole calls, and the graph that it gives with all that must hold for the graph to be right."""

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.islands.variables import Unreachable
from graphmagic.frontend.partial_eval.closure_conversion import finish_graph
from graphmagic.frontend.partial_eval.guards import Guard, Path, compile_entry
from graphmagic.frontend.partial_eval.inputs import Input, Request
from graphmagic.frontend.partial_eval.journal import Journal
from graphmagic.frontend.partial_eval.loops import LoopBuilder
from graphmagic.frontend.partial_eval.statements import Piece
from graphmagic.frontend.partial_eval.virtual_objects import Plan, Restart
from graphmagic.frontend.partial_eval.wrapping import has_virtual
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Graph, Node, Value
from graphmagic.ir.locks import cached_property
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Fallback, Unsupported
from graphmagic.ir.types import UNKNOWN, Type
from graphmagic.passes.cleanup import all_nodes

MOST_ATTEMPTS = 200


@dataclass(eq=False)
class Specialisation:
    """`result` is the type of the graph's result before wrappers were erased."""

    graph: Graph
    result: Type
    guards: list[Guard]
    inputs: list[Input]
    distinct: list[Path]
    journal: Journal

    @cached_property
    def enter(self) -> Callable[[tuple[Any, ...]], tuple[Any, ...] | int]:
        return compile_entry(self.guards, [each.data for each in self.inputs], self.distinct)

    def enter_with(self, *roots: Any) -> tuple[Any, ...] | int:
        return self.enter(roots)

    @property
    def fallbacks(self) -> list[Fallback]:
        return fallbacks_in(self.graph)


def python_nodes(graph: Graph) -> list[Node]:
    return [node for node in all_nodes(graph) if node.operation is operations.PYTHON]


def fallbacks_in(graph: Graph) -> list[Fallback]:
    return [node.attributes["fallback"] for node in python_nodes(graph) if "fallback" in node.attributes]


class FunctionBuilder(LoopBuilder):
    def root_value(self, index: int) -> Value:
        return self.observe(self.request.start.then("item", index))

    def build_call(self, keywords: Sequence[str] = ()) -> Specialisation:
        """The roots are what is called, then its positional arguments, then those that `keywords` names."""
        callee, *values = map(self.root_value, range(len(self.request.roots)))
        count = len(values) - len(keywords)
        arguments = Arguments(values[:count], dict(zip(keywords, values[count:], strict=True)))
        self.syntax = _CALL
        return self.specialise(lambda: self.invoke(callee, arguments))

    def build_piece(self, piece: Piece) -> Specialisation:
        """The roots are the function, and the values of the piece's names."""
        function, *values = map(self.root_value, range(len(self.request.roots)))
        assert isinstance(function, Constant)
        self.piece, self.line, self.syntax = piece, piece.line, _CALL
        self.piece_call = call = self.real_call(function, piece.function, frozenset(piece.names))
        call.site = piece.site
        pairs = zip(piece.names, values, self.request.roots[1:], strict=True)
        bound = {name: value for name, value, real in pairs if real is not MISSING}
        return self.specialise(lambda: self.run_body(call, piece.statements, bound))

    def specialise(self, build: Callable[[], Value]) -> Specialisation:
        result: Type = UNKNOWN
        with contextlib.suppress(Unreachable):
            value = self.frozen(build())
            if has_virtual(value.type):
                value = self.box(value, lambda made: True)
            result = value.type
            self.span = self.region.nodes[-1].span if self.region.nodes else self.span
            self.emit(operations.RETURN, [value])
        self.graph.name = next((line.function for line in self.journal.lines.values()), self.graph.name)
        self.drop_unused_inputs()
        escaped = finish_graph(self.graph, self.finished)
        assert not escaped, "a value is used outside the graph that defines it"
        inputs = [self.inputs[value] for value in self.graph.body.parameters if value in self.inputs]
        return Specialisation(self.graph, result, list(self.guards.values()), inputs, list(self.distinct), self.journal)

    def drop_unused_inputs(self) -> None:
        """A real object may have been asked for by code that was then thrown away."""
        used = {value for node in all_nodes(self.graph) for value in node.inputs}
        parameters = self.graph.body.parameters
        parameters[:] = [each for each in parameters if each.type != UNKNOWN or each in used]


_CALL = ast.Pass()  # Stands for the syntax of the outermost call.

B = TypeVar("B", bound=FunctionBuilder)


def specialise(cls: type[B], request: Request, build: Callable[[B], Specialisation]) -> Specialisation:
    """Build until the plan stops changing. Raises `Unsupported` if Python must make the whole call."""
    plan = Plan()
    for _ in range(MOST_ATTEMPTS):
        with contextlib.suppress(Restart):
            return build(cls(request, plan, Journal()))
    raise Unsupported(reasons.LIMIT, f"{MOST_ATTEMPTS} attempts at one graph")
