"""Python's side of a function's native entry: its accounts, and the calls that do not simply return."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, Protocol

from graphmagic.executor.execution import Execution, active_execution, running_execution
from graphmagic.executor.frame import Frame
from graphmagic.executor.islands.versions import Version
from graphmagic.executor.options import Options
from graphmagic.executor.program import Program
from graphmagic.executor.trace import Step, latest
from graphmagic.executor.tuning.policy import Reading
from graphmagic.frontend.source.syntax import RESULT
from graphmagic.ir.activations import Definition
from graphmagic.ir.places import Place
from graphmagic.native.calling import entry_code
from graphmagic.native.calling.compiled import Outcome
from graphmagic.native.calling.entry_code import CALLS, COUNTDOWN, ISLAND, NANOSECONDS, WORK
from graphmagic.native.host.numpy_internals import error_state

POLLS_IN_ONE_CALL = 8  # A call this long is better off with islands of its own, which can be optimised and shared out.
OpenFrame = Callable[[Definition, FunctionType, dict[str, Any], Options, Execution, Step | None], Frame]


class Site(Protocol):
    program: Program
    definition: Definition
    wants_look: bool

    def finish(self, frame: Frame, version: Version, outcome: Outcome, before: Reading) -> None: ...


class Entry:
    """`function(owner, otherwise, threads, *arguments)` runs a whole call in machine code, or calls `otherwise`."""

    options: Options
    execution: Execution

    def __init__(self, site: Site, version: Version, open_frame: OpenFrame) -> None:
        self.site, self.version, self.open_frame = site, version, open_frame
        self.compiled, self.is_armed = version.compiled, False
        self.caller: Step | None = None
        helpers = entry_code.Helpers(self._read, self._renew, self._settings, self._poll, self._finish)
        self.code = entry_code.EntryCode(self.compiled, site.definition, helpers, active_execution, latest)
        self.function, self.words = self.code.function, self.code.words

    def arm(self, frame: Frame, version: Version) -> None:
        execution = frame.execution
        if not self.is_armed or execution is not self.execution:
            self._collect()
            if frame.caller:
                execution.meters.append(self._collect)
                execution.on_finish.append(self._expire)
        self.version, self.execution, self.options, self.caller = version, execution, frame.options, frame.caller
        self.code.expect(execution if frame.caller else None, None if frame.caller else execution.trace)
        self._wind_up()

    def _wind_up(self) -> None:
        race = self.version.race
        self.is_armed = race.is_natives_turn
        self.words[COUNTDOWN] = race.steps_to_next_verdict() if self.is_armed else 0
        self.words[ISLAND] = self.compiled.address

    def _expire(self) -> None:
        self.words[COUNTDOWN], self.is_armed = 0, False

    def _collect(self) -> None:
        """Move the calls that machine code has counted into the accounts."""
        words = self.words
        if not (calls := words[CALLS]):
            return
        seconds, work, execution, version = words[NANOSECONDS] * 1e-9, words[WORK], self.execution, self.version
        words[CALLS] = words[NANOSECONDS] = words[WORK] = 0
        version.note_native(execution, calls, seconds, work)
        if not self.compiled.is_optimised:
            version.tiers.note_draft(seconds)
        if not execution.is_finished and (unit := execution.trace.units.get(version)):
            unit.runs += calls
            execution.count_native(unit, seconds)

    def _renew(self) -> bool:
        """The count has run down, or another cell is running. Say whether this call may go on."""
        if self.is_armed:
            self._collect()
            is_elsewhere = running_execution() not in (None, self.execution)
            (self._expire if is_elsewhere else self._wind_up)()
        self.site.wants_look |= not self.is_armed and (self.version.race.native_leads or self.version.race.is_trial)
        return self.is_armed

    def _settings(self) -> tuple[Any, ...] | None:
        compiled = self.compiled
        if not compiled.suits_error_state():
            return None
        settings, lowered = compiled.settings(), compiled.lowered
        if not (lowered.conditions or lowered.function_names or lowered.writes_early):
            self.code.remember(error_state().get(), settings)
        return settings

    def _frame(self, inputs: list[object], execution: Execution | None = None) -> Frame:
        function, values = self.code.call_in(inputs)
        caller = execution.current if execution is running_execution() and execution else None
        return self.open_frame(
            self.site.definition, function, values, self.options, execution or self.execution, caller
        )

    def _read(self, place: Place, inputs: list[Any]) -> object:
        return place.read(self._frame(inputs))

    def _poll(self, inputs: list[Any]) -> bool | None:
        inputs[-1] += 1
        is_long = inputs[-1] > POLLS_IN_ONE_CALL and not self.compiled.lowered.function_names
        return is_long or self.compiled.was_rebound(self._frame(inputs), inputs) or None

    def _finish(self, inputs: list[Any], outputs: list[object], error: BaseException | None) -> object:
        """Its frame is taken out of a traceback, in which the fragment that raised stands for the function."""
        __tracebackhide__ = True
        compiled, outer = self.compiled, running_execution()
        if error is not None and not compiled.is_raised_again(error, outputs):
            raise error
        execution = outer or Execution(self.site.program.source, self.options.level)
        frame, token = self._frame(inputs, execution), active_execution.set(execution)
        execution.ledger.pause()
        try:
            outcome = compiled.outcome(frame, outputs, error)
            inputs.clear()  # Python must find the references that it would have.
            outputs.clear()
            if RESULT not in frame.temporaries:
                assert outcome
                self.site.finish(frame, self.version, outcome, execution.ledger.read())
                self._wind_up()
            return frame.take(RESULT)
        except BaseException:
            frame.trim()
            raise
        finally:
            frame.close()
            if frame.caller:
                execution.switch_to(frame.caller)
            execution.ledger.resume()
            active_execution.reset(token)
