"""A diagram for a terminal, as a tree of text."""

from rich.text import Text
from rich.tree import Tree

from graphmagic.report import wording
from graphmagic.report.cards import Card, Frame, Term
from graphmagic.report.diagram import Diagram
from graphmagic.report.highlighting import printable

LONGEST_SOURCE = 70
MOST_OPERATIONS = 8


def outline(diagram: Diagram, styles: dict[str, str]) -> Tree:
    inputs = ", ".join(f"{name}: {type_}" for name, type_ in diagram.inputs.values())
    tree = Tree(
        Text.assemble((printable(f"graph {diagram.root.label}"), "bold"), printable(f"({inputs})")), guide_style="dim"
    )
    _add_items(tree, diagram.root, styles)
    return tree


def _add_items(tree: Tree, frame: Frame, styles: dict[str, str]) -> None:
    for item in frame.items:
        if isinstance(item, Frame):
            style = styles["native"] if item.is_kernel else "dim"
            _add_items(tree.add(Text(printable(item.label), style)), item, styles)
        else:
            tree.add(_card(item, styles))


def _card(card: Card, styles: dict[str, str]) -> Text:
    source = wording.shortened(card.span.source.line(card.span.line), LONGEST_SOURCE)
    status = (f"[{card.status}]", styles.get(card.decision or "", "dim"))
    lines = [Text.assemble((f"{card.span.line} ", "dim"), printable(source), " ", status)] if card.status else []
    return Text("\n").join(lines + [Text(f"  {printable(_flow(result))}", "dim") for result in card.results])


def _flow(result: Term) -> str:
    """List the operations that lead to a result, in the order in which they run."""
    is_named = result.place == "result"
    last = result.operands[0] if is_named else result
    steps = _in_order(last)
    if len(steps) > MOST_OPERATIONS:
        steps[: 1 - MOST_OPERATIONS] = [wording.count(len(steps) + 1 - MOST_OPERATIONS, "operation")]
    outcome = f"{result.label}: {last.type}" if is_named else last.type
    return f"{'; '.join(steps)}{f' → {outcome}' if outcome else ''}"


def _in_order(term: Term) -> list[str]:
    label = f"{term.place}: {term.label}" if term.place else term.label
    return [*(step for operand in term.operands for step in _in_order(operand)), label]
