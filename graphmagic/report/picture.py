"""Draws a diagram as SVG.

Statements go down the page in program order, so a long cell grows longer but never wider or more tangled. Inside a
card, operations flow from left to right. Values pass between cards on lanes in the left margin.

The picture is shown as an image, which cannot know the notebook's theme. So cards are opaque, and whatever is drawn
straight on the page has a middle tone.
"""

import itertools
from dataclasses import dataclass, replace
from html import escape

from rich.cells import cell_len

from graphmagic.report import wording
from graphmagic.report.cards import Card, Frame, Term, Wire
from graphmagic.report.diagram import Diagram
from graphmagic.report.highlighting import printable

CHARACTER = 6.65  # The width of a character of a monospace font of 11 pixels.
SMALL_CHARACTER = 6.05
ROW, BOX, HEADER, PAD, GAP, TAP = 24, 18, 22, 8, 18, 13
WIDEST_TREE, TALLEST_TREE = 780, 6
LONGEST_SOURCE, LONGEST_TYPE, LONGEST_NAME = 84, 30, 12
MOST_RESULTS, MOST_LANES = 6, 24
MOST_CARDS_WITH_TREES, MOST_CARDS = 40, 300

_INK, _FAINT, _ON_PAGE = "#1f2630", "#59636e", "#7b8491"
_FILLS = {"native": "#dcf3e6", "numpy": "#dfecfd", "python": "#fdecd0", "folded": "#ece3fb", None: "#eceef1"}
_STROKES = {"native": "#1e9e60", "numpy": "#3c86e6", "python": "#d98410", "folded": "#9a6ee0", None: "#99a1ab"}
_LANE_COLOURS = ("#3c86e6", "#d2587d", "#1b9aa0", "#b47d14", "#9a6ee0", "#5e9a32", "#d9662b")


def picture(diagram: Diagram) -> str:
    return _Picture(diagram).svg()


@dataclass
class _Tap:
    """Where a card's edge meets a wire."""

    wire: Wire
    x: float
    y: float
    name: str | None  # None if the card reads it.


