"""A graph, reduced to what is worth drawing: a card for each statement, in frames for regions and kernels."""

import ast
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from graphmagic.executor.trace import NativeUnit
from graphmagic.frontend.syntax import RESULT, is_temporary
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Graph, Node, Region, Value, Variable, free_values
from graphmagic.ir.places import Named, Place
from graphmagic.ir.printer import format_constant
from graphmagic.ir.spans import Source, Span
from graphmagic.ir.types import NONE, UNKNOWN, ConstantType, ObjectType
from graphmagic.report import wording
from graphmagic.report.listing import Layout, Line

LONGEST_LABEL = 31
DEEPEST_TERM = 40
HOLE = "•"  # In a label, the operand that an edge brings.

_SYMBOLS = {
    name: symbol
    for symbol, names in {
        "+": "add",
        "-": "subtract sub",
        "*": "multiply mul",
        "/": "divide truediv",
        "//": "floor_divide floordiv",
        "%": "remainder mod",
        "**": "power pow",
        "@": "matmul",
        "<": "less lt",
        "<=": "less_equal le",
        ">": "greater gt",
        ">=": "greater_equal ge",
        "==": "equal eq",
        "!=": "not_equal ne",
        "&": "bitwise_and and",
        "|": "bitwise_or or",
        "^": "bitwise_xor xor",
    }.items()
    for name in names.split()
}
_REGION_NAMES = {"if": ("then", "else"), "for": ("loop body", "else"), "while": ("loop test", "loop body", "else")}

Wire = Place | Variable | Value  # What carries a value from one statement to another.


