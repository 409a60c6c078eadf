"""Remembers the types that Python's statements gave, so that the code after a fallback can be specialised on them."""

import ast

from graphmagic.executor.frame import Frame
from graphmagic.frontend.source.syntax import extent
from graphmagic.ir.observed import type_of
from graphmagic.ir.types import NONE, UNKNOWN, ConstantType, ObjectType, join, leaves


def learn_types(frame: Frame, statement: ast.stmt, names: list[str]) -> bool:
    """Return whether anything was new."""
    profile, is_new = frame.program.profile, False
    for name in names:
        key, seen = (extent(statement), name), type_of(frame.read(name))
        if any(isinstance(leaf, ConstantType | ObjectType) and leaf != NONE for leaf in leaves(seen)):
            seen = UNKNOWN
        joined = join(profile.get(key, seen), seen)
        is_new |= profile.get(key) != joined
        profile[key] = joined
    return is_new
