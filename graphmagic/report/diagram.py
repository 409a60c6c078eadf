"""A graph, reduced to what is worth drawing: a card for each statement, in frames for regions and kernels."""

import itertools
from collections.abc import Hashable

from graphmagic.executor.trace import NativeUnit
from graphmagic.frontend.source.syntax import is_temporary
from graphmagic.ir import operations
from graphmagic.ir.graph import Graph, Node, Region, free_values
from graphmagic.ir.nodes import Call, Inline, Store
from graphmagic.ir.spans import Span
from graphmagic.report import wording
from graphmagic.report.cards import Card, Frame
from graphmagic.report.expression_trees import Terms, Wiring
from graphmagic.report.listing import Layout

_REGION_NAMES = {
    "if": ("then", "else"),
    "for": ("loop body", "else"),
    "while": ("loop test", "loop body", "else"),
    "loop": ("loop test", "loop body"),
}


class Diagram:
    """`inputs` are the wires that are read before the graph writes them, with their names and types."""

    def __init__(self, graph: Graph, layout: Layout) -> None:
        self._layout = layout
        self._drawn: set[Hashable] = {graph}  # A function is drawn once, however often it is called.
        self._called: list[Graph] = []
        self._wiring = Wiring()
        self.inputs = self._wiring.inputs
        self.root = Frame(graph.name)
        for index, parameter in enumerate(graph.body.parameters, 1):
            self._wiring.names[parameter] = f"input {index}"
        self._add_region(graph.body, self.root, None)
        own_items = len(self.root.items)
        for called in self._called:
            self.root.items.append(frame := Frame(f"{called.name}, as a graph of its own"))
            self._wiring.arguments.update(called.body.parameters)
            self._wiring.names.update(
                (each, f"argument {index}") for index, each in enumerate(called.body.parameters, 1)
            )
            self._add_region(called.body, frame, None)
        self._connect()
        functions = self.root.items[own_items:]
        del self.root.items[own_items:]
        for each in (self.root, *functions):
            assert isinstance(each, Frame)
            _frame_kernels(each, None)
        self.root.items += functions

    def _add_region(self, region: Region, frame: Frame, card: Card | None) -> None:
        """Without a card, nodes that stand outside any statement get one for each line."""
        for node in region.nodes:
            if node.operation is operations.STATEMENT:
                self._add_region(node.regions[0], frame, self._card_at(node.span, frame))
                continue
            last = frame.items[-1] if frame.items else None
            ended = last if node.operation is operations.YIELD and isinstance(last, Card) else None
            home = card or ended or self._card_at(node.span, frame)
            self._wiring.homes.update((value, home) for value in node.outputs)
            if isinstance(node, Call) and (called := node.graph) not in self._drawn:
                self._drawn.add(called)
                self._called.append(called)
            if isinstance(node, Inline):
                self._add_function(node, frame)
            else:
                self._add_blocks(node, frame, home, has_statements=card is not None)
            home.nodes.append(node)

    def _card_at(self, span: Span, frame: Frame) -> Card:
        """A statement that was split into parts is still one card."""
        card = next((item for item in reversed(frame.items) if isinstance(item, Card)), None)
        if card is None or (card.span.source, card.span.line) != (span.source, span.line):
            frame.items.append(card := Card(span, self._layout.find(span)))
        return card

    def _add_function(self, node: Inline, frame: Frame) -> None:
        activation = node.activation
        if activation.definition not in self._drawn:
            self._drawn.add(activation.definition)
            self._wiring.arguments.update(free_values(*node.regions))
            frame.items.append(inner := Frame(f"{activation.name}, inlined"))
            self._add_region(node.regions[0], inner, None)

    def _add_blocks(self, node: Node, frame: Frame, home: Card, *, has_statements: bool) -> None:
        names = _REGION_NAMES.get(node.operation.name, ())
        for region, name in itertools.zip_longest(node.regions, names[: len(node.regions)], fillvalue="case"):
            assert isinstance(region, Region)
            self._wiring.homes.update((value, home) for value in region.parameters)
            is_block = any(each.operation is operations.STATEMENT for each in region.nodes) or not has_statements
            if is_block and any(each.operation is not operations.YIELD for each in region.nodes):
                frame.items.append(inner := Frame(str(name)))
                self._add_region(region, inner, home if has_statements else None)
            else:
                self._add_region(region, frame, home)

    def _connect(self) -> None:
        cards = list(self.root.cards())
        for card in cards:
            for node in card.nodes:
                if isinstance(node, Store) and is_temporary(node.variable.name):
                    self._wiring.temporaries[node.variable] = node.inputs[0]
                for value in node.inputs:
                    is_load = value.node is not None and value.node.operation is operations.LOAD
                    if (
                        self._wiring.homes.get(value, card) is not card
                        and not is_load
                        and value not in self._wiring.arguments
                    ):
                        self._wiring.exported.add(value)
        for card in cards:
            Terms(self._wiring, card).add_results()
            self._wiring.written.update(card.writes)


def _frame_kernels(frame: Frame, enclosing: NativeUnit | None) -> None:
    """Put a frame around each run of statements that are one piece of native code."""
    items: list[Card | Frame] = []
    unit, kernel = enclosing, None
    for item in frame.items:
        if isinstance(item, Frame):
            _frame_kernels(item, unit)
        elif (item.unit or enclosing) is not unit:
            unit, kernel = item.unit or enclosing, None
            if unit and unit is not enclosing:
                label = f"{wording.kernel_name(unit)} {wording.kernel_kind(unit)}"
                items.append(kernel := Frame(label, is_kernel=True))
        (kernel.items if kernel else items).append(item)
    frame.items = items
