"""The readable form of a graph, as `--ir` shows it."""

from typing import Any

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value, Variable
from graphmagic.ir.reasons import Fallback

_BOOKKEEPING = frozenset({"syntax", "operands", "position", "after", "cursor", "direct", "method", "assigned"})


def format_graph(graph: Graph) -> str:
    """Print a graph, followed by the graphs that it calls."""
    printer = _Printer([graph])
    for each in printer.graphs:
        printer.lines.append(f"graph {each.name}{printer.parameters(each.body)}:")
        printer.region(each.body, 1)
    return "\n".join(printer.lines)


def format_constant(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > 4:
        return f"<{value.dtype}{list(value.shape)}>"
    if isinstance(value, np.dtype):
        return value.name
    text = getattr(value, "__name__", None) or " ".join(repr(value).split())
    return text if len(text) <= 40 else text[:37] + "..."


class _Printer:
    def __init__(self, graphs: list[Graph]) -> None:
        self.graphs = graphs
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}

    def use(self, value: Value) -> str:
        if isinstance(value, Constant):
            return format_constant(value.value)
        return self.names.setdefault(value, f"%{len(self.names)}")

    def define(self, values: list[Value]) -> str:
        return ", ".join(f"{self.use(value)}: {value.type}" for value in values)

    def parameters(self, region: Region) -> str:
        return f"({self.define(region.parameters)})" if region.parameters else ""

    def attribute(self, name: str, value: Any) -> str:
        if isinstance(value, Graph) and value not in self.graphs:
            self.graphs.append(value)
        if isinstance(value, Variable | Graph) or name == "activation":
            return value.name
        if isinstance(value, Fallback):
            return f"[{value.reason.id}] `{value.span.text.partition(chr(10))[0]}`"
        return f"{name}={format_constant(value)}"

    def region(self, region: Region, depth: int) -> None:
        for node in region.nodes:
            self.node(node, depth)

    def node(self, node: Node, depth: int) -> None:
        indent = "  " * depth
        if node.operation is operations.STATEMENT:
            self.lines.append(f"{indent}# line {node.span.line}: {node.span.source.line(node.span.line).strip()}")
            self.region(node.regions[0], depth)
            return
        arguments = [self.use(value) for value in node.inputs]
        arguments += [self.attribute(*item) for item in node.attributes.items() if item[0] not in _BOOKKEEPING]
        results = f"{self.define(node.outputs)} = " if node.outputs else ""
        self.lines.append(f"{indent}{results}{node.operation.name} {', '.join(arguments)}".rstrip())
        labels = _REGION_LABELS.get(node.operation, ())
        for index, region in enumerate(node.regions):
            if region.nodes or region.parameters:
                label = labels[index] if index < len(labels) else "region"
                self.lines.append(f"{indent}  {label}{self.parameters(region)}:")
                self.region(region, depth + 2)


_REGION_LABELS = {
    operations.IF: ("then", "else"),
    operations.WHILE: ("test", "body", "else"),
    operations.LOOP: ("test", "body"),
    operations.FOR: ("body", "else"),
    operations.INLINE: ("body",),
}
