"""The ways in which native code hands control back to Python."""

import enum
from dataclasses import dataclass

from graphmagic.ir.activations import Position
from graphmagic.ir.nodes import Statement

# The first items of an island's outputs: the number of its exit, the scalar nodes that it ran, the steps that its loop
# began, and the result of a direct call, if that was not of its declared type and so made the statement leave.
EXIT, WORK_DONE, STEPS, SURPRISE, FIRST_OUTPUT = range(5)


class Cause(enum.Enum):
    FINISHED = enum.auto()
    BROKE = enum.auto()  # Out of the outermost loop.
    RETURNED = enum.auto()
    PYTHON = enum.auto()  # The statement has no native form. Native code can go on after it.
    FAULT = enum.auto()  # The statement would raise, warn, or leave the range of the machine's numbers.
    INTERRUPT = enum.auto()  # A signal handler raised, or an input was rebound from elsewhere.


@dataclass(frozen=True)
class Exit:
    """Nothing of the statement has happened. With `at_head` it is a loop, and its next step has not begun."""

    cause: Cause
    statement: Statement | None = None
    at_head: bool = False

    @property
    def position(self) -> Position:
        assert self.statement
        return self.statement.position
