"""Checks a `# @jit.typing` comment against the value that its statement gave. It never changes that value."""

import ast

from graphmagic.executor.frame import Frame
from graphmagic.executor.instrumenting.claims import claim_of, claimed_name
from graphmagic.executor.trace import TypeNote
from graphmagic.frontend.source.annotations import AnnotationError, real_type


def check_claim(frame: Frame, statement: ast.stmt, value: object) -> None:
    claim, name = claim_of(frame.program.source, statement), claimed_name(statement)
    assert claim and name
    try:
        claim, types = claim.resolved(frame.read), frame.step_of(statement).types
    except AnnotationError as error:
        if not frame.options.is_automatic:
            raise
        frame.step_of(statement).unchecked_claim = error.problem  # The cell did not ask to be compiled.
        return
    holds = claim.holds_for(value)
    if not holds or name not in types or types[name].stated is None:
        types[name] = TypeNote(real_type(value), "annotated", None if holds else str(claim))
    if not holds and frame.options.strict:
        raise claim.refusal(value)
