"""The ways in which native code hands control back to Python."""

import enum
from dataclasses import dataclass

from graphmagic.ir.activations import Position
from graphmagic.ir.nodes import Statement
from graphmagic.native.runtime.objects import SURPRISE

# The first items of an island's outputs: the number of its exit, the scalar nodes that it ran, the steps that its loop
# began, those of all its loops and recursions, an object that was not of the expected type, the recursive calls that
# were under way, the objects that are to be freed, and what its calls to Python need.
EXIT, WORK_DONE, STEPS, LAPS = range(SURPRISE)
CALLS, GRAVEYARD, SURROUNDINGS, FIRST_OUTPUT = range(SURPRISE + 1, SURPRISE + 5)


class Cause(enum.Enum):
    FINISHED = enum.auto()
    BROKE = enum.auto()  # Out of the outermost loop.
    RETURNED = enum.auto()
    PYTHON = enum.auto()  # The statement has no native form. Native code can go on after it.
    FAULT = enum.auto()  # The statement would raise, warn, or leave the range of the machine's numbers.
    INTERRUPT = enum.auto()  # A signal handler raised, or an input was rebound from elsewhere.
    RAISED = enum.auto()  # The loop's iterator or the statement's call to Python did, and might not do so again.
    UNWOUND = enum.auto()  # The statement's recursive call has begun, and has left.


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
