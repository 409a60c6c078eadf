"""The operators that have effects. A graph compiles these from their source."""

from typing import Any

from graphmagic.ops.output import print_
from graphmagic.tensors.parameter import assign


def assign_add(variable: object, value: Any) -> Any:
    return assign(variable, variable + value)


def assign_sub(variable: object, value: Any) -> Any:
    return assign(variable, variable - value)


def depend(value: object, expr: object) -> Any:
    """Return `value`. Effects always happen in the order in which they are written."""
    return value


class Assign:
    def __call__(self, variable: object, value: object) -> Any:
        return assign(variable, value)


class AssignAdd:
    def __call__(self, variable: object, value: object) -> Any:
        return assign_add(variable, value)


class AssignSub:
    def __call__(self, variable: object, value: object) -> Any:
        return assign_sub(variable, value)


class Print:
    def __call__(self, *values: object) -> None:
        print_(*values)