class _Picture:
    def __init__(self, diagram: Diagram) -> None:
        self.diagram = diagram
        cards = list(diagram.root.cards())
        self.left_out = set(cards[MOST_CARDS:])
        cards = cards[:MOST_CARDS]
        self.has_trees = len(cards) <= MOST_CARDS_WITH_TREES
        readers: dict[Wire, set[Card]] = {}
        for card in cards:
            for wire in card.reads:
                readers.setdefault(wire, set()).add(card)
        self.wires = {wire for card in cards for wire in card.writes if readers.get(wire, set()) - {card}}
        self.wires |= diagram.inputs.keys() & readers.keys()
        self.trees = {card: [_fitted(term) for term in card.results[:MOST_RESULTS]] * self.has_trees for card in cards}
        self.shapes: list[str] = []
        self.taps: list[_Tap] = []
        self.y = 4.0

    def svg(self) -> str:
        root = self.diagram.root
        width = max(320.0, self._width_of(root) - 2 * PAD, *(_width(text) + 2 * PAD for text in self._input_texts()))
        self._inputs(width)
        self._items(root, 0, width)
        if self.left_out:
            self.y += ROW
            self.shapes.append(_label(0, self.y - PAD, f"… and {len(self.left_out)} more statements", _ON_PAGE))
        margin, lanes = self._lanes()
        size = f'width="{width + margin + 4:.0f}" height="{self.y:.0f}"'
        view = f'viewBox="{-margin:.0f} 0 {width + margin + 4:.0f} {self.y:.0f}"'
        style = "text{font:11px Menlo,Consolas,monospace;white-space:pre}.s{font-size:10px}.b{font-weight:bold}"
        content = "".join(self.shapes + lanes)
        return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {view}><style>{style}</style>{content}</svg>'

    def _width_of(self, item: Card | Frame) -> float:
        if isinstance(item, Frame):
            return 2 * PAD + max([_width(item.label), *map(self._width_of, item.items)])
        if item in self.left_out:
            return 0.0
        header = _width(f"{item.span.line} {_source(item)}   {self._status(item)}")
        return 2 * PAD + max([header, *map(_tree_width, self.trees[item])])

    def _input_texts(self) -> list[str]:
        inputs = [each for wire, each in self.diagram.inputs.items() if wire in self.wires]
        return [f"{wording.shortened(name, LONGEST_TYPE)}: {wording.shortened(type_, 60)}" for name, type_ in inputs]

    def _inputs(self, width: float) -> None:
        if not (texts := self._input_texts()):
            return
        height = 15 * len(texts) + PAD
        self.shapes.append(_box(0, self.y, width, height, _FILLS[None], _STROKES[None]))
        self.shapes.append(_label(width - PAD, self.y + 15, "inputs", _FAINT, anchor="end"))
        for index, wire in enumerate(each for each in self.diagram.inputs if each in self.wires):
            y = self.y + 15 * (index + 1)
            self.shapes.append(_label(PAD, y, texts[index], _INK))
            self.taps.append(_Tap(wire, 0, y - 4, self.diagram.inputs[wire][0]))
        self.y += height + PAD

    def _items(self, frame: Frame, x: float, width: float) -> None:
        for item in frame.items:
            if isinstance(item, Card):
                if item not in self.left_out:
                    self._card(item, x, width)
            elif any(card not in self.left_out for card in item.cards()):
                self._frame(item, x, width)

    def _frame(self, frame: Frame, x: float, width: float) -> None:
        top, index = self.y, len(self.shapes)
        self.y += 20
        self._items(frame, x + PAD, width - 2 * PAD)
        colour = _STROKES["native"] if frame.is_kernel else _ON_PAGE
        style = ' stroke-width="2"' if frame.is_kernel else ' stroke-dasharray="4 3"'
        self.shapes[index:index] = [
            _box(x, top, width, self.y - top, colour, colour, f' fill-opacity=".06"{style}'),
            _label(x + PAD, top + 14, frame.label, colour, "b"),
        ]
        self.y += PAD

    def _status(self, card: Card) -> str:
        status = card.status
        size = sum(term.size for result in card.results for term in result.walk())
        if not self.has_trees and size:
            last = card.results[-1]
            type_ = wording.shortened(last.type or "".join(each.type for each in last.operands[-1:]), LONGEST_TYPE)
            return f"{wording.count(size, 'operation')}{f' → {type_}' if type_ else ''} · {status}"
        more = len(card.results) - MOST_RESULTS
        return f"{wording.count(more, 'more result')} · {status}" if more > 0 else status

    def _card(self, card: Card, x: float, width: float) -> None:
        trees, top = self.trees[card], self.y
        writes = [wire for wire in card.writes if wire in self.wires]
        reads = [wire for wire in card.reads if wire in self.wires]
        rows = sum(map(_rows, trees))
        height = max(HEADER + rows * ROW + 4 * bool(rows), TAP * (len(writes) + bool(reads)) + PAD)
        self.shapes += [
            _box(x, top, width, height, _FILLS[card.decision], _STROKES[card.decision]),
            _label(x + PAD, top + 15, str(card.span.line or ""), _FAINT),
            _label(x + PAD + _width(f"{card.span.line} "), top + 15, _source(card), _INK),
            _label(x + width - PAD, top + 15, self._status(card), _INK, "b", "end"),
        ]
        y = top + HEADER
        for tree in trees:
            self._term(tree, x + PAD + _tree_width(tree), y)
            y += _rows(tree) * ROW
        self.taps += [_Tap(wire, x, top + 6, None) for wire in reads]
        for index, wire in enumerate(reversed(writes)):
            self.taps.append(_Tap(wire, x, top + height - 5 - TAP * index, card.writes[wire]))
        self.y += height + PAD

    def _term(self, term: Term, right: float, top: float) -> None:
        """Draw a term with its right edge at `right`, and its operands to its left."""
        label, middle = _term_label(term), top + _rows(term) * ROW / 2
        left = right - _width(label) - 12
        for operand in term.operands:
            start, y = left - _gap(operand, term), top + _rows(operand) * ROW / 2
            bend = f"C{left - 8:.0f} {y:.0f} {left - 14:.0f} {middle:.0f} {left - 4:.0f} {middle:.0f}"
            curve = f"M{start:.0f} {y:.0f}H{left - GAP:.0f}{bend}"
            self.shapes += [_path(curve, _FAINT), _arrow(left, middle, _FAINT)]
            if type_ := _edge_type(operand, term):
                self.shapes.append(_label(start + 4, y - 3, type_, _FAINT, "s"))
            self._term(operand, start, top)
            top += _rows(operand) * ROW
        is_result = term.place == "result"
        fill, stroke = (_INK, _INK) if is_result else ("#fff", _STROKES.get(term.place, _STROKES[None]))
        style = ' stroke-width="2"' * (term.place in _STROKES)
        self.shapes.append(_box(left, middle - BOX / 2, right - left, BOX, fill, stroke, style, 9 if is_result else 3))
        self.shapes.append(
            _label((left + right) / 2, middle + 4, label, "#fff" if is_result else _INK, anchor="middle")
        )

    def _lanes(self) -> tuple[float, list[str]]:
        """Give each wire a lane for as long as it is in use. Return the width of the margin, and the shapes."""
        taps: dict[Wire, list[_Tap]] = {}
        for tap in self.taps:
            taps.setdefault(tap.wire, []).append(tap)
        lanes: list[list[tuple[float, float]]] = []
        lane_of: dict[Wire, int] = {}
        extents = {wire: (min(tap.y for tap in each), max(tap.y for tap in each)) for wire, each in taps.items()}
        for wire in sorted(taps, key=lambda each: extents[each][1] - extents[each][0]):  # Short ones lie innermost.
            top, bottom = extents[wire]
            is_free = [all(end < top - 4 or start > bottom + 4 for start, end in lane) for lane in lanes]
            lane_of[wire] = index = [*is_free, True].index(True)
            lanes += [[]] * (index == len(lanes))
            lanes[index].append((top, bottom))
        names = max((_width(_wire_name(tap), SMALL_CHARACTER) for tap in self.taps), default=0) + 16
        step = 9 * min(1.0, MOST_LANES / max(len(lanes), 1))
        shapes: list[str] = []
        outermost: dict[tuple[float, float], float] = {}  # How far left each card's incoming edge starts.
        for (wire, each), colour in zip(taps.items(), itertools.cycle(_LANE_COLOURS)):
            x = -names - step * lane_of[wire]
            shapes.append(_path(f"M{x:.0f} {extents[wire][0]:.0f}V{extents[wire][1]:.0f}", colour, 1.6))
            for tap in each:
                if tap.name is None:
                    outermost[tap.x, tap.y] = min(x, outermost.get((tap.x, tap.y), 0))
                    shapes.append(f'<circle cx="{x:.0f}" cy="{tap.y:.0f}" r="3" fill="{colour}"/>')
                else:
                    shapes.append(_path(f"M{tap.x:.0f} {tap.y:.0f}H{x:.0f}", colour, 1.6))
                    shapes.append(_label(-5, tap.y - 3, _wire_name(tap), colour, "s", "end"))
        arrows = [
            _path(f"M{x:.0f} {y:.0f}H{end - 4:.0f}", _ON_PAGE) + _arrow(end, y, _ON_PAGE)
            for (end, y), x in outermost.items()
        ]
        return (names + step * len(lanes) if lanes else 2), arrows + shapes


