"""Calls the machine code of an island: checks its guards, passes the variables in, and publishes those that changed."""

import contextlib
import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, Protocol

import numpy as np

from graphmagic.frontend.islands.stand_ins import is_stand_in
from graphmagic.frontend.source.definitions import is_from_signal_handler
from graphmagic.ir import reasons
from graphmagic.ir.activations import is_cursor
from graphmagic.ir.graph import Variable
from graphmagic.ir.islands import Island
from graphmagic.ir.places import MISSING, Derived, Place, Scope
from graphmagic.ir.reasons import Unsupported
from graphmagic.ir.types import ConstantType, HeapKey, Type, has_records, leaves
from graphmagic.machine.function import Module
from graphmagic.machine.registers import I64
from graphmagic.native.calling.surroundings import Surroundings
from graphmagic.native.emitting import boxing
from graphmagic.native.host import numpy_internals
from graphmagic.native.host.float_errors import WARNINGS_RAISE, current_error_state, warnings_raise
from graphmagic.native.host.foreign_memory import may_map_a_file_twice
from graphmagic.native.host.guards import Checker, checker_for, same_value_checker
from graphmagic.native.linking import linker
from graphmagic.native.lowering.exits import (
    CALLS,
    EXIT,
    FIRST_OUTPUT,
    LAPS,
    STEPS,
    SURROUNDINGS,
    WORK_DONE,
    Cause,
    Exit,
)
from graphmagic.native.lowering.lowered import ENTRY, Lowered
from graphmagic.native.ops.dispatch import Declined
from graphmagic.native.runtime import marks, stack
from graphmagic.native.runtime.objects import SURPRISE

_FRAMES_IN_RESERVE = 20
_PROTOTYPE = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 5, *[ctypes.py_object] * 5)
# After one of these from a call that changed nothing, Python runs the statement again and raises it in its own frame.
_RAISED_AGAIN = (Declined, ArithmeticError, LookupError, ValueError, TypeError, MemoryError, RecursionError)


class WritableScope(Scope, Protocol):
    def write(self, name: str, value: object) -> None: ...


@dataclass
class Outcome:
    exit: Exit
    inlined: dict[Variable, object]  # The variables of the calls that were under way.
    work: int  # In units of about one scalar node.
    steps: int = 0  # That its loop began.
    laps: int = 0  # With those of inner loops and recursions.
    setup_seconds: float = 0.0  # What a longer run would not have spent again.
    surprise: tuple[frozenset[HeapKey], object] | None = None  # What was found where another type was expected.
    calls: list["Outcome"] = field(default_factory=list)  # The recursive ones that have left, from the innermost.
    error: BaseException | None = None  # One that Python would not meet again by itself.

    @property
    def innermost(self) -> "Outcome":
        return self.calls[0] if self.calls else self

    def take_error(self) -> BaseException:
        error, self.error = self.error, None
        assert error is not None
        return error


@dataclass(frozen=True)
class Guard:
    place: Place
    slot: int | None  # Where native code wants the value.
    checkers: list[tuple[int, Checker]]  # By tag.
    types: dict[int, Type]  # For a pinned value, the constant that is sure to pass.
    converts: bool = False
    is_pinned: bool = False


class _StandIns:
    """Views that only one thread knows, so that it can count references to them without the interpreter's lock.

    `copies` has the arrays that take the place of others, by the `id` of those.
    """

    def __init__(self, copies: dict[int, np.ndarray]) -> None:
        self._copies = copies
        self._views: dict[int, np.ndarray] = {}
        self._arrays: dict[int, np.ndarray] = {}

    def put_in(self, value: object) -> object:
        if type(value) is np.ndarray:
            view = self._views.setdefault(id(value), self._copies.get(id(value), value).view())
            self._arrays[id(view)] = value
            return view
        return tuple(map(self.put_in, value)) if isinstance(value, tuple) else value

    def take_out(self, value: object) -> object:
        return tuple(map(self.take_out, value)) if type(value) is tuple else self._arrays.get(id(value), value)


