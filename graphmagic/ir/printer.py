"""The readable form of a graph, as `--ir` shows it."""

import numpy as np

from graphmagic.ir import operations
from graphmagic.ir.graph import Constant, Graph, Node, Region, Value
from graphmagic.ir.nodes import Box, Call, CallOut, Inline, Load, Python, Rest, Store


def format_graph(graph: Graph) -> str:
    """Print a graph, followed by the graphs that it calls."""
    printer = _Printer([graph])
    for each in printer.graphs:
        printer.lines.append(f"graph {each.name}{printer.parameters(each.body)}:")
        printer.region(each.body, 1)
    return "\n".join(printer.lines)


def format_constant(value: object) -> str:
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

    def details(self, node: Node) -> list[str]:
        match node:
            case Load() | Store():
                return [node.variable.name, *["checked=True"] * (isinstance(node, Load) and node.is_checked)]
            case Inline():
                return [node.activation.name]
            case Call():
                self.graphs += [] if node.graph in self.graphs else [node.graph]
                return [node.graph.name]
            case Python(fallback=fallback) | CallOut(fallback=fallback):
                return [f"[{fallback.reason.id}] `{fallback.span.text.partition(chr(10))[0]}`"]
            case Box() if node.stated:
                return [f"stated={format_constant(node.stated)}"]
            case Box() | Rest():
                return [f"function={format_constant(node.function)}"]
        return [
            f"{name}={format_constant(value)}"
            for name, value in node.attributes.items()
            if name not in ("keys", "variable")
        ]

    def region(self, region: Region, depth: int) -> None:
        for node in region.nodes:
            self.node(node, depth)

    def node(self, node: Node, depth: int) -> None:
        indent = "  " * depth
        if node.operation is operations.STATEMENT:
            self.lines.append(f"{indent}# line {node.span.line}: {node.span.source.line(node.span.line).strip()}")
            self.region(node.regions[0], depth)
            return
        arguments = [*map(self.use, node.inputs), *self.details(node)]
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
