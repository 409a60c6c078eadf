"""Reads a notebook file."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat


class NotebookError(Exception):
    """The file cannot be run. The message says why."""


@dataclass(frozen=True)
class Cell:
    is_code: bool  # Otherwise it is Markdown.
    source: str
    may_raise: bool


@dataclass(frozen=True)
class Notebook:
    path: Path
    kernel_name: str
    cells: list[Cell]


def read_notebook(path: Path) -> Notebook:
    """Read any nbformat version, and leave out the cells that have nothing to run or show."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise NotebookError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise NotebookError(f"{path} is not a notebook, because it is not valid JSON: {error}") from None
    if not isinstance(content, dict) or not {"cells", "worksheets"} & content.keys():
        raise NotebookError(f"{path} is not a notebook, because it has no list of cells")
    if "nbformat" not in content and "worksheets" not in content:
        raise NotebookError(f'{path} does not say which format it has: its "nbformat" field is missing')
    try:
        with warnings.catch_warnings(action="ignore"):  # Cell ids and the like do not matter for a run.
            version = nbformat.versions[content.get("nbformat", 1)]
            notebook = nbformat.convert(version.to_notebook_json(content), 4)
        kernel = notebook.metadata.get("kernelspec") or {}
        language = kernel.get("language") or notebook.metadata.get("language_info", {}).get("name") or "python"
        cells = [_cell(each) for each in notebook.cells if _is_wanted(each)]
    except (AttributeError, KeyError, TypeError, ValueError, nbformat.ValidationError) as error:
        if content.get("nbformat") not in list(nbformat.versions):
            raise NotebookError(f"{path} has nbformat {content.get('nbformat')!r}, and 4 is the newest known") from None
        raise NotebookError(f"{path} is a damaged notebook: {type(error).__name__}: {error}") from None
    if "python" not in str(language).lower():
        raise NotebookError(f"{path} is written in {language}, and graphmagic runs Python")
    return Notebook(path, kernel.get("name", ""), cells)


def _is_wanted(cell: Any) -> bool:
    is_skipped = "skip-execution" in cell.metadata.get("tags", ())
    return cell.cell_type in ("code", "markdown") and bool(cell.source.strip()) and not is_skipped


def _cell(cell: Any) -> Cell:
    source = cell.source.replace("\r\n", "\n")
    return Cell(cell.cell_type == "code", source, "raises-exception" in cell.metadata.get("tags", ()))
