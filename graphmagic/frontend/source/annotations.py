"""`# @jit.typing` comments: claims about a statement's value, which are checked and never change a result."""

import ast
import contextlib
import functools
import re
import tokenize
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from graphmagic.ir.observed import DTYPES, describe
from graphmagic.ir.spans import Source
from graphmagic.ir.types import UNKNOWN, ArrayType, ListType, ScalarType, Type

FORMS = """The forms are:
    # @jit.typing: () -> tensor_type
    # @jit.typing: () -> tensor_type[float32]
    # @jit.typing: () -> tensor_type[{variable}]
    # @jit.typing: () -> list_[int32]
    # @jit.typing: () -> tuple_[float32]
    # @jit.typing: () -> int32          (or any other dtype, or int, float, complex or bool)
    # @jit.typing: side_effect"""

_MARK = re.compile(r"#\s*@jit\.typing\b")
_CLAIM = re.compile(
    r"""\s*:\s*(?:
        (?P<side_effect>side_effect)
      | \(\s*\)\s*->\s*(?P<name>\w+)\s*(?:\[\s*(?:(?P<item>\w+)|\{\s*(?P<variable>\w+(?:\.\w+)*)\s*\})\s*\])?
    )\s*(?:\#.*)?""",
    re.VERBOSE,
)
_CLASSES: dict[str, type] = {dtype.name: dtype.type for dtype in DTYPES.values()}
_CLASSES |= {"bool_": np.bool_, "bool": bool, "int": int, "float": float, "complex": complex}
_PYTHON_KINDS = {bool: "b", int: "iu", float: "f", complex: "c"}

Kind = Literal["tensor_type", "list_", "tuple_", "scalar", "side_effect"]


class AnnotationError(SyntaxError):
    """A `@jit.typing` comment is malformed."""

    @property
    def problem(self) -> str:
        return self.msg.removesuffix(FORMS).strip()


class WrongAnnotation(TypeError):
    """Raised in strict mode when a value is not what its `@jit.typing` comment says."""


@dataclass(frozen=True)
class Annotation:
    """`element` is the class of the number, or of each number inside. `variable` names where to find it instead."""

    source: Source
    line: int
    kind: Kind
    element: type | None = None
    variable: str | None = None

    def __str__(self) -> str:
        inner = f"{{{self.variable}}}" if self.element is None else str(ScalarType(self.element))
        if self.kind == "scalar":
            return inner
        return self.kind if self.element is None and self.variable is None else f"{self.kind}[{inner}]"

    def resolved(self, read: Callable[[str], object]) -> "Annotation":
        """Replace `{variable}` by the dtype that it holds. `read` gives a variable's value."""
        if self.variable is None:
            return self
        name, *attributes = self.variable.split(".")
        return self.with_dtype(functools.reduce(lambda owner, each: getattr(owner, each, None), attributes, read(name)))

    def with_dtype(self, value: object) -> "Annotation":
        """Replace `{variable}` by this value of it."""
        element = value.type if isinstance(value, np.dtype) else value
        if not isinstance(element, type) or element not in _CLASSES.values():
            raise _error(self.source, self.line, f"`{self.variable}` in this @jit.typing comment is not a dtype.")
        return replace(self, element=element, variable=None)

    def stated_type(self, rank: int | None = None) -> Type:
        """Return the graph type that is claimed. The comment gives no rank, so an array's must come from elsewhere."""
        if self.element is None or self.kind == "tuple_":
            return UNKNOWN
        if self.kind == "tensor_type":
            return UNKNOWN if rank is None else ArrayType(np.dtype(self.element), (None,) * rank)
        return ListType(ScalarType(self.element)) if self.kind == "list_" else ScalarType(self.element)

    def holds_for(self, value: Any) -> bool:
        """The annotation must be resolved. A tensor is a Tensor, an array, or what NumPy gives for a 0-d array."""
        if self.kind == "side_effect":
            return True
        if self.kind == "scalar":
            return self._is_element(value)
        if self.kind == "tensor_type":
            return _has_dtype(value) and self._is_element(value, any_rank=True)
        is_sequence = isinstance(value, list if self.kind == "list_" else tuple)
        return is_sequence and all(self._is_element(item, any_rank=True) for item in value)

    def _is_element(self, value: Any, any_rank: bool = False) -> bool:
        if self.element is None:
            return True
        if not _has_dtype(value):  # A Python number has no width.
            kinds = next((kinds for cls, kinds in _PYTHON_KINDS.items() if isinstance(value, cls)), "")
            return np.dtype(self.element).kind in kinds
        if value.ndim and not any_rank:
            return False
        kinds = _PYTHON_KINDS.get(self.element, "")
        return value.dtype.kind in kinds if kinds else value.dtype == self.element

    def refusal(self, value: object) -> WrongAnnotation:
        return WrongAnnotation(f"line {self.line}: @jit.typing states {self}, but the value is {real_type(value)}")


