"""Lets go of the interpreter's lock and takes it back. `state` is a word that is null while the lock is held."""

from collections.abc import Iterator
from contextlib import contextmanager

from graphmagic.machine.registers import POINTER, Register


def is_let_go(state: Register) -> Register:
    return state.load(POINTER).differs(state.function.null)


def let_go_if(condition: Register, state: Register) -> None:
    with state.function.when(condition):
        state.store(state.function.call("py.PyEval_SaveThread", POINTER))


def take_back(state: Register) -> Register:
    """Return whether it had been let go."""
    function, was_let_go = state.function, is_let_go(state)
    with function.when(was_let_go):
        function.call("py.PyEval_RestoreThread", None, state.load(POINTER))
        state.store(function.null)
    return was_let_go


@contextmanager
def held(state: Register) -> Iterator[None]:
    was_let_go = take_back(state)
    yield
    let_go_if(was_let_go, state)
