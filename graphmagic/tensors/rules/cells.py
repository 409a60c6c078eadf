"""Calls of Cells, which may share one graph, and of the things that only exist as a graph."""

from collections.abc import Callable
from typing import Any

from graphmagic.frontend.islands.calls import Arguments
from graphmagic.frontend.partial_eval.builder import Specialisation, specialise
from graphmagic.frontend.partial_eval.inputs import Request
from graphmagic.frontend.partial_eval.virtual_objects import Outside, held
from graphmagic.frontend.partial_eval.wrapping import BOX, has_virtual
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, leaves
from graphmagic.passes.cleanup import all_nodes
from graphmagic.tensors.calling import GraphCallable
from graphmagic.tensors.cell import Cell
from graphmagic.tensors.rules.loaded import LoadedBuilder
from graphmagic.tensors.rules.subgraphs import Rejected
from graphmagic.tensors.transforming import Differentiated, Vectorized


class CellBuilder(LoadedBuilder):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.shared: dict[Any, list[tuple[Specialisation, Request]]] = {}

    def rules(self) -> dict[Any, Callable[..., Value]]:
        return super().rules() | {Cell.__call__: self._call_cell, GraphCallable.__call__: self._call_graph}

    def _call_cell(self, cell: Value, /, *positional: Value, **named: Value) -> Value:
        arguments = Arguments(list(positional), named)
        is_shared = getattr(self.class_of(cell).__init__, "shares_graph", False)  # type: ignore[misc]
        can_share = is_shared and isinstance(held(cell), Outside) and not named and not self.is_stale
        if can_share and (result := self._call_shared(held(cell), arguments.positional)):
            return result
        return self.invoke(self.attribute(cell, "construct"), arguments)

    def _call_shared(self, cell: Outside, values: list[Value]) -> Value | None:
        """Call the graph of an earlier instance whose guards hold for this one. Return None to inline it instead."""
        if any(has_virtual(value.type) or UNKNOWN in leaves(value.type) for value in values):
            return None
        key = type(cell.value), *((value.type, repr(held(value))) for value in values)
        if key in self.shared and not self.shared[key]:
            return None
        versions = self.shared.setdefault(key, [])
        found = next((each for each in versions if type(each[0].enter_with(cell.value)) is tuple), None)
        if found is None:
            if (found := self._build_shared(cell, values)) is None:
                return None
            versions.append(found)
        block, request = found
        homes = {request.start: self.request.start, request.start.then("item", 0): cell.path}
        self.require(cell.path.then("applied", block.enter_with), "class", tuple)
        captured = [self.observe(each.source.moved(homes)) for each in block.inputs]
        if self.line:
            self.line.callees.update((line, None) for line in block.journal.lines.values())
        passed = [value for value in values if not isinstance(value, Constant)]
        return self.thawed(self.emit(operations.CALL, passed + captured, block.result, graph=block.graph).output)

    def _build_shared(self, cell: Outside, values: list[Value]) -> tuple[Specialisation, Request] | None:
        def build(builder: CellBuilder) -> Specialisation:
            builder.line, builder.span, builder.syntax = self.line, self.span, self.syntax
            builder.shared = self.shared
            builder.finished = self.finished
            arguments = [value if isinstance(value, Constant) else Value(value.type) for value in values]
            builder.graph.body.parameters += [each for each in arguments if not isinstance(each, Constant)]
            root = builder.root_value(0)
            return builder.specialise(
                lambda: builder.invoke(builder.attribute(root, "construct"), Arguments(arguments))
            )

        request = Request((cell.value,))
        try:
            block = specialise(CellBuilder, request, build)
        except Unsupported:
            return None
        if block.result == UNKNOWN or any(
            node.operation in (operations.PYTHON, BOX) for node in all_nodes(block.graph)
        ):
            return None
        for key, line in block.journal.lines.items():
            self.journal.lines.setdefault(key, line)
        self.journal.owners = block.journal.owners | self.journal.owners
        return block, request

    def _call_graph(self, callee: Value, /, *positional: Value, **named: Value) -> Value:
        """Inside a function an error waits until its line runs, when Python makes the call and it is raised again."""
        cls, arguments = self.class_of(callee), Arguments(list(positional), named)
        write = {Differentiated: self.call_differentiated, Vectorized: self.call_vectorized}.get(cls, self.call_loaded)
        if self.is_stale or any(UNKNOWN in leaves(value.type) for value in [*positional, *named.values()]):
            raise self.untyped()
        try:
            return write(callee, arguments)
        except Rejected as rejected:
            if self.line is None or self.resume is None:
                raise
            raise Unsupported(reasons.WOULD_RAISE, rejected.error) from None
