"""The builder of islands: its table of syntax, and the ways to start it."""

import ast
import functools
from typing import ClassVar

from graphmagic.frontend.core import expressions as shared_expressions
from graphmagic.frontend.core import statements as shared_statements
from graphmagic.frontend.core.builder import ExpressionHandlers, StatementHandlers
from graphmagic.frontend.islands import assignments, calls, expressions, loops, statements
from graphmagic.frontend.islands.state import IslandState
from graphmagic.frontend.source.syntax import assigned_names
from graphmagic.ir import reasons
from graphmagic.ir.activations import Position, cursor_names
from graphmagic.ir.graph import Graph, Value, Variable
from graphmagic.ir.islands import Island, Profile
from graphmagic.ir.nodes import Statement
from graphmagic.ir.observed import Sizes
from graphmagic.ir.places import Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.spans import Source
from graphmagic.ir.types import MOST_ITEMS, UNKNOWN, Type, is_typed, weight
from graphmagic.passes.decompositions import DECOMPOSITIONS
from graphmagic.primitives.table import Primitive


class IslandBuilder(IslandState):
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

    truth = expressions.truth
    operate = expressions.operate
    compare = expressions.compare
    subscript = expressions.subscript
    attribute = expressions.attribute
    assign = assignments.assign
    widen = loops.widen
    block = statements.block
    leave_to_python = statements.leave_to_python

    def __init__(self, source: Source, scope: Scope, sizes: Sizes, profile: Profile, code: list[ast.stmt]) -> None:
        super().__init__(Graph(f"line_{code[0].lineno}"), source, scope, sizes, profile)
        self.code = code
        self._head_types: dict[Variable, Type] = {}
        for name in assigned_names(code):
            self.declare(name)

    def apply(self, primitive: Primitive | str, /, *inputs: Value, **attributes: object) -> Value:
        name = primitive if isinstance(primitive, str) else primitive.name
        if name in ("tuple", "list") and sum(weight(value.type) for value in inputs) > MOST_ITEMS:
            raise Unsupported(reasons.LIMIT, f"{MOST_ITEMS} items in a tuple or a list")
        decompose = DECOMPOSITIONS.get(name)
        return (decompose and decompose(self, *inputs, **attributes)) or super().apply(primitive, *inputs, **attributes)

    def add_statement(self, index: int) -> Statement:
        """Build one of the statements as it stands, without splitting it."""
        return statements.statement(self, Position(self.code, index, self.root, None))

    def add_header(self) -> Statement:
        """Build only what a `for` loop runs over."""
        loop, position = self.code[0], Position(self.code, 0, self.root, None)
        assert isinstance(loop, ast.For)
        return statements.statement(
            self, position, lambda: loops.item_of(self, loop, loops.sequence_of(self, loop.iter))
        )

    def add_running_loop(self) -> None:
        """Build a loop that is entered at its head, with a `for` loop's cursor in temporaries, up to its `else`."""
        (loop,) = self.code
        if isinstance(loop, ast.For):
            sequence, taken = map(self.declare, cursor_names(loop))
            position = Position(self.code, 0, self.root, None)
            statements.statement(
                self, position, lambda: loops.for_loop(self, loop, self.load(sequence), self.load(taken), [])
            )
        else:
            position = Position(statements.parts_of(self, loop), 0, self.root, None)
            assert isinstance(position.statement, ast.While)
            statements.statement(
                self, position, functools.partial(loops.while_loop, self, position.statement, with_else=False)
            )
        head = self.heads.get((self.root, position.statement))
        for variable, type_ in head.types.items() if head else ():
            if variable in self.entry_types and is_typed(resolved := self.resolve(variable, type_)):
                self._head_types[variable] = resolved

    def finish(self) -> Island:
        for node in self.graph.body.walk():
            if isinstance(node, Statement) and node.after:
                for variable, type_ in node.after.items():
                    node.after[variable] = UNKNOWN if type_ is UNKNOWN else self.resolve(variable, type_)
        outermost = [node for node in self.graph.body.nodes if isinstance(node, Statement)]
        types = self.entry_types, self._head_types
        return Island(self.graph, self.root, self.outside, *types, self.pinned, self.unprofiled, outermost)
