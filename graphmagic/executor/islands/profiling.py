"""Remembers what Python's statements gave and what native code did not expect, so that the next graph does."""

import ast
from collections.abc import Callable
from typing import ParamSpec

from graphmagic.executor.failures import explain_failure
from graphmagic.executor.frame import Frame
from graphmagic.frontend.source.origins import is_user_class
from graphmagic.frontend.source.syntax import extent
from graphmagic.ir.heap import Heap, is_own_iterator
from graphmagic.ir.islands import GIVEN, profile_of
from graphmagic.ir.types import ANY, NONE, UNKNOWN, ConstantType, HeapKey, ObjectType, Type, join, leaves
from graphmagic.native.calling.compiled import Outcome

P = ParamSpec("P")
_MODULES_OF_GENERATORS = ("random", "numpy.random._generator", "numpy.random.mtrand")


def _harmless(learn: Callable[P, bool]) -> Callable[P, bool]:
    """It looks into the user's objects in the middle of their code, which must not fail for that."""

    def guarded(*arguments: P.args, **keywords: P.kwargs) -> bool:
        try:
            return learn(*arguments, **keywords)
        except Exception as error:
            explain_failure(error)
            return False

    return guarded


@_harmless
def learn_types(frame: Frame, statement: ast.stmt, names: list[str]) -> bool:
    """Return whether anything was new."""
    profile, is_new = frame.program.profile, False
    heap = Heap({})
    for name in names:
        seen = heap.observe(frame.read(name), key := (extent(statement), name))
        if heap.finalised or not all(map(_is_of_use, leaves(seen))):
            seen = UNKNOWN
        heap.sample_all(seen, is_user_class)
        joined = join(profile.assigned.get(key, seen), seen)
        is_new |= profile.assigned.get(key) != joined
        profile.assigned[key] = joined
    heap.add_to(profile.contents)
    return is_new


@_harmless
def learn_result(frame: Frame, key: HeapKey, value: object) -> bool:
    heap = Heap({})
    heap.learn(key, value)
    if not all(_is_of_use(leaf) for each in heap.contents.get(key, ANY).members for leaf in leaves(each)):
        heap.contents = {key: ANY}
    heap.sample_all(heap.contents[key], is_user_class)
    return heap.add_to(frame.program.profile.contents)


def _is_of_use(type_: Type) -> bool:
    """Native code could do nothing with a library's object but pass it on."""
    if isinstance(type_, ObjectType):
        cls = type_.cls
        return (
            is_own_iterator(cls)
            or cls is str
            or cls is bytes
            or is_user_class(cls)
            or vars(cls).get("__module__") in _MODULES_OF_GENERATORS
        )
    return type_ == NONE or not (isinstance(type_, ConstantType) or type_ == ANY)


@_harmless
def learn_from_exit(frame: Frame, outcome: Outcome) -> bool:
    """Return whether a new graph might stay native where this one has left."""
    profile, statement = frame.program.profile, outcome.innermost.exit.statement
    if statement and statement.is_rare:
        profile_of(statement.position.activation.source).frequent.add(extent(statement.syntax))
        return True
    if outcome.surprise is None:
        return False
    heap, (keys, value), outcome.surprise = Heap({}), outcome.surprise, None
    if given := [key for key in keys if key[1] == GIVEN]:
        return any([learn_result(frame, key, value) for key in given])
    for key in keys:
        heap.learn(key, value)
        heap.sample_all(heap.contents.get(key, ANY), is_user_class)
    return heap.add_to(profile.contents)
