"""Turns a statement's nodes into the trees of operations on its card."""

import ast
import re
from dataclasses import dataclass, field, replace

from graphmagic.frontend.source.syntax import RESULT, is_temporary
from graphmagic.ir import operations, reasons
from graphmagic.ir.graph import Constant, Effect, Node, Value, Variable, free_values
from graphmagic.ir.nodes import Call, Inline, Load, Python, Rest, Store
from graphmagic.ir.places import Named
from graphmagic.ir.printer import format_constant
from graphmagic.ir.spans import Source, Span
from graphmagic.ir.types import NONE, UNKNOWN, ConstantType, ObjectType
from graphmagic.report import wording
from graphmagic.report.cards import Card, Term, Wire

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


@dataclass
class Wiring:
    """What the cards of one diagram know about each other's values."""

    homes: dict[Value, Card] = field(default_factory=dict)  # The card that makes each value.
    exported: set[Value] = field(default_factory=set)  # Those that another card uses.
    arguments: set[Value] = field(default_factory=set)  # Those that a function takes from its caller.
    temporaries: dict[Variable, Value] = field(default_factory=dict)
    names: dict[Wire, str] = field(default_factory=dict)
    named_lines: set[tuple[Source, int]] = field(default_factory=set)
    written: set[Wire] = field(default_factory=set)  # By the cards so far.
    inputs: dict[Wire, tuple[str, str]] = field(default_factory=dict)


