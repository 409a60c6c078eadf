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
    """Read nbformat 2, 3 or 4, and leave out the cells that have nothing to run or show."""
    content = _read_json(path)
    if not isinstance(content, dict) or not {"cells", "worksheets"} & content.keys():
        raise NotebookError(f"{path} is not a notebook, because it has no list of cells")
    if "nbformat" not in content:
        raise NotebookError(f'{path} does not say which format it has: its "nbformat" field is missing')
    if content["nbformat"] not in (2, 3, 4):
        raise NotebookError(f"{path} has nbformat {content['nbformat']!r}, and graphmagic reads 2, 3 and 4")
    try:
        if content["nbformat"] != 4:
            with warnings.catch_warnings(action="ignore"):
                content = nbformat.convert(nbformat.versions[content["nbformat"]].to_notebook_json(content), 4)
        metadata = content.get("metadata") or {}
        kernel = metadata.get("kernelspec") or {}
        language = kernel.get("language") or metadata.get("language_info", {}).get("name") or "python"
        cells = [cell for each in content["cells"] if (cell := _cell(each))]
    except (AttributeError, KeyError, TypeError, ValueError, nbformat.ValidationError) as error:
        detail = f"the field {error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise NotebookError(f"{path} is a damaged notebook: {detail}") from None
    if "python" not in str(language).lower():
        raise NotebookError(f"{path} is written in {language}, and graphmagic runs Python")
    return Notebook(path, kernel.get("name", ""), cells)


def _read_json(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise NotebookError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise NotebookError(f"{path} is not a notebook, because byte {error.start} is not valid UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise NotebookError(f"{path} is not a notebook, because it is not valid JSON: {error}") from None


def _cell(cell: dict[str, Any]) -> Cell | None:
    kind, source = cell["cell_type"], "".join(cell["source"]).replace("\r\n", "\n")
    tags = (cell.get("metadata") or {}).get("tags") or ()
    if kind not in ("code", "markdown", "raw"):
        raise ValueError(f"a cell has the unknown type {kind!r}")
    if kind == "raw" or not source.strip() or "skip-execution" in tags:
        return None
    return Cell(kind == "code", source, "raises-exception" in tags)
