"""Turns a cell's `%%graphjit` line into a marker, so that IPython runs the rest as an ordinary cell.

A magic that runs the body itself breaks a trailing `;`, top-level `await`, line numbers and breakpoints. The marker is
the same line in quotes: it keeps every line in its place, reads well in a traceback, and survives in the syntax tree.
"""

import ast
import re
from collections.abc import Callable

from IPython.core.inputtransformer2 import classic_prompt, ipython_prompt, leading_indent

_HEADER = re.compile(r"%%graphjit(?:\s+(.*))?", re.DOTALL)
_WRAPS_PYTHON = re.compile(r"%%(time|timeit|capture)(\s|$)")
_CLEANUPS: tuple[Callable[[list[str]], list[str]], ...] = (leading_indent, classic_prompt, ipython_prompt)


def mark(lines: list[str]) -> list[str]:
    """An input transformer. It leaves an empty or foreign body to the magic itself."""
    if not lines or not _HEADER.fullmatch(header := lines[0].rstrip()):
        return lines
    blank = next((index for index, line in enumerate(lines[1:], 1) if line.strip()), None)
    if blank is None:
        return lines
    body = lines[blank:]
    for clean in _CLEANUPS:
        body = clean(body)
    if _WRAPS_PYTHON.match(body[0]):
        return [body[0], *lines[:blank], *body[1:]]  # That magic passes the rest through here again.
    if body[0].startswith("%%"):
        return lines
    return [f"{header!r}\n", *lines[1:blank], *body]


# Keeps it out of `check_complete`, so that a terminal waits for a blank line, as after any cell magic.
mark.has_side_effects = True  # type: ignore[attr-defined]


def marked_flags(tree: ast.AST) -> str | None:
    """Return the flags in a tree's marker, or None if it has no marker."""
    match tree:
        case ast.Module(body=[ast.Expr(ast.Constant(str(text)), lineno=1), *_]) if found := _HEADER.fullmatch(text):
            return found[1] or ""
    return None
