"""Checks a `# @jit.typing` comment against the value that its statement gave. It never changes that value."""

import ast
import contextlib
from typing import TYPE_CHECKING, Any

from graphmagic.executor.trace import TypeNote
from graphmagic.frontend.source.annotations import Annotation, AnnotationError, annotation_of, real_type
from graphmagic.frontend.source.derived import is_part
from graphmagic.ir.spans import Source

if TYPE_CHECKING:
    from graphmagic.executor.frame import Frame


def claimed_name(statement: ast.stmt) -> str | None:
    match statement:
        case ast.Assign(targets=[ast.Name(id=name), *_]) | ast.AugAssign(target=ast.Name(id=name)):
            return name
        case ast.Return(value=ast.expr()):
            return "return"
    return None


def claim_of(source: Source, statement: ast.stmt) -> Annotation | None:
    """A malformed one is refused when its cell or its `jit` function starts. In a mere callee it is only a comment."""
    with contextlib.suppress(AnnotationError):
        return annotation_of(source, statement) if claimed_name(statement) and not is_part(statement) else None
    return None


def check_claim(frame: "Frame", statement: ast.stmt, value: Any) -> None:
    claim, name = claim_of(frame.program.source, statement), claimed_name(statement)
    assert claim and name
    claim, types = claim.resolved(frame.read), frame.step_of(statement).types
    holds = claim.holds_for(value)
    if not holds or name not in types or types[name].stated is None:
        types[name] = TypeNote(real_type(value), "annotated", None if holds else str(claim))
    if not holds and frame.options.strict:
        raise claim.refusal(value)
