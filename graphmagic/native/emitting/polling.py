"""Lets Python run its signal handlers and its other threads every few milliseconds of a native loop.

A loop counts down the scalar nodes and the elements that it goes over, and looks at the clock when they run out. The
count is short enough for the slowest of them, and a call to Python ends it, so that no cost has to be guessed.
"""

from graphmagic.machine.function import Function
from graphmagic.machine.registers import I32, I64, POINTER, Register
from graphmagic.native.emitting.emitter import COLLECTS, DUE, POLL, THREAD_STATE, WORK, WORK_BETWEEN_LOOKS, Emitter
from graphmagic.native.host import system
from graphmagic.native.runtime import interpreter_lock

NANOSECONDS_BETWEEN_POLLS = 3_000_000


def start(emitter: Emitter) -> None:
    emitter.budget.set(WORK_BETWEEN_LOOKS)
    (emitter.context + WORK).store(emitter.function.word(0))
    if "poll" in emitter.function.module.functions:
        _wind_up(emitter.function, emitter.context)


def pause_collector(context: Register) -> None:
    """A collection could run finalisers in the middle of a statement. It waits for the next poll."""
    (context + COLLECTS).store(context.function.call("py.PyGC_Disable", I32).to(I64))


def resume_collector(context: Register) -> Register:
    """Return whether it had been paused."""
    was_paused = (context + COLLECTS).load(I64).differs(0)
    with context.function.when(was_paused):
        context.function.call("py.PyGC_Enable", I32)
    return was_paused


def work_done(context: Register, budget: Register) -> Register:
    return (context + WORK).load(I64) + WORK_BETWEEN_LOOKS - budget


def look(emitter: Emitter) -> Register:
    """The count has run out. Return None to go on, False to leave at the outer loop's head, True to leave now, or
    null after an exception."""
    module = emitter.function.module
    emitter.own_what_is_borrowed()
    if "poll" not in module.functions:
        function = module.function("poll", POINTER, [POINTER, I64, POINTER], hints="noinline cold")
        context, budget, none = function.parameters
        (context + WORK).store(work_done(context, budget))
        with function.when(system.coarse_nanoseconds(function) < (context + DUE).load(I64)):
            function.finish(none)
        with interpreter_lock.held(context + THREAD_STATE):
            was_paused = resume_collector(context)
            result = function.call("py.PyObject_CallNoArgs", POINTER, (context + POLL).load(POINTER))
            function.call("py.Py_DecRef", None, result)
            with function.when(was_paused):
                pause_collector(context)
        _wind_up(function, context)
        function.finish(result)
    answer = emitter.function.call("poll", POINTER, emitter.context, emitter.budget.get(), emitter.lasting(None))
    emitter.budget.set(WORK_BETWEEN_LOOKS)
    return answer


def _wind_up(function: Function, context: Register) -> None:
    (context + DUE).store(system.coarse_nanoseconds(function) + NANOSECONDS_BETWEEN_POLLS)
