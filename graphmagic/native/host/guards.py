"""Quick tests that a Python value is one that native code was compiled for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from graphmagic.ir.layouts import has_unusual_unit_axis
from graphmagic.ir.observed import fields_of, is_instance, is_same_number
from graphmagic.ir.types import INT, RANGE, ArrayType, ConstantType, RecordType, ScalarType, TupleType, Type

Checker = Callable[[Any], bool]


def checker_for(type_: Type) -> Checker:
    """As `is_instance`, but every int must also fit in 64 bits."""
    if type_ == INT:
        return lambda value: type(value) is int and -(2**63) <= value < 2**63
    if isinstance(type_, ScalarType):
        cls = type_.cls
        return lambda value: type(value) is cls
    if isinstance(type_, ConstantType):
        expected = type_.value
        return lambda value: value is expected or is_instance(value, type_)
    if type_ == RANGE:
        return lambda value: type(value) is range and max(abs(value.start), abs(value.stop), abs(value.step)) < 2**63
    if isinstance(type_, TupleType | RecordType):
        checkers = [checker_for(item) for item in type_.items]
        return lambda value: (
            is_instance(value, type_)
            and all(check(item) for check, item in zip(checkers, fields_of(value) or value, strict=True))
        )
    if isinstance(type_, ArrayType) and type_.layout.order == "C" and type_.layout.contiguous:
        return _contiguous_array_checker(type_)
    return lambda value: is_instance(value, type_)


def _contiguous_array_checker(type_: ArrayType) -> Checker:
    dtype, rank = type_.dtype, type_.ndim
    known = [(axis, size) for axis, size in enumerate(type_.shape) if size is not None]

    def check(value: object) -> bool:
        if type(value) is not np.ndarray or value.ndim != rank:
            return False
        if value.dtype is not dtype or not value.flags.carray:
            return is_instance(value, type_)
        shape = value.shape
        if 1 in shape and has_unusual_unit_axis(value):
            return False
        return not known or all(shape[axis] == size for axis, size in known)

    return check


def same_value_checker(expected: object) -> Checker:
    if type(expected) in (tuple, str) or isinstance(expected, int | float | complex | np.generic):
        return lambda value: value is expected or is_same_number(value, expected)
    return lambda value: value is expected