@dataclass(eq=False)
class Term:
    """An operation, with those that feed it. `place` is "python" or "numpy" if it runs apart from its statement."""

    label: str
    type: str = ""
    operands: list["Term"] = field(default_factory=list)
    place: str = ""
    size: int = 1  # The number of operations that it stands for. A name or a constant has none.

    def walk(self) -> Iterator["Term"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()


@dataclass(eq=False)
class Card:
    span: Span
    line: Line | None
    nodes: list[Node] = field(default_factory=list)
    results: list[Term] = field(default_factory=list)
    reads: dict[Wire, None] = field(default_factory=dict)
    writes: dict[Wire, str] = field(default_factory=dict)  # With their names.

    @property
    def decision(self) -> str | None:
        return self.line.decision if self.line else None

    @property
    def status(self) -> str:
        """What the compiler added, such as the call of a gradient, has no line and no decision."""
        return self.decision or "did not run" * bool(self.span.line)

    @property
    def unit(self) -> NativeUnit | None:
        return self.line.units[0] if self.line and self.line.units else None


@dataclass(eq=False)
class Frame:
    label: str
    items: list["Card | Frame"] = field(default_factory=list)
    is_kernel: bool = False

    def cards(self) -> Iterator[Card]:
        for item in self.items:
            yield from item.cards() if isinstance(item, Frame) else (item,)


class Diagram:
    """`inputs` are the wires that are read before the graph writes them, with their names and types."""

    def __init__(self, graph: Graph, layout: Layout) -> None:
        self._layout = layout
        self._homes: dict[Value, Card] = {}
        self._drawn: set[Any] = {graph}  # A function is drawn once, however often it is called.
        self._called: list[Graph] = []
        self._temporaries: dict[Variable, Value] = {}
        self._names: dict[Wire, str] = {}
        self._exported: dict[Value, None] = {}
        self._arguments: set[Value] = set()
        self._named_lines: set[tuple[Source, int]] = set()
        self.inputs: dict[Wire, tuple[str, str]] = {}
        self.root = Frame(graph.name)
        for index, parameter in enumerate(graph.body.parameters, 1):
            self._names[parameter] = f"input {index}"
        self._add_region(graph.body, self.root, None)
        own_items = len(self.root.items)
        for called in self._called:
            self.root.items.append(frame := Frame(f"{called.name}, as a graph of its own"))
            self._arguments.update(called.body.parameters)
            self._names.update((each, f"argument {index}") for index, each in enumerate(called.body.parameters, 1))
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
            self._homes.update((value, home) for value in node.outputs)
            if isinstance(called := node.attributes.get("graph"), Graph) and called not in self._drawn:
                self._drawn.add(called)
                self._called.append(called)
            if node.operation is operations.INLINE:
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

    def _add_function(self, node: Node, frame: Frame) -> None:
        activation = node.attributes["activation"]
        if activation.definition not in self._drawn:
            self._drawn.add(activation.definition)
            self._arguments.update(free_values(*node.regions))
            frame.items.append(inner := Frame(f"{activation.name}, inlined"))
            self._add_region(node.regions[0], inner, None)

    def _add_blocks(self, node: Node, frame: Frame, home: Card, *, has_statements: bool) -> None:
        names = _REGION_NAMES.get(node.operation.name, ()) or ("loop test", "loop body") * (
            node.operation.name == "loop"
        )
        for region, name in itertools.zip_longest(node.regions, names[: len(node.regions)], fillvalue="case"):
            assert isinstance(region, Region)
            self._homes.update((value, home) for value in region.parameters)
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
                if node.operation is operations.STORE and is_temporary(node.attributes["variable"].name):
                    self._temporaries[node.attributes["variable"]] = node.inputs[0]
                for value in node.inputs:
                    is_load = value.node is not None and value.node.operation is operations.LOAD
                    if self._homes.get(value, card) is not card and not is_load and value not in self._arguments:
                        self._exported[value] = None
        written: set[Wire] = set()
        for card in cards:
            _Terms(self, card, written).add_results()
            written.update(card.writes)


class _Terms:
    """Turns one card's nodes into trees, and notes the wires that it reads and writes."""

    def __init__(self, diagram: Diagram, card: Card, written: set[Wire]) -> None:
        self.diagram, self.card, self.written = diagram, card, written
        self.shown: dict[Node, str] = {}  # A value that is used again is only named.
        self.members: dict[Value, Value] = {}  # The union that a case's parameter is a member of.
        self.used = {value for node in card.nodes for value in _operands(node)}

    def add_results(self) -> None:
        card, diagram = self.card, self.diagram
        inner = {each for node in card.nodes if node.outputs for region in node.regions for each in region.nodes}
        stores = (node for node in card.nodes if node.operation is operations.STORE)
        stored = {node.inputs[0]: name for node in stores if not is_temporary(name := node.attributes["variable"].name)}
        for node in card.nodes:
            exported = [value for value in node.outputs if value in diagram._exported]
            if node.operation is operations.STORE:
                if not is_temporary((variable := node.attributes["variable"]).name):
                    self._add_write(_wire_of(variable), variable.name, node.inputs[0])
                elif variable.name == RESULT:
                    card.results.append(
                        Term("return", operands=[self._value(node.inputs[0], 1)], place="result", size=0)
                    )
            elif exported:
                for value in exported:
                    if value in stored:
                        card.writes[value] = diagram._names[value] = stored[value]
                    else:
                        self._add_write(value, self._name_for(node), value)
            elif self._is_result(node) and not (node in inner and node.operation is operations.YIELD):
                card.results.append(self._operation(node, 0))
            for value in (each for region in node.regions for each in region.parameters if each in diagram._exported):
                card.writes[value] = diagram._names[value] = "item" if node.operation is operations.FOR else "state"

    def _is_result(self, node: Node) -> bool:
        if (fallback := node.attributes.get("fallback")) and fallback.reason in (reasons.IMPORT, reasons.DEFINITION):
            return False
        if node.operation is operations.LOAD or any(value in self.used for value in node.outputs):
            return False
        has_effect = Effect.WRITES in node.operation.effects or node.operation is operations.INLINE
        return has_effect or (bool(node.inputs) and (not node.outputs or node is self.card.nodes[-1]))

    def _name_for(self, node: Node) -> str:
        """Name a value whose variable was optimised away from the text, or else number it."""
        span, named = node.span, self.diagram._named_lines
        target = re.match(r"\s*(\w+)\s*=[^=]", span.source.line(span.line))
        if target and node is self.card.nodes[-1] and (span.source, span.line) not in named:
            named.add((span.source, span.line))  # A gradient comes back to the line, for other values.
            return target[1]
        return f"%{len(self.diagram._names)}"

    def _add_write(self, wire: Wire, name: str, value: Value) -> None:
        self.card.writes[wire] = self.diagram._names[wire] = name
        if value.node is not None or isinstance(value, Constant) or self.diagram._homes.get(value) is not self.card:
            term = self._value(value, 1)
            if value.type == UNKNOWN and self.card.line and (seen := self.card.line.types.get(name)):
                term.type = f"{seen.text} ({seen.origin})"
            self.card.results.append(Term(name or "value", operands=[term], place="result", size=0))

    def _value(self, value: Value, depth: int) -> Term:
        diagram, node, type_ = self.diagram, value.node, str(value.type)
        if isinstance(value, Constant):
            return Term(_shortened(format_constant(value.value)), type_, size=0)
        if node is not None and node.operation is operations.LOAD:
            variable = node.attributes["variable"]
            if variable in diagram._temporaries:
                return self._value(diagram._temporaries[variable], depth)
            if value not in diagram._arguments or diagram._homes.get(value) is self.card:
                self._read(_wire_of(variable), variable.name, value)
            return Term(_shortened(variable.name), type_, size=0)
        if value in self.members:
            return replace(self._value(self.members[value], depth), type=type_)
        if node is None or diagram._homes.get(value) is not self.card:
            if value in diagram._names and value not in diagram._arguments:
                self._read(value, diagram._names[value], value)
            return Term(
                diagram._names.get(value) or ("argument" if value in diagram._arguments else "value"), type_, size=0
            )
        if node in self.shown or depth > DEEPEST_TERM:
            return Term(self.shown.get(node, node.operation.name), type_, size=0)
        return self._operation(node, depth)

    def _read(self, wire: Wire, name: str, value: Value) -> None:
        self.card.reads[wire] = None
        if wire not in self.written and wire not in self.card.writes:
            self.diagram.inputs.setdefault(wire, (name, str(value.type)))

    def _operation(self, node: Node, depth: int) -> Term:
        if node.operation is operations.DISPATCH and node.outputs and (yielded := _operands(node)[1:]):
            # Every case does the same, each for another type, so the last one stands for all.
            self.members.update((value, node.inputs[0]) for region in node.regions for value in region.parameters)
            return replace(self._value(yielded[-1], depth), type=str(node.outputs[0].type))
        operands = [self._value(value, depth + 1) for value in _operands(node) if not _is_code(value)]
        type_ = ", ".join(str(value.type) for value in node.outputs if value.type != NONE)
        name = _name_of(node, self.card)
        texts = [HOLE if each.size else each.label for each in operands]
        if node.operation is operations.PYTHON and "fallback" not in node.attributes:
            label = "the rest, compiled when reached"
        elif node.operation is operations.PYTHON:
            fallback = node.attributes["fallback"]
            label = fallback.subject if fallback.reason is reasons.UNKNOWN_CALL else fallback.span.text
            self._read_names_in(node)
        elif name in ("getitem", "setitem") and len(operands) > 1 and _is_plain_index(operands[1]):
            is_spelled_out = name == "getitem" and texts[0] != HOLE and re.fullmatch(r"[\w.]+\[[^=]*\]", node.span.text)
            label = node.span.text if is_spelled_out else " = ".join([f"{texts[0]}[…]", *texts[2:]])
            del operands[1]
        elif name in _SYMBOLS and len(texts) == 2:
            label = _SYMBOLS[name] if texts == [HOLE, HOLE] else f" {_SYMBOLS[name]} ".join(texts)
        elif name == "to.bool" and len(operands) == 1:
            return operands[0]
        elif set(texts) <= {HOLE}:
            label = name
        else:
            label = f"{name}({', '.join(texts)})" if node.outputs else f"{name} {', '.join(texts)}"
        term = Term(_shortened(label), type_, [each for each in operands if each.size], self._place(node))
        self.shown[node] = name if term.operands else term.label
        return term

    def _read_names_in(self, fallback: Node) -> None:
        """Python reads some variables itself, as in an f-string, and so they are not the node's inputs."""
        syntax = fallback.attributes.get("syntax")
        for each in ast.walk(syntax) if isinstance(syntax, ast.AST) else ():
            wire = Named(each.id) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load) else None
            if wire and (wire in self.written or wire in self.diagram.inputs):
                self.card.reads[wire] = None

    def _place(self, node: Node) -> str:
        if "fallback" in node.attributes:
            return "python"
        steps = self.card.line.steps if self.card.line else ()
        notes = (step.note for step in steps if step.unit and step.note and step.note.span != step.span)
        return "numpy" * any(_extent(note.span) == _extent(node.span) for note in notes)