def _has_dtype(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) or hasattr(type(value), "asnumpy")


def real_type(value: Any) -> str:
    """Name the type of a value, for showing beside a wrong claim."""
    if hasattr(type(value), "asnumpy"):
        return describe(value.asnumpy())
    if type(value) in (list, tuple) and value:
        return f"{type(value).__name__}[{' | '.join(dict.fromkeys(map(real_type, value)))}]"
    return describe(value)


def annotation_of(source: Source, statement: ast.stmt) -> Annotation | None:
    """Return the annotation on one of a statement's lines, or alone on the line above. Raises `AnnotationError`."""
    comments = _comments(source)
    if not comments:
        return None
    body = getattr(statement, "body", None)
    last = max(body[0].lineno - 1, statement.lineno) if body else statement.end_lineno or statement.lineno
    for line in [*range(statement.lineno, last + 1), statement.lineno - 1]:
        is_alone = source.line(line).lstrip().startswith("#")
        if line in comments and is_alone == (line < statement.lineno):
            return _parse(source, line, comments[line])
    return None


def check_annotations(source: Source, first: int = 1, last: int | None = None) -> bool:
    """Raise for the first malformed annotation on these lines, and otherwise say whether they have any."""
    chosen = [(line, text) for line, text in _comments(source).items() if first <= line <= (last or line)]
    return bool([_parse(source, line, text) for line, text in chosen])


def malformed_annotation(source: Source, first: int = 1, last: int | None = None) -> AnnotationError | None:
    try:
        check_annotations(source, first, last)
    except AnnotationError as error:
        return error.with_traceback(None)
    return None


def annotated_lines(source: Source) -> list[int]:
    """Return those whose comment claims a type, or is malformed."""
    claims = ((line, _CLAIM.fullmatch(text)) for line, text in _comments(source).items())
    return [line for line, claim in claims if not (claim and claim["side_effect"])]


@functools.lru_cache(maxsize=128)
def _comments(source: Source) -> dict[int, str]:
    """Return what follows the mark in each annotation, by line."""
    found: dict[int, str] = {}
    if any("@jit.typing" in line for line in source.lines):
        lines = (f"{source.line(number + 1)}\n" for number in range(len(source.lines)))
        with contextlib.suppress(tokenize.TokenError, SyntaxError):  # Python reports those itself.
            for token in tokenize.generate_tokens(functools.partial(next, lines, "")):
                if token.type == tokenize.COMMENT and (mark := _MARK.match(token.string)):
                    found[token.start[0]] = token.string[mark.end() :]
    return found


def _parse(source: Source, line: int, text: str) -> Annotation:
    claim = _CLAIM.fullmatch(text)
    if claim is None:
        raise _error(source, line, "This @jit.typing comment is malformed.")
    if claim["side_effect"]:
        return Annotation(source, line, "side_effect")
    name: Any = claim["name"]
    item, variable = claim["item"], claim["variable"]
    if name in _CLASSES and not item and not variable:
        return Annotation(source, line, "scalar", _CLASSES[name])
    if name not in ("tensor_type", "list_", "tuple_"):
        raise _error(source, line, f"`{name}` is not a type that @jit.typing takes here.")
    if item and item not in _CLASSES:
        raise _error(source, line, f"`{item}` in this @jit.typing comment is not a dtype.")
    return Annotation(source, line, name, _CLASSES.get(item), variable)


def _error(source: Source, line: int, problem: str) -> AnnotationError:
    text = source.line(line)
    return AnnotationError(f"{problem} {FORMS}", (source.filename, line, text.find("@jit.typing") + 1, text))
