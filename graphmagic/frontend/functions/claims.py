"""Checks a statement's value against its `@jit.typing` comment, and notes its type for the report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.frontend.annotations import Annotation, real_type
from graphmagic.frontend.functions.journal import Line
from graphmagic.frontend.functions.wrapping import Wrapper
from graphmagic.ir import reasons
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ArrayType, ConstantType, ScalarType, TupleType, Type


@dataclass(eq=False)
class Watcher:
    line: Line
    name: str
    annotation: Annotation | None
    is_strict: Callable[[], bool]

    def __call__(self, value: Any, *dtype: Any) -> Any:
        if (wrong := self.note(value, real_type(value), *dtype)) and self.is_strict():
            raise wrong.refusal(value)
        return value

    def note(self, value: Any, text: str, *dtype: Any) -> Annotation | None:
        """Return the claim if it is wrong. `dtype` is the value of the variable that it names, if it names one."""
        if self.annotation is None:
            self.line.types[self.name] = text, "seen", None
            return None
        claim = self.annotation.with_dtype(*dtype) if dtype else self.annotation
        holds = claim.holds_for(value)
        self.line.types[self.name] = text, "annotated", None if holds else str(claim)
        return None if holds else claim


def example_of(type_: Type) -> Any:
    """Return a small object of a type, for checking a claim at compile time."""
    if isinstance(type_, Wrapper):
        return type_.boxer()(example_of(type_.data))
    if isinstance(type_, ArrayType):
        return np.zeros((1,) * type_.ndim, type_.dtype)
    if isinstance(type_, ScalarType):
        return type_.cls()
    if isinstance(type_, TupleType):
        return (list if type_.is_list else tuple)(map(example_of, type_.items))
    if isinstance(type_, ConstantType):
        return type_.value
    raise Unsupported(reasons.UNSUPPORTED_TYPE, type_)