class Terms:
    """Turns one card's nodes into trees, and notes the wires that it reads and writes."""

    def __init__(self, wiring: Wiring, card: Card) -> None:
        self.wiring, self.card = wiring, card
        self.shown: dict[Node, str] = {}  # A value that is used again is only named.
        self.members: dict[Value, Value] = {}  # The union that a case's parameter is a member of.
        self.used = {value for node in card.nodes for value in _operands(node)}

    def add_results(self) -> None:
        card, wiring = self.card, self.wiring
        inner = {each for node in card.nodes if node.outputs for region in node.regions for each in region.nodes}
        stores = (node for node in card.nodes if isinstance(node, Store))
        stored = {node.inputs[0]: name for node in stores if not is_temporary(name := node.variable.name)}
        for node in card.nodes:
            exported = [value for value in node.outputs if value in wiring.exported]
            if isinstance(node, Store):
                if not is_temporary((variable := node.variable).name):
                    self._add_write(_wire_of(variable), variable.name, node.inputs[0])
                elif variable.name == RESULT:
                    card.results.append(
                        Term("return", operands=[self._value(node.inputs[0], 1)], place="result", size=0)
                    )
            elif exported:
                for value in exported:
                    if value in stored:
                        card.writes[value] = wiring.names[value] = stored[value]
                    else:
                        self._add_write(value, self._name_for(node), value)
            elif self._is_result(node) and not (node in inner and node.operation is operations.YIELD):
                card.results.append(self._operation(node, 0))
            for value in (each for region in node.regions for each in region.parameters if each in wiring.exported):
                card.writes[value] = wiring.names[value] = "item" if node.operation is operations.FOR else "state"

    def _is_result(self, node: Node) -> bool:
        if isinstance(node, Python) and node.fallback.reason in (reasons.IMPORT, reasons.DEFINITION):
            return False
        if node.operation is operations.LOAD or any(value in self.used for value in node.outputs):
            return False
        has_effect = Effect.WRITES in node.operation.effects or node.operation is operations.INLINE
        return has_effect or (bool(node.inputs) and (not node.outputs or node is self.card.nodes[-1]))

    def _name_for(self, node: Node) -> str:
        """Name a value whose variable was optimised away from the text, or else number it."""
        span, named = node.span, self.wiring.named_lines
        target = re.match(r"\s*(\w+)\s*=[^=]", span.source.line(span.line))
        if target and node is self.card.nodes[-1] and (span.source, span.line) not in named:
            named.add((span.source, span.line))  # A gradient comes back to the line, for other values.
            return target[1]
        return f"%{len(self.wiring.names)}"

    def _add_write(self, wire: Wire, name: str, value: Value) -> None:
        self.card.writes[wire] = self.wiring.names[wire] = name
        if value.node is not None or isinstance(value, Constant) or self.wiring.homes.get(value) is not self.card:
            term = self._value(value, 1)
            if value.type == UNKNOWN and self.card.line and (seen := self.card.line.types.get(name)):
                term.type = f"{seen.text} ({seen.origin})"
            self.card.results.append(Term(name or "value", operands=[term], place="result", size=0))

    def _value(self, value: Value, depth: int) -> Term:
        wiring, node, type_ = self.wiring, value.node, str(value.type)
        if isinstance(value, Constant):
            return Term(_shortened(format_constant(value.value)), type_, size=0)
        if isinstance(node, Load):
            variable = node.variable
            if variable in wiring.temporaries:
                return self._value(wiring.temporaries[variable], depth)
            if value not in wiring.arguments or wiring.homes.get(value) is self.card:
                self._read(_wire_of(variable), variable.name, value)
            return Term(_shortened(variable.name), type_, size=0)
        if value in self.members:
            return replace(self._value(self.members[value], depth), type=type_)
        if node is None or wiring.homes.get(value) is not self.card:
            if value in wiring.names and value not in wiring.arguments:
                self._read(value, wiring.names[value], value)
            return Term(
                wiring.names.get(value) or ("argument" if value in wiring.arguments else "value"), type_, size=0
            )
        if node in self.shown or depth > DEEPEST_TERM:
            return Term(self.shown.get(node, node.operation.name), type_, size=0)
        return self._operation(node, depth)

    def _read(self, wire: Wire, name: str, value: Value) -> None:
        self.card.reads[wire] = None
        if wire not in self.wiring.written and wire not in self.card.writes:
            self.wiring.inputs.setdefault(wire, (name, str(value.type)))

    def _operation(self, node: Node, depth: int) -> Term:
        if node.operation is operations.DISPATCH and node.outputs and (yielded := _operands(node)[1:]):
            # Every case does the same, each for another type, so the last one stands for all.
            self.members.update((value, node.inputs[0]) for region in node.regions for value in region.parameters)
            return replace(self._value(yielded[-1], depth), type=str(node.outputs[0].type))
        operands = [self._value(value, depth + 1) for value in _operands(node) if not _is_code(value)]
        type_ = ", ".join(str(value.type) for value in node.outputs if value.type != NONE)
        name = _name_of(node, self.card)
        texts = [HOLE if each.size else each.label for each in operands]
        if isinstance(node, Rest):
            label = "the rest, compiled when reached"
        elif isinstance(node, Python):
            fallback = node.fallback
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

    def _read_names_in(self, fallback: Python) -> None:
        """Python reads some variables itself, as in an f-string, and so they are not the node's inputs."""
        for each in ast.walk(fallback.syntax):
            wire = Named(each.id) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load) else None
            if wire and (wire in self.wiring.written or wire in self.wiring.inputs):
                self.card.reads[wire] = None

    def _place(self, node: Node) -> str:
        if isinstance(node, Python):
            return "python"
        steps = self.card.line.steps if self.card.line else ()
        notes = (step.note for step in steps if step.unit and step.note and step.note.span != step.span)
        return "numpy" * any(_extent(note.span) == _extent(node.span) for note in notes)


def _name_of(node: Node, card: Card) -> str:
    if isinstance(node, Inline):
        return node.activation.name
    if isinstance(node, Call):
        return node.graph.name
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


def _extent(span: Span) -> tuple[int, int, int, int]:
    return span.line, span.column, span.end_line, span.end_column


def _shortened(text: str) -> str:
    return wording.shortened(text, LONGEST_LABEL)
