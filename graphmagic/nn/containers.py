"""Cells that hold other Cells."""

from collections.abc import Iterable, Iterator
from typing import Any

from graphmagic.tensors.cell import Cell


class _Container(Cell):
    def __init__(self, cells: Iterable[Cell] = ()) -> None:
        super().__init__()
        self._cells: list[Cell] = []
        self.extend(cells)

    def _members(self) -> Iterator[tuple[str, Any]]:
        yield from ((str(index), cell) for index, cell in enumerate(self._cells))
        yield from (each for each in super()._members() if not each[0].startswith("_cells"))

    def insert(self, index: int, cell: Cell) -> None:
        _require_cell(cell)
        place = len(self._cells[:index])
        self._cells.insert(place, cell)
        cell._prefix_names(str(place))
        for later in range(place + 1, len(self)):
            _renumber(self._cells[later], later - 1, later)

    def append(self, cell: Cell) -> None:
        self.insert(len(self), cell)

    def extend(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self.append(cell)

    def __getitem__(self, index: Any) -> Any:
        return type(self)(self._cells[index]) if isinstance(index, slice) else self._cells[index]

    def __setitem__(self, index: int, cell: Cell) -> None:
        _require_cell(cell)
        self._cells[index] = cell
        cell._prefix_names(str(index % len(self)))

    def __delitem__(self, index: Any) -> None:
        places = list(range(len(self)))
        del self._cells[index], places[index]
        for new, old in enumerate(places):
            _renumber(self._cells[new], old, new)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)


def _renumber(cell: Cell, old: int, new: int) -> None:
    """Keep the names of a moved Cell's Parameters from clashing with those of the Cell that takes its place."""
    for path, parameter in cell.parameters_and_names():
        if f".{parameter.name}".endswith(ending := f".{old}.{path}"):
            parameter.name = f"{parameter.name[: 1 - len(ending)]}{new}.{path}"


def _require_cell(cell: object) -> None:
    if not isinstance(cell, Cell):
        raise TypeError(f"expected a Cell, not {type(cell).__name__}")


class CellList(_Container):
    """A list of Cells, whose Parameters belong to the Cell that holds it."""


class SequentialCell(_Container):
    """Passes its input through Cells in turn. They are given one by one, in a list, or in a dict."""

    def __init__(self, *cells: Any) -> None:
        given = cells[0] if len(cells) == 1 and isinstance(cells[0], list | tuple | dict) else cells
        super().__init__(given.values() if isinstance(given, dict) else given)

    def construct(self, input_data: Any) -> Any:
        for cell in self._cells:
            input_data = cell(input_data)
        return input_data
