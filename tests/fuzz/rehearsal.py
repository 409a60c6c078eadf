"""Runs a program's pieces while it is being written, so that most of it is valid and none of it is enormous."""

import ast
import contextlib
import functools
import io
import warnings

import numpy as np
from memory_limit import limited_memory
from random_inputs import PRELUDE

MOST_ELEMENTS = 400_000
MOST_BITS = 2_000
MOST_WORK = 20_000_000  # In elements. Any other value counts as a hundred.


class TooLarge(BaseException):
    """It is not an Exception, so that a generated `except` does not catch it."""


class _Watcher(ast.NodeTransformer):
    def visit(self, node):
        node = self.generic_visit(node)
        if isinstance(getattr(node, "op", None), ast.Pow | ast.LShift):
            side, check = ("right", "_exponent") if isinstance(node, ast.BinOp) else ("value", "_exponent_in_place")
            setattr(node, side, self._through(check, getattr(node, side)))
        if isinstance(node, ast.Try):  # A rehearsal has little memory. The real run would go on.
            node.handlers[:0] = ast.parse("try: pass\nexcept MemoryError: raise").body[0].handlers
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            result = ast.copy_location(ast.Name(node.target.id, ast.Load()), node)
            return [node, ast.copy_location(ast.Expr(self._through("_value", result)), node)]
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        return self._through("_value", node) if is_read or isinstance(node, ast.BinOp | ast.Call) else node

    def _through(self, check, node):
        place = {"lineno": node.lineno, "col_offset": node.col_offset}
        return ast.Call(ast.Name(check, ast.Load(), **place), [node], [], **place)


@functools.lru_cache(maxsize=4096)
def _watched_code(text, mode):
    return compile(_Watcher().visit(ast.parse(text, mode=mode)), "<rehearsal>", mode)


class Rehearsal:
    def __init__(self):
        self.work = 0
        checks = self._value, self._exponent, self._exponent_in_place
        self.names = {"__name__": "__main__", "jit": lambda f: f} | {check.__name__: check for check in checks}
        self.run(PRELUDE)

    def _value(self, value):
        size = value.size if isinstance(value, np.ndarray) else len(value) if isinstance(value, list | tuple) else 0
        self.work += max(size, 100)
        if size > MOST_ELEMENTS or self.work > MOST_WORK or (type(value) is int and value.bit_length() > MOST_BITS):
            raise TooLarge
        return value

    def _exponent(self, value):
        if type(value) is int and value > 1000:
            raise TooLarge
        return value

    def _exponent_in_place(self, value):
        # NumPy raises for a negative power of an integer, but may first copy a buffer that it never filled.
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i" and (value < 0).any():
            raise TooLarge
        return self._exponent(value)

    def run(self, *pieces):
        """The pieces share one allowance of work. Each is compiled only the first time that it is rehearsed."""
        self.work = 0
        for piece in pieces:
            self._evaluate(piece, "exec")

    def value_of(self, text):
        self.work = 0
        return self._evaluate(text, "eval")

    def _evaluate(self, text, mode):
        try:
            return eval(_watched_code(text, mode), self.names)
        except MemoryError:
            raise TooLarge from None


@contextlib.contextmanager
def backstage():
    """Keep rehearsals silent, and have an accidental outer product fail before it fills the memory."""
    silence = contextlib.redirect_stdout(io.StringIO())
    with limited_memory(), silence, warnings.catch_warnings(action="ignore"), np.errstate():
        yield


def is_affordable(cells):
    """Each cell is a list of its statements."""
    rehearsal = Rehearsal()
    try:
        for cell in cells:
            with contextlib.suppress(Exception):
                rehearsal.run(*cell)
    except TooLarge:
        return False
    return True
