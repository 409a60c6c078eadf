"""The builder of whole calls: its table of syntax, and the ways to start it."""

import contextlib
from collections.abc import Callable, Sequence
from typing import ClassVar

from graphmagic.frontend.core import expressions as shared_expressions
from graphmagic.frontend.core import statements as shared_statements
from graphmagic.frontend.core.arguments import Arguments
from graphmagic.frontend.core.builder import ExpressionHandlers, StatementHandlers
from graphmagic.frontend.core.flow import Unreachable
from graphmagic.frontend.partial_eval import (
    assignments,
    attributes,
    boxing,
    calls,
    constants,
    expressions,
    fallbacks,
    inlining,
    inputs,
    loops,
    operators,
    statements,
    subscripts,
    variables,
)
from graphmagic.frontend.partial_eval.closure_conversion import finish_graph
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.extension import Extension
from graphmagic.frontend.partial_eval.specialisation import Piece, Request, Specialisation
from graphmagic.frontend.partial_eval.virtual_objects import Lessons, Restart
from graphmagic.frontend.partial_eval.wrapping import has_virtual
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.nodes import all_nodes
from graphmagic.ir.places import MISSING
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, Type

MOST_ATTEMPTS = 200


class FunctionBuilder(Evaluator):
    expression_handlers: ClassVar[ExpressionHandlers] = {
        **shared_expressions.EXPRESSIONS,
        **expressions.EXPRESSIONS,
        **calls.EXPRESSIONS,
    }
    statement_handlers: ClassVar[StatementHandlers] = {
        **shared_statements.STATEMENTS,
        **statements.STATEMENTS,
        **assignments.STATEMENTS,
        **loops.STATEMENTS,
    }

    pin = constants.pin
    choose = boxing.choose
    load_name = variables.load_name
    store = variables.store
    fallback = fallbacks.fallback
    subscript = subscripts.subscript
    truth = operators.truth
    operate = operators.operate
    compare = operators.compare
    attribute = attributes.attribute
    special = attributes.special
    invoke = calls.invoke
    block = statements.block
    function_body = statements.function_body
    leave_to_python = statements.leave_to_python
    assign = assignments.assign

    def root_value(self, index: int) -> Value:
        return inputs.observe(self, self.request.start.then("item", index))

    def build_call(self, keywords: Sequence[str] = ()) -> Specialisation:
        """The roots are what is called, then its positional arguments, then those that `keywords` names."""
        callee, *values = map(self.root_value, range(len(self.request.roots)))
        count = len(values) - len(keywords)
        arguments = Arguments(values[:count], dict(zip(keywords, values[count:], strict=True)))
        return self.specialise(lambda: self.invoke(callee, arguments))

    def build_piece(self, piece: Piece) -> Specialisation:
        """The roots are the function, and the values of the piece's names."""
        function, *values = map(self.root_value, range(len(self.request.roots)))
        assert isinstance(function, Constant)
        self.piece, self.line = piece, piece.line
        self.piece_call = call = inlining.real_call(self, function, piece.function, frozenset(piece.names))
        call.site = piece.site
        pairs = zip(piece.names, values, self.request.roots[1:], strict=True)
        bound = {name: value for name, value, real in pairs if real is not MISSING}
        return self.specialise(lambda: inlining.run_body(self, call, piece.statements, bound))

    def specialise(self, build: Callable[[], Value]) -> Specialisation:
        result: Type = UNKNOWN
        with contextlib.suppress(Unreachable):
            value = boxing.frozen(self, build())
            if has_virtual(value.type):
                value = boxing.box(self, value, lambda made: True)
            result = value.type
            self.span = self.region.nodes[-1].span if self.region.nodes else self.span
            self.emit(operations.RETURN, [value])
        self.graph.name = next((line.function for line in self.journal.lines.values()), self.graph.name)
        self.drop_unused_inputs()
        escaped = finish_graph(self.graph, self.finished)
        assert not escaped, "a value is used outside the graph that defines it"
        used = [self.inputs[value] for value in self.graph.body.parameters if value in self.inputs]
        guards = list(self.guards.values())
        return Specialisation(self.graph, result, guards, used, list(self.distinct), self.journal, bool(self.hoisted))

    def drop_unused_inputs(self) -> None:
        """A real object may have been asked for by code that was then thrown away."""
        used = {value for node in all_nodes(self.graph) for value in node.inputs}
        parameters = self.graph.body.parameters
        parameters[:] = [each for each in parameters if each.type != UNKNOWN or each in used]


def specialise(
    request: Request, extension: Extension[Evaluator], build: Callable[[FunctionBuilder], Specialisation]
) -> Specialisation:
    """Build until nothing more is learnt. Raises `Unsupported` if Python must make the whole call."""
    lessons = Lessons()
    for _ in range(MOST_ATTEMPTS):
        with contextlib.suppress(Restart):
            return build(FunctionBuilder(request, extension, lessons))
    raise Unsupported(reasons.LIMIT, f"{MOST_ATTEMPTS} attempts at one graph")
