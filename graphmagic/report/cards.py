"""What a diagram is made of: a card for each statement, with trees of operations, in frames."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from graphmagic.executor.trace import NativeUnit
from graphmagic.ir.graph import Node, Value, Variable
from graphmagic.ir.places import Place
from graphmagic.ir.spans import Span
from graphmagic.report.listing import Line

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