def _fitted(result: Term) -> Term:
    """Fold the operations furthest from the result into single boxes, until the tree fits."""
    if result.type not in ("", "any"):
        result = Term("value", operands=[result], place="result", size=0)
    for depth in range(12, 1, -1):
        tree = _folded(result, depth)
        if _tree_width(tree) <= WIDEST_TREE and _rows(tree) <= TALLEST_TREE:
            return tree
    return _folded(result, 1 if len(result.operands) <= TALLEST_TREE else 0)


def _folded(term: Term, depth: int) -> Term:
    if depth or not term.operands:
        return replace(term, operands=[_folded(each, depth - 1) for each in term.operands])
    terms = list(term.walk())
    fallbacks = sum(each.place == "python" for each in terms)
    label = wording.count(sum(each.size for each in terms), "operation")
    return Term(f"{fallbacks} of {label}" if fallbacks else label, term.type, place="python" * bool(fallbacks))


def _rows(term: Term) -> int:
    return max(1, sum(map(_rows, term.operands)))


def _tree_width(term: Term) -> float:
    operands = max((_gap(each, term) + _tree_width(each) for each in term.operands), default=0)
    return operands + _width(_term_label(term)) + 12


def _term_label(term: Term) -> str:
    return f"{term.place}: {term.label}" if term.place in _STROKES else term.label


def _edge_type(operand: Term, term: Term) -> str:
    """A type is written once, on the last edge that has it."""
    return "" if operand.type == term.type else wording.shortened(operand.type, LONGEST_TYPE)


def _gap(operand: Term, term: Term) -> float:
    type_ = _edge_type(operand, term)
    return GAP + (_width(type_, SMALL_CHARACTER) + 2 if type_ else 0)


def _source(card: Card) -> str:
    return wording.shortened(card.span.source.line(card.span.line), LONGEST_SOURCE)


def _wire_name(tap: _Tap) -> str:
    return wording.shortened(tap.name or "", LONGEST_NAME)


def _width(text: str, character: float = CHARACTER) -> float:
    return cell_len(text) * character


def _label(x: float, y: float, text: str, colour: str, cls: str = "", anchor: str = "") -> str:
    more = f' class="{cls}"' * bool(cls) + f' text-anchor="{anchor}"' * bool(anchor)
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}"{more}>{escape(printable(text), quote=False)}</text>'


def _box(
    x: float, y: float, width: float, height: float, fill: str, stroke: str, more: str = "", radius: int = 5
) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" rx="{radius}"'
    return f'<rect {place} fill="{fill}" stroke="{stroke}"{more}/>'


def _path(steps: str, colour: str, width: float = 1) -> str:
    return f'<path d="{steps}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def _arrow(x: float, y: float, colour: str) -> str:
    return f'<path d="M{x:.0f} {y:.0f}l-6 -3v6z" fill="{colour}"/>'