def _name_of(node: Node, card: Card) -> str:
    if node.operation is operations.INLINE:
        return node.attributes["activation"].name
    if node.operation is operations.CALL:
        return node.attributes["graph"].name
    if node.operation is operations.YIELD and any(each.operation is operations.WHILE for each in card.nodes):
        return "while"
    return node.operation.name.removeprefix("op.")


def _is_plain_index(index: Term) -> bool:
    """Say whether an index is made of numbers and slices, whose arithmetic is not worth drawing."""
    return not any(each.place or ("[" in each.type and not each.type.startswith("tuple")) for each in index.walk())


def _wire_of(variable: Variable) -> Wire:
    """Each statement of a cell has its own `Variable` for a name."""
    return variable.place or variable


def _operands(node: Node) -> list[Value]:
    if node.operation is operations.INLINE:
        return free_values(*node.regions)
    if node.operation is operations.FOR:
        return node.inputs[:1]
    last = [region.nodes[-1] for region in node.regions if region.nodes] if node.outputs else []
    return node.inputs + [value for each in last if each.operation is operations.YIELD for value in each.inputs]


def _is_code(value: Value) -> bool:
    """Modules and functions are not data, and would only crowd the picture."""
    type_ = value.type
    if isinstance(type_, ConstantType):
        return callable(type_.value) or str(type_) == "module"
    return isinstance(type_, ObjectType) and type_.code is not None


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


def _extent(span: Span) -> tuple[int, int, int, int]:
    return span.line, span.column, span.end_line, span.end_column


def _shortened(text: str) -> str:
    return wording.shortened(text, LONGEST_LABEL)
