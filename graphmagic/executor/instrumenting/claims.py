"""Finds the statements whose `# @jit.typing` comment has to be checked."""

import ast
import contextlib

from graphmagic.frontend.source.annotations import Annotation, AnnotationError, annotation_of
from graphmagic.frontend.source.derived import has_own_comments
from graphmagic.ir.spans import Source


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
        return annotation_of(source, statement) if claimed_name(statement) and has_own_comments(statement) else None
    return None
