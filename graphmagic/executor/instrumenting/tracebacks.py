"""Makes a traceback the one that plain Python would have."""

import contextlib
import itertools
from pathlib import Path
from types import TracebackType

from graphmagic.frontend.source import comprehensions
from graphmagic.frontend.source.annotations import AnnotationError
from graphmagic.frontend.source.definitions import is_user_code
from graphmagic.frontend.source.origins import is_own_file

_EXECUTOR = tuple(str(Path(__file__).parents[2] / name) for name in ("executor", "native"))


def entries_of(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def hide_the_compiler(error: BaseException) -> None:
    """Drop our frames between the first, which is the user's, and the next of the user's."""
    first, *rest = entries_of(error)
    if isinstance(error, AnnotationError) and error.filename == first.tb_frame.f_code.co_filename:
        error.__traceback__ = TracebackType(None, first.tb_frame, first.tb_lasti, _line_of(first))
        return
    own = sum(1 for _ in itertools.takewhile(_is_executor, rest))
    while own and not is_own_file(rest[own - 1].tb_frame.f_code.co_filename):
        own -= 1
    kept = rest[own:]
    if own and isinstance(error, KeyboardInterrupt):  # It may have come in any layer, or in a library that one uses.
        kept = list(itertools.dropwhile(lambda entry: not is_user_code(entry.tb_frame.f_code), kept))
    line = _line_of(first)
    while kept and (
        comprehensions.is_unseen(kept[0])
        or (kept[0] is not rest[own] and is_own_file(kept[0].tb_frame.f_code.co_filename))
    ):
        line = kept[0].tb_lineno if kept[0].tb_frame.f_code.co_name.endswith("comp>") else line
        del kept[0]
    error.__traceback__ = TracebackType(next(iter(kept), None), first.tb_frame, first.tb_lasti, line)


def hide_the_prologue(error: BaseException) -> None:
    """The first entry is that of a `jit` function's prologue. Its twin or its graph has a later one, which counts."""
    first, *rest = entries_of(error)
    later = list(itertools.dropwhile(lambda entry: is_own_file(entry.tb_frame.f_code.co_filename), rest))
    if later and later[0].tb_frame.f_code.co_filename == first.tb_frame.f_code.co_filename:
        error.__traceback__ = later[0]
    elif isinstance(error, AnnotationError):  # It names its own line, and the function's first is not to blame.
        error.__traceback__ = None
    else:
        hide_the_compiler(error)


def _is_executor(entry: TracebackType) -> bool:
    filename = entry.tb_frame.f_code.co_filename
    return filename.startswith(_EXECUTOR) or filename == comprehensions.__file__ or filename == contextlib.__file__


def _line_of(entry: TracebackType) -> int:
    """Ctrl-C can come at the jump back of an instrumented loop. Python 3.11 gives it no line, and IPython needs one."""
    code = entry.tb_frame.f_code
    return [code.co_firstlineno, *(line for start, _, line in code.co_lines() if line and start <= entry.tb_lasti)][-1]
