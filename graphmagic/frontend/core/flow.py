"""What is known about the variables at one point of the code, and how that joins where paths meet."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphmagic.ir.graph import Value, Variable
from graphmagic.ir.types import Type, join


class _AsOnEntry(Type):
    """The variable has not been assigned yet. Its real type is only looked up, and guarded, if it is read."""


AS_ON_ENTRY = _AsOnEntry()


class Unreachable(Exception):
    """The expression being built never gives a value: every path through it raises."""


@dataclass
class State:
    types: dict[Variable, Type] = field(default_factory=dict)
    values: dict[Variable, Value] = field(default_factory=dict)

    def copy(self) -> "State":
        return State(dict(self.types), dict(self.values))


@dataclass
class Jumps:
    """The states in which the body of a loop is left."""

    breaks: list[State | None] = field(default_factory=list)
    continues: list[State | None] = field(default_factory=list)


def join_states(states: Sequence[State | None], outer: dict[Variable, Value]) -> State | None:
    """None stands for a point that is never reached. Only values from `outer`, before the paths parted, are kept."""
    reached = [state for state in states if state is not None]
    if not reached:
        return None
    variables = {variable: None for state in reached for variable in state.types}
    types = {
        each: functools.reduce(join, [state.types.get(each, AS_ON_ENTRY) for state in reached]) for each in variables
    }
    return State(
        types, {each: value for each, value in outer.items() if all(s.values.get(each) is value for s in reached)}
    )
