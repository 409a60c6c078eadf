"""Checks a statement's value against its `@jit.typing` comment, and notes its type for the report."""

import ast
import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphmagic.frontend.partial_eval.boxing import box, box_call, frozen
from graphmagic.frontend.partial_eval.evaluator import Evaluator
from graphmagic.frontend.partial_eval.journal import Line
from graphmagic.frontend.partial_eval.virtual_objects import held, is_virtual
from graphmagic.frontend.partial_eval.wrapping import Wrapper
from graphmagic.frontend.source.annotations import Annotation, annotation_of, real_type
from graphmagic.frontend.source.syntax import at
from graphmagic.ir import reasons
from graphmagic.ir.graph import Constant, Value
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import UNKNOWN, ArrayType, ConstantType, ScalarType, TupleType, Type
from graphmagic.primitives.inference import constant


@dataclass(eq=False)
class _Watcher:
    line: Line
    name: str
    annotation: Annotation | None
    is_strict: Callable[[], bool]

    def __call__(self, value: object, *dtype: object) -> Any:
        if (wrong := self.note(value, real_type(value), *dtype)) and self.is_strict():
            raise wrong.refusal(value)
        return value

    def note(self, value: object, text: str, *dtype: object) -> Annotation | None:
        """Return the claim if it is wrong. `dtype` is the value of the variable that it names, if it names one."""
        if self.annotation is None:
            self.line.types[self.name] = text, "seen", None
            return None
        claim = self.annotation.with_dtype(*dtype) if dtype else self.annotation
        holds = claim.holds_for(value)
        self.line.types[self.name] = text, "annotated", None if holds else str(claim)
        return None if holds else claim


def _example_of(type_: Type) -> object:
    """Return a small object of a type, for checking a claim at compile time."""
    if isinstance(type_, Wrapper):
        return type_.boxer()(_example_of(type_.data))
    if isinstance(type_, ArrayType):
        return np.zeros((1,) * type_.ndim, type_.dtype)
    if isinstance(type_, ScalarType):
        return type_.cls()
    if isinstance(type_, TupleType):
        return (list if type_.is_list else tuple)(map(_example_of, type_.items))
    if isinstance(type_, ConstantType):
        return type_.value
    raise Unsupported(reasons.UNSUPPORTED_TYPE, type_)


def checked(builder: Evaluator, statement: ast.stmt, value: Value, targets: list[ast.expr]) -> Value:
    """Compare a statement's value with its annotation: now if its type is known, and else when it arrives."""
    annotation = annotation_of(builder.activation.source, statement)
    name = next((each.id for each in targets if isinstance(each, ast.Name)), None)
    if annotation and annotation.kind == "side_effect":
        annotation = None
    if builder.line is None or builder.activation.site or not (annotation or (name and value.type == UNKNOWN)):
        return value
    watcher = _Watcher(builder.line, name or "result", annotation, builder.request.is_strict)
    variables = _named_by(builder, annotation)
    with contextlib.suppress(Unsupported):
        if annotation and all(isinstance(each, Constant) and not is_virtual(each.value) for each in variables):
            type_ = frozen(builder, value).type
            if not watcher.note(_example_of(type_), builder.describe(type_), *map(held, variables)):
                return value
    if builder.resume is None:
        return value
    if annotation and value.type == UNKNOWN:
        builder.line.types[watcher.name] = str(annotation), "annotated", None
    watched = box_call(
        builder,
        watcher,
        box(builder, frozen(builder, value)),
        *map(functools.partial(box, builder), variables),
        stated=str(annotation) if annotation else None,
    )
    return watched if value.type == UNKNOWN else value


def _named_by(builder: Evaluator, annotation: Annotation | None) -> list[Value]:
    if annotation is None or annotation.variable is None:
        return []
    name, *attributes = annotation.variable.split(".")
    try:
        return [functools.reduce(builder.attribute, attributes, builder.load_name(name))]
    except Unsupported:
        if builder.is_stale:
            return [builder.expression(at(builder.syntax, _dotted(name, attributes)))]
        return [constant(None)]


def _dotted(name: str, attributes: list[str]) -> ast.expr:
    first: ast.expr = ast.Name(name, ast.Load())
    return functools.reduce(lambda owner, each: ast.Attribute(owner, each, ast.Load()), attributes, first)