class _Views(dict[int, np.ndarray]):
    """The views that have become objects, by their numbers, so that each stays one object for as long as it is held."""

    _kept = 0

    def prune(self) -> None:
        if len(self) > 2 * self._kept:
            for number in [number for number in self if sys.getrefcount(self[number]) <= 2]:
                del self[number]
            self._kept = len(self)


def _inside_the_call(traceback: TracebackType | None) -> TracebackType | None:
    """Drop our own entry, and that of a stand-in. Python will raise the error again in the user's frame."""
    traceback = traceback and traceback.tb_next
    return traceback.tb_next if traceback and is_stand_in(traceback.tb_frame.f_code) else traceback


class CompiledIsland:
    def __init__(self, island: Island, lowered: Lowered) -> None:
        self.island, self.lowered = island, lowered
        self._inputs = self._input_guards()
        self.entries = [
            [*self._inputs, *(self._guard(variable, types) for variable, types in entry.items())]
            for entry in lowered.entries
        ]
        self._outputs = [
            (variable, FIRST_OUTPUT + lowered.slot_of(variable), types) for variable, types in lowered.members.items()
        ]
        self.slots = 2 * len(lowered.variables)
        self._function: Any = None
        self.address = 0
        self._libraries: list[linker.Library] = []  # A draft may still be running when it is replaced.
        self.is_optimised = False
        self.stack_bytes = lowered.module.functions[ENTRY].frame_bytes + lowered.stack_for_calls
        self._code, lowered.module = lowered.module.finish(), Module()
        self.lines = self._code.text.count("\n")

    def _input_guards(self) -> list[Guard]:
        """Guard what native code reads, each after the object that it is read from."""
        guards: dict[Place, Guard] = {}

        def add(place: Place) -> None:
            variable = self.island.inputs.get(place)
            if variable is None or place in guards:
                return
            if isinstance(place, Derived):
                add(place.parent)
            type_, pinned = self.island.entry_types[variable], self.island.pinned
            check = same_value_checker(pinned[variable]) if variable in pinned else checker_for(type_)
            slot = self.lowered.slot_of(variable) if variable in self.lowered.variables else None
            exact = ConstantType(pinned[variable]) if variable in pinned else type_
            guards[place] = Guard(place, slot, [(1, check)], {1: exact}, has_records(type_), variable in pinned)

        for variable in self.lowered.findings.loaded:
            if variable.place:
                add(variable.place)
        return list(guards.values())

    def _guard(self, variable: Variable, types: dict[int, Type]) -> Guard:
        assert variable.place
        # Native code reads the attributes of such an object from its place, which the variable may no longer match.
        fits = {tag: type_ for tag, type_ in types.items() if not _has_place(type_)}
        checkers = [
            (tag, checker_for(type_) if tag else lambda value: True)
            for tag, type_ in sorted(fits.items(), reverse=True)
        ]
        converts = any(map(has_records, fits.values()))
        return Guard(variable.place, self.lowered.slot_of(variable), checkers, fits, converts)

    def link(self, *, as_draft: bool = False, only_if_ready: bool = False) -> bool:
        # LLVM's passes help scalar loops, and inline the code on objects. Kernels gain nothing from them.
        optimised = 2 if not self.lowered.kernels else 1 if self.island.uses_objects else linker.TIDY
        effort = linker.DRAFT if as_draft else optimised
        if library := linker.load(self._code, effort, only_if_ready=only_if_ready):
            self._libraries.append(library)
            self.address = library[ENTRY]
            self._function, self.is_optimised = _PROTOTYPE(self.address), not as_draft
        return library is not None

    def arguments(self, scope: Scope, entry: int = 0) -> list[Any] | None:
        """Return what to pass to `run`, or None if the variables are not of the types that this was compiled for."""
        inputs: list[Any] = [0] * self.slots
        for guard in self.entries[entry]:
            value = guard.place.read(scope)
            for tag, check in guard.checkers:
                if check(value):
                    if guard.slot is not None:
                        inputs[guard.slot] = boxing.as_tuples(value) if guard.converts else value
                        inputs[guard.slot + 1] = tag
                    break
            else:
                return None
        return inputs

    def suits_error_state(self) -> bool:
        return current_error_state().is_supported and all(holds() for holds in self.lowered.conditions)

    def obstacle(self, inputs: list[object]) -> Unsupported | None:
        """Say why it must not run here and now, although the types fit."""
        if not self.suits_error_state():
            return Unsupported(reasons.NOT_EXACT, "this error state")
        if stack.room() < self.stack_bytes:
            return Unsupported(reasons.SMALL_STACK)
        if self.lowered.assigns_arrays and may_map_a_file_twice(inputs):
            return Unsupported(reasons.MAPPED_TWICE)
        return None

    def first_mismatch(self, scope: Scope) -> Place | None:
        failing = (g.place for g in self.entries[0] if not any(check(g.place.read(scope)) for _, check in g.checkers))
        return next(failing, None)

    def settings(self) -> tuple[int, int, object]:
        """Return the mask of faults, the depth to which it may recurse, and the error state for its calls to NumPy."""
        state = current_error_state()
        mask = state.mask | WARNINGS_RAISE * (self.lowered.writes_early and warnings_raise())
        return mask, _spare_depth() if self.lowered.function_names else 0, state.raising

    def run(
        self,
        scope: WritableScope,
        inputs: list[Any],
        threads: int,
        entry: int = 0,
        should_stop: Callable[[], bool] = bool,
        is_outdated: Callable[[], bool] = bool,
        most_steps: int = I64.highest,
        copies: dict[int, np.ndarray] | None = None,
        is_sampled: bool = False,
    ) -> Outcome:
        """Whatever happens, the variables are left as they are at the exit.

        With no `threads`, it is a share of a loop, which writes to `copies`. The two functions are asked every few
        milliseconds. Outdated code leaves before the next step of its loop.
        """
        mask, depth, raising = self.settings()
        mask |= marks.SAMPLED * is_sampled
        outputs: list[Any] = [MISSING] * (FIRST_OUTPUT + self.slots)

        variable, views = numpy_internals.error_state(), _Views()
        usual, raised = variable.get(), None
        surroundings = None
        if outside := self.lowered.outside:
            places = [each.place for each in self._inputs]

            def holds() -> bool:
                return not self._differs(self._inputs, scope, inputs) and self._has_settings(mask)

            surroundings = Surroundings(outside, scope, places, holds, (usual, raising))
            outputs[SURROUNDINGS] = surroundings.objects

        def poll() -> bool | None:
            views.prune()
            is_rebound = not surroundings.is_unchanged() if surroundings else self.was_rebound(scope, inputs, entry)
            return should_stop() or is_rebound or (False if is_outdated() else None)

        stand_ins = None if threads else _StandIns(copies or {})
        arguments = list(map(stand_ins.put_in, inputs)) if stand_ins else inputs
        try:
            if self.lowered.calls_python:
                variable.set(raising)
            self._function(
                entry, mask, threads, depth, most_steps, arguments, outputs, self.lowered.helpers, poll, views
            )
            if stand_ins:
                outputs = list(map(stand_ins.take_out, outputs))
        except BaseException as error:
            if not self.is_raised_again(error, outputs):
                raise
            raised = error.with_traceback(_inside_the_call(error.__traceback__))
        finally:
            try:
                if variable.get() is raising:  # A call to Python may have set another.
                    variable.set(usual)
                if surroundings:
                    surroundings.close()
                outcome = self.outcome(scope, outputs, raised)
            except BaseException:  # Ctrl-C must not leave half of them published.
                variable.set(usual)
                self._publish(scope, outputs)
                raise
            finally:
                raised = None
        assert outcome
        outcome.setup_seconds = surroundings.first_check_seconds if surroundings else 0.0
        return outcome

    def outcome(self, scope: WritableScope, outputs: list[Any], error: BaseException | None) -> Outcome | None:
        """Publish the variables. An interrupt may have come before native code began, and then there is no exit."""
        inlined = self._publish(scope, outputs)
        if outputs[EXIT] is MISSING:
            return None
        outcome = Outcome(self.lowered.exits[outputs[EXIT]], inlined, outputs[WORK_DONE], outputs[STEPS], outputs[LAPS])
        outcome.surprise = None if outputs[SURPRISE] is MISSING else outputs[SURPRISE]
        own = [MISSING] * len(outputs)
        notes = iter(() if outputs[CALLS] is MISSING else outputs[CALLS])
        for slot, value in zip(notes, notes, strict=False):
            own[slot] = value
            if slot == EXIT:
                outcome.calls.append(Outcome(self.lowered.exits[value], self._publish(scope, own), 0))
                own = [MISSING] * len(outputs)
        outcome.innermost.error = None if error is None or _comes_again(error, outcome.innermost.exit) else error
        return outcome

    def is_raised_again(self, error: BaseException, outputs: list[Any]) -> bool:
        """Say whether Python is to go on from the exit, and meet the error there."""
        notes = [] if outputs[CALLS] is MISSING else outputs[CALLS]
        number = next(
            (value for slot, value in zip(notes[::2], notes[1::2], strict=True) if slot == EXIT), outputs[EXIT]
        )
        if number is MISSING:
            return False
        innermost, outermost = self.lowered.exits[number], self.lowered.exits[outputs[EXIT]]
        may_be_caught = outermost.statement is not None and outermost.position.is_under_handlers
        return may_be_caught or innermost.cause is Cause.RAISED or _comes_again(error, innermost)

    def was_rebound(self, scope: Scope, inputs: list[object], entry: int = 0) -> bool:
        """A signal handler or another thread may have assigned a variable that native code has read."""
        return self._differs(self.entries[entry], scope, inputs)

    def _has_settings(self, mask: int) -> bool:
        is_strict = self.lowered.writes_early and warnings_raise()
        return bool(mask & WARNINGS_RAISE) == is_strict and all(holds() for holds in self.lowered.conditions)

    def _differs(self, guards: list[Guard], scope: Scope, inputs: list[object]) -> bool:
        for guard in guards:
            if guard.converts and is_cursor(str(guard.place)):
                continue  # No other code can reach it, and checking a table may take long.
            value = guard.place.read(scope)
            is_given = guard.slot is not None and not guard.converts and not guard.is_pinned
            if is_given and not guard.place.is_same(value, inputs[guard.slot or 0]):
                return True
            is_own_list = is_given and type(value) is list  # Native code itself may have changed its first item.
            if not is_own_list and not any(check(value) for _, check in guard.checkers):
                return True
        return False

    def _publish(self, scope: WritableScope, outputs: list[Any]) -> dict[Variable, object]:
        inlined = {}
        for variable, slot, types in self._outputs:
            if (value := outputs[slot]) is not MISSING:
                if outputs[slot + 1] is not MISSING:
                    value = boxing.from_tuples(types[outputs[slot + 1]], value)
                if variable.place:
                    scope.write(variable.name, value)
                else:
                    inlined[variable] = value
        return inlined


def _comes_again(error: BaseException, exit_: Exit) -> bool:
    return exit_.cause is Cause.FAULT and isinstance(error, _RAISED_AGAIN) and not is_from_signal_handler(error)


def _has_place(type_: Type) -> bool:
    return any(getattr(member, "place", None) for leaf in leaves(type_) for member in leaf.members)


def _spare_depth() -> int:
    """Return how deep native code may recurse before Python might raise RecursionError."""
    depth = _FRAMES_IN_RESERVE
    with contextlib.suppress(ValueError):
        while sys._getframe(depth):  # That is much faster than a loop over `f_back`.
            depth += _FRAMES_IN_RESERVE + depth // 4
    return sys.getrecursionlimit() - depth - _FRAMES_IN_RESERVE
